"""What the solvers give, and how the ends of their attempts are sifted to make it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cspace.validation.validator import MotionValidator
from planners.inverse_kinematics.sampling import copy_row, distance
from planners.inverse_kinematics.turns import every_turn, turn_row
from robots._jit.compiler import kernel
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray, IntArray

# Solutions are one if no joint differs by this many radians, whole turns apart.
SAME_SOLUTION = 0.01


@dataclass(slots=True)
class IkResult:
    """Configurations, a row each, and what is left of their errors in metres and radians.

    If `solved`, each meets its goal. Otherwise `solve` gives one row, the nearest miss, and `solutions` none.
    """

    solved: bool
    q: FloatArray
    position_errors: FloatArray
    angle_errors: FloatArray
    # For each row, the number of the target that it is for.
    owners: IntArray
    # The solver's steps, over all its attempts.
    iterations: int

    def only(self, rows: IntArray | BoolArray | slice) -> IkResult:
        q, errors = self.q[rows], (self.position_errors[rows], self.angle_errors[rows])
        return IkResult(self.solved and len(q) > 0, q, *errors, self.owners[rows], self.iterations)

    def distinct(self, robot: Robot, nears: FloatArray, spacing: float = SAME_SOLUTION) -> IkResult:
        """Without repeats for the same target, and nearest first. `nears` has a row for each target."""
        if len(self.q) < 2:
            return self
        distances = np.empty(len(self.q))
        _measure(self.q, self.owners, nears, distances)
        order, links = distances.argsort(kind="stable"), np.empty(len(self.q) + len(nears), np.int64)
        return self.only(
            order[: _drop_repeats(joint_space_of(robot).periodic, self.q, self.owners, spacing, order, links)]
        )

    def with_every_turn(self, robot: Robot, active: BoolArray, nears: FloatArray) -> IkResult:
        """Each row at all the whole turns of the active joints that are within their limits, nearest first."""
        q, sources = every_turn(robot, active, self.q)
        distances, owners = np.empty(len(q)), self.owners.take(sources)
        _measure(q, owners, nears, distances)
        order = distances.argsort()
        sources = sources.take(order)
        errors = self.position_errors.take(sources), self.angle_errors.take(sources)
        return IkResult(self.solved, q.take(order, axis=0), *errors, owners.take(order), self.iterations)


def concatenated(results: Sequence[IkResult]) -> IkResult:
    columns = zip(*((one.q, one.position_errors, one.angle_errors, one.owners) for one in results), strict=True)
    q, position_errors, angle_errors, owners = map(np.concatenate, columns)
    return IkResult(len(q) > 0, q, position_errors, angle_errors, owners, sum(one.iterations for one in results))


def sifted(
    robot: Robot,
    ends: tuple[FloatArray, FloatArray, int],
    nears: FloatArray,
    tolerances: FloatArray,
    free_in: MotionValidator | None,
    spacing: float,
) -> IkResult:
    """The last steps of `IkSolver.solutions`, from the attempts' rows, errors and steps. It takes over those arrays.

    `nears` and `tolerances` have a row for each target, and the attempts go through the targets in turn.
    """
    (q, errors, iterations), joints = ends, joint_space_of(robot)
    owners = np.empty(len(q), np.int64)
    count = _keep_met(joints.limits, joints.periodic, nears, tolerances, q, errors, owners)
    found = IkResult(count > 0, q[:count], errors[:count, 0], errors[:count, 1], owners[:count], iterations)
    found = found.distinct(robot, nears, spacing) if spacing else found
    return found.only(free_in.are_free(found.q)) if free_in and count else found


@kernel
def _keep_met(
    limits: FloatArray,
    periodic: BoolArray,
    nears: FloatArray,
    tolerances: FloatArray,
    q: FloatArray,
    errors: FloatArray,
    owners: IntArray,
) -> int:
    """Move the rows that meet their targets to the front, turned towards `nears`, and give their number."""
    count = 0
    for row in range(len(q)):
        owner = row % len(nears)
        if errors[row, 0] <= tolerances[owner, 0] and errors[row, 1] <= tolerances[owner, 1]:
            copy_row(q[row], q[count])
            copy_row(errors[row], errors[count])
            turn_row(limits, periodic, q[count], nears[owner])
            owners[count], count = owner, count + 1
    return count


@kernel
def _measure(q: FloatArray, owners: IntArray, nears: FloatArray, distances: FloatArray) -> None:
    for row in range(len(q)):
        distances[row] = distance(q[row], nears[owners[row]])


@kernel
def _drop_repeats(
    periodic: BoolArray, q: FloatArray, owners: IntArray, spacing: float, order: IntArray, links: IntArray
) -> int:
    """Keep in `order` the rows that repeat no earlier one, and give their number.

    `links` chains each target's kept rows, latest first: it has a place for each row, and then for each target.
    """
    count = 0
    links[:] = -1
    for row in order:
        other = links[len(q) + owners[row]]
        while other >= 0:
            for joint in range(q.shape[1]):
                gap = q[row, joint] - q[other, joint]
                if abs(gap - math.tau * np.rint(gap * (1 / math.tau)) * periodic[joint]) >= spacing:
                    break
            else:
                break
            other = links[other]
        if other < 0:
            links[row], links[len(q) + owners[row]] = links[len(q) + owners[row]], row
            order[count], count = row, count + 1
    return count
