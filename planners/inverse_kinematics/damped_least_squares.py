"""Damped least squares within joint limits, in float64."""

import math

import numpy as np

from planners.errors import PlanningError
from planners.sampling import copy_row, drawn_range, uniform
from robots._jit.bundle import Address, Bundle, integer, opener, real, table
from robots._jit.compiler import inline, internal, kernel, separate
from robots._jit.vectors import Vector, cross, dot, minus, plus, scaled, triple
from robots.model.robot import Robot, joint_space_of, kinematics_of
from robots.values import Array

# What is asked of the link's orientation.
ANY, DIRECTION, FULL = range(3)

_MAX_ITERATIONS = 60
# An attempt ends after this many steps that each leave more than this share of the squared error.
_MAX_STALLS, _STALL = 4, 0.94
# Steps go on until the error is this share of the tolerance, which costs about one more.
_POLISH = 1e-3
_LONGEST_STEP = 0.7

_STEP = np.dtype(
    [("origin", "f8", (3, 4)), ("multiplier", "f8"), ("offset", "f8"), ("source", "i4"), ("prismatic", "i4")]
)


class Solver(Bundle):
    """One thread's tables for one link of a robot, and the goal that it is set to."""

    # The bodies from the world to the link, and last the link's own frame, which has no joint.
    steps: Array = table(_STEP)
    # Rows of lower limits, upper limits, and 1 for each joint that may move.
    limits: Array = table(np.float64, 2)
    # Three rows of a frame, or for DIRECTION its last column and, as the first, the direction.
    target: Array = table(np.float64, 2)
    # The link's axis that DIRECTION turns.
    axis: Array = table(np.float64)
    mode: int = integer()
    position_tolerance: float = real()
    angle_tolerance: float = real()
    # Metres of error that count as much as a radian; and 1, or 0 if the position is free.
    angle_weight: float = real()
    position_weight: float = real()
    q: Array = table(np.float64)
    # The errors at `q`, and the steps taken since the count was reset.
    distance: float = real()
    angle: float = real()
    iterations: int = integer()
    # A row for each joint; the normal equations with the error as their last row; each step's axis and origin.
    jacobian: Array = table(np.float64, 2)
    system: Array = table(np.float64, 2)
    joints: Array = table(np.float64, 2)
    random: Array = table(np.uint64)


_open_solver = opener(Solver)


def new_solver(robot: Robot, link: str) -> Solver:
    kinematics, count = kinematics_of(robot), len(robot.joint_names)
    if not count:
        raise PlanningError(f"{robot.name!r} has no joint that moves")
    body, mount = kinematics.mounts[link]
    bodies = [kinematics.bodies[index - 1] for index in kinematics.lineage(body)]
    steps = [(step.origin[:3], step.multiplier, step.offset, step.source, step.prismatic) for step in bodies]
    movable = np.isin(np.arange(count), [step.source for step in bodies]) & joint_space_of(robot).active
    return Solver(
        steps=np.array([*steps, (mount[:3], 0.0, 0.0, 0, True)], _STEP),
        limits=np.array([robot.lower, robot.upper, movable]),
        target=np.zeros((3, 4)),
        axis=np.zeros(3),
        q=np.zeros(count),
        jacobian=np.zeros((count, 6)),
        system=np.zeros((8, 6)),
        joints=np.zeros((len(steps) + 1, 6)),
        random=np.zeros(1, np.uint64),
    )


@inline
def _column(matrix: Array, column: int) -> Vector:
    return matrix[0, column], matrix[1, column], matrix[2, column]


@inline
def _combined(x: Vector, y: Vector, z: Vector, weights: Vector) -> Vector:
    return plus(plus(scaled(x, weights[0]), scaled(y, weights[1])), scaled(z, weights[2]))


@inline
def put(row: Array, first: Vector, second: Vector) -> None:
    row[0], row[1], row[2] = first
    row[3], row[4], row[5] = second


@inline
def _turn(sine_axis: Vector, cosine: float, spare: Vector) -> tuple[Vector, float]:
    """A rotation vector and its angle. At half a turn the axis is lost, and `spare` stands in for it."""
    sine = math.sqrt(dot(sine_axis, sine_axis))
    angle = math.atan2(sine, cosine)
    return scaled(sine_axis, angle / sine) if sine > 1e-9 else scaled(spare, angle), angle


@separate
def linearise(solver: Solver) -> float:
    """Fill in the weighted error and Jacobian at `q`, and give the error's square."""
    x, y, z, origin = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0), (0.0, 0.0, 0.0)
    for index in range(len(solver.steps)):
        step = solver.steps[index]
        origin = plus(origin, _combined(x, y, z, _column(step.origin, 3)))
        x, y, z = (
            _combined(x, y, z, _column(step.origin, 0)),
            _combined(x, y, z, _column(step.origin, 1)),
            _combined(x, y, z, _column(step.origin, 2)),
        )
        value = solver.q[step.source] * step.multiplier + step.offset
        if step.prismatic:
            origin = plus(origin, scaled(z, value))
        else:
            sine, cosine = math.sin(value), math.cos(value)
            x, y = plus(scaled(x, cosine), scaled(y, sine)), minus(scaled(y, cosine), scaled(x, sine))
        put(solver.joints[index], z, origin)
    a, b, c = _column(solver.target, 0), _column(solver.target, 1), _column(solver.target, 2)
    miss = scaled(minus(_column(solver.target, 3), origin), solver.position_weight)
    turn, angle, pointing = (0.0, 0.0, 0.0), 0.0, (0.0, 0.0, 0.0)
    if solver.mode == FULL:
        sine_axis = scaled(plus(plus(cross(x, a), cross(y, b)), cross(z, c)), 0.5)
        turn, angle = _turn(sine_axis, (dot(x, a) + dot(y, b) + dot(z, c) - 1) / 2, (0.48, 0.6, 0.64))
    elif solver.mode == DIRECTION:
        pointing = _combined(x, y, z, triple(solver.axis))
        turn, angle = _turn(cross(pointing, a), dot(pointing, a), cross(pointing, (0.48, 0.6, 0.64)))
    weight = solver.angle_weight if solver.mode != ANY else 0.0
    solver.distance, solver.angle = math.sqrt(dot(miss, miss)), angle
    put(solver.system[6], miss, scaled(turn, weight))
    jacobian = solver.jacobian
    for joint in range(len(jacobian)):
        put(jacobian[joint], (0.0, 0.0, 0.0), (0.0, 0.0, 0.0))
    for index in range(len(solver.steps) - 1):
        step, placed = solver.steps[index], solver.joints[index]
        axis, row = scaled(triple(placed), step.multiplier * solver.limits[2, step.source]), jacobian[step.source]
        linear = axis if step.prismatic else cross(axis, minus(origin, (placed[3], placed[4], placed[5])))
        # Spinning about the pointing axis does not change where it points.
        angular = scaled(minus(axis, scaled(pointing, dot(axis, pointing))), 0.0 if step.prismatic else weight)
        put(row, plus(triple(row), scaled(linear, solver.position_weight)), plus((row[3], row[4], row[5]), angular))
    return dot(miss, miss) + (angle * weight) ** 2


@internal
def _solve_normal_equations(solver: Solver, damping: float) -> None:
    """Put (J J' + damping) \\ error in the system's last row, by Cholesky's method."""
    system, jacobian = solver.system, solver.jacobian
    for row in range(6):
        for column in range(row + 1):
            total = damping if row == column else 0.0
            for joint in range(len(jacobian)):
                total += jacobian[joint, row] * jacobian[joint, column]
            for inner in range(column):
                total -= system[row, inner] * system[column, inner]
            system[row, column] = 1 / math.sqrt(max(total, 1e-30)) if row == column else total * system[column, column]
        total = system[6, row]
        for inner in range(row):
            total -= system[row, inner] * system[7, inner]
        system[7, row] = total * system[row, row]
    for row in range(5, -1, -1):
        for inner in range(row + 1, 6):
            system[7, row] -= system[inner, row] * system[7, inner]
        system[7, row] *= system[row, row]


@inline
def _change(solver: Solver, joint: int) -> float:
    total = 0.0
    for row in range(6):
        total += solver.jacobian[joint, row] * solver.system[7, row]
    return total


@separate
def take_step(solver: Solver, damping: float) -> None:
    """A joint that would push on its limit is left out, and the others make up for it."""
    q, limits = solver.q, solver.limits
    for _ in range(3):
        _solve_normal_equations(solver, damping)
        pinned, longest = False, 0.0
        for joint in range(len(q)):
            change = _change(solver, joint)
            if (change < 0 and q[joint] <= limits[0, joint]) or (change > 0 and q[joint] >= limits[1, joint]):
                put(solver.jacobian[joint], (0.0, 0.0, 0.0), (0.0, 0.0, 0.0))
                pinned = True
            else:
                longest = max(longest, abs(change))
        if not pinned:
            break
    for joint in range(len(q)):
        if limits[2, joint]:
            moved = q[joint] + _change(solver, joint) * _LONGEST_STEP / max(longest, _LONGEST_STEP)
            q[joint] = min(max(moved, limits[0, joint]), limits[1, joint])


@separate
def descend_to_goal(solver: Solver, share: float) -> bool:
    """Move `q` until its errors are `share` of the tolerances or stop falling. Gives whether they are within them."""
    least, stalls = math.inf, 0
    # Without this, a joint that has almost no effect would swing far to mend an error that does not matter.
    least_damping = min(10 * solver.position_tolerance**2, 1e-6) + 1e-14
    for iteration in range(_MAX_ITERATIONS + 1):
        square = linearise(solver)
        stalls, least = stalls + (square > _STALL * least), min(square, least)
        close = solver.distance <= share * solver.position_tolerance and solver.angle <= share * solver.angle_tolerance
        if close or stalls > _MAX_STALLS or iteration == _MAX_ITERATIONS:
            break
        # Damping that falls with the error is steady far away and quick close by (Sugihara, 2011). An arm stretched
        # towards a goal out of reach needs more, or it swings about.
        take_step(solver, (0.1 + stalls * stalls) * square + least_damping)
        solver.iterations += 1
    return solver.distance <= solver.position_tolerance and solver.angle <= solver.angle_tolerance


@kernel
def find_solutions(solver_at: Address, near: Array, seed: int, first: int, end: int, found: Array) -> int:
    """Make attempts until `found` is full, and give how many of its rows hold solutions.

    Attempt 0 starts at `near`, and the others at random. A row is a configuration and then its two errors. If there
    is no solution, the first row holds the nearest miss.
    """
    solver = _open_solver(solver_at)
    q, limits, count, least = solver.q, solver.limits, 0, math.inf
    solver.iterations = 0
    for attempt in range(first, end):
        solver.random[0] = seed * 1_000_003 + attempt * 7919
        copy_row(near, q)
        for joint in range(len(q) if attempt else 0):
            low, high = drawn_range(limits[0, joint], limits[1, joint], near[joint], near[joint])
            q[joint] = low + (high - low) * uniform(solver.random) if limits[2, joint] else near[joint]
        solved = descend_to_goal(solver, _POLISH)
        miss = solver.distance + solver.angle * solver.angle_weight
        if solved or (not count and (attempt == first or miss < least)):
            copy_row(q, found[count])
            found[count, len(q)], found[count, len(q) + 1], least = solver.distance, solver.angle, miss
            count += solved
            if count == len(found):
                break
    return count
