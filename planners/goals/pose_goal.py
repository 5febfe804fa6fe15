"""Goals for the tool."""

from typing import Any

from numpy.typing import ArrayLike

from planners.errors import PlanningError
from robots.arguments import explains_arguments
from robots.geometry.pose import Pose, as_pose
from robots.model.kinematics import Between
from robots.values import FloatArray, Frozen, assign, positive, unit_vector

# A path's length counts a radian of turning as this many metres.
METRES_A_RADIAN = 0.2
# The position tolerance of a goal that has no position, in metres.
ANYWHERE = 1e6


@explains_arguments
class PoseGoal(Frozen):
    """Where a link, by default the tool, must be: in the world, or in another `frame`.

    `target` is a position, which leaves the orientation free, or a `Pose`. With a position, `direction` says which
    way the link's `axis` must point, and leaves the spin about it free: all that a five-joint arm can do. A `direction`
    alone leaves the position free.

    Args:
        target: In the frame, in metres.
        direction: In the frame.
        axis: In the link's own frame.
        link: The name of a link, held object or obstacle; or a `Pose` that is fixed in the world.
        frame: Any of the same. All the joints between the two may move.
        position_tolerance: In metres.
        angle_tolerance: In radians.

    Examples:
        >>> pointing_down = planners.PoseGoal((0.5, 0, 0.2), direction=(0, 0, -1))
        >>> full_pose = planners.PoseGoal(robots.Pose((0.5, 0, 0.2), rpy=(np.pi, 0, 0)))
        >>> over_the_table = planners.PoseGoal((0.5, 0, 0.2), frame="table")
    """

    position: FloatArray
    pose: Pose | None
    direction: FloatArray | None
    axis: FloatArray
    # What the user gave; or, once `framing.resolved` has looked that up, None or a `Tracked`.
    link: Any
    frame: str | Pose | None = None
    position_tolerance: float
    angle_tolerance: float

    def __init__(
        self,
        target: Pose | ArrayLike | None = None,
        *,
        direction: ArrayLike | None = None,
        axis: ArrayLike = (0.0, 0.0, 1.0),
        link: str | Pose | None = None,
        frame: str | Pose | None = None,
        position_tolerance: float = 1e-4,
        angle_tolerance: float = 1e-3,
    ) -> None:
        if isinstance(target, Pose) and direction is not None:
            raise PlanningError(
                "a PoseGoal takes a Pose, or a position and a direction, but not a Pose and a direction"
            )
        if target is None and direction is None:
            raise PlanningError("a PoseGoal needs a Pose, a position or a direction")
        for what, given in (("link", link), ("frame", frame)):
            if isinstance(given, Pose):
                as_pose(given)
            elif not (given is None or isinstance(given, str | Between)):
                raise PlanningError(
                    f"{what} must be a link's name, an object's name or a Pose, not a {type(given).__name__}"
                )
        position_tolerance = positive(position_tolerance, "position_tolerance", PlanningError)
        assign(
            self,
            position=as_pose(target).position,
            pose=target if isinstance(target, Pose) else None,
            direction=None if direction is None else unit_vector(direction, "direction"),
            axis=unit_vector(axis, "axis"),
            link=link,
            frame=frame,
            position_tolerance=ANYWHERE if target is None else position_tolerance,
            angle_tolerance=positive(angle_tolerance, "angle_tolerance", PlanningError),
        )

    def __repr__(self) -> str:
        pointing = "" if self.direction is None else f", direction={tuple(self.direction.round(4).tolist())}"
        target = self.pose or (tuple(self.position.round(6).tolist()) if self.position_tolerance < ANYWHERE else None)
        frame = "" if self.frame is None else f", frame={self.frame!r}"
        return f"PoseGoal({target}{pointing}{f', for {self.link}' if isinstance(self.link, Between) else frame})"
