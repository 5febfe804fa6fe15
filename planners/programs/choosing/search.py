"""The search over a whole program: the order and the candidates in turn, and planned times for the moves it chooses."""

from __future__ import annotations

import itertools
import logging
import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from cspace.space import validator_of
from planners.programs.choosing.chain import ALIKE, quickest_chain
from planners.programs.choosing.delays import Delays, are_blocked
from planners.programs.choosing.items import Block, Item
from planners.programs.choosing.move_times import least_times, rates_of, rates_within
from planners.programs.choosing.offers import NO_WAY, Candidates, Offer, Preference, as_given, together
from planners.programs.choosing.tour import improved_tour, nearest_of
from planners.programs.options import Options
from planners.programs.step import Here, Step
from robots.model.robot import joint_space_of
from robots.values import FloatArray

progress = logging.getLogger("cspace.progress")

# These are for an effort of 1, and benchmarks/jobs.py chose them. An order is begun from so many starts, or from fewer
# if they times the items would be more than the second; and this share of them is refined.
_STARTS, _ITEM_STARTS, _REFINED = 24, 6000, 0.1
# The most rounds of a refinement; and the tour's kicks for each item, in a start and in a round.
_ROUNDS, _FIRST_KICKS, _KICKS = 7, 2, 8
# One start in so many is fresh. The others shuffle the best so far, cut at up to so many places.
_FRESH_EVERY, _MOST_CUTS = 4, 5
# A round that has learnt nothing is the last, unless it gains this fraction.
_WORTHWHILE = 0.002
# After a failure, so many offers are chosen again.
_WINDOW = 8
_ROWS_AT_ONCE = 64
# The detours between objects that move are not known, so items leave their written order only to gain these seconds.
_NOT_AS_WRITTEN = 0.1
# The straight moves to so many neighbours of each item are swept.
_SWEPT = 8
# Spins and spare joints are sampled, so moves may take only this share of the least time between candidates.
_SAMPLED = 0.8


class Visit(NamedTuple):
    """The candidate that is chosen of an offer."""

    row: int
    begin: FloatArray
    end: FloatArray
    seconds: float


class _State(NamedTuple):
    seconds: float
    visits: dict[Offer, Visit]
    candidates: dict[Offer, Candidates]
    orders: list[list[int]]


class Search:
    def __init__(self, start: Offer, blocks: list[Block], options: Options) -> None:
        self._start, self.blocks, self._options = start, blocks, options
        self.deadline = options.deadline
        # Whether its best choice seems to have no way through.
        self.is_in_doubt = False
        self._robot, self._delays = start.space.robot, Delays(options)
        steps, here = (
            (step for block in blocks for item in block for step in item.steps),
            Here(start.space, start.candidates.ends[0], options),
        )
        self._paces = {None: options.pace} | {step.number: step.options_at(here).pace for step in steps}
        # Times are as if the program's own speed were 1, as those of the candidates and the delays are.
        usual = options.pace.speed
        self._rates = {
            pace: rates_within(start.space, pace.speed / usual, pace.max_tool_speed and pace.max_tool_speed / usual)
            for pace in set(self._paces.values())
        }
        self._candidates = {offer: offer.candidates for offer in self.offers()}
        self._visits: dict[Offer, Visit] = {}
        # The offers as `steps` last had them, and each one's place by its number.
        self._in_turn: list[Offer] = []
        self._places: dict[int | None, int] = {}
        # Items that cannot follow others.
        self._barred: set[tuple[Offer, Offer]] = set()
        self._seeds = itertools.count(options.seed)

    def offers(self) -> list[Offer]:
        """As they are done now."""
        own = [offer for block in self.blocks for item in block for offer in item.offers]
        return own if own[0] is self._start else [self._start, *own]

    def _rates_into(self, offers: Sequence[Offer]) -> FloatArray:
        return np.array([self._rates[self._paces[offer.number]] for offer in offers])

    def steps(self) -> list[Step]:
        """As they are done now, each with what has been chosen for it."""
        self._in_turn = self.offers()
        self._places = {offer.number: place for place, offer in enumerate(self._in_turn)}
        offers = {offer.number: offer for offer in self._in_turn}
        steps = list[Step]()
        for block in self.blocks:
            movable = {name for item in block for name in item.obstacles} if block.reorders_first else ()
            steps += [
                step.changed(preferred=self._preference(offers[step.number], movable))
                if step.number in offers
                else step
                for item in block
                for step in item.steps
            ]
        return steps

    def updated(self, step: Step) -> Step:
        """One of `steps`, with what is chosen for it now."""
        if step.preferred is None or step.number not in self._places:
            return step
        return step.changed(
            preferred=self._preference(self._in_turn[self._places[step.number]], step.preferred.movable)
        )

    def _preference(self, offer: Offer, movable: Collection[str]) -> Preference:
        visit = self._visits[offer]
        choice = offer.choices[self._candidates[offer].tags[visit.row]]
        return Preference(choice, np.where(offer.moved, visit.begin, np.nan), movable)

    def run(self, effort: float) -> float:
        """Choose, and give about how many seconds the moves take."""
        if count := sum(len(block.items) for block in self.blocks if len(block.items) > 1):
            starts = max(round(effort * min(_STARTS, count, _ITEM_STARTS / count)), 1)
            # Several often end alike, and only one of those is gone on with.
            begun, random = dict[float, _State](), np.random.default_rng(self._options.seed)
            for number in range(starts):
                if number % _FRESH_EVERY:
                    self._shuffle(begun[min(begun)], random)
                else:
                    self._begin(random if number else None)
                self.reorder(_FIRST_KICKS, is_measured=False)
                self._choose(self.offers())
                state = self._state(self._seconds(is_measured=False))
                begun[round(state.seconds, 2)] = state
            firsts = [begun[seconds] for seconds in sorted(begun)[: math.ceil(starts * _REFINED)]]
        else:
            self._choose(self.offers())
            firsts = [self._state(math.inf)]
        best = min((self._refined(state, effort) for state in firsts), key=lambda state: state.seconds)
        self._restore(best)
        return best.seconds

    def least_as_written(self) -> float:
        """Seconds that the written order can hardly beat: its free moves alone, straight and with no caps."""
        items = [item for block in self.blocks for item in block.items]
        if any(step.blend or step.obstacles for item in items for step in item.steps):
            # The arm does not stop between such steps, so moves from rest to rest bound nothing.
            return 0.0
        offers = [self._start, *(offer for item in items for offer in item.offers if offer is not self._start)]
        layers = [one._replace(seconds=np.zeros(len(one.seconds))) for one in map(self._candidates.__getitem__, offers)]
        space, moved = self._start.space, np.array([offer.moved for offer in offers])
        rates = rates_of(self._robot)[None].repeat(len(offers), axis=0)
        chain = quickest_chain(space, rates, layers[0].ends[0], layers, moved, [()] * len(offers))
        speeds = [self._paces[offer.number].speed for offer in offers[1:]]
        return _SAMPLED * float((least_times(self._robot, chain.ends[:-1], chain.begins[1:]) / speeds).sum())

    def _state(self, seconds: float) -> _State:
        return _State(seconds, dict(self._visits), dict(self._candidates), [block.order for block in self.blocks])

    def _restore(self, state: _State) -> None:
        self._visits, self._candidates = dict(state.visits), dict(state.candidates)
        for block, order in zip(self.blocks, state.orders, strict=True):
            block.order = order

    def _begin(self, random: np.random.Generator | None) -> None:
        """With the candidates most like one configuration: any that is offered, or else the start."""
        offers, q = self.offers(), self._start.candidates.begins[0]
        if random:
            q = random.choice(offers[random.integers(len(offers))].candidates.begins)
        self._visits = {offer: Visit(0, *offer.likeliest(q), 0.0) for offer in offers}

    def _shuffle(self, state: _State, random: np.random.Generator) -> None:
        """Cut each order at its longest moves and shuffle the stretches, which other postures may then suit."""
        self._restore(state)
        for block in (block for block in self.blocks if len(block.items) > 1):
            ends = np.array([self._visits[item.offers[-1]].end for item in block])
            begins = np.array([self._visits[item.offers[0]].begin for item in block])
            rates = self._rates_into([item.offers[0] for item in block])
            cuts = least_times(self._robot, ends[:-1], begins[1:], rates[1:]).argsort()[
                -random.integers(2, _MOST_CUTS + 1) :
            ]
            stretches = [some[:: random.choice([1, -1])] for some in np.split(block.order, np.sort(cuts) + 1)]
            order = np.concatenate([stretches[index] for index in random.permutation(len(stretches))])
            block.order = block.precedence.kept_in(order.tolist())
        self._choose(self.offers())

    def _refined(self, state: _State, effort: float) -> _State:
        """The best of some rounds, each of which plans the blocked moves that it has chosen."""
        self._restore(state)
        best, last = state._replace(seconds=math.inf), math.inf
        can_gain = any(len(block.items) > 1 for block in self.blocks) or any(one.nearest for one in self._candidates)
        for number in range(round(_ROUNDS * effort**0.5)):
            self.deadline.check("postures were still being chosen; allow longer, or lower the effort")
            surprises = self._delays.surprises
            self.reorder(_KICKS * effort**0.5)
            self._widen()
            self._choose(self.offers())
            if (seconds := self._seconds(is_measured=True)) < best.seconds:
                best = self._state(seconds)
            progress.info("choosing, round %d: about %.2f s of motion", number + 1, best.seconds)
            if surprises == self._delays.surprises and (seconds > last * (1 - _WORTHWHILE) or not can_gain):
                break
            last = seconds
        return best

    def _choose(self, offers: Sequence[Offer]) -> None:
        """The first of these stays as it is."""
        first = self._visits[offers[0]].end if offers[0] is not self._start else self._start.candidates.ends[0]
        layers = [as_given(self._robot, first[None]), *(self._candidates[offer] for offer in offers[1:])]
        planned = [(), *(self._delays.planned.get(pair, ()) for pair in itertools.pairwise(offers))]
        moved, unwound = np.array([offer.moved for offer in offers]), self._start.candidates.ends[0]
        chain = quickest_chain(self._start.space, self._rates_into(offers), unwound, layers, moved, planned)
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

    def _seconds(self, is_measured: bool) -> float:
        offers = self.offers()
        _, begins, ends, seconds = map(np.array, zip(*map(self._visits.__getitem__, offers), strict=True))
        least = least_times(self._robot, ends[:-1], begins[1:], self._rates_into(offers)[1:]).sum() + seconds.sum()
        for block in self.blocks:
            if any(item.obstacles for item in block):
                least += _NOT_AS_WRITTEN * np.count_nonzero(np.diff([-1, *block.order, len(block.order)]) != 1)
        return float(least) + (self._delays.along(offers, ends[:-1], begins[1:]) if is_measured else 0.0)

    def reorder(self, kicks: float = _KICKS, is_measured: bool = True) -> None:
        """Each block's items, in the configurations that they have now."""
        before = self._start
        for block, following in itertools.zip_longest(self.blocks, self.blocks[1:]):
            if len(block.items) > 1:
                after = next(iter(following)).offers[0] if following else None
                costs, rules = self._costs(before, block.items, after, is_measured), block.precedence.rules
                order, count = block.precedence.kept_in(block.order), int(kicks * len(block.items))
                block.order = improved_tour(costs, order, rules, count, next(self._seeds), self.deadline)
            before = block.items[block.order[-1]].offers[-1]

    def _costs(self, before: Offer, items: Sequence[Item], after: Offer | None, is_measured: bool) -> FloatArray:
        """From the end of each node to the beginning of each: what comes before, the items, and what comes after."""
        lasts = [before, *(item.offers[-1] for item in items), after or before]
        firsts = [before, *(item.offers[0] for item in items), after or before]
        ends = np.array([self._visits[offer].end for offer in lasts])
        begins = np.array([self._visits[offer].begin for offer in firsts])
        moved = np.array([offer.moved for offer in firsts])
        starts = np.array_split(ends[:, None], -(-len(ends) // _ROWS_AT_ONCE))
        rates = self._rates_into(firsts)
        costs = np.vstack([least_times(self._robot, some, np.where(moved, begins, some), rates) for some in starts])
        delays = np.zeros(costs.shape)
        if any(item.obstacles for item in items):
            delays += _NOT_AS_WRITTEN * (1 - np.eye(len(costs), k=1))
        elif is_measured:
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

    def arrived(self, step: Step, q: FloatArray) -> bool:
        """If the arm comes to a step from elsewhere than was expected, choose again from there, and say so."""
        if (index := self._places.get(step.number, 0)) < 1:
            return False
        offers = self._in_turn[index - 1 : index + _WINDOW]
        before = self._visits[offers[0]]
        apart = joint_space_of(self._robot).difference(before.end, q) * validator_of(offers[1].space).levers
        if offers[0] is self._start or np.linalg.norm(apart) < ALIKE / 2:
            return False
        self._visits[offers[0]] = before._replace(end=q)
        if offers[1].nearest:
            self._candidates[offers[1]] = together([self._candidates[offers[1]], offers[1].more(q[None])])
        self._choose(offers)
        return True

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
