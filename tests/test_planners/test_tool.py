"""Inverse kinematics, goals for the tool, straight lines and cones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cspace
import planners
import robots
from cspace import testing
from planners import PoseGoal
from planners.problems.wall import START
from tests.helpers import DATA, PANDA_READY

PLANAR = cspace.Space(robots.planar([0.3, 0.25]))
ELBOW_UP = [-0.151581, 0.771785]


@given(st.data(), testing.arms(), st.sampled_from(["position", "direction", "pose"]))
def test_any_reachable_goal_is_solved_within_the_limits(data, arm, kind):
    pose = arm.fk(data.draw(testing.configurations(arm)))
    direction = pose.rotation[:, 0] if kind == "direction" else None
    solution = planners.ik(
        arm, PoseGoal(pose if kind == "pose" else pose.position, direction=direction, axis=(1, 0, 0))
    )
    found = arm.fk(solution.q)
    assert ((arm.lower <= solution.q) & (solution.q <= arm.upper)).all()
    assert solution.position_error == pytest.approx(np.linalg.norm(found.position - pose.position), abs=1e-12)
    assert solution.position_error <= 1e-4
    columns = {"position": 0, "direction": 1, "pose": 3}[kind]
    np.testing.assert_allclose(found.rotation[:, :columns], pose.rotation[:, :columns], atol=1e-3)


def test_the_elbow_stays_on_its_side():
    for sign in (1, -1):
        solution = planners.ik(PLANAR, PoseGoal((0.3, 0.3, 0)), near=[0.5, sign * 0.8])
        assert solution.q[1] == pytest.approx(sign * np.arccos((0.18 - 0.09 - 0.0625) / 0.15), abs=1e-5)
        assert 0 < solution.iterations < 12


def test_a_failure_says_which_kind_it_is():
    with pytest.raises(planners.UnreachableError, match=r"out of reach by 50\.[01] mm"):
        planners.plan(PLANAR, ELBOW_UP, PoseGoal((0, 0.6, 0)))
    with pytest.raises(planners.UnreachableError, match=r"orientation is unreachable.* 1\.\d deg off"):
        planners.plan(PLANAR, ELBOW_UP, PoseGoal(robots.Pose((0.3, 0.3, 0))))
    blocked = PLANAR.with_scene({"vase": cspace.Sphere(0.03, at=(0.3, 0.3, 0))})
    with pytest.raises(planners.UnreachableError, match=r"only in collision.*'link2' touches 'vase'"):
        planners.plan(blocked, ELBOW_UP, PoseGoal((0.3, 0.3, 0)))


def test_a_plan_takes_the_nearest_solution_that_is_free():
    goal = PoseGoal((0.3, 0.3, 0))
    nearest = planners.plan(PLANAR, ELBOW_UP, [PoseGoal((9, 0, 0)), goal]).end
    space = PLANAR.with_scene({"post": cspace.Sphere(0.01, at=PLANAR.robot.fk(nearest, "link2").position)})
    other = planners.plan(space, [2, 0.8], goal).end
    assert nearest[1] == pytest.approx(-other[1], abs=1e-4)
    assert nearest[1] > 0
    np.testing.assert_allclose(planners.ik(space, goal, nearest).q, other, atol=1e-4)


def test_an_so101_points_down_behind_the_wall_and_keeps_its_gripper(wall):
    goal = PoseGoal((0.2, 0.17, 0.04), direction=(0, 0, -1))
    trajectory = planners.plan(wall, START + np.eye(6)[5] * 0.6, goal)
    pose = wall.robot.fk(trajectory.end)
    np.testing.assert_allclose([pose.position, pose.rotation[:, 2]], [goal.position, goal.direction], atol=1e-3)
    assert (trajectory.sample(50)[1][:, 5] == 0.6).all()
    testing.assert_valid_trajectory(wall, trajectory)


def test_a_line_is_straight_and_keeps_its_elbow():
    trajectory = planners.plan_line(PLANAR, ELBOW_UP, PoseGoal((0.5, -0.1, 0)), deviation=2e-4, max_tool_speed=0.1)
    q = trajectory.sample(500)[1]
    points = PLANAR.robot.fk(q).position
    np.testing.assert_allclose(trajectory.end, [-0.546372, 0.771785], atol=1e-5)
    assert np.abs(points[:, 0] - 0.5).max() <= 2e-4
    assert q[:, 1].min() > 0.7
    assert 2 < trajectory.duration < 2.3
    testing.assert_valid_trajectory(PLANAR, trajectory)


def test_an_so101_descends_without_spinning_its_wrist(wall):
    start = planners.ik(wall, PoseGoal((0.2, 0.17, 0.07), direction=(0, 0, -1)), START).q
    trajectory = planners.plan_line(wall, start, PoseGoal((0.2, 0.17, 0.03), direction=(0, 0, -1)))
    assert np.ptp(trajectory.sample(100)[1][:, 4]) < 0.1


def test_a_line_takes_a_continuous_joint_across_pi():
    arm = robots.load(DATA / "urdf/continuous_no_limit.urdf", max_velocity=1, max_acceleration=1)
    with pytest.warns(robots.ModelWarning):
        space = cspace.Space(arm)
    trajectory = planners.plan_line(space, [0.4, -0.7, 3.0], PoseGoal(arm.fk([0.4, -0.7, -3.0])))
    assert trajectory.end[2] == pytest.approx(3.283185, abs=1e-4)


def test_a_pandas_line_turns_its_hand_evenly(panda):
    start = panda.fk(PANDA_READY)
    goal = robots.Pose((0.1, 0.3, -0.2)) @ start @ robots.Pose(rotvec=(0, 0, 1.0))
    poses = panda.fk(planners.plan_line(cspace.Space(panda), PANDA_READY, PoseGoal(goal)).sample(50)[1])
    shares = (poses.position - start.position)[:, 1] / 0.3
    np.testing.assert_allclose((start.inverse() @ poses).rotvec, np.outer(shares, (0, 0, 1)), atol=0.01)


@pytest.mark.parametrize(
    ("space", "target", "expected"),
    [
        (PLANAR, (0.6, 0, 0), r"stops 5[01]% of the way, at \(0\.551?, 0, 0\).*out of reach"),
        (PLANAR.with_scene({"cup": cspace.Sphere(0.02, at=(0.5, 0.15, 0))}), (0.5, 0.2, 0), r"stops \d\d%.*'cup'"),
        (cspace.Space(robots.planar([0.3, 0.25], lower=-1.5, upper=1.5)), (0.2, 0, 0), "'joint2' is at its limit"),
    ],
)
def test_a_line_says_how_far_it_got_and_why(space, target, expected):
    start = planners.ik(space, PoseGoal((0.5, 0, 0)), ELBOW_UP).q
    with pytest.raises(planners.PlanningError, match=expected):
        planners.plan_line(space, start, PoseGoal(target))


@pytest.mark.parametrize("profile", ["trapezoid", "jerk_limited"])
def test_a_full_cup_stays_upright_on_the_timed_curve(panda, profile):
    start, goal = (PANDA_READY + np.eye(8)[0] * turn for turn in (-1, 1))
    plain = cspace.Space(panda, {"screen": cspace.Box((0.5, 0.05, 0.6), at=(0.5, 0, 0.3))})
    upright = plain.with_cone((0, 0, -1), np.radians(5))

    def tilt(space, seed):
        poses = panda.fk(planners.plan(space, start, goal, profile=profile, seed=seed).sample(2000)[1])
        return np.degrees(np.arccos(-poses.rotation[:, 2, 2].max()))

    assert max(tilt(upright, seed) for seed in range(4)) <= 5 < tilt(plain, 0)
    with pytest.raises(planners.PlanningError, match=r"the goal breaks the constraint.*tilts by 28\.6"):
        planners.plan(upright, start, goal + np.eye(8)[5] * 0.5)
    assert (
        "tilts by 5.00"
        in planners.verify(upright, planners.plan(cspace.Space(panda), start, start + np.eye(8)[5])).violation
    )
