"""How far a running mean may stray from its path, and how much of that it uses."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from planners.timing.cells import PathCells
from planners.timing.topp_ra import Timing
from robots._jit.compiler import inline, kernel
from robots._jit.piecewise import derivatives, interval_after
from robots.model.kinematics import Tracked
from robots.model.robot import Robot, kinematics_of
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray, IntArray


class Corridor(NamedTuple):
    """In each cell, a mean may stray across the path by a vector e with |J e / w| <= 1.

    The `jacobians` J are shaped (cell, axis, joint); one may stand for all the cells. The `widths` w are shaped
    (cell, axis), and may be infinite.
    """

    jacobians: FloatArray
    widths: FloatArray

    @classmethod
    def of_link(cls, robot: Robot, link: Tracked, cells: PathCells, widths: FloatArray) -> Corridor:
        """`widths` has metres and radians for each cell."""
        return cls(kinematics_of(robot).jacobian(cells.middles, link), widths.repeat(3, axis=1))

    def used(self, cells: PathCells, middles: FloatArray, mean: Trajectory, times: FloatArray) -> FloatArray:
        """The fraction of it by which a mean, at these times, misses the middle of each cell."""
        return self._across(cells, self.widths, poses_at(mean, times) - middles)

    def bends(self, timing: Timing, reach: float) -> FloatArray:
        """The same for the path's curvature. A cell within so many seconds of a narrow one counts half as much."""
        cells, times = timing.cells, timing.times
        widths = np.minimum(self.widths, -2 * nearby(-self.widths, times, reach))
        bends = self._across(cells, widths, 2 * cells.coefficients[:, 2])
        # A speed that followed each ripple in the curvature would chatter, so that is averaged too.
        _average_nearby(bends, cells.widths, times, reach, np.empty((2, len(times))))
        return bends

    def _across(self, cells: PathCells, widths: FloatArray, shifts: FloatArray) -> FloatArray:
        used = np.empty(len(shifts))
        _measure_across(self.jacobians, widths, cells.coefficients, cells.widths, shifts, used)
        return used


def nearby(values: FloatArray, times: FloatArray, reach: float) -> FloatArray:
    """For each cell, the greatest values of those within so many seconds of it."""
    rows = values.reshape(len(values), -1)
    greatest = np.empty_like(rows)
    _greatest_nearby(rows, times, reach, np.empty(len(rows), np.int64), greatest)
    return greatest.reshape(values.shape)


def poses_at(curve: Trajectory, times: FloatArray) -> FloatArray:
    """As `curve.at`, and much quicker, for a row of times that are within the curve."""
    poses = np.empty((len(times), len(curve.end)))
    _poses_at(curve.times, curve.coefficients, times, poses)
    return poses


@kernel
def _poses_at(times: FloatArray, pieces: FloatArray, instants: FloatArray, poses: FloatArray) -> None:
    piece = 0
    for row in range(len(poses)):
        piece = interval_after(times, instants[row], piece + 1)
        for joint in range(poses.shape[1]):
            poses[row, joint] = derivatives(pieces, piece, joint, instants[row] - times[piece], False)[0]


@kernel
def _measure_across(
    jacobians: FloatArray,
    widths: FloatArray,
    cells: FloatArray,
    spans: FloatArray,
    shifts: FloatArray,
    used: FloatArray,
) -> None:
    """For each cell, the length of the part of J shift / w that is square to the path in its middle."""
    for cell in range(len(used)):
        own, tangents, products, squares = min(cell, len(jacobians) - 1), 0.0, 0.0, 0.0
        for axis in range(widths.shape[1]):
            along = shift = 0.0
            for joint in range(shifts.shape[1]):
                along += jacobians[own, axis, joint] * (cells[cell, 1, joint] + cells[cell, 2, joint] * spans[cell])
                shift += jacobians[own, axis, joint] * shifts[cell, joint]
            along, shift = along / widths[cell, axis], shift / widths[cell, axis]
            tangents, products, squares = tangents + along * along, products + along * shift, squares + shift * shift
        # Rounding in the difference must not make it seem less.
        used[cell] = math.sqrt(max(squares * (1 + 1e-14) - products * (products / max(tangents, 1e-300)), 0.0))


@kernel
def _greatest_nearby(values: FloatArray, times: FloatArray, reach: float, queue: IntArray, out: FloatArray) -> None:
    """The `queue` holds the cells in reach that no later one outdoes, so the greatest is at its head."""
    for column in range(values.shape[1]):
        head = tail = entering = 0
        for cell in range(len(values)):
            while entering < len(values) and times[entering] <= times[cell + 1] + reach:
                while tail > head and values[queue[tail - 1], column] <= values[entering, column]:
                    tail -= 1
                queue[tail], tail, entering = entering, tail + 1, entering + 1
            while times[queue[head] + 1] < times[cell] - reach:
                head += 1
            out[cell, column] = values[queue[head], column]


@kernel
def _average_nearby(values: FloatArray, weights: FloatArray, times: FloatArray, reach: float, sums: FloatArray) -> None:
    """Replace each cell's value by the weighted mean of those within so many seconds of its middle."""
    sums[0, 0] = sums[1, 0] = 0.0
    for cell in range(len(values)):
        sums[0, cell + 1] = sums[0, cell] + values[cell] * weights[cell]
        sums[1, cell + 1] = sums[1, cell] + weights[cell]
    behind = ahead = 0
    for cell in range(len(values)):
        middle = (times[cell] + times[cell + 1]) / 2
        behind, total_before, weight_before = _sums_at(times, sums, middle - reach, behind)
        ahead, total, weight = _sums_at(times, sums, middle + reach, ahead)
        values[cell] = (total - total_before) / (weight - weight_before)


@inline
def _sums_at(times: FloatArray, sums: FloatArray, t: float, guess: int) -> tuple[int, float, float]:
    at = interval_after(times, t, guess)
    part = min(max((t - times[at]) / max(times[at + 1] - times[at], 1e-300), 0.0), 1.0)
    return (
        at,
        sums[0, at] + part * (sums[0, at + 1] - sums[0, at]),
        sums[1, at] + part * (sums[1, at + 1] - sums[1, at]),
    )
