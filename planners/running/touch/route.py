"""The way that a pressing tool goes along its axes that have no force."""

import math
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from planners.errors import PlanningError
from planners.running.touch.admittance import way_to
from robots.geometry.pose import Pose
from robots.values import BoolArray, FloatArray

# A sequence of poses, or a function from the seconds since the force was reached to a pose, or to None at the end.
Along = Pose | Sequence[Pose] | Callable[[float], Pose | None]

# The tool stops where its way turns by more than this many radians.
_CORNER = 0.35
# In metres: how near the tool comes to where it stops, and at least to where it does not.
_ARRIVED, _PASSED = 2e-5, 2e-4


def read_along(along: Along) -> list[Pose] | Callable[[float], Pose | None]:
    if callable(along):
        return along
    poses = [along] if isinstance(along, Pose) else list(along)
    if not all(isinstance(pose, Pose) and pose.matrix.ndim == 2 for pose in poses):
        raise PlanningError("along must be a Pose, a list of single Poses, or a function from the time to a Pose")
    return poses


class Route:
    """A function's poses are queued as a list's are, so a tool that falls behind it still passes them all."""

    def __init__(self, along: list[Pose] | Callable[[float], Pose | None], start: Pose, free: BoolArray) -> None:
        self._function, self._free = along if callable(along) else None, free
        # The poses ahead, each with the length of the route up to it; and those lengths at which the tool stops.
        self._poses, self._corners = deque([(start, 0.0)]), deque[float]()
        self._heading: FloatArray = np.zeros(6)
        for pose in () if callable(along) else along:
            self._add(pose)

    def read(self, now: float) -> None:
        if not self._function:
            return
        if (pose := self._function(now)) is None:
            self._function = None
        elif isinstance(pose, Pose) and pose.matrix.ndim == 2:
            self._add(pose)
        else:
            raise PlanningError(f"along must give one Pose, or None at the end, not a {type(pose).__name__}")

    def ahead(self, tool: Pose, stride: float) -> tuple[FloatArray, float]:
        """The way to the next pose at `stride` metres a tick, and how far beyond that pose the tool must stop."""
        while True:
            pose, length = self._poses[0]
            way, stop = way_to(tool, pose), self._corners[0] if self._corners else self._poses[-1][1]
            near = _ARRIVED if stop == length else max(2 * stride, _PASSED)
            if len(self._poses) == 1 or np.linalg.norm(way * self._free) >= near:
                return way, stop - length
            self._poses.popleft()
            if stop == length:
                self._corners.popleft()

    def has_ended(self, way: FloatArray) -> bool:
        return not self._function and len(self._poses) == 1 and bool(np.linalg.norm(way * self._free) < _ARRIVED)

    def _add(self, pose: Pose) -> None:
        last, length = self._poses[-1]
        way = way_to(last, pose) * self._free
        if (distance := float(np.linalg.norm(way))) < _ARRIVED:
            return
        if way @ self._heading < math.cos(_CORNER) * distance:
            self._corners.append(length)
        self._heading = way / distance
        self._poses.append((pose, length + distance))
