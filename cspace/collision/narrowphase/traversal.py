"""Traversing two bounding-volume hierarchies together (Larsen, Gottschalk, Lin and Manocha, 2000).

Each pair of nodes goes through ever costlier bounds on its gap: a sphere, two boxes, and GJK. Only leaves are exact.

A *gap* is a distance less its margin, in metres. In a sweep, a *stretch* is a step of the curve's parameter to each
side of a lane's instant, and `safe` is the stretch that is still thought to be free. Nodes are as in `tables.NODE`.
"""

from typing import NamedTuple

from cspace.collision.continuous.motion_bounds import (
    ACCELERATION,
    SPEED,
    SPEED_ROUNDING,
    SPIN,
    bound_of,
    time_to_close,
    twist_of,
)
from cspace.collision.model.tables import (
    BALL,
    BALLS,
    BOUNDING_HULL,
    BRANCH,
    CLUSTER,
    COLLISION_QUERY,
    CYLINDER,
    SOLID_ROOT,
    SWEEP_QUERY,
    TIGHT,
    BvhPool,
    Record,
    Workspace,
)
from cspace.collision.narrowphase.forward_kinematics import placed
from cspace.collision.narrowphase.gjk import gap_bounds
from cspace.collision.narrowphase.nodes import away_from, between_boxes, is_leaf, is_primitive, squared_distance
from robots._jit.compiler import inline, separate
from robots._jit.lanes import (
    Lanes,
    Mask,
    absolute,
    first_lane,
    greater,
    lane,
    lesser,
    load,
    narrow,
    sqrt,
    store,
    where,
)
from robots._jit.vectors import Vector, cross, dot, minus, plus, triple
from robots.values import FloatArray, RecordArray

# A tight bounding hull's gap serves a sweep, unless it is less than this.
_WORTH_DESCENDING = 2e-4
# So does a loose node's, if it exceeds this plus a share of the node's radius, which is about what its children gain.
_FAR = 5e-3
_HULL_SLACK, _CLUSTER_SLACK = 0.1, 0.5
# Triangles and a prism's wedges have no more than this, and fill their boxes well enough.
_CORNERS_OF_A_WEDGE = 6


class _Query(NamedTuple):
    """What stays the same through one traversal. Outside a sweep, `speed` is 1, so that a stretch is a gap."""

    # Places tree a in tree b's frame.
    frame: int
    margin: Lanes
    min_gap: float
    accuracy: float
    sweeping: bool
    hulls_are_solid: bool
    # Bounds on the speed and acceleration of tree a's points, and on its angular speed.
    speed: Lanes
    acceleration: float
    spin: float
    inverse_speed: Lanes
    # Tree a's twist at the instant, and a bound on the rounding error of a velocity that is worked out from it.
    angular: Vector
    linear: Vector
    velocity_error: Lanes


class _Bounds(NamedTuple):
    """On the gap between two nodes; and the stretch that they prove free."""

    lower: Lanes
    upper: Lanes
    cleared: Lanes


@inline
def push(pending: RecordArray, top: int, first_a: int, count_a: int, first_b: int, count_b: int, lanes: Mask) -> int:
    entry = pending[top]
    entry.first_a, entry.count_a, entry.first_b, entry.count_b, entry.lanes = first_a, count_a, first_b, count_b, lanes
    return top + 1


@inline
def unpacked(entry: Record) -> tuple[int, int, int, int, Mask]:
    return entry.first_a, entry.count_a, entry.first_b, entry.count_b, entry.lanes


@inline
def node_at(pool: BvhPool, index: int, workspace: Workspace) -> Record:
    """A cloud's point is good only until the next one is asked for."""
    if index < len(pool.nodes):
        return pool.nodes[index]
    ball = workspace.ball[0]
    for axis in range(3):
        ball.centre[axis] = ball.anchor[axis] = pool.vertices[index - len(pool.nodes), axis]
    ball.radius = ball.pad = ball.inner = pool.ball_radius
    return ball


@inline
def _between_anchors(a: Record, b: Record, frames: FloatArray, frame: int) -> Lanes:
    """An upper bound on the distance between the true geometry under two nodes."""
    anchor = placed(frames, frame, triple(a.anchor))
    if is_primitive(b):
        return sqrt(squared_distance(b, anchor)) - (a.inner + b.pad)
    offset = minus(anchor, triple(b.anchor))
    return sqrt(dot(offset, offset)) - (a.inner + b.inner)


@inline
def _balls_within(
    nodes: RecordArray, cluster: Record, b: Record, frames: FloatArray, frame: int, radius: Lanes
) -> Mask:
    """The commonest test of all, on a robot made of spheres."""
    hits = 0
    for index in range(cluster.first, cluster.first + cluster.count):
        limit = radius + nodes[index].radius
        hits |= squared_distance(b, placed(frames, frame, triple(nodes[index].centre))) < limit * limit
    return hits


@inline
def _is_worth_gjk(a: Record, b: Record) -> bool:
    """Whether either node fills its box so poorly that GJK is worth its cost against a mere branch."""
    if BOUNDING_HULL in (a.kind, b.kind):
        return BRANCH not in (a.kind, b.kind)
    return max(a.corner_count, b.corner_count) > _CORNERS_OF_A_WEDGE or CYLINDER in (a.kind, b.kind)


@inline
def _is_tight(node: Record) -> bool:
    return is_leaf(node) or node.flags & TIGHT != 0


@inline
def descends_first(a: Record, b: Record) -> bool:
    """Whether to descend into a, and not b. The larger goes first, but a tight hull waits for a loose one."""
    if is_leaf(a) or is_leaf(b):
        return is_leaf(b)
    if a.kind != BRANCH and b.kind != BRANCH and _is_tight(a) != _is_tight(b):
        return _is_tight(b)
    return a.radius >= b.radius


@inline
def insert_sorted(pending: RecordArray, bottom: int, at: int, distance: float) -> None:
    """Keep the entries from `bottom` up sorted, nearest on top: a hit or a short gap found early spares the rest."""
    first_a, count_a, first_b, count_b, lanes = unpacked(pending[at])
    while at > bottom and pending[at - 1].distance < distance:
        pending[at] = pending[at - 1]
        at -= 1
    push(pending, at, first_a, count_a, first_b, count_b, lanes)
    pending[at].distance = distance


@inline
def _query(workspace: Workspace, top_node: Record, frame: int, margin: Lanes, entity: int) -> _Query:
    speed = narrow(bound_of(workspace, entity, SPEED))
    acceleration, spin = bound_of(workspace, entity, ACCELERATION), bound_of(workspace, entity, SPIN)
    angular, linear = twist_of(workspace.twists, frame)
    velocity_error = speed * (SPEED_ROUNDING - 1) + spin * workspace.lever_rounding
    sweeping = workspace.mode == SWEEP_QUERY
    if sweeping:
        # Over a short stretch, the present speed and the most that it can grow give a better bound.
        velocity = plus(linear, cross(angular, placed(workspace.frames, frame, triple(top_node.centre))))
        present = sqrt(dot(velocity, velocity)) + sqrt(dot(angular, angular)) * top_node.radius
        speed = lesser(present + velocity_error + load(workspace.safe, 0) * (acceleration / 2), speed)
    return _Query(
        frame=frame,
        margin=margin,
        min_gap=workspace.min_gap,
        accuracy=workspace.accuracy,
        sweeping=sweeping,
        hulls_are_solid=bool(workspace.hulls_are_solid),
        speed=speed,
        acceleration=acceleration,
        spin=spin,
        inverse_speed=1.0 / speed,
        angular=angular,
        linear=linear,
        velocity_error=velocity_error,
    )


@inline
def _search_radius(query: _Query, safe: Lanes) -> Lanes:
    """Nothing further off than this can hit, or shorten the safe stretch."""
    return query.margin + greater(safe * query.speed, query.min_gap)


@inline
def _undecided(query: _Query, bounds: _Bounds, safe: Lanes) -> Mask:
    return (bounds.cleared < safe) | (bounds.lower < query.min_gap)


@inline
def _sphere_bounds(query: _Query, a: Record, b: Record, centre: Vector, velocity: Vector, distance: Lanes) -> _Bounds:
    """From a's sphere, whose centre is at `distance` from b. The upper bound holds only if a is that sphere."""
    gap = distance - query.margin - (a.radius + b.pad)
    cleared = gap * query.inverse_speed
    if query.sweeping:
        closing = absolute(dot(away_from(b, centre), velocity)) / distance + query.velocity_error
        # Going straight on at their present velocities, a ball's points spread a little.
        cleared = greater(time_to_close(gap, closing, query.acceleration + a.radius * query.spin * query.spin), cleared)
    return _Bounds(gap, gap, cleared)


@inline
def _box_bounds(query: _Query, a: Record, b: Record, centre: Vector, frames: FloatArray, known: _Bounds) -> _Bounds:
    lower = greater(between_boxes(a, b, centre, frames, query.frame) - query.margin - (a.pad + b.pad), known.lower)
    return _Bounds(lower, known.upper, greater(lower * query.inverse_speed, known.cleared))


@inline
def _with_slab(
    query: _Query, a: Record, velocity: Vector, slab: tuple[Lanes, Lanes, Vector], known: _Bounds
) -> _Bounds:
    """Take in what GJK found. Only motion across the slab that it gives can close the gap."""
    width, upper, normal = slab
    lower = greater(width, known.lower)
    cleared = greater(lower * query.inverse_speed, known.cleared)
    if query.sweeping:
        tilting = cross(normal, query.angular)
        closing = (
            absolute(dot(normal, velocity)) + sqrt(dot(tilting, tilting)) * (a.radius + a.pad) + query.velocity_error
        )
        cleared = greater(time_to_close(width, closing, query.acceleration), cleared)
    return _Bounds(lower, lesser(upper, known.upper), cleared)


@inline
def _are_leaves(a: Record, b: Record) -> bool:
    return is_leaf(a) and is_leaf(b)


@inline
def _need_no_descent(query: _Query, a: Record, b: Record) -> bool:
    """Whether the two nodes' own gap may stand for that of everything under them."""
    return _are_leaves(a, b) or ((query.sweeping or query.hulls_are_solid) and _is_tight(a) and _is_tight(b))


@inline
def _shrunk_step(query: _Query, a: Record, b: Record, bounds: _Bounds, near: Mask, safe: Lanes) -> Lanes:
    """The safe stretch, once these two nodes are allowed for in the `near` lanes."""
    if _need_no_descent(query, a, b):
        if not (_are_leaves(a, b) or query.hulls_are_solid):
            near &= ~(bounds.lower < max(query.min_gap, _WORTH_DESCENDING))
        return where(near, lesser(greater(bounds.cleared, 0.0), safe), safe)
    if not query.sweeping or a.kind == BRANCH or b.kind == BRANCH:
        # Nothing below can clear much more than the upper bound, so the search settles for a fraction of that.
        enough = greater(bounds.cleared, bounds.upper * query.accuracy * query.inverse_speed)
        return where(near, lesser(greater(enough, 0.0), safe), safe)
    loose = (0.0 if _is_tight(a) else a.radius) + (0.0 if _is_tight(b) else b.radius)
    slack = loose * (_CLUSTER_SLACK if CLUSTER in (a.kind, b.kind) else _HULL_SLACK)
    return where(near & (_FAR + slack < bounds.lower), lesser(greater(bounds.cleared, 0.0), safe), safe)


@inline
def _compare(
    query: _Query,
    pool_a: BvhPool,
    a: Record,
    pool_b: BvhPool,
    b: Record,
    centre: Vector,
    distance: Lanes,
    near: Mask,
    safe: Lanes,
    stop_at_hit: bool,
    workspace: Workspace,
) -> tuple[Mask, Mask, _Bounds]:
    """Of the `near` lanes, those in which two nodes hit, and those that the nodes may still bear on; and the bounds."""
    min_gap, final, boxed = query.min_gap, _need_no_descent(query, a, b), a.kind != CLUSTER and b.kind != CLUSTER
    velocity = plus(query.linear, cross(query.angular, centre)) if query.sweeping else query.linear
    bounds = _sphere_bounds(query, a, b, centre, velocity, distance)
    if query.sweeping:
        near &= _undecided(query, bounds, safe)
    if not near:
        return 0, 0, bounds
    if not (a.kind == BALL and is_primitive(b)):
        # A bounding hull fills its box so poorly that GJK would nearly always follow.
        if boxed and (a.kind != BOUNDING_HULL or not (is_primitive(b) or b.kind == BOUNDING_HULL)):
            bounds = _box_bounds(query, a, b, centre, workspace.frames, bounds)
            near &= _undecided(query, bounds, safe)
            if not near:
                return 0, 0, bounds
        upper = _between_anchors(a, b, workspace.frames, query.frame) - query.margin
        bounds, touching = _Bounds(bounds.lower, upper, bounds.cleared), near & (upper < min_gap)
        if touching and stop_at_hit:
            return touching, 0, bounds
        unsettled = near & ~touching & (bounds.lower < greater(upper * query.accuracy, min_gap))
        if (near if query.sweeping and final else unsettled) and (final or (boxed and _is_worth_gjk(a, b))):
            need = lesser(upper * query.accuracy, safe * query.speed)
            # Outside a sweep, the bounds that are known already settle the other lanes.
            lanes, stops = near & ~touching if query.sweeping else unsettled, stop_at_hit and not query.sweeping
            slab = gap_bounds(pool_a, a, pool_b, b, query.frame, query.margin, need, lanes, final, stops, workspace)
            bounds = _with_slab(query, a, velocity, slab, bounds)
    solid = _are_leaves(a, b) or (final and query.hulls_are_solid)
    hits = near & ((bounds.lower if solid else bounds.upper) < min_gap)
    return hits, near & ~hits, bounds


@separate
def traverse(
    pool_a: BvhPool,
    root_a: int,
    pool_b: BvhPool,
    root_b: int,
    frame: int,
    margin: Lanes,
    entity: int,
    lanes: Mask,
    stop_at_hit: bool,
    workspace: Workspace,
) -> Mask:
    """The lanes in which the trees' gap, their distance minus `margin`, may be below `workspace.min_gap`.

    In each other lane, `workspace.safe` is lowered to a stretch over which the entity cannot close the gap; at rest, to
    the gap. `frame` places a in b's frame. With `stop_at_hit`, one hit ends the search, and the rest is unknown.
    """
    nodes_a, frames, pending = pool_a.nodes, workspace.frames, workspace.pending
    query, only_hits = _query(workspace, nodes_a[root_a], frame, margin, entity), workspace.mode == COLLISION_QUERY
    hits, safe = 0, load(workspace.safe, 0)
    radius = _search_radius(query, safe)
    top = push(pending, 0, root_a, 1, root_b, 1, lanes)
    while top:
        top = bottom = top - 1
        first_a, count_a, first_b, count_b, lanes = unpacked(pending[top])
        workspace.work += 1
        for index_a in range(first_a, first_a + count_a):
            a = nodes_a[index_a]
            centre = placed(frames, frame, triple(a.centre))
            for index_b in range(first_b, first_b + count_b):
                b = node_at(pool_b, index_b, workspace)
                square, limit = squared_distance(b, centre), radius + (a.radius + b.pad)
                near = lanes & ~hits & (square < limit * limit)
                if not near:
                    continue
                if only_hits and a.flags & BALLS and is_primitive(b):
                    hits |= near & _balls_within(nodes_a, a, b, frames, frame, radius + b.pad)
                    if hits and stop_at_hit:
                        return hits
                    continue
                found, near, bounds = _compare(
                    query, pool_a, a, pool_b, b, centre, sqrt(square), near, safe, stop_at_hit, workspace
                )
                hits |= found
                if hits and stop_at_hit:
                    return hits
                if not near:
                    continue
                safe = _shrunk_step(query, a, b, bounds, near, safe)
                radius = _search_radius(query, safe)
                near &= _undecided(query, bounds, safe)
                if near and not _are_leaves(a, b):
                    if descends_first(a, b):
                        top, flags = push(pending, top, a.first, a.count, index_b, 1, near), a.flags
                    else:
                        top, flags = push(pending, top, index_a, 1, b.first, b.count, near), b.flags
                    workspace.entered |= flags if flags & SOLID_ROOT else 0
                    insert_sorted(
                        pending, bottom, top - 1, lane(bounds.upper, first_lane(near)) - (a.radius + b.radius)
                    )
    store(workspace.safe, 0, safe)
    return hits
