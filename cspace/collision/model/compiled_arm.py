"""A robot, with what it holds, as the kernel's tables."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from cspace.collision.bvh.pool import Group, build_pool, outline_of
from cspace.collision.continuous.lipschitz_bounds import SLACK, LipschitzBounds, constants_about_each_joint
from cspace.collision.model.arm_layout import UNIFORM_MARGINS, ArmLayout
from cspace.collision.model.tables import Arm, CollisionModel
from cspace.collision.thread_memory import ArmMemory
from cspace.held import Held
from robots._jit.lanes import WIDTH, empty_lanes
from robots.model.kinematics import WORLD
from robots.model.pairs import Pair
from robots.model.robot import Robot, kinematics_of
from robots.values import FloatArray, cached_property, copy_of

_ZERO = np.zeros(1)


class Load(NamedTuple):
    """A held object, as any layout of its robot takes it."""

    body: int
    group: Group
    bounds: LipschitzBounds

    @classmethod
    def of(cls, robot: Robot, layout: ArmLayout, name: str, held: Held) -> Load:
        body, group = kinematics_of(robot).mounts[held.link][0], layout.placed(robot, name, held.link, (held.shape,))
        return cls(body, group, layout.bounds_of(robot, body, group))


class CompiledArm:
    """The kernel's `arm`, with the names of its parts and the facts that a scene needs of them.

    The first parts and pairs are the named ones. `margins` has each such pair's, in the order of the layout's own.
    """

    def __init__(self, layout: ArmLayout, margins: Mapping[Pair, float], loads: Mapping[str, Load]) -> None:
        self.layout, self.origin, self.moving, self.moving_column = (
            layout,
            layout.origin,
            layout.moving,
            layout.moving_column,
        )
        self.part_names, self.pair_names, self.margins = (*layout.links, *loads), tuple(margins), margins
        self.live_pair_count, self.distinct_margins = layout.live_pair_count, frozenset(margins.values())
        self.by_link, self.by_body = layout.by_link, layout.by_body
        built = build_pool([load.group for load in loads.values()], layout.built)
        bounds, self.flags = layout.bounds.copy(), layout.arm.flags
        parts = copy_of(layout.arm.parts)
        for part, load in enumerate(loads.values(), len(layout.links)):
            bounds.insert(part, load.bounds)
            root = built.pool.nodes[top := built.roots[load.group]]
            parts[part] = root["centre"], root["radius"], load.body, top
            self.flags |= int(root["flags"])
        self.swept_balls = np.array([bound.ball for bound in bounds]).reshape(-1, 4)
        moving = list(compress(bounds, self.moving.tolist()))
        # A bound on how far from its first joint any moving part can get.
        self.reach = max([bound.reach for bound in moving], default=0.0)
        self.rounding = max([bound.rounding for bound in moving], default=0.0) + SLACK
        self.self_rounding = self.rounding + max([bound.rounding for bound in bounds], default=0.0)
        lipschitz = empty_lanes(len(layout.sources))
        constants = np.concatenate([*[bound.constants for bound in bounds], _ZERO], dtype=np.float32)
        constants.take(layout.sources, out=lipschitz, mode="wrap")
        self_margin = max(self.distinct_margins, default=0.0) + self.self_rounding
        self.arm: Arm = layout.arm.replaced(
            parts=parts, pool=built.pool, lipschitz=lipschitz, self_margin=self_margin, flags=self.flags
        )
        self.memory = ArmMemory(layout.memory, self.self_rounding)

    @cached_property
    def live_and_apart(self) -> tuple[dict[Pair, float], dict[Pair, float]]:
        """The margins of the pairs that can meet, and of those that cannot."""
        items = list(self.margins.items())
        return dict(items[: self.live_pair_count]), dict(items[self.live_pair_count :])

    @cached_property
    def alone(self) -> CollisionModel:
        """The arm in an empty scene."""
        return self.in_a_scene.replaced(**self.by_link)

    @cached_property
    def in_a_scene(self) -> CollisionModel:
        """As `alone`, with links merged."""
        tables = {}
        if len(self.distinct_margins) > 1:
            gaps = np.fromiter(self.margins.values(), np.float64)[self.layout.named_pairs] + self.self_rounding
            tables["pair_margins"] = gaps.astype(np.float32)
        return self.layout.model.replaced(arm=self.arm, flags=self.flags, **tables)

    @cached_property
    def bare(self) -> CollisionModel:
        """With no margins, for measuring the gaps of pairs."""
        return self.layout.model.replaced(arm=self.arm.replaced(self_margin=0.0), flags=self.flags)

    @cached_property
    def levers(self) -> FloatArray:
        """For each joint, the furthest that one unit of it moves any part."""
        arm = self.arm
        by_body = arm.lipschitz.reshape(-1, len(arm.bodies), WIDTH).max(axis=(0, 2))
        return np.bincount(arm.bodies["source"], by_body, len(arm.lower)).astype(np.float64)

    def constants_about_each_joint(self, robot: Robot) -> FloatArray:
        """A row for each link."""
        rows = []
        for body, group in zip(
            self.arm.parts["body"].tolist(), self.layout.groups[: len(self.layout.links)], strict=False
        ):
            points = outline_of(group)[0] + (self.origin if body == WORLD else 0.0)
            rows.append(constants_about_each_joint(robot, body, points))
        return np.array(rows)


def without_margins(model: CollisionModel) -> CollisionModel:
    """The same model, for measuring distances."""
    margins, reliefs = np.zeros_like(model.margins), model.reliefs[:0]
    return model.replaced(arm=model.arm.replaced(self_margin=0.0), margins=margins, **UNIFORM_MARGINS, reliefs=reliefs)
