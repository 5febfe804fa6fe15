"""Why a plan could not be made."""

from robots.errors import Cause, MotionError
from robots.values import FloatArray


class PlanningError(MotionError):
    """A motion cannot be planned as asked. `configuration` is the pose at fault, where there is one.

    From `follow_poses`, `pose_index` is the pose of the path that it stops at.
    """

    pose_index: int | None = None

    def __init__(
        self, message: str, configuration: FloatArray | None = None, *, cause: Cause | MotionError | None = None
    ) -> None:
        super().__init__(message, cause=cause)
        self.configuration = configuration


class NoRouteError(PlanningError):
    """The search ended, and there is no route of the kind that it looks for."""

    kind = "no route"


class PlanningTimeoutError(PlanningError, TimeoutError):
    """The time ran out. A route may still exist."""

    kind = "timeout"


class UnreachableError(PlanningError):
    """No joint values meet a goal for the tool. `configuration` is the nearest miss."""

    kind = "out of reach"


class RejectedMotionError(PlanningError):
    """A planner's final answer has failed its proof, which points to a fault in that planner."""


def prefixed(context: str, error: PlanningError) -> PlanningError:
    """The same error, with a message that first says which part of a larger job failed."""
    return type(error)(f"{context}: {error}", error.configuration, cause=error)
