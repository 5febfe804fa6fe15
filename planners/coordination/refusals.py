"""Why no order of passing will do."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from planners.coordination.pair_map import PairMap
from planners.errors import NoRouteError, PlanningError
from robots.errors import Cause


def contact_at(pair: PairMap, column: int, row: int) -> Cause:
    cells = list(zip(pair.axes, (column, row), strict=True))
    stages = [next(axis.stages(cell, cell + 1))[0] for axis, cell in cells]
    places = [cell + 0.5 - axis.firsts[stage] for (axis, cell), stage in zip(cells, stages, strict=True)]
    contact, margin = pair.passing(*stages).nearest(*places)
    words = f"{contact}" + (f", and the margin is {margin * 1000:g} mm" if contact.distance else "")
    return Cause("collision", words, link=contact.link, obstacle=contact.other, value=contact.distance, limit=margin)


def check_ends(pair: PairMap) -> None:
    first, second = (axis.job.name for axis in pair.axes)
    for column, row, verb, way_out in (
        (0, 0, "start", "first move one of them clear, with plan"),
        (pair.shape[0] - 1, pair.shape[1] - 1, "end", "end one of the jobs with a move aside"),
    ):
        if pair.sampled((column, column + 1, row, row + 1)).any():
            cause = contact_at(pair, column, row)
            raise PlanningError(f"{first!r} and {second!r} {verb} too close together: {cause}; {way_out}", cause=cause)


def no_order(pair: PairMap) -> NoRouteError:
    """Only a shadow that reaches an edge of the map can bar every route."""
    names, facts = [axis.job.name for axis in pair.axes], list(_in_the_way(pair))
    words = [fact for fact, _, _ in facts]
    words += [why for why, *_ in pair.turns]
    ways_out = dict.fromkeys(way_out for _, way_out, _ in facts)
    if pair.turns:
        ways_out["make a schedule for each round of the work"] = None
    if any((axis.waits != np.arange(len(axis))).sum() > len(axis.firsts) for axis in pair.axes):
        words.append("no arm waits while it keeps a tool_speed, or while an output is on")
    return NoRouteError(
        f"no waiting lets {names[0]!r} and {names[1]!r} pass each other: {'; '.join(dict.fromkeys(words))}. "
        f"{'Try to ' + ', or to '.join(ways_out) if ways_out else 'Change the order of their steps'}",
        cause=facts[0][2] if facts else None,
    )


def _in_the_way(pair: PairMap) -> Iterator[tuple[str, str, Cause]]:
    """Each end of a job that bars the other job: in words, a way out, and its data."""
    for is_end in (True, False):
        for side, axis in enumerate(pair.axes):
            other, cell, order = pair.axes[1 - side], len(axis) - 1 if is_end else 0, -1 if side else 1
            spans = [(cell, cell + 1), (0, len(other))][::order]
            blocked = pair.sampled((*spans[0], *spans[1])).ravel()
            blocked &= ~pair.out_of_turn(*[np.array(cell), np.arange(len(other))][::order])
            if not blocked.any():
                continue
            # Where it ends matters until the other has last been there, and where it starts from the first time.
            at = int(np.flatnonzero(blocked)[-1 if is_end else 0])
            cause, name = contact_at(pair, *[cell, at][::order]), axis.job.name
            words = f"{name!r} {'ends' if is_end else 'starts'} in the way of {other.job.name!r}"
            way_out = f"{'end' if is_end else 'begin'} the job of {name!r} with a move aside"
            yield f"{words} at {other.edges[at]:.2f} s ({cause})", way_out, cause
