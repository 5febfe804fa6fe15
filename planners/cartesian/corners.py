"""Rounding the sharp corners of a tool path within its deviation, so that the tool can keep its speed through them."""

import math

import numpy as np

from planners.cartesian.frames import between, length_of
from planners.cartesian.tool_path import CartesianPath
from planners.goals.pose_goal import METRES_A_RADIAN
from planners.inverse_kinematics.targets import Targets
from robots._jit.compiler import kernel
from robots._jit.vectors import minus, row_of, scaled
from robots.values import BoolArray, FloatArray, IntArray

# A corner is sharp if the path's unit tangent changes by this much. A spline through the poses does well on the rest.
_SHARP = 0.3
# The fraction of the deviation that a rounded corner uses.
_ROOM = 0.75
# Where a corner gets nodes, in multiples of its trim.
_NODES = np.array([-1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5])


def roundings(
    path: CartesianPath, before: IntArray, after: IntArray, knots: FloatArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """For the corners between these segments: how the linear and the angular velocity change, for a unit speed of `s`;
    and the widest trim that the deviation allows, or 0 if the corner is not sharp. Other `knots` replace `s`.
    """
    changes, widest = np.empty((len(before), 2, 3)), np.empty(len(before))
    _round(
        path.arrays[1],
        path.knots if knots is None else knots,
        path.turns,
        path.shifts,
        path.deviations,
        before,
        after,
        changes,
        widest,
    )
    return changes, widest


@kernel
def _round(
    modes: IntArray,
    knots: FloatArray,
    turns: FloatArray,
    shifts: FloatArray,
    deviations: FloatArray,
    before: IntArray,
    after: IntArray,
    changes: FloatArray,
    widest: FloatArray,
) -> None:
    for corner in range(len(widest)):
        old, new, square, widest[corner] = before[corner], after[corner], 0.0, math.inf
        per_old, per_new = 1 / max(knots[old + 1] - knots[old], 1e-300), 1 / max(knots[new + 1] - knots[new], 1e-300)
        for kind, moves in enumerate((shifts, turns)):
            change = minus(scaled(row_of(moves, new), per_new), scaled(row_of(moves, old), per_old))
            changes[corner, kind, 0], changes[corner, kind, 1], changes[corner, kind, 2] = change
            square += (length_of(change) * (METRES_A_RADIAN if kind else 1.0)) ** 2
            room = 4 * _ROOM * min(deviations[old, kind], deviations[new, kind])
            widest[corner] = min(widest[corner], room / max(length_of(change), 1e-300))
        if square <= _SHARP**2 or min(modes[old], modes[old + 1]) != min(modes[new], modes[new + 1]):
            widest[corner] = 0.0


class Corners:
    """Those between `begin` and `end`. Each becomes a parabola, which starts its `trim` before it."""

    def __init__(self, path: CartesianPath, begin: float, end: float, fraction: float) -> None:
        first, last = path.knots.searchsorted((begin, end)).tolist()
        segments = first + (path.knots[first + 1 : last + 1] > path.knots[first:last]).nonzero()[0]
        changes, widest = roundings(path, segments[:-1], segments[1:])
        self._path, self._places, self._trims, sharp = path, widest[:0], widest[:0], widest > 0
        if not sharp.any():
            return
        # Where the tool keeps a speed, a corner is rounded evenly in time, and so in the distance that it travels.
        self._knots = path.knots
        if path.travelled is not None:
            self._knots = path.travelled
            changes, widest = roundings(path, segments[:-1], segments[1:], self._knots)
            begin, end, sharp = *np.interp((begin, end), path.knots, self._knots).tolist(), sharp & (widest > 0)
        self._places, self._changes = self._knots[segments[1:][sharp]], changes[sharp]
        gaps, widest = np.diff(self._places, prepend=begin, append=end), fraction * widest[sharp]
        # Corners that crowd each other are more likely noise, which is better left between the nodes.
        apart = np.minimum(gaps[1:], gaps[:-1]) / (2 * _NODES[-1] + 0.5) >= widest / 2
        trims = np.minimum(widest, np.minimum(gaps[1:], gaps[:-1]) / (2 * _NODES[-1] + 0.5))
        self._places, self._changes, self._trims = self._places[apart], self._changes[apart], trims[apart]

    @property
    def nodes(self) -> FloatArray:
        places = (self._places[:, None] + self._trims[:, None] * _NODES).ravel()
        return np.interp(places, self._knots, self._path.knots) if len(places) else places

    def _nearest(self, s: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        s = np.interp(s, self._path.knots, self._knots)
        nearest = ((self._places[1:] + self._places[:-1]) / 2).searchsorted(s)
        return np.abs(s - self._places[nearest]), self._trims[nearest], self._changes[nearest]

    def cover(self, s: FloatArray) -> BoolArray:
        """Whether each place is among a corner's own nodes."""
        distances, trims, _ = self._nearest(s)
        return distances < (_NODES[-1] + 0.2) * trims

    def at(self, s: FloatArray) -> Targets:
        """As `CartesianPath.at`, on the rounded path."""
        frames, modes = self._path.at(s)
        if not len(self._places):
            return Targets(frames, modes)
        distances, trims, changes = self._nearest(s)
        amounts = np.maximum(trims - distances, 0.0) ** 2 / (4 * trims)
        return Targets(between(frames, frames[..., 3] + changes[:, 0], changes[:, 1], amounts), modes)
