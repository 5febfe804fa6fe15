"""The fastest way for each profile to cover a distance of 1, from rest to rest.

Each takes arrays of limits on speed, acceleration and jerk, one entry for each move. It gives durations shaped
(move, phase) and polynomials shaped (move, phase, power).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from planners.errors import PlanningError
from robots.errors import unknown
from robots.model.limits import RATES
from robots.values import FloatArray

ProfileName = Literal["trapezoid", "jerk_limited", "linear", "smooth", "minimum_jerk"]
Phases = tuple[FloatArray, FloatArray]


def _trapezoid(speed: FloatArray, acceleration: FloatArray, jerk: FloatArray) -> Phases:
    top = np.minimum(speed, np.sqrt(acceleration))
    ramp = top / acceleration
    covered, zero = top * ramp / 2, np.zeros_like(top)
    durations = np.array([ramp, np.where(speed < np.sqrt(acceleration), 1 / top - ramp, 0.0), ramp]).T
    phases = np.array([[zero, zero, acceleration / 2], [covered, top, zero], [1 - covered, top, -acceleration / 2]])
    return durations, phases.transpose(2, 0, 1)


# The signs of the acceleration at the start of each phase of an S-curve, and of the jerk in it.
ACCELERATION_SIGNS, JERK_SIGNS = (0, 1, 1, 0, 0, -1, -1), (1, 0, -1, 0, -1, 0, 1)


def s_curve_times(speed: Any, acceleration: Any, jerk: Any) -> tuple[Any, Any, Any]:
    """How long the acceleration rises, how long it holds, and how long the move cruises. Kernels use it on numbers."""
    rise = np.minimum(np.minimum(acceleration / jerk, np.sqrt(speed / jerk)), np.cbrt(0.5 / jerk))
    peak = jerk * rise
    hold = np.maximum(np.minimum(speed / peak - rise, (np.sqrt(rise**2 + 4 / peak) - 3 * rise) / 2), 0.0)
    return rise, hold, np.maximum(1 / (peak * (rise + hold)) - 2 * rise - hold, 0.0)


def _s_curve(speed: FloatArray, acceleration: FloatArray, jerk: FloatArray) -> Phases:
    rise, hold, cruise = s_curve_times(speed, acceleration, jerk)
    t = np.array([rise, hold, rise, cruise, rise, hold, rise])
    phases = np.zeros((4, *t.shape))
    a, j = np.outer(ACCELERATION_SIGNS, jerk * rise), np.outer(JERK_SIGNS, jerk)
    phases[1, 1:] = (t * (a + t * j / 2)).cumsum(axis=0)[:-1]
    phases[0, 1:] = (t * (phases[1] + t * (a / 2 + t * j / 6))).cumsum(axis=0)[:-1]
    phases[2], phases[3] = a / 2, j / 6
    return t.T, phases.T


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
    "trapezoid": Profile(_trapezoid, 2, 2, blends=True),
    "jerk_limited": Profile(_s_curve, 3, 3, blends=True),
    "linear": Profile(_one_polynomial((0, 1), (1, 0, 0)), 1, 1),
    "smooth": Profile(_one_polynomial((0, 0, 3, -2), (1.5, 6, 0)), 2, 2),
    "minimum_jerk": Profile(_one_polynomial((0, 0, 0, 10, -15, 6), (1.875, 10 / 3**0.5, 60)), 2, 3),
}


def profile_named(name: ProfileName) -> Profile:
    if not isinstance(name, str) or name not in PROFILES:
        raise PlanningError(unknown("profile", name, PROFILES))
    return PROFILES[name]
