"""One connection to an FR3's controller. This module is run as the program of a child process.

The controller needs an answer within a fraction of each millisecond, and pylibfranka holds the GIL while it waits for
the next state. So the loop has a process to itself, which also brakes the arm if the user's has died.
"""

import gc
import os
from collections.abc import Sequence
from typing import Any

import pylibfranka as franka

from robots.drivers.franka.channel import Channel, in_words
from robots.drivers.franka.limits import CYCLE
from robots.drivers.franka.stream import Stream
from robots.errors import DriverError
from robots.trajectory.curve import MAX_DEVIATION

# A stream of targets that has been quiet this long is over.
_QUIET_SECONDS = 0.3
_STOPS = {
    "Reflex": "a reflex",
    "UserStopped": "its user stop is pressed",
    "Guiding": "it is being guided by hand",
    "AutomaticErrorRecovery": "it is recovering from an error",
    "Other": "it is not ready, as when its joints are locked",
}


class _Session:
    def __init__(self, host: str, realtime: bool, rate: float, max_acceleration: Sequence[float]) -> None:
        self._stream = Stream(rate, max_acceleration)
        self._robot = franka.Robot(host, franka.RealtimeConfig.kEnforce if realtime else franka.RealtimeConfig.kIgnore)
        self._state = self._robot.read_once()
        self._control: Any = None
        # Why this session moves the arm no more. It outlasts its cause.
        self._fault: str | None = None
        # Why it has braked by itself. Targets are refused until the next `hold`.
        self._strayed: str | None = None

    @property
    def is_moving(self) -> bool:
        return self._control is not None and not self._fault

    def facts(self) -> tuple[float, float]:
        return self._stream.longest_trail, self._state.m_ee

    def read(self) -> tuple[Any, ...]:
        state = self._state
        forces = state.tau_J, state.K_F_ext_hat_K, state.F_T_EE, state.EE_T_K
        return state.q, state.time.to_sec(), self._stopped(), *forces

    def trail(self) -> float:
        return self._stream.trail if self.is_moving else 0.0

    def command(self, q: list[float], keeps_rests: bool) -> float:
        stream = self._stream
        if self._strayed:
            raise DriverError(self._strayed, "tracking")
        if not (self.is_moving or self._stopped()):
            self.cycle(begins=True)
        if stopped := self._stopped():
            raise DriverError(f"the controller refused a target: {stopped}", "emergency stop")
        if stream.is_braking or stream.is_full:
            raise DriverError("the arm is still braking, or far behind its targets, so this one was not taken", "late")
        if (joint := stream.check(q)) is not None:
            raise DriverError(f"joint {joint + 1} cannot reach {q[joint]:.4f} rad, where an FR3 allows it no speed")
        stream.keeps_rests = keeps_rests
        stream.add(q)
        return stream.trail

    def hold(self) -> bool:
        """True once the arm is at rest, and the controller holds it by itself."""
        self._stream.brake()
        if not self.is_moving:
            self._strayed = None
        return not self.is_moving

    def set_load(self, mass: float, centre: list[float], tensor: list[float]) -> None:
        if stopped := self._stopped():
            raise DriverError(f"the arm has stopped itself: {stopped}", "emergency stop")
        try:
            self._robot.set_load(mass, centre, tensor)
        except franka.CommandException as error:
            raise DriverError(f"the controller refused a payload of {mass:.3g} kg: {in_words(error)}") from None

    def cycle(self, begins: bool = False) -> None:
        """Wait for the next state, and answer it."""
        if not (self.is_moving or begins):
            self._state = self._robot.read_once()
            return
        try:
            if begins:
                self._control = self._robot.start_joint_position_control(franka.ControllerMode.JointImpedance)
            self._answer(begins)
        except (franka.ControlException, franka.CommandException) as error:
            # The control object is kept, since its destructor would abort the process if the arm refused to stop.
            self._fault = in_words(error)

    def _answer(self, begins: bool) -> None:
        stream = self._stream
        state, period = self._control.readOnce()
        if begins:
            stream.begin(state.q_d)
        elif state.control_command_success_rate < 1:
            stream.resume_from(round(period.to_sec() / CYCLE), state.q_d, state.dq_d, state.ddq_d)
        is_over = (stream.is_braking or stream.quiet > _QUIET_SECONDS) and stream.is_at_rest()
        command = franka.JointPositions(stream.next_command())
        command.motion_finished = is_over
        self._control.writeOnce(command)
        self._state = state
        if is_over:
            self._control = None
        elif stream.deviation > MAX_DEVIATION:
            stream.brake()
            self._strayed = (
                f"the controller missed commands, which took a joint {stream.deviation:.2g} rad or more off its path, "
                "so the arm has braked; check the link and the real-time kernel"
            )

    def _stopped(self) -> str | None:
        """A stop between motions passes once it is cleared. One during a motion does not."""
        if self._fault:
            return f"{self._fault}; clear that in Desk, then reconnect and plan again"
        cause, errors = _STOPS.get(self._state.robot_mode.name), self._state.current_errors
        return f"{cause} {errors}; clear that in Desk" if cause and errors else cause


def _refusal(host: str, error: Exception) -> DriverError:
    message = f"cannot connect to {host}: {in_words(error)}"
    if isinstance(error, franka.RealtimeException):
        way_out = "an arm needs a real-time kernel and `ulimit -r 99`; for a simulator, pass realtime=False"
        return DriverError(f"{message} ({way_out})")
    if "Incompatible library version" in message:
        return DriverError(f"{message} (pylibfranka needs an FR3 with system 5.9 or later; else use the ros2 driver)")
    return DriverError(message, "link")


def _serve(channel: Channel) -> None:
    try:
        session = _Session(**channel.options)
    except (franka.FrankaException, RuntimeError) as error:
        return channel.reply(0, error=_refusal(channel.options["host"], error))
    # A collection of garbage takes many cycles, and the loop makes none.
    gc.disable()
    channel.reply(0, session.facts())
    while channel.is_open:
        session.cycle()
        channel.serve(session, 0.0)
    while not session.hold():
        session.cycle()
    os._exit(0)


if __name__ == "__main__":
    try:
        _serve(Channel())
    finally:
        os._exit(1)  # libfranka's destructors talk to the arm, whose link may be why this ends.
