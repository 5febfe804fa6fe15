"""MoveIt's joint_limits.yaml."""

import dataclasses
import math
import warnings
from pathlib import Path
from typing import Any

from robots.errors import ModelWarning, listed, unknown
from robots.formats.yaml_files import Entry, read_yaml
from robots.model.description import Description, Joint

_RATES = ("velocity", "acceleration", "jerk")
# Keys of MoveIt and ros2_control that say nothing about how far or how fast a joint may go.
_UNUSED = (
    "has_position_limits",
    "has_effort_limits",
    "max_effort",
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
    *(key for rate in (*_RATES, "deceleration") for key in (f"has_{rate}_limits", f"max_{rate}")),
    *_UNUSED,
)


def apply_joint_limits(description: Description, path: Path) -> Description:
    """The description with the file's limits in place of its own. As in MoveIt, soft limits narrow the ranges.

    The file's default scaling factors are a setting of MoveIt's planner and not limits, so they are not applied.
    """
    table = read_yaml(path).mapping(needed=["joint_limits"])["joint_limits"]
    entries = table.mapping()
    joints = {name: _softened(joint) for name, joint in description.joints.items()}
    strangers = [name for name in entries if name not in joints]
    if strangers and len(strangers) == len(entries):
        raise entries[strangers[0]].error(unknown("joint", strangers[0], joints))
    if strangers:
        message = f"{path} gives limits for joints that the robot lacks, which are skipped: {listed(strangers)}"
        warnings.warn(message, ModelWarning, stacklevel=3)
    for name, entry in entries.items():
        if name in joints:
            joints[name] = _limited(joints[name], entry)
    return dataclasses.replace(description, joints=joints)


def _softened(joint: Joint) -> Joint:
    if not joint.soft_range or math.isinf(joint.lower):
        return joint
    lower, upper = max(joint.lower, joint.soft_range[0]), min(joint.upper, joint.soft_range[1])
    return dataclasses.replace(joint, lower=lower, upper=upper) if lower < upper else joint


def _limited(joint: Joint, entry: Entry) -> Joint:
    fields = entry.mapping(_KEYS)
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
    lower = fields["min_position"].number(unit) if "min_position" in fields else joint.lower
    upper = fields["max_position"].number(unit) if "max_position" in fields else joint.upper
    if "has_soft_limits" in fields and fields["has_soft_limits"].flag():
        lower = max(lower, fields["soft_lower_limit"].number(unit)) if "soft_lower_limit" in fields else lower
        upper = min(upper, fields["soft_upper_limit"].number(unit)) if "soft_upper_limit" in fields else upper
    if lower > upper or math.isinf(lower) != math.isinf(upper):
        raise entry.error(f"joint {joint.name!r} needs min_position <= max_position, but has {lower} and {upper}")
    return dataclasses.replace(joint, lower=lower, upper=upper, **changes)
