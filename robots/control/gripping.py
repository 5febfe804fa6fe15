"""Opening and closing a gripper."""

import time
from dataclasses import dataclass

import numpy as np

from robots.arguments import explains_arguments
from robots.control.controlling import controlling
from robots.control.loop import Clock, Flag
from robots.drivers.driver import Driver
from robots.errors import DriverError, listed
from robots.model.gripper import Gripper
from robots.values import positive

# A jaw that stops this many percent short of where it was closing to has met something.
_STALLED = 3.0
# Jaws that have come this many percent nearer are still on their way.
_GAIN = 0.1


@dataclass(frozen=True)
class Grip:
    """The measured opening, with its width if the gripper is calibrated, and whether it has closed on something.

    Examples:
        >>> with robots.connect("sim", arm, start=start, object_percent=80) as driver:
        ...     round(robots.grip(driver, 60).percent)
        80
    """

    percent: float
    width_mm: float | None
    holding: bool


def check_force(force: float) -> float:
    if positive(force, "force", DriverError) > 1:
        raise DriverError(f"force must be a fraction of the gripper's greatest, up to 1, not {force!r}")
    return force


@explains_arguments
def grip(
    driver: Driver,
    percent: float | None = None,
    *,
    width_mm: float | None = None,
    force: float | None = None,
    gripper: Gripper | None = None,
    stop: Flag | None = None,
    clock: Clock = time,
) -> Grip:
    """Move the jaws to an opening, with the arm still. This is not a proven motion.

    Jaws that close on something keep pressing, through later trajectories that do not move them.

    Args:
        percent: The opening, from 0 (closed) to 100.
        width_mm: The opening in millimetres, for a gripper from `Gripper.calibrated`.
        force: A fraction of the greatest force.
        gripper: By default the robot's first. It may be another of `robot.grippers`, or a calibrated one.

    Examples:
        >>> with robots.connect("sim", arm, start=start, object_percent=80) as driver:
        ...     robots.grip(driver, 60).holding
        True
    """
    robot = driver.robot
    gripper = gripper or robot.gripper
    if gripper is None or not set(gripper.joints) <= set(robot.joint_names):
        raise DriverError(f"none of {listed(robot.joint_names)} is the gripper; name it with robots.load(gripper=...)")
    values = gripper.values(percent=percent, width_mm=width_mm)
    joints, goal = [robot.joint_names.index(name) for name in values], np.array(list(values.values()))
    if not np.isfinite(robot.max_velocity[joints]).all():
        raise DriverError("the gripper has no velocity limit; give max_velocity= to robots.load")
    with controlling(driver, clock, stop) as control:
        if force is not None:
            driver.limit_grip(check_force(force))
        target, stride = control.with_squeeze(control.q), robot.max_velocity[joints] / driver.rate
        # Only other hands go on pressing on what they hold.
        target[joints] = control.q[joints]
        waits = patience = int(driver.most_lag * driver.rate) + 2
        wanted, nearest = gripper.percent(float(goal[0])), np.inf
        control.begin("grip")
        for _ in control.ticks():
            control.read()
            # A controller may report success while slow jaws are still a quarter of their travel away.
            if (left := abs(gripper.percent(float(control.q[joints[0]])) - wanted)) < nearest - _GAIN:
                nearest, waits = left, patience
            waits -= (target[joints] == goal).all() and not driver.jaws_busy()
            if waits < 0 or control.must_stop():
                break
            target = target.copy()
            target[joints] = np.clip(goal, target[joints] - stride, target[joints] + stride)
            control.command(target)
        measured = gripper.percent(float(control.q[joints[0]]))
        holding = waits < 0 and measured - wanted > _STALLED
        control.stop_squeezing(joints)
        if holding:
            control.keep_squeezing(dict(zip(joints, goal.tolist(), strict=True)))
    return Grip(measured, gripper.width_mm(measured) if gripper.calibration else None, bool(holding))
