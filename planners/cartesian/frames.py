"""Turning and moving evenly from one frame to another. A frame is the first three rows of a pose's matrix."""

import math

import numpy as np

from planners.inverse_kinematics.damped_least_squares import ANY, DIRECTION
from planners.inverse_kinematics.targets import Targets
from robots._jit.compiler import inline, internal, kernel
from robots._jit.piecewise import interval_at
from robots._jit.vectors import Vector, combined, cross, dot, minus, plus, row_of, scaled, triple
from robots.values import FloatArray, IntArray


def turns_between(first: Targets, second: Targets, axis: FloatArray) -> FloatArray:
    """Rotation vectors in the world: for each row, the least turn between what both ask of the orientation."""
    modes = np.minimum(first.modes, second.modes)
    frames, turns = np.array([first.frames, second.frames]), np.empty((len(modes), 3))
    _fill_turns(frames, modes, axis.copy(), turns)
    return turns


def between(first: FloatArray, ends: FloatArray, turns: FloatArray, fractions: FloatArray) -> FloatArray:
    """Frames that are a fraction of the way from `first` to the positions `ends`, and through as much of the turns."""
    frames, moves = np.empty((len(fractions), 3, 4)), np.empty((len(fractions), 7))
    frames[:], moves[:, :3], moves[:, 3:6], moves[:, 6] = first, ends, turns, fractions
    _move_frames(frames, moves)
    return frames


@inline
def column(frame: FloatArray, index: int) -> Vector:
    return frame[0, index], frame[1, index], frame[2, index]


@inline
def length_of(vector: Vector) -> float:
    return math.sqrt(dot(vector, vector))


@inline
def _unit(index: int) -> Vector:
    return 1.0 * (index == 0), 1.0 * (index == 1), 1.0 * (index == 2)


@inline
def _greatest(vector: Vector) -> int:
    return 0 if vector[0] >= max(vector[1], vector[2]) else 1 if vector[1] >= vector[2] else 2


@inline
def turned(frame: FloatArray, vector: Vector) -> Vector:
    return combined(column(frame, 0), column(frame, 1), column(frame, 2), vector)


@internal
def turn_between(first: FloatArray, second: FloatArray, mode: int, axis: Vector) -> Vector:
    change, normal, diagonal = 0.0, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
    for index in range(3):
        old, new = column(first, index), column(second, index)
        change = max(change, abs(new[0] - old[0]), abs(new[1] - old[1]), abs(new[2] - old[2]))
        normal = plus(normal, scaled(cross(old, new), 0.5))
        diagonal = plus(diagonal, (old[0] * new[0], old[1] * new[1], old[2] * new[2]))
    if mode == ANY or change <= 1e-12:
        return 0.0, 0.0, 0.0
    cosine, towards = (diagonal[0] + diagonal[1] + diagonal[2] - 1) / 2, normal
    if mode == DIRECTION:
        old, new = turned(first, axis), turned(second, axis)
        towards = normal = cross(old, new)
        cosine = dot(old, new)
        if length_of(normal) <= 1e-12:
            # Any axis that is square to the direction will do.
            towards = _unit(_greatest((-abs(old[0]), -abs(old[1]), -abs(old[2]))))
            towards = minus(towards, scaled(old, dot(towards, old)))
    elif cosine < 0:
        # Near half a turn the sine hides the axis, which is then a row of the rotation's symmetric part.
        row = _greatest(diagonal)
        towards = plus(turned(first, row_of(second, row)), turned(second, row_of(first, row)))
        towards = minus(towards, scaled(_unit(row), 2 * cosine))
        towards = scaled(towards, -1.0 if dot(towards, normal) < 0 else 1.0)
    return scaled(towards, math.atan2(length_of(normal), cosine) / max(length_of(towards), 1e-300))


@internal
def set_between(first: FloatArray, end: Vector, turn: Vector, fraction: float, frame: FloatArray) -> None:
    """By Rodrigues' formula. The `frame` that is set may be the `first`."""
    angle = length_of(turn)
    axis = scaled(turn, 1 / max(angle, 1e-300))
    sine, cosine = (math.sin(angle * fraction), math.cos(angle * fraction)) if angle else (0.0, 1.0)
    for index in range(4):
        old = column(first, index)
        once = cross(axis, old)
        change = plus(scaled(once, sine), scaled(cross(axis, once), 1 - cosine))
        new = plus(old, change if index < 3 else scaled(minus(end, old), fraction))
        frame[0, index], frame[1, index], frame[2, index] = new


@internal
def set_along(
    frames: FloatArray, modes: IntArray, knots: FloatArray, turns: FloatArray, s: float, frame: FloatArray
) -> int:
    """Set the frame to a `CartesianPath`'s at `s`, and give what is asked of its orientation."""
    row = interval_at(knots, s)
    if s >= knots[row + 1]:
        set_between(frames[len(frames) - 1], (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), 0.0, frame)
        return modes[len(frames) - 1]
    fraction = (s - knots[row]) / max(knots[row + 1] - knots[row], 1e-300)
    set_between(frames[row], column(frames[row + 1], 3), row_of(turns, row), fraction, frame)
    return min(modes[row], modes[row + 1]) if fraction > 0 else modes[row]


@kernel
def _fill_turns(frames: FloatArray, modes: IntArray, axis: FloatArray, turns: FloatArray) -> None:
    for row in range(len(turns)):
        turn = turn_between(frames[0, row], frames[1, row], modes[row], triple(axis))
        turns[row, 0], turns[row, 1], turns[row, 2] = turn


@kernel
def _move_frames(frames: FloatArray, moves: FloatArray) -> None:
    for row in range(len(frames)):
        turn = moves[row, 3], moves[row, 4], moves[row, 5]
        set_between(frames[row], row_of(moves, row), turn, moves[row, 6], frames[row])


@internal
def fade(first: FloatArray, second: FloatArray, mode: int, axis: Vector, fraction: float, frame: FloatArray) -> None:
    set_between(first, column(second, 3), turn_between(first, second, mode, axis), fraction, frame)
