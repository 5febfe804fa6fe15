"""A grid that remembers what depth cameras have seen."""

from __future__ import annotations

import hashlib
import math

import numpy as np
from numpy.typing import ArrayLike

from cspace.collision.self_filter import points_on_arm
from cspace.errors import SpaceError
from cspace.space import Space, validator_of
from robots._jit.compiler import inline, kernel
from robots._jit.vectors import plus, row_of, transformed
from robots.arguments import explains_arguments
from robots.geometry.depth import read_depth
from robots.geometry.pose import Placement, Pose, as_pose
from robots.geometry.shapes import PointCloud, Result, Shape, ShapeBackend, cloud_of
from robots.model.configuration import Configuration, as_configuration
from robots.values import FloatArray, IntArray, assign, cached_property, positive, vector

UNSEEN, FREE, OCCUPIED = range(3)
MAX_CELLS = 10_000_000
# A cell's outline in the image is looked up in blocks of pixels that make it at most about this many blocks wide.
_BLOCKS_ACROSS = 4


@explains_arguments
class OccupancyGrid(Shape):
    """A box of `size`, centred on its pose, cut into cubes of side `resolution`. `fused` adds a depth frame to it.

    Each occupied cell is an obstacle, and counts as the ball round it. With `unseen_is_solid`, so is each cell that no
    frame has seen through. Nothing outside the box is. `cells` holds 0 for unseen, 1 for free and 2 for occupied.

    Lengths are in metres.

    Examples:
        >>> grid = cspace.OccupancyGrid((1, 1, 1), 0.1, at=(0, 0, 1))
        >>> grid = grid.fused(np.full((48, 64), 1.02), intrinsics=(60, 60, 31.5, 23.5))
        >>> np.unique(grid.cells).tolist()
        [0, 1, 2]
    """

    cells: IntArray
    resolution: float
    unseen_is_solid: bool
    _has_met_arm: bool = False

    def __init__(
        self, size: ArrayLike, resolution: float, *, unseen_is_solid: bool = False, at: Placement = None
    ) -> None:
        sides, resolution = vector(size, 3, "a grid's size"), positive(resolution, "a grid's resolution")
        counts = [side / resolution for side in sides.tolist()]
        if min(counts) <= 0 or math.prod(max(count, 1) for count in counts) > MAX_CELLS:
            raise SpaceError(
                f"a grid of {sides.tolist()} m in cells of {resolution:g} m must have from 1 to {MAX_CELLS:,} of them"
            )
        cells = np.full([max(math.ceil(count - 1e-9), 1) for count in counts], UNSEEN, np.uint8)
        assign(self, at=as_pose(at), cells=cells, resolution=resolution, unseen_is_solid=bool(unseen_is_solid))

    def fused(
        self,
        depth: ArrayLike,
        intrinsics: ArrayLike,
        *,
        scale: float | None = None,
        at: Placement = None,
        space: Space | None = None,
        q: Configuration | None = None,
        within: float = 0.02,
    ) -> OccupancyGrid:
        """A new grid that has also seen this frame. The first four arguments are as for `PointCloud.from_depth`.

        A cell that holds a point is occupied, one that the frame sees wholly through is free, and any other stays as it
        was. Given a `space`, points `within` metres of its shapes are left out, but for those of clouds and grids. With
        `q`, so are points on the robot and on what it holds. The first `q` also frees the unseen cells there.
        """
        image, camera, cells = read_depth(depth, intrinsics, scale), as_pose(at), self.cells.copy()
        seen = cloud_of(image.points(), 0.0, camera)
        if q is not None and not isinstance(space, Space):
            raise SpaceError("q needs space=, which has the robot")
        if space is not None:
            known = [shape for shape in space.scene.values() if not isinstance(shape, PointCloud | OccupancyGrid)]
            seen = seen.without(known, within)
        if space is not None and q is not None:
            seen = space.without_robot(seen, q, within=within)
        # An arm that freed the cells round it at every frame could tunnel through what no camera has seen.
        if space is not None and q is not None and not self._has_met_arm:
            unseen, pose = np.flatnonzero(cells == UNSEEN), as_configuration(space.robot, q, error=SpaceError)
            checker, reach = validator_of(space).checker, within + self._radius
            cells.flat[unseen[points_on_arm(checker, pose, self._centres(unseen), reach, at=self.at)]] = FREE
        # Takes a cell's indices to its centre, in the camera's frame.
        to_camera = (camera.inverse() @ self.at @ Pose(self._centres(np.zeros(1, int))[0])).matrix
        to_camera = to_camera @ np.diag([*[self.resolution] * 3, 1.0])
        _clear(cells, to_camera, self._radius, image.intrinsics, np.array(image.depths.shape), *_pyramid(image.depths))
        _mark(cells, np.linalg.inv(to_camera), seen.points)
        grid = object.__new__(OccupancyGrid)
        assign(grid, at=self.at, cells=cells, resolution=self.resolution, unseen_is_solid=self.unseen_is_solid)
        assign(grid, _has_met_arm=self._has_met_arm or q is not None)
        return grid

    @property
    def _radius(self) -> float:
        return self.resolution * math.sqrt(3) / 2

    def _centres(self, numbers: IntArray) -> FloatArray:
        indices = np.column_stack(np.unravel_index(numbers, self.cells.shape))
        return (indices - (np.array(self.cells.shape) - 1) / 2) * self.resolution

    @cached_property
    def _balls(self) -> PointCloud:
        solid = self.cells != FREE if self.unseen_is_solid else self.cells == OCCUPIED
        return cloud_of(self._centres(np.flatnonzero(solid)), self._radius)

    @cached_property
    def content_digest(self) -> bytes:
        settings = np.array([*self.cells.shape, self.resolution, self.unseen_is_solid], "<f8")
        return hashlib.sha256(b"OccupancyGrid" + settings.tobytes() + self.cells.tobytes()).digest()

    def _summary(self) -> str:
        shape, occupied = " x ".join(map(str, self.cells.shape)), (self.cells == OCCUPIED).sum()
        return f"<{shape} cells, {occupied} occupied>, {self.resolution}"

    def _dispatch(self, backend: ShapeBackend[Result]) -> Result:
        return backend.point_cloud(self._balls)


def _pyramid(depths: FloatArray) -> tuple[FloatArray, IntArray]:
    """The least depth in blocks of 2, 4, 8 and more pixels a side, end to end; and each level's start and width."""
    # A blank may hide anything, however near.
    level, levels = np.where(depths > 0, depths, 0.0), list[FloatArray]()
    while level.size > 1 or not levels:
        level = np.pad(level, [(0, side % 2) for side in level.shape], "edge") if any(np.mod(level.shape, 2)) else level
        rows = np.minimum(level[::2], level[1::2])
        level = np.minimum(rows[:, ::2], rows[:, 1::2])
        levels.append(level)
    starts = np.cumsum([0, *(level.size for level in levels[:-1])])
    return np.concatenate(levels, axis=None), np.column_stack([starts, [level.shape[1] for level in levels]])


@inline
def _pixels(across: float, depth: float, radius: float, focal: float, centre: float) -> tuple[float, float]:
    """The first and last pixel, along one axis of the image, that a ball may cover."""
    low, high = across - radius, across + radius
    low, high = low / (depth + math.copysign(radius, low)), high / (depth - math.copysign(radius, high))
    return low * focal + centre + 0.5, high * focal + centre + 0.5


@kernel
def _clear(
    cells: IntArray,
    to_camera: FloatArray,
    radius: float,
    intrinsics: FloatArray,
    size: IntArray,
    least: FloatArray,
    levels: IntArray,
) -> None:
    for i, j, k in np.ndindex(cells.shape):
        x, y, z = transformed(to_camera, (float(i), float(j), float(k)))
        if cells[i, j, k] == FREE or z <= radius:
            continue
        left, right = _pixels(x, z, radius, intrinsics[0], intrinsics[2])
        top, bottom = _pixels(y, z, radius, intrinsics[1], intrinsics[3])
        if not (left >= 0 and right < size[1] and top >= 0 and bottom < size[0]):
            continue
        shift = 1
        while shift < len(levels) and max(right - left, bottom - top) > _BLOCKS_ACROSS << shift:
            shift += 1
        nearest, (start, width) = math.inf, (levels[shift - 1, 0], levels[shift - 1, 1])
        for row in range(int(top) >> shift, (int(bottom) >> shift) + 1):
            for column in range(int(left) >> shift, (int(right) >> shift) + 1):
                nearest = min(nearest, least[start + row * width + column])
        if nearest > z + radius:
            cells[i, j, k] = FREE


@kernel
def _mark(cells: IntArray, to_indices: FloatArray, points: FloatArray) -> None:
    for row in range(len(points)):
        i, j, k = plus(transformed(to_indices, row_of(points, row)), (0.5, 0.5, 0.5))
        if 0 <= i < cells.shape[0] and 0 <= j < cells.shape[1] and 0 <= k < cells.shape[2]:
            cells[int(i), int(j), int(k)] = OCCUPIED
