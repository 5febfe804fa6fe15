"""Keeping a servo within the joints' efforts: slowing it ahead of time, and checking each command of a stop."""

import math

from planners.servo.braking import first_still_tick, offset_along, speed_at, velocity_at
from planners.servo.qp import inner
from planners.servo.state import EffortTables, ServoState, greatest_ratio
from robots._jit.compiler import inline, separate
from robots._jit.lanes import WIDTH, store, wide
from robots.dynamics.newton_euler import EFFORTS, newton_euler
from robots.dynamics.rigid_bodies import GRAVITY
from robots.values import FloatArray

# Of the effort that gravity leaves, steering counts on this fraction, and lets speed alone take up this one.
_USABLE, _FOR_SPEED = 0.9, 0.5
# The arm comes to rest no nearer to a limit than this fraction of it, or it could hardly move back.
_RESERVE = 0.02
# The least shares of speed and of acceleration; and how far past the stop gravity is looked at, in radians.
_MIN_SPEED, _MIN_SHARE, _AHEAD = 1e-6, 0.002, 1e-3
# The lanes of `find_usable_limits`. The last two are where the arm would stop, and the others where it is.
_STILL, _MOVING, _FASTEST, _BRAKING, _CLOSING, _TURNING, _STOPPED, _STOPPING = range(8)


@inline
def _put_at_limit(state: ServoState, lane: int, order: int, direction: FloatArray, limits: FloatArray) -> None:
    """As a lane's velocity or acceleration, in seconds: the most in that direction that the limits allow."""
    ratio = greatest_ratio(state, direction, limits, -1)[0]
    rows = len(state.efforts.limits)
    for joint in range(len(direction) if ratio > 1e-9 else 0):
        state.efforts.states[order * rows + joint, lane] = direction[joint] / ratio * state.rate**order


@inline
def _effort(efforts: EffortTables, joint: int, lane: int) -> float:
    return efforts.states[EFFORTS * len(efforts.limits) + joint, lane]


@separate
def find_usable_limits(state: ServoState) -> None:
    """For the directions in which the arm moves, and was last asked to."""
    efforts, joints, rows = state.efforts, len(state.q), len(state.efforts.limits)
    onward = _AHEAD / (math.sqrt(inner(state.desired, state.desired)) + 1e-300)
    for joint in range(joints):
        store(efforts.states, joint, wide(state.q[joint]))
        store(efforts.states, rows + joint, wide(0.0))
        store(efforts.states, 2 * rows + joint, wide(0.0))
        for lane in (_STOPPED, _STOPPING):
            efforts.states[joint, lane] += offset_along(state.braking, state.braking.length, joint)
            efforts.states[joint, lane] += onward * state.desired[joint]
        efforts.states[rows + joint, _MOVING] = state.velocity[joint] * state.rate
    _put_at_limit(state, _FASTEST, 1, state.desired, state.max_velocity)
    _put_at_limit(state, _BRAKING, 2, state.velocity, state.max_acceleration)
    _put_at_limit(state, _CLOSING, 2, state.desired, state.max_acceleration)
    _put_at_limit(state, _TURNING, 2, state.acceleration, state.max_acceleration)
    _put_at_limit(state, _STOPPING, 2, state.velocity, state.max_acceleration)
    newton_euler(efforts.bodies, GRAVITY, efforts.scratch, efforts.states)
    speed_square = share = 1.0
    for joint in range(rows):
        still, stopped = _effort(efforts, joint, _STILL), _effort(efforts, joint, _STOPPED)
        efforts.resting_limits[joint] = max((1 - _RESERVE) * efforts.limits[joint], abs(still))
        spare = max(efforts.limits[joint] - max(abs(still), abs(stopped)), 0.0)
        needed = abs(_effort(efforts, joint, _FASTEST) - still) + 1e-12
        for_speed = max(spare - _RESERVE * efforts.limits[joint], 0.0) if abs(stopped) > abs(still) else spare
        if needed * speed_square > _FOR_SPEED * for_speed:
            speed_square, efforts.velocity_joint = _FOR_SPEED * for_speed / needed, joint
        spare = max(min(spare, efforts.limits[joint] - abs(_effort(efforts, joint, _MOVING))), 0.0)
        needed = abs(_effort(efforts, joint, _STOPPING) - stopped)
        for lane in (_BRAKING, _CLOSING, _TURNING):
            needed = max(needed, abs(_effort(efforts, joint, lane) - still))
        if needed * share > _USABLE * spare:
            share, efforts.acceleration_joint = _USABLE * spare / needed, joint
    efforts.velocity_share = max(math.sqrt(speed_square), _MIN_SPEED)
    efforts.acceleration_share = max(share, _MIN_SHARE)
    for joint in range(joints):
        state.usable_velocity[joint] = efforts.velocity_share * state.max_velocity[joint]
        state.usable_acceleration[joint] = efforts.acceleration_share * state.max_acceleration[joint]


@separate
def overloaded_joint(state: ServoState) -> int:
    """One that passes its limit at some command of the trial, by central differences, or at rest after it; or -1."""
    efforts, trial, joints, rows = state.efforts, state.trial, len(state.q), len(state.efforts.limits)
    states = efforts.states
    for first in range(0, first_still_tick(trial) + 2, WIDTH):
        for lane in range(WIDTH):
            tick = first + lane
            earlier, speed = speed_at(trial, tick - 1), speed_at(trial, tick)
            for joint in range(joints):
                before = velocity_at(trial, tick - 1, earlier, joint) if tick else state.velocity[joint]
                after = velocity_at(trial, tick, speed, joint)
                states[joint, lane] = states[joint, (lane - 1) % WIDTH] + before if tick else state.q[joint]
                states[rows + joint, lane] = (before + after) / 2 * state.rate
                states[2 * rows + joint, lane] = (after - before) * state.rate**2
        newton_euler(efforts.bodies, GRAVITY, efforts.scratch, states)
        for joint in range(rows):
            for lane in range(WIDTH):
                if not abs(_effort(efforts, joint, lane)) <= efforts.limits[joint]:
                    return joint
    for joint in range(rows):
        if abs(_effort(efforts, joint, WIDTH - 1)) > efforts.resting_limits[joint]:
            return joint
    return -1
