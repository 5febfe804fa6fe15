"""The data of a trajectory, and evaluating it. File formats and plots need no more than this."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from robots.arguments import explains_arguments
from robots.errors import ModelError, listed
from robots.model.limits import RATES
from robots.trajectory import polynomials
from robots.trajectory.proof import Proof
from robots.trajectory.rounding import Rounding, rounding_of
from robots.trajectory.segments import Segment
from robots.values import FloatArray, Frozen, assign, numbers, positive

MAX_SAMPLES = 20_000_000
# How far, in radians or metres, a joint may be from a trajectory on the line or spline that joins its samples.
MAX_DEVIATION = 1e-3

_TIMES_AT_ONCE = 8192
_CURVE = frozenset(("times", "coefficients", "end"))
_BLANK = {"proof": None, "marks": (), "segments": (), "goal_index": None, "_limits": None, "_rounding": Rounding()}


@explains_arguments
class Curve(Frozen):
    """The base of `Trajectory`, which documents the fields."""

    joint_names: tuple[str, ...]
    times: FloatArray
    coefficients: FloatArray
    end: FloatArray
    proof: Proof | None
    limited: tuple[str, ...]
    marks: tuple[tuple[str, float], ...]
    segments: tuple[Segment, ...]
    goal_index: int | None
    # The limits that the proof was checked against, as `JointSpace.limits`. A file of version 0.1.0 does not give them.
    _limits: FloatArray | None
    _rounding: Rounding

    @classmethod
    def _make(
        cls,
        joint_names: Sequence[str],
        times: FloatArray,
        coefficients: FloatArray,
        end: FloatArray,
        limited: tuple[str, ...] = RATES[:2],
    ) -> Self:
        """A curve with no proof. Pieces that take no time are dropped, unless there is no other."""
        lasting = times[1:] > times[:-1]
        if np.count_nonzero(lasting) < len(lasting):
            lasting[0] |= not np.count_nonzero(lasting)
            times, coefficients = np.concatenate((times[:1], times[1:][lasting])), coefficients[lasting]
        return cls._trusted(
            tuple(joint_names), times, np.ascontiguousarray(coefficients), np.ascontiguousarray(end), limited
        )

    @classmethod
    def _trusted(
        cls,
        joint_names: tuple[str, ...],
        times: FloatArray,
        coefficients: FloatArray,
        end: FloatArray,
        limited: tuple[str, ...],
    ) -> Self:
        made = object.__new__(cls)
        for array in (times, coefficients, end):
            array.setflags(write=False)
        made.__dict__.update(
            _BLANK, joint_names=joint_names, times=times, coefficients=coefficients, end=end, limited=limited
        )
        return made

    def _with(self, **changes: Any) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), **changes)
        if "times" in changes and "segments" not in changes:
            assign(twin, segments=())
        if not _CURVE.isdisjoint(changes):
            curve = self._make(twin.joint_names, twin.times, twin.coefficients, twin.end)
            assign(twin, times=curve.times, coefficients=curve.coefficients, end=curve.end)
        return twin

    @classmethod
    def from_samples(
        cls, joint_names: Sequence[str], times: ArrayLike, positions: ArrayLike, velocities: ArrayLike | None = None
    ) -> Self:
        """Another tool's motion, with no proof. Samples are joined by lines, or by cubics if there are velocities."""
        names, t = tuple(joint_names), numbers(times, "times")
        if not names or len(set(names)) < len(names):
            raise ModelError(f"a trajectory needs joint names that all differ, not {listed(names)}")
        if t.ndim != 1 or not t.size or not np.isfinite(t).all():
            raise ModelError("times must be one or more finite numbers")
        q, v = (numbers(rows, "samples") for rows in (positions, positions if velocities is None else velocities))
        if not q.shape == v.shape == (len(t), len(names)) or not np.isfinite([q, v]).all():
            raise ModelError(f"samples must be {len(t)} rows of {len(names)} finite numbers, a row for each time")
        # Where two motions were joined end to start, one row appears twice.
        new = np.append(True, np.diff(np.column_stack([t, q, v]), axis=0).any(axis=1))
        if (early := new[1:] & (np.diff(t - t[0]) <= 0)).any():
            row = int(early.argmax()) + 1
            raise ModelError(f"times must rise, but sample {row + 1} is at {t[row]:g} s after one at {t[row - 1]:g} s")
        t, q, v = t[new], q[new], v[new]
        spans = np.diff(t - t[0])[:, None]
        if len(t) == 1:
            return cls._make(names, np.zeros(2), np.stack([q] if velocities is None else [q, v], axis=1), q[0], ())
        slopes = np.diff(q, axis=0) / spans
        powers = [q[:-1], slopes]
        if velocities is not None:
            powers[1:] = v[:-1], (3 * slopes - 2 * v[:-1] - v[1:]) / spans, (v[:-1] + v[1:] - 2 * slopes) / spans**2
        rounding = rounding_of(t, q, None if velocities is None else v)
        return cls._make(names, t - t[0], np.stack(powers, axis=1), q[-1], ())._with(_rounding=rounding)

    @property
    def duration(self) -> float:
        return float(self.times[-1])

    @property
    def start(self) -> FloatArray:
        return self.coefficients[0, 0]

    def at(self, t: ArrayLike, derivative: int = 0) -> FloatArray:
        """Positions at one time or at many; or speeds, accelerations or jerks, for `derivative` 1, 2 or 3."""
        times = numbers(t, "t")
        if np.isnan(times).any():
            raise ModelError("t must not be NaN")
        if derivative not in (0, 1, 2, 3):
            raise ModelError(f"derivative must be 0, 1, 2 or 3, not {derivative!r}")
        if not times.ndim and 0 <= (instant := float(times)) < self.duration:
            index = self.times.searchsorted(instant, side="right") - 1
            return polynomials.value_of(self.coefficients[index], instant - float(self.times[index]), derivative)
        flat = times.ravel()
        if times.size > _TIMES_AT_ONCE:
            # Each time needs a copy of its piece, which is several times the size of its result.
            values: FloatArray = np.empty((times.size, len(self.joint_names)))
            for first in range(0, len(flat), _TIMES_AT_ONCE):
                values[first : first + _TIMES_AT_ONCE] = self.at(flat[first : first + _TIMES_AT_ONCE], derivative)
            return values.reshape(*times.shape, -1)
        piece = self.times[1:-1].searchsorted(flat, side="right")
        elapsed = np.minimum(np.maximum(flat, 0), self.duration) - self.times[piece]
        values = polynomials.evaluate(polynomials.derivative(self.coefficients[piece], derivative), elapsed)
        values[flat >= self.duration] = 0.0 if derivative else self.end
        if derivative:
            values[flat < 0] = 0.0
        return values.reshape(*times.shape, len(self.joint_names))

    def sample(self, rate: float) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """Times, positions, speeds and accelerations, `rate` times a second.

        The times are exact multiples of 1 / rate. The last is the first that is not before the end, so it holds the
        goal.
        """
        t, q = self._positions(rate)
        when = np.append(t[:-1], max(t[-1], self.duration))
        return t, q, self.at(when, 1), self.at(when, 2)

    def _positions(self, rate: float) -> tuple[FloatArray, FloatArray]:
        periods = self.duration * positive(rate, "rate")
        if periods > MAX_SAMPLES:
            raise ModelError(f"{self.duration:g} s at {rate:g} Hz is more than {MAX_SAMPLES:,} samples; lower the rate")
        t = np.arange(max(math.ceil(periods - 1e-9), periods > 0) + 1) / rate
        q = self.at(t)
        # Rounding can leave the last time a hair short of the end.
        q[-1] = self.end
        return t, q

    def _final(self) -> FloatArray:
        """Rows of the velocity and the acceleration with which it ends."""
        return polynomials.rates_of(self.coefficients[-1], float(self.times[-1] - self.times[-2]))

    def _initial(self) -> FloatArray:
        """The same as it starts, as `at` gives them."""
        return polynomials.rates_of(self.coefficients[0], 0.0) * (self.duration > 0)


AnyCurve = TypeVar("AnyCurve", bound=Curve)
