"""TOPP-RA: time-optimal path parameterisation by reachability analysis (Pham and Pham, 2018).

The path is a row of parabolic cells. x is the square of the speed along it, and u the acceleration along it, which is
constant in a cell. So u = (x at the exit - x at the entry) / (2 * width), and each row of a constraint is linear in the
two values of x.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from planners.timing.cells import PathCells
from planners.timing.constraints import Rows
from robots._jit.compiler import inline, kernel
from robots.trajectory import polynomials
from robots.trajectory.trajectory import Trajectory, from_pieces
from robots.values import FloatArray, cached_property

# Stands for no bound on x.
_MAX_X = 1e18
# Keeps x on the allowed side of rounding. Where a row hardly depends on the exit, the other side would force a stop.
_JUST_UNDER = 1 - 1e-15


@dataclass(frozen=True, eq=False)
class Timing:
    cells: PathCells
    # ds/dt at each end of a cell.
    speeds: FloatArray

    @cached_property
    def times(self) -> FloatArray:
        return np.append(0.0, (2 * self.cells.widths / (self.speeds[1:] + self.speeds[:-1])).cumsum())

    def time_at(self, places: FloatArray) -> FloatArray:
        """A place is the number of a cell, plus a fraction of it."""
        cell = np.minimum(places.astype(int), len(self.speeds) - 2)
        entry, exit, fraction = self.speeds[cell], self.speeds[cell + 1], places - cell
        speed = np.sqrt(entry**2 * (1 - fraction) + exit**2 * fraction)
        return self.times[cell] + 2 * fraction * self.cells.widths[cell] / np.maximum(entry + speed, 1e-300)

    def trajectory(self, joint_names: Sequence[str]) -> Trajectory:
        cells, speeds = self.cells, self.speeds
        s_of_t = np.column_stack([np.zeros(len(cells.widths)), speeds[:-1], np.diff(speeds**2) / (4 * cells.widths)])
        return from_pieces(joint_names, self.times, polynomials.composed(cells.coefficients, s_of_t), cells.end)


def fastest_timing(cells: PathCells, rows: Rows, first: float, last: float) -> Timing | None:
    """With ds/dt up to `first` and `last` at the ends. None if it would stand still for a whole cell."""
    x = np.zeros(len(cells.widths) + 1)
    x[0], x[-1] = first**2, last**2
    _parameterise(*rows, cells.widths, x)
    speeds = np.sqrt(x)
    return Timing(cells, speeds) if (speeds[1:] + speeds[:-1]).all() else None


@inline
def _exit_range(
    a: FloatArray, b: FloatArray, c: FloatArray, width: float, entry: float, highest: float
) -> tuple[float, float, float, float]:
    """For one cell's rows and x at its entry: the least and greatest x at its exit, each with its slope by `entry`."""
    lowest, lowest_slope, highest_slope, per_width = 0.0, 0.0, 0.0, 0.5 / width
    for end in range(2):
        for row in range(a.shape[1]):
            weight = a[end, row] * per_width
            of_entry, of_exit = (0.0 if end else b[end, row]) - weight, (b[end, row] if end else 0.0) + weight
            room = -c[end, row] - of_entry * entry
            if of_exit > 0 and room < highest * of_exit:
                highest, highest_slope = room / of_exit, -of_entry / of_exit
            elif of_exit < 0 and room < lowest * of_exit:
                lowest, lowest_slope = room / of_exit, -of_entry / of_exit
    return lowest, lowest_slope, highest, highest_slope


@inline
def _greatest_entry(a: FloatArray, b: FloatArray, c: FloatArray, width: float, exit_limit: float) -> float:
    """The greatest x at a cell's entry from which some x up to `exit_limit` can be reached.

    The width of the exit's range is concave and piecewise linear in the entry, so Newton's method finds its root.
    """
    entry = _MAX_X
    for end in range(2):
        for row in range(a.shape[1]):
            weight = a[end, row] * (0.5 / width)
            of_entry, of_exit = (0.0 if end else b[end, row]) - weight, (b[end, row] if end else 0.0) + weight
            if of_entry > 0:
                entry = min(entry, _JUST_UNDER * (-c[end, row] - min(of_exit, 0.0) * exit_limit) / of_entry)
    for _ in range(2 * a.shape[1]):
        lowest, lowest_slope, highest, highest_slope = _exit_range(a, b, c, width, entry, exit_limit)
        if not (lowest > highest and lowest_slope > highest_slope):
            break
        entry = _JUST_UNDER * max(entry - (lowest - highest) / (lowest_slope - highest_slope), 0.0)
    return entry


@kernel
def _parameterise(a: FloatArray, b: FloatArray, c: FloatArray, widths: FloatArray, x: FloatArray) -> None:
    """Going backwards, find the greatest x from which the arm can still stop. Then go forwards as fast as allowed."""
    first = x[0]
    for cell in range(len(widths) - 1, -1, -1):
        x[cell] = _greatest_entry(a[cell], b[cell], c[cell], widths[cell], x[cell + 1])
    x[0] = min(first, x[0])
    for cell in range(len(widths)):
        highest = _exit_range(a[cell], b[cell], c[cell], widths[cell], x[cell], x[cell + 1])[2]
        x[cell + 1] = max(highest, 0.0)
