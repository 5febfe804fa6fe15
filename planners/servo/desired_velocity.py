"""From a target to the velocity that would follow it, were nothing in the way.

That velocity keeps pace with the target's own motion, and closes what is left as fast as lets it stop there. Goals for
a link go through its Jacobian, whose small singular values are damped (Chiaverini, Siciliano and Egeland, 1994).
"""

import math

from planners.goals.pose_goal import ANYWHERE
from planners.inverse_kinematics.damped_least_squares import DIRECTION, FULL, SolverState, column_of, open_state
from planners.inverse_kinematics.sampling import copy_row
from planners.servo.links import (
    add_pull,
    commanded,
    find_metric,
    keep_to_directions,
    link_velocity,
    place,
    set_direction,
)
from planners.servo.qp import divide, inner
from planners.servo.state import (
    ACCELERATION,
    JERK,
    METRIC,
    NOTHING,
    OUT_OF_REACH,
    ROUNDING,
    TWIST,
    VELOCITY,
    ServoState,
    delay_of,
    greatest_ratio,
    hold_back,
)
from robots._jit.compiler import inline, internal, separate
from robots._jit.vectors import cross, minus, plus, scaled

# The fraction of the joints' accelerations that closing on a target counts on.
_BRAKING = 0.85
# Eigenvalues are raised to this times the arm's size and its error. So many seconds of pace count as error.
_DAMPING, _LOOKAHEAD = 0.25, 0.1
# The least eigenvalues, over the square of the arm's size: for following, and for giving way.
_MIN_FLOOR, _YIELDING_FLOOR = 1e-5, 2e-3
# A link that can close less than this fraction of an error of so many metres has a target out of reach.
_STALLED, _NOTICEABLE = 0.05, 1e-3
# The least fraction of such an error that is asked for in a tick.
_MIN_CLOSING = 0.1
# Joints' targets can be reached but for what is in the way, so their errors need only this much of the damping.
_BLOCKED_DAMPING = 0.4
# Beyond this distance from the joints' targets, in radians, where they would put a link says nothing useful.
_FAR = 2.5
# Closing a distance d counts on being late by this times the cube root of d over the jerk, and at most by this times
# the joints' delay. With less, the arm overshoots.
_LATE, _MOST_LATE = 1.5, 2.0
# Below this eigenvalue, over the square of the arm's size, joints move no link. They are asked to go so many radians
# at a time, and as if the named ones had at least this share in that motion.
_NULL, _NULL_STEP, _MIN_NULL_SHARE = 1e-7, 0.03, 0.1


@inline
def _steady(new: float, old: float) -> float:
    """A target's motion in a tick, from its last two. One jump, or noise, gives none."""
    return 0.0 if new * old <= 0 else new if abs(new) < abs(old) else old


@inline
def _short_way(state: ServoState, joint: int, change: float) -> float:
    return (change + math.pi) % math.tau - math.pi if state.wraps[joint] else change


@inline
def _follow_joints(state: ServoState) -> None:
    for joint in range(len(state.q)):
        target = min(max(state.target[joint], state.lower[joint]), state.upper[joint])
        target = state.q[joint] if state.gripping[joint] or state.holding[joint] else target
        motion = _short_way(state, joint, target - state.previous[joint]) if state.streak > 1 else 0.0
        pace = _steady(motion, state.motion[joint])
        state.previous[joint], state.motion[joint], state.pace[joint] = target, motion, pace
        state.lag[joint] = _short_way(state, joint, target - state.q[joint]) - pace


@internal
def _add_link_near_joints(state: ServoState, link: SolverState) -> float:
    """Add to `state.scratch` the pull of the link's true miss, less that of the joints'. Gives the miss's square."""
    link.mode = FULL
    place(state, link, state.lag, 1.0)
    for row in range(3):
        copy_row(link.frame[row], link.target[row])
    place(state, link, state.lag, 0.0)
    linear = link_velocity(link, state.lag)
    for row in range(6):
        for joint in range(len(state.q)):
            state.scratch[joint] += link.jacobian[joint, row] * (link.error[row] - linear[row])
    return inner(link.error, link.error)


@internal
def _add_link_goal(state: ServoState, link: SolverState, task: int) -> tuple[float, float]:
    """Add the pulls of its lag and its pace to `state.scratch` and `state.desired`, and give the squares of the two."""
    tasks = state.tasks
    target, previous = tasks.targets[task], tasks.previous[task]
    link.mode, turn = tasks.modes[task], (0.0, 0.0, 0.0)
    link.position_weight = 1.0 if tasks.tolerances[task, 0] < ANYWHERE else 0.0
    for column in range(3 if link.mode == FULL else int(link.mode == DIRECTION)):
        turn = plus(turn, scaled(cross(column_of(previous, column), column_of(target, column)), 1 / link.mode))
    motion = minus(column_of(target, 3), column_of(previous, 3)) + scaled(turn, link.angle_weight)
    for row in range(3):
        for column in range(4):
            link.target[row, column] = previous[row, column] = target[row, column]
    # The Jacobian is taken where the coming step will about end.
    place(state, link, state.velocity, 1.0)
    coming, lag_square, pace_square = link_velocity(link, state.velocity), 0.0, 0.0
    for row in range(6):
        own = motion[row] if state.streak > 1 else 0.0
        pace, tasks.motions[task, row] = _steady(own, tasks.motions[task, row]), own
        lag = link.error[row] + coming[row] - pace
        lag_square, pace_square = lag_square + lag * lag, pace_square + pace * pace
        for joint in range(len(state.q)):
            state.scratch[joint] += link.jacobian[joint, row] * lag
            state.desired[joint] += link.jacobian[joint, row] * pace
    return lag_square, pace_square


@internal
def _add_twist(state: ServoState, link: SolverState, task: int) -> float:
    """Add the pulls of its pace, and of the acceleration that keeps the link's velocity. Gives the pace's square."""
    tasks = state.tasks
    link.mode, twist = tasks.modes[task], tasks.motions[task]
    for row in range(3):
        twist[row], twist[3 + row] = tasks.targets[task, row, 0], tasks.targets[task, row, 1] * link.angle_weight
    set_direction(tasks.directions[task], commanded(state, task), 0)
    # A twist has no end, so its Jacobians are taken in the middles of the last step and the coming one.
    place(state, link, state.velocity, -0.5)
    last = link_velocity(link, state.velocity)
    place(state, link, state.velocity, 0.5)
    coming = link_velocity(link, state.velocity)
    add_pull(link, tasks.directions[task], minus(last[:3], coming[:3]) + minus(last[3:], coming[3:]), state.feedforward)
    for joint in range(len(state.q)):
        state.desired[joint] += inner(link.jacobian[joint], twist)
    return inner(twist, twist)


@internal
def _add_named_joints(state: ServoState) -> None:
    """Add to the links' lag, in `state.scratch`, a move that brings the named joints nearer and moves no link."""
    qp, move, share = state.qp, state.candidate, 0.0
    move[:] = 0.0
    for axis in range(len(move)):
        if qp.metric[axis, axis] < _NULL * state.tasks.size**2:
            pull = 0.0
            for joint in range(len(move)):
                if state.named[joint]:
                    miss = state.lag[joint] + state.pace[joint] - state.scratch[joint] - state.desired[joint]
                    pull, share = pull + qp.axes[joint, axis] * miss, share + qp.axes[joint, axis] ** 2
            for joint in range(len(move)):
                move[joint] += qp.axes[joint, axis] * pull
    divisor = max(share, _MIN_NULL_SHARE, math.sqrt(inner(move, move)) / _NULL_STEP)
    for joint in range(len(move)):
        state.scratch[joint] += move[joint] / divisor


@inline
def _follow_links(state: ServoState) -> float:
    """Gives the fraction of the links' errors that the joints can close from here."""
    tasks, qp, lag_square, pace_square = state.tasks, state.qp, 0.0, 0.0
    state.scratch[:], state.desired[:], state.feedforward[:] = 0.0, 0.0, 0.0
    for task in range(len(tasks.kinds)):
        link = open_state(tasks.states[task])
        if tasks.kinds[task] == METRIC:
            lag_square += _BLOCKED_DAMPING**2 * _add_link_near_joints(state, link)
        elif tasks.kinds[task] == TWIST:
            pace_square += _add_twist(state, link, task)
        else:
            squares = _add_link_goal(state, link, task)
            lag_square, pace_square = lag_square + squares[0], pace_square + squares[1]
    find_metric(state, False)
    error = math.sqrt(lag_square) + math.sqrt(pace_square) * _LOOKAHEAD * state.rate
    floor = tasks.size * (_DAMPING * error + _MIN_FLOOR * tasks.size)
    state.floor = max(floor, _YIELDING_FLOOR * tasks.size**2)
    if tasks.kinds[0] == METRIC:
        # Held off its targets, the arm comes as near as it can to where they would put the tool.
        divide(qp, state.scratch, state.floor)
        weight = state.pressing * min(max(2 - 2 * math.sqrt(inner(state.lag, state.lag)) / _FAR, 0.0), 1.0)
        for joint in range(len(state.q)):
            state.lag[joint] += weight * state.scratch[joint]
        return 1.0
    lags, paces = state.candidate, qp.x
    copy_row(state.scratch, lags)
    copy_row(state.desired, paces)
    divide(qp, state.scratch, floor)
    divide(qp, state.desired, floor)
    square = lag_square + pace_square
    closable = (inner(lags, state.scratch) + inner(paces, state.desired)) / square if square else 1.0
    if lag_square and error > _NOTICEABLE and closable < _STALLED:
        hold_back(state, OUT_OF_REACH, 0)
    if tasks.has_twist:
        divide(qp, state.feedforward, _YIELDING_FLOOR * tasks.size**2)
    if state.named.any():
        _add_named_joints(state)
    for joint in range(len(state.q)):
        if not tasks.led[joint]:
            state.lag[joint], state.pace[joint] = state.scratch[joint], state.desired[joint]
    return closable


@inline
def _can_meet_target(state: ServoState, group: int) -> bool:
    """Whether a group that has met its target so far can do so again, within its limits."""
    can = True
    for joint in range(len(state.q)):
        if state.tasks.groups[joint] == group:
            exact, velocity, jerk = state.pace[joint] + state.lag[joint], state.velocity[joint], state.max_jerk[joint]
            missed = (state.last_exact[joint] if state.streak > 1 else 0.0) - velocity
            can &= abs(missed) <= 0.2 * jerk and abs(exact - velocity - state.acceleration[joint]) <= jerk * ROUNDING
            can &= abs(exact - velocity) <= state.usable_acceleration[joint] * ROUNDING
            state.last_exact[joint] = exact
    return can


@inline
def _follow_trend(state: ServoState, group: int) -> None:
    """A limit on jerk makes the arm late, unless it accelerates with its target."""
    for joint in range(len(state.q)):
        if state.tasks.groups[joint] == group:
            pace = state.pace[joint]
            own = pace - state.last_pace[joint] if state.streak > 1 else 0.0
            trend = _steady(own, state.last_trend[joint])
            state.last_pace[joint], state.last_trend[joint], state.feedforward[joint] = pace, own, trend
            # The pace of a target that gains speed is a tick old.
            if trend * pace > 0:
                state.pace[joint], state.lag[joint] = pace + trend, state.lag[joint] - trend


@inline
def _closing(state: ServoState, group: int, delay: float) -> tuple[float, int, int]:
    """The fraction of its lag that a group may close in a tick, the limit that sets it, and whose that is."""
    ticks, slowest = greatest_ratio(state, state.lag, state.usable_acceleration, group)
    late, limit = 0.0, ACCELERATION
    if delay:
        cube, jerkiest = greatest_ratio(state, state.lag, state.max_jerk, group)
        late = min(max(_LATE * cube ** (1 / 3) - 0.5, 0.0), _MOST_LATE * delay)
        if late**2 > ticks:
            limit, slowest = JERK, jerkiest
    # A velocity of n accelerations is followed by n - 1, n - 2 and so on, and so closes n (n + 1) / 2 + n late of them.
    return 4 / (1 + 2 * late + math.sqrt((1 + 2 * late) ** 2 + 8 * ticks / _BRAKING)), limit, slowest


@separate
def find_desired(state: ServoState) -> None:
    """Fill in `pace`, `lag`, `desired`, `feedforward`, and the QP's metric."""
    state.held_by = NOTHING
    _follow_joints(state)
    # An arm that is stretched towards a target out of reach would swing about if it closed on that at once.
    most = min(max(2 * _follow_links(state), _MIN_CLOSING), 1.0)
    tasks, desired = state.tasks, state.desired
    for group in range(tasks.group_count):
        delay, is_exact = delay_of(state, group), False
        if delay and not tasks.has_twist:
            is_exact = _can_meet_target(state, group) and most == 1 and state.gain == 1
            _follow_trend(state, group)
        fraction, limit, slowest = _closing(state, group, delay)
        if fraction < most and not is_exact:
            hold_back(state, limit, slowest)
        fraction = 1.0 if is_exact else min(fraction, most)
        for joint in range(len(desired)):
            if tasks.groups[joint] == group:
                gain = state.gain if tasks.yields[joint] else 1.0
                desired[joint] = state.pace[joint] + gain * fraction * state.lag[joint]
                if is_exact:
                    state.feedforward[joint] = desired[joint] - state.velocity[joint]
        excess, fastest = greatest_ratio(state, desired, state.usable_velocity, group)
        if excess > 1:
            hold_back(state, VELOCITY, fastest)
            for joint in range(len(desired)):
                if tasks.groups[joint] == group:
                    desired[joint] /= excess
                    state.feedforward[joint] = state.feedforward[joint] if tasks.has_twist else 0.0
    if tasks.has_twist:
        keep_to_directions(state, desired)
