"""A robot's gripper: its joints and links, and how far open it is."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from robots.errors import ModelError, unknown
from robots.model.description import Description
from robots.values import positive, vector

# Names, or by name the values at which each is shut and wide open.
GripperJoints = str | Sequence[str] | Mapping[str, Sequence[float]]

_GRIPPER_WORDS = re.compile("gripper|finger|jaw|knuckle", re.IGNORECASE)
# A joint such as "gripper_roll" places the gripper and does not open it.
_WRIST_WORDS = re.compile("roll|pitch|yaw|wrist|rotat", re.IGNORECASE)


@dataclass(frozen=True)
class Gripper:
    """`joints` open and close it, and `fingers` are the links that they move.

    `links` are the fingers and the palms that carry them: the links that may touch a held object.
    """

    joints: tuple[str, ...]
    fingers: tuple[str, ...]
    links: tuple[str, ...]
    # Each joint's value at 0 percent and at 100.
    shut: tuple[float, ...]
    wide: tuple[float, ...]
    # Two points of (percent, width in mm), if it has been measured.
    calibration: tuple[tuple[float, float], ...] = ()

    def calibrated(self, first: tuple[float, float], second: tuple[float, float]) -> Gripper:
        """With two measurements of (percent, width in mm). If more percent is narrower, the ends change places."""
        (p0, w0), (p1, w1) = (vector(point, 2, "a calibration point").tolist() for point in (first, second))
        if p0 == p1 or w0 == w1:
            raise ModelError("the two calibration points must differ, both in percent and in width")
        if (p1 - p0) * (w1 - w0) > 0:
            return replace(self, calibration=((p0, w0), (p1, w1)))
        return replace(self, shut=self.wide, wide=self.shut, calibration=((100 - p0, w0), (100 - p1, w1)))

    def values(self, *, percent: float | None = None, width_mm: float | None = None) -> dict[str, float]:
        """The joints' values for an opening. The result serves as a goal."""
        if (percent is None) == (width_mm is None):
            raise ModelError("give the opening as either percent or width_mm")
        if percent is None:
            (p0, w0), (p1, w1) = self._points()
            percent = p0 + (positive(width_mm, "width_mm", or_zero=True) - w0) * (p1 - p0) / (w1 - w0)
        if not -1e-9 <= percent <= 100 + 1e-9 or not all(map(math.isfinite, self.shut + self.wide)):
            raise ModelError(f"the opening must be from 0 to 100 percent of a finite travel, but is {percent:.4g}")
        fraction = min(max(percent / 100, 0.0), 1.0)
        return {
            name: shut * (1 - fraction) + wide * fraction
            for name, shut, wide in zip(self.joints, self.shut, self.wide, strict=True)
        }

    def percent(self, value: float) -> float:
        """The opening when the first joint is at `value`."""
        return 100 * (value - self.shut[0]) / (self.wide[0] - self.shut[0])

    def width_mm(self, percent: float) -> float:
        (p0, w0), (p1, w1) = self._points()
        return w0 + (percent - p0) * (w1 - w0) / (p1 - p0)

    def _points(self) -> tuple[tuple[float, float], ...]:
        if not self.calibration:
            raise ModelError("widths need two measurements: gripper.calibrated((percent, mm), (percent, mm))")
        return self.calibration


def find_gripper(description: Description, joints: GripperJoints | None) -> Gripper | None:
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


def palm_links(description: Description, link: str) -> list[str]:
    """`link`, or the nearest link above it with geometry, and what is fixed on that."""
    while not description.links[link] and link != description.root and description.parent_joints[link].kind == "fixed":
        link = description.parent_joints[link].parent
    palm = [link]
    for joint in description.joints.values():
        if joint.kind == "fixed" and joint.parent in palm:
            palm.append(joint.child)
    return palm
