"""Holding a curve against a robot's limits on position and on its rates.

A kernel passes the usual curve in microseconds. Plain NumPy judges the rest, and says what is wrong.
"""

import math
from collections.abc import Iterator

import numpy as np

from cspace.validation.violations import Violation
from robots._jit.compiler import inline, internal, kernel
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
def _falling(power: int, order: int) -> int:
    """power (power - 1) ..., with `order` factors: five at most."""
    low = (power if order > 0 else 1) * (power - 1 if order > 1 else 1) * (power - 2 if order > 2 else 1)
    return low * (power - 3 if order > 3 else 1) * (power - 4 if order > 4 else 1)


@inline
def _derivative(coefficients: FloatArray, piece: int, joint: int, order: int, t: float, bound: bool) -> float:
    """One joint's derivative at `t`; or, with `bound`, a bound on its magnitude from 0 to `t`."""
    value = 0.0
    for power in range(coefficients.shape[1] - 1, order - 1, -1):
        term = coefficients[piece, power, joint] * _falling(power, order)
        value = value * t + (abs(term) if bound else term)
    return value


@internal
def _stays_between(
    coefficients: FloatArray, piece: int, joint: int, order: int, span: float, low: float, high: float
) -> bool:
    """For a derivative whose ends are within the bounds. Intervals are halved until each is seen to be."""
    # Most are far from their bounds.
    size = _derivative(coefficients, piece, joint, order, span, True)
    if low <= -size and size <= high:
        return True
    curvature = _derivative(coefficients, piece, joint, order + 2, span, True)
    done, step, value = 0.0, 1.0, _derivative(coefficients, piece, joint, order, 0.0, False)
    while done < 1:
        step = min(step, 1 - done)
        width, following = step * span, _derivative(coefficients, piece, joint, order, (done + step) * span, False)
        if not low <= following <= high or step < _MIN_INTERVAL:
            return False
        slope = _derivative(coefficients, piece, joint, order + 1, (done + step / 2) * span, False)
        # A function leaves its chord by at most this, and not at all beyond its ends if its slope keeps one sign.
        sag = 0.0 if abs(slope) >= curvature * width / 2 else curvature * width * width / 8
        if low <= min(value, following) - sag and max(value, following) + sag <= high:
            done, step, value = done + step, 2 * step, following
        else:
            step /= 2
    return True


@kernel
def _curve_within(
    times: FloatArray, coefficients: FloatArray, end: FloatArray, limits: FloatArray, orders: int
) -> bool:
    """Whether the position and the first `orders` rates are within their limits, and all but the last continuous."""
    for order in range(orders + 1):
        for joint in range(len(end)):
            if order:
                limit = limits[1 + order, joint]
                high, gap = limit * (1 + RATE_TOLERANCE), JUMP * (limit if limit < math.inf else 1.0)
                low, following = -high, 0.0
            else:
                low = max(limits[0, joint] - _POSITION_TOLERANCE, -LARGEST_VALUE)
                high = min(limits[1, joint] + _POSITION_TOLERANCE, LARGEST_VALUE)
                gap, following = MEETING_GAP, end[joint]
            for piece in range(len(coefficients) - 1, -1, -1):
                span = times[piece + 1] - times[piece]
                first = _derivative(coefficients, piece, joint, order, 0.0, False)
                last = _derivative(coefficients, piece, joint, order, span, False)
                # Written so that NaN fails too.
                if not (low <= first <= high and low <= last <= high):
                    return False
                if order < orders and not abs(last - following) <= gap:
                    return False
                curved = coefficients.shape[1] > order + 2
                if curved and not _stays_between(coefficients, piece, joint, order, span, low, high):
                    return False
                following = first
    return True
