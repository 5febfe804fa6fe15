"""The kernel's Python side: one arm in one scene, with arrays in and out.

Kernels check no index, so every size and index that reaches one from here is checked first.
"""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from cspace.collision.continuous.lipschitz_bounds import SHAPE_ROUNDING, SLACK, TURN_ROUNDING
from cspace.collision.model.arm_layout import FURTHEST
from cspace.collision.model.compiled_arm import CompiledArm, without_margins
from cspace.collision.model.pruning import lipschitz_constants, sample_poses
from cspace.collision.model.scene_bvh import build_scene, find_nearby
from cspace.collision.model.tables import COLLISION_QUERY, CONE, DISTANCE_QUERY, NO_OBSTACLE, RELIEF, CollisionModel
from cspace.collision.model.weights import NO_WEIGHTS, weight_tables
from cspace.collision.narrowphase.nearest_points import new_nearest
from cspace.collision.queries import (
    check_ends,
    check_poses,
    find_distances,
    in_slices,
    measure_gaps,
    sweep_curves,
    sweep_edges,
)
from cspace.collision.thread_memory import JobMemory
from cspace.errors import SpaceError
from cspace.held import Held
from cspace.margins import Margins
from robots._jit.bundle import Address
from robots.geometry.shapes import Shape
from robots.model.configuration import LIMIT_NOISE
from robots.model.kinematics import WORLD
from robots.model.pairs import Pair
from robots.model.robot import Robot, kinematics_of
from robots.trajectory.polynomials import MAX_DEGREE
from robots.trajectory.proof import Relief
from robots.values import BoolArray, FloatArray, IntArray, RecordArray, cached_property

# Distances are measured to this fraction of their size, and never overstated.
_MEASURING_ACCURACY = 0.9999
# A longer sweep is cut up, so that it can be interrupted.
_LONGEST_SWEEP = 20.0
_SWEEPS_IN_A_BATCH = 4096
# The fraction of a relief's extent in which a lane gets it. The rest is room for the stretch that the lane clears:
# more room makes longer steps, but a second sweep must grant whatever the first one's steps reached.
_GRANTED_TO_PLANNERS, _GRANTED_TO_PROOFS = 0.85, 0.9999
_CORNER_SIGNS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))


# A row of `Checker.checks`: an entity and an obstacle. Only its checker knows what the numbers mean.
Check: TypeAlias = IntArray


@dataclass(frozen=True)
class Block:
    """Where a motion stops being provably free: the `index` of an edge or curve, and a `fraction` of its length."""

    index: int
    fraction: float

    @property
    def position(self) -> float:
        return self.index + self.fraction


def is_self_check(check: Check) -> bool:
    return bool(check[1] == NO_OBSTACLE)


class Checker:
    def __init__(
        self,
        robot: Robot,
        compiled: CompiledArm,
        scene: Mapping[str, Shape],
        matrices: FloatArray,
        margins: Margins,
        allowed: frozenset[Pair],
        held: Mapping[str, Held],
    ) -> None:
        margin = max(margins.to_scene({*robot.links, *held}, scene)) if margins.vary else margins.scene
        self.compiled, self._joint_count, self._robot, self._held = compiled, len(robot.joint_names), robot, held
        self.obstacle_names, pool, tables = build_scene(scene, matrices, compiled.origin, compiled.reach + margin)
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
        by_part = np.tile(model.margins, (len(compiled.moving), 1))
        for row, part in enumerate(compiled.part_names):
            by_part[row] = [margins.to_obstacle(part, obstacle) for obstacle in self.obstacle_names] + self.roundings
        greatest = by_part[: len(compiled.part_names)].max(axis=0, initial=0)
        return {"margins": greatest, "part_margins": by_part}

    @cached_property
    def checks(self) -> IntArray:
        """Every pair that must stay apart, as a row of entity and obstacle. Those with the scene come first."""
        entities = len(self.compiled.moving) + np.arange(len(self.compiled.pair_names))
        pairs = np.column_stack([entities, np.full(len(entities), NO_OBSTACLE)])
        return np.concatenate([np.argwhere(self._checked[: len(self.compiled.part_names)]), pairs]).astype(np.int64)

    def names(self, check: Check) -> Pair:
        """A moving link or held object, and what it must not touch."""
        entity, obstacle = check[:2]
        if obstacle == NO_OBSTACLE:
            above, below = self.compiled.pair_names[entity - len(self.compiled.moving)]
            return below, above
        return self.compiled.part_names[entity], self.obstacle_names[obstacle]

    def against(self, obstacle: str | None = None) -> IntArray:
        """The checks against one obstacle, or against any."""
        chosen = [index for index, name in enumerate(self.obstacle_names) if obstacle in (None, name)]
        return self.checks[np.isin(self.checks[:, 1], chosen)]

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

    def with_reliefs(self, checks: Sequence[Check], reliefs: Sequence[Relief]) -> Checker:
        """A checker in which each of `checks` also has the relief that stands beside it."""
        self._check_indices(np.array(checks))
        rows = []
        for check, relief in zip(checks, reliefs, strict=True):
            corners, places = self._corners(check, np.array([relief.end]))
            margin, within = relief.margin + self.rounding(check), relief.within
            rows.append((*check[:2], margin, _GRANTED_TO_PLANNERS * within, within, corners, places[0]))
        return self.by_link().replaced(reliefs=np.concatenate([self.model.reliefs, np.array(rows, RELIEF)]))

    def travel(self, check: Check, q: FloatArray, poses: FloatArray) -> FloatArray:
        """For each row, how far the check's part is from where it is at `q`, as a relief measures that."""
        places = self._corners(check, np.vstack([q, poses]))[1]
        return np.linalg.norm(places[1:] - places[0], axis=2).max(axis=1)

    def _corners(self, check: Check, poses: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Those of a box round the check's part: in its body's frame, and for each row as the other one sees them."""
        arm, part = self.model.arm, int(check[0])
        if is_self_check(check):
            part, other = (int(arm.pairs[part - len(arm.parts)][side]) for side in "ab")
        frames = self._body_frames(part, poses)
        if is_self_check(check):
            frames = np.linalg.solve(self._body_frames(other, poses), frames)
        root = arm.pool.nodes[arm.parts[part]["root"]]
        corners = root["centre"] + (_CORNER_SIGNS * (root["half"] + root["pad"])) @ root["axes"]
        return corners, corners @ frames[:, :3, :3].transpose(0, 2, 1) + frames[:, None, :3, 3]

    def _body_frames(self, part: int, poses: FloatArray) -> FloatArray:
        """As the kernel has them."""
        kinematics, name = kinematics_of(self._robot), self.compiled.part_names[part]
        link = self._held[name].link if name in self._held else name
        body, mount = kinematics.mounts[link]
        if body == WORLD:
            return np.broadcast_to(np.eye(4), (len(poses), 4, 4))
        frames = kinematics.link_frame(poses, link) @ np.linalg.inv(mount)
        frames[:, :3, 3] -= self.compiled.origin
        return frames

    def sample_poses(self, count: int) -> FloatArray:
        """Always the same ones, from all over the joints' ranges."""
        return sample_poses(self.compiled.arm, count)

    def replaced(self, **changes: Any) -> Checker:
        """A checker whose model has other values for some fields."""
        twin = copy.copy(self)
        twin.model = self.model.replaced(**changes)
        vars(twin).pop("certifying", None)
        return twin

    @cached_property
    def certifying(self) -> Checker:
        """The checker for proofs. It does not keep the planners' slack, and leaves the joints' limits to its caller.

        Those include the limits on effort.
        """
        model, reliefs, cones = self.model, self.model.reliefs.copy(), self.model.cones.copy()
        reliefs["margin"] -= SLACK
        reliefs["granted"] = _GRANTED_TO_PROOFS * reliefs["within"]
        cones["chord"] += SLACK
        endless = np.full(self._joint_count, np.inf)
        arm = model.arm.replaced(self_margin=model.arm.self_margin - SLACK, lower=-endless, upper=endless)
        tables = {
            name: getattr(model, name) - np.float32(SLACK) for name in ("margins", "part_margins", "pair_margins")
        }
        return self.replaced(arm=arm, **tables, reliefs=reliefs, cones=cones, **NO_WEIGHTS)

    def with_room(self, room: float) -> Checker:
        """A checker that asks for more than the margins to the scene, of the obstacles that can come within them."""
        return self.replaced(
            **{name: getattr(self.model, name) + np.float32(room) for name in ("margins", "part_margins")}
        )

    def with_cone(self, link: str, axis: Sequence[float], direction: Sequence[float], angle: float) -> Checker:
        kinematics = kinematics_of(self._robot)
        body, mount = kinematics.mounts[link]
        rounding = TURN_ROUNDING * (len(kinematics.lineage(body)) + 2) + SLACK
        row = np.array([(mount[:3, :3] @ axis, direction, 2 * math.sin(angle / 2) - rounding, body)], CONE)
        return self.replaced(cones=np.concatenate([self.model.cones, row]))

    def with_weights(self, bodies: RecordArray, limits: FloatArray) -> Checker:
        """A checker in which a pose is free only if holding these bodies needs less than the limits."""
        arm = self.model.arm
        if (len(bodies), len(limits)) != (len(arm.bodies), self._joint_count):
            raise SpaceError("the masses belong to another robot")
        return self.replaced(**weight_tables(bodies, limits, np.maximum(-arm.lower, arm.upper) + LIMIT_NOISE))

    def without_constraints(self) -> Checker:
        return self.replaced(cones=self.model.cones[:0], **NO_WEIGHTS)

    def named(self, pair: Pair) -> list[Check]:
        """The checks that have these names. There are two if a link and an obstacle share one."""
        compiled, (link, other), found = self.compiled, pair, []
        if link in compiled.part_names and other in self.obstacle_names:
            check = compiled.part_names.index(link), self.obstacle_names.index(other)
            found += [check] if self._checked[check] else []
        if (other, link) in compiled.pair_names:
            found.append((len(compiled.moving) + compiled.pair_names.index((other, link)), NO_OBSTACLE))
        return list(np.array(found, np.int64))

    def without_pairs(self, checks: Sequence[Check] | IntArray) -> Checker:
        """A checker without some of its checks."""
        model, nearby, stride = self.model, self.model.nearby.copy(), (len(self.obstacle_names) + 1, 1)
        dropped = np.isin(self.checks @ stride, np.reshape(checks, (-1, 2)) @ stride)
        checked = self.compiled.by_link["checked_pairs"] if self._by_body else model.checked_pairs
        for entity, obstacle in self.checks[dropped].tolist():
            if obstacle == NO_OBSTACLE:
                checked = checked[checked != entity - len(self.compiled.moving)]
            else:
                kept = [other for other in nearby[entity, 1 : 1 + nearby[entity, 0]].tolist() if other != obstacle]
                nearby[entity, : 1 + len(kept)] = len(kept), *kept
        twin = self.replaced(checked_parts=self.compiled.by_link["checked_parts"], checked_pairs=checked, nearby=nearby)
        twin.checks = self.checks[~dropped]
        return twin

    def by_link(self) -> Checker:
        """A checker that merges no links, so that each check which a kernel meets has a name."""
        return self.replaced(**self.compiled.by_link) if self._by_body else self

    @property
    def _by_body(self) -> bool:
        return self.model.checked_pairs is self.compiled.by_body["checked_pairs"]

    def _rows(self, values: FloatArray) -> FloatArray:
        """A value for each joint in each row, as the one type of array that the kernels are compiled for."""
        if values.ndim != 2 or values.shape[1] != self._joint_count:
            raise SpaceError(f"expected rows of {self._joint_count} joint values, not an array shaped {values.shape}")
        return np.array(values, np.float64, order="C")

    def _check_indices(self, checks: IntArray) -> None:
        entities, obstacles = checks.T
        parts, pairs = len(self.compiled.moving), len(self.compiled.pair_names)
        of_pair = (obstacles == NO_OBSTACLE) & (parts <= entities) & (entities < parts + pairs)
        of_part = (obstacles >= 0) & (obstacles < len(self.obstacle_names)) & (entities >= 0) & (entities < parts)
        if not (of_pair | of_part).all():
            raise SpaceError(f"check {checks[(of_pair | of_part).argmin()].tolist()} belongs to another space")

    def free(self, configurations: FloatArray) -> BoolArray:
        free = np.empty(len(configurations), np.bool_)
        self.in_slices(check_poses, len(free), self._rows(configurations), free)
        return free

    def plainly_usable(self, ends: FloatArray) -> bool:
        """Whether two rows are both free, and the second strictly within the limits. It is faster than `free`."""
        return ends.shape == (2, self._joint_count) and check_ends(*self.addresses, ends, np.empty(2, np.bool_))

    @property
    def addresses(self) -> tuple[Address, Address]:
        """Of the model and of the calling thread's workspace: the first two arguments of a kernel."""
        return self.model.address, self.compiled.memory.workspace.address

    @property
    def jobs(self) -> JobMemory:
        return self.compiled.memory.jobs

    def in_slices(self, query: Callable[..., int], count: int, *arguments: object) -> None:
        """Call a kernel that takes the addresses and an item to start at, until it has done `count` items."""
        in_slices(query, self.model, self.compiled.memory.workspace, count, *arguments)

    def hits(
        self, configurations: FloatArray, checks: IntArray, columns: IntArray, known: BoolArray | None = None
    ) -> BoolArray:
        """For each column and configuration, whether a check that is assigned to that column is within its margin.

        Those that are `known` to be are not tested.
        """
        return self._measure(self.model, configurations, checks, columns, 0.0, known) < 0

    def touches(self, configurations: FloatArray, checks: IntArray) -> BoolArray:
        """For each configuration, whether any of the checks has no distance at all."""
        return self._measure(self._bare, configurations, checks, np.zeros(len(checks), int), 0.0).sum(axis=0) < 0

    def distances(self, configurations: FloatArray, checks: IntArray, columns: IntArray) -> FloatArray:
        """Like `hits`, the least distance. It is zero for a touch."""
        return np.maximum(self._measure(self._bare, configurations, checks, columns, 10 * FURTHEST), 0.0)

    def nearest(self, q: FloatArray, within: float) -> tuple[IntArray, FloatArray, FloatArray, FloatArray]:
        """The checks that are nearer than `within`, nearest first; and their distances, pairs of points and gradients.

        Those that touch have NaN for points, and no gradient.
        """
        results = np.zeros((len(self.checks), 7 + self._joint_count))
        results[:, 0], results[:, 1:7] = np.inf, np.nan
        arguments = self._rows(q[None]), self.checks, within, new_nearest(self._joint_count).address, results
        self.in_slices(find_distances, len(results), *arguments)
        order = np.argsort(results[:, 0], kind="stable")[: (results[:, 0] < np.inf).sum()]
        points = results[order, 1:7].reshape(-1, 2, 3) + self.compiled.origin
        # The kernel takes the part that is further from the base first, whichever way round a pair is named.
        for row, check in enumerate(self.checks[order].tolist()):
            if is_self_check(check):
                first = self.model.arm.pairs[check[0] - len(self.compiled.moving)]["a"]
                points[row] = points[row, :: 1 if self.compiled.part_names[first] == self.names(check)[0] else -1]
        return self.checks[order], results[order, 0], points, results[order, 7:]

    @cached_property
    def _bare(self) -> CollisionModel:
        return without_margins(self.model)

    def _measure(
        self,
        model: CollisionModel,
        configurations: FloatArray,
        checks: IntArray,
        columns: IntArray,
        most: float,
        known: BoolArray | None = None,
    ) -> FloatArray:
        self._check_indices(checks)
        if columns.min(initial=0) < 0:
            raise SpaceError(f"columns count from zero, not from {columns.min()}")
        gaps = np.full((columns.max(initial=-1) + 1, len(configurations)), most)
        if known is not None:
            gaps[known] = -1.0
        query = (DISTANCE_QUERY, _MEASURING_ACCURACY) if most else (COLLISION_QUERY, 0.0)
        table = np.ascontiguousarray(np.column_stack([checks, columns]), np.int64)
        arguments = self._rows(configurations), table, *query, False, gaps
        in_slices(measure_gaps, model, self.compiled.memory.workspace, len(configurations), *arguments)
        return gaps

    def first_block(self, curves: FloatArray, velocity_bounds: FloatArray) -> Block | None:
        """Sweep polynomials shaped (curve, power, joint), each from 0 to 1, whose speeds are at most `velocity_bounds`.

        Gives None if all are free.
        """
        velocity_bounds = self._rows(velocity_bounds)
        if curves.ndim != 3 or curves.shape[::2] != velocity_bounds.shape:
            raise SpaceError(f"curves shaped {curves.shape} do not go with speeds shaped {velocity_bounds.shape}")
        if not 0 <= (degree := curves.shape[1] - 1) <= MAX_DEGREE:
            raise SpaceError(f"a curve of degree {degree} cannot be swept; the degree must be from 0 to {MAX_DEGREE}")
        blocked = np.full(2, math.nan)
        arguments = np.array(curves, np.float64, order="C"), velocity_bounds, blocked
        self.in_slices(sweep_curves, len(curves), *arguments)
        return None if math.isnan(blocked[0]) else Block(int(blocked[0]), float(blocked[1]))

    def free_edges(self, starts: FloatArray, ends: FloatArray) -> BoolArray:
        """For each row, whether the straight edge is free. Its ends are tested too, against the limits as well."""
        free = self.free(starts) & self.free(ends)
        long = np.flatnonzero(free & (np.abs(ends - starts) > _LONGEST_SWEEP).any(axis=1))
        free[long] = False
        self.in_slices(sweep_edges, len(free), self._rows(starts), self._rows(ends), free)
        free[long] = [self.first_block_on(np.array([starts[row], ends[row]])) is None for row in long]
        return free

    def first_block_on(self, waypoints: FloatArray) -> Block | None:
        """Like `first_block`, for straight edges. The waypoints are tested too, against the limits as well."""
        steps = np.diff(waypoints, axis=0)
        free = self.free(waypoints)
        usable = len(steps) if free.all() else max(int(free.argmin()) - 1, 0)
        pieces = np.maximum(np.ceil(np.abs(steps[:usable]).max(axis=1) / _LONGEST_SWEEP), 1).astype(np.int64)
        ends, total = pieces.cumsum(), int(pieces.sum())
        # A few edges that wind far make very many pieces, so they are laid out a batch at a time.
        for first in range(0, total, _SWEEPS_IN_A_BATCH):
            numbers = np.arange(first, min(first + _SWEEPS_IN_A_BATCH, total))
            edge = ends.searchsorted(numbers, side="right")
            ordinal, strides = numbers - ends[edge] + pieces[edge], steps[edge] / pieces[edge, None]
            block = self.first_block(
                np.stack([waypoints[edge] + ordinal[:, None] * strides, strides], axis=1), abs(strides)
            )
            if block is not None:
                index = int(edge[block.index])
                return Block(index, float((ordinal[block.index] + block.fraction) / pieces[index]))
        return None if free.all() else Block(int(free.argmin()), 0.0)
