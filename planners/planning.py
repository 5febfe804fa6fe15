"""The one call: search, shorten, time, prove."""

from typing import Protocol

import numpy as np

from cspace.path import JointPath
from cspace.space import Space
from planners.errors import PlanningError
from planners.proving import proven_path
from planners.request import Goal, checked_ends
from planners.search.connect import rrt_connect
from planners.shortening import shorten
from planners.timing.polyline import required_limits, trapezoid
from robots.configuration import Configuration
from robots.trajectory import Trajectory
from robots.values import Array


class Planner(Protocol):
    """Finds a path from `start` to any row of `goals`. It need not prove or shorten it."""

    def __call__(self, space: Space, start: Array, goals: Array, /, *, seed: int, timeout: float) -> JointPath: ...


def plan(
    space: Space,
    start: Configuration,
    goal: Goal,
    *,
    planner: Planner = rrt_connect,
    seed: int = 0,
    timeout: float = 10.0,
) -> Trajectory:
    """A proven trajectory from `start` to the goal, or to any of a list of goals."""
    space, ends = checked_ends(space, start, goal)
    robot = space.robot
    movable = (robot.lower < robot.upper) & ~np.isin(robot.joint_names, robot.gripper.joints if robot.gripper else [])
    movable |= (ends != ends[0]).any(axis=0)
    required_limits(robot.max_velocity, robot.joint_names, movable, "max_velocity")
    required_limits(robot.max_acceleration, robot.joint_names, movable, "max_acceleration")
    found = planner(space, ends[0].copy(), ends[1:].copy(), seed=seed, timeout=timeout)
    space, path = proven_path(space, found)
    _check_path_ends(space, path, ends)
    return trapezoid(shorten(space, path), robot.max_velocity, robot.max_acceleration, joint_names=robot.joint_names)


def _check_path_ends(space: Space, path: JointPath, ends: Array) -> None:
    misses = ends[1:] - path.waypoints[-1]
    misses = np.where(space.robot.wraps, (misses + np.pi) % (2 * np.pi) - np.pi, misses)
    if np.abs(path.waypoints[0] - ends[0]).max() > 1e-9 or np.abs(misses).max(axis=1).min() > 1e-9:
        raise PlanningError("the planner's path does not run from the start to a goal; a partial path is not used")
