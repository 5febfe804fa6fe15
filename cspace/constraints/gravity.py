"""A constraint on the efforts that hold a pose."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from cspace.collision.checker import Checker
from cspace.held import Held
from cspace.loads import holding_fault
from robots.dynamics.holding import HOLDING_RESERVE
from robots.dynamics.rigid_bodies import Dynamics
from robots.errors import Cause
from robots.geometry.shapes import Shape
from robots.model.robot import Robot
from robots.values import FloatArray


@dataclass(frozen=True, eq=False)
class Gravity:
    """A `Constraint`: the joints can hold the pose. Its gap is the least fraction of a limit that is left.

    It follows from the masses and from `torque=`, and steers searches. A proof bounds the whole efforts in its place.
    """

    dynamics: Dynamics
    held: Mapping[str, Held]
    record = None
    links = ()
    width = np.inf
    # A sweep stops a little short of the reserve.
    reserve = 1.1 * HOLDING_RESERVE
    when_dropped = "with torque=False, through poses that the joints cannot hold"
    at_edge = Cause("effort", "the joints can only just hold the pose")

    def in_space(self, robot: Robot, scene: Mapping[str, Shape], held: Mapping[str, Held]) -> Self:
        return self

    def gaps(self, robot: Robot, q: FloatArray) -> FloatArray:
        return 1 - (np.abs(self.dynamics.efforts(q)) / self.dynamics.limits).max(axis=-1)

    def describe(self, robot: Robot, q: FloatArray) -> Cause:
        return holding_fault(robot, self.held, self.dynamics, q) or self.at_edge

    def added_to(self, checker: Checker) -> Checker:
        return checker.with_weights(self.dynamics.bodies, self.dynamics.limits * (1 - HOLDING_RESERVE))
