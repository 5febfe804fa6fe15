"""Whole turns of joints, which leave the robot in the same pose."""

import math

import numpy as np

from planners.errors import PlanningError
from planners.inverse_kinematics.sampling import copy_row
from robots._jit.compiler import inline, kernel
from robots.errors import Cause
from robots.model.configuration import LARGEST_VALUE
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray, IntArray

_MAX_TURNED = 1024
_MAX_ROWS = 2_000_000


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


def every_turn(robot: Robot, active: BoolArray, q: FloatArray) -> tuple[FloatArray, IntArray]:
    """The rows at all the whole turns of the active joints within their limits; and the row that each comes from.

    A joint that lacks a limit stays as it is.
    """
    joints = joint_space_of(robot)
    given = joints.limits, joints.periodic & active, q
    count = _write_turns(*given, q[:0], np.empty(0, np.int64))
    if count > _MAX_ROWS:
        spans = np.where(given[1] & (np.abs(joints.limits[:2]) < LARGEST_VALUE).all(axis=0), robot.upper, 0)
        name = robot.joint_names[spans.argmax()]
        raise PlanningError(
            f"the limits allow {count:.3g} solutions that differ by whole turns, and at most {_MAX_ROWS:,} are listed; "
            f"narrow those of joint {name!r}, or make it continuous",
            cause=Cause("input", joint=name, value=count, limit=_MAX_ROWS),
        )
    turned, sources = np.empty((int(count), q.shape[1])), np.empty(int(count), np.int64)
    _write_turns(*given, turned, sources)
    return turned, sources


@kernel
def _write_turns(limits: FloatArray, turning: BoolArray, q: FloatArray, turned: FloatArray, sources: IntArray) -> float:
    """Give the number of rows. They are written unless `turned` is empty."""
    total = 0.0
    for row in range(len(q)):
        first, count = int(total) if len(turned) else 0, 1.0
        if len(turned):
            copy_row(q[row], turned[first])
        for joint in range(q.shape[1]):
            lower, upper, value = limits[0, joint], limits[1, joint], q[row, joint]
            if not (turning[joint] and -LARGEST_VALUE < lower <= value <= upper < LARGEST_VALUE):
                continue
            least, most = math.ceil((lower - value) / math.tau), math.floor((upper - value) / math.tau)
            # The rows so far are copied once for each turn of this joint.
            for turn in range(most - least + 1 if len(turned) else 0):
                for other in range(first, first + int(count)):
                    copy_row(turned[other], turned[other + turn * int(count)])
                    turned[other + turn * int(count), joint] = min(max(value + math.tau * (least + turn), lower), upper)
            count *= most - least + 1
        if len(turned):
            sources[first : first + int(count)] = row
        total += count
    return total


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
