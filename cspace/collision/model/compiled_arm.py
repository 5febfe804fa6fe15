"""A robot, with what it holds, as the kernel's tables."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence

import numpy as np

from cspace.collision.bvh.pool import BuiltPool, Group, build_pool, outline_of, place
from cspace.collision.continuous.lipschitz_bounds import (
    SLACK,
    LipschitzBounds,
    constants_about_each_joint,
    lipschitz_bounds,
)
from cspace.collision.model.joint_intervals import ALL_INTERVALS, INTERVALS
from cspace.collision.model.link_merging import merge_links, schedule_of
from cspace.collision.model.tables import BODY, CONE, PAIR, PART, RELIEF, Arm, CollisionModel
from cspace.collision.model.weights import NO_WEIGHTS
from cspace.collision.thread_memory import ThreadMemory
from cspace.errors import SpaceError
from cspace.held import Held
from robots._jit.lanes import WIDTH, empty_lanes
from robots.geometry.shapes import Shape
from robots.model.configuration import LARGEST_VALUE
from robots.model.kinematics import WORLD
from robots.model.pairs import Pair
from robots.model.robot import Robot, kinematics_of
from robots.values import BoolArray, FloatArray, RecordArray, cached_property

# Further than this from the robot, in metres, float32 says nothing useful.
FURTHEST = 1e6
UNIFORM_MARGINS = {"part_margins": np.empty((0, 0), np.float32), "pair_margins": np.empty(0, np.float32)}

# For up to two joints, the intervals outside which a pair is proven apart.
JointIntervals = dict[int, int]


class CompiledArm:
    """The kernel's `arm`, with the names of its parts and the facts that a scene needs of them.

    The first parts and pairs are the named ones. `margins` has each such pair's. The first `count` of those pairs can
    meet, and the rest cannot. The links' trees are taken over from `like`, another arm of the same robot.
    """

    def __init__(
        self,
        robot: Robot,
        held: Mapping[str, Held],
        margins: Mapping[Pair, float],
        count: int,
        intervals: Mapping[Pair, JointIntervals] | None = None,
        like: CompiledArm | None = None,
    ) -> None:
        kinematics = kinematics_of(robot)
        self.origin: FloatArray = kinematics.bodies[0].origin[:3, 3].copy()
        mounted = {link: (link, shapes) for link, shapes in robot.links.items() if shapes}
        mounted |= {name: (load.link, (load.shape,)) for name, load in held.items()}
        self.part_names, self.pair_names, self.live_pair_count = tuple(mounted), tuple(margins), count
        self.margins, gaps = margins, list(margins.values())
        bodies = [kinematics.mounts[link][0] for link, _ in mounted.values()]
        known = like._groups if like else {}
        groups = [known.get(name) or self._place(robot, name, *mount) for name, mount in mounted.items()]
        self._groups: dict[str, Group] = dict(zip(mounted, groups, strict=True))
        index = {name: number for number, name in enumerate(self.part_names)}
        numbered = [(index[a], index[b]) for a, b in margins]
        self.by_link = schedule_of(range(len(groups)), range(count))
        assemblies, joint_pairs, self.by_body = merge_links(bodies, numbered, gaps[:count])
        gaps += joint_pairs.values()
        groups += [tuple(tree for member in members for tree in groups[member]) for members in assemblies]
        bodies += [bodies[members[0]] for members in assemblies]
        numbered = [(a, b) if bodies[a] > bodies[b] else (b, a) for a, b in [*numbered, *joint_pairs]]
        links_of = [[name] for name in mounted] + [
            [self.part_names[link] for link in members] for members in assemblies
        ]
        self.intervals = intervals or {}
        bounds = [
            (like and like._bounds.get(group)) or lipschitz_bounds(robot, body, *outline_of(group), self.origin)
            for body, group in zip(bodies, groups, strict=True)
        ]
        self._bounds: dict[Group, LipschitzBounds] = dict(zip(groups, bounds, strict=True))
        self.moving = np.array([body != WORLD for body in bodies], np.bool_)
        self.swept_balls = np.array([(*bound.centre, bound.radius) for bound in bounds]).reshape(-1, 4)
        roundings = np.array([bound.rounding for bound in bounds])
        self.rounding = float(roundings[self.moving].max(initial=0.0)) + SLACK
        self.self_rounding = self.rounding + float(roundings.max(initial=0.0))

        self._built: BuiltPool = build_pool(groups, like._built if like else None)
        pool, tops = self._built.pool, [self._built.roots[group] for group in groups]
        parts = np.zeros(len(groups), PART)
        roots = pool.nodes[tops]
        parts["centre"], parts["radius"] = roots["centre"], roots["radius"]
        parts["body"], parts["root"] = bodies, tops
        constants = [bound.constants for bound in bounds]
        branched = [False] * len(constants) + [not constants[b].keys() <= constants[a].keys() for a, b in numbered]
        # Joints that carry both parts of a pair do not move one against the other.
        constants += [
            {j: r for j, r in (constants[a] | constants[b]).items() if (j in constants[a]) != (j in constants[b])}
            for a, b in numbered
        ]
        (lower, upper), self.flags = _usable_limits(robot), int(np.bitwise_or.reduce(roots["flags"]))
        self.arm: Arm = Arm(
            bodies=like.arm.bodies if like else self._bodies(robot),
            parts=parts,
            pairs=_pair_table(numbered, links_of, self.intervals),
            pool=pool,
            **_motion_tables(robot, constants, branched),
            lower=lower,
            upper=upper,
            wraps=robot.wraps,
            self_margin=max(gaps, default=0.0) + self.self_rounding,
            flags=self.flags,
        )
        self.distinct_margins = frozenset(gaps)
        self._pair_margins = (np.array(gaps if len(self.distinct_margins) > 1 else []) + self.self_rounding).astype(
            np.float32
        )
        self.memory = ThreadMemory(self.arm, self.self_rounding)

    @cached_property
    def reach(self) -> float:
        """A bound on how far from its first joint any moving part can get."""
        balls = self.swept_balls[self.moving]
        return float((np.linalg.norm(balls[:, :3], axis=1) + balls[:, 3]).max(initial=0.0))

    @cached_property
    def moving_column(self) -> BoolArray:
        return self.moving[:, None].copy()

    @cached_property
    def in_a_scene(self) -> CollisionModel:
        """As `alone`, with links merged."""
        return self.alone.replaced(**self.by_body)

    @cached_property
    def levers(self) -> FloatArray:
        """For each joint, the furthest that one unit of it moves any part."""
        arm = self.arm
        by_body = arm.lipschitz.reshape(-1, len(arm.bodies), WIDTH).max(axis=(0, 2))
        return np.bincount(arm.bodies["source"], by_body, len(arm.lower)).astype(np.float64)

    @cached_property
    def alone(self) -> CollisionModel:
        """The arm in an empty scene."""
        return CollisionModel(
            arm=self.arm,
            scene=build_pool([]).pool,
            tree_pools=np.empty((0, 0), np.int64),
            tree_roots=np.empty(0, np.int32),
            margins=np.empty(0, np.float32),
            part_margins=UNIFORM_MARGINS["part_margins"],
            pair_margins=self._pair_margins,
            nearby=np.zeros((len(self.moving), 1), np.int32),
            **self.by_link,
            reliefs=np.empty(0, RELIEF),
            cones=np.empty(0, CONE),
            **NO_WEIGHTS,
            flags=self.arm.flags,
        )

    def constants_about_each_joint(self, robot: Robot) -> FloatArray:
        """A row for each named part."""
        rows = []
        for body, group in zip(self.arm.parts["body"].tolist(), self._groups.values(), strict=False):
            points = outline_of(group)[0] + (self.origin if body == WORLD else 0.0)
            rows.append(constants_about_each_joint(robot, body, points))
        return np.array(rows)

    def _place(self, robot: Robot, name: str, link: str, shapes: Sequence[Shape]) -> Group:
        body, frame = kinematics_of(robot).mounts[link]
        if body == WORLD:
            frame = frame.copy()
            frame[:3, 3] -= self.origin
        trees = place(shapes, frame)
        if not trees or not all(np.abs(placed.outline).max() + placed.tree.pad < FURTHEST for placed in trees):
            raise SpaceError(f"{name!r} is empty, or reaches more than {FURTHEST:g} m from its joint")
        return trees

    def _bodies(self, robot: Robot) -> RecordArray:
        table = np.zeros(len(kinematics_of(robot).bodies), BODY)
        for index, body in enumerate(kinematics_of(robot).bodies):
            origin = body.origin[:3].copy()
            origin[:, 3] -= self.origin if body.parent == WORLD else 0.0
            if not np.abs(origin).max() < FURTHEST:
                raise SpaceError(f"joint {robot.joint_names[body.source]!r} is over {FURTHEST:g} m from its parent")
            if not max(abs(body.multiplier), abs(body.offset)) < LARGEST_VALUE:
                name = robot.joint_names[body.source]
                raise SpaceError(f"a joint that mimics {name!r} must have a multiplier and an offset below a million")
            table[index] = body.multiplier, body.offset, origin, body.parent, body.source, body.prismatic
        return table


def _usable_limits(robot: Robot) -> FloatArray:
    """Rows of lower and upper limits. Exporters write 1e16 or 1.8e308 for no limit, and sums of those overflow."""
    limits = np.array([robot.lower, robot.upper])
    return np.where(np.isinf(limits), limits, limits.clip(-LARGEST_VALUE, LARGEST_VALUE))


def _motion_tables(robot: Robot, constants: list[dict[int, float]], branched: list[bool]) -> dict[str, FloatArray]:
    bodies, blocks = kinematics_of(robot).bodies, len(constants) // WIDTH + 1
    lipschitz, turning, base_acceleration = (
        empty_lanes(blocks * len(bodies)),
        empty_lanes(blocks * len(bodies)),
        empty_lanes(blocks),
    )
    entities = np.repeat(np.arange(len(constants)), [len(by_body) for by_body in constants])
    steps = np.array([body - 1 for by_body in constants for body in by_body], int)
    cells = entities // WIDTH * len(bodies) + steps, entities % WIDTH
    lipschitz[cells] = [constant for by_body in constants for constant in by_body.values()]
    turning[cells] = np.array([0.0 if body.prismatic else abs(body.multiplier) for body in bodies])[steps]
    base_acceleration.reshape(-1)[np.flatnonzero(branched)] = np.inf
    lower, upper = np.nan_to_num(_usable_limits(robot), neginf=-np.pi, posinf=np.pi)
    density = np.where(np.isfinite(robot.lower) | robot.wraps, INTERVALS / np.maximum(upper - lower, 1e-3), 0.0)
    return {
        "lipschitz": lipschitz,
        "turning": turning,
        "base_acceleration": base_acceleration,
        "interval_grid": np.array([lower, density]),
    }


def _pair_table(
    numbered: list[tuple[int, int]], links_of: list[list[str]], intervals: Mapping[Pair, JointIntervals]
) -> RecordArray:
    """A pair of assemblies can meet wherever any two of their links can."""
    rows = []
    for a, b in numbered:
        own = [intervals.get((x, y)) or intervals.get((y, x)) or {} for x in links_of[a] for y in links_of[b]]
        joints, masks = [0, 0], [ALL_INTERVALS] * 2
        for slot, joint in enumerate(sorted(set(own[0]).intersection(*own[1:])) if all(own) else ()):
            joints[slot], masks[slot] = joint, functools.reduce(operator.or_, [one[joint] for one in own])
        rows.append((a, b, joints, masks))
    return np.array(rows, PAIR)


def without_margins(model: CollisionModel) -> CollisionModel:
    """The same model, for measuring distances."""
    margins, reliefs = np.zeros_like(model.margins), model.reliefs[:0]
    return model.replaced(arm=model.arm.replaced(self_margin=0.0), margins=margins, **UNIFORM_MARGINS, reliefs=reliefs)
