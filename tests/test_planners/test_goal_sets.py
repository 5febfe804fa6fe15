"""Lists of goals, postures, and inverse kinematics for many poses."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cspace
import planners
import robots
from benchmarks.oracle import Oracle
from cspace import testing
from planners import PoseGoal
from planners.goals import deadline
from planners.inverse_kinematics import goal_sets
from tests.helpers import BUNDLED, PANDA_READY, UR_HOME, down

PLANAR = cspace.Space(robots.planar([0.3, 0.25], lower=-3, upper=3))


def test_later_goals_are_solved_only_if_they_are_needed(monkeypatch):
    solved, real = [], goal_sets.plainly_free_solutions
    monkeypatch.setattr(goal_sets, "plainly_free_solutions", lambda *given: solved.append(given[1]) or real(*given))
    goals = [PoseGoal((9, 0, 0)), *(PoseGoal((0.3, y, 0)) for y in np.linspace(0.1, 0.3, 49))]
    assert planners.plan(PLANAR, [0, 1], goals).goal_index == 1
    assert solved == goals[:2]


def test_a_goal_that_is_walled_off_gives_way_to_the_next(tmp_path):
    space = PLANAR.with_scene({"post": cspace.Sphere(0.03, at=(0.1, 0, 0))})
    goals = [PoseGoal((0, -0.5, 0)), [-1, 0], PoseGoal((0, 0.5, 0))]
    motion = planners.plan(space, [1, 0], goals)
    motion.save(tmp_path / "motion.json")
    assert motion.goal_index == robots.Trajectory.load(tmp_path / "motion.json").goal_index == 2
    np.testing.assert_allclose(PLANAR.robot.fk(motion.end).position, (0, 0.5, 0), atol=1e-4)
    assert planners.plan(space, [1, 0], [[-1, 0], [0, 0], [2, 0]]).goal_index == 2
    assert planners.plan(space, [1, 0], [2, 0]).goal_index == 0


def test_solving_goals_keeps_to_the_timeout(monkeypatch):
    monkeypatch.setattr(deadline, "_clock", itertools.count().__next__)
    with pytest.raises(planners.PlanningTimeoutError, match="0 of the 50 goals"):
        planners.plan(PLANAR, [0, 1], [PoseGoal((9, 0, 0))] * 50, timeout=5)


def test_a_pose_goal_tries_the_other_whole_turns():
    arm = robots.planar([0.3, 0.25], lower=[-7, -3], upper=[7, 3])
    space = cspace.Space(arm, {"post": cspace.Sphere(0.03, at=(0.1, 0, 0))})
    motion = planners.plan(space, [1, 0], PoseGoal(arm.fk([-1, 0.3])))
    np.testing.assert_allclose(motion.end, [2 * np.pi - 1, 0.3], atol=1e-3)


def test_a_solution_says_when_it_has_left_the_posture():
    goal, near = PoseGoal((0.3, 0.3, 0)), [0.2, 1.2]
    same = planners.ik(PLANAR, goal, near, keep_posture=True)
    space = PLANAR.with_scene({"post": cspace.Sphere(0.01, at=PLANAR.robot.fk(same.q, "link2").position)})
    other = planners.ik(space, goal, near)
    assert (same.changed_posture, other.changed_posture) == (False, True)
    assert other.q[1] == pytest.approx(-same.q[1], abs=1e-4)
    with pytest.raises(planners.UnreachableError, match="another posture") as error:
        planners.ik(space, goal, near, keep_posture=True)
    assert (error.value.kind, error.value.joint) == ("posture", "joint2")


def test_unwinding_a_wrist_leaves_the_posture(ur5e):
    near = np.array([*UR_HOME[:5], 6.2])
    assert planners.ik(ur5e, PoseGoal(ur5e.fk(near + np.eye(6)[5] * 0.3)), near).changed_posture
    assert not planners.ik(ur5e, PoseGoal(ur5e.fk(near - 0.3)), near).changed_posture


def test_a_urs_postures_are_the_signs_of_its_elbow_and_wrist(ur5e):
    random = np.random.default_rng(0)
    for q in UR_HOME + random.uniform(-0.4, 0.4, (30, 6)):
        for joint in (2, 4):
            flipped = np.where(np.arange(6) == joint, -0.8 * q, q)
            solution = planners.ik(ur5e, PoseGoal(ur5e.fk(flipped)), q)
            if (np.sign(solution.q) != np.sign(q))[[2, 4]].any():
                assert solution.changed_posture
        assert not planners.ik(ur5e, PoseGoal(ur5e.fk(q)), UR_HOME).changed_posture


def test_a_spare_joint_may_swing_within_the_posture(panda):
    goal = PoseGoal(panda.fk(PANDA_READY))
    elbow = panda.fk(PANDA_READY, "panda_link4").position
    space = cspace.Space(panda, {"lamp": cspace.Sphere(0.03, at=np.add(elbow, (0, 0.1, 0)))})
    assert not space.is_free(PANDA_READY)
    solution = planners.ik(space, goal, PANDA_READY, keep_posture=True)
    assert np.abs(solution.q - PANDA_READY).max() < 0.8
    assert not solution.changed_posture


@given(st.data(), testing.arms())
def test_many_reachable_goals_of_any_kind_are_solved(data, arm):
    poses = [arm.fk(data.draw(testing.configurations(arm))) for _ in range(3)]
    pointing = PoseGoal(poses[1].position, direction=poses[1].rotation[:, 0], axis=(1, 0, 0))
    found = planners.ik_many(arm, [PoseGoal(poses[0].position), pointing, poses[2]])
    assert ((arm.lower <= found.q) & (found.q <= arm.upper)).all()
    for q, pose, columns in zip(found.q, poses, (0, 1, 3), strict=True):
        assert np.linalg.norm(arm.fk(q).position - pose.position) <= 1e-4
        np.testing.assert_allclose(arm.fk(q).rotation[:, :columns], pose.rotation[:, :columns], atol=1e-3)


def test_many_solutions_are_free_and_do_not_depend_on_the_threads(panda):
    scene = {"table": cspace.Box((2, 2, 0.1), at=(0, 0, -0.06))}
    space, q = cspace.Space(panda, scene), np.random.default_rng(0).uniform(panda.lower, panda.upper, (3000, 8))
    poses = panda.fk(q[space.is_free(q)])
    found = planners.ik_many(space, poses, workers=2)
    assert found.solved.mean() >= 0.999
    np.testing.assert_array_equal(found.q, planners.ik_many(space, poses, workers=1).q)
    oracle = Oracle(
        BUNDLED / "panda/panda.urdf", panda, scene, [p for p, why in space.ignored_pairs.items() if "proven" not in why]
    )
    for row in np.flatnonzero(found.solved)[::20]:
        np.testing.assert_allclose(oracle.fk(found.q[row], panda.tool), poses.matrix[row], atol=1e-3)
        assert not oracle.touching(found.q[row])


def test_an_unreachable_pose_raises_nothing_and_near_is_kept_to(ur5e):
    found = planners.ik_many(ur5e, [down(9, 0, 0), ur5e.fk(UR_HOME)], [np.zeros(6), np.add(UR_HOME, 0.1)])
    assert found.solved.tolist() == [False, True]
    assert np.isnan(found.q[0]).all()
    np.testing.assert_allclose(found.q[1], UR_HOME, atol=1e-4)
    assert planners.ik_many(ur5e, []).q.shape == (0, 6)
    with pytest.raises(planners.PlanningError, match="one for each of the 1 poses"):
        planners.ik_many(ur5e, [down(9, 0, 0)], np.zeros((2, 6)))
