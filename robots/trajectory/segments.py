"""What was asked of each stretch of a motion, and what of that holds when the motion is retimed, cut or reversed."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, get_args

Kind = Literal["move", "line", "arc", "path", "blend", "grasp", "contact", "wait"]
KINDS = get_args(Kind)


class Segment(NamedTuple):
    """A stretch of a motion, from `start` to `end` seconds.

    A "move" may go any way that is free. A "line", "arc" or "path" is the tool's, or a recording's. A "blend" joins
    two of those. In a "grasp" the jaws close or open, "contact" is a short move out of a touch or into one, and in a
    "wait" the arm stands still.

    `speed` is the fraction of full speed, and `joints` are those that were free to move. The tool was to keep
    `tool_speed`, and stay within `max_tool_speed` and `max_tool_acceleration`, in m/s and m/s². `deviation` and
    `angle_deviation` are in metres and radians. None stands for whatever was not asked.
    """

    kind: Kind
    start: float
    end: float
    speed: float = 1.0
    profile: str = "trapezoid"
    joints: tuple[str, ...] | None = None
    tool_speed: float | None = None
    max_tool_speed: float | None = None
    max_tool_acceleration: float | None = None
    deviation: float | None = None
    angle_deviation: float | None = None


def retimed_segments(segments: Iterable[Segment], new_time: Callable[[float], float]) -> tuple[Segment, ...]:
    """On another clock, which may run backwards. Those that then take no time are dropped."""
    ends = ((segment, new_time(segment.start), new_time(segment.end)) for segment in segments)
    kept = [segment._replace(start=min(a, b), end=max(a, b)) for segment, a, b in ends if a != b]
    return tuple(sorted(kept, key=lambda segment: segment.start))


def slowed_segments(segments: Iterable[Segment], speed: float) -> tuple[Segment, ...]:
    """Those of a motion that is played at a fraction of its speed."""
    return tuple(
        segment._replace(
            start=segment.start / speed,
            end=segment.end / speed,
            speed=segment.speed * speed,
            tool_speed=segment.tool_speed and segment.tool_speed * speed,
            max_tool_speed=segment.max_tool_speed and segment.max_tool_speed * speed,
            max_tool_acceleration=segment.max_tool_acceleration and segment.max_tool_acceleration * speed**2,
        )
        for segment in segments
    )
