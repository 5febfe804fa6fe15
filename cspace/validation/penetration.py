"""Proving that two things which touch do not sink further into each other.

Their penetration depth is the shortest shift that parts them. So if they stay apart over a whole sweep when one of
them is shifted by d, their depth is never more than d, and neither can pass through the other.
"""

import functools
import math
from collections.abc import Collection, Sequence

import numpy as np

from cspace.collision.checker import Check, Checker
from cspace.collision.deep_contacts import deep_contact
from cspace.collision.penetration_depth import (
    DEEPEST,
    DEPTH_RESOLUTION,
    depths,
    penetration,
    shifted_hits,
    shifted_pair,
    ways_out,
)
from cspace.validation.sweeps import first_collision, is_free
from cspace.validation.validator import MotionValidator
from robots.model.pairs import Pair
from robots.trajectory import polynomials
from robots.trajectory.editing import backwards, between
from robots.trajectory.trajectory import Trajectory, from_lasting_pieces
from robots.values import BoolArray, FloatArray

# A held object may sit this deep in what it rests on, for the sake of measuring error.
RESTING_DEPTH = 0.002
# The depth may exceed its least so far by this much, and by a factor: shifts are tried in only so many directions.
DEPTH_TOLERANCE, _DIRECTION_ERROR = 1e-4, 1.03
# The least depth so far is measured again after each equal part of the motion, one for each step of depth.
_DEPTH_STEP, _MAX_PARTS = 5e-4, 16
_MAX_STAGES, _MAX_DIRECTIONS = 48, 4
_ROUNDING = 1e-10
# A free spin is tried at so many angles. Between two, a point moves by a tenth of its distance from the axis.
_SPINS = 32


def depths_along(
    validator: MotionValidator, q: FloatArray, checks: Sequence[Check], directions: FloatArray
) -> FloatArray:
    """For each direction, how far the checks' first parts must shift that way for none to touch."""
    return functools.reduce(np.maximum, [depths(validator.checker, q, check, directions) for check in checks])


def touch_when_shifted(
    validator: MotionValidator, q: FloatArray, checks: Sequence[Check], shifts: FloatArray
) -> BoolArray:
    """For each shift of the checks' first parts, whether any of them touches."""
    return np.any([shifted_hits(validator.checker, q, check, shifts) for check in checks], axis=0)


def unavoidable_touch(
    validator: MotionValidator,
    q: FloatArray,
    parts: Collection[str],
    pivot: FloatArray,
    shift: float,
    angle: float,
    spins: bool,
) -> Pair | None:
    """A pair that touches at `q`, if it is proven that no small move takes these rigid parts clear of the scene.

    They may `shift` in metres, and turn by `angle` about the 4 x 4 frame `pivot`; and about its z axis by any angle, if
    it `spins`. A held object counts only if it is too deep to be resting.
    """
    shifts = {name: shift + (RESTING_DEPTH + DEPTH_RESOLUTION) * (name in validator.held) for name in parts}
    check = deep_contact(validator.checker, q, shifts, pivot, angle, _SPINS if spins else 1)
    return None if check is None else validator.names(check)


def deepens_on_edge(validator: MotionValidator, check: Check, start: FloatArray, end: FloatArray) -> bool:
    return _deepens_on_edge(validator.checker, check, validator.robot.joint_names, start, end)


def _deepens_on_edge(
    checker: Checker, check: Check, joint_names: tuple[str, ...], start: FloatArray, end: FloatArray
) -> bool:
    """For a straight move, however it is timed. Half of the tolerance is kept in hand for stops along it."""
    edge = from_lasting_pieces(joint_names, np.array([0.0, 1.0]), np.array([[start, end - start]]), end.copy())
    return _first_deepening(checker, check, edge, DEPTH_TOLERANCE / 2) is not None


def first_deepening(checker: Checker, check: Check, curve: Trajectory) -> float | None:
    """The time from which the pair may be deeper than it has been, or None if it never is."""
    time = _first_deepening(checker, check, curve, DEPTH_TOLERANCE)
    # Where depths are measured depends on the timing. A straight move gets the trial that its planner gave it too.
    if time is None or not _is_edge(curve):
        return time
    return time if _deepens_on_edge(checker, check, curve.joint_names, curve.start, curve.end) else None


def _is_edge(curve: Trajectory) -> bool:
    """Whether it goes straight from its start to its end, and never back."""
    step = curve.end - curve.start
    points = polynomials.control_points(curve.coefficients, np.diff(curve.times)).reshape(-1, len(step)) - curve.start
    along = points @ step / max(float(step @ step), _ROUNDING**2)
    return bool(
        np.abs(points - np.outer(along, step)).max() <= _ROUNDING and np.diff(along).min(initial=0) >= -_ROUNDING
    )


def _first_deepening(checker: Checker, check: Check, curve: Trajectory, tolerance: float) -> float | None:
    time, least, marks = 0.0, math.inf, list[float]()
    for _ in range(_MAX_STAGES):
        q = curve.at(time) if time else curve.start
        depth = penetration(checker, q, check)
        if depth >= DEEPEST or depth > _DIRECTION_ERROR * least + tolerance / 2:
            break
        if least == math.inf:
            parts = min(math.ceil(depth / _DEPTH_STEP), _MAX_PARTS)
            marks = [part * (curve.duration / parts) for part in range(1, parts)]
        least = min(least, depth)
        until = next((mark for mark in marks if mark > time and depth > _DEPTH_STEP), curve.duration)
        shift = _DIRECTION_ERROR * least + tolerance
        shifts = ways_out(checker, q, check, depth, shift)[:_MAX_DIRECTIONS] if depth else np.zeros((1, 3))
        reached = _proven_until(checker, check, curve, time, until, shifts)
        if reached is None and until == curve.duration:
            return None
        if reached == time:
            break
        time = until if reached is None else reached
    return time


def _proven_until(
    checker: Checker, check: Check, curve: Trajectory, begin: float, end: float, shifts: FloatArray
) -> float | None:
    """The latest time up to which one of the shifts parts the pair; None if one does so all the way."""
    stretch, reached = between(curve, begin, end) if begin or end < curve.duration else curve, begin
    for shift in shifts:
        shifted = shifted_pair(checker, check, shift)
        if is_free(shifted, stretch) or (block := first_collision(shifted, stretch)) is None:
            return None
        reached = max(reached, begin + block[0])
    return reached


def first_sinking(checker: Checker, check: Check, curve: Trajectory, may_set_down: bool) -> float | None:
    """Like `first_deepening`. If the pair `may_set_down`, it may instead come to rest as a lift played backwards."""
    final = penetration(checker, curve.end, check) if may_set_down else 0.0
    if not final or final <= penetration(checker, curve.start, check) + DEPTH_TOLERANCE / 2:
        return first_deepening(checker, check, curve)
    if final > RESTING_DEPTH + 3 * DEPTH_TOLERANCE:
        return first_deepening(checker, check, curve)
    time = first_deepening(checker, check, backwards(curve))
    return None if time is None else curve.duration - time
