"""Sweeping a trajectory's curve."""

import numpy as np

from cspace.space import Space
from robots import polynomials
from robots.trajectory import Trajectory
from robots.values import Array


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
