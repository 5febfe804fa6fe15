"""The QP solver: the point nearest to a given one, in a metric, that meets some linear inequalities.

The dual is a non-negative least-squares problem, which an active-set method solves (Lawson and Hanson, 1974). Each row
is a little soft, so there is always an answer.
"""

import math

import numpy as np

from robots._jit.bundle import Bundle, integer, table
from robots._jit.compiler import inline, internal, separate
from robots.values import FloatArray, IntArray

_MAX_SWEEPS, _MAX_EXCHANGES = 12, 60
# In the metric. A row that is broken by less counts as met.
_TOLERANCE = 1e-11


class QuadraticProgram(Bundle):
    # `diagonalise` leaves the metric's eigenvalues on its diagonal, and its eigenvectors in the columns of `axes`.
    metric: FloatArray = table(np.float64, 2)
    axes: FloatArray = table(np.float64, 2)
    # One over the square root of the metric along each axis.
    scales: FloatArray = table(np.float64)
    # The first `count` rows ask that row . x >= bound. Each gives way by its softness times its multiplier.
    rows: FloatArray = table(np.float64, 2)
    bounds: FloatArray = table(np.float64)
    softness: FloatArray = table(np.float64)
    multipliers: FloatArray = table(np.float64)
    count: int = integer()
    # The point: given, and then moved to meet the rows.
    x: FloatArray = table(np.float64)
    # Where the metric is the identity: each row as a unit vector, how far `x` is short of it, and the move so far.
    normals: FloatArray = table(np.float64, 2)
    shortfalls: FloatArray = table(np.float64)
    move: FloatArray = table(np.float64)
    # The active rows, the Cholesky factor of their system, and its solution.
    active: IntArray = table(np.int64)
    factor: FloatArray = table(np.float64, 2)
    trial: FloatArray = table(np.float64)


def new_qp(size: int, rows: int) -> QuadraticProgram:
    most = 2 * size + 8
    return QuadraticProgram(
        **{name: np.zeros((size, size)) for name in ("metric", "axes")},
        **{name: np.zeros(size) for name in ("scales", "x", "move")},
        **{name: np.zeros((rows, size)) for name in ("rows", "normals")},
        **{name: np.zeros(rows) for name in ("bounds", "softness", "multipliers", "shortfalls")},
        active=np.zeros(most, np.int64),
        factor=np.zeros((most, most)),
        trial=np.zeros(most),
    )


@inline
def inner(a: FloatArray, b: FloatArray) -> float:
    total = 0.0
    for index in range(len(a)):
        total += a[index] * b[index]
    return total


@separate
def diagonalise(qp: QuadraticProgram, precision: float) -> None:
    """By Jacobi's rotations, until what is off the diagonal is within this fraction of the trace."""
    metric, axes, size, trace = qp.metric, qp.axes, len(qp.x), 0.0
    axes[:] = 0.0
    for index in range(size):
        axes[index, index], trace = 1.0, trace + metric[index, index]
    for _ in range(_MAX_SWEEPS):
        is_diagonal = True
        for p in range(size):
            for q in range(p + 1, size):
                if not abs(metric[p, q]) > precision * trace:
                    continue
                is_diagonal, theta = False, (metric[q, q] - metric[p, p]) / (2 * metric[p, q])
                tangent = math.copysign(1.0, theta) / (abs(theta) + math.sqrt(theta * theta + 1))
                cosine = 1 / math.sqrt(tangent * tangent + 1)
                sine = tangent * cosine
                for k in range(size):
                    a, b, c, d = metric[k, p], metric[k, q], axes[k, p], axes[k, q]
                    metric[k, p], metric[k, q] = cosine * a - sine * b, sine * a + cosine * b
                    axes[k, p], axes[k, q] = cosine * c - sine * d, sine * c + cosine * d
                for k in range(size):
                    a, b = metric[p, k], metric[q, k]
                    metric[p, k], metric[q, k] = cosine * a - sine * b, sine * a + cosine * b
        if is_diagonal:
            return


@internal
def divide(qp: QuadraticProgram, vector: FloatArray, floor: float) -> None:
    """Divide a vector by the diagonalised metric, with each eigenvalue raised to at least `floor`."""
    for axis in range(len(vector)):
        total = 0.0
        for index in range(len(vector)):
            total += qp.axes[index, axis] * vector[index]
        qp.move[axis] = total / max(qp.metric[axis, axis], floor)
    for index in range(len(vector)):
        vector[index] = inner(qp.axes[index], qp.move)


@inline
def _solve_active(qp: QuadraticProgram, count: int) -> None:
    """The multipliers with which each active row is just met."""
    factor, trial, active = qp.factor, qp.trial, qp.active
    for row in range(count):
        for column in range(row + 1):
            total = inner(qp.normals[active[row]], qp.normals[active[column]])
            total -= inner(factor[row, :column], factor[column, :column])
            soft = qp.softness[active[row]]
            factor[row, column] = math.sqrt(max(total, 0.0) + soft) if row == column else total / factor[column, column]
        trial[row] = (qp.shortfalls[active[row]] - inner(factor[row, :row], trial[:row])) / factor[row, row]
    for row in range(count - 1, -1, -1):
        for later in range(row + 1, count):
            trial[row] -= factor[later, row] * trial[later]
        trial[row] /= factor[row, row]


@inline
def _step_towards_trial(qp: QuadraticProgram, count: int) -> int:
    """Go as far as keeps every multiplier from being negative, and drop one that reaches zero. Gives the new count."""
    fraction, leaving = 1.0, -1
    for slot in range(count):
        old = qp.multipliers[qp.active[slot]]
        if qp.trial[slot] < 0 and old / (old - qp.trial[slot]) < fraction:
            fraction, leaving = old / (old - qp.trial[slot]), slot
    for slot in range(count):
        qp.multipliers[qp.active[slot]] += fraction * (qp.trial[slot] - qp.multipliers[qp.active[slot]])
    if leaving < 0:
        return count
    qp.multipliers[qp.active[leaving]], qp.active[leaving] = 0.0, qp.active[count - 1]
    return count - 1


@separate
def solve(qp: QuadraticProgram, floor: float) -> None:
    """Move `x` to meet the rows, in the diagonalised metric with each eigenvalue raised to at least `floor`."""
    size, count = len(qp.x), 0
    for axis in range(size):
        qp.scales[axis], qp.move[axis] = max(qp.metric[axis, axis], floor) ** -0.5, 0.0
    for row in range(qp.count):
        normal = qp.normals[row]
        normal[:] = 0.0
        for index in range(size):
            for axis in range(size if qp.rows[row, index] else 0):
                normal[axis] += qp.rows[row, index] * qp.axes[index, axis] * qp.scales[axis]
        length = math.sqrt(inner(normal, normal))
        per_length = 1 / length if length > 1e-9 else 0.0
        for axis in range(size):
            normal[axis] *= per_length
        qp.shortfalls[row], qp.multipliers[row] = (qp.bounds[row] - inner(qp.rows[row], qp.x)) * per_length, 0.0
    for _ in range(_MAX_EXCHANGES):
        worst, most = -1, _TOLERANCE
        for row in range(qp.count):
            short = qp.shortfalls[row] - inner(qp.normals[row], qp.move)
            if short > most and not qp.multipliers[row]:
                worst, most = row, short
        if worst < 0 or count == len(qp.active):
            break
        qp.active[count], before, count = worst, -1, count + 1
        while count != before:
            _solve_active(qp, count)
            before, count = count, _step_towards_trial(qp, count)
        qp.move[:] = 0.0
        for row in qp.active[:count]:
            for axis in range(size):
                qp.move[axis] += qp.multipliers[row] * qp.normals[row, axis]
    for index in range(size):
        for axis in range(size):
            qp.x[index] += qp.axes[index, axis] * qp.scales[axis] * qp.move[axis]
