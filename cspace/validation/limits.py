"""Holding a curve against a robot's limits on position and on its rates.

A kernel passes the usual curve in microseconds. Plain NumPy judges the rest, and says what is wrong.
"""

import math
from collections.abc import Iterator

import numpy as np

from cspace.validation.violations import Violation
from robots._jit.compiler import inline, internal, kernel
from robots._jit.piecewise import coefficient, derivatives
from robots.errors import Cause
from robots.model.configuration import LARGEST_VALUE, LIMIT_NOISE, LIMIT_ROUNDING
from robots.model.limits import RATES
from robots.model.ranges import range_fault
from robots.model.robot import Robot, joint_space_of
from robots.trajectory import polynomials
from robots.trajectory.editing import sample_rounding
from robots.trajectory.rates import JUMP, RATE_TOLERANCE, jumps, limit_fractions, over_limits
from robots.trajectory.trajectory import MEETING_GAP, Trajectory
from robots.values import FloatArray

# Twice what a goal is allowed, as the curve that reaches it adds rounding of its own.
_POSITION_TOLERANCE = 2 * LIMIT_ROUNDING
# The cubic through two samples may overshoot a joint that comes to rest on its limit.
_CUBIC_OVERSHOOT = 1e-4
_MIN_INTERVAL = 2.0**-24
# A share of a limit is understated by at most this fraction.
_SHARE_PRECISION = 1e-9


def limits_from(robot: Robot, *starts: FloatArray) -> FloatArray:
    """The robot's table of limits, with each range widened to take in the sensor noise of some measured starts."""
    poses = np.vstack(starts)
    noisy = (poses >= robot.lower - LIMIT_NOISE) & (poses <= robot.upper + LIMIT_NOISE)
    limits = joint_space_of(robot).limits.copy()
    limits[0] = np.minimum(limits[0], np.where(noisy, poses, np.inf).min(axis=0))
    limits[1] = np.maximum(limits[1], np.where(noisy, poses, -np.inf).max(axis=0))
    limits.setflags(write=False)
    return limits


def plainly_within(curve: Trajectory, limits: FloatArray) -> bool:
    """True only if `range_violations` and `rate_violations` would find nothing."""
    orders = len(curve.limited)
    return orders > 0 and _curve_within(curve.times, curve.coefficients, curve.end, limits, orders)


def plainly_within_rates(curve: Trajectory, rates: FloatArray) -> bool:
    """The same for rows of speed, acceleration and jerk alone, with a quarter of the allowance for rounding."""
    limits = np.full((5, len(curve.end)), np.inf)
    limits[0], limits[2:] = -np.inf, rates * (1 - 0.75 * RATE_TOLERANCE)
    limits.setflags(write=False)
    return plainly_within(curve, limits)


def range_violations(robot: Robot, curve: Trajectory, lower: FloatArray, upper: FloatArray) -> Iterator[Violation]:
    spans, slack = np.diff(curve.times), _POSITION_TOLERANCE
    if not curve.limited:
        slack += sample_rounding(curve).position + _CUBIC_OVERSHOOT * (curve.coefficients.shape[1] > 2)
    # Pairs of links are proven apart only as far as the noise reaches.
    lower = np.maximum(lower - slack, np.minimum(lower, robot.lower - LIMIT_NOISE) - _POSITION_TOLERANCE)
    upper = np.minimum(upper + slack, np.maximum(upper, robot.upper + LIMIT_NOISE) + _POSITION_TOLERANCE)
    highest, lowest = (sign * polynomials.highest(sign * curve.coefficients, spans) for sign in (1, -1))
    for piece in np.flatnonzero(((highest > upper) | (lowest < lower)).any(axis=1))[:1]:
        t = curve.times[piece] + np.linspace(0, spans[piece], 1000)
        q, inside = curve.at(t), np.clip(curve.start, robot.lower, robot.upper)
        furthest = np.where(
            highest[piece] > upper, highest[piece], np.where(lowest[piece] < lower, lowest[piece], inside)
        )
        time = float(t[((q > upper) | (q < lower)).any(axis=1).argmax()])
        yield Violation.at(time, range_fault(robot, furthest) or Cause("position", "a joint passes its limit"))


def rate_violations(robot: Robot, curve: Trajectory) -> Iterator[Violation]:
    names, times, steps = curve.joint_names, curve.times.tolist(), jumps(curve, 0)
    for piece, joint in np.argwhere(~(steps <= MEETING_GAP))[:1]:
        name, step = names[joint], float(steps[piece, joint])
        yield Violation("jump", f"joint {name!r} jumps by {step:.3g}", name, value=step, time=times[piece + 1])
    fractions = limit_fractions(curve, joint_space_of(robot).limits[2:])
    for order, over in enumerate(over_limits(curve, fractions)):
        for piece, joint in np.argwhere(over)[:1]:
            name, fraction = names[joint], float(fractions[order, piece, joint])
            if math.isinf(fraction):
                time, message = times[piece + 1], f"the {RATES[order - 1]} of joint {name!r} jumps"
            else:
                time, message = times[piece], f"joint {name!r} reaches {fraction:.1%} of its {RATES[order]} limit"
            limit = float(joint_space_of(robot).limits[2 + order, joint])
            yield Violation(RATES[order], message, name, value=fraction * limit, limit=limit, time=time)


def rate_shares(robot: Robot, curve: Trajectory) -> FloatArray:
    """The greatest of `limit_fractions` over the pieces, for a usable curve of this robot's joints."""
    limits = joint_space_of(robot).limits
    if not curve.limited:
        return limit_fractions(curve, limits[2:]).max(axis=1)
    shares = np.zeros((len(RATES), len(curve.end)))
    _find_shares(curve.times, curve.coefficients, limits, shares)
    return shares


@kernel
def is_plainly_small(times: FloatArray, coefficients: FloatArray) -> bool:
    """True only if all the control points are usable values."""
    is_small = True
    for piece in range(len(coefficients)):
        span = times[piece + 1] - times[piece]
        for joint in range(coefficients.shape[2]):
            is_small &= derivatives(coefficients, piece, joint, span, True)[0] < LARGEST_VALUE
    return is_small


@kernel
def first_waypoint_outside(waypoints: FloatArray, limits: FloatArray) -> int:
    """The first row that is past a limit by more than row 0 is, for sensor noise; or -1."""
    for row in range(len(waypoints)):
        for joint in range(waypoints.shape[1]):
            lower, upper, start = limits[0, joint], limits[1, joint], waypoints[0, joint]
            if lower - LIMIT_NOISE <= start <= upper + LIMIT_NOISE:
                lower, upper = min(lower, start), max(upper, start)
            if not lower - _POSITION_TOLERANCE <= waypoints[row, joint] <= upper + _POSITION_TOLERANCE:
                return row
    return -1


@inline
def _sag(
    coefficients: FloatArray, piece: int, joint: int, order: int, middle: float, width: float, curvature: float
) -> float:
    """A function leaves its chord by at most this, and not at all beyond its ends if its slope keeps one sign."""
    slope = derivatives(coefficients, piece, joint, middle, False)[order + 1]
    return 0.0 if abs(slope) >= curvature * width / 2 else curvature * width * width / 8


@internal
def _stays_between(
    coefficients: FloatArray, piece: int, joint: int, order: int, span: float, low: float, high: float
) -> bool:
    """For a derivative whose ends are within the bounds. Intervals are halved until each is seen to be."""
    curvature = derivatives(coefficients, piece, joint, span, True)[order + 2]
    done, step, value = 0.0, 1.0, derivatives(coefficients, piece, joint, 0.0, False)[order]
    while done < 1:
        step = min(step, 1 - done)
        width, following = step * span, derivatives(coefficients, piece, joint, (done + step) * span, False)[order]
        if not low <= following <= high or step < _MIN_INTERVAL:
            return False
        sag = _sag(coefficients, piece, joint, order, (done + step / 2) * span, width, curvature)
        if low <= min(value, following) - sag and max(value, following) + sag <= high:
            done, step, value = done + step, 2 * step, following
        else:
            step /= 2
    return True


@inline
def _bounds(limits: FloatArray, joint: int, order: int, orders: int) -> tuple[float, float, float]:
    """A derivative's least and greatest values, and by how much it may jump."""
    if order > orders:
        return -math.inf, math.inf, math.inf
    if not order:
        low, high = limits[0, joint] - _POSITION_TOLERANCE, limits[1, joint] + _POSITION_TOLERANCE
        return max(low, -LARGEST_VALUE), min(high, LARGEST_VALUE), MEETING_GAP
    limit = limits[1 + order, joint]
    gap = JUMP * (limit if limit < math.inf else 1.0) if order < orders else math.inf
    return -limit * (1 + RATE_TOLERANCE), limit * (1 + RATE_TOLERANCE), gap


@inline
def _fits(first: float, last: float, sag: float, following: float, bounds: tuple[float, float, float]) -> bool:
    """Whether a piece's ends are at least `sag` within the bounds, and it meets the next. NaN fails."""
    low, high, gap = bounds
    is_above, is_below = (low <= first - sag) & (low <= last - sag), (first + sag <= high) & (last + sag <= high)
    return is_above & is_below & (abs(last - following) <= gap)


@kernel
def _curve_within(
    times: FloatArray, coefficients: FloatArray, end: FloatArray, limits: FloatArray, orders: int
) -> bool:
    """Whether the position and the first `orders` rates are within their limits, and all but the last continuous."""
    for joint in range(len(end)):
        bounds = (
            _bounds(limits, joint, 0, orders),
            _bounds(limits, joint, 1, orders),
            _bounds(limits, joint, 2, orders),
            _bounds(limits, joint, 3, orders),
        )
        following = end[joint], 0.0, 0.0, 0.0
        for piece in range(len(coefficients) - 1, -1, -1):
            span = times[piece + 1] - times[piece]
            first = (
                coefficients[piece, 0, joint],
                coefficient(coefficients, piece, 1, joint),
                2 * coefficient(coefficients, piece, 2, joint),
                6 * coefficient(coefficients, piece, 3, joint),
            )
            last = derivatives(coefficients, piece, joint, span, False)
            sizes, sag = derivatives(coefficients, piece, joint, span, True), span * span / 8
            # Most are further from their bounds than they can be from their chords.
            if not (
                _fits(first[0], last[0], sag * sizes[2], following[0], bounds[0])
                & _fits(first[1], last[1], sag * sizes[3], following[1], bounds[1])
                & _fits(first[2], last[2], sag * sizes[4], following[2], bounds[2])
                & _fits(first[3], last[3], sag * sizes[5], following[3], bounds[3])
            ):
                for order in range(orders + 1):
                    low, high, _ = own = bounds[order]
                    if not _fits(first[order], last[order], sag * sizes[order + 2], following[order], own) and not (
                        _fits(first[order], last[order], 0.0, following[order], own)
                        and _stays_between(coefficients, piece, joint, order, span, low, high)
                    ):
                        return False
            following = first
    return True


@internal
def _peak(coefficients: FloatArray, piece: int, joint: int, order: int, span: float, peak: float) -> float:
    """The greater of `peak` and a derivative's magnitude. Intervals are halved until none can hold a greater one."""
    curvature = derivatives(coefficients, piece, joint, span, True)[order + 2]
    done, step, value = 0.0, 1.0, abs(derivatives(coefficients, piece, joint, 0.0, False)[order])
    while done < 1:
        step = min(step, 1 - done)
        following = abs(derivatives(coefficients, piece, joint, (done + step) * span, False)[order])
        peak = max(peak, following)
        sag = _sag(coefficients, piece, joint, order, (done + step / 2) * span, step * span, curvature)
        if max(value, following) + sag > peak * (1 + _SHARE_PRECISION) and step > _MIN_INTERVAL:
            step /= 2
        else:
            done, step, value = done + step, 2 * step, following
    return peak


@kernel
def _find_shares(times: FloatArray, coefficients: FloatArray, limits: FloatArray, shares: FloatArray) -> None:
    for joint in range(shares.shape[1]):
        peaks, following = shares[:, joint], (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        # The ends of the pieces come first, as they leave few intervals to halve.
        for piece in range(len(coefficients) - 1, -1, -1):
            first = derivatives(coefficients, piece, joint, 0.0, False)
            last = derivatives(coefficients, piece, joint, times[piece + 1] - times[piece], False)
            for order in range(1, 4):
                peaks[order - 1] = max(peaks[order - 1], abs(first[order]), abs(last[order]))
                if order < 3 and abs(last[order] - following[order]) > _bounds(limits, joint, order, 3)[2]:
                    peaks[order] = math.inf
            following = first
        for order in range(1, 4):
            for piece in range(len(coefficients) if coefficients.shape[1] > order + 2 else 0):
                span = times[piece + 1] - times[piece]
                peaks[order - 1] = _peak(coefficients, piece, joint, order, span, peaks[order - 1])
            limit = limits[1 + order, joint]
            peaks[order - 1] = peaks[order - 1] / limit if limit < math.inf else 0.0
