"""Timing a fitted tool path: as fast as the joints allow, or at a steady speed of the tool."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cspace.space import Space
from planners.cartesian.tool_path import CartesianPath
from planners.cartesian.tracker import DeadEndError
from planners.goals.framing import carrier_of
from planners.timing.cells import PathCells
from planners.timing.corridor import Corridor
from planners.timing.limits import Limits
from planners.timing.profiles import PROFILES
from planners.timing.retiming import Retimed, Stretch, retime
from planners.timing.tool_caps import Points, ToolSpeed, overshoots
from robots.errors import Cause
from robots.trajectory.trajectory import Trajectory
from robots.values import BoolArray, FloatArray

# Where jerk is limited, a straight line uses this fraction of its deviation at most, and any other path the second. The
# rest is for a blend with its neighbours, which ramps its accelerations once more.
USED_BY_A_LINE, _USED_BY_A_PATH = 0.5, 0.93
_MIN_CELLS, _LONGEST_CELL = 48, 0.04
# Cells are split until the tool's speed varies by about this fraction in each: into so many parts, so often at most.
_RIPPLE, _MAX_PARTS, _MAX_SPLITTINGS = 1e-3, 8, 4
# A slow tool is up to speed within a small part of the first cell. So that is halved again and again, as the last is.
_HALVES = 0.5 ** np.arange(1, 11)
# The tool has its speed while it is above this fraction of it. A joint is at its own limit above the second.
KEPT, _SATURATED = 0.993, 0.97
# Above this fraction of its speed in the middle of a cell, the tool may be over by 1% beside that.
_TOO_FAST = 1.008
# A stretch between two stops need not reach its speed if it is shorter than this many deviations.
_TOO_SHORT = 10
# The search for a speed that can be kept ends after so many trials, or below so many metres a second.
_MAX_TRIALS, _CRAWL = 30, 1e-5


class Paced(NamedTuple):
    """A motion, the `s` that it is at at some times, and the greatest fraction of the deviation that it uses."""

    curve: Trajectory
    times: FloatArray
    s: FloatArray
    used: float = 0.0


def share_for_fit(path: CartesianPath, s: FloatArray) -> float:
    """The fraction of the deviation that a curve from the first of these places to the last may use."""
    return USED_BY_A_LINE / 2 if PROFILES[path.paces[0].profile].keeps == 3 and _is_straight(path, s) else 1.0


def _is_straight(path: CartesianPath, s: FloatArray) -> bool:
    return bool(path.knots.searchsorted(s[0] + 1e-12, side="right") >= path.knots.searchsorted(s[-1] - 1e-12))


def paced(space: Space, path: CartesianPath, fit: PathCells, used: FloatArray) -> Iterator[Paced]:
    """`fit` has `s` as its last column, and its cells have `used` these fractions of the deviation.

    The last motion keeps within the efforts. As they seldom bind, one that leaves them to its proof may come first.
    """
    robot, starts = space.robot, fit.coefficients[1:, 0, -1]
    tool, own = Points(robot, {path.table.link: np.zeros((1, 3))}), path.segment_at(_middles_of(fit))
    first, last, moving = path.pace_indices[own[0]], path.pace_indices[own[-1]], fit.moving[:-1]
    limits = {pace: Limits.in_space(space, moving, pace) for pace in dict.fromkeys(path.paces[first : last + 1])}
    fit = fit.split(np.ceil(fit.widths / min(fit.widths.sum() / _MIN_CELLS, _LONGEST_CELL)).astype(int))
    if path.speeds[own].min() < np.inf or any(one.caps for one in limits.values()):
        for _ in range(_MAX_SPLITTINGS):
            ripples = np.abs(overshoots(tool.gains(_joints_of(fit))) - 1) / _RIPPLE
            if ripples.max() <= 1:
                break
            fit = fit.split(np.clip(np.ceil(np.sqrt(ripples)), 1, _MAX_PARTS).astype(int))
        fit = fit.cut(np.append(_HALVES * fit.widths[0], fit.places[-1] - _HALVES * fit.widths[-1]))
    # Each move has its own pace, so no cell may lie in two.
    s = _s_of(fit)
    changes = path.knots[1:-1][path.pace_indices[1:] != path.pace_indices[:-1]]
    if len(changes := changes[(s[0] < changes) & (changes < s[-1])]):
        fit = fit.cut(np.interp(changes, s, fit.places))
        s = _s_of(fit)
        s[[min(max(round(row), 1), len(s) - 2) for row in np.interp(changes, s, np.arange(len(s))).tolist()]] = changes
    cells, middles = _joints_of(fit), _middles_of(fit)
    own, used, corridor = path.segment_at(middles), used[starts.searchsorted(middles)], None
    left = np.maximum((USED_BY_A_LINE if _is_straight(path, s) else _USED_BY_A_PATH) - used, 0.02)
    masks = (np.array([other == pace for other in path.paces])[path.pace_indices[own]] for pace in limits)
    stretches = [one for one in map(Stretch, masks, limits.values()) if one.cells.any()]
    if stretches[0].limits.keeps_jerk:
        corridor = Corridor.of_link(robot, path.table.link, cells, path.deviations.take(own, axis=0) * left[:, None])
    timer, wanted = _Timer(cells, stretches, corridor, tool), path.speeds[own]
    timers, has_speed, dynamics = [timer], bool(wanted.min() < np.inf), stretches[0].limits.dynamics
    if dynamics and dynamics.is_default and not has_speed:
        light = [Stretch(one.cells, one.limits.without_efforts()) for one in stretches]
        timers.insert(0, _Timer(cells, light, corridor, tool))
    for timer in timers:
        found, shortfall = timer.best(wanted, has_speed and _must_reach_speed(path, s))
        if shortfall:
            cell, possible = shortfall
            raise DeadEndError(s[cell], timer.too_fast(wanted, cell, possible), cells.q[cell, 0])
        yield Paced(found.curve, found.times, s, float((used + left * found.strays).max()))


def _s_of(fit: PathCells) -> FloatArray:
    return np.concatenate((fit.coefficients[:, 0, -1], fit.end[-1:]))


def _middles_of(fit: PathCells) -> FloatArray:
    """The `s` in the middle of each cell."""
    (value, slope, bend), half = fit.coefficients[..., -1].T, fit.widths / 2
    return (bend * half + slope) * half + value


def _joints_of(fit: PathCells) -> PathCells:
    return PathCells(np.ascontiguousarray(fit.coefficients[..., :-1]), fit.widths, fit.end[:-1].copy())


def _must_reach_speed(path: CartesianPath, s: FloatArray) -> bool:
    first, last = path.knots.searchsorted(s[[0, -1]])
    travel = np.linalg.norm(path.shifts[first:last], axis=1) @ path.travels[first:last]
    return bool(travel > (_TOO_SHORT * path.deviations[first, 0] if len(path.stops) > 2 else 1e-9))


class _SteadySpeed(ToolSpeed):
    def excess(self, trajectory: Trajectory) -> float:
        """The cells are so short that the rows keep it to `_RIPPLE`. `_Timer` checks a mean."""
        return 1.0


@dataclass(frozen=True, eq=False)
class _Timer:
    """Times the cells for the speeds that are `wanted` of the tool in each: infinite, if there is none to keep."""

    cells: PathCells
    stretches: list[Stretch]
    corridor: Corridor | None
    tool: Points

    def best(self, wanted: FloatArray, must_keep: bool = True) -> tuple[Retimed, tuple[int, float] | None]:
        """The first timing that keeps them; or else the one that falls least short, with its `shortfall`."""
        nearest: tuple[Retimed, tuple[int, float]] | None = None
        for found in self._timings(wanted):
            if found.window and self._overshoots(found, wanted):
                continue
            if not must_keep or not (short := shortfall(found, self.tool, wanted, self.stretches)):
                return found, None
            # Each keeps closer to the path, and accelerates less. Once that costs speed, it goes on doing so.
            if nearest and short[1] < nearest[1][1]:
                break
            nearest = found, short
        if not nearest:
            cause = Cause("deviation", "its accelerations cannot be ramped within so small a deviation; allow more")
            raise DeadEndError(0.0, cause, self.cells.q[0, 0])
        return nearest

    def _overshoots(self, found: Retimed, wanted: FloatArray) -> bool:
        """A mean of the joints' speeds can be too fast for the tool where they change fast, as near a singularity."""
        if wanted.min() == np.inf:
            return False
        t = found.middle_times
        return bool((self.tool.speeds(found.curve.at(t), found.curve.at(t, 1)) > _TOO_FAST * wanted).any())

    def _timings(self, wanted: FloatArray) -> Iterator[Retimed]:
        stretches = [
            Stretch(
                own & (wanted == speed), limits.with_cap(_SteadySpeed(self.tool, speed) if speed < np.inf else None)
            )
            for own, limits in self.stretches
            for speed in sorted(set(wanted[own].tolist()))
        ]
        return retime(self.cells, stretches, corridor=self.corridor)

    def too_fast(self, wanted: FloatArray, cell: int, possible: float) -> Cause:
        """With a speed that the tool keeps all the way."""
        for trial in itertools.count(1):
            possible = float(f"{0.98**trial * possible:.3g}") if possible > _CRAWL and trial < _MAX_TRIALS else 0.0
            if not (
                short := possible and self.best(np.where(wanted < np.inf, np.minimum(wanted, possible), np.inf))[1]
            ):
                break
            possible = short[1]
        message = f"the tool cannot keep {wanted[cell]:g} m/s there within the joints' limits" + (
            " and the caps" * any(limits.caps for _, limits in self.stretches)
        )
        message += (
            f"; it can keep {possible:g} m/s. At a corner, or where it starts to turn, a larger deviation allows more"
            if possible
            else "; it comes to a stop there at any speed"
        )
        (link,) = self.tool.on_links
        return Cause("tool speed", message, link=carrier_of(link), value=float(wanted[cell]), limit=possible)


def shortfall(found: Retimed, tool: Points, wanted: FloatArray, stretches: list[Stretch]) -> tuple[int, float] | None:
    """The cell in which the tool is slowest, and its speed there, if it is too slow anywhere but on its ramps."""
    t = found.middle_times
    velocities, limits = found.curve.at(t, 1), np.empty((len(t), len(found.curve.end)))
    speeds = tool.speeds(found.curve.at(t), velocities)
    for cells, own_limits in stretches:
        limits[cells] = own_limits.velocity
    saturated = (np.abs(velocities) / limits).max(axis=1) > _SATURATED
    changes = np.flatnonzero(wanted[1:] != wanted[:-1]) + 1
    for first, end in itertools.pairwise([0, *changes.tolist(), len(speeds)]):
        if wanted[first] == np.inf:
            continue
        own, kept = speeds[first:end], speeds[first:end] >= KEPT * wanted[first]
        ramps = _ramp(own, kept) | _ramp(own[::-1], kept[::-1])[::-1]
        short = ~kept & (~ramps | saturated[first:end])
        short[own.argmax()] |= not kept.any()
        if short.any():
            cell = int(np.where(short, own, np.inf).argmin())
            return first + cell, float(own[cell])
    return None


def _ramp(speeds: FloatArray, kept: BoolArray) -> BoolArray:
    """The cells before the speed is first reached in which the tool has not slowed down."""
    return ~np.logical_or.accumulate(kept) & (speeds >= 0.99 * np.maximum.accumulate(speeds))
