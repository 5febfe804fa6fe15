"""The postures of six turning joints, if the last three axes meet, or the second to fourth are parallel (Pieper, 1968).

The layout is read from the axes at each call, and all angles are measured from the configuration `near`. In both
layouts, two quantities do not depend on four of the joints. That leaves two equations in two angles, and each other
angle then turns one known vector onto another (Paden, 1985; Elias and Wen, 2022).

What it gives are only starts for the solver, which checks them, and mends what a file's rounding has spoilt.
"""

import math
from typing import TypeAlias

from planners.inverse_kinematics.damped_least_squares import ANY, FULL, SolverState, column_of, linearise, open_state
from planners.inverse_kinematics.sampling import copy_row
from planners.inverse_kinematics.turns import nearest_turn
from robots._jit.bundle import Address
from robots._jit.compiler import inline, internal, kernel
from robots._jit.rotations import Turn, across, rotated
from robots._jit.vectors import Vector, combined, cross, dot, minus, plus, row_of, scaled, triple
from robots.model.chains import MULTIPLIER, PRISMATIC, SOURCE, Frame
from robots.values import BoolArray, FloatArray, IntArray

POSTURES = 8

# In metres and radians: axes this close meet or are parallel, as they do in a file that has 1.5708 for a quarter turn.
_SAME = 1e-5
# A cosine or a joint that is only this far out of range is put back, since the goal's tolerances may allow for that.
_ALMOST = 1e-3
# Two roots are one if their sine's square is less than this.
_DOUBLE_ROOT = 1e-13
_NO_TURN, _NO_ROOT = (1.0, 0.0), (math.nan, math.nan)

# A function of an angle: a constant, and the factors of its cosine and of its sine.
Sinusoid: TypeAlias = Vector
# A unit direction, and a point.
Axis: TypeAlias = tuple[Vector, Vector]


@inline
def _back(turn: Turn) -> Turn:
    return turn[0], -turn[1]


@inline
def _then(first: Turn, second: Turn) -> Turn:
    return first[0] * second[0] - first[1] * second[1], first[1] * second[0] + first[0] * second[1]


@inline
def _axis(state: SolverState, rows: IntArray, joint: int) -> Axis:
    return row_of(state.joint_axes, rows[joint]), row_of(state.joint_origins, rows[joint])


@internal
def _turned(vector: Vector, direction: Vector, turn: Turn) -> Vector:
    return rotated(vector, direction, turn)


@inline
def _swung(point: Vector, axis: Axis, turn: Turn) -> Vector:
    return plus(axis[1], _turned(minus(point, axis[1]), axis[0], turn))


@inline
def _carried(motion: Frame, point: Vector) -> Vector:
    return plus(combined(motion[0], motion[1], motion[2], point), motion[3])


@internal
def _along(towards: Vector, direction: Vector, vector: Vector, constant: float) -> Sinusoid:
    """The constant, plus the dot product of `towards` with the vector once it has turned about the direction."""
    sideways = dot(towards, across(vector, direction))
    return constant + dot(towards, vector) - sideways, sideways, dot(towards, cross(direction, vector))


@inline
def _height(point: Vector, axis: Axis, up: Vector) -> Sinusoid:
    """Of a point that swings about an axis."""
    return _along(up, axis[0], minus(point, axis[1]), dot(up, axis[1]))


@inline
def _half_square(point: Vector, axis: Axis, centre: Vector) -> Sinusoid:
    """Half the squared distance from `centre` of a point that swings about an axis."""
    arm, offset = minus(point, axis[1]), minus(axis[1], centre)
    return _along(offset, axis[0], arm, (dot(arm, arm) + dot(offset, offset)) / 2)


@internal
def _root(curve: Sinusoid, value: float, branch: int) -> Turn:
    """One of the two angles at which the curve has the value. It is NaN if there is none, or for a repeat."""
    size = math.sqrt(curve[1] * curve[1] + curve[2] * curve[2])
    if size < _SAME:
        return _NO_TURN if not branch and abs(value - curve[0]) < _ALMOST else _NO_ROOT
    cosine = (value - curve[0]) / size
    square = 1.0 - cosine * cosine
    if not square > (_DOUBLE_ROOT if branch else -2 * _ALMOST):
        return _NO_ROOT
    offset = min(max(cosine, -1.0), 1.0), math.sqrt(max(square, 0.0)) * (1 - 2 * branch)
    return _then((curve[1] / size, curve[2] / size), offset)


@internal
def _onto(direction: Vector, start: Vector, end: Vector) -> Turn:
    """The turn about a direction that takes one vector towards another. If any turn would do, it is none."""
    start, end = across(start, direction), across(end, direction)
    cosine, sine = dot(start, end), dot(direction, cross(start, end))
    size = math.sqrt(cosine * cosine + sine * sine)
    return _NO_TURN if size < _DOUBLE_ROOT else (cosine / size, sine / size)


@inline
def _coupling(pair: tuple[Sinusoid, Sinusoid]) -> float:
    """About the lesser singular value of their factors. At zero, a mix of the two does not depend on their angle."""
    (_, a, b), (_, c, d) = pair
    return abs(a * d - b * c) / (math.sqrt(a * a + b * b + c * c + d * d) + _DOUBLE_ROOT)


@internal
def _both_roots(left: tuple[Sinusoid, Sinusoid], right: tuple[Sinusoid, Sinusoid], branch: int) -> tuple[Turn, Turn]:
    """One of the four pairs of angles at which two functions of one equal two of the other. One side is uncoupled."""
    swaps = _coupling(left) < _coupling(right)
    (f, g), (u, v) = (right, left) if swaps else (left, right)
    x, y = (u[1], v[1]) if u[1] * u[1] + v[1] * v[1] > u[2] * u[2] + v[2] * v[2] else (u[2], v[2])
    size = math.sqrt(x * x + y * y)
    x, y = (x / size, y / size) if size > _DOUBLE_ROOT else (0.0, 1.0)
    first = _root(minus(scaled(f, y), scaled(g, x)), u[0] * y - v[0] * x, branch >> 1)
    value = dot(plus(scaled(f, x), scaled(g, y)), (1.0, first[0], first[1]))
    second = _root(plus(scaled(u, x), scaled(v, y)), value, branch & 1)
    return (second, first) if swaps else (first, second)


@inline
def _square_to(direction: Vector) -> Vector:
    vector = cross(direction, (1.0, 0.0, 0.0) if abs(direction[0]) < 0.7 else (0.0, 1.0, 0.0))
    return scaled(vector, 1.0 / math.sqrt(dot(vector, vector)))


@inline
def _is_on(vector: Vector, direction: Vector) -> bool:
    """Whether it lies along the direction."""
    offset = across(vector, direction)
    return dot(offset, offset) < _SAME * _SAME


@inline
def _wrist_centre(fourth: Axis, fifth: Axis) -> Vector:
    """The point of one axis that is nearest to the other."""
    slant = across(fourth[0], fifth[0])
    return plus(fourth[1], scaled(fourth[0], dot(minus(fifth[1], fourth[1]), slant) / dot(slant, slant)))


@internal
def _write(state: SolverState, rows: IntArray, turns: tuple[Turn, ...], start: FloatArray) -> None:
    """Fill in a start, at the whole turns nearest to `state.q`. It stays NaN if a joint is out of range."""
    copy_row(state.q, start)
    for place in range(6):
        joint = int(state.chain[rows[place], SOURCE])
        near, lower, upper = state.q[joint], state.lower[joint], state.upper[joint]
        value = near + math.atan2(turns[place][1], turns[place][0]) * state.chain[rows[place], MULTIPLIER]
        turned = nearest_turn(value, near, lower, upper)
        turned = nearest_turn(value, near, lower - _ALMOST, upper + _ALMOST) if math.isnan(turned) else turned
        if math.isnan(turned):
            start[:] = math.nan
            return
        start[joint] = min(max(turned, lower), upper)


@internal
def _solve(state: SolverState, rows: IntArray, motion: Frame, starts: FloatArray, first: int, stride: int) -> bool:
    """Write the postures in which the link has made the `motion` from where it is. Gives whether those are all.

    They are not if the layout is another, or if the arm is singular there and so has a continuum of solutions.
    """
    one, two, three = _axis(state, rows, 0), _axis(state, rows, 1), _axis(state, rows, 2)
    four, five, six = _axis(state, rows, 3), _axis(state, rows, 4), _axis(state, rows, 5)
    centre, up, side = _wrist_centre(four, five), two[0], _square_to(six[0])
    is_spherical = _is_on(minus(centre, five[1]), five[0]) and _is_on(minus(centre, six[1]), six[0])
    point = centre if is_spherical else six[1]
    target, rotation = _carried(motion, point), (motion[0], motion[1], motion[2], (0.0, 0.0, 0.0))
    pointing, sideways = _carried(rotation, six[0]), _carried(rotation, side)
    if is_spherical:
        left = _height(target, one, up), _half_square(target, one, two[1])
        right = _height(point, three, up), _half_square(point, three, two[1])
    else:
        left = _height(target, one, up), _along(up, one[0], pointing, 0.0)
        right = _height(point, five, up), _along(up, five[0], six[0], 0.0)
    is_known = is_spherical or (_is_on(three[0], up) and _is_on(four[0], up))
    if not (is_known and min(_coupling(left), _coupling(right)) < _SAME):
        return False
    are_all = not _is_on(minus(target, one[1]), one[0])
    for branch in range(POSTURES // 2):
        # The target is swung back about the first axis, to meet the rest of the arm.
        undo, other = _both_roots(left, right, branch)
        if math.isnan(undo[0] + other[0]):
            continue
        aim, edge = _turned(pointing, one[0], undo), _turned(sideways, one[0], undo)
        second = third = fifth = other
        if is_spherical:
            reached = minus(_swung(target, one, undo), two[1])
            second = _onto(up, minus(_swung(point, three, third), two[1]), reached)
            aim = _turned(_turned(aim, up, _back(second)), three[0], _back(third))
            edge = _turned(_turned(edge, up, _back(second)), three[0], _back(third))
        are_all &= not _is_on(aim, four[0])
        for last in range(2):
            if is_spherical:
                fifth = _root(_along(four[0], five[0], six[0], 0.0), dot(four[0], aim), last)
            # With parallel axes, this is the sum of their three turns.
            fourth = _onto(four[0], _turned(six[0], five[0], fifth), aim)
            sixth = _onto(six[0], side, _turned(_turned(edge, four[0], _back(fourth)), five[0], _back(fifth)))
            if not is_spherical:
                wrist = _carried(motion, _swung(_swung(four[1], five, _back(fifth)), six, _back(sixth)))
                reached = minus(_swung(wrist, one, undo), two[1])
                third = _root(_half_square(four[1], three, two[1]), dot(reached, reached) / 2, last)
                second = _onto(up, minus(_swung(four[1], three, third), two[1]), reached)
                fourth = _then(fourth, _back(second) if dot(up, four[0]) > 0 else second)
                fourth = _then(fourth, _back(third) if dot(three[0], four[0]) > 0 else third)
            if not math.isnan(third[0] + fifth[0]):
                turns = _back(undo), second, third, fourth, fifth, sixth
                _write(state, rows, turns, starts[first + (2 * branch + last) * stride])
    return are_all


@inline
def _six_joints(state: SolverState, rows: IntArray) -> bool:
    """Whether just six rows of the chain move, each turned by a joint of its own. `rows` gets them."""
    count = 0
    for row in range(len(state.chain) - 1):
        step = state.chain[row]
        if state.active[int(step[SOURCE])]:
            if count == 6 or step[PRISMATIC] or abs(step[MULTIPLIER]) != 1:
                return False
            rows[count], count = row, count + 1
    joints = 0
    for joint in range(len(state.active)):
        joints += state.active[joint]
    return count == joints == 6


@internal
def _image(state: SolverState, frame: FloatArray, mode: int, spin: Turn, vector: Vector) -> Vector:
    """Where a vector goes as the link turns to a target. To a DIRECTION it turns the shortest way, and then spins."""
    link, (x, y, z) = state.frame, (column_of(frame, 0), column_of(frame, 1), column_of(frame, 2))
    a, b, c = column_of(link, 0), column_of(link, 1), column_of(link, 2)
    if mode == FULL:
        return combined(x, y, z, (dot(a, vector), dot(b, vector), dot(c, vector)))
    now, wanted = combined(a, b, c, triple(state.axis)), combined(x, y, z, triple(state.axis))
    normal = across(cross(now, wanted), wanted)
    size = math.sqrt(dot(normal, normal))
    hinge = scaled(normal, 1.0 / size) if size > _DOUBLE_ROOT else _square_to(wanted)
    return _turned(_turned(vector, hinge, _onto(hinge, now, wanted)), wanted, spin)


@kernel
def closed_form_starts(
    state_at: Address,
    nears: FloatArray,
    frames: FloatArray,
    modes: IntArray,
    rows: IntArray,
    starts: FloatArray,
    are_all: BoolArray,
) -> None:
    """Like `scatter`, with POSTURES attempts for each of some even spins. A full pose uses only the first of them.

    A start is NaN if there is no such posture. `are_all` gets whether a target has no other. `rows` has room for six.
    """
    state, spins = open_state(state_at), len(starts) // (POSTURES * len(frames))
    starts[:], has_six = math.nan, _six_joints(state, rows)
    for target in range(len(frames)):
        frame, mode = frames[target], modes[target]
        are_all[target] = has_six and mode != ANY
        if not are_all[target]:
            continue
        copy_row(nears[target], state.q)
        linearise(state)
        for spin in range(1 if mode == FULL else spins):
            turn = math.cos(spin * math.tau / spins), math.sin(spin * math.tau / spins)
            x, y = _image(state, frame, mode, turn, (1.0, 0.0, 0.0)), _image(state, frame, mode, turn, (0.0, 1.0, 0.0))
            shift = minus(column_of(frame, 3), combined(x, y, cross(x, y), column_of(state.frame, 3)))
            first = spin * POSTURES * len(frames) + target
            are_all[target] &= _solve(state, rows, (x, y, cross(x, y), shift), starts, first, len(frames))
