"""Timing a path within any limits. This is the only user of TOPP-RA.

TOPP-RA cannot limit jerk, so where that is asked, the result is its running mean. A mean keeps every bound on a joint's
speed and acceleration, and makes a ramp of each step in acceleration. It also takes one window longer, spreads what
happens at an instant over that window, and cuts the path's bends a little. TOPP-RA is told to leave room for all that.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cspace.validation.swept import keeps_path
from planners.timing import jerk
from planners.timing.cells import PathCells, cells_of
from planners.timing.constraints import Rows, acceleration_rows, speed_cap, velocity_rows
from planners.timing.limits import Limits
from planners.timing.topp_ra import Timing, fastest_timing
from robots.model.robot import Robot, kinematics_of
from robots.trajectory import polynomials
from robots.trajectory.editing import between, rescaled
from robots.trajectory.trajectory import Trajectory
from robots.values import BoolArray, FloatArray

# A motion is cut into about this many cells.
_CELLS = 64
# Where dq is zero the arm is at rest at any pace along the path. The other limits then set it.
_ANY_PACE = 1e3
# A moving start cannot be slowed afterwards, so it is timed with these fractions of its caps and efforts to spare.
_RESERVES = (0.002, 0.01, 0.03, 0.1)
# How often a window is halved, and how often the acceleration is eased where it swings too fast for one.
_HALVINGS, _EASINGS = 7, 12
# A window may grow by this factor to spare another easing. One of fewer seconds than this is just doubled.
_GROWTH, _SLIGHT = 1.3, 0.005
# A shorter window is tried too if the room that was left for the mean has cost this factor in time.
_COSTLY = 1.1
# The rows aim at this fraction of a `Corridor`, and lower where the mean leaves it all the same, so many times.
_AIM, _NARROWINGS = 0.8, 3


class Stretch(NamedTuple):
    """Some of a path's cells, and what holds on them. Where two overlap, both hold."""

    cells: BoolArray
    limits: Limits


class Corridor(NamedTuple):
    """How far a running mean may stray across the path: in each cell, by a vector e with |J e / w| <= 1.

    The `jacobians` J are shaped (cell, axis, joint). The `widths` w are shaped (cell, axis), and may be infinite.
    """

    jacobians: FloatArray
    widths: FloatArray

    @classmethod
    def of_link(cls, robot: Robot, link: str, cells: PathCells, widths: FloatArray) -> Corridor:
        """`widths` has metres and radians for each cell."""
        return cls(kinematics_of(robot).jacobian(cells.middles, link), widths.repeat(3, axis=1))

    def used(self, cells: PathCells, shifts: FloatArray) -> FloatArray:
        """The fraction of it that a shift of the joints takes, in the middle of each cell."""
        vectors = self.jacobians @ np.stack([cells.dq.sum(axis=1), shifts], axis=2) / self.widths[..., None]
        along, shift = vectors[..., 0], vectors[..., 1]
        share = (along * shift).sum(axis=1) / np.maximum((along**2).sum(axis=1), 1e-300)
        return np.linalg.norm(shift - share[:, None] * along, axis=1)

    def bends(self, timing: Timing, reach: float) -> FloatArray:
        """The same for the path's curvature. A cell within so many seconds of a narrow one counts half as much."""
        narrowest = 1 / _nearby(1 / self.widths, timing.times, reach).clip(1e-300)
        used = self._replace(widths=np.minimum(self.widths, 2 * narrowest)).used(timing.cells, timing.cells.ddq[:, 0])
        # A speed that followed each ripple in the curvature would chatter, so that is averaged too.
        widths, middles = timing.cells.widths, (timing.times[1:] + timing.times[:-1]) / 2
        turned, length = (
            np.diff(np.interp([middles - reach, middles + reach], timing.times, np.append(0.0, sizes.cumsum())), axis=0)
            for sizes in (used * widths, widths)
        )
        return (turned / length)[0]


@dataclass(frozen=True, eq=False)
class Retimed:
    """`curve` is the mean of `timing` over a `window` of seconds, if any, and then slowed by a factor."""

    curve: Trajectory
    timing: Timing
    # The ends of the cells, along the path as it was given.
    places: FloatArray
    window: float = 0.0
    slowing: float = 1.0
    # For each cell, the fraction of its `Corridor` that the mean uses.
    strays: FloatArray | float = 0.0

    def time_at(self, s: FloatArray) -> FloatArray:
        t = self.timing.time_at(np.interp(s, self.places, np.arange(len(self.places)))) + self.window / 2
        is_at_end = s >= self.places[-1] - 1e-8
        return np.where(is_at_end, self.curve.duration, np.minimum(self.slowing * t * (s > 0), self.curve.duration))

    @property
    def times(self) -> FloatArray:
        return self.time_at(self.places)

    @property
    def middle_times(self) -> FloatArray:
        return self.time_at((self.places[1:] + self.places[:-1]) / 2)


def retime(
    cells: PathCells, stretches: Sequence[Stretch], *, is_moving: bool = False, corridor: Corridor | None = None
) -> Iterator[Retimed]:
    """The fastest motion along the cells, to rest; and if jerk is limited, slower ones that keep closer to the path.

    It starts from rest, or with a ds/dt of 1 if it `is_moving`. There may be none, as when that is too fast.
    """
    dynamics = stretches[0].limits.dynamics
    # By default, a motion is timed without its efforts first, as they seldom bind.
    if dynamics and dynamics.is_default:
        light = [Stretch(own, replace(limits, dynamics=None)) for own, limits in stretches]
        for found in _Problem(cells, light, is_moving, corridor).solutions():
            if not dynamics.allows(found.curve.times, found.curve.coefficients):
                break
            yield found
        else:
            return
    yield from _Problem(cells, stretches, is_moving, corridor).solutions()


def retimed_along(curve: Trajectory, limits: Limits, is_moving: bool = False) -> Iterator[Retimed]:
    """`retime`, on a motion's own path. Those that have a window are means, and have left it."""
    cells = cells_of(curve, 0.0, curve.duration, curve.duration / _CELLS)
    return retime(cells, [Stretch(np.ones(len(cells.widths), np.bool_), limits)], is_moving=is_moving)


@keeps_path
def retimed_on_path(curve: Trajectory, limits: Limits, is_moving: bool) -> Trajectory | None:
    return next((one.curve for one in retimed_along(curve, limits, is_moving) if not one.window), None)


class _Problem:
    def __init__(
        self, cells: PathCells, stretches: Sequence[Stretch], is_moving: bool, corridor: Corridor | None
    ) -> None:
        self._cells, self._stretches, self._is_moving, self._corridor = cells, stretches, is_moving, corridor
        self._places, self._limits = cells.places, stretches[0].limits
        self._owners = np.column_stack([own for own, _ in stretches])

    def solutions(self) -> Iterator[Retimed]:
        for reserve in _RESERVES if self._is_moving else (0.0,):
            rows = self._rows(self._cells, reserve)
            if not (timing := self._timing(self._cells, _where(self._owners, rows))):
                return
            if self._limits.keeps_jerk:
                found = self._means(timing, rows, reserve)
            else:
                found = iter([Retimed(timing.trajectory(self._limits.joint_names), timing, self._places)])
            yield from filter(None, map(self._within_limits, found))
            if not any(limits.constraints for _, limits in self._stretches):
                return

    def _rows(self, cells: PathCells, reserve: float) -> list[list[Rows]]:
        """For each stretch, as if it had all the cells."""
        found = []
        for _, limits in self._stretches:
            spared = [constraint.rows(cells) for constraint in limits.constraints]
            joints = [velocity_rows(cells, limits.velocity), acceleration_rows(cells, limits.acceleration)]
            found.append(joints + [Rows(a, b, c * (1 - reserve)) for a, b, c in spared])
        return found

    def _timing(self, cells: PathCells, rows: list[Rows]) -> Timing | None:
        a, b, c = (np.concatenate(columns, axis=2) for columns in zip(*rows, strict=True))
        first, last = (0.0 if dq.any() else _ANY_PACE for dq in np.abs(cells.dq[[0, -1], [0, 1]]) > 1e-9)
        if self._is_moving:
            # The arm has its speed already. Whether that is within a cap is judged on the result.
            first, c[0, 0] = 1.0, np.where(a[0, 0] == 0, np.minimum(c[0, 0], -b[0, 0] * (1 + 1e-9)), c[0, 0])
        timing = fastest_timing(cells, Rows(a, b, c), first, last)
        return None if timing and self._is_moving and timing.speeds[0] < 1 - 1e-10 else timing

    def _means(self, fastest: Timing, rows: list[list[Rows]], reserve: float) -> Iterator[Retimed]:
        """Over ever shorter windows. The first ramps each joint's acceleration from zero, as an S-curve does."""
        speeds = (np.abs(fastest.cells.dq[:, 0]) * fastest.speeds[:-1, None]).max(axis=0)
        rises = [
            np.minimum(limits.acceleration, np.sqrt(speeds * limits.jerk.clip(max=1e30))) / limits.jerk
            for _, limits in self._stretches
        ]
        window = max(float(np.max(rises)), jerk.MIN_WINDOW)
        window *= 2 if window < _SLIGHT else 1
        mean, least = functools.partial(self._mean, fastest, rows, reserve), fastest.times[-1] + 2 * window
        found = [one] if (one := mean(window)) else []
        # Twice the window needs no easing.
        if one and one.curve.duration > least and (wider := mean(2 * window)):
            found.append(wider)
        for _ in range(_HALVINGS):
            found.sort(key=lambda candidate: candidate.curve.duration)
            while found and found[0].curve.duration < _COSTLY * least:
                yield found.pop(0)
            if (window := window / 2) < jerk.MIN_WINDOW:
                break
            if one := mean(window):
                # Shorter windows are no faster from here on.
                least = np.inf if found and one.curve.duration > found[0].curve.duration else least
                found.append(one)
        yield from sorted(found, key=lambda candidate: candidate.curve.duration)

    def _mean(self, fastest: Timing, rows: list[list[Rows]], reserve: float, window: float) -> Retimed | None:
        cells, corridor, owners = self._cells, self._corridor, self._owners
        if len(rows) > 1:
            owners = _nearby(owners, fastest.times, _GROWTH * window / 2)
        jerks = self._jerks(owners)
        if self._is_moving:
            cells = _ahead(cells, window / 2)
            rows = self._rows(cells, reserve)
        fixed = _where(owners, rows)
        if not corridor:
            return self._eased(cells, fixed, jerks, window)
        # A mean is off by the acceleration near its middle, times half the variance of its window.
        slowness = np.sqrt(corridor.bends(fastest, window / 3) * window**2 / 24 / _AIM)
        for _ in range(_NARROWINGS):
            if not (found := self._eased(cells, [*fixed, speed_cap(slowness)], jerks, window)):
                break
            used = corridor.used(cells, found.curve.at(found.middle_times) - self._cells.middles)
            if used.max() <= 1:
                return replace(found, strays=used)
            near, speeds = _nearby(used, found.timing.times, window / 2), found.timing.speeds
            slowness = np.where(near > 1, np.sqrt(near / _AIM) / np.maximum(speeds[1:], speeds[:-1]), slowness)
        return None

    def _jerks(self, owners: BoolArray) -> FloatArray:
        return np.where(owners[..., None], [limits.jerk for _, limits in self._stretches], np.inf).min(axis=1)

    def _eased(self, cells: PathCells, rows: list[Rows], jerks: FloatArray, window: float) -> Retimed | None:
        """With less acceleration wherever it swings by more than the window can ramp. Half of that always does."""
        most, allowed, start = jerks * window, self._jerks(self._owners), self._cells.coefficients[0, 0]
        for easing in range(_EASINGS + 1):
            if not (timing := self._timing(cells, [*rows, acceleration_rows(cells, most[:, None])])):
                return None
            curve, wider = timing.trajectory(self._limits.joint_names), window
            for _ in range(2):
                mean, peaks = jerk.averaged(curve, wider, start)
                ends = timing.times[1:-1].searchsorted(mean.times - wider / 2)
                fractions = peaks / np.minimum(allowed[ends[1:]], allowed[ends[:-1]])
                if (worst := float(fractions.max())) <= 1 + 2e-10:
                    return Retimed(mean, timing, self._places, wider)
                # A moving start fixes the window.
                if self._is_moving or (wider := wider * worst * (1 + 1e-4)) > _GROWTH * window:
                    break
            swings = np.zeros_like(most)
            np.maximum.at(swings, (ends[1:] + ends[:-1]) // 2, fractions)
            # Easing one swing moves others. The reach grows, so that it soon ends.
            is_swing = _nearby(swings, timing.times, 0.5 * 1.4**easing * window) > (
                1 + 2e-10 if easing else min(_GROWTH, (1 + worst) / 2)
            )
            most = np.where(is_swing | (easing == _EASINGS - 1), jerks * window * 0.4999, most)
        return None

    def _within_limits(self, found: Retimed) -> Retimed | None:
        """Slowed by whatever is still over a limit: through rounding, between the ends of cells, or in a mean."""
        curve, excess = found.curve, 1.0
        for own, limits in self._stretches:
            if own.all():
                excess = max(excess, limits.excess(curve))
                continue
            edges = found.times[np.flatnonzero(np.diff(own, prepend=False, append=False))]
            excess = max([excess, *(limits.excess(between(curve, *span)) for span in edges.reshape(-1, 2))])
        if excess > 1:
            return None if self._is_moving else replace(found, curve=rescaled(curve, 1 / excess), slowing=excess)
        return found


def _where(owners: BoolArray, rows: list[list[Rows]]) -> list[Rows]:
    """The rows of each stretch, with no effect outside its own cells."""
    if owners.all():
        return list(itertools.chain(*rows))
    masks = owners.T[..., None, None]
    return [Rows(a * mask, b * mask, c) for mask, own in zip(masks, rows, strict=True) for a, b, c in own]


def _nearby(values: np.ndarray, times: FloatArray, reach: float) -> np.ndarray:
    """For each cell, the greatest values of those within so many seconds of it."""
    first = times[1:].searchsorted(times[:-1] - reach)
    end = times[:-1].searchsorted(times[1:] + reach, side="right")
    return np.maximum.reduceat(np.concatenate([values, values[-1:]]), np.column_stack([first, end]).ravel())[::2]


def _ahead(cells: PathCells, lag: float) -> PathCells:
    """The path of a moving start, begun so many seconds further on, as a mean lags. It rejoins the path soon after."""
    places = cells.places
    count = min(max(int(places.searchsorted(6 * lag)), 2), len(cells.widths))
    places = places[: count + 1] * max(1 - lag / places[count], 0.5)
    half = int(np.clip(places.searchsorted(places[-1] / 2), 1, count - 1))
    points = np.array([cells.q[0, 0] + lag * cells.dq[0, 0], cells.q[count - 1, 1]])
    widths = np.diff(places[[0, half, count]])
    two = PathCells.through(points, cells.dq[[0, count - 1], [0, 1]], widths[:1], widths[1:])
    is_second = (np.arange(count) >= half).astype(int)
    pieces = polynomials.shifted(two.coefficients[is_second], places[:-1] - is_second * places[half])
    return PathCells(
        np.vstack([pieces, cells.coefficients[count:]]), np.append(np.diff(places), cells.widths[count:]), cells.end
    )
