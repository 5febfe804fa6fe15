"""A leader that feels its follower, in MuJoCo."""

import numpy as np
import pytest

import cspace
import planners
import robots
from tests.emulators.bilateral import DelayedArm, lead_by_hand

START = np.array([0, 0.2, 0.2, 0.3, 0, 0.5])
BOUND, GAIN = 0.2 * 1.6, 0.5


def aim(t, reach=0.2):
    """The hand turns the base into the block, waits, and comes back."""
    return START + np.eye(6)[0] * np.interp(t, [0, 1, 3, 3.5], [0, reach, reach, -0.05])


def arms(so101, side=1, leader=None, follower=None):
    scene = {"block": robots.Box((0.1, 0.06, 0.15), at=so101.fk(START).position + [0, -0.07 * side, 0])}
    return (
        DelayedArm(so101, start=START, **leader or {}),
        DelayedArm(so101, start=START, scene=scene, **follower or {}),
        scene,
    )


@pytest.mark.parametrize(
    ("leader", "follower", "mapping"),
    [
        ({}, {}, {}),
        ({}, {"late": 5}, {}),
        ({"slow": 5}, {}, {"mirror": True}),
        ({"late": 5}, {}, {"scale": {"shoulder_pan": -1.5}}),
        ({}, {"late": 5, "hides": ["wrench"]}, {"mirror": ["shoulder_pan"]}),
        ({}, {"late": 5}, {"by_tool": True}),
    ],
)
def test_a_block_pushes_the_leader_back_and_nothing_oscillates(so101, leader, follower, mapping):
    scale = mapping.get("scale", {}).get("shoulder_pan", -1 if "mirror" in mapping else 1)
    leading, following, _ = arms(so101, np.sign(scale), leader, follower)
    # Led by its tool, the follower may stick and slip along the block for a while, as rounding happens to fall.
    more = int("by_tool" in mapping)
    *rows, fault = lead_by_hand(
        leading, following, lambda t: aim(max(t - more, min(t, 1))), 4.5 + more, reflect=GAIN, **mapping
    )
    (led, followed, efforts, wrenches), held = (own[100 * more :] for own in rows), slice(200, 300)
    assert fault is None and efforts[held, 0].min() > -BOUND and efforts[held, 0].max() < -0.15
    assert led[held, 0].max() < 0.185 and np.ptp(led[held], axis=0).max() < 0.002 and np.ptp(efforts[held, 0]) < 0.005
    # It feels that fraction of the torque that the block exerts, but for what is taken for the sensor's error.
    torque = (wrenches[299] @ so101.jacobian(followed[299]))[0]
    assert efforts[299, 0] == pytest.approx(GAIN * scale * torque, abs=0.09 if "hides" in follower else 0.015)
    assert abs(followed[-1, 0] + 0.05 * scale) < 0.002 and np.abs(efforts[-20:]).max() < 1e-3


def test_a_contact_before_the_wrist_is_felt_too(so101):
    post = {"post": robots.Sphere(0.02, at=so101.fk(START, "wrist_link").position + [-0.03, -0.06, 0.02])}
    leading, following = DelayedArm(so101, start=START), DelayedArm(so101, start=START, scene=post)
    _, _, efforts, wrenches, fault = lead_by_hand(leading, following, lambda t: aim(t, 0.35), 2.5, reflect=GAIN)
    assert fault is None and not wrenches.any() and efforts[-2, 0] < -0.15


def test_the_guard_is_felt_within_the_bound(so101):
    leading, following, scene = arms(so101, leader={"slow": 5})
    space = cspace.Space(so101, scene)
    led, _, efforts, _, _ = lead_by_hand(
        leading, following, lambda t: aim(t, 0.5), 3, space, reflect=1, max_reflected=0.25
    )
    assert not following.contacts and np.ptp(led[250:], axis=0).max() < 0.003
    assert efforts[-2, 0] == -0.25 == -np.abs(efforts).max() and not efforts[-1].any()


@pytest.mark.parametrize("which", [0, 1])
def test_efforts_drop_to_zero_on_a_stale_state(so101, which):
    pair = arms(so101)[:2]
    freeze = lambda t: setattr(pair[which], "is_frozen", t > 1.5)  # noqa: E731
    _, _, efforts, _, fault = lead_by_hand(*pair, aim, 3, each_tick=freeze, reflect=GAIN)
    assert fault.kind == "stale" and efforts[150, 0] < -0.1 and len(efforts) > 160 and not efforts[158:].any()


def test_it_is_off_by_default_and_refused_for_a_leader_that_takes_no_efforts(so101):
    leading, following, _ = arms(so101)
    running = planners.Teleoperation(leading, following)
    running.stop()
    running.wait()
    assert not leading._is_limp
    with pytest.raises(robots.DriverError, match="takes efforts"):
        planners.Teleoperation(robots.connect("sim", so101), following, reflect=0.5)
    bare = robots.planar([0.3, 0.2])
    with pytest.raises(planners.PlanningError, match="give max_reflected"):
        planners.Teleoperation(robots.connect("mujoco", bare), robots.connect("mujoco", bare), reflect=0.5)
