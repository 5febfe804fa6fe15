"""A stand-in for pylibfranka and the arm behind it, with the reflexes and faults that franky-sim does not have.

A driver's child processes import it in place of the real one. They read their settings from `device.json` in the folder
that FRANKA_STAND_IN names, and add what happens to `events.jsonl` there. Messages are worded as libfranka's are.
"""

import enum
import json
import os
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from tests.emulators.franka_control import CYCLE, READY, Control

RealtimeConfig = enum.Enum("RealtimeConfig", "kEnforce kIgnore")
ControllerMode = enum.Enum("ControllerMode", "JointImpedance CartesianImpedance")
RobotMode = enum.Enum("RobotMode", "Other Idle Move Guiding Reflex UserStopped AutomaticErrorRecovery")
FrankaException = type("FrankaException", (Exception,), {})
CommandException, ControlException, NetworkException, RealtimeException = (
    type(f"{name}Exception", (RuntimeError,), {}) for name in ("Command", "Control", "Network", "Realtime")
)
_HAND = np.array([[0.5**0.5, 0.5**0.5, 0, 0], [-(0.5**0.5), 0.5**0.5, 0, 0], [0, 0, 1, 0.1034], [0, 0, 0, 1]])


def _settings():
    settings = json.loads(Path(os.environ["FRANKA_STAND_IN"], "device.json").read_text())
    if settings.get("unplugged"):
        raise NetworkException("libfranka: UDP receive: Timeout")
    return settings


def _tell(*event):
    with Path(os.environ["FRANKA_STAND_IN"], "events.jsonl").open("a") as events:
        events.write(json.dumps(event) + "\n")


def _duration(cycles):
    return SimpleNamespace(to_sec=lambda: cycles * CYCLE)


class JointPositions:
    def __init__(self, q):
        self.q, self.motion_finished = q, False


class Robot:
    """It is its own control object. Its time passes by a cycle with each state, so load makes it miss none."""

    def __init__(self, host, realtime):
        if realtime is RealtimeConfig.kEnforce:
            raise RealtimeException("libfranka: Running kernel does not have realtime capabilities.")
        if (version := _settings().get("version", 10)) != 10:
            raise FrankaException(f"libfranka: Incompatible library version (server version: {version}, library ...")
        self._control, self._cycles, self._is_moving, self._reflex = Control(READY), 0, False, None

    def read_once(self):
        time.sleep(CYCLE / 2)
        settings, self._cycles = _settings(), self._cycles + 1
        reflex, (q, qd, qdd) = self._reflex or settings.get("reflex"), self._control.report()
        return SimpleNamespace(
            **{"q": q, "q_d": q, "dq_d": qd, "ddq_d": qdd, "tau_J": list(range(7)), "m_ee": settings.get("m_ee", 0.73)},
            time=_duration(self._cycles),
            robot_mode=RobotMode["Reflex" if reflex else settings.get("mode", "Move" if self._is_moving else "Idle")],
            current_errors=f'["{reflex}"]' if reflex else "",
            control_command_success_rate=self._control.success_rate,
            K_F_ext_hat_K=settings.get("wrench", [0.0] * 6),
            F_T_EE=_HAND.T.ravel().tolist(),
            EE_T_K=np.eye(4).ravel().tolist(),
        )

    def set_load(self, mass, centre, tensor):
        if self._is_moving or mass > 3:
            raise CommandException("libfranka: Set Load command rejected: invalid argument!")
        _tell("load", mass, centre, tensor)

    def automatic_error_recovery(self):
        _tell("recovery")

    def start_joint_position_control(self, mode):
        _tell("start")
        self._is_moving = True
        return self

    def readOnce(self):
        # So many commands in a row are lost, at each change of the first joint's acceleration.
        missed = _settings().get("missed", 0) if self._is_turning else 0
        for _ in range(missed):
            self._control.miss()
        state = self.read_once()
        if state.robot_mode is not RobotMode.Move:
            self._end("aborted")
            cause = "motion aborted by reflex!" if state.current_errors else "User Stop pressed!"
            raise ControlException(f"libfranka: Move command aborted: {cause} {state.current_errors}")
        return state, _duration(1 + missed)

    _is_turning = False

    def writeOnce(self, command):
        before = self._control.qdd[0]
        self._reflex = self._control.take(command.q)
        self._is_turning = before > 0 >= self._control.qdd[0] and self._control.qd[0] > 0.3
        if command.motion_finished:
            if np.abs(self._control.qd).max() > 1e-3:
                raise ControlException("Motion finished commanded, but the robot is still moving!")
            self._end("finished")

    def _end(self, how):
        _tell(how, self._control.q.tolist(), self._control.peaks.tolist())
        self._is_moving, self._control = False, Control(self._control.q)


class Gripper:
    def __init__(self, host):
        self._width = 0.08

    def read_once(self):
        return SimpleNamespace(width=self._width, max_width=_settings().get("max_width", 0.08))

    def move(self, width, speed):
        _tell("move", width)
        if not self._go(width, speed):
            raise CommandException("libfranka gripper: Command failed!")
        return True

    def grasp(self, width, speed, force, inner, outer):
        _tell("grasp", width, force)
        self._go(width, speed)
        return width - inner <= self._width <= width + outer

    def _go(self, width, speed):
        reached = float(np.clip(width, *_settings().get("widths", (0, 0.08))))
        time.sleep(0.02 + abs(reached - self._width) / speed / 4)
        self._width = reached
        return reached == width
