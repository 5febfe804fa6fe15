"""The one solver of inverse kinematics, which goals, lines, cones, lifts, picks and the viewer all use."""

from __future__ import annotations

import copy
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from planners.errors import PlanningError
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.damped_least_squares import (
    ANY,
    DIRECTION,
    FULL,
    MAX_ITERATIONS,
    POLISH,
    SolverState,
    find_solutions,
    measure_errors,
    new_state,
)
from planners.inverse_kinematics.lanes import Batch, new_batch, solve_rows
from planners.inverse_kinematics.targets import Targets
from robots.errors import unknown
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray, IntArray


@dataclass(slots=True)
class IkResult:
    """Configurations, a row each, and what is left of their errors in metres and radians.

    If `solved`, each meets the goal. Otherwise there is one row, the nearest miss.
    """

    solved: bool
    q: FloatArray
    position_errors: FloatArray
    angle_errors: FloatArray
    # The solver's steps, over all its attempts.
    iterations: int

    def only(self, rows: IntArray | BoolArray | slice) -> IkResult:
        return IkResult(self.solved, self.q[rows], self.position_errors[rows], self.angle_errors[rows], self.iterations)

    def turned_towards(self, robot: Robot, near: FloatArray) -> IkResult:
        q = turned_towards(robot, self.q, near)
        return IkResult(self.solved, q, self.position_errors, self.angle_errors, self.iterations)

    def distinct(self, near: FloatArray) -> IkResult:
        """One row for each posture, nearest first."""
        if len(self.q) < 2:
            return self
        order = np.argsort(np.linalg.norm(self.q - near, axis=1), kind="stable")
        firsts: dict[tuple[float, ...], int] = {}
        for row, rounded in zip(order.tolist(), self.q[order].round(2).tolist(), strict=True):
            firsts.setdefault(tuple(rounded), row)
        return self.only(np.array(list(firsts.values())))


def turned_towards(robot: Robot, q: FloatArray, near: FloatArray) -> FloatArray:
    """Each joint that has the room is taken whole turns back towards `near`."""
    turned = q + 2 * np.pi * np.rint((near - q) / (2 * np.pi))
    return np.where(joint_space_of(robot).periodic & (turned >= robot.lower) & (turned <= robot.upper), turned, q)


def joined(results: Sequence[IkResult]) -> IkResult:
    """The rows of several results that are all solved."""
    columns = zip(*((result.q, result.position_errors, result.angle_errors) for result in results), strict=True)
    q, position_errors, angle_errors = map(np.concatenate, columns)
    return IkResult(True, q, position_errors, angle_errors, sum(result.iterations for result in results))


class _States(threading.local):
    def __init__(self) -> None:
        self.by_robot: weakref.WeakKeyDictionary[Robot, dict[str, tuple[SolverState, Batch]]] = (
            weakref.WeakKeyDictionary()
        )


_states = _States()


class IkSolver:
    """Finds joint values within the limits that meet a goal. It knows nothing of collisions.

    It belongs to the thread that made it. Only the joints that carry the goal's link move, and never a gripper's;
    `active` narrows them further. The rest stay as in the configuration that a solve starts from.
    """

    def __init__(self, robot: Robot, goal: PoseGoal, active: BoolArray | None = None) -> None:
        link, by_link = goal.link or robot.tool, _states.by_robot.setdefault(robot, {})
        if link not in by_link:
            if link not in robot.links:
                raise PlanningError(f"the goal names an {unknown('link', link, robot.links)}")
            state = new_state(robot, link)
            by_link[link] = state, new_batch(state)
        shared, self._batch = by_link[link]
        self._robot, self.state = robot, shared.replaced(target=np.zeros((3, 4)))
        # For `solve_each`: how readily each joint moves, where there is a choice.
        self.mobility: FloatArray | float = 1.0
        if active is not None:
            self.state.active = self.state.active & active
        self.aim_at(goal)

    @property
    def active(self) -> BoolArray:
        """The joints that it may move."""
        return self.state.active

    def errors_at(self, q: FloatArray) -> tuple[float, float]:
        """How far a configuration is from the goal, in metres and radians."""
        self.state.q[:] = q
        measure_errors(self.state.address)
        return self.state.distance, self.state.angle

    def aim_at(self, goal: PoseGoal) -> IkSolver:
        """Change to another goal for the same link."""
        state = self.state
        state.axis = goal.axis
        if goal.pose is not None:
            state.mode, state.target[:] = FULL, goal.pose.matrix[:3]
        elif goal.direction is not None:
            state.mode, state.target[:, 0], state.target[:, 3] = DIRECTION, goal.direction, goal.position
        else:
            state.mode, state.target[:, 3] = ANY, goal.position
        state.position_tolerance, state.angle_tolerance = goal.position_tolerance, goal.angle_tolerance
        # Where both cannot be met exactly, the one with more room gives way.
        return self.weigh(angle=min(max(2 * goal.position_tolerance / goal.angle_tolerance, 1e-3), 5.0))

    def like(self, goal: PoseGoal) -> IkSolver:
        """Another solver with the same joints and limits, for another goal of the same link."""
        twin = copy.copy(self)
        twin.state = self.state.replaced(target=np.zeros((3, 4)))
        return twin.aim_at(goal)

    def ignore_limits(self, joints: BoolArray) -> None:
        state = self.state
        state.lower, state.upper = np.where(joints, -np.inf, state.lower), np.where(joints, np.inf, state.upper)

    def weigh(self, *, angle: float, position: float = 1.0) -> IkSolver:
        """Set how many metres of error count as much as a radian. A `position` of zero leaves the position free."""
        self.state.angle_weight, self.state.position_weight = angle, position
        return self

    def for_point(self, point: FloatArray) -> IkSolver:
        """For a goal with a full pose: measure the position's error at this point of the link, not at its origin."""
        state, steps = self.state, self.state.steps.copy()
        mount = steps["origin"][-1]
        mount[:, 3] += mount[:, :3] @ point
        state.steps = steps
        state.target[:, 3] += state.target[:, :3] @ point
        return self

    def solve(self, near: FloatArray, *, seed: int = 0, attempts: range = range(1), most: int = 1) -> IkResult:
        """Attempt 0 starts at `near`, and each other at a random pose of its own. It stops at `most` solutions."""
        if near.shape != self.state.q.shape or not attempts or most < 1:
            raise PlanningError(f"a solve needs {len(self.state.q)} joint values, an attempt, and room for a solution")
        q, errors = np.empty((most, len(near))), np.empty((most, 2))
        start = np.array(near, np.float64)
        count = find_solutions(self.state.address, start, seed, attempts.start, attempts.stop, q, errors)
        rows = count or 1
        return IkResult(count > 0, q[:rows], errors[:rows, 0], errors[:rows, 1], self.state.iterations)

    def scattered(self, near: FloatArray, random: np.random.Generator) -> FloatArray:
        """Rows to start attempts from: those of `near`, with each active joint drawn at random."""
        return np.where(self.active, random.uniform(*joint_space_of(self._robot).finite_range, near.shape), near)

    def solve_each(
        self, near: FloatArray, targets: Targets, *, iterations: int = MAX_ITERATIONS
    ) -> tuple[FloatArray, FloatArray]:
        """One attempt from each row of `near`, in lanes, at that row's target; with the goal's axis and tolerances.

        It gives the rows that it ends at, and their errors in metres and radians. The steps are added to
        `state.iterations`.
        """
        q, errors = np.array(near, np.float64, order="C"), np.empty((len(near), 2))
        frames, modes = np.array(targets.frames, np.float64, order="C"), np.array(targets.modes, np.int64)
        if (q.shape, frames.shape, modes.shape) != ((len(q), len(self.state.q)), (len(q), 3, 4), (len(q),)):
            raise PlanningError(f"a solve needs {len(self.state.q)} joint values for each target")
        self._batch.mobility[:] = self.active * self.mobility
        first, addresses = 0, (self.state.address, self._batch.address)
        while first < len(q):
            first = solve_rows(*addresses, first, frames, modes, iterations, POLISH, q, errors)
        errors[:, 1] = 2 * np.arcsin(np.minimum(errors[:, 1] / 2, 1.0))
        return q, errors
