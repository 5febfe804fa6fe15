"""Feetech STS3215 servos on a serial bus, as in the SO-101, through rustypot's raw calls."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from robots.drivers.driver import Driver, State, client_library
from robots.drivers.servo_calibration import Motor, ServoMap, motors_of, read_calibration
from robots.errors import DriverError
from robots.model import Robot
from robots.values import Array, positive

_MODEL, _LOWEST, _HIGHEST, _PHASE, _HOMING_OFFSET, _MODE = 3, 9, 11, 18, 31, 33
_TORQUE_ENABLE, _GOAL, _TORQUE_LIMIT, _POSITION = 40, 42, 48, 56
_STS3215 = 777
_MULTI_TURN = 0x10
_OVERLOAD = 0x20
_ERRORS = {
    0x01: "a voltage fault",
    0x02: "a sensor fault",
    0x04: "overheating",
    0x08: "overcurrent",
    _OVERLOAD: "overload",
}
# Replies are lost now and then while several joints move.
_TRIES, _REPLY_SECONDS = 3, 0.02
# A joint resting on its stop can read this many steps outside its range, which is too few to be a jump.
_SLACK_STEPS = 12


def _signed(word: Sequence[int], sign_bit: int) -> int:
    """Little-endian, as a sign and a magnitude."""
    value = word[0] | word[1] << 8
    return -(value & ~(1 << sign_bit)) if value >> sign_bit & 1 else value


class FeetechDriver(Driver):
    """`calibration` is a LeRobot calibration file, or the id under which LeRobot saved one.

    Connecting only reads. Torque comes on with the first command, and stays on at close unless `release_torque`.
    """

    def __init__(
        self,
        robot: Robot,
        *,
        port: str,
        calibration: str | os.PathLike[str],
        signs: Mapping[str, float] | None = None,
        offsets: Mapping[str, float] | None = None,
        rate: float = 50.0,
        baud: int = 1_000_000,
        release_torque: bool = False,
    ) -> None:
        self.robot, self.rate = robot, positive(rate, "rate", DriverError)
        motors = motors_of(robot, read_calibration(calibration))
        self._ids, self._map = [motor.id for motor in motors], ServoMap(robot, motors, signs, offsets)
        self._replies, self._engaged = 0, False
        library = client_library("rustypot", "rustypot")
        self.lease(os.path.realpath(port))
        try:
            self._bus = library.Sts3215PyController(os.fspath(port), baud, _REPLY_SECONDS)
        except (OSError, RuntimeError) as error:
            raise DriverError(f"cannot open {port}: {error}", "link") from None
        self.on_close(f"close {port}", self._bus.close)
        for name, motor in zip(robot.joint_names, motors, strict=True):
            self._check_servo(name, motor)
        if release_torque:
            self.on_close("release the torque", lambda: self._write(_TORQUE_ENABLE, self._ids, [[0]] * len(self._ids)))

    def _check_servo(self, name: str, motor: Motor) -> None:
        table = self._call(
            f"servo {motor.id} ({name}) does not answer", self._bus.read_raw_data, motor.id, 0, _MODE + 1
        )
        if _signed(table[_MODEL:], 15) != _STS3215 or table[_MODE] or table[_PHASE] & _MULTI_TURN:
            raise DriverError(
                f"servo {motor.id} ({name}) is not an STS3215 in single-turn position mode; set it up with LeRobot"
            )
        stored = _signed(table[_HOMING_OFFSET:], 11), _signed(table[_LOWEST:], 15), _signed(table[_HIGHEST:], 15)
        if stored != (motor.homing_offset, motor.range_min, motor.range_max):
            raise DriverError(
                f"servo {motor.id} ({name}) holds another calibration than the file; is it another arm's file?"
            )

    def _call(self, failure: str, call: Any, *arguments: Any) -> Any:
        self.check_open()
        for _ in range(_TRIES):
            try:
                return call(*arguments)
            except (OSError, RuntimeError) as error:
                cause = error
            except BaseException as error:
                # A fault inside rustypot arrives as a PanicException, which is no Exception.
                if type(error).__name__ != "PanicException":
                    raise
                cause = RuntimeError(error)
        raise DriverError(f"{failure}: {cause}; check the cables and the power", "link")

    def _write(self, address: int, ids: list[int], rows: list[list[int]]) -> None:
        self._call("the servos cannot be written to", self._bus.sync_write_raw_data, ids, address, rows)

    def _positions(self) -> tuple[Array, list[int]]:
        replies = self._call(
            "the servos do not answer", self._bus.sync_read_raw_data_with_error, self._ids, _POSITION, 2
        )
        return np.array([_signed(data, 15) for data, _ in replies]), [error for _, error in replies]

    def read(self) -> State:
        steps, errors = self._positions()
        self._replies += 1
        complaints = [
            f"servo {name!r} reports {words}"
            for name, is_arm, error in zip(self.robot.joint_names, self.robot._searched, errors, strict=True)
            for bit, words in _ERRORS.items()
            if error & bit and (is_arm or bit != _OVERLOAD)
        ]
        return State(self._map.to_joints(steps), self._replies, ", ".join(complaints) or None)

    def _aim(self, steps: Array, chosen: Array) -> None:
        """A servo clamps a goal to its range and chases that, so one outside the range is never sent."""
        inside = np.clip(np.rint(steps), self._map.lowest, self._map.highest)
        for joint in np.flatnonzero(chosen & ~(np.abs(steps - inside) <= _SLACK_STEPS)).tolist():
            raise DriverError(f"joint {self.robot.joint_names[joint]!r} is, or would go, outside its calibrated range")
        goals = [list(int(goal).to_bytes(2, "little")) for goal in inside[chosen]]
        self._write(_GOAL, np.array(self._ids)[chosen].tolist(), goals)

    def _engage(self) -> None:
        """The goal registers may hold anything, so they are given the present pose before torque comes on."""
        if not self._engaged:
            self._aim(self._positions()[0], np.ones(len(self._ids), np.bool_))
            self._write(_TORQUE_ENABLE, self._ids, [[1]] * len(self._ids))
            self._engaged = True

    def command(self, q: Array) -> None:
        self._engage()
        self._aim(self._map.to_steps(q), np.ones(len(self._ids), np.bool_))

    def hold(self) -> None:
        self._engage()
        self._aim(self._positions()[0], self.robot._searched)

    def limit_grip(self, share: float) -> None:
        jaws = np.array(self._ids)[~self.robot._searched].tolist()
        self._write(_TORQUE_LIMIT, jaws, [list(round(1000 * share).to_bytes(2, "little"))] * len(jaws))
