"""SRDF: pairs of links not to check, groups of joints, named states and passive joints."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element

from robots.errors import ModelError, ModelWarning, listed, unknown
from robots.formats.mesh_paths import PackagePaths
from robots.formats.urdf.joints import joints_named
from robots.formats.xacro import read_expanded
from robots.formats.xml_files import Vocabulary, floats, misspellings, required
from robots.model.description import Description, Semantics

_SRDF = Vocabulary(
    children={
        "robot": (
            *("group", "group_state", "passive_joint", "virtual_joint"),
            *("disable_collisions", "enable_collisions", "disable_default_collisions"),
        ),
        "group": ("joint", "link", "chain", "group", "passive_joint"),
        "group_state": ("joint",),
    },
    attributes={},
)


def read_srdf(
    source: Path | str, description: Description, package_paths: PackagePaths, xacro_args: Mapping[str, object] | None
) -> Semantics:
    """From a file's path, or from its text."""
    root, path = read_expanded(source, "SRDF", package_paths, xacro_args)
    if root.tag != "robot" or root.find("link") is not None:
        raise ModelError(f"{path} is not an SRDF, which is a <robot> that holds groups and disabled pairs")
    reader = _Reader(root, description)
    try:
        passive = [joint for element in root.iter("passive_joint") for joint in reader.joints(element)]
        semantics = Semantics(reader.ignored_pairs(), reader.groups(), reader.states(), frozenset(passive))
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
    if reader.strangers:
        message = f"{path} names links or joints that the robot lacks, which are skipped: {listed(reader.strangers)}"
        warnings.warn(message, ModelWarning, stacklevel=3)
    if misspelt := misspellings(root, _SRDF):
        warnings.warn(f"{path}: {'; '.join(misspelt)}", ModelWarning, stacklevel=3)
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

    def joints(self, element: Element) -> list[str]:
        name = required(element, "name")
        found = joints_named(name, self._robot.joints)
        return found if self._known(self._robot.joints, *found or [name]) else []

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
        joints = {name for child in group.findall("joint") for name in self.joints(child)}
        for child in group.findall("link"):
            if self._known(robot.links, link := required(child, "name")) and link != robot.root:
                name = robot.parent_joints[link].name
                joints |= {name, *joints_named(name.removesuffix("/angle"), robot.joints)}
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
            values: dict[str, float] = {}
            for child in element.findall("joint"):
                planar = len(joints_named(child.get("name", ""), self._robot.joints)) > 1
                # Otherwise, several numbers place a floating base, which is not a joint here.
                if (planar or len(child.get("value", "").split()) < 2) and (joints := self.joints(child)):
                    values |= zip(joints, floats(child, "value", len(joints)), strict=True)
            if any(states.get(name, {}).get(joint, value) != value for joint, value in values.items()):
                name = f"{element.get('group')}/{name}"
            states.setdefault(name, {}).update(values)
        return states
