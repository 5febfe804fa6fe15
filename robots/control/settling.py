"""Waiting for an arm that trails its commands to come to rest."""

import math
from collections import deque

import numpy as np

from robots.control.safety import MIN_SCALING, weights_of
from robots.drivers.driver import Driver
from robots.errors import Cause, DriverError
from robots.values import FloatArray

# An arm is still if, for half of its greatest lag, it moves less than this fraction of the tracking tolerance...
_STILL = 0.05
# ...and gains less than this on its target, in radians.
_GAIN = 2e-4
_EXACT = 1e-9
# It gets this many times its greatest lag, and at least this many seconds.
_MAX_LAGS, _MIN_SECONDS = 10, 2.0


class Settling:
    """It is given each reading from the time that the last target was first sent."""

    def __init__(self, driver: Driver, target: FloatArray, tolerance: float) -> None:
        self._robot, self._target, self._tolerance = driver.robot, target, tolerance
        self._weights, self._seconds = weights_of(driver.robot), max(_MAX_LAGS * driver.most_lag, _MIN_SECONDS)
        self._errors: deque[FloatArray] = deque(maxlen=max(math.ceil(driver.most_lag / 2 * driver.rate), 2) + 1)
        self._ticks_left, self._progress = self._seconds * driver.rate, 0.0

    def is_settled(self, q: FloatArray, speed_scaling: float) -> bool:
        # A speed slider slows the settling too, so readings are skipped to match.
        self._progress += max(speed_scaling, MIN_SCALING)
        if self._progress < 1:
            return False
        self._progress -= 1
        self._errors.append((q - self._target) * self._weights)
        first, last = (float(np.abs(self._errors[index]).max()) for index in (0, -1))
        if max(first, last) <= _EXACT:
            return True
        self._ticks_left -= 1
        if len(self._errors) < (self._errors.maxlen or 0) or (first - last > _GAIN and self._ticks_left > 0):
            return False
        travel = np.ptp(self._errors, axis=0)
        if last <= self._tolerance and travel.max() <= _STILL * self._tolerance:
            return True
        if self._ticks_left <= 0:
            joint = int(np.maximum(travel, np.abs(self._errors[-1])).argmax())
            raise DriverError(
                f"joint {self._robot.joint_names[joint]!r} has not come to rest {self._seconds:g} s after the last "
                f"command; it still moves by {travel[joint] / self._weights[joint]:.2g} {self._robot.units[joint]}",
                cause=Cause("tracking", joint=self._robot.joint_names[joint]),
            )
        return False
