"""One arm in one scene: the kernel's tables, and the checks that they hold, by number and by name."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cspace.collision.continuous.lipschitz_bounds import SHAPE_ROUNDING
from cspace.collision.model.arm_layout import FURTHEST
from cspace.collision.model.compiled_arm import CompiledArm
from cspace.collision.model.pruning import lipschitz_constants
from cspace.collision.model.scene_bvh import build_scene, find_nearby
from cspace.collision.model.tables import NO_OBSTACLE
from cspace.errors import SpaceError
from cspace.margins import Margins
from cspace.scene import Scene
from robots._jit.compiler import kernel
from robots.model.pairs import Pair
from robots.model.robot import Robot
from robots.values import BoolArray, FloatArray, IntArray, cached_property

# A row of `ArmInScene.checks`: an entity and an obstacle. Only those tables know what the numbers mean.
Check: TypeAlias = IntArray


def is_self_check(check: Check) -> bool:
    return bool(check[1] == NO_OBSTACLE)


class ArmInScene:
    # The checks that a variant leaves out.
    _dropped: frozenset[tuple[int, int]] = frozenset()

    def __init__(
        self,
        robot: Robot,
        compiled: CompiledArm,
        scene: Scene,
        margins: Margins,
        allowed: frozenset[Pair],
    ) -> None:
        margin = max(margins.to_scene({*robot.links, *compiled.part_names}, scene)) if margins.vary else margins.scene
        self.compiled, self._joint_count, self._robot = compiled, len(robot.joint_names), robot
        self.obstacle_names, pool, tables = build_scene(scene, compiled.origin, compiled.reach + margin)
        count, checked = len(self.obstacle_names), compiled.moving_column
        for pair in allowed:
            for part, obstacle in (pair, pair[::-1]):
                if part in compiled.part_names and obstacle in self.obstacle_names:
                    checked, tables = self._checked, tables | compiled.by_link
                    checked[compiled.part_names.index(part), self.obstacle_names.index(obstacle)] = False
        padded, nearby = np.empty(count, np.float32), np.zeros((len(checked), count + 1), np.int32)
        self.extents = extents = np.empty(count)
        flags, self.furthest = find_nearby(
            pool.nodes, compiled.swept_balls, checked, margin, compiled.rounding, padded, extents, nearby
        )
        if not self.furthest < FURTHEST:
            name = self.obstacle_names[np.argmin(extents < FURTHEST)]
            raise SpaceError(f"obstacle {name!r} reaches more than {FURTHEST:g} m from the robot; sizes are in metres")
        self.has_trees, flags = "tree_pools" in tables, flags | compiled.flags
        self.model = compiled.in_a_scene.replaced(scene=pool, margins=padded, nearby=nearby, flags=flags, **tables)
        if margins.vary:
            self.model = self.model.replaced(**compiled.by_link, **self._varied_margins(margins))

    @cached_property
    def _checked(self) -> BoolArray:
        """For each part and obstacle."""
        return self.compiled.moving_column.repeat(len(self.obstacle_names), axis=1)

    @cached_property
    def roundings(self) -> FloatArray:
        return self.compiled.rounding + SHAPE_ROUNDING * self.extents

    def _varied_margins(self, margins: Margins) -> dict[str, FloatArray]:
        """Merged links have no margins of their own, so these go with a schedule that has none of them."""
        compiled, model = self.compiled, self.model
        by_part, names = np.tile(model.margins, (len(compiled.moving), 1)), margins.names
        # All the obstacles that no margin names are alike to a part.
        named = {column: name for column, name in enumerate(self.obstacle_names) if name in names}
        stated = np.empty((len(compiled.part_names), len(self.obstacle_names)))
        for row, part in enumerate(compiled.part_names):
            stated[row] = margins.to_obstacle(part, "")
            for column, obstacle in named.items():
                stated[row, column] = margins.to_obstacle(part, obstacle)
        by_part[: len(stated)] = stated + self.roundings
        greatest = by_part[: len(compiled.part_names)].max(axis=0, initial=0)
        return {"margins": greatest, "part_margins": by_part}

    @cached_property
    def checks(self) -> IntArray:
        """Every pair that must stay apart, as a row of entity and obstacle. Those with the scene come first."""
        compiled, count = self.compiled, len(self.obstacle_names)
        cells = np.flatnonzero(self._checked[: len(compiled.part_names)])
        checks = np.empty((len(cells) + len(compiled.pair_names), 2), np.int64)
        np.divmod(cells, max(count, 1), checks[: len(cells), 0], checks[: len(cells), 1])
        checks[len(cells) :, 0] = np.arange(len(compiled.moving), len(compiled.moving) + len(compiled.pair_names))
        checks[len(cells) :, 1] = NO_OBSTACLE
        if not self._dropped:
            return checks
        return checks[~np.isin(checks @ (count + 1, 1), np.array(list(self._dropped)) @ (count + 1, 1))]

    def names(self, check: Check) -> Pair:
        """A moving link or held object, and what it must not touch."""
        entity, obstacle = check[:2]
        if obstacle == NO_OBSTACLE:
            above, below = self.compiled.pair_names[entity - len(self.compiled.moving)]
            return below, above
        return self.compiled.part_names[entity], self.obstacle_names[obstacle]

    @cached_property
    def check_names(self) -> NDArray[np.object_]:
        """A row of `names` for each. In a large scene, making so many tuples takes longer than measuring the checks."""
        compiled, (entities, obstacles) = self.compiled, self.checks.T
        parts, pairs = compiled.part_names, compiled.pair_names
        are_pairs = obstacles == NO_OBSTACLE
        entities = np.where(are_pairs, entities - len(compiled.moving) + len(parts), entities)
        firsts = np.array([*parts, *(below for _, below in pairs)], object)
        seconds = np.array([*parts, *(above for above, _ in pairs), *self.obstacle_names], object)
        others = np.where(are_pairs, entities, len(firsts) + obstacles)
        return np.column_stack([firsts[entities], seconds[others]])

    @cached_property
    def are_turned_round(self) -> BoolArray:
        """For each check, whether the kernel's first part, the one further from the base, is the second in `names`."""
        compiled, firsts = self.compiled, self.model.arm.pairs["a"].tolist()
        by_pair = [compiled.part_names[a] != names[1] for a, names in zip(firsts, compiled.pair_names, strict=False)]
        return np.array([False] * len(compiled.moving) + by_pair, np.bool_)[self.checks[:, 0]]

    def against(self, obstacle: str | None = None) -> IntArray:
        """The checks against one obstacle, or against any."""
        obstacles = self.checks[:, 1]
        if obstacle is None:
            return self.checks[obstacles != NO_OBSTACLE]
        if obstacle not in self.obstacle_names:
            return self.checks[:0]
        return self.checks[obstacles == self.obstacle_names.index(obstacle)]

    @property
    def self_checks(self) -> IntArray:
        """The checks between two parts of the robot."""
        return self.checks[self.checks[:, 1] == NO_OBSTACLE]

    def can_fail(self, checks: IntArray) -> BoolArray:
        """False for each pair of links that has been proven apart at every pose within the limits."""
        return checks[:, 0] < len(self.compiled.moving) + self.compiled.live_pair_count

    def lipschitz_constants(self, check: Check) -> FloatArray:
        """For each joint, the most that one unit of it can change the check's distance."""
        return lipschitz_constants(self.model.arm, check[0])

    def bounding_sphere(self, check: Check) -> tuple[FloatArray, float]:
        """The centre and radius of the part that a check holds against an obstacle, in its body's frame."""
        part = self.model.arm.parts[check[0]]
        return part["centre"], float(part["radius"])

    def rounding(self, check: Check) -> float:
        return self.compiled.self_rounding if check[1] == NO_OBSTACLE else float(self.roundings[check[1]])

    def named(self, pair: Pair) -> list[Check]:
        """The checks that have these names. There are two if a link and an obstacle share one."""
        compiled, (link, other), found = self.compiled, pair, []
        if link in compiled.part_names and other in self.obstacle_names:
            check = compiled.part_names.index(link), self.obstacle_names.index(other)
            found += [check] if self._checked[check] else []
        if (other, link) in compiled.pair_names:
            found.append((len(compiled.moving) + compiled.pair_names.index((other, link)), NO_OBSTACLE))
        return list(np.array(found, np.int64))

    def table_of(self, checks: IntArray, columns: IntArray) -> tuple[IntArray, int]:
        """For a kernel, a row of entity, obstacle and column for each check; and the number of columns."""
        table = np.empty((len(checks), 3), np.int64)
        table[:, :2], table[:, 2] = checks, columns
        sizes = len(self.compiled.moving), len(self.compiled.pair_names), len(self.obstacle_names)
        row, count = _first_foreign(table, *sizes)
        if row >= 0 and table[row, 2] < 0:
            raise SpaceError(f"columns count from zero, not from {table[row, 2]}")
        if row >= 0:
            raise SpaceError(f"check {table[row, :2].tolist()} belongs to another space")
        return table, count


@kernel
def _first_foreign(table: IntArray, parts: int, pairs: int, obstacles: int) -> tuple[int, int]:
    """The first row with an index out of range, or -1; and the number of columns."""
    count = 0
    for row in range(len(table)):
        entity, obstacle, column = table[row, 0], table[row, 1], table[row, 2]
        of_pair = obstacle == NO_OBSTACLE and parts <= entity < parts + pairs
        if column < 0 or not (of_pair or (0 <= obstacle < obstacles and 0 <= entity < parts)):
            return row, 0
        count = max(count, column + 1)
    return -1, count
