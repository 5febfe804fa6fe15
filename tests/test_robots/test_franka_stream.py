"""The commands that an FR3 gets each millisecond, as a model of its controller judges them. No real time passes."""

import numpy as np
import pytest

import cspace
import planners
import robots
from robots.drivers.franka.stream import Stream
from tests.emulators.franka_control import READY, Control, shares_of
from tests.helpers import distances_to_polyline


@pytest.fixture(scope="module")
def space():
    return cspace.Space(robots.load("fr3"))


def streamed(targets, rate=100, late=lambda: 0, missed=lambda cycle: 0, brake_at=None, limit=10.0, keeps_rests=True):
    """The controller's desired pose in each cycle, and the stream. It raises at a reflex."""
    stream, control, poses = Stream(rate, [limit] * 7), Control(targets[0]), []
    stream.begin(targets[0])
    stream.keeps_rests, waiting, due = keeps_rests, list(targets[::-1]), 0.0
    while waiting or not stream.is_at_rest():
        assert len(poses) < 30_000
        if brake_at is not None and len(poses) >= brake_at:
            stream.brake()
            waiting = []
        if waiting and len(poses) >= due and stream.trail <= stream.longest_trail:
            assert stream.check(waiting[-1]) is None
            stream.add(waiting.pop())
            due = max(due, len(poses) - 1) + 1000 / rate + late()
        for _ in range(lost := missed(len(poses))):
            control.miss()
            poses.append(control.q)
        if control.success_rate < 1:
            stream.resume_from(1 + lost, *control.report())
        assert control.take(stream.next_command()) is None
        poses.append(control.q)
    return np.array(poses), stream


def off_path(poses, targets):
    corners = targets[np.append(True, np.diff(targets, axis=0).any(axis=1))]
    return distances_to_polyline(poses[::5], corners).max()


def planned(space, seed, rate=100, **options):
    """Between random poses, with some joints at the ends of their ranges."""
    random, arm = np.random.default_rng(seed), space.robot
    poses = random.uniform(1.2 * arm.lower - 0.2 * arm.upper, 1.2 * arm.upper - 0.2 * arm.lower, (40, 8))
    poses = poses.clip(arm.lower, arm.upper)
    start, goal = poses[space.is_free(poses)][:2]
    return planners.plan(space, start, goal, **options).sample(rate)[1][:, :7]


@pytest.mark.parametrize(("seed", "rate", "profile"), [(0, 100, None), (1, 250, "trapezoid"), (2, 60, "linear")])
def test_a_plan_at_full_speed_keeps_the_limits_and_its_path(space, seed, rate, profile):
    targets = planned(space, seed, rate, profile=profile)
    poses = streamed(targets, rate)[0]
    speed, acceleration, jerk = shares_of(poses)
    assert (0.8 < speed < 0.96, 0.5 < acceleration < 0.86, jerk < 0.35) == (True,) * 3
    assert off_path(poses, targets) < (1e-3 if profile == "linear" else 3e-4)
    np.testing.assert_allclose(poses[-1], targets[-1], atol=1e-9)


def test_the_limits_do_bind_a_plan_that_is_sent_as_it_is(space):
    assert shares_of(planned(space, 0, 1000))[0] > 1


def test_late_targets_slow_the_arm_on_its_path(space):
    random, targets = np.random.default_rng(0), planned(space, 3)
    poses = streamed(targets, late=lambda: random.choice([0, 2, 15, 400], p=[0.7, 0.2, 0.08, 0.02]))[0]
    assert off_path(poses, targets) < 3e-4
    np.testing.assert_allclose(poses[-1], targets[-1], atol=1e-9)


def test_targets_that_end_at_full_speed_are_not_passed():
    targets = READY + np.outer(np.linspace(0, 1.2, 50), [1, 0, 0, 0, 2, 0, 0])
    poses = streamed(targets)[0]
    assert np.diff(poses[:, 0]).min() > -1e-12
    assert poses[:, 0].max() == pytest.approx(1.2, abs=1e-9)


def test_steps_and_corners_are_followed_exactly():
    targets = READY + np.random.default_rng(0).uniform(-0.25, 0.25, (6, 7))
    poses = streamed(targets, keeps_rests=False)[0]
    assert off_path(poses, targets) < 1e-4
    assert distances_to_polyline(targets, poses[np.append(True, np.diff(poses, axis=0).any(axis=1))]).max() < 3e-4


@pytest.mark.parametrize("cycle", [5, 150, 700])
def test_a_hold_brakes_on_the_path(space, cycle):
    targets = planned(space, 4)
    poses = streamed(targets, brake_at=cycle)[0]
    speed = np.abs(poses[cycle - 1] - poses[cycle - 2]).max() * 1000
    assert len(poses) - cycle < 60 + 1000 * speed / 8
    assert off_path(poses, targets) < 3e-4


def test_missed_cycles_are_made_up_for_within_the_limits(space):
    random, targets = np.random.default_rng(0), planned(space, 5)
    poses, stream = streamed(targets, missed=lambda _: random.choice([0, 1, 3], p=[0.95, 0.04, 0.01]))
    assert 0 < stream.deviation < 5e-4
    assert off_path(poses, targets) < 5e-4
    np.testing.assert_allclose(poses[-1], targets[-1], atol=1e-6)


def test_a_long_gap_that_takes_the_arm_off_its_path_is_measured():
    targets = READY + np.outer([0, 0.3], np.eye(7)[0])
    smooth = streamed(targets)[0][:, 0]
    turn = int(np.diff(smooth).argmax())
    poses, stream = streamed(targets, missed=lambda cycle: 19 * (cycle == turn - 6))
    assert stream.deviation >= poses[:, 0].max() - 0.3 > 1e-3


def test_a_gentle_motion_stays_gentle_and_is_never_hurried():
    t = np.linspace(0, 2, 201)
    targets = READY + np.outer(1 - np.cos(np.pi * t / 2), np.eye(7)[0]) / 2
    random = np.random.default_rng(0)
    poses = streamed(targets, late=lambda: random.choice([0, 1], p=[0.9, 0.1]))[0][:, 0]
    assert np.diff(poses).max() * 1e3 <= np.pi / 4
    assert np.abs(np.diff(poses, 2)).max() * 1e6 < 1.25 * np.pi**2 / 8
    assert len(poses) < 2150


def test_a_robots_own_lower_limit_on_acceleration_is_kept():
    assert shares_of(streamed(READY + np.outer([0, 0.3], np.ones(7)), limit=2.0)[0])[1] < 0.203


def test_a_wait_is_as_long_as_it_was_sent():
    ramp = np.linspace(0, 1, 41)
    targets = READY + np.outer([*ramp, *[1] * 60, *ramp[::-1]], np.eye(7)[0])
    waits = [(streamed(targets, keeps_rests=keeps)[0][:, 0] > 1 - 1e-9).sum() for keeps in (True, False)]
    assert waits[0] >= 580 > waits[1]


def test_each_end_of_the_bundled_ranges_can_be_reached_but_not_the_makers(space):
    arm = space.robot
    for end, sense in ((arm.lower[:7], 1), (arm.upper[:7], -1)):
        targets = end + sense * np.outer(np.linspace(0.3, 0, 31), np.ones(7))
        poses, stream = streamed(targets)
        np.testing.assert_allclose(poses[-1], end, atol=1e-9)
    assert stream.check([*end[:3], -0.1518, *end[4:]]) == 3
