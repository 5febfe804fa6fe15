"""Proving a motion free over its whole length.

No point of a part moves faster than the sum over joints of the joint's peak rate times the part's reach. So a gap at
one instant clears `gap / speed` on each side of it. Each lane takes an instant, and what they leave is queued.
"""

import math

from cspace.collision.native.compiler import inline, internal, separate
from cspace.collision.native.lanes import ALL_LANES, WIDTH, first_lane, lane_numbers, load, narrow, store, wide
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


@separate
def sweep(world: World, work: Work, degree: int) -> bool:
    """Whether `work.curve` is free for its parameter from 0 to 1, given bounds on its rates in `work.rates`.

    The curve must be within the joint limits. Being inside a closed mesh is not seen, but cannot begin or end on a
    free sweep, so the caller tests one pose for that.
    """
    _set_speeds(world.arm, work)
    work.floor, work.share = SWEEP_FLOOR, _SHARE
    gaps, batch, curve = work.gaps, work.batch, work.curve
    gaps[0, 0], gaps[0, 1], top = 0.5, 0.5, 1
    while top:
        top = _deal(work, top)
        instants, halves = load(batch, 0), narrow(load(batch, 1))
        for joint in range(len(work.rates)):
            value = wide(curve[degree, joint])
            for power in range(degree - 1, -1, -1):
                value = value * instants + curve[power, joint]
            store(work.q, joint, value)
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
    return sweep(world, work, 1)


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
