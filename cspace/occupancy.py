"""A grid that remembers what depth cameras have seen."""

from __future__ import annotations

import hashlib
import math

import numpy as np
from numpy.typing import ArrayLike

from cspace.collision.self_filter import ArmAt
from cspace.errors import SpaceError
from cspace.fusion import FREE, NOT_HIDDEN, OCCUPIED, UNSEEN, fuse
from cspace.space import Space, validator_of
from robots.arguments import explains_arguments
from robots.geometry.depth import read_depth
from robots.geometry.pose import Placement, Pose, as_pose
from robots.geometry.shapes import PointCloud, Result, Shape, ShapeBackend, camera_error, cloud_of, points_near, thinned
from robots.model.configuration import Configuration, as_configuration
from robots.values import BoolArray, FloatArray, IntArray, assign, cached_property, positive, read_only, vector

MAX_CELLS = 10_000_000
# So many of a frame's points on the arm show where it is in sight.
_OWN_POINTS = 2000


@explains_arguments
class OccupancyGrid(Shape):
    """A box of `size`, centred on its pose, cut into cubes of side `resolution`. `fused` adds a depth frame to it.

    Each occupied cell is an obstacle, and counts as the ball round it. So is each unseen cell that an obstacle hides,
    and with `unseen_is_solid` every other too. Nothing outside the box is. `cells` holds 0 for unseen, 1 for free and 2
    for occupied.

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
    # For each cell, what hides it; see `cspace.fusion`.
    _casters: IntArray
    _has_met_arm: bool = False
    # The digests of the shapes that were left out of the last frame.
    _known: frozenset[bytes] = frozenset()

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
        assign(self, _casters=np.full(cells.shape, NOT_HIDDEN, np.int32))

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

        A cell that holds a point is occupied, and one that the frame sees wholly through is free. What the points hide
        is solid. Given a `space`, points `within` metres of its shapes are left out, but for those of clouds and grids,
        and what the grid held of those shapes is forgotten. With `q`, the same goes for the robot and what it holds.
        The first `q` also frees the unseen cells there.
        """
        image, camera = read_depth(depth, intrinsics, scale), as_pose(at)
        within = camera_error(within, "within", SpaceError)
        if q is not None and not isinstance(space, Space):
            raise SpaceError("q needs space=, which has the robot")
        scene = () if space is None else space.scene.values()
        known = {shape.digest: shape for shape in scene if not isinstance(shape, PointCloud | OccupancyGrid)}
        cells, casters, points = self.cells.copy(), self._casters.copy(), read_only(image.points())
        unmodelled = ~points_near(points, camera, known.values(), within)
        own, arm = np.zeros(len(points), np.bool_), None
        # A cell that was marked while a shape was known holds something else, however near to the shape it is.
        occupied = np.flatnonzero(cells == OCCUPIED)
        centres, new = read_only(self._centres(occupied)), [known[digest] for digest in known.keys() - self._known]
        cells.flat[occupied[points_near(centres, self.at, new, max(within, self._radius))]] = UNSEEN
        if space is not None and q is not None:
            checker, pose = validator_of(space).checker, as_configuration(space.robot, q, error=SpaceError)
            arm = ArmAt(checker, pose, self.at)
            own[unmodelled] = ArmAt(checker, pose, camera).own(points.compress(unmodelled, axis=0), 0.0, within)
            seen = cloud_of(points.compress(own, axis=0), 0.0, camera)
            cells.flat[occupied[self._are_own(arm, centres, seen)]] = FREE
        # Takes a cell's indices to its centre, in the camera's frame.
        to_camera = (camera.inverse() @ self.at @ Pose(self._centres(np.zeros(1, int))[0])).matrix
        to_camera = to_camera @ np.diag([*[self.resolution] * 3, 1.0])
        fuse(cells, casters, self.cells, image, to_camera, own, unmodelled & ~own)
        # An arm that freed the cells round it at every frame could tunnel through what no camera has seen.
        if arm is not None and not self._has_met_arm:
            unseen = np.flatnonzero((cells == UNSEEN) & (casters == NOT_HIDDEN))
            cells.flat[unseen[arm.near(self._centres(unseen), within + self._radius)]] = FREE
        if arm is not None:
            hidden = np.flatnonzero(casters != NOT_HIDDEN)
            pocket = hidden[arm.pocket(self._centres(hidden), within + self._radius)]
            cells.flat[pocket], casters.flat[pocket] = FREE, NOT_HIDDEN
        grid = object.__new__(OccupancyGrid)
        assign(grid, at=self.at, cells=cells, resolution=self.resolution, unseen_is_solid=self.unseen_is_solid)
        assign(grid, _casters=casters, _has_met_arm=self._has_met_arm or q is not None, _known=frozenset(known))
        return grid

    def _are_own(self, arm: ArmAt, centres: FloatArray, seen: PointCloud) -> BoolArray:
        """Which occupied cells are the arm's: they touch it, beside a cell that it fills or a point `seen` on it."""
        own = arm.near(centres, self._radius)
        if own.any():
            filled = cloud_of(centres[own][arm.near(centres[own], 0.0)], 0.0, self.at)
            seen = thinned(seen, slice(None, None, 1 + len(seen.points) // _OWN_POINTS))
            own[own] = points_near(centres[own], self.at, [filled, seen], 3 * self._radius)
        return own

    @property
    def _radius(self) -> float:
        return self.resolution * math.sqrt(3) / 2

    def _centres(self, numbers: IntArray) -> FloatArray:
        indices = np.column_stack(np.unravel_index(numbers, self.cells.shape))
        return (indices - (np.array(self.cells.shape) - 1) / 2) * self.resolution

    @cached_property
    def _balls(self) -> PointCloud:
        solid = (self.cells == OCCUPIED) | solid_unseen(self)
        return cloud_of(self._centres(np.flatnonzero(solid)), self._radius)

    @cached_property
    def content_digest(self) -> bytes:
        settings = np.array([*self.cells.shape, self.resolution, self.unseen_is_solid], "<f8")
        hidden = b"" if self.unseen_is_solid else np.flatnonzero(solid_unseen(self)).astype("<i8").tobytes()
        return hashlib.sha256(b"OccupancyGrid" + settings.tobytes() + self.cells.tobytes() + hidden).digest()

    def _summary(self) -> str:
        shape, occupied = " x ".join(map(str, self.cells.shape)), (self.cells == OCCUPIED).sum()
        return f"<{shape} cells, {occupied} occupied>, {self.resolution}"

    def _dispatch(self, backend: ShapeBackend[Result]) -> Result:
        return backend.point_cloud(self._balls)


def solid_unseen(grid: OccupancyGrid) -> BoolArray:
    """The unseen cells that are obstacles."""
    return grid.cells == UNSEEN if grid.unseen_is_solid else grid._casters != NOT_HIDDEN
