"""The step in which the tool follows a list of poses."""

from collections.abc import Iterable, Sequence
from typing import Any

from planners.cartesian.denoising import denoised
from planners.cartesian.tool_path import CartesianPath
from planners.errors import PlanningError
from planners.inverse_kinematics.targets import GoalTable, Poses, read_poses
from planners.programs.choosing.offers import Offer
from planners.programs.step import Here, Part, Step
from planners.programs.steps.tool_sequence import ToolSequence
from planners.programs.steps.tool_step import ToolStep
from planners.timing.pace import Pace
from robots.arguments import explains_arguments
from robots.geometry.pose import Pose

MAX_POSES = 100_000


@explains_arguments
class ToolPath(ToolStep):
    """The tool goes through the poses in turn, with no joint jumping. Its other keywords are as for `Move`.

    A tool that is elsewhere goes to the first pose first: straight from within 5 cm and 0.2 rad, or else by a planned
    move. The posture, redundant joints, rotation about the tool's axis and whole turns are chosen for the whole path.

    Args:
        poses: `Pose`s or `PoseGoal`s, or a stack from `Robot.fk`. A goal with only a direction leaves the spin free.
        tool_speed: In m/s, to be kept within 1% except around stops. By default it goes as fast as the limits allow.
        deviation: How far the tool may be from the straight segments between the poses, in metres.
        angle_deviation: The same for its orientation, in radians. By default it is 0.01 for each millimetre.

    Examples:
        >>> seam = [planners.PoseGoal((0.5, y, 0.1), direction=(0, 0, -1)) for y in (-0.1, 0, 0.1)]
        >>> program = planners.plan_program(space, start, [seam[0], planners.ToolPath(seam, tool_speed=0.02)])
        >>> round(program.steps[1].end_time - program.steps[1].start_time)
        10
    """

    kind = "path"
    has_first_pose = True
    # Whether the arm has no start, and so begins in whichever posture suits.
    begins_anywhere = False

    def __init__(
        self,
        poses: Poses,
        *,
        tool_speed: float | None = None,
        deviation: float = 0.001,
        angle_deviation: float | None = None,
        **common: Any,
    ) -> None:
        kept = list(poses) if isinstance(poses, Iterable) and not isinstance(poses, Pose) else poses
        count = _count(kept)
        if not 1 <= count <= MAX_POSES:
            raise PlanningError(f"a path needs from 1 to {MAX_POSES:,} poses, and this has {count:,}")
        super().__init__(kept, tool_speed, deviation, angle_deviation, **common)

    def planned(self, here: Here, following: Sequence[Step]) -> tuple[list[Part], int]:
        taken = (sequence := ToolSequence(here, self, begins_anywhere=self.begins_anywhere)).take_in(following)
        return sequence.parts(), taken

    @property
    def has_choice(self) -> bool:
        return True

    def offer(self, here: Here, following: Sequence[Step], before: Offer) -> tuple[Offer, int]:
        taken = (sequence := ToolSequence(here, self, is_far=before.is_anywhere)).take_in(following)
        return sequence.offer(before), taken

    def path(self, before: GoalTable, own: GoalTable, pace: Pace) -> CartesianPath:
        return denoised(self.through(own if len(own.tolerances) > 1 else own.followed_by(own), self.deviation, pace))

    def where(self, path: CartesianPath, s: float) -> tuple[str, int | None]:
        number = path.pose_nearest(s)
        return f"the path fails at pose {number}, counting from 0", number

    def __repr__(self) -> str:
        return f"ToolPath(<{_count(self.poses)} poses>)"


def _count(poses: Poses) -> int:
    return len(poses) if isinstance(poses, list) else len(read_poses(poses, "").tolerances)
