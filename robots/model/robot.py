"""The robot that everything else works with."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType

import numpy as np

from robots.digests import Record, little_endian, spelt
from robots.errors import ModelError, unknown
from robots.geometry.pose import Pose, trusted_pose
from robots.geometry.shapes import Shape
from robots.model.configuration import LARGEST_VALUE, Configuration, as_configurations
from robots.model.description import Description, Joint
from robots.model.gripper import Gripper
from robots.model.kinematics import Kinematics
from robots.trajectory.rates import RATES
from robots.values import Array, Frozen, cached_property, read_only

# Where small errors and moves of both kinds of joint are compared, a metre of sliding counts as this many radians.
_RADIANS_A_METRE = 5.0


class Robot(Frozen):
    """An arm's joints, limits, kinematics and collision shapes. Make one with `robots.load` or `robots.planar`.

    Arrays follow `joint_names`. A limit that is not known, and a continuous joint's range, are infinite.
    """

    name: str
    joint_names: tuple[str, ...]
    lower: Array
    upper: Array
    max_velocity: Array
    max_acceleration: Array
    max_jerk: Array
    tool: str
    base: Pose
    gripper: Gripper | None
    # Pairs of links that the user or the SRDF said not to check, each sorted by name.
    ignore_pairs: frozenset[tuple[str, str]]
    _description: Description
    _kinematics: Kinematics
    _fixed: dict[str, float]
    _states: dict[str, dict[str, float]]

    def __init__(
        self,
        description: Description,
        *,
        joint_names: Sequence[str],
        fixed: Mapping[str, float],
        tool: str,
        base: Pose,
        gripper: Gripper | None,
        ignore_pairs: Iterable[tuple[str, str]],
        states: Mapping[str, Mapping[str, float]],
    ) -> None:
        joints = [description.joints[name] for name in joint_names]
        self._set(
            name=description.name,
            joint_names=tuple(joint_names),
            lower=np.array([joint.lower for joint in joints]),
            upper=np.array([joint.upper for joint in joints]),
            max_velocity=_shared_limits(description, joints, "velocity"),
            max_acceleration=_shared_limits(description, joints, "acceleration"),
            max_jerk=_shared_limits(description, joints, "jerk"),
            tool=tool,
            base=base,
            gripper=gripper,
            ignore_pairs=frozenset((min(pair), max(pair)) for pair in ignore_pairs),
            _description=description,
            _kinematics=Kinematics(description, joint_names, fixed, base),
            _fixed=dict(fixed),
            _states={name: dict(values) for name, values in states.items()},
        )

    @property
    def links(self) -> Mapping[str, tuple[Shape, ...]]:
        """Each link's collision shapes, in the link's frame, root first."""
        return MappingProxyType(self._description.links)

    @property
    def fixed(self) -> Mapping[str, float]:
        """The values at which the joints outside `joint_names` are held."""
        return MappingProxyType(self._fixed)

    @property
    def states(self) -> Mapping[str, Mapping[str, float]]:
        """The SRDF's named states. Each holds the joints of `joint_names` that it mentions."""
        return MappingProxyType({name: MappingProxyType(values) for name, values in self._states.items()})

    @cached_property
    def units(self) -> tuple[str, ...]:
        """For each joint, "m" if it slides and "rad" if it turns."""
        joints = self._description.joints
        return tuple("m" if joints[name].kind == "prismatic" else "rad" for name in self.joint_names)

    @cached_property
    def wraps(self) -> Array:
        """For each joint, whether it has no limits and a whole turn brings the robot back to the same pose."""
        return read_only(self._turns_over & np.isinf(self.lower))

    @cached_property
    def _turns_over(self) -> Array:
        """The same, whatever the limits."""
        periodic = np.array(self.units) == "rad"
        for body in self._kinematics.bodies:
            if body.prismatic or body.multiplier != round(body.multiplier):
                periodic[body.source] = False
        return periodic

    @cached_property
    def _finite_range(self) -> tuple[Array, Array]:
        """The limits, with half a turn each way for a joint that has none within the usable values."""
        zero = self._zero()
        return (
            np.where(self.lower > -LARGEST_VALUE, self.lower, zero - math.pi),
            np.where(self.upper < LARGEST_VALUE, self.upper, zero + math.pi),
        )

    @cached_property
    def _middle(self) -> Array:
        return np.mean(self._finite_range, axis=0)

    @cached_property
    def _weights(self) -> Array:
        return np.where(np.array(self.units) == "m", _RADIANS_A_METRE, 1.0)

    @cached_property
    def _rates(self) -> tuple[float, ...] | None:
        """The speed and acceleration limits, if all are known."""
        rates = (*self.max_velocity.tolist(), *self.max_acceleration.tolist())
        return rates if math.inf not in rates else None

    @cached_property
    def _limits(self) -> Array:
        """Rows of lower, upper, velocity, acceleration and jerk limits. Mimic joints' rates always count here."""
        joints = [self._description.joints[name] for name in self.joint_names]
        rates = (_shared_limits(self._description, joints, rate, only_if_known=False) for rate in RATES)
        return read_only(np.array([self.lower, self.upper, *rates], np.float64))

    def _zero(self) -> Array:
        """A new configuration with each joint at zero, or at its limit nearest to zero."""
        return np.clip(0.0, self.lower, self.upper)

    def _unwound(self, waypoints: Array) -> Array:
        """With whole turns added, so that each edge goes the short way round."""
        if not self.wraps.any():
            return waypoints
        # Half a turn could go either way, so this rounds just as the kernels do.
        turns = np.rint(np.diff(waypoints, axis=0, prepend=waypoints[:1]) / math.tau).cumsum(axis=0)
        return waypoints - math.tau * turns * self.wraps

    def _steps(self, start: Array, end: Array) -> Array:
        """`end - start`, the short way round each joint that wraps."""
        return np.where(self.wraps, (end - start + math.pi) % math.tau - math.pi, end - start)

    @cached_property
    def _searched(self) -> Array:
        """For each joint, whether planners may move it to get round things. A gripper's they may not."""
        return ~np.isin(self.joint_names, self.gripper.joints if self.gripper else [])

    @cached_property
    def digest(self) -> str:
        """Names all that a collision proof depends on: kinematics, base, position limits, shapes and ignored pairs."""
        return self._digest(released=False)

    def _is_named_by(self, digest: str, released: bool) -> bool:
        """`released` says that the digest may come from a file of version 0.1.0."""
        return digest == self.digest or (released and digest == self._digest(released=True))

    def _digest(self, released: bool) -> str:
        """Version 0.1.0, which `released` stands for, took no account of the ranges of mimic joints."""
        joints, fingers = self._description.joints, self.gripper.fingers if self.gripper else ()
        lower, upper = self.lower.tolist(), self.upper.tolist()
        for index, name in enumerate(self.joint_names if released else ()):
            if narrowing := joints[name].narrowing:
                lower[index], upper[index] = narrowing.stated
        content = hashlib.sha256(spelt((self.joint_names, sorted(self.ignore_pairs), fingers)).encode())
        content.update(spelt((sorted(self._fixed.items()), lower, upper)).encode())
        content.update(_rounded(self.base))
        for joint in joints.values():
            axis, mimic = [round(part, 9) + 0.0 for part in joint.axis], joint.mimic
            drive = mimic and Record(
                "Mimic", {"leader": mimic.leader, "multiplier": mimic.multiplier, "offset": mimic.offset}
            )
            content.update(spelt((joint.name, joint.kind, joint.parent, joint.child, axis, drive)).encode())
            content.update(_rounded(joint.origin))
        for link, shapes in self.links.items():
            content.update(spelt(link).encode())
            for shape in shapes:
                content.update(shape._released_content_digest if released else shape.content_digest)
                content.update(_rounded(shape.at))
        return content.hexdigest()

    def fk(self, q: Configuration, link: str | None = None) -> Pose:
        """The pose of `link` (by default the tool) in the world, for one configuration or a stack of them."""
        return trusted_pose(self._kinematics.link_frame(as_configurations(self, q), self._link(link)))

    def jacobian(self, q: Configuration, link: str | None = None) -> Array:
        """The 6 x n Jacobian of `link`'s origin in world axes, linear rows first; one for each configuration."""
        return self._kinematics.jacobian(as_configurations(self, q), self._link(link))

    def _link(self, link: str | None) -> str:
        if link is None:
            return self.tool
        if link not in self.links:
            raise ModelError(unknown("link", link, self.links))
        return link

    def __repr__(self) -> str:
        return f"<Robot {self.name!r}: joints {', '.join(self.joint_names)}; tool {self.tool}>"


def _rounded(pose: Pose) -> memoryview:
    # Sines differ in their last bit between machines, and a proof made on one must be recognised on another.
    return little_endian(pose.matrix.round(9) + 0.0)


def _shared_limits(
    description: Description, joints: Sequence[Joint], quantity: str, only_if_known: bool = True
) -> Array:
    """Each joint's limit, lowered where a joint that mimics it would otherwise pass its own.

    A joint whose own limit is not known cannot be planned for, whatever its followers allow.
    """
    limits = {joint.name: getattr(joint, quantity) for joint in joints}
    for follower in description.joints.values():
        drive = description.leader(follower)
        if follower.mimic and drive.multiplier and drive.leader in limits:
            if only_if_known and limits[drive.leader] == math.inf:
                continue
            limits[drive.leader] = min(limits[drive.leader], getattr(follower, quantity) / abs(drive.multiplier))
    return np.array(list(limits.values()), dtype=np.float64)
