"""Forward kinematics and Jacobians, in float64, over a tree of rigid bodies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from robots.geometry.pose import Pose
from robots.model.description import Description
from robots.values import FloatArray

WORLD = 0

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


class Kinematics:
    """Body 0 is the world, and body i + 1 is `bodies[i]`. Joints that are held still are folded into the origins."""

    def __init__(
        self, description: Description, joint_names: Sequence[str], fixed: Mapping[str, float], base: Pose
    ) -> None:
        self.joint_count = len(joint_names)
        self.bodies: list[Body] = []
        self._chains: dict[int, _Chain] = {}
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

    def _chain(self, body: int) -> _Chain:
        if body not in self._chains:
            self._chains[body] = _Chain([self.bodies[index - 1] for index in self.lineage(body)], self.joint_count)
        return self._chains[body]

    def link_frame(self, q: FloatArray, link: str) -> FloatArray:
        body, mount = self.mounts[link]
        if body == WORLD:
            return np.broadcast_to(mount, (*q.shape[:-1], 4, 4)).copy()
        return self._chain(body).frames(q)[-1] @ mount

    def jacobian(self, q: FloatArray, link: str) -> FloatArray:
        body, mount = self.mounts[link]
        if body == WORLD:
            return np.zeros((*q.shape[:-1], 6, self.joint_count))
        chain = self._chain(body)
        frames = np.moveaxis(chain.frames(q), 0, -1)
        axes, point = frames[..., :3, 2, :], (frames[..., -1] @ mount)[..., :3, 3:]
        linear = np.where(chain.prismatic, axes, np.cross(axes, point - frames[..., :3, 3, :], axis=-2))
        return np.concatenate([linear, axes * ~chain.prismatic], axis=-2) @ chain.drives.T


class _Chain:
    """The bodies from the world to one, as arrays."""

    def __init__(self, steps: Sequence[Body], joint_count: int) -> None:
        self.prismatic = np.array([step.prismatic for step in steps])
        # The bodies' joint values are q @ drives + offsets.
        self.drives = np.column_stack([step.multiplier * np.eye(joint_count)[step.source] for step in steps])
        self.offsets = np.array([step.offset for step in steps])
        # A frame in its parent's is a sum of three matrices: times 1, the cosine, and the sine or the slide.
        self.terms = np.array([step.origin @ (_SLIDE if step.prismatic else _TURN) for step in steps]).reshape(
            -1, 3, 16
        )

    def frames(self, q: FloatArray) -> FloatArray:
        """Each body's frame in the world, along a new first axis."""
        values = (np.atleast_2d(q) @ self.drives + self.offsets).T
        factors = np.ones((*values.shape, 3))
        factors[..., 1], factors[..., 2] = np.cos(values), np.where(self.prismatic[:, None], values, np.sin(values))
        frames = (factors @ self.terms).reshape(len(values), *q.shape[:-1], 4, 4)
        for index in range(1, len(frames)):
            frames[index] = frames[index - 1] @ frames[index]
        return frames


def _z_onto(axis: FloatArray) -> FloatArray:
    """A 4x4 rotation that takes z to the unit vector `axis`."""
    x = np.eye(3)[np.argmin(np.abs(axis))]
    x = x - axis * (x @ axis)
    x /= np.linalg.norm(x)
    turn = np.eye(4)
    turn[:3, :3] = np.column_stack([x, np.cross(axis, x), axis])
    return turn
