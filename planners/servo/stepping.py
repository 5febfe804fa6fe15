"""From the stride that is wished for to one that is proven.

Each tick keeps one promise: the straight line that holds the stride, and all the braking after it, has been swept. If
no new stride passes, the arm brakes along the last one's line. Steering only proposes strides. It keeps the point at
which the arm would stop a little clear of all that is near, and so makes the arm slide.
"""

import math

from cspace.collision.kernel_api import (
    CONE_ENTITY,
    MIN_SWEEP_GAP,
    CollisionModel,
    Workspace,
    add_contact_rows,
    find_suspects,
    open_model,
    open_workspace,
    sweep,
)
from planners.inverse_kinematics.sampling import copy_row
from planners.servo.projection import inner, project
from planners.servo.state import (
    ACCELERATION,
    CONTACT,
    NOTHING,
    POSITION,
    ServoState,
    greatest_ratio,
    hold_back,
    open_servo,
)
from planners.servo.wishing import make_wish
from robots._jit.bundle import Address
from robots._jit.compiler import inline, internal, kernel
from robots._jit.lanes import WIDTH, lane_numbers, store, wide
from robots.values import FloatArray

# Steering counts on this fraction of the accelerations, and begins so many ticks early.
_BRAKING, _EARLY = 0.8, 2.0
# Metres beyond the margin to keep: at rest; for each metre of the way to stop, which sags in between; and at most.
_STANDOFF, _STANDOFF_PER_METRE, _MAX_STANDOFF = 5e-4, 0.005, 0.005
# A pair that has a relief began this far from it. A cone keeps this many radians for each metre.
RELIEF_STANDOFF, _CONE_STANDOFF = 1.5e-4, 4.0
# A pair that is too near is asked to part by at most this fraction of what the joints could do from rest.
_PUSH = 0.1
# A check is measured if the candidate comes within twice the standoff and this many metres more.
_SUSPECT = 0.002
# A line that comes nearer than this to a margin is steered again.
_SAG = 2.5e-4
_SOFT, _HARD = 1e-5, 1e-11
# If the steered stride fails, these fractions of the way to it from braking are tried.
_RETREATS = (0.5, 0.2, 0.05)
# `pressing` rises and falls over this many seconds.
_PRESSING_SECONDS = 0.3
# Each time that sliding would reverse the arm, `gain` falls by this factor, down to a least value. It grows back by so
# many factors of e a second: while sliding, and while free.
_CALMING, _MIN_GAIN, _RECOVERY, _RELEASE = 0.8, 0.01, 0.5, 30.0
_ROUNDING = 1e-12


@inline
def strides_to_stop(ticks: float) -> float:
    """How many times its own length a stride and its braking cover, if that takes `ticks` at the joints' limits."""
    later = math.floor(ticks)
    return 1 + later - later * (later + 1) / (2 * ticks) if later else 1.0


@inline
def _stopping(state: ServoState, stride: FloatArray) -> float:
    return strides_to_stop(greatest_ratio(state, stride, state.change, -1)[0])


@inline
def _braked(state: ServoState) -> float:
    """The fraction of the last stride that is left after a tick of braking."""
    ticks = greatest_ratio(state, state.stride, state.change, -1)[0]
    return 1 - 1 / ticks if ticks > 1 else 0.0


@inline
def _room(state: ServoState, stride: FloatArray) -> float:
    """How many of these strides the limits on position leave room for."""
    room = math.inf
    for joint in range(len(stride)):
        if stride[joint]:
            limit = state.upper[joint] + _ROUNDING if stride[joint] > 0 else state.lower[joint] - _ROUNDING
            room = min(room, (limit - state.q[joint]) / stride[joint])
    return room


@internal
def _is_free(
    model: CollisionModel, workspace: Workspace, state: ServoState, strides: float, room: float, is_rough: bool
) -> bool:
    """Whether so many of the candidate's strides are, by about `room`. If it `is_rough`, hulls count as solid.

    NaN passes every check, so it must not get that far.
    """
    size = 0.0
    for joint in range(len(state.q)):
        step = state.candidate[joint] * strides
        workspace.curve[0, joint], workspace.curve[1, joint] = state.q[joint], step
        workspace.velocity_bounds[joint], size = abs(step), size + abs(step)
    workspace.knots[1], workspace.blocked_at = 1.0, 1.0
    return size == 0 or (size < math.inf and sweep(model, workspace, 1, 1, MIN_SWEEP_GAP + room, is_rough))


@inline
def _can_stop(model: CollisionModel, workspace: Workspace, state: ServoState, room: float) -> bool:
    strides, workspace.blocked_at = _stopping(state, state.candidate), 1.0
    return strides <= _room(state, state.candidate) and _is_free(model, workspace, state, strides, room, False)


@inline
def _take(state: ServoState) -> None:
    for joint in range(len(state.q)):
        state.stride[joint] = state.candidate[joint]
        state.q[joint] = min(max(state.q[joint] + state.stride[joint], state.lower[joint]), state.upper[joint])


@inline
def _brake(state: ServoState) -> None:
    left = _braked(state)
    for joint in range(len(state.q)):
        state.candidate[joint] = left * state.stride[joint]
    _take(state)


@inline
def _horizon(state: ServoState) -> float:
    return _EARLY + (greatest_ratio(state, state.stride, state.change, -1)[0] + 1) / (2 * _BRAKING)


@inline
def _set_box(state: ServoState, horizon: float, is_next: bool) -> None:
    """The first rows: for speed and position, and if the stride `is_next`, for its change as well."""
    projection, groups = state.projection, state.tasks.groups
    for joint in range(len(state.q)):
        low = max((state.lower[joint] - state.q[joint]) / horizon, -state.longest[joint])
        high = min((state.upper[joint] - state.q[joint]) / horizon, state.longest[joint])
        # An arm that is at its target stays there, and a gripper never moves to let the arm pass.
        if not (state.tasks.yields[joint] and greatest_ratio(state, state.wish, state.change, groups[joint])[0] > 1e-6):
            low, high = max(low, min(state.wish[joint], 0.0)), min(high, max(state.wish[joint], 0.0))
        if is_next:
            least, most = state.stride[joint] - state.change[joint], state.stride[joint] + state.change[joint]
            low, high = min(max(low, least), most), max(min(high, most), least)
        for row, sign, bound in ((2 * joint, 1.0, low), (2 * joint + 1, -1.0, -high)):
            projection.rows[row, joint], projection.bounds[row], projection.softness[row] = sign, bound, _HARD


@inline
def _into_box(state: ServoState) -> None:
    x, bounds = state.projection.x, state.projection.bounds
    for joint in range(len(x)):
        # Written so that NaN gives a bound.
        x[joint] = min(x[joint], -bounds[2 * joint + 1]) if x[joint] > bounds[2 * joint] else bounds[2 * joint]


@internal
def _steer(state: ServoState, horizon: float) -> None:
    """Make a candidate: find the nearest stride to the wish that meets the rows, and change towards it."""
    projection, groups, joints = state.projection, state.tasks.groups, len(state.q)
    x = projection.x
    copy_row(state.wish, x)
    _set_box(state, horizon, False)
    project(projection, state.floor)
    most = 0.0
    for row in range(projection.count):
        if row >= 2 * joints and projection.multipliers[row] > most:
            most, state.held_row = projection.multipliers[row], row - 2 * joints
            hold_back(state, CONTACT, 0)
        elif row < 2 * joints and projection.multipliers[row] > 1e-9:
            joint = row // 2
            room = state.upper[joint] - state.q[joint] if row % 2 else state.q[joint] - state.lower[joint]
            hold_back(
                state, POSITION if room < horizon * abs(projection.bounds[row]) * 1.001 + 1e-9 else NOTHING, joint
            )
    if state.held_by == CONTACT and inner(x, state.stride) < 0:
        state.gain = max(state.gain * _CALMING, _MIN_GAIN)
    for joint in range(joints):
        state.scratch[joint] = x[joint] - state.stride[joint]
    for group in range(state.tasks.group_count):
        ticks, slowest = greatest_ratio(state, state.scratch, state.change, group)
        if ticks > 1:
            hold_back(state, ACCELERATION, slowest)
            for joint in range(joints):
                x[joint] = state.stride[joint] + state.scratch[joint] / ticks if groups[joint] == group else x[joint]
    _set_box(state, horizon, True)
    project(projection, state.floor)
    _into_box(state)
    copy_row(x, state.candidate)


@internal
def _add_rows(
    model: CollisionModel, workspace: Workspace, state: ServoState, fraction: float, horizon: float, standoff: float
) -> None:
    """For what the candidate would come near. It is measured this fraction of the way along the last, free line."""
    projection, contacts, joints = state.projection, state.contacts, len(state.q)
    ahead, first = fraction * (_stopping(state, state.stride) - 1), contacts.count
    along = (lane_numbers() + 1.0) * (min(horizon, _room(state, state.candidate)) / WIDTH)
    for joint in range(joints):
        store(workspace.q, joint, along * state.candidate[joint] + state.q[joint])
    find_suspects(model, workspace, contacts, 2 * standoff + _SUSPECT)
    for joint in range(joints):
        store(workspace.q, joint, wide(state.q[joint] + ahead * state.stride[joint]))
        travel = abs(fraction * horizon - ahead) * abs(state.stride[joint]) + fraction * horizon * state.change[joint]
        workspace.velocity_bounds[joint] = travel
    add_contact_rows(model, workspace, contacts, 2 * standoff)
    for index in range(first, contacts.count):
        contact, gradient, row = contacts.rows[index], contacts.gradients[index], 2 * joints + index
        wanted = standoff * _CONE_STANDOFF if contact.entity == CONE_ENTITY else standoff
        wanted += RELIEF_STANDOFF - _STANDOFF if contact.is_relieved else 0.0
        push = 0.0
        for joint in range(joints):
            projection.rows[row, joint] = gradient[joint] * fraction * horizon
            push += _PUSH * abs(gradient[joint]) * state.change[joint] * fraction * horizon
        projection.bounds[row] = min(wanted - contact.gap, push) + ahead * inner(gradient, state.stride)
        projection.softness[row] = _SOFT
    projection.count = 2 * joints + contacts.count


@inline
def _find_stride(model: CollisionModel, workspace: Workspace, state: ServoState, was_sliding: bool) -> bool:
    """Gives whether the candidate that it ends with is proven."""
    horizon, way = _horizon(state), 0.0
    for joint in range(len(state.q)):
        way += horizon * state.levers[joint] * abs(state.stride[joint])
    standoff = min(_STANDOFF + _STANDOFF_PER_METRE * way, _MAX_STANDOFF)
    _steer(state, horizon)
    strides, room = _stopping(state, state.candidate), _room(state, state.candidate)
    # An arm that was sliding a tick ago most likely still is.
    if (
        not was_sliding
        and strides <= room
        and _is_free(model, workspace, state, max(min(horizon, room), strides), 1.5 * standoff, True)
    ):
        return True
    _add_rows(model, workspace, state, state.proven, horizon, standoff)
    _steer(state, horizon)
    if _can_stop(model, workspace, state, _SAG):
        return True
    # The line's end is clear, so it sags or cuts a corner on the way.
    _add_rows(model, workspace, state, max(workspace.blocked_at, 0.05) * state.proven, horizon, standoff)
    _steer(state, horizon)
    if _can_stop(model, workspace, state, 0.0):
        return True
    if state.held_by != CONTACT and _stopping(state, state.candidate) > _room(state, state.candidate):
        hold_back(state, POSITION, 0)
    else:
        hold_back(state, CONTACT, 0)
    left = _braked(state)
    for retreat in _RETREATS:
        for joint in range(len(state.q)):
            state.candidate[joint] = retreat * state.projection.x[joint] + (1 - retreat) * left * state.stride[joint]
        if _can_stop(model, workspace, state, 0.0):
            return True
    return False


@inline
def _begin(state: ServoState) -> None:
    make_wish(state)
    state.contacts.count, state.projection.count, state.held_row = 0, 2 * len(state.q), -1


@kernel
def step(model_at: Address, workspace_at: Address, state_at: Address) -> None:
    state = open_servo(state_at)
    was_sliding = state.held_by == CONTACT
    _begin(state)
    if _find_stride(open_model(model_at), open_workspace(workspace_at), state, was_sliding):
        state.proven = 1.0
        _take(state)
    else:
        _brake(state)
    change = (1.0 if state.held_by == CONTACT else -1.0) / (_PRESSING_SECONDS * state.rate)
    state.pressing = min(max(state.pressing + change, 0.0), 1.0)
    state.gain = min(state.gain * math.exp((_RECOVERY if state.held_by == CONTACT else _RELEASE) / state.rate), 1.0)


@kernel
def step_unguarded(state_at: Address) -> None:
    """Within the limits, with no regard to collisions."""
    state = open_servo(state_at)
    _begin(state)
    _steer(state, _horizon(state))
    if _stopping(state, state.candidate) <= _room(state, state.candidate):
        _take(state)
    else:
        _brake(state)


@kernel
def wish(state_at: Address) -> None:
    _begin(open_servo(state_at))


@kernel
def brake(state_at: Address) -> None:
    _brake(open_servo(state_at))


@kernel
def prove_again(model_at: Address, workspace_at: Address, state_at: Address) -> None:
    """Set `proven` for a new scene, in which the arm's pose is free."""
    state, workspace = open_servo(state_at), open_workspace(workspace_at)
    copy_row(state.stride, state.candidate)
    state.proven, ahead = 1.0, _stopping(state, state.stride) - 1
    # A sweep that fails has not seen all that lies before its block.
    while state.proven and not _is_free(open_model(model_at), workspace, state, ahead * state.proven, 0.0, False):
        state.proven = 0.8 * workspace.blocked_at * state.proven if state.proven > 0.01 else 0.0
