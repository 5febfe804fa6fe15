"""What a cloud's points hide from the camera that saw them, as frusta that start at the points and lead away."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from robots._jit.compiler import inline, internal, kernel
from robots._jit.lanes import WIDTH, empty_lanes, lesser, narrow, nearest_integer, store, where
from robots._jit.vectors import Vector, dot, narrowed, points_from, row_of
from robots.errors import ModelError
from robots.geometry.depth import MAX_PIXELS, fill_specks
from robots.values import FloatArray, IntArray, read_only

# Pixels are merged into square tiles while the focal length stays above this many: a tile is at most 4 mm at 1 m.
_LEAST_FOCAL = 250
# The columns of `Frusta.tiles`, and the last of `Frusta.depths`.
LEFT, TOP, RIGHT, BOTTOM, FIRST_CHILD, CHILDREN = range(6)
END = 4
_EMPTY, _WHOLE, _MIXED = range(3)


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """The pinhole camera that saw a cloud, from the origin of the cloud's frame."""

    # Takes a point to its pixel's (column, row, 1) times its depth.
    matrix: FloatArray
    # The image's width and height.
    size: tuple[int, int]
    # Where the robot stood in the shadow, as `frusta_of` takes them.
    pockets: FloatArray = field(default_factory=lambda: np.empty((0, 4)))


class ShadowImage(NamedTuple):
    """The depth at which each tile's shadow starts. It is not above zero where there is none."""

    starts: FloatArray
    # Takes a point of the cloud to (column, row, 1) times its depth. A tile's corners are at whole numbers.
    matrix: FloatArray
    # In tiles, and in the camera's own pixels.
    focal: float
    pixel_focal: float

    def points_at(self, columns: FloatArray, rows: FloatArray, depths: FloatArray) -> FloatArray:
        """On the rays through the middles of tiles, in the cloud's frame."""
        scaled = np.column_stack([(columns + 0.5) * depths, (rows + 0.5) * depths, depths])
        return scaled @ np.linalg.inv(self.matrix).T

    def samples(self, balls: FloatArray, step: float) -> FloatArray:
        """The columns, rows and depths of places in the shadow, `step` apart in depth, in or near some balls."""
        inverse = np.linalg.inv(self.matrix)
        found = np.empty((3, _sample(self.starts, self.matrix, inverse, balls, step, np.empty((3, 0)))))
        if found.size:
            _sample(self.starts, self.matrix, inverse, balls, step, found)
        return found


class Frusta(NamedTuple):
    """A quadtree, root first, whose leaves fill the shadow. A node's children lie side by side, after it."""

    tiles: IntArray
    # For a leaf: where it starts at its top left, top right, bottom left and bottom right corners; and where it ends.
    depths: FloatArray


def viewpoint_over(points: FloatArray, matrix: FloatArray) -> Viewpoint:
    """With an image that takes in all the points, though a lens's distortion may put some beyond the camera's own."""
    projected = matrix @ points.T
    pixels = np.rint(projected[:2] / projected[2])
    low, high = pixels.min(axis=1), pixels.max(axis=1)
    width, height = (high - low + 1).astype(int).tolist()
    return Viewpoint(matrix - np.outer([*low, 0], matrix[2]), (width, height))


def read_viewpoint(
    points: FloatArray, rows: list[list[float]], size: list[int], pockets: list[list[float]]
) -> Viewpoint:
    """From a file's numbers, once they are checked against its points."""
    matrix, holes = np.array(rows), np.reshape(pockets, (-1, 4))
    if matrix.shape != (3, 3) or abs(np.linalg.norm(matrix[2]) - 1) > 1e-6 or not np.linalg.det(matrix) > 1e-9:
        raise ModelError("a camera's matrix must be like [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], in pixels")
    if len(size) != 2 or min(size) < 1 or math.prod(size) > MAX_PIXELS:
        raise ModelError(f"a camera's size must be its width and height, with at most {MAX_PIXELS:,} pixels in all")
    pixels = points @ matrix.T + np.outer(points @ matrix[2], (0.5, 0.5, 0))
    if not ((pixels >= 0).all() and (pixels[:, :2] < pixels[:, 2:] * size).all()):
        raise ModelError(
            f"some points are outside the camera's image of {size[0]} x {size[1]}; give them in the camera's frame, "
            "and its pose as the cloud's"
        )
    tiles = shadow_image(np.empty((0, 3)), matrix, (size[0], size[1])).starts.shape[::-1]
    if not ((holes >= 0).all() and (holes[:, :2] < tiles).all() and (holes[:, 2] < holes[:, 3]).all()):
        raise ModelError("a camera's pockets do not fit its image; leave them out, or save the cloud again")
    return Viewpoint(matrix, (size[0], size[1]), holes)


def shadow_image(points: FloatArray, matrix: FloatArray, size: tuple[int, int]) -> ShadowImage:
    """For a camera's `matrix`, and the width and height of its image."""
    focal = float(np.linalg.norm(np.cross(matrix[:2], matrix[2]), axis=1).min())
    grain = max(int(focal / _LEAST_FOCAL), 1)
    to_tiles = np.array([[1 / grain, 0, 0.5 / grain], [0, 1 / grain, 0.5 / grain], [0, 0, 1]]) @ matrix
    starts = np.full((-(-size[1] // grain), -(-size[0] // grain)), np.inf)
    _project(read_only(points.view()), to_tiles, np.empty((WIDTH, 3)), empty_lanes(2), starts)
    fill_specks(starts, focal / grain, nearest=False)
    return ShadowImage(starts, to_tiles, focal / grain, focal)


def frusta_of(image: ShadowImage, pockets: FloatArray, far: float, roughness: float) -> Frusta:
    """The shadow up to the depth `far`. Where a surface is within `roughness` of a plane, it starts behind all of it.

    Each row of `pockets` is a tile's column and row, and two depths between which it has no shadow.
    """
    starts = image.starts
    cuts = np.zeros((*starts.shape, 2) if len(pockets) else (0, 0, 2))
    cuts[pockets[:, 1].astype(int), pockets[:, 0].astype(int)] = pockets[:, 2:]
    # Every branch has at least two children, if the empty ones are counted.
    room = 2 * (starts.size + len(pockets)) + 64
    tiles, depths = np.empty((room, 6), np.int32), np.empty((room, END + 1))
    count = _divide(starts, cuts, far, roughness, tiles, depths)
    return Frusta(tiles[:count], depths[:count])


def joined_pockets(pockets: FloatArray) -> FloatArray:
    """One for each tile, from its first to its last. What lies between two links is hidden by the arm itself."""
    tiles, numbers = np.unique(pockets[:, :2], axis=0, return_inverse=True)
    opens, closes = np.full(len(tiles), np.inf), np.zeros(len(tiles))
    np.minimum.at(opens, numbers.ravel(), pockets[:, 2])
    np.maximum.at(closes, numbers.ravel(), pockets[:, 3])
    return np.column_stack([tiles, opens, closes])


@inline
def _span(row: Vector, centre: Vector, radius: float, depth: float, count: int) -> tuple[int, int]:
    """The tiles, along one axis of the image, that a ball may cover."""
    if depth <= radius:
        return 0, count
    middle, spread = dot(row, centre), radius * math.sqrt(dot(row, row))
    low, high = middle - spread, middle + spread
    low, high = low / (depth + math.copysign(radius, low)), high / (depth - math.copysign(radius, high))
    return int(min(max(low, 0.0), count)), int(min(max(high + 1, 0.0), count))


@kernel
def _sample(
    starts: FloatArray, matrix: FloatArray, inverse: FloatArray, balls: FloatArray, step: float, found: FloatArray
) -> int:
    """Gives how many there are, and fills in as many as `found` has room for."""
    count = 0
    for index in range(len(balls)):
        centre, radius = row_of(balls, index), balls[index, 3]
        depth = dot(row_of(matrix, 2), centre)
        left, right = _span(row_of(matrix, 0), centre, radius, depth, starts.shape[1])
        top, bottom = _span(row_of(matrix, 1), centre, radius, depth, starts.shape[0])
        for row in range(top, bottom):
            for column in range(left, right):
                start = starts[row, column]
                if not 0 < start < depth + radius:
                    continue
                tile = column + 0.5, row + 0.5, 1.0
                ray = dot(row_of(inverse, 0), tile), dot(row_of(inverse, 1), tile), dot(row_of(inverse, 2), tile)
                middle = dot(ray, centre) / dot(ray, ray)
                square = middle * middle - (dot(centre, centre) - radius * radius) / dot(ray, ray)
                if square <= 0:
                    continue
                first, last = max(middle - math.sqrt(square), start), middle + math.sqrt(square)
                for number in range(math.ceil(first / step), math.floor(last / step) + 1):
                    if count < found.shape[1]:
                        found[0, count], found[1, count], found[2, count] = column, row, number * step
                    count += 1
    return count


@kernel
def _project(points: FloatArray, matrix: FloatArray, spare: FloatArray, block: FloatArray, starts: FloatArray) -> None:
    """`block` has two rows of lanes: for each point its tile's number, and its depth or else infinity."""
    across, down, ahead = row_of(matrix, 0), row_of(matrix, 1), row_of(matrix, 2)
    height, width = float(starts.shape[0]), float(starts.shape[1])
    tiles = starts.flat
    for first in range(0, len(points), WIDTH):
        point = narrowed(points_from(points, first, spare))
        depth = dot(point, ahead)
        inverse = 1.0 / depth
        column, row = (
            nearest_integer(dot(point, across) * inverse - 0.5),
            nearest_integer(dot(point, down) * inverse - 0.5),
        )
        is_seen = (narrow(0.0) < depth) & (narrow(-1.0) < lesser(column, row)) & (column < width) & (row < height)
        store(block, 0, where(is_seen, row * width + column, 0.0))
        store(block, 1, where(is_seen, depth, math.inf))
        for slot in range(WIDTH):
            tile = np.uint64(np.int32(block[0, slot]))
            tiles[tile] = min(tiles[tile], block[1, slot])
    for index in range(starts.size):
        tiles[index] = tiles[index] if tiles[index] < math.inf else 0.0


@inline
def _casts_any(starts: FloatArray, left: int, top: int, right: int, bottom: int, far: float) -> bool:
    for row in range(top, bottom):
        for column in range(left, right):
            if 0 < starts[row, column] < far:
                return True
    return False


@internal
def _fit(starts: FloatArray, cuts: FloatArray, tile: IntArray, far: float, roughness: float, depths: FloatArray) -> int:
    """Whether one frustum stands for these tiles. If so it goes in `depths`. A plane's inverse depth is linear."""
    left, top, right, bottom = tile[LEFT] + 0, tile[TOP] + 0, tile[RIGHT] + 0, tile[BOTTOM] + 0
    a, b, c, d = starts[top, left], starts[top, right - 1], starts[bottom - 1, left], starts[bottom - 1, right - 1]
    if not (min(a, b, c, d) > 0 and max(a, b, c, d) < far):
        return _MIXED if _casts_any(starts, left, top, right, bottom, far) else _EMPTY
    width, height, nearest, furthest = right - left, bottom - top, min(a, b, c, d), max(a, b, c, d)
    # Some plane goes through any two columns, even if there is a jump between them.
    if min(width, height) <= 2 and furthest - nearest > roughness:
        return _MIXED
    across = (1 / b - 1 / a + 1 / d - 1 / c) / (2 * max(width - 1, 1))
    down = (1 / c - 1 / a + 1 / d - 1 / b) / (2 * max(height - 1, 1))
    low, high = math.inf, -math.inf
    for row in range(top, bottom):
        for column in range(left, right):
            start = starts[row, column]
            if start <= 0 or (len(cuts) and cuts[row, column, 1]):
                return _MIXED
            rest = 1 / start - across * (column - left + 0.5) - down * (row - top + 0.5)
            low, high = min(low, rest), max(high, rest)
        if (high - low) * furthest * furthest > roughness:
            return _MIXED
    for corner in range(4):
        inverse = low + across * width * (corner & 1) + down * height * (corner >> 1)
        if inverse * far <= 1 and width * height > 1:
            return _MIXED
        depths[corner] = max(1 / inverse, nearest)
    depths[END] = far
    return _WHOLE


@inline
def _put(tiles: IntArray, index: int, left: int, top: int, right: int, bottom: int) -> None:
    tile = tiles[index]
    tile[LEFT], tile[TOP], tile[RIGHT], tile[BOTTOM], tile[FIRST_CHILD], tile[CHILDREN] = left, top, right, bottom, 0, 0


@inline
def _middle(low: int, high: int) -> int:
    return (low + high + 1) // 2


@kernel
def _divide(
    starts: FloatArray, cuts: FloatArray, far: float, roughness: float, tiles: IntArray, depths: FloatArray
) -> int:
    """Gives the number of nodes. Until it is divided, a branch has one child."""
    _put(tiles, 0, 0, 0, starts.shape[1], starts.shape[0])
    kind = _fit(starts, cuts, tiles[0], far, roughness, depths[0])
    tiles[0, CHILDREN], done, total = kind == _MIXED, 0, int(kind != _EMPTY)
    while done < total:
        tile, first = tiles[done], total
        left, top, right, bottom = tile[LEFT] + 0, tile[TOP] + 0, tile[RIGHT] + 0, tile[BOTTOM] + 0
        done += 1
        if not tile[CHILDREN]:
            continue
        if right - left == 1 and bottom - top == 1:
            start, opens, closes = starts[top, left], cuts[top, left, 0], cuts[top, left, 1]
            for near, end in ((start, opens), (max(start, closes), max(closes, far))):
                if near <= end:
                    _put(tiles, total, left, top, right, bottom)
                    depths[total, :END], depths[total, END] = near, end
                    total += 1
        else:
            for upper, lower in ((top, _middle(top, bottom)), (_middle(top, bottom), bottom)):
                for one, other in ((left, _middle(left, right)), (_middle(left, right), right)):
                    if upper < lower and one < other:
                        _put(tiles, total, one, upper, other, lower)
                        kind = _fit(starts, cuts, tiles[total], far, roughness, depths[total])
                        tiles[total, CHILDREN] = kind == _MIXED
                        total += kind != _EMPTY
        tile[FIRST_CHILD], tile[CHILDREN] = first, total - first
    return total
