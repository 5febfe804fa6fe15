"""A program as blocks of items, with what each item offers and does to the scene. No motion is planned here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from cspace.space import Space, changed, validator_of
from planners.errors import PlanningError, PlanningTimeoutError
from planners.programs.choosing.offers import Offer, standing_at
from planners.programs.choosing.precedence import Precedence
from planners.programs.step import Here, Step, rest_of
from robots.geometry.shapes import Shape

# Of the items that cannot be done, so many are explained, and the rest only named.
_MOST_EXPLAINED = 5


class Layout(NamedTuple):
    """A block as it is written: the numbers of each item's steps. Steps outside an `AnyOrder` make one item."""

    items: list[range]
    is_any_order: bool


@dataclass(eq=False)
class Item:
    steps: Sequence[Step]
    offers: list[Offer] = field(default_factory=list)
    # The steps that could offer nothing, and why. Explaining is slow, so an error does not name its step yet.
    failures: list[tuple[Step, PlanningError]] = field(default_factory=list)

    @property
    def obstacles(self) -> set[str]:
        return {name for step in self.steps for name in step.obstacles}


@dataclass(eq=False)
class Block:
    items: list[Item]
    order: list[int]
    precedence: Precedence
    # Whether an item that another's object is in the way of changes sides with that before it tries its other choices.
    reorders_first: bool

    def __iter__(self) -> Iterator[Item]:
        return (self.items[index] for index in self.order)


def sketched(here: Here, steps: Sequence[Step], layouts: Sequence[Layout]) -> tuple[Offer, list[Block]]:
    """The start, and the blocks."""
    # A bare step between two items keeps the one from taking in the other.
    fenced: list[Step] = []
    firsts = {}
    for numbers in (numbers for layout in layouts for numbers in layout.items):
        firsts[numbers] = len(fenced)
        fenced += [*steps[numbers.start : numbers.stop], Step()]
    start, blocks, here = (
        standing_at(here.space, here.q, True),
        list[Block](),
        replace(here, before=None, unwound=here.q),
    )
    for layout in layouts:
        items = [Item(steps[numbers.start : numbers.stop]) for numbers in layout.items]
        rests = [rest_of(fenced, firsts[numbers]) for numbers in layout.items]
        if layout.is_any_order:
            here, precedence = _sketch_any_order(here, items, rests)
        else:
            before = standing_at(here.space, here.q, False) if blocks else start
            here, precedence = _sketch(here, items[0], rests[0], before), Precedence([])
        blocks.append(Block(items, precedence.kept_in(range(len(items))), precedence, len(items) > 1))
    return start, blocks


def _sketch(here: Here, item: Item, steps: Sequence[Step], before: Offer) -> Here:
    """Fill in the item, whose steps are the first of these, and give where it is likely to end."""
    offers, index, q = [before], 0, here.q
    while index < len(item.steps):
        step, taken = steps[index], 0
        here.options.deadline.check("the postures for the steps were still being found")
        try:
            offer, taken = step.offer(here, rest_of(steps, index + 1), offers[-1])
        except PlanningTimeoutError:
            raise
        except PlanningError as error:
            item.failures.append((step, error))
            offer = offers[-1]
        if offer.number != offers[-1].number:
            offers.append(offer)
            q = here.q
        if offer is not before:
            here = replace(here, space=offer.after, q=offer.likeliest(q)[1])
        offers[-1] = before = offer
        index += 1 + taken
    item.offers = offers[1:] if offers[1:] and offers[0].is_anywhere else offers
    return here


def _sketch_any_order(here: Here, items: list[Item], rests: list[Sequence[Step]]) -> tuple[Here, Precedence]:
    """Each item is sketched with the others' objects out of the way, as some order may have them."""
    space, owned = here.space, [item.obstacles for item in items]
    movable = set[str]().union(*owned) & space.scene.keys()
    cleared = space.with_scene(space.scene.without(*movable)) if movable else space
    scene, held, edits, end = dict(space.scene), dict(validator_of(space).held), [], here
    for item, own, rest in zip(items, owned, rests, strict=True):
        alone = space.with_scene(space.scene.without(*movable - own)) if own & movable else cleared
        end = _sketch(replace(here, space=alone), item, rest, standing_at(alone, here.q, False))
        edits.append(_edits(own, alone.scene, end.space.scene))
        _apply(own, validator_of(end.space).held, held)
        _apply(own, end.space.scene, scene)
    return replace(end, space=_with(space, scene, held) if any(owned) else space), Precedence(edits)


def _edits(
    names: set[str], before: Mapping[str, Shape], after: Mapping[str, Shape]
) -> dict[str, tuple[Shape | None, Shape | None]]:
    return {name: (before.get(name), after.get(name)) for name in sorted(names)}


def _apply(names: set[str], source: Mapping[str, Any], target: dict[str, Any]) -> None:
    for name in sorted(names):
        target.pop(name, None)
        target |= {name: source[name]} if name in source else {}


def _with(space: Space, scene: dict[str, Shape], held: dict[str, Any]) -> Space:
    allow = [pair for pair in space.allow if all(name in (*scene, *held, *space.robot.links) for name in pair)]
    return changed(space, scene=scene, held=held, allow=allow)


def require_offers(blocks: Sequence[Block], layouts: Sequence[Layout]) -> None:
    """One error tells of every item of an `AnyOrder` that cannot be done. Planning judges the other steps."""
    failed = [
        (layout.is_any_order, *item.failures[0])
        for block, layout in zip(blocks, layouts, strict=True)
        for item in block.items
        if item.failures
    ]
    if not (free := [(step, error) for is_free, step, error in failed if is_free]):
        return
    # An item may fail only because an earlier step has.
    first = failed[0][1].blame(failed[0][2])
    if len(free) == 1 or not failed[0][0]:
        raise first from None
    numbers = ", ".join(str(step.number if error.step is None else error.step) for step, error in free)
    lines = [f"{len(free)} items of AnyOrder cannot be done, at steps {numbers}, counting from 0:"]
    lines += [str(step.blame(error)) for step, error in free[:_MOST_EXPLAINED]]
    lines += [f"and {len(free) - _MOST_EXPLAINED} more"] * (len(free) > _MOST_EXPLAINED)
    whole = type(first)("\n".join(lines), first.configuration, cause=first)
    vars(whole).update(vars(first))
    raise whole from None
