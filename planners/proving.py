"""Proving a path that no search has swept."""

import numpy as np

from cspace.explaining import describe_contacts, pose_along
from cspace.path import JointPath, found_path
from cspace.space import Space
from planners.errors import PlanningError
from robots.configuration import as_configurations


def proven_path(space: Space, path: JointPath) -> tuple[Space, JointPath]:
    """The path with its proof, and the space that the proof is for: `space`, with any reliefs that the ends need."""
    if not isinstance(path, JointPath):
        path = JointPath(path)
    if path.proof is space._proof:
        return space, path
    waypoints = as_configurations(space.robot, path.waypoints, "the path", PlanningError)
    ends = waypoints[[0, -1]]
    space = space._relieved_at(ends)
    if path.proof != space._proof and (block := space._checker.first_block_on(waypoints)) is not None:
        pose = pose_along(waypoints, block)
        where = f"at waypoint {block:.0f}" if block == np.floor(block) else f"after waypoint {np.floor(block):.0f}"
        raise PlanningError(f"the path is not free {where}, counting from 0: {describe_contacts(space, pose)}", pose)
    return space, found_path(waypoints, space, path._searched)
