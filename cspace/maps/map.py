"""Configuration space on a grid."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cspace.errors import SpaceError
from cspace.graphs import components
from cspace.maps.cells import MAX_AXES, AnySpace, Cells, grid_of
from cspace.maps.files import read_map, write_map
from cspace.maps.raster import Progress, draw_shadow, rasterize
from cspace.path import JointPath
from cspace.scene import require_still
from robots.arguments import explains_arguments
from robots.geometry.shapes import Shape
from robots.model.configuration import Configuration
from robots.values import BoolArray, FloatArray, IntArray, numbers, whole


@explains_arguments
class Map(Cells[AnySpace]):
    """Cells over some joints, each blocked if the pose at its centre is not free. Make one with `Space.rasterize`.

    `blocked[i, j]` is the pose with `joints` at `axes[0][i]` and `axes[1][j]` and the rest as in `fixed`. `shadows`
    and `self_shadow` show what blocks it. A free cell says nothing of the poses between centres, so planners prove
    the edges of a route separately.

    Examples:
        >>> cells = plane.rasterize(["joint1", "joint2"], resolution=0.1)
        >>> cells.blocked.shape, list(cells.shadows)
        ((61, 61), ['post'])
    """

    def __init__(self) -> None:
        raise SpaceError("make a Map with Space.rasterize or Map.from_array")

    @classmethod
    def from_array(cls, blocked: ArrayLike) -> Self:
        """A map of unit cells, blocked where the array is not zero. It has no space, so its routes carry no proof."""
        cells = numbers(blocked, "blocked", SpaceError)
        if not 1 <= cells.ndim <= MAX_AXES or not cells.size:
            raise SpaceError(f"a map needs cells along 1 to {MAX_AXES} axes, but the array's shape is {cells.shape}")
        axes = [np.arange(float(count)) for count in cells.shape]
        names = [f"axis {index}" for index in range(cells.ndim)]
        return cls._make(None, names, axes, np.zeros(cells.ndim), cells != 0, {}, np.zeros(cells.shape, np.bool_))

    def grown(self, cells: int) -> Self:
        """This map with all that is blocked spread by `cells` along every axis and diagonal."""
        cells = whole(cells, "cells", SpaceError)
        shadows = {name: self._spread(shadow, cells) for name, shadow in self._shadows.items()}
        blocked, own = self._spread(self.blocked, cells), self._spread(self.self_shadow, cells)
        return self._with(shadows, blocked=blocked, self_shadow=own, _growth=self._growth + cells)

    def _spread(self, layer: BoolArray, cells: int) -> BoolArray:
        from scipy import ndimage

        modes = ["wrap" if wraps else "constant" for wraps in self._wraps]
        return ndimage.maximum_filter(layer, 2 * min(cells, max(layer.shape)) + 1, mode=modes)

    def regions(self) -> IntArray:
        """A number for each connected set of free cells, from 1 up, and 0 for a blocked cell."""
        from scipy import ndimage

        labels, count = ndimage.label(~self.blocked)
        if not self._wraps.any():
            return labels
        seams = np.concatenate(
            [np.moveaxis(labels.take([0, -1], axis), axis, -1).reshape(-1, 2) for axis in np.flatnonzero(self._wraps)]
        )
        return components(count + 1, *seams[seams.min(axis=1) > 0].T)[labels]

    def distances(self) -> FloatArray:
        """For each cell, the Euclidean distance in joint space to the nearest blocked one, or infinity."""
        from scipy import ndimage

        if not self.blocked.any():
            return np.full(self.blocked.shape, np.inf)
        borders = [size // 2 + 1 if wraps else 0 for size, wraps in zip(self.blocked.shape, self._wraps, strict=True)]
        tiled = np.pad(~self.blocked, [(border, border) for border in borders], "wrap")
        inner = tuple(slice(border, border + size) for border, size in zip(borders, self.blocked.shape, strict=True))
        return ndimage.distance_transform_edt(tiled, grid_of(self).spacings)[inner]

    def with_obstacle(self, name: str, shape: Shape) -> Self:
        """The map of the scene with one obstacle added or replaced. Only that obstacle's shadow is drawn again."""
        if self.space is None:
            raise SpaceError("this map has no space, so it cannot be redrawn")
        space = self.space.with_scene(self.space.scene | {name: shape})
        require_still(space.scene)
        drawn = draw_shadow(space._validator, name, self.fixed, self._columns, self.axes)
        shadows = self._shadows | {name: self._spread(drawn, self._growth) if self._growth else drawn.copy()}
        return self._with(shadows, space=space, blocked=np.logical_or.reduce([self.self_shadow, *shadows.values()]))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .npz archive. It holds the cells and the digests of the space, but not the space."""
        write_map(self, Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str], space: AnySpace | None = None) -> Self:
        """Read a map. Give the space that it was drawn for, to plan proven routes on it."""
        if space is not None and not hasattr(space, "rasterize"):
            raise SpaceError(f"space must be a cspace.Space, not a {type(space).__name__}")
        return read_map(cls, Path(path), space)

    def plot(self, paths: JointPath | Mapping[str, JointPath] | None = None, *, ax: Any = None) -> Any:
        """Draw a map of one or two joints, with paths by label, and return the matplotlib axes."""
        from cspace.maps.plots import plot_map

        return plot_map(self, {"path": paths} if isinstance(paths, JointPath) else paths or {}, ax)

    def _repr_png_(self) -> bytes | None:
        """How a notebook shows it."""
        from robots.trajectory.plots import as_png

        return as_png(lambda figure: self.plot(ax=figure.subplots())) if len(self.joints) <= 2 else None

    def __repr__(self) -> str:
        size = " x ".join(map(str, self.blocked.shape))
        return f"<Map of {', '.join(self.joints)}: {size} cells, {self.blocked.mean():.1%} blocked>"


def draw_map(
    space: AnySpace,
    joints: Sequence[str] | None,
    resolution: ArrayLike,
    fixed: Configuration | None,
    progress: Progress,
) -> Map[AnySpace]:
    return Map._make(space, *rasterize(space._validator, joints, resolution, fixed, progress))
