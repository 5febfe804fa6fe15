"""Damped least squares for WIDTH targets at once, in float64 lanes. The steps are those of `damped_least_squares`.

A lane that finishes takes the next row, so a row's result does not depend on its neighbours.
"""

import math

import numpy as np

from planners.inverse_kinematics.damped_least_squares import (
    ANY,
    ANY_AXIS,
    FULL,
    LONGEST_STEP,
    MAX_STALLS,
    STALL,
    SolverState,
    column_of,
    combined,
    open_state,
)
from robots._jit.bundle import Address, Bundle, opener, table
from robots._jit.compiler import inline, internal, kernel
from robots._jit.lanes import (
    ALL_LANES,
    WIDTH,
    Lanes,
    Mask,
    absolute,
    empty_lanes,
    greater,
    lesser,
    load,
    nearest_integer,
    sqrt,
    store,
    where,
    wide,
)
from robots._jit.vectors import Vector, cross, dot, either, minus, plus, scaled, triple, widened
from robots.values import FloatArray, IntArray

# A call returns to Python, so that Ctrl-C is seen, once it has taken about this many steps of all its lanes.
_SLICE_STEPS = 4000
_IDLE = -1
# The rows of `Batch.progress`. The turn's error is measured as a chord, 2 sin(angle / 2), which needs no arc tangent.
_MODE, _DISTANCE, _CHORD, _LEAST, _STALLS, _ITERATIONS = range(6)


class Batch(Bundle):
    """One thread's lanes. Fields are as in `SolverState`, with each vector and matrix laid out along the rows."""

    rows: IntArray = table(np.int64)
    # For each joint, how readily it moves beside the others; zero if it may not.
    mobility: FloatArray = table(np.float64)
    q: FloatArray = table(np.float64, 2)
    target: FloatArray = table(np.float64, 2)
    progress: FloatArray = table(np.float64, 2)
    joint_axes: FloatArray = table(np.float64, 2)
    joint_origins: FloatArray = table(np.float64, 2)
    error: FloatArray = table(np.float64, 2)
    jacobian: FloatArray = table(np.float64, 2)
    factor: FloatArray = table(np.float64, 2)
    multipliers: FloatArray = table(np.float64, 2)
    changes: FloatArray = table(np.float64, 2)


_open_batch = opener(Batch)


def new_batch(state: SolverState) -> Batch:
    joints, steps = len(state.q), len(state.steps)
    sizes = {
        "q": joints,
        "changes": joints,
        "jacobian": 6 * joints,
        "joint_axes": 3 * steps,
        "joint_origins": 3 * steps,
    }
    sizes |= {"target": 12, "progress": 6, "error": 6, "factor": 36, "multipliers": 6}
    lanes = {name: empty_lanes(size, np.float64) for name, size in sizes.items()}
    return Batch(rows=np.empty(WIDTH, np.int64), mobility=np.empty(joints), **lanes)


@inline
def _vector(array: FloatArray, index: int) -> Vector:
    return load(array, 3 * index), load(array, 3 * index + 1), load(array, 3 * index + 2)


@inline
def _store_vector(array: FloatArray, index: int, vector: Vector) -> None:
    store(array, 3 * index, vector[0])
    store(array, 3 * index + 1, vector[1])
    store(array, 3 * index + 2, vector[2])


@inline
def _sine_and_cosine(angle: Lanes) -> tuple[Lanes, Lanes]:
    """Within 1e-13, from Taylor series of the half angle."""
    half = (angle - nearest_integer(angle * (1 / math.tau)) * math.tau) * 0.5
    square, sine, cosine = half * half, wide(1.0), wide(1.0)
    for power in range(18, 0, -2):
        sine = 1.0 - square * sine * (1 / (power * (power + 1)))
        cosine = 1.0 - square * cosine * (1 / (power * (power - 1)))
    sine = sine * half
    return 2.0 * sine * cosine, 1.0 - 2.0 * sine * sine


@inline
def _link_frame(state: SolverState, batch: Batch) -> tuple[Vector, Vector, Vector, Vector]:
    x, y, z = widened((1.0, 0.0, 0.0)), widened((0.0, 1.0, 0.0)), widened((0.0, 0.0, 1.0))
    origin = widened((0.0, 0.0, 0.0))
    for index in range(len(state.steps)):
        step = state.steps[index]
        origin = plus(origin, combined(x, y, z, column_of(step.origin, 3)))
        x, y, z = (
            combined(x, y, z, column_of(step.origin, 0)),
            combined(x, y, z, column_of(step.origin, 1)),
            combined(x, y, z, column_of(step.origin, 2)),
        )
        value = load(batch.q, step.source) * step.multiplier + step.offset
        if step.prismatic:
            origin = plus(origin, scaled(z, value))
        else:
            sine, cosine = _sine_and_cosine(value)
            x, y = plus(scaled(x, cosine), scaled(y, sine)), minus(scaled(y, cosine), scaled(x, sine))
        _store_vector(batch.joint_axes, index, z)
        _store_vector(batch.joint_origins, index, origin)
    return x, y, z, origin


@internal
def _linearise(state: SolverState, batch: Batch) -> Lanes:
    x, y, z, origin = _link_frame(state, batch)
    a, b, c = _vector(batch.target, 0), _vector(batch.target, 1), _vector(batch.target, 2)
    mode, zero = load(batch.progress, _MODE), widened((0.0, 0.0, 0.0))
    full, free = ~(mode < FULL - 0.5), mode < ANY + 0.5
    pointing, direction = combined(x, y, z, triple(state.axis)), combined(a, b, c, triple(state.axis))
    sine_axis = either(full, scaled(plus(plus(cross(x, a), cross(y, b)), cross(z, c)), 0.5), cross(pointing, direction))
    cosine = where(full, (dot(x, a) + dot(y, b) + dot(z, c) - 1.0) * 0.5, dot(pointing, direction))
    turn = scaled(sine_axis, 1.0 / sqrt(greater((1.0 + cosine) * 0.5, 1e-12)))
    spare = either(full, widened(ANY_AXIS), cross(pointing, ANY_AXIS))
    turn = either(free, zero, either(cosine < -1 + 1e-9, scaled(spare, 2.0), turn))
    miss, weight = minus(_vector(batch.target, 3), origin), where(free, wide(0.0), state.angle_weight)
    store(batch.progress, _DISTANCE, sqrt(dot(miss, miss)))
    store(batch.progress, _CHORD, sqrt(dot(turn, turn)))
    turn, pointing = scaled(turn, weight), either(full, zero, pointing)
    _store_vector(batch.error, 0, miss)
    _store_vector(batch.error, 1, turn)
    for row in range(len(batch.jacobian)):
        store(batch.jacobian, row, wide(0.0))
    for index in range(len(state.steps) - 1):
        step = state.steps[index]
        axis = scaled(_vector(batch.joint_axes, index), step.multiplier * batch.mobility[step.source])
        linear = axis if step.prismatic else cross(axis, minus(origin, _vector(batch.joint_origins, index)))
        angular = zero if step.prismatic else scaled(minus(axis, scaled(pointing, dot(axis, pointing))), weight)
        row = 2 * step.source
        _store_vector(batch.jacobian, row, plus(_vector(batch.jacobian, row), linear))
        _store_vector(batch.jacobian, row + 1, plus(_vector(batch.jacobian, row + 1), angular))
    return dot(miss, miss) + dot(turn, turn)


@inline
def _solve_normal_equations(state: SolverState, batch: Batch, damping: Lanes) -> None:
    factor, multipliers, jacobian = batch.factor, batch.multipliers, batch.jacobian
    for row in range(6):
        for column in range(row + 1):
            total = damping if row == column else wide(0.0)
            for joint in range(len(state.active)):
                total = total + load(jacobian, 6 * joint + row) * load(jacobian, 6 * joint + column)
            for inner in range(column):
                total = total - load(factor, 6 * row + inner) * load(factor, 6 * column + inner)
            entry = 1.0 / sqrt(greater(total, 1e-30)) if row == column else total * load(factor, 7 * column)
            store(factor, 6 * row + column, entry)
        total = load(batch.error, row)
        for inner in range(row):
            total = total - load(factor, 6 * row + inner) * load(multipliers, inner)
        store(multipliers, row, total * load(factor, 7 * row))
    for row in range(5, -1, -1):
        total = load(multipliers, row)
        for inner in range(row + 1, 6):
            total = total - load(factor, 6 * inner + row) * load(multipliers, inner)
        store(multipliers, row, total * load(factor, 7 * row))


@internal
def _take_step(state: SolverState, batch: Batch, damping: Lanes, lanes: Mask) -> None:
    longest = wide(LONGEST_STEP)
    for _ in range(3):
        _solve_normal_equations(state, batch, damping)
        any_pinned, longest = 0, wide(LONGEST_STEP)
        for joint in range(len(state.active)):
            q, change = load(batch.q, joint), wide(0.0)
            for row in range(6):
                change = change + load(batch.jacobian, 6 * joint + row) * load(batch.multipliers, row)
            falls = change < 0.0
            pinned = ALL_LANES & ((falls & ~(state.lower[joint] < q)) | (~falls & ~(q < state.upper[joint])))
            for row in range(6 if pinned else 0):
                store(batch.jacobian, 6 * joint + row, where(pinned, 0.0, load(batch.jacobian, 6 * joint + row)))
            change = where(pinned, 0.0, change * batch.mobility[joint])
            store(batch.changes, joint, change)
            any_pinned, longest = any_pinned | pinned, greater(absolute(change), longest)
        if not any_pinned & lanes:
            break
    scale = LONGEST_STEP / longest
    for joint in range(len(state.active)):
        if state.active[joint]:
            q = load(batch.q, joint)
            moved = lesser(greater(q + load(batch.changes, joint) * scale, state.lower[joint]), state.upper[joint])
            store(batch.q, joint, where(lanes, moved, q))


@inline
def _take_row(batch: Batch, slot: int, row: int, frames: FloatArray, modes: IntArray, q: FloatArray) -> None:
    batch.rows[slot], progress = row, batch.progress
    progress[_MODE, slot], progress[_LEAST, slot] = modes[row], math.inf
    progress[_STALLS, slot] = progress[_ITERATIONS, slot] = 0.0
    for column in range(4):
        for axis in range(3):
            batch.target[3 * column + axis, slot] = frames[row, axis, column]
    for joint in range(q.shape[1]):
        batch.q[joint, slot] = q[row, joint]


@inline
def _give_row(batch: Batch, slot: int, q: FloatArray, errors: FloatArray) -> None:
    row, batch.rows[slot] = batch.rows[slot], _IDLE
    errors[row, 0], errors[row, 1] = batch.progress[_DISTANCE, slot], batch.progress[_CHORD, slot]
    for joint in range(q.shape[1]):
        q[row, joint] = batch.q[joint, slot]


@kernel
def solve_rows(
    state_at: Address,
    batch_at: Address,
    first: int,
    frames: FloatArray,
    modes: IntArray,
    max_iterations: int,
    fraction: float,
    q: FloatArray,
    errors: FloatArray,
) -> int:
    """Move each row of `q` to its frame, until the errors are `fraction` of the tolerances or stop falling.

    Each row of `errors` gets a distance and a chord. It gives the row to go on from.
    """
    state, batch = open_state(state_at), _open_batch(batch_at)
    least_damping, progress = min(10 * state.position_tolerance**2, 1e-6) + 1e-14, batch.progress
    for slot in range(WIDTH):
        batch.rows[slot] = _IDLE
    steps = 0
    while True:
        busy = 0
        for slot in range(WIDTH):
            if batch.rows[slot] == _IDLE and first < len(q) and steps < _SLICE_STEPS:
                _take_row(batch, slot, first, frames, modes, q)
                first += 1
            busy |= (batch.rows[slot] != _IDLE) << slot
        if not busy:
            return first
        square, least = _linearise(state, batch), load(progress, _LEAST)
        stalls = load(progress, _STALLS) + where(least * STALL < square, wide(1.0), 0.0)
        iterations = load(progress, _ITERATIONS) + 1.0
        store(progress, _STALLS, stalls)
        store(progress, _LEAST, lesser(square, least))
        store(progress, _ITERATIONS, iterations)
        close = (load(progress, _DISTANCE) < fraction * state.position_tolerance) & (
            load(progress, _CHORD) < fraction * state.angle_tolerance
        )
        going = busy & ~close & (stalls < MAX_STALLS + 0.5) & (iterations < max_iterations + 0.5)
        for slot in range(WIDTH):
            if (busy & ~going) >> slot & 1:
                _give_row(batch, slot, q, errors)
                state.iterations += int(progress[_ITERATIONS, slot]) - 1
        if going:
            _take_step(state, batch, (0.1 + stalls * stalls) * square + least_damping, going)
        steps += 1
