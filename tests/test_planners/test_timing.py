"""Timing alone: closed forms, Ruckig, toppra, and limits checked on the polynomials."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cspace
import planners
import robots
from benchmarks.timing_peers import ruckig_duration, toppra_duration
from tests.helpers import DATA, assert_sound_curve, point_robot

PATHS = {case["name"]: case for case in json.loads((DATA / "paths.json").read_text())}
PROFILES = ["trapezoid", "jerk_limited", "linear", "smooth", "minimum_jerk"]


def timed(name):
    case = PATHS[name]
    return planners.trapezoid(case["waypoints"], case["max_velocity"], case["max_acceleration"])


@pytest.mark.parametrize(("degrees", "duration", "peak"), [(90, 2.0, 60.0), (20, 0.8165, 48.99)])
def test_textbook_trapezoids(degrees, duration, peak):
    trajectory = planners.trapezoid(np.radians([[0], [degrees]]), np.radians(60), np.radians(120))
    assert trajectory.duration == pytest.approx(duration, abs=1e-4)
    assert np.degrees(trajectory.at(trajectory.duration / 2, 1)) == pytest.approx([peak], abs=0.01)


@pytest.mark.parametrize(("profile", "duration"), [("linear", 1.5), ("smooth", 2.25), ("minimum_jerk", 2.8125)])
def test_textbook_profiles(profile, duration):
    trajectory = planners.trapezoid(np.radians([[0], [90]]), np.radians(60), np.radians(120), profile=profile)
    assert trajectory.duration == pytest.approx(duration)
    assert ("speed only" in repr(trajectory)) == (profile == "linear")


def test_joints_start_and_stop_together_on_the_line():
    trajectory = planners.trapezoid([[0, 0, 5], [2, -0.5, 5]], [1, 0.1, 1], [0.5, 9, 1])
    _, q, speeds, accelerations = trajectory.sample(100)
    np.testing.assert_allclose(q[:, 1], -q[:, 0] / 4, atol=1e-12)
    assert np.abs(speeds).max(axis=0) == pytest.approx([0.4, 0.1, 0])
    assert np.abs(accelerations).max(axis=0) == pytest.approx([0.5, 0.125, 0])


def test_faults_of_other_tools():
    reversal = planners.trapezoid([[0], [0.8], [0]], 1, 0.5)
    assert (reversal.duration, *reversal.at(reversal.duration / 2)) == pytest.approx((5.059644, 0.8))
    assert timed("dense_line").duration == pytest.approx(5.141593)
    assert timed("tiny_move").duration == pytest.approx(0.002)
    assert np.array_equal(timed("duplicate_waypoints").times, timed("plain_corner").times)
    t, q, _, _ = timed("cruise_boundary").sample(10)
    assert (t.tolist(), q[-1].tolist()) == (
        [tick / 10 for tick in range(11)],
        PATHS["cruise_boundary"]["waypoints"][-1],
    )
    dense = planners.trapezoid(np.linspace([0], [1], 50), 1, 2, 10, profile="jerk_limited")
    assert dense.duration == pytest.approx(1.7)
    assert_sound_curve(dense, [1, 2, 10])


def check_every_timing(waypoints, velocity, acceleration, slowest):
    waypoints, jerk = np.array(waypoints, float), 7.0 * np.array(acceleration)
    robot = point_robot(waypoints.shape[1], velocity, acceleration, jerk)

    def given_path(*_, **__):
        return cspace.JointPath(waypoints)

    stops = {p: planners.trapezoid(waypoints, velocity, acceleration, jerk, profile=p) for p in PROFILES}
    planned = planners.plan(cspace.Space(robot), waypoints[0], waypoints[-1], planner=given_path, profile="trapezoid")
    followed, ramped = planners.follow(robot, waypoints, profile="trapezoid"), planners.follow(robot, waypoints)
    for trajectory in (*stops.values(), planned, followed, ramped):
        assert_sound_curve(trajectory, [velocity, acceleration, jerk])
        assert np.array_equal(trajectory.sample(3 / max(trajectory.duration, 1e-9))[1][[0, -1]], waypoints[[0, -1]])
    assert max(t.duration for t in (stops["trapezoid"], planned, followed)) <= slowest * (1 + 1e-9)
    assert "jerk" in ramped.limited and ramped.duration <= stops["jerk_limited"].duration * (1 + 1e-6)
    assert max(distance_from(waypoints, followed), distance_from(waypoints, ramped)) <= 1e-3 + 1e-12


def distance_from(waypoints, trajectory):
    q = trajectory.at(np.linspace(0, trajectory.duration, 300))[:, None]
    steps = np.diff(waypoints, axis=0, append=waypoints[-1:])
    along = np.clip(((q - waypoints) * steps).sum(2) / np.maximum((steps**2).sum(1), 1e-300), 0, 1)
    return np.linalg.norm(q - waypoints - along[..., None] * steps, axis=2).min(axis=1).max()


@pytest.mark.parametrize("name", PATHS)
def test_awkward_paths(name):
    case = PATHS[name]
    check_every_timing(case["waypoints"], case["max_velocity"], case["max_acceleration"], case["stop_and_go_duration"])


@given(st.integers(0, 2**32))
def test_random_paths(seed):
    random = np.random.default_rng(seed)
    count, joints = random.integers(1, 8), random.integers(1, 5)
    steps = random.normal(size=(count, joints)) * random.choice([0, 1e-9, 1e-6, 0.01, 1, 1], (count, 1))
    steps = np.insert(steps, count // 2, -steps[count // 2] * random.choice([1, -1, 0.5]), axis=0)
    waypoints = np.vstack([np.zeros(joints), steps]).cumsum(axis=0) + random.normal(size=joints)
    velocity, acceleration = 10 ** random.uniform(-2.5, 2.5, (2, joints))
    slowest = sum(planners.trapezoid(waypoints[i : i + 2], velocity, acceleration).duration for i in range(len(steps)))
    check_every_timing(waypoints, velocity, acceleration, slowest)


@given(st.integers(0, 2**32))
def test_jerk_limited_moves_are_as_quick_as_ruckigs(seed):
    random = np.random.default_rng(seed)
    start, goal = random.uniform(-2, 2, (2, 4)) * random.choice([0.01, 1])
    limits = 10 ** random.uniform(-0.5, [[0.5], [1.5], [3]], (3, 4))
    trajectory = planners.plan(cspace.Space(point_robot(4, *limits)), start, goal, profile="jerk_limited")
    assert trajectory.duration == pytest.approx(ruckig_duration(start, goal, limits), rel=1e-6)
    assert_sound_curve(trajectory, limits)


@pytest.mark.parametrize("seed", range(4))
def test_following_a_smooth_path_is_as_quick_as_toppra(seed):
    random = np.random.default_rng(seed)
    along = np.linspace(0, 1, 400)[:, None]
    waypoints = np.sin(along * random.uniform(2, 9, 5) + random.uniform(0, 6, 5))
    limits = random.uniform(1, 3, 5), random.uniform(3, 15, 5)
    trajectory = planners.follow(point_robot(5, *limits), waypoints, tolerance=1e-4)
    assert trajectory.duration == pytest.approx(toppra_duration(waypoints, *limits, gridpoints=2000), rel=0.03)
    assert distance_from(waypoints, trajectory) <= 1e-4
    assert_sound_curve(trajectory, limits)


def test_following_caps_the_tools_speed_and_is_proven(planar_space):
    arc = np.linspace([0.5, 0.3], [2, 1], 40) + 0.1 * np.sin(np.linspace([0, 0], [6, 0], 40))
    trajectory = planners.follow(planar_space, arc, max_tool_speed=0.1)
    speeds = np.linalg.norm(np.diff(planar_space.robot.fk(trajectory.sample(200)[1]).position, axis=0), axis=1) * 200
    assert 0.096 < np.median(speeds) <= speeds.max() <= 0.1 * (1 + 1e-4)
    assert trajectory.proof
    with pytest.raises(planners.PlanningError, match=r"not free near waypoint \d+: 'link2'.*'post'"):
        planners.follow(planar_space, np.linspace([1, 0], [-1, 0], 30))


@pytest.mark.parametrize("limit", [0, -1, np.nan, np.inf])
def test_a_bad_limit_names_its_joint(limit):
    with pytest.raises(planners.PlanningError, match="'joint2'"):
        planners.trapezoid([[0, 0], [1, 1]], 1, [1, limit])


def test_a_zero_velocity_in_a_urdf_is_asked_for_when_timing():
    with pytest.warns(robots.ModelWarning):
        space = cspace.Space(robots.load(DATA / "urdf/zero_velocity.urdf", max_acceleration=1))
    with pytest.raises(planners.PlanningError, match="no velocity limit for 'shoulder'"):
        planners.plan(space, [0, 0, 0], [1, 0, 0])


def test_the_tools_speed_is_held_on_a_path_of_many_long_edges():
    arm = robots.planar([0.3, 0.25, 0.2])
    motion = planners.follow(arm, np.random.default_rng(0).uniform(-3, 3, (600, 3)), tolerance=0, max_tool_speed=0.25)
    t = np.linspace(0, motion.duration, 100_000)
    speeds = np.linalg.norm(np.einsum("nij,nj->ni", arm.jacobian(motion.at(t))[:, :3], motion.at(t, 1)), axis=1)
    assert 0.99 * 0.25 < speeds.max() < 1.001 * 0.25
