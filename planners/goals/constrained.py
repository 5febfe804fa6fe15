"""Solving goals for the tool together with narrow constraints, which their own solutions seldom meet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cspace.collision.regions import Region
from cspace.constraints.conditions import AXES, ORIGIN, X, Z
from cspace.constraints.poses import grasps_in
from cspace.constraints.projection import projected
from cspace.space import Space, validator_of
from planners.goals.all_of import AllOf
from planners.goals.pose_goal import ANYWHERE, PoseGoal
from robots.geometry.pose import Pose
from robots.model.kinematics import Anchor
from robots.model.robot import joint_space_of, kinematics_of
from robots.values import BoolArray, FloatArray

# For each round, its attempts, and the most radians by which they are scattered about the start.
_ROUNDS = ((32, 0.6), (96, 1.5), (512, 2.5))


def constrained_rounds(
    space: Space, goals: Sequence[PoseGoal], start: FloatArray, free: BoolArray, seed: int
) -> Iterator[tuple[FloatArray, FloatArray]]:
    """For each round, the rows that meet the goals and constraints, and their errors in metres and radians.

    Only joints that are `free` move, and of those only the ones that a goal or a constraint depends on.
    """
    robot, validator, random = space.robot, validator_of(space), np.random.default_rng(seed)
    regions = [_regions_of(space, goal) for goal in goals]
    every = [
        one for goal, own in zip(goals, regions, strict=True) for one in own[goal.position_tolerance >= ANYWHERE :]
    ]
    links = {link for one in validator.constraints if one.width < np.inf for link in one.links}
    links |= {anchor.link for region in every for anchor in (region.link, region.frame) if anchor.link}
    kinematics, movable = kinematics_of(robot), np.zeros(len(start), np.bool_)
    for link in links:
        movable[[kinematics.bodies[body - 1].source for body in kinematics.lineage(kinematics.mounts[link][0])]] = True
    movable &= free & joint_space_of(robot).active
    aimed, bare = validator.with_regions(every), [one for one in validator.constraints if one.record]
    tolerances = np.reshape([(goal.position_tolerance, goal.angle_tolerance) for goal in goals], (-1, 2))
    for count, scatter in _ROUNDS:
        seeds = start + np.linspace(0, scatter, count)[:, None] * random.normal(size=(count, len(start)))
        q = projected(aimed, np.where(movable, np.clip(seeds, robot.lower + 0.01, robot.upper - 0.01), start), movable)
        errors = np.zeros((count, len(goals), 2))
        for index, (place, *axes) in enumerate(regions):
            errors[:, index, 0] = -place.gaps(robot, q)
            errors[:, index, 1] = np.linalg.norm([np.zeros(count), *(axis.gaps(robot, q) for axis in axes)], axis=0)
        kept = (errors <= tolerances).all(axis=(1, 2))
        for constraint in bare:
            kept &= constraint.gaps(robot, q) > 0
        yield q[kept], errors[kept].max(axis=1, initial=0.0)


def with_grasps_kept(poses: Any, space: Space) -> Any:
    """The poses of a tool path, each with a goal for every further hand on a held object."""
    held = validator_of(space).held
    grasps = [PoseGoal(one.at, link=one.hand, frame=held[one.name].link) for one in grasps_in(held)]
    if not grasps:
        return poses
    each = [Pose.from_matrix(one) for one in poses.matrix.reshape(-1, 4, 4)] if isinstance(poses, Pose) else poses
    return [AllOf(pose, *grasps) for pose in each]


def _regions_of(space: Space, goal: PoseGoal) -> list[Region]:
    """A point for the position, and then one on the unit sphere for each axis that the goal fixes."""
    tracked = goal.link or space.robot.tool
    link, frame = (Anchor(tracked), Anchor()) if isinstance(tracked, str) else (tracked.link, tracked.frame)
    axes = [] if goal.direction is None else [(goal.axis, goal.direction)]
    axes += [(axis, goal.pose.rotation @ axis) for axis in (Z, X)] if goal.pose else []
    turns = [Region(link, frame, np.array([(*axis, 0.0)]), False, AXES, centre=aim) for axis, aim in axes]
    return [Region(link, frame, ORIGIN, True, AXES, centre=goal.position), *turns]
