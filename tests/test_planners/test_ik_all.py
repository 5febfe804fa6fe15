"""Every posture and whole turn, held against closed forms that are written out for one arm each."""

import itertools
import math

import numpy as np
import pytest

import cspace
import planners
import robots
from benchmarks.all_solutions import has_all
from benchmarks.oracle import example_robots
from benchmarks.serial_arms import ABB_TYPE, XARM6_TYPE, serial_arm
from planners import PoseGoal
from planners.inverse_kinematics.solver import IkSolver, Postures
from planners.inverse_kinematics.targets import read_poses
from tests.helpers import PANDA_READY, UR_HOME, down


def link_of(angle, offset, length, twist):
    """By Denavit and Hartenberg."""
    return (robots.Pose((0, 0, offset), rpy=(0, 0, angle)) @ robots.Pose((length, 0, 0), rpy=(twist, 0, 0))).matrix


def ur5e_postures(pose):
    """From the maker's table, as in Hawkins (2013)."""
    d1, a2, a3, d4, d5, d6, half = 0.1625, -0.425, -0.3922, 0.1333, 0.0997, 0.0996, math.pi / 2
    target = (robots.Pose(rpy=(0, 0, math.pi)) @ pose).matrix
    x, y, _, _ = target @ (0, 0, -d6, 1)
    for shoulder, wrist, elbow in itertools.product((1, -1), repeat=3):
        q1 = math.atan2(y, x) + shoulder * math.acos(d4 / math.hypot(x, y)) + half
        seen = np.linalg.inv(link_of(q1, d1, 0, half)) @ target
        q5, q6 = wrist * math.acos(seen[2, 2]), math.atan2(-wrist * seen[2, 1], wrist * seen[2, 0])
        plane = seen @ np.linalg.inv(link_of(q5, d5, 0, -half) @ link_of(q6, d6, 0, 0))
        cosine = (plane[0, 3] ** 2 + plane[1, 3] ** 2 - a2**2 - a3**2) / (2 * a2 * a3)
        if abs(cosine) <= 1:
            q3 = elbow * math.acos(cosine)
            q2 = math.atan2(plane[1, 3], plane[0, 3]) - math.atan2(a3 * math.sin(q3), a2 + a3 * cosine)
            yield q1, q2, q3, math.atan2(plane[1, 0], plane[0, 0]) - q2 - q3, q5, q6


def abb_postures(pose):
    """A triangle for the arm, and Euler angles for the wrist."""
    x, y, z = pose @ (-0.2, 0, 0)
    upper, fore = 1.075, math.hypot(0.2, 1.142)
    for shoulder, wrist, elbow in itertools.product((1, -1), repeat=3):
        q1, out, up = math.atan2(shoulder * y, shoulder * x), shoulder * math.hypot(x, y) - 0.32, z - 0.78
        cosine = (out**2 + up**2 - upper**2 - fore**2) / (2 * upper * fore)
        if abs(cosine) <= 1:
            bend = elbow * math.acos(cosine)
            q2 = math.atan2(out, up) - math.atan2(fore * math.sin(bend), upper + fore * cosine)
            q3 = bend - math.atan2(1.142, 0.2)
            rest = robots.Pose(rpy=(0, q2 + q3, q1)).rotation.T @ pose.rotation
            q4, q6 = math.atan2(wrist * rest[1, 0], -wrist * rest[2, 0]), math.atan2(*(wrist * rest[0, 1:]))
            yield q1, q2, q3, q4, wrist * math.acos(rest[0, 0]), q6


def with_turns(arm, postures):
    turns = math.tau * np.arange(-3, 4)
    rows = []
    for posture in postures:
        values = [value + turns for value in posture]
        rows += itertools.product(
            *(v[(a <= v) & (v <= b)] for v, a, b in zip(values, arm.lower, arm.upper, strict=True))
        )
    return np.array(rows)


def random_poses(arm, count):
    q = np.random.default_rng(0).uniform(np.maximum(arm.lower, -7), np.minimum(arm.upper, 7), (count, len(arm.lower)))
    return [(row, arm.fk(row)) for row in q]


def assert_solutions(arm, rows, pose, near, columns=slice(None)):
    reached = arm.fk(rows)
    assert np.abs(reached.position - pose.position).max() <= 1e-4
    assert np.abs(reached.rotation - pose.rotation)[..., columns].max() <= 1e-3
    assert ((arm.lower <= rows) & (rows <= arm.upper)).all()
    assert (np.diff(np.linalg.norm(rows - near, axis=1)) >= -1e-12).all()


@pytest.mark.parametrize("name", ["ur5e", "abb", "narrow abb"])
def test_the_rows_are_those_of_a_closed_form(ur5e, tmp_path, name):
    arm = ur5e if name == "ur5e" else serial_arm(tmp_path, *ABB_TYPE, limit=2.5 if "narrow" in name else 4.0)
    for q, pose in random_poses(arm, 60):
        rows = planners.ik_all(arm, pose, near=q / 2)
        wanted = with_turns(arm, (ur5e_postures if name == "ur5e" else abb_postures)(pose))
        assert len(rows) == len(wanted)
        assert np.abs(rows[:, None] - wanted).max(axis=2).min(axis=0).max() < 1e-5
        assert_solutions(arm, rows, pose, q / 2)


@pytest.mark.parametrize("layout", ["spherical", "parallel"])
def test_the_layout_is_read_from_any_axes(tmp_path, layout):
    random = np.random.default_rng(1)
    axes, offsets = random.normal(size=(6, 3)), random.normal(0, 0.3, (7, 3))
    if layout == "spherical":
        offsets[[1, 4, 5]] = 0
    else:
        axes[2], axes[3], offsets[5] = -axes[1], axes[1], 0
    arm = serial_arm(tmp_path, axes, offsets, "CCCCCC")
    for q, pose in random_poses(arm, 30):
        solver = IkSolver(arm, PoseGoal(pose))
        found = solver.solutions(np.ones(6), Postures())
        assert found.iterations <= 8
        assert has_all(found.q, q[None], 1e-6)
        attempted = solver.solutions(q, range(100), tolerances=np.array([1e-7, 1e-6]))
        assert has_all(found.q, attempted.q, 0.01)
        assert (np.abs(found.q - 1) <= math.pi).all()


@pytest.mark.parametrize("name", ["xarm6", "calibrated", "so101", "scara"])
def test_an_arm_with_no_closed_form_has_its_postures_too(tmp_path, so101, name):
    layouts = {
        "xarm6": XARM6_TYPE,
        "calibrated": [part + np.random.default_rng(0).normal(0, 1e-3, np.shape(part)) for part in ABB_TYPE],
        "scara": ([(0, 0, 1)] * 4, [(0, 0, 0), (0.3, 0, 0), (0.2, 0, 0), (0, 0, 0), (0, 0, -0.1)], "RRPR"),
    }
    arm = so101 if name == "so101" else serial_arm(tmp_path, *layouts[name])
    for q, pose in random_poses(arm, 40):
        near = np.where(IkSolver(arm, PoseGoal(pose)).active, 0.1, q)
        rows = planners.ik_all(arm, pose, near=near)
        assert len(rows) <= 16
        assert np.abs(rows - q).max(axis=1).min() < 0.01
        assert_solutions(arm, rows, pose, near)


@pytest.mark.parametrize("name", ["ur5e", "abb"])
def test_singular_poses_and_joints_at_their_limits_have_solutions(ur5e, tmp_path, name):
    arm = ur5e if name == "ur5e" else serial_arm(tmp_path, *ABB_TYPE, limit=math.pi / 2)
    for q in np.random.default_rng(0).integers(-1, 2, (60, 6)) * math.pi / 2:
        rows = planners.ik_all(arm, arm.fk(q), near=np.full(6, 0.3))
        assert_solutions(arm, rows, arm.fk(q), 0.3)
        np.testing.assert_allclose(planners.ik_all(arm, arm.fk(q), near=q)[0], q, atol=1e-4)


def test_a_space_keeps_the_free_rows(ur5e):
    space, pose = cspace.Space(ur5e, {"floor": cspace.Box((2, 2, 0.1), at=(0, 0, -0.06))}), down(0.4, 0.2, 0.3)
    every, free = (planners.ik_all(given, pose, near=np.add(UR_HOME, 0.1)) for given in (ur5e, space))
    assert 0 < len(free) < len(every)
    np.testing.assert_array_equal(free, every[space.is_free(every)])
    assert planners.ik_all(space, down(0.4, 0.2, -0.05)).shape == planners.ik_all(ur5e, down(3, 0, 0)).shape == (0, 6)


def test_a_spare_joint_or_a_free_spin_gives_a_spread(panda, tmp_path):
    rows = planners.ik_all(panda, panda.fk(PANDA_READY), near=PANDA_READY)
    assert_solutions(panda, rows, panda.fk(PANDA_READY), PANDA_READY)
    np.testing.assert_allclose(rows[0], PANDA_READY)
    assert len(rows) > 20
    assert (rows[:, 7] == PANDA_READY[7]).all()

    arm = serial_arm(tmp_path, *ABB_TYPE)
    pose = arm.fk([0.3, 0.2, 0.4, 1, 1, 1])
    rows = planners.ik_all(arm, PoseGoal(pose.position, direction=pose.rotation[:, 0], axis=(1, 0, 0)))
    assert_solutions(arm, rows, pose, 0, columns=0)
    assert len(rows) == 16 * len(list(abb_postures(pose)))
    spins = np.sort(rows[np.abs(rows[:, :5] - rows[0, :5]).max(axis=1) < 1e-6, 5])
    np.testing.assert_allclose(np.diff(spins), math.tau / 16)


def test_a_pose_that_only_its_tolerance_lets_the_arm_meet(tmp_path):
    arm, beyond = serial_arm(tmp_path, *ABB_TYPE), robots.Pose((2.77, 0, 0.78))
    assert not len(planners.ik_all(arm, beyond))
    assert len(planners.ik_all(arm, PoseGoal(beyond, position_tolerance=0.03, angle_tolerance=0.01)))


def test_many_targets_each_get_what_they_would_alone(ur5e):
    goals = [down(0.4, 0.1, 0.2), PoseGoal((0.3, 0.3, 0.2), direction=(0, 0, -1)), down(2, 0, 0), PoseGoal((0.5, 0, 0))]
    table, near = read_poses([*goals, ur5e.fk(np.zeros(6))], ur5e.tool), np.array(UR_HOME)
    solver = IkSolver(ur5e, table.strictest())
    found = solver.solutions(near, Postures(every_turn=True), targets=table.targets, tolerances=table.tolerances)
    for row, goal in enumerate(goals):
        alone = planners.ik_all(ur5e, goal, near=near)
        np.testing.assert_allclose(np.sort(found.q[found.owners == row], axis=0), np.sort(alone, axis=0), atol=1e-6)
    assert not solver.solutions(near, Postures(), targets=table.targets.only(slice(0))).solved


def test_bad_input_is_named(ur5e, tmp_path):
    with pytest.raises(planners.PlanningError, match="one Pose or PoseGoal, not a list"):
        planners.ik_all(ur5e, [0.4, 0, 0.2])
    with pytest.raises(planners.PlanningError, match="near has 2 values"):
        planners.ik_all(ur5e, down(0.4, 0, 0.2), near=[0, 0])
    with pytest.raises(planners.PlanningError, match="narrow those of joint 'joint1'"):
        planners.ik_all(serial_arm(tmp_path, *ABB_TYPE, limit=1e5), robots.Pose((1.5, 0.2, 1.5)))
    assert len(planners.ik_all(serial_arm(tmp_path, *ABB_TYPE, limit=1e16), robots.Pose((1.5, 0.2, 1.5)))) == 8


@pytest.mark.filterwarnings("ignore::robots.ModelWarning")
def test_a_narrow_range_of_spins_still_gives_a_row():
    z1 = robots.load(example_robots() / "z1_description/urdf/z1.urdf", max_acceleration=5)
    space, random = cspace.Space(z1), np.random.default_rng(0)
    poses = random.uniform(z1.lower, z1.upper, (200, len(z1.lower)))
    draws = random.random(poses.shape)
    poses = np.where(draws < 0.1, z1.lower, np.where(draws > 0.9, z1.upper, poses))
    for q in poses[space.is_free(poses)]:
        pose = z1.fk(q)
        rows = planners.ik_all(space, PoseGoal(pose.position, direction=pose.rotation[:, 2]))
        assert len(rows) and space.is_free(rows).all()
        assert np.abs(z1.fk(rows).matrix[:, :3, 2:] - pose.matrix[:3, 2:]).max() < 1e-3
