"""From a goal for the tool to joint values, or to the reason that there are none."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from cspace.space import Space, validator_of
from planners.errors import PlanningError, UnreachableError
from planners.goals.active_joints import with_chosen_joints
from planners.goals.all_of import AllOf
from planners.goals.arguments import checked_seed
from planners.goals.framing import resolved
from planners.goals.pose_goal import PoseGoal
from planners.goals.tolerances import has_room, narrowed
from planners.inverse_kinematics.all_of_solver import solver_for
from planners.inverse_kinematics.analytic.postures import keeps_posture
from planners.inverse_kinematics.analytic.reach import UNPROVEN
from planners.inverse_kinematics.contact_escape import pose_fault
from planners.inverse_kinematics.refusals import poses_of
from planners.inverse_kinematics.results import IkResult
from planners.inverse_kinematics.rounds import first_solution, with_hand_close
from planners.inverse_kinematics.solver import IkSolver, Postures
from planners.inverse_kinematics.turns import every_turn, turned_towards
from robots.arguments import explains_arguments
from robots.errors import Cause
from robots.geometry.pose import Pose
from robots.model.configuration import Configuration, as_configuration
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray, cached_property

_ATTEMPTS_FOR_A_POSTURE = 100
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
    joints: str | Sequence[str] | None = None,
) -> Solution:
    """Joint values within the limits that meet a goal; and, given a `Space`, that a plan can end at.

    The search starts at `near`, by default the middle of the ranges, so the elbow stays on its side if it can. It
    restarts at random if that fails, and the result's `changed_posture` says whether that led to another posture. With
    `keep_posture`, that is an error instead. The gripper stays as in `near`, and so does all but `joints`: a group,
    or groups and joints.

    Examples:
        >>> q = planners.ik(space, planners.PoseGoal((0.5, 0.1, 0.2), direction=(0, 0, -1)), near=start).q
        >>> arm.fk(q).position.round(3).tolist()
        [0.5, 0.1, 0.2]
    """
    space = with_chosen_joints(space, joints)
    robot = space if isinstance(space, Robot) else space.robot
    goal = PoseGoal(goal) if isinstance(goal, Pose) else goal
    if not isinstance(goal, PoseGoal | AllOf):
        raise PlanningError(f"ik needs a Pose, a PoseGoal or an AllOf, not a {type(goal).__name__}")
    start, goal = _read_near(robot, near), resolved(goal, space)
    seed = checked_seed(seed)
    solver = solver_for(robot, narrowed(goal))
    first = solver.solve(start, seed=seed)
    # An arm with too few joints needs its tolerances wherever the goal is.
    if not first.solved and isinstance(solver, IkSolver) and solver.spare_joints < 0:
        first = solver.aim_at(goal).solve(start, seed=seed)
    first.q = turned_towards(robot, first.q, start)
    if first.solved and _can_end_at(space, goal, solver.active, first, start):
        found, iterations, restarted = first, first.iterations, False
    else:
        found = first_solution(space, goal, start, seed)
        iterations = first.iterations + found.iterations
        restarted = not (first.solved and np.abs(first.q[0] - found.q[0]).max() < 1e-5)
    solution = Solution(found.q[0], iterations, float(found.position_errors[0]), float(found.angle_errors[0]))
    vars(solution)["_keeps_posture"] = partial(_keeps_posture, robot, goal, start, solution.q.copy(), restarted)
    return _in_posture(space, goal, start, seed, solution) if keep_posture and solution.changed_posture else solution


@explains_arguments
def ik_all(space: Space | Robot, goal: Pose | PoseGoal, *, near: Configuration | None = None) -> FloatArray:
    """Every posture and whole turn within the limits that meets a goal, as rows; given a `Space`, only the free ones.

    They come nearest first to `near`, by default the middle of the ranges, which also gives the gripper. A joint with
    no limits is at its nearest turn. A free spin or a joint to spare gives a spread. Where that has no row, it gives
    the solution of `ik`, which may be inside a working clearance. If there is none, `ik` says why.

    Examples:
        >>> planners.ik_all(two_links, planners.PoseGoal((0.3, 0.3, 0)), near=[0, 1]).round(2).tolist()
        [[0.17, 1.39], [1.4, -1.39]]
    """
    robot, validator = (space, None) if isinstance(space, Robot) else (space.robot, validator_of(space))
    goal = PoseGoal(goal) if isinstance(goal, Pose) else goal
    if not isinstance(goal, PoseGoal):
        raise PlanningError(f"ik_all needs one Pose or PoseGoal, not a {type(goal).__name__}")
    start = np.minimum(np.maximum(_read_near(robot, near), robot.lower), robot.upper)
    solver = IkSolver(robot, resolved(goal, space))
    found = solver.solutions(start, Postures(every_turn=True), free_in=validator)
    if not len(found.q) and solver.out_of_reach(start)[0] == UNPROVEN:
        # A spread can miss a narrow range, which a search finds.
        with suppress(UnreachableError):
            rows = every_turn(robot, solver.active, ik(space, goal, near).q[None])[0]
            return rows[np.linalg.norm(rows - start, axis=1).argsort()]
    return found.q


def _read_near(robot: Robot, near: Configuration | None) -> FloatArray:
    middle = joint_space_of(robot).middle
    return middle.copy() if near is None else as_configuration(robot, near, "near", PlanningError, middle)


def _can_end_at(
    space: Space | Robot, goal: PoseGoal | AllOf, active: BoolArray, found: IkResult, start: FloatArray
) -> bool:
    """Whether one solution will do: it is free, or is as clear as a full pose lets any be."""
    if isinstance(space, Robot) or validator_of(space).are_free(found.q)[0]:
        return True
    if has_room(goal):
        return False
    if isinstance(goal, AllOf) or not goal.pose or not validator_of(space).only_touches().are_free(found.q)[0]:
        return False
    return with_hand_close(space, goal, active, found, start, 1) is not None


def _keeps_posture(robot: Robot, goal: PoseGoal | AllOf, near: FloatArray, q: FloatArray, restarted: bool) -> bool:
    return all(keeps_posture(robot, pose, near, q, restarted) for pose in poses_of(goal))


def _in_posture(space: Space | Robot, goal: PoseGoal | AllOf, near: FloatArray, seed: int, other: Solution) -> Solution:
    """A solution in the posture of `near`, given one that is not: from starts close by, and then from any."""
    robot = space if isinstance(space, Robot) else space.robot
    solver, iterations = solver_for(robot, goal), other.iterations
    nudges = np.random.default_rng(seed).normal(size=(len(_NUDGES), len(near))) * _NUDGES[:, None] * solver.active
    tries = [(solver.solve(np.clip(near + nudge, robot.lower, robot.upper)), False) for nudge in nudges]
    tries.append((solver.solutions(near, range(1, _ATTEMPTS_FOR_A_POSTURE), seed=seed), True))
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
