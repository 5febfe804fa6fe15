"""A named set of a robot's joints, with the tool and the gripper that it carries."""

from dataclasses import dataclass

from robots.model.gripper import Gripper


@dataclass(frozen=True)
class Group:
    joints: tuple[str, ...]
    tool: str
    gripper: Gripper | None
    # If the group is all of what was a robot by itself, that robot's root link.
    root: str | None = None
