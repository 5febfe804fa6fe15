"""Proving a motion free over its whole length, by conservative advancement (Schwarzer, Saha and Latombe, 2005).

A gap at one instant clears a stretch on each side of it; `motion_bounds` says how far. Each lane takes an instant,
and what they leave is queued.
"""

import math

from cspace.collision.continuous.motion_bounds import SPEED_ROUNDING, set_bounds
from cspace.collision.model.joint_intervals import mark_intervals, mark_lanes
from cspace.collision.model.tables import LEAKY, MAX_UNPROVEN, SWEEP_QUERY, Arm, CollisionModel, Workspace
from cspace.collision.narrowphase.batch_check import MIN_SWEEP_GAP, check_batch, query_poses, recheck_batch
from robots._jit.compiler import inline, internal, separate
from robots._jit.lanes import (
    ALL_LANES,
    WIDTH,
    Lanes,
    Mask,
    first_lane,
    greater,
    lane_numbers,
    lesser,
    load,
    narrow,
    store,
    where,
    wide,
)
from robots.values import FloatArray

# Measuring a gap more finely than this costs more than the longer step saves.
_ACCURACY = 0.6
# A sweep cannot be interrupted, so one that needs more batches than this counts as blocked. That is enough to graze an
# obstacle for 160 m at the least gap.
_MAX_BATCHES = 1_000_000


@inline
def _bound_accelerations(workspace: Workspace, degree: int, pieces: int) -> None:
    for joint in range(len(workspace.acceleration_bounds)):
        workspace.acceleration_bounds[joint] = 0.0
        for piece in range(pieces):
            bound, span = 0.0, workspace.knots[piece + 1] - workspace.knots[piece]
            for power in range(degree, 1, -1):
                bound = bound * span + power * (power - 1) * abs(workspace.curve[piece * (degree + 1) + power, joint])
            workspace.acceleration_bounds[joint] = max(workspace.acceleration_bounds[joint], bound)


@inline
def _fill_batch(workspace: Workspace, top: int) -> int:
    """Divide the lanes among the stretches on top of the stack, and give the new top."""
    instants, half_widths = workspace.instants[0], workspace.half_widths[0]
    count = min(top, WIDTH)
    slot = 0
    for taken in range(count):
        stretch = workspace.unproven[top - 1 - taken]
        begin, pieces = stretch.middle - stretch.half_width, (WIDTH + taken) // count
        piece = stretch.half_width / pieces
        for index in range(pieces):
            instants[slot], half_widths[slot] = begin + piece * (2 * index + 1), piece
            slot += 1
    return top - count


@inline
def _queue(workspace: Workspace, top: int, middle: float, half_width: float) -> int:
    workspace.unproven[top].middle, workspace.unproven[top].half_width = middle, half_width
    return top + 1


@inline
def _queue_remainders(workspace: Workspace, top: int, lanes: Mask) -> int:
    """These lanes have cleared only the middle of their stretches."""
    while lanes:
        slot = first_lane(lanes)
        lanes &= lanes - 1
        instant, safe = workspace.instants[0, slot], workspace.safe_for_all[0, slot]
        half = (workspace.half_widths[0, slot] - safe) / 2
        top = _queue(workspace, _queue(workspace, top, instant - safe - half, half), instant + safe + half, half)
    return top


@inline
def _mark_travel(arm: Arm, workspace: Workspace, span: float) -> None:
    """From the first batch, whose middle lane is half a lane past the middle of the curve."""
    for joint in range(len(workspace.velocity_bounds)):
        travel = workspace.velocity_bounds[joint] * SPEED_ROUNDING * span * (WIDTH + 1) / (2 * WIDTH)
        middle = workspace.q[joint, WIDTH // 2]
        mark_intervals(arm, workspace, joint, middle - travel, middle + travel)


@inline
def _follow_curve(workspace: Workspace, degree: int, pieces: int, instants: Lanes) -> None:
    curve = workspace.curve
    for piece in range(pieces):
        local, first = instants - workspace.knots[piece], piece * (degree + 1)
        earlier = local < 0.0 if piece else 0
        if piece and not ~earlier & (instants < (workspace.knots[piece + 1] if piece + 1 < pieces else math.inf)):
            continue
        for joint in range(len(workspace.velocity_bounds)):
            value, rate = wide(curve[first + degree, joint]), wide(0.0)
            for power in range(degree - 1, -1, -1):
                value, rate = value * local + curve[first + power, joint], rate * local + value
            store(workspace.qd, joint, where(earlier, load(workspace.qd, joint), narrow(rate)))
            store(workspace.q, joint, where(earlier, load(workspace.q, joint), value))


@inline
def sample_lanes(model: CollisionModel, workspace: Workspace, min_gap: float) -> bool:
    """Whether the poses in `workspace.q` all keep a gap of `min_gap`, with tight hulls as solid. It proves nothing."""
    query_poses(workspace, min_gap)
    workspace.hulls_are_solid = True
    mark_lanes(model.arm, workspace, ALL_LANES)
    return not check_batch(model, workspace, ALL_LANES, True)


@separate
def sweep(
    model: CollisionModel, workspace: Workspace, degree: int, pieces: int, min_gap: float, hulls_are_solid: bool
) -> bool:
    """Whether all of `workspace.curve` is free. Each lane must keep `min_gap`, which is at least MIN_SWEEP_GAP.

    The curve must be within the joint limits, and its velocity must not jump. Being inside a closed mesh is not
    seen, but cannot begin or end on a free sweep, so the caller tests one pose for that.
    """
    _bound_accelerations(workspace, degree, pieces)
    set_bounds(model.arm, workspace)
    workspace.mode, workspace.min_gap, workspace.accuracy = SWEEP_QUERY, min_gap, _ACCURACY
    workspace.hulls_are_solid, workspace.nesting = hulls_are_solid, LEAKY
    # The checks that a batch of all the stretches leaves unresolved are the only ones that later batches need.
    narrowed, batches = False, 0
    top = _queue(workspace, 0, workspace.knots[pieces] / 2, workspace.knots[pieces] / 2)
    while top:
        top = _fill_batch(workspace, top)
        _follow_curve(workspace, degree, pieces, load(workspace.instants, 0))
        half_widths = narrow(load(workspace.half_widths, 0))
        store(workspace.safe, 0, half_widths)
        if not batches:
            _mark_travel(model.arm, workspace, workspace.knots[pieces])
        if narrowed:
            hits = recheck_batch(model, workspace, ALL_LANES, not top)
        else:
            hits = check_batch(model, workspace, ALL_LANES, True)
            narrowed = not top and workspace.unresolved_count <= len(workspace.unresolved)
        batches += 1
        if hits or top > MAX_UNPROVEN or batches > _MAX_BATCHES:
            workspace.blocked_at = workspace.instants[0, first_lane(hits | 1 << (WIDTH - 1))]
            return False
        top = _queue_remainders(workspace, top, load(workspace.safe_for_all, 0) < half_widths)
    return True


@inline
def sweep_edge(
    model: CollisionModel, workspace: Workspace, start: FloatArray, end: FloatArray, hulls_are_solid: bool
) -> bool:
    for joint in range(len(start)):
        workspace.curve[0, joint], workspace.curve[1, joint] = start[joint], end[joint] - start[joint]
        workspace.velocity_bounds[joint] = abs(end[joint] - start[joint])
    workspace.knots[1] = 1.0
    return sweep(model, workspace, 1, 1, MIN_SWEEP_GAP, hulls_are_solid)


@internal
def edge_is_free(
    model: CollisionModel, workspace: Workspace, start: FloatArray, end: FloatArray, hulls_are_solid: bool
) -> bool:
    """As `sweep_edge`, and faster for an edge that is likely to be blocked."""
    return sample_edge(model, workspace, start, end, math.inf, hulls_are_solid) and sweep_edge(
        model, workspace, start, end, hulls_are_solid
    )


@internal
def sample_edge(
    model: CollisionModel,
    workspace: Workspace,
    start: FloatArray,
    end: FloatArray,
    spacing: float,
    hulls_are_solid: bool,
) -> bool:
    """Whether points `spacing` apart in joint space are free. It proves nothing."""
    square = 0.0
    for joint in range(len(start)):
        square += (end[joint] - start[joint]) ** 2
    rounds = max(1, math.ceil(math.sqrt(square) / (spacing * WIDTH)))
    query_poses(workspace, MIN_SWEEP_GAP)
    workspace.hulls_are_solid = hulls_are_solid
    for joint in range(len(start)):
        mark_intervals(model.arm, workspace, joint, min(start[joint], end[joint]), max(start[joint], end[joint]))
    for offset in range(rounds):
        instants = (lane_numbers() + (1.0 - offset / rounds)) * (1.0 / WIDTH)
        for joint in range(len(start)):
            store(workspace.q, joint, instants * (end[joint] - start[joint]) + start[joint])
        if check_batch(model, workspace, ALL_LANES, True):
            return False
    return True


@inline
def _edge_length(waypoints: FloatArray, edge: int) -> float:
    square = 1e-300
    for joint in range(waypoints.shape[1]):
        square += (waypoints[edge + 1, joint] - waypoints[edge, joint]) ** 2
    return math.sqrt(square)


@inline
def sample_path(model: CollisionModel, workspace: Workspace, waypoints: FloatArray, spacing: float) -> bool:
    """As `sample_lanes`, for points `spacing` apart along some edges.

    Each batch is spread over all of them, so that the first finds most of what is in the way.
    """
    length = 0.0
    for edge in range(len(waypoints) - 1):
        length += _edge_length(waypoints, edge)
    batches = math.ceil(length / (spacing * WIDTH))
    for batch in range(batches):
        along = (lane_numbers() + (batch + 0.5) / batches) * (length / WIDTH)
        for joint in range(waypoints.shape[1]):
            store(workspace.q, joint, wide(waypoints[0, joint]))
        for edge in range(len(waypoints) - 1):
            span = _edge_length(waypoints, edge)
            fraction, along = lesser(greater(along * (1 / span), 0.0), 1.0), along - span
            for joint in range(waypoints.shape[1]):
                step = waypoints[edge + 1, joint] - waypoints[edge, joint]
                store(workspace.q, joint, load(workspace.q, joint) + fraction * step)
        if not sample_lanes(model, workspace, MIN_SWEEP_GAP):
            return False
    return True
