"""What one depth frame does to a grid's cells: it clears some, marks some, and hides those behind its obstacles.

A hidden cell is unseen, and has a *caster*: the number of the occupied cell that hid it. Its shadow goes with it.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from robots._jit.compiler import inline, internal, kernel
from robots._jit.vectors import Vector, dot, plus, row_of, transformed
from robots.geometry.depth import FURTHEST_POINT, DepthImage, fill_specks
from robots.values import BoolArray, FloatArray, IntArray

UNSEEN, FREE, OCCUPIED = range(3)
# In place of a caster: there is none, or it is outside the grid.
NOT_HIDDEN, _OUTSIDE = -1, -2
# A cell's outline in the image is looked up in blocks of pixels that make it at most about this many blocks wide.
_BLOCKS_TO_CLEAR, _BLOCKS_TO_HIDE = 4, 8
# No ray passes right through a cell that touches a surface. So that such a cell can be emptied, surfaces count as this
# many of the cell's radii further off, which serves up to about 70 degrees from their normals. The arm's do not.
_PAST_A_SURFACE = 6.0


class _Pyramid(NamedTuple):
    """The least depth in blocks of 2, 4, 8 and more pixels a side, end to end; and each level's start and width."""

    least: FloatArray
    levels: IntArray


class _Lens(NamedTuple):
    intrinsics: FloatArray
    height: int
    width: int
    # Takes a cell's indices to its centre in the camera's frame, and back.
    to_camera: FloatArray
    to_indices: FloatArray
    # Of the ball round a cell.
    radius: float


def fuse(
    cells: IntArray,
    casters: IntArray,
    before: IntArray,
    image: DepthImage,
    to_camera: FloatArray,
    own: BoolArray,
    unknown: BoolArray,
) -> None:
    """Update `cells` and `casters`. The last two tell which of the image's points are the arm's, or an obstacle's."""
    radius = float(np.linalg.norm(to_camera[:3, :3])) / 2
    height, width = image.depths.shape
    lens = _Lens(image.intrinsics, height, width, to_camera, np.linalg.inv(to_camera), radius)
    # A blank may hide anything, however near, unless it is a speck.
    depths = np.empty((height, width))
    _copy_depths(image.depths, own, _PAST_A_SURFACE * radius, depths)
    fill_specks(depths, image.intrinsics[:2].min(), nearest=True)
    past = _pyramid(depths)
    _copy_depths(image.depths, own, 0.0, depths)
    fill_specks(depths, image.intrinsics[:2].min(), nearest=True)
    _clear(cells, casters, lens, depths, depths.max(), _pyramid(depths), past)
    # Fresh memory takes longer to get than to fill.
    every, arrived = depths.view(np.float32).reshape(2, height, width)
    sources, every[:], arrived[:] = np.empty(depths.shape, np.int32), np.inf, np.inf
    _mark(cells, before, lens, image.depths, unknown, sources, every, arrived)
    _hide(cells, casters, lens, sources, every, _pyramid(every), arrived, _pyramid(arrived))


def _pyramid(depths: FloatArray) -> _Pyramid:
    (height, width), size, levels = depths.shape, 0, list[tuple[int, int]]()
    while height * width > 1 or not levels:
        height, width = (height + 1) // 2, (width + 1) // 2
        levels.append((size, width))
        size += height * width
    least = np.empty(size, depths.dtype)
    for (start, width), (end, _) in itertools.pairwise([*levels, (size, 0)]):
        _halve(depths, depths := least[start:end].reshape(-1, width))
    return _Pyramid(least, np.array(levels))


@kernel
def _halve(fine: FloatArray, coarse: FloatArray) -> None:
    for row in range(len(coarse)):
        upper, lower = fine[2 * row], fine[min(2 * row + 1, len(fine) - 1)]
        for column in range(coarse.shape[1]):
            left, right = 2 * column, min(2 * column + 1, len(upper) - 1)
            coarse[row, column] = min(upper[left], upper[right], lower[left], lower[right])


@kernel
def _copy_depths(depths: FloatArray, own: BoolArray, further: float, copy: FloatArray) -> None:
    """With zero for a blank, and the points that are not the arm's `own` so much further off."""
    count = 0
    for row in range(len(depths)):
        for column in range(depths.shape[1]):
            depth = depths[row, column]
            if 0 < depth < FURTHEST_POINT:
                depth, count = depth if own[count] else depth + further, count + 1
            copy[row, column] = depth if depth > 0 else 0.0


@inline
def _pixels(across: float, depth: float, radius: float, focal: float, centre: float) -> tuple[float, float]:
    """The first and last pixel, along one axis of the image, that a ball may cover."""
    low, high = across - radius, across + radius
    low, high = low / (depth + math.copysign(radius, low)), high / (depth - math.copysign(radius, high))
    return low * focal + centre + 0.5, high * focal + centre + 0.5


@inline
def _outline(lens: _Lens, centre: Vector) -> tuple[bool, tuple[int, int, int, int]]:
    """Whether a cell is wholly in view; and its first and last column and row in the image, which may be none."""
    x, y, z = centre
    if z <= lens.radius:
        return False, (0, -1, 0, -1)
    left, right = _pixels(x, z, lens.radius, lens.intrinsics[0], lens.intrinsics[2])
    top, bottom = _pixels(y, z, lens.radius, lens.intrinsics[1], lens.intrinsics[3])
    if not (right >= 0 and left < lens.width and bottom >= 0 and top < lens.height):
        return False, (0, -1, 0, -1)
    is_whole = left >= 0 and right < lens.width and top >= 0 and bottom < lens.height
    right, bottom = min(right, lens.width - 1), min(bottom, lens.height - 1)
    return is_whole, (int(max(left, 0)), int(right), int(max(top, 0)), int(bottom))


@inline
def _shift(pyramid: _Pyramid, outline: tuple[int, int, int, int], blocks: int) -> int:
    """The blocks to look an outline up in have two to this power pixels a side."""
    shift = 1
    while shift < len(pyramid.levels) and max(outline[1] - outline[0], outline[3] - outline[2]) > blocks << shift:
        shift += 1
    return shift


@inline
def _least(pyramid: _Pyramid, outline: tuple[int, int, int, int], blocks: int) -> float:
    (left, right, top, bottom), shift = outline, _shift(pyramid, outline, blocks)
    nearest, start, width = math.inf, pyramid.levels[shift - 1, 0], pyramid.levels[shift - 1, 1]
    for row in range(top >> shift, (bottom >> shift) + 1):
        for column in range(left >> shift, (right >> shift) + 1):
            nearest = min(nearest, pyramid.least[start + row * width + column])
    return nearest


@kernel
def _clear(
    cells: IntArray, casters: IntArray, lens: _Lens, depths: FloatArray, deepest: float, seen: _Pyramid, past: _Pyramid
) -> None:
    for i, j, k in np.ndindex(cells.shape):
        if cells[i, j, k] == FREE:
            continue
        x, y, z = centre = transformed(lens.to_camera, (float(i), float(j), float(k)))
        if z >= deepest:
            continue
        is_whole, outline = _outline(lens, centre)
        if not is_whole:
            continue
        if _least(seen, outline, _BLOCKS_TO_CLEAR) > z + lens.radius:
            cells[i, j, k], casters[i, j, k] = FREE, NOT_HIDDEN
        elif cells[i, j, k] == OCCUPIED or casters[i, j, k] == _OUTSIDE:
            fx, fy, cx, cy = lens.intrinsics
            is_in_sight = depths[int(y / z * fy + cy + 0.5), int(x / z * fx + cx + 0.5)] > z
            if is_in_sight and _least(past, outline, _BLOCKS_TO_CLEAR) > z + lens.radius:
                cells[i, j, k], casters[i, j, k] = UNSEEN, NOT_HIDDEN


@inline
def _has_passed(lens: _Lens, shape: tuple[int, ...], place: Vector) -> bool:
    """Whether the ray through a place outside the grid leads further out."""
    has_passed = False
    for axis in range(3):
        start = lens.to_indices[axis, 3] + 0.5
        has_passed |= place[axis] < min(start, 0.0) or place[axis] > max(start, shape[axis])
    return has_passed


@kernel
def _mark(
    cells: IntArray,
    before: IntArray,
    lens: _Lens,
    depths: FloatArray,
    unknown: BoolArray,
    sources: IntArray,
    every: FloatArray,
    arrived: FloatArray,
) -> None:
    """Each pixel of an obstacle gets its cell in `sources` and its depth in `every`; in `arrived` too if it is new."""
    (fx, fy, cx, cy), count = lens.intrinsics, 0
    for row, column in np.ndindex(depths.shape):
        depth = depths[row, column]
        if not 0 < depth < FURTHEST_POINT:
            continue
        count += 1
        if not unknown[count - 1]:
            continue
        point = (column - cx) * (1 / fx) * depth, (row - cy) * (1 / fy) * depth, depth
        x, y, z = plus(transformed(lens.to_indices, point), (0.5, 0.5, 0.5))
        source, is_new = _OUTSIDE, True
        if 0 <= x < cells.shape[0] and 0 <= y < cells.shape[1] and 0 <= z < cells.shape[2]:
            i, j, k = int(x), int(y), int(z)
            cells[i, j, k], is_new = OCCUPIED, before[i, j, k] == FREE
            source = (i * cells.shape[1] + j) * cells.shape[2] + k
        elif _has_passed(lens, cells.shape, (x, y, z)):
            continue
        sources[row, column], every[row, column] = source, depth
        if is_new:
            arrived[row, column] = depth


@inline
def _leaves_cell(lens: _Lens, cell: Vector, column: float, row: float, half: float) -> float:
    """The depth at which a pixel's ray leaves a cube that is `half` cells to each side; zero if it misses."""
    fx, fy, cx, cy = lens.intrinsics
    ray, enters, leaves = ((column - cx) / fx, (row - cy) / fy, 1.0), 0.0, math.inf
    for axis in range(3):
        offset, inverse = cell[axis] - lens.to_indices[axis, 3], 1 / (dot(row_of(lens.to_indices, axis), ray) + 1e-30)
        one, other = (offset - half) * inverse, (offset + half) * inverse
        enters, leaves = max(enters, min(one, other)), min(leaves, max(one, other))
    return leaves if enters <= leaves else 0.0


@internal
def _caster(lens: _Lens, cell: Vector, sources: IntArray, depths: FloatArray, pyramid: _Pyramid) -> int:
    """The source of a pixel that hides some of a cell."""
    centre = transformed(lens.to_camera, cell)
    if pyramid.least[-1] >= centre[2]:
        return NOT_HIDDEN
    # Most hidden cells are plainly so: a point lies straight in front of their middle.
    if centre[2] > lens.radius:
        across = centre[0] / centre[2] * lens.intrinsics[0] + lens.intrinsics[2] + 0.5
        down = centre[1] / centre[2] * lens.intrinsics[1] + lens.intrinsics[3] + 0.5
        if 0 <= across < lens.width and 0 <= down < lens.height and depths[int(down), int(across)] < centre[2]:
            return sources[int(down), int(across)]
    left, right, top, bottom = outline = _outline(lens, centre)[1]
    if _least(pyramid, outline, 1) >= centre[2]:
        return NOT_HIDDEN
    shift, fx = _shift(pyramid, outline, _BLOCKS_TO_HIDE), min(lens.intrinsics[0], lens.intrinsics[1])
    start, width, side = pyramid.levels[shift - 1, 0], pyramid.levels[shift - 1, 1], 1 << shift
    # The cube is grown by what a block's other pixels may add to its nearest one.
    half = 0.5 + side * centre[2] / fx / (2 * lens.radius) / 2
    for block_row in range(top >> shift, (bottom >> shift) + 1):
        for block_column in range(left >> shift, (right >> shift) + 1):
            y, x = block_row * side, block_column * side
            nearest = pyramid.least[start + block_row * width + block_column]
            # A point that is not in front of the cell's middle is in the cell, or beside it.
            if nearest < centre[2] and nearest < _leaves_cell(lens, cell, x + side / 2 - 0.5, y + side / 2 - 0.5, half):
                for row in range(y, min(y + side, lens.height)):
                    for column in range(x, min(x + side, lens.width)):
                        if depths[row, column] == nearest:
                            return sources[row, column]
    return NOT_HIDDEN


@kernel
def _hide(
    cells: IntArray,
    casters: IntArray,
    lens: _Lens,
    sources: IntArray,
    every: FloatArray,
    every_least: _Pyramid,
    arrived: FloatArray,
    arrived_least: _Pyramid,
) -> None:
    """A cell that was seen free stays so behind what was there then. What has arrived since may reach into it."""
    has_arrivals, flat = arrived_least.least[-1] < math.inf, cells.flat
    for i, j, k in np.ndindex(cells.shape):
        state, caster, cell = cells[i, j, k], int(casters[i, j, k]), (float(i), float(j), float(k))
        if state == OCCUPIED:
            caster = NOT_HIDDEN
        elif state == FREE:
            caster = _caster(lens, cell, sources, arrived, arrived_least) if has_arrivals else NOT_HIDDEN
        elif caster == NOT_HIDDEN or (caster != _OUTSIDE and flat[caster] != OCCUPIED):
            caster = _caster(lens, cell, sources, every, every_least)
        casters[i, j, k] = caster
        if caster != NOT_HIDDEN:
            cells[i, j, k] = UNSEEN
