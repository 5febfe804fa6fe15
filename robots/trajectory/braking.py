"""Stopping on the path and setting off along it again, by changing the rate of a trajectory's clock.

If that clock runs at a rate r, and r changes at u a second, a joint accelerates at q'' r^2 + q' u. The path is cut into
short cells, and each takes the greatest change that bounds on q' and q'' allow. u = 0 is always allowed, since it
accelerates no joint more than the trajectory did. Efforts are linear in r^2 and u too, and limit u in the same way.
Jerk is not, so for a trajectory that limits it, smooth clocks are tried in turn until one passes.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robots.errors import ModelError
from robots.model.limits import RATES, accelerations_under_torque
from robots.trajectory import polynomials
from robots.trajectory.curve import Curve
from robots.trajectory.efforts import by_loading, extremes_of, peaks_by_loading
from robots.trajectory.proof import Loading, Proof, cut_proof, retimed_proof
from robots.trajectory.rates import RATE_TOLERANCE
from robots.trajectory.smooth_clock import MIN_CHANGE, Room, smooth_clock
from robots.values import FloatArray, IntArray

# Seconds of the original trajectory in one cell at most, and cells whose bounds are worked out together.
_CELL, _BATCH = 0.004, 128
# Into how many parts each cell is split, in the order tried.
_SPLITS = (1, 8, 64, 512)
# A joint that moves one way no faster than this is not slowed that way.
_STILL = 1e-12
# The rate changes by no more than this a second.
_MAX_CHANGE = 1e9
# Of more powers than this, those are dropped that add less than this fraction to the acceleration.
_MAX_UNTRIMMED, _NEGLIGIBLE = 5, 1e-12
# Efforts are limited at the ends of cells, with these fractions to spare in turn, until the whole ramp is proven.
_RESERVES = (0.003, 0.02, 0.1, 0.5, 2.0)
# Smooth clocks, in the order tried. Their window and delay are in units of the time in which the jerk limit lets a
# joint's acceleration reach its own. Then come the share of the room that they use, and the rate that they end at.
# The order gave the shortest stops from 300 random instants of jerk-limited plans for the UR5e and the SO-101.
_SMOOTH_STOPS = (
    (1.1, 0, 0.98, 0.0),
    (2.0, 0, 0.98, 0.0),
    (1.1, 1, 0.8, 0.0),
    (1.1, 2, 0.98, 0.0),
    (1.1, 3, 0.98, 0.0),
    (2.0, 2, 0.98, 0.0),
    (3.0, 1, 0.9, 0.0),
    (4.0, 2, 0.7, 0.0),
    (4.0, 4, 0.5, 0.0),
    # For a curve that is itself at its limit on jerk, as just after it has set off again.
    (1.1, 0, 0.4, 0.0),
    (2.0, 6, 0.98, 0.0),
    (4.0, 0, 0.4, 0.0),
    (1.1, 6, 0.4, 0.0),
    (8.0, 8, 0.2, 0.0),
)
_SMOOTH_STARTS = (
    (2.0, 0, 0.98, 1.0),
    (3.0, 0, 0.9, 1.0),
    (4.0, 0, 0.7, 1.0),
    (4.0, 0, 0.4, 1.0),
    (8.0, 0, 0.2, 1.0),
    (4.0, 0, 0.5, 0.9),
    (8.0, 0, 0.3, 0.7),
)
_SHORTEST_JERK_TIME = 0.004
# Less speed and acceleration than this is rest.
_REST = 1e-8
_BRAKING, _RESUMING = -1, 1


class Pace(NamedTuple):
    """A clock's rate, and by how much that changes in a second."""

    rate: float
    change: float = 0.0


_AT_REST, _AT_SPEED = Pace(0.0), Pace(1.0)


@dataclass(frozen=True)
class Ramp:
    """`along` gives, for each of its `times`, the original time of the same pose, and `rates` that clock's rate."""

    times: FloatArray
    coefficients: FloatArray
    along: FloatArray
    rates: FloatArray
    limited: tuple[str, ...]
    proof: Proof | None = None

    def time_of(self, original: float) -> float:
        """When the ramp reaches the pose that the trajectory had at a time from `along[0]` to `along[-1]`."""
        cell = int(self.along.searchsorted(original, side="right")) - 1
        if cell == len(self.along) - 1:
            return float(self.times[-1])
        if original == self.along[cell]:
            return float(self.times[cell])
        # Within a cell, the square of the rate changes evenly with the original time.
        rate = np.interp(original, self.along[cell : cell + 2], self.rates[cell : cell + 2] ** 2) ** 0.5
        time = self.times[cell] + 2 * (original - self.along[cell]) / max(self.rates[cell] + rate, _STILL)
        return float(min(time, self.times[cell + 1]))


def braking_stop(curve: Curve, begin: float, limits: FloatArray) -> Ramp:
    """From the curve's own speed at time `begin` to rest, with what holds of its proof."""
    return _ramp(curve, begin, limits, _BRAKING, _AT_SPEED)


def resuming_ramp(curve: Curve, begin: float, limits: FloatArray, pace: Pace = _AT_REST) -> Ramp:
    """From the pose of time `begin` until it has the curve's own speed, with what holds of its proof."""
    return _ramp(curve, begin, limits, _RESUMING, pace)


def _ramp(curve: Curve, begin: float, limits: FloatArray, sense: int, pace: Pace) -> Ramp:
    loadings = curve.proof.loadings if curve.proof else ()
    if loadings and curve._limits is not None:
        limits = np.where(np.isinf(limits), curve._limits[3], limits)
        limits = accelerations_under_torque(curve._limits[2], limits, loadings[0].dynamics.max_effort[: len(limits)])
    for ramp in _candidates(curve, begin, limits, sense, pace):
        proof = retimed_proof(cut_proof(curve.proof, begin, float(ramp.along[-1])), ramp.time_of)
        efforts = peaks_by_loading(proof.loadings, ramp.times, ramp.coefficients) if proof and loadings else ()
        if all((peaks.bound <= dynamics.limits).all() for dynamics, peaks in efforts):
            return replace(ramp, proof=proof)
    return replace(ramp, proof=proof and replace(proof, loadings=()))


def _candidates(curve: Curve, begin: float, limits: FloatArray, sense: int, pace: Pace) -> Iterator[Ramp]:
    """Each is within the limits on rates. The later ones leave more of the efforts to spare."""
    loadings = curve.proof.loadings if curve.proof else ()
    # By default the efforts seldom bind, so a ramp is first tried that takes no heed of them.
    reserves = (None, *_RESERVES) if loadings and loadings[0].dynamics.is_default else _RESERVES
    if curve.limited == RATES and curve._limits is not None and np.isfinite(curve._limits[4]).any():
        yield from _smooth_ramps(curve, begin, limits, curve._limits[4], sense, pace, reserves)
    for reserve in reserves:
        yield _ramp_of_low_degree(_Bounds(curve, limits, reserve, sense), begin, pace.rate)


@dataclass(frozen=True)
class _Bounds:
    """On how fast the rate may rise, if `sense` is 1, or fall, if it is -1."""

    curve: Curve
    limits: FloatArray
    reserve: float | None
    sense: int
    share: float = 1.0

    def room(self, begin: float, end: float) -> Room:
        return self.cells(begin, end, 1)[2]

    def cells(self, begin: float, end: float, splits: int) -> tuple[FloatArray, FloatArray, Room]:
        """The curve's polynomial in each cell, the cell's width, and the room there."""
        curve = self.curve
        piece, starts, widths = _cells(curve.times, begin, end, splits)
        local = polynomials.shifted(curve.coefficients[piece], starts - curve.times[piece])
        speeds, accelerations = (polynomials.control_points(polynomials.derivative(local, n), widths) for n in (1, 2))
        # Slowing pushes a joint against its motion, and speeding up with it. An acceleration that is already that way
        # uses up room, and one the other way adds room. Both change with the rate within the cell.
        pushes = self.sense * accelerations
        fastest = np.concatenate([speeds.max(axis=1), -speeds.min(axis=1)], axis=1)
        used = np.concatenate([pushes.max(axis=1), -pushes.min(axis=1)], axis=1)
        moving, cost = fastest > _STILL, fastest.clip(_STILL) + 2 * widths[:, None] * (self.sense * used).clip(0)
        free, taken = np.where(moving, np.tile(self.limits, 2) / cost, np.inf), used / cost
        if curve.proof and curve.proof.loadings and self.reserve is not None:
            for loadings in extremes_of(curve.proof.loadings):
                more = _effort_columns(loadings, local, starts, widths, self.reserve, self.sense)
                free, taken = np.hstack([free, more[0]]), np.hstack([taken, more[1]])
        return local, widths, Room(starts, self.share * free, self.share * taken)


def _ramp_of_low_degree(bounds: _Bounds, begin: float, rate: float) -> Ramp:
    """A ramp doubles the degree. On short enough cells the highest powers add nothing, and are dropped."""
    for splits in _SPLITS:
        ramp = _ramp_in_cells(bounds, begin, rate, splits)
        if ramp.coefficients.shape[1] <= polynomials.MAX_DEGREE + 1:
            return ramp
    raise ModelError(f"the change of speed would be a polynomial of a degree above {polynomials.MAX_DEGREE}")


def _ramp_in_cells(bounds: _Bounds, begin: float, rate: float, splits: int) -> Ramp:
    curve, sense = bounds.curve, bounds.sense
    cells: list[FloatArray] = []
    square, goal = rate**2, float(sense == _RESUMING)
    clocks, durations, along = [], [], [begin]
    while square != goal and (not cells or along[-1] < curve.duration):
        local, widths, room = bounds.cells(along[-1], min(along[-1] + _BATCH * _CELL / splits, curve.duration), splits)
        for cell, width in enumerate(widths.tolist()):
            most = float((room.free[cell] - room.taken[cell] * square).min())
            change = min(max(most, 0.0 if square else MIN_CHANGE), _MAX_CHANGE)
            rate, left = math.sqrt(square), abs(goal - square)
            ends = left <= 2 * change * width
            width, square = (left / (2 * change), goal) if ends else (width, square + 2 * sense * change * width)
            cells.append(local[cell])
            clocks.append((0.0, rate, sense * change / 2))
            durations.append(2 * width / (rate + math.sqrt(square)))
            along.append(min(room.starts[cell] + width, curve.duration))
            if ends:
                break
    pieces = _trimmed(polynomials.composed(np.array(cells), np.array(clocks)), np.array(durations))
    rates = np.array([*(clock[1] for clock in clocks), math.sqrt(square)])
    return Ramp(np.append(0.0, np.cumsum(durations)), pieces, np.array(along), rates, curve.limited[:2])


def _smooth_ramps(
    curve: Curve,
    begin: float,
    limits: FloatArray,
    jerks: FloatArray,
    sense: int,
    pace: Pace,
    reserves: Sequence[float | None],
) -> Iterator[Ramp]:
    """Those that keep the limits on jerk. None goes past the curve's next rest, where the rate may jump."""
    first = int(curve.times[1:-1].searchsorted(begin, side="right"))
    resting = np.abs(curve.coefficients[first + 1 :, 1:3]).max(axis=(1, 2), initial=0.0) <= _REST
    last = first + 1 + int(np.append(resting, True).argmax())
    own, end = curve.coefficients[first:last], curve.times[last]
    moving = own[:, 1:].any(axis=(0, 1))
    if not moving.any() or np.abs([curve.at(begin, 1), curve.at(begin, 2)]).max() <= _REST:
        yield Ramp(np.zeros(2), curve.at(begin)[None, None], np.full(2, begin), np.zeros(2), RATES)
        return
    # The proof's own instants are knots too, so that they stay exact.
    instants = (
        [t for exemption in curve.proof.exemptions for t in (exemption.start, exemption.end)] if curve.proof else []
    )
    breaks = np.unique(np.clip([begin, *curve.times[first + 1 : last + 1], *instants], begin, end))
    unit = float((limits / jerks)[moving & np.isfinite(limits)].max(initial=_SHORTEST_JERK_TIME))
    spares = list(reserves)
    for window, delay, share, last_rate in _SMOOTH_STOPS if sense == _BRAKING else _SMOOTH_STARTS:
        # Such a rate lasts until the next rest, and a seam must have its own speed.
        if 0 < last_rate < 1 and any(own.tool_speed and begin < own.end and own.start < end for own in curve.segments):
            break
        # Easing off a stop must not take the clock backwards.
        while spares and pace.rate + pace.change * window * unit / 2 >= 0:
            room = _Bounds(curve, limits, spares[0], sense, share).room
            times, clocks = smooth_clock(room, breaks, (pace.rate, last_rate), window * unit, delay * unit, pace.change)
            ramp = _played_to(curve, times, clocks, end)
            if 0 < last_rate < 1 and ramp.along[-1] < end:
                ramp = _held_at(
                    curve, times, clocks, np.append(ramp.along[-1], breaks[breaks > ramp.along[-1]]), last_rate
                )
            if ramp.coefficients.shape[1] > polynomials.MAX_DEGREE + 1 or not _is_within(ramp, curve, limits, jerks):
                break
            yield ramp
            # The caller has found its efforts too high.
            spares.pop(0)
        if sense == _BRAKING and end - ramp.along[-1] <= unit:
            # The curve itself comes to rest about as soon.
            yield _held_at(curve, np.zeros(1), np.empty((0, 4)), breaks, 1.0)


def _held_at(curve: Curve, times: FloatArray, clocks: FloatArray, along: FloatArray, rate: float) -> Ramp:
    """The clock, and then a steady rate through the curve's times `along`."""
    steady = along[:-1, None] * [1, 0, 0, 0] + [0, rate, 0, 0]
    times = np.append(times, times[-1] + (along[1:] - along[0]) / rate)
    return _played_to(curve, times, np.vstack([clocks, steady]), along[-1])


def _played_to(curve: Curve, times: FloatArray, clocks: FloatArray, end: float) -> Ramp:
    """Each piece of the clock stays within one of the curve."""
    spans, clock = np.diff(times), clocks[..., None]
    final, rate = (polynomials.evaluate(polynomials.derivative(clock[-1:], n), spans[-1:])[0, 0] for n in (0, 1))
    along = np.maximum.accumulate(np.append(clocks[:, 0], end if final > end - _STILL else final)).clip(max=end)
    piece = curve.times[1:-1].searchsorted((along[:-1] + along[1:]) / 2, side="left")
    local = polynomials.shifted(curve.coefficients[piece], along[:-1] - curve.times[piece])
    pieces = _trimmed(polynomials.composed(local, clocks * (np.arange(clocks.shape[1]) > 0)), spans)
    return Ramp(times, pieces, along, np.append(clocks[:, 1], rate).clip(0), RATES)


def _is_within(ramp: Ramp, curve: Curve, accelerations: FloatArray, jerks: FloatArray) -> bool:
    """It may accelerate as hard as the curve does, where that is over the limits that it was given."""
    spans, slack = np.diff(ramp.times), 1 + RATE_TOLERANCE / 4
    if not polynomials.stays_within(ramp.coefficients, spans, 3, jerks * slack):
        return False
    if polynomials.stays_within(ramp.coefficients, spans, 2, accelerations * slack):
        return True
    first, last = curve.times[1:-1].searchsorted(ramp.along[[0, -1]], side="right")
    own = polynomials.peaks(curve.coefficients[first : last + 1], np.diff(curve.times[first : last + 2]), 2)
    return polynomials.stays_within(ramp.coefficients, spans, 2, np.maximum(accelerations, own.max(axis=0)) * slack)


def _effort_columns(
    loadings: Sequence[Loading], cells: FloatArray, starts: FloatArray, widths: FloatArray, reserve: float, sense: int
) -> tuple[FloatArray, FloatArray]:
    """For each cell, and each end, joint and direction: |u| is at most the first, less the second times r^2."""
    orders = (polynomials.derivative(cells, order) for order in range(3))
    states = np.array([[rates[:, 0], polynomials.evaluate(rates, widths)] for rates in orders]).swapaxes(1, 2)
    terms = np.empty((*states.shape[:-1], len(loadings[0].dynamics.max_effort)))
    limits = np.empty_like(terms[0])
    for dynamics, own in by_loading(loadings, starts + widths / 2):
        terms[:, own], limits[own] = dynamics.path_terms(*states[:, own]), dynamics.limits * (1 - reserve)
    a, b, c = np.concatenate([terms, -terms], axis=-1)
    cost = sense * (a + 2 * widths[:, None, None] * b * [[0], [1]])
    binds, cost = (cost > _STILL) & np.tile(np.isfinite(limits), 2), cost.clip(_STILL)
    room = np.where(binds, (np.tile(limits, 2) - c) / cost, np.inf)
    return room.reshape(len(cells), -1), (b / cost).reshape(len(cells), -1)


def _trimmed(pieces: FloatArray, durations: FloatArray) -> FloatArray:
    kept = pieces.shape[1]
    if kept > _MAX_UNTRIMMED:
        sizes = np.abs(polynomials.stretched(polynomials.derivative(pieces, 2), durations)).max(axis=(0, 2))
        kept = max(int(np.flatnonzero(sizes > _NEGLIGIBLE * sizes.max()).max(initial=0)) + 3, 3)
    return pieces[:, :kept]


def _cells(times: FloatArray, begin: float, end: float, splits: int) -> tuple[IntArray, FloatArray, FloatArray]:
    """Cells that each lie within one piece: that piece, and the cell's start and width."""
    first, last = np.searchsorted(times, [begin, end], side="right")
    edges = np.union1d(
        np.linspace(begin, end, max(_BATCH // splits, round((end - begin) / _CELL), 1) + 1), times[first:last]
    )
    # A piece may be shorter than any cell, as those of an earlier stop are, so pieces are split too.
    edges = np.unique(np.interp(np.arange((len(edges) - 1) * splits + 1) / splits, np.arange(len(edges)), edges))
    edges = edges if len(edges) > 1 else np.repeat(edges, 2)
    piece = np.minimum(np.searchsorted(times, edges[:-1], side="right") - 1, len(times) - 2)
    return piece, edges[:-1], np.diff(edges)
