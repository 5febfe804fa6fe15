"""Filling a map with the kernel."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cspace.errors import SpaceError
from cspace.maps.cells import MAX_AXES
from cspace.validation.validator import MotionValidator
from robots._jit.lanes import WIDTH
from robots.errors import listed, unknown
from robots.model.configuration import LIMIT_NOISE, Configuration, as_configuration
from robots.model.ranges import range_fault
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray, IntArray, numbers, positive

Progress = Callable[[float], None] | None

MAX_CELLS = 500_000_000
# A search over the map needs about this much for each cell, beside the shadows.
_SEARCH_BYTES_A_CELL = 24
_VALUES_IN_A_CHUNK = 500_000
_BAND_ROWS = math.isqrt(WIDTH)


class Raster(NamedTuple):
    joints: Sequence[str]
    axes: Sequence[FloatArray]
    fixed: FloatArray
    blocked: BoolArray
    shadows: dict[str, BoolArray]
    self_shadow: BoolArray


def rasterize(
    validator: MotionValidator,
    joints: Sequence[str] | None,
    resolution: ArrayLike,
    fixed: Configuration | None,
    progress: Progress,
) -> Raster:
    robot = validator.robot
    names = map_joints(robot, joints)
    columns = [robot.joint_names.index(name) for name in names]
    steps = numbers(resolution, "resolution", SpaceError)
    if steps.shape not in ((), (len(names),)):
        raise SpaceError(f"resolution must be one number, or one for each of {listed(names)}")
    sizes = [positive(step, "resolution", SpaceError) for step in np.broadcast_to(steps, len(names)).tolist()]
    shape = tuple(_cell_count(robot, column, size) for column, size in zip(columns, sizes, strict=True))
    _check_size(shape, len(validator.scene))
    axes = [_axis(robot, *entry) for entry in zip(columns, sizes, shape, strict=True)]
    rest = _resting_pose(robot, fixed, columns)

    shadows, own = draw_shadows(validator, validator.checker.checks, rest, columns, axes, progress)
    if validator.constraints:
        for cells, configurations in _chunks(rest, columns, axes, 16):
            for constraint in validator.constraints:
                own.ravel()[cells] |= constraint.gaps(robot, configurations) < 0
            if progress:
                progress(1.0)
    return Raster(names, axes, rest, np.logical_or.reduce([own, *shadows.values()]), shadows, own)


def draw_shadow(
    validator: MotionValidator, name: str, rest: FloatArray, columns: list[int], axes: Sequence[FloatArray]
) -> BoolArray:
    """What one obstacle blocks."""
    return draw_shadows(validator, validator.checker.against(name), rest, columns, axes)[0][name]


def draw_shadows(
    validator: MotionValidator,
    checks: IntArray,
    rest: FloatArray,
    columns: list[int],
    axes: Sequence[FloatArray],
    progress: Progress = None,
) -> tuple[dict[str, BoolArray], BoolArray]:
    """What some checks block: for each obstacle, and for the arm itself."""
    checker, shape = validator.checker, tuple(map(len, axes))
    layers = np.zeros((len(checker.obstacle_names) + 1, *shape), np.bool_)
    checks = checks[checker.can_fail(checks)]
    # A check that some of the joints do not affect is made on the smaller grid of those that do.
    _, firsts, entity = np.unique(checks[:, 0], return_index=True, return_inverse=True)
    by_entity = [checker.lipschitz_constants(check)[columns] > 0 for check in checks[firsts]]
    varied = np.array(by_entity).reshape(-1, len(axes))[entity]
    done, total = 0, np.where(varied, shape, 1).prod(axis=1).sum()
    for pattern in np.unique(varied, axis=0):
        chosen = checks[(varied == pattern).all(axis=1)]
        grid = [axis if varies else axis[:1] for axis, varies in zip(axes, pattern, strict=True)]
        obstacles, slots = np.unique(chosen[:, 1], return_inverse=True)
        hits = np.empty((len(obstacles), math.prod(map(len, grid))), np.bool_)
        for cells, configurations in _chunks(rest, columns, grid, len(obstacles)):
            # The full grid comes last, and need not find again the hits that the smaller ones found.
            known = layers.reshape(len(layers), -1)[np.ix_(obstacles, cells)] if pattern.all() else None
            hits[:, cells] = checker.hits(configurations, chosen, slots, known)
            done += len(configurations) * len(chosen)
            if progress:
                progress(done / total)
        for obstacle, shadow in zip(obstacles, hits, strict=True):
            layers[obstacle] |= shadow.reshape([len(axis) for axis in grid])
    *by_obstacle, own = layers
    drawn = dict(zip(checker.obstacle_names, by_obstacle, strict=True))
    return {name: drawn[name] if name in drawn else np.zeros(shape, np.bool_) for name in validator.scene}, own


def map_joints(robot: Robot, joints: Sequence[str] | None) -> tuple[str, ...]:
    names = robot.joint_names if joints is None else (joints,) if isinstance(joints, str) else tuple(joints)
    for name in names:
        if not isinstance(name, str) or name not in robot.joint_names:
            raise SpaceError(f"the map names an {unknown('joint', name, robot.joint_names)}")
    if not 1 <= len(names) <= MAX_AXES or len(set(names)) < len(names):
        raise SpaceError(f"a map takes 1 to {MAX_AXES} different joints, not {listed(names)}")
    return names


def _cell_count(robot: Robot, column: int, size: float) -> int:
    lower, upper = (limit[column] for limit in joint_space_of(robot).finite_range)
    cells = min(float(upper - lower) / size, 1e18)
    return max(round(cells), 3) if robot.wraps[column] else math.floor(cells + 1e-9) + 1


def _axis(robot: Robot, column: int, size: float, count: int) -> FloatArray:
    """Cell centres. Around a whole turn their spacing is adjusted to fit, and otherwise they are centred."""
    lower, upper = (limit[column] for limit in joint_space_of(robot).finite_range)
    if robot.wraps[column]:
        return np.linspace(lower, upper, count, endpoint=False)
    return np.clip((lower + upper) / 2 + (np.arange(count) - (count - 1) / 2) * size, lower, upper)


def _check_size(shape: tuple[int, ...], obstacles: int) -> None:
    cells = math.prod(shape)
    needed = cells * (obstacles + 2 + _SEARCH_BYTES_A_CELL)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 8e9
    if cells > MAX_CELLS or needed > memory / 2:
        raise SpaceError(
            f"a map of {' x '.join(map(str, shape))} cells is too large: it needs {needed / 1e9:.3g} GB of memory, "
            f"and the limit is half of this machine's {memory / 1e9:.0f} GB or {MAX_CELLS:,} cells; "
            "use a coarser resolution or fewer joints"
        )


def _resting_pose(robot: Robot, fixed: Configuration | None, columns: list[int]) -> FloatArray:
    zero = joint_space_of(robot).zero()
    rest = zero if fixed is None else as_configuration(robot, fixed, "fixed", SpaceError, zero)
    rest[columns] = zero[columns]
    if fault := range_fault(robot, rest, LIMIT_NOISE):
        raise SpaceError(f"in fixed, {fault}", cause=fault)
    return rest


def _chunks(
    rest: FloatArray, columns: list[int], grid: Sequence[FloatArray], values_a_cell: int
) -> Iterator[tuple[IntArray, FloatArray]]:
    """Indices in the flattened grid, with their configurations.

    They run down and along bands of a few rows, so that the kernel's lanes hold a square of cells, which are alike.
    """
    shape = tuple(map(len, grid))
    count, chunk = math.prod(shape), max(_VALUES_IN_A_CHUNK // (values_a_cell + len(rest)), 16)
    for first in range(0, count, chunk):
        band, within = np.divmod(np.arange(first, min(first + chunk, count)), _BAND_ROWS * shape[-1])
        across, down = np.divmod(within, np.minimum(count // shape[-1] - _BAND_ROWS * band, _BAND_ROWS))
        cells = (_BAND_ROWS * band + down) * shape[-1] + across
        configurations = np.tile(rest, (len(cells), 1))
        for column, axis, indices in zip(columns, grid, np.unravel_index(cells, shape), strict=True):
            configurations[:, column] = axis[indices]
        yield cells, configurations
