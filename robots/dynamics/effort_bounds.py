"""Bounding each joint's effort over the whole of a piecewise polynomial.

Between two instants h apart, a function passes the greater of its two values by at most h^2 / 8 times its second
derivative. That derivative is bounded by running Newton-Euler on *jets*: for each vector, bounds on the length of
itself and of its first two derivatives. Intervals are then halved until the bound is good enough.
"""

import math

from robots._jit.compiler import inline, internal, kernel
from robots._jit.vectors import Vector, dot, plus, row_of, scaled, triple
from robots.dynamics.newton_euler import ACCELERATION, FORCE, MOMENT, SPIN, SPIN_RATE, newton_euler, put
from robots.values import FloatArray, RecordArray

# Rows of working memory, each with a value for each joint. The first five are q and its derivatives, or their bounds.
_CURVATURE, _AT_REST, _MOVING, _HOLDING, _BEFORE, _AFTER, WORK_ROWS = range(5, 12)
# Rows of the result: a bound on the effort's magnitude; the greatest that was seen, and when; and the square of the
# factor by which the duration must grow, as far as was seen.
BOUND, SEEN, TIME, SLOWING, RESULT_ROWS = range(5)
# As a fraction of a piece. The bound holds wherever halving stops, and is only looser.
_MIN_INTERVAL = 2.0**-16
# Rows of a body's jets, in the memory that holds its frame during Newton-Euler.
_TURN, _LEVER = range(2)
_STEADY = 1.0, 0.0, 0.0


@inline
def _product(a: Vector, b: Vector) -> Vector:
    """By Leibniz's rule, for a cross product or a rotation too."""
    return a[0] * b[0], a[1] * b[0] + a[0] * b[1], a[2] * b[0] + 2 * a[1] * b[1] + a[0] * b[2]


@inline
def _length(vector: Vector) -> float:
    return math.sqrt(dot(vector, vector))


@inline
def _jet(work: FloatArray, order: int, joint: int, factor: float) -> Vector:
    return scaled((work[order, joint], work[order + 1, joint], work[order + 2, joint]), abs(factor))


@internal
def _bound_curvatures(bodies: RecordArray, gravity: float, work: FloatArray, jets: FloatArray) -> None:
    """From bounds on q's derivatives, one on each effort's second derivative. It holds for gravity's part alone too."""
    jets[0] = 0.0
    jets[0, ACCELERATION, 0] = gravity
    for index in range(len(bodies)):
        body, own, parent = bodies[index], jets[index + 1], jets[bodies[index].parent]
        rate, change = _jet(work, 1, body.source, body.multiplier), _jet(work, 2, body.source, body.multiplier)
        lever = _length((body.origin[0, 3], body.origin[1, 3], body.origin[2, 3])), 0.0, 0.0
        turn = _STEADY if body.prismatic else (1.0, rate[0], change[0] + rate[0] ** 2)
        if body.prismatic:
            lever = plus(plus(lever, (abs(body.offset), 0.0, 0.0)), _jet(work, 0, body.source, body.multiplier))
        spin, spin_rate = row_of(parent, SPIN), row_of(parent, SPIN_RATE)
        carried = _product(plus(spin_rate, _product(spin, spin)), lever)
        acceleration = _product(turn, plus(row_of(parent, ACCELERATION), carried))
        spin, spin_rate = _product(turn, spin), _product(turn, spin_rate)
        if body.prismatic:
            acceleration = plus(acceleration, plus(change, scaled(_product(spin, rate), 2.0)))
        else:
            spin, spin_rate = plus(spin, rate), plus(spin_rate, plus(change, _product(spin, rate)))
        for row, jet in ((_TURN, turn), (_LEVER, lever), (SPIN, spin), (SPIN_RATE, spin_rate)):
            put(own, row, jet)
        put(own, ACCELERATION, acceleration)
        first, swing, tensor = _length(triple(body.first_moment)), plus(spin_rate, _product(spin, spin)), 0.0
        for row in range(3):
            tensor = max(tensor, abs(body.tensor[row, 0]) + abs(body.tensor[row, 1]) + abs(body.tensor[row, 2]))
        put(own, FORCE, plus(scaled(acceleration, abs(body.mass)), scaled(swing, first)))
        put(own, MOMENT, plus(scaled(swing, tensor), scaled(acceleration, first)))
    work[_CURVATURE] = 0.0
    for index in range(len(bodies) - 1, -1, -1):
        body, own, parent = bodies[index], jets[index + 1], jets[bodies[index].parent]
        rotor = abs(body.armature * body.multiplier) * work[4, body.source]
        work[_CURVATURE, body.source] += abs(body.multiplier) * (own[FORCE if body.prismatic else MOMENT, 2] + rotor)
        force = _product(row_of(own, _TURN), row_of(own, FORCE))
        moment = plus(_product(row_of(own, _TURN), row_of(own, MOMENT)), _product(row_of(own, _LEVER), force))
        put(parent, FORCE, plus(row_of(parent, FORCE), force))
        put(parent, MOMENT, plus(row_of(parent, MOMENT), moment))


@internal
def _derivatives(piece: FloatArray, t: float, orders: int, bound: bool, work: FloatArray) -> None:
    """The first few, by Horner's rule, at `t`; or, with `bound`, bounds on their magnitudes from 0 to `t`."""
    for joint in range(piece.shape[1]):
        for order in range(orders):
            work[order, joint] = 0.0
        for power in range(len(piece) - 1, -1, -1):
            for order in range(orders - 1, 0, -1):
                work[order, joint] = work[order, joint] * t + order * work[order - 1, joint]
            work[0, joint] = work[0, joint] * t + (abs(piece[power, joint]) if bound else piece[power, joint])


@internal
def _look(
    bodies: RecordArray,
    limits: FloatArray,
    gravity: float,
    time: float,
    scratch: FloatArray,
    work: FloatArray,
    result: FloatArray,
) -> None:
    """Record the efforts for the state in `work`. Row _AFTER gets the greater of those to move and to hold still."""
    newton_euler(bodies, work[0], work[1], work[2], gravity, scratch, work[_MOVING])
    newton_euler(bodies, work[0], work[_AT_REST], work[_AT_REST], gravity, scratch, work[_HOLDING])
    for joint in range(len(limits)):
        moving, holding = work[_MOVING, joint], work[_HOLDING, joint]
        effort = max(abs(moving), abs(holding)) if abs(moving) + abs(holding) < math.inf else math.inf
        work[_AFTER, joint] = effort
        if effort > result[SEEN, joint]:
            result[SEEN, joint], result[TIME, joint] = effort, time
        room = limits[joint] - (holding if moving > holding else -holding)
        slowing = abs(moving - holding) / room if abs(holding) < limits[joint] else math.inf
        result[SLOWING, joint] = max(result[SLOWING, joint], slowing)


@kernel
def bound_efforts(
    bodies: RecordArray,
    limits: FloatArray,
    gravity: float,
    times: FloatArray,
    pieces: FloatArray,
    precision: float,
    scratch: FloatArray,
    work: FloatArray,
    result: FloatArray,
) -> None:
    """Raise the rows of `result` to cover these pieces.

    Each bound is made to be within its limit if it can be. Otherwise, or if `precision` is not zero, it comes within
    a small fraction of the limit, that one, of what was seen.
    """
    for piece in range(len(pieces)):
        span = times[piece + 1] - times[piece]
        _derivatives(pieces[piece], span, 5, True, work)
        _bound_curvatures(bodies, gravity, work, scratch)
        done, step, is_first = 0.0, 1.0, True
        while done < 1:
            step = min(step, 1 - done)
            elapsed = 0.0 if is_first else (done + step) * span
            _derivatives(pieces[piece], elapsed, 3, False, work)
            _look(bodies, limits, gravity, times[piece] + elapsed, scratch, work, result)
            sag, settled = 0.0 if is_first else (step * span) ** 2 / 8, True
            for joint in range(len(limits)):
                before = 0.0 if is_first else work[_BEFORE, joint]
                bound = max(before, work[_AFTER, joint]) + sag * work[_CURVATURE, joint]
                work[_MOVING, joint] = bound if bound < math.inf else math.inf
                seen, limit = result[SEEN, joint], limits[joint]
                enough = max(seen, limit) * (1 + 1e-3) if seen > limit else limit
                settled &= work[_MOVING, joint] <= (min(seen + precision * limit, enough) if precision else enough)
            if settled or is_first or step < _MIN_INTERVAL:
                for joint in range(len(limits)):
                    result[BOUND, joint] = max(result[BOUND, joint], work[_MOVING, joint])
                    work[_BEFORE, joint] = work[_AFTER, joint]
                done, step, is_first = done if is_first else done + step, 1.5 * step, False
            else:
                step /= 2
