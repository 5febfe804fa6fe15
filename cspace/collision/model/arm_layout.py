"""All of a robot's tables that does not depend on the shapes of what it holds."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence

import numpy as np

from cspace.collision.bvh.outline_pool import outline_pool
from cspace.collision.bvh.pool import BuiltPool, Group, build_pool, place
from cspace.collision.continuous.lipschitz_bounds import LipschitzBounds, lipschitz_bounds
from cspace.collision.model.joint_intervals import ALL_INTERVALS, INTERVALS
from cspace.collision.model.link_merging import merge_links, schedule_of
from cspace.collision.model.tables import BODY, PAIR, PART, RELIEF, Arm, BvhPool, CollisionModel
from cspace.collision.model.weights import NO_WEIGHTS
from cspace.collision.regions import NO_REGIONS
from cspace.collision.thread_memory import ThreadMemory
from cspace.errors import SpaceError
from robots._jit.lanes import WIDTH, empty_lanes
from robots.geometry.shapes import Shape
from robots.model.configuration import LARGEST_VALUE
from robots.model.kinematics import WORLD
from robots.model.pairs import Pair
from robots.model.robot import Robot, kinematics_of
from robots.values import BoolArray, FloatArray, IntArray, RecordArray, cached_property

# Further than this from the robot, in metres, float32 says nothing useful.
FURTHEST = 1e6
UNIFORM_MARGINS = {"part_margins": np.empty((0, 0), np.float32), "pair_margins": np.empty(0, np.float32)}

# For up to two joints, the intervals outside which a pair is proven apart.
JointIntervals = dict[int, int]


class ArmLayout:
    """The parts and pairs of a robot, and the trees of its links. A `CompiledArm` fills in the rest.

    The parts are the links, the loads, and then the assemblies of links. `loads` gives the link of each; their names
    serve only to read `margins`. That has each named pair's, but only which of them are equal counts. The first
    `count` of those pairs can meet, and the rest cannot. The links' trees are taken over from `like`, another layout of
    the same robot. `elsewhere` is one that differs only in the robot's base, and gives the moving links' trees.
    """

    def __init__(
        self,
        robot: Robot,
        loads: Mapping[str, str],
        margins: Mapping[Pair, float],
        count: int,
        intervals: Mapping[Pair, JointIntervals] | None = None,
        like: ArmLayout | None = None,
        elsewhere: ArmLayout | None = None,
    ) -> None:
        # Always the first, or each move would leave the trees of a base behind in the pool.
        self.elsewhere: ArmLayout | None = elsewhere and (elsewhere.elsewhere or elsewhere)
        source = like or self.elsewhere
        kinematics = kinematics_of(robot)
        self.origin: FloatArray = kinematics.bodies[0].origin[:3, 3].copy()
        self.links = links = tuple(link for link, shapes in robot.links.items() if shapes)
        body_table = like.arm.bodies if like else self._bodies(robot)
        self.live_pair_count, self.intervals, gaps = count, intervals or {}, list(margins.values())
        bodies = [kinematics.mounts[link][0] for link in (*links, *loads.values())]
        groups = [
            source.groups[part] if source and (like or body != WORLD) else self.placed(robot, n, n, robot.links[n])
            for part, (n, body) in enumerate(zip(links, bodies, strict=False))
        ]
        index = {name: number for number, name in enumerate((*links, *loads))}
        numbered = [(index[a], index[b]) for a, b in margins]
        self.by_link = schedule_of(range(len(bodies)), range(count))
        # A load is merged with nothing, as if it had a body to itself.
        mergeable = [body if part < len(links) else -1 - part for part, body in enumerate(bodies)]
        assemblies, joint_pairs, self.by_body = merge_links(mergeable, numbered, gaps[:count])
        # For each pair, the named one whose margin it keeps.
        self.named_pairs = np.array([*range(len(gaps)), *joint_pairs.values()], int)
        bodies += [bodies[members[0]] for members in assemblies]
        numbered = [(a, b) if bodies[a] > bodies[b] else (b, a) for a, b in [*numbered, *joint_pairs]]
        links_of = [[name] for name in index] + [[links[link] for link in members] for members in assemblies]
        self.moving = np.array([body != WORLD for body in bodies], np.bool_)
        self.moving_column = self.moving[:, None].copy()

        # These two leave out the loads.
        self.groups: list[Group] = groups + [sum((groups[link] for link in members), ()) for members in assemblies]
        own = [part for part in range(len(bodies)) if not len(links) <= part < len(index)]
        known = dict(zip(like.groups, like.bounds, strict=True)) if like else {}
        self.bounds: list[LipschitzBounds] = [
            known.get(group) or self.bounds_of(robot, bodies[part], group)
            for part, group in zip(own, self.groups, strict=True)
        ]
        self.built: BuiltPool = build_pool(self.groups, source.built if source else None, will_grow=True)
        parts, tops = np.zeros(len(bodies), PART), [self.built.roots[group] for group in self.groups]
        roots = self.built.pool.nodes[tops]
        parts["body"], parts["root"][own] = bodies, tops
        parts["centre"][own], parts["radius"][own] = roots["centre"], roots["radius"]
        self.sources, motion_tables = _motion_tables(robot, bodies, numbered)
        lower, upper = _usable_limits(robot)
        self.arm: Arm = Arm(
            bodies=body_table,
            parts=parts,
            pairs=elsewhere.arm.pairs if elsewhere else _pair_table(numbered, links_of, self.intervals),
            pool=self.built.pool,
            lipschitz=empty_lanes(0),
            **motion_tables,
            lower=lower,
            upper=upper,
            wraps=robot.wraps,
            flags=int(np.bitwise_or.reduce(roots["flags"])),
        )
        self.model = CollisionModel(
            arm=self.arm,
            scene=build_pool([]).pool,
            tree_pools=np.empty((0, 0), np.int64),
            tree_roots=np.empty(0, np.int32),
            margins=np.empty(0, np.float32),
            **UNIFORM_MARGINS,
            nearby=np.zeros((len(bodies), 1), np.int32),
            **self.by_body,
            reliefs=np.empty(0, RELIEF),
            **NO_REGIONS,
            **NO_WEIGHTS,
        )
        # A planner's memory does not depend on what is held.
        self.memory: ThreadMemory = ThreadMemory(self.arm, like.memory if like and loads else None)
        # Sampled poses, by their number.
        self.samples: dict[int, FloatArray] = like.samples if like else {}

    @cached_property
    def outlines(self) -> BvhPool:
        return outline_pool(self.groups[: len(self.links)])

    def placed(self, robot: Robot, name: str, link: str, shapes: Sequence[Shape]) -> Group:
        """The trees of shapes that are given in a link's frame, in its body's."""
        body, frame = kinematics_of(robot).mounts[link]
        if body == WORLD:
            frame = frame.copy()
            frame[:3, 3] -= self.origin
        trees = place(shapes, frame)
        if not trees or not all(np.abs(placed.outline).max() + placed.tree.pad < FURTHEST for placed in trees):
            raise SpaceError(f"{name!r} is empty, or reaches more than {FURTHEST:g} m from its joint")
        return trees

    def bounds_of(self, robot: Robot, body: int, group: Group) -> LipschitzBounds:
        points, pad = np.concatenate([placed.outline for placed in group]), max([placed.tree.pad for placed in group])
        return lipschitz_bounds(robot, body, points, float(pad), self.origin)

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


def _motion_tables(
    robot: Robot, part_bodies: list[int], numbered: list[tuple[int, int]]
) -> tuple[IntArray, dict[str, FloatArray]]:
    """Where each cell of `Arm.lipschitz` is among the parts' constants, end to end and then a zero; and more fields."""
    kinematics = kinematics_of(robot)
    bodies, blocks = kinematics.bodies, (len(part_bodies) + len(numbered)) // WIDTH + 1
    carries: BoolArray = np.zeros((len(part_bodies), len(bodies)), np.bool_)
    for part, body in enumerate(part_bodies):
        carries[part, [index - 1 for index in kinematics.lineage(body)]] = True
    (a, b), pairs = np.array(numbered, int).reshape(-1, 2).T, slice(len(carries), len(carries) + len(numbered))
    sources = np.full((blocks * WIDTH, len(bodies)), -1, np.int32)
    sources[: len(carries)][carries] = np.flatnonzero(carries)
    # Joints that carry both parts of a pair do not move one against the other.
    sources[pairs] = np.where(carries[a] == carries[b], -1, np.maximum(sources[a], sources[b]))
    lanes = np.ascontiguousarray(sources.reshape(blocks, WIDTH, -1).transpose(0, 2, 1)).reshape(-1, WIDTH)
    turning, base_acceleration = empty_lanes(len(lanes)), empty_lanes(blocks)
    turning[:] = np.tile([0.0 if body.prismatic else abs(body.multiplier) for body in bodies], blocks)[:, None]
    turning[lanes < 0] = 0.0
    base_acceleration.reshape(-1)[pairs][(carries[b] & ~carries[a]).any(axis=1)] = np.inf
    lower, upper = np.nan_to_num(_usable_limits(robot), neginf=-np.pi, posinf=np.pi)
    density = np.where(np.isfinite(robot.lower) | robot.wraps, INTERVALS / np.maximum(upper - lower, 1e-3), 0.0)
    grid = np.array([lower, density])
    return lanes, {"turning": turning, "base_acceleration": base_acceleration, "interval_grid": grid}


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
