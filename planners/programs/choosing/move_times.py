"""The least time that the joints' limits allow for a move from rest to rest."""

import math

import numpy as np

from robots._jit.compiler import inline, kernel
from robots.model.robot import Robot, joint_space_of
from robots.values import FloatArray

# What stands for a speed, and for an acceleration, that has no limit.
_UNKNOWN_RATES = np.array([[1.0], [10.0]])


def rates_of(robot: Robot) -> FloatArray:
    """Rows of the limits on speed and on acceleration."""
    rates = joint_space_of(robot).limits[2:4]
    return np.where(rates < np.inf, rates, _UNKNOWN_RATES)


@inline
def joint_time(rates: FloatArray, joint: int, travel: float) -> float:
    speed, acceleration = rates[0, joint], rates[1, joint]
    if travel * acceleration < speed * speed:
        return 2 * math.sqrt(travel / acceleration)
    return travel / speed + speed / acceleration


def least_times(robot: Robot, starts: FloatArray, ends: FloatArray) -> FloatArray:
    """For configurations, or stacks of them that broadcast."""
    travels = np.abs(joint_space_of(robot).difference(starts, ends) if robot.wraps.any() else ends - starts)
    times = np.empty(travels.shape[:-1])
    _fill_times(rates_of(robot), np.ascontiguousarray(travels).reshape(-1, travels.shape[-1]), times.reshape(-1))
    return times


@kernel
def _fill_times(rates: FloatArray, travels: FloatArray, times: FloatArray) -> None:
    for row in range(len(times)):
        times[row] = 0.0
        for joint in range(travels.shape[1]):
            times[row] = max(times[row], joint_time(rates, joint, travels[row, joint]))
