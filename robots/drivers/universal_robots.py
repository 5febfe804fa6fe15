"""Universal Robots arms, by servoJ through ur_rtde, which runs in a child process (`ur_session`)."""

import itertools
import json
import math
import queue
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import IO, Any, cast

import numpy as np

from robots.drivers import ur_session
from robots.drivers.driver import Driver, State, client_library
from robots.errors import DriverError, listed
from robots.geometry.wrenches import in_world
from robots.model.configuration import LARGEST_VALUE
from robots.model.robot import Robot
from robots.values import FloatArray, positive

_JOINTS = tuple(f"{name}_joint" for name in ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3"))
_REPLY_SECONDS, _POLL_SECONDS = 1.5, 0.02
_STOP_SECONDS = ur_session.MAX_SETTLING_SECONDS + 1


class _Link:
    """Starts a session's process, and makes requests of it. Every wait is bounded, and holds no GIL."""

    def __init__(self, host: str, **options: float | None) -> None:
        self._host = host
        settings = json.dumps([list(map(str, sys.path)), {"host": host, **options}])
        # With a session of its own, the child is spared what the terminal sends to this process, such as Ctrl-Z.
        self._process = subprocess.Popen(
            [sys.executable, "-P", ur_session.__file__, settings],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._numbers, self._asking = itertools.count(1), threading.Lock()
        self._usable, self._commanded_at = False, -math.inf
        threading.Thread(target=self._listen, daemon=True, name="cspace UR").start()

    def await_rate(self) -> float:
        """Wait until it has connected."""
        rate = self._await(0, ur_session.CONNECT_SECONDS)
        self._usable = True
        return rate

    def ask(self, name: str, *arguments: object) -> Any:
        with self._asking:
            if not self._usable:
                raise self._lost()
            number = next(self._numbers)
            with suppress(OSError, ValueError):  # The end of the replies tells that the child has gone.
                self._requests.write(json.dumps([number, name, *arguments]).encode() + b"\n")
                self._requests.flush()
            return self._await(number, _REPLY_SECONDS)

    def command(self, q: FloatArray) -> None:
        self._commanded_at = time.monotonic()
        self.ask("command", q.tolist())

    def hold(self) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        while not self.ask("hold"):
            if time.monotonic() > deadline:
                raise DriverError("the controller did not confirm the stop; stop its program on the pendant", "link")
            time.sleep(_POLL_SECONDS)
        self._commanded_at = -math.inf

    def close(self) -> None:
        try:
            if self._usable:
                self.hold()
                self.ask("finish")
        finally:
            self._end()

    def _listen(self) -> None:
        with cast(IO[bytes], self._process.stdout) as lines:
            for line in lines:
                self._replies.put(line)
        self._replies.put(b"")

    def _await(self, number: int, seconds: float) -> Any:
        # Short waits are counted, so that time in which another thread holds the GIL is not blamed on the link.
        for _ in range(round(seconds / _POLL_SECONDS)):
            with suppress(queue.Empty):
                if not (line := self._replies.get(timeout=_POLL_SECONDS)):
                    break
                answered, result, error = json.loads(line)
                if answered != number:  # Ctrl-C interrupted an earlier request.
                    continue
                if error:
                    raise DriverError(*error)
                return result
        self._end()
        raise self._lost()

    def _lost(self) -> DriverError:
        return DriverError(f"the controller at {self._host} does not answer; check the link, and reconnect", "link")

    def _end(self) -> None:
        self._usable = False
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._requests.close()
        # The watchdog stops a program that is playing, but may leave one that is paused with a target.
        commanded_at, self._commanded_at = self._commanded_at, -math.inf
        if time.monotonic() - commanded_at < _STOP_SECONDS + _REPLY_SECONDS:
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
        self.rate = self._link.await_rate()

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
