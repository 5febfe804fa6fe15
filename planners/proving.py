"""Proving paths and curves that no search has swept."""

import numpy as np

from cspace.path import JointPath, found_path
from cspace.space import Space
from planners.errors import PlanningError
from planners.request import describe_contacts, pose_along
from robots import polynomials
from robots.configuration import as_configurations
from robots.trajectory import Trajectory
from robots.values import Array


def proven_path(space: Space, path: JointPath) -> tuple[Space, JointPath]:
    """The path with its proof, and the space that the proof is for: `space`, with any reliefs that the ends need."""
    if not isinstance(path, JointPath):
        path = JointPath(path)
    if path.proof is space._proof:
        return space, path
    waypoints = as_configurations(space.robot, path.waypoints, "the path", PlanningError)
    ends = waypoints[[0, -1]]
    space = space._relieved_at(ends[~space._checker.free(ends)])
    if path.proof != space._proof and (block := space._checker.first_block_on(waypoints)) is not None:
        pose = pose_along(waypoints, block)
        where = f"at waypoint {block:.0f}" if block == np.floor(block) else f"after waypoint {np.floor(block):.0f}"
        raise PlanningError(f"the path is not free {where}, counting from 0: {describe_contacts(space, pose)}", pose)
    return space, found_path(waypoints, space, path.searched)


def proven_trajectory(space: Space, trajectory: Trajectory) -> Trajectory | None:
    """For a continuous curve within the limits, from a free start: the same with its proof, or None if it collides."""
    return (
        trajectory._with(proof=space._proof)
        if _blocked_at(space, trajectory.coefficients, np.diff(trajectory.times)) is None
        else None
    )


def first_collision(space: Space, trajectory: Trajectory) -> float | None:
    """For the same kind of curve, the first time at which it is not free."""
    spans = np.diff(trajectory.times)
    block = _blocked_at(space, trajectory.coefficients, spans)
    if block is None:
        return None
    piece = min(int(block), len(spans) - 1)
    free, blocked = 0.0, (block - piece) * spans[piece]
    for _ in range(20):
        middle = (free + blocked) / 2
        rest = polynomials.shifted(trajectory.coefficients[piece : piece + 1], np.array([free]))
        hit = _blocked_at(space, rest, np.array([middle - free]))
        free, blocked = (middle, blocked) if hit is None else (free, free + hit * (middle - free))
    return float(trajectory.times[piece] + blocked)


def _blocked_at(space: Space, coefficients: Array, spans: Array) -> float | None:
    curves = polynomials.stretched(coefficients, spans)
    rates = polynomials.control_points(polynomials.derivative(curves), np.ones(len(spans)))
    return space._checker.first_block(curves, np.abs(rates).max(axis=1))
