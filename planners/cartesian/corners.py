"""Rounding the sharp corners of a tool path within its deviation, so that the tool can keep its speed through them."""

import numpy as np

from planners.cartesian.tool_path import METRES_A_RADIAN, ToolPath, between
from planners.inverse_kinematics.targets import Targets
from robots.values import BoolArray, FloatArray

# A corner is sharp if the path's unit tangent changes by this much. A spline through the poses does well on the rest.
_SHARP = 0.3
# The fraction of the deviation that a rounded corner uses.
_ROOM = 0.75
# Where a corner gets nodes, in multiples of its trim.
_NODES = np.array([-1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5])


class Corners:
    """Those between `begin` and `end`. Each becomes a parabola, which starts its `trim` before it."""

    def __init__(self, path: ToolPath, begin: float, end: float, fraction: float) -> None:
        first, last = path.knots.searchsorted([begin, end])
        segments = first + np.flatnonzero(np.diff(path.knots[first : last + 1]))
        lengths = path.knots[segments + 1] - path.knots[segments]
        # How the linear and the angular velocity change, for a unit speed of s.
        changes = np.diff(
            np.stack([path.shifts[segments], path.turns[segments]], axis=1) / lengths[:, None, None], axis=0
        )
        sizes, places = np.linalg.norm(changes, axis=2), path.knots[segments[1:]]
        modes = path.table.targets.modes
        sharp = (np.hypot(sizes[:, 0], METRES_A_RADIAN * sizes[:, 1]) > _SHARP) & (
            modes[segments[:-1]] == modes[segments[1:] + 1]
        )
        allowed = fraction * _ROOM * np.minimum(path.deviations[segments[1:]], path.deviations[segments[:-1]])
        self._path, self._places, self._changes = path, places[sharp], changes[sharp]
        gaps = np.diff(self._places, prepend=begin, append=end)
        widest = (4 * allowed / np.maximum(sizes, 1e-300))[sharp].min(axis=1)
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
        """As `ToolPath.at`, on the rounded path."""
        frames, modes = self._path.at(s)
        if not len(self._places):
            return Targets(frames, modes)
        distances, trims, changes = self._nearest(s)
        amounts = np.maximum(trims - distances, 0.0) ** 2 / (4 * trims)
        return Targets(between(frames, frames[..., 3] + changes[:, 0], changes[:, 1], amounts), modes)
