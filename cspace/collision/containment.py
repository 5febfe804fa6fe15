"""Whether something lies wholly inside a mesh, which no distance between surfaces can show.

Once two surfaces are known to be apart, each connected piece is wholly in or wholly out, so one point decides for it.
"""

import math

from cspace.collision.convex import gap_bounds, squared_distance
from cspace.collision.descent import push, unpacked
from cspace.collision.frames import placed, relate
from cspace.collision.native.compiler import inline, internal, kernel, separate
from cspace.collision.native.lanes import Mask, first_lane, lane, narrow, wide
from cspace.collision.tables import ANCHORED, HULL, SOLID_ROOT, WRAP, Forest, Work, open_forest
from cspace.collision.vectors import Vector, cross, dot, minus, row_of, triple
from robots.values import Array

# From this many radii away, a node's triangles count as one small patch (Barill and others, 2018).
_FAR = 3.0
_ROUNDING = 1e-5


@inline
def _solid_angle(a: Vector, b: Vector, c: Vector) -> float:
    """Of a triangle, seen from the origin (Van Oosterom and Strackee, 1983)."""
    length_a, length_b, length_c = math.sqrt(dot(a, a)), math.sqrt(dot(b, b)), math.sqrt(dot(c, c))
    spread = length_a * length_b * length_c + dot(a, b) * length_c + dot(b, c) * length_a + dot(c, a) * length_b
    return 2 * math.atan2(dot(a, cross(b, c)), spread)


@internal
def _winding_number(forest: Forest, top_node: int, point: Vector, stack: Array) -> float:
    """About 1 inside the triangles under a node and 0 outside. It fades across a hole."""
    nodes, vertices = forest.nodes, forest.vertices
    stack[0], top, angle = top_node, 1, 0.0
    while top:
        top -= 1
        node = nodes[stack[top]]
        offset = minus(triple(node.centre), point)
        square = dot(offset, offset)
        if node.kind == HULL:
            at = node.first_corner
            a, b, c = row_of(vertices, at), row_of(vertices, at + 1), row_of(vertices, at + 2)
            angle += _solid_angle(minus(a, point), minus(b, point), minus(c, point))
        elif square > (_FAR * node.radius) ** 2:
            angle += dot(offset, triple(node.area)) / (square * math.sqrt(square))
        else:
            for child in range(node.first, node.first + node.count):
                stack[top] = child
                top += 1
    return abs(angle) / (4 * math.pi)


@kernel
def winding_numbers(forest_at: int, points: Array, stack: Array, numbers: Array) -> None:
    """For a forest that is one tree of triangles."""
    for index in range(len(points)):
        numbers[index] = _winding_number(open_forest(forest_at), 0, row_of(points, index), stack)


@separate
def inside(
    forest_a: Forest,
    root_a: int,
    body_a: int,
    forest_b: Forest,
    root_b: int,
    body_b: int,
    flag: int,
    lanes: Mask,
    work: Work,
) -> Mask:
    """The lanes in which a piece of a is inside triangles of b that have the `flag`."""
    nodes_a, nodes_b, frames, pending = forest_a.nodes, forest_b.nodes, work.frames, work.pending
    if not nodes_b[root_b].flags & flag:
        return 0
    frame = relate(work, body_a, body_b)
    hits = 0
    top = push(pending, 0, root_a, 1, root_b, 1, lanes)
    while top:
        top -= 1
        first_a, count_a, first_b, count_b, lanes = unpacked(pending[top])
        for index_a in range(first_a, first_a + count_a):
            for index_b in range(first_b, first_b + count_b):
                a, b = nodes_a[index_a], nodes_b[index_b]
                if not (a.flags & ANCHORED and b.flags & flag):
                    continue
                point = placed(frames, frame, triple(a.anchor if a.kind <= HULL else a.centre))
                limit = b.pad + _ROUNDING + (0.0 if a.kind <= HULL else a.radius)
                near = lanes & ~hits & (squared_distance(b, point) < limit * limit)
                # A dense cloud has many points in the corners of a wrap's box, and each would cost a winding number.
                if near and b.kind == WRAP and b.flags & SOLID_ROOT:
                    none = narrow(0.0)
                    gap = gap_bounds(forest_a, a, forest_b, b, frame, none, none, near, False, work)[0]
                    near &= ~(narrow(_ROUNDING) < gap)
                if not near:
                    continue
                if not b.flags & SOLID_ROOT:
                    top = push(pending, top, index_a, 1, b.first, b.count, near)
                elif a.kind > HULL:
                    top = push(pending, top, a.first, a.count, index_b, 1, near)
                else:
                    while near:
                        at = first_lane(near)
                        near &= near - 1
                        work.effort += 100
                        spot = lane(wide(point[0]), at), lane(wide(point[1]), at), lane(wide(point[2]), at)
                        if _winding_number(forest_b, index_b, spot, work.stack) > 0.5:
                            hits |= 1 << at
    return hits
