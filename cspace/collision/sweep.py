"""Proving a motion free over its whole length.

No point of a part moves faster than the sum over joints of the joint's peak rate times the part's reach. So a gap at
one instant clears `gap / speed` on each side of it. Each lane takes an instant, and what they leave is queued.
"""

import math

from cspace.collision.native.compiler import inline, internal, separate
from cspace.collision.native.lanes import (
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
from cspace.collision.probe import SWEEP_FLOOR, aim_at_poses, probe
from cspace.collision.tables import LEAKY, MOST_GAPS, Arm, Work, World
from robots.values import Array

# Measuring a gap more finely than this costs more than the longer step saves.
_SHARE = 0.6
# Covers float32 rounding in speeds and in the stretches that are cleared.
_SPEED_ROUNDING = 1.0001
_LEAST_SPEED = 1e-12


@inline
def _set_speeds(arm: Arm, work: Work) -> None:
    joints = len(work.rates)
    for block in range(len(work.speeds)):
        speeds = narrow(_LEAST_SPEED)
        for joint in range(joints):
            speeds = speeds + load(arm.reach, block * joints + joint) * (work.rates[joint] * _SPEED_ROUNDING)
        store(work.speeds, block, speeds)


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
            value = wide(curve[first + degree, joint])
            for power in range(degree - 1, -1, -1):
                value = value * local + curve[first + power, joint]
            store(work.q, joint, where(earlier, load(work.q, joint), value))


@separate
def sample_curve(world: World, work: Work, degree: int, pieces: int, floor: float) -> bool:
    """Whether WIDTH evenly spread points of `work.curve` keep a gap of `floor`. It proves nothing."""
    aim_at_poses(work, floor)
    _follow_curve(work, degree, pieces, (lane_numbers() + 0.5) * (work.knots[pieces] / WIDTH))
    return not probe(world, work, ALL_LANES, True, 0)


@separate
def sweep(world: World, work: Work, degree: int, pieces: int, floor: float) -> bool:
    """Whether all of `work.curve` is free. Each lane must keep a gap of `floor`, which is at least SWEEP_FLOOR.

    The curve must be within the joint limits. Being inside a closed mesh is not seen, but cannot begin or end on a
    free sweep, so the caller tests one pose for that.
    """
    _set_speeds(world.arm, work)
    work.floor, work.share = floor, _SHARE
    gaps, batch = work.gaps, work.batch
    gaps[0, 0], gaps[0, 1], top = work.knots[pieces] / 2, work.knots[pieces] / 2, 1
    while top:
        top = _deal(work, top)
        _follow_curve(work, degree, pieces, load(batch, 0))
        halves = narrow(load(batch, 1))
        store(work.safe, 0, halves)
        hits = probe(world, work, ALL_LANES, True, LEAKY)
        if hits or top > MOST_GAPS:
            work.blocked_at = batch[0, first_lane(hits | 1 << (WIDTH - 1))]
            return False
        short = load(work.safe, 0) < halves
        while short:
            slot = first_lane(short)
            short &= short - 1
            safe = work.safe[0, slot]
            half = (batch[1, slot] - safe) / 2
            gaps[top, 0], gaps[top, 1] = batch[0, slot] - safe - half, half
            gaps[top + 1, 0], gaps[top + 1, 1] = batch[0, slot] + safe + half, half
            top += 2
    return True


@inline
def sweep_edge(world: World, work: Work, start: Array, end: Array) -> bool:
    for joint in range(len(start)):
        work.curve[0, joint], work.curve[1, joint] = start[joint], end[joint] - start[joint]
        work.rates[joint] = abs(end[joint] - start[joint])
    work.knots[1] = 1.0
    return sweep(world, work, 1, 1, SWEEP_FLOOR)


@internal
def sample_edge(world: World, work: Work, start: Array, end: Array, spacing: float) -> bool:
    """Whether points `spacing` apart in joint space are free. It proves nothing, but a hit is a true one."""
    square = 0.0
    for joint in range(len(start)):
        square += (end[joint] - start[joint]) ** 2
    rounds = max(1, math.ceil(math.sqrt(square) / (spacing * WIDTH)))
    aim_at_poses(work, SWEEP_FLOOR)
    for offset in range(rounds):
        instants = (lane_numbers() + (1.0 - offset / rounds)) * (1.0 / WIDTH)
        for joint in range(len(start)):
            store(work.q, joint, instants * (end[joint] - start[joint]) + start[joint])
        if probe(world, work, ALL_LANES, True, 0):
            return False
    return True
