import pickle

import numpy as np
import pinocchio
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import robots
from benchmarks.oracle import Oracle
from robots.model.robot import kinematics_of
from tests.helpers import DATA, MAKERS_SO101
from tests.random_worlds import random_poses, random_urdf


@given(st.integers(0, 2**32))
def test_kinematics_agree_with_pinocchio(tmp_path_factory, seed):
    random = np.random.default_rng(seed)
    urdf = random_urdf(random, tmp_path_factory.mktemp("robot"))
    robot = robots.load(urdf, base=robots.Pose(random.normal(size=3), rpy=random.normal(size=3)))
    oracle, poses = Oracle(urdf, robot), random_poses(random, robot, 3)
    for link in robot.links:
        np.testing.assert_allclose(robot.fk(poses, link).matrix, [oracle.fk(q, link) for q in poses], atol=1e-9, rtol=0)
        for column, step in enumerate(1e-6 * np.eye(poses.shape[1])):
            ahead, behind = oracle.fk(poses[0] + step, link), oracle.fk(poses[0] - step, link)
            change = [*(ahead - behind)[:3, 3], *pinocchio.log3(ahead[:3, :3] @ behind[:3, :3].T)]
            np.testing.assert_allclose(robot.jacobian(poses, link)[0, :, column], np.divide(change, 2e-6), atol=1e-6)


def test_the_bundled_so101_moves_like_its_makers_model(so101):
    oracle = Oracle(MAKERS_SO101, so101)
    for q in random_poses(np.random.default_rng(0), so101, 20):
        for link in so101.links:
            np.testing.assert_allclose(so101.fk(q, link).matrix, oracle.fk(q, link), atol=1e-9, rtol=0)
    assert (so101.tool, so101.gripper.joints) == ("gripper_frame_link", ("gripper",))


def test_a_planar_arm_matches_its_closed_form():
    arm = robots.planar([0.3, 0.25])
    expected = 0.3 * np.exp(0.4j) + 0.25 * np.exp(-0.7j)
    np.testing.assert_allclose(arm.fk([0.4, -1.1]).position, [expected.real, expected.imag, 0], atol=1e-12)
    assert arm.wraps.all()


def test_joints_can_be_picked_ordered_and_held():
    urdf = DATA / "urdf/prismatic.urdf"
    whole, part = robots.load(urdf), robots.load(urdf, joints=["wrist", "shoulder"], fixed={"elbow": 0.3})
    np.testing.assert_allclose(part.fk([1.0, 0.35]).matrix, whole.fk([0.35, 0.3, 1.0]).matrix, atol=1e-12)
    assert part.units == ("rad", "m")
    with pytest.raises(robots.ModelError, match="held fixed"):
        part.fk({"elbow": 0})


def test_a_mimic_joint_lowers_its_leaders_speed():
    assert robots.load(DATA / "urdf/mimic.urdf").max_velocity.tolist() == [2, 2 / 1.5]
    assert robots.load(DATA / "urdf/mimic.urdf", max_velocity={"elbow": 5}).max_velocity.tolist() == [2, 5]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"joints": ["elbw"]}, "did you mean 'elbow'"),
        ({"joints": ["wrist"]}, "mimics 'elbow'"),
        ({"joints": ["elbow", "elbow"]}, "just once"),
        ({"fixed": {"elbow": 9}}, "outside its limits"),
        ({"tool": "tip"}, "unknown link 'tip'"),
        ({"ignore_pairs": ["base", "hand"]}, "pairs of link names"),
        ({"max_acceleration": [1, 2, 3]}, "3 values"),
        ({"max_acceleration": {"elbow": 0}}, "joint 'elbow'"),
        ({"max_velocity": [1, np.nan]}, "joint 'elbow'"),
    ],
)
def test_bad_choices_are_named(options, expected):
    with pytest.raises(robots.ModelError, match=expected):
        robots.load(DATA / "urdf/mimic.urdf", **options)


def test_an_unknown_name_lists_the_bundled_robots():
    with pytest.raises(robots.ModelError, match="did you mean 'so101'"):
        robots.load("so-101")


def test_pose_conventions_agree_with_scipy():
    turn = Rotation.from_euler("xyz", [0.3, -0.8, 2.0])
    for options in ({"rpy": (0.3, -0.8, 2.0)}, {"xyzw": 3 * turn.as_quat()}, {"rotvec": turn.as_rotvec()}):
        pose = robots.Pose((1, 2, 3), **options)
        np.testing.assert_allclose(pose @ (1, 0, 0), turn.apply((1, 0, 0)) + (1, 2, 3))
        np.testing.assert_allclose((pose.inverse() @ pose).matrix, np.eye(4), atol=1e-12)
    with pytest.raises(robots.ModelError, match="at most one"):
        robots.Pose(rpy=(0, 0, 0), rotvec=(0, 0, 0))
    with pytest.raises(robots.ModelError, match="mirror"):
        robots.Pose.from_matrix(np.diag([1, 1, -1, 1]))


def test_values_are_frozen_and_pickle(so101):
    twin = pickle.loads(pickle.dumps(so101))
    assert twin.digest == so101.digest
    with pytest.raises(AttributeError):
        twin.tool = "base_link"
    with pytest.raises(ValueError, match="read-only"):
        twin.lower[0] = 0


@pytest.mark.parametrize("name", ["so101", "panda", "ur5e"])
def test_the_poses_that_digests_name_are_those_of_fk(name):
    robot = robots.load(name)
    q = np.random.default_rng(0).uniform(robot.lower, robot.upper)
    for link in robot.links:
        expected = kinematics_of(robot).pose_for_digests(q, link).matrix
        for found in (robot.fk(q, link).matrix, robot.fk([q], link).matrix[0]):
            np.testing.assert_allclose(found, expected, atol=1e-14)
