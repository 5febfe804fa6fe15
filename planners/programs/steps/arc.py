"""The step in which the tool goes round a circle."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cspace.space import Space
from planners.cartesian.frames import between, turns_between
from planners.cartesian.routes import MAX_CHORDS, SAG
from planners.cartesian.tool_path import CartesianPath, require_in_range
from planners.errors import PlanningError
from planners.goals.all_of import AllOf
from planners.goals.framing import resolved
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.targets import GoalTable, Targets
from planners.programs.choosing.offers import Offer
from planners.programs.step import Here, Part, Step
from planners.programs.steps.tool_sequence import ToolSequence, offer_from_here
from planners.programs.steps.tool_step import ToolStep, leading_goal, one_goal
from planners.timing.pace import Pace
from robots.arguments import explains_arguments
from robots.geometry.pose import Pose, as_pose
from robots.values import FloatArray, assign

# Three points are in line if the sine of the angle between them is below this.
_IN_LINE = 1e-6


@explains_arguments
class Arc(ToolStep):
    """Like a `Line`, on the circle through the position of `via`. The orientation turns evenly, the short way round.

    `via` is in the goal's frame.

    Examples:
        >>> x, y, z = (here := arm.fk(start)).position
        >>> arc = planners.Arc((x + 0.05, y + 0.05, z), robots.Pose((0.1, 0, 0)) @ here, tool_speed=0.05)
        >>> round(planners.plan_program(space, start, [arc]).trajectory.duration)
        3
    """

    kind = "arc"
    goal: PoseGoal | AllOf
    via: FloatArray

    def __init__(
        self,
        via: Pose | PoseGoal | ArrayLike,
        goal: Pose | PoseGoal | AllOf,
        *,
        tool_speed: float | None = None,
        deviation: float = 0.001,
        angle_deviation: float | None = None,
        **common: Any,
    ) -> None:
        super().__init__(poses := one_goal(self, goal), tool_speed, deviation, angle_deviation, **common)
        if isinstance(via, PoseGoal) and via.frame not in (None, leading_goal(poses[0]).frame):
            raise PlanningError(f"an Arc's via must be in the frame of its goal, not in {via.frame!r}")
        assign(self, goal=poses[0], via=(via if isinstance(via, PoseGoal) else as_pose(via)).position)

    def planned(self, here: Here, following: Sequence[Step]) -> tuple[list[Part], int]:
        taken = (sequence := ToolSequence(here, self)).take_in(following)
        return sequence.parts(), taken

    def placed(self, space: Space) -> Self:
        if (goal := leading_goal(self.goal)).frame is None:
            return self
        return self.changed(via=resolved(PoseGoal(self.via, link=goal.link, frame=goal.frame), space).position)

    def path(self, before: GoalTable, own: GoalTable, pace: Pace) -> CartesianPath:
        points = self._points(before.targets.frames[0, :, 3], own.targets.frames[0, :, 3])
        others = tuple(_evenly(*ends, len(points)) for ends in zip(before.others, own.others, strict=True))
        table = _evenly(before, own, len(points))
        table.targets.frames[..., 3] = points
        return super().path(before, replace(table, others=others), pace)

    def _points(self, start: FloatArray, end: FloatArray) -> FloatArray:
        """Evenly spaced positions, the last of which is the goal's."""
        require_in_range(np.array([start, self.via, end]))
        to_via, to_goal = self.via - start, end - start
        normal = np.cross(to_via, to_goal)
        area = float(np.linalg.norm(normal))
        sides = np.linalg.norm([to_via, to_goal, to_goal - to_via], axis=1)
        if area <= _IN_LINE * sides[0] * sides[1] or sides.min() < self.deviation:
            raise PlanningError(
                "an Arc's start, via and goal must be apart, and not in line; make a whole circle of two arcs"
            )
        to_centre = np.cross(sides[0] ** 2 * to_goal - sides[1] ** 2 * to_via, normal) / (2 * area**2)
        sideways = np.cross(to_centre, normal / area)
        sweep = math.atan2((to_goal - to_centre) @ sideways, (to_centre - to_goal) @ to_centre) % math.tau
        chord_angle = math.sqrt(8 * SAG * self.deviation / float(np.linalg.norm(to_centre)))
        angles = np.linspace(0, sweep, min(math.ceil(sweep / min(chord_angle, 0.1)), MAX_CHORDS) + 1)[1:-1, None]
        return np.vstack([start + (1 - np.cos(angles)) * to_centre + np.sin(angles) * sideways, end])

    def offer(self, here: Here, following: Sequence[Step], before: Offer) -> tuple[Offer, int]:
        return offer_from_here(self, here, following, before)

    def __repr__(self) -> str:
        return f"Arc({tuple(self.via.round(6).tolist())}, {self.goal})"


def _evenly(before: GoalTable, own: GoalTable, count: int) -> GoalTable:
    """So many poses from one to the other, the last of which is `own`."""
    turn, each = turns_between(before.targets, own.targets, own.axis), np.zeros(count, int)
    frames = between(before.targets.frames, own.targets.frames[..., 3], turn, np.arange(1, count + 1) / count)
    frames[-1] = own.targets.frames[0]
    modes = np.append(np.minimum(before.targets.modes, own.targets.modes)[each[1:]], own.targets.modes)
    return GoalTable(Targets(frames, modes), own.tolerances[each], own.link, own.axis)
