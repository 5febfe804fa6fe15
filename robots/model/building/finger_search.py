"""Guessing which joints move fingers, from their names, their couplings and the way that they move.

Two fingers are opposed if they stand on one rigid body, the palm, and their tips move towards each other, each by up to
half a turn or 0.3 m. A joint that carries such a pair is a wrist, whatever its name.

- A gripper: joints with a gripper's names; several branches of a palm that are named like fingers; or opposed fingers
  that one joint drives, that slide or that have a frame between them, if they are at most 0.2 m and half the arm long.
- A gripper, with a warning: other opposed fingers of up to 0.3 m, with one independent joint each; a last joint whose
  link is named like a jaw, or meets a fixed jaw tip to tip; named fingers over 0.3 m, of up to two joints in a row.
- The arm, with a warning: longer opposed branches, and a hand of jointed fingers with no such names.

A joint that spins freely beside the fingers, such as a motor's horn, is not one of the gripper's.
"""

import itertools
import math
import re
import warnings
from collections.abc import Sequence

import numpy as np

from robots.errors import ModelWarning, listed
from robots.model.building.fingers import MAX_FINGER_LENGTH, Anatomy, Finger, distance_from_grasp
from robots.model.description import Description, Joint, parents_among

# Version 0.1.0 went by these two alone, so its digests depend on them.
_GRIPPER_WORDS = re.compile("gripper|finger|jaw|knuckle", re.IGNORECASE)
# A joint such as "gripper_roll" places the gripper and does not open it.
_WRIST_WORDS = re.compile("roll|pitch|yaw|wrist|rotat", re.IGNORECASE)
_FINGER_WORDS = re.compile("finger|jaw|knuckle|claw|thumb|index|middle|(?<![a-z])ring|pinky|little", re.IGNORECASE)

# [m] A longer finger is taken only with a warning.
_SURE_LENGTH = 0.2
# [rad] A little over half a turn.
_MAX_SWING = 3.2
# The far end of a body is at least this fraction as far from its joint as its furthest point.
_FAR_END = 0.85
# With these, the cost of the search grows no faster than the robot.
_MAX_JOINTS_IN_A_FINGER = 24
_MAX_FINGERS = 16
_ADVICE = "Pass gripper= with the joints that open the gripper, or gripper=() if there is none"


def named_like_a_gripper(description: Description) -> list[str]:
    """The independent joints with such names, but for those that carry others."""
    independent = [name for name, joint in description.joints.items() if joint.independent]
    named = {name for name in independent if _GRIPPER_WORDS.search(name) and not _WRIST_WORDS.search(name)}
    # A robot that is nothing but fingers is planned with them.
    if len(named) == len(independent):
        return []
    for name, parent in reversed(parents_among(description, set(independent)).items()):
        if parent and name not in named:
            named.discard(parent)
    return [name for name in independent if name in named]


def find_finger_joints(anatomy: Anatomy) -> list[str]:
    """The independent joints of every hand. A doubtful guess gets a warning."""
    search, description = _Search(anatomy), anatomy.description
    if search.is_only_a_hand():
        return []
    bodies = [description.root]
    for body in bodies:
        taken = {finger.joint.name for finger in search.take_fingers_on(body)}
        bodies += [joint.child for joint in anatomy.joints_on[body] if joint.name not in taken]
    if search.doubtful:
        message = f"joints {listed(search.doubtful)} are guessed to move fingers, which are not checked against "
        warnings.warn(f"{message}each other or their palm. {_ADVICE}", ModelWarning, stacklevel=5)
    if passed_over := [name for name in search.passed_over if name not in search.taken]:
        message = f"joints {listed(passed_over)} may move fingers, but are planned as the arm's. {_ADVICE}"
        warnings.warn(message, ModelWarning, stacklevel=5)
    return [name for name, joint in description.joints.items() if name in search.taken and joint.independent]


class _Search:
    def __init__(self, anatomy: Anatomy) -> None:
        self._anatomy, self._description = anatomy, anatomy.description
        self._named = set(named_like_a_gripper(anatomy.description))
        self.taken: set[str] = set()
        self.doubtful: dict[str, None] = {}
        self.passed_over: dict[str, None] = {}
        # For each body, the number of moving joints beyond it. For each leader, the joints that it drives.
        self._counts: dict[str, int] = {}
        self._driven: dict[str, set[str]] = {}
        self._opposed: dict[str, list[tuple[Finger, Finger]]] = {}
        for joint in reversed(list(self._description.joints.values())):
            if joint.kind != "fixed":
                self._counts[joint.child] = sum(1 + self._counts[own.child] for own in anatomy.joints_on[joint.child])
                self._driven.setdefault(self._description.leader(joint).leader, set()).add(joint.name)

    def is_only_a_hand(self) -> bool:
        root = self._description.root
        if len(self._anatomy.joints_on[root]) < 2:
            return False
        fingers = [finger for finger in self._branches(root) if _is_small(finger) and not self._is_wrist(finger)]
        if len(fingers) < len(self._anatomy.joints_on[root]):
            return False
        return sum(map(_has_finger_names, fingers)) > 1 or bool(self._opposed_pairs(root))

    def take_fingers_on(self, body: str) -> list[Finger]:
        branches = [finger for finger in self._branches(body) if not self._is_wrist(finger)]
        taken = []
        for finger in (finger for finger in branches if finger.leader in self._named):
            if finger.depth > 2 and not _is_small(finger):
                self._named -= set(finger.leaders)
                self._pass_over([finger])
            elif self._named.issuperset(finger.leaders) and finger.joint.independent:
                taken.append(finger)
        taken = self._with_followers(taken, branches)
        self._doubt([finger for finger in taken if not _is_small(finger)])
        # Unnamed branches of the base are arms, legs or wheels.
        if body != self._description.root:
            taken += self._by_structure(body, [finger for finger in branches if finger not in taken], taken)
        self.taken |= {leader for finger in taken for leader in finger.leaders}
        return taken

    def _by_structure(self, body: str, others: list[Finger], named: list[Finger]) -> list[Finger]:
        small = [finger for finger in others if _is_small(finger)]
        pairs = [pair for pair in self._opposed_pairs(body) if set(pair) <= {*others, *named}]
        worded = [finger for finger in small if _has_finger_names(finger)]
        sure = worded if len(worded) + len(named) > 1 else []
        guessed: list[Finger] = []
        for pair in pairs:
            if set(pair) <= {*sure, *named}:
                continue
            simple = all(len(finger.leaders) == 1 for finger in pair)
            if all(map(_is_small, pair)) and (simple or set(pair) & {*sure, *named}):
                (sure if simple and self._is_plainly_a_gripper(pair) else guessed).extend(pair)
            elif simple or all(map(_is_small, pair)):
                self._pass_over(pair)
        if len(others) == len(small) == 1 and not named and self._is_jaw(small[0]):
            guessed += small
        found = self._with_followers([finger for finger in small if finger in sure or finger in guessed], small)
        # A joint that also drives something outside the hand, as in an arm's linkage, is not the hand's.
        inside = {joint.name for finger in (*found, *named) for joint in finger.joints}
        if not all(self._driven[leader] <= inside for finger in found for leader in finger.leaders):
            self._pass_over(found)
            return []
        sure = self._with_followers([*named, *sure], small)
        self._doubt([f for f in found if f not in sure or f.length > _SURE_LENGTH or f.depth > 5])
        left = [finger for finger in small if finger not in found and self._has_limits(finger)]
        if len(left) > 2 and all(finger.joint.independent for finger in left):
            self._pass_over(left)
        return found

    def _branches(self, body: str) -> list[Finger]:
        joints = [j for j in self._anatomy.joints_on[body] if self._counts[j.child] < _MAX_JOINTS_IN_A_FINGER]
        return list(map(self._anatomy.finger, joints))

    def _opposed_pairs(self, body: str) -> list[tuple[Finger, Finger]]:
        if body not in self._opposed:
            fingers = list(filter(self._has_limits, self._branches(body)))[:_MAX_FINGERS]
            self._opposed[body] = [(a, b) for a, b in itertools.combinations(fingers, 2) if a.opposes(b)]
        return self._opposed[body]

    def _is_wrist(self, finger: Finger) -> bool:
        """Whether it carries a whole pair of fingers that it does not drive, whatever it is called."""
        pairs = (pair for joint in finger.joints for pair in self._opposed_pairs(joint.child))
        return any(finger.leader not in (a.leader, b.leader) for a, b in pairs)

    def _is_plainly_a_gripper(self, pair: Sequence[Finger]) -> bool:
        a, b = pair
        if max(a.length, b.length) > self._arm_length(a.joint) / 2:
            return False
        if a.leader == b.leader or a.joint.kind == b.joint.kind == "prismatic":
            return True
        anatomy = self._anatomy
        frames = (link for link, shapes in self._description.links.items() if not shapes)
        points = (anatomy.mounts[link][:3, 3] for link in frames if anatomy.body_of[link] == a.palm != link)
        return any(distance_from_grasp(pair, point) < math.inf for point in points)

    def _arm_length(self, finger: Joint) -> float:
        """From the first joint that moves, to the finger."""
        length = total = 0.0
        for joint in self._description.joints_above(finger.parent):
            if joint.kind != "fixed":
                length += joint.upper - joint.lower if joint.kind == "prismatic" else 0.0
                total = length
            length += float(np.linalg.norm(joint.origin.position))
        return total + float(np.linalg.norm(finger.origin.position))

    def _is_jaw(self, finger: Finger) -> bool:
        """Whether a lone last joint swings a jaw: one so named, or one that meets a fixed jaw tip to tip."""
        joint, carrier = finger.joint, self._description.parent_joints[finger.palm]
        if len(finger.leaders) > 1 or not joint.independent or not self._has_limits(finger):
            return False
        if _WRIST_WORDS.search(joint.name) or _FINGER_WORDS.search(carrier.name):
            return False
        if np.linalg.norm(finger.stroke(finger.leader)) <= finger.length / 20:
            return False
        if re.search("finger|jaw|claw", joint.child, re.IGNORECASE):
            return True
        palm = self._anatomy.points_of_body(finger.palm)
        if joint.kind == "prismatic" or not len(palm):
            return False
        # A fixed jaw's tip is at the far end of its body. It may be a pad, any corner of which can be the nearest.
        distances, tips = np.linalg.norm(palm, axis=1), finger.path(finger.leader)[[0, -1]]
        ends = palm[distances >= _FAR_END * distances.max()]
        ends = ends[np.linalg.norm(ends - finger.hinge, axis=1) > finger.length * 2 / 3]
        return bool(np.linalg.norm(tips[:, None] - ends, axis=2).min(initial=math.inf) < finger.length / 3)

    def _has_limits(self, finger: Finger) -> bool:
        """Whether it travels no further than a finger does, which tells it from most joints of arms, and wheels."""
        leader, drive = self._description.joints[finger.leader], self._description.leader(finger.joint)
        travel = (leader.upper - leader.lower) * abs(drive.multiplier)
        return 0 < travel <= (MAX_FINGER_LENGTH if finger.joint.kind == "prismatic" else _MAX_SWING)

    def _with_followers(self, fingers: list[Finger], among: list[Finger]) -> list[Finger]:
        leaders = {leader for finger in fingers for leader in finger.leaders}
        return [*fingers, *(finger for finger in among if finger not in fingers and finger.leader in leaders)]

    def _doubt(self, fingers: Sequence[Finger]) -> None:
        self.doubtful |= dict.fromkeys(leader for finger in fingers for leader in finger.leaders)

    def _pass_over(self, fingers: Sequence[Finger]) -> None:
        self.passed_over |= dict.fromkeys(leader for finger in fingers for leader in finger.leaders)


def _is_small(finger: Finger) -> bool:
    return finger.length <= MAX_FINGER_LENGTH


def _has_finger_names(finger: Finger) -> bool:
    named = sum(bool(_FINGER_WORDS.search(f"{joint.name} {joint.child}")) for joint in finger.joints)
    return named > len(finger.joints) / 2
