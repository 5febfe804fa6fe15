"""Which end of its travel shuts a gripper. A URDF does not say, and makers differ."""

import dataclasses

import numpy as np

from robots.geometry.pose import IDENTITY
from robots.geometry.shapes import Mesh
from robots.model.description import Description
from robots.model.gripper import Gripper
from robots.model.kinematics import Kinematics
from robots.values import FloatArray

# The upper limit is taken as shut only if it brings the tips this much closer than the lower one does.
_CLEARLY_CLOSER = 0.8


def with_measured_ends(description: Description, gripper: Gripper) -> Gripper:
    """For a gripper whose `shut` holds its lower limits."""
    if not np.isfinite(gripper.shut + gripper.wide).all():
        return gripper
    kinematics, ends = Kinematics(description, gripper.joints, {}, IDENTITY), np.array([gripper.shut, gripper.wide])

    def points(links: list[str]) -> FloatArray:
        """Shaped (end, point, 3)."""
        clouds: list[FloatArray] = [np.empty((2, 0, 3))]
        for link in links:
            frames = kinematics.link_frame(ends, link)
            for shape in description.links[link]:
                own = shape.at @ (shape.vertices if isinstance(shape, Mesh) else np.zeros((1, 3)))
                clouds.append(own @ frames[:, :3, :3].swapaxes(1, 2) + frames[:, None, :3, 3])
        return np.concatenate(clouds, axis=1)

    tips = []
    for finger in gripper.fingers:
        if description.parent_joints[finger].parent not in gripper.fingers:
            cloud, hinge = points(description.links_below(finger)), kinematics.link_frame(ends[0], finger)[:3, 3]
            tips += [cloud[:, np.linalg.norm(cloud[0] - hinge, axis=1).argmax()]] if cloud.size else []
    palm = points([link for link in gripper.links if link not in gripper.fingers])
    if len(tips) > 1:
        gaps = np.linalg.norm(np.std(tips, axis=0), axis=1)
    elif tips and palm.size:
        gaps = np.linalg.norm(palm - tips[0][:, None], axis=2).min(axis=1)
    else:
        return gripper
    reversed_ends = gaps[1] < _CLEARLY_CLOSER * gaps[0]
    return dataclasses.replace(gripper, shut=gripper.wide, wide=gripper.shut) if reversed_ends else gripper
