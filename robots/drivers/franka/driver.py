"""The driver, which asks one child process about the arm (`arm_session`) and another about the hand."""

import json
import os
import socket
import sys
import time
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from robots.drivers.driver import Driver, State, client_library
from robots.drivers.franka.hand import Hand
from robots.drivers.franka.payload import FLANGE, Payload
from robots.drivers.session_link import SessionLink
from robots.dynamics.rigid_bodies import Dynamics
from robots.errors import Cause, DriverError, listed
from robots.geometry.wrenches import in_world
from robots.model.configuration import LARGEST_VALUE
from robots.model.robot import Robot, description_of
from robots.values import FloatArray, positive

_JOINTS = (*(f"joint{number}" for number in range(1, 8)), "finger_joint1")
# Each tick asks the child twice, and it answers between two cycles of a millisecond.
_MAX_RATE = 250.0
# A first connection compiles the stream's kernels.
_CONNECT_SECONDS, _STOP_SECONDS, _POLL_SECONDS = 90.0, 10.0, 0.005
# A command waits this long at most for an arm that is too far behind. A longer wait would make the loop late.
_WAIT_SECONDS = 0.1
# What the controller's own servo may add to the lag.
_SERVO_SECONDS = 0.2
# A trajectory slows as a finger falls behind, to a stop at this many metres. It regains its pace in so many seconds.
_JAWS_BEHIND, _REGAIN_SECONDS = 0.003, 1.0


class FrankaDriver(Driver):
    """Connecting sets the payload, and moves nothing. `realtime=False` allows a kernel that is not real-time.

    The arm follows the path of its targets as fast as an FR3's limits allow, and trails them by what it needs to stop.
    A reflex or a user stop during a motion is never cleared here, and the arm moves again only after `reconnect`.
    """

    tracking_tolerance = 0.02
    usual_lag, _lags_evenly = 0.05, False
    # For the arm's commands and the hand's. The streams of states and targets are UDP, on ports that are not fixed.
    ports = (1337, 1338)

    def __init__(self, robot: Robot, *, host: str, rate: float = 100.0, realtime: bool = True) -> None:
        self.robot, self.rate, names = robot, positive(rate, "rate", DriverError), robot.joint_names
        if self.rate > _MAX_RATE:
            raise DriverError(f"the rate may be up to {_MAX_RATE:g} Hz, not {rate:g}; the driver fills in the 1 kHz")
        if not isinstance(realtime, bool):
            raise DriverError(f"realtime must be True or False, not {realtime!r}")
        if len(names) not in (7, 8) or not all(map(str.endswith, names, _JOINTS)):
            raise DriverError(
                f"an FR3's joints end in {listed(_JOINTS)}, of which the last may be left out, not {listed(names)}; "
                "load 'fr3', or pass joints= to load"
            )
        if names[0].endswith(("panda_joint1", "fer_joint1")):
            raise DriverError("pylibfranka cannot talk to a Panda's controller; use the ros2 driver, or load 'fr3'")
        self._wrist = description_of(robot).joints[names[6]].child
        client_library("pylibfranka", "pylibfranka")
        try:
            self._host, self._realtime = socket.gethostbyname(host), realtime
        except OSError as error:
            raise DriverError(f"cannot connect to {host}: {error}", "link") from None
        self.lease(f"the Franka controller at {self._host}")
        self._links: list[SessionLink] = []
        self._hand: Hand | None = None
        self._held: FloatArray | float = 0.0
        # While a trajectory plays: its margin, and the fraction of its speed that the jaws allow.
        self._margin: float | None = None
        self._pace: float = 1.0
        self.on_close("stop the arm", self._disconnect)
        self._open()

    def _start(self, session: str, **options: Any) -> SessionLink:
        program = ["-m", f"{__package__}.{session}", json.dumps({"host": self._host, **options})]
        link = SessionLink(self._host, program, os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))})
        self._links.append(link)
        return link

    def _open(self) -> None:
        limits = self.robot.max_acceleration[:7].tolist()
        self._arm = self._start("arm_session", realtime=self._realtime, rate=self.rate, max_acceleration=limits)
        hand = self._start("hand_session") if len(self.robot.joint_names) > 7 else None
        # If another thread has closed the driver, its lease is gone.
        if self.closed:
            self._disconnect()
        self._longest_trail, mass_in_desk = self._arm.await_start(_CONNECT_SECONDS)
        self.most_lag = self._longest_trail / self.rate + _SERVO_SECONDS
        self._hand = Hand(hand, *hand.await_start(_CONNECT_SECONDS)) if hand else None
        self._payload = Payload(self.robot, self._wrist, mass_in_desk)
        self._load: object = None
        self._before_loop(None)
        if not self.read().stopped:
            self._send_load()

    def _disconnect(self) -> None:
        try:
            if self._links and self._arm.is_usable:
                self._stop()
        finally:
            while self._links:
                self._links.pop().end()

    def reopen(self) -> None:
        with suppress(DriverError):
            self._disconnect()
        self._open()

    def read(self) -> State:
        self.check_open()
        positions, stamp, stopped, torques, felt, *frames = self._arm.ask("read")
        if self._hand:
            self._hand.check("link")
            positions, torques = [*positions, self._hand.position], [*torques, np.nan]
        robot, q, wrench = self.robot, np.array(positions), None
        if (np.abs(q) < LARGEST_VALUE).all():
            effector, stiffness = np.reshape(frames, (2, 4, 4)).transpose(0, 2, 1)
            frame = (robot.fk(q, self._wrist) @ FLANGE).matrix @ effector @ stiffness
            # libfranka gives what the arm exerts on its surroundings, in its stiffness frame.
            wrench = in_world(-np.array(felt), frame[:3, :3], frame[:3, 3] - robot.fk(q).position) - self.wrench_offset
        return State(q, stamp, stopped, self._pace, np.array(torques), wrench)

    def command(self, q: FloatArray) -> None:
        self.check_open()
        if np.shape(q) != self.robot.lower.shape:
            raise DriverError(f"a target has a value for each of {len(self.robot.lower)} joints, not {np.shape(q)}")
        if not np.isfinite(q := np.array(q, np.float64)).all():
            raise DriverError("a target is not finite, so none was sent", "not finite")
        trail = self._arm.ask("command", q[:7].tolist(), self._margin is not None)
        if self._hand and self._margin is None:
            self._hand.aim(float(q[7]), False)
        elif self._hand:
            self._keep_jaws_in_step(self._hand, q, trail)
        # A loop that is slowed slows its motion, so the arm never falls further behind than it is allowed to.
        deadline = time.monotonic() + _WAIT_SECONDS
        while trail > self._longest_trail and time.monotonic() < deadline:
            trail = self._arm.ask("trail")

    def _keep_jaws_in_step(self, hand: Hand, q: FloatArray, trail: float) -> None:
        """A proof has the jaws move with the arm, but the hand is slower, and goes in steps."""
        targets = self._targets
        targets.append(q)
        due, before = (targets[max(len(targets) - int(trail) - back, 0)] for back in (1, 2))
        hand.aim(float(due[7]), True)
        pace = 1 - hand.behind(float(q[7])) / _JAWS_BEHIND
        self._pace = max(min(pace + 0.1, self._pace + 1 / (_REGAIN_SECONDS * self.rate), 1.0), 0.0)
        if self._margin and (behind := hand.behind(float(due[7]))) > self._margin and (due[:7] != before[:7]).any():
            raise DriverError(
                f"the jaws are {behind * 1000:.1f} mm behind the arm, past the margin of {self._margin * 1000:g} mm; "
                "move more slowly, or move them first with robots.grip",
                cause=Cause("tracking", joint=self.robot.joint_names[7], value=behind, limit=self._margin),
            )

    def hold(self) -> None:
        """The arm brakes along the path of its targets. A move of the hand that has begun cannot be stopped."""
        self.check_open()
        self._stop()

    def _stop(self) -> None:
        self._margin, self._pace, deadline = None, 1.0, time.monotonic() + _STOP_SECONDS
        if self._hand:
            self._hand.hold()
        while not self._arm.ask("hold"):
            if time.monotonic() > deadline:
                raise DriverError("the controller did not confirm the stop; press the user stop", "link")
            time.sleep(_POLL_SECONDS)

    def _before_loop(self, margin: float | None) -> None:
        """Each loop is a motion of its own to the controller, and starts with the least lag."""
        self._stop()
        self._margin, self._targets = margin, deque[FloatArray](maxlen=int(self.most_lag * self.rate) + 2)

    def _is_motion_done(self) -> bool:
        if self.jaws_busy():
            return False
        self._margin, self._pace = None, 1.0
        return True

    def _set_masses(self, whole: Robot, dynamics: Dynamics, prefix: str) -> None:
        self._held = self._payload.holding(whole, dynamics, prefix)
        self._send_load()

    def _send_load(self) -> None:
        if (load := self._payload.load(self._held)) != self._load:
            self._arm.ask("set_load", *load)
            self._load = load

    def jaws_busy(self) -> bool:
        return self._hand is not None and self._hand.is_busy()

    def limit_grip(self, share: float) -> None:
        if self._hand is None:
            return super().limit_grip(share)
        return self._hand.limit_force(share)
