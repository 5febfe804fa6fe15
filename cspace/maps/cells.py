"""The data of a map. Drawing it, files and plots need no more than this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from cspace.scene import Scene
from cspace.validation.validator import MotionValidator
from robots.geometry.shapes import Shape
from robots.model.robot import Robot
from robots.values import BoolArray, FloatArray, Frozen, assign, read_only

MAX_AXES = 4


class MappedSpace(Protocol):
    """What a map needs of its `Space`."""

    robot: Robot
    scene: Scene
    _validator: MotionValidator

    def with_scene(self, scene: Mapping[str, Shape]) -> Self: ...


AnySpace = TypeVar("AnySpace", bound=MappedSpace)


class Cells(Frozen, Generic[AnySpace]):
    """The base of `Map`, which documents the fields."""

    space: AnySpace | None
    joints: tuple[str, ...]
    axes: tuple[FloatArray, ...]
    fixed: FloatArray
    blocked: BoolArray
    self_shadow: BoolArray
    _shadows: dict[str, BoolArray]
    _columns: list[int]
    _wraps: BoolArray
    # The cells by which it has been grown, and for a map loaded with no space, the digests of the one it was drawn for.
    _growth: int = 0
    _drawn_for: Sequence[str] = ()

    @classmethod
    def _make(
        cls,
        space: AnySpace | None,
        joints: Sequence[str],
        axes: Sequence[FloatArray],
        fixed: FloatArray,
        blocked: BoolArray,
        shadows: Mapping[str, BoolArray],
        self_shadow: BoolArray,
    ) -> Self:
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

    def _with(self, shadows: Mapping[str, BoolArray], **changes: Any) -> Self:
        twin = object.__new__(type(self))
        assign(twin, **vars(self) | changes | {"_shadows": {name: read_only(layer) for name, layer in shadows.items()}})
        return twin

    @property
    def shadows(self) -> Mapping[str, BoolArray]:
        """For each obstacle, the cells that it blocks."""
        return MappingProxyType(self._shadows)


AnyCells = TypeVar("AnyCells", bound=Cells)


class Grid(NamedTuple):
    """For each axis of a map: where its joint stands in a configuration, whether it wraps, and a cell's width."""

    columns: list[int]
    wraps: BoolArray
    spacings: FloatArray


def grid_of(cells: Cells) -> Grid:
    spacings = np.array([axis[1] - axis[0] if len(axis) > 1 else 1.0 for axis in cells.axes])
    return Grid(cells._columns, cells._wraps, spacings)


def with_blocked(cells: AnyCells, blocked: BoolArray) -> AnyCells:
    """The same grid with other cells blocked, and no shadows."""
    return cells._with({}, blocked=blocked)
