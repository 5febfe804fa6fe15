"""Joint values as a function of time."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from robots.errors import ModelError, listed
from robots.model.limits import Limit, required_limits
from robots.trajectory import polynomials
from robots.trajectory.braking import braking_stop
from robots.trajectory.proof import Proof, cut_proof, joined_proof, paused_proof, retimed_proof
from robots.trajectory.rates import RATES, limit_fractions, over_limits
from robots.trajectory.rounding import Rounding, rounding_of
from robots.values import Array, Frozen, numbers, positive

if TYPE_CHECKING:
    from robots.model.robot import Robot

MOST_SAMPLES = 20_000_000

# Two trajectories meet if their ends are this close in position, which the proofs' allowance for rounding covers.
MEETING_GAP = 1e-7
_MEETING_SPEED = 1e-6
# How far, in radians or metres, a joint may be from a trajectory on the line or spline that joins its samples.
MAX_DEVIATION = 1e-3

_CURVE = frozenset(("times", "coefficients", "end"))
_BLANK = {"proof": None, "marks": (), "_limits": None, "_rounding": Rounding()}


class Trajectory(Frozen):
    """A piecewise polynomial. `planners.plan` makes one.

    Piece i runs from `times[i]` to `times[i + 1]`, and `coefficients[i, k]` multiplies (t - times[i]) ** k. Before
    time 0 the arm is at `start`, and from `duration` on it is at `end`.

    - `proof` is None unless the curve was proven free.
    - `limited` names the rates that its timing kept within limits: of "velocity", "acceleration" and "jerk". It is
      empty for a curve that was drawn through samples.
    - `marks` gives the name and arrival time of each named waypoint.
    """

    joint_names: tuple[str, ...]
    times: Array
    coefficients: Array
    end: Array
    proof: Proof | None
    limited: tuple[str, ...]
    marks: tuple[tuple[str, float], ...]
    # The limits that the proof was checked against, as `Robot._limits`. A file of version 0.1.0 does not give them.
    _limits: Array | None
    _rounding: Rounding

    def __init__(self) -> None:
        raise ModelError("make a Trajectory with planners.plan, Trajectory.from_samples or Trajectory.load")

    @classmethod
    def _make(
        cls,
        joint_names: Sequence[str],
        times: Array,
        coefficients: Array,
        end: Array,
        limited: tuple[str, ...] = RATES[:2],
    ) -> Trajectory:
        """A curve with no proof. Pieces that take no time are dropped, unless there is no other."""
        lasting = times[1:] > times[:-1]
        if not lasting.all():
            lasting[0] |= not lasting.any()
            times, coefficients = times[np.append(True, lasting)], coefficients[lasting]
        made = object.__new__(cls)
        made._set(times=times, coefficients=np.ascontiguousarray(coefficients), end=np.ascontiguousarray(end))
        vars(made).update(_BLANK, joint_names=tuple(joint_names), limited=limited)
        return made

    def _with(self, **changes: Any) -> Trajectory:
        twin = object.__new__(Trajectory)
        vars(twin).update(vars(self), **changes)
        if not _CURVE.isdisjoint(changes):
            curve = self._make(twin.joint_names, twin.times, twin.coefficients, twin.end)
            twin._set(times=curve.times, coefficients=curve.coefficients, end=curve.end)
        return twin

    def _without_proof(self) -> Trajectory:
        return self._with(proof=None, _limits=None)

    def _is_proven_for(self, robot: Robot) -> bool:
        return self.proof is not None and robot._is_named_by(self.proof.robot, released=self._limits is None)

    def _proven_if_within_limits(self) -> Trajectory:
        """For a curve that follows a proven path, but at rates that may differ."""
        if self.proof is None or self._limits is None:
            return self
        return self._without_proof() if over_limits(self, limit_fractions(self, self._limits[2:])).any() else self

    @classmethod
    def from_samples(
        cls, joint_names: Sequence[str], times: ArrayLike, positions: ArrayLike, velocities: ArrayLike | None = None
    ) -> Trajectory:
        """Another tool's motion, with no proof. Samples are joined by lines, or by cubics if there are velocities."""
        names, t = tuple(joint_names), numbers(times, "times")
        if not names or len(set(names)) < len(names):
            raise ModelError(f"a trajectory needs joint names that all differ, not {listed(names)}")
        if t.ndim != 1 or not t.size or not np.isfinite(t).all():
            raise ModelError("times must be one or more finite numbers")
        spans = np.diff(t - t[0])[:, None]
        if (spans <= 0).any():
            row = int(np.argmax(spans <= 0)) + 1
            raise ModelError(f"times must rise, but sample {row + 1} is at {t[row]:g} s after one at {t[row - 1]:g} s")
        q, v = (numbers(rows, "samples") for rows in (positions, positions if velocities is None else velocities))
        if not q.shape == v.shape == (len(t), len(names)) or not np.isfinite([q, v]).all():
            raise ModelError(f"samples must be {len(t)} rows of {len(names)} finite numbers, a row for each time")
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
    def start(self) -> Array:
        return self.coefficients[0, 0]

    def at(self, t: ArrayLike, derivative: int = 0) -> Array:
        """Positions at one time or at many; or speeds, accelerations or jerks, for `derivative` 1, 2 or 3."""
        times = numbers(t, "t")
        if np.isnan(times).any():
            raise ModelError("t must not be NaN")
        if derivative not in (0, 1, 2, 3):
            raise ModelError(f"derivative must be 0, 1, 2 or 3, not {derivative!r}")
        flat = times.ravel()
        piece = self.times[1:-1].searchsorted(flat, side="right")
        elapsed = np.minimum(np.maximum(flat, 0), self.duration) - self.times[piece]
        values = polynomials.evaluate(polynomials.derivative(self.coefficients[piece], derivative), elapsed)
        values[flat >= self.duration] = 0.0 if derivative else self.end
        if derivative:
            values[flat < 0] = 0.0
        return values.reshape(*times.shape, len(self.joint_names))

    def sample(self, rate: float) -> tuple[Array, Array, Array, Array]:
        """Times, positions, speeds and accelerations, `rate` times a second.

        The times are exact multiples of 1 / rate. The last is the first that is not before the end, so it holds the
        goal.
        """
        t, q = self._positions(rate)
        when = np.append(t[:-1], max(t[-1], self.duration))
        return t, q, self.at(when, 1), self.at(when, 2)

    def _positions(self, rate: float) -> tuple[Array, Array]:
        periods = self.duration * positive(rate, "rate")
        if periods > MOST_SAMPLES:
            raise ModelError(
                f"{self.duration:g} s at {rate:g} Hz is more than {MOST_SAMPLES:,} samples; lower the rate"
            )
        t = np.arange(max(math.ceil(periods - 1e-9), periods > 0) + 1) / rate
        q = self.at(t)
        # Rounding can leave the last time a hair short of the end.
        q[-1] = self.end
        return t, q

    def scaled(self, speed: float) -> Trajectory:
        """The same path and proof at a share of the speed, up to 1."""
        share = positive(speed, "speed")
        if not 1e-6 <= share <= 1:
            raise ModelError(f"speed must be a share from 1e-6 to 1, not {speed!r}; to go faster, raise the limits")
        return self if share == 1 else self._scaled(share)

    def _scaled(self, speed: float) -> Trajectory:
        return self._with(
            times=self.times / speed,
            coefficients=polynomials.stretched(self.coefficients, np.array([speed])),
            proof=retimed_proof(self.proof, lambda t: t / speed),
            marks=tuple((name, t / speed) for name, t in self.marks),
        )

    def _lasting(self, duration: float) -> Trajectory:
        """Slowed to take exactly this long. One that takes no time stands still."""
        slowed = self._scaled(self.duration / duration) if self.duration else self
        proof = paused_proof(slowed.proof, slowed.duration, max(duration, slowed.duration))
        return slowed._with(times=np.append(slowed.times[:-1], duration), proof=proof)

    def then(self, other: Trajectory, *, pause: float = 0.0) -> Trajectory:
        """This motion, a pause, and then another that begins where this one ends. It is proven if both are.

        Where one was drawn through samples, the rates at the join must also be within the limits for that.
        """
        wait = positive(pause, "pause", or_zero=True)
        if other.joint_names != self.joint_names:
            raise ModelError(
                f"cannot join a motion of {listed(self.joint_names)} to one of {listed(other.joint_names)}"
            )
        self._check_meeting(other.start - self.end, MEETING_GAP, "positions")
        limited = tuple(rate for rate in self.limited if rate in other.limited)
        if "acceleration" in limited:
            leaving, arriving = self._final(1), other.at(0, 1)
            self._check_meeting(abs(leaving) + abs(arriving) if wait else arriving - leaving, _MEETING_SPEED, "speeds")
        if np.abs(self._final(2) - other.at(0, 2)).max() > _MEETING_SPEED:
            limited = limited[:2]
        pieces = self.coefficients, self.end[None, None], other.coefficients
        count, delay = max(piece.shape[1] for piece in pieces), self.duration + wait
        proof = joined_proof(self.proof, retimed_proof(other.proof, lambda t: t + delay))
        joined = self._with(
            times=np.append(self.times, other.times + delay),
            coefficients=np.concatenate([polynomials.padded(piece, count) for piece in pieces]),
            end=other.end,
            proof=paused_proof(proof, self.duration, delay) if wait else proof,
            limited=limited,
            marks=self.marks + tuple((name, t + delay) for name, t in other.marks),
            _limits=_wider(self._limits, other._limits) if proof else None,
            _rounding=Rounding(*map(max, self._rounding, other._rounding)),
        )
        return joined if limited else joined._proven_if_within_limits()

    def _between(self, begin: float, end: float) -> Trajectory:
        """The part between two times, with no proof."""
        begin, end = min(begin, self.duration), min(end, self.duration)
        if begin == 0 and end == self.duration:
            return self._with(proof=None, _limits=None, marks=())
        first = min(int(self.times.searchsorted(begin, side="right")), len(self.coefficients)) - 1
        last = max(int(self.times[:-1].searchsorted(end)), first + 1)
        pieces = self.coefficients[first:last].copy()
        if begin > self.times[first]:
            pieces[:1] = polynomials.shifted(pieces[:1], np.array([begin - self.times[first]]))
        times = self.times[first : last + 1].clip(begin, end) - begin
        final = self.end if end == self.duration else self.at(end)
        return self._make(self.joint_names, times, pieces, final, self.limited)._with(_rounding=self._rounding)

    def _cut(self, begin: float, end: float) -> Trajectory:
        """The same with its proof, to be joined to what follows it."""
        proof = retimed_proof(cut_proof(self.proof, begin, end), lambda t: t - begin)
        return self._between(begin, end)._with(proof=proof, _limits=self._limits)

    def _braked_by(self, t: float, max_acceleration: Array) -> float:
        """The time of the pose at which braking from time `t` comes to rest."""
        return float(braking_stop(self.times, self.coefficients, t, max_acceleration).along[-1])

    def _at_rest(self, t: float) -> Trajectory:
        """Standing still for no time, at the pose of time `t`, with its proof."""
        q, proof = self.at(t), retimed_proof(cut_proof(self.proof, t, t), lambda _: 0.0)
        return self._with(times=np.zeros(2), coefficients=q[None, None], end=q, proof=proof, marks=())

    def _reversed(self) -> Trajectory:
        """The same curve and proof, from the end to the start."""
        spans, duration = np.diff(self.times)[::-1], self.duration
        pieces = polynomials.composed(self.coefficients[::-1], np.column_stack([spans, -np.ones(len(spans))]))
        pieces[0, 0] = self.end
        proof = retimed_proof(self.proof, lambda t: duration - t)
        return self._with(times=duration - self.times[::-1], coefficients=pieces, end=self.start, proof=proof, marks=())

    def _final(self, order: int) -> Array:
        return polynomials.evaluate(polynomials.derivative(self.coefficients[-1:], order), np.diff(self.times[-2:]))[0]

    def _check_meeting(self, gaps: Array, most: float, what: str) -> None:
        worst = np.abs(gaps).argmax()
        if abs(gaps[worst]) > most:
            name = self.joint_names[worst]
            raise ModelError(f"the motions do not meet: the {what} of joint {name!r} differ by {abs(gaps[worst]):.3g}")

    def braking(self, t: float, max_acceleration: Limit) -> Trajectory:
        """From the state at time `t`, a quick stop that stays on this path, and so keeps the proof.

        It keeps within `max_acceleration` wherever this trajectory does. Its jerk is not limited. A stop that passes
        the robot's own limits has no proof.
        """
        begin = min(positive(t, "t", or_zero=True), self.duration)
        moving = np.abs(self.coefficients[:, 1:]).sum(axis=(0, 1)) > 0
        limits = required_limits(max_acceleration, self.joint_names, moving, "max_acceleration", ModelError)
        if begin == self.duration:
            return self._at_rest(begin)._with(limited=self.limited[:2])
        stop = braking_stop(self.times, self.coefficients, begin, limits)
        braked = self._with(
            times=stop.times,
            coefficients=stop.coefficients,
            end=self.at(stop.along[-1]),
            proof=retimed_proof(cut_proof(self.proof, begin, float(stop.along[-1])), stop.time_of),
            limited=self.limited[:2],
            marks=(),
        )
        harder = self._limits is not None and (limits > self._limits[3])[moving].any()
        return braked._proven_if_within_limits() if harder or not self.limited else braked

    def save(self, path: str | os.PathLike[str], *, rate: float = 100.0) -> None:
        """Write .json, which loses nothing, or .csv, which holds samples at `rate` and no proof."""
        from robots.formats.trajectories import write_trajectory

        write_trajectory(self, Path(path), rate)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Trajectory:
        """Read a .json or .csv file."""
        from robots.formats.trajectories import read_trajectory

        return read_trajectory(Path(path))

    def to_ros(self, rate: float = 100.0) -> dict[str, Any]:
        """A dict with the fields of ROS 2's trajectory_msgs/JointTrajectory.

        It has `rate` points a second, and one wherever the velocity or acceleration switches. A rate that jumps is
        left out, so that the spline which a controller fits stays on this curve; if it would not, this raises.
        """
        from robots.formats.ros_trajectory import ros_message

        return ros_message(self, rate)

    def plot(self, robot: Robot | None = None, *, figure: Any = None) -> Any:
        """Draw position, speed and acceleration, against the robot's limits if given, and return the figure."""
        from robots.trajectory.plots import plot_trajectory

        return plot_trajectory(self, robot, figure)

    def _repr_png_(self) -> bytes:
        """How a notebook shows it."""
        from robots.trajectory.plots import as_png

        return as_png(lambda figure: self.plot(figure=figure))

    def __repr__(self) -> str:
        notes = "proven" if self.proof else "not proven"
        notes += ", limited in speed only" if self.limited == RATES[:1] else ""
        return f"<Trajectory: {len(self.joint_names)} joints, {self.duration:.3f} s, {notes}>"


def _wider(first: Array | None, second: Array | None) -> Array | None:
    """A table of limits that allows whatever either does."""
    if first is None or second is None or first is second:
        return None if second is None else first
    return np.vstack([np.minimum(first[0], second[0]), np.maximum(first[1:], second[1:])])
