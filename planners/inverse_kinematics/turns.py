"""Whole turns of joints, which leave the robot in the same pose."""

import math

import numpy as np

from robots.model.robot import Robot, joint_space_of
from robots.values import FloatArray

_MAX_TURNED = 1024


def turned_towards(robot: Robot, q: FloatArray, near: FloatArray) -> FloatArray:
    """With each joint at the turn within its limits that is nearest to `near`."""
    wanted = near - q
    is_far = joint_space_of(robot).periodic & (np.abs(wanted) > math.pi)
    if not is_far.any():
        return q
    turned = q + turns_to_fit(robot, q, q, wanted)
    return np.where(is_far & (robot.lower <= turned) & (turned <= robot.upper), turned, q)


def turns_to_fit(robot: Robot, lowest: FloatArray, highest: FloatArray, wanted: FloatArray) -> FloatArray:
    """The whole turns, in radians, nearest to `wanted` that bring each range within the limits; NaN if none does."""
    least, most = np.ceil((robot.lower - lowest) / math.tau), np.floor((robot.upper - highest) / math.tau)
    return math.tau * np.where(least <= most, np.minimum(np.maximum(np.rint(wanted / math.tau), least), most), np.nan)


def other_turns(robot: Robot, rows: FloatArray, joint: int) -> FloatArray:
    """The rows again, with each other whole turn of a joint that is within its limits; the nearest first."""
    most = int(min((robot.upper[joint] - robot.lower[joint]) / math.tau, _MAX_TURNED))
    turns = np.outer(np.arange(1, most + 1), (1, -1)).ravel()
    turned = np.tile(rows, (len(turns), 1))
    turned[:, joint] += math.tau * turns.repeat(len(rows))
    return turned[(robot.lower[joint] <= turned[:, joint]) & (turned[:, joint] <= robot.upper[joint])][:_MAX_TURNED]
