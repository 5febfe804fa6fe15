"""Following a cloud's surfaces into the band round the arm, so that removing the arm does not erase its neighbours."""

import math
from collections.abc import Callable

import numpy as np

from robots._jit.compiler import inline, kernel
from robots._jit.vectors import Vector, dot, greatest, least, minus, row_of, scaled
from robots.values import BoolArray, FloatArray, IntArray

# A surface is followed for this many steps, each shorter than its distance from the arm. That crosses the band under
# a link of 100 mm radius, and bounds how much of a badly calibrated arm is taken for a neighbour that it touches.
_STEPS = 8
_MOST_CELLS_ACROSS = 48
# Empty cells lie round those of the band, so that a cell which touches one of those has all its neighbours too.
_BORDER = 2


def continued(
    points: FloatArray, band: BoolArray, reach: float, are_clear: Callable[[FloatArray, FloatArray], BoolArray]
) -> IntArray:
    """The rows of the points in the `band` that go on from those beyond it. The band is `reach` wide.

    `are_clear` tells for each of some points whether it is further from the arm than its own distance.
    """
    rows = np.flatnonzero(band)
    if len(rows) in (0, len(points)):
        return rows[:0]
    low, high = np.array(_bounds(points, rows))
    side = max(reach, (high - low).max() / _MOST_CELLS_ACROSS)
    # The least corner of a grid of cubes, and their number in a metre.
    grid, shape = np.array([*(low - _BORDER * side), 1 / side]), ((high - low) / side).astype(int) + 2 * _BORDER + 2
    starts, touching = np.zeros(shape.prod() + 2, np.int32), np.zeros(shape.prod(), np.bool_)
    ordered, own = np.empty_like(rows), np.empty((len(rows), 3))
    _sort_into_cells(points, rows, grid, shape, starts, touching, ordered, own)
    front = np.empty(len(points), np.int64)
    front = front[: _find_beside(points, band, grid, shape, touching, front)]
    steps, kept = np.full(len(rows), reach * reach), np.zeros(len(rows), np.bool_)
    for _ in range(_STEPS):
        nearer = np.zeros(len(rows), np.bool_)
        _step_from(points, front, grid, shape, starts, own, np.zeros(len(touching), np.uint64), steps, nearer)
        tried = np.flatnonzero(nearer)
        new = tried[are_clear(own[tried], np.sqrt(steps[tried]))]
        if not len(new):
            break
        front = ordered[new[np.argsort(-steps[new], kind="stable")]]
        kept[new], steps[new] = True, 0.0
    return ordered[kept]


@inline
def _place(grid: FloatArray, point: Vector) -> Vector:
    return scaled(minus(point, (grid[0], grid[1], grid[2])), grid[3])


@inline
def _cell(shape: IntArray, place: Vector) -> int:
    return (int(place[0]) * shape[1] + int(place[1])) * shape[2] + int(place[2])


@inline
def _column(shape: IntArray, cell: int, number: int) -> int:
    """The first of three cells in a row. Nine of those make up a cell and its neighbours."""
    return cell + ((number // 3 - 1) * shape[1] + number % 3 - 1) * shape[2] - 1


@kernel
def _bounds(points: FloatArray, rows: IntArray) -> tuple[Vector, Vector]:
    low, high = (math.inf, math.inf, math.inf), (-math.inf, -math.inf, -math.inf)
    for row in rows:
        low, high = least(row_of(points, row), low), greatest(row_of(points, row), high)
    return low, high


@kernel
def _sort_into_cells(
    points: FloatArray,
    rows: IntArray,
    grid: FloatArray,
    shape: IntArray,
    starts: IntArray,
    touching: BoolArray,
    ordered: IntArray,
    own: FloatArray,
) -> None:
    """A counting sort. It also marks the cells that are `touching` one with points."""
    for row in rows:
        starts[_cell(shape, _place(grid, row_of(points, row))) + 2] += 1
    for cell in range(len(touching)):
        for number in range(9 if starts[cell + 2] else 0):
            touching[_column(shape, cell, number) : _column(shape, cell, number) + 3] = True
        starts[cell + 2] += starts[cell + 1]
    for row in rows:
        cell = _cell(shape, _place(grid, row_of(points, row))) + 1
        at = starts[cell]
        ordered[at], (own[at, 0], own[at, 1], own[at, 2]) = row, row_of(points, row)
        starts[cell] += 1


@kernel
def _find_beside(
    points: FloatArray, band: BoolArray, grid: FloatArray, shape: IntArray, touching: BoolArray, found: IntArray
) -> int:
    count, ends = 0, (shape[0] - 1.0, shape[1] - 1.0, shape[2] - 1.0)
    for row in range(len(points)):
        x, y, z = place = _place(grid, row_of(points, row))
        if 1 <= x < ends[0] and 1 <= y < ends[1] and 1 <= z < ends[2] and touching[_cell(shape, place)]:
            found[count] = row
            count += not band[row]
    return count


@kernel
def _step_from(
    points: FloatArray,
    front: IntArray,
    grid: FloatArray,
    shape: IntArray,
    starts: IntArray,
    own: FloatArray,
    taken: IntArray,
    steps: FloatArray,
    nearer: BoolArray,
) -> None:
    """Lower the band's squared `steps` to the `front`. Of the points in each 64th of a cell, only the first counts."""
    for row in front:
        point = row_of(points, row)
        x, y, z = place = _place(grid, point)
        cell, part = _cell(shape, place), (int(4 * x) & 3) << 4 | (int(4 * y) & 3) << 2 | int(4 * z) & 3
        bit = np.uint64(1) << np.uint64(part)
        if taken[cell] & bit:
            continue
        taken[cell] |= bit
        for number in range(9):
            first = _column(shape, cell, number)
            for index in range(np.uint64(starts[first]), np.uint64(starts[first + 3])):
                offset = minus(row_of(own, index), point)
                square = dot(offset, offset)
                nearer[index] |= square < steps[index]
                steps[index] = min(square, steps[index])
