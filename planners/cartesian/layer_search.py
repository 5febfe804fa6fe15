"""Choosing posture, redundancy, spin and whole turns over a whole tool path.

It is dynamic programming over layers of IK solutions, as on the ladder graph of ROS-Industrial's Descartes. An arm with
joints to spare has endless solutions for each pose, so each layer is grown from the one before, and keeps only the
cheapest solution in each cell of a grid over joint space.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from cspace.space import Space, validator_of
from planners.cartesian.redundancy.flexible_tracker import tracker_for
from planners.cartesian.tool_path import CartesianPath, nearest_knot
from planners.cartesian.tracker import NODE_ROOM, DeadEndError, Nodes
from planners.errors import UnreachableError
from planners.inverse_kinematics.rounds import free_solutions
from planners.inverse_kinematics.targets import Targets
from planners.inverse_kinematics.turns import turns_to_fit
from robots._jit.compiler import kernel
from robots.errors import Cause
from robots.model.robot import joint_space_of
from robots.values import FloatArray, IntArray

_MAX_LAYERS = 20_000
# For each solution that a layer keeps: random attempts at the first pose, and random steps to the next.
_ROOTS, _BRANCHES = 6, 2
# The sizes of those steps, in radians, from which each draws one.
_STEP_SIZES = np.array([0.03, 0.08, 0.2, 0.45])
# Near a singularity a joint may go this far from one layer to the next.
_LONGEST_STEP = 1.6
_LONGEST_GUESS = 0.6
# A search that keeps more solutions than this also tests the middle of each step that is not short.
_NARROW, _SHORT_STEP = 16, 0.15
_FINEST_CELL = 0.03
# Solutions within this many metres of their margin, or radians of a limit, pay what moving at this many radians a
# metre costs. So the curve between two layers is likely to be free too.
_ROOM, _LIMIT_ROOM, _CRAMPED = 0.01, 0.05, 3.0
# What a square radian of the goals' tolerances costs for a metre, and at the first pose. A tilt then grows and fades
# within a layer or two.
_TILT, _FIRST_TILT = 3000.0, 200.0
_SMOOTHINGS = 10
_ATTEMPTS_TO_GIVE_UP, _ATTEMPTS_TO_CLEAR = 1024, 256
# How far, in radians, a node is moved beyond where it first comes free.
_FURTHER = 0.03


def layer_places(path: CartesianPath, spacing: float) -> FloatArray:
    """About `spacing` apart. They lie on given poses where there are enough, as only those are known to be right."""
    spacing, required = max(spacing, path.length / (_MAX_LAYERS + len(path.knots))), path.required
    if not path.length:
        return required
    places = np.empty(int(path.length / spacing) + 3 * len(required))
    return places[: _fill_places(required, path.knots, spacing, places)]


@kernel
def _fill_places(required: FloatArray, knots: FloatArray, spacing: float, places: FloatArray) -> int:
    count = 0
    for row in range(len(required) - 1):
        parts = max(math.ceil((required[row + 1] - required[row]) / spacing), 2)
        width = (required[row + 1] - required[row]) / parts
        for part in range(parts):
            place = required[row] + part * width
            pose = nearest_knot(knots, place)
            places[count] = pose if abs(pose - place) < 0.45 * min(width, spacing) else place
            count += not count or places[count - 1] < places[count] < required[len(required) - 1]
    places[count] = required[len(required) - 1]
    return count + 1


@kernel
def _first_in_cells(points: FloatArray, cell: float, factors: IntArray, rows: IntArray, keys: IntArray) -> int:
    """List the first point in each cell of a grid. It gives how many, or one more than there is room for."""
    count = 0
    for row in range(len(points)):
        key, is_known = 0, False
        for joint in range(len(factors)):
            key += int(np.rint(points[row, joint] / cell)) * factors[joint]
        for other in range(count):
            is_known |= keys[other] == key
        if not is_known:
            if count == len(rows):
                return count + 1
            rows[count], keys[count], count = row, key, count + 1
    return count


@dataclass
class _Layer:
    q: FloatArray
    parents: IntArray
    costs: FloatArray
    # By s, on the way here; and each joint's least and greatest value so far.
    velocity: FloatArray
    lowest: FloatArray
    highest: FloatArray

    def only(self, rows: IntArray) -> _Layer:
        return _Layer(*(column[rows] for column in vars(self).values()))


class LayerSearch:
    """Finds joint values along a tool path.

    With `is_free_start` the path may begin in any posture, and `start` gives only the joints that do not move. If it
    `tilts`, the poses' angle tolerances are searched too.
    """

    def __init__(
        self, space: Space, path: CartesianPath, start: FloatArray, is_free_start: bool, seed: int, tilts: bool = False
    ) -> None:
        robot = self._robot = space.robot
        self._space, self._start, self._is_free_start = space, start, is_free_start
        self._validator, self._roomy = validator_of(space), validator_of(space).with_room(_ROOM)
        self._tracker = self._within_limits = tracker_for(robot, path, tilts)
        self._random = np.random.default_rng(seed)
        joints, self._active = joint_space_of(robot), self._tracker.active
        # Such a joint is searched as if it had no limits, and its turn is chosen afterwards to fit the whole path.
        self._any_turn = is_free_start & self._active & joints.periodic & (robot.upper - robot.lower > math.tau)
        if self._any_turn.any():
            self._tracker = tracker_for(robot, path, tilts)
            self._tracker.solver.ignore_limits(self._any_turn)
        self._reach = self._active * np.minimum(self._tracker.joint_weights, 1 / joints.weights)
        self._hash = self._random.integers(2**62, size=len(start))

    def is_hopeless(self, s: float) -> bool:
        """Whether no posture at all is found that is free at `s`."""
        return not len(self._solutions(s, _ATTEMPTS_TO_GIVE_UP))

    def search(self, places: FloatArray, width: int, check_time: Callable[[], None]) -> Nodes:
        """The cheapest way that is found through the layers, which keep about `width` solutions each."""
        self._cell, targets = _FINEST_CELL, self._tracker.path.at(places)
        layers = [self._first_layer(width)]
        for index in range(1, len(places)):
            check_time()
            begin, s = places[index - 1 : index + 1].tolist()
            layer = self._grown(layers[-1], begin, s, targets.only(slice(index, index + 1)), width)
            if not len(layer.q):
                raise self._dead_end(layers[-1], places[index - 1 : index + 1])
            layers.append(layer)
        best, rows = int(layers[-1].costs.argmin()), []
        for layer in reversed(layers):
            rows.append(layer.q[best])
            best = layer.parents[best]
        q = np.array(rows[::-1])
        return self._smoothed(Nodes(places, q + self._turns(q.min(axis=0), q.max(axis=0), q[0])))

    def cleared(self, q: FloatArray, s: float) -> FloatArray | None:
        """A solution at `s` that is near `q` and free, with room if it can be had; or None."""
        tracker = self._within_limits
        spreads = np.geomspace(0.005, 0.2, _ATTEMPTS_TO_CLEAR)[:, None] * self._reach
        found, solved = tracker.project(q + spreads * self._random.normal(size=spreads.shape), np.full(len(spreads), s))
        found = found[solved & self._validator.are_free(found)]
        if not len(found):
            return None
        # The nearest is on the very edge of being free, so this goes somewhat further the same way.
        nearest = found[tracker.sizes(found - q).argmin()]
        aim = nearest + (nearest - q) * (_FURTHER / max(float(tracker.sizes(nearest - q)), 1e-9))
        return found[tracker.sizes(found - aim).argmin()]

    def _solutions(self, s: float, attempts: int) -> FloatArray:
        seed = int(self._random.integers(2**31))
        q = self._within_limits.solutions(self._start, s, attempts, seed, self._validator)
        return q + self._turns(q, q, q)

    def _first_layer(self, width: int) -> _Layer:
        q = self._solutions(0.0, _ROOTS * width) if self._is_free_start else self._start[None]
        if not len(q):
            q = self._first_solutions()
        costs = np.linalg.norm((q - self._start) / self._tracker.joint_weights, axis=1)
        costs += _FIRST_TILT * self._tracker.spent(q, 0.0)
        return self._thinned(_Layer(q, np.zeros(len(q), int), costs, np.zeros_like(q), q, q), np.arange(len(q)), width)

    def _first_solutions(self) -> FloatArray:
        """A longer search for the first pose, which explains a failure."""
        path = self._tracker.path
        goal = path.goals_at(0.0, np.minimum(path.table.tolerances[0], NODE_ROOM * path.deviations[0]))
        try:
            return free_solutions(self._space, goal, self._start, 0).q
        except UnreachableError as error:
            cause = Cause(error.kind, str(error), error.joint, error.link, error.obstacle, error.value, error.limit)
            raise DeadEndError(0.0, cause, cast(FloatArray, error.configuration)) from None

    def _turns(self, lowest: FloatArray, highest: FloatArray, first: FloatArray) -> FloatArray:
        """What to add so that a range fits the limits, with `first` nearest to the start; NaN if none does."""
        if not self._any_turn.any():
            return np.zeros_like(first)
        return np.where(self._any_turn, turns_to_fit(self._robot, lowest, highest, self._start - first), 0.0)

    def _grown(self, last: _Layer, begin: float, s: float, target: Targets, width: int) -> _Layer:
        """Each solution goes on as it was going, or by the least change, or by a random step that the solver mends."""
        count, random, tracker, length = len(last.q), self._random, self._tracker, s - begin
        branches = min(_BRANCHES * width, 8 * count + width // 2)
        parents = np.concatenate([np.arange(count), np.arange(count), random.integers(count, size=branches)])
        before, moves = last.q[parents], last.velocity[parents] * length
        moves *= _LONGEST_GUESS / np.maximum(tracker.sizes(moves), _LONGEST_GUESS)[:, None]
        moves[:count] = 0.0
        spreads = np.resize(_STEP_SIZES, (branches, 1)) * self._reach
        moves[2 * count :] += spreads * random.normal(size=spreads.shape)
        q, solved = tracker.solve(before + moves, s, target)
        changes = q - before
        lowest, highest = np.minimum(last.lowest[parents], q), np.maximum(last.highest[parents], q)
        turns, sizes = self._turns(lowest, highest, q), tracker.sizes(changes)
        grades = self._grades(q + turns) * (solved & (sizes <= _LONGEST_STEP))
        # A long step may have jumped to another posture, or over an obstacle.
        if width > _NARROW and len(long := np.flatnonzero(grades * (sizes > _SHORT_STEP))):
            middles, solved = tracker.project(before[long] + changes[long] / 2, np.full(len(long), (begin + s) / 2))
            grades[long] = np.minimum(grades[long], self._grades(middles + turns[long]) * solved)
        costs = np.square(changes / tracker.joint_weights).sum(axis=1) / length + _CRAMPED**2 * length * (grades == 1)
        costs += _TILT * length * tracker.spent(q, s)
        layer = _Layer(q, parents, last.costs[parents] + costs, changes / length, lowest, highest)
        return self._thinned(layer, np.flatnonzero(grades), width)

    def _grades(self, q: FloatArray) -> IntArray:
        """0 for a pose that is not free, 1 for one that is cramped, and 2 for one with room."""
        near_limit = np.minimum(q - self._robot.lower, self._robot.upper - q) * self._tracker.weights < _LIMIT_ROOM
        roomy = self._roomy.are_free(q)
        grades = roomy.astype(int)
        if not roomy.all():
            grades[~roomy] = self._validator.are_free(q[~roomy])
        return grades + (roomy & ~(near_limit & self._active & ~self._any_turn).any(axis=1))

    def _thinned(self, layer: _Layer, rows: IntArray, width: int) -> _Layer:
        """Of those rows, the cheapest in each cell of a grid that is just coarse enough."""
        order = rows[layer.costs[rows].argsort(kind="stable")]
        points = layer.q[order] * self._tracker.weights
        self._cell, firsts = max(self._cell / 1.15, _FINEST_CELL), np.empty((2, width), np.int64)
        while (count := _first_in_cells(points, self._cell, self._hash, *firsts)) > width and self._cell <= math.tau:
            self._cell *= 1.3
        return layer.only(order[firsts[0, :count]])

    def _dead_end(self, last: _Layer, places: FloatArray) -> DeadEndError:
        best = last.costs.argmin()
        q = last.q[best] + self._turns(last.lowest[best], last.highest[best], last.q[best])
        tracker = self._within_limits
        return tracker.dead_end(self._space, tracker.track(q, np.linspace(places[0], places[1], 5)))

    def _smoothed(self, nodes: Nodes) -> Nodes:
        """Takes out the jitter of the random steps: each node moves towards its neighbours, and back onto the path."""
        s, q = nodes
        tracker, grades = self._within_limits, self._grades(q)
        rows = np.arange(1, len(s) - 1)
        before, after = (s[rows] - s[rows - 1])[:, None], (s[rows + 1] - s[rows])[:, None]
        movable = tracker.path.stops[tracker.path.stops.searchsorted(s[rows])] != s[rows]
        for _ in range(_SMOOTHINGS):
            middles = (q[:-2] * after + q[2:] * before) / (before + after)
            moved, solved = tracker.project(q[rows] + 0.6 * (middles - q[rows]), s[rows])
            gains = np.linalg.norm(q[rows] - middles, axis=1) - np.linalg.norm(moved - middles, axis=1)
            if gains.max(initial=0.0) < 1e-4:
                break
            new_grades = self._grades(moved)
            better = movable & solved & (gains > 0) & (new_grades >= grades[rows])
            q[rows[better]], grades[rows[better]] = moved[better], new_grades[better]
        return Nodes(s, q)
