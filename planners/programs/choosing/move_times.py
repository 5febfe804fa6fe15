"""The least time that the joints' limits allow for a move from rest to rest."""

import math

import numpy as np

from cspace.constraints.constraint import stated
from cspace.space import Space, validator_of
from robots._jit.compiler import inline, kernel
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray

# What stands for a speed, and for an acceleration, that has no limit.
_UNKNOWN_RATES = np.array([[1.0], [10.0]])
# The share of its greatest distance from a joint at which a tool usually is.
_USUAL_LEVER = 0.6
_FRACTIONS = np.array([0.2, 0.5, 0.8])[:, None, None]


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


def rates_within(space: Space, speed: float, max_tool_speed: float | None) -> FloatArray:
    """At a fraction of full speed, with each joint slowed to about what a cap on the tool leaves it."""
    rates = rates_of(space.robot) * [[speed], [speed**2]]
    if max_tool_speed:
        rates[0] = np.minimum(rates[0], max_tool_speed / np.maximum(_USUAL_LEVER * validator_of(space).levers, 1e-9))
    return rates


def least_times(robot: Robot, starts: FloatArray, ends: FloatArray, rates: FloatArray | None = None) -> FloatArray:
    """For configurations, or stacks of them that broadcast.

    The `rates` are by default the robot's. A stack of them goes with the last axis of the result.
    """
    rates = rates_of(robot)[None] if rates is None else rates
    travels = np.abs(joint_space_of(robot).difference(starts, ends) if robot.wraps.any() else ends - starts)
    times = np.empty(travels.shape[:-1])
    _fill_times(rates, np.ascontiguousarray(travels).reshape(-1, travels.shape[-1]), times.reshape(-1))
    return times


def breaks_constraint(space: Space, starts: FloatArray, ends: FloatArray) -> BoolArray:
    """Whether each straight move does at one of a few places, so that it may have to tip the tool right over."""
    broken = np.zeros(len(starts), np.bool_)
    for constraint in stated(validator_of(space).constraints):
        places = starts + _FRACTIONS * (ends - starts)
        broken |= (constraint.gaps(space.robot, np.concatenate(places)) < 0).reshape(places.shape[:2]).any(axis=0)
    return broken


@kernel
def _fill_times(rates: FloatArray, travels: FloatArray, times: FloatArray) -> None:
    for row in range(len(times)):
        times[row], own = 0.0, rates[row % len(rates)]
        for joint in range(travels.shape[1]):
            times[row] = max(times[row], joint_time(own, joint, travels[row, joint]))
