"""Finding a loaded robot's groups: those that its files name, and one for each branch."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from robots.model.blueprint import Blueprint
from robots.model.building.end_effectors import find_tool
from robots.model.description import Description, joints_moving, parents_among, unused
from robots.model.gripper import Gripper, joints_in
from robots.model.group import Group

_LIMB_WORDS = {"leg": {"leg", "hip", "thigh", "knee", "ankle"}, "arm": {"arm", "shoulder", "elbow", "wrist"}}
_SIDE_WORDS = {"left": {"left", "l"}, "right": {"right", "r"}}


def find_groups(
    description: Description,
    joint_names: Sequence[str],
    hands: Sequence[Gripper],
    named: Mapping[str, Collection[str]],
    tool: str | None,
) -> dict[str, Group]:
    """The first has the robot's own tool, which is `tool` if that is given."""
    fingers = joints_in(description, hands)
    arm = [name for name in joint_names if name not in fingers] or list(joint_names)
    limbs = _humanoid_limbs(description, arm)
    # A hand or toes that were not taken for a gripper belong to their limb, whose tool is at their root.
    digits = {name: [j for j in arm if j not in run and run[-1] in _carriers(description, j)] for name, run in limbs}
    arm = [name for name in arm if not any(name in own for own in digits.values())]
    legs = {joint for name, run in limbs if name.endswith("leg") for joint in run}
    tool = tool or find_tool(description, [name for name in arm if name not in legs], hands)
    branches = _end_branches(description, arm)
    chosen = {name: [joint for joint in joint_names if joint in joints] for name, joints in named.items()}
    chosen = {name: joints for name, joints in chosen.items() if joints}
    for branch in branches:
        if not any(set(joints) - fingers == set(branch) for joints in chosen.values()):
            hand = _hand_of(description, branch, hands)
            limb = next((name for name, run in limbs if run == branch), "")
            own = {*branch, *digits.get(limb, ()), *joints_in(description, [hand] if hand else [])}
            name = "arm" if len(branches) == 1 else _common_name(branch)
            name = name if limb.rpartition("_")[2] in name.lower() else limb
            chosen[unused(name, chosen)] = [joint for joint in joint_names if joint in own]
    nearest = next(iter(joints_moving(description, tool, arm)), None)

    def group_of(joints: list[str]) -> Group:
        own = [name for name in joints if name in arm] or [name for name in joints if name not in fingers]
        if not own:
            hand = next(hand for hand in hands if joints[0] in joints_in(description, [hand]))
            own = joints_moving(description, hand.fingers[0], arm)
        link = tool if nearest in own else find_tool(description, own, hands)
        root = description.root if set(arm) <= set(joints) else None
        return Group(tuple(joints), link, _hand_of(description, own, hands), root)

    groups = {name: group_of(joints) for name, joints in chosen.items()}
    first = max(groups, key=lambda name: (groups[name].tool == tool, len(set(groups[name].joints) - fingers) > 0))
    # A tool that no joint of the arm moves, or a hand that none carries, is still the robot's own.
    hand = groups[first].gripper or (hands[0] if hands and len(branches) == 1 else None)
    return {first: replace(groups[first], tool=tool, gripper=hand)} | {
        name: g for name, g in groups.items() if name != first
    }


def arms_of_links(robot: Blueprint) -> dict[str, frozenset[str]]:
    """For each link, the arms that it is on or carries, each named by its last joint. Held joints count too.

    An arm is a branch of two joints or more, so not a wheel or a finger; or whatever was a robot by itself.
    """
    description, others = robot.description, robot.passive | joints_in(robot.description, robot.hands)
    joints = [name for name, joint in description.joints.items() if joint.independent and name not in others]
    branches = _end_branches(description, joints)
    ends = {branch[-1] for branch in branches if len(branch) > 1}
    for group in robot.groups.values():
        below = set(description.links_below(group.root)) if group.root else set()
        own = {branch[-1] for branch in branches if description.joints[branch[-1]].child in below}
        if not own & ends:
            ends |= own
    carried: dict[str, set[str]] = {link: set() for link in description.links}
    for end in ends:
        carried[description.joints[end].child].add(end)
        for joint in description.joints_above(description.joints[end].child):
            carried[joint.parent].add(end)
    arms = {description.root: frozenset(carried[description.root])}
    for joint in description.joints.values():
        arms[joint.child] = frozenset(carried[joint.child]) or arms[joint.parent]
    return arms


def _runs(description: Description, joints: Sequence[str]) -> list[list[str]]:
    """Each run of joints from a fork, or from the root, to the next fork or to a joint that carries no other."""
    above = parents_among(description, set(joints))
    child_counts = Counter(above.values())
    runs = [[name] for name in joints if child_counts[name] != 1]
    for run in runs:
        while (parent := above[run[-1]]) and child_counts[parent] == 1:
            run.append(parent)
    return [run[::-1] for run in runs]


def _end_branches(description: Description, joints: Sequence[str]) -> list[list[str]]:
    """The runs that carry no others."""
    carriers = set(parents_among(description, set(joints)).values())
    return [run for run in _runs(description, joints) if run[-1] not in carriers]


def _carriers(description: Description, joint: str) -> set[str]:
    return {above.name for above in description.joints_above(description.joints[joint].parent)}


def _humanoid_limbs(description: Description, joints: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Names such as "left_arm", with their runs of joints. Only a robot with both arms and legs needs these."""
    limbs: dict[str, list[str]] = {}
    for run in sorted(_runs(description, joints), key=len, reverse=True):
        names = (f"{joint} {description.joints[joint].child}" for joint in run)
        words = [set(map(str.lower, re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))) for name in names]
        sides = [side for side, known in _SIDE_WORDS.items() if all(known & own for own in words)]
        counts = {kind: sum(bool(known & own) for own in words) for kind, known in _LIMB_WORDS.items()}
        if len(sides) == 1 and any(counts.values()):
            limbs.setdefault(f"{sides[0]}_{max(counts, key=counts.__getitem__)}", run)
    return list(limbs.items()) if {name.rpartition("_")[2] for name in limbs} == _LIMB_WORDS.keys() else []


def _hand_of(description: Description, joints: Collection[str], hands: Sequence[Gripper]) -> Gripper | None:
    """The first that most of these joints carry."""
    hand = max(hands, key=lambda hand: len(joints_moving(description, hand.fingers[0], joints)), default=None)
    return hand if hand and joints_moving(description, hand.fingers[0], joints) else None


def _common_name(joints: list[str]) -> str:
    """Such as "left", for left_joint1 and left_joint2."""
    words = zip(*(re.split(r"(?<=[_/.-])", name) for name in joints), strict=False)
    common = "".join(column[0] for column in itertools.takewhile(lambda column: len(set(column)) == 1, words))
    return common.rstrip("_/.-").removesuffix("_joint") or joints[0]
