"""Signed distances and their gradients, for a stack of configurations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from cspace.collision.checker import Checker
from cspace.collision.distances.separation import Separation, find_separation, new_separation
from cspace.collision.model.bounding_spheres import lanes_within
from cspace.collision.model.tables import SOLID, open_model, open_workspace
from cspace.collision.narrowphase.batch_check import MIN_POSE_GAP, fill_lanes, query_poses
from cspace.collision.narrowphase.forward_kinematics import place_bodies
from cspace.collision.narrowphase.nearest_points import (
    ZERO,
    Nearest,
    add_gradient,
    find_nearest,
    new_nearest,
    place_first,
)
from cspace.collision.narrowphase.pair_checks import nested
from cspace.collision.penetration_depth import place_pose
from cspace.collision.queries import SLICE_WORK
from robots._jit.bundle import Address, opener
from robots._jit.compiler import inline, kernel
from robots._jit.lanes import WIDTH, first_lane
from robots._jit.vectors import row_of
from robots.model.pairs import Pair
from robots.values import BoolArray, FloatArray, IntArray, cached_property

# The columns of a result.
_DISTANCE, _POINT, _OTHER_POINT, _GRADIENT = 0, slice(1, 4), slice(4, 7), slice(7, None)
# Room for so many results is made at a time, since most pairs are too far apart to have one.
_ROOM = 1 << 14

_open_nearest, _open_separation = opener(Nearest), opener(Separation)


@dataclass(frozen=True, eq=False)
class Distance:
    """How far a link or held object is from `other`, in metres; below zero, how deep the two overlap.

    `point` and `other_point` are in the world. They are the nearest points, or in an overlap the two that meet once the
    link is shifted out. `gradient` is the distance's derivative by each joint.
    """

    link: str
    other: str
    distance: float
    point: FloatArray
    other_point: FloatArray
    gradient: FloatArray


class Distances(Sequence[list[Distance]]):
    """For each configuration of a stack, the pairs that are nearer than `within`, nearest first.

    The arrays have a row for each configuration, and a column for each of `pairs`, which depend on the space alone.
    Where a pair is no nearer than `within`, its `distance` is `within`, its `gradient` is zero, and its points are NaN.
    """

    def __init__(
        self, names: NDArray[np.object_], count: int, within: float, cells: IntArray, results: FloatArray
    ) -> None:
        self._names, self.within, self._count, self._cells, self._results = names, within, count, cells, results

    @cached_property
    def pairs(self) -> tuple[Pair, ...]:
        return tuple((link, other) for link, other in self._names.tolist())

    @cached_property
    def distance(self) -> FloatArray:
        return self._dense(_DISTANCE, self.within)

    @cached_property
    def point(self) -> FloatArray:
        return self._dense(_POINT, np.nan)

    @cached_property
    def other_point(self) -> FloatArray:
        return self._dense(_OTHER_POINT, np.nan)

    @cached_property
    def gradient(self) -> FloatArray:
        return self._dense(_GRADIENT, 0.0)

    def _dense(self, columns: int | slice, beyond: float) -> FloatArray:
        values = self._results[:, columns]
        shape = self._count, len(self._names), *values.shape[1:]
        # Zeros cost no memory until they are written to.
        dense = np.full(shape, beyond) if beyond else np.zeros(shape)
        dense[self._cells[:, 0], self._cells[:, 1]] = values
        return dense

    @cached_property
    def _order(self) -> tuple[IntArray, IntArray]:
        """The results by configuration and then by distance, and where each configuration's begin."""
        order = np.lexsort((self._results[:, _DISTANCE], self._cells[:, 0]))
        return order, self._cells[order, 0].searchsorted(np.arange(self._count + 1))

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> list[Distance]: ...

    @overload
    def __getitem__(self, index: slice) -> Distances: ...

    def __getitem__(self, index: int | slice) -> Any:
        rows = range(self._count)[index]
        if isinstance(rows, range):
            places = np.full(self._count, -1)
            places[index] = np.arange(len(rows))
            cells = np.column_stack([places[self._cells[:, 0]], self._cells[:, 1]])
            kept = cells[:, 0] >= 0
            return Distances(self._names, len(rows), self.within, cells[kept], self._results[kept])
        order, starts = self._order
        chosen = order[starts[rows] : starts[rows + 1]]
        pairs = self._names[self._cells[chosen, 1]].tolist()
        return [
            Distance(link, other, float(row[_DISTANCE]), row[_POINT], row[_OTHER_POINT], row[_GRADIENT])
            for (link, other), row in zip(pairs, self._results[chosen], strict=True)
        ]

    def __repr__(self) -> str:
        overlapping = len(np.unique(self._cells[self._results[:, _DISTANCE] <= 0, 0]))
        return f"<Distances of {len(self.pairs)} pairs in {self._count} configurations; {overlapping} touch>"


def signed_distances(checker: Checker, configurations: FloatArray, within: float, with_depths: bool) -> Distances:
    """Gaps are measured first, and then depths, whose kernel is compiled only once something touches.

    Without depths, a pair that touches has some distance that is not above zero, and the rest of it means nothing.
    """
    q, checks, joints = np.array(configurations, np.float64, order="C"), checker.checks, configurations.shape[1]
    # An item is one check in WIDTH configurations.
    first, items, nearest = 0, -(-len(q) // WIDTH) * len(checks), new_nearest(joints, checker.compiled.layout.outlines)
    room, count = min(len(q) * len(checks), _ROOM) + WIDTH, 0
    cells, results = np.empty((room, 2), np.int64), np.empty((room, 7 + joints))
    while first < items:
        if count + WIDTH > len(cells):
            # The configurations so far show about how many results there will be.
            room = int(count * min(1.1 * items / first, 16.0)) + _ROOM
            cells, results = _with_room(cells[:count], room), _with_room(results[:count], room)
        first, count = _find_gaps(*checker.addresses, first, q, checks, within, nearest.address, count, cells, results)
    cells, results = cells[:count], results[:count]
    if with_depths and len(touching := np.flatnonzero(results[:, _DISTANCE] <= 0)):
        nearest.slot = 0
        job = new_separation(nearest)
        checker.in_slices(_find_depths, len(touching), q, checks, touching, job.address, cells, results)
    _name_sides(checker.compiled.origin, checker.are_turned_round, cells, results)
    return Distances(checker.check_names, len(q), within, cells, results)


def _with_room(rows: Any, room: int) -> Any:
    larger = np.empty((room, rows.shape[1]), rows.dtype)
    larger[: len(rows)] = rows
    return larger


@inline
def _write(found: Nearest, row: FloatArray) -> None:
    row[0] = found.distance
    for axis in range(3):
        row[1 + axis], row[4 + axis] = found.placed[0, axis], found.placed[1, axis]
    for joint in range(len(found.gradient)):
        row[7 + joint] = found.gradient[joint]


@kernel
def _find_gaps(
    model_at: Address,
    workspace_at: Address,
    first: int,
    q: FloatArray,
    checks: IntArray,
    within: float,
    nearest_at: Address,
    count: int,
    cells: IntArray,
    results: FloatArray,
) -> tuple[int, int]:
    """Add a result for each pair within reach, with its configuration and check in `cells`. A touch gets a zero.

    Gives the item to go on from, and the new `count` of results.
    """
    model, workspace, found = open_model(model_at), open_workspace(workspace_at), _open_nearest(nearest_at)
    query_poses(workspace, MIN_POSE_GAP)
    workspace.nesting = SOLID
    row, column = first // len(checks) * WIDTH, first % len(checks)
    filled = fill_lanes(workspace, q, row, len(q) - row)
    place_bodies(model.arm, workspace)
    while column < len(checks) and count + WIDTH <= len(cells) and workspace.work < SLICE_WORK:
        found.entity, found.obstacle = checks[column, 0], checks[column, 1]
        lanes = filled & lanes_within(model, workspace, found.entity, found.obstacle, within)
        enclosed = nested(model, workspace, found.entity, found.obstacle, lanes) if lanes and model.flags & SOLID else 0
        while lanes:
            found.slot = first_lane(lanes)
            lanes &= lanes - 1
            place_first(model, workspace, found, ZERO, ZERO)
            if enclosed >> found.slot & 1:
                found.distance = 0.0
            elif not find_nearest(model, workspace, found, within, 0.0, 1.0):
                continue
            found.gradient[:] = 0.0
            add_gradient(model, workspace, found, row_of(found.points, 2))
            cells[count, 0], cells[count, 1] = row + found.slot, column
            _write(found, results[count])
            count += 1
        first, column = first + 1, column + 1
    return first, count


@kernel
def _find_depths(
    model_at: Address,
    workspace_at: Address,
    first: int,
    q: FloatArray,
    checks: IntArray,
    touching: IntArray,
    job_at: Address,
    cells: IntArray,
    results: FloatArray,
) -> int:
    """Replace the results that are `touching`."""
    model, workspace, job = open_model(model_at), open_workspace(workspace_at), _open_separation(job_at)
    while first < len(touching) and workspace.work < SLICE_WORK:
        row, column = cells[touching[first], 0], cells[touching[first], 1]
        place_pose(model, workspace, q[row : row + 1])
        job.found.entity, job.found.obstacle = checks[column, 0], checks[column, 1]
        find_separation(model, workspace, job)
        _write(job.found, results[touching[first]])
        first += 1
    return first


@kernel
def _name_sides(origin: FloatArray, are_turned_round: BoolArray, cells: IntArray, results: FloatArray) -> None:
    """Put the points in the world, and in the order of their pair's names."""
    for row in range(len(results)):
        for axis in range(3):
            own, other = results[row, 1 + axis] + origin[axis], results[row, 4 + axis] + origin[axis]
            results[row, 1 + axis], results[row, 4 + axis] = (
                (other, own) if are_turned_round[cells[row, 1]] else (own, other)
            )
