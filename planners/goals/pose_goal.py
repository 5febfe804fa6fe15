"""Goals for the tool."""

from numpy.typing import ArrayLike

from planners.errors import PlanningError
from robots.arguments import explains_arguments
from robots.geometry.pose import Pose, as_pose
from robots.values import FloatArray, Frozen, assign, positive, unit_vector

# A path's length counts a radian of turning as this many metres.
METRES_A_RADIAN = 0.2


@explains_arguments
class PoseGoal(Frozen):
    """Where a link, by default the tool, must be in the world.

    `target` is a position, which leaves the orientation free, or a `Pose`. With a position, `direction` says which
    way the link's `axis` must point, and leaves the spin about it free: all that a five-joint arm can do.

    Args:
        target: In the world, in metres.
        direction: In the world.
        axis: In the link's own frame.
        position_tolerance: In metres.
        angle_tolerance: In radians.

    Examples:
        >>> pointing_down = planners.PoseGoal((0.5, 0, 0.2), direction=(0, 0, -1))
        >>> full_pose = planners.PoseGoal(robots.Pose((0.5, 0, 0.2), rpy=(np.pi, 0, 0)))
    """

    position: FloatArray
    pose: Pose | None
    direction: FloatArray | None
    axis: FloatArray
    link: str | None
    position_tolerance: float
    angle_tolerance: float

    def __init__(
        self,
        target: Pose | ArrayLike,
        *,
        direction: ArrayLike | None = None,
        axis: ArrayLike = (0.0, 0.0, 1.0),
        link: str | None = None,
        position_tolerance: float = 1e-4,
        angle_tolerance: float = 1e-3,
    ) -> None:
        if isinstance(target, Pose) and direction is not None:
            raise PlanningError(
                "a PoseGoal takes a Pose, or a position and a direction, but not a Pose and a direction"
            )
        if not isinstance(link, str | None):
            raise PlanningError(f"link must be a link's name, not a {type(link).__name__}")
        assign(
            self,
            position=as_pose(target).position,
            pose=target if isinstance(target, Pose) else None,
            direction=None if direction is None else unit_vector(direction, "direction"),
            axis=unit_vector(axis, "axis"),
            link=link,
            position_tolerance=positive(position_tolerance, "position_tolerance", PlanningError),
            angle_tolerance=positive(angle_tolerance, "angle_tolerance", PlanningError),
        )

    def __repr__(self) -> str:
        pointing = "" if self.direction is None else f", direction={tuple(self.direction.round(4).tolist())}"
        return f"PoseGoal({self.pose or tuple(self.position.round(6).tolist())}{pointing})"
