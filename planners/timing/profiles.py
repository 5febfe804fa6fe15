"""The fastest way for each profile to cover a distance of 1, from rest to rest.

Each takes arrays of limits on speed, acceleration and jerk, one entry for each move. It gives durations shaped
(move, phase) and polynomials shaped (move, phase, power).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from planners.errors import PlanningError
from robots._jit.compiler import internal, kernel
from robots.errors import unknown
from robots.model.limits import RATES
from robots.values import FloatArray

ProfileName = Literal["trapezoid", "jerk_limited", "linear", "smooth", "minimum_jerk"]
Phases = tuple[FloatArray, FloatArray]


# The signs of the acceleration at the start of each phase of an S-curve, and of the jerk in it.
ACCELERATION_SIGNS, JERK_SIGNS = (0, 1, 1, 0, 0, -1, -1), (1, 0, -1, 0, -1, 0, 1)


@internal
def s_curve_times(speed: float, acceleration: float, jerk: float) -> tuple[float, float, float]:
    """How long the acceleration rises, how long it holds, and how long the move cruises."""
    rise = min(acceleration / jerk, math.sqrt(speed / jerk), np.cbrt(0.5 / jerk))
    peak = jerk * rise
    hold = max(min(speed / peak - rise, (math.sqrt(rise**2 + 4 / peak) - 3 * rise) / 2), 0.0)
    return rise, hold, max(1 / (peak * (rise + hold)) - 2 * rise - hold, 0.0)


@kernel
def _fill_phases(limits: FloatArray, durations: FloatArray, phases: FloatArray) -> None:
    """Of S-curves; or of trapezoids, if there is room for only three."""
    for move in range(len(durations)):
        speed, acceleration, jerk = limits[0, move], limits[1, move], limits[2, move]
        own, spans = phases[move], durations[move]
        if len(spans) == 3:
            top = min(speed, math.sqrt(acceleration))
            spans[0] = spans[2] = ramp = top / acceleration
            spans[1] = 1 / top - ramp if speed < math.sqrt(acceleration) else 0.0
            own[0, 2], own[1, 0], own[1, 1] = acceleration / 2, top * ramp / 2, top
            own[2, 0], own[2, 1], own[2, 2] = 1 - top * ramp / 2, top, -acceleration / 2
            continue
        (rise, hold, cruise), position, velocity = s_curve_times(speed, acceleration, jerk), 0.0, 0.0
        for phase, t in enumerate((rise, hold, rise, cruise, rise, hold, rise)):
            a, j, spans[phase] = ACCELERATION_SIGNS[phase] * (jerk * rise), JERK_SIGNS[phase] * jerk, t
            own[phase, 0], own[phase, 1], own[phase, 2], own[phase, 3] = position, velocity, a / 2, j / 6
            position, velocity = position + t * (velocity + t * (a / 2 + t * j / 6)), velocity + t * (a + t * j / 2)


def _in_phases(count: int, powers: int) -> Callable[..., Phases]:
    def phases(speed: FloatArray, acceleration: FloatArray, jerk: FloatArray) -> Phases:
        found = np.empty((len(speed), count)), np.zeros((len(speed), count, powers))
        _fill_phases(np.array([speed, acceleration, jerk], np.float64), *found)
        return found

    return phases


def _one_polynomial(shape: tuple[float, ...], peaks: tuple[float, float, float]) -> Callable[..., Phases]:
    """`peaks` are the greatest speed, acceleration and jerk of `shape` when it takes one second."""

    def phases(speed: FloatArray, acceleration: FloatArray, jerk: FloatArray) -> Phases:
        durations = np.maximum.reduce([peaks[0] / speed, np.sqrt(peaks[1] / acceleration), np.cbrt(peaks[2] / jerk)])[
            :, None
        ]
        return durations, (np.array(shape) / durations ** np.arange(len(shape)))[:, None]

    return phases


@dataclass(frozen=True)
class Profile:
    phases: Callable[[FloatArray, FloatArray, FloatArray], Phases]
    # How many of speed, acceleration and jerk must have limits, and how many it keeps to if they have.
    needs: int
    keeps: int
    blends: bool = False

    def limited(self, jerk_is_known: bool) -> tuple[str, ...]:
        return RATES[: self.keeps if jerk_is_known else min(self.keeps, 2)]


PROFILES: dict[ProfileName, Profile] = {
    "trapezoid": Profile(_in_phases(3, 3), 2, 2, blends=True),
    "jerk_limited": Profile(_in_phases(7, 4), 3, 3, blends=True),
    "linear": Profile(_one_polynomial((0, 1), (1, 0, 0)), 1, 1),
    "smooth": Profile(_one_polynomial((0, 0, 3, -2), (1.5, 6, 0)), 2, 2),
    "minimum_jerk": Profile(_one_polynomial((0, 0, 0, 10, -15, 6), (1.875, 10 / 3**0.5, 60)), 2, 3),
}


def profile_named(name: ProfileName) -> Profile:
    if not isinstance(name, str) or name not in PROFILES:
        raise PlanningError(unknown("profile", name, PROFILES))
    return PROFILES[name]
