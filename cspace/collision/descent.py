"""Comparing two trees: spheres filter, and exact leaves decide."""

from cspace.collision.convex import between_boxes, gap_bounds, squared_distance
from cspace.collision.frames import placed
from cspace.collision.native.compiler import inline, separate
from cspace.collision.native.lanes import Lanes, Mask, first_lane, greater, lane, lesser, load, root, store, where
from cspace.collision.tables import BALL, CLUSTER, CYLINDER, HULL, Forest, Record, Work
from cspace.collision.vectors import dot, minus, triple
from robots.values import Array


@inline
def push(pending: Array, top: int, first_a: int, count_a: int, first_b: int, count_b: int, lanes: Mask) -> int:
    entry = pending[top]
    entry.first_a, entry.count_a, entry.first_b, entry.count_b, entry.lanes = first_a, count_a, first_b, count_b, lanes
    return top + 1


@inline
def _between_anchors(a: Record, b: Record, frames: Array, frame: int) -> Lanes:
    """An upper bound on the distance between the true geometry under two nodes."""
    anchor = placed(frames, frame, triple(a.anchor))
    if b.kind <= CYLINDER:
        return root(squared_distance(b, anchor)) - (a.inner + b.pad)
    offset = minus(anchor, triple(b.anchor))
    return root(dot(offset, offset)) - (a.inner + b.inner)


@inline
def _is_round(a: Record, b: Record) -> bool:
    """Whether either node is a leaf that fills its box so poorly that GJK is worth its cost against a mere branch."""
    return (a.kind == HULL and a.count > 6) or (b.kind == HULL and b.count > 6) or CYLINDER in (a.kind, b.kind)


@inline
def _sink(pending: Array, bottom: int, at: int, distance: float) -> None:
    """Keep the entries from `bottom` up sorted, nearest on top: a hit or a short gap found early spares the rest."""
    entry = pending[at]
    first_a, count_a, first_b, count_b, lanes = entry.first_a, entry.count_a, entry.first_b, entry.count_b, entry.lanes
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
    speed: float,
    lanes: Mask,
    stop_at_hit: bool,
    work: Work,
) -> Mask:
    """The lanes in which the trees' gap, their distance minus `margin`, may be below `work.floor`.

    In each other lane, `work.safe` is lowered until `safe * speed` is at most the gap. `frame` places a in b's frame.
    With `stop_at_hit`, one hit ends the search, and nothing is known of the other lanes.
    """
    nodes_a, nodes_b, frames, pending = forest_a.nodes, forest_b.nodes, work.frames, work.pending
    floor, share = work.floor, work.share
    safe = load(work.safe, 0)
    need = safe * speed
    reach = margin + greater(need, floor)
    hits, effort = 0, 0
    top = push(pending, 0, root_a, 1, root_b, 1, lanes)
    while top:
        top -= 1
        entry = pending[top]
        first_a, count_a, first_b, count_b, lanes = (
            entry.first_a,
            entry.count_a,
            entry.first_b,
            entry.count_b,
            entry.lanes,
        )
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
                lower = root(square) - margin - (a.radius + b.pad)
                leaves = a.kind <= HULL and b.kind <= HULL
                upper = lower
                if a.kind != BALL or b.kind > CYLINDER:
                    boxed = a.kind != CLUSTER and b.kind != CLUSTER
                    if boxed:
                        lower = greater(between_boxes(a, b, centre, frames, frame) - margin - (a.pad + b.pad), lower)
                        near &= lower < greater(need, floor)
                        if not near:
                            continue
                    upper = _between_anchors(a, b, frames, frame) - margin
                    touching = near & (upper < floor)
                    if touching and stop_at_hit:
                        work.effort += effort
                        return touching
                    unsettled = near & ~touching & (lower < greater(upper * share, floor))
                    if unsettled and (leaves or (boxed and _is_round(a, b))):
                        low, high = gap_bounds(
                            forest_a, a, forest_b, b, frame, margin, lesser(upper * share, need), unsettled, work
                        )
                        lower, upper = greater(low, lower), lesser(high, upper)
                hits |= near & ((lower if leaves else upper) < floor)
                if hits and stop_at_hit:
                    work.effort += effort
                    return hits
                # Nothing below can clear more than `upper`, so the search settles for a share of that.
                cleared = lower if leaves else greater(lower, upper * share)
                need = where(near, lesser(greater(cleared, 0.0), need), need)
                reach = margin + greater(need, floor)
                near &= ~hits & (lower < greater(need, floor))
                if leaves or not near:
                    continue
                if b.kind <= HULL or (a.kind > HULL and a.radius >= b.radius):
                    top = push(pending, top, a.first, a.count, index_b, 1, near)
                else:
                    top = push(pending, top, index_a, 1, b.first, b.count, near)
                _sink(pending, bottom, top - 1, lane(upper, first_lane(near)) - (a.radius + b.radius))
    work.effort += effort
    store(work.safe, 0, where(need < safe * speed, need / speed, safe))
    return hits
