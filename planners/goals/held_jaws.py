"""Jaws stay as they are while they hold something."""

import numpy as np

from cspace.space import Space, validator_of
from planners.errors import PlanningError
from robots.errors import Cause
from robots.model.pairs import holding_links
from robots.trajectory.trajectory import MEETING_GAP
from robots.values import FloatArray


def held_jaws(space: Space) -> dict[int, str]:
    """For each joint of a gripper that holds an object, the object's name."""
    robot = space.robot
    return {
        index: name
        for name, load in validator_of(space).held.items()
        for link, _ in load.grips
        for gripper in robot.grippers.values()
        if set(gripper.fingers) <= set(holding_links(robot, link)) & load.touch
        for index, joint in enumerate(robot.joint_names)
        if joint in gripper.joints
    }


def with_jaws_kept(space: Space, ends: FloatArray) -> FloatArray:
    """The start, and those of the goals that leave such jaws as they are. If none does, it is an error."""
    faults = [_fault(space, ends[0], goal[None]) for goal in ends[1:]]
    if all(faults):
        require_jaws_still(space, ends)
    return ends[[True, *(fault is None for fault in faults)]]


def require_jaws_still(space: Space, path: FloatArray) -> None:
    if fault := _fault(space, path[0], path[1:]):
        raise PlanningError(fault.message, cause=fault)


def _fault(space: Space, start: FloatArray, poses: FloatArray) -> Cause | None:
    """Jaws that are measured past a limit may come back to it."""
    robot = space.robot
    for joint, name in held_jaws(space).items():
        values = np.append(start[joint], poses[:, joint]).clip(robot.lower[joint], robot.upper[joint])
        furthest, joint_name = values[np.abs(values - values[0]).argmax()], robot.joint_names[joint]
        if abs(furthest - values[0]) > MEETING_GAP:
            message = (
                f"{joint_name!r} would go from {values[0]:.6g} to {furthest:.6g} while the jaws hold {name!r}, "
                "which would drop it or crush it; leave that joint out of the goal, give it the start's value, "
                "or first let go with Place or space.release"
            )
            return Cause("grasp", message, joint=joint_name, obstacle=name)
    return None
