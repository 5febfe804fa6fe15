"""The one solver of inverse kinematics, which goals, lines, cones, lifts, picks and the viewer all use."""

from __future__ import annotations

import copy
import threading
import weakref
from typing import NamedTuple

import numpy as np

from cspace.validation.validator import MotionValidator
from planners.errors import PlanningError
from planners.goals.framing import resolved
from planners.goals.pose_goal import ANYWHERE, PoseGoal
from planners.inverse_kinematics.analytic.closed_form import POSTURES, closed_form_starts
from planners.inverse_kinematics.analytic.reach import UNPROVEN, prove_out_of_reach
from planners.inverse_kinematics.attempts import find_solution, measure_errors, scatter, scatter_around, solve_rows
from planners.inverse_kinematics.damped_least_squares import (
    ANY,
    DIRECTION,
    FULL,
    MAX_ITERATIONS,
    Batch,
    SolverState,
    new_batch,
    new_state,
)
from planners.inverse_kinematics.results import SAME_SOLUTION, IkResult, concatenated, sifted
from planners.inverse_kinematics.targets import Targets
from planners.inverse_kinematics.turns import turns_to_fit
from robots.model.kinematics import Tracked, frames_in
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray, IntArray, read_only

_ONE_OWNER = read_only(np.zeros(1, np.int64))
_SEED_STRIDE = 1 << 32
# For the postures of an arm that has no closed form; see benchmarks/all_solutions.py.
_ATTEMPTS_WITHOUT_LIMITS, _ATTEMPTS_WITHIN_LIMITS = 256, 64
# Solutions from a continuum are kept this many radians apart.
_SPREAD = 0.1
# A closed form is off only by a file's rounding. With more steps, a start that misses could end as another posture.
_STEPS_TO_MEND = 4
# Tables are kept for every link, and for so many other pairs of frames.
_KEPT_FRAMES = 16
_NARROW = read_only(np.array([1e-4, 1e-3]))
_FIXED_BY = {ANY: 3, DIRECTION: 5, FULL: 6}


class Postures(NamedTuple):
    """Asks `IkSolver.solutions` for every posture of each target, and for a spread where there is a continuum.

    A free spin is tried at `spins` even angles, and joints to spare get eight attempts for each. Rows come in no order,
    each at its turn nearest to `near`; or, with `every_turn`, at all the whole turns within the limits, nearest first.
    """

    spins: int = 16
    every_turn: bool = False


class _States(threading.local):
    def __init__(self) -> None:
        self.by_robot: weakref.WeakKeyDictionary[Robot, dict[Tracked, tuple[SolverState, Batch]]] = (
            weakref.WeakKeyDictionary()
        )


_states = _States()


class IkSolver:
    """Finds joint values within the limits that meet a goal.

    It belongs to the thread that made it. Only the joints that carry the goal's link move, and never a gripper's;
    `active` narrows them further. The rest stay as in the configuration that a solve starts from.
    """

    def __init__(self, robot: Robot, goal: PoseGoal, active: BoolArray | None = None) -> None:
        goal = resolved(goal, robot) if goal.link or goal.frame else goal
        link, by_link = goal.link or robot.tool, _states.by_robot.setdefault(robot, {})
        if link not in by_link:
            if len(by_link) > len(robot.links) + _KEPT_FRAMES:
                by_link.clear()
            state = new_state(robot, link)
            by_link[link] = state, new_batch(state)
        shared, self._batch = by_link[link]
        self._robot, self.state = robot, shared.replaced(target=np.zeros((3, 4)))
        if active is not None:
            self.state.active = self.state.active & active
        self.aim_at(goal)

    @property
    def active(self) -> BoolArray:
        """The joints that it may move."""
        return self.state.active

    @property
    def spare_joints(self) -> int:
        """How many more joints it may move than the goal fixes."""
        return self._joints_to_turn - _FIXED_BY[self.state.mode]

    @property
    def _joints_to_turn(self) -> int:
        """A free position counts as three more joints."""
        return int(np.count_nonzero(self.state.active)) + 3 * (not self.state.position_weight)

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
        return self.within(goal.position_tolerance, goal.angle_tolerance)

    def within(self, position: float, angle: float) -> IkSolver:
        """Change the tolerances, in metres and radians."""
        self.state.position_tolerance, self.state.angle_tolerance = position, angle
        # Where both cannot be met exactly, the one with more room gives way.
        return self.weigh(angle=min(max(2 * position / angle, 1e-3), 5.0), position=float(position < ANYWHERE))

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
        state = self.state
        state.chain = state.chain.copy()
        mount = frames_in(state.chain)[-1]
        mount[:, 3] += mount[:, :3] @ point
        state.target[:, 3] += state.target[:, :3] @ point
        return self

    def solve(self, near: FloatArray, *, seed: int = 0, attempts: range = range(1)) -> IkResult:
        """The first solution, or the nearest miss. Attempt 0 starts at `near`, and each other at a random pose."""
        if near.shape != self.state.q.shape or not attempts:
            raise PlanningError(f"a solve needs {len(self.state.q)} joint values, and an attempt")
        start, q, errors = np.array(near, np.float64), np.empty((1, len(near))), np.empty((1, 2))
        solved = find_solution(self.state.address, start, seed, attempts.start, attempts.stop, q, errors)
        return IkResult(solved, q, errors[:, 0], errors[:, 1], _ONE_OWNER, self.state.iterations)

    def solutions(
        self,
        near: FloatArray,
        attempts: range | Postures,
        *,
        seed: int = 0,
        targets: Targets | None = None,
        tolerances: FloatArray | None = None,
        free_in: MotionValidator | None = None,
        spacing: float = SAME_SOLUTION,
        around: FloatArray | None = None,
        alike: bool = False,
    ) -> IkResult:
        """All that the attempts of `solve` find, turned towards `near`, without repeats and nearest first.

        Args:
            near: One configuration, or one for each target.
            attempts: Their numbers; or `Postures`, for as many as it takes to find every posture.
            targets: In place of the goal. Each gets all the attempts.
            tolerances: In place of the goal's: metres and radians, for all the targets or for each.
            free_in: Keeps only the solutions that it finds free.
            spacing: Solutions this close are repeats. At zero all are kept, in the order of their attempts.
            around: Known solutions of the goal, close to which the attempts start instead.
            alike: Each target gets the very attempts that it would get alone, and not random numbers of its own.
        """
        state, (targets, nears, tolerances) = self.state, self._tables(near, targets, tolerances)
        if isinstance(attempts, Postures):
            found = self._postures(attempts.spins, targets, nears, tolerances, seed)
            found = found.only(free_in.are_free(found.q)) if free_in and found.solved else found
            return found.with_every_turn(self._robot, state.active, nears) if attempts.every_turn else found
        q = np.empty((len(attempts) * len(nears), nears.shape[1]))
        if around is None:
            scatter(state.address, nears, seed, 0 if alike else _SEED_STRIDE, attempts.start, q)
        elif len(around) and around.shape[1:] == nears.shape[1:]:
            scatter_around(state.address, np.array(around, np.float64, order="C"), seed + attempts.start, q)
        else:
            raise PlanningError(f"a solve needs rows of {nears.shape[1]} joint values to start around")
        return sifted(self._robot, self._ends(q, targets, MAX_ITERATIONS), nears, tolerances, free_in, spacing)

    def _postures(self, spins: int, targets: Targets, nears: FloatArray, tolerances: FloatArray, seed: int) -> IkResult:
        """In closed form where the arm has one, and from many attempts for the targets that this leaves open."""
        modes = targets.modes.tolist()
        q = np.empty((POSTURES * (spins if DIRECTION in modes else 1) * len(nears), nears.shape[1]))
        are_all = np.empty(len(nears), np.bool_)
        if not self.state.position_weight:
            q[:], are_all[:] = np.nan, False
        elif modes:
            closed_form_starts(self.state.address, nears, *targets, np.empty(6, np.int64), q, are_all)
        found = sifted(self._robot, self._ends(q, targets, _STEPS_TO_MEND), nears, tolerances, None, 0.0)
        if not found.solved or len(nears) > 1:
            # A pose that cannot be met exactly may still be met within wide tolerances.
            are_all &= (tolerances <= _NARROW).all(axis=1) | (np.bincount(found.owners, minlength=len(nears)) > 0)
        if all(are_all.tolist()):
            return found
        is_open = ~are_all & (self.out_of_reach(nears, targets, tolerances) == UNPROVEN)
        has_spare = self._joints_to_turn > np.array([_FIXED_BY[mode] for mode in modes])
        parts = [found.only(are_all[found.owners])]

        def attempted(solver: IkSolver, count: int, chosen: BoolArray) -> IkResult:
            rows = np.flatnonzero(chosen)
            some, limits = targets.only(rows), tolerances[rows]
            more = solver.solutions(
                nears[rows], range(count), seed=seed, targets=some, tolerances=limits, spacing=0.0, alike=True
            )
            more.owners = rows[more.owners]
            return more

        if (chosen := is_open & has_spare).any():
            more = [found.only(chosen[found.owners]), attempted(self, POSTURES * spins, chosen)]
            parts.append(concatenated(more).distinct(self._robot, nears, _SPREAD))
        if (chosen := is_open & ~has_spare).any():
            # A limit stops many attempts on their way to a posture that lies near it, so most are made without limits.
            unlimited, turning = copy.copy(self), joint_space_of(self._robot).periodic & self.active
            unlimited.state = self.state.replaced()
            unlimited.ignore_limits(turning)
            fitted = attempted(unlimited, _ATTEMPTS_WITHOUT_LIMITS, chosen).distinct(self._robot, nears)
            turns = turns_to_fit(self._robot, fitted.q, fitted.q, nears[fitted.owners] - fitted.q)
            fitted.q += np.where(turning, turns, 0.0)
            more = [found.only(chosen[found.owners]), fitted.only(np.isfinite(fitted.q.sum(axis=1)))]
            more.append(attempted(self, _ATTEMPTS_WITHIN_LIMITS, chosen))
            parts.append(concatenated(more).distinct(self._robot, nears))
        return concatenated(parts)

    def _ends(self, q: FloatArray, targets: Targets, iterations: int) -> tuple[FloatArray, FloatArray, int]:
        """As `sifted` takes them, of attempts from these rows."""
        before, errors = self.state.iterations, self._solve_in_place(q, targets, iterations)
        return q, errors, self.state.iterations - before

    def out_of_reach(
        self, near: FloatArray, targets: Targets | None = None, tolerances: FloatArray | None = None
    ) -> IntArray:
        """For each target, what `reach` proves to be too far away, or zero. The arguments are those of `solutions`."""
        targets, nears, tolerances = self._tables(near, targets, tolerances)
        rows, proven = len(self.state.chain), np.empty(len(nears), np.int64)
        room = np.empty(rows, np.int64), np.empty(rows)
        prove_out_of_reach(self.state.address, nears, *targets, tolerances, *room, proven)
        return proven

    def _tables(
        self, near: FloatArray, targets: Targets | None, tolerances: FloatArray | None
    ) -> tuple[Targets, FloatArray, FloatArray]:
        """As the kernels take them, with a row for each target."""
        state, targets = self.state, _checked(targets) if targets else self._goal_as_target()
        nears, limits = np.empty((len(targets.modes), len(state.q))), np.empty((len(targets.modes), 2))
        if near.shape not in (nears.shape[1:], nears.shape):
            raise PlanningError(f"a solve needs {len(state.q)} joint values, or as many for each target")
        nears[:] = near
        limits[:] = (state.position_tolerance, state.angle_tolerance) if tolerances is None else tolerances
        return targets, nears, limits

    def solve_each(
        self, near: FloatArray, targets: Targets, *, iterations: int = MAX_ITERATIONS
    ) -> tuple[FloatArray, FloatArray]:
        """One attempt from each row of `near`, in lanes, at that row's target; with the goal's axis and tolerances.

        If there are fewer targets than rows, they repeat. It gives the rows that it ends at, and their errors in
        metres and radians. The steps are added to `state.iterations`.
        """
        q, targets = np.array(near, np.float64, order="C"), _checked(targets)
        if q.shape != (len(q), len(self.state.q)) or (len(q) and not len(targets.modes)):
            raise PlanningError(f"a solve needs {len(self.state.q)} joint values for each target")
        return q, self._solve_in_place(q, targets, iterations)

    def _solve_in_place(self, q: FloatArray, targets: Targets, iterations: int) -> FloatArray:
        first, errors = 0, np.empty((len(q), 2))
        while first < len(q):
            first = solve_rows(self.state.address, self._batch.address, first, *targets, iterations, q, errors)
        return errors

    def _goal_as_target(self) -> Targets:
        state, frame = self.state, self.state.target.copy()
        if state.mode == DIRECTION:
            frame[:, :3] = np.outer(frame[:, 0], state.axis)
        return Targets(frame[None], np.array([state.mode]))


def _checked(targets: Targets) -> Targets:
    frames, modes = np.array(targets.frames, np.float64, order="C"), np.array(targets.modes, np.int64)
    if (frames.shape, modes.shape) != ((len(frames), 3, 4), (len(frames),)):
        raise PlanningError("a solve needs a frame and a mode for each target")
    return Targets(frames, modes)
