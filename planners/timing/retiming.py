"""Timing a path within any limits. This is the only user of TOPP-RA.

TOPP-RA cannot limit jerk, so where that is asked, the result is its running mean. A mean keeps every bound on a joint's
speed and acceleration, and makes a ramp of each step in acceleration. It also takes one window longer, spreads what
happens at an instant over that window, and cuts the path's bends a little. TOPP-RA is told to leave room for all that.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cspace.validation.swept import keeps_path
from planners.timing import jerk
from planners.timing.cells import PathCells, cells_of
from planners.timing.constraints import Rows
from planners.timing.corridor import Corridor, nearby
from planners.timing.limits import Limits
from planners.timing.topp_ra import Bounds, Timing, fastest_timing
from robots._jit.compiler import kernel
from robots._jit.piecewise import interval_after
from robots.trajectory import polynomials
from robots.trajectory.editing import between, rescaled
from robots.trajectory.trajectory import Trajectory
from robots.values import BoolArray, FloatArray

# A motion is cut into about this many cells.
_CELLS = 64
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


class Retimed(NamedTuple):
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
        (cells, speeds, times), t = self.timing, np.array(s, np.float64)
        _times_at(self.places, cells.widths, speeds, times, self.window / 2, self.slowing, self.curve.duration, t)
        return t

    @property
    def times(self) -> FloatArray:
        return self.time_at(self.places)

    @property
    def middle_times(self) -> FloatArray:
        return self.time_at((self.places[1:] + self.places[:-1]) / 2)


@kernel
def _times_at(
    places: FloatArray,
    widths: FloatArray,
    speeds: FloatArray,
    times: FloatArray,
    lag: float,
    slowing: float,
    duration: float,
    s: FloatArray,
) -> None:
    """Replace each `s` by its time."""
    cell = 0
    for row in range(len(s)):
        if not 0 < s[row] < places[-1] - 1e-8:
            s[row] = duration if s[row] >= places[-1] - 1e-8 else 0.0
            continue
        cell = interval_after(places, s[row], cell)
        fraction = (s[row] - places[cell]) / (places[cell + 1] - places[cell])
        speed = math.sqrt(speeds[cell] ** 2 * (1 - fraction) + speeds[cell + 1] ** 2 * fraction)
        t = times[cell] + 2 * fraction * widths[cell] / max(speeds[cell] + speed, 1e-300)
        s[row] = min(slowing * (t + lag), duration)


def retime(
    cells: PathCells, stretches: Sequence[Stretch], *, is_moving: bool = False, corridor: Corridor | None = None
) -> Iterator[Retimed]:
    """The fastest motion along the cells, to rest; and if jerk is limited, slower ones that keep closer to the path.

    It starts from rest, or with a ds/dt of 1 if it `is_moving`. There may be none, as when that is too fast.
    """
    dynamics = stretches[0].limits.dynamics
    # By default, a motion is timed without its efforts first, as they seldom bind.
    if dynamics and dynamics.is_default:
        light = [Stretch(own, limits.without_efforts()) for own, limits in stretches]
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
        self._owners = np.array([own for own, _ in stretches])
        self._rates = self._rates_in(self._owners)

    def solutions(self) -> Iterator[Retimed]:
        for reserve in _RESERVES if self._is_moving else (0.0,):
            rows = self._rows(self._cells, reserve)
            bounds = _bounds(self._rates, self._owners, rows)
            if not (timing := fastest_timing(self._cells, bounds, self._is_moving)):
                return
            if self._limits.keeps_jerk:
                found = self._means(timing, bounds, rows, reserve)
            else:
                found = iter([Retimed(timing.trajectory(self._limits.joint_names), timing, self._places)])
            yield from filter(None, map(self._within_limits, found))
            if not any(limits.constraints for _, limits in self._stretches):
                return

    def _rates_in(self, owners: BoolArray) -> FloatArray:
        """The strictest limits, shaped (rate, cell, joint), where each stretch has its row of these cells."""
        if len(owners) == 1:
            return self._limits.rates[:, None].repeat(owners.shape[1], axis=1)
        rates = np.array([limits.rates for _, limits in self._stretches])
        return np.where(owners[:, None, :, None], rates[:, :, None], np.inf).min(axis=0)

    def _rows(self, cells: PathCells, reserve: float) -> list[list[Rows]]:
        """Those of each stretch's constraints, as if it had all the cells."""
        found = [[constraint.rows(cells) for constraint in limits.constraints] for _, limits in self._stretches]
        return [[Rows(a, b, c * (1 - reserve)) for a, b, c in own] for own in found] if reserve else found

    def _means(self, fastest: Timing, bounds: Bounds, rows: list[list[Rows]], reserve: float) -> Iterator[Retimed]:
        """Over ever shorter windows. The first ramps each joint's acceleration from zero, as an S-curve does."""
        speeds = (np.abs(fastest.cells.coefficients[:, 1]) * fastest.speeds[:-1, None]).max(axis=0)
        rises = [
            (np.minimum(limits.acceleration, np.sqrt(speeds * np.minimum(limits.jerk, 1e30))) / limits.jerk).max()
            for _, limits in self._stretches
        ]
        window = max(float(max(rises)), jerk.MIN_WINDOW)
        window *= 2 if window < _SLIGHT else 1
        mean, least = functools.partial(self._mean, fastest, bounds, rows, reserve), fastest.times[-1] + 2 * window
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

    def _mean(
        self, fastest: Timing, bounds: Bounds, rows: list[list[Rows]], reserve: float, window: float
    ) -> Retimed | None:
        cells, corridor, owners, rates = self._cells, self._corridor, self._owners, self._rates
        if len(rows) > 1:
            owners = nearby(np.ascontiguousarray(owners.T, np.float64), fastest.times, _GROWTH * window / 2).T > 0
            rates = self._rates_in(owners)
        if self._is_moving:
            cells = _ahead(cells, window / 2)
            rows = self._rows(cells, reserve)
        if self._is_moving or len(rows) > 1:
            bounds = _bounds(rates, owners, rows)
        if not corridor:
            return self._eased(cells, bounds, rates[2], window)
        # A mean is off by the acceleration near its middle, times half the variance of its window.
        slowness = np.sqrt(corridor.bends(fastest, window / 3) * (window**2 / 24 / _AIM))
        for _ in range(_NARROWINGS):
            if not (found := self._eased(cells, bounds._replace(slowness=slowness), rates[2], window)):
                break
            used = corridor.used(cells, self._cells.middles, found.curve, found.middle_times)
            if used.max() <= 1:
                return found._replace(strays=used)
            near, speeds = nearby(used, found.timing.times, window / 2), found.timing.speeds
            slowness = np.where(near > 1, np.sqrt(near / _AIM) / np.maximum(speeds[1:], speeds[:-1]), slowness)
        return None

    def _eased(self, cells: PathCells, bounds: Bounds, jerks: FloatArray, window: float) -> Retimed | None:
        """With less acceleration wherever it swings by more than the window can ramp. Half of that always does."""
        most, start, swings = jerks * window, self._cells.coefficients[0, 0], np.empty_like(jerks)
        for easing in range(_EASINGS + 1):
            eased = bounds._replace(acceleration=np.minimum(bounds.acceleration, most))
            if not (timing := fastest_timing(cells, eased, self._is_moving)):
                return None
            curve, wider = timing.trajectory(self._limits.joint_names), window
            for _ in range(2):
                mean, peaks = jerk.averaged(curve, wider, start)
                if (worst := _find_swings(timing.times, mean.times, wider, peaks, self._rates[2], swings)) <= 1 + 2e-10:
                    return Retimed(mean, timing, self._places, wider)
                # A moving start fixes the window.
                if self._is_moving or (wider := wider * worst * (1 + 1e-4)) > _GROWTH * window:
                    break
            # Easing one swing moves others. The reach grows, so that it soon ends.
            is_swing = nearby(swings, timing.times, 0.5 * 1.4**easing * window) > (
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
            return None if self._is_moving else found._replace(curve=rescaled(curve, 1 / excess), slowing=excess)
        return found


def _bounds(rates: FloatArray, owners: BoolArray, rows: list[list[Rows]]) -> Bounds:
    """The rows of each stretch have no effect outside its own cells."""
    count = owners.shape[1]
    if len(owners) > 1:
        masks = owners[..., None, None]
        rows = [[Rows(a * mask, b * mask, c) for a, b, c in own] for mask, own in zip(masks, rows, strict=True)]
    parts = [part for own in rows for part in own]
    columns = [np.concatenate(one, axis=2) for one in zip(*parts, strict=True)] or [np.empty((count, 2, 0))] * 3
    return Bounds(rates[0], rates[1], np.zeros(count), Rows(*columns))


@kernel
def _find_swings(
    times: FloatArray, knots: FloatArray, window: float, jerks: FloatArray, allowed: FloatArray, swings: FloatArray
) -> float:
    """For each cell and joint, the fraction of its limit on jerk that a mean with these knots uses; and the most."""
    swings[:], worst, last = 0.0, 0.0, 0
    for piece in range(len(jerks)):
        first = last
        while last < len(swings) - 1 and times[last + 1] < knots[piece + 1] - window / 2:
            last += 1
        for joint in range(jerks.shape[1]):
            fraction = jerks[piece, joint] / min(allowed[first, joint], allowed[last, joint])
            swings[(first + last) >> 1, joint] = max(swings[(first + last) >> 1, joint], fraction)
            worst = max(worst, fraction)
    return worst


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
