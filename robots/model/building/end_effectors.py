"""Finding a robot's grippers and tools.

The tool is one of the links that are fixed to the arm's last body, or to its palm. In order, it is preferred for: "tcp"
in its name; not being named like a sensor; being a bare frame between the fingers; being named like a tool; being
nearest to the fingertips; having no geometry; being furthest down the tree. If only the last separates two frames at
different places, a robot with one arm gets a warning.
"""

import itertools
import math
import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from robots.errors import ModelError, ModelWarning, listed, unknown
from robots.model.building.finger_search import find_finger_joints
from robots.model.building.fingers import MAX_FINGER_LENGTH, Anatomy, distance_from_grasp
from robots.model.building.gripper_ends import with_measured_ends
from robots.model.description import Description, Joint
from robots.model.gripper import Gripper, palm_links
from robots.values import vector

# Names, or by name the values at which each is shut and wide open.
GripperJoints = str | Sequence[str] | Mapping[str, Sequence[float]]

_TOOL_WORDS = re.compile("tool|tcp|(?<![a-z])ee(f|_|$)|gripper|grasp|effector|attachment|pinch", re.IGNORECASE)
# Sensors, markers that draw a frame's axes, and the bare links that MJCF's joints need.
_OTHER_WORDS = re.compile(
    "camera|optical|sensor|(?<![a-z])(cam|imu|led|ft_frame)(?![a-z])|(ee|axis)_[xyz]$|_anchor$", re.IGNORECASE
)
# [m] Frames closer than this are at the same place.
_SAME_PLACE = 1e-3


def find_grippers(description: Description, joints: GripperJoints | None) -> tuple[Gripper, ...]:
    """One for each hand that `joints` drive, in the description's order. With None, the joints are found too."""
    anatomy = Anatomy(description)
    names = find_finger_joints(anatomy) if joints is None else checked_names(description, joints)
    hands = [_gripper_of(description, own, joints) for own in _by_hand(anatomy, names)]
    if isinstance(joints, Mapping):
        return tuple(hands)
    for hand in hands if joints is not None else ():
        _warn_of_arms(anatomy, hand)
    return tuple(with_measured_ends(anatomy, hand) for hand in hands)


def checked_names(description: Description, joints: GripperJoints) -> list[str]:
    if not isinstance(joints, Iterable):
        raise ModelError(
            f"gripper takes the names of joints, or maps each to (shut, wide), not a {type(joints).__name__}"
        )
    independent = [name for name, joint in description.joints.items() if joint.independent]
    names = [joints] if isinstance(joints, str) else list(joints)
    for name in names:
        if name not in independent:
            raise ModelError(f"gripper names an {unknown('joint', name, independent)}")
    return list(dict.fromkeys(names))


def links_moved(description: Description, joints: Collection[str]) -> tuple[str, ...]:
    links: dict[str, None] = {}
    for joint in description.joints.values():
        if joint.parent in links or (joint.kind != "fixed" and description.leader(joint).leader in joints):
            links[joint.child] = None
    return tuple(links)


def _by_hand(anatomy: Anatomy, names: list[str]) -> list[list[str]]:
    """Fingers on one rigid body make one hand, unless each joint works a pair of them on a palm of its own."""
    description, places = anatomy.description, {name: place for place, name in enumerate(names)}
    on_body: dict[str, dict[str, list[Joint]]] = {}
    fingers = anatomy.fingers_among(links_moved(description, places))
    palms = {joint.name: finger.palm for finger in fingers for joint in finger.joints}
    for name in (name for name in description.joints if name in places):
        on_body.setdefault(palms[name], {})[name] = []
    for finger in fingers:
        on_body.get(finger.palm, {}).get(finger.leader, []).append(finger.joint)
    hands: list[list[str]] = []
    for own in on_body.values():
        mounts = {palm_links(description, joints[0].parent)[0] for joints in own.values() if len(joints) > 1}
        apart = len(mounts) == len(own) > 1 and all(
            any(a.opposes(b) for a, b in itertools.combinations(map(anatomy.finger, joints), 2))
            for joints in own.values()
        )
        hands += [[name] for name in own] if apart else [sorted(own, key=places.__getitem__)]
    return hands


def _gripper_of(description: Description, names: list[str], given: GripperJoints | None) -> Gripper:
    fingers = links_moved(description, names)
    moving, palms = set(fingers), dict[str, None]()
    for joint in map(description.parent_joints.__getitem__, fingers):
        if joint.parent not in moving:
            palms |= dict.fromkeys(palm_links(description, joint.parent))
    ends = {name: (description.joints[name].lower, description.joints[name].upper) for name in names}
    if isinstance(given, Mapping):
        for name, (lower, upper) in ends.items():
            a, b = vector(given[name], 2, f"the ends of gripper joint {name!r}").tolist()
            if not lower <= min(a, b) < max(a, b) <= upper:
                raise ModelError(f"the ends of gripper joint {name!r} must differ, and lie from {lower:g} to {upper:g}")
            ends[name] = a, b
    # A joint that spins freely beside the fingers is their motor's horn. It is part of the hand, but opens nothing.
    ends = {name: (a, b) for name, (a, b) in ends.items() if math.isfinite(b - a)} or ends
    shut, wide = zip(*ends.values(), strict=True)
    return Gripper(tuple(ends), fingers, (*palms, *fingers), shut, wide)


def _warn_of_arms(anatomy: Anatomy, hand: Gripper) -> None:
    for finger in anatomy.fingers_among(hand.fingers):
        if finger.depth > 1 and finger.length > MAX_FINGER_LENGTH:
            message = (
                f"joints {listed(finger.leaders)} are taken as a finger, but at {finger.length:.2g} m it looks like an "
                "arm. A gripper's links are not checked against each other; to carry an arm, use Robot.mounted_on"
            )
            warnings.warn(message, ModelWarning, stacklevel=5)


def find_tool(description: Description, arm: Collection[str], grippers: Sequence[Gripper]) -> str:
    """The tool of the arm that has these joints, none of which is a gripper's. With none, of a gripper by itself."""
    anatomy = Anatomy(description)
    hands = [anatomy.fingers_among(hand.fingers) for hand in grippers if not set(hand.joints) & set(arm)]
    # For each link, the arm's joints above it, and minus the number of all that move.
    reach, depths = {description.root: (0, 0)}, {description.root: 0}
    for joint in description.joints.values():
        (driven, spare), moves = reach[joint.parent], joint.kind != "fixed"
        reach[joint.child] = driven + (moves and description.leader(joint).leader in arm), spare - moves
        depths[joint.child] = depths[joint.parent] + 1
    furthest, palms = max(reach.values()), {finger.palm for hand in hands for finger in hand}
    bodies = {anatomy.body_of[link] for link in description.links if reach[link] == furthest}
    bodies = {_palm_beside(anatomy, body, palms) for body in bodies}

    def rank(link: str) -> tuple[float, ...]:
        body, bare = anatomy.body_of[link], not description.links[link]
        own = [fingers for hand in hands if (fingers := [finger for finger in hand if finger.palm == body])]
        distances = [distance_from_grasp(fingers, anatomy.mounts[link][:3, 3]) for fingers in own if bare]
        distance, named = min(distances, default=math.inf), bool(_TOOL_WORDS.search(link))
        nearness = -round(distance / _SAME_PLACE) if distance < math.inf else -math.inf
        return (
            "tcp" in link.lower(),
            not _OTHER_WORDS.search(link),
            distance < math.inf,
            named,
            nearness,
            bare,
            depths[link],
        )

    ranks = {link: rank(link) for link in description.links if anatomy.body_of[link] in bodies}
    tool = max(ranks, key=ranks.__getitem__)
    # Only the robot's own tool can be chosen with tool=. Those of its heads and legs pass without a word.
    known = {*arm, *(leader for hand in hands for finger in hand for leader in finger.leaders)}
    if all(name in known for name, joint in description.joints.items() if joint.independent):
        _warn_of_rivals(anatomy, tool, ranks)
    return tool


def _palm_beside(anatomy: Anatomy, body: str, palms: set[str]) -> str:
    """The palm, if this body is only a small thing on one, such as a motor's horn. Otherwise the body itself."""
    for joint in anatomy.description.joints_above(body) if palms and body not in palms else ():
        if joint.kind != "fixed" and anatomy.body_of[joint.parent] in palms:
            finger = anatomy.finger(joint)
            on_an_arm = finger.palm != anatomy.description.root
            return finger.palm if on_an_arm and finger.length <= MAX_FINGER_LENGTH else body
    return body


def _warn_of_rivals(anatomy: Anatomy, tool: str, ranks: Mapping[str, tuple[float, ...]]) -> None:
    """Of bare frames elsewhere on the same body, that nothing but their order tells from the tool."""
    rivals = [
        link
        for link, rank in ranks.items()
        if rank[:-1] == ranks[tool][:-1]
        and anatomy.body_of[link] == anatomy.body_of[tool]
        and not (anatomy.description.links[link] or anatomy.children[link])
        and np.linalg.norm(anatomy.mounts[link][:3, 3] - anatomy.mounts[tool][:3, 3]) > _SAME_PLACE
    ]
    if rivals:
        message = f"the tool is guessed to be {tool!r}, but might be {listed(rivals)}; pass tool= to say which"
        warnings.warn(message, ModelWarning, stacklevel=6)
