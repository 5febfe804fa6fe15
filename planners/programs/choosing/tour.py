"""A short open tour with rules of precedence: 2-opt and Or-3opt over near neighbours, iterated with double bridges."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from planners.goals.deadline import Deadline
from planners.inverse_kinematics.sampling import uniform
from robots._jit.bundle import Address, Bundle, integer, opener, table
from robots._jit.compiler import inline, internal, kernel
from robots.values import BoolArray, FloatArray, IntArray

# A move joins a node to one of so many neighbours, and a second to one of fewer. Only a long edge looks that far.
_NEIGHBOURS, _SECOND_NEIGHBOURS = 128, 24
# A kick moves three stretches, each to the longest edge among at most so many.
_LONGEST_KICK = 100
_KICKS_AT_ONCE = 1000
_GAIN = 1e-7


class _Tour(Bundle):
    costs: FloatArray = table(np.float64, 2)
    neighbours: IntArray = table(np.int64, 2)
    # Pairs of nodes, the first of which must come before the second.
    rules: IntArray = table(np.int64, 2)
    order: IntArray = table(np.int64)
    places: IntArray = table(np.int64)
    best: IntArray = table(np.int64)
    # The nodes round which a move may still gain.
    pending: IntArray = table(np.int64)
    is_pending: BoolArray = table(np.bool_)
    count: int = integer()
    random: IntArray = table(np.uint64)


_open_tour = opener(_Tour)


def nearest_of(costs: FloatArray, most: int) -> IntArray:
    """For each node, the others that are cheapest to go to, in that order."""
    count, own = min(most, len(costs) - 2), costs.copy()
    own[:, 0] = np.inf
    np.fill_diagonal(own, np.inf)
    nearest = own.argpartition(count - 1, axis=1)[:, :count]
    return np.take_along_axis(nearest, np.take_along_axis(own, nearest, axis=1).argsort(axis=1), axis=1)


def improved_tour(
    costs: FloatArray,
    order: Sequence[int],
    rules: Collection[tuple[int, int]],
    kicks: int,
    seed: int,
    deadline: Deadline,
) -> list[int]:
    """An order of the items that is no dearer, and keeps the `rules` as `order` must.

    Item `i` is row and column `i + 1` of the finite `costs`, between those of the start and the end.
    """
    nodes = np.array([-1, *order, len(order)], np.int64) + 1
    tour = _Tour(
        costs=costs,
        neighbours=np.ascontiguousarray(nearest_of(costs, _NEIGHBOURS)),
        rules=np.array(sorted(rules), np.int64).reshape(-1, 2) + 1,
        order=nodes,
        places=nodes.argsort(),
        best=nodes.copy(),
        pending=nodes.copy(),
        is_pending=np.ones(len(nodes), np.bool_),
        count=len(nodes),
        random=np.array([seed], np.uint64),
    )
    for done in range(0, kicks + 1, _KICKS_AT_ONCE):
        _iterate(tour.address, min(kicks - done, _KICKS_AT_ONCE))
        deadline.check("the order was still being improved; allow longer, or lower the effort")
    return (tour.best[1:-1] - 1).tolist()


@internal
def _reverse(tour: _Tour, first: int, end: int) -> None:
    order, last = tour.order, end - 1
    while first < last:
        order[first], order[last] = order[last], order[first]
        tour.places[order[first]], tour.places[order[last]] = first, last
        first, last = first + 1, last - 1


@internal
def _rearrange(tour: _Tour, a: int, b: int, c: int, d: int) -> bool:
    """Put the stretches between four places in the opposite order; or with `b` below zero, reverse all from `a` to `d`.

    It is left undone if that breaks a rule.
    """
    for is_undoing in range(2):
        if b >= 0:
            _reverse(tour, a, b)
            _reverse(tour, b, c)
            _reverse(tour, c, d)
            b, c = a + d - c, a + d - b
        _reverse(tour, a, d)
        is_broken = False
        for rule in range(len(tour.rules)):
            is_broken |= tour.places[tour.rules[rule, 0]] > tour.places[tour.rules[rule, 1]]
        if is_undoing:
            return False
        if not is_broken:
            break
    for cut in (a, b, c, d):
        for place in range(max(cut - 1, 0), cut + 1):
            node = tour.order[place]
            if not tour.is_pending[node]:
                tour.pending[tour.count], tour.is_pending[node] = node, True
                tour.count += 1
    return True


@inline
def _try_reversing(tour: _Tour, first: int, end: int) -> bool:
    costs, order = tour.costs, tour.order
    if first < 1 or end >= len(order) or end - first < 2:
        return False
    before, after = order[first - 1], order[end]
    gain = costs[before, order[first]] + costs[order[end - 1], after]
    gain -= costs[before, order[end - 1]] + costs[order[first], after]
    if gain <= _GAIN:
        return False
    for place in range(first, end - 1):
        gain += costs[order[place], order[place + 1]] - costs[order[place + 1], order[place]]
    return gain > _GAIN and _rearrange(tour, first, -1, -1, end)


@internal
def _improve_at(tour: _Tour, node: int) -> None:
    """Make the first move that gains by joining the node to one of its neighbours."""
    costs, order, i = tour.costs, tour.order, tour.places[node] + 1
    longest = max(costs[order[max(i - 2, 0)], node], costs[node, order[min(i, len(order) - 1)]])
    for other in tour.neighbours[node]:
        if costs[node, other] >= longest:
            return
        j = tour.places[other]
        low, high = min(i - 1, j), max(i - 1, j)
        for shift in range(2):
            if _try_reversing(tour, low + shift, high + shift):
                return
        if i == len(order) or j == 0 or costs[node, order[i]] <= costs[node, other]:
            continue
        gain = costs[node, order[i]] - costs[node, other]
        for third in tour.neighbours[order[j - 1], :_SECOND_NEIGHBOURS]:
            more = costs[order[j - 1], other] - costs[order[j - 1], third]
            if gain + more <= 0:
                break
            k = tour.places[third]
            if k == 0 or not (i < j < k or j < k < i or k < i < j):
                continue
            more += costs[order[k - 1], third] - costs[order[k - 1], order[i]]
            first, end = min(i, j, k), max(i, j, k)
            middle = i + j + k - first - end
            if gain + more > _GAIN and _rearrange(tour, first, middle, middle, end):
                return


@internal
def _cut(tour: _Tour, first: int, reach: float) -> int:
    """The place after the longest edge, of a random number of them from `first` on."""
    order, last = tour.order, len(tour.order) - 1
    cut = min(first, last)
    for place in range(cut + 1, min(cut + int(uniform(tour.random) * reach), last) + 1):
        if tour.costs[order[place - 1], order[place]] > tour.costs[order[cut - 1], order[cut]]:
            cut = place
    return cut


@kernel
def _iterate(tour_at: Address, kicks: int) -> None:
    tour = _open_tour(tour_at)
    order, least, items = tour.order, np.inf, len(tour.order) - 2
    for kick in range(kicks + 1):
        if kick:
            reach = min(_LONGEST_KICK, items) ** uniform(tour.random)
            a = _cut(tour, 1 + int(uniform(tour.random) * items), reach)
            b = _cut(tour, a + 1, reach)
            c = _cut(tour, b + (uniform(tour.random) < 0.75), reach)
            d = _cut(tour, c + 1, reach)
            if not _rearrange(tour, a, b, c, d):
                continue
            if uniform(tour.random) < 0.5:
                _rearrange(tour, a, -1, -1, a + d - c)
        while tour.count:
            tour.count -= 1
            node = tour.pending[tour.count]
            tour.is_pending[node] = False
            _improve_at(tour, node)
        length = 0.0
        for place in range(items + 1):
            length += tour.costs[order[place], order[place + 1]]
        is_kept, least = length <= least + _GAIN, min(length, least)
        for place in range(len(order)):
            order[place] = tour.best[place] = order[place] if is_kept else tour.best[place]
            tour.places[order[place]] = place
