"""Pairs of links that the robot's structure exempts from collision checks."""

import itertools
from collections.abc import Iterator

from robots.model.description import joints_moving
from robots.model.gripper import Gripper, joints_in, palm_links
from robots.model.kinematics import WORLD
from robots.model.robot import Robot, joint_space_of

# Why a pair is not checked.
APART = "proven unable to meet"
TOUCHING = "touching in every pose"
RIGID = "rigidly joined"
ADJACENT = "adjacent"
NAMED = "named by the user or the SRDF"
FINGERS = "parts of one gripper"

# The names of two things that are checked against each other.
Pair = tuple[str, str]


def link_pairs(robot: Robot) -> Iterator[tuple[str, str, str | None]]:
    """Every pair of links with geometry, and the reason, if the robot's structure gives one, to skip it."""
    solid = [link for link, shapes in robot.links.items() if shapes]
    bodies = {link: robot._kinematics.mounts[link][0] for link in solid}
    above = {link: _solid_parent(robot, link) for link in solid}
    hands: dict[str, set[tuple[int, int]]] = {link: set() for link in robot.links}
    for index, hand in enumerate(robot._blueprint.hands):
        for link in hand.links:
            hands[link].add((index, _palm_body(robot, hand, link)))
    for a, b in itertools.combinations(solid, 2):
        if bodies[a] == bodies[b]:
            yield a, b, RIGID
        elif above[b] == a:
            yield a, b, ADJACENT
        elif (min(a, b), max(a, b)) in robot.ignore_pairs:
            yield a, b, NAMED
        else:
            yield a, b, FINGERS if hands[a] & hands[b] else None


def _solid_parent(robot: Robot, link: str) -> str | None:
    """The nearest link above it with geometry, if the two are adjacent."""
    moving, strict = 0, False
    for joint in robot._description.joints_above(link):
        if joint.is_paired and joint.child == link:
            return None
        moving, strict = moving + (joint.kind != "fixed"), strict or joint.strict
        if robot.links[joint.parent]:
            return None if (strict and moving > 1) or _is_tool_on_bare_flange(robot, link) else joint.parent
    return None


def _is_tool_on_bare_flange(robot: Robot, link: str) -> bool:
    """Links overlap at their joint, but a tool is no part of the joint that turns it, and can fold into the arm."""
    mounts, above = robot._kinematics.mounts, robot._description.joints_above(link)
    last = next((joint for joint in above if joint.kind != "fixed"), None)
    if last is None or last.child == link or all(mounts[tool][0] != mounts[link][0] for tool in robot.tools.values()):
        return False
    # A carriage rides on its track.
    return last.kind != "prismatic" or mounts[last.parent][0] != WORLD


def on_separate_arms(robot: Robot, link: str, other: str) -> bool:
    """Whether the links are of two arms, their bases included. What both arms stand on is of neither."""
    arms = robot._arms
    return bool(arms[link] and arms[other]) and arms[link].isdisjoint(arms[other])


def _palm_body(robot: Robot, hand: Gripper, link: str) -> int:
    kinematics, joints = robot._kinematics, joints_in(robot._description, [hand])
    body = kinematics.mounts[link][0]
    while body != WORLD and robot.joint_names[kinematics.bodies[body - 1].source] in joints:
        body = kinematics.bodies[body - 1].parent
    return body


def holding_links(robot: Robot, link: str) -> list[str]:
    """The links that may touch an object held by `link`: its palm, what that carries, and the gripper on it."""
    description = robot._description
    palm = palm_links(description, link)
    fingers = {link for hand in robot._blueprint.hands for link in hand.fingers}
    return [*palm, *(below for below in description.links_below(palm[0]) if below in fingers)]


def links_of_group(robot: Robot, name: str) -> list[str]:
    """All of an arm that was a robot by itself, with its base and tools; otherwise those that its joints move last."""
    description, group = robot._description, robot._blueprint.groups[name]
    if group.root is not None:
        return description.links_below(group.root)
    nearest = {link: joints_moving(description, link, robot.joint_names)[:1] for link in robot.links}
    return [link for link, own in nearest.items() if own and own[0] in group.joints]


def sensed_links(robot: Robot, tool: str | None = None) -> list[str]:
    """The links whose contacts a force sensor in a tool's wrist feels: all that its arm's last joint carries."""
    description, active = robot._description, joint_space_of(robot).active
    arm = {name for name, is_arm in zip(robot.joint_names, active, strict=True) if is_arm}
    joints = (
        joint for joint in description.joints_above(tool or robot.tool) if description.leader(joint).leader in arm
    )
    return description.links_below(next((joint.child for joint in joints), description.root))
