"""Whether a point is inside a body: exactly by a ray if the body is watertight, and otherwise by its winding number."""

import math

import numpy as np

from cspace.collision.model.tables import HULL, LEAKY, SOLID_ROOT, BvhPool, Record, open_pool
from robots._jit.bundle import Address
from robots._jit.compiler import inline, internal, kernel
from robots._jit.vectors import Vector, cross, dot, minus, row_of, triple
from robots.values import FloatArray, IntArray

# A walk down a tree keeps the siblings of each node on its way. Up to 23 levels of hulls have three each. Box trees are
# halved by count, so with 32-bit indices a body's triangles, and the bodies above them, add at most 32 each.
STACK_SIZE = 256
# From this many radii away, a node's triangles count as one small patch (Barill and others, 2018).
FAR = 3.0
_RAYS = 8
# Of a coordinate's size. It covers the cracks that float32 opens where a long triangle was halved.
_RELATIVE_ROUNDING = 1e-6


def new_stack(spare: int = 0) -> IntArray:
    return np.empty(STACK_SIZE + spare, np.int32)


@inline
def push_children(node: Record, stack: IntArray, top: int) -> int:
    for child in range(node.count):
        stack[top + child] = node.first + child
    return top + node.count


@internal
def meets_box(node: Record, start: Vector, way: Vector, end: float, tolerance: float) -> bool:
    """Whether start + t * way, for t from 0 to `end`, comes within `tolerance` of the node's box along its axes."""
    offset, begin = minus(start, triple(node.centre)), 0.0
    for axis in range(3):
        place, rate = dot(offset, row_of(node.axes, axis)), dot(way, row_of(node.axes, axis))
        half = node.half[axis] + node.pad + tolerance
        if rate:
            one, other = (-half - place) / rate, (half - place) / rate
            begin, end = max(begin, min(one, other)), min(end, max(one, other))
        elif abs(place) > half:
            return False
    return begin <= end


@inline
def corners_from(pool: BvhPool, node: Record, point: Vector) -> tuple[Vector, Vector, Vector]:
    vertices, at = pool.vertices, node.first_corner
    return (
        minus(row_of(vertices, at), point),
        minus(row_of(vertices, at + 1), point),
        minus(row_of(vertices, at + 2), point),
    )


@inline
def _solid_angle(a: Vector, b: Vector, c: Vector) -> float:
    """Of a triangle, seen from the origin (Van Oosterom and Strackee, 1983)."""
    length_a, length_b, length_c = math.sqrt(dot(a, a)), math.sqrt(dot(b, b)), math.sqrt(dot(c, c))
    spread = length_a * length_b * length_c + dot(a, b) * length_c + dot(b, c) * length_a + dot(c, a) * length_b
    return 2 * math.atan2(dot(a, cross(b, c)), spread)


@internal
def _winding_number(pool: BvhPool, root: int, point: Vector, far: float, stack: IntArray) -> float:
    """About 1 behind the triangles under a node, if they enclose the point, and 0 outside. It fades across a hole."""
    stack[0], top, angle = root, 1, 0.0
    while top:
        top -= 1
        node = pool.nodes[stack[top]]
        offset = minus(triple(node.centre), point)
        square = dot(offset, offset)
        if node.kind == HULL:
            a, b, c = corners_from(pool, node, point)
            angle += _solid_angle(a, b, c)
        elif square > (far * node.radius) ** 2:
            angle += dot(offset, triple(node.area)) / (square * math.sqrt(square))
        else:
            top = push_children(node, stack, top)
    return angle / (4 * math.pi)


@inline
def _side(way: Vector, a: Vector, b: Vector, tolerance: float) -> int:
    """On which side a ray from the origin passes the line through a and b; 0 if it is too close to tell."""
    moment, across = dot(way, cross(a, b)), cross(way, minus(b, a))
    return 0 if moment * moment <= tolerance * tolerance * dot(across, across) else 1 if moment > 0 else -1


@internal
def _crossings(pool: BvhPool, root: int, point: Vector, ray: int, tolerance: float, stack: IntArray) -> float:
    """How many more times a ray leaves the triangles under a node than enters them; NaN if it grazes an edge."""
    height, angle = 0.83 - 1.73 * ray / _RAYS, 0.57 + 2.399963 * ray
    way = math.sqrt(1 - height**2) * math.cos(angle), math.sqrt(1 - height**2) * math.sin(angle), height
    stack[0], top, count = root, 1, 0.0
    while top:
        top -= 1
        node = pool.nodes[stack[top]]
        if not meets_box(node, point, way, math.inf, tolerance):
            continue
        if node.kind != HULL:
            top = push_children(node, stack, top)
            continue
        a, b, c = corners_from(pool, node, point)
        u, v, w = _side(way, a, b, tolerance), _side(way, b, c, tolerance), _side(way, c, a, tolerance)
        if min(u, v, w) < 0 < max(u, v, w):
            continue
        if not u * v * w:
            return math.nan
        if dot(a, cross(b, c)) * u > 0:
            count += u
    return count


@internal
def _is_inside(pool: BvhPool, root: int, point: Vector, tolerance: float, stack: IntArray) -> bool:
    crossings = math.nan
    for ray in range(_RAYS):
        crossings = _crossings(pool, root, point, ray, tolerance, stack)
        if not math.isnan(crossings):
            break
    if not (pool.nodes[root].flags & LEAKY or math.isnan(crossings)):
        return crossings != 0
    # The far field's error adds up over many thin layers, and a ray may leave by a hole. Where the two disagree, the
    # far field is pushed back until the number settles.
    far = FAR
    number = abs(_winding_number(pool, root, point, far, stack))
    settled = abs(number - abs(crossings)) < 0.4
    while not settled:
        far, hulls_are_solid = 4 * far, number
        number = abs(_winding_number(pool, root, point, far, stack))
        settled = not abs(number - hulls_are_solid) > max(abs(number - 0.5) / 2, 0.01)
    return number > 0.5


@internal
def find_holders(pool: BvhPool, root: int, point: Vector, limit: int, stack: IntArray) -> int:
    """Count the bodies under a node that hold the point, up to `limit`. Their roots are left first on the stack."""
    nodes = pool.nodes
    tolerance = _RELATIVE_ROUNDING * (math.sqrt(dot(point, point)) + 2 * nodes[root].radius)
    stack[limit], top, count = root, limit + 1, 0
    while top > limit and count < limit:
        top -= 1
        index = stack[top]
        if not meets_box(nodes[index], point, (0.0, 0.0, 0.0), 0.0, tolerance):
            continue
        if not nodes[index].flags & SOLID_ROOT:
            top = push_children(nodes[index], stack, top)
        elif _is_inside(pool, index, point, tolerance, stack[top:]):
            stack[count] = index
            count += 1
    return count


@kernel
def list_holders(pool_at: Address, points: FloatArray, stack: IntArray, roots: IntArray) -> None:
    """Each point's row of `roots` begins with its holders. The stack needs room for a row to spare."""
    for index in range(len(points)):
        for slot in range(find_holders(open_pool(pool_at), 0, row_of(points, index), roots.shape[1], stack)):
            roots[index, slot] = stack[slot]


@kernel
def winding_numbers(pool_at: Address, points: FloatArray, far: float, stack: IntArray, numbers: FloatArray) -> None:
    """For a pool that is one tree of triangles."""
    for index in range(len(points)):
        numbers[index] = _winding_number(open_pool(pool_at), 0, row_of(points, index), far, stack)
