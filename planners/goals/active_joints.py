"""Planning with only the joints that the user chose."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from cspace.space import Space, with_robot_variant
from planners.errors import PlanningError
from planners.goals.all_of import AllOf
from planners.goals.ends import Goal, each_goal
from planners.goals.pose_goal import PoseGoal
from robots.errors import Cause, listed, unknown
from robots.model.configuration import LIMIT_NOISE, Configuration, as_configuration
from robots.model.description import joints_moving
from robots.model.robot import Robot, description_of, joint_space_of, moving_only
from robots.trajectory.trajectory import Trajectory
from robots.values import BoolArray, FloatArray


def chosen_joints(robot: Robot, joints: str | Iterable[str]) -> tuple[str, ...]:
    """From a group's name, or names of groups and joints."""
    if not isinstance(joints, Iterable):
        raise PlanningError(f"joints must be a group's name, or a list of names of joints, not {joints!r}")
    names: list[str] = []
    for name in [joints] if isinstance(joints, str) else joints:
        if not isinstance(name, str) or name not in (*robot.groups, *robot.joint_names):
            raise PlanningError(
                f"joints names an {unknown('group or joint', name, [*robot.groups, *robot.joint_names])}"
            )
        names += [name] if name in robot.joint_names else robot.groups[name]
    if not names:
        raise PlanningError(f"joints is empty; choose from {listed([*robot.groups, *robot.joint_names])}")
    return tuple(dict.fromkeys(names))


def moving(space: Space, joints: Collection[str], tool: str | None = None) -> Space:
    """The space, with all other joints locked. Its tool is by default the first that most of these joints carry."""
    return with_robot_variant(space, _robot_moving(space.robot, joints, tool))


def with_chosen_joints(space: Space | Robot, joints: str | Iterable[str] | None) -> Space | Robot:
    """As `moving`, for the `joints=` of a call that also takes a bare robot."""
    if joints is None:
        return space
    if isinstance(space, Robot):
        return _robot_moving(space, chosen_joints(space, joints), None)
    return moving(space, chosen_joints(space.robot, joints))


def _robot_moving(robot: Robot, joints: Collection[str], tool: str | None) -> Robot:
    tools = [robot.tool, *robot.tools.values()]
    tool = tool or max(tools, key=lambda link: len(joints_moving(description_of(robot), link, joints)))
    return moving_only(robot, frozenset(joints), tool)


def goals_within(robot: Robot, joints: tuple[str, ...], start: Configuration, goal: Goal) -> list[Any]:
    """The goals, each with the locked joints exactly as they start. A list may hold just the chosen ones."""
    first, locked = as_configuration(robot, start, "the start", PlanningError), joint_space_of(robot).locked
    goals: list[Any] = []
    for given in each_goal(goal):
        if isinstance(given, PoseGoal | AllOf):
            goals.append(given)
            continue
        if isinstance(given, list | tuple | np.ndarray) and len(given) == len(joints) and joints != robot.joint_names:
            if len(joints) == len(first):
                raise PlanningError("joints= lists all the joints in another order, so give the goal's values by name")
            given = dict(zip(joints, given, strict=True))
        row = as_configuration(robot, given, "the goal", PlanningError, first)
        # A named state may tell of the whole robot. Otherwise, only noise may part a locked joint from its start.
        strays = locked & (np.abs(joint_space_of(robot).difference(first, row)) > LIMIT_NOISE)
        if strays.any() and not isinstance(given, str):
            raise _locked_error(robot, strays, "the goal would move")
        goals.append(np.where(locked, first, row))
    return goals


def require_locked_ends(robot: Robot, ends: FloatArray) -> None:
    if (moved := joint_space_of(robot).locked & (ends != ends[0]).any(axis=0)).any():
        raise _locked_error(robot, moved, "the goal would move")


def require_locked_still(robot: Robot, trajectory: Trajectory) -> Trajectory:
    locked = joint_space_of(robot).locked
    if np.count_nonzero(locked) and (moved := locked & trajectory.coefficients[:, 1:].any(axis=(0, 1))).any():
        raise _locked_error(robot, moved, "the motion would have to move")
    return trajectory


def _locked_error(robot: Robot, which: BoolArray, what: str) -> PlanningError:
    name = robot.joint_names[which.argmax()]
    return PlanningError(f"{what} joint {name!r}, which is not among joints=; add it", cause=Cause("input", joint=name))
