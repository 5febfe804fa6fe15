"""Telling whether two configurations have the same posture: elbow, shoulder and wrist each on the same side."""

import math

import numpy as np

from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.solver import IkSolver
from robots.model.robot import Robot, joint_space_of, kinematics_of
from robots.values import FloatArray

_SAMPLES = 48
# A singular value that never reaches this fraction of the greatest stands for a way in which the link cannot move.
_NEGLIGIBLE = 1e-4


def keeps_posture(robot: Robot, goal: PoseGoal, near: FloatArray, q: FloatArray, restarted: bool) -> bool:
    """Whether the straight move from `near` to `q` crosses no singularity, and turns no joint by over half a turn.

    An arm with joints to spare can go round its singularities, so its postures have no sharp borders. Its solution
    must also have come from `near` itself, and not from a random start.
    """
    active = IkSolver(robot, goal).active
    if not active.any():
        return True
    if (np.abs(q - near)[~joint_space_of(robot).prismatic] > math.pi).any():
        return False
    poses, kinematics, link = np.linspace(near, q, _SAMPLES), kinematics_of(robot), goal.link or robot.tool
    jacobians = kinematics.jacobian(poses, link)[..., active]
    if goal.direction is not None:
        pointing = kinematics.link_frame(poses, link)[:, :3, :3] @ goal.axis
        jacobians[:, 3:] = np.cross(jacobians[:, 3:], pointing[..., None], axis=1)
    elif goal.pose is None:
        jacobians = jacobians[:, :3]
    left, values, right = np.linalg.svd(jacobians, full_matrices=False)
    rank = np.count_nonzero(values.max(axis=0) > _NEGLIGIBLE * values.max())
    if restarted and rank < np.count_nonzero(np.abs(jacobians).max(axis=(0, 1)) > 1e-9):
        return False
    # A pose that is itself singular belongs to the postures on both of its sides.
    regular = values[:, rank - 1] > _NEGLIGIBLE * values.max()
    left, right = left[regular, :, :rank], right[regular, :rank]
    # Where a singular value passes through zero, one of its two vectors is mirrored and the other is not.
    handedness = np.linalg.det(left[1:].swapaxes(1, 2) @ left[:-1]) * np.linalg.det(
        right[1:] @ right[:-1].swapaxes(1, 2)
    )
    return bool((handedness > 0).all())
