"""Bringing a moving arm to rest, which is how a plan from a moving start begins."""

from dataclasses import dataclass

import numpy as np

from cspace.space import Space
from cspace.validation.certification import certify
from cspace.validation.violations import NotProvenError
from planners.errors import PlanningError
from planners.timing import jerk
from planners.timing.limits import Limits
from robots.errors import Cause
from robots.model.robot import joint_space_of
from robots.trajectory.trajectory import Trajectory, from_pieces
from robots.values import BoolArray, FloatArray

# A stop that needs too much effort is tried again with this fraction of its deceleration, up to so many times.
_GENTLER, _MAX_SOFTENINGS = 0.7, 24


@dataclass(frozen=True, eq=False)
class Stop:
    """A proven `motion`. If its jerk is limited, it is the running mean of `parabolas` over a `window` of seconds."""

    motion: Trajectory
    parabolas: Trajectory
    window: float = 0.0
    # Whether the window is too short for the motion that follows, which then begins from rest.
    is_brief: bool = False


def coming_to_rest(space: Space, start: FloatArray, velocity: FloatArray, limits: Limits) -> Stop:
    """The fastest stop that is free: in a straight line, or else with each joint braking as hard as it can.

    It is made gentler where the efforts or the caps need that.
    """
    if (too_fast := np.abs(velocity) > limits.velocity * (1 + 1e-9)).any():
        joint = too_fast.argmax()
        name, speed, limit = limits.joint_names[joint], float(velocity[joint]), float(limits.velocity[joint])
        raise PlanningError(
            f"joint {name!r} starts at speed {speed:g}, over its limit of {limit:g}",
            cause=Cause("velocity", joint=name, value=abs(speed), limit=limit),
        )
    failure = None
    for window, is_brief in (
        _windows(joint_space_of(space.robot).movable, velocity, limits) if limits.keeps_jerk else [(0.0, False)]
    ):
        soonest = np.abs(velocity) / within_window(limits, window).acceleration
        for durations in (np.where(velocity != 0, soonest.max(), 0.0), soonest):
            for softening in range(_MAX_SOFTENINGS):
                parabolas = _braking(limits, start + velocity * window / 2, velocity, durations / _GENTLER**softening)
                curve = jerk.averaged(parabolas, window, start)[0] if window else parabolas
                if any(cap.excess(curve) > 1 for cap in limits.caps):
                    continue
                try:
                    return Stop(certify(space, curve), parabolas, window, is_brief)
                except NotProvenError as error:
                    failure = error
                if not limits.dynamics or limits.dynamics.allows(curve.times, curve.coefficients):
                    break
    if failure is None:
        raise PlanningError("the arm cannot brake within the caps on its tool", start, cause=Cause("tool speed"))
    first = failure.violations()[0]
    raise PlanningError(
        f"the arm cannot stop in time from its starting speed: as it brakes, {first.message}", start, cause=first
    )


def within_window(limits: Limits, window: float) -> Limits:
    """With accelerations so low that any curve's running mean over this window keeps to the limits on jerk."""
    return limits.with_acceleration(np.minimum(limits.acceleration, limits.jerk * window / 2)) if window else limits


def _windows(movable: BoolArray, velocity: FloatArray, limits: Limits) -> list[tuple[float, bool]]:
    """The window that stops a joint soonest from its top speed, and so suits all of a motion; and from this speed."""
    jerks = limits.jerk.clip(max=1e30)
    whole, brief = (
        max(2 * float((np.minimum(limits.acceleration, np.sqrt(speeds * jerks / 2)) / jerks).max()), jerk.MIN_WINDOW)
        * (1 + 1e-9)
        for speeds in (np.where(movable, limits.velocity, np.abs(velocity)), np.abs(velocity))
    )
    # A brief stop takes about two windows. From a creep, that is less than the whole window adds.
    return [(whole, False), (brief, True)][:: -1 if 2 * brief < whole else 1]


def _braking(limits: Limits, start: FloatArray, velocity: FloatArray, durations: FloatArray) -> Trajectory:
    times = np.union1d(0.0, durations)
    elapsed = np.minimum(times[:, None], durations)
    acceleration = -velocity / np.maximum(durations, 1e-300)
    rows = (
        start + elapsed * (velocity + elapsed * acceleration / 2),
        np.where(elapsed < durations, velocity + elapsed * acceleration, 0.0),
        np.where(elapsed < durations, acceleration / 2, 0.0),
    )
    return from_pieces(limits.joint_names, times, np.stack(rows, axis=1)[:-1], rows[0][-1])
