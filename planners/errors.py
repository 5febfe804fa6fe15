"""Why a plan could not be made."""

from robots.errors import MotionError
from robots.values import Array


class PlanningError(MotionError):
    """A motion cannot be planned as asked. `configuration` is the pose at fault, where there is one."""

    def __init__(self, message: str, configuration: Array | None = None) -> None:
        super().__init__(message)
        self.configuration = configuration


class NoRouteError(PlanningError):
    """The search ended, and there is no route of the kind that it looks for."""


class PlanningTimeoutError(PlanningError, TimeoutError):
    """The time ran out. A route may still exist."""


class UnreachableError(PlanningError):
    """No joint values meet a goal for the tool. `configuration` is the nearest miss."""
