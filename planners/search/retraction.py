"""Retraction, after Zhang and Manocha (2008): steps that move the tool without turning it, back along the arm.

A hand deep in a shelf hits something on almost any random move of the joints. The arm behind it stands in free space,
so moving the hand that way, as a person would, often works.
"""

import math

from planners.inverse_kinematics.damped_least_squares import (
    FULL,
    SolverState,
    linearise,
    new_state,
    set_error,
    take_step,
)
from robots._jit.compiler import separate
from robots._jit.vectors import dot, minus, plus, row_of, scaled
from robots.model.kinematics import length_of
from robots.model.robot import Robot

# As fractions of the arm's length: the longest step, and the shift that counts as much as turning by a radian.
_LONGEST, _TURN_WEIGHT = 0.17, 0.17
_DAMPING = 0.02


def new_retractor(robot: Robot) -> tuple[SolverState, float]:
    """A solver for `retract`, and the length of a full step."""
    solver = new_state(robot, robot.tool)
    length = max(length_of(solver.chain), 1e-3)
    solver.mode, solver.position_weight, solver.angle_weight = FULL, 1.0, _TURN_WEIGHT * length
    return solver, _LONGEST * length


@separate
def retract(solver: SolverState, length: float, towards: float, x: float, y: float, z: float) -> None:
    """Change `q` so that the tool moves by about `length`.

    It heads for the joint that is the fraction `towards` of the way up from the base, plus the stray (x, y, z).
    """
    linearise(solver)
    last = len(solver.chain) - 1
    way = minus(row_of(solver.joint_origins, int(towards * last)), row_of(solver.joint_origins, last))
    way = plus(scaled(way, 1 / math.sqrt(dot(way, way) + 1e-12)), (x, y, z))
    set_error(solver, scaled(way, length / math.sqrt(dot(way, way) + 1e-12)), (0.0, 0.0, 0.0))
    take_step(solver, _DAMPING * length * length)
