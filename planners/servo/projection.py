"""The point nearest to a given one, in a metric, that meets some linear inequalities.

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


class Projection(Bundle):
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
    # The point: given, and then projected.
    x: FloatArray = table(np.float64)
    # Where the metric is the identity: each row as a unit vector, how far `x` is short of it, and the move so far.
    normals: FloatArray = table(np.float64, 2)
    shortfalls: FloatArray = table(np.float64)
    move: FloatArray = table(np.float64)
    # The active rows, the Cholesky factor of their system, and its solution.
    active: IntArray = table(np.int64)
    factor: FloatArray = table(np.float64, 2)
    trial: FloatArray = table(np.float64)


def new_projection(size: int, rows: int) -> Projection:
    most = 2 * size + 8
    return Projection(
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
def diagonalise(job: Projection) -> None:
    """By Jacobi's rotations."""
    metric, axes, size, trace = job.metric, job.axes, len(job.x), 0.0
    axes[:] = 0.0
    for index in range(size):
        axes[index, index], trace = 1.0, trace + metric[index, index]
    for _ in range(_MAX_SWEEPS):
        is_diagonal = True
        for p in range(size):
            for q in range(p + 1, size):
                if not abs(metric[p, q]) > 1e-12 * trace:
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
def divide(job: Projection, vector: FloatArray, floor: float) -> None:
    """Divide a vector by the diagonalised metric, with each eigenvalue raised to at least `floor`."""
    for axis in range(len(vector)):
        total = 0.0
        for index in range(len(vector)):
            total += job.axes[index, axis] * vector[index]
        job.move[axis] = total / max(job.metric[axis, axis], floor)
    for index in range(len(vector)):
        vector[index] = inner(job.axes[index], job.move)


@inline
def _solve_active(job: Projection, count: int) -> None:
    """The multipliers with which each active row is just met."""
    factor, trial, active = job.factor, job.trial, job.active
    for row in range(count):
        for column in range(row + 1):
            total = inner(job.normals[active[row]], job.normals[active[column]])
            total -= inner(factor[row, :column], factor[column, :column])
            soft = job.softness[active[row]]
            factor[row, column] = math.sqrt(max(total, 0.0) + soft) if row == column else total / factor[column, column]
        trial[row] = (job.shortfalls[active[row]] - inner(factor[row, :row], trial[:row])) / factor[row, row]
    for row in range(count - 1, -1, -1):
        for later in range(row + 1, count):
            trial[row] -= factor[later, row] * trial[later]
        trial[row] /= factor[row, row]


@inline
def _step_towards_trial(job: Projection, count: int) -> int:
    """Go as far as keeps every multiplier from being negative, and drop one that reaches zero. Gives the new count."""
    fraction, leaving = 1.0, -1
    for slot in range(count):
        old = job.multipliers[job.active[slot]]
        if job.trial[slot] < 0 and old / (old - job.trial[slot]) < fraction:
            fraction, leaving = old / (old - job.trial[slot]), slot
    for slot in range(count):
        job.multipliers[job.active[slot]] += fraction * (job.trial[slot] - job.multipliers[job.active[slot]])
    if leaving < 0:
        return count
    job.multipliers[job.active[leaving]], job.active[leaving] = 0.0, job.active[count - 1]
    return count - 1


@separate
def project(job: Projection, floor: float) -> None:
    """Move `x` to meet the rows, in the diagonalised metric with each eigenvalue raised to at least `floor`."""
    size, count = len(job.x), 0
    for axis in range(size):
        job.scales[axis], job.move[axis] = max(job.metric[axis, axis], floor) ** -0.5, 0.0
    for row in range(job.count):
        normal = job.normals[row]
        normal[:] = 0.0
        for index in range(size):
            for axis in range(size if job.rows[row, index] else 0):
                normal[axis] += job.rows[row, index] * job.axes[index, axis] * job.scales[axis]
        length = math.sqrt(inner(normal, normal))
        per_length = 1 / length if length > 1e-9 else 0.0
        for axis in range(size):
            normal[axis] *= per_length
        job.shortfalls[row], job.multipliers[row] = (job.bounds[row] - inner(job.rows[row], job.x)) * per_length, 0.0
    for _ in range(_MAX_EXCHANGES):
        worst, most = -1, _TOLERANCE
        for row in range(job.count):
            short = job.shortfalls[row] - inner(job.normals[row], job.move)
            if short > most and not job.multipliers[row]:
                worst, most = row, short
        if worst < 0 or count == len(job.active):
            break
        job.active[count], before, count = worst, -1, count + 1
        while count != before:
            _solve_active(job, count)
            before, count = count, _step_towards_trial(job, count)
        job.move[:] = 0.0
        for row in job.active[:count]:
            for axis in range(size):
                job.move[axis] += job.multipliers[row] * job.normals[row, axis]
    for index in range(size):
        for axis in range(size):
            job.x[index] += job.axes[index, axis] * job.scales[axis] * job.move[axis]
