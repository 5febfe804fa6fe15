"""From a leader's tool to a follower's, for two arms whose joints do not correspond."""

from typing import Any

import numpy as np

from planners.errors import PlanningError
from planners.running.teleop.joint_map import ByJoint, JointMap
from planners.servo.targets import Target
from robots.geometry.pose import trusted_pose
from robots.model.robot import Robot
from robots.values import FloatArray, positive

# A radian counts as a tenth of a metre. The damping is in square metres.
_WEIGHTS, _DAMPING = np.repeat([[1.0], [0.1]], 3, axis=0), 1e-4


class ToolMap:
    """The follower's tool moves and turns from its start as the leader's has, each seen from its own base.

    Its gripper opens by the same percentage.
    """

    def __init__(self, leader: Robot, follower: Robot, scale: ByJoint) -> None:
        self._leader, self._follower = leader, follower
        self._scale = positive(scale, "with by_tool, scale", PlanningError)
        self._turn = follower.base.rotation @ leader.base.rotation.T

    def target(self, reading: FloatArray, leader_start: FloatArray, follower_start: FloatArray) -> Target:
        leader, follower, turn = self._leader, self._follower, self._turn
        (before, now), matrix = (
            leader.fk(np.array([leader_start, reading])).matrix,
            follower.fk(follower_start).matrix.copy(),
        )
        matrix[:3, :3] = turn @ now[:3, :3] @ before[:3, :3].T @ turn.T @ matrix[:3, :3]
        matrix[:3, 3] += self._scale * turn @ (now[:3, 3] - before[:3, 3])
        if not (leader.gripper and follower.gripper):
            return trusted_pose(matrix)
        percent = leader.gripper.percent(reading[leader.joint_names.index(leader.gripper.joints[0])])
        return trusted_pose(matrix), follower.gripper.values(percent=min(max(percent, 0.0), 100.0))

    def derivative(self, reading: FloatArray, follower: FloatArray) -> FloatArray:
        """Of the follower's joints by the leader's, damped near the follower's singular poses."""
        twists = self._turn @ self._leader.jacobian(reading).reshape(2, 3, -1)
        twists[0] *= self._scale
        own = self._follower.jacobian(follower) * _WEIGHTS
        rows = own.T @ np.linalg.solve(own @ own.T + _DAMPING * np.eye(6), twists.reshape(6, -1) * _WEIGHTS)
        if (ours := self._follower.gripper) and (theirs := self._leader.gripper):
            joints = [self._follower.joint_names.index(name) for name in ours.joints]
            travel = np.subtract(ours.wide, ours.shut) / (theirs.wide[0] - theirs.shut[0])
            rows[joints, self._leader.joint_names.index(theirs.joints[0])] = travel
        return rows

    def described(self) -> dict[str, Any]:
        return {"anchored": True, "joints": {}, "by_tool": True, "scale": self._scale}


def map_between(leader: Robot, follower: Robot, *, by_tool: bool = False, **mapping: Any) -> JointMap | ToolMap:
    """`mapping` has the keywords of `JointMap`."""
    if not by_tool:
        return JointMap(leader, follower, **mapping)
    if any(np.any(mapping.get(key)) for key in ("joints", "offset", "mirror")):
        raise PlanningError("by_tool follows the leader's tool, so it takes no joints, offset or mirror")
    return ToolMap(leader, follower, mapping.get("scale", 1.0))
