"""Routes through joint space."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from cspace.errors import SpaceError
from robots.arguments import explains_arguments
from robots.trajectory.proof import Proof, proof_in_brief
from robots.values import FloatArray, Frozen, assign, numbers


@explains_arguments
class JointPath(Frozen):
    """Configurations joined by straight moves, a row for each.

    Only a planner gives a path its `proof` and `joint_names`. `searched` holds the configurations that the search
    visited, if it kept them. If a planner returns a path `as_is`, `plan` keeps to its edges and stops at its corners.

    Examples:
        >>> cspace.JointPath([[0, 0], [0.3, 0.4]]).length
        0.5
    """

    waypoints: FloatArray
    joint_names: tuple[str, ...] | None = None
    proof: Proof | None = None
    as_is: bool = False
    _searched: Callable[[], FloatArray] | None = None
    # The space that the proof is for. Only `certification`, which puts it here, looks inside.
    _proven_in: object = None

    def __init__(self, waypoints: ArrayLike, *, as_is: bool = False) -> None:
        rows = numbers(waypoints, "waypoints", SpaceError)
        if rows.ndim != 2 or not rows.size or not np.isfinite(rows).all():
            raise SpaceError("waypoints must be one or more rows of finite numbers, a row for each configuration")
        assign(self, waypoints=rows, as_is=bool(as_is))

    @property
    def length(self) -> float:
        """The sum of the edges' Euclidean lengths in joint space."""
        return float(np.linalg.norm(np.diff(self.waypoints, axis=0), axis=1).sum())

    @property
    def searched(self) -> FloatArray | None:
        return self._searched() if self._searched else None

    def __repr__(self) -> str:
        proven = proof_in_brief(self.proof)
        return f"<JointPath: {len(self.waypoints)} waypoints, length {self.length:.4g}, {proven}>"


def make_path(
    waypoints: FloatArray,
    searched: Callable[[], FloatArray] | None,
    joint_names: tuple[str, ...] | None = None,
    proof: Proof | None = None,
    proven_in: object = None,
) -> JointPath:
    """A planner's result. It takes over the array."""
    path = object.__new__(JointPath)
    waypoints.setflags(write=False)
    vars(path).update(
        waypoints=waypoints, _searched=searched, joint_names=joint_names, proof=proof, _proven_in=proven_in
    )
    return path


def search_record_of(path: JointPath) -> Callable[[], FloatArray] | None:
    """What gives `searched`, for a path that is made from this one to carry on."""
    return path._searched
