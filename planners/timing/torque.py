"""Timing a swept curve again, on the same path, within the limits on effort."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from cspace.validation.limits import plainly_within
from planners.timing.cells import cells_of
from planners.timing.constraints import JointEffort, joint_constraints
from planners.timing.limits import Limits
from planners.timing.topp_ra import fastest_timing, slowed_to_meet
from robots.trajectory.efforts import can_bound_efforts
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

Timed = TypeVar("Timed", bound=Sequence[Any] | None)

# A motion is cut into about this many cells.
_CELLS = 64
# Where the arm is at rest, any pace along the old time is the same. The other limits then set it.
_ANY_PACE = 1e6
# The joints share their efforts, so a curve is shaped for this fraction of what each could do alone.
_SHARE = 0.7
# A moving start cannot be slowed afterwards, so it is timed with these fractions of the limits to spare, in turn.
_RESERVES = (0.005, 0.02, 0.08)


def with_efforts_if_needed(limits: Limits, timing: Callable[[Limits], Timed]) -> Timed:
    """By default, a motion is timed without its efforts first, as they seldom bind. `timing` gives the curve first."""
    if limits.dynamics and limits.dynamics.is_default:
        timed = timing(replace(limits, dynamics=None))
        if timed is None or limits.dynamics.allows(timed[0].times, timed[0].coefficients):
            return timed
    return timing(limits)


def shaping_limits(limits: Limits, poses: FloatArray) -> Limits:
    """With the accelerations that the efforts allow at about these poses, so that blends get enough room."""
    if not (dynamics := limits.dynamics) or dynamics.is_default:
        return limits
    alone = dynamics.efforts(poses[:, None], 0.0, np.eye(poses.shape[1]), gravity=0.0)
    spare = (dynamics.limits - np.abs(dynamics.efforts(poses))).clip(1e-3 * dynamics.limits)
    # For each pose, and each joint that accelerates, the joint that suffers most.
    demands = (np.abs(alone) / spare[:, None]).max(axis=2).mean(axis=0)
    return limits.with_acceleration(np.minimum(limits.acceleration, _SHARE / demands.clip(1e-12)))


def within_efforts(curve: Trajectory, limits: Limits) -> Trajectory:
    """For a curve from rest. Parabolas are timed anew; any other curve is slowed evenly, to keep its profile."""
    if not limits.dynamics or not curve.duration or not can_bound_efforts(curve):
        return curve
    if limits.dynamics.is_default and limits.dynamics.allows(curve.times, curve.coefficients):
        return curve
    if curve.coefficients.shape[1] == 3:
        constraints, cells = joint_constraints(limits), cells_of(curve, 0.0, curve.duration, curve.duration / _CELLS)
        if timing := fastest_timing(cells, constraints, _ANY_PACE):
            curve = timing.trajectory(curve.joint_names)
            unranged = np.vstack([np.outer((-np.inf, np.inf), np.ones(len(curve.end))), limits.rates])
            unranged.setflags(write=False)
            if not plainly_within(curve, unranged):
                return slowed_to_meet(constraints, curve)
    return slowed_to_meet([JointEffort(limits.dynamics)], curve)


def moving_within_efforts(curve: Trajectory, limits: Limits) -> Trajectory | None:
    """For a curve whose velocity at the start must stay. None if it cannot."""
    if not (dynamics := limits.dynamics) or dynamics.allows(curve.times, curve.coefficients):
        return curve
    if curve.coefficients.shape[1] != 3:
        return None
    cells = cells_of(curve, 0.0, curve.duration, curve.duration / _CELLS)
    for reserve in _RESERVES:
        timing = fastest_timing(cells, [*joint_constraints(limits)[:2], JointEffort(dynamics, reserve=reserve)], 1.0)
        if timing is None or timing.speeds[0] < 1 - 1e-12:
            return None
        if dynamics.allows((timed := timing.trajectory(curve.joint_names)).times, timed.coefficients):
            return timed
    return None
