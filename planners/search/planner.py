"""What `plan` asks of a planner."""

from __future__ import annotations

from typing import Protocol

from cspace.path import JointPath
from cspace.space import Space
from robots.values import FloatArray


class Planner(Protocol):
    """Finds a path from `start` to any row of `goals`. It need not prove or shorten it.

    It leaves a gripper as it is, and raises `NoRouteError` or `PlanningTimeoutError` if it finds none.

    Examples:
        >>> def bend_first(space, start, goals, *, seed, timeout):
        ...     return cspace.JointPath([start, [start[0], 2], [goals[0, 0], 2], goals[0]])
        >>> planners.plan(plane, [1, 0], [-1, 0], planner=bend_first).proof.margin
        0.005
    """

    # In the library: move only `joint_space_of(space.robot).active`, and ask `cspace.space.validator_of(space)`, whose
    # `first_block_on(waypoints)` is None if they are free.

    def __call__(
        self, space: Space, start: FloatArray, goals: FloatArray, /, *, seed: int, timeout: float
    ) -> JointPath: ...
