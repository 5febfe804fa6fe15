"""Configuration space on a grid."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cspace.errors import SpaceError
from cspace.path import JointPath
from robots.geometry.shapes import Shape
from robots.values import Array, BoolArray, FloatArray, Frozen, assign, numbers, read_only, whole

if TYPE_CHECKING:
    from cspace.space import Space

MAX_AXES = 4


class Grid(NamedTuple):
    """For each axis of a map: where its joint stands in a configuration, whether it wraps, and a cell's width."""

    columns: list[int]
    wraps: BoolArray
    spacings: FloatArray


class Map(Frozen):
    """Cells over some joints, each blocked if the pose at its centre is not free. Make one with `Space.rasterize`.

    `blocked[i, j]` is the pose with `joints` at `axes[0][i]` and `axes[1][j]` and the rest as in `fixed`. `shadows`
    and `self_shadow` show what blocks it. A free cell says nothing of the poses between centres, so planners prove
    the edges of a route separately.
    """

    space: Space | None
    joints: tuple[str, ...]
    axes: tuple[Array, ...]
    fixed: Array
    blocked: Array
    self_shadow: Array
    _shadows: dict[str, Array]
    # Where the map's joints stand in a configuration, and which of them wrap.
    _columns: list[int]
    _wraps: Array
    # The cells by which it has been grown, and for a map loaded with no space, the digests of the one it was drawn for.
    _growth: int = 0
    _drawn_for: Sequence[str] = ()

    def __init__(self) -> None:
        raise SpaceError("make a Map with Space.rasterize or Map.from_array")

    @classmethod
    def _make(
        cls,
        space: Space | None,
        joints: Sequence[str],
        axes: Sequence[Array],
        fixed: Array,
        blocked: Array,
        shadows: Mapping[str, Array],
        self_shadow: Array,
    ) -> Map:
        made = object.__new__(cls)
        assign(
            made,
            space=space,
            joints=tuple(joints),
            axes=tuple(map(read_only, axes)),
            fixed=fixed,
            blocked=np.ascontiguousarray(blocked),
        )
        assign(made, self_shadow=self_shadow, _shadows={name: read_only(shadow) for name, shadow in shadows.items()})
        columns = [(space.robot.joint_names if space else made.joints).index(joint) for joint in joints]
        assign(made, _columns=columns, _wraps=space.robot.wraps[columns] if space else np.zeros(len(joints), np.bool_))
        return made

    def _with(self, shadows: Mapping[str, Array], **changes: Any) -> Map:
        twin = object.__new__(Map)
        assign(twin, **vars(self) | changes | {"_shadows": {name: read_only(layer) for name, layer in shadows.items()}})
        return twin

    @classmethod
    def from_array(cls, blocked: ArrayLike) -> Map:
        """A map of unit cells, blocked where the array is not zero. It has no space, so its routes carry no proof."""
        cells = numbers(blocked, "blocked", SpaceError)
        if not 1 <= cells.ndim <= MAX_AXES or not cells.size:
            raise SpaceError(f"a map needs cells along 1 to {MAX_AXES} axes, but the array's shape is {cells.shape}")
        axes = [np.arange(float(count)) for count in cells.shape]
        names = [f"axis {index}" for index in range(cells.ndim)]
        return cls._make(None, names, axes, np.zeros(cells.ndim), cells != 0, {}, np.zeros(cells.shape, np.bool_))

    @property
    def shadows(self) -> Mapping[str, Array]:
        """For each obstacle, the cells that it blocks."""
        return MappingProxyType(self._shadows)

    def grown(self, cells: int) -> Map:
        """This map with all that is blocked spread by `cells` along every axis and diagonal."""
        cells = whole(cells, "cells", SpaceError)
        shadows = {name: self._spread(shadow, cells) for name, shadow in self._shadows.items()}
        blocked, own = self._spread(self.blocked, cells), self._spread(self.self_shadow, cells)
        return self._with(shadows, blocked=blocked, self_shadow=own, _growth=self._growth + cells)

    def _spread(self, layer: Array, cells: int) -> Array:
        from scipy import ndimage

        modes = ["wrap" if wraps else "constant" for wraps in self._wraps]
        return ndimage.maximum_filter(layer, 2 * min(cells, max(layer.shape)) + 1, mode=modes)

    def regions(self) -> Array:
        """A number for each connected set of free cells, from 1 up, and 0 for a blocked cell."""
        from scipy import ndimage

        from cspace.collision.solids.topology import components

        labels, count = ndimage.label(~self.blocked)
        if not self._wraps.any():
            return labels
        seams = np.concatenate(
            [np.moveaxis(labels.take([0, -1], axis), axis, -1).reshape(-1, 2) for axis in np.flatnonzero(self._wraps)]
        )
        return components(count + 1, *seams[seams.min(axis=1) > 0].T)[labels]

    def distances(self) -> Array:
        """For each cell, the Euclidean distance in joint space to the nearest blocked one, or infinity."""
        from scipy import ndimage

        if not self.blocked.any():
            return np.full(self.blocked.shape, np.inf)
        borders = [size // 2 + 1 if wraps else 0 for size, wraps in zip(self.blocked.shape, self._wraps, strict=True)]
        tiled = np.pad(~self.blocked, [(border, border) for border in borders], "wrap")
        inner = tuple(slice(border, border + size) for border, size in zip(borders, self.blocked.shape, strict=True))
        return ndimage.distance_transform_edt(tiled, grid_of(self).spacings)[inner]

    def with_obstacle(self, name: str, shape: Shape) -> Map:
        """The map of the scene with one obstacle added or replaced. Only that obstacle's shadow is drawn again."""
        from cspace.maps.raster import draw_shadow

        if self.space is None:
            raise SpaceError("this map has no space, so it cannot be redrawn")
        space = self.space.with_scene(self.space.scene | {name: shape})
        drawn = draw_shadow(space, name, self.fixed, self._columns, self.axes)
        shadows = self._shadows | {name: self._spread(drawn, self._growth) if self._growth else drawn.copy()}
        return self._with(shadows, space=space, blocked=np.logical_or.reduce([self.self_shadow, *shadows.values()]))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .npz archive. It holds the cells and the digests of the space, but not the space."""
        from cspace.maps.files import write_map

        write_map(self, Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str], space: Space | None = None) -> Map:
        """Read a map. Give the space that it was drawn for, to plan proven routes on it."""
        from cspace.maps.files import read_map

        return read_map(Path(path), space)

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


def grid_of(cells: Map) -> Grid:
    spacings = np.array([axis[1] - axis[0] if len(axis) > 1 else 1.0 for axis in cells.axes])
    return Grid(cells._columns, cells._wraps, spacings)


def with_blocked(cells: Map, blocked: BoolArray) -> Map:
    """The same grid with other cells blocked, and no shadows."""
    return cells._with({}, blocked=blocked)
