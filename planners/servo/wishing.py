"""From a target to the stride that would follow it, were nothing in the way.

The stride keeps pace with the target's own motion, and closes what is left as fast as lets it stop there. Goals for a
link go through its Jacobian, whose small singular values are damped (Chiaverini, Siciliano and Egeland, 1994).
"""

import math

from planners.inverse_kinematics.damped_least_squares import (
    DIRECTION,
    FULL,
    SolverState,
    column_of,
    linearise,
    open_state,
)
from planners.inverse_kinematics.sampling import copy_row
from planners.servo.projection import diagonalise, divide, inner
from planners.servo.state import (
    ACCELERATION,
    METRIC,
    NOTHING,
    OUT_OF_REACH,
    TWIST,
    VELOCITY,
    ServoState,
    greatest_ratio,
    hold_back,
)
from robots._jit.compiler import inline, internal, separate
from robots._jit.vectors import cross, minus, plus, scaled
from robots.values import FloatArray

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
        motion = _short_way(state, joint, target - state.previous[joint]) if state.streak > 1 else 0.0
        pace = _steady(motion, state.motion[joint])
        state.previous[joint], state.motion[joint], state.pace[joint] = target, motion, pace
        state.lag[joint] = _short_way(state, joint, target - state.q[joint]) - pace


@inline
def _placed(state: ServoState, link: SolverState, start: bool, strides: float) -> None:
    for joint in range(len(state.q)):
        link.q[joint] = (state.q[joint] if start else state.q[joint] + state.lag[joint]) + strides * state.stride[joint]
    linearise(link)


@inline
def _add_metric(state: ServoState, link: SolverState) -> None:
    for a in range(len(state.q)):
        for b in range(len(state.q) if link.active[a] else 0):
            state.projection.metric[a, b] += inner(link.jacobian[a], link.jacobian[b])


@inline
def _times_jacobian(link: SolverState, values: FloatArray, row: int) -> float:
    total = 0.0
    for joint in range(len(link.q)):
        total += link.jacobian[joint, row] * values[joint]
    return total


@internal
def _add_link_near_joints(state: ServoState, link: SolverState) -> float:
    """Add to `state.scratch` the pull of the link's true miss, less that of the joints'. Gives the miss's square."""
    link.mode = FULL
    _placed(state, link, False, 0.0)
    for row in range(3):
        copy_row(link.frame[row], link.target[row])
    _placed(state, link, True, 0.0)
    for row in range(6):
        miss = link.error[row] - _times_jacobian(link, state.lag, row)
        for joint in range(len(state.q)):
            state.scratch[joint] += link.jacobian[joint, row] * miss
    return inner(link.error, link.error)


@internal
def _add_link_goal(state: ServoState, link: SolverState, task: int) -> tuple[float, float]:
    """Add the pulls of its lag and its pace to `state.scratch` and `state.wish`, and give the squares of the two."""
    tasks = state.tasks
    target, previous, is_twist = tasks.targets[task], tasks.previous[task], tasks.kinds[task] == TWIST
    link.mode, turn = tasks.modes[task], (0.0, 0.0, 0.0)
    for column in range(3 if link.mode == FULL else int(link.mode == DIRECTION)):
        turn = plus(turn, scaled(cross(column_of(previous, column), column_of(target, column)), 1 / link.mode))
    shift = minus(column_of(target, 3), column_of(previous, 3))
    if is_twist:
        shift, turn = column_of(target, 0), column_of(target, 1)
    motion = shift + scaled(turn, link.angle_weight)
    for row in range(3):
        for column in range(4):
            link.target[row, column] = previous[row, column] = target[row, column]
    # The Jacobian is taken where the coming stride will about end; or for a twist, which has no end, in its middle.
    _placed(state, link, True, 0.5 if is_twist else 1.0)
    lag_square = pace_square = 0.0
    for row in range(6):
        pace, lag = motion[row], 0.0
        if not is_twist:
            own = motion[row] if state.streak > 1 else 0.0
            pace, tasks.motions[task, row] = _steady(own, tasks.motions[task, row]), own
            lag = link.error[row] + _times_jacobian(link, state.stride, row) - pace
        lag_square, pace_square = lag_square + lag * lag, pace_square + pace * pace
        for joint in range(len(state.q)):
            state.scratch[joint] += link.jacobian[joint, row] * lag
            state.wish[joint] += link.jacobian[joint, row] * pace
    return lag_square, pace_square


@inline
def _follow_links(state: ServoState) -> float:
    """Gives the fraction of the links' errors that the joints can close from here."""
    tasks, projection, lag_square, pace_square = state.tasks, state.projection, 0.0, 0.0
    projection.metric[:], state.scratch[:], state.wish[:] = 0.0, 0.0, 0.0
    for task in range(len(tasks.kinds)):
        link = open_state(tasks.states[task])
        if tasks.kinds[task] == METRIC:
            lag_square += _BLOCKED_DAMPING**2 * _add_link_near_joints(state, link)
        else:
            squares = _add_link_goal(state, link, task)
            lag_square, pace_square = lag_square + squares[0], pace_square + squares[1]
        _add_metric(state, link)
    diagonalise(projection)
    error = math.sqrt(lag_square) + math.sqrt(pace_square) * _LOOKAHEAD * state.rate
    floor = tasks.size * (_DAMPING * error + _MIN_FLOOR * tasks.size)
    state.floor = max(floor, _YIELDING_FLOOR * tasks.size**2)
    if tasks.kinds[0] == METRIC:
        # Held off its targets, the arm comes as near as it can to where they would put the tool.
        divide(projection, state.scratch, state.floor)
        weight = state.pressing * min(max(2 - 2 * math.sqrt(inner(state.lag, state.lag)) / _FAR, 0.0), 1.0)
        for joint in range(len(state.q)):
            state.lag[joint] += weight * state.scratch[joint]
        return 1.0
    lags, paces = state.candidate, projection.x
    copy_row(state.scratch, lags)
    copy_row(state.wish, paces)
    divide(projection, state.scratch, floor)
    divide(projection, state.wish, floor)
    square = lag_square + pace_square
    closable = (inner(lags, state.scratch) + inner(paces, state.wish)) / square if square else 1.0
    if error > _NOTICEABLE and closable < _STALLED:
        hold_back(state, OUT_OF_REACH, 0)
    for joint in range(len(state.q)):
        if not tasks.led[joint]:
            state.lag[joint], state.pace[joint] = state.scratch[joint], state.wish[joint]
    return closable


@separate
def make_wish(state: ServoState) -> None:
    """Fill in `pace`, `lag`, `wish`, and the projection's metric."""
    state.held_by = NOTHING
    _follow_joints(state)
    # An arm that is stretched towards a target out of reach would swing about if it closed on that at once.
    most = min(max(2 * _follow_links(state), _MIN_CLOSING), 1.0)
    groups, wish = state.tasks.groups, state.wish
    for group in range(state.tasks.group_count):
        ticks, slowest = greatest_ratio(state, state.lag, state.change, group)
        # A stride of n changes is followed by n - 1, n - 2 and so on, and so closes n (n + 1) / 2 of them.
        fraction = min(4 / (1 + math.sqrt(1 + 8 * ticks / _BRAKING)), most)
        if fraction < 1:
            hold_back(state, ACCELERATION, slowest)
        for joint in range(len(wish)):
            if groups[joint] == group:
                wish[joint] = (
                    state.pace[joint] + (state.gain if state.tasks.yields[joint] else 1.0) * fraction * state.lag[joint]
                )
        excess, fastest = greatest_ratio(state, wish, state.longest, group)
        if excess > 1:
            hold_back(state, VELOCITY, fastest)
            for joint in range(len(wish)):
                wish[joint] /= excess if groups[joint] == group else 1.0
