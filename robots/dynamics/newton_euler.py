"""The recursive Newton-Euler algorithm (Luh, Walker and Paul, 1980), in each body's own frame, for a state a lane."""

import math
from typing import Any

from robots._jit.compiler import inline, internal, kernel
from robots._jit.lanes import WIDTH, Lanes, load, nearest_integer, store, wide
from robots._jit.vectors import Vector, cross, dot, minus, plus, row_of, scaled, triple
from robots.values import FloatArray, RecordArray

# The vectors in a body's scratch memory. Its frame in its parent's comes first: the three axes, and the origin.
_ORIGIN, SPIN, SPIN_RATE, ACCELERATION, FORCE, MOMENT, _VECTORS = range(3, 10)
BODY_ROWS = 3 * _VECTORS
# Of a state's memory, which has a row for each joint in each: q and its first two derivatives, and the efforts.
EFFORTS, STATE_BLOCKS = 3, 4
# Taylor series of sin(x) / x and cos(x) in x^2, highest first. They are exact to rounding up to pi / 2.
_SINE, _COSINE = (tuple((-1) ** n / math.factorial(2 * n + odd) for n in range(10, -1, -1)) for odd in (1, 0))


@inline
def get(scratch: FloatArray, body: int, vector: int) -> Vector:
    at = BODY_ROWS * body + 3 * vector
    return load(scratch, at), load(scratch, at + 1), load(scratch, at + 2)


@inline
def put(scratch: FloatArray, body: int, vector: int, value: Vector) -> None:
    at = BODY_ROWS * body + 3 * vector
    store(scratch, at, value[0])
    store(scratch, at + 1, value[1])
    store(scratch, at + 2, value[2])


@inline
def _times(matrix: FloatArray, vector: Vector) -> Vector:
    return dot(row_of(matrix, 0), vector), dot(row_of(matrix, 1), vector), dot(row_of(matrix, 2), vector)


@inline
def _in_body(scratch: FloatArray, body: int, vector: Vector) -> Vector:
    return dot(get(scratch, body, 0), vector), dot(get(scratch, body, 1), vector), dot(get(scratch, body, 2), vector)


@inline
def _in_parent(scratch: FloatArray, body: int, vector: Vector) -> Vector:
    x, y, z = vector
    return plus(
        plus(scaled(get(scratch, body, 0), x), scaled(get(scratch, body, 1), y)), scaled(get(scratch, body, 2), z)
    )


@inline
def _sine_and_cosine(angle: Lanes) -> tuple[Lanes, Lanes]:
    half = angle * 0.5 - nearest_integer(angle * (0.5 / math.pi)) * math.pi
    square, sine, cosine = half * half, wide(0.0), wide(0.0)
    for term in range(len(_SINE)):
        sine, cosine = sine * square + _SINE[term], cosine * square + _COSINE[term]
    sine = sine * half
    return 2.0 * sine * cosine, (cosine - sine) * (cosine + sine)


@inline
def _place(body: Any, own: int, value: Lanes, scratch: FloatArray) -> None:
    sine, cosine = (wide(0.0), wide(1.0)) if body.prismatic else _sine_and_cosine(value)
    slide = value if body.prismatic else wide(0.0)
    for axis in range(3):
        x, y, z = triple(body.origin[axis])
        at = BODY_ROWS * own + axis
        store(scratch, at, x * cosine + y * sine)
        store(scratch, at + 3, y * cosine - x * sine)
        store(scratch, at + 6, wide(z))
        store(scratch, at + 3 * _ORIGIN, body.origin[axis, 3] + z * slide)


@internal
def newton_euler(bodies: RecordArray, gravity: float, scratch: FloatArray, state: FloatArray) -> None:
    """Fill in the state's efforts. `scratch` has BODY_ROWS for the world and for each body."""
    joints, zero = len(state) // STATE_BLOCKS, wide(0.0)
    for vector in range(SPIN, _VECTORS):
        put(scratch, 0, vector, (zero, zero, wide(gravity if vector == ACCELERATION else 0.0)))
    for own in range(1, len(bodies) + 1):
        body = bodies[own - 1]
        _place(body, own, load(state, body.source) * body.multiplier + body.offset, scratch)
        rate = zero, zero, load(state, joints + body.source) * body.multiplier
        change = zero, zero, load(state, 2 * joints + body.source) * body.multiplier
        spin, spin_rate = get(scratch, body.parent, SPIN), get(scratch, body.parent, SPIN_RATE)
        lever = get(scratch, own, _ORIGIN)
        carried = plus(cross(spin_rate, lever), cross(spin, cross(spin, lever)))
        acceleration = _in_body(scratch, own, plus(get(scratch, body.parent, ACCELERATION), carried))
        spin, spin_rate = _in_body(scratch, own, spin), _in_body(scratch, own, spin_rate)
        if body.prismatic:
            acceleration = plus(acceleration, plus(change, scaled(cross(spin, rate), 2.0)))
        else:
            spin, spin_rate = plus(spin, rate), plus(spin_rate, plus(change, cross(spin, rate)))
        put(scratch, own, SPIN, spin)
        put(scratch, own, SPIN_RATE, spin_rate)
        put(scratch, own, ACCELERATION, acceleration)
        first = triple(body.first_moment)
        swinging = plus(cross(spin_rate, first), cross(spin, cross(spin, first)))
        turning = plus(_times(body.tensor, spin_rate), cross(spin, _times(body.tensor, spin)))
        put(scratch, own, FORCE, plus(scaled(acceleration, body.mass), swinging))
        put(scratch, own, MOMENT, plus(turning, cross(first, acceleration)))
    for joint in range(joints):
        store(state, EFFORTS * joints + joint, zero)
    for own in range(len(bodies), 0, -1):
        body, force, moment = bodies[own - 1], get(scratch, own, FORCE), get(scratch, own, MOMENT)
        rotor = load(state, 2 * joints + body.source) * (body.armature * body.multiplier)
        row = EFFORTS * joints + body.source
        store(state, row, load(state, row) + ((force[2] if body.prismatic else moment[2]) + rotor) * body.multiplier)
        force = _in_parent(scratch, own, force)
        moment = minus(_in_parent(scratch, own, moment), cross(force, get(scratch, own, _ORIGIN)))
        put(scratch, body.parent, FORCE, plus(get(scratch, body.parent, FORCE), force))
        put(scratch, body.parent, MOMENT, plus(get(scratch, body.parent, MOMENT), moment))


@inline
def scratch_rows(bodies: RecordArray) -> int:
    return BODY_ROWS * (len(bodies) + 1)


@kernel
def efforts_of(
    bodies: RecordArray, states: FloatArray, gravity: float, memory: FloatArray, efforts: FloatArray
) -> None:
    """`states` is shaped (order, row, joint). `memory` is lanes: the scratch, and then a state."""
    count, joints = efforts.shape
    scratch, state = memory[: scratch_rows(bodies)], memory[scratch_rows(bodies) :][: STATE_BLOCKS * joints]
    for first in range(0, count, WIDTH):
        for order in range(3):
            for slot in range(min(WIDTH, count - first)):
                for joint in range(joints):
                    state[order * joints + joint, slot] = states[order, first + slot, joint]
        newton_euler(bodies, gravity, scratch, state)
        for slot in range(min(WIDTH, count - first)):
            for joint in range(joints):
                efforts[first + slot, joint] = state[EFFORTS * joints + joint, slot]
