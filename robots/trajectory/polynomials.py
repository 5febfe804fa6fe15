"""Stacks of polynomials. Coefficients are shaped (piece, power, joint), lowest power first."""

import functools
import math

import numpy as np

from robots.values import FloatArray

# The highest degree of polynomial that is read from a file, or swept.
MAX_DEGREE = 20
# `highest` overstates by at most this fraction of a polynomial's size.
_PRECISION = 1e-12
_MAX_HALVINGS = 40


def derivative(coefficients: FloatArray, order: int = 1) -> FloatArray:
    count = coefficients.shape[1]
    if not order:
        return coefficients
    if order >= count:
        return np.zeros_like(coefficients[:, :1])
    return coefficients[:, order:] * _factors(count, order)


@functools.cache
def _factors(count: int, order: int) -> FloatArray:
    return np.array([[math.perm(power, order)] for power in range(order, count)], np.float64)


def evaluate(coefficients: FloatArray, at: FloatArray) -> FloatArray:
    """Each piece at its own argument."""
    values = coefficients[:, -1]
    for power in range(coefficients.shape[1] - 2, -1, -1):
        values = values * at[:, None] + coefficients[:, power]
    return values


def value_of(piece: FloatArray, at: float, order: int) -> FloatArray:
    """A derivative of one piece, at one argument. It is as `evaluate` gives it, to the last bit, and faster."""
    rows = derivative(piece[None], order)[0]
    value = rows[-1].copy()
    for row in rows[-2::-1]:
        value = value * at + row
    return value


def rates_of(piece: FloatArray, at: float) -> FloatArray:
    """Rows of one piece's first and second derivatives, at one argument."""
    value, slopes, bends = 1.0, [0.0], [0.0]
    for power in range(1, len(piece)):
        bends.append(power * slopes[-1])
        slopes.append(power * value)
        value *= at
    return np.dot((slopes, bends), piece)


def stretched(coefficients: FloatArray, factors: FloatArray) -> FloatArray:
    """p(factor * t). With the pieces' durations as factors, each then runs from 0 to 1."""
    return coefficients * (factors[:, None] ** np.arange(coefficients.shape[1]))[..., None]


def composed(outer: FloatArray, inner: FloatArray) -> FloatArray:
    """outer(inner(t)), where `inner` is shaped (piece, power)."""
    result = outer[:, -1:].copy()
    for power in range(outer.shape[1] - 2, -1, -1):
        product = np.zeros((len(outer), result.shape[1] + inner.shape[1] - 1, outer.shape[2]))
        for shift in range(inner.shape[1]):
            product[:, shift : shift + result.shape[1]] += result * inner[:, shift, None, None]
        product[:, 0] += outer[:, power]
        result = product
    return result


def shifted(coefficients: FloatArray, starts: FloatArray) -> FloatArray:
    """p(start + t)."""
    return composed(coefficients, np.column_stack([starts, np.ones(len(starts))]))


def padded(coefficients: FloatArray, count: int) -> FloatArray:
    wider = np.zeros((len(coefficients), count, coefficients.shape[2]))
    wider[:, : coefficients.shape[1]] = coefficients
    return wider


@functools.cache
def _bernstein_matrices(count: int) -> tuple[FloatArray, FloatArray]:
    """One takes powers to control points, and the other takes control points to those of the first half."""
    choose = np.array([[math.comb(row, column) for column in range(count)] for row in range(count)], np.float64)
    return choose / choose[-1], choose / 2.0 ** np.arange(count)[:, None]


def control_points(coefficients: FloatArray, durations: FloatArray) -> FloatArray:
    """Bernstein coefficients, in the same shape. Each piece stays between the least and greatest of its own."""
    return _bernstein_matrices(coefficients.shape[1])[0] @ stretched(coefficients, durations)


def highest(coefficients: FloatArray, durations: FloatArray) -> FloatArray:
    """The greatest value of each piece, for each joint. Pieces are halved until their control points settle it."""
    count = coefficients.shape[1]
    if count <= 2:
        return np.maximum(coefficients[:, 0], evaluate(coefficients, durations))
    points = control_points(coefficients, durations).transpose(0, 2, 1).reshape(-1, count)
    halve = _bernstein_matrices(count)[1].T
    owners, slack = np.arange(len(points)), _PRECISION * np.abs(points).max(axis=1)
    reached, bound = np.maximum(points[:, 0], points[:, -1]), np.full(len(points), -np.inf)
    for halvings in range(_MAX_HALVINGS + 1):
        tops = points.max(axis=1)
        unsettled = (tops > reached[owners] + slack[owners]) & (halvings < _MAX_HALVINGS)
        np.maximum.at(bound, owners[~unsettled], tops[~unsettled])
        if not unsettled.any():
            break
        points, owners = points[unsettled], np.tile(owners[unsettled], 2)
        points = np.concatenate([points @ halve, points[:, ::-1] @ halve])
        np.maximum.at(reached, owners, points[:, -1])
    return bound.reshape(len(coefficients), -1)


def stays_within(coefficients: FloatArray, durations: FloatArray, order: int, limits: FloatArray) -> bool:
    """Whether no `peaks` are over the joints' limits. Control points settle most pieces, either way."""
    sizes = np.abs(control_points(derivative(coefficients, order), durations))
    is_over = ~(sizes <= limits)
    if is_over[:, 0].any() or is_over[:, -1].any():
        return False
    unsettled = is_over.any(axis=(1, 2))
    return not unsettled.any() or bool((peaks(coefficients[unsettled], durations[unsettled], order) <= limits).all())


def peaks(coefficients: FloatArray, durations: FloatArray, order: int) -> FloatArray:
    """The greatest magnitude of a derivative, for each piece and joint."""
    rates = derivative(coefficients, order)
    return np.maximum(*np.split(highest(np.concatenate([rates, -rates], axis=2), durations), 2, axis=1))
