"""Walking a chain in kernels: one step of it, its frame and Jacobian, and bounds on how fast that frame changes."""

import math
from typing import TypeAlias

from robots._jit.compiler import inline, kernel
from robots._jit.lanes import Lanes, load, store
from robots._jit.trigonometry import sine_and_cosine
from robots._jit.vectors import Vector, combined, cross, minus, plus, scaled
from robots.model.configuration import LARGEST_VALUE
from robots.values import FloatArray

# A row of `Kinematics.chain` has three rows of a frame in the one before, and then these fields of its `Body`.
SOURCE, MULTIPLIER, OFFSET, PRISMATIC = range(12, 16)
# Its three axes and its origin, in numbers or in lanes.
Frame: TypeAlias = tuple[Vector, Vector, Vector, Vector]


@inline
def _column(step: FloatArray, column: int) -> Vector:
    return step[column], step[4 + column], step[8 + column]


@inline
def mounted(frame: Frame, step: FloatArray) -> Frame:
    """The frame of a row of `Kinematics.chain`, with its joint at zero, from the frame of the row before."""
    x, y, z, origin = frame
    return (
        combined(x, y, z, _column(step, 0)),
        combined(x, y, z, _column(step, 1)),
        combined(x, y, z, _column(step, 2)),
        plus(origin, combined(x, y, z, _column(step, 3))),
    )


@inline
def moved(frame: Frame, step: FloatArray, source_value: Lanes) -> Frame:
    """A `mounted` frame, once the joint that drives its row is at this value."""
    x, y, z, origin = frame
    value = source_value * step[MULTIPLIER] + step[OFFSET]
    if step[PRISMATIC]:
        return x, y, z, plus(origin, scaled(z, value))
    sine, cosine = sine_and_cosine(value)
    return plus(scaled(x, cosine), scaled(y, sine)), minus(scaled(y, cosine), scaled(x, sine)), z, origin


@inline
def _add(out: FloatArray, top: int, column: int, vector: Vector) -> None:
    """Unlike indexing, `load` and `store` spend nothing on negative indices."""
    for axis in range(3):
        store(out, (top + axis, column), load(out, (top + axis, column)) + vector[axis])


@kernel
def walk_chain(chain: FloatArray, joint_count: int, q: FloatArray, out: FloatArray, wants_jacobian: bool) -> bool:
    """`q` has poses end to end. For each, `out` has 4 rows of zeros for a frame, or 6 for a Jacobian.

    It gives whether all the values were usable.
    """
    is_usable = True
    for index in range(len(q)):
        is_usable &= abs(q[index]) < LARGEST_VALUE
    for pose in range(len(q) // joint_count):
        frame = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0), (0.0, 0.0, 0.0)
        for index in range(len(chain) - 1):
            step = chain[index]
            joint, multiplier, is_prismatic = int(step[SOURCE]), step[MULTIPLIER], step[PRISMATIC] != 0
            frame = moved(mounted(frame, step), step, q[pose * joint_count + joint])
            if wants_jacobian:
                # Until the link's place is known, its velocity is taken at the world's origin.
                axis = scaled(frame[2], multiplier)
                _add(out, 6 * pose, joint, axis if is_prismatic else cross(frame[3], axis))
                if not is_prismatic:
                    _add(out, 6 * pose + 3, joint, axis)
        frame = mounted(frame, chain[len(chain) - 1])
        if wants_jacobian:
            for joint in range(joint_count):
                turn = out[6 * pose + 3, joint], out[6 * pose + 4, joint], out[6 * pose + 5, joint]
                _add(out, 6 * pose, joint, cross(turn, frame[3]))
        else:
            out[4 * pose + 3, 3] = 1.0
            for column in range(4):
                _add(out, 4 * pose, column, frame[column])
    return is_usable


@inline
def derivative_bounds(
    chain: FloatArray, extents: FloatArray, rates: FloatArray, accelerations: FloatArray
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Bounds on the first and second derivatives of the chain's origin, and then of any unit vector fixed in its end.

    They hold along any curve on which each joint's value and two derivatives are no larger than those given, in numbers
    or in lanes. The origin's second derivative by joints i <= j is axis i crossed with the Jacobian's column j, or zero
    if i slides; and that column is no longer than the origin's distance from axis j.
    """
    speed = acceleration = turning = turning_acceleration = beyond = 0.0 * load(rates, 0)
    for index in range(len(chain) - 2, -1, -1):
        step, (x, y, z) = chain[index], _column(chain[index + 1], 3)
        joint, gain = int(step[SOURCE]), abs(step[MULTIPLIER])
        rate, change = load(rates, joint) * gain, load(accelerations, joint) * gain
        lever, beyond = beyond + math.sqrt(x * x + y * y), beyond + math.sqrt(x * x + y * y + z * z)
        if step[PRISMATIC]:
            speed, acceleration = speed + rate, acceleration + change
            beyond = beyond + load(extents, joint) * gain + abs(step[OFFSET])
        else:
            acceleration = acceleration + change * lever + rate * (rate * lever + speed * 2.0)
            speed, turning, turning_acceleration = speed + rate * lever, turning + rate, turning_acceleration + change
    return speed, acceleration, turning, turning_acceleration + turning * turning
