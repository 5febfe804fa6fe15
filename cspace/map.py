"""Configuration space on a grid."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cspace.errors import SpaceError
from cspace.path import JointPath
from robots.values import Array, Frozen, numbers, read_only, whole

if TYPE_CHECKING:
    from cspace.space import Space

MOST_AXES = 4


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
        made._set(space=space, joints=tuple(joints), axes=tuple(map(read_only, axes)), fixed=fixed, blocked=blocked)
        made._set(self_shadow=self_shadow, _shadows={name: read_only(shadow) for name, shadow in shadows.items()})
        return made

    @classmethod
    def from_array(cls, blocked: ArrayLike) -> Map:
        """A map of unit cells, blocked where the array is not zero. It has no space, so its routes carry no proof."""
        cells = numbers(blocked, "blocked", SpaceError)
        if not 1 <= cells.ndim <= MOST_AXES or not cells.size:
            raise SpaceError(f"a map needs cells along 1 to {MOST_AXES} axes, but the array's shape is {cells.shape}")
        axes = [np.arange(float(count)) for count in cells.shape]
        names = [f"axis {index}" for index in range(cells.ndim)]
        return cls._make(None, names, axes, np.zeros(cells.ndim), cells != 0, {}, np.zeros(cells.shape, np.bool_))

    @property
    def shadows(self) -> Mapping[str, Array]:
        """For each obstacle, the cells that it blocks."""
        return MappingProxyType(self._shadows)

    @property
    def _columns(self) -> list[int]:
        """Where the map's joints stand in a configuration."""
        names = self.space.robot.joint_names if self.space else self.joints
        return [names.index(joint) for joint in self.joints]

    @property
    def _wraps(self) -> Array:
        return self.space.robot.wraps[self._columns] if self.space else np.zeros(len(self.joints), np.bool_)

    def grown(self, cells: int) -> Map:
        """This map with all that is blocked spread by `cells` along every axis and diagonal."""
        from scipy import ndimage

        size = 2 * min(whole(cells, "cells", SpaceError), max(self.blocked.shape)) + 1
        modes = ["wrap" if wraps else "constant" for wraps in self._wraps]

        def grow(layer: Array) -> Array:
            return ndimage.maximum_filter(layer, size, mode=modes)

        shadows = {name: grow(shadow) for name, shadow in self._shadows.items()}
        blocked, own = grow(self.blocked), grow(self.self_shadow)
        return self._make(self.space, self.joints, self.axes, self.fixed, blocked, shadows, own)

    def plot(self, paths: JointPath | Mapping[str, JointPath] | None = None, *, ax: Any = None) -> Any:
        """Draw a map of one or two joints, with paths by label, and return the matplotlib axes."""
        from cspace.plots import plot_map

        return plot_map(self, {"path": paths} if isinstance(paths, JointPath) else paths or {}, ax)

    def __repr__(self) -> str:
        size = " x ".join(map(str, self.blocked.shape))
        return f"<Map of {', '.join(self.joints)}: {size} cells, {self.blocked.mean():.1%} blocked>"
