"""A balanced tree of oriented boxes over many small convex items: points, triangles or prisms."""

import math

import numpy as np

from cspace.collision.model.tables import ANCHORED, BALL, BRANCH, HULL, NODE, Record
from robots._jit.compiler import inline, internal, kernel
from robots._jit.vectors import Vector, cross, dot, minus, plus, row_of, scaled, triple, wide_row
from robots.values import BoolArray, FloatArray, IntArray, RecordArray

Axes = tuple[Vector, Vector, Vector]

_POINTS_IN_A_BRANCH = 8
# Axes are chosen on about this many items. The box then encloses them all.
_SAMPLE = 24
_NODES_IN_A_SLICE = 20_000


def build_box_tree(
    items: FloatArray, pad: float, anchored: BoolArray, flags: int, out: RecordArray | None = None
) -> tuple[RecordArray, FloatArray]:
    """The nodes, root first, and vertices for items shaped (count, corners, 3), each grown by `pad`.

    The nodes are written to `out`, if it is given: 2 * count - 1 of them, all zero.
    """
    nodes, vertices, order = build_ordered_tree(items, pad, out)
    _summarise(nodes, anchored[order], flags)
    return nodes, vertices


def build_ordered_tree(
    items: FloatArray, pad: float, out: RecordArray | None = None
) -> tuple[RecordArray, FloatArray, IntArray]:
    """Also gives the items' new order, in which a leaf's `first` is its place. Branches get no flags or areas.

    Nodes are halved by count, wherever the items lie, so n items make at most log2(n) + 2 levels.
    """
    items, order = np.array(items, np.float32, order="C"), np.arange(len(items), dtype=np.int32)
    count, corners = items.shape[:2]
    nodes = np.zeros(2 * count - 1, NODE) if out is None else out
    nodes[0]["count"], nodes[0]["axes"] = count, np.eye(3)
    keys = np.empty(count, np.float32)
    vertices = items.reshape(-1, 3)
    done, total = 0, 1
    while done < total:
        done, total = _grow(nodes, done, total, vertices, corners, pad, order, keys)
    return nodes[:total], vertices if corners > 1 else vertices[:0], order


@inline
def _put(row: FloatArray, vector: Vector) -> None:
    row[0], row[1], row[2] = vector


@internal
def _axes_of(a: Vector, b: Vector, c: Vector, fallback: Axes) -> Axes:
    """Along a triangle's edge from a to b, across it, and along its normal."""
    edge, other = minus(b, a), minus(c, a)
    normal = cross(edge, other)
    if dot(normal, normal) <= 1e-12 * dot(edge, edge) * dot(other, other) + 1e-60:
        return fallback
    x, z = scaled(edge, 1 / math.sqrt(dot(edge, edge))), scaled(normal, 1 / math.sqrt(dot(normal, normal)))
    return x, cross(z, x), z


@internal
def _extent(vertices: FloatArray, first: int, end: int, step: int, axes: Axes) -> tuple[Vector, Vector]:
    """The middle and half sizes, along the axes, of every `step`th vertex."""
    low_x = low_y = low_z = math.inf
    high_x = high_y = high_z = -math.inf
    for index in range(first, end, step):
        point = wide_row(vertices, index)
        x, y, z = dot(axes[0], point), dot(axes[1], point), dot(axes[2], point)
        low_x, low_y, low_z = min(low_x, x), min(low_y, y), min(low_z, z)
        high_x, high_y, high_z = max(high_x, x), max(high_y, y), max(high_z, z)
    low, high = (low_x, low_y, low_z), (high_x, high_y, high_z)
    return scaled(plus(low, high), 0.5), scaled(minus(high, low), 0.5)


@internal
def _choose_axes(vertices: FloatArray, first: int, end: int, corners: int, inherited: Axes) -> Axes:
    """The parent's axes, or those of an edge of a large triangle, whichever give the box of least area."""
    stride = 1 + (end - first) // (corners * _SAMPLE)
    if corners == 1:
        a, b, c = wide_row(vertices, first), wide_row(vertices, (first + end) // 2), wide_row(vertices, end - 1)
    else:
        largest, chosen = -1.0, first
        for index in range(first, end, corners * stride):
            a = wide_row(vertices, index)
            normal = cross(minus(wide_row(vertices, index + 1), a), minus(wide_row(vertices, index + 2), a))
            if dot(normal, normal) > largest:
                largest, chosen = dot(normal, normal), index
        a, b, c = wide_row(vertices, chosen), wide_row(vertices, chosen + 1), wide_row(vertices, chosen + 2)
    best, least, axes = inherited, math.inf, inherited
    for _ in range(2 if corners == 1 else 4):
        x, y, z = _extent(vertices, first, end, stride, axes)[1]
        if x * y + y * z + z * x < least:
            best, least = axes, x * y + y * z + z * x
        axes, a, b, c = _axes_of(a, b, c, inherited), b, c, a
    return best


@internal
def _enclose(node: Record, vertices: FloatArray, first: int, end: int, axes: Axes, pad: float) -> None:
    middle, half = _extent(vertices, first, end, 1, axes)
    centre = plus(plus(scaled(axes[0], middle[0]), scaled(axes[1], middle[1])), scaled(axes[2], middle[2]))
    furthest, nearest, anchor = 0.0, math.inf, first
    for index in range(first, end):
        offset = minus(wide_row(vertices, index), centre)
        square = dot(offset, offset)
        furthest = max(furthest, square)
        if square < nearest:
            nearest, anchor = square, index
    _put(node.centre, centre)
    _put(node.half, half)
    _put(node.anchor, wide_row(vertices, anchor))
    for axis in range(3):
        node.axes[axis, 0], node.axes[axis, 1], node.axes[axis, 2] = axes[axis]
    node.radius, node.pad, node.inner = math.sqrt(furthest) + pad, pad, pad


@internal
def _split(
    vertices: FloatArray, corners: int, order: IntArray, keys: FloatArray, first: int, end: int, axes: Axes
) -> None:
    """Reorder the items so that the first half lies to one side, along the axis on which they are most spread."""
    stride = 1 + (end - first) // (4 * _SAMPLE)
    x, y, z = _extent(vertices, first * corners, end * corners, stride * corners, axes)[1]
    axis = axes[0] if x >= max(y, z) else axes[1] if y >= z else axes[2]
    for item in range(first, end):
        keys[item] = 0.0
        for corner in range(corners):
            keys[item] += dot(axis, wide_row(vertices, item * corners + corner))
    # Hoare's selection of the median.
    middle, low, high = (first + end) // 2, first, end - 1
    while low < high:
        pivot, left, right = keys[middle], low, high
        while left <= right:
            while keys[left] < pivot:
                left += 1
            while keys[right] > pivot:
                right -= 1
            if left <= right:
                keys[left], keys[right] = keys[right], keys[left]
                order[left], order[right] = order[right], order[left]
                for corner in range(corners):
                    i, j = left * corners + corner, right * corners + corner
                    for k in range(3):
                        vertices[i, k], vertices[j, k] = vertices[j, k], vertices[i, k]
                left, right = left + 1, right - 1
        low, high = left if right < middle else low, right if middle < left else high


@kernel
def _grow(
    nodes: RecordArray,
    done: int,
    total: int,
    vertices: FloatArray,
    corners: int,
    pad: float,
    order: IntArray,
    keys: FloatArray,
) -> tuple[int, int]:
    """Finish nodes in order. Until then a node holds its range of items, and its parent's axes."""
    stop = done + _NODES_IN_A_SLICE
    while done < min(total, stop):
        node = nodes[done]
        done += 1
        first, end = node.first, node.first + node.count
        if corners == 1 and node.count == 1:
            _put(node.centre, wide_row(vertices, first))
            _put(node.anchor, wide_row(vertices, first))
            node.kind, node.radius, node.pad, node.inner, node.flags = BALL, pad, pad, pad, ANCHORED
            continue
        # Made exact again, or rounding would build up from parent to child.
        origin, unit = (0.0, 0.0, 0.0), ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
        inherited = _axes_of(origin, plus(origin, row_of(node.axes, 0)), plus(origin, row_of(node.axes, 1)), unit)
        axes = _choose_axes(vertices, first * corners, end * corners, corners, inherited)
        _enclose(node, vertices, first * corners, end * corners, axes, pad)
        if node.count == 1:
            node.kind, node.first_corner, node.corner_count = HULL, first * corners, corners
            at = first * corners
            a, b, c = wide_row(vertices, at), wide_row(vertices, at + 1), wide_row(vertices, at + 2)
            _put(node.area, scaled(cross(minus(b, a), minus(c, a)), 0.5))
            _put(node.anchor, scaled(plus(plus(a, b), c), 1 / 3))
            continue
        children = node.count if corners == 1 and node.count <= _POINTS_IN_A_BRANCH else 2
        if children < node.count:
            _split(vertices, corners, order, keys, first, end, axes)
        for index in range(children):
            child = nodes[total + index]
            child.first = first + (end - first) * index // children
            child.count = first + (end - first) * (index + 1) // children - child.first
            for axis in range(3):
                child.axes[axis, 0], child.axes[axis, 1], child.axes[axis, 2] = axes[axis]
        node.kind, node.first, node.count = BRANCH, total, children
        total += children
    return done, total


@kernel
def _summarise(nodes: RecordArray, anchored: BoolArray, flags: int) -> None:
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        node.flags |= flags
        if node.kind == HULL and anchored[node.first]:
            node.flags |= ANCHORED
        if node.kind == BRANCH:
            for child in range(node.first, node.first + node.count):
                node.flags |= nodes[child].flags
                _put(node.area, plus(triple(node.area), triple(nodes[child].area)))
