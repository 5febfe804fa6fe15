"""Every fixed-base arm of example-robot-data, from its URDF alone, audited by coal."""

import numpy as np
import pytest

import cspace
import planners
import robots
from benchmarks.oracle import example_arms
from planners.cli.main import main
from tests.random_worlds import oracle_of, random_poses, spare_distance

URDFS = example_arms()
NEED_HELP = (
    "baxter.urdf",
    "ur3.urdf",
    "TwoDofs.urdf",
    "double_pendulum.urdf",
    "double_pendulum_simple.urdf",
    "double_pendulum_continuous.urdf",
)

pytestmark = pytest.mark.filterwarnings("ignore::robots.ModelWarning")


def plan_and_audit(urdf, robot, shut):
    random = np.random.default_rng(0)
    poses = random_poses(random, robot, 400)
    if robot.gripper:
        fingers = np.isin(robot.joint_names, robot.gripper.joints)
        poses[:, fingers] = np.clip((robot.lower if shut else robot.upper)[fingers], -1, 1)
    tips = robot.fk(poses).position
    size = np.ptp(tips, axis=0).max() / 12
    far = tips[np.linalg.norm(tips - tips.mean(axis=0), axis=1).argsort()[-150:]]
    scene = {
        f"box{i}": cspace.Box(random.uniform(0.3, 1, 3) * size, at=at)
        for i, at in enumerate(random.permutation(far)[:5])
    }
    space = cspace.Space(robot, scene, margin=0)
    oracle, free = oracle_of(urdf, space), space.is_free(poses)
    assert all(spare_distance(space, oracle, q) < 0.001 for q in poses[~free][:6])
    solved = 0
    for start, goal in zip(poses[free][:12], poses[free][12:], strict=False):
        try:
            trajectory = planners.plan(space, start, goal, timeout=0.5)
        except planners.PlanningTimeoutError:
            continue
        solved += 1
        assert not oracle.any_collides(trajectory.at(np.linspace(0, trajectory.duration, 40)))
    assert solved >= 4


@pytest.mark.parametrize("name", [name for name in URDFS if name not in NEED_HELP])
def test_it_plans_from_its_urdf_and_an_acceleration_limit(name):
    robot = robots.load(URDFS[name], max_acceleration=3)
    for shut in (True, False) if robot.gripper else (True,):
        plan_and_audit(URDFS[name], robot, shut)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("baxter.urdf", "say so in an SRDF"),
        ("ur3.urdf", "has no <link>"),
        ("TwoDofs.urdf", "every pose counts as free"),
        ("double_pendulum_continuous.urdf", "give max_velocity="),
        ("double_pendulum.urdf", "fill in"),
        ("double_pendulum_simple.urdf", "fill in"),
    ],
)
def test_files_that_cannot_plan_say_why_and_what_to_do(name, expected, capsys):
    assert main(["check", str(URDFS[name])]) == 1
    assert expected in "".join(capsys.readouterr())


def test_baxter_plans_with_its_srdf():
    srdf = URDFS["baxter.urdf"].parents[1] / "srdf/baxter_manipulation.srdf"
    plan_and_audit(URDFS["baxter.urdf"], robots.load(URDFS["baxter.urdf"], srdf=srdf, max_acceleration=3), shut=True)
