"""Which items of an `AnyOrder` must come before which, as they move objects."""

from __future__ import annotations

import graphlib
import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from robots.geometry.bounds import bounds_of
from robots.geometry.shapes import Shape

# For each obstacle that an item moves, its shape before and after; None where it is not in the scene.
Edits: TypeAlias = Mapping[str, tuple[Shape | None, Shape | None]]

# Boxes must overlap by so many metres to count, and one lies on another if it is at most so far above it.
_OVERLAP, _RESTING = 0.002, 0.01


class Precedence:
    """Rules are guessed from the objects' boxes, and learnt from plans that fail, which overrule a guess."""

    def __init__(self, edits: Sequence[Edits]) -> None:
        self._learnt = list[tuple[int, int]]()
        self._guessed = list(_guesses(edits)) if any(edits) else []
        self.rules = _without_circles(self._guessed)

    def learn(self, first: int, second: int) -> bool:
        """False if what has been learnt needs them the other way round."""
        if (first, second) not in _without_circles([*self._learnt, (first, second)]):
            return False
        self._learnt.append((first, second))
        self.rules = _without_circles([*self._learnt, *self._guessed])
        return True

    def forget(self) -> None:
        self._learnt, self.rules = [], _without_circles(self._guessed)

    def kept_in(self, order: Iterable[int]) -> list[int]:
        """The order, with each item put off until the rules allow it."""
        places, sorter = {item: place for place, item in enumerate(order)}, graphlib.TopologicalSorter[int]()
        if not self.rules:
            return list(places)
        for item in places:
            sorter.add(item)
        for first, second in self.rules:
            sorter.add(second, first)
        sorter.prepare()
        ready, kept = list[tuple[int, int]](), list[int]()
        while sorter.is_active():
            for item in sorter.get_ready():
                heapq.heappush(ready, (places[item], item))
            kept.append(heapq.heappop(ready)[1])
            sorter.done(kept[-1])
        return kept


def _guesses(edits: Sequence[Edits]) -> Iterator[tuple[int, int]]:
    users = defaultdict[str, list[int]](list)
    for item, name in ((item, name) for item, own in enumerate(edits) for name in own):
        users[name].append(item)
    for in_turn in users.values():
        yield from itertools.pairwise(in_turn)
    rows = [
        (item, is_put, bounds_of([shape]))
        for item, own in enumerate(edits)
        for shapes in own.values()
        for is_put, shape in enumerate(shapes)
        if shape is not None and shapes[0] != shapes[1]
    ]
    if not rows:
        return
    items, is_put, boxes = map(np.array, zip(*rows, strict=True))
    low, high, is_put = boxes[:, 0], boxes[:, 1], is_put.astype(bool)
    shared = np.minimum(high[:, None], high) - np.maximum(low[:, None], low)
    meets = (shared > (_OVERLAP, _OVERLAP, -_RESTING)).all(axis=2) & (items[:, None] != items)
    # Whether the row's object lies on the column's.
    lies_on = meets & (low[:, None, 2] > (low + high)[:, 2] / 2)
    taken_first = lies_on & ~is_put[:, None] & ~is_put
    put_first = lies_on.T & is_put[:, None] & is_put
    makes_room = meets & ~is_put[:, None] & is_put
    for row, column in np.argwhere(taken_first | put_first | makes_room):
        yield int(items[row]), int(items[column])


def _without_circles(rules: Iterable[tuple[int, int]]) -> set[tuple[int, int]]:
    """Each rule in turn, unless those before it say the opposite."""
    later = defaultdict[int, set[int]](set)
    for first, second in rules:
        seen, pending = {second}, [second]
        while pending:
            new = later[pending.pop()] - seen
            seen |= new
            pending += new
        if first not in seen:
            later[first].add(second)
    return {(first, second) for first, seconds in later.items() for second in seconds}
