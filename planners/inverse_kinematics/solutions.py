"""From a goal for the tool to joint values, or to the reason that there are none."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cspace.space import Space, validator_of
from cspace.validation.explanations import explain_pose, whereabouts
from cspace.validation.reliefs import safety_fault
from planners.errors import PlanningError, UnreachableError
from planners.goals.all_of import AllOf
from planners.goals.arguments import checked_seed
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.all_of_solver import AllOfSolver
from planners.inverse_kinematics.contact_escape import pose_fault
from planners.inverse_kinematics.postures import keeps_posture
from planners.inverse_kinematics.results import IkResult, concatenated
from planners.inverse_kinematics.solver import IkSolver
from planners.inverse_kinematics.turns import turned_towards
from robots.arguments import explains_arguments
from robots.errors import Cause
from robots.geometry.pose import Pose
from robots.model.configuration import Configuration, as_configuration
from robots.model.robot import Robot, joint_space_of
from robots.values import FloatArray, cached_property

# Attempts before a goal is called unreachable, or reachable only in collision; and attempts between looks at the scene.
_ATTEMPTS, _ATTEMPTS_AMONG_OBSTACLES, _BATCH = 1500, 6000, 100
_ATTEMPTS_TO_EXPLAIN = 300
_MAX_GOALS = 12
# The sizes, in radians, of the random moves from `near` that are tried in order to keep its posture.
_NUDGES = np.append(0.0, np.geomspace(0.02, 0.4, 24))


@dataclass(frozen=True)
class Solution:
    """Joint values, the solver's steps over all its attempts, and what is left of the errors in metres and radians.

    Examples:
        >>> solution = planners.ik(arm, planners.PoseGoal((0.35, 0, 0.45)), near=start)
        >>> solution.position_error < 1e-4, solution.changed_posture
        (True, False)
    """

    q: FloatArray
    iterations: int
    position_error: float
    angle_error: float

    @cached_property
    def changed_posture(self) -> bool:
        """Whether the arm must change its posture to get here from `near`: flip its elbow, say, or unwind a joint."""
        # Finding out costs more than solving, so it waits until it is asked.
        judge = vars(self).get("_keeps_posture")
        return judge is not None and not judge()


@explains_arguments
def ik(
    space: Space | Robot,
    goal: Pose | PoseGoal | AllOf,
    near: Configuration | None = None,
    *,
    seed: int = 0,
    keep_posture: bool = False,
) -> Solution:
    """Joint values within the limits that meet a goal; and, given a `Space`, that a plan can end at.

    The search starts at `near`, by default the middle of the ranges, so the elbow stays on its side if it can. It
    restarts at random if that fails, and the result's `changed_posture` says whether that led to another posture. With
    `keep_posture`, that is an error instead. The gripper stays as in `near`.

    Examples:
        >>> q = planners.ik(space, planners.PoseGoal((0.5, 0.1, 0.2), direction=(0, 0, -1)), near=start).q
        >>> arm.fk(q).position.round(3).tolist()
        [0.5, 0.1, 0.2]
    """
    robot = space if isinstance(space, Robot) else space.robot
    goal = PoseGoal(goal) if isinstance(goal, Pose) else goal
    if not isinstance(goal, PoseGoal | AllOf):
        raise PlanningError(f"ik needs a Pose, a PoseGoal or an AllOf, not a {type(goal).__name__}")
    start = (
        joint_space_of(robot).middle.copy()
        if near is None
        else as_configuration(robot, near, "near", PlanningError, joint_space_of(robot).middle)
    )
    seed = checked_seed(seed)
    solver = solver_for(robot, goal)
    found, restarted = solver.solve(start, seed=seed), False
    iterations = found.iterations
    if not found.solved:
        found, restarted = solver.solve(start, seed=seed, attempts=range(1, _ATTEMPTS)), True
        iterations += found.iterations
    if not found.solved:
        raise unreachable(robot, goal, start)
    found.q = turned_towards(robot, found.q, start)
    if isinstance(space, Space) and not space.is_free(found.q[0]):
        first, found = found.q[0], free_solutions(space, goal, start, seed)
        iterations, restarted = (
            iterations + found.iterations,
            restarted or not np.allclose(first, found.q[0], atol=1e-6),
        )
    solution = Solution(found.q[0], iterations, float(found.position_errors[0]), float(found.angle_errors[0]))
    vars(solution)["_keeps_posture"] = partial(_keeps_posture, robot, goal, start, solution.q.copy(), restarted)
    return _in_posture(space, goal, start, seed, solution) if keep_posture and solution.changed_posture else solution


def _keeps_posture(robot: Robot, goal: PoseGoal | AllOf, near: FloatArray, q: FloatArray, restarted: bool) -> bool:
    poses = AllOfSolver(robot, goal).poses if isinstance(goal, AllOf) else [goal]
    return all(keeps_posture(robot, pose, near, q, restarted) for pose in poses)


def _in_posture(space: Space | Robot, goal: PoseGoal | AllOf, near: FloatArray, seed: int, other: Solution) -> Solution:
    """A solution in the posture of `near`, given one that is not: from starts close by, and then from any."""
    robot = space if isinstance(space, Robot) else space.robot
    solver, iterations = solver_for(robot, goal), other.iterations
    nudges = np.random.default_rng(seed).normal(size=(len(_NUDGES), len(near))) * _NUDGES[:, None] * solver.active
    tries = [(solver.solve(np.clip(near + nudge, robot.lower, robot.upper)), False) for nudge in nudges]
    tries.append((solver.solutions(near, range(1, _BATCH), seed=seed), True))
    for found, restarted in tries:
        iterations += found.iterations
        if not found.solved:
            continue
        for row, q in enumerate(turned_towards(robot, found.q, near)):
            usable = isinstance(space, Robot) or space.is_free(q) or not pose_fault(space, q, False, near)
            if usable and _keeps_posture(robot, goal, near, q, restarted):
                return Solution(q, iterations, float(found.position_errors[row]), float(found.angle_errors[row]))
    joint = robot.joint_names[np.abs(other.q - near).argmax()]
    change = float(np.abs(other.q - near).max())
    raise UnreachableError(
        f"{goal} was reached only in another posture than that of `near`, with joint {joint!r} moving by {change:.2f}; "
        "follow_poses chooses one posture for a whole path",
        other.q,
        cause=Cause("posture", joint=joint, value=change),
    )


def solver_for(robot: Robot, goal: PoseGoal | AllOf) -> IkSolver | AllOfSolver:
    return AllOfSolver(robot, goal) if isinstance(goal, AllOf) else IkSolver(robot, goal)


def free_solutions(
    space: Space, goal: PoseGoal | AllOf, start: FloatArray, seed: int, check_time: Callable[[], None] = lambda: None
) -> IkResult:
    """Solutions that a plan can end at, nearest first."""
    robot, validator = space.robot, validator_of(space)
    solver, batches, free = solver_for(robot, goal), [], []
    for first in range(0, _ATTEMPTS_AMONG_OBSTACLES, _BATCH):
        if first:
            check_time()
        # Repeats are kept until the end, since they show how easily solutions are found.
        batches.append(solver.solutions(start, range(first, first + _BATCH), seed=seed, spacing=0.0))
        free.append(batches[-1].only(validator.are_free(batches[-1].q)))
        # The longer that solutions take to find, the fewer are waited for.
        if sum(len(some.q) for some in free) >= max(4 - first // (3 * _BATCH), 1):
            return concatenated(free).distinct(start).only(slice(_MAX_GOALS))
        if first + _BATCH >= _ATTEMPTS and not any(some.solved for some in batches):
            raise unreachable(robot, goal, start)
    # None keeps the whole margin, but one may be merely close to something, or setting an object down.
    found = concatenated(batches).distinct(start).only(slice(16 * _MAX_GOALS))
    found = found.only(np.lexsort((validator.count_contacts(found.q), validator.are_touching(found.q)))[:_MAX_GOALS])
    usable = np.array([pose_fault(space, q, False, start) is None for q in found.q])
    if usable.any():
        return found.only(usable).distinct(start)
    fault = explain_pose(space, found.q[0])
    where = whereabouts(fault)
    if fault.kind == "collision" and fault.value and (unsafe := safety_fault(space, found.q[0], start)):
        fault, where = unsafe, "too close to something"
    raise UnreachableError(f"{goal} is reachable only {where}; at best, {fault}", found.q[0], cause=fault)


def plainly_free_solutions(space: Space, goal: PoseGoal | AllOf, start: FloatArray, seed: int) -> FloatArray:
    """Those that one batch of attempts finds to keep the whole margin, nearest first. There may be none."""
    solver = solver_for(space.robot, goal)
    return solver.solutions(start, range(_BATCH // 2), seed=seed, free_in=validator_of(space)).q[:_MAX_GOALS]


def nearest_miss(robot: Robot, goal: PoseGoal, start: FloatArray) -> tuple[Cause, FloatArray]:
    """Whether it is the position or the orientation that cannot be had, and by how much; and the pose that shows it."""
    link = goal.link or robot.tool
    anyhow = PoseGoal(goal.position, link=link, position_tolerance=goal.position_tolerance)
    best = IkSolver(robot, anyhow).solve(start, attempts=range(_ATTEMPTS_TO_EXPLAIN))
    if not best.solved:
        miss = float(best.position_errors[0])
        message = f"{goal} is out of reach by {miss * 1000:.1f} mm"
        return Cause("out of reach", message, link=link, value=miss, limit=goal.position_tolerance), best.q[0]
    best = IkSolver(robot, goal).weigh(angle=0.003).solve(start, attempts=range(_ATTEMPTS_TO_EXPLAIN))
    miss = float(best.angle_errors[0])
    message = (
        f"the position of {goal} can be reached, but its orientation is unreachable there: the nearest found is "
        f"{math.degrees(miss):.1f} deg off"
    )
    return Cause("orientation", message, link=link, value=miss, limit=goal.angle_tolerance), best.q[0]


def unreachable(robot: Robot, goal: PoseGoal | AllOf, start: FloatArray) -> UnreachableError:
    if isinstance(goal, AllOf):
        for pose in AllOfSolver(robot, goal).poses:
            if not IkSolver(robot, pose).solve(start, attempts=range(_ATTEMPTS)).solved:
                return unreachable(robot, pose, start)
        return UnreachableError(f"each goal of {goal} can be reached, but no way was found to reach all at once", start)
    fault, q = nearest_miss(robot, goal, start)
    cure = "a direction in place of the full pose" if goal.pose else "the position alone"
    hint = f"; give {cure}, or a wider angle_tolerance" if fault.kind == "orientation" else ""
    if joint_space_of(robot).locked.any():
        hint += "; only the joints in joints= were moved"
    return UnreachableError(f"{fault}{hint}", q, cause=fault)
