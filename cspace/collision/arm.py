"""A robot, with what it holds, as the kernel's tables."""

from __future__ import annotations

import copy
import threading
import warnings
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cspace.collision import pruning
from cspace.collision.disk_cache import cached
from cspace.collision.forest import Group, Planted, outline_of, place, plant
from cspace.collision.fusing import fuse, schedule_of
from cspace.collision.native.lanes import WIDTH, empty_lanes
from cspace.collision.reach import Reach, reach_of
from cspace.collision.tables import BODY, CONE, PAIR, PART, RELIEF, Arm, Work, World, new_work
from cspace.errors import SpaceError
from robots.errors import ModelWarning
from robots.kinematics import WORLD
from robots.model import Robot
from robots.pairs import link_pairs
from robots.shapes import Shape
from robots.values import Array

# Further than this from the robot, in metres, float32 says nothing useful.
FURTHEST = 1e6

Pair = tuple[str, str]


@dataclass(frozen=True)
class Held:
    """A shape that rides on `link`, placed in that link's frame. It may touch the links in `touch`."""

    shape: Shape
    link: str
    touch: frozenset[str]


class CompiledArm:
    """The kernel's `arm`, with the names of its parts and the facts that a scene needs of them.

    The first parts and pairs are the named ones. The first `count` of those pairs can meet, and the rest cannot.
    The links' trees are taken over from `like`, another arm of the same robot.
    """

    def __init__(
        self,
        robot: Robot,
        self_margin: float,
        held: Mapping[str, Held],
        pairs: Sequence[Pair],
        count: int,
        like: CompiledArm | None = None,
    ) -> None:
        kinematics = robot._kinematics
        self.origin: Array = kinematics.bodies[0].origin[:3, 3]
        mounted = {link: (link, shapes) for link, shapes in robot.links.items() if shapes}
        mounted |= {name: (load.link, (load.shape,)) for name, load in held.items()}
        self.part_names, self.pair_names, self.live_pair_count = tuple(mounted), tuple(pairs), count
        bodies = [kinematics.mounts[link][0] for link, _ in mounted.values()]
        known = like._groups if like else {}
        groups = [known.get(name) or self._place(robot, name, *mount) for name, mount in mounted.items()]
        self._groups: dict[str, Group] = dict(zip(mounted, groups, strict=True))
        index = {name: number for number, name in enumerate(self.part_names)}
        numbered = [(index[a], index[b]) for a, b in pairs]
        self.by_link = schedule_of(range(len(groups)), range(count))
        assemblies, joint_pairs, self.by_body = fuse(bodies, numbered, count)
        groups += [tuple(tree for member in members for tree in groups[member]) for members in assemblies]
        bodies += [bodies[members[0]] for members in assemblies]
        numbered += joint_pairs
        reaches = [
            (like and like._reaches.get(group)) or reach_of(robot, body, *outline_of(group), self.origin)
            for body, group in zip(bodies, groups, strict=True)
        ]
        self._reaches: dict[Group, Reach] = dict(zip(groups, reaches, strict=True))
        self.moving = np.array([body != WORLD for body in bodies], np.bool_)
        self.reach_centres = np.array([reach.centre for reach in reaches]).reshape(-1, 3)
        self.reach_radii = np.array([reach.radius for reach in reaches])
        roundings = np.array([reach.rounding for reach in reaches])
        self.rounding = float(roundings[self.moving].max(initial=0.0))
        self.self_rounding = self.rounding + float(roundings.max(initial=0.0))

        self._planted: Planted = plant(groups, like._planted if like else None)
        forest, tops = self._planted.forest, [self._planted.roots[group] for group in groups]
        parts = np.zeros(len(groups), PART)
        roots = forest.nodes[tops]
        parts["centre"], parts["radius"] = roots["centre"], roots["radius"]
        parts["body"], parts["root"] = bodies, tops
        rates = [reach.rates for reach in reaches]
        # Joints that carry both parts of a pair do not move one against the other.
        rates += [
            {j: r for j, r in (rates[a] | rates[b]).items() if (j in rates[a]) != (j in rates[b])} for a, b in numbered
        ]
        self.arm = Arm(
            bodies=self._bodies(robot),
            parts=parts,
            pairs=np.array(numbered, PAIR),
            forest=forest,
            reach=_reach_table(robot, rates),
            lower=robot.lower,
            upper=robot.upper,
            wraps=robot.wraps,
            self_margin=self_margin + self.self_rounding,
            flags=np.bitwise_or.reduce(roots["flags"]),
        )
        self._threads = threading.local()

    @property
    def scratch(self) -> threading.local:
        """Memory for this arm that belongs to the calling thread."""
        return self._threads

    @property
    def work(self) -> Work:
        try:
            return self._threads.work
        except AttributeError:
            self._threads.work = new_work(self.arm)
            return self._threads.work

    def alone(self) -> World:
        """The arm in an empty scene."""
        return World(
            arm=self.arm,
            scene=plant([]).forest,
            margins=np.empty(0, np.float32),
            nearby=np.zeros((len(self.moving), 1), np.int32),
            **self.by_link,
            reliefs=np.empty(0, RELIEF),
            relief_ends=np.empty((0, 0)),
            cones=np.empty(0, CONE),
            flags=self.arm.flags,
        )

    def _place(self, robot: Robot, name: str, link: str, shapes: Sequence[Shape]) -> Group:
        body, frame = robot._kinematics.mounts[link]
        if body == WORLD:
            frame = frame.copy()
            frame[:3, 3] -= self.origin
        trees = place(shapes, frame)
        if not trees or not all(np.abs(placed.outline).max() + placed.tree.pad < FURTHEST for placed in trees):
            raise SpaceError(f"{name!r} is empty, or reaches more than {FURTHEST:g} m from its joint")
        return trees

    def _bodies(self, robot: Robot) -> Array:
        table = np.zeros(len(robot._kinematics.bodies), BODY)
        for index, body in enumerate(robot._kinematics.bodies):
            origin = body.origin[:3].copy()
            origin[:, 3] -= self.origin if body.parent == WORLD else 0.0
            if not np.abs(origin).max() < FURTHEST:
                raise SpaceError(f"joint {robot.joint_names[body.source]!r} is over {FURTHEST:g} m from its parent")
            table[index] = body.multiplier, body.offset, origin, body.parent, body.source, body.prismatic
        return table


def _reach_table(robot: Robot, rates: list[dict[int, float]]) -> Array:
    joints, blocks = len(robot.joint_names), len(rates) // WIDTH + 1
    table = empty_lanes(blocks * joints)
    for mover, by_body in enumerate(rates):
        for body, rate in by_body.items():
            table[mover // WIDTH * joints + robot._kinematics.bodies[body - 1].source, mover % WIDTH] += rate
    return table


def without_margins(world: World) -> World:
    """The same world, for measuring distances."""
    margins, reliefs = np.zeros_like(world.margins), world.reliefs[:0]
    return world.replaced(arm=world.arm.replaced(self_margin=0.0), margins=margins, reliefs=reliefs)


@dataclass(frozen=True)
class Preparation:
    """What is worked out once for a robot and a self margin: its pairs, and its tables when it holds nothing."""

    checked: tuple[Pair, ...]
    apart: tuple[Pair, ...]
    skipped: Mapping[Pair, str]
    empty_handed: CompiledArm


_prepared: weakref.WeakKeyDictionary[Robot, dict[float, Preparation]] = weakref.WeakKeyDictionary()


def prepare(robot: Robot, self_margin: float) -> Preparation:
    by_margin = _prepared.setdefault(robot, {})
    if self_margin not in by_margin:
        by_margin[self_margin] = _prepare(robot, self_margin)
    return by_margin[self_margin]


def _prepare(robot: Robot, self_margin: float) -> Preparation:
    if not robot._kinematics.bodies:
        raise SpaceError(f"no link of {robot.name!r} moves")
    reasons = {(a, b): reason for a, b, reason in link_pairs(robot)}
    open_pairs = [pair for pair, reason in reasons.items() if reason is None]

    def judge() -> dict[str, Array]:
        compiled = CompiledArm(robot, self_margin, {}, open_pairs, len(open_pairs))
        world = compiled.alone()
        return pruning.judge_pairs(world, without_margins(world), compiled.work)

    if open_pairs:
        verdicts = cached("pairs", f"{robot.digest} {self_margin!r}".encode(), judge)
        for pair, apart, touching in zip(open_pairs, verdicts["apart"], verdicts["touching"], strict=True):
            reasons[pair] = pruning.APART if apart else pruning.TOUCHING if touching else None
    checked, apart, touching = (
        tuple(pair for pair in open_pairs if reasons[pair] == reason)
        for reason in (None, pruning.APART, pruning.TOUCHING)
    )
    if touching:
        names = ", ".join(f"{a} and {b}" for a, b in touching)
        message = f"these links touch in every pose tried, so they are not checked against each other: {names}"
        warnings.warn(message, ModelWarning, stacklevel=4)
    compiled = CompiledArm(robot, self_margin, {}, checked + apart, len(checked))
    if not compiled.moving.any():
        message = f"no moving link of {robot.name!r} has <collision> geometry, so every pose counts as free"
        warnings.warn(message, ModelWarning, stacklevel=4)
    return Preparation(checked, apart, {pair: reason for pair, reason in reasons.items() if reason}, compiled)


def widened(robot: Robot, self_margin: float, q: Array) -> Robot:
    """The robot with limits that take in `q`. Pairs proven apart within the true limits are checked again."""
    wider = copy.copy(robot)
    vars(wider).pop("digest", None)
    wider._set(lower=np.minimum(robot.lower, q), upper=np.maximum(robot.upper, q))
    known = prepare(robot, self_margin)
    pairs = known.checked + known.apart
    skipped = {pair: reason for pair, reason in known.skipped.items() if reason != pruning.APART}
    compiled = CompiledArm(wider, self_margin, {}, pairs, len(pairs))
    _prepared[wider] = {self_margin: Preparation(pairs, (), skipped, compiled)}
    return wider


def compile_arm(robot: Robot, self_margin: float, held: Mapping[str, Held], allowed: frozenset[Pair]) -> CompiledArm:
    """`allowed` pairs are each sorted by name."""
    preparation = prepare(robot, self_margin)
    plain = preparation.empty_handed
    if not held and not any(a in robot.links and b in robot.links for a, b in allowed):
        return plain
    pairs, others = list(preparation.checked), list(plain.part_names)
    for name, load in held.items():
        pairs += [(other, name) for other in others if other not in load.touch]
        others.append(name)
    pairs = [pair for pair in pairs if (min(pair), max(pair)) not in allowed]
    apart = [pair for pair in preparation.apart if (min(pair), max(pair)) not in allowed]
    return CompiledArm(robot, self_margin, held, pairs + apart, len(pairs), plain)
