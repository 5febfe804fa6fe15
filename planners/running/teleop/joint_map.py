"""From a leader's joints to a follower's."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from planners.errors import PlanningError
from robots.errors import listed, unknown
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray, numbers

ByJoint = float | Mapping[str, float]


class JointMap:
    """Target = scale * leader + offset; or, if anchored, the follower's start + scale * the leader's move."""

    def __init__(
        self,
        leader: Robot,
        follower: Robot,
        *,
        joints: Mapping[str, str] | None = None,
        scale: ByJoint = 1.0,
        offset: ByJoint = 0.0,
        mirror: bool | Iterable[str] = False,
        anchored: bool = False,
    ) -> None:
        self._leader, self._follower, self.anchored = leader, follower, bool(anchored)
        names = follower.joint_names
        pairs = dict(joints or {})
        for own, other in pairs.items():
            _check_joint(own, names, "joints")
            _check_joint(other, leader.joint_names, f"the leader of {own!r}")
        pairs = {name: name for name in names if name in leader.joint_names} | pairs
        if not pairs:
            raise PlanningError(
                f"the leader has {listed(leader.joint_names)} and the follower {listed(names)}; "
                "say which leads which, with joints={follower's: leader's}"
            )
        # A joint that has no leader stays where it is.
        self._led = np.array([name in pairs for name in names])
        self._sources = np.array([leader.joint_names.index(pairs[name]) if name in pairs else 0 for name in names])
        self._scale = _by_joint(scale, names, 1.0, "scale") * np.where(_mirrored(follower, mirror), -1.0, 1.0)
        self._offset = _by_joint(offset, names, 0.0, "offset")
        if self.anchored and self._offset.any():
            raise PlanningError("an anchored mapping takes its offsets from the two starting poses, so give none")

    def target(self, reading: FloatArray, leader_start: FloatArray, follower_start: FloatArray) -> FloatArray:
        if self.anchored:
            target = follower_start + self._scale * (reading - leader_start)[self._sources]
        else:
            target = self._offset + self._scale * reading[self._sources]
        return np.where(self._led, target, follower_start)

    def derivative(self, reading: FloatArray, follower: FloatArray) -> FloatArray:
        """Of the follower's joints by the leader's."""
        return np.eye(len(reading))[self._sources] * (self._scale * self._led)[:, None]

    def described(self) -> dict[str, Any]:
        rows = zip(
            self._follower.joint_names,
            self._led,
            self._sources,
            self._scale.tolist(),
            self._offset.tolist(),
            strict=True,
        )
        joints = {
            name: {"leader": self._leader.joint_names[source] if led else None, "scale": scale, "offset": offset}
            for name, led, source, scale, offset in rows
        }
        return {"anchored": self.anchored, "joints": joints}


def _check_joint(name: str, names: tuple[str, ...], what: str) -> None:
    if name not in names:
        raise PlanningError(f"{what} names an {unknown('joint', name, names)}")


def _by_joint(given: ByJoint, names: tuple[str, ...], default: float, what: str) -> FloatArray:
    for name in given if isinstance(given, Mapping) else ():
        _check_joint(name, names, what)
    listing = [given.get(name, default) for name in names] if isinstance(given, Mapping) else given
    values = numbers(listing, what, PlanningError)
    if values.shape not in ((), (len(names),)) or not (np.abs(values) < 1e6).all():
        raise PlanningError(f"{what} must be one finite number, one for each of {listed(names)}, or some by name")
    return np.broadcast_to(values, len(names))


def _mirrored(robot: Robot, mirror: bool | Iterable[str]) -> BoolArray:
    """For True, the joints whose sense is reversed in a mirror that stands in the arm's upright plane at zero."""
    if not isinstance(mirror, bool):
        chosen = [mirror] if isinstance(mirror, str) else list(mirror)
        for name in chosen:
            _check_joint(name, robot.joint_names, "mirror")
        return np.isin(robot.joint_names, chosen)
    motions = robot.base.rotation.T @ robot.jacobian(joint_space_of(robot).zero()).reshape(2, 3, -1)
    slides, turns = motions
    normal = next((axis for axis in turns.T if abs(axis[2]) < 0.5 < np.linalg.norm(axis)), np.array([0.0, 1.0, 0.0]))
    flips = np.where(turns.any(axis=0), np.abs(normal @ turns) < 0.5, np.abs(normal @ slides) > 0.5)
    return flips & joint_space_of(robot).active & mirror
