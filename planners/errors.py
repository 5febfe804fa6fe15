"""Why a plan could not be made."""

from robots.errors import Cause, MotionError
from robots.values import FloatArray


class PlanningError(MotionError):
    """A motion cannot be planned as asked. `configuration` is the pose at fault, where there is one.

    From `follow_poses`, `pose_index` is the pose of the path that it stops at. From `plan_program`, `step` is the
    number of the step; and `phase` is the motion of a pick, such as "lift".

    Examples:
        >>> planners.plan(plane, [1, 0], [0, 0])
        Traceback (most recent call last):
        planners.errors.PlanningError: the goal is in collision: 'link2' touches 'post'
    """

    pose_index: int | None = None
    step: int | None = None
    phase: str | None = None

    def __init__(
        self, message: str, configuration: FloatArray | None = None, *, cause: Cause | MotionError | None = None
    ) -> None:
        super().__init__(message, cause=cause)
        self.configuration = configuration


class NoRouteError(PlanningError):
    """The search ended, and there is no route of the kind that it looks for.

    Examples:
        >>> walled = cspace.Space(two_links, {"post": cspace.Sphere(0.03, at=(0.2, 0, 0))})
        >>> planners.astar(walled.rasterize(None, 0.1), [1, 0], [-1, 0])
        Traceback (most recent call last):
        planners.errors.NoRouteError: ...'post'...
    """

    kind = "no route"


class PlanningTimeoutError(PlanningError, TimeoutError):
    """The time ran out. A route may still exist.

    Examples:
        >>> walled = cspace.Space(two_links, {"post": cspace.Sphere(0.03, at=(0.2, 0, 0))})
        >>> planners.plan(walled, [1, 0], [-1, 0], timeout=0.05)
        Traceback (most recent call last):
        planners.errors.PlanningTimeoutError: the timeout of 0.05 s has passed, and no route was found...
    """

    kind = "timeout"


class UnreachableError(PlanningError):
    """No joint values meet a goal for the tool. `configuration` is the nearest miss.

    Examples:
        >>> planners.ik(two_links, planners.PoseGoal((0.6, 0, 0)))
        Traceback (most recent call last):
        planners.errors.UnreachableError: PoseGoal((0.6, 0.0, 0.0)) is out of reach by 50.0 mm
    """

    kind = "out of reach"


class RejectedMotionError(PlanningError):
    """A planner's final answer has failed its proof, which points to a fault in that planner."""


def prefixed(context: str, error: PlanningError) -> PlanningError:
    """The same error, with a message that first says which part of a larger job failed."""
    longer = type(error)(f"{context}: {error}", error.configuration, cause=error)
    vars(longer).update(vars(error))
    return longer
