"""What a servo can be told to follow, and reading that into its state."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from cspace.space import Space, validator_of
from planners.errors import PlanningError
from planners.goals.all_of import AllOf
from planners.goals.framing import carrier_of, resolved
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.damped_least_squares import ANY, DIRECTION, FULL, SolverState, new_state
from planners.servo.state import METRIC, POSE, TWIST, ServoState, Tasks, copied
from robots._jit.bundle import address_table
from robots.arguments import explains_arguments
from robots.errors import listed, unknown
from robots.geometry.pose import Pose
from robots.model.configuration import LARGEST_VALUE, Configuration, as_configuration
from robots.model.kinematics import Tracked, length_of
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray, Frozen, assign, numbers

# A radian of error counts as this fraction of the arm's size: with six joints or more, and with fewer, where the
# position of a goal comes first.
_ANGLE_WEIGHTS = 0.25, 0.03
_MIN_SIZE = 0.05
# In metres and radians: a pose is met within these, as a `PoseGoal` is by default. A twist is met within these in a
# second, and this fraction of itself.
_TOLERANCES, _TWIST_TOLERANCE = (1e-4, 1e-3), 0.01


@explains_arguments
class Twist(Frozen):
    """A velocity for a link, by default the tool, in the world's axes: metres and radians a second.

    `linear` is that of the link's origin. An `angular` of None leaves the orientation free. A link that cannot
    move just so stops, unless it can slide along an obstacle.

    Examples:
        >>> q = planners.Servo(space, start, rate=100).step(planners.Twist((0, 0, 0.1)))
        >>> bool(arm.fk(q).position[2] > arm.fk(start).position[2])
        True
    """

    linear: FloatArray
    angular: FloatArray | None
    link: str | None

    def __init__(
        self, linear: ArrayLike, angular: ArrayLike | None = (0.0, 0.0, 0.0), *, link: str | None = None
    ) -> None:
        parts = [
            numbers(part, "a twist", PlanningError) for part in (linear, (0, 0, 0) if angular is None else angular)
        ]
        if any(part.shape != (3,) for part in parts) or not isinstance(link, str | None):
            raise PlanningError("a Twist takes three numbers for linear, three for angular, and the name of a link")
        assign(self, linear=parts[0], angular=None if angular is None else parts[1], link=link)

    def __repr__(self) -> str:
        angular = None if self.angular is None else tuple(self.angular.tolist())
        return f"Twist({tuple(self.linear.tolist())}, {angular})"


LinkTarget: TypeAlias = Pose | PoseGoal | Twist
Target: TypeAlias = Configuration | LinkTarget | AllOf | Sequence[LinkTarget | Mapping[str, float]] | None


class TargetReader:
    """It keeps the tables for each set of links that it has been asked for."""

    def __init__(self, robot: Robot, rate: float) -> None:
        self._robot, self._rate = robot, rate
        self._tasks: dict[tuple[tuple[Tracked, int], ...], tuple[Tasks, list[SolverState]]] = {}
        self._for_joints = tuple((link, METRIC) for link in dict.fromkeys([robot.tool, *robot.tools.values()]))
        self._key: tuple[tuple[Tracked, int], ...] = ()
        self._has_named = self._is_stale = False
        # Where the frames of goals are looked up.
        self.space: Space | Robot = robot
        # For each object in several hands, those hands.
        self._shared: list[list[str]] = []

    def enter(self, space: Space) -> None:
        shared = [[link for link, _ in load.grips] for load in validator_of(space).held.values() if load.others]
        if shared != self._shared:
            self._shared, self._tasks, self._is_stale = shared, {}, True
        self.space = space

    @property
    def for_joints(self) -> Tasks:
        return self._tasks_for(self._for_joints)[0]

    @property
    def links(self) -> list[str]:
        """Those of the tasks that were last read."""
        return [carrier_of(link) for link, _ in self._key]

    def copied(self) -> tuple[TargetReader, Tasks]:
        """With memory of its own, and its copy of the tasks that were last read."""
        twin, key = TargetReader(self._robot, self._rate), self._key or self._for_joints
        tasks, links = self._tasks_for(key)
        links = [copied(link) for link in links]
        twin._key, twin._tasks[key] = self._key, (copied(tasks, states=address_table(links)), links)
        twin._has_named, twin.space, twin._shared = self._has_named, self.space, self._shared
        return twin, twin._tasks[key][0]

    def check(self, target: Target) -> None:
        """Raise if `read` would."""
        if target is not None:
            goals = self._parts(target, np.zeros(len(self._robot.joint_names)))[0]
            all(map(_is_usable, goals := [resolved(goal, self.space) for goal in goals]))
            self._tasks_for(self._key_of(goals))

    def chunk(self, actions: ArrayLike | Pose | Sequence[Target]) -> FloatArray | Sequence[Target]:
        """Rows of joint values, or a list of targets. All are checked first, so that a bad one leaves no step taken."""
        if isinstance(actions, Pose):
            if actions.matrix.ndim != 3:
                raise PlanningError("the actions must be a stack or a list of poses; step takes a single one")
            return [actions[index] for index in range(len(actions.matrix))]
        if isinstance(actions, list | tuple) and not all(map(_is_row, actions)):
            for target in actions:
                self.check(target)
            return actions
        rows, joints = numbers(actions, "the actions", PlanningError), len(self._robot.joint_names)
        if rows.ndim != 2 or rows.shape[1] != joints:
            raise PlanningError(f"the actions must be poses, or rows of {joints} joint values, not shaped {rows.shape}")
        return rows

    def _key_of(self, goals: list[LinkTarget]) -> tuple[tuple[Tracked, int], ...]:
        tool = self._robot.tool
        key = tuple((getattr(goal, "link", None) or tool, TWIST if isinstance(goal, Twist) else POSE) for goal in goals)
        return key or self._for_joints

    def read(self, target: Target, state: ServoState) -> bool:
        """Gives False, and changes nothing, if a number in it is not usable."""
        streak, goals, values = state.streak, [cast(LinkTarget, target)], None
        if not (streak and isinstance(target, LinkTarget)) or self._has_named:
            # A joint that a link's goal has been moving has no target of its own to keep.
            goals, values = self._parts(target, np.where(state.tasks.led, state.target, state.q) if streak else state.q)
        goals = [resolved(goal, self.space) for goal in goals]
        if not all(map(_is_usable, goals)) or not (values is None or np.abs(values).max() < LARGEST_VALUE):
            return False
        tasks, links = self._tasks_for(key := self._key_of(goals))
        if key != self._key or self._is_stale:
            values = np.where(state.tasks.led, state.target, state.q) if values is None else values
            self._key, self._is_stale, state.tasks, streak = key, False, tasks, 0
        if values is not None:
            state.target[:] = values
            if goals or self._has_named:
                self._note_named(target, state)
        for index, goal in enumerate(goals):
            self._aim(tasks, index, links[index], goal)
        state.streak = streak + 1
        return True

    def _note_named(self, target: Target, state: ServoState) -> None:
        """A joint is named if it has the same target whatever the others are."""
        state.named[:] = False
        if not isinstance(target, LinkTarget):
            state.named[:] = ~state.tasks.led & (self._parts(target, state.target + 1)[1] == state.target)
        self._has_named = bool(state.named.any())

    def _parts(self, target: Target, others: FloatArray) -> tuple[list[LinkTarget], FloatArray]:
        """The targets for links, and for the joints. Joints that it omits keep the `others`."""
        if isinstance(target, LinkTarget):
            return [target], others
        several = target.goals if isinstance(target, AllOf) else target if isinstance(target, list | tuple) else ()
        if not any(isinstance(one, Pose | PoseGoal | Twist | Mapping | str) for one in several):
            return [], self._joints(cast(Configuration, target), others)
        goals = [one for one in several if isinstance(one, LinkTarget)]
        for one in several:
            if not isinstance(one, LinkTarget) and (np.abs(others) < LARGEST_VALUE).all():
                others = self._joints(one, others)
        return goals, others

    def _joints(self, target: Configuration, others: FloatArray) -> FloatArray:
        robot, given = self._robot, target
        if not isinstance(target, str):
            given = numbers(
                list(target.values()) if isinstance(target, Mapping) else target, "the target", PlanningError
            )
            if not isinstance(target, Mapping) and given.shape == others.shape:
                return given
            if isinstance(target, Mapping) and not (np.abs(given) < LARGEST_VALUE).all():
                return np.full(len(others), np.nan)
        return as_configuration(robot, target, "the target", PlanningError, others)

    def _aim(self, tasks: Tasks, index: int, link: SolverState, goal: LinkTarget) -> None:
        target, pose = tasks.targets[index], goal.pose if isinstance(goal, PoseGoal) else goal
        tasks.tolerances[index] = (
            (goal.position_tolerance, goal.angle_tolerance) if isinstance(goal, PoseGoal) else _TOLERANCES
        )
        if isinstance(pose, Pose):
            tasks.modes[index], target[:] = FULL, pose.matrix[:3]
        elif isinstance(goal, Twist):
            tasks.modes[index], target[:, 0] = ANY if goal.angular is None else FULL, goal.linear / self._rate
            target[:, 1] = 0.0 if goal.angular is None else goal.angular / self._rate
            tasks.tolerances[index] += _TWIST_TOLERANCE * self._rate * np.hypot.reduce(target[:, :2])
        elif isinstance(goal, PoseGoal):
            tasks.modes[index], target[:, 3] = ANY if goal.direction is None else DIRECTION, goal.position
            if goal.direction is not None:
                target[:, 0], link.axis[:] = goal.direction, goal.axis

    def _tasks_for(self, key: tuple[tuple[Tracked, int], ...]) -> tuple[Tasks, list[SolverState]]:
        if key not in self._tasks:
            names = [name for name, _ in key]
            for name in names:
                if isinstance(name, str) and name not in self._robot.links:
                    raise PlanningError(f"the target names an {unknown('link', name, self._robot.links)}")
            if len(set(names)) < len(names):
                given = listed(map(str, names))
                raise PlanningError(f"each link can have one target, but these are for {given}; give link=")
            self._tasks[key] = _new_tasks(self._robot, names, [kind for _, kind in key], self._shared)
        return self._tasks[key]


def _is_row(action: object) -> bool:
    parts = action if isinstance(action, list | tuple) else [action]
    return not any(part is None or isinstance(part, LinkTarget | AllOf | Mapping | str) for part in parts)


def _is_usable(goal: LinkTarget) -> bool:
    if isinstance(goal, Twist):
        return (
            math.hypot(*goal.linear.tolist(), *(() if goal.angular is None else goal.angular.tolist())) < LARGEST_VALUE
        )
    if isinstance(goal, Pose) and goal.matrix.ndim != 2:
        raise PlanningError("a target is one Pose, and not a stack of them")
    return math.hypot(*goal.position.tolist()) < LARGEST_VALUE


def _new_tasks(
    robot: Robot, names: list[Tracked], kinds: list[int], shared: list[list[str]]
) -> tuple[Tasks, list[SolverState]]:
    links, active = [new_state(robot, name) for name in names], joint_space_of(robot).active
    size = max(_MIN_SIZE, *(length_of(link.chain) for link in links))
    for link, kind in zip(links, kinds, strict=True):
        is_position_first = link.active.sum() < 6 and kind != TWIST
        link.position_weight, link.angle_weight = 1.0, size * _ANGLE_WEIGHTS[int(is_position_first)]
    carrying: BoolArray = np.any([link.active for link in links], axis=0)
    groups = np.arange(len(active))
    # Other joints of the arm, such as those beyond its tool, go with the first link's.
    rest = [links[0].active | (active & ~carrying)] if kinds[0] == METRIC else []
    # Arms that hold one object move as one, so an arm with no target of its own gives way to the grasp.
    for hands in shared:
        arms = np.any([new_state(robot, hand).active for hand in hands], axis=0)
        if (arms & carrying).any():
            rest, carrying = [*rest, arms], carrying | arms
    for joints in [*(link.active for link in links), *rest]:
        groups[np.isin(groups, groups[joints])] = groups[joints].min(initial=len(groups))
    tasks = Tasks(
        states=address_table(links),
        kinds=np.array(kinds, np.int64),
        modes=np.zeros(len(links), np.int64),
        targets=np.zeros((len(links), 3, 4)),
        previous=np.zeros((len(links), 3, 4)),
        motions=np.zeros((len(links), 6)),
        directions=np.zeros((len(links), 6)),
        has_twist=TWIST in kinds,
        tolerances=np.zeros((len(links), 2)),
        misses=np.zeros((len(links), 2)),
        groups=np.unique(groups, return_inverse=True)[1].astype(np.int64),
        group_count=len(set(groups.tolist())),
        led=~carrying | (kinds[0] == METRIC),
        yields=active if kinds[0] == METRIC else carrying,
        size=size,
    )
    return tasks, links
