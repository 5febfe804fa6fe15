"""Turning vectors in kernels. The same functions serve lanes and plain numbers."""

import math

from robots._jit.compiler import inline
from robots._jit.vectors import Vector, cross, dot, minus, plus, scaled


@inline
def across(vector: Vector, axis: Vector) -> Vector:
    """The part of a vector that is square to a unit axis."""
    return minus(vector, scaled(axis, dot(vector, axis)))


@inline
def rotated(vector: Vector, axis: Vector, angle: float) -> Vector:
    """About a unit axis."""
    swung = plus(scaled(across(vector, axis), math.cos(angle) - 1.0), scaled(cross(axis, vector), math.sin(angle)))
    return plus(vector, swung)
