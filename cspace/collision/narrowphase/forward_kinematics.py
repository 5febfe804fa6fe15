"""Forward kinematics for all lanes at once."""

import math

from cspace.collision.model.tables import FRAME_ROWS, Arm, Workspace
from robots._jit.compiler import inline, internal, separate
from robots._jit.lanes import Lanes, load, narrow, nearest_integer, store
from robots._jit.vectors import Vector, dot, minus
from robots.values import FloatArray

TURN = 2 * math.pi


@inline
def wrapped(angle: Lanes) -> Lanes:
    """The same angle, between -pi and pi."""
    return angle - nearest_integer(angle * (1 / TURN)) * TURN


@inline
def _sine_and_cosine(angle: Lanes) -> tuple[Lanes, Lanes]:
    """Within 1e-6 for angles up to pi, from Taylor series of the half angle. It is reduced while still wide."""
    half = narrow(wrapped(angle)) * 0.5
    z = half * half
    # In pairs of terms (Estrin's scheme), since each step of one long chain would wait for the last.
    zz = z * z
    s = half * (1.0 - z * (1 / 6) + zz * (1 / 120 - z * (1 / 5040) + zz * (1 / 362880 - z * (1 / 39916800))))
    c = 1.0 - z * 0.5 + zz * (1 / 24 - z * (1 / 720) + zz * (1 / 40320 - z * (1 / 3628800) + zz * (1 / 479001600)))
    return 2.0 * s * c, 1.0 - 2.0 * s * s


@inline
def _row(frames: FloatArray, body: int, row: int) -> Vector:
    at = FRAME_ROWS * body + 4 * row
    return load(frames, at), load(frames, at + 1), load(frames, at + 2)


@inline
def column_of(frames: FloatArray, body: int, column: int) -> Vector:
    at = FRAME_ROWS * body + column
    return load(frames, at), load(frames, at + 4), load(frames, at + 8)


@inline
def placed(frames: FloatArray, body: int, point: Vector) -> Vector:
    """A point of the body, in the frame's parent."""
    x, y, z = point
    at = FRAME_ROWS * body
    return (
        load(frames, at + 3) + load(frames, at) * x + load(frames, at + 1) * y + load(frames, at + 2) * z,
        load(frames, at + 7) + load(frames, at + 4) * x + load(frames, at + 5) * y + load(frames, at + 6) * z,
        load(frames, at + 11) + load(frames, at + 8) * x + load(frames, at + 9) * y + load(frames, at + 10) * z,
    )


@inline
def turned(frames: FloatArray, body: int, direction: Vector) -> Vector:
    """A direction of the body, in the frame's parent."""
    return (
        dot(_row(frames, body, 0), direction),
        dot(_row(frames, body, 1), direction),
        dot(_row(frames, body, 2), direction),
    )


@inline
def turned_back(frames: FloatArray, body: int, direction: Vector) -> Vector:
    """A direction, in the body's axes."""
    return (
        dot(column_of(frames, body, 0), direction),
        dot(column_of(frames, body, 1), direction),
        dot(column_of(frames, body, 2), direction),
    )


@separate
def place_bodies(arm: Arm, workspace: Workspace) -> None:
    """Fill `workspace.frames` for the configurations in `workspace.q`."""
    frames, bodies, q = workspace.frames, arm.bodies, workspace.q
    # In a loop of their own, the sines of several joints are worked out at once. They wait in their frames' first rows,
    # where a slide leaves its travel.
    for index in range(len(bodies)):
        body = bodies[index]
        value = load(q, body.source) * body.multiplier + body.offset
        sine, cosine = (narrow(value), narrow(0.0)) if body.prismatic else _sine_and_cosine(value)
        store(frames, FRAME_ROWS * (index + 1), sine)
        store(frames, FRAME_ROWS * (index + 1) + 1, cosine)
    for index in range(len(bodies)):
        body = bodies[index]
        origin = body.origin
        sine, cosine = load(frames, FRAME_ROWS * (index + 1)), load(frames, FRAME_ROWS * (index + 1) + 1)
        for row in range(3):
            above = _row(frames, body.parent, row)
            x = dot(above, (origin[0, 0], origin[1, 0], origin[2, 0]))
            y = dot(above, (origin[0, 1], origin[1, 1], origin[2, 1]))
            z = dot(above, (origin[0, 2], origin[1, 2], origin[2, 2]))
            shift = dot(above, (origin[0, 3], origin[1, 3], origin[2, 3]))
            shift = shift + load(frames, FRAME_ROWS * body.parent + 4 * row + 3)
            if body.prismatic:
                shift = shift + z * sine
            else:
                x, y = x * cosine + y * sine, y * cosine - x * sine
            at = FRAME_ROWS * (index + 1) + 4 * row
            store(frames, at, x)
            store(frames, at + 1, y)
            store(frames, at + 2, z)
            store(frames, at + 3, shift)


@inline
def store_frame(frames: FloatArray, body: int, x: Vector, y: Vector, z: Vector, origin: Vector) -> None:
    for row in range(3):
        at = FRAME_ROWS * body + 4 * row
        store(frames, at, x[row])
        store(frames, at + 1, y[row])
        store(frames, at + 2, z[row])
        store(frames, at + 3, origin[row])


@internal
def relate(workspace: Workspace, body: int, seen_from: int) -> int:
    """Put one body's frame, as seen from another's, in the spare slot, and return that slot."""
    frames = workspace.frames
    spare = len(frames) // FRAME_ROWS - 1
    # All is read before any is written, because either body may be the spare slot itself.
    x = turned_back(frames, seen_from, column_of(frames, body, 0))
    y = turned_back(frames, seen_from, column_of(frames, body, 1))
    z = turned_back(frames, seen_from, column_of(frames, body, 2))
    shift = turned_back(frames, seen_from, minus(column_of(frames, body, 3), column_of(frames, seen_from, 3)))
    store_frame(frames, spare, x, y, z, shift)
    return spare
