"""What the `feetech` and `lerobot` drivers share: the torque, force limit and faults of Feetech's STS servos."""

from collections.abc import Callable
from enum import Enum
from typing import Any, Protocol

import numpy as np

from robots.drivers.servo_calibration import SLACK_STEPS, ServoMap
from robots.errors import DriverError
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, IntArray

# Replies are lost now and then while several joints move.
TRIES = 3
_FULL_TORQUE = 1000
_OVERLOAD = 0x20
_FAULTS = {
    0x01: "a voltage fault",
    0x02: "a sensor fault",
    0x04: "overheating",
    0x08: "overcurrent",
    _OVERLOAD: "overload",
}


class Register(Enum):
    """LeRobot's name for each, with its address and its size in bytes."""

    Max_Torque_Limit = 16, 2
    Operating_Mode = 33, 1
    Torque_Enable = 40, 1
    Goal_Position = 42, 2
    Torque_Limit = 48, 2
    Present_Position = 56, 2
    Present_Load = 60, 2
    Status = 65, 1


class Registers(Protocol):
    """Raw values, one for each joint of the mask `joints`. A failure raises a DriverError of kind "link"."""

    def read(self, register: Register, joints: BoolArray) -> IntArray: ...

    def write(self, register: Register, joints: BoolArray, values: IntArray) -> None: ...


def over_link(failure: str, call: Callable[[], Any], tries: int = TRIES) -> Any:
    """Call a client library, and report its failure as a fault of the link."""
    for _ in range(tries):
        try:
            return call()
        except BaseException as error:
            # Two failures are known by their modules, which cannot always be imported: a panic inside rustypot, and
            # the termios.error that pyserial lets through when a port is gone.
            foreign = type(error).__module__ in ("pyo3_runtime", "termios")
            if not (foreign or isinstance(error, OSError | RuntimeError)):
                raise
            cause = str(error).strip()
    raise DriverError(f"{failure}: {cause}; check the cables and the power", "link")


def describe_faults(robot: Robot, statuses: IntArray) -> str | None:
    """A gripper's overload is no fault, since stalling is its job."""
    faults = [
        f"servo {name!r} reports {words}"
        for name, is_arm, status in zip(robot.joint_names, joint_space_of(robot).active, statuses, strict=True)
        for bit, words in _FAULTS.items()
        if status & bit and (is_arm or bit != _OVERLOAD)
    ]
    return ", ".join(faults) or None


class Servos:
    """The torque of one arm's servos. Nothing is written until a method asks for it."""

    def __init__(self, robot: Robot, servo_map: ServoMap, registers: Registers) -> None:
        self._map, self._registers = servo_map, registers
        self._jaws, self.all = ~joint_space_of(robot).active, np.ones(len(robot.joint_names), np.bool_)
        self._engaged = False
        # The jaws' torque limits: as we found them, and as we set them.
        self._found: IntArray | None = None
        self._limits: IntArray | None = None

    def engage(self) -> None:
        """Switch the torque on. A limp servo's goal may be anything, so it is first given its present position."""
        if self._engaged:
            return
        present = self._map.goals(self._registers.read(Register.Present_Position, self.all), self.all)
        limp = self._registers.read(Register.Torque_Enable, self.all) == 0
        if self._limits is not None:
            # A loss of power resets the limit.
            self._set(Register.Torque_Limit, self._jaws, self._limits)
        if limp.any():
            self._registers.write(Register.Goal_Position, limp, present[limp])
            self._registers.write(Register.Torque_Enable, limp, np.ones(limp.sum(), np.int64))
        self._engaged = True

    def forget_torque(self) -> None:
        """The servos may have lost power, so the next `engage` asks them again."""
        self._engaged = False

    def release(self) -> None:
        try:
            self._set(Register.Torque_Enable, self.all, np.zeros(len(self.all), np.int64))
        finally:
            self.forget_torque()

    def limit_grip(self, share: float) -> None:
        """The limit never exceeds the servo's stored maximum, which LeRobot halves so that it cannot burn out."""
        if not 0 <= share <= 1:
            raise DriverError(f"the gripper's force must be a fraction from 0 to 1, not {share!r}")
        if not self._jaws.any():
            raise DriverError("the robot has no gripper; name it with robots.load(gripper=...)")
        cap = self._registers.read(Register.Max_Torque_Limit, self._jaws)
        if self._found is None:
            self._found = np.minimum(self._registers.read(Register.Torque_Limit, self._jaws), cap)
        self._limits = np.minimum(round(_FULL_TORQUE * share), cap)
        self._set(Register.Torque_Limit, self._jaws, self._limits)

    def restore_grip(self) -> None:
        """Put the limit back. Jaws that are pressing would then crush what they hold, so their goal is eased first."""
        if self._found is None or self._limits is None:
            return
        read = self._registers.read
        # A goal switches the torque on, so a limp jaw gets none.
        strengthened = self._jaws & (read(Register.Torque_Enable, self.all) != 0)
        strengthened[self._jaws] &= self._found > self._limits
        if strengthened.any():
            present, goals = read(Register.Present_Position, strengthened), read(Register.Goal_Position, strengthened)
            self._set(Register.Goal_Position, strengthened, goals.clip(present - SLACK_STEPS, present + SLACK_STEPS))
        self._set(Register.Torque_Limit, self._jaws, self._found)

    def _set(self, register: Register, joints: BoolArray, values: IntArray) -> None:
        """A write to several servos is not acknowledged, so this reads it back."""
        for _ in range(TRIES):
            self._registers.write(register, joints, values)
            if np.array_equal(self._registers.read(register, joints), values):
                return
        raise DriverError(f"the servos did not take {values.tolist()} as their {register.name}", "link")
