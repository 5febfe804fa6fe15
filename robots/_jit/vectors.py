"""Points and directions as tuples of three. The same functions serve lanes and plain numbers."""

from typing import Any, TypeAlias

from robots._jit.compiler import inline
from robots._jit.lanes import Lanes, Mask, narrow, where, wide
from robots.values import FloatArray

Vector: TypeAlias = tuple[Any, Any, Any]


@inline
def triple(row: FloatArray) -> Vector:
    return row[0], row[1], row[2]


@inline
def row_of(matrix: FloatArray, row: int) -> Vector:
    return matrix[row, 0], matrix[row, 1], matrix[row, 2]


@inline
def plus(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def scaled(a: Vector, factor: Lanes) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inline
def dot(a: Vector, b: Vector) -> Lanes:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def either(mask: Mask, chosen: Vector, other: Vector) -> Vector:
    return where(mask, chosen[0], other[0]), where(mask, chosen[1], other[1]), where(mask, chosen[2], other[2])


@inline
def narrowed(a: Vector) -> Vector:
    return narrow(a[0]), narrow(a[1]), narrow(a[2])


@inline
def widened(a: Vector) -> Vector:
    return wide(a[0]), wide(a[1]), wide(a[2])
