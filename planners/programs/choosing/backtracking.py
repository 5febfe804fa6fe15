"""Planning the steps as the search has chosen, and going back to choose again when one is stuck."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from planners.errors import NoRouteError, PlanningError, PlanningTimeoutError, prefixed
from planners.programs.choosing.items import Layout, require_offers, sketched
from planners.programs.choosing.offers import NO_WAY
from planners.programs.choosing.search import Search, progress
from planners.programs.step import Here, Part, Step, rest_of

# At an effort of 1, so many other choices are tried for a step that is stuck.
_TRIES = 8
_STEPS_A_REPORT = 20


class _Done(NamedTuple):
    """Steps that were planned together, from the `first`."""

    first: int
    here: Here
    parts: list[Part]


def has_choice(steps: Sequence[Step], layouts: Sequence[Layout]) -> bool:
    """Whether there is an order to choose, or a step with several ends that another must go on from."""
    acting = [step for step in steps if not step.is_passive]
    return any(layout.is_any_order for layout in layouts) or any(step.has_choice for step in acting[:-1])


def searched(here: Here, steps: Sequence[Step], layouts: Sequence[Layout]) -> Search:
    start, blocks = sketched(here, steps, layouts)
    require_offers(blocks, layouts)
    search = Search(start, blocks, here.options)
    search.is_in_doubt = search.run(here.options.effort) >= NO_WAY
    return search


def chosen_parts(here: Here, search: Search) -> tuple[list[Part], list[int]]:
    """And the numbers of the steps, as they are done."""
    chosen, done, index = search.steps(), list[_Done](), 0
    is_off_course = False
    failures, first_errors = Counter[int](), dict[int, PlanningError]()
    while index < len(chosen):
        is_off_course = search.arrived(chosen[index], here.q) or is_off_course
        step = chosen[index] = search.updated(chosen[index]) if is_off_course else chosen[index]
        if len(done) % _STEPS_A_REPORT == _STEPS_A_REPORT - 1:
            progress.info("step %d of %d", index + 1, len(chosen))
        try:
            parts, taken = step.planned(here, rest_of(chosen, index + 1))
        except PlanningTimeoutError as error:
            raise first_errors.get(step.number, error) from None
        except PlanningError as error:
            if not _reordered(search, step, error):
                failures[step.number] += 1
                first = first_errors.setdefault(step.number, error)
                if failures[step.number] > _TRIES * here.options.effort or not _rechosen(search, here, step, error):
                    raise first from None
            earlier, chosen = chosen, search.steps()
            changed = next((at for at in range(index) if not _is_same(earlier[at], chosen[at])), index)
            # A step shapes its way out for the one after it, so that is planned again too.
            while done and index >= changed:
                index, here, _ = done.pop()
        else:
            done.append(_Done(index, here, parts))
            here, index = here.after(parts), index + 1 + taken
    return [part for some in done for part in some.parts], [step.number for step in chosen]


def _is_same(step: Step, other: Step) -> bool:
    if step.number != other.number or not (step.preferred and other.preferred):
        return step.number == other.number
    is_same_pose = np.array_equal(step.preferred.q, other.preferred.q, equal_nan=True)
    return is_same_pose and step.preferred.choice is other.preferred.choice


def _reordered(search: Search, step: Step, error: PlanningError) -> bool:
    """If another item's object is in the way, that item changes sides with this one."""
    number, names = step.number if error.step is None else error.step, {error.obstacle, error.link}
    for block in search.blocks:
        numbers = ({one.number for one in item.steps} for item in block)
        if (place := next((place for place, own in enumerate(numbers) if number in own), None)) is None:
            continue
        own = block.order[place]
        for at, other in enumerate(block.order):
            if (names - block.items[own].obstacles) & block.items[other].obstacles:
                if not block.precedence.learn(*((own, other) if at < place else (other, own))):
                    if not block.reorders_first:
                        which = f"items {min(own, other)} and {max(own, other)} of AnyOrder, counting from 0"
                        raise prefixed(f"no order was found, as neither of {which}, can be done first", error) from None
                    block.reorders_first = False
                    block.precedence.forget()
                search.choose_again()
                return True
        # The object is the item's own, so the step goes on to its other choices.
        if block.reorders_first and error.obstacle in block.items[own].obstacles:
            block.reorders_first = False
            return True
    return False


def _rechosen(search: Search, here: Here, step: Step, error: PlanningError) -> bool:
    """Change the latest choice that the failure can depend on. False if there is none."""
    steps, offers = search.steps(), search.offers()
    places = {one.number: place for place, one in enumerate(steps)}
    # A line that begins an item, or follows the last, is taken in by the step that the order has put before it.
    if error.step is not None and any(offer.number == error.step for offer in offers):
        step = step if steps[places[error.step]].has_choice else steps[places[error.step]]
    begun = [
        at
        for at, offer in enumerate(offers)
        if offer.number is not None and places[offer.number] <= places[step.number]
    ]
    if not begun:
        return False
    index = begun[-1]
    if offers[index].number == step.number:
        # The step has tried all its own ways. One that begins with a free move hardly depends on where that is from.
        if step.takes_moving_start and not (isinstance(error, NoRouteError) or step.options_at(here).joints):
            grips = [at for at in begun[:-1] if offers[at].after.held.keys() - offers[at].space.held.keys()]
            return bool(here.space.held and grips) and search.try_another(offers, grips[-1])
        items = [item for block in search.blocks if len(block.items) > 1 for item in block.items]
        is_by_order = any(offers[index] is item.offers[0] or offers[index - 1] is item.offers[-1] for item in items)
        if is_by_order and not step.has_choice:
            search.bar(offers[index - 1], offers[index])
            search.choose_again()
            return True
        index -= 1
    return search.try_another(offers, index)
