"""The latest stretch of a motion's path, against which each reading is held."""

import weakref

import numpy as np

from robots.geometry.bounds import corners_of
from robots.model.kinematics import WORLD
from robots.model.robot import Robot, joint_space_of, kinematics_of
from robots.values import FloatArray

_Tables = tuple[FloatArray, FloatArray, list[str]]
_tables: weakref.WeakKeyDictionary[Robot, _Tables] = weakref.WeakKeyDictionary()


class CommandedPath:
    """The lines between the last `length` commands that differ. An arm may be anywhere along them."""

    def __init__(self, robot: Robot, start: FloatArray, length: int) -> None:
        # Importing numba takes longer than loading most robots, so it waits until it is needed.
        from robots.control.tracking.distance import distance_to_path

        if robot not in _tables:
            _tables[robot] = _tables_of(robot)
        self._distance, (self._bodies, self._points, self._links) = distance_to_path, _tables[robot]
        # A gripper's error counts for nothing, since stalling is its job.
        self._counted = joint_space_of(robot).active.astype(np.float64)
        self._frames, self._rows = np.tile(np.eye(4, 3), (2, len(self._bodies) + 1, 1, 1)), np.empty((2, len(start)))
        # A ring that is written twice over, so that its rows are always one slice.
        self._ring, self._length, self._count = np.tile(start, (2 * length, 1)), length, 1
        # This loads the kernel, which must not wait until the arm moves.
        self.stray(start, 0.0)

    def extend(self, target: FloatArray) -> None:
        if (target != self._ring[(self._count - 1) % self._length]).any():
            self._ring[self._count % self._length :: self._length] = target
            self._count += 1

    def stray(self, q: FloatArray, margin: float) -> tuple[str, float] | None:
        """The link that is furthest from the path, and how far in metres, if that is more than the margin."""
        end = self._count % self._length + self._length
        path, pose = self._ring[end - min(self._count, self._length) : end], np.array(q, np.float64)
        distance, point = self._distance(
            self._bodies, self._points, self._counted, path, pose, float(margin), self._frames, self._rows
        )
        return (self._links[point], distance) if distance > margin else None


def _tables_of(robot: Robot) -> _Tables:
    """The bodies and the points, as the kernel takes them, and the link of each point."""
    kinematics, points, links = kinematics_of(robot), [], []
    for link, shapes in robot.links.items():
        body, mount = kinematics.mounts[link]
        if body != WORLD and (shapes or link in robot.tools.values()):
            corners = corners_of(shapes) @ mount[:3, :3].T + mount[:3, 3]
            points += [(*corner, body) for corner in corners.tolist()]
            links += [link] * len(corners)
    bodies = [
        (*b.origin[:3].ravel(), b.source, b.multiplier, b.offset, b.prismatic, b.parent) for b in kinematics.bodies
    ]
    return np.array(bodies, np.float64).reshape(-1, 17), np.array(points, np.float64).reshape(-1, 4), links
