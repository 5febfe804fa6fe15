"""Which slice of configuration space a picture shows."""

import numpy as np

from cspace.maps.map import Map
from cspace.space import Space
from robots.model.robot import Robot, joint_space_of
from robots.trajectory.trajectory import Trajectory
from robots.values import BoolArray, FloatArray

_CELLS_ALONG_AN_AXIS = 100


def poses_along(motion: Trajectory, count: int = 50) -> FloatArray:
    return motion.at(np.linspace(0, motion.duration, count))


def furthest_joints(robot: Robot, poses: FloatArray) -> tuple[str, ...]:
    """The two active joints that move furthest."""
    joints = joint_space_of(robot)
    order = np.lexsort((-np.ptp(poses, axis=0) * joints.weights, ~joints.movable))
    return tuple(robot.joint_names[joint] for joint in sorted(order[:2]))


def mapped(robot: Robot, joints: tuple[str, ...]) -> BoolArray:
    return np.isin(robot.joint_names, joints)


def leaves_the_map(robot: Robot, joints: tuple[str, ...], poses: FloatArray) -> bool:
    return bool(np.ptp(poses[:, ~mapped(robot, joints)], axis=0).max(initial=0) > 1e-3)


def map_through(space: Space, joints: tuple[str, ...], q: FloatArray, earlier: Map | None = None) -> Map:
    """The other joints are as in `q`. `earlier` is used again if it still holds."""
    robot, ranges = space.robot, joint_space_of(space.robot)
    fixed = np.where(mapped(robot, joints), ranges.middle, np.clip(q, robot.lower, robot.upper))
    if earlier and earlier.space is space and earlier.joints == joints and (earlier.fixed == fixed).all():
        return earlier
    spans = np.ptp(ranges.finite_range, axis=0)[[robot.joint_names.index(joint) for joint in joints]]
    return space.rasterize(joints, np.maximum(spans, 1e-3) / _CELLS_ALONG_AN_AXIS, fixed=fixed)
