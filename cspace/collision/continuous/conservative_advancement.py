"""Proving a motion free over its whole length.

A gap at one instant clears a stretch on each side of it; `motion` says how far. Each lane takes an instant, and what
they leave is queued.
"""

import math

from cspace.collision.continuous.motion_bounds import SPEED_ROUNDING, set_bounds
from cspace.collision.model.joint_intervals import enter_zones
from cspace.collision.model.tables import LEAKY, MOST_GAPS, Work, World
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
def _bound_pushes(work: Work, degree: int, pieces: int) -> None:
    for joint in range(len(work.pushes)):
        work.pushes[joint] = 0.0
        for piece in range(pieces):
            push, span = 0.0, work.knots[piece + 1] - work.knots[piece]
            for power in range(degree, 1, -1):
                push = push * span + power * (power - 1) * abs(work.curve[piece * (degree + 1) + power, joint])
            work.pushes[joint] = max(work.pushes[joint], push)


@inline
def _deal(work: Work, top: int) -> int:
    """Share the lanes among the gaps on top of the stack, and give the new top."""
    gaps, batch = work.gaps, work.batch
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
def _follow_curve(work: Work, degree: int, pieces: int, instants: Lanes) -> None:
    curve = work.curve
    for piece in range(pieces):
        local, first = instants - work.knots[piece], piece * (degree + 1)
        earlier = local < 0.0 if piece else 0
        for joint in range(len(work.rates)):
            value, rate = wide(curve[first + degree, joint]), wide(0.0)
            for power in range(degree - 1, -1, -1):
                value, rate = value * local + curve[first + power, joint], rate * local + value
            store(work.qd, joint, where(earlier, load(work.qd, joint), narrow(rate)))
            store(work.q, joint, where(earlier, load(work.q, joint), value))


@separate
def sample_curve(world: World, work: Work, degree: int, pieces: int, floor: float) -> bool:
    """Whether WIDTH evenly spread points of `work.curve` keep a gap of `floor`. It proves nothing."""
    aim_at_poses(work, floor)
    work.rough = True
    _follow_curve(work, degree, pieces, (lane_numbers() + 0.5) * (work.knots[pieces] / WIDTH))
    return not probe(world, work, ALL_LANES, True, 0)


@separate
def sweep(world: World, work: Work, degree: int, pieces: int, floor: float, rough: bool) -> bool:
    """Whether all of `work.curve` is free. Each lane must keep a gap of `floor`, which is at least SWEEP_FLOOR.

    The curve must be within the joint limits, and its velocity must not jump. Being inside a closed mesh is not
    seen, but cannot begin or end on a free sweep, so the caller tests one pose for that.
    """
    _bound_pushes(work, degree, pieces)
    set_bounds(world.arm, work)
    work.floor, work.share, work.moving, work.rough = floor, _SHARE, True, rough
    # The checks that are left open by a probe of all the gaps are the only ones that later gaps need.
    narrowed, probes = False, 0
    gaps, batch = work.gaps, work.batch
    gaps[0, 0], gaps[0, 1], top = work.knots[pieces] / 2, work.knots[pieces] / 2, 1
    while top:
        top = _deal(work, top)
        _follow_curve(work, degree, pieces, load(batch, 0))
        halves = narrow(load(batch, 1))
        store(work.safe, 0, halves)
        for joint in range(0 if probes else len(work.rates)):
            travel = work.rates[joint] * SPEED_ROUNDING * work.knots[pieces] * (WIDTH + 1) / (2 * WIDTH)
            enter_zones(world.arm, work, joint, work.q[joint, WIDTH // 2] - travel, work.q[joint, WIDTH // 2] + travel)
        if narrowed:
            hits = probe_tight(world, work, ALL_LANES, not top)
        else:
            hits = probe(world, work, ALL_LANES, True, LEAKY)
            narrowed = not top and work.tight_count <= len(work.tight) and not world.flags & LEAKY
        probes += 1
        if hits or top > MOST_GAPS or probes > _MAX_PROBES:
            work.blocked_at = batch[0, first_lane(hits | 1 << (WIDTH - 1))]
            return False
        short = load(work.safe, 1) < halves
        while short:
            slot = first_lane(short)
            short &= short - 1
            safe = work.safe[1, slot]
            half = (batch[1, slot] - safe) / 2
            gaps[top, 0], gaps[top, 1] = batch[0, slot] - safe - half, half
            gaps[top + 1, 0], gaps[top + 1, 1] = batch[0, slot] + safe + half, half
            top += 2
    return True


@inline
def sweep_edge(world: World, work: Work, start: Array, end: Array, rough: bool) -> bool:
    for joint in range(len(start)):
        work.curve[0, joint], work.curve[1, joint] = start[joint], end[joint] - start[joint]
        work.rates[joint] = abs(end[joint] - start[joint])
    work.knots[1] = 1.0
    return sweep(world, work, 1, 1, SWEEP_FLOOR, rough)


@internal
def edge_is_free(world: World, work: Work, start: Array, end: Array, rough: bool) -> bool:
    """As `sweep_edge`, and quicker for an edge that is likely to be blocked."""
    return sample_edge(world, work, start, end, math.inf, rough) and sweep_edge(world, work, start, end, rough)


@internal
def sample_edge(world: World, work: Work, start: Array, end: Array, spacing: float, rough: bool) -> bool:
    """Whether points `spacing` apart in joint space are free. It proves nothing."""
    square = 0.0
    for joint in range(len(start)):
        square += (end[joint] - start[joint]) ** 2
    rounds = max(1, math.ceil(math.sqrt(square) / (spacing * WIDTH)))
    aim_at_poses(work, SWEEP_FLOOR)
    work.rough = rough
    for joint in range(len(start)):
        enter_zones(world.arm, work, joint, min(start[joint], end[joint]), max(start[joint], end[joint]))
    for offset in range(rounds):
        instants = (lane_numbers() + (1.0 - offset / rounds)) * (1.0 / WIDTH)
        for joint in range(len(start)):
            store(work.q, joint, instants * (end[joint] - start[joint]) + start[joint])
        if probe(world, work, ALL_LANES, True, 0):
            return False
    return True
