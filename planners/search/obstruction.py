"""Finding out what stands in the way of a route, by searching without it. Nothing is named that was not tried."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from cspace.collision.checker import Check, is_self_check
from cspace.space import (
    Space,
    changed,
    settings_without,
    validator_of,
    with_contacts_asked,
    with_robot_variant,
    without_pairs,
)
from cspace.validation.explanations import nearest_contacts, pose_along
from cspace.validation.reliefs import with_reliefs
from planners.errors import PlanningTimeoutError
from planners.goals.deadline import Deadline
from robots.errors import Cause, listed
from robots.model.robot import joint_space_of, moving_only
from robots.values import FloatArray

# The waypoints of a proven route between the ends in a space, if so many slices of work find one.
ShortSearch = Callable[[Space, FloatArray, Deadline, int], FloatArray | None]

# Each round of trials has this many slices of work for each search.
_SLICES = (1, 4, 16, 64)
# The fractions of the margin that are tried, once a route is known to exist with none.
_MARGIN_FRACTIONS = (0.1, 0.25, 0.5, 0.75)
# At most so many things are each left out alone.
_MAX_SUSPECTS = 8


def obstruction(space: Space, ends: FloatArray, search: ShortSearch, deadline: Deadline) -> Cause:
    """A sentence on the changes with which a route was found before the deadline. It is empty if none was tried."""
    trials = _Trials(space, ends, search, deadline)
    with suppress(PlanningTimeoutError):
        for slices in _SLICES:
            trials.slices = slices
            trials.run()
            if trials.found:
                break
    if found := list(trials.found.values()):
        named = next((cause for cause in found if cause.obstacle), found[0])
        return replace(named, message=f"A route was found {'; and another '.join(map(str, found))}.")
    return Cause("no route", f"Short searches also failed {', and '.join(trials.failed)}." if trials.failed else "")


@dataclass
class _Trials:
    space: Space
    ends: FloatArray
    search: ShortSearch
    deadline: Deadline
    slices: int = 1
    # For each kind of change, the least that has worked so far; and the changes that have not.
    found: dict[str, Cause] = field(default_factory=dict)
    failed: dict[str, None] = field(default_factory=dict)

    def run(self) -> None:
        for words, space in self._looser_settings():
            if self._route(space, words) is not None:
                self.found[words] = Cause("no route", words)
        self._try_without_pairs()
        self._try_smaller_margins()

    def _route(self, space: Space, words: str | None = None) -> FloatArray | None:
        self.deadline.check("the cause was not found")
        route = self.search(space, self.ends, self.deadline, self.slices)
        if route is None and words:
            self.failed[words] = None
        return route

    def _changed(self, **settings: object) -> Space:
        space = with_contacts_asked(changed(self.space, **settings), validator_of(self.space).contacts_asked)
        return with_reliefs(space, self.ends[0], self.ends[1:])

    def _looser_settings(self) -> Iterator[tuple[str, Space]]:
        robot, validator = self.space.robot, validator_of(self.space)
        if joint_space_of(robot).locked.any():
            unlocked = moving_only(robot, frozenset(robot.joint_names), robot.tool)
            yield "with all the joints free to move", with_robot_variant(self.space, unlocked)
        for constraint in validator.constraints:
            yield constraint.when_dropped, self._changed(**settings_without(self.space, constraint))

    def _try_smaller_margins(self) -> None:
        space = self.space
        to_scene = {key: value for key, value in space.margins.items() if _is_to_scene(space, key)}
        greatest = max([space.margin, *to_scene.values()])
        if not greatest:
            return
        for margin in (fraction * greatest for fraction in (0.0, *_MARGIN_FRACTIONS)):
            words = f"with margin={margin:g}" + (", and none greater in margins=" if to_scene else "")
            margins = {key: min(value, margin) if key in to_scene else value for key, value in space.margins.items()}
            if self._route(self._changed(margin=min(space.margin, margin), margins=margins), words) is None:
                break
            self.found["margin"] = Cause("no route", words)

    def _try_without_pairs(self) -> None:
        """A route that ignores everything shows the suspects. Those that it can do without are then cleared."""
        validator = validator_of(self.space)
        checks = validator.checks
        ignoring = {"without any obstacle": checks[[not is_self_check(check) for check in checks]]}
        ignoring["with the links free to pass through each other too"] = checks
        routes = (self._route(without_pairs(self.space, some), words) for words, some in ignoring.items() if len(some))
        if (route := next((route for route in routes if route is not None), None)) is None:
            return
        met, suspects = self._met_on(route), dict[str, list[Check]]()
        for check in met:
            link, other = validator.names(check)
            if is_self_check(check):
                suspects[f"{link} {other}"] = [check]
            elif other not in suspects:
                suspects[other] = validator.checks_against(other)
        culprits = self._fewest(list(suspects.values()))
        if len(culprits) == 1 and len(culprits[0]) > 1 and (route := self._without(culprits)) is not None:
            self._fewest([[check] for check in self._met_on(route)], as_pairs=True)

    def _without(self, groups: list[list[Check]]) -> FloatArray | None:
        return self._route(without_pairs(self.space, [check for group in groups for check in group]))

    def _met_on(self, route: FloatArray) -> list[Check]:
        """The checks without which a route is proven free."""
        met: list[Check] = []
        while block := validator_of(space := without_pairs(self.space, met)).first_block_on(route):
            self.deadline.check("the cause was not found")
            met += [check for check, _ in nearest_contacts(space, pose_along(route, block.position))]
        return met

    def _fewest(self, groups: list[list[Check]], as_pairs: bool = False) -> list[list[Check]]:
        """From groups of checks without which there is a route, some of which none can be spared."""
        self._record(groups, as_pairs)
        if len(groups) < 2:
            return groups
        for group in groups[:_MAX_SUSPECTS]:
            if self._without([group]) is not None:
                self._record([group], as_pairs)
                return [group]
        if len(groups) > 2:
            for group in list(groups):
                others = [other for other in groups if other is not group]
                if self._without(others) is not None:
                    groups = others
                    self._record(groups, as_pairs)
        return groups

    def _record(self, groups: list[list[Check]], as_pairs: bool) -> None:
        names = [(validator_of(self.space).names(group[0]), as_pairs or is_self_check(group[0])) for group in groups]
        if not names:
            return
        obstacles = [pair[1] for pair, is_pair in names if not is_pair]
        pairs = [pair for pair, is_pair in names if is_pair]
        words = [f"without {listed(obstacles)}"] if obstacles else []
        if pairs:
            words.append(f"with allow={pairs!r}")
        link, other = names[0][0]
        if as_pairs:
            words = [f"without {other!r}, or {words[0]}"]
        self.found["pairs"] = Cause("no route", " and ".join(words), link=link if names[0][1] else None, obstacle=other)


def _is_to_scene(space: Space, key: str | tuple[str, str]) -> bool:
    return isinstance(key, str) or any(name in space.scene for name in key)
