"""Several goals at once, as for two hands."""

from __future__ import annotations

from collections.abc import Mapping

from planners.errors import PlanningError
from planners.goals.pose_goal import PoseGoal
from robots.arguments import explains_arguments
from robots.geometry.pose import Pose
from robots.values import Frozen, assign


@explains_arguments
class AllOf(Frozen):
    """A goal that is met when all of its `goals` are. Each is a `PoseGoal`, joint values by name, or a named state.

    Joints that none of them involves stay as they start.

    Examples:
        >>> both = planners.AllOf(planners.PoseGoal((0.5, 0, 0.3)), {"panda_finger_joint1": 0.01})
        >>> planners.plan(space, start, both).end[-1].item()
        0.01
    """

    goals: tuple[PoseGoal | Mapping[str, float] | str, ...]

    def __init__(self, *goals: Pose | PoseGoal | Mapping[str, float] | str | AllOf) -> None:
        flat = [one for goal in goals for one in (goal.goals if isinstance(goal, AllOf) else [goal])]
        flat = [PoseGoal(goal) if isinstance(goal, Pose) else goal for goal in flat]
        if not flat:
            raise PlanningError("AllOf needs one or more goals")
        for goal in flat:
            if not isinstance(goal, PoseGoal | Mapping | str):
                raise PlanningError(
                    f"AllOf takes PoseGoals, mappings of joint values and names of states, not a {type(goal).__name__}"
                )
        assign(self, goals=tuple(dict(goal) if isinstance(goal, Mapping) else goal for goal in flat))

    def __repr__(self) -> str:
        return f"AllOf({', '.join(map(repr, self.goals))})"
