"""Proving that a curve of the joints keeps a link within its deviation of a tool path.

The places within a distance of one straight segment are a convex set. So if the link is in it at two instants `h`
apart, with `a h^2 / 8` to spare, where `a` bounds its acceleration, it is in it all the while. The same holds of the
link's axes, once the bend of the segment's own turn is allowed for. Such steps must cover the whole curve.
"""

import math

import numpy as np

from planners.cartesian.frames import column, length_of, set_between, turn_between, turned
from planners.cartesian.tool_path import CartesianPath
from planners.inverse_kinematics.damped_least_squares import DIRECTION, FULL
from robots._jit.compiler import inline, internal, kernel
from robots._jit.piecewise import derivatives
from robots._jit.vectors import Vector, dot, minus, row_of, scaled, triple
from robots.model.chains import SOURCE, derivative_bounds, mounted, moved
from robots.model.robot import Robot, kinematics_of
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray, IntArray

# The segment of a step is within so many deviations, along the path, of that of the step before.
_WINDOW = 8.0
# The proof fails where it would need a step shorter than this many seconds.
_SHORTEST = 1e-9
# Pieces share their bounds for about so many seconds. No step is tried that sags by more of the deviation than this.
_SHARED, _FIRST_SAG = 0.04, 0.6


def first_stray(robot: Robot, path: CartesianPath, curve: Trajectory, begin: float) -> float | None:
    """The time up to which a curve that starts at the place `begin` is proven to keep to the path; None for all."""
    first, times = int(path.knots[1:-1].searchsorted(begin, side="right")), []
    for own in (path, *path.others):
        chain = kinematics_of(robot).chain(own.table.link)
        limits = own.deviations, own.table.axis.copy(), first
        times.append(proven_until(chain, curve.times, curve.coefficients, *own.arrays, *limits, *scratch(curve.end)))
    return None if min(times) == math.inf else min(times)


def scratch(q: FloatArray) -> tuple[FloatArray, FloatArray]:
    return np.empty((3, len(q))), np.empty((3, 3, 4))


@inline
def _bound_joints(times: FloatArray, pieces: FloatArray, first: int, sizes: FloatArray) -> int:
    """Bound each joint's value and two derivatives on some pieces from the `first`. It gives the piece after those."""
    piece, sizes[:] = first, 0.0
    while piece == first or (piece < len(pieces) and times[piece + 1] - times[first] < _SHARED):
        for joint in range(pieces.shape[2]):
            value, rate, change = derivatives(pieces, piece, joint, times[piece + 1] - times[piece], True)[:3]
            sizes[0, joint], sizes[1, joint] = max(sizes[0, joint], value), max(sizes[1, joint], rate)
            sizes[2, joint] = max(sizes[2, joint], change)
        piece += 1
    return piece


@internal
def _place(chain: FloatArray, pieces: FloatArray, piece: int, t: float, pose: FloatArray) -> None:
    frame = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0), (0.0, 0.0, 0.0)
    for index in range(len(chain) - 1):
        step = chain[index]
        frame = moved(mounted(frame, step), step, derivatives(pieces, piece, int(step[SOURCE]), t, False)[0])
    frame = mounted(frame, chain[len(chain) - 1])
    for index in range(4):
        pose[0, index], pose[1, index], pose[2, index] = frame[index]


@inline
def _is_near(point: Vector, start: Vector, end: Vector, distance: float) -> bool:
    """A quick test that spares most segments the full one."""
    offset, shift = minus(point, start), minus(end, start)
    miss = minus(offset, scaled(shift, min(max(dot(offset, shift) / max(dot(shift, shift), 1e-300), 0.0), 1.0)))
    return distance >= 0 and dot(miss, miss) <= distance * distance


@internal
def _miss(
    pose: FloatArray,
    first: FloatArray,
    end: Vector,
    turn: Vector,
    mode: int,
    axis: Vector,
    ratio: float,
    on: FloatArray,
) -> tuple[float, float, float]:
    """A fraction of the segment that is about nearest; the distance from there; and how far a unit vector is off.

    In choosing it, a radian counts as `ratio` metres.
    """
    shift, turning = minus(end, column(first, 3)), dot(turn, turn) * ratio**2
    along = dot(minus(column(pose, 3), column(first, 3)), shift)
    if turning:
        set_between(first, end, turn, 0.5, on)
        along += dot(turn_between(on, pose, mode, axis), turn) * ratio**2 + turning / 2
    fraction, square = min(max(along / max(dot(shift, shift) + turning, 1e-300), 0.0), 1.0), 0.0
    set_between(first, end, turn, fraction, on)
    if mode == DIRECTION:
        square = length_of(minus(turned(pose, axis), turned(on, axis))) ** 2
    for index in range(3 if mode == FULL else 0):
        square += length_of(minus(column(pose, index), column(on, index))) ** 2 / 2
    return fraction, length_of(minus(column(pose, 3), column(on, 3))), math.sqrt(square)


@kernel
def proven_until(
    chain: FloatArray,
    times: FloatArray,
    pieces: FloatArray,
    frames: FloatArray,
    modes: IntArray,
    knots: FloatArray,
    turns: FloatArray,
    deviations: FloatArray,
    axis: FloatArray,
    segment: int,
    sizes: FloatArray,
    poses: FloatArray,
) -> float:
    """Infinity, if the whole curve is proven. It starts on this `segment`, and its velocity must be continuous."""
    step, old, new, on, first = math.inf, poses[0], poses[1], poses[2], 0
    _place(chain, pieces, 0, 0.0, old)
    before, known = (0.0, 0.0, 0.0), -1
    while first < len(pieces):
        t, last = times[first], _bound_joints(times, pieces, first, sizes)
        _, acceleration, _, swing = derivative_bounds(chain, sizes[0], sizes[1], sizes[2])
        while t < times[last]:
            step = min(step, math.sqrt(_FIRST_SAG * 8 * deviations[segment, 0] / max(acceleration, 1e-300)))
            ahead, piece = min(t + step, times[last]), last - 1
            while times[piece] > ahead:
                piece -= 1
            _place(chain, pieces, piece, ahead - times[piece], new)
            sag, window = (ahead - t) ** 2 / 8, _WINDOW * deviations[segment, 0]
            # The segments ahead are tried first, and then those behind.
            other, way, is_proven, after = segment, 1, False, before
            while other >= 0 and not is_proven:
                distance, angle = deviations[other, 0], deviations[other, 1]
                line = frames[other], column(frames[other + 1], 3), row_of(turns, other)
                mode = min(modes[other], modes[other + 1])
                if _is_near(column(new, 3), column(line[0], 3), line[1], distance - sag * acceleration):
                    if other != known:
                        before = _miss(old, line[0], line[1], line[2], mode, triple(axis), distance / angle, on)
                        known = other
                    after = _miss(new, line[0], line[1], line[2], mode, triple(axis), distance / angle, on)
                    bend = sag * swing * (mode >= DIRECTION) + dot(line[2], line[2]) * (after[0] - before[0]) ** 2 / 8
                    is_proven = max(before[1], after[1]) + sag * acceleration <= distance and (
                        angle >= math.pi or max(before[2], after[2]) + bend <= 2 * math.sin(angle / 2)
                    )
                if not is_proven:
                    other += way
                    if way > 0 and (other == len(turns) or knots[other] > knots[segment + 1] + window):
                        other, way = segment - 1, -1
                    if way < 0 and knots[other + 1] < knots[segment] - window:
                        break
            if is_proven and ahead > t:
                t, segment, step, old, new = ahead, other, max(step, 1.5 * (ahead - t)), new, old
                before = after
            elif ahead - t > _SHORTEST:
                step = (ahead - t) / 2
            else:
                return t
        first = last
    return math.inf
