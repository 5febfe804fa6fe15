"""Playing one trajectory."""

import os
import time
from contextlib import ExitStack

import numpy as np

from robots.arguments import explains_arguments
from robots.control.flight_log import recording, role_of
from robots.control.loop import Clock, Flag, runs_by_itself, ticks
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
    """Play a trajectory and wait for the arm to come to rest.

    Once `stop` is set, or on Ctrl-C, SIGTERM or SIGHUP, the arm brakes along the path. On a fault it holds where it
    is, and a `DriverError` is raised. `tracking_tolerance`, in radians, is by default the driver's. `log` is a new
    file for the flight log.

    Several drivers, such as `{"left": a, "right": b}`, share the motion on one clock, and a fault in one stops all.
    If their robots are not the parts of a `robots.combine`, `robot` is the whole that was planned for.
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
        playback = Playback(trajectory, driver, unproven, real_time=guard is None or runs_by_itself(clock))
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
            for _ in ticks(driver.rate, clock):
                if not playback.braking and (signalled.is_set() or (stop is not None and stop.is_set())):
                    if not playback.started:
                        break
                    playback.brake()
                elif guard and not playback.braking and playback.started:
                    playback.consult(guard)
                monitor.read()
                # The last target is repeated until the arm has settled, or the monitor finds it off its path.
                if playback.finished and not playback.held:
                    settling = settling or Settling(driver, playback.trajectory.at(playback.time), tolerance)
                    if settling.is_settled(monitor.q, monitor.speed_scaling):
                        break
                else:
                    settling = None
                monitor.command(playback.next_target(monitor.speed_scaling), 2 * trajectory._rounding.total)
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
