"""A constraint on where an axis of the tool points."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from cspace.collision.checker import Checker
from cspace.collision.regions import Region
from cspace.held import Held
from robots.digests import Record
from robots.errors import Cause
from robots.geometry.shapes import Shape
from robots.model.kinematics import Anchor
from robots.model.robot import Robot
from robots.values import FloatArray


@dataclass(frozen=True)
class Cone:
    """A `Constraint`: the unit `axis` of `link` stays within `angle` of the unit `direction` in the world.

    Its gap is in radians.
    """

    link: str
    axis: tuple[float, ...]
    direction: tuple[float, ...]
    angle: float
    reserve = 1.5e-4
    # The usual search projects onto a cone by itself.
    width = math.inf

    @property
    def record(self) -> Record:
        return Record("Cone", {"link": self.link, "axis": self.axis, "direction": self.direction, "angle": self.angle})

    @property
    def links(self) -> tuple[str, ...]:
        return (self.link,)

    @property
    def when_dropped(self) -> str:
        return f"without the {self.angle:g} rad cone on {self.link!r}"

    @property
    def at_edge(self) -> Cause:
        return Cause("cone", f"{self.link!r} is at the edge of its cone", link=self.link)

    def tilts(self, robot: Robot, q: FloatArray) -> FloatArray:
        pointing = robot.fk(q, self.link).rotation @ self.axis
        return np.arctan2(np.linalg.norm(np.cross(pointing, self.direction), axis=-1), pointing @ self.direction)

    def in_space(self, robot: Robot, scene: Mapping[str, Shape], held: Mapping[str, Held]) -> Self:
        return self

    def gaps(self, robot: Robot, q: FloatArray) -> FloatArray:
        return self.angle - self.tilts(robot, q)

    def describe(self, robot: Robot, q: FloatArray) -> Cause:
        tilt, allowed = float(self.tilts(robot, q)), math.degrees(self.angle)
        message = f"{self.link!r} tilts by {math.degrees(tilt):.2f} deg, and its cone allows {allowed:.2f}"
        return Cause("cone", message, link=self.link, value=tilt, limit=self.angle)

    def added_to(self, checker: Checker) -> Checker:
        tip, chord = np.array([(*self.axis, 0.0)]), 2 * math.sin(self.angle / 2)
        centre, inset = np.array(self.direction), chord * min(0.1, 1 - chord / 2)
        region = Region(Anchor(self.link), Anchor(), tip, False, np.eye(3), chord, centre=centre, inset=inset)
        return checker.with_regions([region])
