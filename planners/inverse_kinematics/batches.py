"""Inverse kinematics for very many poses, in lanes and threads."""

import contextlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cspace.space import Space, validator_of
from planners.errors import PlanningError, UnreachableError
from planners.goals.active_joints import with_chosen_joints
from planners.goals.arguments import checked_seed, checked_workers
from planners.inverse_kinematics.rounds import first_solution
from planners.inverse_kinematics.solver import IkSolver
from planners.inverse_kinematics.targets import Poses, read_poses
from robots.arguments import explains_arguments
from robots.model.configuration import Configuration, as_configurations
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray

# Poses that one thread takes at a time.
_CHUNK = 1024
# The first of `ik`'s attempts, which the unsolved poses make together. Their reach is judged before the third round.
_ROUNDS = (range(1), *(range(2**power, 2 ** (power + 1)) for power in range(6)))


@dataclass(frozen=True, eq=False)
class Solutions:
    """A row of `q` for each pose. Where `solved` is false, the row is NaN."""

    q: FloatArray
    solved: BoolArray


@explains_arguments
def ik_many(
    space: Space | Robot,
    poses: Poses,
    near: Configuration | ArrayLike | None = None,
    *,
    seed: int = 0,
    workers: int | None = None,
    joints: str | Sequence[str] | None = None,
) -> Solutions:
    """For each pose, joint values within the limits that meet it; and, given a `Space`, that a plan can end at.

    `poses` is a stack from `Robot.fk`, or a list of `Pose`s and `PoseGoal`s. `near` is where the solver starts: one
    configuration, or one for each pose. The result has arrays `q` and `solved`. It solves just the poses that `ik`
    does, with the same `seed` and `joints`, and raises nothing for the others. It is the same for any number of
    `workers`, which is by default a thread for each core.

    Examples:
        >>> planners.ik_many(space, [planners.PoseGoal((x, 0, 0.3)) for x in (0.5, 2.0)]).solved.tolist()
        [True, False]
    """
    space = with_chosen_joints(space, joints)
    robot = space if isinstance(space, Robot) else space.robot
    table, seed = read_poses(poses, robot.tool, space), checked_seed(seed)
    if table.others:
        raise PlanningError("ik_many takes Poses and PoseGoals; give each AllOf to ik")
    count = len(table.tolerances)
    starts = joint_space_of(robot).middle if near is None else as_configurations(robot, near, "near", PlanningError)
    if starts.ndim == 2 and len(starts) != count:
        raise PlanningError(f"near must be one configuration, or one for each of the {count} poses")
    threads = checked_workers(workers)
    starts = np.broadcast_to(np.clip(starts, robot.lower, robot.upper), (count, len(robot.lower)))
    q = np.full(starts.shape, np.nan)
    if not count:
        return Solutions(q, np.empty(0, np.bool_))
    strictest, validator = table.strictest(), validator_of(space) if isinstance(space, Space) else None

    def solve(first: int) -> None:
        solver, pending = IkSolver(robot, strictest), np.arange(first, min(first + _CHUNK, count))
        for attempts in _ROUNDS:
            if attempts is _ROUNDS[2]:
                far = solver.out_of_reach(starts[pending], table.targets.only(pending), table.tolerances[pending])
                pending = pending[far == 0]
            found = solver.solutions(
                starts[pending],
                attempts,
                seed=seed,
                targets=table.targets.only(pending),
                tolerances=table.tolerances[pending],
                free_in=validator,
                spacing=0.0,
                alike=True,
            )
            solved, firsts = np.unique(found.owners, return_index=True)
            q[pending[solved]] = found.q[firsts]
            if not len(pending := pending[np.isnan(q[pending, 0])]):
                return
        for row in pending.tolist():
            goal = table.goal_for(table.targets.only(slice(row, row + 1)), table.tolerances[row])
            with contextlib.suppress(UnreachableError):
                q[row] = first_solution(space, goal, starts[row], seed).q[0]

    pool = ThreadPoolExecutor(threads, "cspace IK")
    try:
        list((pool.map if threads > 1 and count > _CHUNK else map)(solve, range(0, count, _CHUNK)))
    finally:
        pool.shutdown(cancel_futures=True)
    return Solutions(q, ~np.isnan(q[:, 0]))
