"""Solving several goals at once."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from cspace.validation.validator import MotionValidator
from planners.errors import PlanningError
from planners.goals.all_of import AllOf
from planners.goals.framing import resolved
from planners.goals.pose_goal import METRES_A_RADIAN, PoseGoal
from planners.inverse_kinematics.damped_least_squares import (
    DIRECTION,
    LONGEST_STEP,
    MAX_ITERATIONS,
    MAX_STALLS,
    SolverState,
    count_stalls,
    damping_for,
    linearise,
    open_state,
)
from planners.inverse_kinematics.results import SAME_SOLUTION, IkResult, sifted
from planners.inverse_kinematics.sampling import copy_row
from planners.inverse_kinematics.solver import IkSolver
from planners.inverse_kinematics.targets import Targets, target_of
from robots._jit.bundle import Address, address_table
from robots._jit.compiler import internal, kernel
from robots._jit.vectors import dot, row_of, triple
from robots.errors import Cause
from robots.model.configuration import LIMIT_ROUNDING, as_configuration
from robots.model.ranges import range_fault
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray, IntArray

# Each goal but the first gets this many attempts with the joints that the earlier ones left it.
_ATTEMPTS_FOR_LATER_GOALS = 8
# In metres and radians: goals are solved to this fraction of their tolerances, or of these if those are wider.
_POLISH, _TIGHT = 1e-3, (1e-3, 1e-2)
# At first, all errors count alike but for those with tolerances beyond about these.
_EVEN = np.array([0.01, 0.06])
# A position with this many metres of tolerance is checked, but not sought.
_ANY_PLACE = 1.0


class AllOfSolver:
    """Has an `IkSolver` for each pose, and solves as one does. A row's errors are the greatest of its goals'."""

    def __init__(self, robot: Robot, goal: AllOf) -> None:
        goal = resolved(goal, robot)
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
        if self._share_joints:
            targets = [target_of(pose) for pose in self.poses]
            q = solved_together(self._solvers, q[None], targets, MAX_ITERATIONS)[0][0]
        errors = np.reshape([solver.errors_at(q) for solver in self._solvers], (-1, 2))
        return (q, errors.max(axis=0, initial=0.0)) if (errors <= self._tolerances).all() else None


def solved_together(
    solvers: Sequence[IkSolver], near: FloatArray, targets: Sequence[Targets], iterations: int
) -> tuple[FloatArray, FloatArray]:
    """As `IkSolver.solve_each`, for the goals of all the solvers at once, with the first one's limits and weights.

    Each has a target for each row, and errors shaped (solver, row, 2). Goals that cannot all be met exactly give way
    in proportion to their tolerances.
    """
    q, states = np.array(near, np.float64, order="C"), [solver.state for solver in solvers]
    frames, modes = (np.array(column) for column in zip(*targets, strict=True))
    if frames.shape != (len(states), len(q), 3, 4) or q.shape[1:] != states[0].q.shape:
        raise PlanningError("a solve needs joint values, and a target of each goal, for each row")
    tolerances = np.array([(state.position_tolerance, state.angle_tolerance) for state in states])
    is_asked = tolerances < (_ANY_PLACE, np.inf)
    # Even weights find the solution, and then those of the tolerances share out what cannot be met.
    weights = np.array(
        [np.minimum(_EVEN / tolerances, (1.0, METRES_A_RADIAN)), min(tolerances[:, 0].min(), 0.01) / tolerances]
    )
    weights = np.where(is_asked, np.minimum(weights, 5.0), 1e-9)
    aims = np.where(is_asked, _POLISH * np.minimum(tolerances, _TIGHT), np.inf)
    states = [state.replaced(joint_weights=states[0].joint_weights) for state in states]
    errors, systems = np.empty((len(states), len(q), 2)), np.empty((2, q.shape[1], q.shape[1] + 1))
    _solve_together(address_table(states), frames, modes, weights, aims, iterations, systems, q, errors)
    return q, errors


@internal
def _step_together(state: SolverState, damping: float, systems: FloatArray, q: FloatArray) -> None:
    """Solve the first system, J'J beside J'e, by elimination. A joint that would push on its limit is left out."""
    normal, work, count, longest = systems[0], systems[1], len(q), LONGEST_STEP
    for _ in range(3):
        for row in range(count):
            copy_row(normal[row], work[row])
            work[row, row] += damping
        for pivot in range(count):
            for row in range(count):
                factor = work[row, pivot] / work[pivot, pivot] * (row != pivot)
                for column in range(pivot, count + 1 if factor else 0):
                    work[row, column] -= factor * work[pivot, column]
        is_pinned, longest = False, LONGEST_STEP
        for joint in range(count):
            change = work[joint, count] / work[joint, joint] * state.joint_weights[joint]
            if (change < 0 and q[joint] <= state.lower[joint]) or (change > 0 and q[joint] >= state.upper[joint]):
                normal[joint, :], normal[:, joint], change, is_pinned = 0.0, 0.0, 0.0, True
            state.changes[joint], longest = change, max(longest, abs(change))
        if not is_pinned:
            break
    for joint in range(count):
        change = state.changes[joint] * LONGEST_STEP / longest
        if change:
            q[joint] = min(max(q[joint] + change, state.lower[joint]), state.upper[joint])


@kernel
def _solve_together(
    states: Address,
    frames: FloatArray,
    modes: IntArray,
    weights: FloatArray,
    aims: FloatArray,
    iterations: int,
    systems: FloatArray,
    q: FloatArray,
    errors: FloatArray,
) -> None:
    first, normal, count = open_state(states[0]), systems[0], q.shape[1]
    for row in range(len(q)):
        for goal in range(len(frames)):
            state = open_state(states[goal])
            state.mode = modes[goal, row]
            for axis in range(3):
                copy_row(frames[goal, row, axis], state.target[axis])
                if state.mode == DIRECTION:
                    state.target[axis, 0] = dot(row_of(frames[goal, row], axis), triple(state.axis))
            for joint in range(count if iterations else 0):
                if state.active[joint]:
                    q[row, joint] = min(max(q[row, joint], first.lower[joint]), first.upper[joint])
        for phase in range(len(weights)):
            least_square, stalls, is_met = math.inf, 0.0, True
            for iteration in range(iterations + 1):
                square, is_met, normal[:] = 0.0, True, 0.0
                for goal in range(len(frames)):
                    state = open_state(states[goal])
                    state.position_weight, state.angle_weight = weights[phase, goal, 0], weights[phase, goal, 1]
                    copy_row(q[row], state.q)
                    square += linearise(state)
                    errors[goal, row, 0], errors[goal, row, 1] = state.distance / state.position_weight, state.angle
                    is_met &= errors[goal, row, 0] <= aims[goal, 0] and state.angle <= aims[goal, 1]
                    for joint in range(count if iterations else 0):
                        for axis in range(6 * state.active[joint]):
                            normal[joint, count] += state.jacobian[joint, axis] * state.error[axis]
                            for other in range(count):
                                normal[joint, other] += state.jacobian[joint, axis] * state.jacobian[other, axis]
                stalls, least_square = count_stalls(stalls, square, least_square), min(square, least_square)
                if is_met or iteration == iterations or stalls > MAX_STALLS:
                    break
                _step_together(first, damping_for(first, square, stalls), systems, q[row])
            if is_met or not iterations:
                break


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
