"""The limits that a timing keeps to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cspace.space import Space, validator_of
from planners.errors import PlanningError
from robots.dynamics.rigid_bodies import Dynamics
from robots.model.limits import RATES, Limit, accelerations_under_torque, required_limits
from robots.model.robot import Robot
from robots.values import BoolArray, FloatArray


def require_finite_effort(dynamics: Dynamics | None, needs: int) -> None:
    """Of a profile that `needs` so many kinds of limit. By default, a linear one is held against gravity only."""
    if dynamics and not dynamics.is_default and needs < 2:
        raise PlanningError("the linear profile changes speed at once, which no torque can; choose another")


@dataclass(frozen=True, eq=False)
class Limits:
    joint_names: tuple[str, ...]
    # Rows of speed, acceleration and jerk. A limit that is not needed may be infinite.
    rates: FloatArray
    # None if efforts are not limited.
    dynamics: Dynamics | None = None

    @classmethod
    def given(cls, names: Sequence[str], limits: Sequence[Limit | None], moving: BoolArray, needs: int) -> Limits:
        """The first `needs` kinds of limit must be known for every joint that is `moving`."""
        rows = [
            required_limits(limit, names, moving & (order < needs), f"max_{rate}", PlanningError)
            for order, (rate, limit) in enumerate(zip(RATES, limits, strict=True))
        ]
        return cls(tuple(names), np.array(rows))

    @classmethod
    def of(cls, robot: Robot, moving: BoolArray, needs: int, dynamics: Dynamics | None = None) -> Limits:
        """With the `dynamics` of a `torque=`, a joint that has a limit on its effort needs none on its acceleration."""
        rates = np.array([robot.max_velocity, robot.max_acceleration, robot.max_jerk])
        require_finite_effort(dynamics, needs)
        if dynamics and not dynamics.is_default:
            rates[1] = accelerations_under_torque(rates[0], rates[1], robot.max_effort)
        if not np.isfinite(rates[:needs]).all():
            cls.given(robot.joint_names, list(rates), moving, needs)
        return cls(robot.joint_names, rates, dynamics)

    @classmethod
    def in_space(cls, space: Space, moving: BoolArray, needs: int) -> Limits:
        return cls.of(space.robot, moving, needs, validator_of(space).dynamics)

    def with_acceleration(self, acceleration: FloatArray) -> Limits:
        return Limits(self.joint_names, np.array([self.velocity, acceleration, self.jerk]), self.dynamics)

    @property
    def velocity(self) -> FloatArray:
        return self.rates[0]

    @property
    def acceleration(self) -> FloatArray:
        return self.rates[1]

    @property
    def jerk(self) -> FloatArray:
        return self.rates[2]
