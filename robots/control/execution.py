"""Playing one trajectory."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import numpy as np

from robots.control.flight_log import recording, role_of
from robots.control.loop import Clock, Flag, ticks
from robots.control.report import Report
from robots.control.safety import (
    START_TOLERANCE,
    Monitor,
    checked_targets,
    holding_on_fault,
    sole_motion,
    warn_of_straying,
)
from robots.drivers.driver import Driver
from robots.errors import DriverError
from robots.trajectory import MEETING_GAP, Trajectory
from robots.values import Array, positive


class Guard(Protocol):
    """Asked on each tick, with the time in `trajectory` of the last command. `planners.Replanner` is one.

    It gives None to go on, or a trajectory to play instead, which starts from the state at that time.
    """

    def __call__(self, trajectory: Trajectory, t: float, /) -> Trajectory | None: ...


def execute(
    trajectory: Trajectory,
    driver: Driver,
    *,
    stop: Flag | None = None,
    guard: Guard | None = None,
    tracking_tolerance: float | None = None,
    unproven: bool = False,
    log: str | os.PathLike[str] | None = None,
    clock: Clock = time,
) -> Report:
    """Play a trajectory and wait for it to end.

    Once `stop` is set, or on Ctrl-C, the arm brakes along the path. On a fault it holds where it is, and a
    `DriverError` is raised. `tracking_tolerance`, in radians, is by default the driver's. `log` is a new file for
    the flight log.
    """
    tolerance = positive(
        driver.tracking_tolerance if tracking_tolerance is None else tracking_tolerance,
        "tracking_tolerance",
        DriverError,
    )
    with sole_motion(driver):
        playing = _Playing(trajectory, driver, unproven)
        warn_of_straying(trajectory, driver, tolerance)
        monitor = Monitor(driver, clock, tolerance)
        _check_start(trajectory, driver, monitor)
        header = {"roles": {"arm": role_of(driver)}, "proven": trajectory.proof is not None}
        with (
            recording(log, "execution", driver, **header) as recorder,
            holding_on_fault(driver),
            _deferred_interrupt() as interrupted,
        ):
            monitor.recorder = recorder
            for _ in ticks(driver.rate, clock):
                if not playing.braking and (interrupted.is_set() or (stop is not None and stop.is_set())):
                    if playing.sent is None:
                        break
                    playing.brake()
                elif guard and not playing.braking and playing.sent is not None:
                    playing.consult(guard)
                monitor.read()
                # The last target is repeated until the arm catches up, or the monitor calls that a fault.
                if playing.finished and monitor.offset(playing.targets[-1])[1] <= tolerance:
                    break
                monitor.command(playing.next_target())
            arrived = (
                playing.finished and np.abs(driver.robot._steps(playing.trajectory.end, trajectory.end)).max() <= 1e-6
            )
            if recorder and not arrived:
                recorder.ending = "stopped"
    return monitor.report(bool(arrived))


def _check_start(trajectory: Trajectory, driver: Driver, monitor: Monitor) -> None:
    robot = driver.robot
    joint, offset = monitor.offset(trajectory.start)
    # An open jaw sweeps other space than a shut one, so the gripper must be near its start too, if less exactly.
    jaws = np.abs(monitor.q - trajectory.start) * ~robot._searched / np.maximum(robot.upper - robot.lower, 1e-9)
    if offset <= START_TOLERANCE and jaws.max() > 0.1:
        joint, offset = int(jaws.argmax()), np.inf
    if offset > START_TOLERANCE:
        raise DriverError(
            f"joint {robot.joint_names[joint]!r} is {abs(monitor.q[joint] - trajectory.start[joint]):.3f} "
            f"{robot.units[joint]} from the trajectory's start; plan from driver.read().q"
        )


class _Playing:
    """The trajectory in hand. Each tick takes one step along it, so a late loop slows the arm and never jumps."""

    def __init__(self, trajectory: Trajectory, driver: Driver, unproven: bool) -> None:
        self._driver, self._unproven = driver, unproven
        self.trajectory, self.targets = trajectory, checked_targets(trajectory, driver, unproven)
        # The row of the last command.
        self.sent: int | None = None
        self.braking = False
        # A gripper that is pressing on something goes on pressing, unless the trajectory moves it.
        still = np.ptp(self.targets, axis=0) == 0
        self._squeeze = {joint: value for joint, value in driver._squeeze.items() if still[joint]}

    @property
    def finished(self) -> bool:
        return self.sent == len(self.targets) - 1

    @property
    def _time(self) -> float:
        return self.trajectory.duration if self.finished else (self.sent or 0) / self._driver.rate

    def next_target(self) -> Array:
        if self.sent is None:
            for joint in self._driver._squeeze.keys() - self._squeeze.keys():
                del self._driver._squeeze[joint]
        self.sent = 0 if self.sent is None else min(self.sent + 1, len(self.targets) - 1)
        target = self.targets[self.sent].copy()
        target[list(self._squeeze)] = list(self._squeeze.values())
        return target

    def brake(self) -> None:
        self.trajectory = self.trajectory.braking(self._time, self._driver.robot.max_acceleration)
        self.targets, self.sent, self.braking = self.trajectory.sample(self._driver.rate)[1], 0, True

    def consult(self, guard: Guard) -> None:
        other = guard(self.trajectory, self._time)
        if other is None:
            return
        targets = checked_targets(other, self._driver, self._unproven, self.trajectory.at(self._time, 1))
        if np.abs(other.start - self.trajectory.at(self._time)).max() > MEETING_GAP:
            raise DriverError("the guard's trajectory does not start where the arm is", "step")
        self.trajectory, self.targets, self.sent = other, targets, 0


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event, and is raised after the block. A second is raised at once."""
    interrupted = threading.Event()
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield interrupted
        return

    def note(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, note)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if interrupted.is_set():
        raise KeyboardInterrupt
