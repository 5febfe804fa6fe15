"""Playing one trajectory."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from robots.arguments import explains_arguments
from robots.control.flight_log import recording, role_of
from robots.control.handover import Handover
from robots.control.loop import Clock, Flag, runs_by_itself
from robots.control.playback import Guard, Playback
from robots.control.report import Report
from robots.control.safety import START_TOLERANCE, Monitor, holding_on_fault, sole_motion, warn_of_straying
from robots.control.settling import Settling
from robots.control.signals import deferred_signals
from robots.drivers.combined import CombinedDriver, Drivers, drivers_in
from robots.drivers.driver import Driver
from robots.errors import Cause, DriverError
from robots.model.robot import Robot, joint_space_of
from robots.trajectory.trajectory import Trajectory
from robots.values import positive


@explains_arguments
def execute(
    trajectory: Trajectory,
    driver: Driver | Drivers,
    *,
    stop: Flag | None = None,
    guard: Guard | None = None,
    tracking_tolerance: float | None = None,
    unproven: bool = False,
    log: str | os.PathLike[str] | None = None,
    clock: Clock = time,
    robot: Robot | None = None,
) -> Report:
    """Play a trajectory, and wait for the arm to come to rest.

    On Ctrl-C, SIGTERM or SIGHUP, the arm brakes along the path. On a fault it holds, and a `DriverError` is raised.

    Args:
        driver: One driver; or several, such as `{"left": a, "right": b}`. They share one clock, and stop together.
        stop: Once it is set, the arm brakes along the path.
        guard: Asked on each tick whether to play something else, as a `planners.Replanner` is.
        tracking_tolerance: How far a joint may be off its path, in radians. By default it is the driver's.
        unproven: Allows a trajectory that has no proof for this robot.
        log: A new file for the flight log.
        robot: For several drivers that are not the parts of a `robots.combine`: the whole that was planned for.

    Examples:
        >>> with robots.connect("sim", arm, start=start) as driver:
        ...     robots.execute(motion, driver).completed
        True
    """
    if not isinstance(trajectory, Trajectory):
        raise DriverError(f"a motion needs a Trajectory, as from planners.plan, not a {type(trajectory).__name__}")
    if robot is not None and not isinstance(robot, Robot):
        raise DriverError(f"robot must be a Robot, not a {type(robot).__name__}")
    parts = drivers_in(driver)
    if robot is not None or not isinstance(driver, Driver):
        driver = CombinedDriver(parts if isinstance(driver, Driver) else driver, trajectory.joint_names, robot)
    tolerance = positive(
        driver.tracking_tolerance if tracking_tolerance is None else tracking_tolerance,
        "tracking_tolerance",
        DriverError,
    )
    with ExitStack() as claims:
        for part in parts:
            claims.enter_context(sole_motion(part))
        return play(trajectory, driver, tolerance, clock, stop=stop, guard=guard, unproven=unproven, log=log)


def play(
    trajectory: Trajectory,
    driver: Driver,
    tolerance: float,
    clock: Clock,
    *,
    stop: Flag | None,
    log: str | os.PathLike[str] | None,
    guard: Guard | None = None,
    unproven: bool = False,
    feel: Callable[[Monitor], bool] | None = None,
) -> Report:
    """`execute`, for a caller that holds `sole_motion`. `feel` sees each reading, and gives True to brake."""
    # What must react to a reading cannot wait for a controller's lead.
    kind = Playback if driver.hand_over_lead is None or feel else Handover
    playback = kind(trajectory, driver, unproven, real_time=guard is None or runs_by_itself(clock))
    warn_of_straying(trajectory, driver, tolerance)
    monitor = Monitor(driver, clock, tolerance)
    _check_start(trajectory, driver, monitor)
    header = {"roles": {"arm": role_of(driver)}, "proven": trajectory.proof is not None}
    with (
        recording(log, "execution", driver, **header) as recorder,
        holding_on_fault(driver),
        deferred_signals() as signalled,
    ):
        monitor.recorder, settling = recorder, None
        for _ in monitor.ticks():
            playback.catch_up(monitor)
            monitor.read()
            has_felt = feel is not None and feel(monitor)
            if not playback.braking and (has_felt or signalled.is_set() or (stop is not None and stop.is_set())):
                if not playback.started:
                    break
                playback.brake()
            elif guard and not playback.braking and playback.started:
                playback.consult(guard)
            # The last target is repeated until the arm has settled, or the monitor finds it off its path.
            if playback.finished and not playback.held:
                settling = settling or Settling(driver, playback.trajectory.at(playback.time), tolerance)
                if settling.is_settled(monitor.q, monitor.speed_scaling) and playback.is_done():
                    break
            else:
                settling = None
            playback.step(monitor)
        short = np.abs(
            joint_space_of(driver.robot).difference(playback.trajectory.at(playback.time), trajectory.end)
        ).max()
        arrived = playback.finished and not playback.cut_short and short <= 1e-6
        if recorder and not arrived:
            recorder.ending = "stopped"
    return monitor.report(bool(arrived), trajectory.end)


def _check_start(trajectory: Trajectory, driver: Driver, monitor: Monitor) -> None:
    robot = driver.robot
    joint, offset = monitor.offset(trajectory.start)
    # An open jaw sweeps other space than a shut one, so the gripper must be near its start too, if less exactly.
    jaws = (
        np.abs(monitor.q - trajectory.start)
        * ~joint_space_of(robot).active
        / np.maximum(robot.upper - robot.lower, 1e-9)
    )
    if offset <= START_TOLERANCE and jaws.max() > 0.1:
        joint, offset = int(jaws.argmax()), np.inf
    if offset > START_TOLERANCE:
        name, offset = robot.joint_names[joint], float(abs(monitor.q[joint] - trajectory.start[joint]))
        raise DriverError(
            f"joint {name!r} is {offset:.3f} {robot.units[joint]} from the trajectory's start; "
            "plan from driver.read().q",
            cause=Cause("refused", joint=name, value=offset),
        )
