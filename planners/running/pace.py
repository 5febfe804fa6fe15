"""Keeping a detour, a stop or a restart within the speed and the caps on the tool that a segment asked for."""

from collections.abc import Callable, Sequence

import numpy as np

from cspace.space import Space, validator_of
from planners.timing.limits import caps_for
from planners.timing.pace import Pace
from robots.trajectory.editing import between
from robots.trajectory.segments import Segment, retimed_segments
from robots.trajectory.time_map import TimeMap
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

Ramped = tuple[Trajectory, TimeMap]

# The tool's acceleration may pass its cap by this fraction.
_TOLERANCE = 0.01
_TRIES = 6


def tool_excess(space: Space, motion: Trajectory, pace: Pace) -> float:
    """By what factor a motion must take longer to keep the caps on its tool; at most 1 if it does. It is sampled."""
    return max((cap.excess(motion) for cap in caps_for(space.robot, validator_of(space).held, pace)), default=0.0)


def gentle_enough(
    space: Space, segments: Sequence[Segment], ramp: Callable[[FloatArray], Ramped], limits: FloatArray, *, paced: bool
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
                excess = (
                    tool_excess(
                        space, between(motion, own.start, own.end), Pace().capped(None, own.max_tool_acceleration)
                    )
                    ** 2
                )
                allowed = min(allowed, share / excess**1.5 / 1.1) if excess > 1 + _TOLERANCE else allowed
        if allowed == share:
            break
        share = allowed
    return motion, clock


def _is_at_pace(clock: TimeMap) -> bool:
    return bool(np.isclose(np.diff(clock.times[-2:]), np.diff(clock.sources[-2:]), rtol=1e-9, atol=0.0).all())
