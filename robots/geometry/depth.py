"""Depth images, as a pinhole camera gives them: x to the right, y down, and depth along z."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robots._jit.compiler import inline, kernel
from robots.errors import ModelError
from robots.values import FloatArray, IntArray, numbers, positive

MAX_PIXELS = 10_000_000
# A greater depth counts as infinite.
FURTHEST_POINT = 1e100
# An image whose usual depth is not between these many metres is in another unit.
_NEAREST, _FURTHEST = 0.02, 50.0
_PIXELS_JUDGED = 1000
# A speck is a patch of blanks that spans at most this angle, 10 mm at 1 m, or else two pixels.
_SPECK = 0.01
# While specks are filled, these mark the blanks that are in a wider patch, and those of the patch in hand.
_WIDE, _IN_HAND = -1.0, -2.0
# A camera fits an image of points if it puts them within this fraction of the image's width of their pixels. That
# leaves room for a lens's distortion.
_MISFIT = 0.02
# The axes of a camera's image in its optical frame, and in a frame with x forward and z up (REP 103).
_CAMERA_AXES = np.eye(3), np.array([[0.0, -1, 0], [0, 0, -1], [1, 0, 0]])


class DepthImage(NamedTuple):
    """`depths` are metres. A blank is NaN, or not above zero; infinity says that nothing is there."""

    depths: FloatArray
    # The focal lengths and the principal point, in pixels: fx, fy, cx and cy.
    intrinsics: FloatArray

    def points(self) -> FloatArray:
        points = np.empty((self.depths.size, 3))
        return points[: _deproject(self.depths, self.intrinsics, points)]

    @property
    def matrix(self) -> FloatArray:
        fx, fy, cx, cy = self.intrinsics
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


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
    _check_unit(depths, scale)
    return DepthImage(depths, _read_intrinsics(intrinsics, depths.shape))


def _check_unit(depths: FloatArray, scale: float | None) -> None:
    some = depths.ravel()[:: 1 + depths.size // _PIXELS_JUDGED]
    some = some[(some > 0) & (some < math.inf)]
    if len(some) < _PIXELS_JUDGED // 10:
        some = depths[(depths > 0) & (depths < math.inf)]
    if not len(some):
        return
    usual = np.partition(some, len(some) // 2)[len(some) // 2]
    if usual > _FURTHEST:
        raise ModelError(f"the depths are about {usual:.0f} m; if they are millimetres, give scale=0.001")
    if usual < _NEAREST:
        raise ModelError(
            f"with scale={scale} the depths are about {usual * 1000:.2g} mm, which is too near for a camera; scale is "
            "the metres in a unit of depth, so leave it out for an image in metres"
        )


def fitted_camera(points: FloatArray) -> FloatArray | None:
    """The matrix of a pinhole camera at the origin that gives this image of points, if there is one. NaN is a blank."""
    pixels = np.flatnonzero(np.isfinite(points.sum(axis=2)))
    if len(pixels) > _PIXELS_JUDGED:
        pixels = pixels[np.random.default_rng(0).integers(len(pixels), size=_PIXELS_JUDGED)]
    (height, width), (rows, columns) = points.shape[:2], np.divmod(pixels, points.shape[1])
    for axes in _CAMERA_AXES:
        seen = points[rows, columns] @ axes.T
        if not (len(seen) and (seen[:, 2] > 0).all()):
            continue
        slopes, places = seen[:, :2] / seen[:, 2:], np.column_stack([columns, rows])
        spreads, varies = slopes - slopes.mean(axis=0), np.ptp(places, axis=0) > 0
        with np.errstate(all="ignore"):
            focals = (spreads * places).sum(axis=0) / (spreads * spreads).sum(axis=0)
        # One row or column of points has only one focal length to give.
        focals = np.where(varies, focals, focals[::-1])
        if not (varies.any() and np.isfinite(focals).all() and (focals > 0).all()):
            continue
        centre = (places - slopes * focals).mean(axis=0)
        is_in_image = (centre >= -0.5).all() and (centre <= (width, height)).all()
        if is_in_image and np.abs(slopes * focals + centre - places).max() <= _MISFIT * width:
            return np.array([[focals[0], 0, centre[0]], [0, focals[1], centre[1]], [0, 0, 1]]) @ axes
    return None


def fill_specks(depths: FloatArray, focal: float, *, nearest: bool) -> None:
    """Give each small patch of zeros the nearest, or else the furthest, depth round it. Other zeros turn negative."""
    span = max(min(round(_SPECK * focal), max(depths.shape)), 2)
    _fill_specks(depths, span, nearest, np.empty(((span + 2) ** 2, 2), np.int64))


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


@inline
def _gather(depths: FloatArray, span: int, nearest: bool, patch: IntArray) -> tuple[int, float]:
    """Extend `patch` from its first pixel. Gives its size, and the depth to fill it with."""
    done, count, fill = 0, 1, _WIDE
    top = bottom = patch[0, 0]
    left = right = patch[0, 1]
    while done < count:
        y, x = patch[done, 0], patch[done, 1]
        top, bottom, left, right, done = min(top, y), max(bottom, y), min(left, x), max(right, x), done + 1
        if max(bottom - top, right - left) >= span:
            return count, _WIDE
        for row, column in ((y, x - 1), (y - 1, x), (y, x + 1), (y + 1, x)):
            if 0 <= row < depths.shape[0] and 0 <= column < depths.shape[1]:
                depth = depths[row, column]
                if depth == _WIDE:
                    return count, _WIDE
                if depth == 0:
                    depths[row, column], patch[count, 0], patch[count, 1] = _IN_HAND, row, column
                    count += 1
                elif depth > 0 and (fill == _WIDE or (depth < fill) == nearest):
                    fill = depth
    return count, fill


@kernel
def _fill_specks(depths: FloatArray, span: int, nearest: bool, patch: IntArray) -> None:
    for row in range(depths.shape[0]):
        for column in range(depths.shape[1]):
            if depths[row, column] == 0:
                depths[row, column], patch[0, 0], patch[0, 1] = _IN_HAND, row, column
                count, fill = _gather(depths, span, nearest, patch)
                for index in range(count):
                    depths[patch[index, 0], patch[index, 1]] = fill


@kernel
def _deproject(depths: FloatArray, intrinsics: FloatArray, points: FloatArray) -> int:
    count, per_column, cx = 0, 1 / intrinsics[0], intrinsics[2]
    for row in range(depths.shape[0]):
        down = (row - intrinsics[3]) / intrinsics[1]
        for column in range(depths.shape[1]):
            depth = depths[row, column]
            if 0 < depth < FURTHEST_POINT:
                points[count, 0], points[count, 1], points[count, 2] = (
                    (column - cx) * per_column * depth,
                    down * depth,
                    depth,
                )
                count += 1
    return count
