"""A robot as its file states it, before any choice of joints, tool or limits."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from robots.errors import ModelError, listed, unknown
from robots.geometry.pose import IDENTITY, Pose
from robots.geometry.shapes import Shape
from robots.values import FloatArray

MAX_JOINTS = 2_000

JointKind = Literal["revolute", "continuous", "prismatic", "fixed"]


@dataclass(frozen=True)
class Mimic:
    """The joint's value is `multiplier * leader + offset`."""

    leader: str
    multiplier: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class Narrowing:
    """A joint's range is less than the `stated` one, to keep the joints that mimic it, `followers`, within theirs."""

    stated: tuple[float, float]
    followers: tuple[str, ...]


@dataclass(frozen=True)
class Joint:
    name: str
    kind: JointKind
    parent: str
    child: str
    origin: Pose = IDENTITY
    axis: tuple[float, ...] = (1.0, 0.0, 0.0)
    lower: float = -math.inf
    upper: float = math.inf
    # Infinity stands for a limit that nobody gave.
    velocity: float = math.inf
    acceleration: float = math.inf
    jerk: float = math.inf
    mimic: Mimic | None = None
    # The range of its <safety_controller>, which counts only under MoveIt's rules.
    soft_range: tuple[float, float] | None = None
    narrowing: Narrowing | None = None
    # In newton metres, or newtons if it slides.
    effort: float = math.inf
    # Whether the user or the catalog gave that. A model file's own may be a placeholder.
    is_effort_given: bool = False
    # The rotor's inertia, as felt at the joint.
    armature: float = 0.0
    # The effort that is lost for each unit of its speed, and at any speed.
    damping: float = 0.0
    friction: float = 0.0
    # What else its file says of the forces on it, in words, which the efforts do not count.
    unmodelled: str = ""
    # If so, links on its two sides are adjacent only with at most one moving joint between them. A URDF's joints are
    # not strict, as its wrists and ball joints are made of several joints with bare links between.
    strict: bool = False
    # If so, its child is checked against the link before it, as an MJCF's <pair> can ask.
    is_paired: bool = False
    # In metres, the default margin of its child, for a bundled arm that cannot keep the usual one.
    margin: float = 0.0

    @property
    def independent(self) -> bool:
        return self.kind != "fixed" and self.mimic is None


@dataclass(frozen=True)
class Inertia:
    """A link's mass in kilograms, the pose of its centre of mass in the link's frame, and its tensor in those axes."""

    mass: float
    at: Pose
    # xx, yy, zz, xy, xz and yz.
    tensor: tuple[float, ...]
    # A model file's own figures are often junk, so by themselves they do not make a motion keep within its efforts.
    source: Literal["file", "catalog", "user"] = "file"

    @property
    def matrix(self) -> FloatArray:
        return np.array(self.tensor)[[[0, 3, 4], [3, 1, 5], [4, 5, 2]]]


@dataclass(frozen=True)
class Visual:
    """Something to draw, at a pose in its link's frame. A mesh file is not read, and need not exist, until then."""

    geometry: Shape | Path
    at: Pose = IDENTITY
    scale: tuple[float, ...] = (1.0, 1.0, 1.0)
    rgba: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Description:
    """A tree of links, each with its collision shapes. Joints are ordered from the root, branch by branch."""

    name: str
    root: str
    links: Mapping[str, tuple[Shape, ...]]
    joints: Mapping[str, Joint]
    # For the links that have them.
    inertias: Mapping[str, Inertia] = field(default_factory=dict)
    visuals: Mapping[str, tuple[Visual, ...]] = field(default_factory=dict)
    parent_joints: Mapping[str, Joint] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "parent_joints", {joint.child: joint for joint in self.joints.values()})

    def joints_above(self, link: str) -> Iterator[Joint]:
        """The joints from `link` up to the root."""
        while link != self.root:
            joint = self.parent_joints[link]
            yield joint
            link = joint.parent

    def links_below(self, link: str) -> list[str]:
        """`link` and all that it carries."""
        below = {link: None}
        for joint in self.joints.values():
            if joint.parent in below:
                below[joint.child] = None
        return list(below)

    def leader(self, joint: Joint) -> Mimic:
        """The independent joint that drives `joint`, through any chain of mimics."""
        multiplier, offset, seen = 1.0, 0.0, [joint.name]
        while mimic := joint.mimic:
            if mimic.leader not in self.joints:
                raise ModelError(f"joint {joint.name!r} mimics an {unknown('joint', mimic.leader, self.joints)}")
            if mimic.leader in seen:
                raise ModelError(f"joints {listed(seen)} mimic each other in a circle")
            multiplier, offset = multiplier * mimic.multiplier, offset + multiplier * mimic.offset
            joint = self.joints[mimic.leader]
            seen.append(joint.name)
        return Mimic(joint.name, multiplier, offset)


@dataclass(frozen=True)
class Furniture:
    """What a robot's file has beside it that could move, but stands still. Every space of the robot has it as scene."""

    # In the world.
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    # What `Scene.from_mjcf` makes of the furniture and of the robot, as it knows neither `joints=` nor `fixed=`.
    replaces: tuple[tuple[str, Shape], ...] = ()
    # The shapes that share a body with the robot's base, and so go where that is put.
    attached: frozenset[str] = frozenset()
    joints: frozenset[str] = frozenset()

    def with_base(self, base: Pose) -> Furniture:
        moved = {name: self.shapes[name].moved(base @ self.shapes[name].at) for name in self.attached}
        return replace(self, shapes={**self.shapes, **moved})

    def joined(self, other: Furniture) -> Furniture:
        """Two robots from one file have the same furniture, and it counts once."""
        shapes, attached = dict(self.shapes), set(self.attached)
        for name, shape in other.shapes.items():
            own = name if shapes.get(name, shape) == shape else unused(name, {*shapes, *other.shapes})
            shapes[own] = shape
            attached |= {own} if name in other.attached else set()
        return Furniture(shapes, self.replaces + other.replaces, frozenset(attached))


@dataclass(frozen=True)
class Semantics:
    """What an SRDF, or an MJCF file, adds to a description."""

    ignored_pairs: frozenset[tuple[str, str]] = frozenset()
    groups: Mapping[str, frozenset[str]] = field(default_factory=dict)
    states: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    # Joints that no motor drives.
    passive: frozenset[str] = frozenset()
    # By what it is in words, each bound that ties these joints together, and that their own ranges do not keep.
    ties: Mapping[str, frozenset[str]] = field(default_factory=dict)
    furniture: Furniture = field(default_factory=Furniture)
    # Where the file draws a root link that floats.
    base: Pose = IDENTITY

    def joined(self, other: Semantics) -> Semantics:
        """Where both have a group or a state of one name, the other's counts."""
        groups, states = {**self.groups, **other.groups}, {**self.states, **other.states}
        ignored, passive = self.ignored_pairs | other.ignored_pairs, self.passive | other.passive
        return replace(self, ignored_pairs=ignored, groups=groups, states=states, passive=passive)


def describe(
    name: str,
    links: Mapping[str, tuple[Shape, ...]],
    joints: Sequence[Joint],
    inertias: Mapping[str, Inertia] | None = None,
    visuals: Mapping[str, tuple[Visual, ...]] | None = None,
) -> Description:
    """Check that the joints make one tree of the links, and order both from its root."""
    root = _root(links, joints)
    children: dict[str, list[Joint]] = {link: [] for link in links}
    for joint in joints:
        children[joint.parent].append(joint)
    ordered: dict[str, Joint] = {}
    pending = children[root][::-1]
    while pending:
        joint = pending.pop()
        ordered[joint.name] = joint
        pending += children[joint.child][::-1]
    if len(ordered) < len(joints):
        loop = [joint.name for joint in joints if joint.name not in ordered]
        raise ModelError(f"joints {listed(loop)} form a loop that is not joined to the root link {root!r}")
    ordered_links = {root: links[root]} | {joint.child: links[joint.child] for joint in ordered.values()}
    description = Description(name, root, ordered_links, ordered, dict(inertias or {}), dict(visuals or {}))
    for joint in joints:
        description.leader(joint)
    return description


def _root(links: Mapping[str, object], joints: Sequence[Joint]) -> str:
    parents: dict[str, str] = {}
    for joint in joints:
        for link in (joint.parent, joint.child):
            if link not in links:
                raise ModelError(f"joint {joint.name!r} names an {unknown('link', link, links)}")
        if joint.child in parents:
            raise ModelError(
                f"link {joint.child!r} is the child of both {parents[joint.child]!r} and {joint.name!r}, which closes "
                "a loop; a robot must be a tree, so remove one joint and use <mimic> for the linkage"
            )
        parents[joint.child] = joint.name
    roots = [link for link in links if link not in parents]
    if not roots:
        raise ModelError(f"there is no root link: joints {listed(parents.values())} form a loop")
    if len(roots) > 1:
        raise ModelError(f"there are {len(roots)} root links, {listed(roots)}; join them with fixed joints")
    return roots[0]


def unused(name: str, taken: Collection[str]) -> str:
    """The name, with a number after it if it is taken."""
    return next(one for one in (name, *(f"{name}{number}" for number in range(2, len(taken) + 3))) if one not in taken)


def joints_moving(description: Description, link: str, joints: Collection[str]) -> list[str]:
    """Those of the joints that move a link, from the link towards the root."""
    leaders = (description.leader(joint).leader for joint in description.joints_above(link))
    return list(dict.fromkeys(name for name in leaders if name in joints))


def parents_among(description: Description, joints: Collection[str]) -> dict[str, str | None]:
    """For each of the joints, the nearest of the others that carries it."""
    above: dict[str, str | None] = {description.root: None}
    parents = {}
    for joint in description.joints.values():
        above[joint.child] = joint.name if joint.name in joints else above[joint.parent]
        if joint.name in joints:
            parents[joint.name] = above[joint.parent]
    return parents
