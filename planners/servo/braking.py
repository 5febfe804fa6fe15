"""The stop that follows a step, within the limits on acceleration and jerk.

First the step's acceleration is eased off, in equal parts. The velocity is then scaled down to zero, so the rest is one
straight line. That braking is at a constant rate, smoothed by a moving average. Where the limits on jerk let the joints
brake at once, nothing is eased or smoothed, and the step lies on the line too.
"""

import math

from planners.inverse_kinematics.sampling import copy_row
from planners.servo.state import NOTHING, POSITION, VELOCITY, Braking, ServoState, greatest_ratio
from robots._jit.compiler import inline, internal

_ROUNDING = 1e-12


@inline
def _shape_line(state: ServoState, braking: Braking, gentleness: float) -> None:
    ticks = max(gentleness * greatest_ratio(state, braking.coasting, state.usable_acceleration, -1)[0], 1.0)
    # The greatest jerk is the velocity over the product of the ticks and the ramp.
    product = greatest_ratio(state, braking.coasting, state.max_jerk, -1)[0]
    braking.ramp = max(math.ceil(min(product / ticks, math.sqrt(product))), 1)
    braking.ticks = max(ticks, product / braking.ramp)


@internal
def plan_braking(state: ServoState, gentleness: float) -> None:
    """Make the trial from the candidate. It takes `gentleness` times as long to brake as it must."""
    trial, can_brake_at_once = state.trial, True
    for joint in range(len(state.q)):
        trial.velocity[joint] = trial.coasting[joint] = state.candidate[joint]
        trial.acceleration[joint] = state.candidate[joint] - state.velocity[joint]
    trial.easing = trial.tick = 0
    _shape_line(state, trial, gentleness)
    for joint in range(len(state.q)):
        jerk = trial.acceleration[joint] + trial.velocity[joint] / (trial.ticks * trial.ramp)
        can_brake_at_once &= abs(jerk) <= state.max_jerk[joint]
    if not can_brake_at_once:
        trial.easing = max(math.ceil(greatest_ratio(state, trial.acceleration, state.max_jerk, -1)[0] - 1e-9), 1)
        for joint in range(len(state.q)):
            trial.coasting[joint] += trial.acceleration[joint] * (trial.easing - 1) / 2
        _shape_line(state, trial, gentleness)
    later = math.floor(trial.ticks)
    trial.length = trial.easing + 1 + later - later * (later + 1) / (2 * trial.ticks) + (trial.ramp - 1) / 2


@inline
def _summed_loss(ticks: float, count: int) -> float:
    """The sum over `count` ticks of the fraction of the speed that braking at a constant rate has taken away."""
    falling = min(max(count, 0), math.floor(ticks))
    return falling * (falling + 1) / (2 * ticks) + max(count - falling, 0)


@inline
def first_still_tick(braking: Braking) -> int:
    return braking.easing + math.ceil(braking.ticks) + braking.ramp - 1


@inline
def speed_at(braking: Braking, tick: int) -> float:
    """The fraction of the coasting velocity that is left."""
    if tick >= first_still_tick(braking):
        return 0.0
    count = tick - braking.easing
    return 1 - (_summed_loss(braking.ticks, count) - _summed_loss(braking.ticks, count - braking.ramp)) / braking.ramp


@inline
def velocity_at(braking: Braking, tick: int, speed: float, joint: int) -> float:
    """`speed` is `speed_at` that tick."""
    if tick < braking.easing:
        return braking.velocity[joint] + braking.acceleration[joint] * (tick - tick * (tick + 1) / (2 * braking.easing))
    return speed * braking.coasting[joint]


@inline
def corners_left(braking: Braking) -> int:
    """The number of steps that come before the straight line."""
    return max(braking.easing - 1 - braking.tick, 0)


@inline
def offset_along(braking: Braking, length: float, joint: int) -> float:
    """How far a joint goes in so much of the way that is left. Past the stop, the line goes on."""
    offset, corners = 0.0, corners_left(braking)
    for step in range(corners):
        offset += min(max(length - step, 0.0), 1.0) * velocity_at(braking, braking.tick + step, 1.0, joint)
    return offset + max(length - corners, 0.0) * braking.coasting[joint]


@internal
def trial_room(state: ServoState) -> tuple[float, int, int]:
    """The length of the trial's way that the limits on position and speed allow, which limit ends it, and whose."""
    trial, room, limit, which = state.trial, math.inf, NOTHING, 0
    for joint in range(len(state.q)):
        q, coasting = state.q[joint], trial.coasting[joint]
        lower, upper = state.lower[joint] - _ROUNDING, state.upper[joint] + _ROUNDING
        if not max(abs(coasting), abs(trial.velocity[joint])) <= state.max_velocity[joint] * (1 + _ROUNDING):
            return 0.0, VELOCITY, joint
        for tick in range(corners_left(trial)):
            q += velocity_at(trial, tick, 1.0, joint)
            if not lower <= q <= upper:
                return 0.0, POSITION, joint
        own = corners_left(trial) + ((upper if coasting > 0 else lower) - q) / coasting if coasting else math.inf
        if own < room:
            room, limit, which = own, POSITION, joint
    return room, limit, which


@internal
def advance(state: ServoState) -> None:
    """Take the next step of the proven stop."""
    braking = state.braking
    speed = speed_at(braking, braking.tick)
    for joint in range(len(state.q)):
        velocity = velocity_at(braking, braking.tick, speed, joint)
        state.acceleration[joint], state.velocity[joint] = velocity - state.velocity[joint], velocity
        state.q[joint] = min(max(state.q[joint] + velocity, state.lower[joint]), state.upper[joint])
    braking.tick, braking.length = braking.tick + 1, max(braking.length - speed, 0.0) if speed else 0.0


@inline
def accept_trial(state: ServoState) -> None:
    braking, trial = state.braking, state.trial
    copy_row(trial.velocity, braking.velocity)
    copy_row(trial.acceleration, braking.acceleration)
    copy_row(trial.coasting, braking.coasting)
    braking.easing, braking.ticks, braking.ramp = trial.easing, trial.ticks, trial.ramp
    braking.tick, braking.length = 0, trial.length
