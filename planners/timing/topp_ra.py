"""TOPP-RA: time-optimal path parameterisation by reachability analysis (Pham and Pham, 2018).

The path is a row of parabolic cells. x is the square of the speed along it, and u the acceleration along it, which is
constant in a cell. So u = (x at the exit - x at the entry) / (2 * width), and each row of a constraint is linear in the
two values of x.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from planners.timing.cells import PathCells
from planners.timing.constraints import Rows
from robots._jit.compiler import inline, internal, kernel
from robots.trajectory.trajectory import Trajectory, from_pieces
from robots.values import FloatArray

# Where dq is zero the arm is at rest at any pace along the path. The other limits then set it.
_ANY_PACE = 1e3
# Stands for no bound on x.
_MAX_X = 1e18
# Keeps x on the allowed side of rounding. Where a row hardly depends on the exit, the other side would force a stop.
_JUST_UNDER = 1 - 1e-15
# An inequality in a cell: the factors of x at its entry and at its exit, whose sum may be at most the room.
_ENTRY, _EXIT, _ROOM = range(3)


class Bounds(NamedTuple):
    """For each cell: each joint's greatest speed and acceleration; one over the greatest ds/dt; and all other rows."""

    velocity: FloatArray
    acceleration: FloatArray
    slowness: FloatArray
    rows: Rows


class Timing(NamedTuple):
    cells: PathCells
    # ds/dt and the time at each end of a cell.
    speeds: FloatArray
    times: FloatArray

    def trajectory(self, joint_names: Sequence[str]) -> Trajectory:
        cells = self.cells
        quartics = np.empty((len(cells.widths), 5, len(cells.end)))
        _compose(cells.coefficients, cells.widths, self.speeds, quartics)
        return from_pieces(joint_names, self.times.copy(), quartics, cells.end)


def fastest_timing(cells: PathCells, bounds: Bounds, is_moving: bool) -> Timing | None:
    """To rest, from rest or from a ds/dt of 1. None if that is too fast, or it would stand still for a whole cell."""
    count, joints = len(cells.widths), len(cells.end)
    velocity, acceleration, slowness, rows = bounds
    if {velocity.shape, acceleration.shape} != {(count, joints)} or {part.shape[:2] for part in rows} != {(count, 2)}:
        raise ValueError("these bounds do not go with the cells")
    speeds, times, table = np.empty(count + 1), np.empty(count + 1), np.empty((4 * joints + 2 * rows.a.shape[2] + 2, 3))
    limits = velocity, acceleration, slowness, *rows
    is_timed = _parameterise(cells.coefficients, cells.widths, *limits, is_moving, table, speeds, times)
    return Timing(cells, speeds, times) if is_timed else None


@inline
def _add_row(table: FloatArray, count: int, end: int, weight: float, b: float, room: float, is_given: bool) -> int:
    """a u + b x <= room at one end of the cell, where the `weight` is a over twice its width.

    If the speed there `is_given`, whether that is within a cap is judged on the result.
    """
    if is_given and not (end or weight):
        room = max(room, b * (1 + 1e-9))
    table[count, _ENTRY], table[count, _EXIT] = (-weight, b + weight) if end else (b - weight, weight)
    table[count, _ROOM] = room
    return count + (weight != 0 or b != 0)


@inline
def _exit_range(table: FloatArray, count: int, entry: float, highest: float) -> tuple[float, float, float, float]:
    """For one cell's rows and x at its entry: the least and greatest x at its exit, each with its slope by `entry`."""
    lowest, lowest_slope, highest_slope = 0.0, 0.0, 0.0
    for row in range(count):
        of_entry, of_exit = table[row, _ENTRY], table[row, _EXIT]
        room = table[row, _ROOM] - of_entry * entry
        if of_exit > 0 and room < highest * of_exit:
            highest, highest_slope = room / of_exit, -of_entry / of_exit
        elif of_exit < 0 and room < lowest * of_exit:
            lowest, lowest_slope = room / of_exit, -of_entry / of_exit
    return lowest, lowest_slope, highest, highest_slope


@internal
def _greatest_entry(table: FloatArray, count: int, exit_limit: float) -> float:
    """The greatest x at a cell's entry from which some x up to `exit_limit` can be reached.

    The width of the exit's range is concave and piecewise linear in the entry, so Newton's method finds its root.
    """
    entry = _MAX_X
    for row in range(count):
        if table[row, _ENTRY] > 0:
            room = table[row, _ROOM] - min(table[row, _EXIT], 0.0) * exit_limit
            entry = min(entry, _JUST_UNDER * room / table[row, _ENTRY])
    for _ in range(count):
        lowest, lowest_slope, highest, highest_slope = _exit_range(table, count, entry, exit_limit)
        if not (lowest > highest and lowest_slope > highest_slope):
            break
        entry = _JUST_UNDER * max(entry - (lowest - highest) / (lowest_slope - highest_slope), 0.0)
    return entry


@inline
def _free_pace(cells: FloatArray, cell: int, s: float) -> float:
    """The greatest x at which the arm is at rest there."""
    for joint in range(cells.shape[2]):
        if abs(cells[cell, 1, joint] + 2 * cells[cell, 2, joint] * s) > 1e-9:
            return 0.0
    return _ANY_PACE**2


@kernel
def _parameterise(
    cells: FloatArray,
    widths: FloatArray,
    velocity: FloatArray,
    acceleration: FloatArray,
    slowness: FloatArray,
    a: FloatArray,
    b: FloatArray,
    c: FloatArray,
    is_moving: bool,
    table: FloatArray,
    x: FloatArray,
    times: FloatArray,
) -> bool:
    """Going backwards, find the greatest x from which the arm can still stop. Then go forwards as fast as allowed.

    At last `x` is replaced by its root.
    """
    last = len(widths) - 1
    x[last + 1] = _free_pace(cells, last, widths[last])
    for step in range(-last - 1, last + 1):
        cell = step if step >= 0 else -step - 1
        per_width, count, slowest, is_given = 0.5 / widths[cell], 0, max(slowness[cell], 1e-9), is_moving and not cell
        for joint in range(cells.shape[2]):
            slope, bend, most = cells[cell, 1, joint], 2 * cells[cell, 2, joint], acceleration[cell, joint]
            slopes = slope, slope + bend * widths[cell]
            slowest = max(slowest, max(abs(slopes[0]), abs(slopes[1])) / velocity[cell, joint])
            # On a parabola the acceleration is linear in s, so a limit that holds at both ends holds all through.
            if most < math.inf:
                count = _add_row(table, count, 0, slopes[0] * per_width, bend, most, is_given)
                count = _add_row(table, count, 0, -slopes[0] * per_width, -bend, most, is_given)
                count = _add_row(table, count, 1, slopes[1] * per_width, bend, most, is_given)
                count = _add_row(table, count, 1, -slopes[1] * per_width, -bend, most, is_given)
        for end in range(2):
            count = _add_row(table, count, end, 0.0, slowest * slowest, 1.0, is_given)
            for row in range(a.shape[2]):
                weight = a[cell, end, row] * per_width
                count = _add_row(table, count, end, weight, b[cell, end, row], -c[cell, end, row], is_given)
        if step < 0:
            x[cell] = _greatest_entry(table, count, x[cell + 1])
            continue
        if not cell:
            x[0] = min(x[0], 1.0 if is_moving else _free_pace(cells, 0, 0.0))
        x[cell + 1] = max(_exit_range(table, count, x[cell], x[cell + 1])[2], 0.0)
    x[0], times[0] = math.sqrt(x[0]), 0.0
    for cell in range(last + 1):
        x[cell + 1] = math.sqrt(x[cell + 1])
        times[cell + 1] = times[cell] + 2 * widths[cell] / (x[cell] + x[cell + 1])
    return times[last + 1] < math.inf and not (is_moving and x[0] < 1 - 1e-10)


@kernel
def _compose(cells: FloatArray, widths: FloatArray, speeds: FloatArray, quartics: FloatArray) -> None:
    """Each cell's parabola in s, where s = v t + h t^2."""
    for cell in range(len(widths)):
        v = speeds[cell]
        h = (speeds[cell + 1] ** 2 - v**2) / (4 * widths[cell])
        for joint in range(cells.shape[2]):
            slope, bend = cells[cell, 1, joint], cells[cell, 2, joint]
            quartics[cell, 0, joint], quartics[cell, 1, joint] = cells[cell, 0, joint], slope * v
            quartics[cell, 2, joint], quartics[cell, 3, joint] = slope * h + bend * v * v, 2 * bend * v * h
            quartics[cell, 4, joint] = bend * h * h
