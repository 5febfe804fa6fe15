"""Proving a motion free over its whole length, by conservative advancement.

A gap at one instant clears a stretch on each side of it; `motion_bounds` says how far. Each lane takes an instant,
and what they leave is queued.
"""

import math

from cspace.collision.continuous.motion_bounds import SPEED_ROUNDING, set_bounds
from cspace.collision.model.joint_intervals import enter_zones
from cspace.collision.model.tables import LEAKY, MAX_GAPS, CollisionModel, Workspace
from cspace.collision.narrowphase.batch_check import SWEEP_FLOOR, aim_at_poses, probe, probe_tight
from robots._jit.compiler import inline, internal, separate
from robots._jit.lanes import (
    ALL_LANES,
    WIDTH,
    Lanes,
    first_lane,
    lane_numbers,
    load,
    narrow,
    store,
    where,
    wide,
)
from robots.values import Array

# Measuring a gap more finely than this costs more than the longer step saves.
_SHARE = 0.6
# A sweep cannot be interrupted, so one that needs more probes than this counts as blocked. That is enough to graze an
# obstacle for 160 m at the least gap.
_MAX_PROBES = 1_000_000


@inline
def _bound_pushes(workspace: Workspace, degree: int, pieces: int) -> None:
    for joint in range(len(workspace.pushes)):
        workspace.pushes[joint] = 0.0
        for piece in range(pieces):
            push, span = 0.0, workspace.knots[piece + 1] - workspace.knots[piece]
            for power in range(degree, 1, -1):
                push = push * span + power * (power - 1) * abs(workspace.curve[piece * (degree + 1) + power, joint])
            workspace.pushes[joint] = max(workspace.pushes[joint], push)


@inline
def _deal(workspace: Workspace, top: int) -> int:
    """Share the lanes among the gaps on top of the stack, and give the new top."""
    gaps, batch = workspace.gaps, workspace.batch
    count = min(top, WIDTH)
    slot = 0
    for taken in range(count):
        middle, half = gaps[top - 1 - taken, 0], gaps[top - 1 - taken, 1]
        pieces = (WIDTH + taken) // count
        piece = half / pieces
        for index in range(pieces):
            batch[0, slot], batch[1, slot] = middle - half + piece * (2 * index + 1), piece
            slot += 1
    return top - count


@inline
def _follow_curve(workspace: Workspace, degree: int, pieces: int, instants: Lanes) -> None:
    curve = workspace.curve
    for piece in range(pieces):
        local, first = instants - workspace.knots[piece], piece * (degree + 1)
        earlier = local < 0.0 if piece else 0
        for joint in range(len(workspace.rates)):
            value, rate = wide(curve[first + degree, joint]), wide(0.0)
            for power in range(degree - 1, -1, -1):
                value, rate = value * local + curve[first + power, joint], rate * local + value
            store(workspace.qd, joint, where(earlier, load(workspace.qd, joint), narrow(rate)))
            store(workspace.q, joint, where(earlier, load(workspace.q, joint), value))


@separate
def sample_curve(model: CollisionModel, workspace: Workspace, degree: int, pieces: int, floor: float) -> bool:
    """Whether WIDTH evenly spread points of `workspace.curve` keep a gap of `floor`. It proves nothing."""
    aim_at_poses(workspace, floor)
    workspace.rough = True
    _follow_curve(workspace, degree, pieces, (lane_numbers() + 0.5) * (workspace.knots[pieces] / WIDTH))
    return not probe(model, workspace, ALL_LANES, True, 0)


@separate
def sweep(model: CollisionModel, workspace: Workspace, degree: int, pieces: int, floor: float, rough: bool) -> bool:
    """Whether all of `workspace.curve` is free. Each lane must keep a gap of `floor`, which is at least SWEEP_FLOOR.

    The curve must be within the joint limits, and its velocity must not jump. Being inside a closed mesh is not
    seen, but cannot begin or end on a free sweep, so the caller tests one pose for that.
    """
    _bound_pushes(workspace, degree, pieces)
    set_bounds(model.arm, workspace)
    workspace.floor, workspace.share, workspace.moving, workspace.rough = floor, _SHARE, True, rough
    # The checks that are left open by a probe of all the gaps are the only ones that later gaps need.
    narrowed, probes = False, 0
    gaps, batch = workspace.gaps, workspace.batch
    gaps[0, 0], gaps[0, 1], top = workspace.knots[pieces] / 2, workspace.knots[pieces] / 2, 1
    while top:
        top = _deal(workspace, top)
        _follow_curve(workspace, degree, pieces, load(batch, 0))
        halves = narrow(load(batch, 1))
        store(workspace.safe, 0, halves)
        for joint in range(0 if probes else len(workspace.rates)):
            travel = workspace.rates[joint] * SPEED_ROUNDING * workspace.knots[pieces] * (WIDTH + 1) / (2 * WIDTH)
            enter_zones(
                model.arm,
                workspace,
                joint,
                workspace.q[joint, WIDTH // 2] - travel,
                workspace.q[joint, WIDTH // 2] + travel,
            )
        if narrowed:
            hits = probe_tight(model, workspace, ALL_LANES, not top)
        else:
            hits = probe(model, workspace, ALL_LANES, True, LEAKY)
            narrowed = not top and workspace.tight_count <= len(workspace.tight) and not model.flags & LEAKY
        probes += 1
        if hits or top > MAX_GAPS or probes > _MAX_PROBES:
            workspace.blocked_at = batch[0, first_lane(hits | 1 << (WIDTH - 1))]
            return False
        short = load(workspace.safe, 1) < halves
        while short:
            slot = first_lane(short)
            short &= short - 1
            safe = workspace.safe[1, slot]
            half = (batch[1, slot] - safe) / 2
            gaps[top, 0], gaps[top, 1] = batch[0, slot] - safe - half, half
            gaps[top + 1, 0], gaps[top + 1, 1] = batch[0, slot] + safe + half, half
            top += 2
    return True


@inline
def sweep_edge(model: CollisionModel, workspace: Workspace, start: Array, end: Array, rough: bool) -> bool:
    for joint in range(len(start)):
        workspace.curve[0, joint], workspace.curve[1, joint] = start[joint], end[joint] - start[joint]
        workspace.rates[joint] = abs(end[joint] - start[joint])
    workspace.knots[1] = 1.0
    return sweep(model, workspace, 1, 1, SWEEP_FLOOR, rough)


@internal
def edge_is_free(model: CollisionModel, workspace: Workspace, start: Array, end: Array, rough: bool) -> bool:
    """As `sweep_edge`, and quicker for an edge that is likely to be blocked."""
    return sample_edge(model, workspace, start, end, math.inf, rough) and sweep_edge(
        model, workspace, start, end, rough
    )


@internal
def sample_edge(
    model: CollisionModel, workspace: Workspace, start: Array, end: Array, spacing: float, rough: bool
) -> bool:
    """Whether points `spacing` apart in joint space are free. It proves nothing."""
    square = 0.0
    for joint in range(len(start)):
        square += (end[joint] - start[joint]) ** 2
    rounds = max(1, math.ceil(math.sqrt(square) / (spacing * WIDTH)))
    aim_at_poses(workspace, SWEEP_FLOOR)
    workspace.rough = rough
    for joint in range(len(start)):
        enter_zones(model.arm, workspace, joint, min(start[joint], end[joint]), max(start[joint], end[joint]))
    for offset in range(rounds):
        instants = (lane_numbers() + (1.0 - offset / rounds)) * (1.0 / WIDTH)
        for joint in range(len(start)):
            store(workspace.q, joint, instants * (end[joint] - start[joint]) + start[joint])
        if probe(model, workspace, ALL_LANES, True, 0):
            return False
    return True
