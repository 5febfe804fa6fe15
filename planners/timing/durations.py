"""Making motions take the `duration` that was asked for."""

from collections.abc import Sequence

from planners.errors import PlanningError
from robots.errors import Cause
from robots.trajectory.editing import lasting
from robots.trajectory.trajectory import Trajectory
from robots.values import positive

# A curve that is slowed without end loses its highest powers to underflow.
_MAX_DURATION = 1e9


def checked_duration(duration: float | None) -> float | None:
    if duration is not None and positive(duration, "duration", PlanningError) > _MAX_DURATION:
        raise PlanningError(f"duration must be at most {_MAX_DURATION:g} seconds, not {duration!r}")
    return duration


def lasting_in_all(motions: list[Trajectory], are_paced: Sequence[bool], duration: float | None) -> list[Trajectory]:
    """Slowed evenly, but for those that have a time or a speed to keep. If none moves, the last stands still."""
    if duration is None:
        return motions
    needed = sum(motion.duration for motion in motions)
    free = sum(motion.duration for motion, is_paced in zip(motions, are_paced, strict=True) if not is_paced)
    cause = Cause("duration", value=needed, limit=duration)
    if duration < needed * (1 - 1e-12):
        raise PlanningError(
            f"the motion needs {needed:.3f} s, more than the {duration:g} s asked for; "
            "allow longer, or raise effort= or the limits",
            cause=cause,
        )
    if not needed:
        return [*motions[:-1], lasting(motions[-1], duration)]
    if not free and duration > needed * (1 + 1e-9):
        message = f"its waits and tool speeds fix the motion's duration at {needed:.3f} s, not {duration:g} s"
        raise PlanningError(f"{message}; leave out duration, a tool_speed, or a blend into one", cause=cause)
    return [
        motion
        if is_paced or not motion.duration
        else lasting(motion, motion.duration / free * (duration - (needed - free)))
        for motion, is_paced in zip(motions, are_paced, strict=True)
    ]
