"""The proof: every cell that two arms can get to, if they keep a route's order of passing, is free."""

from __future__ import annotations

import numpy as np

from planners.coordination.pair_map import TILE, PairMap
from planners.goals.deadline import Deadline
from robots.values import BoolArray, IntArray

# So that the cost is linear in the jobs, cells this many seconds from the route count as blocked if they are in doubt.
MAX_LEAD = 60.0


class Corridor:
    """The cells between two staircases, one on each side of the route.

    `needs[side][k]` is the cell that the other arm must have got to before that side's arm enters its cell k.
    """

    def __init__(self, pair: PairMap, route: IntArray) -> None:
        self._pair = pair
        self.needs = [np.zeros(size, np.int64) for size in pair.shape]
        # The same for the route itself, with both cells beside each diagonal step.
        self._most = [
            route[np.maximum(route[:, side].searchsorted(np.arange(size)) - 1, 0), 1 - side]
            for side, size in enumerate(pair.shape)
        ]
        # Blocked cells that the route does not keep clear of.
        self._crossed: list[IntArray] = []

    def prove(self, deadline: Deadline) -> bool:
        """False if the route is not free after all. The map then knows where."""
        pair = self._pair
        for _, side, given, taken in pair.turns:
            self._block(np.array([[given], [taken]])[:: -1 if side else 1])
        tiles = np.array(np.nonzero(pair.near_tiles()))
        last = np.minimum((tiles + 1) * TILE, np.array(pair.shape)[:, None]) - 1
        leads = np.zeros(tiles.shape[1])
        for side, other in enumerate(pair.axes[::-1]):
            lead = other.edges[self._most[side][tiles[side] * TILE]] - other.edges[last[1 - side]]
            # The tile's corner that is nearest to the route stands for all of it.
            corners = np.array([tiles[side] * TILE, last[1 - side]])[:: -1 if side else 1]
            self._block(corners[:, lead > MAX_LEAD])
            leads = np.maximum(leads, lead)
        # The shadows beside the route hide most of those further off.
        for ring in np.unique(rings := np.ceil(np.log2(1 + leads)).astype(np.int64) // 2):
            own = rings == ring
            own[own] = self._matters(tiles[:, own] * TILE, last[:, own])
            pair.prove(tiles[:, own], self._matters, self._block, deadline)
            if self._crossed:
                break
        for cells in self._crossed:
            pair.mark(cells)
        return not self._crossed

    def _matters(self, first: IntArray, last: IntArray) -> BoolArray:
        matters = (last[1] >= self.needs[0][first[0]]) & (last[0] >= self.needs[1][first[1]])
        if self._crossed:
            keys = np.array([self._pair.shape[1], 1])
            matters &= (first != last).any(axis=0) | ~np.isin(keys @ first, keys @ np.hstack(self._crossed))
        return matters

    def _block(self, cells: IntArray) -> None:
        is_kept = np.zeros(cells.shape[1], np.bool_)
        for side, axis in enumerate(self._pair.axes):
            waits, other = axis.waits[cells[side]], cells[1 - side]
            is_passed = other < self._most[side][waits]
            if is_passed.any():
                np.maximum.at(self.needs[side], waits[is_passed], other[is_passed] + 1)
                np.maximum.accumulate(self.needs[side], out=self.needs[side])
            is_kept |= is_passed
        if not is_kept.all():
            self._crossed.append(cells[:, ~is_kept])

    def corners(self, side: int) -> list[tuple[float, float]]:
        """Times of this side's arm, each with the time that the other must have reached before it may pass."""
        (axis, other), needs = self._pair.axes[:: -1 if side else 1], self.needs[side]
        cells = np.flatnonzero(np.diff(needs, prepend=0))
        return list(zip(axis.edges[cells].tolist(), other.edges[needs[cells]].tolist(), strict=True))
