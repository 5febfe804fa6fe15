"""Why a plan could not be made."""

from collections.abc import Callable
from typing import Any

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


class _Explained:
    """An attribute that an error may not have worked out yet. Once the error has its own, that is read instead."""

    def __init__(self, default: str | None = None) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, error: "UnreachableError | None", owner: type) -> Any:
        return self._default if error is None else vars(error._explained()).get(self._name, self._default)


class UnreachableError(PlanningError):
    """No joint values meet a goal for the tool. `configuration` is the nearest miss.

    The message and the attributes are worked out when they are first read, so an error that is only caught is cheap.

    Examples:
        >>> planners.ik(two_links, planners.PoseGoal((0.6, 0, 0)))
        Traceback (most recent call last):
        planners.errors.UnreachableError: PoseGoal((0.6, 0.0, 0.0)) is out of reach by 50.0 mm; it is proven...
    """

    kind: Any = _Explained("out of reach")
    joint: Any = _Explained()
    link: Any = _Explained()
    obstacle: Any = _Explained()
    value: Any = _Explained()
    limit: Any = _Explained()
    configuration: Any = _Explained()

    def _explained(self) -> "UnreachableError":
        if explain := vars(self).get("_explain"):
            full = explain()
            BaseException.__init__(self, *full.args)
            vars(self).update(vars(full) | vars(self))
            vars(self).pop("_explain", None)
        return self

    @property
    def args(self) -> tuple[Any, ...]:
        return super(UnreachableError, self._explained()).args

    @args.setter
    def args(self, args: tuple[Any, ...]) -> None:
        BaseException.__init__(self._explained(), *args)

    def __str__(self) -> str:
        return BaseException.__str__(self._explained())

    def __repr__(self) -> str:
        return BaseException.__repr__(self._explained())

    def __reduce__(self) -> Any:
        # The explanation is sent in place of the space that it would be worked out from.
        return BaseException.__reduce__(self._explained())


def explained_when_read(explain: Callable[[], UnreachableError], kind: str | None = None) -> UnreachableError:
    """An error that becomes the one from `explain` when it is read. Its `kind` may be known already."""
    error = UnreachableError.__new__(UnreachableError)
    vars(error).update({"_explain": explain, "kind": kind} if kind else {"_explain": explain})
    return error


class RejectedMotionError(PlanningError):
    """A planner's final answer has failed its proof, which points to a fault in that planner."""


def prefixed(context: str, error: PlanningError) -> PlanningError:
    """The same error, with a message that first says which part of a larger job failed."""
    longer = type(error)(f"{context}: {error}", error.configuration, cause=error)
    vars(longer).update(vars(error))
    return longer
