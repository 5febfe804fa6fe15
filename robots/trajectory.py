"""Joint values as a function of time."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from robots.errors import ModelError
from robots.proof import Proof
from robots.values import Array, Frozen, numbers, positive

MOST_SAMPLES = 20_000_000


class Trajectory(Frozen):
    """A piecewise polynomial. `planners.plan` makes one.

    Piece i runs from `times[i]` to `times[i + 1]`, and `coefficients[i, k]` multiplies (t - times[i]) ** k. Before
    time 0 the arm is at `start`, and from `duration` on it is at `end`. `proof` is None unless the curve was proven.
    """

    joint_names: tuple[str, ...]
    times: Array
    coefficients: Array
    end: Array
    proof: Proof | None

    def __init__(self) -> None:
        raise ModelError("make a Trajectory with planners.plan, planners.trapezoid or Trajectory.load")

    @classmethod
    def _make(
        cls, joint_names: Sequence[str], times: Array, coefficients: Array, end: Array, proof: Proof | None = None
    ) -> Trajectory:
        made = object.__new__(cls)
        made._set(joint_names=tuple(joint_names), times=times, coefficients=coefficients, end=end, proof=proof)
        return made

    @property
    def duration(self) -> float:
        return float(self.times[-1])

    @property
    def start(self) -> Array:
        return self.coefficients[0, 0]

    def at(self, t: ArrayLike, derivative: int = 0) -> Array:
        """Positions at one time or at many; or speeds, accelerations or jerks, for `derivative` 1, 2 or 3."""
        times = numbers(t, "t")
        if np.isnan(times).any():
            raise ModelError("t must not be NaN")
        if derivative not in (0, 1, 2, 3):
            raise ModelError(f"derivative must be 0, 1, 2 or 3, not {derivative!r}")
        piece = np.clip(np.searchsorted(self.times, times, side="right") - 1, 0, len(self.coefficients) - 1)
        elapsed = (np.clip(times, 0, self.duration) - self.times[piece])[..., None]
        values = np.zeros((*times.shape, len(self.joint_names)))
        for power in range(self.coefficients.shape[1] - 1, derivative - 1, -1):
            values = values * elapsed + math.perm(power, derivative) * self.coefficients[piece, power]
        over = (times >= self.duration)[..., None]
        return np.where(over | (times < 0)[..., None], 0.0, values) if derivative else np.where(over, self.end, values)

    def sample(self, rate: float) -> tuple[Array, Array, Array, Array]:
        """Times, positions, speeds and accelerations, `rate` times a second.

        The times are exact multiples of 1 / rate. The last is the first that is not before the end, so it holds the
        goal.
        """
        periods = self.duration * positive(rate, "rate")
        if periods > MOST_SAMPLES:
            raise ModelError(
                f"{self.duration:g} s at {rate:g} Hz is more than {MOST_SAMPLES:,} samples; lower the rate"
            )
        t = np.arange(max(math.ceil(periods - 1e-9), periods > 0) + 1) / rate
        # Rounding can leave the last time a hair short of the end.
        when = np.append(t[:-1], max(t[-1], self.duration))
        return t, self.at(when), self.at(when, 1), self.at(when, 2)

    def save(self, path: str | os.PathLike[str], *, rate: float = 100.0) -> None:
        """Write .json, which loses nothing, or .csv, which holds samples at `rate` and no proof."""
        from robots.formats.trajectories import write_trajectory

        write_trajectory(self, Path(path), rate)

    def __repr__(self) -> str:
        proven = "proven" if self.proof else "not proven"
        return f"<Trajectory: {len(self.joint_names)} joints, {self.duration:.3f} s, {proven}>"
