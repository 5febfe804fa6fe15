"""The step that goes to a goal by any way that is free."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from planners.goals.active_joints import moving
from planners.goals.all_of import AllOf
from planners.goals.deadline import unless_refused
from planners.goals.ends import Goal, as_goal, each_goal
from planners.goals.pose_goal import ANYWHERE, PoseGoal
from planners.inverse_kinematics.goal_sets import is_one_configuration
from planners.programs.choosing.offers import Candidates, Offer
from planners.programs.choosing.postures import goals_offer, preferred_posture
from planners.programs.free_move import free_move
from planners.programs.options import Options
from planners.programs.pick.flight import flown
from planners.programs.step import Here, Part, Step
from planners.programs.steps.tool_sequence import ToolSequence
from planners.programs.steps.tool_step import ToolStep
from planners.search.rrt_connect import on_trial
from robots.arguments import explains_arguments
from robots.model.robot import joint_space_of
from robots.trajectory.trajectory import Trajectory
from robots.values import assign, snapshot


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
        assign(self, goal=as_goal(snapshot(goal)))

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
        if self._has_position:
            sequence = ToolSequence(here, self, [cast(PoseGoal, self.goal)])
            if taken := sequence.take_in(following):
                return sequence.parts(), taken
        if self.preferred and self.has_choice:
            goal = self.preferred.choice
            if isinstance(goal, PoseGoal | AllOf):
                goal = preferred_posture(self.space_at(here), here.q, goal, self.preferred)
            if goal is not None:
                with unless_refused(), on_trial():
                    return Step.planned(self.changed(goal=goal), here, following)
        return super().planned(here, following)

    @property
    def _has_position(self) -> bool:
        return isinstance(self.goal, PoseGoal) and self.goal.position_tolerance < ANYWHERE

    @property
    def has_choice(self) -> bool:
        return isinstance(self.goal, PoseGoal | AllOf) or (
            not is_one_configuration(self.goal) and isinstance(self.goal, list | tuple | np.ndarray)
        )

    def offer(self, here: Here, following: Sequence[Step], before: Offer) -> tuple[Offer, int]:
        if self._has_position and isinstance(next((one for one in following if not one.is_passive), None), ToolStep):
            sequence = ToolSequence(here, self, [cast(PoseGoal, self.goal)])
            if taken := sequence.take_in(following):
                return sequence.offer(before), taken
        offer = goals_offer(self.space_at(here), here.q, each_goal(self.goal), self.options_at(here), self.number)
        if self.has_choice or offer.moved[before.moved].all():
            return replace(offer, after=here.space), 0
        if (offer.moved & joint_space_of(here.space.robot).active).any() and not offer.moved[before.moved].any():
            return replace(offer, after=here.space), 0

        def setting_joints(candidates: Candidates) -> Candidates:
            ends = np.where(offer.moved, offer.candidates.ends[0], candidates.ends)
            return candidates.carried_to(here.space.robot, ends).judged_in(here.space)

        # What it leaves as they are depends on the choice before it.
        return before.then(setting_joints), 0

    def __repr__(self) -> str:
        return f"Move({self.goal})"
