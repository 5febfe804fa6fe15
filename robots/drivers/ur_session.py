"""One connection to a UR controller, through ur_rtde. This file is run as the program of a child process.

ur_rtde cannot share the user's process. Its constructors hold the GIL while the controller is silent, and after
a socket error it reconnects and sends its last command again, which only the end of its process prevents. Here the
watchdog is also fed whatever the user's threads do, and a paused program is ended even if the user's process has died.

Requests and replies are lines of JSON. Only the standard library and ur_rtde are imported, so that it starts quickly.
"""

import faulthandler
import importlib
import json
import math
import os
import queue
import signal
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, TextIO

CONNECT_SECONDS, MAX_SETTLING_SECONDS = 12.0, 3.0
_SAFETY_BITS = {
    2: "a protective stop",
    4: "a safeguard stop",
    7: "an emergency stop",
    8: "a safety violation",
    9: "a safety fault",
}
_VARIABLES = (
    "timestamp actual_q safety_status_bits robot_mode runtime_state speed_scaling target_speed_fraction "
    "actual_TCP_force actual_TCP_pose target_moment"
)
_RTDE_PORT, _DASHBOARD_PORT, _SCRIPT_PORT, _GET_VERSION = 30004, 29999, 30003, 118
PORTS = _DASHBOARD_PORT, _SCRIPT_PORT, _RTDE_PORT
_RUNNING = 7  # a robot mode
_STOPPING, _STOPPED, _PLAYING = 0, 1, 2  # states of the program
_WATCHDOG_SECONDS, _FEED_SECONDS, _POLL_SECONDS = 0.1, 0.02, 0.004
# A stream of targets that has been quiet this long is over.
_QUIET_SECONDS = 0.3
# The arm has arrived within this many radians. It is blocked if it gains less than that in so many seconds.
_ARRIVED, _BLOCKED_SECONDS = 5e-5, 0.25
# ur_rtde reconnects after 2.5 s of silence, so the session must end sooner.
_SILENT_SECONDS = 1.0
# After this computer was held up, ur_rtde's thread gets this many polls to fetch what has arrived meanwhile.
_FETCH_POLLS = 8
# Before this version of PolyScope X, ur_rtde uploads no program.
_FIRST_POLYSCOPE_X = 10, 10


def stop_program(host: str) -> bool:
    """Ask the dashboard server, which obeys even while the program is paused and reads no command."""
    try:
        with socket.create_connection((host, _DASHBOARD_PORT), 0.3) as dashboard, dashboard.makefile("rb") as lines:
            lines.readline()
            dashboard.sendall(b"stop\n")
            return lines.readline().startswith(b"Stopped")
    except OSError:
        return False


def _version(host: str) -> tuple[int, int]:
    """ur_rtde tells the controller's version only once it has stopped the program that was running."""
    with socket.create_connection((host, _RTDE_PORT), 2.0) as rtde, rtde.makefile("rb") as replies:
        rtde.sendall(struct.pack(">HB", 3, _GET_VERSION))
        major, minor = struct.unpack(">HB4I", replies.read(19))[2:4]
    return major, minor


def _control_interface(host: str) -> Any:
    """The session of a process that has just died keeps the controller's registers until its arm is at rest."""
    deadline = time.monotonic() + MAX_SETTLING_SECONDS + 1
    while True:
        try:
            return importlib.import_module("rtde_control").RTDEControlInterface(host)
        except RuntimeError as error:
            if "already in use" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.1)


class _RefusedError(Exception):
    """Its arguments are the message and the kind of a `DriverError`."""


class _Session:
    def __init__(self, host: str, rate: float | None, lookahead: float, gain: float) -> None:
        major, minor = _version(host)
        if (10, 0) <= (major, minor) < _FIRST_POLYSCOPE_X:
            raise _RefusedError(
                f"the controller at {host} has PolyScope X {major}.{minor}, to which ur_rtde cannot upload its "
                "program; update it to 10.10 or later, or use the ros2 driver",
                "refused",
            )
        max_rate = 500.0 if major > 3 else 125.0
        self.rate = rate or max_rate
        if self.rate > max_rate:
            raise _RefusedError(
                f"the controller at {host} takes at most {max_rate:g} commands a second, not {self.rate:g}; "
                "lower the rate, or leave it out",
                "refused",
            )
        self._is_cb3 = max_rate < 500
        self._host, self._servo = host, (1 / self.rate, lookahead, gain)
        self._receive = importlib.import_module("rtde_receive").RTDEReceiveInterface(host, -1.0, _VARIABLES.split())
        self._control = _control_interface(host)
        if not self._control.setWatchdog(1 / _WATCHDOG_SECONDS):
            raise RuntimeError("the controller did not accept its watchdog")
        # What the script's servo thread may be pursuing. It is forgotten only once that thread is known to be gone.
        self._target: list[float] | None = None
        # Why this session moves the arm no more. It outlasts its cause.
        self._fault: str | None = None
        self._fed_at = self._sent_at = self._gained_at = self._stop_asked_at = -math.inf
        self._distance = self._deadline = math.inf
        self._holding = self._replaced = False
        while self._receive.getRuntimeState() != _PLAYING:  # The two interfaces have a stream each.
            self._control.kickWatchdog()
            time.sleep(_POLL_SECONDS)
        self._stamp, self._fresh_at = -math.inf, time.monotonic()
        threading.Thread(target=self._watch, daemon=True).start()

    def _age(self) -> float:
        """Seconds since the controller's clock was last seen to move."""
        now = time.monotonic()
        if (stamp := self._receive.getTimestamp()) != self._stamp:
            self._stamp, self._fresh_at = stamp, now
        return now - self._fresh_at

    def _await_news(self) -> None:
        """Polls are counted, so that time in which this process did not run is not blamed on the link."""
        for _ in range(_FETCH_POLLS):
            if self._age() < _WATCHDOG_SECONDS / 2:
                return
            time.sleep(_POLL_SECONDS)

    def read(self) -> tuple[Any, ...]:
        """A CB3 gives its wrench about the pendant's TCP, whose position comes last. Later ones use the flange."""
        self._await_news()
        receive = self._receive
        scaling = receive.getSpeedScaling() * receive.getTargetSpeedFraction()
        tcp = receive.getActualTCPPose()[:3] if self._is_cb3 else None
        forces = receive.getTargetMoment(), receive.getActualTCPForce(), tcp
        return receive.getActualQ(), receive.getTimestamp(), self._stopped(), scaling, *forces

    def command(self, q: list[float]) -> None:
        self._await_news()
        if not self._stopped():
            # The watchdog may have fired unseen, and the arm be far from this target when it is delivered.
            if (age := self._age()) > _WATCHDOG_SECONDS:
                raise _RefusedError(f"the arm has sent no new state for {age:.2f} s, so no target was sent", "stale")
            self._target, self._distance, self._holding = q, math.inf, False
            self._fed_at = self._sent_at = self._gained_at = time.monotonic()
            if self._within(_WATCHDOG_SECONDS, self._control.servoJ, q, 0.0, 0.0, *self._servo):
                return
            self._fault = self._fault or self._cause() or "its control program takes no targets"
        raise _RefusedError(f"the controller refused a target: {self._stopped()}", "emergency stop")

    def hold(self) -> bool:
        """End the stream once the arm has caught up. True when the controller has no target left."""
        self._holding = True
        return self._target is None

    def tend(self) -> None:
        """Called between requests, and every few milliseconds without any."""
        now = time.monotonic()
        if self._fault:
            if self._target is not None:
                self._end_program()
        elif self._target is not None and self._is_over(self._target, now):
            # The watchdog cannot be fed during this call, which is brief only because the arm is at rest already.
            # stopJ would leave the servo thread running.
            if self._within(_SILENT_SECONDS, self._control.servoStop):
                self._target = None
            else:
                self._fault = self._fault or self._cause() or "its control program did not confirm a stop"
        elif now - self._fed_at > _FEED_SECONDS:
            self._fed_at = now
            self._within(_SILENT_SECONDS, self._control.kickWatchdog)

    def finish(self) -> None:
        deadline = time.monotonic() + MAX_SETTLING_SECONDS + _SILENT_SECONDS
        while not self.hold() and time.monotonic() < deadline:
            self.tend()
            time.sleep(_POLL_SECONDS)
        # After a fault, whatever program is running is someone else's.
        if not self._fault:
            if self._receive.getRuntimeState() == _PLAYING:
                self._within(_SILENT_SECONDS, self._control.stopScript)
            else:
                stop_program(self._host)

    def _is_over(self, target: list[float], now: float) -> bool:
        """The arm trails its targets by the lookahead, and stopping the servo sooner would leave it short."""
        distance = max(abs(wanted - actual) for wanted, actual in zip(target, self._receive.getActualQ(), strict=True))
        if distance < self._distance - _ARRIVED:
            self._distance, self._gained_at = distance, now
        quiet = now - self._sent_at
        at_rest = distance < _ARRIVED or now - self._gained_at > _BLOCKED_SECONDS or quiet > MAX_SETTLING_SECONDS
        return at_rest and (self._holding or quiet > _QUIET_SECONDS)

    def _end_program(self) -> None:
        """A paused program keeps its servo's target, and would go on to it when the pause ends."""
        state = self._receive.getRuntimeState()
        if state == _STOPPED:
            # The last command outlives the program, and the next program would obey it. This call clears it.
            self._within(_SILENT_SECONDS, self._control.kickWatchdog)
            self._target = None
        elif time.monotonic() - self._stop_asked_at > _WATCHDOG_SECONDS:
            self._stop_asked_at = time.monotonic()
            if stop_program(self._host):
                return
            # PolyScope X has no dashboard server. In a pause, stopScript only clears the last command; then a new
            # program, which has no target, takes the place of the paused one.
            self._within(_SILENT_SECONDS, self._control.stopScript)
            if not self._replaced and self._receive.getRuntimeState() not in (_STOPPING, _STOPPED):
                self._replaced = self._within(_SILENT_SECONDS, self._control.reuploadScript)

    def _safety_stops(self) -> str:
        bits = self._receive.getSafetyStatusBits()
        return " and ".join(words for bit, words in _SAFETY_BITS.items() if bits >> bit & 1)

    def _cause(self) -> str | None:
        state = self._receive.getRuntimeState()
        if stops := self._safety_stops():
            return stops
        if self._receive.getRobotMode() != _RUNNING or state in (_STOPPING, _STOPPED):
            return "its control program is not running"
        return None if state == _PLAYING else "its control program is paused"

    def _stopped(self) -> str | None:
        """A pause between motions passes by itself. One during a motion does not, nor does the program's end."""
        cause = self._cause()
        if cause and (self._target is not None or self._receive.getRuntimeState() == _STOPPED):
            self._fault = self._fault or cause
        if not self._fault:
            return cause
        return f"{self._safety_stops() or self._fault}; once that is cleared, reconnect and plan again"

    def _within(self, seconds: float, call: Callable[..., Any], *arguments: Any) -> Any:
        """A call that takes longer may be reconnecting, in order to send its command again."""
        self._deadline = time.monotonic() + seconds
        try:
            return call(*arguments)
        finally:
            self._deadline = math.inf

    def _watch(self) -> None:
        """End the process as soon as the link is broken. On a stalled link only the controller's clock shows that."""
        try:
            while self._receive.isConnected() and self._control.isConnected():
                if time.monotonic() > self._deadline or self._age() > _SILENT_SECONDS:
                    break
                self._stopped()
                time.sleep(_POLL_SECONDS)
        finally:
            os._exit(1)


def _serve(replies: TextIO, options: dict[str, Any]) -> None:
    def reply(number: int, result: object = None, error: object = None) -> None:
        print(json.dumps([number, result, error]), file=replies, flush=True)

    def listen() -> None:
        for line in sys.stdin:
            requests.put(line)
        requests.put("")

    # This timer needs no GIL, so it also ends a constructor that hangs.
    faulthandler.dump_traceback_later(CONNECT_SECONDS, exit=True)
    try:
        session = _Session(**options)
    except _RefusedError as error:
        return reply(0, error=error.args)
    except (OSError, RuntimeError, ValueError, struct.error) as error:
        return reply(0, error=(f"cannot connect to {options['host']}: {error}; is it in remote control?", "link"))
    faulthandler.cancel_dump_traceback_later()
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=listen, daemon=True).start()
    try:
        reply(0, session.rate)
        while True:
            try:
                if not (line := requests.get(timeout=_POLL_SECONDS)):
                    return None
                number, name, *arguments = json.loads(line)
                reply(number, getattr(session, name)(*arguments))
                if name == "finish":
                    os._exit(0)
            except queue.Empty:
                pass
            except _RefusedError as error:
                reply(number, error=error.args)
            session.tend()
    finally:
        session.finish()


def _prevent_reconnecting(printed: int) -> None:
    """ur_rtde can replace a socket between two polls of `isConnected`, but it prints a line before it does."""
    with open(printed, "rb") as lines:
        for line in lines:
            if b"reconnecting" in line.lower():
                os._exit(1)


def _main() -> None:
    # The parent needs this process in order to brake on these signals, and its end ends this one.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sys.path[:], options = json.loads(sys.argv[1])
    replies = os.fdopen(os.dup(1), "w")
    printed, printer = os.pipe()
    for output in (1, 2):
        os.dup2(printer, output)
    threading.Thread(target=_prevent_reconnecting, args=(printed,), daemon=True).start()
    try:
        _serve(replies, options)
    finally:
        os._exit(0)  # ur_rtde's destructors wait for threads that may never end.


if __name__ == "__main__":
    _main()
