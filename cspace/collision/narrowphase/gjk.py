"""Bounds on the distance between two convex nodes, in every lane at once (Gilbert, Johnson and Keerthi, 1988)."""

from cspace.collision.model.tables import BALL, BOUNDING_HULL, CLUSTER, CYLINDER, HULL, BvhPool, Record, Workspace
from cspace.collision.narrowphase.forward_kinematics import placed, turned, turned_back
from cspace.collision.narrowphase.simplex import advance
from robots._jit.compiler import inline, internal
from robots._jit.lanes import Lanes, Mask, absolute, greater, lesser, narrow, sqrt, where, wide
from robots._jit.vectors import Vector, dot, either, minus, narrowed, plus, row_of, scaled, triple, widened
from robots.values import FloatArray

_TINY = 1e-30
# Bounds this close have met, in float32.
_CONVERGED = 2e-6
_ROUNDS_FOR_LEAVES = 40
# A box that is not cleared soon is better opened.
_ROUNDS_FOR_BRANCHES = 3


@inline
def _into_axes(node: Record, vector: Vector) -> Vector:
    return dot(vector, row_of(node.axes, 0)), dot(vector, row_of(node.axes, 1)), dot(vector, row_of(node.axes, 2))


@inline
def _along_axes(node: Record, local: Vector) -> Vector:
    along_x, along_y = scaled(row_of(node.axes, 0), local[0]), scaled(row_of(node.axes, 1), local[1])
    return plus(plus(along_x, along_y), scaled(row_of(node.axes, 2), local[2]))


@inline
def _clamped(node: Record, local: Vector) -> Vector:
    (x, y, z), half = local, node.half
    return (
        greater(lesser(x, half[0]), -half[0]),
        greater(lesser(y, half[1]), -half[1]),
        greater(lesser(z, half[2]), -half[2]),
    )


@inline
def is_leaf(node: Record) -> bool:
    return node.kind <= HULL


@inline
def is_primitive(node: Record) -> bool:
    """A ball, box or cylinder, whose distance from a point has a closed form."""
    return node.kind <= CYLINDER


@inline
def has_corners(node: Record) -> bool:
    return node.kind == HULL or node.kind == BOUNDING_HULL


@inline
def squared_distance(node: Record, point: Vector) -> Lanes:
    """From a point to the node's centre, box or cylinder, before its pad."""
    offset = minus(point, triple(node.centre))
    if node.kind == BALL or node.kind == CLUSTER:
        return dot(offset, offset)
    x, y, z = _into_axes(node, offset)
    z = greater(absolute(z) - node.half[2], 0.0)
    if node.kind == CYLINDER:
        x = greater(sqrt(x * x + y * y) - node.half[0], 0.0)
        return x * x + z * z
    x, y = greater(absolute(x) - node.half[0], 0.0), greater(absolute(y) - node.half[1], 0.0)
    return x * x + y * y + z * z


@inline
def away_from(node: Record, point: Vector) -> Vector:
    """The vector whose length `squared_distance` measures. Its direction is exact even where it is very short."""
    offset = minus(point, triple(node.centre))
    if node.kind == BALL or node.kind == CLUSTER:
        return offset
    x, y, z = _into_axes(node, offset)
    near_x, near_y, near_z = _clamped(node, (x, y, z))
    if node.kind == CYLINDER:
        outside = greater(1.0 - node.half[0] / sqrt(x * x + y * y + _TINY), 0.0)
        return _along_axes(node, (x * outside, y * outside, z - near_z))
    return _along_axes(node, (x - near_x, y - near_y, z - near_z))


@inline
def _beyond(offset: Lanes, half: float, shadow: Vector, other_half: FloatArray) -> Lanes:
    """The square of the gap between two boxes along an axis of one, onto which the other's axes cast `shadow`."""
    gap = greater(absolute(offset) - half - dot(shadow, triple(other_half)), 0.0)
    return gap * gap


@inline
def _magnitudes(vector: Vector) -> Vector:
    return absolute(vector[0]), absolute(vector[1]), absolute(vector[2])


@inline
def between_boxes(a: Record, b: Record, centre_a: Vector, frames: FloatArray, frame: int) -> Lanes:
    """A lower bound on the distance between two nodes' boxes, from their gaps along the axes of each in turn."""
    offset = _into_axes(b, minus(centre_a, triple(b.centre)))
    x = _into_axes(b, turned(frames, frame, row_of(a.axes, 0)))
    y = _into_axes(b, turned(frames, frame, row_of(a.axes, 1)))
    z = _into_axes(b, turned(frames, frame, row_of(a.axes, 2)))
    along_x, along_y, along_z = dot(offset, x), dot(offset, y), dot(offset, z)
    x, y, z = _magnitudes(x), _magnitudes(y), _magnitudes(z)
    in_a = _beyond(along_x, a.half[0], x, b.half) + _beyond(along_y, a.half[1], y, b.half)
    in_a = in_a + _beyond(along_z, a.half[2], z, b.half)
    in_b = _beyond(offset[0], b.half[0], (x[0], y[0], z[0]), a.half)
    in_b = in_b + _beyond(offset[1], b.half[1], (x[1], y[1], z[1]), a.half)
    in_b = in_b + _beyond(offset[2], b.half[2], (x[2], y[2], z[2]), a.half)
    return sqrt(greater(in_a, in_b))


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
    x, y, z = _into_axes(node, direction)
    if node.kind == CYLINDER:
        stretch = node.half[0] / sqrt(x * x + y * y + _TINY)
        x, y = x * stretch, y * stretch
    else:
        x, y = where(x < 0.0, -node.half[0], node.half[0]), where(y < 0.0, -node.half[1], node.half[1])
    return plus(triple(node.centre), _along_axes(node, (x, y, where(z < 0.0, -node.half[2], node.half[2]))))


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
    workspace: Workspace,
) -> tuple[Lanes, Lanes, Vector]:
    """Lower and upper bounds on distance minus margin, refined by GJK until they settle whether it is `need`.

    `frame` places a in b's tree. The lower bound is always the width of a slab that separates the two, so it holds
    however early the search stops; the slab's normal comes third. The upper bound is on the true geometry, and is
    infinite where none was found.
    """
    frames, min_gap, accuracy = workspace.frames, workspace.min_gap, workspace.accuracy
    leaves = is_leaf(a) and is_leaf(b)
    pads = margin + (a.pad + b.pad)
    inside_a = placed(frames, frame, triple(a.anchor if a.kind == HULL else a.centre))
    normal = (
        minus(inside_a, triple(b.anchor if b.kind == HULL else b.centre)) if has_corners(b) else away_from(b, inside_a)
    )
    nearest = widened(normal)
    first = second = third = nearest
    square = dot(nearest, nearest)
    lower, upper, true_upper = narrow(-1e30), narrow(1e30), narrow(1e30)
    for _ in range(_ROUNDS_FOR_LEAVES if thorough else _ROUNDS_FOR_BRANCHES):
        workspace.effort += 4
        length = sqrt(narrow(square))
        upper = lesser(length - pads, upper)
        lanes &= ~(upper < min_gap) & ~(upper - lower < _CONVERGED)
        lanes &= lower < greater(lesser(upper * accuracy, need), min_gap)
        if not lanes:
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
        if not lanes:
            break
        nearest, square, second, third = advance(difference, first, second, third)
        first, square = difference, where(lanes, square, wide(1e30))
    return lower, upper if leaves else true_upper, normal
