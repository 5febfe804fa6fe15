"""Stopping on the path, by slowing the clock that a trajectory is played to.

If that clock runs at a rate r, and r changes at u a second, a joint accelerates at q'' r^2 + q' u. The path is cut into
short cells, and each takes the most negative u that bounds on q' and q'' allow. u = 0 is always allowed, since it
accelerates no joint more than the trajectory did. Efforts are linear in r^2 and u too, and limit u in the same way.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robots.errors import ModelError
from robots.model.limits import accelerations_under_torque
from robots.trajectory import polynomials
from robots.trajectory.curve import Curve
from robots.trajectory.efforts import by_loading, peaks_by_loading
from robots.trajectory.proof import Loading, Proof, cut_proof, retimed_proof
from robots.values import FloatArray, IntArray

# Seconds of the original trajectory in one cell at most, and cells whose bounds are worked out together.
_CELL, _BATCH = 0.004, 128
# Into how many parts each cell is split, in the order tried.
_SPLITS = (1, 8, 64, 512)
# A joint that moves one way no faster than this is not slowed that way.
_STILL = 1e-12
# Of more powers than this, those are dropped that add less than this fraction to the acceleration.
_MAX_UNTRIMMED, _NEGLIGIBLE = 5, 1e-12
# Efforts are limited at the ends of cells, with these fractions to spare in turn, until the whole stop is proven.
_RESERVES = (0.003, 0.02, 0.1, 0.5, 2.0)


@dataclass(frozen=True)
class Stop:
    """`along` gives, for each of its `times`, the original time of the same pose, and `rates` that clock's rate."""

    times: FloatArray
    coefficients: FloatArray
    along: FloatArray
    rates: FloatArray
    proof: Proof | None = None

    def time_of(self, original: float) -> float:
        """When the stop reaches the pose that the trajectory had at a time from `along[0]` to `along[-1]`."""
        cell = int(self.along.searchsorted(original, side="right")) - 1
        if cell == len(self.along) - 1:
            return float(self.times[-1])
        # Within a cell, the square of the rate falls evenly with the original time.
        rate = np.interp(original, self.along[cell : cell + 2], self.rates[cell : cell + 2] ** 2) ** 0.5
        return float(self.times[cell] + 2 * (original - self.along[cell]) / (self.rates[cell] + rate))


def braking_stop(curve: Curve, begin: float, limits: FloatArray) -> Stop:
    """With what holds of the curve's proof."""
    loadings = curve.proof.loadings if curve.proof else ()
    if loadings and curve._limits is not None:
        limits = np.where(np.isinf(limits), curve._limits[3], limits)
        limits = accelerations_under_torque(curve._limits[2], limits, loadings[0].dynamics.max_effort[: len(limits)])
    # By default the efforts seldom bind, so a stop is first tried that takes no heed of them.
    for reserve in (None, *_RESERVES) if loadings and loadings[0].dynamics.is_default else _RESERVES:
        stop = _stop_of_low_degree(curve, begin, limits, reserve)
        proof = retimed_proof(cut_proof(curve.proof, begin, float(stop.along[-1])), stop.time_of)
        efforts = peaks_by_loading(proof.loadings, stop.times, stop.coefficients) if proof and loadings else ()
        if all((peaks.bound <= dynamics.limits).all() for dynamics, peaks in efforts):
            return replace(stop, proof=proof)
    return replace(stop, proof=proof and replace(proof, loadings=()))


def _stop_of_low_degree(curve: Curve, begin: float, limits: FloatArray, reserve: float | None) -> Stop:
    """Braking doubles the degree. On short enough cells the highest powers add nothing, and are dropped."""
    for splits in _SPLITS:
        stop = _stop_in_cells(curve, begin, limits, reserve, splits)
        if stop.coefficients.shape[1] <= polynomials.MAX_DEGREE + 1:
            return stop
    raise ModelError(f"the stop would be a polynomial of a degree above {polynomials.MAX_DEGREE}")


def _stop_in_cells(curve: Curve, begin: float, limits: FloatArray, reserve: float | None, splits: int) -> Stop:
    times, coefficients = curve.times, curve.coefficients
    cells: list[FloatArray] = []
    clocks, durations, along, square = [], [], [begin], 1.0
    while square > 0 and (not cells or along[-1] < times[-1]):
        piece, starts, widths = _cells(times, along[-1], splits)
        local = polynomials.shifted(coefficients[piece], starts - times[piece])
        speeds, accelerations = (polynomials.control_points(polynomials.derivative(local, n), widths) for n in (1, 2))
        # Slowing pushes a joint against its motion. An acceleration that is already that way uses up room, and one the
        # other way adds room, though less as the rate falls within the cell.
        fastest = np.concatenate([speeds.max(axis=1), -speeds.min(axis=1)], axis=1)
        used = np.concatenate([-accelerations.min(axis=1), accelerations.max(axis=1)], axis=1)
        moving, cost = fastest > _STILL, fastest.clip(_STILL) - 2 * widths[:, None] * used.clip(max=0)
        room, taken = np.where(moving, np.tile(limits, 2) / cost, np.inf), used / cost
        if curve.proof and curve.proof.loadings and reserve is not None:
            more = _effort_columns(curve.proof.loadings, local, starts, widths, reserve)
            room, taken = np.hstack([room, more[0]]), np.hstack([taken, more[1]])
        for cell, width in enumerate(widths.tolist()):
            slowing = min(max(float((room[cell] - taken[cell] * square).min()), 0.0), 1e9)
            rate, stops = math.sqrt(square), square <= 2 * slowing * width
            width, square = (square / (2 * slowing), 0.0) if stops else (width, square - 2 * slowing * width)
            cells.append(local[cell])
            clocks.append((0.0, rate, -slowing / 2))
            durations.append(2 * width / (rate + math.sqrt(square)))
            along.append(min(starts[cell] + width, times[-1]))
            if stops:
                break
    pieces = polynomials.composed(np.array(cells), np.array(clocks))
    rates = np.array([*(clock[1] for clock in clocks), math.sqrt(square)])
    return Stop(np.append(0.0, np.cumsum(durations)), _trimmed(pieces, np.array(durations)), np.array(along), rates)


def _effort_columns(
    loadings: Sequence[Loading], cells: FloatArray, starts: FloatArray, widths: FloatArray, reserve: float
) -> tuple[FloatArray, FloatArray]:
    """For each cell, and each end, joint and direction: -u is at most the first, less the second times r^2."""
    orders = (polynomials.derivative(cells, order) for order in range(3))
    states = np.array([[rates[:, 0], polynomials.evaluate(rates, widths)] for rates in orders]).swapaxes(1, 2)
    terms = np.empty((*states.shape[:-1], len(loadings[0].dynamics.max_effort)))
    limits = np.empty_like(terms[0])
    for dynamics, own in by_loading(loadings, starts + widths / 2):
        terms[:, own], limits[own] = dynamics.path_terms(*states[:, own]), dynamics.limits * (1 - reserve)
    a, b, c = np.concatenate([terms, -terms], axis=-1)
    cost = -a - 2 * widths[:, None, None] * b * [[0], [1]]
    binds, cost = (cost > _STILL) & np.tile(np.isfinite(limits), 2), cost.clip(_STILL)
    room = np.where(binds, (np.tile(limits, 2) - c) / cost, np.inf)
    return room.reshape(len(cells), -1), (b / cost).reshape(len(cells), -1)


def _trimmed(pieces: FloatArray, durations: FloatArray) -> FloatArray:
    kept = pieces.shape[1]
    if kept > _MAX_UNTRIMMED:
        sizes = np.abs(polynomials.stretched(polynomials.derivative(pieces, 2), durations)).max(axis=(0, 2))
        kept = max(int(np.flatnonzero(sizes > _NEGLIGIBLE * sizes.max()).max(initial=0)) + 3, 3)
    return pieces[:, :kept]


def _cells(times: FloatArray, begin: float, splits: int) -> tuple[IntArray, FloatArray, FloatArray]:
    """The next cells, each within one piece: that piece, and the cell's start and width."""
    end = min(begin + _BATCH * _CELL / splits, times[-1])
    first, last = np.searchsorted(times, [begin, end], side="right")
    edges = np.union1d(np.linspace(begin, end, max(_BATCH // splits, 1) + 1), times[first:last])
    # A piece may be shorter than any cell, as those of an earlier stop are, so pieces are split too.
    edges = np.unique(np.interp(np.arange((len(edges) - 1) * splits + 1) / splits, np.arange(len(edges)), edges))
    edges = edges if len(edges) > 1 else np.repeat(edges, 2)
    piece = np.minimum(np.searchsorted(times, edges[:-1], side="right") - 1, len(times) - 2)
    return piece, edges[:-1], np.diff(edges)
