"""How coarsely another program has rounded its samples.

At 500 Hz, rounding positions to four decimals looks like 50 rad/s^2 of acceleration, so rates are judged with an
allowance for it.
"""

from typing import NamedTuple

import numpy as np

from robots.values import FloatArray

# Numbers with fewer than three decimals are taken as typed, and so as exact.
_MAX_STEP = 1.001e-3
# Rounded times count as an error in position, up to this much.
MAX_ROUNDING = 1.5e-3
# This many different values of one order of magnitude show how that magnitude is rounded.
_MIN_VALUES = 8


class Rounding(NamedTuple):
    """The most by which a sample's position and velocity may be off, and how far the arm moves in its time's error."""

    position: float = 0.0
    velocity: float = 0.0
    timing: float = 0.0

    @property
    def total(self) -> float:
        """How far a sample may be from where the arm was at the time that it gives."""
        return self.position + self.timing


def rounding_of(times: FloatArray, positions: FloatArray, velocities: FloatArray | None) -> Rounding:
    spans = np.diff(times)
    # Evenly spaced times look rounded, but are not.
    clock = 0.0 if np.ptp(spans) <= 1e-9 * spans[0] else max(_error(times), float(np.spacing(np.abs(times).max())))
    speed = float(np.abs(np.diff(positions, axis=0) / spans[:, None]).max())
    velocity = 0.0 if velocities is None else _joint_error(velocities)
    return Rounding(_joint_error(positions), velocity, min(clock * speed, MAX_ROUNDING))


def _joint_error(values: FloatArray) -> float:
    """The values may have been written in degrees, or have passed through float32."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    spacing = float(np.spacing(np.abs(single).max())) if (single == values).all() else 0.0
    return min(max(_error(values), _error(np.degrees(values), np.pi / 180), spacing), _MAX_STEP / 2)


def _error(values: FloatArray, unit: float = 1.0) -> float:
    """Half of the last printed digit. Where significant digits were counted, that digit grows with the value."""
    distinct = np.unique(np.abs(values[values != 0]))
    magnitudes = np.split(distinct, np.flatnonzero(np.diff(np.floor(np.log10(distinct)))) + 1)
    groups = [distinct, *(group for group in magnitudes if len(group) >= _MIN_VALUES)]
    steps = [_decimal_step(group) * unit for group in groups]
    return max((step for step in steps if step <= _MAX_STEP), default=0.0) / 2


def _decimal_step(values: FloatArray) -> float:
    """The largest power of ten, up to 1, of which all are multiples; or zero."""
    for decimals in range(11):
        multiples = values * 10.0**decimals
        if (np.abs(multiples - np.rint(multiples)) <= 1e-14 * multiples).all():
            return 10.0**-decimals
    return 0.0
