"""Bounds on the distance between two convex nodes, in every lane at once (Gilbert, Johnson and Keerthi, 1988)."""

from cspace.collision.model.tables import BOUNDING_HULL, CYLINDER, DISTANCE_QUERY, HULL, BvhPool, Record, Workspace
from cspace.collision.narrowphase.forward_kinematics import placed, turned_back
from cspace.collision.narrowphase.nodes import (
    along_axes,
    away_from,
    has_corners,
    into_axes,
    is_leaf,
    is_primitive,
    squared_distance,
)
from cspace.collision.narrowphase.simplex import advance
from robots._jit.compiler import inline, internal
from robots._jit.lanes import Lanes, Mask, greater, lesser, narrow, sqrt, where, wide
from robots._jit.vectors import Vector, dot, either, minus, narrowed, plus, row_of, scaled, triple, widened

_TINY = 1e-30
# Bounds this close have met, in float32.
_CONVERGED = 2e-6
_MAX_ROUNDS = 40
# A branch that the first slab does not clear is cheaper opened than refined, unless its distance is wanted.
_ROUNDS_FOR_A_DISTANCE = 3


@inline
def support(pool: BvhPool, node: Record, direction: Vector) -> Vector:
    """The node's point that is furthest along a unit direction, before its pad."""
    if has_corners(node):
        vertices = pool.vertices
        best = narrowed(row_of(vertices, node.first_corner))
        height = dot(direction, best)
        for index in range(node.first_corner + 1, node.first_corner + node.corner_count):
            vertex = row_of(vertices, index)
            candidate = dot(direction, vertex)
            best = either(height < candidate, vertex, best)
            height = greater(candidate, height)
        return best
    x, y, z = into_axes(node, direction)
    if node.kind == CYLINDER:
        stretch = node.half[0] / sqrt(x * x + y * y + _TINY)
        x, y = x * stretch, y * stretch
    else:
        x, y = where(x < 0.0, -node.half[0], node.half[0]), where(y < 0.0, -node.half[1], node.half[1])
    return plus(triple(node.centre), along_axes(node, (x, y, where(z < 0.0, -node.half[2], node.half[2]))))


@internal
def gap_bounds(
    pool_a: BvhPool,
    a: Record,
    pool_b: BvhPool,
    b: Record,
    frame: int,
    margin: Lanes,
    need: Lanes,
    lanes: Mask,
    thorough: bool,
    stop_at_hit: bool,
    workspace: Workspace,
) -> tuple[Lanes, Lanes, Vector]:
    """Lower and upper bounds on distance minus margin, refined by GJK until they settle whether it is `need`.

    `frame` places a in b's tree. The lower bound is always the width of a slab that separates the two, so it holds
    however early the search stops; the slab's normal comes third. The upper bound is on the true geometry, and is
    infinite where none was found. With `stop_at_hit`, one lane's hit leaves the others' bounds as they stand.
    """
    frames, min_gap, accuracy = workspace.frames, workspace.min_gap, workspace.accuracy
    leaves = is_leaf(a) and is_leaf(b)
    is_solid = leaves or (thorough and workspace.hulls_are_solid != 0)
    pads, watched = margin + (a.pad + b.pad), lanes if stop_at_hit else 0
    inside_a = placed(frames, frame, triple(a.anchor if a.kind == HULL else a.centre))
    normal = (
        minus(inside_a, triple(b.anchor if b.kind == HULL else b.centre)) if has_corners(b) else away_from(b, inside_a)
    )
    nearest = widened(normal)
    first = second = third = nearest
    square = dot(nearest, nearest)
    lower, upper, true_upper = narrow(-1e30), narrow(1e30), narrow(1e30)
    rounds = _MAX_ROUNDS if thorough else _ROUNDS_FOR_A_DISTANCE if workspace.mode == DISTANCE_QUERY else 1
    for corners in range(1, 1 + rounds):
        workspace.work += 4
        length = sqrt(narrow(square))
        upper = lesser(length - pads, upper)
        lanes &= ~(upper < min_gap) & ~(upper - lower < _CONVERGED)
        lanes &= lower < greater(lesser(upper * accuracy, need), min_gap)
        if not lanes or (is_solid and watched & (upper < min_gap)):
            break
        away = scaled(narrowed(nearest), 1.0 / (length + _TINY))
        point_a = placed(frames, frame, support(pool_a, a, turned_back(frames, frame, scaled(away, -1.0))))
        difference = minus(widened(point_a), widened(support(pool_b, b, away)))
        width = dot(away, narrowed(difference)) - pads
        wider = lanes & (lower < width)
        lower, normal = where(wider, width, lower), either(wider, away, normal)
        if a.kind <= BOUNDING_HULL and is_primitive(b):
            distance = sqrt(squared_distance(b, point_a)) - pads
            upper, true_upper = (
                lesser(distance, upper),
                lesser(distance + (a.pad if a.kind == BOUNDING_HULL else 0.0), true_upper),
            )
        lanes &= ~(upper < min_gap) & (lower < greater(lesser(upper * accuracy, need), min_gap))
        if corners == rounds or not lanes or watched & ((upper if is_solid else true_upper) < min_gap):
            break
        nearest, square, second, third = advance(difference, first, second, third, corners)
        first, square = difference, where(lanes, square, wide(1e30))
    return lower, upper if leaves else true_upper, normal
