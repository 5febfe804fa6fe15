"""The map of two arms' progress (O'Donnell and Lozano-Pérez, 1989). Only the parts that are asked for are drawn."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from cspace.held import Held
from cspace.maps.passing import Passing
from cspace.space import Space, changed, validator_of
from planners.coordination.axes import Axis
from planners.coordination.objects import Objects
from planners.coordination.precedence import Precedence
from planners.goals.deadline import Deadline
from robots.values import BoolArray, FloatArray, IntArray

# A range of columns, which are the first arm's cells, and a range of rows.
Window = tuple[int, int, int, int]

TILE = 32
# A block that is this part of a cell, or in which the arms travel so few metres, counts as blocked unless it is proven.
_FINEST, _LEAST_TRAVEL = 1 / 32, 5e-4
# If one arm stands still, far less counts, since the other's path may have been planned right along its margin.
_LEAST_TRAVEL_ALONE, _STILL = 1e-5, 1e-9


class PairMap:
    """A cell is blocked if the arms may be within a margin anywhere in it."""

    def __init__(self, space: Space, objects: Objects, axes: Sequence[Axis], order: Sequence[Precedence]) -> None:
        self.axes, self.shape, self._space, self._objects = axes, (len(axes[0]), len(axes[1])), space, objects
        self._passings: dict[tuple[int, int], Passing] = {}
        self._tiles: dict[tuple[int, int], BoolArray] = {}
        # For each precedence: why, the first arm's side, the last cell in which that may not be done, and the first
        # in which the second has gone on.
        self.turns = [
            (one.why, side, axes[side].last_cell_at(one.until), axes[1 - side].first_cell_at(one.at))
            for one, side in itertools.product(order, (0, 1))
            if one.first is axes[side].job and one.second is axes[1 - side].job
        ]
        margins = validator_of(space).margins
        self._margin = max(margins.scene, margins.own, *margins.by_name.values(), *margins.by_pair.values())

    def passing(self, stage: int, other_stage: int) -> Passing:
        if (stage, other_stage) not in self._passings:
            first, second, held = (self.axes[0].job, stage), (self.axes[1].job, other_stage), dict[str, Held]()
            left = self._objects.in_the_way(*first, *second), self._objects.in_the_way(*second, *first)
            for job, own in (first, second):
                loads = validator_of(job.stages[own].space).held
                held |= {name: load for name, load in loads.items() if job.moves(load.link)}
            space, scene = self._space, left[0] | left[1]
            if scene or held != validator_of(space).held:
                names = {*space.robot.links, *scene, *held}
                allow = [pair for pair in space.allow if names.issuperset(pair)]
                space = changed(space, scene=scene, held=held, allow=allow, constraints=(), torque=None)
            courses = self.axes[0].courses[stage], self.axes[1].courses[other_stage]
            self._passings[stage, other_stage] = Passing(validator_of(space), courses, left)
        return self._passings[stage, other_stage]

    def out_of_turn(self, columns: IntArray, rows: IntArray) -> BoolArray:
        """The cells in which an arm has gone on before the other has done what it must wait for."""
        cells, early = (columns, rows), np.zeros(np.broadcast(columns, rows).shape, np.bool_)
        for _, side, given, taken in self.turns:
            early |= (cells[side] <= given) & (cells[1 - side] >= taken)
        return early

    def _all_out_of_turn(self, first: IntArray, last: IntArray) -> bool:
        """Whether that is so throughout each of some blocks."""
        turns = self.turns
        return any(((last[side] <= given) & (first[1 - side] >= taken)).all() for _, side, given, taken in turns)

    def may_meet(self, boxes: FloatArray, others: FloatArray) -> BoolArray:
        """For each of the boxes, and each of the others."""
        near = (boxes[0, :, None] <= others[1] + self._margin) & (others[0] <= boxes[1, :, None] + self._margin)
        return near.all(axis=2)

    def _stage_windows(self, window: Window) -> Iterator[tuple[int, int, Window]]:
        for (stage, *columns), (other, *rows) in itertools.product(
            self.axes[0].stages(*window[:2]), self.axes[1].stages(*window[2:])
        ):
            yield stage, other, (columns[0], columns[1], rows[0], rows[1])

    def sampled(self, window: Window) -> BoolArray:
        """The cells whose middles are blocked, and any others that are known to be."""
        across, up = (range(low // TILE, (high - 1) // TILE + 1) for low, high in (window[:2], window[2:]))
        for column in across:
            if rows := [row for row in up if (column, row) not in self._tiles]:
                cells = self._sample((column * TILE, (column + 1) * TILE, rows[0] * TILE, (rows[-1] + 1) * TILE))
                for row in rows:
                    self._tiles[column, row] = cells[:, (row - rows[0]) * TILE :][:, :TILE]
        cells = np.block([[self._tiles[column, row] for row in up] for column in across])
        return cells[window[0] % TILE :, window[2] % TILE :][: window[1] - window[0], : window[3] - window[2]]

    def _sample(self, window: Window) -> BoolArray:
        cells = self.out_of_turn(np.arange(*window[:2])[:, None], np.arange(*window[2:]))
        within = window[0], min(window[1], self.shape[0]), window[2], min(window[3], self.shape[1])
        for stage, other, (left, right, bottom, top) in self._stage_windows(within):
            own = cells[left - window[0] : right - window[0], bottom - window[2] : top - window[2]]
            near = ~own & self.may_meet(self.axes[0].boxes[:, left:right], self.axes[1].boxes[:, bottom:top])
            if near.any():
                columns, rows = np.nonzero(near)
                first, lowest = left - self.axes[0].firsts[stage], bottom - self.axes[1].firsts[other]
                own[near] = self.passing(stage, other).hits(columns + first, rows + lowest)
        return cells

    def mark(self, cells: IntArray) -> None:
        """Add to the samples some cells that could not be proven free."""
        for column, row in cells.T.tolist():
            if (tile := self._tiles.get((column // TILE, row // TILE))) is None:
                self.sampled((column, column + 1, row, row + 1))
                tile = self._tiles[column // TILE, row // TILE]
            tile[column % TILE, row % TILE] = True

    def prove(
        self,
        tiles: IntArray,
        matters: Callable[[IntArray, IntArray], BoolArray],
        block: Callable[[IntArray], None],
        deadline: Deadline,
    ) -> None:
        """Of the cells in some tiles, prove each free or give it to `block`, unless it has ceased to matter.

        `matters` is given the first and the last cell of each of some blocks. Cells are a row for each axis.
        """
        windows: dict[tuple[int, int], list[Window]] = {}
        for column, row in (tiles * TILE).T.tolist():
            tile = column, min(column + TILE, self.shape[0]), row, min(row + TILE, self.shape[1])
            for stage, other, window in self._stage_windows(tile):
                windows.setdefault((stage, other), []).append(window)
        for stages, own in windows.items():
            origin = np.array([[axis.firsts[stage]] for axis, stage in zip(self.axes, stages, strict=True)])
            blocks: FloatArray = np.reshape(np.transpose(own), (2, 2, -1)).astype(np.float64)
            # Two such stages may disagree about who holds what.
            if self._all_out_of_turn(*_corners(blocks)):
                block(_cells_in(blocks))
                continue
            while (blocks := blocks[..., matters(*_corners(blocks))]).size:
                deadline.check("the arms' map was still being proven")
                free, hit, travels = self.passing(*stages).examine(blocks - origin[..., None])
                sizes = blocks[:, 1] - blocks[:, 0]
                is_alone = travels.min(axis=0) <= _STILL
                is_finest = travels.sum(axis=0) <= np.where(is_alone, _LEAST_TRAVEL_ALONE, _LEAST_TRAVEL)
                is_finest |= ~is_alone & (sizes.max(axis=0) <= _FINEST)
                is_blocked = hit | (~free & is_finest)
                block(blocks[..., is_blocked].mean(axis=1).astype(np.int64))
                is_open = ~free & ~(is_blocked & (sizes.max(axis=0) <= 1))
                halves = (2 * travels >= travels[::-1]) & (sizes > np.where(is_alone, 0.0, _FINEST))
                halves = np.where(is_blocked, sizes > 1, halves | ~halves.any(axis=0))
                blocks = _halved(blocks[..., is_open], halves[:, is_open])

    def proven(self) -> BoolArray:
        """All of the map."""
        blocked = self.sampled((0, self.shape[0], 0, self.shape[1]))

        def matters(first: IntArray, last: IntArray) -> BoolArray:
            return ~blocked[tuple(first)] | (first != last).any(axis=0)

        def block(cells: IntArray) -> None:
            blocked[tuple(cells)] = True

        self.prove(np.array(np.nonzero(self.near_tiles())), matters, block, Deadline(np.inf))
        return blocked

    def near_tiles(self) -> BoolArray:
        """For each tile, whether the boxes round the arms leave it in doubt."""
        starts = [np.arange(0, size, TILE) for size in self.shape]
        boxes = [
            np.array([np.minimum.reduceat(axis.boxes[0], first), np.maximum.reduceat(axis.boxes[1], first)])
            for axis, first in zip(self.axes, starts, strict=True)
        ]
        return self.may_meet(*boxes)


def _corners(blocks: FloatArray) -> tuple[IntArray, IntArray]:
    return blocks[:, 0].astype(np.int64), np.ceil(blocks[:, 1]).astype(np.int64) - 1


def _cells_in(blocks: FloatArray) -> IntArray:
    windows = blocks.astype(np.int64).reshape(4, -1).T.tolist()
    return np.hstack([np.mgrid[left:right, bottom:top].reshape(2, -1) for left, right, bottom, top in windows])


def _halved(blocks: FloatArray, halves: BoolArray) -> FloatArray:
    """Each along the axes that are marked for it; and between cells, until it is within one."""
    for axis in (0, 1):
        chosen = halves[axis]
        (first, last), upper = blocks[axis][:, chosen], blocks[..., chosen]
        middle = np.where(last - first > 1, np.floor((first + last) / 2), (first + last) / 2)
        blocks[axis, 1, chosen] = upper[axis, 0] = middle
        blocks, halves = np.concatenate([blocks, upper], axis=2), np.hstack([halves, halves[:, chosen]])
    return blocks
