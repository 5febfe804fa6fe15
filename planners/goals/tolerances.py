"""The room that wide tolerances give a goal to get round things."""

import math
from typing import Any

from planners.goals.all_of import AllOf
from planners.goals.pose_goal import ANYWHERE, PoseGoal
from robots.values import assign

# In metres and radians: tolerances from these up are room, and without that room a goal has the usual ones.
WIDE_SHIFT, WIDE_ANGLE = 0.002, 0.02
_USUAL = PoseGoal((0, 0, 0))


def room_of(goal: PoseGoal) -> tuple[float, float]:
    """In metres and radians; zero for a tolerance that is narrow, or of something that is free anyway."""
    shift, angle = goal.position_tolerance, goal.angle_tolerance
    is_wide = angle >= WIDE_ANGLE and (goal.pose is not None or goal.direction is not None)
    return shift if WIDE_SHIFT <= shift < ANYWHERE else 0.0, min(angle, math.pi) if is_wide else 0.0


def has_room(goal: object) -> bool:
    if isinstance(goal, PoseGoal):
        return room_of(goal) != (0.0, 0.0)
    return isinstance(goal, AllOf) and any(map(has_room, goal.goals))


def narrowed(goal: Any) -> Any:
    """The goal without its room."""
    if not has_room(goal):
        return goal
    if isinstance(goal, AllOf):
        return AllOf(*map(narrowed, goal.goals))
    twin, (shift, angle) = object.__new__(PoseGoal), room_of(goal)
    assign(twin, **vars(goal))
    assign(twin, position_tolerance=(_USUAL if shift else goal).position_tolerance)
    assign(twin, angle_tolerance=(_USUAL if angle else goal).angle_tolerance)
    return twin
