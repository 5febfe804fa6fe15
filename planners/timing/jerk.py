"""Jerk-limited motions that do not stop at corners: S-curves, and running means of parabolas."""

import math

import numpy as np

from cspace.collision.kernel_api import MIN_SWEEP_GAP, open_model, open_workspace, sweep
from cspace.space import Space, validator_of
from planners.timing.limits import Limits
from planners.timing.profiles import ACCELERATION_SIGNS, JERK_SIGNS, s_curve_times
from robots._jit.bundle import Address
from robots._jit.compiler import inline, internal, kernel
from robots.model.limits import RATES
from robots.trajectory.trajectory import Trajectory, from_pieces
from robots.values import FloatArray

_PHASES = len(JERK_SIGNS)
# A joint's row of a table of S-curves holds its jerk, and then the time at which each phase ends.
_JERK, _UNTIL = 0, 1
# A shorter move is no move, and its timing would overflow.
_MIN_MOVE = 1e-30
# In seconds. A shorter window would lose precision in its differences, and a shorter rise in its times.
MIN_WINDOW, _MIN_RISE = 2e-4, 1e-4
# These fractions of a window that always does are tried in turn.
_WINDOW_FRACTIONS = (0.5, 0.75, 1.0)

_s_curve_times = internal(s_curve_times)


def resolvable(limits: Limits) -> Limits:
    """With no jerk so high that the acceleration would rise within the rounding of a curve's times."""
    jerk = np.minimum(limits.jerk, limits.acceleration / _MIN_RISE)
    return Limits(limits.joint_names, np.array([limits.velocity, limits.acceleration, jerk]), limits.dynamics)


def direct(start: FloatArray, end: FloatArray, limits: Limits) -> Trajectory | None:
    """The fastest motion between two poses, or None if they are one.

    It is the straight line if that is as fast as any. Otherwise each joint has an S-curve that ends with the slowest.
    """
    joints = len(start)
    times, pieces = np.empty(_PHASES * joints + 1), np.empty((_PHASES * joints, 4, joints))
    count = _s_curves(np.array((start, end)), limits.rates, np.empty((joints, _UNTIL + _PHASES)), times, pieces)
    return from_pieces(limits.joint_names, times[: count + 1], pieces[:count], end, RATES) if count else None


def averaged(parabolas: Trajectory, limits: Limits, window: float, start: FloatArray) -> tuple[Trajectory, float]:
    """The running mean of a curve, and the greatest fraction of a limit on jerk that it uses.

    A mean keeps every bound on position, speed and acceleration, and turns each step in acceleration into a ramp. It
    lags by half the window: from a moving `start`, the parabolas must begin that much further on.
    """
    count, _, joints = parabolas.coefficients.shape
    times, pieces = np.empty(2 * count + 3), np.empty((2 * count + 2, 4, joints))
    pieces[0, 0] = start
    curve = parabolas.times, parabolas.coefficients, parabolas.end
    count, fraction = _running_mean(*curve, limits.rates, window, times, pieces)
    return from_pieces(limits.joint_names, times[: count + 1], pieces[:count], parabolas.end, RATES), fraction


def averaged_from_rest(parabolas: Trajectory, limits: Limits) -> Trajectory:
    """Over the shortest of a few windows that brings the jerk within the limits."""
    longest = window_for(2 * np.abs(parabolas.coefficients[:, 2]).max(axis=0), limits)
    for part in _WINDOW_FRACTIONS:
        mean, fraction = averaged(parabolas, limits, part * longest, parabolas.start)
        if fraction <= 1:
            break
    return mean


def window_for(accelerations: FloatArray, limits: Limits) -> float:
    """One that always does, as each joint can swing in it from this acceleration to the opposite."""
    return max(2 * float((accelerations / limits.jerk).max()) * (1 + 1e-9), MIN_WINDOW)


def is_free(space: Space, curve: Trajectory) -> bool:
    """For cubics that begin at a free pose, keep within the joint limits, and whose velocity does not jump."""
    return bool(_sweep_cubics(*validator_of(space).addresses, curve.times, curve.coefficients))


@inline
def _set_s_curve(row: FloatArray, speed: float, acceleration: float, jerk: float) -> float:
    """For a distance of 1. Gives its duration."""
    rise, hold, cruise = _s_curve_times(speed, acceleration, jerk)
    row[_JERK], until = jerk, 0.0
    for phase, span in enumerate((rise, hold, rise, cruise, rise, hold, rise)):
        until += span
        row[_UNTIL + phase] = until
    return until


@internal
def _fit_s_curves(ends: FloatArray, rates: FloatArray, curves: FloatArray) -> float:
    """Fill in each joint's row, and give the duration."""
    duration, speed, acceleration, jerk = 0.0, math.inf, math.inf, math.inf
    for joint in range(len(curves)):
        size = abs(ends[1, joint] - ends[0, joint])
        if size > _MIN_MOVE:
            own = rates[0, joint] / size, rates[1, joint] / size, rates[2, joint] / size
            duration = max(duration, _set_s_curve(curves[joint], *own))
            speed, acceleration, jerk = min(speed, own[0]), min(acceleration, own[1]), min(jerk, own[2])
    rise, hold, cruise = _s_curve_times(speed, acceleration, jerk)
    is_straight = (4 * rise + 2 * hold + cruise) * (1 - 1e-9) <= duration
    for joint in range(len(curves)):
        step, row = ends[1, joint] - ends[0, joint], curves[joint]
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


@kernel
def _s_curves(ends: FloatArray, rates: FloatArray, curves: FloatArray, times: FloatArray, pieces: FloatArray) -> int:
    """Lay them out with a piece between each two switches, and give the number of pieces."""
    duration, count, times[0] = _fit_s_curves(ends, rates, curves), 0, 0.0
    while times[count] < duration:
        now, times[count + 1] = times[count], duration
        for joint in range(len(curves)):
            row, position, velocity, begin = curves[joint], ends[0, joint], 0.0, 0.0
            for phase in range(_PHASES):
                until, jerk = row[_UNTIL + phase], JERK_SIGNS[phase] * row[_JERK]
                acceleration, span = ACCELERATION_SIGNS[phase] * row[_JERK] * row[_UNTIL], min(until, now) - begin
                position += span * (velocity + span * (acceleration / 2 + span * jerk / 6))
                velocity, begin = velocity + span * (acceleration + span * jerk / 2), until
                if until > now:
                    _set_cubic(pieces[count], joint, position, velocity, acceleration + span * jerk, jerk)
                    times[count + 1] = min(times[count + 1], until)
                    break
        count += 1
    return count


@inline
def _set_cubic(
    piece: FloatArray, joint: int, position: float, velocity: float, acceleration: float, jerk: float
) -> None:
    piece[0, joint], piece[1, joint], piece[2, joint], piece[3, joint] = position, velocity, acceleration / 2, jerk / 6


@inline
def _state(
    times: FloatArray, pieces: FloatArray, end: FloatArray, index: int, joint: int, t: float
) -> tuple[float, float, float]:
    """Before the first piece, the velocity is the start's. After the last, it is zero."""
    if index < 0:
        return pieces[0, 0, joint] + t * pieces[0, 1, joint], pieces[0, 1, joint], 0.0
    if index == len(pieces):
        return end[joint], 0.0, 0.0
    elapsed, velocity, half = t - times[index], pieces[index, 1, joint], pieces[index, 2, joint]
    return pieces[index, 0, joint] + elapsed * (velocity + elapsed * half), velocity + 2 * elapsed * half, 2 * half


@kernel
def _running_mean(
    times: FloatArray,
    parabolas: FloatArray,
    end: FloatArray,
    rates: FloatArray,
    window: float,
    knots: FloatArray,
    cubics: FloatArray,
) -> tuple[int, float]:
    """The mean's derivative is the difference between the window's two ends, over its length."""
    front, back, count, fraction, knots[0] = 0, -1, 0, 0.0, 0.0
    while back < len(parabolas):
        front_ends = times[front + 1] if front < len(parabolas) else math.inf
        now, until = knots[count], min(front_ends, times[back + 1] + window)
        if until > now:
            span = until - now
            for joint in range(len(end)):
                ahead = _state(times, parabolas, end, front, joint, now)
                behind = _state(times, parabolas, end, back, joint, now - window)
                position, velocity = cubics[count, 0, joint], (ahead[0] - behind[0]) / window
                acceleration, jerk = (ahead[1] - behind[1]) / window, (ahead[2] - behind[2]) / window
                _set_cubic(cubics[count], joint, position, velocity, acceleration, jerk)
                cubics[count + 1, 0, joint] = position + span * (velocity + span * (acceleration / 2 + span * jerk / 6))
                fraction = max(fraction, abs(jerk) / rates[2, joint])
            count += 1
            knots[count] = until
        front, back = (front + 1, back) if until == front_ends else (front, back + 1)
    return count, fraction


@kernel
def _sweep_cubics(model_at: Address, workspace_at: Address, times: FloatArray, cubics: FloatArray) -> bool:
    """As many pieces at a time as the workspace holds, which is much faster than one by one."""
    model, workspace = open_model(model_at), open_workspace(workspace_at)
    room = min(len(workspace.curve) // 4, len(workspace.knots) - 1)
    for first in range(0, len(cubics), room):
        count = min(room, len(cubics) - first)
        workspace.velocity_bounds[:] = 0.0
        for index in range(count):
            piece, span = cubics[first + index], times[first + index + 1] - times[first + index]
            workspace.knots[index + 1] = times[first + index + 1] - times[first]
            for joint in range(piece.shape[1]):
                for power in range(4):
                    workspace.curve[4 * index + power, joint] = piece[power, joint]
                # The velocity lies between its three control points.
                entry, middle = piece[1, joint], piece[1, joint] + span * piece[2, joint]
                exit = middle + span * (piece[2, joint] + 3 * span * piece[3, joint])
                workspace.velocity_bounds[joint] = max(
                    workspace.velocity_bounds[joint], abs(entry), abs(middle), abs(exit)
                )
        if not sweep(model, workspace, 3, count, MIN_SWEEP_GAP, False):
            return False
    return True
