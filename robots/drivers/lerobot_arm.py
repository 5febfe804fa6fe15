"""LeRobot's objects for arms with Feetech STS servos: the SO-100 and SO-101, as followers and as leaders."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np

from robots.drivers.driver import Driver, State
from robots.drivers.port_lease import PortLease
from robots.drivers.servo_calibration import LAST_STEP, ServoMap, motors_of
from robots.drivers.sts_servos import Register, Servos, describe_faults, over_link
from robots.errors import DriverError, listed
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray, IntArray, positive

# LeRobot truncates to a whole step, so a goal is sent this far above its own, clear of rounding errors.
_TRUNCATION_STEPS = 0.25


class _Bus:
    """The registers of an arm's servos, through the bus of its LeRobot object."""

    def __init__(self, bus: Any, names: Sequence[str]) -> None:
        self._bus, self._names = bus, names

    def open(self) -> None:
        # Before LeRobot 0.7, a call that broke off leaves Feetech's SDK refusing the port as in use.
        if hasattr(self._bus, "port_handler"):
            self._bus.port_handler.is_using = False
        over_link("LeRobot cannot open its bus", self._bus.connect, tries=1)

    def close(self) -> None:
        with suppress(DriverError):  # it is closed already, or its port is gone
            over_link("LeRobot cannot close its bus", lambda: self._bus.disconnect(disable_torque=False), tries=1)

    def read(self, register: Register, joints: BoolArray) -> IntArray:
        names = list(compress(self._names, joints))
        values = over_link(
            "the servos do not answer", lambda: self._bus.sync_read(register.name, names, normalize=False)
        )
        return np.array([values[name] for name in names])

    def write(self, register: Register, joints: BoolArray, values: IntArray) -> None:
        named = dict(zip(compress(self._names, joints), values.tolist(), strict=True))
        over_link(
            "the servos cannot be written to", lambda: self._bus.sync_write(register.name, named, normalize=False)
        )


def _supported_keys(robot: Robot, device: Any) -> list[str]:
    keys = [f"{name}.pos" for name in robot.joint_names]
    if not getattr(device, "is_connected", False):
        raise DriverError("device must be a LeRobot robot or teleoperator that is connected and calibrated")
    if others := [key for key in device.action_features if key.endswith(".vel")]:
        raise DriverError(f"the device takes {listed(others)}; a mobile base, such as LeKiwi's, is not supported")
    models = {motor.model for motor in getattr(getattr(device, "bus", None), "motors", {}).values()}
    if others := sorted(model for model in models if not model.startswith("sts")):
        raise DriverError(
            f"the device has {listed(others)} servos; only Feetech's STS servos are supported, as in the SO-100 and "
            "SO-101, and not Dynamixels, as in the Koch"
        )
    if missing := [key for key in keys if key not in device.action_features]:
        raise DriverError(f"the device takes {listed(device.action_features)}, but not {listed(missing)}")
    if not hasattr(device.config, "use_degrees"):
        raise DriverError("the device's config has no use_degrees, so the units of its positions are not known")
    return keys


class LeRobotUnits:
    """Between a robot's joint values and those of a connected device's observations and actions."""

    def __init__(
        self, robot: Robot, device: Any, signs: Mapping[str, float] | None, offsets: Mapping[str, float] | None
    ) -> None:
        self.keys = _supported_keys(robot, device)
        motors = motors_of(robot, device.calibration)
        self.map = ServoMap(robot, motors, signs, offsets)
        # Each of LeRobot's three units is steps = origin + scale * value.
        low, high = self.map.lowest, self.map.highest
        flipped = np.array([motor.drive_mode != 0 for motor in motors])
        sign = np.where(flipped, -1.0, 1.0)
        arm_scale = LAST_STEP / 360 if device.config.use_degrees else sign * (high - low) / 200
        self._scales = np.where(joint_space_of(robot).active, arm_scale, sign * (high - low) / 100)
        self._origins = np.where(joint_space_of(robot).active, (low + high) / 2, np.where(flipped, high, low))

    def target(self, values: FloatArray) -> FloatArray:
        """For an action's values, kept within the calibrated ranges."""
        return self.map.to_joints(np.clip(self._origins + self._scales * values, self.map.lowest, self.map.highest))

    def joints_in(self, observation: Mapping[str, Any]) -> FloatArray:
        values = np.array([observation.get(key, math.nan) for key in self.keys], np.float64)
        return self.map.to_joints(self._origins + self._scales * values)

    def action(self, q: FloatArray, joints: BoolArray | None = None) -> dict[str, float]:
        """For some of the joints, or all."""
        joints = np.ones(len(q), np.bool_) if joints is None else joints
        goals = self.map.goals(self.map.to_steps(q), joints)
        steps = np.minimum(goals + _TRUNCATION_STEPS, self.map.highest[joints])
        values = (steps - self._origins[joints]) / self._scales[joints]
        return dict(zip(compress(self.keys, joints), values.tolist(), strict=True))


class LeRobotDriver(Driver):
    """`device` is connected and calibrated, with a motor named after each joint. It stays the caller's to disconnect.

    A teleoperator is read-only. Faults, force limits, releasing and reconnecting need the device's `bus`.
    LeRobot cuts the torque when it disconnects, unless its config says otherwise, and the arm then falls.
    """

    def __init__(
        self,
        robot: Robot,
        *,
        device: Any,
        signs: Mapping[str, float] | None = None,
        offsets: Mapping[str, float] | None = None,
        rate: float = 30.0,
    ) -> None:
        self.robot, self.rate, self._device = robot, positive(rate, "rate", DriverError), device
        self._all = np.ones(len(_supported_keys(robot, device)), np.bool_)
        self.read_only = not hasattr(device, "send_action")
        self._observe = device.get_action if self.read_only else device.get_observation
        # The lease comes before the first read, which would disturb another driver's.
        port = getattr(device.config, "port", None)
        self._lease = PortLease(port) if port else None
        if self._lease:
            self.on_close(f"release {port}", self._lease.end)
        else:
            self.lease(f"LeRobot device {getattr(device, 'id', id(device))}")
        self._bus = _Bus(device.bus, robot.joint_names) if hasattr(device, "bus") else None
        self._check_servos()
        self._units, self._replies = LeRobotUnits(robot, device, signs, offsets), 0
        self._servos = Servos(robot, self._units.map, self._bus) if self._bus else None
        if self._servos:
            self.on_close("restore the gripper's torque limit", self._servos.restore_grip)

    def _check_servos(self) -> None:
        if not over_link("the servos do not answer", lambda: self._device.is_calibrated):
            raise DriverError("the device is not calibrated, or its servos hold another arm's calibration")
        if self._bus and self._bus.read(Register.Operating_Mode, self._all).any():
            raise DriverError("not every servo is in position mode; set the arm up with LeRobot")

    def reopen(self) -> None:
        """Only the bus is opened again: the device's own `connect` may prompt, and it cuts the torque."""
        if not (self._bus and self._servos):
            raise DriverError("the device has no bus, so it cannot reconnect; close the driver, and connect again")
        self._bus.close()
        self._servos.forget_torque()
        if self._lease:
            self._lease.renew()
        try:
            self._bus.open()
            self._check_servos()
        except BaseException:
            # It may be another arm, which must be sent nothing.
            self._bus.close()
            raise

    def read(self) -> State:
        self.check_open()
        observation = over_link("LeRobot cannot read the arm", self._observe, tries=1)
        # LeRobot drops the fault bits that come with each reply, so the register that holds them is read too.
        faults = describe_faults(self.robot, self._bus.read(Register.Status, self._all)) if self._bus else None
        self._replies += 1
        return State(self._units.joints_in(observation), self._replies, faults)

    def command(self, q: FloatArray) -> None:
        self._send(q, self._all)

    def hold(self) -> None:
        self._send(self.read().q, joint_space_of(self.robot).active)

    def _send(self, q: FloatArray, joints: BoolArray) -> None:
        self._check_commandable()
        action = self._units.action(q, joints)
        if self._servos:
            self._servos.engage()
        over_link("LeRobot cannot command the arm", lambda: self._device.send_action(action), tries=1)

    def release(self) -> None:
        self.check_open()
        if self._servos:
            self._servos.release()

    def limit_grip(self, share: float) -> None:
        self._check_commandable()
        if not self._servos:
            raise DriverError("the device has no bus, so its gripper's force cannot be limited")
        self._servos.limit_grip(share)

    def _check_commandable(self) -> None:
        self.check_open()
        if self.read_only:
            raise DriverError("the device is a LeRobot teleoperator, which can lead but cannot be commanded")
