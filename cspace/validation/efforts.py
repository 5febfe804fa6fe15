"""Holding a curve against the limits on effort."""

from collections.abc import Iterator

import numpy as np

from cspace.loads import holding_fault
from cspace.validation.validator import MotionValidator
from cspace.validation.violations import Violation
from robots.dynamics.rigid_bodies import Dynamics
from robots.errors import Cause
from robots.trajectory.efforts import can_bound_efforts, sampled_efforts
from robots.trajectory.rates import velocity_jumps
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

# The fraction of a limit to which a share is found; and by which efforts that were estimated from samples may pass it.
_PRECISION, _SAMPLE_TOLERANCE = 1e-3, 0.02


def effort_violations(validator: MotionValidator, dynamics: Dynamics, curve: Trajectory) -> Iterator[Violation]:
    # The bounds are for each piece by itself, and the gate lets a joint with no limit on acceleration jump in speed.
    if can_bound_efforts(curve):
        for piece, joint in np.argwhere(velocity_jumps(curve, validator.robot.max_velocity))[:1]:
            name = validator.robot.joint_names[joint]
            message = f"the velocity of joint {name!r} jumps, which no effort can do"
            yield Violation("effort", message, name, time=float(curve.times[piece + 1]))
            return
    efforts, times = _greatest(dynamics, curve, 0.0)
    allowed = dynamics.limits * (1 if can_bound_efforts(curve) else 1 + _SAMPLE_TOLERANCE)
    if not (efforts <= allowed).all():
        joint = int((efforts / allowed).argmax())
        name, time, limit = validator.robot.joint_names[joint], float(times[joint]), float(dynamics.limits[joint])
        message = f"joint {name!r} reaches {efforts[joint] / dynamics.max_effort[joint]:.1%} of its effort limit"
        message += f", and may use {dynamics.torque:.0%}" * (dynamics.torque != 1)
        fault = holding_fault(validator.robot, validator.held, dynamics, curve.at(time))
        yield Violation.at(
            time, fault or Cause("effort", message, joint=name, value=float(efforts[joint]), limit=limit)
        )


def effort_fractions(dynamics: Dynamics, curve: Trajectory) -> FloatArray:
    """The greatest fraction of each joint's own limit that is used."""
    return _greatest(dynamics, curve, _PRECISION)[0] / dynamics.max_effort


def _greatest(dynamics: Dynamics, curve: Trajectory, precision: float) -> tuple[FloatArray, FloatArray]:
    """Each joint's greatest effort, and about when."""
    if can_bound_efforts(curve):
        peaks = dynamics.peaks(curve.times, curve.coefficients, precision)
        return peaks.bound, peaks.time
    times, efforts = sampled_efforts(dynamics, curve)
    return np.abs(efforts).max(axis=0), times[np.abs(efforts).argmax(axis=0)]
