"""SRDF: pairs of links not to check, groups of joints, and named states."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element

from robots.errors import ModelError, ModelWarning, listed, unknown
from robots.formats.xacro import holds_xacro
from robots.formats.xml_files import floats, read_xml, required
from robots.model.description import Description, Semantics


def read_srdf(path: Path, description: Description) -> Semantics:
    root = read_xml(path)
    if root.tag != "robot" or root.find("link") is not None:
        raise ModelError(f"{path} is not an SRDF, which is a <robot> that holds groups and disabled pairs")
    if holds_xacro(root):
        raise ModelError(f"{path} still holds xacro; expand it first with `xacro {path.name}`")
    reader = _Reader(root, description)
    try:
        semantics = Semantics(reader.ignored_pairs(), reader.groups(), reader.states())
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
    if reader.strangers:
        message = f"{path} names links or joints that the robot lacks, which are skipped: {listed(reader.strangers)}"
        warnings.warn(message, ModelWarning, stacklevel=3)
    return semantics


class _Reader:
    def __init__(self, root: Element, description: Description) -> None:
        self._root, self._robot = root, description
        self._virtual_joints = {element.get("name") for element in root.findall("virtual_joint")}
        self.strangers: dict[str, None] = {}

    def _known(self, names: Mapping[str, object], *candidates: str) -> bool:
        strangers = [name for name in candidates if name not in names]
        self.strangers |= dict.fromkeys(name for name in strangers if name not in self._virtual_joints)
        return not strangers

    def _pairs(self, tag: str) -> set[tuple[str, str]]:
        pairs = [(required(element, "link1"), required(element, "link2")) for element in self._root.findall(tag)]
        return {(min(pair), max(pair)) for pair in pairs if self._known(self._robot.links, *pair)}

    def ignored_pairs(self) -> frozenset[tuple[str, str]]:
        links = self._robot.links
        exempt = {required(element, "link") for element in self._root.findall("disable_default_collisions")}
        default = {(min(a, b), max(a, b)) for a in exempt if self._known(links, a) for b in links if a != b}
        return frozenset((default - self._pairs("enable_collisions")) | self._pairs("disable_collisions"))

    def groups(self) -> dict[str, frozenset[str]]:
        elements = {required(element, "name"): element for element in self._root.findall("group")}
        own = {name: self._own_joints(element) for name, element in elements.items()}
        groups = {}
        for name in elements:
            members = [name]
            for member in members:
                for nested in (required(child, "name") for child in elements[member].findall("group")):
                    if nested not in elements:
                        raise ModelError(f"group {member!r} holds an {unknown('group', nested, elements)}")
                    if nested not in members:
                        members.append(nested)
            groups[name] = frozenset().union(*(own[member] for member in members))
        return groups

    def _own_joints(self, group: Element) -> set[str]:
        robot = self._robot
        joints = {
            name for child in group.findall("joint") if self._known(robot.joints, name := required(child, "name"))
        }
        for child in group.findall("link"):
            if self._known(robot.links, link := required(child, "name")) and link != robot.root:
                joints.add(robot.parent_joints[link].name)
        for chain in group.findall("chain"):
            ends = required(chain, "base_link"), required(chain, "tip_link")
            if self._known(robot.links, *ends):
                base, tip = ({joint.name for joint in robot.joints_above(end)} for end in ends)
                joints |= base ^ tip
        return joints

    def states(self) -> dict[str, dict[str, float]]:
        """States that share a name, such as one "home" for each arm, are merged unless they disagree."""
        states: dict[str, dict[str, float]] = {}
        for element in self._root.findall("group_state"):
            name = required(element, "name")
            values = {
                joint: floats(child, "value", 1)[0]
                for child in element.findall("joint")
                # Several numbers place a floating base, which is not a joint here.
                if len(child.get("value", "").split()) < 2
                and self._known(self._robot.joints, joint := required(child, "name"))
            }
            if any(states.get(name, {}).get(joint, value) != value for joint, value in values.items()):
                name = f"{element.get('group')}/{name}"
            states.setdefault(name, {}).update(values)
        return states
