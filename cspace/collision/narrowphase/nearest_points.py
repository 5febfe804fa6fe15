"""The nearest points of a check's two parts at one pose, and how the joints move them. Nothing is proven with these.

The pose fills every lane, so that the lanes' own kinematics and GJK serve, and lane 0 is read.
"""

import math

import numpy as np

from cspace.collision.model.tables import (
    CLUSTER,
    NO_OBSTACLE,
    BvhPool,
    CollisionModel,
    Record,
    Workspace,
)
from cspace.collision.narrowphase.forward_kinematics import column_of, placed, relate, turned, turned_back
from cspace.collision.narrowphase.gjk import support
from cspace.collision.narrowphase.nodes import away_from, between_boxes, is_leaf, is_primitive, squared_distance
from cspace.collision.narrowphase.pair_checks import obstacle_tree
from cspace.collision.narrowphase.simplex import advance
from cspace.collision.narrowphase.traversal import descends_first, insert_sorted, node_at, push, unpacked
from robots._jit.bundle import Bundle, integer, real, table
from robots._jit.compiler import inline, internal, separate
from robots._jit.lanes import lane, wide
from robots._jit.vectors import Vector, cross, dot, minus, narrowed, plus, row_of, scaled, triple, widened
from robots.model.kinematics import WORLD
from robots.values import FloatArray

_MAX_ROUNDS = 40
# In metres: bounds this close have met, and shapes this close have no direction between them.
_CONVERGED, _TOUCHING = 2e-8, 1e-6


class Nearest(Bundle):
    """The answer for one check."""

    entity: int = integer()
    obstacle: int = integer()
    # It is not above zero if the two touch.
    distance: float = real()
    # The points of the first and second part, each in the frame of its own body.
    points: FloatArray = table(np.float64, 2)
    # The node that the second point is on.
    leaf: int = integer()
    # From `measure`: the points in the world, about the arm's origin; and the distance's derivative by each joint.
    placed: FloatArray = table(np.float64, 2)
    gradient: FloatArray = table(np.float64)


def new_nearest(joints: int) -> Nearest:
    return Nearest(points=np.zeros((2, 3)), placed=np.zeros((2, 3)), gradient=np.zeros(joints))


@inline
def first_lane_of(vector: Vector) -> Vector:
    return lane(wide(vector[0]), 0), lane(wide(vector[1]), 0), lane(wide(vector[2]), 0)


@inline
def _put(rows: FloatArray, row: int, vector: Vector) -> None:
    rows[row, 0], rows[row, 1], rows[row, 2] = vector


@inline
def _sides(model: CollisionModel, entity: int, obstacle: int) -> tuple[int, BvhPool, int, int]:
    """The first part; and the second's pool, root and body."""
    arm = model.arm
    if obstacle == NO_OBSTACLE:
        pair = arm.pairs[entity - len(arm.parts)]
        return pair.a + 0, arm.pool, arm.parts[pair.b].root + 0, arm.parts[pair.b].body + 0
    pool, root = obstacle_tree(model, obstacle)
    return entity, pool, root, WORLD


@inline
def _is(a: Vector, b: Vector) -> bool:
    return a[0] == b[0] and a[1] == b[1] and a[2] == b[2]


@internal
def _convex_points(
    pool_a: BvhPool, a: Record, pool_b: BvhPool, b: Record, frame: int, frames: FloatArray, enough: float
) -> tuple[float, Vector, Vector]:
    """GJK before the pads, in b's frame: a lower bound on the distance, a's point, and that less b's.

    It stops once the bound is `enough`.
    """
    heading = minus(first_lane_of(placed(frames, frame, triple(a.centre))), triple(b.centre))
    nearest = heading if dot(heading, heading) > 0 else (1.0, 0.0, 0.0)
    # The simplex, and the point of a that each of its corners comes from.
    first = second = third = from_first = from_second = from_third = nearest
    lower = 0.0
    for round_ in range(_MAX_ROUNDS):
        length = math.sqrt(dot(nearest, nearest))
        if round_ and length < _TOUCHING:
            break
        away = scaled(nearest, 1 / length)
        own = support(pool_a, a, turned_back(frames, frame, narrowed(scaled(away, -1.0))))
        point = first_lane_of(placed(frames, frame, own))
        corner = minus(point, first_lane_of(support(pool_b, b, narrowed(away))))
        lower = max(lower, dot(away, corner))
        if not round_:
            nearest = first = second = third = corner
            from_first = from_second = from_third = point
        if lower >= enough or (round_ and length - lower < _CONVERGED):
            break
        closer, square, kept, other = advance(widened(corner), widened(first), widened(second), widened(third), 3)
        if round_ and not lane(square, 0) < length * length:
            break
        from_second, from_third = (
            from_first if _is(first_lane_of(kept), first) else from_second,
            from_third if _is(first_lane_of(other), third) else from_second,
        )
        first, second, third, from_first = corner, first_lane_of(kept), first_lane_of(other), point
        nearest = first_lane_of(closer) if lane(square, 0) > 0 else (0.0, 0.0, 0.0)
    u, v, w = minus(second, first), minus(third, first), minus(nearest, first)
    # The corners may repeat, or lie on one line.
    damping = 1e-10 * (dot(u, u) + dot(v, v)) + 1e-100
    uu, uv, vv = dot(u, u) + damping, dot(u, v), dot(v, v) + damping
    along_u, along_v = (vv * dot(u, w) - uv * dot(v, w)), (uu * dot(v, w) - uv * dot(u, w))
    offset = plus(scaled(minus(from_second, from_first), along_u), scaled(minus(from_third, from_first), along_v))
    return lower, plus(from_first, scaled(offset, 1 / (uu * vv - uv * uv))), nearest


@separate
def find_nearest(
    model: CollisionModel, workspace: Workspace, found: Nearest, within: float, margin: float, accuracy: float
) -> bool:
    """For `found.entity` and `found.obstacle`, with the bodies placed. Gives whether they are nearer than `within`.

    What it gives beyond `margin`, times `accuracy`, is at most the truth. It does not see one part inside the other.
    """
    pool_a, frames, pending = model.arm.pool, workspace.frames, workspace.pending
    first, pool_b, root, body = _sides(model, found.entity, found.obstacle)
    part = model.arm.parts[first]
    frame = relate(workspace, part.body, body)
    found.distance, wanted, top = within, within, push(pending, 0, part.root, 1, root, 1, 1)
    pending[0].distance = -math.inf
    while top and found.distance > 0:
        top = bottom = top - 1
        first_a, count_a, first_b, count_b, _ = unpacked(pending[top])
        if pending[top].distance >= wanted:
            continue
        workspace.work += 1
        for index_a in range(first_a, first_a + count_a):
            a = pool_a.nodes[index_a]
            centre = placed(frames, frame, triple(a.centre))
            for index_b in range(first_b, first_b + count_b):
                b = node_at(pool_b, index_b, workspace)
                pads, are_leaves = a.pad + b.pad, is_leaf(a) and is_leaf(b)
                lower = math.sqrt(lane(squared_distance(b, centre), 0)) - a.radius - b.pad
                if lower < wanted and CLUSTER not in (a.kind, b.kind):
                    lower = max(lower, lane(between_boxes(a, b, centre, frames, frame), 0) - pads)
                    if lower < wanted and (are_leaves or max(a.corner_count, b.corner_count) > 3):
                        bound, point, between = _convex_points(pool_a, a, pool_b, b, frame, frames, wanted + pads)
                        lower, length = max(lower, bound - pads), math.sqrt(dot(between, between))
                        if are_leaves and lower < wanted and length - pads < found.distance:
                            away = scaled(between, 1 / max(length, _TOUCHING))
                            own = minus(minus(point, scaled(away, a.pad)), column_of(frames, frame, 3))
                            _put(found.points, 0, first_lane_of(turned_back(frames, frame, own)))
                            _put(found.points, 1, plus(minus(point, between), scaled(away, b.pad)))
                            found.distance, found.leaf = (length if length >= _TOUCHING else 0.0) - pads, index_b
                            wanted = min(margin + (found.distance - margin) * accuracy, found.distance)
                if lower < wanted and not are_leaves:
                    if descends_first(a, b):
                        top = push(pending, top, a.first, a.count, index_b, 1, 1)
                    else:
                        top = push(pending, top, index_a, 1, b.first, b.count, 1)
                    insert_sorted(pending, bottom, top - 1, lower)
    return found.distance < within


@inline
def _add_motion(
    model: CollisionModel, frames: FloatArray, body: int, point: Vector, along: Vector, gradient: FloatArray
) -> None:
    """Add how fast each joint moves a point of the body `along` a direction."""
    while body != WORLD:
        step, axis = model.arm.bodies[body - 1], first_lane_of(column_of(frames, body, 2))
        velocity = axis if step.prismatic else cross(axis, minus(point, first_lane_of(column_of(frames, body, 3))))
        gradient[step.source] += step.multiplier * dot(along, velocity)
        body = step.parent


@separate
def measure(model: CollisionModel, workspace: Workspace, found: Nearest) -> float:
    """The distance between `found.points`, which may be from another pose. It fills in `placed` and `gradient`.

    On a ball, box or cylinder the second point first slides to the nearest place.
    """
    first, pool, _, body = _sides(model, found.entity, found.obstacle)
    frames, part = workspace.frames, model.arm.parts[first]
    own, other = first_lane_of(placed(frames, part.body, row_of(found.points, 0))), row_of(found.points, 1)
    leaf = node_at(pool, found.leaf, workspace)
    between = minus(own, first_lane_of(placed(frames, body, other)))
    pad = 0.0
    if is_primitive(leaf):
        local = turned_back(frames, body, minus(own, column_of(frames, body, 3)))
        between, pad = first_lane_of(turned(frames, body, away_from(leaf, local))), leaf.pad
    length = math.sqrt(dot(between, between))
    away = scaled(between, 1 / length if length >= _TOUCHING else 0.0)
    other = minus(own, scaled(away, length - pad))
    _put(found.placed, 0, own)
    _put(found.placed, 1, other)
    found.gradient[:] = 0.0
    _add_motion(model, frames, part.body, own, away, found.gradient)
    _add_motion(model, frames, body, other, scaled(away, -1.0), found.gradient)
    return length - pad
