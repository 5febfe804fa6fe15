"""An ideal arm, which is always where it was last told to be."""

import numpy as np

from robots.configuration import Configuration, as_configuration
from robots.drivers.driver import Driver, State
from robots.errors import DriverError
from robots.model import Robot
from robots.values import Array, positive


class SimDriver(Driver):
    simulated = True

    def __init__(self, robot: Robot, *, start: Configuration | None = None, rate: float = 100.0) -> None:
        self.robot, self.rate = robot, positive(rate, "rate", DriverError)
        zero = np.clip(0.0, robot.lower, robot.upper)
        self._q = zero if start is None else as_configuration(robot, start, "start", DriverError, zero)
        self._reads, self._open = 0, True

    def read(self) -> State:
        self._check_open()
        self._reads += 1
        return State(self._q.copy(), self._reads)

    def command(self, q: Array) -> None:
        self._check_open()
        self._q = as_configuration(self.robot, q, "the command", DriverError)

    def hold(self) -> None:
        self._check_open()

    def close(self) -> None:
        self._open = False

    def _check_open(self) -> None:
        if not self._open:
            raise DriverError("the sim driver is closed; connect again")
