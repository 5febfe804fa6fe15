"""The distance from a pose to a path, in a kernel: it is asked for on every tick.

Between two poses, that is the furthest that any of the robot's points moves. Any pose of the path that is near enough
shows that the arm is on it, so a search that misses the nearest errs only towards too much.
"""

import math

from robots._jit.compiler import inline, internal, kernel
from robots._jit.vectors import Vector, cross, minus, plus, scaled
from robots.values import FloatArray

# A body's row has three rows of its frame in its parent's, and then these. A point's has x, y, z and its body.
_SOURCE, _MULTIPLIER, _OFFSET, _PRISMATIC, _PARENT = range(12, 17)
# The search along the path ends at this fraction of the way from one command to the next.
_FINEST = 1e-3


@inline
def _column(frame: FloatArray, column: int) -> Vector:
    return frame[column, 0], frame[column, 1], frame[column, 2]


@inline
def _turned(frame: FloatArray, x: float, y: float, z: float) -> Vector:
    return plus(plus(scaled(_column(frame, 0), x), scaled(_column(frame, 1), y)), scaled(_column(frame, 2), z))


@inline
def _length(vector: Vector) -> float:
    return math.sqrt(vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2)


@inline
def _place(frames: FloatArray, point: FloatArray) -> Vector:
    frame = frames[int(point[3])]
    return plus(_column(frame, 3), _turned(frame, point[0], point[1], point[2]))


@internal
def _place_bodies(bodies: FloatArray, q: FloatArray, frames: FloatArray) -> None:
    """A frame is its three axes and its origin. The first is the world's."""
    for body in range(len(bodies)):
        row = bodies[body]
        parent, value = frames[int(row[_PARENT])], q[int(row[_SOURCE])] * row[_MULTIPLIER] + row[_OFFSET]
        x, y = _turned(parent, row[0], row[4], row[8]), _turned(parent, row[1], row[5], row[9])
        z = _turned(parent, row[2], row[6], row[10])
        origin = plus(_column(parent, 3), _turned(parent, row[3], row[7], row[11]))
        if row[_PRISMATIC]:
            origin = plus(origin, scaled(z, value))
        else:
            cosine, sine = math.cos(value), math.sin(value)
            x, y = plus(scaled(x, cosine), scaled(y, sine)), minus(scaled(y, cosine), scaled(x, sine))
        columns = x, y, z, origin
        for column in range(4):
            for axis in range(3):
                frames[body + 1, column, axis] = columns[column][axis]


@internal
def _find_levers(bodies: FloatArray, points: FloatArray, frames: FloatArray, levers: FloatArray) -> None:
    """For each joint, at least as far as any point moves for a unit of it."""
    for joint in range(len(levers)):
        levers[joint] = 0.0
    for body in range(1, len(frames)):
        row, longest = bodies[body - 1], 0.0
        for index in range(len(points)):
            above = int(points[index, 3])
            while above > body:
                above = int(bodies[above - 1, _PARENT])
            if above == body:
                arm = minus(_place(frames, points[index]), _column(frames[body], 3))
                longest = max(longest, 1.0 if row[_PRISMATIC] else _length(cross(_column(frames[body], 2), arm)))
        levers[int(row[_SOURCE])] += longest * abs(row[_MULTIPLIER])


@internal
def _nearest_by_levers(path: FloatArray, q: FloatArray, levers: FloatArray, enough: float) -> tuple[float, float]:
    """A row of the path, with a fraction, and a bound on the distance there. It looks at the latest first."""
    best, least = 0.0, math.inf
    for row in range(len(path) - 1, -1, -1):
        after, ahead, length = min(row + 1, len(path) - 1), 0.0, 1e-300
        for joint in range(len(q)):
            step = (path[after, joint] - path[row, joint]) * levers[joint]
            ahead, length = ahead + step * (q[joint] - path[row, joint]) * levers[joint], length + step * step
        fraction, bound = min(max(ahead / length, 0.0), 1.0), 0.0
        for joint in range(len(q)):
            value = path[row, joint] + fraction * (path[after, joint] - path[row, joint])
            bound += abs(q[joint] - value) * levers[joint]
        if bound < least:
            best, least = row + fraction, bound
            if least <= enough:
                break
    return best, least


@kernel
def distance_to_path(
    bodies: FloatArray,
    points: FloatArray,
    counted: FloatArray,
    path: FloatArray,
    q: FloatArray,
    enough: float,
    frames: FloatArray,
    rows: FloatArray,
) -> tuple[float, int]:
    """The distance and the point that is furthest off; or, if it is at most `enough`, any such bound and any point.

    `counted` is 0 for a joint whose error is ignored, and otherwise 1. `frames` is room for two sets of frames, and
    `rows` for two of joint values.
    """
    levers, pose = rows[0], rows[1]
    _place_bodies(bodies, q, frames[0])
    _find_levers(bodies, points, frames[0], levers)
    for joint in range(len(q)):
        levers[joint] *= counted[joint]
    best, bound = _nearest_by_levers(path, q, levers, enough)
    if bound <= enough:
        return bound, 0
    least, culprit, step, side = math.inf, 0, len(path) / 4, 0
    while step > _FINEST and least > enough:
        at = min(max(best + side * step, 0.0), len(path) - 1.0)
        row, after = int(at), min(int(at) + 1, len(path) - 1)
        for joint in range(len(q)):
            value = path[row, joint] + (at - row) * (path[after, joint] - path[row, joint])
            pose[joint] = value if counted[joint] else q[joint]
        _place_bodies(bodies, pose, frames[1])
        distance, furthest = 0.0, 0
        for index in range(len(points)):
            moved = _length(minus(_place(frames[0], points[index]), _place(frames[1], points[index])))
            if moved > distance:
                distance, furthest = moved, index
        if distance < least:
            best, least, culprit, side = at, distance, furthest, -1
        elif side < 0:
            side = 1
        else:
            step, side = step / 2, -1
    return least, culprit
