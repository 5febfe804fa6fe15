"""Which joints and links make up a robot's gripper."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from robots.description import Description
from robots.errors import ModelError, unknown

if TYPE_CHECKING:
    from robots.model import Robot

_GRIPPER_WORDS = re.compile("gripper|finger|jaw|knuckle", re.IGNORECASE)
# A joint such as "gripper_roll" places the gripper and does not open it.
_WRIST_WORDS = re.compile("roll|pitch|yaw|wrist|rotat", re.IGNORECASE)


@dataclass(frozen=True)
class Gripper:
    """`joints` open and close it, and `fingers` are the links that they move.

    `links` are the fingers and the palms that carry them: the links that may touch a held object.
    """

    joints: tuple[str, ...]
    fingers: tuple[str, ...]
    links: tuple[str, ...]


def find_gripper(description: Description, joints: str | Sequence[str] | None) -> Gripper | None:
    """The gripper that `joints` drive. With None, the joints are found by their names."""
    independent = [name for name, joint in description.joints.items() if joint.independent]
    if joints is None:
        joints = _named_like_a_gripper(description, independent)
    names = (joints,) if isinstance(joints, str) else tuple(joints)
    for name in names:
        if name not in independent:
            raise ModelError(f"gripper names an {unknown('joint', name, independent)}")
    if not names:
        return None
    fingers: dict[str, None] = {}
    palms: dict[str, None] = {}
    for joint in description.joints.values():
        if joint.kind != "fixed" and description.leader(joint).leader in names and joint.child not in fingers:
            fingers |= dict.fromkeys(description.links_below(joint.child))
            palms |= dict.fromkeys(_palm(description, joint.parent))
    return Gripper(names, tuple(fingers), tuple(palms | fingers))


def _named_like_a_gripper(description: Description, independent: list[str]) -> list[str]:
    named = [name for name in independent if _GRIPPER_WORDS.search(name) and not _WRIST_WORDS.search(name)]
    others = [name for name in independent if name not in named]
    carrying = {above.name for name in others for above in description.joints_above(description.joints[name].child)}
    # A robot that is nothing but fingers is planned with them.
    return [name for name in named if name not in carrying] if others else []


def _palm(description: Description, link: str) -> list[str]:
    """`link`, or the nearest link above it with geometry, and what is fixed on that."""
    while not description.links[link] and link != description.root and description.parent_joints[link].kind == "fixed":
        link = description.parent_joints[link].parent
    palm = [link]
    for joint in description.joints.values():
        if joint.kind == "fixed" and joint.parent in palm:
            palm.append(joint.child)
    return palm


def holding_links(robot: Robot, link: str) -> list[str]:
    """The links that may touch an object held by `link`: its palm, what that carries, and the gripper on it."""
    description = robot._description
    palm = _palm(description, link)
    fingers = robot.gripper.fingers if robot.gripper else ()
    return [*palm, *(below for below in description.links_below(palm[0]) if below in fingers)]
