"""The kernels of `IkSolver`: where attempts start, and the loops that make them, one at a time or WIDTH at once."""

import math

from planners.inverse_kinematics.damped_least_squares import (
    DIRECTION,
    Batch,
    SolverState,
    converge,
    count_stalls,
    damping_for,
    is_going,
    linearise,
    linearise_at,
    link_frame,
    open_batch,
    open_state,
    step_lanes,
)
from planners.inverse_kinematics.sampling import copy_row, drawn_range, uniform
from robots._jit.bundle import Address
from robots._jit.compiler import inline, kernel
from robots._jit.lanes import WIDTH, lane, lesser, load, store
from robots._jit.vectors import dot, row_of, triple
from robots.values import FloatArray, IntArray

# Steps go on until the error is this fraction of the tolerance, which costs about one more.
_POLISH = 1e-3
# A call returns to Python, so that Ctrl-C is seen, once it has taken about this many steps of all its lanes.
_SLICE_STEPS = 4000
# How far each joint may start from a known solution, in radians. Such an attempt takes about four steps.
_NUDGE = 0.3
_IDLE = -1
# The rows of `Batch.progress`.
_MODE, _LEAST_SQUARE, _STALLS, _ITERATIONS = range(4)


@inline
def _start_attempt(state: SolverState, near: FloatArray, seed: int, attempt: int, q: FloatArray) -> None:
    """Attempt 0 starts at `near`. Each other draws the active joints from random numbers of its own."""
    copy_row(near, q)
    if attempt:
        state.random[0] = seed * 1_000_003 + attempt * 7919
        for joint in range(len(q)):
            if state.active[joint]:
                low, high = drawn_range(state.lower[joint], state.upper[joint], near[joint], near[joint])
                q[joint] = low + (high - low) * uniform(state.random)


@kernel
def scatter(state_at: Address, near: FloatArray, seed: int, stride: int, first: int, starts: FloatArray) -> None:
    """Fill `starts` with where attempt `first` starts for each row of `near`, then the next attempt, and so on.

    Each row's seed is `stride` more than the last one's.
    """
    state = open_state(state_at)
    for row in range(len(starts)):
        attempt, owner = divmod(row, len(near))
        _start_attempt(state, near[owner], seed + owner * stride, first + attempt, starts[row])


@kernel
def scatter_around(state_at: Address, centres: FloatArray, seed: int, starts: FloatArray) -> None:
    """Give each row of `centres` an equal run of `starts` close to it. Lanes then work on like poses."""
    state = open_state(state_at)
    state.random[0] = seed
    for row in range(len(starts)):
        copy_row(centres[row * len(centres) // len(starts)], starts[row])
        for joint in range(starts.shape[1]):
            if state.active[joint]:
                value = starts[row, joint] + _NUDGE * (2 * uniform(state.random) - 1)
                starts[row, joint] = min(max(value, state.lower[joint]), state.upper[joint])


@kernel
def measure_errors(state_at: Address) -> None:
    linearise(open_state(state_at))


@kernel
def find_solution(
    state_at: Address, near: FloatArray, seed: int, first: int, end: int, q: FloatArray, errors: FloatArray
) -> bool:
    """Make attempts until one meets the goal, and give whether one did. Otherwise `q` gets the nearest miss."""
    state, least_miss = open_state(state_at), math.inf
    state.iterations = 0
    for attempt in range(first, end):
        _start_attempt(state, near, seed, attempt, state.q)
        solved = converge(state, _POLISH)
        miss = state.distance + state.angle * state.angle_weight
        if solved or attempt == first or miss < least_miss:
            copy_row(state.q, q[0])
            errors[0, 0], errors[0, 1], least_miss = state.distance, state.angle, miss
        if solved:
            return True
    return False


@inline
def _fill_lane(state: SolverState, batch: Batch, slot: int, frame: FloatArray, mode: int, q: FloatArray) -> None:
    progress = batch.progress
    progress[_MODE, slot], progress[_LEAST_SQUARE, slot] = mode, math.inf
    progress[_STALLS, slot] = progress[_ITERATIONS, slot] = 0.0
    for row in range(3):
        for column in range(4):
            batch.target[row, column, slot] = frame[row, column]
        if mode == DIRECTION:
            batch.target[row, 0, slot] = dot(row_of(frame, row), triple(state.axis))
    for joint in range(len(q)):
        batch.q[joint, slot] = q[joint]


@kernel
def solve_rows(
    state_at: Address,
    batch_at: Address,
    first: int,
    frames: FloatArray,
    modes: IntArray,
    max_iterations: int,
    q: FloatArray,
    errors: FloatArray,
) -> int:
    """Move each row of `q` to its frame, as `converge` would. The frames repeat. It gives the row to go on from.

    A lane that finishes takes the next row, so a row's result does not depend on its neighbours.
    """
    state, batch = open_state(state_at), open_batch(batch_at)
    progress, rows, steps = batch.progress, batch.rows, 0
    rows[:] = _IDLE
    while True:
        busy = 0
        for slot in range(WIDTH):
            if rows[slot] == _IDLE and first < len(q) and steps < _SLICE_STEPS:
                target = first % len(frames)
                _fill_lane(state, batch, slot, frames[target], modes[target], q[first])
                rows[slot], first = first, first + 1
            busy |= (rows[slot] != _IDLE) << slot
        if not busy:
            return first
        distance, angle, square = linearise_at(state, batch, link_frame(state, batch), load(progress, _MODE))
        least_square, iterations = load(progress, _LEAST_SQUARE), load(progress, _ITERATIONS)
        stalls = count_stalls(load(progress, _STALLS), square, least_square)
        store(progress, _STALLS, stalls)
        store(progress, _LEAST_SQUARE, lesser(square, least_square))
        store(progress, _ITERATIONS, iterations + 1.0)
        going = busy & is_going(state, distance, angle, stalls, _POLISH) & (iterations < max_iterations - 0.5)
        for slot in range(WIDTH):
            if (busy & ~going) >> slot & 1:
                row, rows[slot] = rows[slot], _IDLE
                errors[row, 0], errors[row, 1] = lane(distance, slot), lane(angle, slot)
                for joint in range(q.shape[1]):
                    q[row, joint] = batch.q[joint, slot]
                state.iterations += int(lane(iterations, slot))
        if going:
            step_lanes(state, batch, damping_for(state, square, stalls), going)
        steps += 1
