"""Durations by Ruckig and toppra."""

from collections.abc import Callable
from typing import Any

import numpy as np

from robots.values import FloatArray

# Inverse dynamics, and the limits on effort.
Efforts = tuple[Callable[[FloatArray, FloatArray, FloatArray], FloatArray], FloatArray]


def ruckig_duration(start: FloatArray, goal: FloatArray, limits: FloatArray) -> float:
    import ruckig

    request, result = ruckig.InputParameter(len(start)), ruckig.Trajectory(len(start))
    request.current_position, request.target_position = start.tolist(), goal.tolist()
    request.max_velocity, request.max_acceleration, request.max_jerk = limits.tolist()
    ruckig.Ruckig(len(start)).calculate(request, result)
    return float(result.duration)


def toppra_trajectory(
    waypoints: FloatArray,
    velocity: FloatArray,
    acceleration: FloatArray,
    gridpoints: int | None = None,
    efforts: Efforts | None = None,
) -> Any:
    """On a cubic spline through the waypoints, by their distance along the path. None if toppra fails."""
    import toppra

    along = np.append(0.0, np.linalg.norm(np.diff(waypoints, axis=0), axis=1).cumsum())
    distinct = np.append(True, np.diff(along) > 1e-9)
    path = toppra.SplineInterpolator(along[distinct] / along[-1], waypoints[distinct])
    constraints = [
        toppra.constraint.JointVelocityConstraint(np.array(velocity)),
        toppra.constraint.JointAccelerationConstraint(np.array(acceleration)),
    ]
    if efforts:
        ranges = np.outer(efforts[1], (-1, 1))
        constraints.append(toppra.constraint.JointTorqueConstraint(efforts[0], ranges, np.zeros(len(ranges))))
    grid = None if gridpoints is None else np.linspace(0, 1, gridpoints)
    return toppra.algorithm.TOPPRA(
        constraints, path, gridpoints=grid, parametrizer="ParametrizeConstAccel"
    ).compute_trajectory()


def toppra_duration(
    waypoints: FloatArray,
    velocity: FloatArray,
    acceleration: FloatArray,
    gridpoints: int | None = None,
    efforts: Efforts | None = None,
) -> float:
    return float(toppra_trajectory(waypoints, velocity, acceleration, gridpoints, efforts).duration)
