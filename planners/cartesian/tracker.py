"""Following a tool path greedily, each pose solved from the last; and saying why that comes to a dead end."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cspace.space import Space, validator_of
from cspace.validation.explanations import explain_pose, pose_along
from cspace.validation.validator import MotionValidator
from planners.cartesian.frames import set_along, turned
from planners.cartesian.tool_path import CartesianPath
from planners.errors import PlanningError, UnreachableError
from planners.goals.framing import carrier_of
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.damped_least_squares import DIRECTION, converge, open_state
from planners.inverse_kinematics.sampling import copy_row
from planners.inverse_kinematics.solutions import ik
from planners.inverse_kinematics.solver import IkSolver
from planners.inverse_kinematics.targets import Targets
from robots._jit.bundle import Address
from robots._jit.compiler import kernel
from robots._jit.piecewise import interval_at
from robots._jit.vectors import triple
from robots.errors import Cause, listed
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray, IntArray, read_only

# A node may use this fraction of the deviation. The solver is exact where it can be, so only an arm that has too few
# joints, or is at a singularity, does.
NODE_ROOM = 0.8
# The most that a joint moves between two nodes, in radians. A step that needs more is halved, down to this many metres.
MAX_STEP, MIN_LENGTH = 0.3, 1e-6
ITERATIONS = 16
# A node is solved until its errors are this fraction of the tolerances.
_POLISH = 1e-3
# Room for the halves of a step, which no length in range can fill; and the most nodes between two looks at the clock.
_HALVINGS, _NODES_AT_ONCE = 64, 256
# The least and the greatest weight of a joint, which says how readily it moves.
_JOINT_WEIGHTS = 0.05, 1.5
# Whether the path leaves the arm's reach is judged this many metres on from a dead end.
_LOOK_AHEAD = 0.005


class Nodes(NamedTuple):
    """Places along a tool path, and a configuration for each."""

    s: FloatArray
    q: FloatArray


class DeadEndError(Exception):
    """A path cannot be followed past `s`. Each caller has its own words for that place."""

    def __init__(self, s: float, cause: Cause, q: FloatArray) -> None:
        super().__init__(cause.message)
        self.s, self.cause, self.q = float(s), cause, q

    def explained(self, where: str) -> PlanningError:
        kinematic = self.cause.kind in ("position", "out of reach", "orientation", "singularity")
        return (UnreachableError if kinematic else PlanningError)(
            f"{where}: {self.cause.message}", self.q, cause=self.cause
        )


@functools.lru_cache(32)
def _joint_weights(max_velocity: bytes, weights: bytes) -> FloatArray:
    """Where there is a choice, a slow joint moves less."""
    speeds = np.nan_to_num(np.frombuffer(max_velocity), posinf=1.0)
    return read_only(np.clip(speeds / np.median(speeds * np.frombuffer(weights)), *_JOINT_WEIGHTS))


@functools.lru_cache(32)
def _any_goal(link: Any, *axis: float) -> PoseGoal:
    """The solver is given its targets with each call, and needs a goal only for these."""
    return PoseGoal((0, 0, 0), axis=axis, link=link)


class Tracker:
    """Inverse kinematics along one path."""

    def __init__(self, robot: Robot, path: CartesianPath) -> None:
        self.robot, self.path, self.weights = robot, path, joint_space_of(robot).weights
        self._goal = _any_goal(path.table.link, *path.table.axis.tolist())
        self.solver = IkSolver(robot, self._goal).within(*path.deviations.min(axis=0).tolist())
        self.joint_weights = _joint_weights(robot.max_velocity.tobytes(), self.weights.tobytes())
        self.solver.state.joint_weights = self.joint_weights
        self.active = self.solver.active
        self._stops = frozenset(path.stops.tolist())

    def reached(
        self, solver: IkSolver, seeds: FloatArray, s: FloatArray, targets: Targets, iterations: int = ITERATIONS
    ) -> tuple[FloatArray, FloatArray]:
        """As `solve_each`, for targets at `s`. Every step of the solver but those of `track` is taken here."""
        return solver.solve_each(seeds, targets, iterations=iterations)

    def spent(self, q: FloatArray, s: FloatArray | float) -> FloatArray | float:
        """The square of the angle by which each row uses its goals' tolerances."""
        return 0.0

    def solve(self, seeds: FloatArray, s: float, target: Targets) -> tuple[FloatArray, BoolArray]:
        """Each seed moved to the one target, which is the path's at `s`; and whether it got there."""
        solver, tolerances = self._solver_at(s)
        q, errors = self.reached(solver, seeds, np.array([s]), target)
        return q, (errors[:, 0] <= tolerances[0]) & (errors[:, 1] <= tolerances[1])

    def solutions(
        self, near: FloatArray, s: float, attempts: int, seed: int, free_in: MotionValidator | None = None
    ) -> FloatArray:
        """The postures at `s`, as `IkSolver.solutions` finds them."""
        (solver, tolerances), target = self._solver_at(s), self.path.at(np.array([s]))
        return solver.solutions(
            near, range(attempts), seed=seed, targets=target, tolerances=tolerances, free_in=free_in, spacing=0.0
        ).q

    def _solver_at(self, s: float) -> tuple[IkSolver, FloatArray]:
        """With the tolerances there. Where the tool stops, it must also meet the pose's own."""
        path = self.path
        tolerances = NODE_ROOM * path.deviations[path.knots[1:-1].searchsorted(s, side="right")]
        if s not in self._stops:
            return self.solver, tolerances
        tolerances = np.minimum(tolerances, path.table.tolerances[path.pose_nearest(s)])
        return self.solver.like(self._goal).within(*tolerances.tolist()), tolerances

    def project(self, seeds: FloatArray, s: FloatArray) -> tuple[FloatArray, BoolArray]:
        """Each seed moved to the path at its own `s`, and whether it got there."""
        q, errors = self.reached(self.solver, seeds, s, self.path.at(s))
        return q, self._fractions(errors, s) <= NODE_ROOM

    def used(self, q: FloatArray, s: FloatArray) -> FloatArray:
        """For each row, the fraction of the allowed deviation by which it misses the path at its own `s`."""
        return self._fractions(self.reached(self.solver, q, s, self.path.at(s), 0)[1], s)

    def _fractions(self, errors: FloatArray, s: FloatArray) -> FloatArray:
        if len(errors) != len(s):
            raise ValueError("each row needs a place on the path")
        fractions = np.array(s, np.float64)
        _to_fractions(self.path.knots, self.path.deviations, errors, fractions)
        return fractions

    def sizes(self, changes: FloatArray) -> FloatArray:
        """How far the joint that moves most does so, in radians."""
        return (np.abs(changes) * self.weights).max(axis=-1)

    def track(self, start: FloatArray, places: FloatArray, check_time: Callable[[], None] = lambda: None) -> Nodes:
        """From `start`, which is at the first of the places, as far as it gets with no jump."""
        given, done, path = places.tolist(), 0, self.path
        found = [np.concatenate((start, places[:1]))[None]]
        for end in (row for row in range(1, len(given)) if given[row] in self._stops or row == len(given) - 1):
            solver, tolerances = self._solver_at(given[end])
            ahead, top = np.empty(end - done + _HALVINGS), end - done
            ahead[:top], states = given[end:done:-1], (self.solver.state.address, solver.state.address)
            task = *states, *path.arrays, path.deviations, tolerances, self.weights
            while top > 0:
                check_time()
                rows = np.empty((min(2 * top + 8, _NODES_AT_ONCE), len(start) + 1))
                rows[0] = found[-1][-1]
                top, count = _track(*task, ahead, top, rows)
                found += [rows[1:count]] if count > 1 else []
            if top:
                break
            done = end
        rows = np.concatenate(found)
        return Nodes(rows[:, -1].copy(), rows[:, :-1].copy())

    def dead_end(self, space: Space, nodes: Nodes) -> DeadEndError:
        """The first collision along the nodes, or else why the arm cannot go on from the last."""
        if (block := validator_of(space).first_block_on(nodes.q)) is None:
            return DeadEndError(nodes.s[-1], self._why_stuck(float(nodes.s[-1]), nodes.q[-1]), nodes.q[-1])
        pose, s = pose_along(nodes.q, block.position), np.interp(block.position, np.arange(len(nodes.s)), nodes.s)
        return DeadEndError(s, explain_pose(space, pose), pose)

    def _why_stuck(self, s: float, q: FloatArray) -> Cause:
        robot, link = self.robot, carrier_of(self.path.table.link)
        pinned = self.active & ((q - robot.lower < 1e-3) | (robot.upper - q < 1e-3))
        if pinned.any():
            names, first = np.array(robot.joint_names)[pinned].tolist(), pinned.argmax()
            limit = float(min(robot.lower[first], robot.upper[first], key=lambda limit: abs(limit - q[first])))
            message = f"joint {listed(names)} is at its limit"
            return Cause("position", message, names[0], value=float(q[first]), limit=limit)
        beyond = min(s + _LOOK_AHEAD, self.path.length)
        tolerances = NODE_ROOM * self.path.deviations_at(np.array([beyond]))[0]
        if beyond == self.path.length:
            tolerances = np.minimum(tolerances, self.path.table.tolerances[-1])
        try:
            ik(robot, self.path.goals_at(beyond, tolerances), q)
        except UnreachableError as error:
            why = "its orientation is unreachable" if error.kind == "orientation" else "it is out of reach"
            return Cause(error.kind, f"beyond that {why}", link=link)
        return replace(SINGULARITY, link=link)


@kernel
def _to_fractions(knots: FloatArray, deviations: FloatArray, errors: FloatArray, s: FloatArray) -> None:
    """Replace each `s` by the greater fraction of the deviations there that its row of errors is."""
    for row in range(len(s)):
        segment = interval_at(knots, s[row])
        s[row] = np.maximum(errors[row, 0] / deviations[segment, 0], errors[row, 1] / deviations[segment, 1])


@kernel
def _track(
    state_at: Address,
    last_state_at: Address,
    frames: FloatArray,
    modes: IntArray,
    knots: FloatArray,
    turns: FloatArray,
    deviations: FloatArray,
    last_tolerances: FloatArray,
    weights: FloatArray,
    ahead: FloatArray,
    top: int,
    rows: FloatArray,
) -> tuple[int, int]:
    """Add rows of joint values and `s` after the first, for the places on the stack `ahead`.

    The place at its bottom has a solver and tolerances of its own. It gives the new top, or -1 at a dead end; and the
    number of rows.
    """
    count, joints = 1, len(weights)
    while top and count < len(rows):
        state = open_state(state_at) if top > 1 else open_state(last_state_at)
        s, before, target = ahead[top - 1], rows[count - 1], state.target
        state.mode = set_along(frames, modes, knots, turns, s, target)
        if state.mode == DIRECTION:
            target[0, 0], target[1, 0], target[2, 0] = turned(target, triple(state.axis))
        copy_row(before[:joints], state.q)
        converge(state, _POLISH)
        allowed, room = (deviations[interval_at(knots, s)], NODE_ROOM) if top > 1 else (last_tolerances, 1.0)
        is_good = state.distance <= room * allowed[0] and state.angle <= room * allowed[1]
        for joint in range(joints):
            rows[count, joint] = state.q[joint]
            is_good &= abs(state.q[joint] - before[joint]) * weights[joint] <= MAX_STEP
        if is_good:
            rows[count, joints], count, top = s, count + 1, top - 1
        elif s - before[joints] > MIN_LENGTH and top < len(ahead):
            ahead[top], top = (s + before[joints]) / 2, top + 1
        else:
            return -1, count
    return top, count


SINGULARITY = Cause(
    "singularity", "the arm is at a singularity there, and its joints would have to jump; start from another posture"
)
