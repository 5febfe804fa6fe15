"""A guarded move: along a line until the tool meets something."""

import os
import time

import numpy as np

from cspace.space import Space
from planners.errors import PlanningError
from planners.goals.arguments import checked_space
from planners.goals.framing import carrier_of, resolved
from planners.goals.pose_goal import PoseGoal
from planners.programs.calls import plan_line
from planners.running.touch.outcome import Touch
from planners.running.touch.pairs import Touching, TouchingArm, fastest, touching_arm
from robots.arguments import explains_arguments
from robots.control.controlling import controlling
from robots.control.execution import play
from robots.control.loop import Clock, Flag
from robots.control.report import Report
from robots.drivers.combined import Drivers
from robots.drivers.driver import Driver, State
from robots.errors import Cause, DriverError
from robots.geometry.pose import Pose
from robots.model.robot import Robot
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray, positive

# Contacts harden as they are pressed, so the stiffness is measured from this fraction of the threshold.
_ONSET = 0.5
# Speeds are sampled so many times in each piece of the line, and may be greater by this factor in between.
_SAMPLES, _BETWEEN_SAMPLES = 32, 1.001


@explains_arguments
def move_until_contact(
    space: Space,
    driver: Driver | Drivers,
    goal: Pose | PoseGoal,
    *,
    touch: Touching,
    force: float,
    tool_speed: float = 0.002,
    log: str | os.PathLike[str] | None = None,
    stop: Flag | None = None,
    clock: Clock = time,
    torque: float | None = None,
) -> Touch:
    """Move the tool straight towards `goal`, and brake once the force on it reaches `force` newtons, in any direction.

    The whole line is proven first, for all pairs but those in `touch`: an obstacle that the hand and what it holds may
    touch, or a pair of names, or a list of pairs. The arm stays where it stops, pressing. If it reaches the goal or is
    stopped first, the result is false.

    The force overshoots by about the contact's stiffness, times `tool_speed`, times the arm's lag and a tick.

    No point of anything that may touch moves faster than `tool_speed`, in m/s. `torque` is as for `plan`. Of several
    arms, the one moves that has the goal's `link`, or the part that `touch` names. `driver` is as for `robots.execute`.

    Examples:
        >>> ball = {"ball": cspace.Sphere(0.02, at=arm.fk(start) @ (0, 0.045, 0.032))}
        >>> lower = planners.PoseGoal(robots.Pose((0, 0, -0.02)) @ arm.fk(start))
        >>> with robots.connect("mujoco", arm, scene=ball, start=start) as driver:
        ...     touch = planners.move_until_contact(
        ...         cspace.Space(arm, ball), driver, lower, touch="ball", force=5, tool_speed=0.01
        ...     )
        >>> bool(touch)
        True
    """
    threshold, speed = positive(force, "force", PlanningError), positive(tool_speed, "tool_speed", PlanningError)
    goal = PoseGoal(goal) if isinstance(goal, Pose) else goal
    link = resolved(goal, checked_space(space)).link if isinstance(goal, PoseGoal) else None
    arm = touching_arm(space, driver, touch, link and carrier_of(link))
    with controlling(arm.driver, clock, stop, tool=arm.tool) as control:
        if (present := float(np.linalg.norm(control.wrench()[:3]))) >= threshold:
            raise DriverError(
                f"the force on the tool is {present:.3g} N already, and the threshold is {threshold:g}; raise that to "
                "move off a contact, or call driver.tare() if the tool is free",
                cause=Cause("refused", value=present, limit=threshold),
            )
        line = plan_line(arm.space, control.q, goal, max_tool_speed=speed, torque=torque)
        line, met = _slowed(arm, line, speed), list[State]()
        felt: list[float] = []

        def has_met() -> bool:
            felt.append(float(np.linalg.norm(control.wrench()[:3])))
            if felt[-1] >= threshold and not met:
                met.append(control.state)
            return bool(met)

        report = play(line, control, log, feel=has_met)
    peak = max(felt)
    if not met:
        return Touch(None, None, None, None, peak, report)
    robot, first = arm.space.robot, met[0]
    assert first.wrench is not None
    stiffness = _stiffness(robot, report, np.array(felt), first.wrench, threshold, speed / arm.driver.rate)
    return Touch(robot.fk(first.q), first.q, first.wrench, stiffness, peak, report)


def _slowed(arm: TouchingArm, line: Trajectory, speed: float) -> Trajectory:
    """A turn moves the tool's edges faster than its origin, which is all that the line's own cap bounds."""
    robot, knots = arm.space.robot, np.arange(len(line.times))
    times = np.interp(np.linspace(0, knots[-1], _SAMPLES * knots[-1] + 1), knots, line.times)
    q = line.at(times)
    twists = np.einsum("nij,nj->ni", robot.jacobian(q), line.at(times, 1))
    peak = fastest(twists.reshape(-1, 2, 3) @ robot.fk(q).rotation, arm.corners(line.start)) * _BETWEEN_SAMPLES
    return line.scaled(speed / peak) if peak > speed else line


def _stiffness(
    robot: Robot, report: Report, forces: FloatArray, wrench: FloatArray, threshold: float, stride: float
) -> float:
    """From the last reading at which the force was low, to the first at the threshold, which gave `wrench`."""
    end = int((forces >= threshold).argmax())
    if not end:
        return threshold / stride
    begin = np.flatnonzero(forces[:end] <= forces[:end].min() + _ONSET * threshold)[-1]
    first, last = (robot.fk(report.commanded[row]) for row in (max(begin - 1, 0), end - 1))
    move = np.concatenate([last.position - first.position, (last @ first.inverse()).rotvec])
    # The work against the wrench tells how far the point of contact went along the force, wherever that point is.
    travel = -float(move @ wrench) / forces[end]
    return float((forces[end] - forces[begin]) / max(travel, stride / 10))
