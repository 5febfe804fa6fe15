"""Proving that a target is beyond an arm's reach.

A point on a joint's axis stays put in the links on both sides of that joint. So a string that runs through one point of
each axis keeps its length however the arm moves, and the arm reaches no further than it. The shortest such string gives
the true reach of an arm without limits (Borcea and Streinu, 2011). Any other is a bound too, so the search for it need
not converge.
"""

import math

from planners.inverse_kinematics.damped_least_squares import (
    ANY,
    FULL,
    SolverState,
    column_of,
    linearise,
    open_state,
)
from planners.inverse_kinematics.sampling import copy_row
from robots._jit.bundle import Address
from robots._jit.compiler import inline, internal, kernel
from robots._jit.rotations import across
from robots._jit.vectors import Vector, combined, dot, minus, plus, row_of, scaled, triple
from robots.model.chains import MULTIPLIER, PRISMATIC, SOURCE
from robots.values import FloatArray, IntArray

# What is proven out of reach: nothing, the link's position, or where the goal puts the axis of the last joint.
UNPROVEN, POSITION, WRIST = range(3)

# Each sweep softens the string's corners less, in metres. Without that, points that have met could not move on.
_SWEEPS, _FIRST_SOFTENING, _SOFTENING_FACTOR = 40, 0.2, 0.85
_ROUNDING = 1e-9


@inline
def _length(vector: Vector) -> float:
    return math.sqrt(dot(vector, vector))


@inline
def _set_row(matrix: FloatArray, row: int, vector: Vector) -> None:
    matrix[row, 0], matrix[row, 1], matrix[row, 2] = vector


@inline
def _turns(state: SolverState, row: int) -> bool:
    return state.active[int(state.chain[row, SOURCE])] and not state.chain[row, PRISMATIC]


@inline
def _half_travel(state: SolverState, row: int) -> float:
    step = state.chain[row]
    joint = int(step[SOURCE])
    slides = state.active[joint] and step[PRISMATIC] != 0
    return abs(step[MULTIPLIER]) * (state.upper[joint] - state.lower[joint]) / 2 if slides else 0.0


@internal
def _pull_taut(state: SolverState, rows: IntArray) -> float:
    """Slide the `joint_origins` of these rows along their axes to shorten the string through them; give its length."""
    points, softening, length = state.joint_origins, _FIRST_SOFTENING, 0.0
    for _ in range(_SWEEPS):
        for place in range(len(rows)):
            # The last row of a chain is the link itself.
            if rows[place] == len(points) - 1 or len(rows) == 1:
                continue
            point, axis, pull, total = row_of(points, rows[place]), row_of(state.joint_axes, rows[place]), 0.0, 0.0
            for other in range(place - 1 if place else 1, min(place + 2, len(rows)), 2):
                offset = minus(row_of(points, rows[other]), point)
                weight = 1.0 / (_length(across(offset, axis)) + softening)
                pull, total = pull + weight * dot(offset, axis), total + weight
            _set_row(points, rows[place], plus(point, scaled(axis, pull / total)))
        softening *= _SOFTENING_FACTOR
    for place in range(1, len(rows)):
        length += _length(minus(row_of(points, rows[place]), row_of(points, rows[place - 1])))
    return length


@internal
def _distance_from(state: SolverState, first: int, point: Vector, slid: FloatArray) -> float:
    """A lower bound on how far a point is from the start of the string, less what the slides can make up."""
    offset = rest = minus(point, row_of(state.joint_origins, first))
    # Slides before the first turning joint, such as a rail's, keep their directions.
    slid[:] = 0.0
    for _ in range(4):
        for row in range(first):
            axis, half = row_of(state.joint_axes, row), _half_travel(state, row)
            value = min(max(slid[row] + dot(rest, axis), -half), half)
            rest, slid[row] = minus(rest, scaled(axis, value - slid[row])), value
    away = scaled(rest, 1.0 / (_length(rest) + _ROUNDING))
    distance = dot(offset, away)
    for row in range(len(state.chain) - 1):
        distance -= _half_travel(state, row) * (abs(dot(row_of(state.joint_axes, row), away)) if row < first else 1.0)
    return distance - _ROUNDING * (1.0 + _length(offset))


@kernel
def prove_out_of_reach(
    state_at: Address,
    nears: FloatArray,
    frames: FloatArray,
    modes: IntArray,
    tolerances: FloatArray,
    rows: IntArray,
    slid: FloatArray,
    proven: IntArray,
) -> None:
    """Say in `proven` what is out of reach of each target. `rows` and `slid` have room for each row of the chain.

    An endless slide makes the bounds NaN, which proves nothing.
    """
    state = open_state(state_at)
    last, points = len(state.chain) - 1, state.joint_origins
    for target in range(len(frames)):
        copy_row(nears[target], state.q)
        count = 0
        for row in range(last):
            joint = int(state.chain[row, SOURCE])
            if _half_travel(state, row):
                state.q[joint] = (state.lower[joint] + state.upper[joint]) / 2
            if _turns(state, row):
                rows[count], count = row, count + 1
        rows[count] = last
        linearise(state)
        frame, position = frames[target], column_of(frames[target], 3)
        reach = _pull_taut(state, rows[: count + 1]) + tolerances[target, 0]
        proven[target] = POSITION if _distance_from(state, rows[0], position, slid) > reach else UNPROVEN
        if proven[target] or modes[target] == ANY or not count:
            continue
        reach = _pull_taut(state, rows[:count]) + tolerances[target, 0]
        offset, link = minus(row_of(points, rows[count - 1]), row_of(points, last)), state.frame
        wrist = dot(offset, column_of(link, 0)), dot(offset, column_of(link, 1)), dot(offset, column_of(link, 2))
        if modes[target] != FULL:
            # Only its place along the link's axis is fixed.
            loose = across(wrist, triple(state.axis))
            wrist, reach = minus(wrist, loose), reach + _length(loose)
        placed = plus(position, combined(column_of(frame, 0), column_of(frame, 1), column_of(frame, 2), wrist))
        if _distance_from(state, rows[0], placed, slid) > reach + tolerances[target, 1] * _length(wrist):
            proven[target] = WRIST
