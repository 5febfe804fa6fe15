"""Depth images, as a pinhole camera gives them: x to the right, y down, and depth along z."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robots._jit.compiler import kernel
from robots.errors import ModelError
from robots.values import FloatArray, numbers, positive

MAX_PIXELS = 10_000_000
# An image whose usual depth is more than this many metres is in another unit.
_FURTHEST = 50.0
_PIXELS_JUDGED = 1000


class DepthImage(NamedTuple):
    """`depths` are metres. A blank is NaN, or not above zero; infinity says that nothing is there."""

    depths: FloatArray
    # The focal lengths and the principal point, in pixels: fx, fy, cx and cy.
    intrinsics: FloatArray

    def points(self) -> FloatArray:
        points = np.empty((self.depths.size, 3))
        return points[: _deproject(self.depths, self.intrinsics, points)]


def read_depth(depth: ArrayLike, intrinsics: ArrayLike, scale: float | None) -> DepthImage:
    if isinstance(depth, np.ndarray) and depth.size > MAX_PIXELS:
        raise ModelError(f"a depth image has {depth.size:,} pixels, and the limit is {MAX_PIXELS:,}")
    depths = numbers(depth, "a depth image")
    depths = depths[..., 0] if depths.shape[2:] == (1,) else depths
    if depths.ndim != 2 or not 0 < depths.size <= MAX_PIXELS:
        raise ModelError(f"a depth image must be shaped (height, width), not {depths.shape}")
    if scale is None and isinstance(depth, np.ndarray) and depth.dtype.kind in "iu":
        raise ModelError("a depth image of whole numbers needs scale=, in metres a unit; for millimetres it is 0.001")
    if scale is not None:
        depths *= positive(scale, "scale")
    some = depths.ravel()[:: 1 + depths.size // _PIXELS_JUDGED]
    if len(some := some[(some > 0) & (some < math.inf)]) and (usual := np.sort(some)[len(some) // 2]) > _FURTHEST:
        raise ModelError(f"the depths are about {usual:.0f} m; if they are millimetres, give scale=0.001")
    return DepthImage(depths, _read_intrinsics(intrinsics, depths.shape))


def _read_intrinsics(given: ArrayLike, shape: tuple[int, ...]) -> FloatArray:
    values = numbers(given, "intrinsics").ravel()
    if values.size == 9 and not values[[1, 3, 6, 7]].any() and values[8] == 1:
        values = values[[0, 4, 2, 5]]
    if values.size != 4 or not np.isfinite(values).all() or not (values[:2] > 0).all():
        raise ModelError(
            "intrinsics must be (fx, fy, cx, cy) in pixels, or the matrix [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]"
        )
    (height, width), (cx, cy) = shape, values[2:]
    if not (-0.5 <= cx <= width and -0.5 <= cy <= height):
        raise ModelError(
            f"the principal point ({cx:g}, {cy:g}) is outside the image of {width} x {height}; "
            "are the intrinsics for another resolution?"
        )
    return values


@kernel
def _deproject(depths: FloatArray, intrinsics: FloatArray, points: FloatArray) -> int:
    count, per_column, cx = 0, 1 / intrinsics[0], intrinsics[2]
    for row in range(depths.shape[0]):
        down = (row - intrinsics[3]) / intrinsics[1]
        for column in range(depths.shape[1]):
            depth = depths[row, column]
            if 0 < depth < 1e100:
                points[count, 0], points[count, 1], points[count, 2] = (
                    (column - cx) * per_column * depth,
                    down * depth,
                    depth,
                )
                count += 1
    return count
