"""Universal Robots arms, by servoJ through ur_rtde."""

import ctypes
import queue
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np

from robots.drivers.driver import Driver, State, client_library
from robots.errors import DriverError, listed
from robots.model import Robot
from robots.values import Array, positive

_JOINTS = tuple(f"{name}_joint" for name in ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3"))
_SAFETY_BITS = {
    2: "a protective stop",
    4: "a safeguard stop",
    7: "an emergency stop",
    8: "a safety violation",
    9: "a safety fault",
}
_RUNNING, _PLAYING = 7, 2
_WATCHDOG_HZ = 10.0
# A stream of targets that has been quiet this long is over.
_QUIET_SECONDS = 0.3
_COMMAND_SECONDS, _STOP_SECONDS = 0.25, 2.0


def _never_freed(interface: Any) -> Any:
    """After a stalled link, a thread of ur_rtde 1.6 outlives `disconnect`, and crashes once its object is freed."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(interface))
    return interface


def _disconnect(interface: Any) -> None:
    """It waits for a thread that, on a stalled link, may be trying to reconnect for ever."""
    leaving = threading.Thread(target=interface.disconnect, daemon=True)
    leaving.start()
    leaving.join(_STOP_SECONDS)
    if leaving.is_alive():
        raise DriverError("ur_rtde is still trying to reconnect, and will until this process ends", "link")


class _Talker:
    """Makes every call to the control interface, in one thread, because on a broken link a call may never return."""

    def __init__(self, while_idle: Callable[[], None]) -> None:
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[..., Any], tuple[Any, ...]]] = queue.SimpleQueue()
        self._ended = False
        threading.Thread(target=self._serve, args=(while_idle,), daemon=True, name="cspace UR").start()

    def call(self, seconds: float, function: Callable[..., Any], *arguments: Any) -> Any:
        outcome: Future[Any] = Future()
        self._jobs.put((outcome, function, arguments))
        try:
            return outcome.result(0 if self._ended else seconds)
        except (TimeoutError, RuntimeError) as error:
            # Nothing more is sent, not even the watchdog's feed, so the controller stops the arm by itself.
            self.end()
            raise DriverError(f"the controller does not answer. {error}".strip(), "link") from None

    def end(self) -> None:
        self._ended = True

    def _serve(self, while_idle: Callable[[], None]) -> None:
        while True:
            try:
                outcome, function, arguments = self._jobs.get(timeout=0.2 / _WATCHDOG_HZ)
            except queue.Empty:
                outcome, function, arguments = Future(), while_idle, ()
            if self._ended:
                return
            try:
                outcome.set_result(function(*arguments))
            except Exception as error:  # raised again by whoever waits for it
                outcome.set_exception(error)


class UrDriver(Driver):
    """Connecting stops whatever program the controller is running, and uploads ur_rtde's.

    The controller's watchdog stops the arm if this process dies or freezes.
    """

    tracking_tolerance = 0.02

    def __init__(
        self, robot: Robot, *, host: str, rate: float = 500.0, lookahead: float = 0.1, gain: float = 300.0
    ) -> None:
        self.robot, self.rate = robot, positive(rate, "rate", DriverError)
        if len(robot.joint_names) != 6 or not all(map(str.endswith, robot.joint_names, _JOINTS)):
            raise DriverError(
                f"a UR arm's joints are {listed(_JOINTS)}, not {listed(robot.joint_names)}; pass joints= to load"
            )
        if not (0.03 <= lookahead <= 0.2 and 100 <= gain <= 2000):
            raise DriverError("lookahead must be from 0.03 to 0.2 s, and gain from 100 to 2000")
        self._servo = 1 / self.rate, lookahead, gain
        control, receive = (client_library(f"rtde_{side}", "ur_rtde") for side in ("control", "receive"))
        try:
            self.lease(f"the UR controller at {socket.gethostbyname(host)}")
            variables = ["timestamp", "actual_q", "safety_status_bits", "robot_mode", "runtime_state"]
            self._receive = _never_freed(receive.RTDEReceiveInterface(host, self.rate, variables))
            self.on_close("disconnect from the state stream", lambda: _disconnect(self._receive))
            self._control = _never_freed(control.RTDEControlInterface(host, self.rate))
        except (OSError, RuntimeError) as error:
            raise DriverError(f"cannot connect to {host}: {error}; is it in remote control?", "link") from None
        self._streamed_at: float | None = None
        self._talker = _Talker(self._while_idle)
        self.on_close("disconnect from the controller", lambda: _disconnect(self._control))
        self.on_close("stop feeding the watchdog", self._talker.end)
        self.on_close("stop the control script", lambda: self._talker.call(_STOP_SECONDS, self._control.stopScript))
        self.on_close("stop the servo", self.hold)
        if not self._talker.call(_STOP_SECONDS, self._control.setWatchdog, _WATCHDOG_HZ):
            raise DriverError("the controller did not accept its watchdog", "link")

    def _while_idle(self) -> None:
        if self._streamed_at and time.monotonic() - self._streamed_at > _QUIET_SECONDS:
            self._end_stream()
        elif self._control.isConnected() and self._control.isProgramRunning():
            self._control.kickWatchdog()

    def _end_stream(self) -> bool:
        streaming, self._streamed_at = self._streamed_at, None
        # stopJ would leave the servo thread running.
        return not streaming or self._control.servoStop()

    def _stream(self, q: Array) -> bool:
        self._streamed_at = time.monotonic()
        return self._control.servoJ(q.tolist(), 0.0, 0.0, *self._servo)

    def read(self) -> State:
        self.check_open()
        receive = self._receive
        bits = receive.getSafetyStatusBits()
        reasons = [words for bit, words in _SAFETY_BITS.items() if bits >> bit & 1]
        if not reasons and (receive.getRobotMode() != _RUNNING or receive.getRuntimeState() != _PLAYING):
            reasons = ["its control program is not running"]
        # On a stalled link every call still succeeds, and only the controller's clock shows it.
        return State(np.array(receive.getActualQ()), receive.getTimestamp(), " and ".join(reasons) or None)

    def command(self, q: Array) -> None:
        self.check_open()
        if not np.isfinite(q).all():
            raise DriverError("a target is not finite, so none was sent", "not finite")
        if not self._talker.call(_COMMAND_SECONDS, self._stream, q):
            raise DriverError(f"the controller refused a target: {self.read().stopped}", "emergency stop")

    def hold(self) -> None:
        self.check_open()
        if not self._talker.call(_STOP_SECONDS, self._end_stream):
            raise DriverError("the controller did not confirm the stop", "link")
