"""The frame and the Jacobian of one link, in a kernel: for a single pose, NumPy would spend its time on calls."""

import math

from robots._jit.compiler import inline, kernel
from robots._jit.vectors import Vector, cross, minus, plus, scaled
from robots.model.configuration import LARGEST_VALUE
from robots.values import FloatArray

# A row of a chain has three rows of a frame in the one before, and then these. The last is the link, with no joint.
_SOURCE, _MULTIPLIER, _OFFSET, _PRISMATIC = range(12, 16)


@inline
def _column(x: Vector, y: Vector, z: Vector, row: FloatArray, column: int) -> Vector:
    return plus(plus(scaled(x, row[column]), scaled(y, row[4 + column])), scaled(z, row[8 + column]))


@inline
def _add(out: FloatArray, top: int, column: int, vector: Vector) -> None:
    for axis in range(3):
        out[top + axis, column] += vector[axis]


@kernel
def walk_chain(chain: FloatArray, joint_count: int, q: FloatArray, out: FloatArray, wants_jacobian: bool) -> bool:
    """`q` has poses end to end. For each, `out` has 4 rows of zeros for a frame, or 6 for a Jacobian.

    It gives whether all the values were usable.
    """
    is_usable = True
    for index in range(len(q)):
        is_usable &= abs(q[index]) < LARGEST_VALUE
    for pose in range(len(q) // joint_count):
        x, y, z, origin = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0), (0.0, 0.0, 0.0)
        for step in range(len(chain)):
            row = chain[step]
            origin = plus(origin, _column(x, y, z, row, 3))
            x, y, z = _column(x, y, z, row, 0), _column(x, y, z, row, 1), _column(x, y, z, row, 2)
            if step == len(chain) - 1:
                break
            joint, along = int(row[_SOURCE]), scaled(z, row[_MULTIPLIER])
            value = q[pose * joint_count + joint] * row[_MULTIPLIER] + row[_OFFSET]
            if row[_PRISMATIC]:
                origin = plus(origin, scaled(z, value))
            else:
                cosine, sine = math.cos(value), math.sin(value)
                x, y = plus(scaled(x, cosine), scaled(y, sine)), minus(scaled(y, cosine), scaled(x, sine))
            if wants_jacobian:
                # Until the link's place is known, its velocity is taken at the world's origin.
                _add(out, 6 * pose, joint, along if row[_PRISMATIC] else cross(origin, along))
                _add(out, 6 * pose + 3, joint, scaled(along, 1 - row[_PRISMATIC]))
        for joint in range(joint_count if wants_jacobian else 0):
            turn = out[6 * pose + 3, joint], out[6 * pose + 4, joint], out[6 * pose + 5, joint]
            _add(out, 6 * pose, joint, cross(turn, origin))
        if not wants_jacobian:
            columns, out[4 * pose + 3, 3] = (x, y, z, origin), 1.0
            for column in range(4):
                _add(out, 4 * pose, column, columns[column])
    return is_usable
