"""From a list of goals to joint values, solving no more of the goals for the tool than a route needs."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from cspace.space import Space, validator_of
from planners.errors import UnreachableError
from planners.goals.all_of import AllOf
from planners.goals.arguments import checked_space
from planners.goals.deadline import Deadline
from planners.goals.ends import Goal, as_goal, checked_ends, each_goal, read_goal, read_start
from planners.goals.framing import resolved
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.all_of_solver import solver_for
from planners.inverse_kinematics.rounds import MAX_GOALS, free_solutions, plainly_free_solutions
from planners.inverse_kinematics.turns import other_turns
from robots.model.configuration import Configuration
from robots.model.robot import Robot, joint_space_of
from robots.values import FloatArray, IntArray

# A search for the goals found so far gets this many slices of work, each about 10 ms, before more are added.
SLICES_BEFORE_WIDENING = 3
# A solution that is inside a margin, or sets an object down, costs as much to judge as several plans.
_FEW_GOALS = 2


@dataclass(frozen=True, eq=False)
class GoalSet:
    """Joint values, and for each row the place in the user's list of the goal that it meets."""

    rows: FloatArray
    owners: IntArray

    def plus(self, rows: FloatArray, owner: int) -> "GoalSet":
        return GoalSet(np.concatenate([self.rows, rows]), np.array(self.owners.tolist() + [owner] * len(rows)))

    @property
    def count(self) -> int:
        """Of the user's goals that have a row."""
        return len(set(self.owners.tolist()))

    def owner_of(self, robot: Robot, q: FloatArray) -> int:
        if self.count == 1:
            return int(self.owners[0])
        return int(self.owners[joint_space_of(robot).distance(q, self.rows).argmin()])


def is_one_configuration(goal: Goal) -> bool:
    """A quick test for the usual request. It may say no of one that is."""
    if isinstance(goal, np.ndarray):
        return goal.ndim == 1 and goal.dtype.kind != "O"
    return isinstance(goal, dict | str) or (
        isinstance(goal, list | tuple) and bool(goal) and isinstance(goal[0], float | int)
    )


def goal_set(
    space: Space,
    start: Configuration,
    goal: Goal,
    seed: int,
    deadline: Deadline,
    has_route: Callable[[FloatArray], bool] | None,
    recover: bool = False,
) -> GoalSet:
    """The first goals to which a short search `has_route`, or else all that there are."""
    first, goals = read_start(space, start, recover), each_goal(goal)
    for_tool = {index: resolved(one, space) for index, one in enumerate(goals) if isinstance(one, PoseGoal | AllOf)}
    owners = [index for index in range(len(goals)) if index not in for_tool]
    rows = [
        read_goal(space, first, goals[index], f"goal {index + 1}" if len(goals) > 1 else "the goal", recover)
        for index in owners
    ]
    found = GoalSet(np.array(rows).reshape(len(rows), len(first)), np.array(owners, int))
    if not for_tool:
        return found
    solving = _Solving(space, first, for_tool, seed, deadline, recover)
    # Each search has twice the goals of the last, so that a long list costs few of them.
    searched = 0
    for stage in solving.stages(found):
        found = stage
        if has_route and solving.has_more and found.count >= max(2 * searched, 1):
            searched = found.count
            if has_route(found.rows):
                break
    if not len(found.rows):
        raise solving.unmet[0]
    return found


def solved_ends(
    space: Space,
    start: Configuration,
    goal: Goal,
    seed: int,
    deadline: Deadline,
    has_route: Callable[[FloatArray], bool] | None = None,
) -> tuple[Space, FloatArray]:
    """As `checked_ends`, for goals of any kind."""
    if isinstance(goal, np.ndarray) and goal.dtype.kind == "f":
        # These are the rows that `plan` gives its planner. A single one is checked faster by itself.
        goal = goal[0] if goal.ndim == 2 and len(goal) == 1 else goal
    elif not is_one_configuration(goal):
        goal = goal_set(checked_space(space), start, as_goal(goal), seed, deadline, has_route).rows
    return checked_ends(space, start, goal)


class _Solving:
    def __init__(
        self,
        space: Space,
        start: FloatArray,
        goals: dict[int, PoseGoal | AllOf],
        seed: int,
        deadline: Deadline,
        recover: bool,
    ) -> None:
        robot = space.robot
        self._space, self._goals, self._seed, self._deadline = space, goals, seed, deadline
        self._inside = np.minimum(np.maximum(start, robot.lower), robot.upper)
        self._start = self._inside if recover else start
        self.has_more, self.unmet = True, list[UnreachableError]()

    def stages(self, found: GoalSet) -> Iterator[GoalSet]:
        """Ever more goals: the joint values given; each goal that solves easily; the others; and other whole turns."""
        space, hard = self._space, dict(self._goals)
        if len(found.rows) and validator_of(space).are_free(found.rows).any():
            yield found
        if len(self._goals) == 1:
            # One goal is worth two tries: first with a few solutions, which are cheap, and then with more.
            ((index, goal),) = self._goals.items()
            try:
                rows = plainly_free_solutions(space, goal, self._inside, self._seed, is_first_try=True)
                rows = rows if len(rows) else self._solved(goal, found, _FEW_GOALS)
            except UnreachableError as error:
                self.unmet.append(error)
                return
            yield found.plus(self._as_started(goal, rows), index)
        else:
            for index, goal in self._goals.items():
                self._check_time(found)
                if len(rows := plainly_free_solutions(space, goal, self._inside, self._seed)):
                    del hard[index]
                    found = found.plus(self._as_started(goal, rows), index)
                    yield found
        robot, joints = space.robot, joint_space_of(space.robot)
        can_turn = joints.active & joints.periodic & ~joints.wraps & (robot.upper - robot.lower > math.tau)
        for count, (index, goal) in enumerate(hard.items(), start=1):
            self.has_more = count < len(hard) or bool(can_turn.any())
            try:
                rows = self._solved(goal, found, MAX_GOALS)
            except UnreachableError as error:
                self.unmet.append(error)
            else:
                found = found.plus(self._as_started(goal, rows), index)
                yield found
        self.has_more = False
        for index in np.intersect1d(found.owners, list(self._goals)).tolist():
            turning = can_turn & solver_for(space.robot, self._goals[index]).active
            for joint in np.flatnonzero(turning).tolist():
                found = found.plus(other_turns(space.robot, found.rows[found.owners == index], joint), index)
        yield found

    def _solved(self, goal: PoseGoal | AllOf, found: GoalSet, most: int) -> FloatArray:
        return free_solutions(self._space, goal, self._inside, self._seed, partial(self._check_time, found), most).q

    def _check_time(self, found: GoalSet) -> None:
        if self._deadline.left > 0:
            return
        count = len(np.intersect1d(found.owners, list(self._goals)))
        self._deadline.check(f"only {count} of the {len(self._goals)} goals for the tool had been solved")

    def _as_started(self, goal: PoseGoal | AllOf, rows: FloatArray) -> FloatArray:
        """An arm that the goal does not involve stays exactly where it is, though that be a hair past a limit."""
        if (self._inside == self._start).all() or validator_of(self._space).narrowest:
            return rows
        joints = joint_space_of(self._space.robot)
        return np.where(
            (joints.active | joints.locked) & ~solver_for(self._space.robot, goal).active, self._start, rows
        )
