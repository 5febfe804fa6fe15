"""Other programs' samples: their velocities count, and their rounding does not."""

import numpy as np
import pytest

import cspace
import planners
import robots

START = np.array([0.1, -1.5, 1.5, -1.5, -1.5, 0])
ROUNDINGS = {
    "six decimals": lambda x: x.round(6),
    "four decimals": lambda x: x.round(4),
    "three decimals": lambda x: x.round(3),
    "six digits": np.vectorize(lambda x: float(f"{x:g}")),
    "degrees": lambda x: np.radians(np.degrees(x).round(2)),
    "float32": lambda x: x.astype(np.float32),
}


@pytest.fixture(scope="module")
def space():
    return cspace.Space(robots.load("ur5e"))


@pytest.fixture(scope="module")
def motion(space):
    return planners.plan(space, START, START + np.array([1, 0.2, 0, 0, 0.5, 3]))


@pytest.mark.parametrize("rounded", ROUNDINGS.values(), ids=ROUNDINGS)
@pytest.mark.parametrize("rate", [30, 125, 500])
@pytest.mark.parametrize("with_velocities", [False, True])
def test_rounding_is_forgiven_and_haste_is_not(space, motion, rounded, rate, with_velocities):
    t, q, velocity, _ = motion.sample(rate)
    for haste, expected in ((1, set()), (1.05, {"velocity", "acceleration"})):
        given = rounded(velocity * haste) if with_velocities else None
        theirs = robots.Trajectory.from_samples(motion.joint_names, (t / haste).round(6), rounded(q), given)
        assert {violation.kind for violation in planners.verify(space, theirs).violations} == expected


def test_times_in_milliseconds_since_1970(space, motion):
    t, q, _, _ = motion.sample(30)
    assert planners.verify(space, robots.Trajectory.from_samples(motion.joint_names, (t + 1.7e9).round(3), q))


def test_rounded_samples_stay_proven_when_saved_slowed_and_joined(space, motion, tmp_path):
    t, q, _, _ = motion.scaled(0.5).sample(500)
    proven = planners.verify(space, robots.Trajectory.from_samples(motion.joint_names, t, q.round(4))).trajectory
    planners.plan(space, START + 0.1, proven.start).then(proven, pause=1).scaled(0.9).save(tmp_path / "motion.json")
    loaded = robots.Trajectory.load(tmp_path / "motion.json")
    assert loaded.proof
    assert planners.verify(space, loaded)


def test_a_given_velocity_may_not_jump_at_the_end_or_at_a_join(space, motion):
    t, q, velocity, _ = motion.sample(100)
    first, second = (
        robots.Trajectory.from_samples(motion.joint_names, t[k], q[k], velocity[k]) for k in np.s_[:61, 60:]
    )
    assert [violation.kind for violation in planners.verify(space, first).violations] == ["acceleration"]
    assert planners.verify(space, first.then(second))
    proven, arrival = planners.verify(space, second).trajectory, planners.plan(space, START, second.start)
    assert proven.proof
    assert arrival.then(proven).proof is arrival.then(proven, pause=1).proof is None


def test_rounded_times_do_not_excuse_a_joint_past_its_limit():
    arm, t = robots.planar([0.3], lower=-1, upper=1), np.arange(91) / 30
    q = 1.00045 - 0.4 * (1 + np.cos(t[:, None] * np.pi / 1.5))
    verdict = planners.verify(cspace.Space(arm), robots.Trajectory.from_samples(arm.joint_names, t.round(3), q))
    assert [violation.kind for violation in verdict.violations] == ["position"]


@pytest.mark.parametrize(
    ("times", "positions", "velocities", "kind", "fraction"),
    [
        ([0, 0.01, 0.02], [0, 0, 0], [0, 0, 50], "velocity", 50),
        ([0], [0], [3], "velocity", 3),
        (np.arange(9) / 100, [0] * 9, (-1.0) ** np.arange(9), "acceleration", 100),
        # From rest to rest, the cubic peaks at 6 times the distance over the time squared.
        ([0, 1], [0, 1], [0, 0], "acceleration", 3),
        ([0, 1], [0, 0.4], [0, 0], "acceleration", 1.2),
        ([0, 10], [0, 8], [0, 0], "velocity", 1.2),
    ],
)
def test_the_given_velocities_count(times, positions, velocities, kind, fraction):
    arm = robots.planar([0.3])
    theirs = robots.Trajectory.from_samples(arm.joint_names, times, np.c_[positions], np.c_[velocities])
    verdict = planners.verify(cspace.Space(arm), theirs)
    assert kind in [violation.kind for violation in verdict.violations]
    assert verdict.shares[kind] == pytest.approx([fraction], rel=0.03)
