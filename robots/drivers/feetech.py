"""Feetech STS3215 servos on a serial bus, as in the SO-101, through rustypot's raw calls."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from robots.drivers.driver import Driver, State, client_library
from robots.drivers.port_lease import PortLease
from robots.drivers.servo_calibration import Motor, ServoMap, calibration_paths, motors_of, read_calibration
from robots.drivers.sts_servos import Register, Servos, describe_faults, over_link
from robots.errors import DriverError
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray, IntArray, positive

_MODEL, _LOWEST, _HIGHEST, _PHASE, _HOMING_OFFSET, _MODE = 3, 9, 11, 18, 31, 33
_STS3215 = 777
_MULTI_TURN = 0x10
_REPLY_SECONDS = 0.02
_FULL_LOAD = 1000


def _signed(data: Sequence[int], sign_bit: int = 15) -> int:
    """Little-endian, as a sign and a magnitude."""
    value = int.from_bytes(data[:2], "little")
    return -(value & ~(1 << sign_bit)) if value >> sign_bit & 1 else value


class _Bus:
    """The registers of an arm's servos. It is open only while they are known to be the calibrated ones."""

    def __init__(self, port: str, baud: int, names: Sequence[str]) -> None:
        self._library = client_library("rustypot", "rustypot")
        self._port, self._baud, self._names = port, baud, names
        self._client: Any = None

    def open(self, motors: Sequence[Motor]) -> None:
        self._ids = np.array([motor.id for motor in motors])
        try:
            client = self._library.Sts3215PyController(self._port, self._baud, _REPLY_SECONDS)
        except (OSError, RuntimeError) as error:
            raise DriverError(f"cannot open {self._port}: {error}", "link") from None
        try:
            for name, motor in zip(self._names, motors, strict=True):
                _check_servo(client, name, motor)
        except BaseException:
            _close(client)
            raise
        self._client = client

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            _close(client)

    def _call(self, failure: str, method: str, *arguments: Any) -> Any:
        if (client := self._client) is None:
            raise DriverError(f"{self._port} is not open; call reconnect again", "link")
        return over_link(failure, lambda: getattr(client, method)(*arguments))

    def _replies(self, ids: IntArray, address: int, size: int) -> Any:
        return self._call("the servos do not answer", "sync_read_raw_data_with_error", ids.tolist(), address, size)

    def read_state(self) -> IntArray:
        """Rows of positions, loads and fault bits, from one request."""
        first, (load, size) = Register.Present_Position.value[0], Register.Present_Load.value
        replies = self._replies(self._ids, first, load + size - first)
        return np.array([(_signed(data), _signed(data[load - first :], 10), bits) for data, bits in replies]).T

    def read(self, register: Register, joints: BoolArray) -> IntArray:
        return np.array([_signed(data) for data, _ in self._replies(self._ids[joints], *register.value)])

    def write(self, register: Register, joints: BoolArray, values: IntArray) -> None:
        address, size = register.value
        rows = [list(int(value).to_bytes(size, "little")) for value in values]
        self._call("the servos cannot be written to", "sync_write_raw_data", self._ids[joints].tolist(), address, rows)


def _close(client: Any) -> None:
    with suppress(DriverError):  # a port that is gone cannot be closed
        over_link("the port cannot be closed", client.close, tries=1)


def _check_servo(client: Any, name: str, motor: Motor) -> None:
    servo = f"servo {motor.id} ({name})"
    table = over_link(f"{servo} does not answer", lambda: client.read_raw_data(motor.id, 0, _MODE + 1))
    if _signed(table[_MODEL:]) != _STS3215 or table[_MODE] or table[_PHASE] & _MULTI_TURN:
        raise DriverError(f"{servo} is not an STS3215 in single-turn position mode; set it up with LeRobot")
    stored = _signed(table[_HOMING_OFFSET:], 11), _signed(table[_LOWEST:]), _signed(table[_HIGHEST:])
    if stored != (motor.homing_offset, motor.range_min, motor.range_max):
        raise DriverError(f"{servo} holds another calibration than the file; is it another arm's file?")


class FeetechDriver(Driver):
    """`calibration` is a LeRobot calibration file, or the id under which LeRobot saved one.

    Connecting only reads. Torque comes on with the first command, and stays on at close unless `release_torque`.
    A servo reports its load as a fraction of `stall_torque`, which is in newton metres.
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
        stall_torque: float = 1.6,
    ) -> None:
        self._stall_torque = positive(stall_torque, "stall_torque", DriverError)
        self.robot, self.rate, self._replies = robot, positive(rate, "rate", DriverError), 0
        paths = calibration_paths(calibration)
        self._bus = _Bus(os.fspath(port), baud, robot.joint_names)
        self._lease = PortLease(port)
        self.on_close(f"release {port}", self._lease.end)
        self.on_close(f"close {port}", self._bus.close)
        # A leader and a follower may share an id. The right file is the one whose calibration the servos hold.
        refusals = []
        for path in paths:
            try:
                self._motors = motors_of(robot, read_calibration(path))
                self._map = ServoMap(robot, self._motors, signs, offsets)
                self._bus.open(self._motors)
                break
            except DriverError as error:
                if error.kind != "refused" or len(paths) == 1:
                    raise
                refusals.append(f"\n{path}: {error}")
        else:
            raise DriverError(f"no calibration with the id {calibration!r} fits this arm:{''.join(refusals)}")
        self._servos = Servos(robot, self._map, self._bus)
        self.on_close("restore the gripper's torque limit", self._servos.restore_grip)
        if release_torque:
            self.on_close("release the torque", self._servos.release)

    def reopen(self) -> None:
        self._bus.close()
        self._servos.forget_torque()
        self._lease.renew()
        self._bus.open(self._motors)
        if self.closed:
            self._bus.close()

    def read(self) -> State:
        self.check_open()
        steps, loads, statuses = self._bus.read_state()
        self._replies += 1
        # A load's sign bit is set while the servo drives towards higher steps.
        effort = self._map.to_efforts(-loads / _FULL_LOAD * self._stall_torque)
        return State(self._map.to_joints(steps), self._replies, describe_faults(self.robot, statuses), effort=effort)

    def command(self, q: FloatArray) -> None:
        self._send(q, self._servos.all)

    def hold(self) -> None:
        self._send(self.read().q, joint_space_of(self.robot).active)

    def _send(self, q: FloatArray, joints: BoolArray) -> None:
        self.check_open()
        goals = self._map.goals(self._map.to_steps(q), joints)
        self._servos.engage()
        self._bus.write(Register.Goal_Position, joints, goals)

    def release(self) -> None:
        self.check_open()
        self._servos.release()

    def limit_grip(self, share: float) -> None:
        self.check_open()
        self._servos.limit_grip(share)
