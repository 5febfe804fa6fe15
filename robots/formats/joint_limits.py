"""MoveIt's joint_limits.yaml, by itself or among a ROS 2 node's parameters."""

import dataclasses
import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from robots.errors import ModelWarning, listed, unknown
from robots.formats.urdf.joints import joints_named
from robots.formats.yaml_files import Entry, read_yaml
from robots.model.description import Description, Joint
from robots.model.joint_states import first_misspelt

_RATES = ("velocity", "acceleration", "jerk")
# In radians a second.
_MAX_CREDIBLE_SPEED = 25.0
# Keys of MoveIt and ros2_control that say nothing about how far or how fast a joint may go.
_UNUSED = (
    "has_position_limits",
    "min_velocity",
    "angle_wraparound",
    "has_soft_limits",
    "k_position",
    "k_velocity",
)
_KEYS = (
    "min_position",
    "max_position",
    "soft_lower_limit",
    "soft_upper_limit",
    *(key for rate in (*_RATES, "deceleration", "effort") for key in (f"has_{rate}_limits", f"max_{rate}")),
    *_UNUSED,
)


def apply_joint_limits(description: Description, path: Path) -> Description:
    """The description with the file's limits in place of its own. As in MoveIt, soft limits narrow the ranges.

    The file's default scaling factors are a setting of MoveIt's planner and not limits, so they are not applied.
    """
    entries = _table(read_yaml(path)).mapping()
    joints = {name: _softened(joint) for name, joint in description.joints.items()}
    strangers = [name for name in entries if not joints_named(name, joints)]
    if strangers and len(strangers) == len(entries):
        raise entries[strangers[0]].error(unknown("joint", strangers[0], joints))
    unlimited = tuple(name for name, joint in joints.items() if joint.independent and name not in entries)
    if unlimited and (misspelt := first_misspelt(strangers, unlimited, in_goal=False)):
        raise entries[str(misspelt)].error(
            f"these limits would be lost, as they are for an {unknown('joint', misspelt, unlimited)}"
        )
    if strangers:
        message = f"{path} gives limits for joints that the robot lacks, which are skipped: {listed(strangers)}"
        warnings.warn(message, ModelWarning, stacklevel=3)
    for name, entry in entries.items():
        for part in joints_named(name, joints):
            # A range for the whole of a planar joint is that of its two slides.
            joints[part] = _limited(joints[part], entry, ranged=part == name or joints[part].kind == "prismatic")
    if fast := [name for name, joint in joints.items() if _is_in_degrees(joint, description.joints[name])]:
        raise entries[next(name for name in entries if fast[0] in joints_named(name, joints))].error(
            f"the speed limits of joints {listed(fast)} seem to be in degrees; write them as in 180deg, or if they "
            "really are radians, pass them as max_velocity="
        )
    return dataclasses.replace(description, joints=joints)


def _table(top: Entry) -> Entry:
    fields = top.mapping()
    tables = [fields["joint_limits"]] if "joint_limits" in fields else list(_nested_tables(top))
    if len({id(table.node) for table in tables}) > 1:
        raise tables[1].error("this is a second 'joint_limits'; keep only the one for this robot")
    return tables[0] if tables else top.mapping(needed=["joint_limits"])["joint_limits"]


def _nested_tables(entry: Entry) -> Iterator[Entry]:
    """Parameters lie under a node's name, `ros__parameters` and a prefix, whose parts may be joined by dots."""
    for key, value in entry.mapping().items() if entry.is_mapping else ():
        if key.rpartition(".")[2] == "joint_limits" and value.is_mapping and "ros__parameters" not in value.mapping():
            yield value
        else:
            yield from _nested_tables(value)


def _is_in_degrees(joint: Joint, stated: Joint) -> bool:
    """Whether the file's speed is beyond belief, and not just a copy of a placeholder in the description."""
    return joint.kind != "prismatic" and max(_MAX_CREDIBLE_SPEED, 5 * stated.velocity) < joint.velocity < math.inf


def _softened(joint: Joint) -> Joint:
    if not joint.soft_range or math.isinf(joint.lower):
        return joint
    lower, upper = max(joint.lower, joint.soft_range[0]), min(joint.upper, joint.soft_range[1])
    return dataclasses.replace(joint, lower=lower, upper=upper) if lower < upper else joint


def _limited(joint: Joint, entry: Entry, ranged: bool) -> Joint:
    # A dump of a node's parameters has NaN for each that was never set.
    fields = {key: value for key, value in entry.mapping(_KEYS).items() if str(value.node.value).lower() != ".nan"}
    unit = "m" if joint.kind == "prismatic" else "rad"
    changes: dict[str, Any] = {}
    for rate in (*_RATES, "deceleration"):
        flag, maximum = fields.get(f"has_{rate}_limits"), fields.get(f"max_{rate}")
        if flag is None:
            if maximum is not None:
                raise maximum.error(f"joint {joint.name!r} has max_{rate} but no has_{rate}_limits; say true or false")
        elif not flag.flag():
            changes[rate] = math.inf
        elif maximum is not None:
            changes[rate] = abs(maximum.number(unit)) if rate == "deceleration" else maximum.number(unit)
            if changes[rate] <= 0:
                raise maximum.error(f"max_{rate} of joint {joint.name!r} must be above zero")
    braking = changes.pop("deceleration", math.inf)
    changes["acceleration"] = min(changes.get("acceleration", joint.acceleration), braking)
    if "has_effort_limits" in fields and not fields["has_effort_limits"].flag():
        changes["effort"] = math.inf
    elif "max_effort" in fields and (effort := fields["max_effort"].number()) > 0:
        changes |= {"effort": effort, "is_effort_given": True}
    if not ranged:
        return dataclasses.replace(joint, **changes)
    lower = fields["min_position"].number(unit) if "min_position" in fields else joint.lower
    upper = fields["max_position"].number(unit) if "max_position" in fields else joint.upper
    if "has_soft_limits" in fields and fields["has_soft_limits"].flag():
        lower = max(lower, fields["soft_lower_limit"].number(unit)) if "soft_lower_limit" in fields else lower
        upper = min(upper, fields["soft_upper_limit"].number(unit)) if "soft_upper_limit" in fields else upper
    if lower > upper or math.isinf(lower) != math.isinf(upper):
        raise entry.error(f"joint {joint.name!r} needs min_position <= max_position, but has {lower} and {upper}")
    return dataclasses.replace(joint, lower=lower, upper=upper, **changes)
