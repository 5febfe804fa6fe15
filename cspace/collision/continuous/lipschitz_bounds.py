"""Bounds, over all poses, on where a part can be and how fast it moves."""

from dataclasses import dataclass

import numpy as np

from robots.geometry.bounds import corners_around
from robots.model.configuration import LIMIT_NOISE
from robots.model.kinematics import Body
from robots.model.robot import Robot, kinematics_of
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


@dataclass(frozen=True)
class LipschitzBounds:
    # For each body that carries the part: metres that a point moves for one unit of that body's joint variable.
    constants: dict[int, float]
    # A ball that the part never leaves.
    centre: FloatArray
    radius: float
    # The most that float32 can misplace a point of the part.
    rounding: float


def lipschitz_bounds(
    robot: Robot, body: int, points: FloatArray, pads: FloatArray, origin: FloatArray
) -> LipschitzBounds:
    """For a part whose outline, in the body's frame, is `points` grown by `pads`.

    Pads play no part in the constants: a ball that turns about its own centre stays where it is.
    """
    kinematics = kinematics_of(robot)
    lineage, pad = kinematics.lineage(body), float(pads.max())
    constants, spread = {}, 0.0
    levers = [np.linalg.norm(points, axis=1).max()]
    for index in reversed(lineage):
        step = kinematics.bodies[index - 1]
        constants[index], points, spread = _through_joint(robot, step, 1, points, spread)
        levers.append(np.linalg.norm(points, axis=1).max() + spread)
        points = points @ step.origin[:3, :3].T + step.origin[:3, 3]
    points = points - origin if lineage else points
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    radius = np.linalg.norm(points - centre, axis=1).max() + spread + pad
    furthest = max(*levers, np.linalg.norm(centre) + radius)
    turning = TURN_ROUNDING * sum(levers[1:])
    return LipschitzBounds(
        constants, centre, float(radius), turning + (_SHIFT_ROUNDING * len(lineage) + SHAPE_ROUNDING) * furthest
    )


def constants_about_each_joint(robot: Robot, body: int, points: FloatArray) -> FloatArray:
    """For each body, the metres that a point of the part moves, as seen from beyond that body's joint, for one unit.

    This takes in the joints that do not carry the part: seen from a turning upper arm, it is the base that turns.
    """
    kinematics = kinematics_of(robot)
    constants, within = np.zeros(len(kinematics.bodies)), {body: (points, 0.0)}
    for index in reversed(kinematics.lineage(body)):
        step = kinematics.bodies[index - 1]
        constants[index - 1], points, spread = _through_joint(robot, step, 1, *within[index])
        within[step.parent] = points @ step.origin[:3, :3].T + step.origin[:3, 3], spread
    for index, step in enumerate(kinematics.bodies, 1):
        if index not in within:
            points, spread = within[step.parent]
            points = (points - step.origin[:3, 3]) @ step.origin[:3, :3]
            constants[index - 1], points, spread = _through_joint(robot, step, -1, points, spread)
            within[index] = points, spread
    return constants


def _through_joint(
    robot: Robot, step: Body, sign: int, points: FloatArray, spread: float
) -> tuple[float, FloatArray, float]:
    """A joint's constant for what is within `spread` of the points' hull; and where that can be, seen from beyond it.

    The points are in the joint's frame. `sign` is 1 on the way to the root, and -1 on the way from it.
    """
    if step.prismatic:
        if len(points) > _MAX_POINTS:
            points = corners_around(points)
        ends = robot.lower[step.source] - LIMIT_NOISE, robot.upper[step.source] + LIMIT_NOISE
        slides = sign * np.clip([step.multiplier * end + step.offset for end in ends], -1e9, 1e9)
        slid = np.concatenate([points + np.array([0.0, 0.0, slide]) for slide in slides])
        return abs(step.multiplier), slid, spread
    constant = abs(step.multiplier) * (np.hypot(points[:, 0], points[:, 1]).max() + spread)
    # However the joint turns, the points stay in a ball on its axis.
    centre = np.array([[0.0, 0.0, (points[:, 2].min() + points[:, 2].max()) / 2]])
    return constant, centre, spread + np.linalg.norm(points - centre, axis=1).max()
