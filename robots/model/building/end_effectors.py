"""Finding a robot's grippers and tools."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from robots.errors import ModelError, unknown
from robots.model.building.gripper_ends import with_measured_ends
from robots.model.description import Description
from robots.model.gripper import Gripper, palm_links
from robots.values import vector

# Names, or by name the values at which each is shut and wide open.
GripperJoints = str | Sequence[str] | Mapping[str, Sequence[float]]

_GRIPPER_WORDS = re.compile("gripper|finger|jaw|knuckle", re.IGNORECASE)
# A joint such as "gripper_roll" places the gripper and does not open it.
_WRIST_WORDS = re.compile("roll|pitch|yaw|wrist|rotat", re.IGNORECASE)


def find_grippers(description: Description, joints: GripperJoints | None) -> tuple[Gripper, ...]:
    """One for each hand that `joints` drive, in the description's order. With None, the joints are found too."""
    gripper = _gripper_of(description, joints)
    if gripper and not isinstance(joints, Mapping):
        gripper = with_measured_ends(description, gripper)
    return (gripper,) if gripper else ()


def _gripper_of(description: Description, joints: GripperJoints | None) -> Gripper | None:
    """The gripper that `joints` drive. With None, the joints are found by their names."""
    independent = [name for name, joint in description.joints.items() if joint.independent]
    if joints is None:
        joints = _named_like_a_gripper(description, independent)
    if not isinstance(joints, Iterable):
        raise ModelError(
            f"gripper takes the names of joints, or maps each to (shut, wide), not a {type(joints).__name__}"
        )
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
            palms |= dict.fromkeys(palm_links(description, joint.parent))
    ends = [(description.joints[name].lower, description.joints[name].upper) for name in names]
    for index, (name, given) in enumerate(joints.items() if isinstance(joints, Mapping) else ()):
        (lower, upper), (a, b) = ends[index], vector(given, 2, f"the ends of gripper joint {name!r}").tolist()
        if not lower <= min(a, b) < max(a, b) <= upper:
            raise ModelError(f"the ends of gripper joint {name!r} must differ, and lie from {lower:g} to {upper:g}")
        ends[index] = a, b
    shut, wide = zip(*ends, strict=True)
    return Gripper(names, tuple(fingers), tuple(palms | fingers), shut, wide)


def _named_like_a_gripper(description: Description, independent: list[str]) -> list[str]:
    named = [name for name in independent if _GRIPPER_WORDS.search(name) and not _WRIST_WORDS.search(name)]
    others = [name for name in independent if name not in named]
    carrying = {above.name for name in others for above in description.joints_above(description.joints[name].child)}
    # A robot that is nothing but fingers is planned with them.
    return [name for name in named if name not in carrying] if others else []


def find_tool(description: Description, arm: Collection[str], grippers: Sequence[Gripper]) -> str:
    """The tool of the arm that has these joints, none of which is a gripper's. With none, of a gripper by itself."""

    def rank(link: str) -> tuple[int, int, bool, bool, int]:
        above = list(description.joints_above(link))
        moving = [joint for joint in above if joint.kind != "fixed"]
        driven = sum(description.leader(joint).leader in arm for joint in moving)
        tool_like = any(word in link.lower() for word in ("tool", "tcp", "ee_", "gripper", "grasp"))
        return driven, -len(moving), tool_like, not description.links[link], len(above)

    return max(description.links, key=rank)
