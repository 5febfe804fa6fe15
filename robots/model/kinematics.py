"""Forward kinematics and Jacobians, in float64, over a tree of rigid bodies."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from robots.errors import ModelError
from robots.geometry.pose import IDENTITY, Pose, trusted_pose
from robots.model.description import Description
from robots.values import BoolArray, FloatArray, cached_property

WORLD = 0
_FLOAT = np.dtype(np.float64)

# A frame in its joint's is a sum of three matrices: times 1, the cosine, and the sine or the slide.
_TURN, _SLIDE = np.zeros((2, 3, 4, 4))
_TURN[0], _TURN[1], _TURN[2, 1, 0], _TURN[2, 0, 1] = np.diag([0, 0, 1, 1]), np.diag([1, 1, 0, 0]), 1, -1
_SLIDE[0], _SLIDE[2, 2, 3] = np.eye(4), 1


@dataclass(frozen=True, eq=False)
class Body:
    """Links that move as one. Its frame is turned so that its joint turns about, or slides along, z."""

    parent: int
    # The frame in the parent's, when the joint's value is zero.
    origin: FloatArray
    prismatic: bool
    # The joint's value is multiplier * q[source] + offset, which also serves mimic joints.
    source: int
    multiplier: float
    offset: float
    armature: float


@dataclass(frozen=True)
class Anchor:
    """A frame that stands at `offset` in a link's frame; or in the world, if `link` is None."""

    link: str | None = None
    offset: Pose = IDENTITY


@dataclass(frozen=True)
class Between:
    """One frame as seen from another. It stands in for a link's name wherever a chain is looked up."""

    link: Anchor
    frame: Anchor
    name: str = field(compare=False)

    def __repr__(self) -> str:
        return self.name


Tracked: TypeAlias = str | Between


@dataclass(frozen=True, eq=False)
class RelativePose:
    """The pose of one frame in another, as a function of the joints. Each method takes one `q`, or a stack."""

    # As `Kinematics.chain`, with the other frame in place of the world.
    chain: FloatArray
    joint_count: int

    def at(self, q: FloatArray) -> FloatArray:
        """As a 4x4 matrix."""
        return _walked(self.chain, self.joint_count, q, False)

    def jacobian(self, q: FloatArray) -> FloatArray:
        """Linear and then angular velocity, as seen from the other frame and in its axes."""
        return _walked(self.chain, self.joint_count, q, True)


class Kinematics:
    """Body 0 is the world, and body i + 1 is `bodies[i]`. Joints that are held still are folded into the origins."""

    def __init__(
        self, description: Description, joint_names: Sequence[str], fixed: Mapping[str, float], base: Pose
    ) -> None:
        self.joint_count = len(joint_names)
        self.bodies: list[Body] = []
        self._chains: dict[Tracked, FloatArray] = {}
        self._products: dict[int, tuple[FloatArray, FloatArray, BoolArray, FloatArray]] = {}
        # Each link's body, and the link's frame in the body's.
        self.mounts: dict[str, tuple[int, FloatArray]] = {description.root: (WORLD, base.matrix)}
        sources = {name: index for index, name in enumerate(joint_names)}
        for joint in description.joints.values():
            parent, mount = self.mounts[joint.parent]
            origin = mount @ joint.origin.matrix
            if joint.kind == "fixed":
                self.mounts[joint.child] = (parent, origin)
                continue
            turn, prismatic = _z_onto(np.array(joint.axis)), joint.kind == "prismatic"
            drive = description.leader(joint)
            if drive.leader in sources and drive.multiplier:
                source = sources[drive.leader]
                body = Body(parent, origin @ turn, prismatic, source, drive.multiplier, drive.offset, joint.armature)
                self.bodies.append(body)
                self.mounts[joint.child] = (len(self.bodies), turn.T)
            else:
                value = drive.multiplier * fixed.get(drive.leader, 0.0) + drive.offset
                motion = np.tensordot(
                    (1, np.cos(value), value if prismatic else np.sin(value)), _SLIDE if prismatic else _TURN, 1
                )
                self.mounts[joint.child] = (parent, origin @ turn @ motion @ turn.T)

    def lineage(self, body: int) -> list[int]:
        """The moving bodies from the world down to `body`."""
        line = []
        while body != WORLD:
            line.append(body)
            body = self.bodies[body - 1].parent
        return line[::-1]

    @cached_property
    def steps(self) -> FloatArray:
        """For each body, its row of a chain, and then its parent."""
        rows = [(*s.origin[:3].ravel(), s.source, s.multiplier, s.offset, s.prismatic, s.parent) for s in self.bodies]
        return np.array(rows, np.float64).reshape(-1, 17)

    def chain(self, link: Tracked) -> FloatArray:
        """A row for each body from the world to the link, and last the link's own frame, which has no joint."""
        if link in self._chains:
            return self._chains[link]
        if isinstance(link, Between):
            return _chain_between(self, link)
        body, mount = self.mounts[link]
        rows = [self.steps[index - 1, :-1] for index in self.lineage(body)]
        return self._chains.setdefault(link, np.array([*rows, mount.ravel()], np.float64))

    def relative(self, link: Anchor, frame: Anchor) -> RelativePose:
        """`link` in `frame`. The chain runs back from `frame` to the last body that carries both, and on to `link`."""
        (start, start_mount), (end, end_mount) = self.mount_of(frame), self.mount_of(link)
        back, on, rows = self.lineage(start), self.lineage(end), []
        pending = trusted_pose(start_mount).inverse().matrix
        for body in (self.bodies[index - 1] for index in reversed(back) if index not in on):
            rows.append((*pending[:3].ravel(), body.source, -body.multiplier, -body.offset, body.prismatic))
            pending = trusted_pose(body.origin.copy()).inverse().matrix
        for body in (self.bodies[index - 1] for index in on if index not in back):
            rows.append(
                (*(pending @ body.origin)[:3].ravel(), body.source, body.multiplier, body.offset, body.prismatic)
            )
            pending = IDENTITY.matrix
        return RelativePose(np.array([*rows, (pending @ end_mount).ravel()], np.float64), self.joint_count)

    def mount_of(self, anchor: Anchor) -> tuple[int, FloatArray]:
        body, mount = (WORLD, IDENTITY.matrix) if anchor.link is None else self.mounts[anchor.link]
        return body, mount @ anchor.offset.matrix

    def link_frame(self, q: FloatArray, link: Tracked) -> FloatArray:
        return _walked(self.chain(link), self.joint_count, q, False)

    def pose_for_digests(self, q: FloatArray, link: str) -> Pose:
        """For placing shapes. Stored proofs name their poses to the last bit, so this arithmetic must never change."""
        body, mount = self.mounts[link]
        if body == WORLD:
            return trusted_pose(mount.copy())
        if body not in self._products:
            steps = [self.bodies[index - 1] for index in self.lineage(body)]
            self._products[body] = (
                np.column_stack([step.multiplier * np.eye(self.joint_count)[step.source] for step in steps]),
                np.array([step.offset for step in steps]),
                np.array([[step.prismatic] for step in steps]),
                np.array([step.origin @ (_SLIDE if step.prismatic else _TURN) for step in steps]).reshape(-1, 3, 16),
            )
        drives, offsets, slides, terms = self._products[body]
        values, factors = (q[None] @ drives + offsets).T, np.ones((len(terms), 1, 3))
        factors[..., 1], factors[..., 2] = np.cos(values), np.where(slides, values, np.sin(values))
        return trusted_pose(functools.reduce(np.matmul, (factors @ terms).reshape(-1, 4, 4)) @ mount)

    def jacobian(self, q: FloatArray, link: Tracked) -> FloatArray:
        return _walked(self.chain(link), self.joint_count, q, True)

    def for_one_pose(self, q: object, link: str, wants_jacobian: bool) -> FloatArray | None:
        """The frame or the Jacobian, in the fewest steps. None unless `q` is plain values and the link is known."""
        chain, count = self._chains.get(link), self.joint_count
        try:
            values = np.array(q, _FLOAT)
        except (TypeError, ValueError, OverflowError):
            return None
        if chain is None or values.shape != (count,):
            return None
        out = np.zeros((6, count) if wants_jacobian else (4, 4))
        return out if _kernel()(chain, count, values, out, wants_jacobian) else None


@functools.lru_cache(16)
def _chain_between(kinematics: Kinematics, between: Between) -> FloatArray:
    """There is no end of these, so only the latest are kept."""
    return kinematics.relative(between.link, between.frame).chain


def _walked(chain: FloatArray, joint_count: int, q: FloatArray, wants_jacobian: bool) -> FloatArray:
    if q.shape[-1] != joint_count:
        raise ModelError(f"expected {joint_count} joint values, not an array shaped {q.shape}")
    shape = (6, joint_count) if wants_jacobian else (4, 4)
    out, values = np.zeros((*q.shape[:-1], *shape)), np.array(q, np.float64, order="C").ravel()
    _kernel()(chain, joint_count, values, out.reshape(-1, shape[1]), wants_jacobian)
    return out


def frames_in(chain: FloatArray) -> FloatArray:
    """A view of each row's frame, shaped (row, 3, 4)."""
    return chain.reshape(-1, 4, 4)[:, :3]


def length_of(chain: FloatArray) -> float:
    """In metres, from the first joint through the others to the link."""
    return float(np.linalg.norm(frames_in(chain)[1:, :, 3], axis=1).sum())


@functools.cache
def _kernel() -> Callable[..., bool]:
    # Importing numba takes longer than loading most robots, so it waits until it is needed.
    from robots.model.chains import walk_chain

    return walk_chain


def _z_onto(axis: FloatArray) -> FloatArray:
    """A 4x4 rotation that takes z to the unit vector `axis`."""
    x = np.eye(3)[np.argmin(np.abs(axis))]
    x = x - axis * (x @ axis)
    x /= np.linalg.norm(x)
    turn = np.eye(4)
    turn[:3, :3] = np.column_stack([x, np.cross(axis, x), axis])
    return turn
