"""The links' Jacobians, and the metric that they give the joints.

A link that follows a twist has a direction. Motion across it weighs so much more than motion along it that the QP slows
the link rather than turn it aside, and what would still go astray is not done at all.
"""

import math

from planners.inverse_kinematics.damped_least_squares import SolverState, linearise, open_state
from planners.servo.braking import offset_along
from planners.servo.qp import diagonalise, inner
from planners.servo.state import ACCELERATION, TWIST, Braking, ServoState, delay_of, greatest_ratio, hold_back
from robots._jit.compiler import inline, internal, separate
from robots.values import FloatArray

# The weight of a squared velocity across a twist; and the precision that a metric needs without and with one.
_ACROSS, _PRECISION, _TWIST_PRECISION = 1e6, 1e-12, 1e-17
# A link stops if it would move across its direction by more than this fraction of its motion along it. Joints may move
# about a link that stays still, up to this fraction of the arm's size for each radian.
_MAX_SLIP, _STILL = 0.003, 1e-5
# A stop is straight in the joints, so a link goes only so fast that it leaves its line by about so many metres.
# A step whose stop strays this many times as far is not taken.
_MAX_STRAY, _STRAY_SLACK = 0.004, 1.25
# Over a stop, the Jacobian may change the link's velocity by this fraction. More would carry it through a singularity.
_MAX_BEND = 0.2
# Keeping a link on its line may take this fraction of the joints' accelerations.
_FOR_TURNING = 0.3
# In radians, for a finite difference of a Jacobian.
_PROBE = 0.02

Six = tuple[float, float, float, float, float, float]


@inline
def place(state: ServoState, link: SolverState, direction: FloatArray, steps: float) -> None:
    """Take the link's error and Jacobian so many steps from where the arm is."""
    for joint in range(len(state.q)):
        link.q[joint] = state.q[joint] + steps * direction[joint]
    linearise(link)


@inline
def _row_times(link: SolverState, values: FloatArray, row: int) -> float:
    total = 0.0
    for joint in range(len(link.q)):
        total += link.jacobian[joint, row] * values[joint]
    return total


@internal
def link_velocity(link: SolverState, v: FloatArray) -> Six:
    x, y, z = _row_times(link, v, 0), _row_times(link, v, 1), _row_times(link, v, 2)
    return x, y, z, _row_times(link, v, 3), _row_times(link, v, 4), _row_times(link, v, 5)


@inline
def set_direction(direction: FloatArray, velocity: Six, first_row: int) -> None:
    """The rows before the first are left out."""
    for row in range(6):
        direction[row] = velocity[row] if row >= first_row else 0.0
    length = math.sqrt(inner(direction, direction))
    for row in range(6):
        direction[row] = direction[row] / length if length else 0.0


@inline
def commanded(state: ServoState, task: int) -> Six:
    twist = state.tasks.motions[task]
    return twist[0], twist[1], twist[2], twist[3], twist[4], twist[5]


@inline
def add_pull(link: SolverState, direction: FloatArray, velocity: Six, pull: FloatArray) -> None:
    """The joints' share of a twisting link's velocity, which the metric divides to give their own."""
    along = 0.0
    for row in range(6):
        along += direction[row] * velocity[row]
    for row in range(6):
        weighted = velocity[row] + _ACROSS * (velocity[row] - along * direction[row])
        for joint in range(len(pull)):
            pull[joint] += link.jacobian[joint, row] * weighted


@inline
def _may_slide(state: ServoState, task: int) -> bool:
    """A link that is to turn on the spot stays on it."""
    return inner(state.tasks.motions[task, :3], state.tasks.motions[task, :3]) > 0


@separate
def find_metric(state: ServoState, is_sliding: bool) -> None:
    """While it `is_sliding`, the position of a link that follows a twist gives way freely, and its orientation not."""
    tasks, metric, joints = state.tasks, state.qp.metric, len(state.q)
    metric[:] = 0.0
    for task in range(len(tasks.kinds)):
        link, direction, first = open_state(tasks.states[task]), tasks.directions[task], 6
        if tasks.kinds[task] == TWIST:
            first = 3 if is_sliding and _may_slide(state, task) else 0
            if is_sliding:
                set_direction(direction, commanded(state, task), first)
        for a in range(joints):
            for b in range(joints if link.active[a] else 0):
                metric[a, b] += inner(link.jacobian[a], link.jacobian[b])
                if first < 6:
                    along = inner(link.jacobian[a], direction) * inner(link.jacobian[b], direction)
                    metric[a, b] += _ACROSS * (inner(link.jacobian[a, first:], link.jacobian[b, first:]) - along)
    diagonalise(state.qp, _TWIST_PRECISION if tasks.has_twist else _PRECISION)


@internal
def aim_along(state: ServoState, velocity: FloatArray) -> None:
    """After sliding: each link's direction is the one that this gives it."""
    tasks = state.tasks
    for task in range(len(tasks.kinds)):
        if tasks.kinds[task] == TWIST and _may_slide(state, task):
            set_direction(tasks.directions[task], link_velocity(open_state(tasks.states[task]), velocity), 0)
    find_metric(state, False)


@internal
def keep_to_directions(state: ServoState, velocity: FloatArray) -> None:
    """Slow the joints of each twist until its link can stop on its line. If it would go astray, stop them."""
    tasks = state.tasks
    for task in range(len(tasks.kinds)):
        link, group, size = open_state(tasks.states[task]), -1, 0.0
        for joint in range(len(velocity)):
            if link.active[joint]:
                group, size = tasks.groups[joint], max(size, abs(velocity[joint]))
        if tasks.kinds[task] != TWIST or not size > 0:
            continue
        here, along, square, bend = link_velocity(link, velocity), 0.0, 0.0, 0.0
        for row in range(6):
            along, square = along + tasks.directions[task, row] * here[row], square + here[row] ** 2
        scale = 0.0
        if square - along**2 <= (_MAX_SLIP * along) ** 2 + (_STILL * tasks.size * size) ** 2:
            place(state, link, velocity, 0.0)
            here = link_velocity(link, velocity)
            place(state, link, velocity, _PROBE / size)
            ahead = link_velocity(link, velocity)
            place(state, link, state.velocity, 0.5)
            for row in range(6):
                bend += ((ahead[row] - here[row]) * size / _PROBE) ** 2
            # At a fraction s of this velocity, a stop is s (s ticks / 2 + late) of these steps long.
            steps, late = math.sqrt(2 * _MAX_STRAY / (math.sqrt(bend) + 1e-300)), 1.5 * delay_of(state, group) + 0.5
            if not state.named.any():
                steps = min(steps, _MAX_BEND * math.sqrt(square / (bend + 1e-300)))
            ticks, slowest = greatest_ratio(state, velocity, state.usable_acceleration, group)
            scale = min(2 * steps / (late + math.sqrt(late**2 + 2 * ticks * steps)), 1.0)
            turning = greatest_ratio(state, state.feedforward, state.usable_acceleration, group)[0]
            if turning > _FOR_TURNING:
                present = greatest_ratio(state, state.velocity, state.usable_acceleration, group)[0]
                scale = min(scale, present * math.sqrt(_FOR_TURNING / turning) / ticks)
            if scale < 1:
                hold_back(state, ACCELERATION, slowest)
        for joint in range(len(velocity)):
            velocity[joint] *= scale if tasks.groups[joint] == group else 1.0


@internal
def _stray_at_end(state: ServoState, braking: Braking, task: int) -> float:
    """How far across its direction a stop takes a link, in metres."""
    link, offset = open_state(state.tasks.states[task]), state.scratch
    for joint in range(len(offset)):
        offset[joint] = offset_along(braking, braking.length, joint)
    place(state, link, offset, 0.0)
    for row in range(3):
        for column in range(4):
            link.target[row, column] = link.frame[row, column]
    place(state, link, offset, 1.0)
    square = inner(link.error, link.error) - inner(link.error, state.tasks.directions[task]) ** 2
    place(state, link, state.velocity, 0.5)
    return math.sqrt(max(square, 0.0))


@internal
def trial_strays(state: ServoState) -> bool:
    """Whether its stop takes a link off its line, and further than the last one does, as when efforts lengthen it."""
    for task in range(len(state.tasks.kinds)):
        if state.tasks.kinds[task] == TWIST:
            stray = _stray_at_end(state, state.trial, task)
            if stray > _STRAY_SLACK * _MAX_STRAY and stray > _stray_at_end(state, state.braking, task):
                return True
    return False
