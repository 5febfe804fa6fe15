"""A* on a map, from the exact start to the exact goal, with every edge proven."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cspace.map import Map
from cspace.path import JointPath, found_path
from cspace.space import Space
from planners.errors import NoRouteError, PlanningError
from planners.request import Deadline, Goal, checked_ends, each_goal
from planners.search import grid
from robots.configuration import Configuration
from robots.errors import listed
from robots.values import Array, numbers

# An end is joined to the nearest cells in reach. It looks this many cells away, and tries this many of them.
_JOINING_RADIUS = 3
_MOST_JOINS_TRIED = 128


@dataclass(frozen=True)
class AStar:
    """A planner that draws a map of `joints`, with the others as at the start, and searches it."""

    joints: Sequence[str] | None
    resolution: ArrayLike
    diagonal: bool = True

    def __call__(
        self, space: Space, start: Configuration, goals: Goal, *, seed: int = 0, timeout: float = 10.0
    ) -> JointPath:
        deadline = Deadline(timeout)
        space, ends = checked_ends(space, start, goals)
        cells = space.rasterize(self.joints, self.resolution, fixed=ends[0])
        return _Router(cells, space, ends, self.diagonal).route(deadline)


def astar(map: Map, start: Configuration, goal: Goal, *, diagonal: bool = True, timeout: float = 60.0) -> JointPath:
    """The shortest route over a map's cells to the goal, or to the nearest of a list of goals.

    The ends are configurations of the map's robot, or cell indices on a map from an array. A diagonal move never
    cuts the corner of a blocked cell. The path's `searched` holds the cells that were visited.
    """
    if not isinstance(map, Map):
        raise PlanningError(f"astar needs a cspace.Map, from Space.rasterize, not a {type(map).__name__}")
    deadline = Deadline(timeout)
    space, ends = checked_ends(map.space, start, goal) if map.space else (None, _cell_ends(map, start, goal))
    return _Router(map, space, ends, diagonal).route(deadline)


def _cell_ends(cells: Map, start: Configuration, goal: Goal) -> Array:
    rows = []
    for what, given in [("the start", start), *(("the goal", one) for one in each_goal(goal))]:
        row = numbers(given, what, PlanningError)
        if row.shape != (cells.blocked.ndim,) or not ((row > -0.5) & (row + 0.5 < cells.blocked.shape)).all():
            raise PlanningError(f"{what}, {row.tolist()}, is not a cell of a map shaped {cells.blocked.shape}")
        if cells.blocked[tuple(np.rint(row).astype(int))]:
            raise PlanningError(f"{what}, {row.tolist()}, is in a blocked cell")
        rows.append(row)
    return np.array(rows)


class _Router:
    """Searches, proves the route that it found, and searches again without any move that failed."""

    def __init__(self, cells: Map, space: Space | None, ends: Array, diagonal: bool) -> None:
        self.map, self.space, self.ends, self.diagonal = cells, space, ends, diagonal
        self.shape, self.columns, self.wraps = cells.blocked.shape, cells._columns, cells._wraps
        self.lowest = np.array([axis[0] for axis in cells.axes])
        self.spacings = np.array([axis[1] - axis[0] if len(axis) > 1 else 1.0 for axis in cells.axes])
        self.moves = grid.move_table(self.spacings, diagonal)
        self._check_other_joints()

    def _check_other_joints(self) -> None:
        off = np.abs(self.ends - self.map.fixed) > 1e-3
        off[:, self.columns] = False
        if off.any() and self.space:
            row, column = np.argwhere(off)[0]
            raise PlanningError(
                f"the {'goal' if row else 'start'} has {self.space.robot.joint_names[column]!r} at "
                f"{self.ends[row, column]:.4g}, but the map holds it at {self.map.fixed[column]:.4g}; "
                "add that joint to the map, or draw the map with fixed= at this pose"
            )

    def route(self, deadline: Deadline) -> JointPath:
        sources = self._joins(self.ends[0])
        targets = [(cell, toll, goal) for goal in self.ends[1:] for cell, toll in self._joins(goal)]
        for what, joins in (("start", sources), ("goal", targets)):
            if not joins:
                raise NoRouteError(
                    f"no route at this resolution: no free cell is in reach of the {what}; use finer cells"
                )
        bans: set[int] = set()
        while True:
            search = self._prepared(sources, targets, sorted(bans))
            while (reached := grid.run(search.address)) == grid.PAUSED:
                deadline.check(self.space, self.ends, "the search of the map did not end")
                if 2 * (search.heap_size + len(self.moves) + len(targets)) > len(search.heap):
                    search.heap = np.concatenate([search.heap, search.heap])
            closed = np.flatnonzero(search.state & grid.CLOSED)
            if reached == grid.EXHAUSTED:
                raise NoRouteError(self._no_route_message(closed))
            cells = np.empty(len(closed), np.int64)
            cells = cells[: grid.trace_back(search.address, targets[reached][0], cells)][::-1]
            waypoints = self._unwound(np.vstack([self.ends[0], self._poses(cells), targets[reached][2]]))
            failed = self._failed_edges(waypoints[1:-1])
            if not failed:
                moved = np.append(True, np.abs(np.diff(waypoints, axis=0)).max(axis=1) > 1e-12)
                waypoints = np.vstack([waypoints[moved][:-1] if moved.sum() > 1 else waypoints[:1], waypoints[-1]])
                return found_path(waypoints, self.space, self._poses(closed))
            bans.update(int(cells[edge]) * len(self.moves) + int(search.came_by[cells[edge + 1]]) for edge in failed)
            deadline.check(self.space, self.ends, f"{len(bans)} moves between free cells were blocked")

    def _poses(self, cells: Array) -> Array:
        poses = np.tile(self.map.fixed, (len(cells), 1))
        for column, axis, places in zip(self.columns, self.map.axes, np.unravel_index(cells, self.shape), strict=True):
            poses[:, column] = axis[places]
        return poses

    def _unwound(self, waypoints: Array) -> Array:
        return np.where(self.space.robot.wraps, np.unwrap(waypoints, axis=0), waypoints) if self.space else waypoints

    def _joins(self, end: Array) -> list[tuple[int, float]]:
        """Free cells with a proven move to `end`, each with its length."""
        place = (end[self.columns] - self.lowest) / self.spacings
        if not self.space:
            return [(int(np.ravel_multi_index(np.rint(place).astype(int), self.shape)), 0.0)]
        offsets = list(itertools.product(range(1 - _JOINING_RADIUS, _JOINING_RADIUS + 1), repeat=len(place)))
        places = np.floor(place).astype(int) + np.array(offsets)
        places = places[np.argsort(np.linalg.norm((places - place) * self.spacings, axis=1), kind="stable")]
        places = places[(self.wraps | ((places >= 0) & (places < self.shape))).all(axis=1)]
        cells = np.ravel_multi_index(places.T, self.shape, mode="wrap")
        cells = cells[~self.map.blocked.ravel()[cells]][:_MOST_JOINS_TRIED]
        edges = (self._unwound(np.array([end, pose])) for pose in self._poses(cells))
        joins = (
            (int(cell), float(np.linalg.norm(edge[1] - edge[0])))
            for cell, edge in zip(cells, edges, strict=True)
            if self.space._checker.first_block_on(edge) is None
        )
        return list(itertools.islice(joins, 2 ** len(place)))

    def _failed_edges(self, waypoints: Array) -> list[int]:
        failed: list[int] = []
        steps, first = np.diff(waypoints, axis=0), 0
        curves = np.stack([waypoints[:-1], steps], axis=1)
        while self.space and (block := self.space._checker.first_block(curves[first:], abs(steps[first:]))) is not None:
            failed.append(first + int(block))
            first = failed[-1] + 1
        return failed

    def _prepared(
        self, sources: list[tuple[int, float]], targets: list[tuple[int, float, Array]], bans: list[int]
    ) -> grid.GridSearch:
        blocked = self.map.blocked
        strides = np.cumprod([1, *self.shape[:0:-1]])[::-1]
        target_cells = np.array([cell for cell, _, _ in targets], np.int64)
        search = grid.GridSearch(
            axes=np.array(list(zip(self.shape, strides, self.spacings, self.wraps, strict=True)), grid.AXIS),
            moves=self.moves,
            diagonal=self.diagonal,
            state=blocked.ravel().astype(np.uint8),
            cost=np.empty(blocked.size),
            came_by=np.empty(blocked.size, np.uint8),
            bans=np.array(bans, np.int64),
            target_places=np.array(np.transpose(np.unravel_index(target_cells, self.shape)), np.int64, order="C"),
            targets=target_cells,
            tolls=np.array([toll for _, toll, _ in targets]),
            heap=np.empty(16384, grid.ENTRY),
            heap_size=len(sources),
            places=np.empty((2, len(self.shape)), np.int64),
            passable=np.empty(len(self.moves), np.bool_),
        )
        search.state[search.bans // len(self.moves)] |= grid.HAS_BAN
        search.state[target_cells] |= grid.TARGET
        # They are sorted by length, and a sorted list is a heap.
        for slot, (cell, toll) in enumerate(sources):
            if not search.state[cell] & grid.OPEN:
                search.state[cell] |= grid.OPEN
                search.cost[cell], search.came_by[cell] = toll, grid.FROM_NOWHERE
            search.heap[slot] = toll, cell
        return search

    def _no_route_message(self, closed: Array) -> str:
        message = f"no route at this resolution: the {len(closed):,} cells in reach of the start hold no goal"
        if not self.space:
            return message
        return f"{message}; try finer cells, joints beyond {listed(self.map.joints)}, or planners.rrt_connect"
