"""Who waits for whom: the corners of the corridors, as few as will do, and the times that follow from them."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from planners.coordination.legs import Leg, Legs
from robots.arguments import explains_arguments

# Corners within so many seconds of each other are of one shadow.
_NEAR = 0.25
# One more interlock must be able to save this many seconds, which is about what one more stop costs.
_WORTH = 1.0


@explains_arguments
@dataclass(frozen=True)
class Interlock:
    """`arm` may not pass `at` until `other` has reached `until`. Each time is in the seconds of that arm's own job."""

    arm: str
    at: float
    other: str
    until: float

    def __str__(self) -> str:
        return f"{self.arm!r} may not pass {self.at:.2f} s until {self.other!r} has reached {self.until:.2f} s"


class Timing(NamedTuple):
    """If no arm is late: when each begins each of its legs; and the interlocks that slow one, or hold it for good."""

    legs: dict[str, list[tuple[float, Leg]]]
    binding: set[Interlock]
    stuck: set[Interlock]


def fewest(staircases: Sequence[Sequence[Interlock]], legs: Mapping[str, Legs]) -> tuple[list[Interlock], Timing]:
    """One for each shadow, or more where that saves time or avoids a deadlock. Each corner is implied by one of them.

    The corners themselves keep one route, so they have no deadlock.
    """
    groups = [group for corners in staircases for group in _by_shadow(corners)]
    while True:
        interlocks = _without_implied([_hull(group) for group in groups])
        timing, split = timed(interlocks, legs), []
        for group in groups:
            is_costly = _hull(group) in timing.binding and _extent(group[0], group[-1]) > _WORTH
            is_split = len(group) > 1 and (is_costly or _hull(group) in timing.stuck)
            split += [group[: len(group) // 2], group[len(group) // 2 :]] if is_split else [group]
        if len(split) == len(groups):
            return interlocks, timing
        groups = split


def _hull(group: Sequence[Interlock]) -> Interlock:
    return Interlock(group[0].arm, group[0].at, group[0].other, group[-1].until)


def _extent(first: Interlock, last: Interlock) -> float:
    """The most seconds that are lost if one interlock stands for both."""
    return min(last.at - first.at, last.until - first.until)


def _by_shadow(corners: Sequence[Interlock]) -> list[list[Interlock]]:
    shadows = [[corner] for corner in corners[:1]]
    for before, corner in itertools.pairwise(corners):
        if max(corner.at - before.at, corner.until - before.until) > _NEAR:
            shadows.append([])
        shadows[-1].append(corner)
    groups, first = shadows[:1], _hull(shadows[0]) if shadows else None
    for shadow in shadows[1:]:
        if first and _extent(first, _hull(shadow)) <= _NEAR:
            groups[-1] = groups[-1] + shadow
        else:
            groups, first = [*groups, shadow], _hull(shadow)
    return groups


def _without_implied(interlocks: Sequence[Interlock]) -> list[Interlock]:
    """An arm need not wait for one that another has waited for, if it waits for that other already."""
    own: dict[tuple[str, str], list[Interlock]] = {}
    for interlock in interlocks:
        own.setdefault((interlock.arm, interlock.other), []).append(interlock)

    def latest(arm: str, other: str, at: float, is_passed: bool) -> Interlock | None:
        some, place = own.get((arm, other), []), bisect.bisect_right if is_passed else bisect.bisect_left
        index = place(some, at, key=lambda one: one.at)
        return some[index - 1] if index else None

    arms = list(dict.fromkeys(interlock.arm for interlock in interlocks))
    for one in interlocks:
        nearer = (latest(one.arm, arm, one.at, True) for arm in arms if arm != one.other)
        further = (latest(near.other, one.other, near.until, False) for near in nearer if near)
        if any(far and far.until >= one.until for far in further):
            own[one.arm, one.other].remove(one)
    return sorted(itertools.chain(*own.values()), key=lambda one: (arms.index(one.arm), one.at))


def may_set_off(legs: Legs, rest: float, limit: float, awaited: Sequence[float]) -> bool:
    """A hop that is too short for full speed is made only if it takes the arm to a time that another waits for."""
    is_short = legs.ramp(rest, False).clock.sources[-1] > legs.ramp(limit, True).clock.sources[0]
    return not is_short or bisect.bisect_right(awaited, rest) < bisect.bisect_right(awaited, limit)


def awaited_of(arm: str, interlocks: Sequence[Interlock]) -> list[float]:
    return sorted(interlock.until for interlock in interlocks if interlock.other == arm)


class _Arm:
    """An arm that is never late, as far as it may go for now."""

    def __init__(self, name: str, legs: Legs, interlocks: Sequence[Interlock]) -> None:
        self.pending = [interlock for interlock in interlocks if interlock.arm == name][::-1]
        self.done: list[tuple[float, Leg]] = []
        self._legs, self._awaited = legs, awaited_of(name, interlocks)
        self.go_on(0.0)

    def go_on(self, now: float) -> bool:
        """Whether it has had to slow down."""
        limit = self.pending[-1].at if self.pending else self._legs.motion.duration
        if not self.done:
            self.done += [(now, self._legs.between(0.0, limit))] if limit or not self.pending else []
            return now > 0
        began, leg = self.done[-1]
        times, sources = leg.clock
        if longer := self._legs.lengthened(leg, now - began, limit) if leg.speed == 1 or now > began else None:
            self.done[-1] = began, longer
            return False
        if recovered := self._legs.recovered(leg, now - began, limit) if limit > sources[-1] else None:
            self.done[-1:] = (began, leg.until_braking()), (began + leg.braking_from, recovered)
        elif now <= began:
            # It has not set off yet, and so can plan that afresh.
            self.done[-1] = began, self._legs.between(float(sources[0]), limit)
        elif limit > sources[-1] and (not self.pending or may_set_off(self._legs, sources[-1], limit, self._awaited)):
            self.done.append((max(now, began + times[-1]), self._legs.between(float(sources[-1]), limit)))
        return True

    def reaches(self, time: float) -> float:
        index = bisect.bisect_left(self.done, time, key=lambda one: one[1].stop.clock.sources[-1])
        return self.done[index][0] + self.done[index][1].clock.time_at(time) if index < len(self.done) else math.inf


def timed(interlocks: Sequence[Interlock], legs: Mapping[str, Legs]) -> Timing:
    """Each arm's interlocks must be in order."""
    arms, binding, now = {name: _Arm(name, own, interlocks) for name, own in legs.items()}, set(), 0.0
    while waiting := [arm.pending[-1] for arm in arms.values() if arm.pending]:
        release, first = min((arms[one.other].reaches(one.until), index) for index, one in enumerate(waiting))
        if release == math.inf:
            break
        arm, now = arms[waiting[first].arm], max(now, release)
        arm.pending.pop()
        if arm.go_on(now):
            binding.add(waiting[first])
    return Timing({name: arm.done for name, arm in arms.items()}, binding, set(waiting))
