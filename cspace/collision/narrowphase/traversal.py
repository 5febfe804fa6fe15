"""Comparing two trees: spheres filter, and exact leaves decide."""

from cspace.collision.continuous.motion_bounds import (
    BEND,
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
    BRANCH,
    CLUSTER,
    CYLINDER,
    HULL,
    SNUG,
    WRAP,
    Forest,
    Record,
    Workspace,
)
from cspace.collision.narrowphase.forward_kinematics import placed
from cspace.collision.narrowphase.gjk import away_from, between_boxes, gap_bounds, squared_distance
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
    root,
    store,
    where,
)
from robots._jit.vectors import cross, dot, minus, plus, triple
from robots.values import Array

# A snug wrap's gap serves a sweep, unless it is less than this.
_WORTH_OPENING = 2e-4


@inline
def push(pending: Array, top: int, first_a: int, count_a: int, first_b: int, count_b: int, lanes: Mask) -> int:
    entry = pending[top]
    entry.first_a, entry.count_a, entry.first_b, entry.count_b, entry.lanes = first_a, count_a, first_b, count_b, lanes
    return top + 1


@inline
def unpacked(entry: Record) -> tuple[int, int, int, int, Mask]:
    return entry.first_a, entry.count_a, entry.first_b, entry.count_b, entry.lanes


@inline
def _between_anchors(a: Record, b: Record, frames: Array, frame: int) -> Lanes:
    """An upper bound on the distance between the true geometry under two nodes."""
    anchor = placed(frames, frame, triple(a.anchor))
    if b.kind <= CYLINDER:
        return root(squared_distance(b, anchor)) - (a.inner + b.pad)
    offset = minus(anchor, triple(b.anchor))
    return root(dot(offset, offset)) - (a.inner + b.inner)


@inline
def _balls_within(nodes: Array, cluster: Record, b: Record, frames: Array, frame: int, reach: Lanes) -> Mask:
    """The commonest test of all, on a robot made of spheres."""
    hits = 0
    for index in range(cluster.first, cluster.first + cluster.count):
        limit = reach + nodes[index].radius
        hits |= squared_distance(b, placed(frames, frame, triple(nodes[index].centre))) < limit * limit
    return hits


@inline
def _is_round(a: Record, b: Record) -> bool:
    """Whether either node fills its box so poorly that GJK is worth its cost against a mere branch."""
    if WRAP in (a.kind, b.kind):
        return BRANCH not in (a.kind, b.kind)
    return a.corner_count > 6 or b.corner_count > 6 or CYLINDER in (a.kind, b.kind)


@inline
def _is_snug(node: Record) -> bool:
    return node.kind <= HULL or node.flags & SNUG != 0


@inline
def _opens_first(a: Record, b: Record) -> bool:
    """Whether a is opened, and not b. The larger is, but a snug wrap waits for the other's wraps."""
    if a.kind <= HULL or b.kind <= HULL:
        return b.kind <= HULL
    if a.kind != BRANCH and b.kind != BRANCH and _is_snug(a) != _is_snug(b):
        return _is_snug(b)
    return a.radius >= b.radius


@inline
def _sink(pending: Array, bottom: int, at: int, distance: float) -> None:
    """Keep the entries from `bottom` up sorted, nearest on top: a hit or a short gap found early spares the rest."""
    first_a, count_a, first_b, count_b, lanes = unpacked(pending[at])
    while at > bottom and pending[at - 1].distance < distance:
        pending[at] = pending[at - 1]
        at -= 1
    push(pending, at, first_a, count_a, first_b, count_b, lanes)
    pending[at].distance = distance


@separate
def descend(
    forest_a: Forest,
    root_a: int,
    forest_b: Forest,
    root_b: int,
    frame: int,
    margin: Lanes,
    entity: int,
    lanes: Mask,
    stop_at_hit: bool,
    workspace: Workspace,
) -> Mask:
    """The lanes in which the trees' gap, their distance minus `margin`, may be below `workspace.floor`.

    In each other lane, `workspace.safe` is lowered to a stretch over which the entity cannot close the gap; at rest, to
    the gap. `frame` places a in b's frame. With `stop_at_hit`, one hit ends the search, and the rest is unknown.
    """
    nodes_a, nodes_b, frames, pending = forest_a.nodes, forest_b.nodes, workspace.frames, workspace.pending
    floor, share, moving = workspace.floor, workspace.share, workspace.moving
    safe, speed = load(workspace.safe, 0), narrow(bound_of(workspace, entity, SPEED))
    bend, spin = bound_of(workspace, entity, BEND), bound_of(workspace, entity, SPIN)
    angular, linear = twist_of(workspace.twists, frame)
    slip = speed * (SPEED_ROUNDING - 1) + spin * workspace.lever_rounding
    if moving:
        top_node = nodes_a[root_a]
        velocity = plus(linear, cross(angular, placed(frames, frame, triple(top_node.centre))))
        present = root(dot(velocity, velocity)) + root(dot(angular, angular)) * top_node.radius
        speed = lesser(present + slip + safe * (bend / 2), speed)
    slowness = 1.0 / speed
    reach = margin + greater(safe * speed, floor)
    hits, effort, only_hits = 0, 0, not moving and not share
    ends_at_wraps = bool(moving or workspace.rough)
    top = push(pending, 0, root_a, 1, root_b, 1, lanes)
    while top:
        top -= 1
        first_a, count_a, first_b, count_b, lanes = unpacked(pending[top])
        effort, bottom = effort + 1, top
        for index_a in range(first_a, first_a + count_a):
            a = nodes_a[index_a]
            centre = placed(frames, frame, triple(a.centre))
            for index_b in range(first_b, first_b + count_b):
                b = nodes_b[index_b]
                square = squared_distance(b, centre)
                limit = reach + (a.radius + b.pad)
                near = lanes & ~hits & (square < limit * limit)
                if not near:
                    continue
                if only_hits and a.flags & BALLS and b.kind <= CYLINDER:
                    hits |= near & _balls_within(nodes_a, a, b, frames, frame, reach + b.pad)
                    if hits and stop_at_hit:
                        workspace.effort += effort
                        return hits
                    continue
                distance = root(square)
                lower = upper = distance - margin - (a.radius + b.pad)
                leaves, exact = a.kind <= HULL and b.kind <= HULL, a.kind == BALL and b.kind <= CYLINDER
                # `cleared` is the stretch that the bounds on these two nodes prove.
                cleared, velocity = lower * slowness, linear
                if moving:
                    velocity = plus(linear, cross(angular, centre))
                    closing = absolute(dot(away_from(b, centre), velocity)) / distance + slip
                    # Going straight on at their present velocities, a ball's points spread a little.
                    cleared = greater(time_to_close(lower, closing, bend + a.radius * spin * spin), cleared)
                    near &= (cleared < safe) | (lower < floor)
                    if not near:
                        continue
                final = leaves or (ends_at_wraps and _is_snug(a) and _is_snug(b))
                if not exact:
                    boxed = a.kind != CLUSTER and b.kind != CLUSTER
                    if boxed and (a.kind != WRAP or b.kind > CYLINDER):
                        lower = greater(between_boxes(a, b, centre, frames, frame) - margin - (a.pad + b.pad), lower)
                        cleared = greater(lower * slowness, cleared)
                        near &= (cleared < safe) | (lower < floor)
                        if not near:
                            continue
                    upper = _between_anchors(a, b, frames, frame) - margin
                    touching = near & (upper < floor)
                    if touching and stop_at_hit:
                        workspace.effort += effort
                        return touching
                    unsettled = near & ~touching & (lower < greater(upper * share, floor))
                    if (near if moving and final else unsettled) and (final or (boxed and _is_round(a, b))):
                        need, open_lanes = lesser(upper * share, safe * speed), near & ~touching
                        low, high, normal = gap_bounds(
                            forest_a, a, forest_b, b, frame, margin, need, open_lanes, final, workspace
                        )
                        lower, upper = greater(low, lower), lesser(high, upper)
                        cleared = greater(lower * slowness, cleared)
                        if moving:
                            tilting = cross(normal, angular)
                            closing = (
                                absolute(dot(normal, velocity))
                                + root(dot(tilting, tilting)) * (a.radius + a.pad)
                                + slip
                            )
                            cleared = greater(time_to_close(low, closing, bend), cleared)
                hits |= near & ((lower if leaves or (final and workspace.rough) else upper) < floor)
                if hits and stop_at_hit:
                    workspace.effort += effort
                    return hits
                near &= ~hits
                if final:
                    settled = near if leaves or workspace.rough else near & ~(lower < max(floor, _WORTH_OPENING))
                    safe = where(settled, lesser(greater(cleared, 0.0), safe), safe)
                elif not moving or a.kind == BRANCH or b.kind == BRANCH:
                    # Nothing below can clear much more than `upper`, so the search settles for a share of that.
                    safe = where(near, lesser(greater(greater(cleared, upper * share * slowness), 0.0), safe), safe)
                reach = margin + greater(safe * speed, floor)
                near &= (cleared < safe) | (lower < floor)
                if leaves or not near:
                    continue
                if _opens_first(a, b):
                    top = push(pending, top, a.first, a.count, index_b, 1, near)
                else:
                    top = push(pending, top, index_a, 1, b.first, b.count, near)
                _sink(pending, bottom, top - 1, lane(upper, first_lane(near)) - (a.radius + b.radius))
    workspace.effort += effort
    store(workspace.safe, 0, safe)
    return hits
