"""Which end of its travel shuts each of a gripper's joints. A description does not say, and makers differ."""

import dataclasses
import itertools
import math
import warnings

import numpy as np

from robots.errors import ModelWarning, listed
from robots.model.building.fingers import Anatomy, Finger
from robots.model.gripper import Gripper

# An end shuts a lone jaw if the tip is nearest to the palm there, and this much nearer than at the other end.
_CLEARLY_CLOSER = 0.8
# A tip closes only if the other fingers lie this fraction of its finger's length ahead of it.
_CLEARLY_AHEAD = 0.05
_MAX_FINGERS = 16


def with_measured_ends(anatomy: Anatomy, gripper: Gripper) -> Gripper:
    """For a gripper whose `shut` holds its lower limits. They stay so where the geometry does not tell."""
    fingers = anatomy.fingers_among(gripper.fingers)[:_MAX_FINGERS]
    ends, unclear = [], []
    for name, lower, upper in zip(gripper.joints, gripper.shut, gripper.wide, strict=True):
        rising_shuts = _rising_shuts(anatomy, name, fingers) if 0 < upper - lower < math.inf else False
        ends.append((upper, lower) if rising_shuts else (lower, upper))
        unclear += [name] * (rising_shuts is None)
    if unclear and any(anatomy.description.links[link] for link in gripper.fingers):
        message = (
            f"the geometry does not show which end of joints {listed(unclear)} shuts the gripper, so it is taken to be "
            "the lower; state both ends with gripper={JOINT: (shut, wide)}"
        )
        warnings.warn(message, ModelWarning, stacklevel=5)
    shut, wide = zip(*ends, strict=True)
    return dataclasses.replace(gripper, shut=shut, wide=wide)


def _rising_shuts(anatomy: Anatomy, joint: str, fingers: list[Finger]) -> bool | None:
    fingers = [finger for finger in fingers if finger.length > 0] or fingers
    moved = [finger for finger in fingers if joint in finger.leaders]
    moved.sort(key=lambda finger: -finger.length)
    if not moved:
        return None
    for a, b in itertools.combinations(moved, 2):
        if a.leader == b.leader == joint and a.palm == b.palm and a.opposes(b):
            return a.closing(b) > 0
    finger, stroke = moved[0], moved[0].stroke(joint)
    others = [other for other in fingers if other not in moved and other.palm == finger.palm]
    if others := [other for other in others if other.joint.kind != "continuous"] or moved[1:]:
        ahead = (np.mean([other.middle for other in others], axis=0) - finger.middle) @ stroke
        if abs(ahead) > _CLEARLY_AHEAD * finger.length * np.linalg.norm(stroke):
            return bool(ahead > 0)
        if len(moved) == 1:
            return None
    palm = anatomy.points_of_body(finger.palm)
    if not len(palm):
        return None
    gaps = np.linalg.norm(palm - finger.path(joint)[:, None], axis=2).min(axis=1)
    near, far = sorted(gaps[[0, -1]])
    return bool(gaps[-1] == near) if near == gaps.min() and near < _CLEARLY_CLOSER * far else None
