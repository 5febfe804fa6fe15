"""Inverse kinematics for very many poses, in lanes and threads."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cspace.space import Space, validator_of
from planners.errors import PlanningError
from planners.goals.arguments import checked_seed, checked_workers
from planners.inverse_kinematics.solver import IkSolver
from planners.inverse_kinematics.targets import Poses, read_poses
from robots.arguments import explains_arguments
from robots.model.configuration import Configuration, as_configurations
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray

# Poses that one thread takes at a time. Each such chunk has random numbers of its own, whichever thread takes it.
_CHUNK = 1024
# The attempts that a pose gets in each round, while it is unsolved.
_ROUNDS = (range(1), *(range(2**power, 2 ** (power + 1)) for power in range(8)))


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
) -> Solutions:
    """For each pose, joint values within the limits that meet it; and, given a `Space`, that are free.

    `poses` is a stack from `Robot.fk`, or a list of `Pose`s and `PoseGoal`s. `near` is where the solver starts: one
    configuration, or one for each pose. The result has arrays `q` and `solved`. A pose that 256 attempts do not solve
    raises nothing. It is the same for any number of `workers`, which is by default a thread for each core.

    Examples:
        >>> planners.ik_many(space, [planners.PoseGoal((x, 0, 0.3)) for x in (0.5, 2.0)]).solved.tolist()
        [True, False]
    """
    robot = space if isinstance(space, Robot) else space.robot
    table, seed = read_poses(poses, robot.tool), checked_seed(seed)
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
            found = solver.solutions(
                starts[pending],
                attempts,
                seed=seed ^ first,
                targets=table.targets.only(pending),
                tolerances=table.tolerances[pending],
                free_in=validator,
                spacing=0.0,
            )
            solved, firsts = np.unique(found.owners, return_index=True)
            q[pending[solved]] = found.q[firsts]
            if not len(pending := pending[np.isnan(q[pending, 0])]):
                return

    pool = ThreadPoolExecutor(threads, "cspace IK")
    try:
        list((pool.map if threads > 1 and count > _CHUNK else map)(solve, range(0, count, _CHUNK)))
    finally:
        pool.shutdown(cancel_futures=True)
    return Solutions(q, ~np.isnan(q[:, 0]))
