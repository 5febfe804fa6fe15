"""Turning vectors in kernels. An angle is given as a `Turn`, so that chains of them need no trigonometry."""

from typing import TypeAlias

from robots._jit.compiler import inline
from robots._jit.vectors import Vector, cross, dot, minus, plus, scaled

# An angle's cosine and sine.
Turn: TypeAlias = tuple[float, float]


@inline
def across(vector: Vector, axis: Vector) -> Vector:
    """The part of a vector that is square to a unit axis."""
    return minus(vector, scaled(axis, dot(vector, axis)))


@inline
def rotated(vector: Vector, axis: Vector, turn: Turn) -> Vector:
    """About a unit axis. The vector may be lanes."""
    return plus(vector, plus(scaled(across(vector, axis), turn[0] - 1.0), scaled(cross(axis, vector), turn[1])))
