"""What a space answers about poses and straight moves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from cspace.collision.distances import Distance, Distances
from cspace.errors import SpaceError
from cspace.scene import Scene, require_still
from cspace.validation.validator import Contact, MotionValidator
from robots.arguments import explains_arguments
from robots.errors import unknown
from robots.model.configuration import LIMIT_ROUNDING, Configuration, as_configuration, as_configurations
from robots.model.robot import Robot
from robots.values import BoolArray, FloatArray, Frozen, positive


@explains_arguments
class SpaceQueries(Frozen):
    """The base of `Space`, which makes and edits spaces."""

    robot: Robot
    scene: Scene
    _validator: MotionValidator

    @overload
    def is_free(self, q: Sequence[float] | Mapping[str, float] | str) -> bool: ...

    @overload
    def is_free(self, q: Sequence[Sequence[float]]) -> BoolArray: ...

    @overload
    def is_free(self, q: ArrayLike) -> Any: ...

    def is_free(self, q: Configuration) -> Any:
        """Whether a configuration is clear and within the limits; for a stack of them, an array of answers."""
        values = as_configurations(self.robot, q, error=SpaceError)
        free = self._validator.are_free(np.atleast_2d(values))
        return free if values.ndim == 2 else bool(free[0])

    @overload
    def is_motion_free(
        self, a: Sequence[float] | Mapping[str, float] | str, b: Sequence[float] | Mapping[str, float] | str
    ) -> bool: ...

    @overload
    def is_motion_free(self, a: Configuration, b: Configuration) -> Any: ...

    def is_motion_free(self, a: Configuration, b: Configuration) -> Any:
        """Whether every point of the straight move in joint space is free. It never wraps a continuous joint.

        Either end may be a stack, which gives an array of answers. A start may be a hair past a limit, as a measured
        pose can be, but the move may go no further out.
        """
        require_still(self.scene)
        robot = self.robot
        start = as_configurations(robot, a, "the motion's start", SpaceError)
        if isinstance(b, Mapping | str) and start.ndim == 1:
            b = as_configuration(robot, b, "the motion's end", SpaceError, start)
        end = as_configurations(robot, b, "the motion's end", SpaceError)
        if start.ndim == end.ndim == 2 and len(start) != len(end):
            raise SpaceError(
                f"there are {len(start)} starts and {len(end)} ends; give as many of each, or one of either"
            )
        starts, ends = np.broadcast_arrays(*np.atleast_2d(start, end))
        beyond = np.maximum(np.minimum(robot.lower, starts) - ends, ends - np.maximum(robot.upper, starts))
        free = (beyond <= LIMIT_ROUNDING).all(axis=1) & self._validator.are_edges_free(starts, ends)
        return free if 2 in (start.ndim, end.ndim) else bool(free[0])

    @overload
    def distances(self, q: Sequence[float] | Mapping[str, float] | str, within: float = 0.1) -> list[Distance]: ...

    @overload
    def distances(self, q: Sequence[Sequence[float]], within: float = 0.1) -> Distances: ...

    @overload
    def distances(self, q: ArrayLike, within: float = 0.1) -> Any: ...

    def distances(self, q: Configuration, within: float = 0.1) -> Any:
        """Each checked pair that is nearer than `within` metres, nearest first. Margins play no part.

        Each has a `link`, an `other`, their signed `distance`, their witness `point` and `other_point` in the world,
        and the distance's `gradient` by joint. Below zero, the distance is the length of a shift that parts the two:
        the shortest if both are convex, and otherwise the shortest that a local search finds.

        A stack gives a sequence of those lists. It also has the last four as arrays, with a row for each configuration
        and a column for each of its `pairs`.
        """
        reach = within if within == np.inf else positive(within, "within", SpaceError)
        values = as_configurations(self.robot, q, error=SpaceError)
        found = self._validator.distances(np.atleast_2d(values), float(reach), with_depths=True)
        return found if values.ndim == 2 else found[0]

    def contacts(self, q: Configuration) -> list[Contact]:
        """The pairs that are within their margin, nearest first."""
        pose = as_configuration(self.robot, q, error=SpaceError)
        return (
            []
            if self._validator.are_free(pose[None])[0]
            else [contact for _, contact in self._validator.contacts(pose)]
        )

    @overload
    def clearance(self, q: Sequence[float] | Mapping[str, float] | str, to: str | None = None) -> float: ...

    @overload
    def clearance(self, q: Sequence[Sequence[float]], to: str | None = None) -> FloatArray: ...

    @overload
    def clearance(self, q: ArrayLike, to: str | None = None) -> Any: ...

    def clearance(self, q: Configuration, to: str | None = None) -> Any:
        """The distance in metres to the scene, for one configuration or a stack. Margins play no part.

        It is zero if anything touches, the robot's own links included, and infinite in an empty scene. With `to`, it
        is the distance to that obstacle alone. It errs only towards too little.
        """
        values = as_configurations(self.robot, q, error=SpaceError)
        rows, checker = np.atleast_2d(values), self._validator.checker
        if to is not None and to not in self.scene:
            raise SpaceError(unknown("obstacle", to, self.scene))
        checks = checker.against(to)
        distances = checker.distances(rows, checks, np.zeros(len(checks), int)).min(axis=0, initial=np.inf)
        if to is None:
            distances[checker.touches(rows, checker.self_checks)] = 0.0
        return distances if values.ndim == 2 else float(distances[0])
