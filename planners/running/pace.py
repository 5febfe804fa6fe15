"""Keeping a detour, a stop or a restart within the speed and the caps on the tool that a segment asked for."""

from collections.abc import Callable, Sequence

import numpy as np

from planners.timing.constraints import ToolSpeed
from robots.model.robot import Robot
from robots.trajectory.editing import between
from robots.trajectory.segments import Segment, retimed_segments
from robots.trajectory.time_map import TimeMap
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

Ramped = tuple[Trajectory, TimeMap]

# The tool's acceleration is taken from this many samples, and may pass its cap by this fraction.
_SAMPLES, _TOLERANCE = 400, 0.01
_TRIES = 6


def tool_excess(robot: Robot, motion: Trajectory, asked: Segment) -> float:
    """By what factor a motion must take longer to keep the caps on its tool; at most 1 if it does. It is sampled."""
    excess = 0.0
    if asked.max_tool_speed and motion.duration:
        excess = ToolSpeed(robot, asked.max_tool_speed).excess(motion)
    if asked.max_tool_acceleration and motion.duration:
        t = np.linspace(0, motion.duration, _SAMPLES)
        velocities = np.einsum("nij,nj->ni", robot.jacobian(motion.at(t))[:, :3], motion.at(t, 1))
        peak = np.linalg.norm(np.diff(velocities, axis=0), axis=1).max() / t[1]
        excess = max(excess, float(peak / asked.max_tool_acceleration) ** 0.5)
    return excess


def gentle_enough(
    robot: Robot, segments: Sequence[Segment], ramp: Callable[[FloatArray], Ramped], limits: FloatArray, *, paced: bool
) -> Ramped:
    """`ramp` within `limits` on the joints' accelerations, or less where a segment caps the tool's.

    If it is `paced`, it keeps each segment's `speed` too. A stop for safety does not.
    """
    share = 1.0
    for _ in range(_TRIES):
        motion, clock = ramp(share * limits)
        # Past the last knot but one, a restart is the motion as it was planned.
        ramping = float(clock.times[-2 if _is_at_pace(clock) else -1])
        allowed = share
        for own in retimed_segments(segments, lambda t: min(clock.time_at(t), ramping)):  # noqa: B023
            allowed = min(allowed, own.speed**2 if paced else 1.0)
            if own.max_tool_acceleration:
                excess = tool_excess(robot, between(motion, own.start, own.end), own._replace(max_tool_speed=None)) ** 2
                allowed = min(allowed, share / excess**1.5 / 1.1) if excess > 1 + _TOLERANCE else allowed
        if allowed == share:
            break
        share = allowed
    return motion, clock


def _is_at_pace(clock: TimeMap) -> bool:
    return bool(np.isclose(np.diff(clock.times[-2:]), np.diff(clock.sources[-2:]), rtol=1e-9, atol=0.0).all())
