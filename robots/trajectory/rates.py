"""The speeds, accelerations and jerks that a piecewise polynomial needs, held against limits."""

import math

import numpy as np

from robots.trajectory import polynomials
from robots.trajectory.curve import Curve
from robots.values import BoolArray, FloatArray

# A limit may be passed by this fraction, for float64's rounding; and by more where the numbers come from samples.
RATE_TOLERANCE, _SAMPLE_TOLERANCE = 2e-9, 1e-3
# A rate that changes by this fraction of its limit from one piece to the next has jumped.
JUMP = 1e-6
# The error of a position or velocity that was computed, and never rounded.
_POSITION_NOISE, _VELOCITY_NOISE = 1e-10, 1e-6
# Where the acceleration switches between two samples, the cubic through them overshoots it by up to two thirds. That
# is forgiven while the cubic stays this close, in radians or metres, to a motion that does not.
_CUBIC_DEVIATION = 1e-3
# Over a span h, a cubic that deviates by d from such a motion has about these times d / h and d / h^2 of excess.
_EXCESS_SPEED, _EXCESS_ACCELERATION = 6.0, 54.0


def limit_fractions(curve: Curve, limits: FloatArray) -> FloatArray:
    """The fraction of each row of `limits` that is used, shaped (rate, piece, joint).

    It is infinite where the rate below jumps at the end of the piece.
    """
    used = _exact_rates(curve, limits) if curve.limited else _sampled_rates(curve)
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(limits[:, None]), 0.0, used / limits[:, None])


def over_limits(curve: Curve, fractions: FloatArray) -> BoolArray:
    """Where the fractions are too high, for the rates that the curve must keep to."""
    tolerance = RATE_TOLERANCE if curve.limited else _SAMPLE_TOLERANCE
    return ~(fractions[: len(curve.limited) or 2] <= 1 + tolerance)


def jumps(curve: Curve, order: int) -> FloatArray:
    """How much a derivative changes at once at the end of each piece. After the last, the arm is at rest."""
    rates = polynomials.derivative(curve.coefficients, order)
    after = np.vstack([rates[1:, 0], curve.end * (order == 0)])
    return np.abs(after - polynomials.evaluate(rates, np.diff(curve.times)))


def velocity_jumps(curve: Curve, limits: FloatArray) -> BoolArray:
    """For the end of each piece, and each joint."""
    return ~(jumps(curve, 1) <= JUMP * np.where(np.isinf(limits), 1.0, limits))


def _exact_rates(curve: Curve, limits: FloatArray) -> FloatArray:
    rates = np.array([polynomials.peaks(curve.coefficients, np.diff(curve.times), order) for order in (1, 2, 3)])
    for order in (1, 2):
        limit = limits[order - 1]
        rates[order][jumps(curve, order) > JUMP * np.where(np.isinf(limit), 1.0, limit)] = math.inf
    return rates


def _sampled_rates(curve: Curve) -> FloatArray:
    """Rates that any motion must reach if it passes through the samples, to within their rounding."""
    rates, spans = _divided_differences(curve), np.diff(curve.times)
    # A straight piece tells no more than its ends do. A lone sample's velocity is in a piece that takes no time.
    given = curve.coefficients[:, 2:].any(axis=1) | ((spans == 0)[:, None] & (curve.coefficients.shape[1] > 1))
    if given.any():
        rates[:2] = np.maximum(rates[:2], np.where(given, _rates_with_velocities(curve), 0.0))
        rates[1] = np.maximum(rates[1], _accelerations_at_knots(curve, given))
    return rates


def _accelerations_at_knots(curve: Curve, given: BoolArray) -> FloatArray:
    """What a jump in velocity demands, beside a piece whose velocities are given, as where two motions were joined.

    A line's slope is only a mean, so it has half of its span to change in. After the last sample the arm is at rest,
    and it has one more span to get there.
    """
    spans, rounding = np.maximum(np.diff(curve.times), 1e-60)[:, None], curve._rounding
    guessed = ~given & curve.coefficients[:, 1].astype(np.bool_)
    time = np.where(guessed, spans / 2, 0.0)
    error = np.where(guessed, 2 * rounding.total / spans, rounding.velocity) + _VELOCITY_NOISE
    time += np.vstack([time[1:], np.broadcast_to(spans[-1], time[0].shape)])
    excess = (jumps(curve, 1) - error - np.vstack([error[1:], error[-1]])).clip(0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((given | np.vstack([given[1:], given[-1]])) & (excess > 0), excess / time, 0.0)


def _divided_differences(curve: Curve) -> FloatArray:
    """Rounding hides what happens between neighbours, so every second, fourth... sample is compared as well."""
    t, positions = curve.times, np.vstack([curve.coefficients[:, 0], curve.end])
    rates, stride = np.zeros((3, len(t) - 1, len(curve.end))), 1
    while stride < len(t):
        values, errors = positions, np.full(len(t), curve._rounding.total + _POSITION_NOISE)
        for order in range(1, min(3, (len(t) - 1) // stride) + 1):
            scale = order / np.maximum(t[order * stride :] - t[: -order * stride], 1e-60)
            values = (values[stride:] - values[:-stride]) * scale[:, None]
            errors = (errors[stride:] + errors[:-stride]) * scale
            pieces = rates[order - 1, stride - 1 : stride - 1 + len(values)]
            np.maximum(pieces, np.abs(values) - errors[:, None], out=pieces)
        stride = 2 * stride if curve._rounding.total else len(t)
    return rates


def _rates_with_velocities(curve: Curve) -> FloatArray:
    spans, position_error, velocity_error = np.diff(curve.times), curve._rounding.total, curve._rounding.velocity
    h, position_error = np.maximum(spans, 1e-60)[:, None], position_error + _POSITION_NOISE
    slopes = polynomials.derivative(curve.coefficients)
    first, last = slopes[:, 0], polynomials.evaluate(slopes, spans)
    travel = polynomials.evaluate(curve.coefficients, spans) - curve.coefficients[:, 0]
    # The least acceleration that joins two states pushes one way and then the other.
    surplus = (np.abs(travel - h * (first + last) / 2) - 2 * position_error - h * velocity_error).clip(0)
    change = (np.abs(last - first) - 2 * velocity_error).clip(0)
    least = (
        np.maximum(np.abs(first), np.abs(last)) - velocity_error,
        (2 * surplus + np.hypot(2 * surplus, h * change)) / h**2,
    )
    # The cubic is the curve that will be played, so it may not need much more than that.
    speed, acceleration = (polynomials.peaks(curve.coefficients, spans, order) for order in (1, 2))
    speed -= (_EXCESS_SPEED * _CUBIC_DEVIATION + 3 * position_error) / h + velocity_error
    acceleration -= (_EXCESS_ACCELERATION * _CUBIC_DEVIATION + 12 * position_error) / h**2 + 6 * velocity_error / h
    return np.maximum(least, [speed, acceleration])
