"""Sweeping a trajectory's curve."""

import functools

import numpy as np

from cspace.collision.checker import Block, Checker
from cspace.collision.kernel_api import SLICE_WORK, open_model, open_workspace, sweep_pieces
from cspace.errors import SpaceError
from cspace.validation.swept import Swept, swept_by
from cspace.validation.validator import MotionValidator
from robots._jit.bundle import Address
from robots._jit.compiler import kernel
from robots.trajectory import polynomials
from robots.trajectory.trajectory import Trajectory
from robots.values import BoolArray, FloatArray

_BISECTIONS = 20


def is_free(checker: Checker, curve: Trajectory) -> bool:
    """A sweep does not see that it is inside a mesh, so the first pose is tested too."""
    count, powers, _ = curve.coefficients.shape
    if powers > polynomials.MAX_DEGREE + 1:
        raise SpaceError(f"a curve of degree {powers - 1} cannot be swept; the most is {polynomials.MAX_DEGREE}")
    # That test also refuses another number of joints.
    free = checker.free(np.array([curve.start]))
    checker.in_slices(_sweep_trajectory, count if free[0] else 0, curve.times, curve.coefficients, free)
    return bool(free[0])


@kernel
def _sweep_trajectory(
    model_at: Address, workspace_at: Address, first: int, times: FloatArray, pieces: FloatArray, free: BoolArray
) -> int:
    model, workspace = open_model(model_at), open_workspace(workspace_at)
    while 0 <= first < len(pieces) and workspace.work < SLICE_WORK:
        first = sweep_pieces(model, workspace, times, pieces, first)
    free[0] = first >= 0
    return first if free[0] else len(pieces)


def first_collision(checker: Checker, curve: Trajectory) -> tuple[float, float] | None:
    """A time up to which the curve is proven free, and a time just after it at which it is not free."""
    if not _starts_free(checker, curve):
        return 0.0, 0.0
    spans = np.diff(curve.times)
    block = _blocked_at(checker, curve.coefficients, spans)
    if block is None:
        return None
    piece = block.index
    free, blocked = 0.0, block.fraction * spans[piece]
    for _ in range(_BISECTIONS):
        middle = (free + blocked) / 2
        rest = polynomials.shifted(curve.coefficients[piece : piece + 1], np.array([free]))
        hit = _blocked_at(checker, rest, np.array([middle - free]))
        free, blocked = (middle, blocked) if hit is None else (free, free + hit.fraction * (middle - free))
    return float(curve.times[piece] + free), float(curve.times[piece] + blocked)


def is_free_in(validator: MotionValidator, curve: Trajectory) -> bool:
    return is_free(validator.checker, curve)


def swept_if_free(validator: MotionValidator, curve: Trajectory) -> Swept[Trajectory] | None:
    return swept_by(validator, curve) if is_free(validator.checker, curve) else None


def first_block_of(validator: MotionValidator, curve: Trajectory) -> float | None:
    """A time at which the curve is not free, just after the last at which it is proven to be."""
    block = first_collision(validator.checker, curve)
    return None if block is None else block[1]


def _starts_free(checker: Checker, curve: Trajectory) -> bool:
    return bool(checker.free(np.array([curve.start]))[0])


@functools.cache
def _to_speeds(powers: int) -> FloatArray:
    """The matrix that takes a polynomial on 0 to 1 to the control points of its derivative."""
    return polynomials.control_points(polynomials.derivative(np.eye(powers)[None]), np.ones(1))[0]


def _blocked_at(checker: Checker, coefficients: FloatArray, spans: FloatArray) -> Block | None:
    curves = polynomials.stretched(coefficients, spans)
    rates = _to_speeds(curves.shape[1]) @ curves
    return checker.first_block(curves, np.abs(rates).max(axis=1))
