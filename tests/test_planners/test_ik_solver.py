"""The solver behind every goal, line and pick: one at a time and in lanes, it makes the same attempts."""

import numpy as np
import pytest

import cspace
import planners
import robots
from cspace.space import validator_of
from planners.inverse_kinematics.solver import IkSolver
from planners.inverse_kinematics.targets import read_poses

POSE = robots.Pose((0.4, 0.2, 0.3), rpy=(3.0, 0.2, 0.5))
GOALS = {
    "pose": planners.PoseGoal(POSE),
    "direction": planners.PoseGoal(POSE.position, direction=(0, 0.6, -0.8), axis=(1, 0, 0)),
    "position": planners.PoseGoal(POSE.position),
}


@pytest.mark.parametrize("kind", GOALS)
@pytest.mark.parametrize("name", ["panda", "ur5e"])
def test_lanes_find_what_single_attempts_find(name, kind):
    robot = robots.load(name)
    solver, near = IkSolver(robot, GOALS[kind]), (robot.lower + robot.upper) / 2 + 0.01
    alone = [solver.solve(near, seed=3, attempts=range(attempt, attempt + 1)) for attempt in range(20)]
    alone = np.array([found.q[0] for found in alone if found.solved])
    together = solver.solutions(near, range(20), seed=3, spacing=0.0)
    assert len(alone) >= 5
    np.testing.assert_allclose(np.exp(1j * together.q), np.exp(1j * alone), atol=1e-6)


def test_the_errors_in_lanes_are_true_angles():
    robot, angles = robots.load("ur5e"), np.linspace(0, np.pi, 41)
    q = np.tile([0.1, -1.0, 1.2, 0.3, 0.8, 0.0], (len(angles), 1))
    table = read_poses(robot.fk(q[:1]), robot.tool)
    q[:, -1] = angles
    errors = IkSolver(robot, table.strictest()).solve_each(q, table.targets, iterations=0)[1]
    np.testing.assert_allclose(errors[:, 1], angles, atol=1e-11)


def test_solutions_are_distinct_turned_sorted_and_free():
    robot = robots.load("ur5e")
    near, solver = np.array([4.0, -1.0, 1.0, -4.0, 0.0, 5.0]), IkSolver(robot, GOALS["pose"])
    found = solver.solutions(near, range(300))
    assert len(found.q) == 8, "a UR has eight postures"
    np.testing.assert_allclose(robot.fk(found.q).matrix, np.tile(POSE.matrix, (8, 1, 1)), atol=1e-4)
    assert (np.diff(np.linalg.norm(found.q - near, axis=1)) >= 0).all()
    nearer = found.q - 2 * np.pi * np.sign(found.q - near)
    assert ((np.abs(found.q - near) <= np.pi) | (nearer < robot.lower) | (nearer > robot.upper)).all()
    space = cspace.Space(robot, {"floor": cspace.Box((2, 2, 0.1), at=(0, 0, -0.06))})
    free = solver.solutions(near, range(300), free_in=validator_of(space))
    assert 0 < len(free.q) < 8
    np.testing.assert_allclose(free.q, found.q[space.is_free(found.q)], atol=1e-5)


def test_each_target_gets_its_own_solutions():
    robot = robots.planar([0.3, 0.25], lower=-3, upper=3)
    table = read_poses([planners.PoseGoal((x, 0.1, 0)) for x in (0.4, 2.0, 0.4)], robot.tool)
    found = IkSolver(robot, table.strictest()).solutions(np.zeros(2), range(30), targets=table.targets)
    assert sorted(found.owners.tolist()) == [0, 0, 2, 2]
