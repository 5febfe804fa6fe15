"""The nearest points of a check's two parts at one pose, and how the joints move them. Nothing is proven with these.

The pose is one lane of the workspace. Different poses need different leaves, so here the lanes hold a hull's corners.
"""

import math

import numpy as np

from cspace.collision.model.tables import (
    BOUNDING_HULL,
    BRANCH,
    CLUSTER,
    CYLINDER,
    FRAME_ROWS,
    NO_OBSTACLE,
    NODE,
    BvhPool,
    CollisionModel,
    Record,
    Workspace,
)
from cspace.collision.narrowphase.forward_kinematics import relate
from cspace.collision.narrowphase.nodes import (
    along_axes,
    away_from,
    between_boxes,
    has_corners,
    into_axes,
    is_leaf,
    is_primitive,
)
from cspace.collision.narrowphase.pair_checks import obstacle_tree
from cspace.collision.narrowphase.simplex import advance
from cspace.collision.narrowphase.traversal import descends_first, insert_sorted, node_at, push
from robots._jit.bundle import Bundle, integer, nested, real, table
from robots._jit.compiler import inline, internal, separate
from robots._jit.lanes import WIDTH, first_lane, lane, least_of, lesser, load_triples, narrow, where
from robots._jit.vectors import Vector, combined, cross, dot, minus, narrowed, plus, row_of, scaled, triple, wide_row
from robots.model.kinematics import WORLD
from robots.values import FloatArray

MAX_ROUNDS = 40
# In metres: bounds this close have met, and shapes this close have no direction between them.
_CONVERGED, TOUCHING = 2e-8, 1e-6
# Leaves that share their nearest corner differ by no more than this rounding, so only one of them is measured.
_TIED = 1e-7
ZERO = (0.0, 0.0, 0.0)
_NO_OUTLINES = BvhPool(nodes=np.empty(0, NODE), vertices=np.empty((0, 3), np.float32))


class Nearest(Bundle):
    """A question about one check, and its answer."""

    entity: int = integer()
    obstacle: int = integer()
    # A hull for each link, by its number, which is empty if it has none. One with a `count` stands for triangles.
    outlines: BvhPool = nested(BvhPool)
    # The lane that has the pose.
    slot: int = integer()
    # In the second part's frame, as rows: the first's axes, its origin, and a stretch along which it is swept.
    frame: FloatArray = table(np.float64, 2)
    # It is not above zero if the two touch.
    distance: float = real()
    # The points of the first and second part, each in the frame of its own body; and in the second's, the unit normal.
    points: FloatArray = table(np.float64, 2)
    # The nodes that the first and second points are on.
    own_leaf: int = integer()
    leaf: int = integer()
    # The points in the world, about the arm's origin; and the distance's derivative by each joint.
    placed: FloatArray = table(np.float64, 2)
    gradient: FloatArray = table(np.float64)


def new_nearest(joints: int, outlines: BvhPool = _NO_OUTLINES) -> Nearest:
    return Nearest(
        outlines=outlines,
        frame=np.zeros((5, 3)),
        points=np.zeros((3, 3)),
        placed=np.zeros((2, 3)),
        gradient=np.zeros(joints),
    )


@inline
def put(rows: FloatArray, row: int, vector: Vector) -> None:
    rows[row, 0], rows[row, 1], rows[row, 2] = vector


@inline
def length_of(vector: Vector) -> float:
    return math.sqrt(dot(vector, vector))


@inline
def _first_lane_of(vector: Vector) -> Vector:
    return np.float64(lane(vector[0], 0)), np.float64(lane(vector[1], 0)), np.float64(lane(vector[2], 0))


@inline
def _away_from(node: Record, point: Vector) -> Vector:
    return _first_lane_of(away_from(node, narrowed(point)))


@inline
def _column(frames: FloatArray, body: int, column: int, slot: int) -> Vector:
    at = FRAME_ROWS * body + column
    return np.float64(frames[at, slot]), np.float64(frames[at + 4, slot]), np.float64(frames[at + 8, slot])


@inline
def _axes(frames: FloatArray, body: int, slot: int) -> tuple[Vector, Vector, Vector]:
    return _column(frames, body, 0, slot), _column(frames, body, 1, slot), _column(frames, body, 2, slot)


@inline
def turned_in(frames: FloatArray, body: int, slot: int, direction: Vector) -> Vector:
    """A direction of a body in one lane, in the world."""
    x, y, z = _axes(frames, body, slot)
    return combined(x, y, z, direction)


@inline
def _placed_in(frames: FloatArray, body: int, slot: int, point: Vector) -> Vector:
    return plus(turned_in(frames, body, slot, point), _column(frames, body, 3, slot))


@inline
def to_second(frame: FloatArray, point: Vector) -> Vector:
    """A point of the first part, in the second's frame."""
    return plus(combined(row_of(frame, 0), row_of(frame, 1), row_of(frame, 2), point), row_of(frame, 3))


@inline
def to_first(frame: FloatArray, direction: Vector) -> Vector:
    """A direction in the second part's frame, in the first's."""
    return dot(row_of(frame, 0), direction), dot(row_of(frame, 1), direction), dot(row_of(frame, 2), direction)


@inline
def sides(model: CollisionModel, entity: int, obstacle: int) -> tuple[int, BvhPool, int, int]:
    """The first part; and the second's pool, root and body."""
    arm = model.arm
    if obstacle == NO_OBSTACLE:
        pair = arm.pairs[entity - len(arm.parts)]
        return pair.a + 0, arm.pool, arm.parts[pair.b].root + 0, arm.parts[pair.b].body + 0
    pool, root = obstacle_tree(model, obstacle)
    return entity, pool, root, WORLD


@internal
def place_first(model: CollisionModel, workspace: Workspace, found: Nearest, shift: Vector, sweep: Vector) -> int:
    """Set `found.frame` for the first part, moved by `shift` in the second's frame. The bodies have been placed.

    Gives the spare frame, which has it in every lane, without the shift.
    """
    first, _, _, body = sides(model, found.entity, found.obstacle)
    spare = relate(workspace, model.arm.parts[first].body, body)
    for column in range(3):
        put(found.frame, column, _column(workspace.frames, spare, column, found.slot))
    put(found.frame, 3, plus(_column(workspace.frames, spare, 3, found.slot), shift))
    put(found.frame, 4, sweep)
    return spare


@inline
def _lowest_of_primitive(node: Record, up: Vector) -> Vector:
    """In float64, unlike `gjk.support`: a direction between leaves a few microns apart is lost in float32."""
    x, y, z = into_axes(node, up)
    if node.kind == CYLINDER:
        stretch = node.half[0] / math.sqrt(x * x + y * y + 1e-60)
        x, y = x * stretch, y * stretch
    else:
        x, y = math.copysign(1.0, x) * node.half[0], math.copysign(1.0, y) * node.half[1]
    return minus(triple(node.centre), along_axes(node, (x, y, math.copysign(1.0, z) * node.half[2])))


@inline
def lowest(pool: BvhPool, node: Record, up: Vector) -> Vector:
    """The node's point that is least far along a unit direction, before its pad."""
    if not has_corners(node):
        return _lowest_of_primitive(node, up)
    vertices, first, count = pool.vertices, node.first_corner, node.corner_count
    if count < WIDTH:
        best, least = first + 0, math.inf
        for index in range(first, first + count):
            height = dot(up, row_of(vertices, index))
            best, least = (index, height) if height < least else (best, least)
        return wide_row(vertices, best)
    # The last block may overlap the one before it.
    along, last = narrowed(up), count - WIDTH
    heights, blocks = dot(along, load_triples(vertices, first + last)), narrow(np.float64(last))
    for block in range(0, last, WIDTH):
        others = dot(along, load_triples(vertices, first + block))
        heights, blocks = lesser(others, heights), where(others < heights, narrow(np.float64(block)), blocks)
    slot = first_lane(~(least_of(heights) < heights))
    return wide_row(vertices, first + int(lane(blocks, slot)) + slot)


@inline
def _is(a: Vector, b: Vector) -> bool:
    return (a[0] == b[0]) & (a[1] == b[1]) & (a[2] == b[2])


@internal
def convex_points(
    pool_a: BvhPool,
    a: Record,
    pool_b: BvhPool,
    b: Record,
    frame: FloatArray,
    heading: Vector,
    enough: float,
    rounds: int,
) -> tuple[float, Vector, Vector]:
    """GJK before the pads, in b's frame: a lower bound on the distance, a's point, and that less b's.

    It first tries the plane across `heading`. Once the bound is `enough` it stops, and the points mean nothing.
    """
    nearest = heading if dot(heading, heading) > 0 else (1.0, 0.0, 0.0)
    # The simplex, and the point of a that each of its corners comes from.
    first = second = third = from_first = from_second = from_third = nearest
    lower, sweep = 0.0, row_of(frame, 4)
    for round_ in range(rounds):
        length = length_of(nearest)
        if round_ and length < TOUCHING:
            break
        away = scaled(nearest, 1 / length)
        point = to_second(frame, lowest(pool_a, a, to_first(frame, away)))
        point = plus(point, sweep) if dot(away, sweep) < 0 else point
        corner = minus(point, lowest(pool_b, b, scaled(away, -1.0)))
        lower = max(lower, dot(away, corner))
        if lower >= enough:
            return lower, point, corner
        if not round_:
            nearest = first = second = third = corner
            from_first = from_second = from_third = point
            continue
        if length - lower < _CONVERGED:
            break
        closer, square, kept, other = advance(corner, first, second, third, round_)
        if not square < length * length:
            break
        from_second, from_third = (
            from_first if _is(kept, first) else from_second,
            from_third if _is(other, third) else from_second,
        )
        first, second, third, from_first = corner, kept, other, point
        nearest = closer if square > 0 else ZERO
    u, v, w = minus(second, first), minus(third, first), minus(nearest, first)
    # The corners may repeat, or lie on one line.
    damping = 1e-10 * (dot(u, u) + dot(v, v)) + 1e-100
    uu, uv, vv = dot(u, u) + damping, dot(u, v), dot(v, v) + damping
    along_u, along_v = (vv * dot(u, w) - uv * dot(v, w)), (uu * dot(v, w) - uv * dot(u, w))
    offset = plus(scaled(minus(from_second, from_first), along_u), scaled(minus(from_third, from_first), along_v))
    return lower, plus(from_first, scaled(offset, 1 / (uu * vv - uv * uv))), nearest


@internal
def keep_points(found: Nearest, a: Record, b: Record, point: Vector, between: Vector) -> None:
    """Put what `convex_points` gave for two leaves in `found`, with their pads."""
    length = length_of(between)
    away = scaled(between, 1 / max(length, TOUCHING))
    put(found.points, 0, to_first(found.frame, minus(minus(point, scaled(away, a.pad)), row_of(found.frame, 3))))
    put(found.points, 1, plus(minus(point, between), scaled(away, b.pad)))
    put(found.points, 2, away)
    found.distance = (length if length >= TOUCHING else 0.0) - (a.pad + b.pad)


@inline
def unwrapped(pool: BvhPool, index: int) -> int:
    """The leaf that a bounding hull wraps, which is hardly slower to measure; or any other node itself."""
    if index < len(pool.nodes):
        node = pool.nodes[index]
        if node.kind == BOUNDING_HULL and node.count == 1 and is_leaf(pool.nodes[node.first]):
            return node.first + 0
    return index


@inline
def _reach(node: Record, direction: Vector) -> float:
    """How far the node's box goes from its centre along a unit direction, with its pad."""
    x, y, z = into_axes(node, direction)
    return dot((abs(x), abs(y), abs(z)), triple(node.half)) + node.pad


@inline
def _gap_across(a: Record, b: Record, frame: FloatArray, offset: Vector, normal: Vector) -> float:
    """The width of the slab with this unit normal between two nodes' boxes, whose centres are `offset` apart."""
    closing = min(dot(normal, row_of(frame, 4)), 0.0)
    return dot(normal, offset) + closing - _reach(a, to_first(frame, normal)) - _reach(b, normal)


@inline
def _least_gap(a: Record, b: Record, normal: Vector, wanted: float, found: Nearest, frames: FloatArray) -> float:
    """A lower bound for two nodes, from ever costlier tests until it is `wanted`."""
    frame, swept = found.frame, length_of(row_of(found.frame, 4))
    centre = to_second(frame, triple(a.centre))
    offset = minus(centre, triple(b.centre))
    lower = -math.inf if _is(normal, ZERO) else _gap_across(a, b, frame, offset, normal)
    if lower >= wanted:
        return lower
    away = _away_from(b, centre)
    length = length_of(away)
    lower = max(lower, length - a.radius - b.pad - swept)
    if lower < wanted and length > TOUCHING:
        lower = max(lower, _gap_across(a, b, frame, offset, scaled(away, 1 / length)))
    if lower < min(wanted, a.radius) and BRANCH in (a.kind, b.kind) and CLUSTER not in (a.kind, b.kind):
        boxes = between_boxes(a, b, narrowed(centre), frames, len(frames) // FRAME_ROWS - 1)
        lower = max(lower, lane(boxes, found.slot) - (a.pad + b.pad) - swept)
    return lower


@inline
def hulls_of(model: CollisionModel, found: Nearest) -> tuple[BvhPool, int, BvhPool, int]:
    """The pool and node of each of the two parts' outlines; or of its own tree's root, if it has none."""
    arm, outlines = model.arm, found.outlines
    first, pool, root, _ = sides(model, found.entity, found.obstacle)
    if found.obstacle == NO_OBSTACLE:
        second = arm.pairs[found.entity - len(arm.parts)].b + 0
        if second < len(outlines.nodes) and outlines.nodes[second].corner_count:
            pool, root = outlines, second
    if first < len(outlines.nodes) and outlines.nodes[first].corner_count:
        return outlines, first, pool, unwrapped(pool, root)
    return arm.pool, unwrapped(arm.pool, arm.parts[first].root + 0), pool, unwrapped(pool, root)


@inline
def _between_outlines(model: CollisionModel, found: Nearest, within: float) -> tuple[float, Vector]:
    """If a link is made of triangles, the distance between the two parts' hulls and its normal; otherwise zeros.

    Most links are nearly convex, so this is often the answer, and the first triangles that match it end the search.
    """
    pool_a, index_a, pool_b, index_b = hulls_of(model, found)
    a, b = pool_a.nodes[index_a], pool_b.nodes[index_b]
    if not (is_leaf(a) and is_leaf(b) and a.count + b.count):
        return 0.0, ZERO
    heading, pads = minus(to_second(found.frame, triple(a.centre)), triple(b.centre)), a.pad + b.pad
    bound, _, between = convex_points(pool_a, a, pool_b, b, found.frame, heading, within + pads + TOUCHING, MAX_ROUNDS)
    if bound <= pads + TOUCHING:
        return 0.0, ZERO
    return bound - pads, scaled(between, 1 / length_of(between))


@separate
def find_nearest(
    model: CollisionModel, workspace: Workspace, found: Nearest, within: float, margin: float, accuracy: float
) -> bool:
    """After `place_first`. Gives whether the two parts are nearer than `within`, and stops at any leaves that touch.

    What it gives beyond `margin`, times `accuracy`, is at most the truth. It does not see one part inside the other.
    """
    pool_a, frames, pending, frame = model.arm.pool, workspace.frames, workspace.pending, found.frame
    first, pool_b, root, _ = sides(model, found.entity, found.obstacle)
    swept = length_of(row_of(frame, 4))
    top = push(pending, 0, unwrapped(pool_a, model.arm.parts[first].root + 0), 1, unwrapped(pool_b, root), 1, 1)
    found.distance, wanted, pending[0].distance = within, within, -math.inf
    # The normal is between the outlines, or else the nearest leaves or hulls so far. Its slab clears most other nodes.
    least, normal = _between_outlines(model, found, within) if len(found.outlines.nodes) else (0.0, ZERO)
    while top and wanted > least + (TOUCHING if least else 0.0):
        top = bottom = top - 1
        if pending[top].distance >= wanted:
            continue
        workspace.work += 1
        index_a, index_b = pending[top].first_a + 0, pending[top].first_b + 0
        a, b = pool_a.nodes[index_a], node_at(pool_b, index_b, workspace)
        pads, are_leaves, heading = a.pad + b.pad, is_leaf(a) and is_leaf(b), normal
        centre = to_second(frame, triple(a.centre))
        if _is(normal, ZERO):
            heading = minus(centre, triple(b.centre)) if has_corners(b) else _away_from(b, centre)
        elif _gap_across(a, b, frame, minus(centre, triple(b.centre)), normal) >= wanted:
            continue
        if are_leaves or swept or (max(a.corner_count, b.corner_count) > 3 and CLUSTER not in (a.kind, b.kind)):
            is_first = found.distance == within
            # Once leaves have been found, a hull that one round does not clear is cheaper opened than refined.
            rounds = MAX_ROUNDS if are_leaves or (is_first and not least) else 1
            bound, point, between = convex_points(pool_a, a, pool_b, b, frame, heading, wanted + pads, rounds)
            if bound >= wanted + pads:
                continue
            length = length_of(between)
            is_nearest = are_leaves and length < max(found.distance + pads, TOUCHING)
            if (is_first or is_nearest) and not least and length >= TOUCHING:
                normal = scaled(between, 1 / length)
            if is_nearest:
                keep_points(found, a, b, point, between)
                found.own_leaf, found.leaf = index_a, index_b
                wanted = min(margin + (found.distance - margin) * accuracy, found.distance - _TIED)
            if are_leaves:
                continue
        opens_a = descends_first(a, b)
        parent = a if opens_a else b
        for child in range(parent.first, parent.first + parent.count):
            index_a, index_b = (unwrapped(pool_a, child), index_b) if opens_a else (index_a, unwrapped(pool_b, child))
            a, b = pool_a.nodes[index_a], node_at(pool_b, index_b, workspace)
            lower = _least_gap(a, b, normal, wanted, found, frames)
            if lower < wanted:
                top = push(pending, top, index_a, 1, index_b, 1, 1)
                insert_sorted(pending, bottom, top - 1, lower)
    return found.distance < within


@inline
def _add_motion(
    model: CollisionModel, frames: FloatArray, body: int, point: Vector, along: Vector, found: Nearest
) -> None:
    """Add how fast each joint moves a point of the body `along` a direction."""
    while body != WORLD:
        step, axis = model.arm.bodies[body - 1], _column(frames, body, 2, found.slot)
        velocity = axis if step.prismatic else cross(axis, minus(point, _column(frames, body, 3, found.slot)))
        found.gradient[step.source] += step.multiplier * dot(along, velocity)
        body = step.parent


@internal
def add_gradient(model: CollisionModel, workspace: Workspace, found: Nearest, normal: Vector) -> None:
    """Fill in `found.placed`, and add how fast the joints part those points along a normal in the second's frame."""
    first, _, _, body = sides(model, found.entity, found.obstacle)
    frames, own_body, slot = workspace.frames, model.arm.parts[first].body + 0, found.slot
    away = turned_in(frames, body, slot, normal)
    put(found.placed, 0, _placed_in(frames, own_body, slot, row_of(found.points, 0)))
    put(found.placed, 1, _placed_in(frames, body, slot, row_of(found.points, 1)))
    _add_motion(model, frames, own_body, row_of(found.placed, 0), away, found)
    _add_motion(model, frames, body, row_of(found.placed, 1), scaled(away, -1.0), found)


@separate
def measure(model: CollisionModel, workspace: Workspace, found: Nearest) -> float:
    """The distance between `found.points`, which may be from another pose. It fills in `placed` and `gradient`.

    On a ball, box or cylinder the second point first slides to the nearest place.
    """
    place_first(model, workspace, found, ZERO, ZERO)
    leaf = node_at(sides(model, found.entity, found.obstacle)[1], found.leaf, workspace)
    own = to_second(found.frame, row_of(found.points, 0))
    between, pad = minus(own, row_of(found.points, 1)), 0.0
    if is_primitive(leaf):
        between, pad = _away_from(leaf, own), leaf.pad
    length = length_of(between)
    away = scaled(between, 1 / length if length >= TOUCHING else 0.0)
    put(found.points, 1, minus(own, scaled(away, length - pad)))
    found.gradient[:] = 0.0
    add_gradient(model, workspace, found, away)
    return length - pad
