"""A path of the tool: poses joined by straight segments, along each of which the orientation turns evenly."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from planners.cartesian.frames import column, length_of, set_along, turn_between
from planners.errors import PlanningError, UnreachableError
from planners.goals.all_of import AllOf
from planners.goals.pose_goal import METRES_A_RADIAN, PoseGoal
from planners.inverse_kinematics.targets import GoalTable, Targets
from planners.timing.pace import Pace
from robots._jit.compiler import internal, kernel
from robots._jit.piecewise import interval_at
from robots._jit.vectors import dot, minus, scaled, triple
from robots.model.configuration import LARGEST_VALUE
from robots.values import BoolArray, FloatArray, IntArray, cached_property

# Unless it is given, the angle by which the tool may deviate is this many radians for each metre that it may.
ANGLE_PER_DEVIATION = 10.0

# Poses that are closer than this, in metres, are one.
_SAME = 1e-9
# A segment is a turn in place if the position changes by less than this fraction of its length.
_DRIFT = 0.005
# A segment hardly turns if the position changes by this fraction of its length.
_MOSTLY_TRAVEL = 0.8
# The length of a segment that only changes what is asked of the orientation.
_NOMINAL_LENGTH = 0.01
# At a corner that is sharper than this the path turns back, and the tool stops.
_REVERSAL = math.radians(150)


def require_in_range(positions: FloatArray) -> None:
    if not np.abs(positions).max() < LARGEST_VALUE:
        raise UnreachableError(f"a position is over {LARGEST_VALUE:g} m away, and so out of reach")


class _Measures(NamedTuple):
    # As `set_along` takes them: the frames, modes, knots and turns.
    arrays: tuple[FloatArray, IntArray, FloatArray, FloatArray]
    shifts: FloatArray
    travels: BoolArray
    stops: FloatArray
    required: FloatArray


@dataclass(frozen=True, eq=False)
class CartesianPath:
    """A place on it is given by `s`, its length so far. Between two poses, only what both ask for holds."""

    table: GoalTable
    # For each segment: how far the tool may be from it, in metres and radians; and the speed to keep, or infinity.
    deviations: FloatArray
    speeds: FloatArray
    # For each pose, whether the tool is asked to stop there.
    halts: BoolArray
    # What was asked of its timing, and for each segment the index of its own.
    paces: tuple[Pace, ...]
    pace_indices: IntArray

    @cached_property
    def _measures(self) -> _Measures:
        frames, modes = self.table.targets.frames.copy(), self.table.targets.modes.astype(np.int64)
        count = len(modes)
        if (len(frames), len(self.halts), len(self.deviations) + 1) != (count,) * 3 or count < 2:
            raise ValueError("a path needs two or more poses, and limits for each segment")
        places, vectors, travels = np.empty((3, count)), np.empty((2, count - 1, 3)), np.empty(count - 1, np.bool_)
        stops, required = _measure(frames, modes, self.halts, self.table.axis.copy(), places, vectors, travels)
        arrays = frames, modes, places[0], vectors[0]
        return _Measures(arrays, vectors[1], travels, places[1, :stops], places[2, :required])

    @cached_property
    def arrays(self) -> tuple[FloatArray, IntArray, FloatArray, FloatArray]:
        """For a kernel that calls `set_along`."""
        return self._measures.arrays

    @property
    def knots(self) -> FloatArray:
        """The `s` of each pose. A repeated pose has the same as the one before."""
        return self.arrays[2]

    @property
    def turns(self) -> FloatArray:
        """The rotation vector of each segment."""
        return self.arrays[3]

    @property
    def shifts(self) -> FloatArray:
        """How the position changes along each segment."""
        return self._measures.shifts

    @property
    def length(self) -> float:
        return float(self.knots[-1])

    @property
    def travels(self) -> BoolArray:
        """For each segment, whether the tool goes anywhere, and does not just turn in place."""
        return self._measures.travels

    @property
    def stops(self) -> FloatArray:
        """Where the tool is at rest: at its halts and ends, where it turns back, and around a turn in place."""
        return self._measures.stops

    @property
    def required(self) -> FloatArray:
        """The places that a search must visit: the stops, and the poses that ask more than a segment beside them."""
        return self._measures.required

    @cached_property
    def travelled(self) -> FloatArray | None:
        """As `knots`, less the turning where the tool keeps a speed. None if that makes little difference."""
        if self.speeds.min() == math.inf:
            return None
        whole = np.diff(self.knots)
        lengths = np.where(self.travels & (self.speeds < math.inf), np.linalg.norm(self.shifts, axis=1), whole)
        return np.append(0.0, lengths.cumsum()) if (lengths < _MOSTLY_TRAVEL * whole).any() else None

    @cached_property
    def others(self) -> tuple[CartesianPath, ...]:
        """Those of the poses' further goals, which are at the same poses at the same time."""
        paths, least = [], self.deviations[:, :1] * (1.0, ANGLE_PER_DEVIATION)
        for table in self.table.others:
            paths.append(replace(self, table=table, deviations=np.maximum(least, table.tolerances[1:])))
            moves = table.tolerances[1:] < np.linalg.norm([paths[-1].shifts, paths[-1].turns], axis=2).T
            if (moves.any(axis=1) & (np.diff(self.knots) == 0)).any():
                raise PlanningError("the first goal of an AllOf stands still while another moves; put that one first")
        return tuple(paths)

    def segment_at(self, s: FloatArray) -> IntArray:
        return self.knots[1:-1].searchsorted(s, side="right")

    def pose_nearest(self, s: float) -> int:
        """The index of a pose; of repeated ones, the first."""
        return int(np.abs(self.knots - s).argmin())

    def at(self, s: FloatArray, knots: FloatArray | None = None) -> Targets:
        """One of the `others` is placed by the `knots` of the path that leads it."""
        frames, modes = np.empty((len(s), 3, 4)), np.empty(len(s), np.int64)
        arrays = self.arrays if knots is None else (*self.arrays[:2], knots, self.turns)
        _fill_along(*arrays, np.array(s, np.float64), frames, modes)
        return Targets(frames, modes)

    def deviations_at(self, s: FloatArray) -> FloatArray:
        return self.deviations.take(self.segment_at(s), axis=0)

    def goal_at(self, s: float, tolerances: FloatArray | None = None) -> PoseGoal:
        """By default its tolerances are the least deviations of the path."""
        least = self.deviations.min(axis=0) if tolerances is None else tolerances
        return self.table.goal_for(self.at(np.array([s])), least)

    def goals_at(self, s: float, tolerances: FloatArray) -> PoseGoal | AllOf:
        place = np.array([s])
        others = [own.table.goal_for(own.at(place, self.knots), own.deviations.min(axis=0)) for own in self.others]
        return AllOf(self.goal_at(s, tolerances), *others) if others else self.goal_at(s, tolerances)

    def place(self, s: float) -> str:
        x, y, z = self.at(np.array([s])).frames[0, :, 3].round(3) + 0.0
        return f"({x:g}, {y:g}, {z:g})"


@kernel
def _measure(
    frames: FloatArray,
    modes: IntArray,
    halts: BoolArray,
    axis: FloatArray,
    places: FloatArray,
    vectors: FloatArray,
    travels: BoolArray,
) -> tuple[int, int]:
    """Fill in rows of knots, stops and required places; and of turns and shifts. It gives how many of those places."""
    knots, stops, required, last = places[0], places[1], places[2], len(frames) - 1
    knots[0] = stops[0] = required[0] = 0.0
    stop_count, required_count, before, heading = 1, 1, -1, (0.0, 0.0, 0.0)
    for row in range(last + 1):
        is_stop, is_stricter = halts[row] or row == last, row > 0 and modes[row] > modes[row - 1]
        if row < last:
            turn = turn_between(frames[row], frames[row + 1], min(modes[row], modes[row + 1]), triple(axis))
            shift = minus(column(frames[row + 1], 3), column(frames[row], 3))
            for index in range(3):
                vectors[0, row, index], vectors[1, row, index] = turn[index], shift[index]
            length = math.sqrt(dot(shift, shift) + METRES_A_RADIAN**2 * dot(turn, turn))
            knots[row + 1] = knots[row] + (
                length if length > _SAME else _NOMINAL_LENGTH * (modes[row] != modes[row + 1])
            )
            travels[row] = length_of(shift) > max(_DRIFT * (knots[row + 1] - knots[row]), _SAME)
            is_stricter |= modes[row] > modes[row + 1]
            if knots[row + 1] > knots[row]:
                step = shift if travels[row] else turn
                step = scaled(step, 1 / max(length_of(step), 1e-300))
                if before >= 0:
                    is_stop |= dot(step, heading) < math.cos(_REVERSAL) or travels[row] != travels[before]
                before, heading = row, step
        if is_stop and knots[row] > stops[stop_count - 1]:
            stops[stop_count], stop_count = knots[row], stop_count + 1
        if (is_stop or is_stricter) and knots[row] > required[required_count - 1]:
            required[required_count], required_count = knots[row], required_count + 1
    return stop_count, required_count


@kernel
def _fill_along(
    frames: FloatArray,
    modes: IntArray,
    knots: FloatArray,
    turns: FloatArray,
    s: FloatArray,
    found: FloatArray,
    asked: IntArray,
) -> None:
    for row in range(len(s)):
        asked[row] = set_along(frames, modes, knots, turns, s[row], found[row])


@internal
def nearest_knot(knots: FloatArray, s: float) -> float:
    row = interval_at(knots, s)
    return knots[row] if s - knots[row] <= knots[row + 1] - s else knots[row + 1]


def uniform_path(table: GoalTable, deviation: float, angle: float | None, speed: float, pace: Pace) -> CartesianPath:
    """Two or more poses, with the same limits all the way."""
    require_in_range(table.targets.frames[..., 3])
    count = len(table.tolerances)
    deviations = np.empty((count - 1, 2))
    deviations[:, 0], deviations[:, 1] = deviation, angle_deviations(deviation, angle, table.tolerances)
    speeds, halts = np.full(count - 1, speed), np.zeros(count, np.bool_)
    return CartesianPath(table, deviations, speeds, halts, (pace,), np.zeros(count - 1, int))


def angle_deviations(deviation: float, given: float | None, tolerances: FloatArray) -> FloatArray:
    """For the segment to each row of tolerances but the first. By default it is never stricter than that pose."""
    default = np.maximum(ANGLE_PER_DEVIATION * deviation, tolerances[1:, 1])
    return default if given is None else np.full_like(default, given)
