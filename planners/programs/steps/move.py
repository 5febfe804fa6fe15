"""The step that goes to a goal by any way that is free."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from planners.goals.active_joints import moving
from planners.goals.ends import Goal, as_goal
from planners.goals.pose_goal import PoseGoal
from planners.programs.free_move import free_move
from planners.programs.options import Options
from planners.programs.pick.flight import flown
from planners.programs.step import Here, Part, Step
from planners.programs.steps.tool_sequence import ToolSequence
from robots.arguments import explains_arguments
from robots.trajectory.trajectory import Trajectory
from robots.values import assign


@explains_arguments
class Move(Step):
    """A planned move to any goal of `plan`. Joints that the goal omits stay as they are.

    Every step that moves takes these keywords. `name` labels it. With `blend`, the tool may leave its path within so
    many metres of the step's end, in order not to stop. `speed` and `joints` replace the program's, and
    `max_tool_speed` and `max_tool_acceleration`, in m/s and m/s², are kept as well as the program's.

    Examples:
        >>> steps = [planners.Move(goal, name="out", blend=0.05), planners.Move(start, speed=0.5)]
        >>> [name for name, time in planners.plan_program(space, start, steps).trajectory.marks]
        ['out']
    """

    goal: Goal
    takes_moving_start = True

    def __init__(self, goal: Goal, **common: Any) -> None:
        super().__init__(**common)
        assign(self, goal=as_goal(goal))

    def motion(self, here: Here, options: Options) -> Trajectory:
        return free_move(here.space, here.q, self.goal, options)

    def parts(self, here: Here, options: Options) -> list[Part]:
        """After a pick or a place, it grows out of that one's way out."""
        if here.before and here.before.straight:
            space = moving(here.space, options.joints) if options.joints else here.space
            if part := flown(here, space, self.goal, options):
                return [replace(part, leg=replace(part.leg, radius=self.blend))]
        return super().parts(here, options)

    def planned(self, here: Here, following: Sequence[Step]) -> tuple[list[Part], int]:
        """The posture at a goal for the tool is chosen to suit the lines that start there."""
        if isinstance(self.goal, PoseGoal):
            sequence = ToolSequence(here, self, [self.goal])
            if taken := sequence.take_in(following):
                return sequence.parts(), taken
        return super().planned(here, following)

    def __repr__(self) -> str:
        return f"Move({self.goal})"
