"""Cutting, reversing and retiming trajectories. Each carries over what still holds of a proof."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from robots.model.earlier_versions import is_named_by
from robots.model.robot import Robot
from robots.trajectory import polynomials
from robots.trajectory.braking import braking_stop
from robots.trajectory.curve import AnyCurve, Curve
from robots.trajectory.proof import Proof, cut_proof, paused_proof, retimed_proof, reversed_proof
from robots.trajectory.rates import limit_fractions, over_limits
from robots.trajectory.rounding import Rounding
from robots.trajectory.segments import Segment, retimed_segments, slowed_segments
from robots.values import FloatArray

# A piece that lasts this fraction longer changes no rate by as much as the tolerance on the limits.
_GROWTH = 1e-12


def with_proof(curve: AnyCurve, proof: Proof, limits: FloatArray) -> AnyCurve:
    """Only `certify` calls this."""
    return curve._with(proof=proof, _limits=limits)


def proven_limits(curve: Curve) -> FloatArray | None:
    """The limits that its proof was checked against; None if it has no proof, or one from version 0.1.0."""
    return curve._limits


def sample_rounding(curve: Curve) -> Rounding:
    return curve._rounding


def with_marks(curve: AnyCurve, marks: tuple[tuple[str, float], ...]) -> AnyCurve:
    return curve._with(marks=marks)


def with_segments(curve: AnyCurve, segments: tuple[Segment, ...]) -> AnyCurve:
    return curve._with(segments=segments)


def reaching(curve: AnyCurve, goal_index: int | None) -> AnyCurve:
    return curve._with(goal_index=goal_index)


def claiming(curve: AnyCurve, limited: tuple[str, ...]) -> AnyCurve:
    """The curve with no proof, to be held to the limits on other rates."""
    return without_proof(curve)._with(limited=limited)


def reordered(curve: AnyCurve, joint_names: tuple[str, ...]) -> AnyCurve:
    """With its joints in another order, and no proof."""
    order = [curve.joint_names.index(name) for name in joint_names]
    columns = {"coefficients": curve.coefficients[..., order], "end": curve.end[order]}
    return without_proof(curve)._with(joint_names=joint_names, **columns)


def turned_to(curve: AnyCurve, start: FloatArray) -> AnyCurve:
    """The same motion, whole turns of its continuous joints away, so that it begins at `start`."""
    turns = 2 * np.pi * np.rint((start - curve.start) / (2 * np.pi))
    coefficients = curve.coefficients.copy()
    coefficients[:, 0] += turns
    return curve._with(coefficients=coefficients, end=curve.end + turns)


def without_proof(curve: AnyCurve) -> AnyCurve:
    return curve._with(proof=None, _limits=None)


def as_claims(curve: AnyCurve) -> AnyCurve:
    """For one that is about to be verified in parts, each of which needs what its proof claims."""
    return curve._with(proof=curve.proof and replace(curve.proof, timing=None))


def is_timed(curve: Curve) -> bool:
    """Whether its proof holds only at its own timing."""
    return curve.proof is not None and curve.proof.timing is not None


def is_proven_for(curve: Curve, robot: Robot) -> bool:
    return curve.proof is not None and is_named_by(robot, curve.proof.robot, curve.proof._digest_version)


def proven_if_within_limits(curve: AnyCurve) -> AnyCurve:
    """For a curve that follows a proven path, but at rates that may differ."""
    if curve.proof is None or curve._limits is None:
        return curve
    return without_proof(curve) if over_limits(curve, limit_fractions(curve, curve._limits[2:])).any() else curve


def without_growth(times: FloatArray, spans: FloatArray) -> FloatArray:
    """Knots that have been rounded, moved back so that no piece outlasts the span for which it was checked.

    A piece of nanoseconds can have so large a jerk that one more unit of rounding takes it past a limit.
    """
    longest = spans * (1 + _GROWTH)
    if np.count_nonzero(times[1:] - times[:-1] <= longest) == len(spans):
        return times
    knots = times.tolist()
    for piece, span in enumerate(longest.tolist()):
        knots[piece + 1] = min(knots[piece + 1], knots[piece] + span)
        if knots[piece + 1] - knots[piece] > span:
            knots[piece + 1] = math.nextafter(knots[piece + 1], 0)
    return np.array(knots)


def rescaled(curve: AnyCurve, speed: float) -> AnyCurve:
    """As `Trajectory.scaled`, with no check of the speed."""
    return curve._with(
        times=without_growth(curve.times / speed, np.diff(curve.times) / speed),
        coefficients=polynomials.stretched(curve.coefficients, np.array([speed])),
        proof=retimed_proof(curve.proof, lambda t: t / speed),
        marks=tuple((name, t / speed) for name, t in curve.marks),
        segments=slowed_segments(curve.segments, speed),
    )


def lasting(curve: AnyCurve, duration: float) -> AnyCurve:
    """Slowed to take exactly this long. One that takes no time stands still."""
    slowed = rescaled(curve, curve.duration / duration) if curve.duration else curve
    proof = paused_proof(slowed.proof, slowed.duration, max(duration, slowed.duration))
    segments = slowed.segments if curve.duration else (Segment("wait", 0.0, duration),)
    return slowed._with(times=np.append(slowed.times[:-1], duration), proof=proof, segments=segments)


def between(curve: AnyCurve, begin: float, end: float) -> AnyCurve:
    """The part between two times, with no proof."""
    begin, end = min(begin, curve.duration), min(end, curve.duration)
    if begin == 0 and end == curve.duration:
        return curve._with(proof=None, _limits=None, marks=(), goal_index=None)
    first = min(int(curve.times.searchsorted(begin, side="right")), len(curve.coefficients)) - 1
    last = max(int(curve.times[:-1].searchsorted(end)), first + 1)
    pieces = curve.coefficients[first:last].copy()
    if begin > curve.times[first]:
        pieces[:1] = polynomials.shifted(pieces[:1], np.array([begin - curve.times[first]]))
    times = curve.times[first : last + 1].clip(begin, end) - begin
    final = curve.end if end == curve.duration else curve.at(end)
    part = curve._make(curve.joint_names, times, pieces, final, curve.limited)
    segments = retimed_segments(curve.segments, lambda t: min(max(t, begin), end) - begin)
    return part._with(_rounding=curve._rounding, segments=segments)


def cut(curve: AnyCurve, begin: float, end: float) -> AnyCurve:
    """The same with its proof, to be joined to what follows it."""
    proof = retimed_proof(cut_proof(curve.proof, begin, end), lambda t: t - begin)
    return between(curve, begin, end)._with(proof=proof, _limits=curve._limits)


def braking_end(curve: Curve, t: float, max_acceleration: FloatArray) -> float:
    """The time of the pose at which braking from time `t` comes to rest."""
    return float(braking_stop(curve, t, max_acceleration).along[-1])


def at_rest(curve: AnyCurve, t: float) -> AnyCurve:
    """Standing still for no time, at the pose of time `t`, with its proof."""
    q, proof = curve.at(t), retimed_proof(cut_proof(curve.proof, t, t), lambda _: 0.0)
    return curve._with(times=np.zeros(2), coefficients=q[None, None], end=q, proof=proof, marks=(), goal_index=None)


def backwards(curve: AnyCurve) -> AnyCurve:
    """The same curve from the end to the start. It keeps a proof that has no exemptions.

    A depth is bounded by the least so far, so what is proven of a touch holds in one direction only.
    """
    spans, duration = np.diff(curve.times)[::-1], curve.duration
    pieces = polynomials.composed(curve.coefficients[::-1], np.column_stack([spans, -np.ones(len(spans))]))
    pieces[0, 0] = curve.end
    times = without_growth(duration - curve.times[::-1], spans)
    reversed_curve = curve._with(times=times, coefficients=pieces, end=curve.start, marks=(), goal_index=None)
    reversed_curve = reversed_curve._with(segments=retimed_segments(curve.segments, lambda t: duration - t))
    if curve.proof and curve.proof.exemptions:
        return without_proof(reversed_curve)
    return reversed_curve._with(proof=reversed_proof(curve.proof, duration))


def with_joints_at(curve: AnyCurve, values: Mapping[int, float]) -> AnyCurve:
    """With some joints that stand still at other values, and then no proof."""
    if not values:
        return curve
    coefficients, end, joints = curve.coefficients.copy(), curve.end.copy(), list(values)
    coefficients[:, 0, joints] = end[joints] = list(values.values())
    return curve._with(coefficients=coefficients, end=end, proof=None)


def part_of(curve: AnyCurve, columns: Sequence[int], joint_names: Sequence[str]) -> AnyCurve:
    """The motion of some joints, under new names. It keeps their limits, and has no proof."""
    return curve._with(
        joint_names=tuple(joint_names),
        coefficients=curve.coefficients[..., columns],
        end=curve.end[list(columns)],
        proof=None,
        _limits=None if curve._limits is None else curve._limits[:, columns],
    )
