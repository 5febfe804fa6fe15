"""Universal Robots arms, by servoJ through ur_rtde, which runs in a child process (`ur_session`)."""

import json
import math
import socket
import sys
import time
from contextlib import suppress

import numpy as np

from robots.drivers import ur_session
from robots.drivers.driver import Driver, State, client_library
from robots.drivers.session_link import POLL_SECONDS, REPLY_SECONDS, SessionLink
from robots.errors import DriverError, listed
from robots.geometry.wrenches import in_world
from robots.model.configuration import LARGEST_VALUE
from robots.model.robot import Robot
from robots.values import FloatArray, positive

_JOINTS = tuple(f"{name}_joint" for name in ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3"))
_STOP_SECONDS = ur_session.MAX_SETTLING_SECONDS + 1


class _Link(SessionLink):
    def __init__(self, host: str, **options: float | None) -> None:
        super().__init__(host, [ur_session.__file__, json.dumps([list(map(str, sys.path)), {"host": host, **options}])])
        self._commanded_at = -math.inf

    def command(self, q: FloatArray) -> None:
        self._commanded_at = time.monotonic()
        self.ask("command", q.tolist())

    def hold(self) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        while not self.ask("hold"):
            if time.monotonic() > deadline:
                raise DriverError("the controller did not confirm the stop; stop its program on the pendant", "link")
            time.sleep(POLL_SECONDS)
        self._commanded_at = -math.inf

    def close(self) -> None:
        try:
            if self.is_usable:
                self.hold()
                self.ask("finish")
        finally:
            self.end()

    def end(self) -> None:
        super().end()
        # The watchdog stops a program that is playing, but may leave one that is paused with a target.
        commanded_at, self._commanded_at = self._commanded_at, -math.inf
        if time.monotonic() - commanded_at < _STOP_SECONDS + REPLY_SECONDS:
            ur_session.stop_program(self._host)


class UrDriver(Driver):
    """Connecting stops whatever program the controller is running, and uploads ur_rtde's.

    `rate` is by default the controller's own: 125 on a CB3, and 500 on later ones. A stop or a pause during a motion
    ends the program, and the arm moves again only after `reconnect`.
    """

    tracking_tolerance = 0.02
    ports = ur_session.PORTS

    def __init__(
        self, robot: Robot, *, host: str, rate: float | None = None, lookahead: float = 0.03, gain: float = 300.0
    ) -> None:
        self.robot = robot
        rate = None if rate is None else positive(rate, "rate", DriverError)
        if len(robot.joint_names) != 6 or not all(map(str.endswith, robot.joint_names, _JOINTS)):
            raise DriverError(
                f"a UR arm's joints are {listed(_JOINTS)}, not {listed(robot.joint_names)}; pass joints= to load"
            )
        if not (0.03 <= lookahead <= 0.2 and 100 <= gain <= 2000):
            raise DriverError("lookahead must be from 0.03 to 0.2 s, and gain from 100 to 2000")
        # The controller's frames, as UR's descriptions name them. Without them its forces cannot be placed.
        base, flange = (robot.joint_names[0].removesuffix(_JOINTS[0]) + name for name in ("base", "tool0"))
        self._base = robot.fk(np.zeros(6), base) if base in robot.links else None
        self._flange = flange if flange in robot.links else None
        self.usual_lag = float(lookahead)
        self._servo = {"lookahead": float(lookahead), "gain": float(gain)}
        client_library("rtde_control", "ur_rtde")
        try:
            self._host = socket.gethostbyname(host)
        except OSError as error:
            raise DriverError(f"cannot connect to {host}: {error}", "link") from None
        self.lease(f"the UR controller at {self._host}")
        self._open(rate)

    def _open(self, rate: float | None) -> None:
        self._link = _Link(self._host, rate=rate, **self._servo)
        self.on_close("stop the control program", self._link.close)
        # If another thread has closed the driver, its lease is gone.
        self.check_open()
        self.rate = self._link.await_start(ur_session.CONNECT_SECONDS)

    def reopen(self) -> None:
        with suppress(DriverError):
            self._link.close()
        self._forget(self._link.close)
        self._open(self.rate)

    def read(self) -> State:
        self.check_open()
        positions, stamp, stopped, scaling, moments, measured, tcp = self._link.ask("read")
        robot, q = self.robot, np.array(positions)
        if not (self._base and self._flange and (np.abs(q) < LARGEST_VALUE).all()):
            return State(q, stamp, stopped, scaling)
        point = robot.fk(q, self._flange).position if tcp is None else self._base.position + self._base.rotation @ tcp
        wrench = in_world(np.array(measured), self._base.rotation, point - robot.fk(q).position) - self.wrench_offset
        # ur_rtde gives no measured torques: these are the controller's model, and what the load on the tool adds.
        return State(q, stamp, stopped, scaling, moments - wrench @ robot.jacobian(q), wrench)

    def command(self, q: FloatArray) -> None:
        self.check_open()
        if np.shape(q) != (6,):
            raise DriverError(f"a target has a value for each of 6 joints, not the shape {np.shape(q)}")
        if not np.isfinite(q).all():
            raise DriverError("a target is not finite, so none was sent", "not finite")
        self._link.command(q)

    def hold(self) -> None:
        """The arm first reaches its last target, which it trails by about the lookahead."""
        self.check_open()
        self._link.hold()
