"""Stopping on the path, by slowing the clock that a trajectory is played to.

If that clock runs at a rate r, and r changes at u a second, a joint accelerates at q'' r^2 + q' u. The path is cut into
short cells, and each takes the most negative u that bounds on q' and q'' allow. u = 0 is always allowed, since it
accelerates no joint more than the trajectory did.
"""

import math
from dataclasses import dataclass

import numpy as np

from robots.errors import ModelError
from robots.trajectory import polynomials
from robots.values import FloatArray, IntArray

# Seconds of the original trajectory in one cell at most, and cells whose bounds are worked out together.
_CELL, _BATCH = 0.004, 128
# Into how many parts each cell is split, in the order tried.
_SPLITS = (1, 8, 64, 512)
# A joint that moves one way no faster than this is not slowed that way.
_STILL = 1e-12
# Of more powers than this, those are dropped that add less than this fraction to the acceleration.
_MAX_UNTRIMMED, _NEGLIGIBLE = 5, 1e-12


@dataclass(frozen=True)
class Stop:
    """`along` gives, for each of its `times`, the original time of the same pose, and `rates` that clock's rate."""

    times: FloatArray
    coefficients: FloatArray
    along: FloatArray
    rates: FloatArray

    def time_of(self, original: float) -> float:
        """When the stop reaches the pose that the trajectory had at a time from `along[0]` to `along[-1]`."""
        cell = int(self.along.searchsorted(original, side="right")) - 1
        if cell == len(self.along) - 1:
            return float(self.times[-1])
        # Within a cell, the square of the rate falls evenly with the original time.
        rate = np.interp(original, self.along[cell : cell + 2], self.rates[cell : cell + 2] ** 2) ** 0.5
        return float(self.times[cell] + 2 * (original - self.along[cell]) / (self.rates[cell] + rate))


def braking_stop(times: FloatArray, coefficients: FloatArray, begin: float, limits: FloatArray) -> Stop:
    """Braking doubles the degree. On short enough cells the highest powers add nothing, and are dropped."""
    for splits in _SPLITS:
        stop = _stop_in_cells(times, coefficients, begin, limits, splits)
        if stop.coefficients.shape[1] <= polynomials.MAX_DEGREE + 1:
            return stop
    raise ModelError(f"the stop would be a polynomial of a degree above {polynomials.MAX_DEGREE}")


def _stop_in_cells(times: FloatArray, coefficients: FloatArray, begin: float, limits: FloatArray, splits: int) -> Stop:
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
