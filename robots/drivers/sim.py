"""A simulated arm with no dynamics, but with lag, something to grip, and faults on request."""

import math

from robots.drivers.driver import Driver, State
from robots.errors import DriverError, unknown
from robots.model.configuration import Configuration, as_configuration
from robots.model.robot import Robot, hands_of, joint_space_of
from robots.values import FloatArray, positive

FAULTS = ("frozen", "nan", "unplugged", "emergency stop", "blocked", "clean-up")


def starting_pose(robot: Robot, start: Configuration | None) -> FloatArray:
    zero = joint_space_of(robot).zero()
    return zero if start is None else as_configuration(robot, start, "start", DriverError, zero)


class SimDriver(Driver):
    """`lag` is the time constant, in seconds, with which it follows. Its jaws close no further than `object_percent`.

    Time passes by a tick with each command, so results do not depend on the machine.
    """

    simulated = True

    def __init__(
        self,
        robot: Robot,
        *,
        start: Configuration | None = None,
        rate: float = 100.0,
        lag: float = 0.0,
        object_percent: float | None = None,
    ) -> None:
        self.robot, self.rate = robot, positive(rate, "rate", DriverError)
        self._kept = math.exp(-1 / (self.rate * lag)) if positive(lag, "lag", DriverError, or_zero=True) else 0.0
        self.usual_lag = float(lag)
        if not lag:
            self.tracking_tolerance = 1e-9
        self.object_percent, self.grip_force = object_percent, 1.0
        self._q, self._stamp = starting_pose(robot, start), 0
        self._faults: set[str] = set()
        self._last = State(self._q.copy(), 0)
        self.on_close("switch the simulation off", self._switch_off)

    def inject(self, fault: str) -> None:
        """From now on, have one of FAULTS. "blocked" stops every joint. `reconnect` ends those of the link."""
        if fault not in FAULTS:
            raise DriverError(unknown("fault", fault, FAULTS))
        self._faults.add(fault)

    def read(self) -> State:
        self._check_link()
        if "frozen" not in self._faults:
            self._stamp += 1
            q = self._q * (math.nan if "nan" in self._faults else 1.0)
            self._last = State(
                q, self._stamp, "its emergency stop is pressed" if "emergency stop" in self._faults else None
            )
        return self._last

    def command(self, q: FloatArray) -> None:
        self._check_link()
        target = as_configuration(self.robot, q, "the command", DriverError)
        for gripper in hands_of(self.robot) if self.object_percent is not None else ():
            stops = gripper.values(percent=self.object_percent).items()
            for (name, stop), shut, wide in zip(stops, gripper.shut, gripper.wide, strict=True):
                joint, sense = self.robot.joint_names.index(name), math.copysign(1, wide - shut)
                target[joint] = sense * max(sense * target[joint], min(sense * stop, sense * self._q[joint]))
        if not self._faults & {"blocked", "emergency stop"}:
            self._q = target + (self._q - target) * self._kept

    def hold(self) -> None:
        self._check_link()

    def reopen(self) -> None:
        self._faults -= {"frozen", "nan", "unplugged"}

    def limit_grip(self, share: float) -> None:
        self.grip_force = share

    def _check_link(self) -> None:
        self.check_open()
        if "unplugged" in self._faults:
            raise DriverError("the simulated arm is unplugged", "link")

    def _switch_off(self) -> None:
        if "clean-up" in self._faults:
            raise DriverError("the fault was asked for")
