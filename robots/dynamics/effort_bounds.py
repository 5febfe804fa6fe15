"""Bounding each joint's effort over the whole of a piecewise polynomial, an interval of time in each lane.

Between two instants h apart, a function passes the greater of its two values by at most h^2 / 8 times its second
derivative. That derivative is bounded by running Newton-Euler on *jets*: for each vector, bounds on the length of
itself and of its first two derivatives. Intervals are then split until the bound is good enough.
"""

import math

import numpy as np

from robots._jit.compiler import inline, internal, kernel
from robots._jit.lanes import (
    ALL_LANES,
    WIDTH,
    Lanes,
    absolute,
    empty_lanes,
    first_lane,
    greater,
    lane,
    least_of,
    load,
    store,
    where,
    wide,
)
from robots._jit.vectors import Vector, dot, plus, scaled, triple
from robots.dynamics.newton_euler import (
    ACCELERATION,
    BODY_ROWS,
    EFFORTS,
    FORCE,
    MOMENT,
    SPIN,
    SPIN_RATE,
    STATE_BLOCKS,
    get,
    newton_euler,
    put,
    scratch_rows,
)
from robots.values import FloatArray, RecordArray

# Blocks of working memory, each with a row for each joint. The first five are bounds on q and its derivatives, and the
# pieces' coefficients come last.
_CURVATURE, _MOVING, _AT_ENDS, _PIECES = range(5, 9)
# Rows of the result: a bound on the effort's magnitude; the greatest that was seen, and when; and the square of the
# factor by which the duration must grow, as far as was seen.
BOUND, SEEN, TIME, SLOWING, RESULT_ROWS = range(5)
# Rows of the intervals in hand: the piece, and the start and width within it; and when the piece begins.
_PIECE, _START, _WIDTH, _BEGIN, _BATCH_ROWS = range(5)
# An interval is split into so many parts at most, down to about 2^-_DEPTH of its piece. The bound holds wherever
# splitting stops, and is only looser.
_MAX_PARTS, _DEPTH = 8, 21
# The newest intervals are taken first, so those that wait are from at most one batch at each depth.
_MAX_WAITING = (_DEPTH + 2) * _MAX_PARTS * WIDTH
# A body's jets, in the memory that holds its frame during Newton-Euler.
_TURN, _LEVER = range(2)


def memory_for(bodies: int, joints: int, powers: int) -> tuple[FloatArray, FloatArray]:
    rows = BODY_ROWS * (bodies + 1) + _BATCH_ROWS + (STATE_BLOCKS + _PIECES + powers) * joints
    return empty_lanes(rows, np.float64), np.empty((_MAX_WAITING, 3))


@inline
def _product(a: Vector, b: Vector) -> Vector:
    """By Leibniz's rule, for a cross product or a rotation too."""
    return a[0] * b[0], a[1] * b[0] + a[0] * b[1], a[2] * b[0] + 2.0 * a[1] * b[1] + a[0] * b[2]


@inline
def _length(vector: Vector) -> float:
    return math.sqrt(dot(vector, vector))


@inline
def _most(value: Lanes) -> float:
    return -lane(least_of(0.0 - value), 0)


@inline
def _finite_or_infinite(value: Lanes) -> Lanes:
    """NaN would be passed over as the greatest value is sought."""
    return where(value < math.inf, value, wide(math.inf))


@inline
def _jet(work: FloatArray, joints: int, order: int, joint: int, factor: float) -> Vector:
    at = order * joints + joint
    return scaled((load(work, at), load(work, at + joints), load(work, at + 2 * joints)), abs(factor))


@internal
def _bound_curvatures(bodies: RecordArray, gravity: float, joints: int, work: FloatArray, jets: FloatArray) -> None:
    """From bounds on q's derivatives, one on each effort's second derivative. It holds for gravity's part alone too."""
    zero = wide(0.0)
    for vector in (SPIN, SPIN_RATE, ACCELERATION, FORCE, MOMENT):
        put(jets, 0, vector, (wide(gravity if vector == ACCELERATION else 0.0), zero, zero))
    for own in range(1, len(bodies) + 1):
        body = bodies[own - 1]
        rate = _jet(work, joints, 1, body.source, body.multiplier)
        change = _jet(work, joints, 2, body.source, body.multiplier)
        lever = wide(_length((body.origin[0, 3], body.origin[1, 3], body.origin[2, 3]))), zero, zero
        turn = (wide(1.0), zero, zero) if body.prismatic else (wide(1.0), rate[0], change[0] + rate[0] * rate[0])
        if body.prismatic:
            slide = _jet(work, joints, 0, body.source, body.multiplier)
            lever = plus(lever, (slide[0] + abs(body.offset), slide[1], slide[2]))
        spin, spin_rate = get(jets, body.parent, SPIN), get(jets, body.parent, SPIN_RATE)
        carried = _product(plus(spin_rate, _product(spin, spin)), lever)
        acceleration = _product(turn, plus(get(jets, body.parent, ACCELERATION), carried))
        spin, spin_rate = _product(turn, spin), _product(turn, spin_rate)
        if body.prismatic:
            acceleration = plus(acceleration, plus(change, scaled(_product(spin, rate), 2.0)))
        else:
            spin, spin_rate = plus(spin, rate), plus(spin_rate, plus(change, _product(spin, rate)))
        put(jets, own, _TURN, turn)
        put(jets, own, _LEVER, lever)
        put(jets, own, SPIN, spin)
        put(jets, own, SPIN_RATE, spin_rate)
        put(jets, own, ACCELERATION, acceleration)
        first, swing, tensor = _length(triple(body.first_moment)), plus(spin_rate, _product(spin, spin)), 0.0
        for row in range(3):
            tensor = max(tensor, abs(body.tensor[row, 0]) + abs(body.tensor[row, 1]) + abs(body.tensor[row, 2]))
        put(jets, own, FORCE, plus(scaled(acceleration, abs(body.mass)), scaled(swing, first)))
        put(jets, own, MOMENT, plus(scaled(swing, tensor), scaled(acceleration, first)))
    for joint in range(joints):
        store(work, _CURVATURE * joints + joint, zero)
    for own in range(len(bodies), 0, -1):
        body, force, moment = bodies[own - 1], get(jets, own, FORCE), get(jets, own, MOMENT)
        rotor = load(work, 4 * joints + body.source) * abs(body.armature * body.multiplier)
        row = _CURVATURE * joints + body.source
        store(work, row, load(work, row) + ((force[2] if body.prismatic else moment[2]) + rotor) * abs(body.multiplier))
        force = _product(get(jets, own, _TURN), force)
        moment = plus(_product(get(jets, own, _TURN), moment), _product(get(jets, own, _LEVER), force))
        put(jets, body.parent, FORCE, plus(get(jets, body.parent, FORCE), force))
        put(jets, body.parent, MOMENT, plus(get(jets, body.parent, MOMENT), moment))


@internal
def _take_pieces(pieces: FloatArray, batch: FloatArray, own: FloatArray) -> None:
    """Each lane's piece, as a polynomial in the time from its interval's start."""
    _, powers, joints = pieces.shape
    for slot in range(WIDTH):
        piece = int(batch[_PIECE, slot])
        for power in range(powers):
            for joint in range(joints):
                own[power * joints + joint, slot] = pieces[piece, power, joint]
    for lowest in range(powers - 1):
        for row in range((powers - 1) * joints - 1, lowest * joints - 1, -1):
            store(own, row, load(own, row) + load(own, row + joints) * load(batch, _START))


@internal
def _derivatives(pieces: FloatArray, joints: int, t: Lanes, orders: int, bound: bool, out: FloatArray) -> None:
    """The first few, by Horner's rule, at `t`; or, with `bound`, bounds on their magnitudes from 0 to `t`."""
    for row in range(orders * joints):
        store(out, row, wide(0.0))
    for first in range(len(pieces) - joints, -1, -joints):
        for order in range(orders - 1, 0, -1):
            for row in range(order * joints, (order + 1) * joints):
                store(out, row, load(out, row) * t + float(order) * load(out, row - joints))
        for joint in range(joints):
            coefficient = load(pieces, first + joint)
            store(out, joint, load(out, joint) * t + (absolute(coefficient) if bound else coefficient))


@internal
def _look(
    bodies: RecordArray,
    limits: FloatArray,
    gravity: float,
    time: Lanes,
    scratch: FloatArray,
    state: FloatArray,
    work: FloatArray,
    result: FloatArray,
) -> None:
    """Record the efforts for a state. Block _AT_ENDS is raised to those to move and to hold still."""
    joints = len(limits)
    newton_euler(bodies, gravity, scratch, state)
    for joint in range(joints):
        store(work, _MOVING * joints + joint, load(state, EFFORTS * joints + joint))
        store(state, joints + joint, wide(0.0))
        store(state, 2 * joints + joint, wide(0.0))
    newton_euler(bodies, gravity, scratch, state)
    for joint in range(joints):
        moving, holding = load(work, _MOVING * joints + joint), load(state, EFFORTS * joints + joint)
        effort = greater(_finite_or_infinite(absolute(moving)), _finite_or_infinite(absolute(holding)))
        store(work, _AT_ENDS * joints + joint, greater(effort, load(work, _AT_ENDS * joints + joint)))
        most = _most(effort)
        if most > result[SEEN, joint]:
            result[SEEN, joint], result[TIME, joint] = most, lane(time, first_lane(ALL_LANES & ~(effort < most)))
        room = limits[joint] - where(holding < moving, holding, 0.0 - holding)
        slowing = where(absolute(holding) < limits[joint], absolute(moving - holding) / room, wide(math.inf))
        result[SLOWING, joint] = max(result[SLOWING, joint], _most(slowing))


@internal
def _settle(
    limits: FloatArray, precision: float, width: Lanes, last: int, work: FloatArray, result: FloatArray
) -> Lanes:
    """Take in the bounds that are good enough, and those in the `last` lanes. The others get a positive number: about
    the square of how many parts they need."""
    joints, sag, need = len(limits), width * width * 0.125, wide(0.0)
    for joint in range(joints):
        at_ends, seen, limit = load(work, _AT_ENDS * joints + joint), result[SEEN, joint], limits[joint]
        bound = _finite_or_infinite(at_ends + sag * load(work, _CURVATURE * joints + joint))
        store(work, _MOVING * joints + joint, bound)
        enough = seen * (1 + 1e-3) if seen > limit else limit
        enough = min(seen + precision * limit, enough) if precision else enough
        need = where(enough < bound, greater((bound - at_ends) / (enough - at_ends), greater(need, 1.0)), need)
    need = where(last, wide(0.0), need)
    for joint in range(joints):
        bound = where(need < 1.0, load(work, _MOVING * joints + joint), wide(0.0))
        result[BOUND, joint] = max(result[BOUND, joint], _most(bound))
    return need


@kernel
def bound_efforts(
    bodies: RecordArray,
    limits: FloatArray,
    gravity: float,
    times: FloatArray,
    pieces: FloatArray,
    precision: float,
    memory: FloatArray,
    waiting: FloatArray,
    result: FloatArray,
) -> bool:
    """Raise the rows of `result` to cover these pieces, and say whether its bounds are within the limits.

    Each bound is made to be within its limit if it can be. Otherwise, or if `precision` is not zero, it comes within
    a small fraction of the limit, that one, of what was seen.

    `memory` and `waiting` are from `memory_for`.
    """
    count, powers, joints = pieces.shape
    scratch, rest = memory[: scratch_rows(bodies)], memory[scratch_rows(bodies) :]
    batch, state = rest[:_BATCH_ROWS], rest[_BATCH_ROWS : _BATCH_ROWS + STATE_BLOCKS * joints]
    work = rest[_BATCH_ROWS + STATE_BLOCKS * joints :]
    own, begun, top = work[_PIECES * joints : (_PIECES + powers) * joints], 0, 0
    while top or begun < count:
        taken = min(top, WIDTH)
        fresh, last = min(WIDTH - taken, count - begun), 0
        for slot in range(WIDTH):
            # Lanes to spare repeat the last interval.
            item = min(slot, fresh + taken - 1)
            if item < fresh:
                piece, start, width = begun + item, 0.0, times[begun + item + 1] - times[begun + item]
            else:
                row = top - taken + item - fresh
                piece, start, width = int(waiting[row, _PIECE]), waiting[row, _START], waiting[row, _WIDTH]
            batch[_PIECE, slot], batch[_START, slot], batch[_WIDTH, slot] = piece, start, width
            batch[_BEGIN, slot] = times[piece]
            last |= int(not width > (times[piece + 1] - times[piece]) * 2.0**-_DEPTH) << slot
        begun, top = begun + fresh, top - taken
        last |= ALL_LANES * (top + _MAX_PARTS * WIDTH > len(waiting))
        _take_pieces(pieces, batch, own)
        widths = load(batch, _WIDTH)
        _derivatives(own, joints, widths, 5, True, work)
        _bound_curvatures(bodies, gravity, joints, work, scratch)
        for joint in range(joints):
            store(work, _AT_ENDS * joints + joint, wide(0.0))
        for end in range(2):
            elapsed = widths * float(end)
            _derivatives(own, joints, elapsed, 3, False, state)
            time = load(batch, _BEGIN) + load(batch, _START) + elapsed
            _look(bodies, limits, gravity, time, scratch, state, work, result)
        needs = _settle(limits, precision, widths, last, work, result)
        for slot in range(fresh + taken):
            need = lane(needs, slot)
            if need > 0:
                parts = int(min(math.sqrt(need) + 1, _MAX_PARTS))
                width = batch[_WIDTH, slot] / parts
                for part in range(parts):
                    waiting[top, _PIECE], waiting[top, _WIDTH] = batch[_PIECE, slot], width
                    waiting[top, _START] = batch[_START, slot] + part * width
                    top += 1
    is_within = True
    for joint in range(joints):
        is_within &= result[BOUND, joint] <= limits[joint]
    return is_within
