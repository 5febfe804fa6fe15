"""How fast a motion was asked to go."""

from typing import NamedTuple

from planners.errors import PlanningError
from planners.goals.arguments import checked_size, checked_speed
from planners.timing.profiles import ProfileName, profile_named
from robots.model.robot import Robot, joint_space_of
from robots.trajectory.segments import Kind, Segment


class Pace(NamedTuple):
    """`speed` is a fraction of the joints' full speed. The caps are in m/s and m/s², and are not lowered by that."""

    speed: float = 1.0
    profile: ProfileName = "trapezoid"
    max_tool_speed: float | None = None
    max_tool_acceleration: float | None = None

    @classmethod
    def of(cls, segment: Segment) -> "Pace":
        return cls(*(getattr(segment, field) for field in cls._fields))

    def capped(self, speed: float | None, acceleration: float | None = None) -> "Pace":
        """With the lower of each two caps."""
        return self._replace(
            max_tool_speed=min(filter(None, (self.max_tool_speed, speed)), default=None),
            max_tool_acceleration=min(filter(None, (self.max_tool_acceleration, acceleration)), default=None),
        )

    def at_full_speed(self) -> "Pace":
        """For a motion that will be slowed to `speed` afterwards, and must keep the caps then."""
        speed, profile, fastest, hardest = self
        return Pace(1.0, profile, fastest and fastest / speed, hardest and hardest / speed**2)

    def segment(self, kind: Kind, start: float, end: float, joints: tuple[str, ...] | None = None) -> Segment:
        speed, profile, *caps = self
        return Segment(kind, start, end, speed, profile, joints, None, *caps)


def read_pace(
    robot: Robot,
    speed: float = 1.0,
    profile: ProfileName | None = None,
    max_tool_speed: float | None = None,
    max_tool_acceleration: float | None = None,
) -> Pace:
    if profile is None:
        profile = "jerk_limited" if joint_space_of(robot).has_jerk_limits else "trapezoid"
    if profile_named(profile).keeps < 2 and max_tool_acceleration is not None:
        raise PlanningError("the linear profile changes speed at once, so it cannot keep a max_tool_acceleration")
    return Pace(
        checked_speed(speed),
        profile,
        None if max_tool_speed is None else checked_size(max_tool_speed, "max_tool_speed"),
        None if max_tool_acceleration is None else checked_size(max_tool_acceleration, "max_tool_acceleration"),
    )
