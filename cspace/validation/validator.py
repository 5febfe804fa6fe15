"""What planners ask about poses and edges."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cspace.collision.checker import Block, Check, Checker, is_self_check
from cspace.collision.distances import Distances, signed_distances
from cspace.collision.regions import Region
from cspace.collision.self_filter import ArmAt, with_pockets
from cspace.collision.thread_memory import JobMemory
from cspace.constraints.cone import Cone
from cspace.constraints.constraint import Constraint, stated
from cspace.constraints.gravity import Gravity
from cspace.errors import SpaceError
from cspace.held import Held
from cspace.loads import Efforts
from cspace.margins import MAX_WORKING_CLEARANCE, Margins
from cspace.scene import Scene
from robots._jit.bundle import Address
from robots.arguments import explains_arguments
from robots.digests import formatted
from robots.dynamics.rigid_bodies import Dynamics
from robots.geometry.pose import IDENTITY, Pose
from robots.geometry.shapes import PointCloud
from robots.model.pairs import Pair
from robots.model.robot import Robot
from robots.trajectory.proof import Relief
from robots.values import BoolArray, FloatArray, IntArray, cached_property

# The digests of the robot and the scene, the margin and the self margin.
Terms = tuple[str, str, float, float]
# In metres. Straight edges get along a constraint that is wider.
_NARROW = 0.15


@explains_arguments
@dataclass(frozen=True)
class Contact:
    """A link or held object that is within the margin of `other`. The distance is in metres, and zero if they touch.

    Examples:
        >>> plane.contacts([0, 0])
        [Contact(link='link2', other='post', distance=0.0)]
    """

    link: str
    other: str
    distance: float

    def __str__(self) -> str:
        if self.distance == 0:
            return f"{self.link!r} touches {self.other!r}"
        return f"{self.link!r} is {self.distance * 1000:.2f} mm from {self.other!r}"


@dataclass(frozen=True, eq=False, repr=False)
class MotionValidator:
    """Whether a pose or an edge is free in one space, and if not, where. `cspace.space.validator_of` gives one.

    It assumes checked input: float64 rows in the robot's joint order. It does not judge rates, and it issues no proof;
    `certification` does both. A `Check` is a part of the robot and what it must not touch. Only this package reads
    `checker`.
    """

    robot: Robot
    scene: Scene
    margins: Margins
    allow: frozenset[Pair]
    held: Mapping[str, Held]
    checker: Checker
    # Those that the user stated come first, in the order in which the kernel numbers them.
    constraints: tuple[Constraint, ...] = ()
    # The least of their widths, if it is so small that planners must project poses onto them.
    narrowest: float | None = None
    # The reduced margins in force, which a proof records.
    reliefs: tuple[Relief, ...] = ()
    # The pairs that a job brings together, such as a hand and the table that it picks from.
    contacts_asked: frozenset[frozenset[str]] = frozenset()
    # False once some checks are left out. Such a validator serves to search and explain, and no proof can name it.
    is_complete: bool = True
    # If efforts are limited: a pose is then free only if the joints can hold it, and a proof bounds the efforts.
    efforts: Efforts = Efforts()  # noqa: RUF009 (a tuple)

    @property
    def dynamics(self) -> Dynamics | None:
        return self.efforts.dynamics

    @property
    def weights(self) -> Dynamics | None:
        return self.efforts.weights

    def are_free(self, poses: FloatArray) -> BoolArray:
        """For each row, whether it is clear, and within the limits and the constraints."""
        return self.checker.free(poses)

    def are_plainly_usable(self, ends: FloatArray) -> bool:
        """Whether a start and its goals are free, and the goals strictly within the limits. Any other shape is not."""
        return self.checker.plainly_usable(ends)

    def first_block_on(self, waypoints: FloatArray) -> Block | None:
        """Where the straight edges between the rows stop being provably free. The rows are tested too."""
        return self.checker.first_block_on(waypoints)

    def first_block_among(self, starts: FloatArray, steps: FloatArray) -> Block | None:
        """The same for separate short edges. It assumes that each start is free, and each edge within the limits."""
        return self.checker.first_block(np.stack([starts, steps], axis=1), np.abs(steps))

    def are_edges_free(self, starts: FloatArray, ends: FloatArray) -> BoolArray:
        """For separate edges, whose ends are tested too."""
        return self.checker.free_edges(starts, ends)

    def distances(self, poses: FloatArray, within: float, *, with_depths: bool) -> Distances:
        return signed_distances(self.checker, poses, within, with_depths)

    def contacts(self, q: FloatArray) -> list[tuple[Check, Contact]]:
        """Each check that is within its margin at `q`, with its contact, nearest first."""
        checker = self.checker
        checks = checker.checks[checker.hits(q[None], checker.checks, np.arange(len(checker.checks)))[:, 0]]
        if not len(checks):
            return []
        distances = checker.distances(q[None], checks, np.arange(len(checks)))[:, 0].tolist()
        order = sorted(range(len(checks)), key=distances.__getitem__)
        return [(checks[i], Contact(*checker.names(checks[i]), distances[i])) for i in order]

    @property
    def checks(self) -> IntArray:
        """A `Check` in each row."""
        return self.checker.checks

    def checks_against(self, obstacle: str) -> list[Check]:
        return list(self.checker.against(obstacle))

    def names(self, check: Check) -> Pair:
        """A moving link or held object, and what it must not touch."""
        return self.checker.names(check)

    def is_load_on_obstacle(self, check: Check) -> bool:
        return not is_self_check(check) and self.names(check)[0] in self.held

    def lipschitz_constants(self, check: Check) -> FloatArray:
        """For each joint, the most that one unit of it can change the check's distance."""
        return self.checker.lipschitz_constants(check)

    @property
    def levers(self) -> FloatArray:
        """For each joint, the furthest that one unit of it moves any part."""
        return self.checker.compiled.levers

    def rounding(self, check: Check) -> float:
        """What is added to the check's margin for rounding."""
        return self.checker.rounding(check)

    def bounding_sphere(self, check: Check) -> tuple[FloatArray, float]:
        """The centre and radius of the part that a check holds against an obstacle, in its body's frame."""
        return self.checker.bounding_sphere(check)

    def points_on(
        self, part: str | None, q: FloatArray, points: FloatArray, reach: float, at: Pose = IDENTITY
    ) -> BoolArray:
        """For each point, placed by `at`, whether it is in a part at `q`, or within `reach` of it. None is any part."""
        return ArmAt(self.checker, q, at, part).near(points, reach)

    def out_of_shadow(self, part: str, q: FloatArray, cloud: PointCloud) -> PointCloud:
        """The cloud with no shadow where one link or held object is."""
        return with_pockets(cloud, ArmAt(self.checker, q, cloud.at, part), 0.0)

    def count_contacts(self, poses: FloatArray) -> IntArray:
        """For each row, how many checks are within their margins."""
        checks = self.checker.checks
        return self.checker.hits(poses, checks, np.arange(len(checks))).sum(axis=0)

    def are_touching(self, poses: FloatArray) -> BoolArray:
        """For each row, whether any check has no distance at all."""
        return self.checker.touches(poses, self.checker.checks)

    def gaps(self, poses: FloatArray, checks: Sequence[Check]) -> FloatArray:
        """The distance of each check in each pose, shaped (check, pose). It is zero for a touch."""
        return self.checker.distances(poses, np.array(checks), np.arange(len(checks)))

    def are_close(self, poses: FloatArray, parts: Collection[str]) -> BoolArray:
        """Two rows: whether in each pose one of these parts is too close to the scene, and whether another pair is."""
        checks = self.checker.checks
        chosen = np.array([name in parts for name in self.checker.compiled.part_names] + [False])
        hits = self.checker.hits(poses, checks, 1 - chosen.take(checks[:, 0], mode="clip"))
        return np.concatenate([hits, np.zeros((2 - len(hits), len(poses)), np.bool_)])

    def are_within(self, poses: FloatArray, pairs: Sequence[Pair], distance: float) -> BoolArray:
        """Whether in each pose one of these pairs may have less than a distance to spare."""
        checks = np.array([check for pair in pairs for check in self.checker.named(pair)], np.int64).reshape(-1, 2)
        most = np.full((len(checks), len(poses)), 2 * distance)
        return np.any(self.checker.certifying.room_within(poses, checks, most) < distance, axis=0)

    def self_contact_rates(self, poses: FloatArray) -> dict[Pair, float]:
        """For each pair of parts that can meet, the fraction of the rows in which it is within its margin."""
        checks = self.checker.self_checks
        checks = checks[self.checker.can_fail(checks)]
        fractions = self.checker.hits(poses, checks, np.arange(len(checks))).mean(axis=1)
        return dict(zip(map(self.names, checks), fractions.tolist(), strict=True))

    @property
    def addresses(self) -> tuple[Address, Address]:
        """The first two arguments of a kernel, for the calling thread. See `cspace.collision.kernel_api`."""
        return self.checker.addresses

    def in_slices(self, query: Callable[..., int], count: int, *arguments: object) -> None:
        """Call a kernel that takes the addresses and an item to start at, until it has done `count` items."""
        self.checker.in_slices(query, count, *arguments)

    @property
    def jobs(self) -> JobMemory:
        """Where the calling thread's planners keep their memory for this robot."""
        return self.checker.jobs

    @property
    def cones(self) -> tuple[Cone, ...]:
        return tuple(constraint for constraint in self.constraints if isinstance(constraint, Cone))

    def with_constraints(self, constraints: tuple[Constraint, ...]) -> MotionValidator:
        """In place of its own. Once it has given its `terms`, the stated ones must stay the same."""
        if constraints == self.constraints:
            return self
        kept = len(self.constraints) if constraints[: len(self.constraints)] == self.constraints else 0
        checker = self.checker.without_constraints() if kept < len(self.constraints) else self.checker
        for constraint in constraints[kept:]:
            checker = constraint.added_to(checker)
        width = min((constraint.width for constraint in constraints), default=_NARROW)
        return self._variant(constraints=constraints, checker=checker, narrowest=width if width < _NARROW else None)

    def with_regions(self, regions: Sequence[Region]) -> MotionValidator:
        """One to project poses with, onto these as well as its constraints."""
        return self._variant(checker=self.checker.with_regions(regions), is_complete=False) if regions else self

    def with_efforts(self, efforts: Efforts) -> MotionValidator:
        gravity = (Gravity(efforts.weights, self.held),) if efforts.weights else ()
        return self.with_constraints(stated(self.constraints) + gravity)._variant(efforts=efforts)

    def with_reliefs(self, checks: Sequence[Check], reliefs: Sequence[Relief]) -> MotionValidator:
        """With one relief for each check, as given. `cspace.validation.reliefs` decides which are due."""
        if not reliefs:
            return self
        return self._variant(reliefs=(*self.reliefs, *reliefs), checker=self.checker.with_reliefs(checks, reliefs))

    def with_same_reliefs(self, reliefs: Iterable[Relief]) -> MotionValidator:
        """With the reliefs that another validator of this space has been given."""
        new = [relief for relief in dict.fromkeys(reliefs) if relief not in self.reliefs]
        rows = [(check, relief) for relief in new for check in self.checker.named((relief.link, relief.other))]
        return self.with_reliefs([check for check, _ in rows], [relief for _, relief in rows])

    def with_contacts_asked(self, pairs: Iterable[Iterable[str]]) -> MotionValidator:
        return self._variant(contacts_asked=self.contacts_asked | set(map(frozenset, pairs)))

    def without_pairs(self, checks: Sequence[Check] | IntArray) -> MotionValidator:
        """Without some checks."""
        return self._variant(checker=self.checker.without_pairs(checks), is_complete=False) if len(checks) else self

    def with_room(self, room: float) -> MotionValidator:
        """One that prefers poses `room` metres further from the scene. It may overlook what never nears the margin."""
        return self._variant(checker=self.checker.with_room(room), is_complete=False)

    def only_touches(self) -> MotionValidator:
        """One with no margins, in which held objects may sink into the scene. No plan ends where it is not free."""
        checker, names = self.checker.without_margins(), self.checker.compiled.part_names
        if self.held:
            checker = checker.without_scene_for([names.index(name) for name in self.held])
        return self._variant(checker=checker, is_complete=False)

    def by_link(self) -> MotionValidator:
        """For a kernel that reports checks, each of which then has a name."""
        return self._variant(checker=self.checker.by_link())

    def for_robot(self, robot: Robot) -> MotionValidator:
        """For a variant of its own robot, from `moving_only`."""
        return self._variant(robot=robot)

    def has_same_arm(self, robot: Robot, margins: Margins, allow: frozenset[Pair], held: Mapping[str, Held]) -> bool:
        """Whether a space with these settings has the same parts, and the same margins between them."""
        is_same = robot is self.robot and held is self.held and margins == self.margins
        return is_same and not any(self.parts.issuperset(pair) for pair in allow ^ self.allow)

    def _variant(self, **changes: Any) -> MotionValidator:
        """Unlike `dataclasses.replace`, this keeps the digest that has been worked out."""
        variant = object.__new__(MotionValidator)
        vars(variant).update(vars(self), **changes)
        return variant

    @property
    def terms(self) -> Terms:
        """All that a sweep's result depends on, but for reliefs."""
        if not self.is_complete:
            raise SpaceError("a validator that leaves out some checks has no terms to prove a motion in")
        return self._terms

    @cached_property
    def _terms(self) -> Terms:
        return self.robot.digest, self.scene_digest, *self.least_margins

    @property
    def parts(self) -> set[str]:
        """The names of the links and the held objects."""
        return {*self.robot.links, *self.held}

    @property
    def least_margins(self) -> tuple[float, float]:
        """To the scene, and between parts. The scene's digest names any others."""
        margins = self.margins
        scene, own = margins.least(self.parts, self.scene) if margins.vary else (margins.scene, margins.own)
        return scene, min((own, *self.checker.compiled.distinct_margins))

    @property
    def has_safety_distances(self) -> bool:
        margins = self.margins
        return (
            max(margins.scene, margins.own, *margins.by_name.values(), *margins.by_pair.values())
            > MAX_WORKING_CLEARANCE
        )

    @cached_property
    def scene_digest(self) -> str:
        """Names the obstacles, allowed pairs, held objects, constraints, and every margin that is not the least."""
        margins, digest = self.margins, settings_digest(self)
        if self.checker.compiled.distinct_margins <= {margins.own}:
            return digest
        return hashlib.sha256(f"{digest} {margins.scene!r} {margins.own!r} {margins.is_own_given}".encode()).hexdigest()

    def full_margin(self, check: Check) -> float:
        link, other = self.names(check)
        return (
            self.checker.compiled.margins[other, link]
            if is_self_check(check)
            else self.margins.to_obstacle(link, other)
        )


def settings_digest(validator: MotionValidator) -> str:
    """The part of `scene_digest` that follows from a space's settings alone."""
    digest, margins = validator.scene.digest, validator.margins
    if margins.vary:
        named = margins.scene, margins.own, sorted(margins.by_name.items()), sorted(margins.by_pair.items())
        digest = hashlib.sha256(formatted((digest, *named, *sorted(margins.by_default.items()))).encode()).hexdigest()
    records = tuple(constraint.record for constraint in stated(validator.constraints))
    if not (validator.allow or validator.held or records):
        return digest
    loads = [(name, load.link, sorted(load.touch), load.shape.digest) for name, load in validator.held.items()]
    return hashlib.sha256(formatted((digest, sorted(validator.allow), sorted(loads), records)).encode()).hexdigest()
