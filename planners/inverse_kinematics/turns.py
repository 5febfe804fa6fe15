"""Whole turns of joints, which leave the robot in the same pose."""

import math

import numpy as np

from robots._jit.compiler import inline, kernel
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray

_MAX_TURNED = 1024


@inline
def nearest_turn(value: float, near: float, lower: float, upper: float) -> float:
    """The angle that is whole turns from `value`, within the limits, and nearest to `near`; NaN if there is none."""
    if abs(near - value) <= math.pi and lower <= value <= upper:
        return value
    least, most = np.ceil((lower - value) / math.tau), np.floor((upper - value) / math.tau)
    turned = value + math.tau * min(max(np.rint((near - value) / math.tau), least), most)
    return turned if lower <= turned <= upper else math.nan


@inline
def turn_row(limits: FloatArray, periodic: BoolArray, q: FloatArray, near: FloatArray) -> None:
    for joint in range(len(q)):
        if periodic[joint] and abs(near[joint] - q[joint]) > math.pi:
            turned = nearest_turn(q[joint], near[joint], limits[0, joint], limits[1, joint])
            q[joint] = q[joint] if math.isnan(turned) else turned


@kernel
def _turn_rows(limits: FloatArray, periodic: BoolArray, q: FloatArray, nears: FloatArray) -> None:
    for row in range(len(q)):
        turn_row(limits, periodic, q[row], nears[row])


def turned_towards(robot: Robot, q: FloatArray, near: FloatArray) -> FloatArray:
    """The rows, with each joint at the turn within its limits that is nearest to `near`: one row, or one for each."""
    joints, shape = joint_space_of(robot), (len(q), len(robot.lower))
    turned, nears = np.empty(shape), np.empty(shape)
    turned[:], nears[:] = q, near
    _turn_rows(joints.limits, joints.periodic, turned, nears)
    return turned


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
