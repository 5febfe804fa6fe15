"""From the desired velocity to a candidate for the next one. Nothing is proven here.

Steering keeps the point at which the arm would stop a little clear of all that is near, and so makes the arm slide.
"""

import math

from cspace.collision.kernel_api import CONSTRAINT_ENTITY, CollisionModel, Workspace, add_contact_rows, find_suspects
from planners.inverse_kinematics.sampling import copy_row
from planners.servo.braking import offset_along
from planners.servo.links import aim_along, find_metric, keep_to_directions
from planners.servo.qp import inner, solve
from planners.servo.state import (
    ACCELERATION,
    CONTACT,
    JERK,
    NOTHING,
    POSITION,
    ServoState,
    delay_of,
    greatest_ratio,
    hold_back,
)
from robots._jit.compiler import inline, internal, separate
from robots._jit.lanes import WIDTH, lane_numbers, store, wide

# Steering counts on this fraction of the accelerations and jerks. It begins so many ticks early, and this many more for
# each by which a limit on jerk delays a joint.
_BRAKING, _EARLY, _EARLY_PER_DELAY = 0.8, 2.0, 2.0
# Metres beyond the margin to keep: at rest; for each metre of the way to stop, which sags in between; and at most.
_STANDOFF, _STANDOFF_PER_METRE, _MAX_STANDOFF = 5e-4, 0.005, 0.005
# A pair that has a relief began this far from it. A constraint keeps this much gap for each metre.
RELIEF_STANDOFF, _CONSTRAINT_STANDOFF = 1.5e-4, 4.0
# A pair that is too near is asked to part by at most this fraction of what the joints could do from rest.
_PUSH = 0.1
# A check is measured if the candidate comes within twice the standoff and this many metres more.
_SUSPECT = 0.002
_SOFT, _HARD = 1e-5, 1e-11
# Each time that sliding would reverse the arm, `gain` falls by this factor, down to a least value.
_CALMING, _MIN_GAIN = 0.8, 0.01
# Added to a row's bound, this lets it ask for nothing.
_LOOSE = -1e9


@inline
def horizon_of(state: ServoState) -> float:
    """How many steps ahead steering looks."""
    ticks = greatest_ratio(state, state.velocity, state.usable_acceleration, -1)[0]
    return _EARLY + _EARLY_PER_DELAY * delay_of(state, -1) + (ticks + 1) / (2 * _BRAKING)


@inline
def standoff_of(state: ServoState, horizon: float) -> float:
    way = 0.0
    for joint in range(len(state.q)):
        way += horizon * state.levers[joint] * abs(state.velocity[joint])
    return min(_STANDOFF + _STANDOFF_PER_METRE * way, _MAX_STANDOFF)


@inline
def _yields(state: ServoState, joint: int) -> bool:
    """An arm that is at its target stays there, and a gripper never moves to let the arm pass."""
    group = state.tasks.groups[joint]
    return state.tasks.yields[joint] and greatest_ratio(state, state.desired, state.max_acceleration, group)[0] > 1e-6


@internal
def _set_box(state: ServoState, horizon: float, is_next: bool) -> None:
    """The first rows: for speed and position, and if the velocity `is_next`, for acceleration as well."""
    qp = state.qp
    for joint in range(len(state.q)):
        low = max((state.lower[joint] - state.q[joint]) / horizon, -state.usable_velocity[joint])
        high = min((state.upper[joint] - state.q[joint]) / horizon, state.usable_velocity[joint])
        if not _yields(state, joint):
            low, high = max(low, min(state.desired[joint], 0.0)), min(high, max(state.desired[joint], 0.0))
        if is_next:
            least = state.velocity[joint] - state.usable_acceleration[joint]
            most = state.velocity[joint] + state.usable_acceleration[joint]
            low, high = min(max(low, least), most), max(min(high, most), least)
        for row, sign, bound in ((2 * joint, 1.0, low), (2 * joint + 1, -1.0, -high)):
            qp.rows[row, joint], qp.bounds[row], qp.softness[row] = sign, bound, _HARD


@inline
def _into_box(state: ServoState) -> None:
    x, bounds = state.qp.x, state.qp.bounds
    for joint in range(len(x)):
        # Written so that NaN gives a bound.
        x[joint] = min(x[joint], -bounds[2 * joint + 1]) if x[joint] > bounds[2 * joint] else bounds[2 * joint]


@internal
def _note_active_rows(state: ServoState, horizon: float) -> bool:
    """Gives whether there is one."""
    qp, joints, most, is_any = state.qp, len(state.q), 0.0, False
    for row in range(qp.count):
        if row >= 2 * joints and qp.multipliers[row] > most:
            most, state.held_row, is_any = qp.multipliers[row], row - 2 * joints, True
            hold_back(state, CONTACT, 0)
        elif row < 2 * joints and qp.multipliers[row] > 1e-9:
            joint, is_any = row // 2, True
            room = state.upper[joint] - state.q[joint] if row % 2 else state.q[joint] - state.lower[joint]
            hold_back(state, POSITION if room < horizon * abs(qp.bounds[row]) * 1.001 + 1e-9 else NOTHING, joint)
    return is_any


@inline
def _is_obstacle(state: ServoState, index: int) -> bool:
    """Whether a contact is with the scene, and not with a constraint or the robot itself."""
    return state.contacts.rows[index].entity != CONSTRAINT_ENTITY and state.contacts.rows[index].obstacle >= 0


@internal
def _slide(state: ServoState, horizon: float) -> int:
    """Turn the twists aside by the obstacles alone, so that all else can only slow them. Gives the contact, or -1."""
    qp, joints = state.qp, len(state.q)
    for row in range(qp.count):
        state.tight_bounds[row] = qp.bounds[row]
        if _yields(state, row // 2) if row < 2 * joints else not _is_obstacle(state, row - 2 * joints):
            qp.bounds[row] += _LOOSE
    find_metric(state, True)
    solve(qp, state.floor)
    is_held = _note_active_rows(state, horizon)
    aim_along(state, qp.x)
    copy_row(state.tight_bounds[: qp.count], qp.bounds[: qp.count])
    return state.held_row if is_held else -1


@internal
def _accelerate(state: ServoState, group: int) -> None:
    """Turn `x` into the next velocity on the way to it. Each part is scaled as a whole, so it keeps its direction."""
    x, change, groups, usable = state.qp.x, state.scratch, state.tasks.groups, state.usable_acceleration
    kept = 1 / max(greatest_ratio(state, state.feedforward, usable, group)[0], 1.0)
    for joint in range(len(x)):
        change[joint] = x[joint] - state.velocity[joint] - kept * state.feedforward[joint]
    # An acceleration of n jerks is eased off through n - 1, n - 2 and so on, which must not carry the velocity past x.
    ticks, slowest = greatest_ratio(state, change, state.max_jerk, group)
    fraction, limit = 1.0 if ticks <= _BRAKING else 4 / (3 + math.sqrt(1 + 8 * ticks / _BRAKING)), JERK
    for joint in range(len(x)):
        room = max(usable[joint] - math.copysign(1.0, change[joint]) * kept * state.feedforward[joint], 0.0)
        if groups[joint] == group and fraction * abs(change[joint]) > room:
            fraction, limit, slowest = room / abs(change[joint]), ACCELERATION, joint
    if fraction < 1:
        hold_back(state, limit, slowest)
    for joint in range(len(x)):
        change[joint] = kept * state.feedforward[joint] + fraction * change[joint] - state.acceleration[joint]
    ticks, slowest = greatest_ratio(state, change, state.max_jerk, group)
    if ticks > 1:
        hold_back(state, JERK, slowest)
    for joint in range(len(x) if ticks > 1 or fraction < 1 else 0):
        if groups[joint] == group:
            x[joint] = state.velocity[joint] + state.acceleration[joint] + change[joint] / max(ticks, 1.0)


@separate
def steer(state: ServoState, horizon: float) -> None:
    """Make a candidate: find the nearest velocity to the desired one that meets the rows, and change towards it."""
    qp, tasks = state.qp, state.tasks
    copy_row(state.desired, qp.x)
    _set_box(state, horizon, False)
    obstacle = _slide(state, horizon) if tasks.has_twist and state.contacts.count else -1
    solve(qp, state.floor)
    is_held = _note_active_rows(state, horizon)
    state.held_row = obstacle if obstacle >= 0 else state.held_row
    _into_box(state)
    if is_held and tasks.has_twist:
        keep_to_directions(state, qp.x)
    elif is_held:
        state.feedforward[:] = 0.0
    if state.held_by == CONTACT and inner(qp.x, state.velocity) < 0:
        state.gain = max(state.gain * _CALMING, _MIN_GAIN)
    for group in range(tasks.group_count):
        _accelerate(state, group)
    # This would turn a twist aside, and make an arm that cannot change its acceleration at once chatter.
    if not (tasks.has_twist or delay_of(state, -1)):
        _set_box(state, horizon, True)
        solve(qp, state.floor)
        _into_box(state)
    copy_row(qp.x, state.candidate)


@internal
def add_rows(
    model: CollisionModel, workspace: Workspace, state: ServoState, fraction: float, horizon: float, room: float
) -> None:
    """For what the trial comes near within `room` steps. That is measured this fraction of the way to the last stop."""
    qp, contacts, joints, ahead = state.qp, state.contacts, len(state.q), state.scratch
    standoff, first = standoff_of(state, horizon), contacts.count
    along = (lane_numbers() + 1.0) * (1 / WIDTH)
    for joint in range(joints):
        store(workspace.q, joint, along * offset_along(state.trial, min(horizon, room), joint) + state.q[joint])
    find_suspects(model, workspace, contacts, 2 * standoff + _SUSPECT)
    for joint in range(joints):
        ahead[joint] = offset_along(state.braking, fraction * state.braking.length, joint)
        store(workspace.q, joint, wide(state.q[joint] + ahead[joint]))
        gained = state.max_acceleration[joint] * (1 + state.delays[joint])
        travel = abs(fraction * horizon * state.velocity[joint] - ahead[joint]) + fraction * horizon * gained
        workspace.velocity_bounds[joint] = travel
    add_contact_rows(model, workspace, contacts, 2 * standoff)
    for index in range(first, contacts.count):
        contact, gradient, row = contacts.rows[index], contacts.gradients[index], 2 * joints + index
        wanted = standoff * _CONSTRAINT_STANDOFF if contact.entity == CONSTRAINT_ENTITY else standoff
        wanted += RELIEF_STANDOFF - _STANDOFF if contact.is_relieved else 0.0
        wanted, push = 0.0 if contact.are_paired else wanted, 0.0
        for joint in range(joints):
            qp.rows[row, joint] = gradient[joint] * fraction * horizon
            push += _PUSH * abs(gradient[joint]) * state.max_acceleration[joint] * fraction * horizon
        push = 0.0 if state.tasks.has_twist and not (contact.are_paired or _is_obstacle(state, index)) else push
        qp.bounds[row], qp.softness[row] = min(wanted - contact.gap, push) + inner(gradient, ahead), _SOFT
    qp.count = 2 * joints + contacts.count
