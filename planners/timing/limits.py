"""The limits that a timing keeps to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from planners.errors import PlanningError
from robots.model.limits import RATES, Limit, required_limits
from robots.model.robot import Robot
from robots.values import BoolArray, FloatArray


@dataclass(frozen=True, eq=False)
class Limits:
    joint_names: tuple[str, ...]
    # Rows of speed, acceleration and jerk. A limit that is not needed may be infinite.
    rates: FloatArray

    @classmethod
    def given(cls, names: Sequence[str], limits: Sequence[Limit | None], moving: BoolArray, needs: int) -> Limits:
        """The first `needs` kinds of limit must be known for every joint that is `moving`."""
        rows = [
            required_limits(limit, names, moving & (order < needs), f"max_{rate}", PlanningError)
            for order, (rate, limit) in enumerate(zip(RATES, limits, strict=True))
        ]
        return cls(tuple(names), np.array(rows))

    @classmethod
    def of(cls, robot: Robot, moving: BoolArray, needs: int) -> Limits:
        rates = np.array([robot.max_velocity, robot.max_acceleration, robot.max_jerk])
        if np.isfinite(rates[:needs]).all():
            return cls(robot.joint_names, rates)
        return cls.given(robot.joint_names, list(rates), moving, needs)

    @property
    def velocity(self) -> FloatArray:
        return self.rates[0]

    @property
    def acceleration(self) -> FloatArray:
        return self.rates[1]

    @property
    def jerk(self) -> FloatArray:
        return self.rates[2]
