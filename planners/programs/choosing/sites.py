"""Places for a robot's base, and how a job fares from each."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from robots.values import FloatArray

# Stands for a step's number where the start itself is not free.
START = -1
# At an effort of 1, a grid has at most so many sites, and about so many more are tried round the best of those.
_IN_GRID, _ROUND_THE_BEST = 49, 40
# Sites are no closer than so many metres.
_FINEST = 0.02
_MOST_CULPRITS = 5


class Site(NamedTuple):
    """A position of the base; about how long the job takes from there; and the steps that cannot be done."""

    position: FloatArray
    seconds: float
    failures: tuple[int, ...]

    def rank(self) -> tuple[float, float]:
        return math.inf if START in self.failures else len(self.failures), self.seconds


def surveyed(box: FloatArray, judge: Callable[[FloatArray, float], Site], effort: float) -> list[Site]:
    """A grid, and then ever closer sites round whichever is best. `judge` is also told the fraction that is done."""
    size, sites = box[1] - box[0], dict[tuple[float, ...], tuple[Site, FloatArray]]()
    counts = np.where(size < _FINEST, 1, 2)
    while (gaps := size / np.maximum(counts - 1, 1)).max() >= 2 * _FINEST:
        if (more := counts + (np.arange(3) == gaps.argmax())).prod() > _IN_GRID * effort:
            break
        counts = more
    most = counts.prod() + _ROUND_THE_BEST * effort

    def visit(position: FloatArray, spacing: FloatArray) -> None:
        position = position.clip(*box)
        if all(np.abs(position - key).max() > 1e-6 for key in sites):
            sites[tuple(position)] = judge(position.round(3).clip(*box), min(len(sites) / most, 1.0)), spacing

    gaps = np.where(counts > 1, gaps, 0.0)
    for index in itertools.product(*map(range, counts)):
        visit(np.where(counts > 1, box[0] + gaps * index, box.mean(axis=0)), gaps)
    # In three dimensions, only the neighbours along an axis.
    moves = [move for move in itertools.product((-1, 0, 1), repeat=3) if not gaps.all() or np.abs(move).sum() == 1]
    while len(sites) < most and (coarse := [key for key, (_, gap) in sites.items() if gap.max() >= 2 * _FINEST]):
        key = min(coarse, key=lambda key: sites[key][0].rank())
        site, gap = sites[key][0], sites[key][1] / 2
        sites[key] = site, gap
        for move in moves:
            visit(key + gap * move, gap)
    return [site for site, _ in sites.values()]


def numbers_in_brief(numbers: Collection[int], most: int) -> str:
    if START in numbers:
        return "the start"
    rest = f" and {len(numbers) - most} more" if len(numbers) > most else ""
    return f"step{'s' * (len(numbers) > 1)} {', '.join(map(str, sorted(numbers)[:most]))}{rest}"


def what_rules_out(sites: list[Site]) -> list[str]:
    """A few steps that between them rule out the sites, each with those that it does."""
    lines, left = list[str](), [site for site in sites if site.failures]
    while left and len(lines) < _MOST_CULPRITS:
        ((number, _),) = Counter(number for site in left for number in site.failures).most_common(1)
        own = [site for site in sites if number in site.failures]
        alike = set.intersection(*(set(site.failures) for site in own))
        positions = np.array([site.position for site in own])
        ranges = zip("xyz", positions.min(axis=0), positions.max(axis=0), strict=True)
        where = ", ".join(
            f"{axis} from {low:g} to {high:g}" if low < high else f"{axis} {low:g}" for axis, low, high in ranges
        )
        lines.append(
            f"{numbers_in_brief(alike, 12)}: "
            + ("all of them" if len(own) == len(sites) else f"{len(own)}, at {where}")
        )
        left = [site for site in left if number not in site.failures]
    return lines
