"""Points and directions as tuples of three. The same functions serve lanes and plain numbers."""

from typing import Any, TypeAlias

import numpy as np

from robots._jit.compiler import inline
from robots._jit.lanes import WIDTH, Lanes, Mask, load_triples, narrow, where, wide
from robots.values import FloatArray

Vector: TypeAlias = tuple[Any, Any, Any]


@inline
def triple(row: FloatArray) -> Vector:
    return row[0], row[1], row[2]


@inline
def row_of(matrix: FloatArray, row: int) -> Vector:
    return matrix[row, 0], matrix[row, 1], matrix[row, 2]


@inline
def wide_row(matrix: FloatArray, row: int) -> Vector:
    """A row of float32, as float64."""
    return np.float64(matrix[row, 0]), np.float64(matrix[row, 1]), np.float64(matrix[row, 2])


@inline
def points_from(points: FloatArray, first: int, spare: FloatArray) -> Vector:
    """WIDTH rows, as lanes. Past the end the last row repeats, by way of `spare`, which has WIDTH rows."""
    if first + WIDTH <= len(points):
        return load_triples(points, first)
    for slot in range(WIDTH):
        spare[slot, 0], spare[slot, 1], spare[slot, 2] = row_of(points, min(first + slot, len(points) - 1))
    return load_triples(spare, 0)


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
def combined(x: Vector, y: Vector, z: Vector, weights: Vector) -> Vector:
    return plus(plus(scaled(x, weights[0]), scaled(y, weights[1])), scaled(z, weights[2]))


@inline
def least(a: Vector, b: Vector) -> Vector:
    """Of plain numbers. Unlike `min`, this is one instruction each, and gives b where a is NaN."""
    return a[0] if a[0] < b[0] else b[0], a[1] if a[1] < b[1] else b[1], a[2] if a[2] < b[2] else b[2]


@inline
def greatest(a: Vector, b: Vector) -> Vector:
    return a[0] if a[0] > b[0] else b[0], a[1] if a[1] > b[1] else b[1], a[2] if a[2] > b[2] else b[2]


@inline
def transformed(matrix: FloatArray, point: Vector) -> Vector:
    """By the first three rows of a 4 x 4 matrix."""
    turned = dot(row_of(matrix, 0), point), dot(row_of(matrix, 1), point), dot(row_of(matrix, 2), point)
    return plus(turned, (matrix[0, 3], matrix[1, 3], matrix[2, 3]))


@inline
def either(mask: Mask, chosen: Vector, other: Vector) -> Vector:
    return where(mask, chosen[0], other[0]), where(mask, chosen[1], other[1]), where(mask, chosen[2], other[2])


@inline
def narrowed(a: Vector) -> Vector:
    return narrow(a[0]), narrow(a[1]), narrow(a[2])


@inline
def widened(a: Vector) -> Vector:
    return wide(a[0]), wide(a[1]), wide(a[2])
