"""A* (Hart, Nilsson and Raphael, 1968) on a map, from the exact start to the exact goal, with every edge proven."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cspace.maps.cells import grid_of, with_blocked
from cspace.maps.map import Map
from cspace.path import JointPath, make_path
from cspace.space import Space, validator_of
from cspace.validation.explanations import pose_along
from cspace.validation.swept import swept_by
from planners.errors import NoRouteError, PlanningError
from planners.goals.deadline import Deadline
from planners.goals.ends import Goal, each_goal
from planners.goals.proving import found_path
from planners.inverse_kinematics.goal_sets import solved_ends
from planners.search import a_star_kernels as grid
from planners.search.heap import ENTRY, Heap
from robots.arguments import check_kinds, explains_arguments
from robots.errors import Cause, listed
from robots.model.configuration import LARGEST_VALUE, Configuration
from robots.model.robot import joint_space_of
from robots.values import BoolArray, FloatArray, IntArray, numbers, positive

# An end is joined to the nearest cells in reach. It looks this many cells away, and tries this many of them.
_JOINING_RADIUS = 3
_MAX_JOINS_TRIED = 128
_FIRST_ROOM = 8192


@explains_arguments
@dataclass(frozen=True)
class AStar:
    """A planner that draws a map of `joints`, with the others as at the start, and searches it.

    `resolution` and `keep_away` are in radians, or in metres for a joint that slides.

    Examples:
        >>> planners.plan(plane, [1, 0], [-1, 0], planner=planners.AStar(["joint1", "joint2"], 0.1)).end.tolist()
        [-1.0, 0.0]
    """

    joints: Sequence[str] | None
    resolution: ArrayLike
    diagonal: bool = True
    keep_away: float = 0.0

    def __post_init__(self) -> None:
        check_kinds(AStar, diagonal=self.diagonal)

    def __call__(
        self, space: Space, start: Configuration, goal: Goal, *, seed: int = 0, timeout: float = 10.0
    ) -> JointPath:
        deadline = Deadline(timeout)
        space, ends = solved_ends(space, start, goal, 0, deadline)

        def check_time(done: float) -> None:
            deadline.check(f"only {done:.0%} of the map was drawn; use coarser cells, or allow longer")

        cells = space.rasterize(self.joints, self.resolution, fixed=ends[0], progress=check_time)
        return _Router(cells, space, ends, self.diagonal, self.keep_away).route(deadline)


@explains_arguments
def astar(
    map: Map, start: Configuration, goal: Goal, *, diagonal: bool = True, keep_away: float = 0.0, timeout: float = 60.0
) -> JointPath:
    """The shortest route over a map's cells to the goal, or to the nearest of a list of goals.

    The ends are configurations of the map's robot, or cell indices on a map from an array. A diagonal move never
    cuts the corner of a blocked cell. Cells within `keep_away` of a blocked one, in joint space, cost up to five times
    as much. The path's `searched` holds the cells that were visited.

    `timeout` is in seconds.

    Examples:
        >>> planners.astar(plane.rasterize(None, 0.1), [1, 0], [-1, 0]).proof.margin
        0.005
    """
    if not isinstance(map, Map):
        raise PlanningError(f"astar needs a cspace.Map, from Space.rasterize, not a {type(map).__name__}")
    deadline = Deadline(timeout)
    _check_axes(map)
    space, ends = (
        solved_ends(map.space, start, goal, 0, deadline) if map.space else (None, _cell_ends(map, start, goal))
    )
    return _Router(map, space, ends, diagonal, keep_away).route(deadline)


def forward_route(blocked: BoolArray, deadline: Deadline) -> IntArray | None:
    """The shortest route between a map's first and last cells on which no index ever falls, as rows of indices."""
    if blocked.flat[0] or blocked.flat[-1]:
        return None
    router = _Router(Map.from_array(blocked), None, np.array([[0.0], [1.0]]) * np.subtract(blocked.shape, 1), True, 0.0)
    router.axes, router.moves = grid.grid_tables(blocked.shape, (1.0,) * blocked.ndim, (False,) * blocked.ndim, True, 0)
    try:
        return router.route(deadline).waypoints.astype(np.int64)
    except NoRouteError:
        return None


def _check_axes(cells: Map) -> None:
    """A map from a file may hold anything. The search takes its cells for places that the joints can reach."""
    columns = grid_of(cells).columns
    for joint, column, axis, wraps in zip(cells.joints, columns, cells.axes, grid_of(cells).wraps, strict=True):
        sound = columns.count(column) == 1 and (np.diff(axis) > 0).all() and abs(axis).max() < LARGEST_VALUE
        if cells.space:
            robot = cells.space.robot
            lower, upper = (limit[column] for limit in joint_space_of(robot).finite_range)
            sound = sound and lower <= axis[0] and axis[-1] <= upper and wraps == robot.wraps[column]
        if not sound:
            raise PlanningError(f"the map's cells along {joint!r} do not fit that joint's range; draw the map again")


def _cell_ends(cells: Map, start: Configuration, goal: Goal) -> FloatArray:
    """On a map with no space, an end is a value for each of the map's axes."""
    rows, shape = [], cells.blocked.shape
    lowest, spacings = np.array([axis[0] for axis in cells.axes]), grid_of(cells).spacings
    for what, given in [("the start", start), *(("the goal", one) for one in each_goal(goal))]:
        row = numbers(given, what, PlanningError)
        place = np.rint((row - lowest) / spacings).tolist() if row.shape == lowest.shape else [-1] * len(shape)
        if not all(0 <= index < size for index, size in zip(place, shape, strict=True)):
            raise PlanningError(f"{what}, {row.tolist()}, is not on a map shaped {shape}")
        if cells.blocked[tuple(map(int, place))]:
            raise PlanningError(f"{what}, {row.tolist()}, is in a blocked cell", cause=Cause("collision"))
        rows.append(cells.fixed.copy())
        rows[-1][grid_of(cells).columns] = row
    return np.array(rows)


def _poses(cells: Map, indices: IntArray) -> FloatArray:
    poses = cells.fixed[None].repeat(len(indices), axis=0)
    places = np.unravel_index(indices, cells.blocked.shape)
    for column, axis, place in zip(grid_of(cells).columns, cells.axes, places, strict=True):
        poses[:, column] = axis[place]
    return poses


def _searched_poses(cells: Map, state: IntArray) -> FloatArray:
    return _poses(cells, np.flatnonzero(state & grid.CLOSED))


class _Router:
    """Searches, proves the route that it found, and searches again without any move that failed."""

    def __init__(self, cells: Map, space: Space | None, ends: FloatArray, diagonal: bool, keep_away: float) -> None:
        self.map, self.space, self.ends, self.diagonal = cells, space, ends, diagonal
        self.shape, self.columns, self.wraps = cells.blocked.shape, grid_of(cells).columns, grid_of(cells).wraps
        self.lowest = np.array([axis[0] for axis in cells.axes])
        self.spacings = grid_of(cells).spacings
        self.axes, self.moves = grid.grid_tables(
            self.shape, tuple(self.spacings.tolist()), tuple(self.wraps.tolist()), bool(diagonal)
        )
        self.factors = np.empty(0, np.float32)
        if positive(keep_away, "keep_away", PlanningError, or_zero=True):
            self.factors = (1 + 4 * np.clip(1 - cells.distances().ravel() / keep_away, 0, 1)).astype(np.float32)
        self._check_other_joints()

    def _check_other_joints(self) -> None:
        if not self.space:
            return
        off = np.abs(self.ends - self.map.fixed) > 1e-3
        off[:, self.columns] = False
        if not off[0].any() and not off[1:].any(axis=1).all():
            self.ends = self.ends[~off.any(axis=1)]
        elif off.any():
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
                self._check_time(deadline, "the search of the map did not end")
                if 2 * (max(search.heap.size, search.stack_size) + len(self.moves) + len(targets)) > len(search.stack):
                    search.heap.entries, search.stack = np.tile(search.heap.entries, 2), np.tile(search.stack, 2)
            if reached == grid.EXHAUSTED:
                raise NoRouteError(self._no_route_message(search, targets[0][0], bans))
            cells = np.empty(len(search.state), np.int64)
            cells = cells[: grid.trace_back(search.address, targets[reached][0], cells)][::-1]
            waypoints = self._unwound(np.concatenate([self.ends[:1], _poses(self.map, cells), [targets[reached][2]]]))
            failed = self._failed_edges(waypoints[1:-1])
            if not failed:
                # An end that is a cell's centre stands in for it.
                first, last = (int(toll < 1e-12) for toll in (search.cost[cells[0]], targets[reached][1]))
                inner = waypoints[1 + first : len(waypoints) - 1 - last]
                waypoints = np.concatenate([waypoints[:1], inner, waypoints[-1:]])
                searched = functools.partial(_searched_poses, self.map, search.state)
                if not self.space:
                    return make_path(waypoints, searched)
                return found_path(swept_by(validator_of(self.space), waypoints), self.space, searched)
            bans.update(int(cells[edge]) * len(self.moves) + int(search.came_by[cells[edge + 1]]) for edge in failed)
            self._check_time(deadline, f"{len(bans)} moves between free cells were blocked")

    def _check_time(self, deadline: Deadline, progress: str) -> None:
        if self.space:
            deadline.check_search(self.space, self.ends, progress)
        deadline.check(progress)

    def _unwound(self, waypoints: FloatArray) -> FloatArray:
        return joint_space_of(self.space.robot).unwound(waypoints) if self.space else waypoints

    def _joins(self, end: FloatArray) -> list[tuple[int, float]]:
        """Free cells with a proven move to `end`, each with its length."""
        place = (end[self.columns] - self.lowest) / self.spacings
        if not self.space:
            return [(int(np.rint(place) @ self.axes["stride"]), 0.0)]
        offsets = list(itertools.product(range(1 - _JOINING_RADIUS, _JOINING_RADIUS + 1), repeat=len(place)))
        places = np.floor(place).astype(int) + np.array(offsets)
        places = places[np.argsort(np.linalg.norm((places - place) * self.spacings, axis=1), kind="stable")]
        places = places[(self.wraps | ((places >= 0) & (places < self.shape))).all(axis=1)]
        cells = np.ravel_multi_index(places.T, self.shape, mode="wrap")
        cells = cells[~self.map.blocked.ravel()[cells]][:_MAX_JOINS_TRIED]
        edges = (self._unwound(np.array([end, pose])) for pose in _poses(self.map, cells))
        joins = (
            (int(cell), float(np.linalg.norm(edge[1] - edge[0])))
            for cell, edge in zip(cells, edges, strict=True)
            if validator_of(self.space).first_block_on(edge) is None
        )
        return list(itertools.islice(joins, 2 ** len(place)))

    def _failed_edges(self, waypoints: FloatArray) -> list[int]:
        failed: list[int] = []
        if not self.space:
            return failed
        steps, first = np.diff(waypoints, axis=0), 0
        while block := validator_of(self.space).first_block_among(waypoints[first:-1], steps[first:]):
            failed.append(first + block.index)
            first = failed[-1] + 1
        return failed

    def _prepared(
        self, sources: list[tuple[int, float]], targets: list[tuple[int, float, FloatArray]], bans: list[int]
    ) -> grid.GridSearch:
        state = self.map.blocked.view(np.uint8).copy()
        for axis in range(state.ndim):
            across = state.swapaxes(0, axis)
            across[:: max(len(across) - 1, 1)] |= grid.ON_RIM
        search = grid.GridSearch(
            axes=self.axes,
            moves=self.moves,
            diagonal=self.diagonal,
            octile=len(self.shape) == 2 and abs(self.spacings[0] / self.spacings[1] - 1) < 1e-14,
            state=state.ravel(),
            cost=np.empty(state.size),
            came_by=np.empty(state.size, np.uint8),
            factors=self.factors,
            bans=np.array(bans, np.int64),
            targets=np.array([cell for cell, _, _ in targets], np.int64),
            tolls=np.array([toll for _, toll, _ in targets]),
            heap=Heap(entries=np.empty(_FIRST_ROOM, ENTRY), size=len(sources)),
            stack=np.empty(_FIRST_ROOM, np.int64),
            places=np.empty((len(targets) + 1, state.ndim), np.int64),
        )
        for ban in bans:
            search.state[ban // len(self.moves)] |= grid.HAS_BAN
        for cell, _, _ in targets:
            search.state[cell] |= grid.TARGET
        # They are sorted by length, and a sorted list is a heap.
        for slot, (cell, toll) in enumerate(sources):
            if not search.state[cell] & grid.OPEN:
                search.state[cell] |= grid.OPEN
                search.cost[cell], search.came_by[cell] = toll, grid.FROM_NOWHERE
            search.heap.entries[slot] = toll, cell
        return search

    def _no_route_message(self, search: grid.GridSearch, target: int, bans: set[int]) -> str:
        reached = (search.state & grid.CLOSED).astype(np.bool_).reshape(self.shape)
        message = f"no route at this resolution: the {reached.sum():,} cells in reach of the start hold no goal"
        if not self.space:
            return message
        names = dict.fromkeys(self._separating(reached, target) + [self._blocker(ban) for ban in sorted(bans)[:8]])
        return (
            f"{message}. They are parted from it by {' and '.join(names)}. "
            f"Only moves of {listed(self.map.joints)} between these cells were searched"
        )

    def _separating(self, reached: BoolArray, target: int) -> list[str]:
        """Shadows that part start and goal, and of which none can be spared."""
        layers = {repr(name): shadow for name, shadow in self.map.shadows.items()}
        layers["the arm itself"] = self.map.self_shadow

        def parted(names: Iterable[str]) -> bool:
            blocked = np.logical_or.reduce([np.zeros_like(reached), *(layers[name] for name in names)])
            labels = with_blocked(self.map, blocked).regions().ravel()
            return bool(labels[target] != labels[reached.argmax()])

        needed = sorted((name for name in layers if layers[name].any()), key=lambda name: layers[name].sum())
        if not parted(needed):
            return []
        for name in list(needed):
            if parted(other for other in needed if other != name):
                needed.remove(name)
        return needed

    def _blocker(self, ban: int) -> str:
        """What stopped a move between two free cells."""
        assert self.space is not None
        (start,) = _poses(self.map, np.array([ban // len(self.moves)]))
        edge = np.array([start, start])
        edge[1, self.columns] += self.moves[ban % len(self.moves)]["step"][: len(self.shape)] * self.spacings
        block = validator_of(self.space).first_block_on(edge)
        contacts = self.space.contacts(pose_along(edge, block.position) if block else start)
        return repr(contacts[0].other) if contacts else "the constraint"
