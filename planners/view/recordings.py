"""What an arm did, from its flight log; and what it is doing now. Nothing here talks to a device."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from cspace.space import Space
from planners.errors import PlanningError
from planners.view.answer import Answer
from robots.control.flight_log import FlightLog, last_ticks
from robots.control.safety import weights_of
from robots.drivers.driver import Driver
from robots.errors import listed
from robots.model.configuration import Configuration, as_configuration
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

# A live arm's speed is judged over this many ticks, and a log that has gained none for this many seconds is idle.
_TICKS, _IDLE = 5, 1.0


def of_log(space: Space, log: FlightLog) -> Answer:
    if not len(log.times):
        raise PlanningError("the flight log holds no ticks, so there is nothing to replay")
    shown = _recorded(space, log)
    ending = "It has no end: its process died, or is still running" if log.ending is None else f"It ended: {log.ending}"
    message = (
        f"A flight log of {shown.duration:.2f} s, as measured, not proven. {ending}. "
        f"The green arm is as commanded; the arm was at most {_off_path(space, log):.4f} rad off its path."
    )
    return replace(shown, message=message, is_fault=log.ending not in (None, "completed", "stopped"))


def _off_path(space: Space, log: FlightLog) -> float:
    """As a run reports it: each reading is held against the latest commands before it, since lag is no error."""
    columns = [log.joint_names.index(name) for name in space.robot.joint_names]
    measured, weights = log.measured[:, columns], weights_of(space.robot)
    sent, errors = np.vstack([measured[:1], log.commanded[:, columns]]), np.full(len(measured), np.inf)
    for age in range(min(int(Driver.most_lag / (_tick_of(log) or 0.01)) + 2, len(measured))):
        apart = np.abs(measured[age:] - sent[: len(measured) - age]) * weights
        errors[age:] = np.minimum(errors[age:], apart.max(axis=1))
    return float(errors.max())


def _tick_of(log: FlightLog) -> float:
    rate = log.header.get("rate")
    return 1 / rate if isinstance(rate, int | float) and 0 < rate < 1e5 else 0.0


def _recorded(space: Space, log: FlightLog) -> Answer:
    names = space.robot.joint_names
    if set(names) - set(log.joint_names):
        raise PlanningError(f"the flight log is of joints {listed(log.joint_names)}, and the robot has {listed(names)}")
    # A simulated clock can give two ticks the same time.
    rows = np.append(True, np.diff(np.maximum.accumulate(log.times)) > 0)
    cells = np.ix_(rows, np.array([log.joint_names.index(name) for name in names]))
    measured, commanded = (_through(names, log.times[rows], poses[cells]) for poses in (log.measured, log.commanded))
    efforts = None if log.effort is None else log.effort[cells]
    return Answer("", measured.start, commanded.end, measured, commanded=commanded, efforts=efforts, tick=_tick_of(log))


def _through(names: tuple[str, ...], times: FloatArray, poses: FloatArray) -> Trajectory:
    if len(times) == 1:
        times, poses = np.array([0.0, 1.0]), poses[[0, 0]]
    return Trajectory.from_samples(names, times - times[0], poses)


class LogWatcher:
    """Reads the end of a flight log while another program writes it. The file need not exist yet."""

    def __init__(self, path: Path) -> None:
        self._path = path
        # A run that has ended is read whole, once, and stays to be replayed until another takes its place.
        self._ended: tuple[object, Answer] | None = None

    def __call__(self, space: Space, q: FloatArray) -> Answer:
        """`q` is the pose to show until there is a tick."""
        log = last_ticks(self._path, _TICKS)
        if log is None or not len(log.times):
            return Answer(f"Waiting for the first tick in {self._path.name}.", q, q, is_live=True)
        if log.ending is not None:
            run = log.header, log.times[-1], log.measured.tobytes()
            if not self._ended or self._ended[0] != run:
                self._ended = run, of_log(space, FlightLog.load(self._path))
            return self._ended[1]
        idle = time.time() - self._path.stat().st_mtime
        state = f"Nothing has been added for {idle:.0f} s." if idle > _IDLE else "The green arm is as commanded."
        message = f"Watching {self._path.name}, at {log.times[-1]:.1f} s. {state}"
        # Moving obstacles have been on their courses since the run began.
        stages = ((-float(log.times[0]), space),)
        return replace(_recorded(space, log), message=message, is_fault=idle > _IDLE, stages=stages, is_live=True)


class PoseWatcher:
    """Asks a function of the user's for the joint values."""

    def __init__(self, read: Callable[[], Configuration]) -> None:
        self._read, self._seen = read, dict[float, FloatArray]()

    def __call__(self, space: Space, q: FloatArray) -> Answer:
        q = as_configuration(space.robot, self._read(), "the watched pose", PlanningError)
        self._seen = dict(list(self._seen.items())[1 - _TICKS :]) | {time.monotonic(): q}
        motion = _through(space.robot.joint_names, np.array(list(self._seen)), np.array(list(self._seen.values())))
        return Answer("Watching the arm.", q, q, motion, commanded=motion, is_live=True)
