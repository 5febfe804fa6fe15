"""Damped least squares (Wampler, 1986; Nakamura and Hanafusa, 1986) within joint limits, in float64.

These are the kernels of `IkSolver`. Other kernels call them directly, on a solver's `state`.
"""

import math

import numpy as np

from planners.errors import PlanningError
from planners.inverse_kinematics.sampling import copy_row, drawn_range, uniform
from robots._jit.bundle import Address, Bundle, integer, opener, real, table
from robots._jit.compiler import inline, internal, kernel, separate
from robots._jit.vectors import Vector, cross, dot, minus, plus, row_of, scaled, triple
from robots.model.robot import Robot, joint_space_of, kinematics_of
from robots.values import BoolArray, FloatArray, IntArray, RecordArray

# What is asked of the link's orientation.
ANY, DIRECTION, FULL = range(3)

MAX_ITERATIONS = 60
# An attempt ends after this many steps that each leave more than this fraction of the squared error.
MAX_STALLS, STALL = 4, 0.94
# Steps go on until the error is this fraction of the tolerance, which costs about one more.
POLISH = 1e-3
LONGEST_STEP = 0.7
# At half a turn a rotation's axis is lost, and this stands in for it.
ANY_AXIS = (0.48, 0.6, 0.64)

_STEP = np.dtype(
    [("origin", "f8", (3, 4)), ("multiplier", "f8"), ("offset", "f8"), ("source", "i4"), ("prismatic", "i4")]
)


class SolverState(Bundle):
    """One thread's tables for one link of a robot, and the goal that it is set to."""

    # The bodies from the world to the link, and last the link's own frame, which has no joint.
    steps: RecordArray = table(_STEP)
    lower: FloatArray = table(np.float64)
    upper: FloatArray = table(np.float64)
    # Whether each joint may move.
    active: BoolArray = table(np.bool_)
    # Three rows of a frame, or for DIRECTION its last column and, as the first, the direction.
    target: FloatArray = table(np.float64, 2)
    # The link's axis that DIRECTION turns.
    axis: FloatArray = table(np.float64)
    mode: int = integer()
    position_tolerance: float = real()
    angle_tolerance: float = real()
    # Metres of error that count as much as a radian; and 1, or 0 if the position is free.
    angle_weight: float = real()
    position_weight: float = real()
    q: FloatArray = table(np.float64)
    # The errors at `q`, and the steps taken since the count was reset.
    distance: float = real()
    angle: float = real()
    iterations: int = integer()
    # At `q`, in the world: the link's frame; each step's axis and origin; the weighted error; and its Jacobian, a row
    # for each joint.
    frame: FloatArray = table(np.float64, 2)
    joint_axes: FloatArray = table(np.float64, 2)
    joint_origins: FloatArray = table(np.float64, 2)
    error: FloatArray = table(np.float64)
    jacobian: FloatArray = table(np.float64, 2)
    # The Cholesky factor of J J' + damping, with one over its diagonal; and that matrix's inverse times the error.
    factor: FloatArray = table(np.float64, 2)
    multipliers: FloatArray = table(np.float64)
    random: IntArray = table(np.uint64)


open_state = opener(SolverState)


def new_state(robot: Robot, link: str) -> SolverState:
    kinematics, count = kinematics_of(robot), len(robot.joint_names)
    if not count:
        raise PlanningError(f"{robot.name!r} has no joint that moves")
    body, mount = kinematics.mounts[link]
    bodies = [kinematics.bodies[index - 1] for index in kinematics.lineage(body)]
    steps = [(step.origin[:3], step.multiplier, step.offset, step.source, step.prismatic) for step in bodies]
    movable = np.isin(np.arange(count), [step.source for step in bodies]) & joint_space_of(robot).active
    return SolverState(
        steps=np.array([*steps, (mount[:3], 0.0, 0.0, 0, True)], _STEP),
        lower=robot.lower,
        upper=robot.upper,
        active=movable,
        target=np.zeros((3, 4)),
        axis=np.zeros(3),
        q=np.zeros(count),
        jacobian=np.zeros((count, 6)),
        frame=np.zeros((3, 4)),
        joint_axes=np.zeros((len(steps) + 1, 3)),
        joint_origins=np.zeros((len(steps) + 1, 3)),
        error=np.zeros(6),
        factor=np.zeros((6, 6)),
        multipliers=np.zeros(6),
        random=np.zeros(1, np.uint64),
    )


@inline
def column_of(matrix: FloatArray, column: int) -> Vector:
    return matrix[0, column], matrix[1, column], matrix[2, column]


@inline
def combined(x: Vector, y: Vector, z: Vector, weights: Vector) -> Vector:
    return plus(plus(scaled(x, weights[0]), scaled(y, weights[1])), scaled(z, weights[2]))


@inline
def put(row: FloatArray, first: Vector, second: Vector) -> None:
    row[0], row[1], row[2] = first
    row[3], row[4], row[5] = second


@inline
def _turn(sine_axis: Vector, cosine: float, spare: Vector) -> tuple[Vector, float]:
    """A rotation vector and its angle. `spare` is the axis for half a turn."""
    sine = math.sqrt(dot(sine_axis, sine_axis))
    angle = math.atan2(sine, cosine)
    return scaled(sine_axis, angle / sine) if sine > 1e-9 else scaled(spare, angle), angle


@separate
def linearise(state: SolverState) -> float:
    """Fill in the weighted error and Jacobian at `q`, and give the error's square."""
    x, y, z, origin = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0), (0.0, 0.0, 0.0)
    for index in range(len(state.steps)):
        step = state.steps[index]
        origin = plus(origin, combined(x, y, z, column_of(step.origin, 3)))
        x, y, z = (
            combined(x, y, z, column_of(step.origin, 0)),
            combined(x, y, z, column_of(step.origin, 1)),
            combined(x, y, z, column_of(step.origin, 2)),
        )
        value = state.q[step.source] * step.multiplier + step.offset
        if step.prismatic:
            origin = plus(origin, scaled(z, value))
        else:
            sine, cosine = math.sin(value), math.cos(value)
            x, y = plus(scaled(x, cosine), scaled(y, sine)), minus(scaled(y, cosine), scaled(x, sine))
        for column in range(3):
            state.joint_axes[index, column], state.joint_origins[index, column] = z[column], origin[column]
    for row in range(3):
        state.frame[row, 0], state.frame[row, 1], state.frame[row, 2], state.frame[row, 3] = (
            x[row],
            y[row],
            z[row],
            origin[row],
        )
    a, b, c = column_of(state.target, 0), column_of(state.target, 1), column_of(state.target, 2)
    miss = scaled(minus(column_of(state.target, 3), origin), state.position_weight)
    turn, angle, pointing = (0.0, 0.0, 0.0), 0.0, (0.0, 0.0, 0.0)
    if state.mode == FULL:
        sine_axis = scaled(plus(plus(cross(x, a), cross(y, b)), cross(z, c)), 0.5)
        turn, angle = _turn(sine_axis, (dot(x, a) + dot(y, b) + dot(z, c) - 1) / 2, ANY_AXIS)
    elif state.mode == DIRECTION:
        pointing = combined(x, y, z, triple(state.axis))
        turn, angle = _turn(cross(pointing, a), dot(pointing, a), cross(pointing, ANY_AXIS))
    weight = state.angle_weight if state.mode != ANY else 0.0
    state.distance, state.angle = math.sqrt(dot(miss, miss)), angle
    put(state.error, miss, scaled(turn, weight))
    jacobian = state.jacobian
    for joint in range(len(jacobian)):
        put(jacobian[joint], (0.0, 0.0, 0.0), (0.0, 0.0, 0.0))
    for index in range(len(state.steps) - 1):
        step = state.steps[index]
        axis = scaled(row_of(state.joint_axes, index), step.multiplier * state.active[step.source])
        row = jacobian[step.source]
        linear = axis if step.prismatic else cross(axis, minus(origin, row_of(state.joint_origins, index)))
        # Spinning about the pointing axis does not change where it points.
        angular = scaled(minus(axis, scaled(pointing, dot(axis, pointing))), 0.0 if step.prismatic else weight)
        put(row, plus(triple(row), scaled(linear, state.position_weight)), plus((row[3], row[4], row[5]), angular))
    return dot(miss, miss) + (angle * weight) ** 2


@internal
def _solve_normal_equations(state: SolverState, damping: float) -> None:
    """Put (J J' + damping) \\ error in `multipliers`, by Cholesky's method."""
    factor, multipliers, jacobian = state.factor, state.multipliers, state.jacobian
    for row in range(6):
        for column in range(row + 1):
            total = damping if row == column else 0.0
            for joint in range(len(jacobian)):
                total += jacobian[joint, row] * jacobian[joint, column]
            for inner in range(column):
                total -= factor[row, inner] * factor[column, inner]
            factor[row, column] = 1 / math.sqrt(max(total, 1e-30)) if row == column else total * factor[column, column]
        total = state.error[row]
        for inner in range(row):
            total -= factor[row, inner] * multipliers[inner]
        multipliers[row] = total * factor[row, row]
    for row in range(5, -1, -1):
        for inner in range(row + 1, 6):
            multipliers[row] -= factor[inner, row] * multipliers[inner]
        multipliers[row] *= factor[row, row]


@inline
def _change(state: SolverState, joint: int) -> float:
    total = 0.0
    for row in range(6):
        total += state.jacobian[joint, row] * state.multipliers[row]
    return total


@separate
def take_step(state: SolverState, damping: float) -> None:
    """A joint that would push on its limit is left out, and the others make up for it."""
    q, lower, upper = state.q, state.lower, state.upper
    for _ in range(3):
        _solve_normal_equations(state, damping)
        pinned, longest = False, 0.0
        for joint in range(len(q)):
            change = _change(state, joint)
            if (change < 0 and q[joint] <= lower[joint]) or (change > 0 and q[joint] >= upper[joint]):
                put(state.jacobian[joint], (0.0, 0.0, 0.0), (0.0, 0.0, 0.0))
                pinned = True
            else:
                longest = max(longest, abs(change))
        if not pinned:
            break
    for joint in range(len(q)):
        if state.active[joint]:
            moved = q[joint] + _change(state, joint) * LONGEST_STEP / max(longest, LONGEST_STEP)
            q[joint] = min(max(moved, lower[joint]), upper[joint])


@separate
def converge(state: SolverState, fraction: float) -> bool:
    """Move `q` until its errors are `fraction` of the tolerances or stop falling. Gives whether it met the goal."""
    least, stalls = math.inf, 0
    # Without this, a joint that has almost no effect would swing far to mend an error that does not matter.
    least_damping = min(10 * state.position_tolerance**2, 1e-6) + 1e-14
    for iteration in range(MAX_ITERATIONS + 1):
        square = linearise(state)
        stalls, least = stalls + (square > STALL * least), min(square, least)
        close = (
            state.distance <= fraction * state.position_tolerance and state.angle <= fraction * state.angle_tolerance
        )
        if close or stalls > MAX_STALLS or iteration == MAX_ITERATIONS:
            break
        # Damping that falls with the error is steady far away and fast close by (Sugihara, 2011). An arm stretched
        # towards a goal out of reach needs more, or it swings about.
        take_step(state, (0.1 + stalls * stalls) * square + least_damping)
        state.iterations += 1
    return state.distance <= state.position_tolerance and state.angle <= state.angle_tolerance


@kernel
def measure_errors(state_at: Address) -> None:
    linearise(open_state(state_at))


@kernel
def find_solutions(
    state_at: Address, near: FloatArray, seed: int, first: int, end: int, found: FloatArray, errors: FloatArray
) -> int:
    """Make attempts until `found` is full, and give how many of its rows hold solutions.

    Attempt 0 starts at `near`, and the others at random. Each row of `errors` gets a distance and an angle. If
    there is no solution, the first rows hold the nearest miss.
    """
    state = open_state(state_at)
    q, lower, upper, count, least = state.q, state.lower, state.upper, 0, math.inf
    state.iterations = 0
    for attempt in range(first, end):
        state.random[0] = seed * 1_000_003 + attempt * 7919
        copy_row(near, q)
        for joint in range(len(q) if attempt else 0):
            low, high = drawn_range(lower[joint], upper[joint], near[joint], near[joint])
            q[joint] = low + (high - low) * uniform(state.random) if state.active[joint] else near[joint]
        solved = converge(state, POLISH)
        miss = state.distance + state.angle * state.angle_weight
        if solved or (not count and (attempt == first or miss < least)):
            copy_row(q, found[count])
            errors[count, 0], errors[count, 1], least = state.distance, state.angle, miss
            count += solved
            if count == len(found):
                break
    return count
