"""The conditions that constraints are made of, and the `Constraint` that keeps a list of them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cspace.collision.checker import Checker
from cspace.collision.regions import Region
from cspace.constraints.constraint import Constraint
from cspace.errors import SpaceError
from cspace.held import Held
from robots.digests import Record
from robots.errors import Cause
from robots.geometry.shapes import Shape
from robots.model.kinematics import Anchor
from robots.model.robot import Robot
from robots.values import FloatArray, Frozen

X, Y, Z = AXES = np.eye(3)
ORIGIN = np.zeros((1, 4))
# A region that reaches no further from its middle, in metres or radians, is searched along that middle alone.
_THIN_LENGTH, _THIN_ANGLE = 0.005, 0.03
# An angle is as hard to keep to as this many metres for each radian.
_LEVER = 0.3


class Condition(NamedTuple):
    region: Region
    # The subject, and what it does if its gap is negative: "'hand'", "is outside its region along z".
    subject: str
    fault: str
    # The metres from the region's middle to its edge, or what an `angle` counts for.
    width: float
    angle: float | None = None

    def excess(self, robot: Robot, q: FloatArray) -> float:
        """In metres, or in radians if it has an `angle`."""
        region = self.region
        if self.angle is None:
            return -float(region.gaps(robot, q))
        y = region.offsets(robot, q)[0]
        if region.radius:
            return 2 * math.asin(min(float(np.linalg.norm(y)) / 2, 1.0)) - self.angle
        off_axis = float(np.linalg.norm(region.across @ y)) / math.cos(self.angle)
        return math.atan2(off_axis, y @ region.along / math.sin(self.angle)) - self.angle


def within_distance(
    link: Anchor, frame: Anchor, across: FloatArray, centre: FloatArray, reach: float, words: tuple[str, str]
) -> Condition:
    """The link's origin is within `reach` of `centre`, counting only the unit directions `across`."""
    inset = None if reach <= _THIN_LENGTH else min(reach / 2, _THIN_LENGTH)
    return Condition(Region(link, frame, ORIGIN, True, across, reach, centre=centre, inset=inset), *words, reach)


def within_angle(
    link: Anchor,
    frame: Anchor,
    axis: FloatArray | None,
    direction: FloatArray,
    angle: float,
    words: tuple[str, str],
    across: FloatArray | None = None,
) -> Condition:
    """The link's `axis`, or else its origin, is within an angle of a unit direction; counting only `across`, if given.

    Only an axis that counts all directions may have an angle of over a quarter turn.
    """
    ball = ORIGIN if axis is None else np.array([(*axis, 0.0)])
    inset = None if angle <= _THIN_ANGLE else min(angle / 2, _THIN_ANGLE) * (_LEVER / 2 if axis is None else 1.0)
    if angle >= math.pi / 2:
        chord = 2 * math.sin(angle / 2)
        region = Region(link, frame, ball, False, AXES, chord, centre=direction, inset=(2 - chord) * _THIN_ANGLE)
    else:
        across = np.linalg.svd(direction[None])[2][1:] if across is None else across
        sides, along = math.cos(angle) * across, math.sin(angle) * direction
        region = Region(link, frame, ball, axis is None, sides, along=along, inset=inset)
    return Condition(region, *words, angle * _LEVER, angle)


class Specification(Frozen):
    """A constraint as a user states it. Its names mean something only in a space."""

    @property
    def _record(self) -> Record:
        raise NotImplementedError

    def _conditions(self, robot: Robot, scene: Mapping[str, Shape], held: Mapping[str, Held]) -> list[Condition]:
        raise NotImplementedError


def in_space(
    given: Specification | Constraint, robot: Robot, scene: Mapping[str, Shape], held: Mapping[str, Held]
) -> Constraint:
    """With its names looked up in that space."""
    if isinstance(given, Specification):
        return Conditions(given, tuple(given._conditions(robot, scene, held)))
    return given.in_space(robot, scene, held)


@dataclass(frozen=True, eq=False)
class Conditions:
    """A `Constraint`: those of one specification. Its gap is the least of theirs, in metres or about radians."""

    specification: Specification
    conditions: tuple[Condition, ...]
    # A planner's own spaces may lack an object that it names. It then stays as it was, and this says what is missing.
    lost: str | None = None
    reserve = 2e-4

    @property
    def record(self) -> Record:
        if not self.lost:
            return self.specification._record
        anchors = [anchor for one in self.conditions for anchor in (one.region.link, one.region.frame)]
        places = [(anchor.link, anchor.offset.matrix.tolist()) for anchor in anchors]
        return Record("Lost", {"constraint": self.specification._record, "places": places})

    @property
    def links(self) -> tuple[str, ...]:
        anchors = (anchor for one in self.conditions for anchor in (one.region.link, one.region.frame))
        return tuple({anchor.link: None for anchor in anchors if anchor.link})

    @property
    def width(self) -> float:
        return min(condition.width for condition in self.conditions)

    @property
    def when_dropped(self) -> str:
        return f"without {self.specification!r}"

    @property
    def at_edge(self) -> Cause:
        return Cause("constraint", f"the robot is at the edge of {self.specification!r}")

    def in_space(self, robot: Robot, scene: Mapping[str, Shape], held: Mapping[str, Held]) -> Constraint:
        try:
            return in_space(self.specification, robot, scene, held)
        except SpaceError as error:
            return replace(self, lost=str(error))

    def gaps(self, robot: Robot, q: FloatArray) -> FloatArray:
        return np.asarray(np.min([condition.region.gaps(robot, q) for condition in self.conditions], axis=0))

    def describe(self, robot: Robot, q: FloatArray) -> Cause:
        worst = min(self.conditions, key=lambda one: float(one.region.gaps(robot, q)) * (one.region.is_place or _LEVER))
        excess = worst.excess(robot, q)
        amount = f"{abs(excess) * 1000:.2f} mm" if worst.angle is None else f"{math.degrees(abs(excess)):.2f} deg"
        message = f"{worst.subject} {worst.fault}, by {amount} more than is allowed"
        if excess <= 0:
            message = f"{worst.subject} reaches the edge of {self.specification!r}"
        return Cause("constraint", message, link=worst.region.link.link, value=excess, limit=0.0)

    def added_to(self, checker: Checker) -> Checker:
        return checker.with_regions([condition.region for condition in self.conditions])
