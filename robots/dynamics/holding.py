"""Bounds on the efforts that hold a robot against gravity, wherever its joints are."""

from typing import NamedTuple

import numpy as np

from robots.dynamics.rigid_bodies import GRAVITY, Dynamics
from robots.model.configuration import LARGEST_VALUE
from robots.values import BoolArray, FloatArray, RecordArray

# A pose is free only with this fraction of each joint's effort to spare, or the arm could never leave it.
HOLDING_RESERVE = 0.005


class Carried(NamedTuple):
    """For each body and all that it carries."""

    weight: FloatArray
    # The most that holding it can ask of the body's own joint.
    greatest: FloatArray
    # For each other body, whether it is among them.
    below: BoolArray
    # For each of the robot's joints, how many units the body moves for one of it.
    drives: FloatArray


def carried_by(bodies: RecordArray, furthest: FloatArray) -> Carried:
    """`furthest` is each joint's greatest magnitude."""
    slides, gears = bodies["prismatic"] != 0, np.abs(bodies["multiplier"])
    travels = gears * np.minimum(furthest, LARGEST_VALUE)[bodies["source"]] + np.abs(bodies["offset"])
    offsets = np.linalg.norm(bodies["origin"][..., 3], axis=1) + slides * travels
    weight, moment = GRAVITY * bodies["mass"], GRAVITY * np.linalg.norm(bodies["first_moment"], axis=1)
    below = np.eye(len(bodies), dtype=np.bool_)
    for index, parent in reversed(list(enumerate(bodies["parent"].tolist()))):
        if parent:
            weight[parent - 1] += weight[index]
            moment[parent - 1] += moment[index] + weight[index] * offsets[index]
            below[parent - 1] |= below[index]
    drives = gears[:, None] * (bodies["source"][:, None] == np.arange(len(furthest)))
    return Carried(weight, np.where(slides, weight, moment), below, drives)


def greatest_holding(dynamics: Dynamics, ranges: FloatArray) -> FloatArray:
    """For each joint, a bound on its effort in any pose between the rows of `ranges`."""
    carried = carried_by(dynamics.bodies, np.abs(ranges).max(axis=0))
    return carried.greatest @ carried.drives


def can_hold(dynamics: Dynamics, efforts: FloatArray) -> bool:
    """Whether these are within the limits, less their reserve."""
    return bool((efforts < dynamics.limits * (1 - 2 * HOLDING_RESERVE)).all())
