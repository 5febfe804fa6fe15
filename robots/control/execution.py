"""Playing one trajectory."""

import time
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from robots.control.loop import Clock, ticks
from robots.drivers.driver import Driver
from robots.errors import DriverError, listed
from robots.trajectory import Trajectory
from robots.values import Array

# How far, in radians or metres, the arm may be from a trajectory's start.
_START_TOLERANCE = 0.02


class Flag(Protocol):
    """`threading.Event` is one."""

    def is_set(self) -> bool: ...


@dataclass(frozen=True)
class Report:
    """What happened: for each tick, its time in seconds, the command sent, and the pose measured just before."""

    completed: bool
    times: Array
    commanded: Array
    measured: Array


def execute(
    trajectory: Trajectory, driver: Driver, *, stop: Flag | None = None, unproven: bool = False, clock: Clock = time
) -> Report:
    """Play a trajectory and wait for it to end.

    Once `stop` is set, the arm brakes along the path. If anything is raised, it holds where it is.
    """
    _check_before_moving(trajectory, driver, unproven)
    t, targets, _, _ = trajectory.sample(driver.rate)
    times, measured, began, completed = [], [], clock.monotonic(), True
    try:
        for tick in ticks(driver.rate, clock):
            if completed and stop is not None and stop.is_set():
                completed = False
                braking = trajectory.braking(t[max(tick - 1, 0)], driver.robot.max_acceleration)
                targets = np.concatenate([targets[:tick], braking.sample(driver.rate)[1][1:]])
            if tick < len(targets):
                measured.append(driver.read().q)
                driver.command(targets[tick])
                times.append(clock.monotonic() - began)
            if tick >= len(targets) - 1:
                break
    finally:
        if len(times) < len(targets):
            driver.hold()
    return Report(completed, np.array(times), targets, np.array(measured))


def _check_before_moving(trajectory: Trajectory, driver: Driver, unproven: bool) -> None:
    robot = driver.robot
    if trajectory.joint_names != robot.joint_names:
        raise DriverError(f"the trajectory moves {listed(trajectory.joint_names)}, not {listed(robot.joint_names)}")
    if not (driver.simulated or unproven or (trajectory.proof and trajectory.proof.robot == robot.digest)):
        raise DriverError("the trajectory has no proof for this robot; plan it again, or pass unproven=True")
    offsets = np.abs(driver.read().q - trajectory.start)
    if not (offsets <= _START_TOLERANCE).all():
        worst = int(np.argmax(offsets))
        raise DriverError(
            f"joint {robot.joint_names[worst]!r} is {offsets[worst]:.3f} {robot.units[worst]} from the trajectory's "
            "start; plan from driver.read().q"
        )
