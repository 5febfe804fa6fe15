"""Bringing a moving arm to rest, which is how a plan from a moving start begins."""

import math
from dataclasses import dataclass

import numpy as np

from cspace.space import Space
from cspace.validation.certification import certify
from cspace.validation.violations import NotProvenError
from planners.errors import PlanningError
from planners.timing import jerk
from planners.timing.limits import Limits
from robots._jit.compiler import kernel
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
    whole = brief = jerk.MIN_WINDOW
    for is_movable, speed, (top, acceleration, most) in zip(
        movable.tolist(), np.abs(velocity).tolist(), limits.rates.T.tolist(), strict=True
    ):
        most = min(most, 1e30)
        whole = max(whole, 2 * min(acceleration, math.sqrt((top if is_movable else speed) * most / 2)) / most)
        brief = max(brief, 2 * min(acceleration, math.sqrt(speed * most / 2)) / most)
    whole, brief = whole * (1 + 1e-9), brief * (1 + 1e-9)
    # A brief stop takes about two windows. From a creep, that is less than the whole window adds.
    return [(whole, False), (brief, True)][:: -1 if 2 * brief < whole else 1]


def _braking(limits: Limits, start: FloatArray, velocity: FloatArray, durations: FloatArray) -> Trajectory:
    times, rows = np.array(sorted({0.0, *durations.tolist()})), np.empty((len(start) + 1, 3, len(start)))
    _fill_braking(np.array([start, velocity, durations]), times, rows)
    return from_pieces(limits.joint_names, times, rows[: len(times) - 1], rows[len(times) - 1, 0])


@kernel
def _fill_braking(stops: FloatArray, times: FloatArray, rows: FloatArray) -> None:
    """For each joint's start, velocity and duration: a parabola from each of the times."""
    for row in range(len(times)):
        for joint in range(stops.shape[1]):
            start, velocity, duration = stops[0, joint], stops[1, joint], stops[2, joint]
            elapsed, acceleration = min(times[row], duration), -velocity / max(duration, 1e-300)
            rows[row, 0, joint] = start + elapsed * (velocity + elapsed * acceleration / 2)
            rows[row, 1, joint] = velocity + elapsed * acceleration if elapsed < duration else 0.0
            rows[row, 2, joint] = acceleration / 2 if elapsed < duration else 0.0
