"""A constraint on where an axis of the tool points."""

import math
from dataclasses import dataclass

import numpy as np

from robots.errors import Cause
from robots.model.configuration import Configuration
from robots.model.robot import Robot
from robots.values import FloatArray

# The kernel refuses an axis that is this close to the cone's edge, in radians, or closer.
_EDGE = 1.5e-4


@dataclass(frozen=True)
class Cone:
    """The unit `axis` of `link` stays within `angle` of the unit `direction` in the world."""

    link: str
    axis: tuple[float, ...]
    direction: tuple[float, ...]
    angle: float

    def tilts(self, robot: Robot, q: Configuration) -> FloatArray:
        pointing = robot.fk(q, self.link).rotation @ self.axis
        return np.arctan2(np.linalg.norm(np.cross(pointing, self.direction), axis=-1), pointing @ self.direction)

    def fault(self, robot: Robot, q: FloatArray) -> Cause | None:
        return None if self.tilts(robot, q) < self.angle - _EDGE else self.describe(robot, q)

    def describe(self, robot: Robot, q: FloatArray) -> Cause:
        tilt, allowed = float(self.tilts(robot, q)), math.degrees(self.angle)
        message = f"{self.link!r} tilts by {math.degrees(tilt):.2f} deg, and its cone allows {allowed:.2f}"
        return Cause("cone", message, link=self.link, value=tilt, limit=self.angle)
