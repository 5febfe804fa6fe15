"""From files and a user's choices to a `Robot`."""

from __future__ import annotations

import dataclasses
import math
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from robots import catalog
from robots.arguments import explains_arguments
from robots.errors import ModelError, ModelWarning, listed, unknown
from robots.formats.joint_limits import apply_joint_limits
from robots.formats.mjcf.compiling import Model, is_compiled
from robots.formats.robot_files import read_robot_file
from robots.formats.srdf import read_srdf
from robots.formats.xml_files import path_or_text
from robots.geometry.pose import Placement, as_pose
from robots.model.blueprint import Blueprint
from robots.model.building.doubtful_limits import blank_limits, limits_in_wrong_units, refuse_wrong_units
from robots.model.building.end_effectors import GripperJoints, find_grippers
from robots.model.building.groups import find_groups
from robots.model.building.mimic_ranges import with_mimic_ranges
from robots.model.configuration import LIMIT_NOISE
from robots.model.description import Description, Joint, Semantics
from robots.model.earlier_versions import fingers_in_0_1
from robots.model.gripper import joints_in
from robots.model.limits import Limit, limits_by_joint
from robots.model.robot import Robot
from robots.values import numbers

FilePath = str | os.PathLike[str]


@explains_arguments
def load(
    source: FilePath | Model,
    *,
    srdf: FilePath | None = None,
    joints: str | Sequence[str] | None = None,
    fixed: Mapping[str, float] | None = None,
    tool: str | None = None,
    gripper: GripperJoints | None = None,
    base: Placement = None,
    package_paths: FilePath | Sequence[FilePath] | Mapping[str, FilePath] = (),
    xacro_args: Mapping[str, object] | None = None,
    ignore_pairs: Iterable[Sequence[str]] = (),
    limits: FilePath | None = None,
    max_velocity: Limit | None = None,
    max_acceleration: Limit | None = None,
    max_jerk: Limit | None = None,
    max_effort: Limit | None = None,
) -> Robot:
    """Load a bundled robot by name; a URDF, xacro or MJCF file; the text of a URDF or MJCF; or a `mujoco.MjModel`.

    Args:
        srdf: An SRDF's file, xacro or text, with ignored pairs, groups, named states and passive joints.
        joints: The joints to plan with, in order, or an SRDF group, or an MJCF body for all that it carries.
            By default, all independent ones, root first.
        fixed: Values for the other joints. By default each stays at zero, or at its limit nearest to zero. It can also
            pose an MJCF file's furniture.
        tool: The link that `fk` and pose goals refer to by default.
        gripper: The joint or joints that open the gripper, or `()` for none. By default they are detected. A mapping
            gives each joint's values when closed and when wide open, which are otherwise found from the geometry.
        base: The pose of the root link in the world. A floating base stands by default where its file draws it.
        package_paths: Folders in which to look for `package://` names, or a mapping from names to folders.
        xacro_args: Values for the arguments of a xacro file, the SRDF's too.
        ignore_pairs: Pairs of links that may touch.
        limits: A MoveIt `joint_limits.yaml`. The next four override it, and the URDF.
        max_velocity: In rad/s, or m/s for a joint that slides.
        max_acceleration: In rad/s² or m/s².
        max_jerk: In rad/s³ or m/s³.
        max_effort: In N·m or N.

    Examples:
        >>> robots.load("examples/scara.urdf", max_acceleration=4).joint_names
        ('shoulder', 'elbow', 'plunge')
    """
    if not isinstance(source, str | os.PathLike) and not is_compiled(source):
        raise ModelError(
            f"a robot is a URDF's path or text, a mujoco.MjModel, or one of {listed(catalog.names())}, not {source!r}"
        )
    bundled = None if is_compiled(source) else catalog.find(source)
    given = source if is_compiled(source) else bundled.urdf if bundled else path_or_text(source)
    if isinstance(given, Path) and not given.suffix and not os.path.exists(given):
        raise ModelError(f"{unknown('bundled robot', str(source), catalog.names())}; or give the path of a URDF")
    if not isinstance(fixed := fixed or {}, Mapping):
        raise ModelError(f"fixed must map joint names to values, not {fixed!r}")
    joints = joints if joints is None or isinstance(joints, str) else list(joints)
    named = [joints] if isinstance(joints, str) else joints or []
    description, semantics = read_robot_file(given, package_paths, xacro_args, named, fixed)
    fixed = {name: value for name, value in fixed.items() if name not in semantics.furniture.joints or name in named}
    if bundled:
        description = _as_bundled(description, bundled)
    for limits_file in (bundled and bundled.limits, limits):
        if limits_file:
            description = apply_joint_limits(description, Path(limits_file))
    if srdf is not None:
        semantics = semantics.joined(read_srdf(path_or_text(srdf), description, package_paths, xacro_args))
    rates = {"velocity": max_velocity, "acceleration": max_acceleration, "jerk": max_jerk, "effort": max_effort}
    robot = assemble(description, rates, semantics, joints, fixed, tool, gripper, base, ignore_pairs)
    planned = [description.joints[name] for name in robot.joint_names]
    refuse_wrong_units(planned)
    for message in limits_in_wrong_units(planned):
        warnings.warn(message, ModelWarning, stacklevel=2)
    return robot


def _as_bundled(description: Description, entry: catalog.Entry) -> Description:
    """With its inertias and effort limits marked as ones to be believed, and the margin that it needs."""
    return dataclasses.replace(
        description,
        joints={
            name: dataclasses.replace(
                joint, is_effort_given=True, margin=entry.link_margins.get(joint.child, entry.margin)
            )
            for name, joint in description.joints.items()
        },
        inertias={link: dataclasses.replace(old, source="catalog") for link, old in description.inertias.items()},
    )


def assemble(
    description: Description,
    rates: Mapping[str, Limit | None],
    semantics: Semantics | None = None,
    joints: str | Sequence[str] | None = None,
    fixed: Mapping[str, float] | None = None,
    tool: str | None = None,
    gripper: GripperJoints | None = None,
    base: Placement = None,
    ignore_pairs: Iterable[Sequence[str]] = (),
) -> Robot:
    """Apply the choices of `load` to a description."""
    description, semantics, fixed = with_mimic_ranges(description), semantics or Semantics(), fixed or {}
    names = _with_slides_held(description, _chosen_joints(description, semantics, joints, fixed), joints)
    changed = dict(description.joints)
    for quantity, limit in rates.items():
        for name, value in ({} if limit is None else limits_by_joint(limit, names, f"max_{quantity}")).items():
            for joint in description.joints.values():
                # The user's word on a joint outranks what the file says of the joints that mimic it.
                if description.leader(joint).leader == name:
                    update: dict = {quantity: math.inf if joint.mimic else value}
                    update |= {"is_effort_given": True} if quantity == "effort" else {}
                    changed[joint.name] = dataclasses.replace(changed[joint.name], **update)
    description = dataclasses.replace(description, joints=changed)
    for message in blank_limits([description.joints[name] for name in names]):
        warnings.warn(message, ModelWarning, stacklevel=3)
    hands = find_grippers(description, gripper)
    _check_ties(semantics.ties, set(names) - semantics.passive - joints_in(description, hands))
    if tool is not None and tool not in description.links:
        raise ModelError(f"tool names an {unknown('link', tool, description.links)}")
    blueprint = Blueprint(
        description,
        joint_names=tuple(names),
        fixed=_held_values(description, names, fixed),
        groups=find_groups(description, names, hands, semantics.groups, tool),
        base=semantics.base if base is None else as_pose(base),
        hands=hands,
        passive=semantics.passive if joints is None or isinstance(joints, str) else frozenset(),
        fingers_in_0_1=fingers_in_0_1(description, gripper),
        furniture=semantics.furniture.with_base(as_pose(base)),
        ignore_pairs=semantics.ignored_pairs | {_link_pair(description, pair) for pair in ignore_pairs},
        states={
            state: chosen
            for state, values in semantics.states.items()
            if (
                chosen := {name: _unrounded(description.joints[name], values[name]) for name in values if name in names}
            )
        },
    )
    return Robot(blueprint)


def _chosen_joints(
    description: Description, semantics: Semantics, joints: str | Sequence[str] | None, fixed: Mapping[str, float]
) -> list[str]:
    independent = [name for name, joint in description.joints.items() if joint.independent]
    if isinstance(joints, str) and joints not in independent:
        if joints not in semantics.groups:
            raise ModelError(
                f"joints names an {unknown('SRDF group', joints, semantics.groups)}. Without one, give a list of joints"
            )
        names = [name for name in independent if name in semantics.groups[joints] and name not in fixed]
    elif joints is None:
        names = [name for name in independent if name not in fixed]
    else:
        names = [joints] if isinstance(joints, str) else list(joints)
    for what, given in (("joints", names), ("fixed", fixed)):
        for name in given:
            if name in independent:
                continue
            if joint := description.joints.get(name):
                why = f"mimics {joint.mimic.leader!r}" if joint.mimic else "is a fixed joint"
                raise ModelError(f"{what} names {name!r}, which {why}; choose from {listed(independent)}")
            raise ModelError(f"{what} names an {unknown('joint', name, independent)}")
    if twice := sorted({name for name in names if names.count(name) > 1 or name in fixed}):
        raise ModelError(f"{listed(twice)} must be named just once, in either joints or fixed")
    if not names:
        raise ModelError(f"robot {description.name!r} has no joint to move; it needs a revolute or prismatic one")
    return names


def _with_slides_held(description: Description, names: list[str], joints: str | Sequence[str] | None) -> list[str]:
    """Planners need a range to search in, so a slide that has none is held, unless it was asked for by name."""
    slides = (joint for joint in map(description.joints.__getitem__, names) if joint.kind == "prismatic")
    endless = [joint.name for joint in slides if math.isinf(joint.upper - joint.lower)]
    if not endless:
        return names
    cause, cure = f"slide joints {listed(endless)} have no limits", 'to plan with one, give it range="LOWER UPPER"'
    if endless == names or not (joints is None or isinstance(joints, str)):
        raise ModelError(f"{cause}, so can only be held, with fixed=; {cure}")
    warnings.warn(f"{cause}, so are held at zero, or where fixed= puts them; {cure}", ModelWarning, stacklevel=4)
    return [name for name in names if name not in endless]


def _check_ties(ties: Mapping[str, frozenset[str]], active: set[str]) -> None:
    """Planners choose the values of the `active` joints. The others go only where the user sends them."""
    for label, tied in ties.items():
        if tied & active:
            raise ModelError(
                f"{label} bounds joints {listed(sorted(tied))} together, and planners keep only to each joint's own "
                "range. Name them in gripper= if they are fingers, hold them with fixed=, make one follow another "
                "with an <equality>, or take that range out"
            )
    if ties:
        message = (
            f"{', and '.join(ties)}: the values that you give those fingers or passive joints are not held to this"
        )
        warnings.warn(message, ModelWarning, stacklevel=4)


def _held_values(description: Description, names: list[str], fixed: Mapping[str, float]) -> dict[str, float]:
    held = {}
    for name, joint in description.joints.items():
        if joint.independent and name not in names:
            value = numbers(fixed.get(name, _nearest_in_range(joint, 0.0)), f"fixed[{name!r}]")
            if value.ndim or not (math.isfinite(value) and joint.lower <= value <= joint.upper):
                raise ModelError(f"fixed[{name!r}] is {value}, outside its limits, {joint.lower} to {joint.upper}")
            held[name] = float(value)
    return held


def _nearest_in_range(joint: Joint, value: float) -> float:
    return min(max(value, joint.lower), joint.upper)


def _unrounded(joint: Joint, value: float) -> float:
    """A state's value, or the limit that it passes only because one of the two was rounded."""
    limit = _nearest_in_range(joint, value)
    rounded = abs(value - limit) <= LIMIT_NOISE or (joint.kind != "prismatic" and round(limit, 2) == round(value, 2))
    return limit if rounded else value


def _link_pair(description: Description, pair: Sequence[str]) -> tuple[str, str]:
    if isinstance(pair, str) or not isinstance(pair, Sequence) or len(pair) != 2:
        raise ModelError(f"ignore_pairs must hold pairs of link names, not {pair!r}")
    for link in pair:
        if link not in list(description.links):
            raise ModelError(f"ignore_pairs names an {unknown('link', link, description.links)}")
    return pair[0], pair[1]
