"""Trees that say what is inside a mesh, and the questions that fitting asks of them."""

from collections.abc import Iterator, Sequence

import numpy as np

from cspace.collision.bvh.bounding_hulls import square_to_face
from cspace.collision.bvh.box_tree import build_box_tree, build_ordered_tree
from cspace.collision.bvh.trees import box_corners, concatenated
from cspace.collision.model.tables import HULL, LEAKY, SOLID, SOLID_ROOT, BvhPool, open_pool
from cspace.collision.narrowphase.winding import (
    FAR,
    corners_from,
    list_holders,
    meets_box,
    new_stack,
    push_children,
    winding_numbers,
)
from robots._jit.bundle import Address
from robots._jit.compiler import internal, kernel
from robots._jit.vectors import Vector, cross, dot, minus, plus, row_of, scaled
from robots.values import BoolArray, FloatArray, IntArray

_ITEMS_IN_A_SLICE = 500


def _slices(count: int) -> Iterator[slice]:
    """Kernels see no Ctrl-C, so each call is kept short."""
    return (slice(first, first + _ITEMS_IN_A_SLICE) for first in range(0, count, _ITEMS_IN_A_SLICE))


class WindingField:
    """The winding number of some triangles, with its sign."""

    def __init__(self, triangles: FloatArray) -> None:
        nodes, vertices = build_box_tree(triangles, 0.0, np.zeros(len(triangles), np.bool_), 0)
        self._forest, self.radius = BvhPool(nodes=nodes, vertices=vertices), float(nodes[0]["radius"])

    def at(self, points: FloatArray, far: float = FAR) -> FloatArray:
        points, numbers = np.ascontiguousarray(points), np.empty(len(points))
        for some in _slices(len(points)):
            winding_numbers(self._forest.address, points[some], far, new_stack(), numbers[some])
        return numbers


class BodyTree:
    """A tree of boxes over bodies, each with a tree of its own triangles, so that none affects another's inside."""

    def __init__(self, bodies: Sequence[FloatArray], watertight: Sequence[bool]) -> None:
        trees = [
            build_box_tree(triangles, 0.0, np.zeros(len(triangles), np.bool_), SOLID if tight else SOLID | LEAKY)
            for triangles, tight in zip(bodies, watertight, strict=True)
        ]
        top, _, order = build_ordered_tree(np.array([box_corners(nodes[0]) for nodes, _ in trees]), 0.0)
        leaves = np.flatnonzero(top["kind"] == HULL)
        self._roots = leaves[np.argsort(order[top["first"][leaves]])]
        node_count, vertex_count = len(top), 0
        for root, (nodes, vertices) in zip(self._roots, trees, strict=True):
            nodes["first"] += node_count - 1
            nodes["first_corner"] += vertex_count
            top[root] = nodes[0]
            node_count, vertex_count = node_count + len(nodes) - 1, vertex_count + len(vertices)
        top["flags"][leaves] |= SOLID_ROOT
        self.nodes = concatenated([top, *(nodes[1:] for nodes, _ in trees)])
        self.vertices = np.concatenate([vertices for _, vertices in trees])
        self._forest = BvhPool(nodes=self.nodes, vertices=self.vertices)
        # The last entry answers for the index -1.
        self._body = np.full(len(top) + 1, -1)
        self._body[self._roots] = np.arange(len(trees))
        self._last_toucher, self._touched = np.full(len(top), -1), np.empty(len(top), np.int64)

    def holders(self, points: FloatArray, limit: int) -> IntArray:
        """For each point, up to `limit` bodies that hold it, and then -1."""
        points, roots = np.ascontiguousarray(points), np.full((len(points), limit), -1, np.int32)
        for some in _slices(len(points)):
            list_holders(self._forest.address, points[some], new_stack(limit), roots[some])
        return self._body[roots]

    def holds(self, points: FloatArray) -> BoolArray:
        return self.holders(points, 1)[:, 0] >= 0

    def touched_by(self, body: int, triangles: FloatArray, tolerance: float) -> list[int]:
        """The other bodies that the edges of a body's triangles meet. Ask once for each body."""
        own, count, corners = int(self._roots[body]), 0, np.ascontiguousarray(triangles).reshape(-1, 3, 3)
        self._last_toucher[own] = own
        for some in _slices(len(corners)):
            arguments = corners[some], tolerance, new_stack(), self._last_toucher, self._touched[count:]
            count += _list_touched(self._forest.address, own, *arguments)
        return self._body[self._touched[:count]].tolist()


@internal
def _touches(pool: BvhPool, root: int, start: Vector, way: Vector, tolerance: float, stack: IntArray) -> bool:
    """Whether a segment crosses a triangle under the node, or ends on one."""
    stack[0], top = root, 1
    while top:
        top -= 1
        node = pool.nodes[stack[top]]
        if not meets_box(node, start, way, 1.0, tolerance):
            continue
        if node.kind != HULL:
            top = push_children(node, stack, top)
            continue
        a, b, c = corners_from(pool, node, start)
        normal = cross(minus(b, a), minus(c, a))
        rate = dot(normal, way)
        nearest = plus(start, scaled(way, min(max(dot(normal, a) / rate, 0.0), 1.0) if rate else 0.0))
        if square_to_face(nearest, pool.vertices[node.first_corner :]) < tolerance * tolerance:
            return True
    return False


@kernel
def _list_touched(
    pool_at: Address,
    own: int,
    triangles: FloatArray,
    tolerance: float,
    stack: IntArray,
    last_toucher: IntArray,
    touched: IntArray,
) -> int:
    pool, count = open_pool(pool_at), 0
    for edge in range(3 * len(triangles)):
        start = row_of(triangles[edge // 3], edge % 3)
        way = minus(row_of(triangles[edge // 3], (edge + 1) % 3), start)
        stack[0], top = 0, 1
        while top:
            top -= 1
            index = stack[top]
            if last_toucher[index] == own or not meets_box(pool.nodes[index], start, way, 1.0, tolerance):
                continue
            if not pool.nodes[index].flags & SOLID_ROOT:
                top = push_children(pool.nodes[index], stack, top)
            elif _touches(pool, index, start, way, tolerance, stack[top:]):
                last_toucher[index], touched[count] = own, index
                count += 1
    return count
