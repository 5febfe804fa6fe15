"""Sweeping a piecewise polynomial, many pieces at a time, which is much faster than one by one."""

import math

import numpy as np

from cspace.collision.continuous.conservative_advancement import sweep
from cspace.collision.model.tables import CollisionModel, Workspace
from cspace.collision.narrowphase.batch_check import MIN_SWEEP_GAP
from robots._jit.compiler import inline, internal
from robots._jit.piecewise import coefficient, derivatives
from robots.trajectory.polynomials import MAX_DEGREE
from robots.values import FloatArray

# Pieces share a sweep only if what jumps between them moves no joint further than this, which is rounding.
_SEAM = 1e-10
# A quick bound on a speed is refined if it would raise the sweep's by this factor.
_LOOSE = 1.25
_CHOOSE = np.array([[math.comb(n, k) for k in range(MAX_DEGREE)] for n in range(MAX_DEGREE)], np.float64)


@inline
def _is_seamless(times: FloatArray, pieces: FloatArray, piece: int) -> bool:
    """Whether a piece goes on from the one before it."""
    span, duration, is_seamless = times[piece] - times[piece - 1], times[-1] - times[0], True
    for joint in range(pieces.shape[2]):
        ends = derivatives(pieces, piece - 1, joint, span, False)
        kick = abs(ends[1] - coefficient(pieces, piece, 1, joint))
        is_seamless &= abs(ends[0] - pieces[piece, 0, joint]) + kick * duration <= _SEAM
    return is_seamless


@inline
def _top_speed(curve: FloatArray, row: int, degree: int, joint: int, span: float) -> float:
    """The velocity lies between its control points."""
    top = 0.0
    for point in range(degree):
        speed = 0.0
        for power in range(point, -1, -1):
            weight = (power + 1) * _CHOOSE[point, power] / _CHOOSE[degree - 1, power]
            speed = speed * span + weight * curve[row + power + 1, joint]
        top = max(top, abs(speed))
    return top


@internal
def sweep_pieces(model: CollisionModel, workspace: Workspace, times: FloatArray, pieces: FloatArray, first: int) -> int:
    """Sweep some pieces from the `first` on, as `sweep` does. It gives the piece to go on from, or -1 if blocked."""
    count, powers, joints = pieces.shape
    curve, speeds, end = workspace.curve, workspace.velocity_bounds, first + 1
    room = min(len(curve) // powers, len(workspace.knots) - 1, count - first)
    while end < first + room and _is_seamless(times, pieces, end):
        end += 1
    # The parameter runs from 0 to 1, which suits float32 however long the pieces take.
    duration, size = times[end] - times[first], 0.0
    speeds[:] = 0.0
    for index in range(end - first):
        workspace.knots[index + 1] = (times[first + index + 1] - times[first]) / duration if duration else 1.0
        span, row = workspace.knots[index + 1] - workspace.knots[index], index * powers
        for joint in range(joints):
            curve[row, joint], scale, reach, speed = pieces[first + index, 0, joint], 1.0, 1.0, 0.0
            for power in range(1, powers):
                scale *= duration
                curve[row + power, joint] = term = pieces[first + index, power, joint] * scale
                speed, reach = speed + power * abs(term) * reach, reach * span
            size += abs(curve[row, joint]) + speed
            if speed > _LOOSE * speeds[joint]:
                speed = _top_speed(curve, row, powers - 1, joint, span)
            speeds[joint] = max(speeds[joint], speed)
    # NaN fails every comparison, and so would pass every check.
    return end if size < math.inf and sweep(model, workspace, powers - 1, end - first, MIN_SWEEP_GAP, False) else -1
