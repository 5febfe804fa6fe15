"""Joining robots and tools into one tree."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from robots.dynamics.inertias import inertia_of
from robots.errors import ModelError, unknown
from robots.geometry.bounds import bounds_of
from robots.geometry.pose import Pose
from robots.geometry.shapes import Shape
from robots.model.blueprint import Blueprint, of_parts
from robots.model.building.end_effectors import find_grippers, find_tool
from robots.model.description import Description, Inertia, describe, joints_moving, unused
from robots.model.gripper import joints_in, palm_links
from robots.model.group import Group

# In metres. A rail's track may be this long, but it is not also this thick.
_LONG, _THICK = 20.0, 1.5


def with_tool(
    arm: Blueprint, tool: Blueprint | Sequence[Shape], tcp: Pose | None, at: Pose, link: str | None, mass: float | None
) -> Blueprint:
    """As `Robot.with_tool`."""
    link = _known_link(arm, link)
    _refuse_millimetres(() if isinstance(tool, Blueprint) else tool, [at, tcp or at])
    part = _as_gripper(tool).apart_from(arm) if isinstance(tool, Blueprint) else _as_link(arm, "tool", tool)
    if mass is not None:
        part = _weighing(part, mass)
    whole, tip = arm, link
    if isinstance(tool, Blueprint) or tool or mass is not None:
        whole = arm.carrying(part, link, at)
    if isinstance(tool, Blueprint):
        tip = part.tool
    if tcp is not None:
        # The frame hangs on the tool's own link, which is then what may touch an object that it holds.
        holder, placed = (part.description.root, at @ part.base) if whole is not arm else (link, Pose())
        frame = _as_link(whole, "tcp", ())
        whole, tip = whole.carrying(frame, holder, placed.inverse() @ tcp), frame.description.root
    return replace(whole, groups=_regrouped(arm, link, part, tip, changes_tool=tip != link))


def _refuse_millimetres(shapes: Sequence[Shape], poses: Sequence[Pose]) -> None:
    sizes = [np.ptp(bounds_of([shape.moved(Pose())]), axis=0) for shape in shapes]
    lengths = [size.max() for size in sizes if size.min() > _THICK]
    lengths += [np.linalg.norm(pose.position) for pose in poses]
    if max(lengths) > _LONG:
        raise ModelError(
            f"the tool or its tcp reaches {max(lengths):.0f} m. Sizes and positions are in metres: if these are "
            "millimetres, divide them by 1000, and give a mesh scale=0.001"
        )


def mounted_on(arm: Blueprint, carrier: Blueprint, link: str | None, at: Pose) -> Blueprint:
    """As `Robot.mounted_on`."""
    link, renamed = _known_link(carrier, link), carrier.apart_from(arm)
    link = dict(zip(carrier.description.links, renamed.description.links, strict=True))[link]
    whole, groups = renamed.carrying(arm, link, at), dict(arm.groups)
    for name, group in renamed.groups.items():
        groups[unused(carrier.description.name if len(renamed.groups) == 1 else name, groups)] = replace(
            group, root=None
        )
    description = replace(whole.description, name=f"{arm.description.name} on {carrier.description.name}")
    return replace(whole, description=description, groups=groups, hands=arm.hands + renamed.hands)


def combined(parts: Mapping[str, Blueprint]) -> Blueprint:
    """As `robots.combine`."""
    whole = of_parts(describe(" and ".join(parts), {"world": ()}, []))
    groups: dict[str, Group] = {}
    inner: dict[str, Group] = {}
    states: dict[str, Mapping[str, float]] = {}
    for name, given in parts.items():
        part = given.prefixed(name)
        if part.clashes_with(whole):
            raise ModelError(f"the names in part {name!r} would be the same as those of another; name it otherwise")
        whole, first = whole.carrying(part, "world", Pose()), next(iter(part.groups.values()))
        groups[name] = Group(
            part.joint_names, first.tool, first.gripper or next(iter(part.hands), None), part.description.root
        )
        inner |= {f"{name}/{own}": group for own, group in part.groups.items() if len(part.groups) > 1}
        states |= {f"{name}/{state}": values for state, values in part.states.items()}
    return replace(whole, groups=groups | inner, states={**whole.states, **states})


def _known_link(robot: Blueprint, link: str | None) -> str:
    if link is not None and not (isinstance(link, str) and link in robot.description.links):
        raise ModelError(f"link names an {unknown('link', link, robot.description.links)}")
    return link or robot.tool


def _as_link(robot: Blueprint, name: str, shapes: Sequence[Shape]) -> Blueprint:
    return of_parts(describe(name, {unused(name, robot.description.links): tuple(shapes)}, []))


def _as_gripper(tool: Blueprint) -> Blueprint:
    """A robot that is nothing but fingers is planned with them. Once it is a tool, they are its gripper."""
    description = tool.description
    hands = tool.hands or find_grippers(description, tool.joint_names)
    on_a_finger = any(tool.tool in hand.fingers for hand in hands) and not tool.hands
    link = find_tool(description, (), hands) if on_a_finger else tool.tool
    return replace(tool, hands=hands, groups={"tool": Group(tool.joint_names, link, hands[0])})


def _weighing(part: Blueprint, mass: float) -> Blueprint:
    """Known inertias are scaled. Otherwise the mass fills the first link's shapes."""
    description = part.description
    if total := sum(inertia.mass for inertia in description.inertias.values()):
        inertias = {
            link: Inertia(old.mass * mass / total, old.at, tuple(value * mass / total for value in old.tensor))
            for link, old in description.inertias.items()
        }
    else:
        inertias = {description.root: inertia_of(description.links[description.root], mass)}
    given = {link: replace(inertia, source="user") for link, inertia in inertias.items()}
    return replace(part, description=replace(description, inertias=given))


def _regrouped(arm: Blueprint, link: str, part: Blueprint, tip: str, changes_tool: bool) -> dict[str, Group]:
    """The new tool goes to the groups that `link` is on. A gripper whose place it takes becomes a group by itself."""
    description, fingers = arm.description, joints_in(arm.description, arm.hands)
    joints = [name for name in arm.joint_names if name not in fingers]
    carrying = joints_moving(description, link, joints)

    def nearness(group: Group) -> tuple[bool, int]:
        is_on = link in description.links_below(group.root) if group.root else bool({*carrying[:1]} & {*group.joints})
        return is_on, -len(set(carrying) ^ set(joints_moving(description, group.tool, joints)))

    groups, best = dict(arm.groups), max(map(nearness, arm.groups.values()))
    for name, group in arm.groups.items():
        if nearness(group) == best:
            hand, tool = part.hands[0] if part.hands else group.gripper, tip if changes_tool else group.tool
            groups[name] = Group(group.joints + part.joint_names, tool, hand, group.root)
    for name, group in arm.groups.items():
        if group.gripper and group.gripper not in [other.gripper for other in groups.values()]:
            own = tuple(joint for joint in group.joints if joint in group.gripper.joints)
            groups[unused(f"{name}/gripper", groups)] = Group(own, group.tool, group.gripper)
    for name, group in arm.groups.items():
        # So does a tool beside the new one, such as the first of two suction cups.
        is_beside = link not in palm_links(description, group.tool) and link in _links_above(description, group.tool)
        if is_beside and all(other.tool != group.tool for other in groups.values()):
            hand = (
                group.gripper
                if group.gripper and set(group.gripper.links) & set(palm_links(description, group.tool))
                else None
            )
            groups[unused(f"{name}/tool", groups)] = Group(hand.joints if hand else (), group.tool, hand)
    return groups


def _links_above(description: Description, link: str) -> list[str]:
    """Those that it is fixed on."""
    joints = itertools.takewhile(lambda joint: joint.kind == "fixed", description.joints_above(link))
    return [joint.parent for joint in joints]
