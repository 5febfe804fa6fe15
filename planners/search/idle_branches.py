"""Keeping still the branches of a robot that start at their goal."""

import numpy as np

from cspace.path import JointPath
from cspace.space import Space
from planners.goals.active_joints import moving
from planners.goals.deadline import Deadline
from planners.search.planner import Planner
from planners.search.rrt_connect import connect, rrt_connect
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray

# A search that keeps idle branches still gives up after this many slices of work, each about 10 ms.
_SLICES_WITH_BRANCHES_STILL = 40


def idle_branches(robot: Robot, ends: FloatArray) -> list[BoolArray]:
    """The largest branches that start at their goal."""
    branches = joint_space_of(robot).branches
    if not len(branches):
        return []
    idle: list[BoolArray] = []
    changes = (ends != ends[0]).any(axis=0)
    # A branch comes before those that it carries.
    for branch in branches:
        if not (branch & changes).any() and not any((branch & larger).any() for larger in idle):
            idle.append(branch)
    return idle


def keeping_idle_branches_still(
    space: Space, ends: FloatArray, planner: Planner, seed: int, deadline: Deadline
) -> tuple[Space, Planner]:
    """The space and planner to use. Short searches decide which branches can stay: all, all but one, or none."""
    robot, idle = space.robot, idle_branches(space.robot, ends)
    choices = [idle, *(idle[:index] + idle[index + 1 :] for index in range(len(idle)))]
    for still in filter(None, choices):
        free = ~(np.any(still, axis=0) | joint_space_of(robot).locked)
        narrowed = moving(space, np.array(robot.joint_names)[free].tolist())
        if path := connect(narrowed, ends, seed, deadline, slices=_SLICES_WITH_BRANCHES_STILL):
            return narrowed, _beginning_with(path) if planner is rrt_connect else planner
    return space, planner


def _beginning_with(path: JointPath) -> Planner:
    """RRT-Connect, whose first answer has been found already."""
    unused = [path]

    def planner(space: Space, start: FloatArray, goals: FloatArray, /, *, seed: int, timeout: float) -> JointPath:
        return unused.pop() if unused else rrt_connect(space, start, goals, seed=seed, timeout=timeout)

    return planner
