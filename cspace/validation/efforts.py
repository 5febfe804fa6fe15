"""Holding a curve against the limits on effort."""

from collections.abc import Iterator, Sequence

import numpy as np

from cspace.loads import holding_fault
from cspace.validation.validator import MotionValidator
from cspace.validation.violations import Violation
from robots.dynamics.rigid_bodies import Dynamics
from robots.errors import Cause
from robots.model.robot import joint_space_of
from robots.trajectory.editing import rescaled
from robots.trajectory.efforts import can_bound_efforts, sampled_efforts
from robots.trajectory.proof import ESTIMATED, Loading
from robots.trajectory.rates import velocity_jumps
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

# The fraction of a limit to which a share is found; and by which efforts that were estimated from samples may pass it.
_PRECISION, _SAMPLE_TOLERANCE = 1e-3, 0.02
# At this fraction of its speed, a motion needs only the efforts to hold its poses.
_CRAWL = 1e-4


def proven_efforts(validator: MotionValidator, curve: Trajectory) -> tuple[tuple[Loading, ...], tuple[str, ...]]:
    """The loadings of the proof of a curve that has passed, and what they leave out."""
    dynamics, left_out = validator.dynamics, validator.efforts.left_out
    if dynamics is None:
        return (), left_out
    if can_bound_efforts(curve) and not (dynamics.is_default and len(_jumps(validator, curve))):
        return (Loading(0.0, dynamics, validator.efforts.unshared),), left_out
    return (), (*left_out, "all but gravity, as the speed jumps" if curve.limited else ESTIMATED)


def plainly_within_efforts(validator: MotionValidator, curve: Trajectory) -> bool:
    """True only if `effort_violations` would find nothing."""
    dynamics, unshared = validator.efforts.dynamics, validator.efforts.unshared
    return dynamics is None or (
        can_bound_efforts(curve)
        and not len(_jumps(validator, curve))
        and dynamics.allows(curve.times, curve.coefficients)
        and (unshared is None or unshared.allows(curve.times, curve.coefficients))
    )


def effort_violations(validator: MotionValidator, dynamics: Dynamics, curve: Trajectory) -> Iterator[Violation]:
    """By default, a curve whose speed jumps is held against gravity only."""
    yield from _violations(validator, dynamics, curve)
    if unshared := validator.efforts.unshared:
        yield from _violations(validator, unshared, curve)


def _violations(validator: MotionValidator, dynamics: Dynamics, curve: Trajectory) -> Iterator[Violation]:
    jumps = _jumps(validator, curve) if can_bound_efforts(curve) else ()
    if len(jumps) and not dynamics.is_default:
        piece, joint = jumps[0]
        name = validator.robot.joint_names[joint]
        message = f"the velocity of joint {name!r} jumps, which no effort can do"
        yield Violation("effort", message, name, time=float(curve.times[piece + 1]))
        return
    if len(jumps) or not can_bound_efforts(curve):
        crawl = rescaled(curve, _CRAWL)
        peaks = dynamics.peaks(crawl.times, crawl.coefficients)
        if not (peaks.bound <= dynamics.limits).all():
            time = float(peaks.time[(peaks.bound / dynamics.limits).argmax()]) * _CRAWL
            fault = holding_fault(validator.robot, validator.held, dynamics, curve.at(time))
            yield Violation.at(time, fault or Cause("effort", "the joints cannot hold a pose on the way"))
            return
        if curve.limited and dynamics.is_default:
            return
    efforts, times = _greatest(dynamics, curve, 0.0)
    allowed = dynamics.limits * (1 if can_bound_efforts(curve) else 1 + _SAMPLE_TOLERANCE)
    if not (efforts <= allowed).all():
        joint = int((efforts / allowed).argmax())
        name = (*validator.robot.joint_names, *dynamics.fixed)[joint]
        time, limit = float(times[joint]), float(dynamics.limits[joint])
        message = f"joint {name!r} reaches {efforts[joint] / dynamics.max_effort[joint]:.1%} of its effort limit"
        message += f", and may use {dynamics.torque:.0%}" * (dynamics.torque != 1)
        fault = holding_fault(validator.robot, validator.held, dynamics, curve.at(time))
        yield Violation.at(
            time, fault or Cause("effort", message, joint=name, value=float(efforts[joint]), limit=limit)
        )


def _jumps(validator: MotionValidator, curve: Trajectory) -> Sequence[Sequence[int]]:
    """Pieces and joints. The bounds are for each piece by itself, and only a limit on acceleration rules out a jump."""
    if joint_space_of(validator.robot).rates is not None:
        return ()
    return np.argwhere(velocity_jumps(curve, validator.robot.max_velocity)).tolist()


def effort_fractions(dynamics: Dynamics, curve: Trajectory) -> FloatArray:
    """The greatest fraction of each joint's own limit that is used."""
    return (_greatest(dynamics, curve, _PRECISION)[0] / dynamics.max_effort)[: dynamics.joint_count]


def _greatest(dynamics: Dynamics, curve: Trajectory, precision: float) -> tuple[FloatArray, FloatArray]:
    """Each joint's greatest effort, and about when."""
    if can_bound_efforts(curve):
        peaks = dynamics.peaks(curve.times, curve.coefficients, precision)
        return peaks.bound, peaks.time
    times, efforts = sampled_efforts(dynamics, curve)
    return np.abs(efforts).max(axis=0), times[np.abs(efforts).argmax(axis=0)]
