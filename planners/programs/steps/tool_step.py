"""What the steps have in common that say where the tool goes on its way."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self, cast

from cspace.space import Space
from planners.cartesian.routes import SAG
from planners.cartesian.tool_path import CartesianPath, uniform_path
from planners.errors import PlanningError
from planners.goals.all_of import AllOf
from planners.goals.arguments import checked_size
from planners.goals.pose_goal import ANYWHERE, PoseGoal
from planners.inverse_kinematics.refusals import poses_of
from planners.inverse_kinematics.targets import GoalTable, Poses
from planners.programs.options import Options
from planners.programs.step import Here, Step
from planners.timing.pace import Pace
from robots.geometry.pose import Pose
from robots.trajectory.segments import Kind, Segment
from robots.values import assign, snapshot


class ToolStep(Step):
    """`ToolSequence` plans those that follow each other as one path."""

    kind: ClassVar[Kind]
    # Whether it has a first pose of its own, or begins wherever the tool is.
    has_first_pose: ClassVar[bool] = False
    poses: Poses
    tool_speed: float | None
    deviation: float
    angle_deviation: float | None

    def __init__(
        self, poses: Poses, tool_speed: float | None, deviation: float, angle_deviation: float | None, **common: Any
    ) -> None:
        super().__init__(**common)
        for pose in poses if isinstance(poses, list) else ():
            if isinstance(pose, AllOf) or getattr(pose, "position_tolerance", 0.0) >= ANYWHERE:
                leading_goal(cast(PoseGoal, pose))
        assign(
            self,
            poses=snapshot(poses),
            tool_speed=None if tool_speed is None else checked_size(tool_speed, "tool_speed"),
            deviation=checked_size(deviation, "deviation"),
            angle_deviation=None if angle_deviation is None else checked_size(angle_deviation, "angle_deviation"),
        )

    def path(self, before: GoalTable, own: GoalTable, pace: Pace) -> CartesianPath:
        """From the pose `before`, through its `own`. A blend's chords get some of the deviation."""
        return self.through(before.followed_by(own), self.deviation * (1 - 2 * SAG), pace)

    def placed(self, space: Space) -> Self:
        """With whatever it has besides its poses in the frame that those are read into."""
        return self

    def through(self, table: GoalTable, deviation: float, pace: Pace) -> CartesianPath:
        return uniform_path(table, deviation, self.angle_deviation, self.tool_speed or math.inf, pace)

    def options_at(self, here: Here) -> Options:
        options = super().options_at(here)
        if self.tool_speed and self.tool_speed > (cap := options.pace.max_tool_speed or math.inf):
            raise PlanningError(f"its tool_speed of {self.tool_speed:g} m/s is over the max_tool_speed of {cap:g}")
        return options

    def segment(self, start: float, end: float, options: Options) -> Segment:
        segment = options.pace.segment(self.kind, start, end, options.joints)
        return segment._replace(
            tool_speed=self.tool_speed, deviation=self.deviation, angle_deviation=self.angle_deviation
        )

    def where(self, path: CartesianPath, s: float) -> tuple[str, int | None]:
        """What to say of a failure `s` along its own path, and the index of the pose at fault, if it has several."""
        return f"the {self.kind} stops {s / max(path.length, 1e-300):.0%} of the way", None


def one_goal(step: Step, goal: Pose | PoseGoal | AllOf) -> Sequence[PoseGoal | AllOf]:
    if not isinstance(goal, Pose | PoseGoal | AllOf):
        raise PlanningError(
            f"the goal of a {type(step).__name__} must be a Pose, PoseGoal or AllOf, not a {type(goal).__name__}"
        )
    return [PoseGoal(goal) if isinstance(goal, Pose) else goal]


def leading_goal(goal: PoseGoal | AllOf) -> PoseGoal:
    """The one whose way is followed."""
    for pose in poses_of(goal):
        if pose.position_tolerance < ANYWHERE:
            return pose
    raise PlanningError(f"a path needs a position to go through, and {goal} has none")
