"""Checking a start and its goals before any search, and explaining what stands in the way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from numbers import Number
from typing import Any, TypeAlias

import numpy as np

from cspace.space import Space, validator_of
from cspace.validation.explanations import explain_pose, headline, pose_along
from cspace.validation.reliefs import safety_fault, with_reliefs
from planners.errors import PlanningError
from planners.goals.all_of import AllOf
from planners.goals.arguments import checked_space
from planners.goals.pose_goal import PoseGoal
from robots.errors import Cause
from robots.geometry.pose import Pose
from robots.model.configuration import LIMIT_NOISE, LIMIT_ROUNDING, Configuration, as_configuration
from robots.model.ranges import range_fault
from robots.values import FloatArray

Goal: TypeAlias = Configuration | Pose | PoseGoal | AllOf | Sequence[Configuration | Pose | PoseGoal | AllOf]

RECOVERY_HINT = ". If the arm really is there, plan with recover=True to begin by moving out"


def as_goal(goal: Any) -> Any:
    """With each `Pose` as the `PoseGoal` that it stands for. A stack of poses is a list of alternatives."""
    if isinstance(goal, Pose):
        return PoseGoal(goal) if goal.matrix.ndim == 2 else [PoseGoal(goal[row]) for row in range(len(goal.matrix))]
    if isinstance(goal, list | tuple) and goal and not isinstance(goal[0], float | int):
        return [PoseGoal(one) if isinstance(one, Pose) else one for one in goal]
    return goal


def checked_ends(space: Space, start: Configuration, goal: Goal) -> tuple[Space, FloatArray]:
    """The space to plan in, and rows that hold the start and then each goal that is free.

    That space is the given one, with the reliefs that are due at those ends.
    """
    checked_space(space)
    # Most requests are plain, free poses, and a whole search can take less time than the checks below.
    try:
        several = type(goal) is np.ndarray and goal.ndim == 2 and len(goal)
        ends: FloatArray = np.array((start, *goal) if several else (start, goal), np.float64)  # type: ignore[misc]
    except (TypeError, ValueError, OverflowError):
        pass
    else:
        if validator_of(space).are_plainly_usable(ends):
            return space, ends
    ends = read_ends(space, start, goal)
    free = validator_of(space).are_free(ends)
    if free.all():
        return space, ends
    # A goal that keeps the whole margin is always preferred.
    ends = np.concatenate([ends[:1], ends[1:][free[1:]]]) if free[1:].any() else ends
    unsafe = [safety_fault(space, end, ends[0]) for end in ends[1:]]
    safe = np.array([fault is None for fault in unsafe])
    space = with_reliefs(space, ends[0], ends[1:][safe])
    free = validator_of(space).are_free(ends) & np.append(True, safe)
    if not free[0]:
        fault = _explain_end(space, ends[0])
        hint = RECOVERY_HINT * (fault.kind not in ("effort", "constraint", "cone") and "touch=" not in fault.message)
        raise PlanningError(f"the start {headline(fault)}: {fault}{hint}", ends[0], cause=fault)
    if not free[1:].any():
        fault, count = unsafe[0] or _explain_end(space, ends[1]), len(ends) - 1
        which = f"the goal {headline(fault)}" if count == 1 else f"all {count} goals are blocked; in the first"
        raise PlanningError(f"{which}: {fault}", ends[1], cause=fault)
    return space, ends[free]


def require_outside_safety_distances(space: Space, goal: FloatArray, since: FloatArray | None, what: str) -> None:
    if fault := safety_fault(space, goal, since):
        raise PlanningError(f"{what} {headline(fault)}: {fault}", goal, cause=fault)


def read_start(space: Space, start: Configuration, recover: bool = False) -> FloatArray:
    """Within the limits, but for sensor noise, unless it is to be recovered from."""
    first = as_configuration(space.robot, start, "the start", PlanningError)
    if not recover and (fault := range_fault(space.robot, first, LIMIT_NOISE)):
        raise PlanningError(f"the start is out of range: {fault}{RECOVERY_HINT}", first, cause=fault)
    return first


def read_ends(space: Space, start: Configuration, goal: Goal, recover: bool = False) -> FloatArray:
    """Rows of the start and each goal, all within the limits unless the start is to be recovered from.

    The goals are joint values. `goal_sets` makes those from goals for the tool.
    """
    first, goals = read_start(space, start, recover), each_goal(goal)
    names = [f"goal {number}" for number in range(1, len(goals) + 1)] if len(goals) > 1 else ["the goal"]
    return np.array([first, *(read_goal(space, first, *named, recover) for named in zip(goals, names, strict=True))])


def read_goal(space: Space, start: FloatArray, given: Configuration, what: str, recover: bool) -> FloatArray:
    robot = space.robot
    row = as_configuration(
        robot, given, what, PlanningError, np.clip(start, robot.lower, robot.upper) if recover else start
    )
    # A joint that stays where it starts keeps the start's allowance for noise.
    judged = np.where((row == start) & (not recover), np.clip(row, robot.lower, robot.upper), row)
    if fault := range_fault(robot, judged, LIMIT_ROUNDING):
        raise PlanningError(f"{what} is out of range: {fault}", row, cause=fault)
    return row


def each_goal(goal: Any) -> list[Any]:
    if isinstance(goal, np.ndarray):
        several = goal.ndim == 2
    else:
        several = isinstance(goal, list | tuple) and all(
            getattr(item, "ndim", not isinstance(item, Number)) for item in goal
        )
    if several and not len(goal):
        raise PlanningError("the list of goals is empty")
    return list(goal) if several else [goal]


def _explain_end(space: Space, q: FloatArray) -> Cause:
    links, fault = space.robot.links, explain_pose(space, q)
    if any(contact.link in links and contact.other in links for contact in space.contacts(q)):
        return replace(fault, message=f"{fault} (links that may touch belong in an SRDF, or in ignore_pairs=)")
    if fault.obstacle in space.held or (fault.link in space.held and fault.obstacle in links):
        return replace(fault, message=f"{fault} (a link that may touch a held object belongs in attach's touch=)")
    return fault


def explain_blocking(space: Space, ends: FloatArray, found: Cause | None = None) -> Cause:
    """What blocks the straight move, and what else was `found`. Its data is of the latter, if that names anything."""
    fault = Cause("no route")
    if block := validator_of(space).first_block_on(ends[:2]):
        fault = explain_pose(space, pose_along(ends[:2], block.position))
        fault = replace(fault, message=f"{block.position:.0%} of the way along the straight move, {fault}.")
    if found is None:
        return fault
    is_other = found.obstacle not in (None, fault.obstacle) or found.link is not None
    return replace(found if is_other else fault, message=f"{fault} {found}".strip())
