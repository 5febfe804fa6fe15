"""Which of many points are near a shape. Points are rows in the shape's own frame."""

import numpy as np

from robots._jit.compiler import inline, internal, kernel
from robots._jit.vectors import Vector, cross, dot, minus, row_of, scaled, transformed
from robots.values import BoolArray, FloatArray, IntArray

_TRIANGLES_IN_A_CALL = 2000


def near_solid(
    points: FloatArray, matrix: FloatArray, half: tuple[float, ...], is_round: bool, reach: float
) -> BoolArray:
    """For points that `matrix` takes into the frame of a box; or, if it is `is_round`, of a cylinder along z."""
    near = np.empty(len(points), np.bool_)
    _near_solid(points, matrix, np.array(half, np.float64), is_round, reach, near)
    return near


def near_triangles(points: FloatArray, triangles: FloatArray, reach: float) -> BoolArray:
    """Each triangle is tried on the points in its own slab, across the axis on which the mesh is longest."""
    low, high = triangles.min(axis=(0, 1)) - reach, triangles.max(axis=(0, 1)) + reach
    axes = np.argsort(low - high)
    rows = np.flatnonzero(((low <= points) & (points <= high)).all(axis=1))
    rows = rows[np.argsort(points[rows, axes[0]])]
    ordered, corners = np.ascontiguousarray(points[rows][:, axes]), np.ascontiguousarray(triangles[:, :, axes])
    slabs = ordered[:, 0].searchsorted(
        np.column_stack([corners[..., 0].min(axis=1) - reach, corners[..., 0].max(axis=1) + reach])
    )
    found, near = np.zeros(len(rows), np.bool_), np.zeros(len(points), np.bool_)
    for first in range(0, len(corners), _TRIANGLES_IN_A_CALL):
        some = slice(first, first + _TRIANGLES_IN_A_CALL)
        _near_triangles(ordered, corners[some], slabs[some], reach, found)
    near[rows] = found
    return near


@kernel
def _near_solid(
    points: FloatArray, matrix: FloatArray, half: FloatArray, is_round: bool, reach: float, near: BoolArray
) -> None:
    for index in range(len(points)):
        x, y, z = transformed(matrix, row_of(points, index))
        x, y = ((x * x + y * y) ** 0.5, 0.0) if is_round else (abs(x), abs(y))
        beyond = max(x - half[0], 0.0), max(y - half[1], 0.0), max(abs(z) - half[2], 0.0)
        near[index] = dot(beyond, beyond) <= reach * reach


@inline
def _square_to_edge(point: Vector, a: Vector, b: Vector) -> float:
    edge, offset = minus(b, a), minus(point, a)
    rest = minus(offset, scaled(edge, min(max(dot(offset, edge) / (dot(edge, edge) + 1e-300), 0.0), 1.0)))
    return dot(rest, rest)


@internal
def _square_to_triangle(point: Vector, a: Vector, b: Vector, c: Vector) -> float:
    normal, is_over = cross(minus(b, a), minus(c, a)), True
    for start, end in ((a, b), (b, c), (c, a)):
        is_over &= dot(normal, cross(minus(end, start), minus(point, start))) > 0
    if is_over:
        return dot(normal, minus(point, a)) ** 2 / dot(normal, normal)
    return min(_square_to_edge(point, a, b), _square_to_edge(point, b, c), _square_to_edge(point, c, a))


@kernel
def _near_triangles(points: FloatArray, triangles: FloatArray, slabs: IntArray, reach: float, near: BoolArray) -> None:
    for index in range(len(triangles)):
        a, b, c = row_of(triangles[index], 0), row_of(triangles[index], 1), row_of(triangles[index], 2)
        low, high = min(a[1], b[1], c[1]) - reach, max(a[1], b[1], c[1]) + reach
        for row in range(slabs[index, 0], slabs[index, 1]):
            if not near[row] and low <= points[row, 1] <= high:
                near[row] = _square_to_triangle(row_of(points, row), a, b, c) <= reach * reach
