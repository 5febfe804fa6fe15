"""Bounds, over all poses, on where a part can be and how fast it moves."""

import math
from typing import NamedTuple

import numpy as np

from robots._jit.compiler import inline, kernel
from robots._jit.vectors import Vector, dot, greatest, least, minus, plus, row_of, scaled
from robots.model.chains import MULTIPLIER, OFFSET, PRISMATIC, SOURCE
from robots.model.configuration import LIMIT_NOISE
from robots.model.robot import Robot, joint_space_of, kinematics_of
from robots.values import FloatArray

# float32 error of one joint: in its rotation, as an angle; and in its translation, as a fraction of the distance out.
TURN_ROUNDING = 1.5e-6
_SHIFT_ROUNDING = 2.5e-7
# The same fraction for a shape's own numbers and for the tests on them.
SHAPE_ROUNDING = 5e-7
# Planners keep this much further off, in metres or radians, than a proof needs. A sweep may come nearer than its
# `min_gap` between two instants, and without this a second sweep, at other instants, could refuse what the first
# had passed.
SLACK = 3e-5
# Each slide doubles an outline's points. Past this many, their box serves.
_MAX_POINTS = 10_000


class LipschitzBounds(NamedTuple):
    # For each body: metres that a point moves for one unit of its joint variable. Zero unless it carries the part.
    constants: FloatArray
    # The centre and radius of a ball that the part never leaves, and how far from the origin that reaches.
    ball: tuple[float, float, float, float]
    reach: float
    # The most that float32 can misplace a point of the part.
    rounding: float


def lipschitz_bounds(robot: Robot, body: int, points: FloatArray, pad: float, origin: FloatArray) -> LipschitzBounds:
    """For a part whose outline, in the body's frame, is `points` grown by up to `pad`.

    Pads play no part in the constants: a ball that turns about its own centre stays where it is.
    """
    kinematics = kinematics_of(robot)
    constants, limits = np.zeros(len(kinematics.bodies)), joint_space_of(robot).limits
    room = _with_room(points, sum(kinematics.bodies[index - 1].prismatic for index in kinematics.lineage(body)))
    ball, reach, rounding = _bound(kinematics.steps, limits, body, room, len(points), pad, origin, constants)
    return LipschitzBounds(constants, ball, reach, rounding)


def constants_about_each_joint(robot: Robot, body: int, points: FloatArray) -> FloatArray:
    """For each body, the metres that a point of the part moves, as seen from beyond that body's joint, for one unit.

    This takes in the joints that do not carry the part: seen from a turning upper arm, it is the base that turns.
    """
    kinematics, limits = kinematics_of(robot), joint_space_of(robot).limits
    constants, within = np.zeros(len(kinematics.bodies)), {body: (points, 0.0)}

    def through(index: int, sign: int, points: FloatArray, spread: float) -> tuple[FloatArray, float]:
        room, step = _with_room(points, kinematics.bodies[index - 1].prismatic), kinematics.steps[index - 1]
        constants[index - 1], count, spread = _through_joint(step, limits, sign, room, len(points), spread)
        return room[:count], spread

    for index in reversed(kinematics.lineage(body)):
        step, (points, spread) = kinematics.bodies[index - 1], through(index, 1, *within[index])
        within[step.parent] = points @ step.origin[:3, :3].T + step.origin[:3, 3], spread
    for index, step in enumerate(kinematics.bodies, 1):
        if index not in within:
            points, spread = within[step.parent]
            within[index] = through(index, -1, (points - step.origin[:3, 3]) @ step.origin[:3, :3], spread)
    return constants


def _with_room(points: FloatArray, slides: int) -> FloatArray:
    room = np.empty((max(len(points), min(len(points) << slides, 2 * _MAX_POINTS)), 3))
    room[: len(points)] = points
    return room


@inline
def _box(points: FloatArray, count: int) -> tuple[Vector, Vector]:
    low = high = row_of(points, 0)
    for row in range(count):
        low, high = least(low, row_of(points, row)), greatest(high, row_of(points, row))
    return low, high


@inline
def _furthest(points: FloatArray, count: int, centre: Vector) -> float:
    square = 0.0
    for row in range(count):
        offset = minus(row_of(points, row), centre)
        square = max(square, dot(offset, offset))
    return math.sqrt(square)


@kernel
def _through_joint(
    step: FloatArray, limits: FloatArray, sign: int, points: FloatArray, count: int, spread: float
) -> tuple[float, int, float]:
    """A joint's constant for what is within `spread` of the points' hull; and where that can be, seen from beyond it.

    The first `count` points are in the joint's frame, and are replaced. `sign` is 1 on the way to the root, and -1 on
    the way from it.
    """
    low, high = _box(points, count)
    if step[PRISMATIC]:
        if count > _MAX_POINTS:
            count = 8
            for row in range(count):
                for axis in range(3):
                    points[row, axis] = high[axis] if row >> axis & 1 else low[axis]
        first = step[MULTIPLIER] * (limits[0, int(step[SOURCE])] - LIMIT_NOISE) + step[OFFSET]
        last = step[MULTIPLIER] * (limits[1, int(step[SOURCE])] + LIMIT_NOISE) + step[OFFSET]
        for row in range(count):
            x, y, z = row_of(points, row)
            points[row, 2] = z + sign * min(max(first, -1e9), 1e9)
            points[count + row, 0], points[count + row, 1] = x, y
            points[count + row, 2] = z + sign * min(max(last, -1e9), 1e9)
        return abs(step[MULTIPLIER]), 2 * count, spread
    square = 0.0
    for row in range(count):
        square = max(square, points[row, 0] * points[row, 0] + points[row, 1] * points[row, 1])
    # However the joint turns, the points stay in a ball on its axis.
    centre = 0.0, 0.0, (low[2] + high[2]) / 2
    radius = _furthest(points, count, centre)
    points[0, 0], points[0, 1], points[0, 2] = centre
    return abs(step[MULTIPLIER]) * (math.sqrt(square) + spread), 1, spread + radius


@kernel
def _bound(
    steps: FloatArray,
    limits: FloatArray,
    body: int,
    points: FloatArray,
    count: int,
    pad: float,
    origin: FloatArray,
    constants: FloatArray,
) -> tuple[tuple[float, float, float, float], float, float]:
    """Fill in the constants, and give the rest of a `LipschitzBounds`."""
    zero, depth, spread, levers = (0.0, 0.0, 0.0), 0, 0.0, 0.0
    furthest = _furthest(points, count, zero)
    while body:
        step = steps[body - 1]
        constants[body - 1], count, spread = _through_joint(step, limits, 1, points, count, spread)
        lever = _furthest(points, count, zero) + spread
        furthest, levers, depth, body = max(furthest, lever), levers + lever, depth + 1, int(step[-1])
        for row in range(count):
            point = row_of(points, row)
            for axis in range(3):
                turned = dot((step[4 * axis], step[4 * axis + 1], step[4 * axis + 2]), point)
                points[row, axis] = turned + step[4 * axis + 3] - (0.0 if body else origin[axis])
    low, high = _box(points, count)
    centre = scaled(plus(low, high), 0.5)
    radius = _furthest(points, count, centre) + spread + pad
    reach = math.sqrt(dot(centre, centre)) + radius
    rounding = TURN_ROUNDING * levers + (_SHIFT_ROUNDING * depth + SHAPE_ROUNDING) * max(furthest, reach)
    return (centre[0], centre[1], centre[2], radius), reach, rounding
