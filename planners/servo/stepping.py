"""From the desired velocity to a step that is proven.

Each tick keeps one promise: the step, and all the braking after it, has been swept and is within every limit. If no new
step passes, the arm goes on with the last one's stop. Steering only proposes steps.
"""

import math

from cspace.collision.kernel_api import (
    MIN_SWEEP_GAP,
    CollisionModel,
    Workspace,
    open_model,
    open_workspace,
    sample_lanes,
    sweep,
)
from planners.inverse_kinematics.damped_least_squares import open_state
from planners.inverse_kinematics.sampling import copy_row
from planners.servo.braking import (
    accept_trial,
    advance,
    corners_left,
    offset_along,
    plan_braking,
    speed_at,
    trial_room,
    velocity_at,
)
from planners.servo.desired_velocity import find_desired
from planners.servo.efforts import find_usable_limits, overloaded_joint
from planners.servo.links import link_velocity, place, trial_strays
from planners.servo.qp import inner
from planners.servo.state import (
    ACCELERATION,
    CONTACT,
    EFFORT,
    JERK,
    POSE,
    ROUNDING,
    TWIST,
    Braking,
    ServoState,
    greatest_ratio,
    hold_back,
    open_servo,
)
from planners.servo.steering import add_rows, horizon_of, standoff_of, steer
from robots._jit.bundle import Address
from robots._jit.compiler import inline, internal, kernel
from robots._jit.lanes import store, wide
from robots.values import FloatArray

# A stop that comes nearer than this to a margin is steered again.
_SAG = 2.5e-4
# None ends nearer than this. A sweep could not prove a step from there, so the arm would be stuck.
_LEAST_ROOM = 1e-4
# If the steered velocity fails, these fractions of the way to it from braking are tried.
_RETREATS = (0.5, 0.2, 0.05)
# A stop that needs too much effort is tried again, this many times as long.
_GENTLENESS = (1.0, 1.5, 3.0)
# `pressing` rises and falls over this many seconds.
_PRESSING_SECONDS = 0.3
# `gain` grows back by so many factors of e a second: while sliding, and while free.
_RECOVERY, _RELEASE = 0.5, 30.0
_BISECTIONS = 30
# With less than this share of its accelerations, an arm's stop may grow faster than steering shortens it.
_STARVED = 0.5


@internal
def _is_free(
    model: CollisionModel,
    workspace: Workspace,
    state: ServoState,
    braking: Braking,
    length: float,
    room: float,
    is_rough: bool,
) -> bool:
    """Whether so much of a stop's way is, by about `room`. If it `is_rough`, hulls count as solid.

    If not, `workspace.blocked_at` is the fraction of it at which a block was found.
    """
    corners = corners_left(braking)
    copy_row(state.q, workspace.curve[0])
    for leg in range(min(corners + 1, math.ceil(length))):
        steps, size = length - leg if leg == corners else min(length - leg, 1.0), 0.0
        for joint in range(len(state.q)):
            move = steps * velocity_at(braking, braking.tick + leg, 1.0, joint)
            workspace.curve[0, joint] += workspace.curve[1, joint] if leg else 0.0
            workspace.curve[1, joint], workspace.velocity_bounds[joint], size = move, abs(move), size + abs(move)
        workspace.knots[1] = 1.0
        if size and not sweep(model, workspace, 1, 1, MIN_SWEEP_GAP + room, is_rough):
            workspace.blocked_at = (leg + steps * workspace.blocked_at) / length
            return False
    return True


@internal
def _keeps_limits(state: ServoState, has_twist: bool) -> tuple[bool, float, int, int]:
    """Plan the candidate's stop. Gives whether the two keep every limit, and then as `trial_room` does.

    NaN passes every sweep, so it must not get past this.
    """
    for joint in range(len(state.q)):
        acceleration = state.candidate[joint] - state.velocity[joint]
        if not abs(acceleration) <= state.max_acceleration[joint] * ROUNDING:
            return False, 0.0, ACCELERATION, joint
        if not abs(acceleration - state.acceleration[joint]) <= state.max_jerk[joint] * ROUNDING:
            return False, 0.0, JERK, joint
    room, overloaded = 0.0, -1
    for gentleness in _GENTLENESS:
        plan_braking(state, gentleness)
        room, limit, which = trial_room(state)
        if not state.trial.length <= room:
            return (False, room, limit, which) if overloaded < 0 else (False, room, EFFORT, overloaded)
        # Otherwise steering keeps a stop short, and refusing steps would only force straight stops on a turning twist.
        if has_twist and state.efforts.acceleration_share < _STARVED and trial_strays(state):
            return False, room, ACCELERATION, greatest_ratio(state, state.candidate, state.max_acceleration, -1)[1]
        overloaded = overloaded_joint(state) if len(state.efforts.bodies) else -1
        if overloaded < 0:
            return True, room, limit, which
    return False, room, EFFORT, overloaded


@internal
def _ends_clear(model: CollisionModel, workspace: Workspace, state: ServoState, braking: Braking) -> bool:
    for joint in range(len(state.q)):
        store(workspace.q, joint, wide(state.q[joint] + offset_along(braking, braking.length, joint)))
    return sample_lanes(model, workspace, MIN_SWEEP_GAP + _LEAST_ROOM)


@internal
def _can_stop(model: CollisionModel, workspace: Workspace, state: ServoState, room: float) -> tuple[bool, int, int]:
    """Whether the candidate is proven; and if not, by what it is held back, and which joint."""
    keeps_limits, _, limit, joint = _keeps_limits(state, state.tasks.has_twist > 0)
    workspace.blocked_at = 1.0
    if not keeps_limits:
        return False, limit, joint
    if not _ends_clear(model, workspace, state, state.trial) and _ends_clear(model, workspace, state, state.braking):
        return False, CONTACT, 0
    return _is_free(model, workspace, state, state.trial, state.trial.length, room, False), CONTACT, 0


@inline
def _retreat(state: ServoState, fraction: float) -> None:
    """The candidate is this fraction of the way from the next step of the stop to the steered velocity."""
    braking = state.braking
    speed = speed_at(braking, braking.tick)
    for joint in range(len(state.q)):
        braked = velocity_at(braking, braking.tick, speed, joint)
        state.candidate[joint] = braked + fraction * (state.qp.x[joint] - braked)


@inline
def _find_step(model: CollisionModel, workspace: Workspace, state: ServoState, was_sliding: bool) -> bool:
    """Gives whether the trial that it ends with is proven."""
    horizon = horizon_of(state)
    steer(state, horizon)
    keeps_limits, room, _, _ = _keeps_limits(state, state.tasks.has_twist > 0)
    # An arm that was sliding a tick ago most likely still is.
    if keeps_limits and not was_sliding:
        length = max(min(horizon, room), state.trial.length)
        if _is_free(model, workspace, state, state.trial, length, 1.5 * standoff_of(state, horizon), True):
            return True
    add_rows(model, workspace, state, state.proven, horizon, room)
    steer(state, horizon)
    is_proven, limit, joint = _can_stop(model, workspace, state, _SAG)
    if not is_proven and limit == CONTACT:
        # The stop's end is clear, so it sags or cuts a corner on the way.
        fraction = max(workspace.blocked_at, 0.05) * state.proven
        add_rows(model, workspace, state, fraction, horizon, trial_room(state)[0])
        steer(state, horizon)
        is_proven, limit, joint = _can_stop(model, workspace, state, 0.0)
    if is_proven:
        return True
    hold_back(state, limit, joint)
    for fraction in _RETREATS:
        _retreat(state, fraction)
        if _can_stop(model, workspace, state, 0.0)[0]:
            return True
    return False


@inline
def _begin(state: ServoState) -> None:
    if len(state.efforts.bodies):
        find_usable_limits(state)
    find_desired(state)
    state.contacts.count, state.qp.count, state.held_row = 0, 2 * len(state.q), -1


@kernel
def step(model_at: Address, workspace_at: Address, state_at: Address) -> None:
    state = open_servo(state_at)
    was_sliding = state.held_by == CONTACT
    _begin(state)
    if _find_step(open_model(model_at), open_workspace(workspace_at), state, was_sliding):
        state.proven = 1.0
        accept_trial(state)
    advance(state)
    change = (1.0 if state.held_by == CONTACT else -1.0) / (_PRESSING_SECONDS * state.rate)
    state.pressing = min(max(state.pressing + change, 0.0), 1.0)
    state.gain = min(state.gain * math.exp((_RECOVERY if state.held_by == CONTACT else _RELEASE) / state.rate), 1.0)


@kernel
def step_unguarded(state_at: Address) -> None:
    """Within the limits, with no regard to collisions."""
    state = open_servo(state_at)
    _begin(state)
    steer(state, horizon_of(state))
    keeps_limits, _, limit, joint = _keeps_limits(state, state.tasks.has_twist > 0)
    if keeps_limits:
        accept_trial(state)
    else:
        hold_back(state, limit, joint)
    advance(state)


@internal
def _stops_within(state: ServoState, move: FloatArray, speed: float, fastest: float) -> bool:
    """Whether a step of this fraction of the move, and its stop, go only forwards, and no further than the move."""
    for joint in range(len(move)):
        state.candidate[joint] = speed * move[joint]
    if not _keeps_limits(state, False)[0]:
        return False
    gone, square = 0.0, inner(move, move)
    for joint in range(len(move)):
        gone += offset_along(state.trial, state.trial.length, joint) * move[joint]
    return gone <= square and 0 <= inner(state.trial.coasting, move) <= fastest * square


@kernel
def step_along(state_at: Address, move: FloatArray, asked: float) -> None:
    """On a straight move that is proven already, and that the arm is on: by the `asked` fraction of it, or less."""
    state = open_servo(state_at)
    square, fastest = inner(move, move), min(asked, 1 / greatest_ratio(state, move, state.usable_velocity, -1)[0])
    _retreat(state, 0.0)
    speed, gain = inner(state.velocity, move) / square, inner(state.acceleration, move) / square
    gain += 1 / max(greatest_ratio(state, move, state.max_jerk, -1)[0], 1e-300)
    gain = min(gain, 1 / greatest_ratio(state, move, state.usable_acceleration, -1)[0])
    low, high = inner(state.candidate, move) / square, min(speed + gain, fastest)
    middle = high
    for _ in range(_BISECTIONS):
        if not low < high:
            break
        if _stops_within(state, move, middle, fastest * ROUNDING):
            low = middle
            accept_trial(state)
        else:
            high = middle
        middle = (low + high) / 2
    advance(state)


@kernel
def aim(state_at: Address) -> None:
    """Find the desired velocity, and take no step."""
    _begin(open_servo(state_at))


@kernel
def brake(state_at: Address) -> None:
    advance(open_servo(state_at))


@kernel
def measure_misses(state_at: Address) -> None:
    """Of each link: from its goal, or of the last step from its twist."""
    state = open_servo(state_at)
    tasks = state.tasks
    for task in range(len(tasks.kinds)):
        link = open_state(tasks.states[task])
        if tasks.kinds[task] == POSE:
            place(state, link, state.velocity, 0.0)
            tasks.misses[task, 0], tasks.misses[task, 1] = link.distance, link.angle
        elif tasks.kinds[task] == TWIST:
            place(state, link, state.velocity, -0.5)
            made = link_velocity(link, state.velocity)
            for part, weight in ((0, 1.0), (1, link.angle_weight)):
                square = 0.0
                for row in range(3 * part, 3 * part + 3):
                    square += (made[row] - tasks.motions[task, row]) ** 2
                tasks.misses[task, part] = math.sqrt(square) / weight * state.rate


@kernel
def prove_again(model_at: Address, workspace_at: Address, state_at: Address) -> None:
    """Set `proven` for a new scene, in which the arm's pose is free."""
    state, model, workspace = open_servo(state_at), open_model(model_at), open_workspace(workspace_at)
    braking, state.proven = state.braking, 1.0
    # A sweep that fails has not seen all that lies before its block.
    while state.proven and not _is_free(model, workspace, state, braking, braking.length * state.proven, 0.0, False):
        state.proven = 0.8 * workspace.blocked_at * state.proven if state.proven > 0.01 else 0.0
