"""The names in a ROS joint state or trajectory that are not among a robot's `joint_names`."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from robots.model.description import Description
from robots.spelling import intended

# How far, in radians or metres, a measured joint may be from where the model has it.
_NOISE = 1e-3
# What tells one of a series from the next, as in joint7 or l_elbow.
_INDEX = re.compile(r"[0-9]+|(?<![a-z])[a-z](?![a-z])")


class Dependent(NamedTuple):
    """A joint whose value the model sets, to `multiplier * leader + offset`. One that stands still has no leader."""

    leader: str | None
    multiplier: float
    offset: float
    # Whether whole turns make no difference.
    wraps: bool
    # Completes "joint NAME, which ...", and says what to do if the joint is elsewhere.
    reason: str
    cure: str

    def agrees(self, difference: float) -> bool:
        """Whether noise explains this difference from the model's value."""
        error = math.remainder(difference, math.tau) if self.wraps and math.isfinite(difference) else difference
        return abs(error) <= _NOISE * max(1.0, abs(self.multiplier))


def dependent(description: Description, fixed: Mapping[str, float], name: str) -> Dependent:
    """For a joint of the description that is not among the robot's `joint_names`."""
    joint = description.joints[name]
    drive, wraps = description.leader(joint), joint.kind == "continuous"
    if joint.kind == "fixed":
        return Dependent(None, 0.0, 0.0, False, "is a fixed joint", "load a description in which it moves")
    if drive.leader in fixed:
        how = f"mimics the held joint {drive.leader!r}" if joint.mimic else "is held fixed"
        cure = f"give robots.load the value of {drive.leader!r} in fixed=, or add it to joints= to move it"
        return Dependent(None, 0.0, drive.multiplier * fixed[drive.leader] + drive.offset, wraps, how, cure)
    moves = bool(drive.multiplier) and description.joints[drive.leader].independent
    cure = "leave it out if the model is right, or correct its <mimic>"
    return Dependent(
        drive.leader if moves else None, drive.multiplier, drive.offset, wraps, f"mimics {drive.leader!r}", cure
    )


def first_misspelt(strangers: Collection[object], joint_names: tuple[str, ...], in_goal: bool) -> object | None:
    """Of names that the description lacks, one that was probably meant for a joint of the robot.

    The others are taken for joints of something else, such as wheels or a second arm. A name that only continues a
    series, as joint7 does, is doubted where it is the only such one in a goal.
    """
    series = {_INDEX.sub("#", name.lower()) for name in joint_names}
    folded, in_series = {name.lower() for name in joint_names}, []
    for name in strangers:
        if not isinstance(name, str) or name.lower() in folded:
            return name
        if _INDEX.sub("#", name.lower()) in series:
            in_series.append(name)
        elif intended(name, joint_names) or any(_is_short_for(name.lower(), own) for own in folded):
            return name
    return in_series[0] if in_goal and len(in_series) == 1 else None


def _is_short_for(name: str, joint: str) -> bool:
    return joint.startswith(f"{name}_") or joint.endswith((f"_{name}", f"/{name}"))


def links_moved(description: Description, joints: Collection[str]) -> set[str]:
    moved: set[str] = set()
    for joint in description.joints.values():
        if joint.parent in moved or description.leader(joint).leader in joints:
            moved.add(joint.child)
    return moved
