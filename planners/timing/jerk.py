"""Jerk-limited motions that do not stop at corners: S-curves, and running means."""

import math

import numpy as np

from cspace.collision.kernel_api import CollisionModel, Workspace, open_model, open_workspace, sweep_pieces
from cspace.space import Space, validator_of
from cspace.validation.swept import Swept, swept_by
from planners.timing.profiles import ACCELERATION_SIGNS, JERK_SIGNS, s_curve_times
from robots._jit.bundle import Address
from robots._jit.compiler import inline, internal, kernel
from robots._jit.piecewise import coefficient
from robots.model.limits import RATES
from robots.trajectory.trajectory import Trajectory, from_lasting_pieces
from robots.values import FloatArray

_PHASES = len(JERK_SIGNS)
# A joint's column of a table of S-curves holds its jerk, and then the time at which each phase ends.
_JERK, _UNTIL = 0, 1
# A shorter move is no move, and its timing would overflow.
_MIN_MOVE = 1e-30
# In seconds. A shorter window would lose precision in its differences.
MIN_WINDOW = 2e-4
# These fractions of a window that always does are tried in turn.
_WINDOW_FRACTIONS = (0.5, 0.75, 1.0)
# Unless all of it adds less than this fraction to the duration.
_SLIGHT = 0.005


def ramped(space: Space, parabolas: Trajectory, rates: FloatArray) -> tuple[Trajectory, Swept[Trajectory] | None, bool]:
    """A jerk-limited motion between the ends of one from rest to rest; its sweep, if free; and whether it is direct.

    The direct one is the fastest: the straight line if that is as fast as any, and otherwise an S-curve for each joint
    that ends with the slowest. If that is not free, it is the mean over the shortest of a few windows that will do.
    """
    count, _, joints = parabolas.coefficients.shape
    room = max(2 * count + 2, _PHASES * joints)
    times, pieces, scratch = np.empty(room + 1), np.empty((room, 4, joints)), np.empty((room + _PHASES, joints))
    curve = parabolas.times, parabolas.coefficients, parabolas.end
    count, is_free, is_direct = _ramp(*validator_of(space).addresses, *curve, rates, scratch, times, pieces)
    motion = from_lasting_pieces(parabolas.joint_names, times[: count + 1], pieces[:count], parabolas.end, RATES)
    return motion, swept_by(validator_of(space), motion) if is_free else None, is_direct


def averaged(curve: Trajectory, window: float, start: FloatArray) -> tuple[Trajectory, FloatArray]:
    """The running mean of a curve, and a bound on its jerk in each piece and joint.

    A mean keeps every bound on position, speed and acceleration, and turns each step in acceleration into a ramp. It
    lags by half the window: from a moving `start`, the curve must begin that much further on.
    """
    count, powers, joints = curve.coefficients.shape
    if powers not in (3, 5):
        raise ValueError(f"a running mean is of parabolas or quartics, not of degree {powers - 1}")
    times, pieces = np.empty(2 * count + 3), np.empty((2 * count + 2, powers + 1, joints))
    pieces[0, 0], jerks = start, np.empty((len(pieces), joints))
    count = _average(curve.times, curve.coefficients, curve.end, window, jerks, times, pieces)
    return from_lasting_pieces(curve.joint_names, times[: count + 1], pieces[:count], curve.end, RATES), jerks[:count]


@inline
def _set_s_curve(row: FloatArray, speed: float, acceleration: float, jerk: float) -> float:
    """For a distance of 1. Gives its duration."""
    rise, hold, cruise = s_curve_times(speed, acceleration, jerk)
    row[_JERK], until = jerk, 0.0
    for phase, span in enumerate((rise, hold, rise, cruise, rise, hold, rise)):
        until += span
        row[_UNTIL + phase] = until
    return until


@internal
def _fit_s_curves(start: FloatArray, end: FloatArray, rates: FloatArray, curves: FloatArray) -> float:
    """Fill in each joint's column, and give the duration."""
    duration, speed, acceleration, jerk = 0.0, math.inf, math.inf, math.inf
    for joint in range(len(end)):
        size = abs(end[joint] - start[joint])
        if size > _MIN_MOVE:
            own = rates[0, joint] / size, rates[1, joint] / size, rates[2, joint] / size
            duration = max(duration, _set_s_curve(curves[: _UNTIL + _PHASES, joint], *own))
            speed, acceleration, jerk = min(speed, own[0]), min(acceleration, own[1]), min(jerk, own[2])
    rise, hold, cruise = s_curve_times(speed, acceleration, jerk)
    is_straight = (4 * rise + 2 * hold + cruise) * (1 - 1e-9) <= duration
    for joint in range(len(end)):
        step, row = end[joint] - start[joint], curves[: _UNTIL + _PHASES, joint]
        if is_straight:
            duration = _set_s_curve(row, speed, acceleration, jerk)
        elif abs(step) <= _MIN_MOVE:
            row[:], row[-1] = 0.0, 1.0
        slowing = duration / row[-1]
        row[_JERK] *= step / slowing**3
        for phase in range(_PHASES):
            row[_UNTIL + phase] = min(row[_UNTIL + phase] * slowing, duration)
        row[-1] = duration
    return duration


@internal
def _s_curves(
    start: FloatArray, end: FloatArray, rates: FloatArray, curves: FloatArray, times: FloatArray, pieces: FloatArray
) -> int:
    """Lay them out with a piece between each two switches, and give the number of pieces."""
    duration, count, times[0] = _fit_s_curves(start, end, rates, curves), 0, 0.0
    while times[count] < duration:
        now, times[count + 1] = times[count], duration
        for joint in range(len(end)):
            row, position, velocity, begin = curves[: _UNTIL + _PHASES, joint], start[joint], 0.0, 0.0
            for phase in range(_PHASES):
                until, jerk = row[_UNTIL + phase], JERK_SIGNS[phase] * row[_JERK]
                acceleration, span = ACCELERATION_SIGNS[phase] * row[_JERK] * row[_UNTIL], min(until, now) - begin
                position += span * (velocity + span * (acceleration / 2 + span * jerk / 6))
                velocity, begin = velocity + span * (acceleration + span * jerk / 2), until
                if until > now:
                    pieces[count, 0, joint], pieces[count, 1, joint] = position, velocity
                    pieces[count, 2, joint], pieces[count, 3, joint] = (acceleration + span * jerk) / 2, jerk / 6
                    times[count + 1] = min(times[count + 1], until)
                    break
        count += 1
    return count


@inline
def _series(
    times: FloatArray, pieces: FloatArray, end: FloatArray, index: int, joint: int, t: float
) -> tuple[float, float, float, float, float]:
    """Taylor's, about time `t`. Before the first piece the velocity is the start's, and after the last it is zero."""
    if index == len(pieces):
        return end[joint], 0.0, 0.0, 0.0, 0.0
    if index < 0:
        return pieces[0, 0, joint] + pieces[0, 1, joint] * (t - times[0]), pieces[0, 1, joint], 0.0, 0.0, 0.0
    a, b, c, t = pieces[index, 0, joint], pieces[index, 1, joint], pieces[index, 2, joint], t - times[index]
    d, e = coefficient(pieces, index, 3, joint), coefficient(pieces, index, 4, joint)
    position, velocity = a + t * (b + t * (c + t * (d + t * e))), b + t * (2 * c + t * (3 * d + t * (4 * e)))
    return position, velocity, c + t * (3 * d + t * (6 * e)), d + t * (4 * e), e


@internal
def _running_mean(
    times: FloatArray,
    pieces: FloatArray,
    end: FloatArray,
    window: float,
    jerks: FloatArray,
    knots: FloatArray,
    means: FloatArray,
) -> int:
    """The mean's derivative is the difference between the window's two ends, over its length. For degrees 2 and 4."""
    front, back, count, knots[0], rate = 0, -1, 0, 0.0, 1 / window
    while back < len(pieces):
        front_ends = times[front + 1] if front < len(pieces) else math.inf
        now, until = knots[count], min(front_ends, times[back + 1] + window)
        if until > now:
            span = until - now
            for joint in range(len(end)):
                ahead = _series(times, pieces, end, front, joint, now)
                behind = _series(times, pieces, end, back, joint, now - window)
                b, c = (ahead[0] - behind[0]) * rate, (ahead[1] - behind[1]) * (rate / 2)
                d, e = (ahead[2] - behind[2]) * (rate / 3), (ahead[3] - behind[3]) * (rate / 4)
                f = (ahead[4] - behind[4]) * (rate / 5)
                means[count, 1, joint], means[count, 2, joint], means[count, 3, joint] = b, c, d
                if means.shape[1] == 6:
                    means[count, 4, joint], means[count, 5, joint] = e, f
                travel = span * (b + span * (c + span * (d + span * (e + span * f))))
                means[count + 1, 0, joint] = means[count, 0, joint] + travel
                # The jerk lies between its three control points.
                middle, exit = 6 * d + 12 * span * e, 6 * d + span * (24 * e + 60 * span * f)
                jerks[count, joint] = max(abs(6 * d), abs(middle), abs(exit))
            count += 1
            knots[count] = until
        front, back = (front + 1, back) if until == front_ends else (front, back + 1)
    return count


@kernel
def _average(
    times: FloatArray,
    pieces: FloatArray,
    end: FloatArray,
    window: float,
    jerks: FloatArray,
    knots: FloatArray,
    means: FloatArray,
) -> int:
    return _running_mean(times, pieces, end, window, jerks, knots, means)


@kernel
def _ramp(
    model_at: Address,
    workspace_at: Address,
    times: FloatArray,
    parabolas: FloatArray,
    end: FloatArray,
    rates: FloatArray,
    scratch: FloatArray,
    knots: FloatArray,
    cubics: FloatArray,
) -> tuple[int, bool, bool]:
    model, workspace = open_model(model_at), open_workspace(workspace_at)
    count = _s_curves(parabolas[0, 0], end, rates, scratch, knots, cubics)
    if count and _sweep_cubics(model, workspace, knots, cubics[:count]):
        return count, True, True
    # In this window each joint can swing from its greatest acceleration to the opposite.
    longest = MIN_WINDOW
    for joint in range(len(end)):
        cubics[0, 0, joint] = parabolas[0, 0, joint]
        for piece in range(len(parabolas)):
            longest = max(longest, 4 * abs(parabolas[piece, 2, joint]) / rates[2, joint] * (1 + 1e-9))
    for part in _WINDOW_FRACTIONS:
        if part < 1 and longest < _SLIGHT * times[-1]:
            continue
        count, is_within = _running_mean(times, parabolas, end, part * longest, scratch, knots, cubics), True
        for piece in range(count):
            for joint in range(len(end)):
                is_within &= scratch[piece, joint] <= rates[2, joint]
        if is_within:
            break
    return count, _sweep_cubics(model, workspace, knots, cubics[:count]), False


@internal
def _sweep_cubics(model: CollisionModel, workspace: Workspace, times: FloatArray, cubics: FloatArray) -> bool:
    first = 0
    while 0 <= first < len(cubics):
        first = sweep_pieces(model, workspace, times, cubics, first)
    return first >= 0
