"""Solving several goals at once."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

import numpy as np

from cspace.validation.validator import MotionValidator
from planners.errors import PlanningError
from planners.goals.all_of import AllOf
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.results import SAME_SOLUTION, IkResult, sifted
from planners.inverse_kinematics.solver import IkSolver
from robots.errors import Cause
from robots.model.configuration import LIMIT_ROUNDING, as_configuration
from robots.model.ranges import range_fault
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray

# Each goal but the first gets this many attempts with the joints that the earlier ones left it.
_ATTEMPTS_FOR_LATER_GOALS = 8
# If that fails and the goals share joints, they take turns with them for at most this many rounds.
_MAX_ROUNDS = 40


class AllOfSolver:
    """Has an `IkSolver` for each pose, and solves as one does. A row's errors are the greatest of its goals'."""

    def __init__(self, robot: Robot, goal: AllOf) -> None:
        self._values = _joint_values(robot, [one for one in goal.goals if not isinstance(one, PoseGoal)])
        self._given = ~np.isnan(self._values)
        self._robot, self.poses = robot, [one for one in goal.goals if isinstance(one, PoseGoal)]
        self._tolerances = np.reshape([(pose.position_tolerance, pose.angle_tolerance) for pose in self.poses], (-1, 2))
        self._solvers = [IkSolver(robot, pose, ~self._given) for pose in self.poses]
        self.active: BoolArray = np.any([self._given, *(solver.active for solver in self._solvers)], axis=0)
        self._share_joints = bool((np.sum([solver.active for solver in self._solvers], axis=0) > 1).any())

    def solve(self, near: FloatArray, *, seed: int = 0, attempts: range = range(1)) -> IkResult:
        """The first solution, or no row at all."""
        return self._found(near, seed, attempts, 1)

    def solutions(
        self,
        near: FloatArray,
        attempts: range,
        *,
        seed: int = 0,
        free_in: MotionValidator | None = None,
        spacing: float = SAME_SOLUTION,
    ) -> IkResult:
        found = self._found(near, seed, attempts, len(attempts))
        ends = found.q, np.column_stack([found.position_errors, found.angle_errors]), found.iterations
        return sifted(self._robot, ends, np.array([near], np.float64), np.full((1, 2), np.inf), free_in, spacing)

    def with_given_values(self, near: FloatArray) -> FloatArray:
        return np.where(self._given, self._values, near)

    def _found(self, near: FloatArray, seed: int, attempts: range, most: int) -> IkResult:
        start, self._iterations = self.with_given_values(near), 0
        outcomes = (self._attempt(start, seed, attempt) for attempt in (attempts if self._solvers else attempts[:1]))
        rows = list(itertools.islice(filter(None, outcomes), most))
        q, errors = np.reshape([q for q, _ in rows], (-1, len(near))), np.reshape([miss for _, miss in rows], (-1, 2))
        return IkResult(bool(rows), q, errors[:, 0], errors[:, 1], np.zeros(len(rows), np.int64), self._iterations)

    def _attempt(self, q: FloatArray, seed: int, attempt: int) -> tuple[FloatArray, FloatArray] | None:
        """The goals take turns at going first. On every other round the later ones start from where they are."""
        count, taken = len(self._solvers), self._given
        for place in range(count):
            index = (attempt + place) % count
            solver, first = self._solvers[index], attempt // count
            tries = range(first, first + 1)
            if place:
                begin = attempt * _ATTEMPTS_FOR_LATER_GOALS if first % 2 else 0
                solver = IkSolver(self._robot, self.poses[index], ~taken)
                tries = range(begin, begin + _ATTEMPTS_FOR_LATER_GOALS)
            found = solver.solve(q, seed=seed + index, attempts=tries)
            self._iterations += found.iterations
            if not found.solved and not (place and self._share_joints):
                return None
            q, taken = found.q[0], taken | solver.active
        for _ in range(_MAX_ROUNDS):
            results = []
            for solver in self._solvers:
                results.append(solver.solve(q))
                q = results[-1].q[0]
            self._iterations += sum(result.iterations for result in results)
            if not all(result.solved for result in results):
                return None
            errors = np.reshape([solver.errors_at(q) for solver in self._solvers], (-1, 2))
            if (errors <= self._tolerances).all():
                return q, errors.max(axis=0, initial=0.0)
        return None


def _joint_values(robot: Robot, goals: list[Mapping[str, float] | str]) -> FloatArray:
    """NaN for each joint that no goal gives."""
    values, low, high = np.full(len(robot.lower), np.nan), *joint_space_of(robot).finite_range
    for goal in goals:
        # Read over two different backgrounds, a goal gives the same value only for the joints that it names.
        row, other = (as_configuration(robot, goal, "a goal of AllOf", PlanningError, rest) for rest in (low - 1, high))
        named = row == other
        if (clash := named & ~np.isnan(values) & (values != row)).any():
            name = robot.joint_names[clash.argmax()]
            raise PlanningError(f"the goals of AllOf give joint {name!r} two values", cause=Cause("input", joint=name))
        values[named] = row[named]
    if fault := range_fault(robot, np.where(np.isnan(values), low, values), LIMIT_ROUNDING):
        raise PlanningError(f"a goal of AllOf is out of range: {fault}", cause=fault)
    return values


def solver_for(robot: Robot, goal: PoseGoal | AllOf) -> IkSolver | AllOfSolver:
    return AllOfSolver(robot, goal) if isinstance(goal, AllOf) else IkSolver(robot, goal)
