"""Damped least squares (Wampler, 1986; Nakamura and Hanafusa, 1986) within joint limits, in float64.

Each step is written once, and compiled twice. Its `work` is the `SolverState` itself for one configuration, or a
`Batch` for WIDTH of them in lanes. `attempts` has the loops that `IkSolver` calls. Other kernels call `linearise`,
`take_step` and `converge` on a solver's `state`.
"""

import math

import numpy as np

from planners.errors import PlanningError
from robots._jit.bundle import Bundle, integer, opener, real, table
from robots._jit.compiler import inline, internal, separate
from robots._jit.lanes import WIDTH, Lanes, Mask, absolute, empty_lanes, greater, lesser, load, sqrt, store, where
from robots._jit.trigonometry import angle_from
from robots._jit.vectors import Vector, combined, cross, dot, either, minus, plus, scaled, triple
from robots.model.chains import MULTIPLIER, PRISMATIC, SOURCE, Frame, mounted, moved
from robots.model.kinematics import Tracked
from robots.model.robot import Robot, joint_space_of, kinematics_of
from robots.values import BoolArray, FloatArray, IntArray

# What is asked of the link's orientation.
ANY, DIRECTION, FULL = range(3)

MAX_ITERATIONS = 60
# An attempt ends after this many steps that each leave more than this fraction of the squared error.
MAX_STALLS, _STALL = 4, 0.94
LONGEST_STEP = 0.7
# At half a turn a rotation's axis is lost, and this stands in for it.
_ANY_AXIS = (0.48, 0.6, 0.64)
_ZERO = (0.0, 0.0, 0.0)


class SolverState(Bundle):
    """One thread's tables for one link of a robot, and the goal that it is set to."""

    # From `Kinematics.chain`.
    chain: FloatArray = table(np.float64, 2)
    lower: FloatArray = table(np.float64)
    upper: FloatArray = table(np.float64)
    # Whether each joint may move; and how readily it does, where there is a choice.
    active: BoolArray = table(np.bool_)
    joint_weights: FloatArray = table(np.float64)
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
    # At `q`, in the world: the link's frame; each body's axis and origin; the weighted error; and its Jacobian, a row
    # for each joint.
    frame: FloatArray = table(np.float64, 2)
    joint_axes: FloatArray = table(np.float64, 2)
    joint_origins: FloatArray = table(np.float64, 2)
    error: FloatArray = table(np.float64)
    jacobian: FloatArray = table(np.float64, 2)
    # The Cholesky factor of J J' + damping, with one over its diagonal; and that matrix's inverse times the error.
    factor: FloatArray = table(np.float64, 2)
    multipliers: FloatArray = table(np.float64)
    changes: FloatArray = table(np.float64)
    random: IntArray = table(np.uint64)


class Batch(Bundle):
    """One thread's lanes. Fields are as in `SolverState`, with a last axis for the lanes."""

    q: FloatArray = table(np.float64, 2)
    target: FloatArray = table(np.float64, 3)
    joint_axes: FloatArray = table(np.float64, 3)
    joint_origins: FloatArray = table(np.float64, 3)
    error: FloatArray = table(np.float64, 2)
    jacobian: FloatArray = table(np.float64, 3)
    factor: FloatArray = table(np.float64, 3)
    multipliers: FloatArray = table(np.float64, 2)
    changes: FloatArray = table(np.float64, 2)
    # The row of the caller's that each lane is solving, and how far it has got.
    rows: IntArray = table(np.int64)
    progress: FloatArray = table(np.float64, 2)


open_state, open_batch = opener(SolverState), opener(Batch)


def _work_shapes(joints: int, bodies: int) -> dict[str, tuple[int, ...]]:
    return {
        "q": (joints,),
        "target": (3, 4),
        "joint_axes": (bodies, 3),
        "joint_origins": (bodies, 3),
        "error": (6,),
        "jacobian": (joints, 6),
        "factor": (6, 6),
        "multipliers": (6,),
        "changes": (joints,),
    }


def new_state(robot: Robot, link: Tracked) -> SolverState:
    chain, count = kinematics_of(robot).chain(link), len(robot.joint_names)
    if not count:
        raise PlanningError(f"{robot.name!r} has no joint that moves")
    return SolverState(
        chain=chain,
        lower=robot.lower,
        upper=robot.upper,
        active=np.isin(np.arange(count), chain[:-1, SOURCE]) & joint_space_of(robot).active,
        joint_weights=np.ones(count),
        axis=np.zeros(3),
        frame=np.zeros((3, 4)),
        random=np.zeros(1, np.uint64),
        **{name: np.zeros(shape) for name, shape in _work_shapes(count, len(chain)).items()},
    )


def new_batch(state: SolverState) -> Batch:
    shapes = _work_shapes(len(state.q), len(state.chain)) | {"progress": (4,)}
    lanes = {name: empty_lanes(math.prod(shape), np.float64).reshape(*shape, WIDTH) for name, shape in shapes.items()}
    return Batch(rows=np.empty(WIDTH, np.int64), **lanes)


@inline
def column_of(matrix: FloatArray, column: int) -> Vector:
    return load(matrix, (0, column)), load(matrix, (1, column)), load(matrix, (2, column))


@inline
def _vector_at(matrix: FloatArray, row: int, first: int) -> Vector:
    return load(matrix, (row, first)), load(matrix, (row, first + 1)), load(matrix, (row, first + 2))


@inline
def _store_vector(matrix: FloatArray, row: int, first: int, vector: Vector) -> None:
    for axis in range(3):
        store(matrix, (row, first + axis), vector[axis])


@inline
def set_error(work: SolverState | Batch, shift: Vector, turn: Vector) -> None:
    for axis in range(3):
        store(work.error, axis, shift[axis])
        store(work.error, 3 + axis, turn[axis])


@inline
def link_frame(state: SolverState, work: SolverState | Batch) -> Frame:
    """Forward kinematics at `q`. It keeps each body's axis and origin, for the Jacobian."""
    chain, zero = state.chain, 0.0 * load(work.q, 0)
    frame = (zero + 1.0, zero, zero), (zero, zero + 1.0, zero), (zero, zero, zero + 1.0), (zero, zero, zero)
    for index in range(len(chain)):
        step = chain[index]
        frame = mounted(frame, step)
        if index < len(chain) - 1:
            frame = moved(frame, step, load(work.q, int(step[SOURCE])))
        _store_vector(work.joint_axes, index, 0, frame[2])
        _store_vector(work.joint_origins, index, 0, frame[3])
    return frame


@inline
def _turn_to_target(frame: Frame, target: FloatArray, pointing: Vector, is_full: Mask) -> tuple[Vector, Lanes]:
    """A rotation vector and its angle: for the whole frame, or else for the axis that is `pointing`."""
    x, y, z, _ = frame
    a, b, c = column_of(target, 0), column_of(target, 1), column_of(target, 2)
    sine_axis = either(is_full, scaled(plus(plus(cross(x, a), cross(y, b)), cross(z, c)), 0.5), cross(pointing, a))
    cosine = where(is_full, (dot(x, a) + dot(y, b) + dot(z, c) - 1.0) * 0.5, dot(pointing, a))
    sine = sqrt(dot(sine_axis, sine_axis))
    angle, spare = angle_from(sine, cosine), either(is_full, _ANY_AXIS, cross(pointing, _ANY_AXIS))
    return either(sine < 1e-9, scaled(spare, angle), scaled(sine_axis, angle / sine)), angle


@inline
def linearise_at(
    state: SolverState, work: SolverState | Batch, frame: Frame, mode: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """Fill in the weighted error and Jacobian for the `link_frame`. Gives the distance, angle and squared error."""
    x, y, z, origin = frame
    is_free, is_full = mode < ANY + 0.5, ~(mode < FULL - 0.5)
    pointing = either(is_full, _ZERO, combined(x, y, z, triple(state.axis)))
    turn, angle = _turn_to_target(frame, work.target, pointing, is_full)
    angle, zero = where(is_free, 0.0, angle), 0.0 * origin[0]
    weight = where(is_free, zero, state.angle_weight)
    miss = scaled(minus(column_of(work.target, 3), origin), state.position_weight)
    set_error(work, miss, either(is_free, _ZERO, scaled(turn, weight)))
    chain, jacobian = state.chain, work.jacobian
    for joint in range(len(jacobian)):
        for row in range(6):
            store(jacobian, (joint, row), zero)
    for index in range(len(chain) - 1):
        step = chain[index]
        joint = int(step[SOURCE])
        gain = step[MULTIPLIER] * state.active[joint] * state.joint_weights[joint]
        linear = axis = scaled(_vector_at(work.joint_axes, index, 0), gain)
        if not step[PRISMATIC]:
            linear = cross(axis, minus(origin, _vector_at(work.joint_origins, index, 0)))
            # Spinning about the pointing axis does not change where it points.
            angular = scaled(minus(axis, scaled(pointing, dot(axis, pointing))), weight)
            _store_vector(jacobian, joint, 3, plus(_vector_at(jacobian, joint, 3), angular))
        _store_vector(jacobian, joint, 0, plus(_vector_at(jacobian, joint, 0), scaled(linear, state.position_weight)))
    return sqrt(dot(miss, miss)), angle, dot(miss, miss) + (angle * weight) * (angle * weight)


@inline
def _solve_normal_equations(work: SolverState | Batch, damping: Lanes) -> None:
    """Put (J J' + damping) \\ error in `multipliers`, by Cholesky's method."""
    factor, multipliers, jacobian = work.factor, work.multipliers, work.jacobian
    for row in range(6):
        for column in range(row + 1):
            total = damping * (1.0 if row == column else 0.0)
            for joint in range(len(jacobian)):
                total = total + load(jacobian, (joint, row)) * load(jacobian, (joint, column))
            for inner in range(column):
                total = total - load(factor, (row, inner)) * load(factor, (column, inner))
            entry = 1.0 / sqrt(greater(total, 1e-30)) if row == column else total * load(factor, (column, column))
            store(factor, (row, column), entry)
        total = load(work.error, row)
        for inner in range(row):
            total = total - load(factor, (row, inner)) * load(multipliers, inner)
        store(multipliers, row, total * load(factor, (row, row)))
    for row in range(5, -1, -1):
        total = load(multipliers, row)
        for inner in range(row + 1, 6):
            total = total - load(factor, (inner, row)) * load(multipliers, inner)
        store(multipliers, row, total * load(factor, (row, row)))


@internal
def step_lanes(state: SolverState, work: SolverState | Batch, damping: Lanes, lanes: Mask) -> None:
    """Move `q` against the error. A joint that would push on its limit is left out, and the others make up for it."""
    jacobian, lower, upper, zero = work.jacobian, state.lower, state.upper, 0.0 * damping
    for _ in range(3):
        _solve_normal_equations(work, damping)
        any_pinned, longest = 0, zero + LONGEST_STEP
        for joint in range(len(jacobian)):
            q, change = load(work.q, joint), zero
            for row in range(6):
                change = change + load(jacobian, (joint, row)) * load(work.multipliers, row)
            pinned = lanes & (((change < 0.0) & ~(lower[joint] < q)) | ((zero < change) & ~(q < upper[joint])))
            if pinned:
                for row in range(6):
                    store(jacobian, (joint, row), where(pinned, 0.0, load(jacobian, (joint, row))))
            change = where(pinned, 0.0, change * state.joint_weights[joint])
            store(work.changes, joint, change)
            any_pinned, longest = any_pinned | pinned, greater(absolute(change), longest)
        if not any_pinned:
            break
    scale = LONGEST_STEP / longest
    for joint in range(len(jacobian)):
        if state.active[joint]:
            q = load(work.q, joint)
            stepped = lesser(greater(q + load(work.changes, joint) * scale, lower[joint]), upper[joint])
            store(work.q, joint, where(lanes, stepped, q))


@inline
def count_stalls(stalls: Lanes, square: Lanes, least_square: Lanes) -> Lanes:
    return where(least_square * _STALL < square, stalls + 1.0, stalls)


@inline
def is_going(state: SolverState, distance: Lanes, angle: Lanes, stalls: Lanes, fraction: float) -> Mask:
    """Whether the errors are still falling, and are not yet `fraction` of the tolerances."""
    is_far = (fraction * state.position_tolerance < distance) | (fraction * state.angle_tolerance < angle)
    return is_far & (stalls < MAX_STALLS + 0.5)


@inline
def damping_for(state: SolverState, square: Lanes, stalls: Lanes) -> Lanes:
    """Damping that falls with the error is steady far away and fast close by (Sugihara, 2011).

    An arm stretched towards a goal out of reach needs more, or it swings about. Without the floor, a joint that has
    almost no effect would swing far to mend an error that does not matter.
    """
    floor = min(10 * state.position_tolerance**2, 1e-6) + 1e-14
    return (0.1 + stalls * stalls) * square + floor


@separate
def linearise(state: SolverState) -> float:
    """Fill in the frame, the errors and the Jacobian at `q`, and give the weighted error's square."""
    frame = link_frame(state, state)
    for column in range(4):
        state.frame[0, column], state.frame[1, column], state.frame[2, column] = frame[column]
    state.distance, state.angle, square = linearise_at(state, state, frame, state.mode)
    return square


@separate
def take_step(state: SolverState, damping: float) -> None:
    step_lanes(state, state, damping, True)


@separate
def converge(state: SolverState, fraction: float) -> bool:
    """Move `q` until its errors are `fraction` of the tolerances or stop falling. Gives whether it met the goal."""
    least_square, stalls = math.inf, 0.0
    for iteration in range(MAX_ITERATIONS + 1):
        square = linearise(state)
        stalls, least_square = count_stalls(stalls, square, least_square), min(square, least_square)
        if iteration == MAX_ITERATIONS or not is_going(state, state.distance, state.angle, stalls, fraction):
            break
        take_step(state, damping_for(state, square, stalls))
        state.iterations += 1
    return state.distance <= state.position_tolerance and state.angle <= state.angle_tolerance
