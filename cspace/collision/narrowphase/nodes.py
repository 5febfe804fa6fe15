"""Distances to a node's sphere, box or cylinder, in every lane at once."""

from cspace.collision.model.tables import BALL, BOUNDING_HULL, CLUSTER, CYLINDER, HULL, Record
from cspace.collision.narrowphase.forward_kinematics import turned
from robots._jit.compiler import inline
from robots._jit.lanes import Lanes, absolute, greater, lesser, sqrt
from robots._jit.vectors import Vector, dot, minus, plus, row_of, scaled, triple
from robots.values import FloatArray

_TINY = 1e-30


@inline
def into_axes(node: Record, vector: Vector) -> Vector:
    return dot(vector, row_of(node.axes, 0)), dot(vector, row_of(node.axes, 1)), dot(vector, row_of(node.axes, 2))


@inline
def along_axes(node: Record, local: Vector) -> Vector:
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
    x, y, z = into_axes(node, offset)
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
    x, y, z = into_axes(node, offset)
    near_x, near_y, near_z = _clamped(node, (x, y, z))
    if node.kind == CYLINDER:
        outside = greater(1.0 - node.half[0] / sqrt(x * x + y * y + _TINY), 0.0)
        return along_axes(node, (x * outside, y * outside, z - near_z))
    return along_axes(node, (x - near_x, y - near_y, z - near_z))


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
    offset = into_axes(b, minus(centre_a, triple(b.centre)))
    x = into_axes(b, turned(frames, frame, row_of(a.axes, 0)))
    y = into_axes(b, turned(frames, frame, row_of(a.axes, 1)))
    z = into_axes(b, turned(frames, frame, row_of(a.axes, 2)))
    along_x, along_y, along_z = dot(offset, x), dot(offset, y), dot(offset, z)
    x, y, z = _magnitudes(x), _magnitudes(y), _magnitudes(z)
    in_a = _beyond(along_x, a.half[0], x, b.half) + _beyond(along_y, a.half[1], y, b.half)
    in_a = in_a + _beyond(along_z, a.half[2], z, b.half)
    in_b = _beyond(offset[0], b.half[0], (x[0], y[0], z[0]), a.half)
    in_b = in_b + _beyond(offset[1], b.half[1], (x[1], y[1], z[1]), a.half)
    in_b = in_b + _beyond(offset[2], b.half[2], (x[2], y[2], z[2]), a.half)
    return sqrt(greater(in_a, in_b))
