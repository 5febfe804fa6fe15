"""Watching an arm that is not playing its job, since the others still count on where it is."""

from __future__ import annotations

import numpy as np

from robots.control.tracking.commanded_path import CommandedPath
from robots.drivers.driver import Driver
from robots.errors import Cause, DriverError
from robots.trajectory.proof import tracking_margin
from robots.trajectory.trajectory import Trajectory

# The seconds between the points of the path, and the most of it that an arm can have gone since it was last measured.
_STEP, _AHEAD = 0.005, 5.0
# In metres, for a job whose margin is less: an arm that stands still reads no steadier than this.
_NOISE = 0.002


class Lookout:
    """The proof lets the arm be anywhere along its job's `motion` from `first` to `last` seconds."""

    def __init__(self, driver: Driver, motion: Trajectory, first: float, last: float) -> None:
        last = min(last, first + _AHEAD, motion.duration)
        poses = motion.at(np.linspace(first, last, int((last - first) / _STEP) + 2))
        self._driver, self._margin = driver, max(tracking_margin(motion.proof), _NOISE)
        self._path = CommandedPath(driver.robot, poses[0], len(poses))
        for pose in poses:
            self._path.extend(pose)

    def check(self) -> None:
        """An arm that can no longer be read is taken to have stopped where it was."""
        try:
            q = self._driver.read().q
        except (DriverError, OSError, RuntimeError):
            return
        if np.isfinite(q).all() and (stray := self._path.stray(q, self._margin)):
            link, distance = stray
            raise DriverError(
                f"{link!r} is {distance * 1000:.1f} mm from where the schedule has it, past the margin of "
                f"{self._margin * 1000:g} mm; leave each arm where it stops until all have ended",
                cause=Cause("tracking", link=link, value=distance, limit=self._margin),
            )
