"""The search over a whole program: the order and the candidates in turn, and planned times for the moves it chooses."""

from __future__ import annotations

import itertools
import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cspace.space import validator_of
from planners.programs.choosing.chain import ALIKE, quickest_chain
from planners.programs.choosing.delays import Delays, are_blocked
from planners.programs.choosing.items import Block, Item
from planners.programs.choosing.move_times import least_times
from planners.programs.choosing.offers import NO_WAY, Offer, Preference, as_given, together
from planners.programs.choosing.tour import improved_tour, nearest_of
from planners.programs.options import Options
from planners.programs.step import Step
from robots.values import FloatArray

progress = logging.getLogger("cspace.progress")

# At an effort of 1: the most rounds with planned times; the rounds before those; and a round's kicks for each item.
# benchmarks/jobs.py chose them.
_ROUNDS, _FIRST_ROUNDS, _KICKS = 7, 2, 8
# An order is searched for from so many starts, and from fewer where that many times the items would exceed the second.
_STARTS, _ITEM_STARTS = 4, 800
# A round that has learnt nothing is the last, unless it gains this fraction.
_WORTHWHILE = 0.002
# After a failure, so many offers are chosen again.
_WINDOW = 8
_ROWS_AT_ONCE = 64
# The straight moves to so many neighbours of each item are swept.
_SWEPT = 8


class Visit(NamedTuple):
    """The candidate that is chosen of an offer."""

    row: int
    begin: FloatArray
    end: FloatArray
    seconds: float


class Search:
    def __init__(self, start: Offer, blocks: list[Block], options: Options) -> None:
        self._start, self.blocks, self._options = start, blocks, options
        self._robot, self._delays = start.space.robot, Delays(options)
        self._candidates = {offer: offer.candidates for offer in self.offers()}
        self._visits: dict[Offer, Visit] = {}
        # Items that cannot follow others.
        self._barred: set[tuple[Offer, Offer]] = set()
        self._seeds = itertools.count(options.seed)

    def offers(self) -> list[Offer]:
        """As they are done now."""
        own = [offer for block in self.blocks for item in block for offer in item.offers]
        return own if own[0] is self._start else [self._start, *own]

    def steps(self) -> list[Step]:
        """As they are done now, each with what has been chosen for it."""
        offers = {offer.number: offer for offer in self._visits}
        return [
            step.changed(preferred=self._preference(offers[step.number])) if step.number in offers else step
            for block in self.blocks
            for item in block
            for step in item.steps
        ]

    def _preference(self, offer: Offer) -> Preference:
        visit = self._visits[offer]
        choice = offer.choices[self._candidates[offer].tags[visit.row]]
        return Preference(choice, np.where(offer.moved, visit.begin, np.nan))

    def run(self, effort: float) -> float:
        """Choose, and give about how many seconds the moves take. The best that any round has measured is kept."""
        best, kept = math.inf, None
        count = sum(len(block.items) for block in self.blocks if len(block.items) > 1)
        has_order = count > 0
        for attempt in range(max(round(effort * min(_STARTS, count / 2, _ITEM_STARTS / max(count, 1))), 1)):
            self._begin(attempt) if has_order else self._choose(self.offers())
            last = math.inf
            for number in range(-_FIRST_ROUNDS * has_order, round(_ROUNDS * effort**0.5)):
                self._options.deadline.check("postures were still being chosen; allow longer, or lower the effort")
                surprises = self._delays.surprises
                self.reorder(_KICKS * effort**0.5, is_measured=number >= 0)
                if number in (-1, 0, 1) or (number > 0 and effort > 1):
                    self._widen()
                self._choose(self.offers())
                if number < 0:
                    continue
                if (seconds := self._measured()) < best:
                    best, kept = (
                        seconds,
                        (dict(self._visits), dict(self._candidates), [block.order for block in self.blocks]),
                    )
                progress.info("choosing, round %d: about %.2f s of motion", number + 1, best)
                is_settled = seconds > last * (1 - _WORTHWHILE) or not (has_order or self._can_widen)
                if surprises == self._delays.surprises and is_settled:
                    break
                last = seconds
        assert kept
        self._visits, self._candidates, orders = kept
        for block, order in zip(self.blocks, orders, strict=True):
            block.order = order
        return best

    @property
    def _can_widen(self) -> bool:
        return any(offer.nearest for offer in self._candidates)

    def _begin(self, attempt: int) -> None:
        """The first order is for the candidates most like one configuration: the start, or any that is offered."""
        offers, random = self.offers(), np.random.default_rng(self._options.seed + attempt)
        begins = offers[random.integers(len(offers)) if attempt else 0].candidates.begins
        q = begins[random.integers(len(begins))]
        self._visits = {offer: Visit(0, *offer.likeliest(q), 0.0) for offer in offers}

    def _choose(self, offers: Sequence[Offer]) -> None:
        """The first of these stays as it is."""
        first = self._visits[offers[0]].end if offers[0] is not self._start else self._start.candidates.ends[0]
        layers = [as_given(self._robot, first[None]), *(self._candidates[offer] for offer in offers[1:])]
        planned = [(), *(self._delays.planned.get(pair, ()) for pair in itertools.pairwise(offers))]
        chain = quickest_chain(self._start.space, layers, np.array([offer.moved for offer in offers]), planned)
        visits = zip(offers, map(Visit, chain.rows.tolist(), *chain[1:3], chain.seconds.tolist()), strict=True)
        self._visits |= itertools.islice(visits, offers[0] is not self._start, None)

    def _widen(self) -> None:
        """Where there is a continuum, offer what is nearest to the configurations before, after and between."""
        offers = self.offers()
        for before, offer, after in zip(offers, offers[1:], [*offers[2:], None], strict=False):
            if offer.nearest:
                q = self._visits[before].end
                then = self._visits[after].begin if after else self._visits[offer].begin
                more, row = offer.more(np.array([q, (q + then) / 2, then])), self._visits[offer].row
                chosen = self._candidates[offer].only(slice(row, row + 1))
                self._candidates[offer] = together([offer.candidates, chosen, more])

    def _measured(self) -> float:
        offers = self.offers()
        _, begins, ends, seconds = map(np.array, zip(*map(self._visits.__getitem__, offers), strict=True))
        least = least_times(self._robot, ends[:-1], begins[1:]).sum() + seconds.sum()
        return float(least) + self._delays.along(offers, ends[:-1], begins[1:])

    def reorder(self, kicks: float = _KICKS, is_measured: bool = True) -> None:
        """Each block's items, in the configurations that they have now."""
        before = self._start
        for block, following in itertools.zip_longest(self.blocks, self.blocks[1:]):
            if len(block.items) > 1:
                after = next(iter(following)).offers[0] if following else None
                costs, rules = self._costs(before, block.items, after, is_measured), block.precedence.rules
                order, count = block.precedence.kept_in(block.order), int(kicks * len(block.items))
                block.order = improved_tour(costs, order, rules, count, next(self._seeds), self._options.deadline)
            before = block.items[block.order[-1]].offers[-1]

    def _costs(self, before: Offer, items: Sequence[Item], after: Offer | None, is_measured: bool) -> FloatArray:
        """From the end of each node to the beginning of each: what comes before, the items, and what comes after."""
        lasts = [before, *(item.offers[-1] for item in items), after or before]
        firsts = [before, *(item.offers[0] for item in items), after or before]
        ends = np.array([self._visits[offer].end for offer in lasts])
        begins = np.array([self._visits[offer].begin for offer in firsts])
        moved = np.array([offer.moved for offer in firsts])
        starts = np.array_split(ends[:, None], -(-len(ends) // _ROWS_AT_ONCE))
        costs = np.vstack([least_times(self._robot, some, np.where(moved, begins, some)) for some in starts])
        delays = np.zeros(costs.shape)
        if is_measured and not any(item.obstacles for item in items):
            # Only near neighbours are worth a sweep. A move to any other is taken to be blocked.
            columns = nearest_of(costs, _SWEPT)
            rows = np.arange(len(costs))[:, None].repeat(columns.shape[1], axis=1)
            goals = np.where(moved[columns], begins[columns], ends[rows]).reshape(-1, ends.shape[1])
            blocked = are_blocked(firsts[1].space, ends[rows.ravel()], goals).reshape(rows.shape)
            delays[:] = self._delays.usual * blocked.any()
            delays[rows, columns] *= blocked
        row_of, columns_of = {offer: row for row, offer in enumerate(lasts[:-1])}, defaultdict[Offer, list[int]](list)
        for column, offer in enumerate(firsts):
            columns_of[offer].append(column)
        known = {pair: moves[-1][-1] for pair, moves in self._delays.planned.items()}
        for (first, second), delay in (known | dict.fromkeys(self._barred, NO_WAY)).items():
            if first in row_of and second in columns_of:
                delays[row_of[first], columns_of[second]] = delay
        costs += delays
        costs[:, -1] *= after is not None
        return costs

    def bar(self, first: Offer, second: Offer) -> None:
        self._barred.add((first, second))

    def choose_again(self) -> None:
        """After something has been learnt of the order."""
        self.reorder()
        self._choose(self.offers())

    def try_another(self, offers: Sequence[Offer], index: int) -> bool:
        """Rule out what was chosen of one offer, and what is like it. False if it has nothing else."""
        offer = offers[index]
        candidates, row = self._candidates[offer], self._visits[offer].row
        apart = np.linalg.norm((candidates.ends - candidates.ends[row]) * validator_of(offer.space).levers, axis=1)
        others = apart > ALIKE / 2 if (apart > ALIKE / 2).any() else np.arange(len(apart)) != row
        if not (index and others.any()):
            return False
        self._candidates[offer] = candidates.only(others)
        self._choose(offers[index - 1 : index + _WINDOW])
        return True
