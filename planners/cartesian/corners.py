"""Rounding the sharp corners of a tool path within its deviation, so that the tool can keep its speed through them."""

import numpy as np

from planners.cartesian.tool_path import CartesianPath, between
from planners.goals.pose_goal import METRES_A_RADIAN
from planners.inverse_kinematics.targets import Targets
from robots.values import BoolArray, FloatArray, IntArray

# A corner is sharp if the path's unit tangent changes by this much. A spline through the poses does well on the rest.
_SHARP = 0.3
# The fraction of the deviation that a rounded corner uses.
_ROOM = 0.75
# Where a corner gets nodes, in multiples of its trim.
_NODES = np.array([-1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5])


def roundings(path: CartesianPath, before: IntArray, after: IntArray) -> tuple[FloatArray, FloatArray]:
    """For the corners between these segments: how the linear and the angular velocity change, for a unit speed of `s`;
    and the widest trim that the deviation allows, or 0 if the corner is not sharp.
    """
    segments, modes = np.stack([before, after]), path.modes
    lengths = np.maximum(path.knots[segments + 1] - path.knots[segments], 1e-300)
    velocities = np.stack([path.shifts[segments], path.turns[segments]], axis=2) / lengths[..., None, None]
    changes = velocities[1] - velocities[0]
    sizes = np.linalg.norm(changes, axis=2)
    sharp = (np.hypot(sizes[:, 0], METRES_A_RADIAN * sizes[:, 1]) > _SHARP) & (modes[before] == modes[after])
    widest = (4 * _ROOM * path.deviations[segments].min(axis=0) / np.maximum(sizes, 1e-300)).min(axis=1)
    return changes, np.where(sharp, widest, 0.0)


class Corners:
    """Those between `begin` and `end`. Each becomes a parabola, which starts its `trim` before it."""

    def __init__(self, path: CartesianPath, begin: float, end: float, fraction: float) -> None:
        first, last = path.knots.searchsorted([begin, end])
        segments = first + np.flatnonzero(np.diff(path.knots[first : last + 1]))
        changes, widest = roundings(path, segments[:-1], segments[1:])
        sharp = widest > 0
        self._path, self._places, self._changes = path, path.knots[segments[1:][sharp]], changes[sharp]
        gaps, widest = np.diff(self._places, prepend=begin, append=end), fraction * widest[sharp]
        # Corners that crowd each other are more likely noise, which is better left between the nodes.
        apart = np.minimum(gaps[1:], gaps[:-1]) / (2 * _NODES[-1] + 0.5) >= widest / 2
        trims = np.minimum(widest, np.minimum(gaps[1:], gaps[:-1]) / (2 * _NODES[-1] + 0.5))
        self._places, self._changes, self._trims = self._places[apart], self._changes[apart], trims[apart]

    @property
    def nodes(self) -> FloatArray:
        return (self._places[:, None] + self._trims[:, None] * _NODES).ravel()

    def _nearest(self, s: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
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
