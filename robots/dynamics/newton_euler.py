"""The recursive Newton-Euler algorithm (Luh, Walker and Paul, 1980), in each body's own frame."""

import math
from typing import Any

from robots._jit.compiler import inline, internal, kernel
from robots._jit.vectors import Vector, cross, dot, minus, plus, row_of, scaled, triple
from robots.values import FloatArray, RecordArray

# The rows of a body's scratch memory. Its frame in its parent's comes first: the three axes, and the origin.
_ORIGIN, SPIN, SPIN_RATE, ACCELERATION, FORCE, MOMENT, SCRATCH_ROWS = range(3, 10)


@inline
def put(rows: FloatArray, row: int, vector: Vector) -> None:
    rows[row, 0], rows[row, 1], rows[row, 2] = vector


@inline
def _times(matrix: FloatArray, vector: Vector) -> Vector:
    return dot(row_of(matrix, 0), vector), dot(row_of(matrix, 1), vector), dot(row_of(matrix, 2), vector)


@inline
def _in_parent(own: FloatArray, vector: Vector) -> Vector:
    x, y, z = vector
    return plus(plus(scaled(row_of(own, 0), x), scaled(row_of(own, 1), y)), scaled(row_of(own, 2), z))


@inline
def _place(body: Any, value: float, own: FloatArray) -> None:
    sine, cosine, slide = (0.0, 1.0, value) if body.prismatic else (math.sin(value), math.cos(value), 0.0)
    for axis in range(3):
        x, y, z = triple(body.origin[axis])
        own[0, axis], own[1, axis], own[2, axis] = x * cosine + y * sine, y * cosine - x * sine, z
        own[_ORIGIN, axis] = body.origin[axis, 3] + z * slide


@internal
def newton_euler(
    bodies: RecordArray,
    q: FloatArray,
    qd: FloatArray,
    qdd: FloatArray,
    gravity: float,
    scratch: FloatArray,
    efforts: FloatArray,
) -> None:
    """For one state. `scratch` has SCRATCH_ROWS vectors for the world and for each body."""
    scratch[0] = 0.0
    scratch[0, ACCELERATION, 2] = gravity
    for index in range(len(bodies)):
        body, own, parent = bodies[index], scratch[index + 1], scratch[bodies[index].parent]
        _place(body, q[body.source] * body.multiplier + body.offset, own)
        rate, change = (0.0, 0.0, qd[body.source] * body.multiplier), (0.0, 0.0, qdd[body.source] * body.multiplier)
        spin, spin_rate, lever = row_of(parent, SPIN), row_of(parent, SPIN_RATE), row_of(own, _ORIGIN)
        carried = plus(cross(spin_rate, lever), cross(spin, cross(spin, lever)))
        acceleration = _times(own, plus(row_of(parent, ACCELERATION), carried))
        spin, spin_rate = _times(own, spin), _times(own, spin_rate)
        if body.prismatic:
            acceleration = plus(acceleration, plus(change, scaled(cross(spin, rate), 2.0)))
        else:
            spin, spin_rate = plus(spin, rate), plus(spin_rate, plus(change, cross(spin, rate)))
        put(own, SPIN, spin)
        put(own, SPIN_RATE, spin_rate)
        put(own, ACCELERATION, acceleration)
        first = triple(body.first_moment)
        swinging = plus(cross(spin_rate, first), cross(spin, cross(spin, first)))
        turning = plus(_times(body.tensor, spin_rate), cross(spin, _times(body.tensor, spin)))
        put(own, FORCE, plus(scaled(acceleration, body.mass), swinging))
        put(own, MOMENT, plus(turning, cross(first, acceleration)))
    efforts[:] = 0.0
    for index in range(len(bodies) - 1, -1, -1):
        body, own, parent = bodies[index], scratch[index + 1], scratch[bodies[index].parent]
        rotor = body.armature * qdd[body.source] * body.multiplier
        efforts[body.source] += body.multiplier * (own[FORCE if body.prismatic else MOMENT, 2] + rotor)
        force = _in_parent(own, row_of(own, FORCE))
        moment = minus(_in_parent(own, row_of(own, MOMENT)), cross(force, row_of(own, _ORIGIN)))
        put(parent, FORCE, plus(row_of(parent, FORCE), force))
        put(parent, MOMENT, plus(row_of(parent, MOMENT), moment))


@kernel
def efforts_of(
    bodies: RecordArray, states: FloatArray, gravity: float, scratch: FloatArray, efforts: FloatArray
) -> None:
    """`states` is shaped (order, row, joint)."""
    for row in range(len(efforts)):
        newton_euler(bodies, states[0, row], states[1, row], states[2, row], gravity, scratch, efforts[row])
