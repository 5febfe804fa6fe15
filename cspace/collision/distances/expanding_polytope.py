"""The shortest shift that parts the hulls of two nodes, by the expanding polytope algorithm (van den Bergen, 2001).

The shifts of the first node at which the two meet are a convex set. A polytope grows inside it, always at the face
that is nearest to no shift at all, until that face lies on the set's boundary.
"""

import math

import numpy as np

from cspace.collision.model.tables import CLUSTER, BvhPool, Workspace
from cspace.collision.narrowphase.nearest_points import (
    ZERO,
    Nearest,
    length_of,
    lowest,
    put,
    to_first,
    to_second,
    unwrapped,
)
from cspace.collision.narrowphase.traversal import node_at
from cspace.collision.narrowphase.winding import push_children
from robots._jit.bundle import Bundle, integer, table
from robots._jit.compiler import inline, internal, separate
from robots._jit.vectors import Vector, cross, dot, minus, row_of, scaled, triple
from robots.values import FloatArray, IntArray

_MAX_CORNERS = 160
# In metres: bounds this close have met, and a corner this near a face's plane is in it.
_CONVERGED, _IN_PLANE = 5e-8, 1e-11


class Polytope(Bundle):
    # The two nodes, a unit direction in the second's frame, and the shift in the set that goes furthest that way.
    a: int = integer()
    b: int = integer()
    way: FloatArray = table(np.float64)
    furthest: FloatArray = table(np.float64)
    corners: FloatArray = table(np.float64, 2)
    # Three corners each, anticlockwise from outside; and the outward normal and the offset along it.
    faces: IntArray = table(np.int64, 2)
    planes: FloatArray = table(np.float64, 2)
    face_count: int = integer()
    # The edges round the faces that a new corner sees.
    horizon: IntArray = table(np.int64, 2)


def new_polytope() -> Polytope:
    faces = 2 * _MAX_CORNERS
    return Polytope(
        way=np.zeros(3),
        furthest=np.zeros(3),
        corners=np.empty((_MAX_CORNERS, 3)),
        faces=np.empty((faces, 3), np.int64),
        planes=np.empty((faces, 4)),
        horizon=np.empty((3 * faces, 2), np.int64),
    )


@internal
def _lowest_under(pool: BvhPool, root: int, up: Vector, workspace: Workspace) -> Vector:
    """Like `lowest`, for all that a cluster holds. Any other node stands for what is under it."""
    node = node_at(pool, root, workspace)
    if node.kind != CLUSTER:
        return lowest(pool, node, up)
    stack, best, least = workspace.stack, ZERO, math.inf
    top = push_children(node, stack, 0)
    while top:
        top -= 1
        node = pool.nodes[unwrapped(pool, stack[top] + 0)]
        if dot(up, triple(node.centre)) - node.radius >= least:
            continue
        if node.kind == CLUSTER:
            top = push_children(node, stack, top)
            continue
        point = minus(lowest(pool, node, up), scaled(up, node.pad))
        if dot(up, point) < least:
            best, least = point, dot(up, point)
    return best


@inline
def _pad_of(pool: BvhPool, root: int, workspace: Workspace) -> float:
    """What `_lowest_under` leaves out. A polytope would need many corners to follow a rounded shape."""
    node = node_at(pool, root, workspace)
    return 0.0 if node.kind == CLUSTER else node.pad


@separate
def overlap_along(pool_a: BvhPool, pool_b: BvhPool, found: Nearest, polytope: Polytope, workspace: Workspace) -> float:
    """How far `polytope.a` must shift along `polytope.way` for a plane across that to part it from `polytope.b`.

    That shift, without the pads, is left in `polytope.furthest`. `found.frame` places the nodes.
    """
    workspace.work += 1
    way, a, b = triple(polytope.way), polytope.a, polytope.b
    own = to_second(found.frame, _lowest_under(pool_a, a, to_first(found.frame, way), workspace))
    shift = minus(_lowest_under(pool_b, b, scaled(way, -1.0), workspace), own)
    polytope.furthest[0], polytope.furthest[1], polytope.furthest[2] = shift
    return dot(way, shift) + _pad_of(pool_a, a, workspace) + _pad_of(pool_b, b, workspace)


@inline
def aim(polytope: Polytope, way: Vector) -> None:
    polytope.way[0], polytope.way[1], polytope.way[2] = way


@inline
def _furthest_shift(
    pool_a: BvhPool, pool_b: BvhPool, found: Nearest, polytope: Polytope, way: Vector, workspace: Workspace
) -> Vector:
    aim(polytope, way)
    overlap_along(pool_a, pool_b, found, polytope, workspace)
    return triple(polytope.furthest)


@internal
def _add_face(polytope: Polytope, i: int, j: int, k: int) -> None:
    corner, face = row_of(polytope.corners, i), polytope.face_count
    normal = cross(minus(row_of(polytope.corners, j), corner), minus(row_of(polytope.corners, k), corner))
    length = length_of(normal)
    normal = scaled(normal, 1 / length if length else 0.0)
    polytope.faces[face, 0], polytope.faces[face, 1], polytope.faces[face, 2] = i, j, k
    put(polytope.planes, face, normal)
    polytope.planes[face, 3] = dot(normal, corner) if length else math.inf
    polytope.face_count += 1


@inline
def _add_corner(polytope: Polytope, corner: int) -> bool:
    """Replace the faces that it sees. Gives False if there is no room."""
    faces, planes, horizon, point = polytope.faces, polytope.planes, polytope.horizon, row_of(polytope.corners, corner)
    count, edges = polytope.face_count, 0
    for face in range(count - 1, -1, -1):
        if dot(row_of(planes, face), point) - planes[face, 3] <= _IN_PLANE:
            continue
        for side in range(3):
            start, end, twin = faces[face, side], faces[face, side + 1 if side < 2 else 0], 0
            while twin < edges and not (horizon[twin, 0] == end and horizon[twin, 1] == start):
                twin += 1
            if twin < edges:
                edges -= 1
                horizon[twin, 0], horizon[twin, 1] = horizon[edges, 0], horizon[edges, 1]
            else:
                horizon[edges, 0], horizon[edges, 1] = start, end
                edges += 1
        count -= 1
        faces[face, 0], faces[face, 1], faces[face, 2] = faces[count, 0], faces[count, 1], faces[count, 2]
        put(planes, face, row_of(planes, count))
        planes[face, 3] = planes[count, 3]
    polytope.face_count = count
    if not edges or count + edges > len(faces):
        return False
    for edge in range(edges):
        _add_face(polytope, horizon[edge, 0], horizon[edge, 1], corner)
    return True


@inline
def _way_across(corners: FloatArray, count: int) -> Vector:
    """A unit direction at right angles to all that the first one, two or three corners span."""
    if count == 1:
        return 1.0, 0.0, 0.0
    edge = minus(row_of(corners, 1), row_of(corners, 0))
    # The first edge has some length along x.
    way = cross(edge, minus(row_of(corners, 2), row_of(corners, 0)) if count == 3 else (0.0, 0.0, 1.0))
    return scaled(way, 1 / length_of(way))


@separate
def aim_shallowest(pool_a: BvhPool, pool_b: BvhPool, found: Nearest, polytope: Polytope, workspace: Workspace) -> None:
    """Set the way with the least `overlap_along` it, for nodes whose hulls meet even without their pads."""
    corners, planes = polytope.corners, polytope.planes
    put(corners, 0, _furthest_shift(pool_a, pool_b, found, polytope, (0.0, 0.0, 1.0), workspace))
    best, least = ZERO, math.inf
    for count in range(1, 4):
        way, height = _way_across(corners, count), -math.inf
        for _ in range(2):
            corner = _furthest_shift(pool_a, pool_b, found, polytope, way, workspace)
            if dot(way, corner) < least:
                best, least = way, dot(way, corner)
            if dot(way, minus(corner, row_of(corners, 0))) > height:
                height = dot(way, minus(corner, row_of(corners, 0)))
                put(corners, count, corner)
            way = scaled(way, -1.0)
        # A flat set, as that of two capsules' axes, is left at once by going across it.
        if height < _CONVERGED:
            aim(polytope, best)
            return
    i, j = (2, 1) if dot(_way_across(corners, 3), minus(row_of(corners, 3), row_of(corners, 0))) > 0 else (1, 2)
    polytope.face_count = 0
    _add_face(polytope, 0, i, j)
    _add_face(polytope, 0, 3, i)
    _add_face(polytope, i, 3, j)
    _add_face(polytope, j, 3, 0)
    for count in range(4, len(corners)):
        nearest, offset = 0, math.inf
        for face in range(polytope.face_count):
            nearest, offset = (face, planes[face, 3]) if planes[face, 3] < offset else (nearest, offset)
        if offset == math.inf:
            break
        way = row_of(planes, nearest)
        corner = _furthest_shift(pool_a, pool_b, found, polytope, way, workspace)
        if dot(way, corner) < least:
            best, least = way, dot(way, corner)
        put(corners, count, corner)
        if least - offset < _CONVERGED or not _add_corner(polytope, count):
            break
    aim(polytope, best)
