"""A robot, with what it holds, as the kernel's tables."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import compress

import numpy as np

from cspace.collision.bvh.pool import build_pool, outline_of
from cspace.collision.continuous.lipschitz_bounds import SLACK, constants_about_each_joint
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


class CompiledArm:
    """The kernel's `arm`, with the names of its parts and the facts that a scene needs of them.

    The first parts and pairs are the named ones. `margins` has each such pair's, in the order of the layout's own.
    """

    def __init__(
        self, robot: Robot, layout: ArmLayout, margins: Mapping[Pair, float], held: Mapping[str, Held]
    ) -> None:
        self.layout, self.origin, self.moving, self.moving_column = (
            layout,
            layout.origin,
            layout.moving,
            layout.moving_column,
        )
        self.part_names, self.pair_names, self.margins = (*layout.links, *held), tuple(margins), margins
        self.live_pair_count, self.distinct_margins = layout.live_pair_count, frozenset(margins.values())
        self.by_link, self.by_body = layout.by_link, layout.by_body
        groups = [layout.placed(robot, name, load.link, (load.shape,)) for name, load in held.items()]
        built, bounds, self.flags = build_pool(groups, layout.built), layout.bounds.copy(), layout.arm.flags
        parts = copy_of(layout.arm.parts)
        for part, (load, group) in enumerate(zip(held.values(), groups, strict=True), len(layout.links)):
            body, top = kinematics_of(robot).mounts[load.link][0], built.roots[group]
            bounds.insert(part, layout.bounds_of(robot, body, group))
            root = built.pool.nodes[top]
            parts[part] = root["centre"], root["radius"], body, top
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
        # The arm in an empty scene.
        self.alone: CollisionModel = layout.alone.replaced(arm=self.arm, flags=self.flags)
        if len(self.distinct_margins) > 1:
            gaps = np.fromiter(margins.values(), np.float64)[layout.named_pairs] + self.self_rounding
            self.alone = self.alone.replaced(pair_margins=gaps.astype(np.float32))
        self.memory = ArmMemory(layout.memory, self.self_rounding)

    @cached_property
    def live_and_apart(self) -> tuple[dict[Pair, float], dict[Pair, float]]:
        """The margins of the pairs that can meet, and of those that cannot."""
        items = list(self.margins.items())
        return dict(items[: self.live_pair_count]), dict(items[self.live_pair_count :])

    @cached_property
    def in_a_scene(self) -> CollisionModel:
        """As `alone`, with links merged."""
        return self.alone.replaced(**self.by_body)

    @cached_property
    def bare(self) -> CollisionModel:
        """As `alone`, with no margins."""
        return self.layout.alone.replaced(arm=self.arm.replaced(self_margin=0.0), flags=self.flags)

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
