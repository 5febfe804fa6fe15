"""The step in which the tool goes straight."""

from collections.abc import Sequence
from typing import Any

from cspace.constraints.poses import grasps_in
from cspace.space import Space, validator_of
from planners.cartesian.lines import for_link, read_line_start, straight_line
from planners.goals.active_joints import moving
from planners.goals.all_of import AllOf
from planners.goals.framing import resolved
from planners.goals.pose_goal import PoseGoal
from planners.programs.choosing.offers import Offer
from planners.programs.options import Options
from planners.programs.step import Here, Part, Step
from planners.programs.steps.tool_sequence import ToolSequence, offer_from_here
from planners.programs.steps.tool_step import ToolStep, one_goal
from planners.smoothing.corner_blending import Leg
from robots.arguments import explains_arguments
from robots.geometry.pose import Pose
from robots.trajectory.editing import with_segments
from robots.trajectory.trajectory import Trajectory
from robots.values import assign


@explains_arguments
class Line(ToolStep):
    """The tool goes straight to a goal, and what that asks of the orientation turns evenly on the way.

    `tool_speed`, `deviation` and `angle_deviation` are as for `ToolPath`, and the other keywords as for `Move`.

    Examples:
        >>> line = planners.Line(robots.Pose((0.1, 0, 0)) @ arm.fk(start), tool_speed=0.05)
        >>> round(planners.plan_program(space, start, [line]).trajectory.duration)
        2
    """

    kind = "line"
    goal: PoseGoal | AllOf

    def __init__(
        self,
        goal: Pose | PoseGoal | AllOf,
        *,
        tool_speed: float | None = None,
        deviation: float = 0.001,
        angle_deviation: float | None = None,
        **common: Any,
    ) -> None:
        super().__init__(poses := one_goal(self, goal), tool_speed, deviation, angle_deviation, **common)
        assign(self, goal=poses[0])

    def planned(self, here: Here, following: Sequence[Step]) -> tuple[list[Part], int]:
        has_others = isinstance(self.goal, AllOf) or grasps_in(validator_of(here.space).held)
        if (is_general := self.tool_speed or self.angle_deviation or has_others) or following:
            sequence = ToolSequence(here, self)
            if (taken := sequence.take_in(following)) or is_general:
                return sequence.parts(), taken
        return super().planned(here, following)

    def parts(self, here: Here, options: Options) -> list[Part]:
        link = resolved(self.goal, _space_of(here, options)).link
        return [Part(Leg(self.motion(here, options), self.blend, options.pace, link=link), here.space)]

    def motion(self, here: Here, options: Options) -> Trajectory:
        """By itself, a short line has a closed form."""
        goal = resolved(self.goal, space := _space_of(here, options))
        space = for_link(space, goal.link)
        start = read_line_start(space, here.q)
        line = straight_line(space, start, goal, self.deviation, options.pace, options.deadline, options.seed)
        return with_segments(line, (self.segment(0.0, line.duration, options),) if line.duration else ())

    def offer(self, here: Here, following: Sequence[Step], before: Offer) -> tuple[Offer, int]:
        return offer_from_here(self, here, following, before)

    def __repr__(self) -> str:
        return f"Line({self.goal})"


def _space_of(here: Here, options: Options) -> Space:
    return moving(here.space, options.joints) if options.joints else here.space
