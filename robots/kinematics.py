"""Forward kinematics and Jacobians, in float64, over a tree of rigid bodies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from robots.description import Description
from robots.pose import Pose, rotation_about
from robots.values import Array

WORLD = 0


@dataclass(frozen=True, eq=False)
class Body:
    """Links that move as one. Its frame is turned so that its joint turns about, or slides along, z."""

    parent: int
    # The frame in the parent's, when the joint's value is zero.
    origin: Array
    prismatic: bool
    # The joint's value is multiplier * q[source] + offset, which also serves mimic joints.
    source: int
    multiplier: float
    offset: float


class Kinematics:
    """Body 0 is the world, and body i + 1 is `bodies[i]`. Joints that are held still are folded into the origins."""

    def __init__(
        self, description: Description, joint_names: Sequence[str], fixed: Mapping[str, float], base: Pose
    ) -> None:
        self.joint_count = len(joint_names)
        self.bodies: list[Body] = []
        # Each link's body, and the link's frame in the body's.
        self.mounts: dict[str, tuple[int, Array]] = {description.root: (WORLD, base.matrix)}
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
                self.bodies.append(Body(parent, origin @ turn, prismatic, source, drive.multiplier, drive.offset))
                self.mounts[joint.child] = (len(self.bodies), turn.T)
            else:
                value = drive.multiplier * fixed.get(drive.leader, 0.0) + drive.offset
                self.mounts[joint.child] = (parent, origin @ turn @ _motion(prismatic, np.array(value)) @ turn.T)

    def lineage(self, body: int) -> list[int]:
        """The moving bodies from the world down to `body`."""
        line = []
        while body != WORLD:
            line.append(body)
            body = self.bodies[body - 1].parent
        return line[::-1]

    def _frames(self, q: Array, body: int) -> list[Array]:
        """The world's frame and then that of each body in the lineage."""
        frames = [np.broadcast_to(np.eye(4), (*q.shape[:-1], 4, 4))]
        for index in self.lineage(body):
            step = self.bodies[index - 1]
            value = step.multiplier * q[..., step.source] + step.offset
            frames.append(frames[-1] @ step.origin @ _motion(step.prismatic, value))
        return frames

    def link_frame(self, q: Array, link: str) -> Array:
        body, mount = self.mounts[link]
        return self._frames(q, body)[-1] @ mount

    def jacobian(self, q: Array, link: str) -> Array:
        body, mount = self.mounts[link]
        frames = self._frames(q, body)
        point = (frames[-1] @ mount)[..., :3, 3]
        jacobian = np.zeros((*q.shape[:-1], 6, self.joint_count))
        for index, frame in zip(self.lineage(body), frames[1:], strict=True):
            step = self.bodies[index - 1]
            axis = step.multiplier * frame[..., :3, 2]
            if step.prismatic:
                jacobian[..., :3, step.source] += axis
            else:
                jacobian[..., :3, step.source] += np.cross(axis, point - frame[..., :3, 3])
                jacobian[..., 3:, step.source] += axis
        return jacobian


def _motion(prismatic: bool, value: Array) -> Array:
    motion = np.broadcast_to(np.eye(4), (*value.shape, 4, 4)).copy()
    if prismatic:
        motion[..., 2, 3] = value
    else:
        motion[..., :3, :3] = rotation_about(np.array([0.0, 0.0, 1.0]), value)
    return motion


def _z_onto(axis: Array) -> Array:
    """A 4x4 rotation that takes z to the unit vector `axis`."""
    x = np.eye(3)[np.argmin(np.abs(axis))]
    x = x - axis * (x @ axis)
    x /= np.linalg.norm(x)
    turn = np.eye(4)
    turn[:3, :3] = np.column_stack([x, np.cross(axis, x), axis])
    return turn
