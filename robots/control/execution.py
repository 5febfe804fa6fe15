"""Playing one trajectory."""

import os
import time
from collections.abc import Callable

import numpy as np

from robots.arguments import explains_arguments
from robots.control.controlling import Control, controlling
from robots.control.handover import Handover
from robots.control.loop import Clock, Flag, runs_by_itself
from robots.control.playback import Guard, Playback
from robots.control.report import Report
from robots.control.safety import START_TOLERANCE
from robots.control.settling import Settling
from robots.control.tracking.punctuality import Punctuality
from robots.drivers.combined import Drivers, as_one_driver
from robots.drivers.driver import Driver
from robots.errors import Cause, DriverError
from robots.model.robot import Robot, joint_space_of
from robots.trajectory.proof import tracking_margin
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
    start_time: float | None = None,
) -> Report:
    """Play a trajectory, and wait for the arm to come to rest.

    On a fault of its own the arm holds, and a `DriverError` is raised. It brakes along the path first if a link strays
    further from that than the space's margin; and so it does for Ctrl-C, SIGTERM, SIGHUP and any other exception.

    Args:
        driver: One driver; or several, such as `{"left": a, "right": b}`. They share one clock, and stop together.
        stop: Once it is set, the arm brakes along the path.
        guard: Asked on each tick whether to play something else, as a `planners.Replanner` is.
        tracking_tolerance: How far a joint may be from its latest commands, in radians, before the arm is held as
            blocked. By default it is the driver's. It does not widen the margin.
        unproven: Allows a trajectory that has no proof for this robot.
        log: A new file for the flight log.
        robot: For several drivers that are not the parts of a `robots.combine`: the whole that was planned for.
        start_time: When the arm is to set off, on `clock.monotonic()`. A motion among moving obstacles needs it, except
            on a simulator. Such a motion is refused if it would start late, and brakes if it falls behind.

    Examples:
        >>> with robots.connect("sim", arm, start=start) as driver:
        ...     robots.execute(motion, driver).completed
        True
    """
    driver, tolerance = read_driver(trajectory, driver, robot, tracking_tolerance)
    with controlling(driver, clock, stop, tolerance=tolerance) as control:
        real_time = guard is None or runs_by_itself(clock)
        punctuality = Punctuality(trajectory, control, start_time, clock)
        return play(trajectory, control, log, guard=guard, unproven=unproven, real_time=real_time, on_time=punctuality)


def read_driver(
    trajectory: Trajectory, drivers: Driver | Drivers, robot: Robot | None, tracking_tolerance: float | None
) -> tuple[Driver, float]:
    """The one driver that plays a trajectory, and its tracking tolerance."""
    if not isinstance(trajectory, Trajectory):
        raise DriverError(f"a motion needs a Trajectory, as from planners.plan, not a {type(trajectory).__name__}")
    if robot is not None and not isinstance(robot, Robot):
        raise DriverError(f"robot must be a Robot, not a {type(robot).__name__}")
    driver = as_one_driver(drivers, trajectory.joint_names, robot)
    tolerance = driver.tracking_tolerance if tracking_tolerance is None else tracking_tolerance
    return driver, positive(tolerance, "tracking_tolerance", DriverError)


def play(
    trajectory: Trajectory,
    control: Control,
    log: str | os.PathLike[str] | None,
    *,
    guard: Guard | None = None,
    unproven: bool = False,
    real_time: bool = True,
    feel: Callable[[], bool] | None = None,
    watch: Callable[[Playback, Control], None] | None = None,
    on_time: Punctuality | None = None,
) -> Report:
    """`execute`, on an arm that has been claimed. `feel` is asked after each reading, and gives True to brake.

    `watch` is called on each tick, once it is known whether the arm is to brake, and may ask for that itself.
    """
    driver = control.driver
    # What must react to a reading cannot wait for a controller's lead.
    kind = Playback if driver.hand_over_lead is None or feel else Handover
    playback = kind(trajectory, driver, unproven, real_time)
    on_time = on_time or Punctuality(trajectory, control, None, time)
    check_start(trajectory, control)
    on_time.wait(playback, control.must_stop)
    control.begin("execution", log, proven=trajectory.proof is not None)
    if trajectory.proof and trajectory.proof.loadings:
        control.carry(trajectory.proof.loadings[0].dynamics)
    settling, released = None, playback.keep_squeeze(control.squeeze)
    for _ in control.ticks():
        playback.catch_up(control)
        control.read()
        must_stop = (feel is not None and feel()) or control.must_stop()
        if guard and playback.started and not (must_stop or playback.braking):
            with control.braking_on_error():
                playback.consult(guard)
            if playback.trajectory.proof:
                control.margin = tracking_margin(playback.trajectory.proof)
        if must_stop and playback.started and not playback.braking:
            playback.brake()
        if watch:
            watch(playback, control)
        if (must_stop or control.fault is not None) and not playback.braking:
            if not playback.started:
                break
            playback.brake()
        # The last target is repeated until the arm has settled, or the monitor finds it off its path.
        if playback.finished and not (playback.held or playback.dwells):
            settling = settling or Settling(driver, playback.trajectory.at(playback.time), control.tolerance)
            if settling.is_settled(control.q, control.speed_scaling) and playback.is_done():
                break
        else:
            settling = None
        if not playback.started:
            control.stop_squeezing(released)
        playback.step(control)
        if late := on_time.fault(playback):
            control.brake_for(late)
    short = joint_space_of(driver.robot).difference(playback.trajectory.at(playback.time), trajectory.end)
    arrived = playback.finished and not playback.cut_short and np.abs(short).max() <= 1e-6
    if not arrived:
        control.stopped_short()
    return control.report(bool(arrived), trajectory.end)


def check_start(trajectory: Trajectory, monitor: Control) -> None:
    """From then on, the arm is held against the trajectory's path."""
    robot = monitor.driver.robot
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
    monitor.keep_to_path(trajectory.start, tracking_margin(trajectory.proof))
