"""The order of passing: a route on which no arm goes back, found on the sampled maps. It proves nothing."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from planners.coordination.pair_map import PairMap, Window
from planners.goals.deadline import Deadline
from planners.search.a_star import forward_route
from robots.values import BoolArray, IntArray

# For each two arms' numbers, the lesser first.
Maps = Mapping[tuple[int, int], PairMap]

# A search looks this many cells ahead, and keeps the first half of its route. So its cost is linear in the jobs.
_HORIZON = 384


def route_through(
    maps: Maps, sizes: Sequence[int], order: Sequence[int], room: int, deadline: Deadline
) -> IntArray | None:
    """A row of each arm's cell for each step. It keeps `room` cells from the shadows, but for along the maps' edges.

    The arms are added in an order. Each finds its way on a map whose other axis is the route of those before it.
    """
    route = np.zeros((sizes[order[0]], len(sizes)), np.int64)
    route[:, order[0]] = np.arange(len(route))
    for count, arm in enumerate(order[1:], 1):
        blocked_in = functools.partial(_beside, maps, route, order[:count], arm, room)
        if (steps := _in_windows(blocked_in, np.array([len(route), sizes[arm]]), deadline)) is None:
            return None
        route = route[steps[:, 0]]
        route[:, arm] = steps[:, 1]
    return route


def _beside(maps: Maps, route: IntArray, others: Sequence[int], arm: int, room: int, window: Window) -> BoolArray:
    blocked = np.zeros((window[1] - window[0], window[3] - window[2]), np.bool_)
    for other in others:
        cells = route[window[0] : window[1], other]
        span = int(cells[0]), int(cells[-1]) + 1
        if other < arm:
            blocked |= _to_avoid(maps[other, arm], (*span, *window[2:]), room)[cells - span[0]]
        else:
            blocked |= _to_avoid(maps[arm, other], (*window[2:], *span), room).T[cells - span[0]]
    return blocked


def _to_avoid(pair: PairMap, window: Window, room: int) -> BoolArray:
    """Each shadow reaches back along both axes to where its arm may wait."""
    firsts, ends = [max(low - room, 0) for low in window[::2]], []
    for axis, high in zip(pair.axes, window[1::2], strict=True):
        ends.append(min(int(axis.next_waits(np.array(high - 1))) + room, len(axis)))
    blocked = pair.sampled((firsts[0], ends[0], firsts[1], ends[1]))
    for axis, first, end in zip(pair.axes, firsts, ends, strict=True):
        cells, grown = np.arange(first, end), blocked.copy()
        for shift in range(1, room + 1):
            grown[shift:] |= blocked[:-shift]
            grown[:-shift] |= blocked[shift:]
        at_ends = (cells == 0) | (cells == len(axis) - 1)
        grown[at_ends] = blocked[at_ends]
        if ((waits := axis.next_waits(cells)) > cells + 1).any():
            ahead = np.minimum.accumulate(np.where(grown, cells[:, None], len(axis))[::-1], axis=0)[::-1]
            grown = ahead < waits[:, None]
        blocked = grown.T
    return blocked[window[0] - firsts[0] : window[1] - firsts[0], window[2] - firsts[1] : window[3] - firsts[1]]


def _in_windows(blocked_in: Callable[[Window], BoolArray], shape: IntArray, deadline: Deadline) -> IntArray | None:
    """At a dead end, it goes back and looks twice as far."""
    route, horizon = [np.zeros(2, np.int64)], _HORIZON
    while True:
        here, left = route[-1], shape - route[-1]
        # The arm that has less to do is the one that can afford to wait.
        size = np.minimum(np.maximum(np.ceil(horizon * left / left.max()).astype(np.int64), horizon // 2), left)
        blocked = blocked_in((int(here[0]), int(here[0] + size[0]), int(here[1]), int(here[1] + size[1])))
        # Past the window all counts as free, so that the route may leave it anywhere.
        steps = forward_route(np.pad(blocked, [(0, int(is_cut)) for is_cut in size < left]), deadline)
        if steps is None and (size == shape).all():
            return None
        if steps is None:
            del route[max(len(route) - horizon, 1) :]
            horizon *= 2
        elif (size == left).all():
            return np.array([*route, *(here + steps[1:])])
        else:
            is_kept = (steps <= np.where(size < left, size // 2, size)).all(axis=1)
            route += list(here + steps[is_kept][1:])
