"""How fast a motion was asked to go."""

from typing import NamedTuple

from planners.goals.arguments import checked_size, checked_speed
from planners.timing.profiles import ProfileName, profile_named
from robots.model.robot import Robot
from robots.trajectory.segments import Kind, Segment


class Pace(NamedTuple):
    """`speed` is a fraction of the joints' full speed. The cap is in m/s, and is not lowered by that."""

    speed: float = 1.0
    profile: ProfileName = "trapezoid"
    max_tool_speed: float | None = None

    def capped(self, tool_speed: float | None) -> "Pace":
        """With the lower of the two caps."""
        return self._replace(max_tool_speed=min(filter(None, (self.max_tool_speed, tool_speed)), default=None))

    def segment(self, kind: Kind, start: float, end: float, joints: tuple[str, ...] | None = None) -> Segment:
        return Segment(kind, start, end, self.speed, self.profile, joints, None, self.max_tool_speed)


def read_pace(
    robot: Robot, speed: float = 1.0, profile: ProfileName | None = None, max_tool_speed: float | None = None
) -> Pace:
    profile_named(profile := profile or "trapezoid")
    cap = None if max_tool_speed is None else checked_size(max_tool_speed, "max_tool_speed")
    return Pace(checked_speed(speed), profile, cap)
