"""Checking a start and its goals before any search, and explaining what stands in the way."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from numbers import Number
from typing import Any, TypeAlias

import numpy as np

from cspace.collision.model.tables import open_model
from cspace.collision.queries import check_poses
from cspace.space import Space, relieved_at, validator_of
from cspace.validation.explanations import describe_contacts, fault_kind, pose_along
from planners.errors import PlanningError, PlanningTimeoutError, UnreachableError
from planners.inverse_kinematics.pose_goal import PoseGoal
from planners.inverse_kinematics.solutions import free_solutions
from robots._jit import compiler
from robots._jit.bundle import Address
from robots._jit.compiler import kernel
from robots.model.configuration import LIMIT_NOISE, LIMIT_ROUNDING, Configuration, as_configuration
from robots.model.ranges import limit_violations
from robots.values import Array, positive

Goal: TypeAlias = Configuration | PoseGoal | Sequence[Configuration | PoseGoal]

_MAX_EFFORT = 10_000
_RECOVERY_HINT = ". If the arm really is there, plan with recover=True to begin by moving out"


def _clock() -> float:
    """Stands still while kernels compile, so that the first plan on a machine has its whole timeout."""
    return time.monotonic() - compiler.seconds_compiling


class Deadline:
    def __init__(self, timeout: float) -> None:
        self.seconds = timeout if timeout == math.inf else positive(timeout, "timeout", PlanningError)
        self._end = _clock() + self.seconds

    @property
    def left(self) -> float:
        return self._end - _clock()

    def check(self, space: Space | None, ends: Array, progress: str) -> None:
        if self.left <= 0:
            obstruction = f" {describe_straight_move(space, ends)}" if space else ""
            raise PlanningTimeoutError(
                f"no route was found in {self.seconds:g} s ({progress}); one may still exist.{obstruction} "
                "Allow a longer timeout, lower the margin, or move what is in the way"
            )


def checked_speed(speed: float) -> float:
    if not 1e-6 <= positive(speed, "speed", PlanningError) <= 1:
        raise PlanningError(f"speed must be a share of full speed, from 1e-6 to 1, not {speed!r}")
    return float(speed)


def checked_effort(effort: float) -> float:
    if not 1 <= positive(effort, "effort", PlanningError) <= _MAX_EFFORT:
        raise PlanningError(f"effort must be from 1 to {_MAX_EFFORT}, not {effort!r}")
    return float(effort)


def checked_space(space: Space) -> Space:
    if not isinstance(space, Space):
        raise PlanningError(f"planning needs a cspace.Space, not a {type(space).__name__}")
    return space


def checked_ends(space: Space, start: Configuration, goal: Goal, seed: int = 0) -> tuple[Space, Array]:
    """The space to plan in, and rows that hold the start and then each goal that is free.

    That space is the given one, with a relief for each pair that is within its margin at an end.
    """
    checked_space(space)
    # Most requests are two plain, free poses, and a whole search can take less time than the checks below.
    try:
        ends = np.array((start, goal), np.float64)
    except (TypeError, ValueError, OverflowError):
        pass
    else:
        checker = validator_of(space).checker
        if ends.shape == (2, len(space.robot.joint_names)) and _plainly_usable(
            checker.model.address, checker.compiled.workspace.address, ends, np.empty(2, np.bool_)
        ):
            return space, ends
    ends = read_ends(space, start, goal, seed=seed)
    free = validator_of(space).are_free(ends)
    if free.all():
        return space, ends
    # A goal that keeps the whole margin is always preferred.
    ends = np.concatenate([ends[:1], ends[1:][free[1:]]]) if free[1:].any() else ends
    space = relieved_at(space, ends)
    free = validator_of(space).are_free(ends)
    if not free[0]:
        raise PlanningError(
            f"the start {fault_kind(space, ends[0])}: {_describe_end(space, ends[0])}{_RECOVERY_HINT}", ends[0]
        )
    if not free[1:].any():
        which = (
            f"the goal {fault_kind(space, ends[1])}"
            if len(ends) == 2
            else f"all {len(ends) - 1} goals are blocked; in the first"
        )
        raise PlanningError(f"{which}: {_describe_end(space, ends[1])}", ends[1])
    return space, ends[free]


@kernel
def _plainly_usable(model_at: Address, workspace_at: Address, ends: Array, free: Array) -> bool:
    arm = open_model(model_at).arm
    for joint in range(ends.shape[1]):
        if not arm.lower[joint] <= ends[1, joint] <= arm.upper[joint]:
            return False
    check_poses(model_at, workspace_at, 0, ends, free)
    return free[0] and free[1]


def read_start(space: Space, start: Configuration, recover: bool = False) -> Array:
    """Within the limits, but for sensor noise, unless it is to be recovered from."""
    first = as_configuration(space.robot, start, "the start", PlanningError)
    if not recover and (violations := limit_violations(space.robot, first, LIMIT_NOISE)):
        raise PlanningError(f"the start is out of range: {'; '.join(violations)}{_RECOVERY_HINT}", first)
    return first


def read_ends(space: Space, start: Configuration, goal: Goal, recover: bool = False, seed: int = 0) -> Array:
    """Rows of the start and each goal, all within the limits unless the start is to be recovered from."""
    robot, first, goals = space.robot, read_start(space, start, recover), each_goal(goal)
    rows = [first]
    unmet: list[PlanningError] = []
    for number, given in enumerate(goals, start=1):
        if isinstance(given, PoseGoal):
            try:
                rows += list(free_solutions(space, given, np.clip(first, robot.lower, robot.upper), seed)[0][:, :-2])
            except UnreachableError as error:
                unmet.append(error)
            continue
        what = f"goal {number}" if len(goals) > 1 else "the goal"
        row = as_configuration(
            robot, given, what, PlanningError, np.clip(first, robot.lower, robot.upper) if recover else first
        )
        # A joint that stays where it starts keeps the start's allowance for noise.
        judged = np.where((row == first) & (not recover), np.clip(row, robot.lower, robot.upper), row)
        if violations := limit_violations(robot, judged, LIMIT_ROUNDING):
            raise PlanningError(f"{what} is out of range: {'; '.join(violations)}", row)
        rows.append(row)
    if len(rows) == 1:
        raise unmet[0]
    return np.array(rows)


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


def _describe_end(space: Space, q: Array) -> str:
    links = space.robot.links
    own = any(contact.link in links and contact.other in links for contact in space.contacts(q))
    return describe_contacts(space, q) + (" (links that may touch belong in an SRDF, or in ignore_pairs=)" * own)


def describe_straight_move(space: Space, ends: Array) -> str:
    block = validator_of(space).first_block_on(ends[:2])
    if block is None:
        return ""
    return f"{block:.0%} of the way along the straight move, {describe_contacts(space, pose_along(ends[:2], block))}."
