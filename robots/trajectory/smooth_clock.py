"""Changing the rate of a trajectory's clock with no jump in acceleration.

The rate changes as fast as the limits allow, in even steps of time, and the clock is the running mean of that. Each
step takes heed of all the path that the mean spreads it over. That makes a good candidate, which the caller must check.
"""

import bisect
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robots.trajectory import polynomials
from robots.values import FloatArray

# The longest step, in seconds; and how many seconds of the path are first looked at.
_STEP, _HORIZON = 0.008, 0.5
# A change of rate that is too great is tried again at this fraction, so many times.
_LESS, _TRIES = 0.8, 60
_HALVINGS = 44
# Less room than this for the rate to change in a second is none, but from rest it must be taken.
MIN_CHANGE = 1e-3


class Room(NamedTuple):
    """In the cell from each of `starts`, the rate r may change by the least of `free - taken * r^2` a second."""

    starts: FloatArray
    free: FloatArray
    taken: FloatArray


def smooth_clock(
    room_in: Callable[[float, float], Room],
    breaks: FloatArray,
    rates: tuple[float, float],
    window: float,
    delay: float,
    first_change: float = 0.0,
) -> tuple[FloatArray, FloatArray]:
    """The knots and cubics of a clock that goes from one of `rates` to the other, after about `delay` seconds.

    It starts at the first of `breaks`, has a knot at each that it passes, and ends at the last if it gets that far.
    If the rate is changing already, by `first_change` a second, that dies away over the window.
    """
    count = max(math.ceil(window / _STEP), 2)
    step = window / count
    eased = rates[0] + first_change * window / 2, rates[1]
    changes = _changes(room_in, breaks.item(0), breaks.item(-1), eased, window, step, math.ceil(delay / step))
    u = np.concatenate([[0.0], np.convolve(changes, np.full(count, 1 / count)), [0.0]])
    u[:count] += first_change * np.arange(count, 0, -1) / count
    r = rates[0] + np.append(0.0, np.cumsum(step * (u[:-1] + u[1:]) / 2))
    s = breaks[0] + np.append(0.0, np.cumsum(step * (r[:-1] + step * (u[:-1] / 3 + u[1:] / 6))))
    cubics = np.column_stack([s[:-1], r[:-1], u[:-1] / 2, np.diff(u) / (6 * step)])[..., None]
    passed = breaks[(s[0] < breaks) & (breaks < s[-1])]
    owners = s.searchsorted(passed, side="right") - 1
    grid = step * np.arange(len(s))
    crossings = grid[owners] + _time_to(cubics[owners], passed, step)
    times = np.union1d(grid, crossings)
    if breaks[-1] < s[-1]:
        times = times[times <= crossings[-1]]
    owners = grid.searchsorted(times[:-1], side="right") - 1
    return times, polynomials.shifted(cubics[owners], times[:-1] - grid[owners])[..., 0]


def _changes(
    room_in: Callable[[float, float], Room],
    begin: float,
    end: float,
    rates: tuple[float, float],
    window: float,
    step: float,
    idle_steps: int,
) -> list[float]:
    """Of the rate, a second, in each step."""
    (rate, goal), sense = rates, math.copysign(1.0, rates[1] - rates[0])
    # A running mean is half a window behind.
    changes, place, seen = [0.0] * idle_steps, begin + rate * (window / 2 + idle_steps * step), -math.inf
    while not changes or (rate != goal and place < end + window):
        reach = (max(rate, goal) if sense > 0 else rate) * (window / 2 + step)
        behind, ahead = max(min(place, end) - reach, begin), min(place + reach, end)
        if seen < ahead:
            seen = min(ahead + _HORIZON, end)
            room = room_in(behind, seen)
            starts = room.starts.tolist()
        cells = slice(bisect.bisect_right(starts, behind, 1) - 1, bisect.bisect_right(starts, ahead, 1))
        free, taken = room.free[cells], room.taken[cells]
        needed = abs(goal - rate) / step
        most = _least(free - taken * rate**2)
        change = min(most, needed) if most > MIN_CHANGE else 0.0
        for _ in range(_TRIES if change else 0):
            later = min(max(rate + sense * change * (window / 2 + step), 0.0), 1.0)
            if change <= _least(free - taken * later**2):
                break
            change *= _LESS
        if not (rate or change):
            change = MIN_CHANGE
        changes.append(sense * change)
        place += step * (rate + sense * change * step / 2)
        rate = goal if change == needed else rate + sense * change * step
    return changes


def _least(values: FloatArray) -> float:
    """For so few, `min` takes four times as long."""
    return float(values.item(values.argmin()))


def _time_to(cubics: FloatArray, values: FloatArray, span: float) -> FloatArray:
    """When each rising cubic reaches its value."""
    a, b, c, d = cubics[..., 0].T
    t, left = np.zeros(len(values)), values - a
    for _ in range(_HALVINGS if len(values) else 0):
        span /= 2
        later = t + span
        t = np.where(later * (b + later * (c + later * d)) <= left, later, t)
    return t
