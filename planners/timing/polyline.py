"""Timing that follows a polyline exactly, and stops at its corners."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from cspace.path import JointPath
from planners.errors import PlanningError
from robots.errors import listed
from robots.limits import Limit, limits_by_joint
from robots.trajectory import Trajectory
from robots.values import Array

# A waypoint this close to the line between its neighbours is no corner. The kernel's allowance for rounding covers it.
_COLLINEAR = 1e-10


def trapezoid(
    waypoints: JointPath | ArrayLike,
    max_velocity: Limit,
    max_acceleration: Limit,
    *,
    joint_names: Sequence[str] | None = None,
) -> Trajectory:
    """The quickest motion along straight edges that stops at each corner. All joints start and stop together.

    A `JointPath` passes on its proof.
    """
    path = waypoints if isinstance(waypoints, JointPath) else JointPath(waypoints)
    joints = path.waypoints.shape[1]
    names = joint_names or [f"joint{number}" for number in range(1, joints + 1)]
    if len(names) != joints:
        raise PlanningError(f"the waypoints have {joints} values each, but the joints are {listed(names)}")
    corners = corners_of(path.waypoints)
    steps = np.diff(corners, axis=0)
    moving = steps.any(axis=0)
    velocity = required_limits(max_velocity, names, moving, "max_velocity")
    acceleration = required_limits(max_acceleration, names, moving, "max_acceleration")
    if not moving.any():
        return Trajectory._make(names, np.zeros(2), corners[None, :1], corners[-1], path.proof)
    # Limits on the share of each edge that is covered.
    top_rate = 1 / (np.abs(steps) / velocity).max(axis=1)
    push = 1 / (np.abs(steps) / acceleration).max(axis=1)
    rate = np.minimum(top_rate, np.sqrt(push))
    ramp = rate / push
    covered, zero = rate * ramp / 2, np.zeros_like(rate)
    durations = np.column_stack([ramp, np.where(top_rate < np.sqrt(push), 1 / rate - ramp, 0.0), ramp]).ravel()
    shares = np.array([[zero, zero, push / 2], [covered, rate, zero], [1 - covered, rate, -push / 2]]).transpose(
        2, 0, 1
    )
    coefficients = shares[..., None] * steps[:, None, None]
    coefficients[:, :, 0] += corners[:-1, None]
    times = np.append(0.0, durations.cumsum())
    lasting = np.diff(times) > 0
    pieces = coefficients.reshape(-1, 3, joints)[lasting]
    return Trajectory._make(names, times[np.append(True, lasting)], pieces, corners[-1], path.proof)


def required_limits(limit: Limit, names: Sequence[str], moving: Array, what: str) -> Array:
    given = limits_by_joint(limit, names, what, PlanningError)
    values = np.array([given.get(name, np.inf) for name in names])
    if missing := [name for name, value, moves in zip(names, values, moving, strict=True) if moves and value == np.inf]:
        raise PlanningError(
            f"there is no {what.removeprefix('max_')} limit for {listed(missing)}; pass {what}= to robots.load, "
            "or limits= with a joint_limits.yaml"
        )
    return values


def corners_of(waypoints: Array) -> Array:
    """The waypoints without repeats, and without those that lie on the way between two others."""
    points = waypoints[np.append(True, np.diff(waypoints, axis=0).any(axis=1))]
    keep = np.zeros(len(points), np.bool_)
    keep[[0, -1]] = True
    steps = np.diff(points, axis=0)
    sizes = np.abs(steps).max(axis=1)
    directions = steps / sizes[:, None]
    turn = np.abs(np.diff(directions, axis=0)).max(axis=1)
    keep[1:-1] = (turn * np.minimum(sizes[1:], sizes[:-1]) > _COLLINEAR) | (turn > 1e-3)
    # Many slight turns can add up, so each run that was dropped is held against its own chord.
    kept = np.flatnonzero(keep)
    for first, last in zip(kept[:-1][np.diff(kept) > 1], kept[1:][np.diff(kept) > 1], strict=True):
        chord, offsets = points[last] - points[first], points[first:last] - points[first]
        lead = np.abs(chord).argmax()
        if not chord[lead] or np.abs(offsets - offsets[:, [lead]] / chord[lead] * chord).max() > _COLLINEAR:
            keep[first:last] = True
    return points[keep]
