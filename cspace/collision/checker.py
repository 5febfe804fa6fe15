"""The kernel's Python side: one arm in one scene, with arrays in and out.

Kernels check no index, so every size and index that reaches one from here is checked first.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cspace.collision.clearance import lower_clearance
from cspace.collision.continuous.lipschitz_bounds import SLACK
from cspace.collision.model.arm_in_scene import ArmInScene, Check, is_self_check
from cspace.collision.model.arm_layout import FURTHEST
from cspace.collision.model.compiled_arm import without_margins
from cspace.collision.model.link_merging import Schedule
from cspace.collision.model.pruning import samples_of
from cspace.collision.model.relief_boxes import place_corners
from cspace.collision.model.tables import COLLISION_QUERY, DISTANCE_QUERY, NO_OBSTACLE, RELIEF, CollisionModel
from cspace.collision.model.weights import NO_WEIGHTS, weight_tables
from cspace.collision.queries import (
    check_ends,
    check_poses,
    in_slices,
    measure_gaps,
    sweep_curves,
    sweep_edges,
)
from cspace.collision.regions import NO_REGIONS, Region, with_regions
from cspace.collision.thread_memory import JobMemory
from cspace.errors import SpaceError
from robots._jit.bundle import Address
from robots.model.configuration import LIMIT_NOISE
from robots.trajectory.polynomials import MAX_DEGREE
from robots.trajectory.proof import Relief
from robots.values import BoolArray, FloatArray, IntArray, RecordArray, cached_property

__all__ = ["Block", "Check", "Checker", "is_self_check"]

# Distances are measured to this fraction of their size, and never overstated.
_MEASURING_ACCURACY = 0.9999
_BOUNDING_ACCURACY = 0.8
# A longer sweep is cut up, so that it can be interrupted.
_LONGEST_SWEEP = 20.0
_SWEEPS_IN_A_BATCH = 4096
_FIRST_INSTANTS = 16
# The fraction of a relief's extent in which a lane gets it. The rest is room for the stretch that the lane clears:
# more room makes longer steps, but a second sweep must grant whatever the first one's steps reached.
_GRANTED_TO_PLANNERS, _GRANTED_TO_PROOFS = 0.85, 0.9999


@dataclass(frozen=True)
class Block:
    """Where a motion stops being provably free: the `index` of an edge or curve, and a `fraction` of its length."""

    index: int
    fraction: float

    @property
    def position(self) -> float:
        return self.index + self.fraction


class Checker(ArmInScene):
    """Makes variants of the tables, and asks the kernel about poses and motions in them."""

    def with_reliefs(self, checks: Sequence[Check], reliefs: Sequence[Relief]) -> Checker:
        """A checker in which each of `checks` also has the relief that stands beside it."""
        table = self.table_of(np.array(checks), np.zeros(len(checks), int))[0]
        corners, places = self._corners(table[:, 0].copy(), np.array([relief.end for relief in reliefs]))
        rows = []
        for check, relief, *box in zip(table[:, :2].tolist(), reliefs, corners, places, strict=True):
            margin, within = relief.margin + self.rounding(check), relief.within
            rows.append((*check, margin, _GRANTED_TO_PLANNERS * within, within, *box))
        # NumPy joins records a field at a time.
        joined = bytearray(self.model.reliefs.tobytes() + np.array(rows, RELIEF).tobytes())
        return self.replaced(**self._link_schedule, reliefs=np.frombuffer(joined, RELIEF))

    def travel(self, check: Check, q: FloatArray, poses: FloatArray) -> FloatArray:
        """For each row, how far the check's part is from where it is at `q`, as a relief measures that."""
        entity = self.table_of(np.array([check]), np.zeros(1, int))[0][0, 0]
        places = self._corners(np.full(1 + len(poses), entity), np.concatenate([q[None], poses]))[1]
        return np.sqrt(np.square(places[1:] - places[0]).sum(axis=2).max(axis=1))

    def _corners(self, entities: IntArray, poses: FloatArray) -> FloatArray:
        """Those of a box round each entity's part: in its body's frame, and as the other one sees them at its pose."""
        if len(poses) != len(entities):
            raise SpaceError(f"there are {len(entities)} checks, but {len(poses)} poses")
        found = np.empty((2, len(poses), 8, 3))
        place_corners(*self.addresses, entities, self._rows(poses), found)
        return found

    def sample_poses(self, count: int) -> FloatArray:
        """Always the same ones, from all over the joints' ranges."""
        return samples_of(self.compiled, count)

    def replaced(self, **changes: Any) -> Checker:
        """A checker whose model has other values for some fields."""
        twin, model = object.__new__(Checker), self.model
        changes = {name: value for name, value in changes.items() if value is not getattr(model, name)}
        vars(twin).update(vars(self), model=model.replaced(**changes))
        vars(twin).pop("certifying", None)
        return twin

    @cached_property
    def certifying(self) -> Checker:
        """The checker for proofs. It does not keep the planners' slack, and leaves the joints' limits to its caller.

        Those include the limits on effort.
        """
        model, reliefs, regions = self.model, self.model.reliefs.copy(), self.model.regions.copy()
        reliefs["margin"] -= SLACK
        reliefs["granted"] = _GRANTED_TO_PROOFS * reliefs["within"]
        regions["radius"] += SLACK
        endless = np.full(self._joint_count, np.inf)
        arm = model.arm.replaced(self_margin=model.arm.self_margin - SLACK, lower=-endless, upper=endless)
        tables = {
            name: getattr(model, name) - np.float32(SLACK) for name in ("margins", "part_margins", "pair_margins")
        }
        return self.replaced(arm=arm, **tables, reliefs=reliefs, regions=regions, **NO_WEIGHTS)

    def with_room(self, room: float) -> Checker:
        """A checker that asks for more than the margins to the scene, of the obstacles that can come within them."""
        return self.replaced(
            **{name: getattr(self.model, name) + np.float32(room) for name in ("margins", "part_margins")}
        )

    def with_regions(self, regions: Sequence[Region]) -> Checker:
        """With those of one more constraint."""
        return self.replaced(**with_regions(self.model, self._robot, self.compiled.origin, regions))

    def with_weights(self, bodies: RecordArray, limits: FloatArray) -> Checker:
        """A checker in which a pose is free only if holding these bodies needs less than the limits."""
        arm = self.model.arm
        if (len(bodies), len(limits)) != (len(arm.bodies), self._joint_count):
            raise SpaceError("the masses belong to another robot")
        return self.replaced(**weight_tables(bodies, limits, np.maximum(-arm.lower, arm.upper) + LIMIT_NOISE))

    def without_constraints(self) -> Checker:
        return self.replaced(**NO_REGIONS, **NO_WEIGHTS)

    def without_pairs(self, checks: Sequence[Check] | IntArray) -> Checker:
        """A checker without some of its checks."""
        rows = np.array(checks, np.int64).reshape(-1, 2)
        dropped = frozenset(map(tuple, self.table_of(rows, np.zeros(len(rows), int))[0][:, :2].tolist()))
        nearby, schedule = self.model.nearby.copy(), {"checked_pairs": self.model.checked_pairs} | self._link_schedule
        if pairs := [entity - len(nearby) for entity, obstacle in dropped if obstacle == NO_OBSTACLE]:
            schedule["checked_pairs"] = schedule["checked_pairs"][~np.isin(schedule["checked_pairs"], pairs)]
        for part in {entity for entity, obstacle in dropped if obstacle != NO_OBSTACLE}:
            kept = [other for other in nearby[part, 1 : 1 + nearby[part, 0]].tolist() if (part, other) not in dropped]
            nearby[part, : 1 + len(kept)] = len(kept), *kept
        twin = self.replaced(**schedule | {"checked_parts": self.compiled.by_link["checked_parts"]}, nearby=nearby)
        twin._dropped = self._dropped | dropped
        for name in ("checks", "check_names", "are_turned_round"):
            vars(twin).pop(name, None)
        return twin

    def without_margins(self) -> Checker:
        twin = self.replaced()
        twin.model = self._bare
        return twin

    def without_scene_for(self, parts: list[int]) -> Checker:
        """A checker whose batch checks hold these parts against no obstacle."""
        nearby = self.model.nearby.copy()
        nearby[parts, 0] = 0
        return self.replaced(nearby=nearby, **self._link_schedule)

    def by_link(self) -> Checker:
        """A checker that merges no links, so that each check which a kernel meets has a name."""
        return self.replaced(**self._link_schedule) if self._link_schedule else self

    @property
    def _link_schedule(self) -> Schedule:
        """The fields to change for that."""
        is_by_body = self.model.checked_pairs is self.compiled.by_body["checked_pairs"]
        return self.compiled.by_link if is_by_body else {}

    def _rows(self, values: FloatArray) -> FloatArray:
        """A value for each joint in each row, as the one type of array that the kernels are compiled for."""
        if values.ndim != 2 or values.shape[1] != self._joint_count:
            raise SpaceError(f"expected rows of {self._joint_count} joint values, not an array shaped {values.shape}")
        return np.array(values, np.float64, order="C")

    def free(self, configurations: FloatArray) -> BoolArray:
        free = np.empty(len(configurations), np.bool_)
        self.in_slices(check_poses, len(free), self._rows(configurations), free)
        return free

    def plainly_usable(self, ends: FloatArray) -> bool:
        """Whether all rows are free, and all but the first strictly within the limits. It is faster than `free`."""
        fits = ends.shape[1:] == (self._joint_count,)
        return fits and check_ends(*self.addresses, ends, np.empty(len(ends), np.bool_))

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

    def room_within(self, configurations: FloatArray, checks: IntArray, most: FloatArray) -> FloatArray:
        """For each check and configuration, a lower bound on its gap beyond the margin, up to `most`; -1 for a hit."""
        table, gaps = self.table_of(checks, np.arange(len(checks)))[0], np.array(most, np.float64, order="C")
        if gaps.shape != (len(checks), len(configurations)):
            raise SpaceError(f"gaps shaped {gaps.shape} do not go with these checks and configurations")
        arguments = self._rows(configurations), table, DISTANCE_QUERY, _BOUNDING_ACCURACY, False, gaps
        self.in_slices(measure_gaps, len(configurations), *arguments)
        return gaps

    def least_clearance(self, knots: FloatArray, pieces: FloatArray, count: int) -> float:
        """To the scene, at so many even instants of a curve and then round the nearest; if none is inside a mesh."""
        if pieces.shape[::2] != (len(knots) - 1, self._joint_count):
            raise SpaceError(f"pieces shaped {pieces.shape} do not go with these times and joints")
        least, step = np.array([10 * FURTHEST, 0.0]), float(knots[-1]) / (count - 1)
        checked, model = self._checked[: len(self.compiled.part_names)], self._bare

        def lower(begin: float, step: float, count: int) -> None:
            arguments = knots, pieces, (begin, step, count), checked, _MEASURING_ACCURACY, least
            in_slices(lower_clearance, model, self.compiled.memory.workspace, count, *arguments)

        # A few from all over set a bar that most of the others plainly clear.
        lower(0.0, step * ((count - 1) // (_FIRST_INSTANTS - 1)), _FIRST_INSTANTS)
        lower(0.0, step, count)
        lower(float(least[1]) - step, step / _FIRST_INSTANTS, 2 * _FIRST_INSTANTS)
        return float(least[0]) if least[0] < 10 * FURTHEST else math.inf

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
        table, count = self.table_of(checks, columns)
        gaps = np.empty((count, len(configurations)))
        gaps[:] = most
        if known is not None:
            gaps[known] = -1.0
        query = (DISTANCE_QUERY, _MEASURING_ACCURACY) if most else (COLLISION_QUERY, 0.0)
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
        steps, free = waypoints[1:] - waypoints[:-1], self.free(waypoints)
        sizes = np.abs(steps)
        if free.all() and sizes.max(initial=0.0) <= _LONGEST_SWEEP:
            return self.first_block(np.concatenate([waypoints[:-1, None], steps[:, None]], axis=1), sizes)
        usable = len(steps) if free.all() else max(int(free.argmin()) - 1, 0)
        pieces = np.maximum(np.ceil(sizes[:usable].max(axis=1) / _LONGEST_SWEEP), 1).astype(np.int64)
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
