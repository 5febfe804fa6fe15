"""Any LeRobot robot object."""

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from robots.drivers.driver import Driver, State
from robots.drivers.servo_calibration import LAST_STEP, ServoMap, motors_of
from robots.errors import DriverError, listed
from robots.model import Robot
from robots.values import Array, positive


class LeRobotDriver(Driver):
    """`device` is connected and calibrated, with a motor named after each joint. It stays the caller's to disconnect.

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
        if not (getattr(device, "is_connected", False) and device.is_calibrated):
            raise DriverError("device must be a LeRobot robot that is connected and calibrated")
        self._keys = [f"{name}.pos" for name in robot.joint_names]
        if missing := [key for key in self._keys if key not in device.action_features]:
            raise DriverError(f"the device takes {listed(device.action_features)}, but not {listed(missing)}")
        if not hasattr(device.config, "use_degrees"):
            raise DriverError("the device's config has no use_degrees, so the units of its positions are not known")
        motors = motors_of(robot, device.calibration)
        self._map, self._replies = ServoMap(robot, motors, signs, offsets), 0
        # Each of LeRobot's three units is steps = origin + scale * value.
        low, high = self._map.lowest, self._map.highest
        flipped = np.array([motor.drive_mode != 0 for motor in motors])
        sign = np.where(flipped, -1.0, 1.0)
        arm_scale = LAST_STEP / 360 if device.config.use_degrees else sign * (high - low) / 200
        self._scales = np.where(robot._searched, arm_scale, sign * (high - low) / 100)
        self._origins = np.where(robot._searched, (low + high) / 2, np.where(flipped, high, low))
        port = getattr(device.config, "port", None)
        self.lease(os.path.realpath(port) if port else f"LeRobot device {getattr(device, 'id', id(device))}")

    def read(self) -> State:
        self.check_open()
        observation = self._device.get_observation()
        self._replies += 1
        values = np.array([observation.get(key, math.nan) for key in self._keys], np.float64)
        return State(self._map.to_joints(self._origins + self._scales * values), self._replies)

    def command(self, q: Array) -> None:
        self._send(q, np.ones(len(q), np.bool_))

    def hold(self) -> None:
        self._send(self.read().q, self.robot._searched)

    def _send(self, q: Array, chosen: Array) -> None:
        self.check_open()
        values = (self._map.to_steps(q) - self._origins) / self._scales
        if not np.isfinite(values[chosen]).all():
            raise DriverError("a target is not finite, so none was sent", "not finite")
        self._device.send_action(
            {key: float(value) for key, value, send in zip(self._keys, values, chosen, strict=True) if send}
        )
