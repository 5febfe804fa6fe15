"""How far apart each two things must stay."""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from cspace.errors import SpaceError
from cspace.held import Held
from robots.errors import listed, unknown
from robots.model.kinematics import WORLD
from robots.model.pairs import APART, Pair, holding_links, links_of_group, on_separate_arms
from robots.model.robot import Robot, kinematics_of, link_margins_of
from robots.values import positive

# By the name of an obstacle, link, held object or group, or by a pair of names.
MarginsByName = Mapping[str | Pair, float] | Mapping[str, float] | Mapping[Pair, float]

# The default margin in metres, for a robot that can keep it.
USUAL_MARGIN = 0.005
# Unless it is told otherwise, an arm keeps its margin from itself and its load too, up to this many metres.
MAX_SELF_MARGIN = 0.005
# A greater margin is a safety distance, which does not give way at a goal.
MAX_WORKING_CLEARANCE = 0.025


@dataclass(frozen=True)
class Margins:
    scene: float
    own: float
    is_own_given: bool
    by_name: Mapping[str, float] = field(default_factory=dict)
    # Each pair is sorted.
    by_pair: Mapping[Pair, float] = field(default_factory=dict)
    is_scene_given: bool = True
    # The links whose default is less than `scene`.
    by_default: Mapping[str, float] = field(default_factory=dict)

    @property
    def vary(self) -> bool:
        return bool(self.by_name or self.by_pair or self.by_default)

    @property
    def names(self) -> set[str]:
        return {*self.by_name, *itertools.chain(*self.by_pair)}

    def to_obstacle(self, part: str, obstacle: str) -> float:
        """A pair's own margin counts first, and then the greater of those of its two names."""
        named = [self.by_name[name] for name in (part, obstacle) if name in self.by_name]
        usual = max(named, default=self.by_default.get(part, self.scene))
        return self.by_pair.get((min(part, obstacle), max(part, obstacle)), usual)

    def between(self, part: str, other: str, are_separate: bool, built: float | None) -> float:
        """`are_separate` says that the parts are of two arms. `built` is what a pair keeps that is built closer."""
        if (pair := (min(part, other), max(part, other))) in self.by_pair:
            return self.by_pair[pair]
        if are_separate:
            return max(
                self.to_obstacle(part, other), self.to_obstacle(other, part), self.own if self.is_own_given else 0.0
            )
        return self.own if built is None else min(built, self.own)

    def least(self, parts: Collection[str], obstacles: Collection[str]) -> tuple[float, float]:
        """To the scene, and between parts."""
        return min(self.to_scene(parts, obstacles)), min(self.among(parts))

    def around(self, obstacle: str, parts: Collection[str]) -> float:
        """The greatest that any of the parts keeps from the obstacle."""
        if not (self.by_name or self.by_pair) and not self.by_default.keys() >= set(parts):
            return self.scene
        return max((self.to_obstacle(part, obstacle) for part in parts), default=self.scene)

    def among(self, parts: Collection[str]) -> list[float]:
        """All that are stated between two of the robot's parts."""
        return [self.own, *(margin for (a, b), margin in self.by_pair.items() if a in parts and b in parts)]

    def to_scene(self, parts: Collection[str], obstacles: Collection[str]) -> list[float]:
        """All that may apply between a part and an obstacle."""
        named = (margin for name, margin in self.by_name.items() if name in parts or name in obstacles)
        paired = (margin for (a, b), margin in self.by_pair.items() if a in obstacles or b in obstacles)
        return [self.scene, *named, *paired, *(margin for link, margin in self.by_default.items() if link in parts)]


def read_margins(robot: Robot, margin: float | None, own: float | None, given: MarginsByName) -> Margins:
    if not isinstance(given, Mapping):
        raise SpaceError(f'margins maps names, or pairs of names, to metres, as in {{"table": 0.001}}, not {given!r}')
    by_name, by_pair = {}, dict[Pair, float]()
    for key, value in given.items():
        metres = positive(value, f"the margin of {key!r}", SpaceError, or_zero=True)
        if isinstance(key, str):
            by_name[key] = metres
        elif not (isinstance(key, tuple) and len(key) == 2 and all(isinstance(name, str) for name in key)):
            raise SpaceError(f"a key of margins must be a name or a pair of names, not {key!r}")
        elif by_pair.setdefault((min(key), max(key)), metres) != metres:
            raise SpaceError(f"margins gives {key!r} twice, with different values")
    by_link = link_margins_of(robot) if margin is None else {}
    scene = (
        max((USUAL_MARGIN, *by_link.values()))
        if margin is None
        else positive(margin, "margin", SpaceError, or_zero=True)
    )
    kept = min(scene, MAX_SELF_MARGIN) if own is None else positive(own, "self_margin", SpaceError, or_zero=True)
    lesser = {link: default for link, default in by_link.items() if default < scene}
    return Margins(scene, kept, own is not None, by_name, by_pair, margin is not None, lesser)


def with_groups_spelt_out(margins: Margins, robot: Robot, scene: Collection[str], held: Mapping[str, Held]) -> Margins:
    """A group stands for its links and what they hold. A margin for a part itself outranks its group's."""
    groups = robot.groups.keys() & margins.names
    for name in groups & {*scene, *held}:
        raise SpaceError(f"margins names {name!r}, which is both a group and an obstacle; rename the obstacle")
    links = {name: links_of_group(robot, name) + [name] * (name in robot.links) for name in groups}
    members = {name: own + [load for load in held if held[load].link in own] for name, own in links.items()}
    by_name: dict[str, float] = {}
    by_pair: dict[Pair, float] = {}
    for name, margin in sorted(margins.by_name.items(), key=lambda item: (item[0] not in members, item[1])):
        by_name |= dict.fromkeys(members.get(name, [name]), margin)
    for (a, b), margin in sorted(margins.by_pair.items(), key=lambda item: (-len(members.keys() & item[0]), item[1])):
        pairs = itertools.product(members.get(a, [a]), members.get(b, [b]))
        by_pair |= {(min(pair), max(pair)): margin for pair in pairs}
    return replace(margins, by_name=by_name, by_pair=by_pair)


def check_margins(
    given: MarginsByName, robot: Robot, scene: Collection[str], held: Collection[str], ignored: Mapping[Pair, str]
) -> None:
    """A margin that could have no effect is a mistake, which would leave a false sense of safety."""
    margins = read_margins(robot, 0.0, 0.0, given)
    for name in sorted(margins.names - {*scene, *held, *robot.groups}):
        if name not in robot.links:
            raise SpaceError(f"margins holds an {unknown('name', name, [*scene, *held, *robot.groups, *robot.links])}")
        if not robot.links[name]:
            near = listed(link for link in holding_links(robot, name) if robot.links[link])
            raise SpaceError(
                f"margins names link {name!r}, which has no collision geometry; the links there are {near}"
            )
    for name in sorted(margins.by_name.keys() & robot.links.keys() - {*scene, *held, *robot.groups}):
        is_fixed = kinematics_of(robot).mounts[name][0] == WORLD
        if is_fixed and not any(on_separate_arms(robot, name, other) for other in robot.links):
            pair = next(iter(robot.groups)), name
            raise SpaceError(
                f"margins names {name!r}, a link of the robot that cannot move, and so is not checked against the "
                f"scene; to keep the arm away from it, name a link or a group with it, as in {pair!r}"
            )
    for (a, b), reason in ignored.items():
        if (min(a, b), max(a, b)) in margins.by_pair and reason != APART:
            raise SpaceError(f"margins names {a!r} and {b!r}, which are never checked against each other: {reason}")
