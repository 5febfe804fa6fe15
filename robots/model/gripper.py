"""A robot's gripper: its joints and links, and how far open it is."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from robots.arguments import explains_arguments
from robots.errors import ModelError
from robots.model.description import Description
from robots.values import positive, vector


@explains_arguments
@dataclass(frozen=True)
class Gripper:
    """`joints` open and close it, and `fingers` are the links that they move.

    `links` are the fingers and the palms that carry them: the links that may touch a held object.

    Examples:
        >>> arm.gripper.values(percent=50)
        {'panda_finger_joint1': 0.02}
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


def joints_in(description: Description, hands: Iterable[Gripper]) -> set[str]:
    """The joints that open them, and any other that moves only parts of them, such as a motor's horn."""
    joints = (description.parent_joints[link] for hand in hands for link in hand.fingers)
    return {joint.name for joint in joints if joint.independent}


def palm_links(description: Description, link: str) -> list[str]:
    """`link`, or the nearest link above it with geometry, and what is fixed on that."""
    while not description.links[link] and link != description.root and description.parent_joints[link].kind == "fixed":
        link = description.parent_joints[link].parent
    palm = [link]
    for joint in description.joints.values():
        if joint.kind == "fixed" and joint.parent in palm:
            palm.append(joint.child)
    return palm
