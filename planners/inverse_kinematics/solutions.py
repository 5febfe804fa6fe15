"""From a goal for the tool to joint values, or to the reason that there are none."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from cspace.space import Space, validator_of
from cspace.validation.explanations import describe_contacts
from planners.contact_escape import pose_fault
from planners.errors import PlanningError, UnreachableError
from planners.inverse_kinematics.damped_least_squares import ANY, find_solutions
from planners.inverse_kinematics.pose_goal import PoseGoal, solver_for
from planners.sampling import checked_seed
from robots.model.configuration import Configuration, as_configuration
from robots.model.robot import Robot, joint_space_of
from robots.values import Array

# Attempts before a goal is called unreachable, or reachable only in collision; and attempts between looks at the scene.
_ATTEMPTS, _ATTEMPTS_AMONG_OBSTACLES, _BATCH = 1500, 6000, 100
_MAX_GOALS = 12


@dataclass(frozen=True)
class Solution:
    """Joint values, the solver's steps over all its attempts, and what is left of the errors in metres and radians."""

    q: Array
    iterations: int
    position_error: float
    angle_error: float


def ik(space: Space | Robot, goal: PoseGoal, near: Configuration | None = None, *, seed: int = 0) -> Solution:
    """Joint values within the limits that meet a goal; and, given a `Space`, that a plan can end at.

    The search starts at `near`, by default the middle of the ranges, so the elbow stays on its side if it can. It
    restarts at random if that fails. The gripper stays as in `near`.
    """
    robot = space if isinstance(space, Robot) else space.robot
    if not isinstance(goal, PoseGoal):
        raise PlanningError(f"ik needs a planners.PoseGoal, not a {type(goal).__name__}")
    start = (
        joint_space_of(robot).middle.copy()
        if near is None
        else as_configuration(robot, near, "near", PlanningError, joint_space_of(robot).middle)
    )
    solver, seed, found = solver_for(robot, goal), checked_seed(seed), np.empty((1, len(start) + 2))
    if not find_solutions(solver.address, start, seed, 0, _ATTEMPTS, found):
        raise unreachable(robot, goal, start)
    row, iterations = nearest_turns(robot, found, start)[0], solver.iterations
    if isinstance(space, Space) and not space.is_free(row[:-2]):
        rows, more = free_solutions(space, goal, start, seed)
        row, iterations = rows[0], iterations + more
    return Solution(row[:-2], iterations, float(row[-2]), float(row[-1]))


def free_solutions(space: Space, goal: PoseGoal, start: Array, seed: int) -> tuple[Array, int]:
    """Solutions that a plan can end at, nearest first, each followed by its errors; and the steps that they took."""
    robot, checker = space.robot, validator_of(space).checker
    solver, batches, iterations = solver_for(robot, goal), [], 0
    free = np.empty((0, len(start) + 2))
    for first in range(0, _ATTEMPTS_AMONG_OBSTACLES, _BATCH):
        found = np.empty((_BATCH, len(start) + 2))
        found = nearest_turns(
            robot, found[: find_solutions(solver.address, start, seed, first, first + _BATCH, found)], start
        )
        batches.append(found)
        iterations += solver.iterations
        free = np.concatenate([free, found[checker.free(found[:, :-2].copy())]])
        # The longer that solutions take to find, the fewer are waited for.
        if len(free) >= max(4 - first // (3 * _BATCH), 1):
            break
        if first + _BATCH >= _ATTEMPTS and not any(map(len, batches)):
            raise unreachable(robot, goal, start)
    if len(free):
        return nearest_distinct(free, start)[:_MAX_GOALS], iterations
    # None keeps the whole margin, but one may be merely close to something, or setting an object down.
    rows = nearest_distinct(np.concatenate(batches), start)[: 16 * _MAX_GOALS]
    touches = checker.hits(rows[:, :-2], checker.checks, np.arange(len(checker.checks))).sum(axis=0)
    rows = rows[np.lexsort((touches, checker.touches(rows[:, :-2], checker.checks)))][:_MAX_GOALS]
    usable = [pose_fault(space, row[:-2].copy(), is_start=False) is None for row in rows]
    if any(usable):
        return nearest_distinct(rows[usable], start), iterations
    pose = rows[0, :-2].copy()
    raise UnreachableError(f"{goal} is reachable only in collision; at best, {describe_contacts(space, pose)}", pose)


def nearest_turns(robot: Robot, rows: Array, start: Array) -> Array:
    """Each joint that has the room is taken whole turns back towards the start."""
    q = rows[:, :-2]
    if joint_space_of(robot).periodic.any():
        turned = q + 2 * np.pi * np.rint((start - q) / (2 * np.pi))
        np.copyto(q, turned, where=joint_space_of(robot).periodic & (turned >= robot.lower) & (turned <= robot.upper))
    return rows


def nearest_distinct(rows: Array, start: Array) -> Array:
    rows = rows[np.argsort(np.linalg.norm(rows[:, :-2] - start, axis=1), kind="stable")]
    firsts: dict[tuple[float, ...], int] = {}
    for index, rounded in enumerate(rows[:, :-2].round(2).tolist()):
        firsts.setdefault(tuple(rounded), index)
    return rows[list(firsts.values())]


def unreachable(robot: Robot, goal: PoseGoal, start: Array) -> UnreachableError:
    """Whether it is the position or the orientation that cannot be had, and by how much."""
    solver, best = solver_for(robot, goal), np.empty((1, len(start) + 2))
    mode, solver.mode = solver.mode, ANY
    if not find_solutions(solver.address, start, 0, 0, 300, best):
        return UnreachableError(f"{goal} is out of reach by {best[0, -2] * 1000:.1f} mm", best[0, :-2])
    solver.mode, solver.angle_weight = mode, 0.003
    find_solutions(solver.address, start, 0, 0, 300, best)
    cure = "a direction in place of the full pose" if goal.pose else "the position alone"
    return UnreachableError(
        f"the position of {goal} can be reached, but its orientation is unreachable there: the nearest found is "
        f"{math.degrees(best[0, -1]):.1f} deg off; give {cure}, or a wider angle_tolerance",
        best[0, :-2],
    )
