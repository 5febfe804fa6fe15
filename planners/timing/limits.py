"""The limits that a timing keeps to."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cspace.held import Held
from cspace.space import Space, validator_of
from cspace.validation.limits import plainly_within_rates
from planners.errors import PlanningError
from planners.timing.constraints import JointEffort, TimingConstraint
from planners.timing.pace import Pace
from planners.timing.profiles import PROFILES
from planners.timing.tool_caps import tool_caps
from robots.dynamics.rigid_bodies import Dynamics
from robots.model.limits import RATES, Limit, accelerations_under_torque, required_limits
from robots.model.robot import Robot, joint_space_of
from robots.trajectory import polynomials
from robots.trajectory.editing import rescaled
from robots.trajectory.efforts import can_bound_efforts
from robots.trajectory.trajectory import Trajectory
from robots.values import BoolArray, FloatArray

# Each gives the constraints that it puts on a robot, what that holds, and a pace. Every call keeps them all.
_CAPS = (tool_caps,)
# In seconds. An acceleration that rose faster would do so within the rounding of a curve's times.
_MIN_RISE = 1e-4
# The joints share their efforts, so a curve is shaped for this fraction of what each could do alone.
_SHARE = 0.7


def caps_for(robot: Robot, held: Mapping[str, Held], pace: Pace) -> tuple[TimingConstraint, ...]:
    """All constraints but the joints' own."""
    return tuple(cap for caps in _CAPS for cap in caps(robot, held, pace))


@functools.lru_cache(32)
def _at_speed(full: bytes, speed: float, keeps_jerk: bool) -> FloatArray:
    velocity, acceleration, jerk = np.frombuffer(full).reshape(3, -1)
    jerk = np.minimum(jerk, acceleration / _MIN_RISE) if keeps_jerk else np.full_like(jerk, np.inf)
    return np.array([speed * velocity, speed**2 * acceleration, speed**3 * jerk])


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
    caps: tuple[TimingConstraint, ...] = ()
    # The fraction of full speed that the rates are for, and that the efforts are to be for.
    speed: float = 1.0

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
    def in_space(cls, space: Space, moving: BoolArray, pace: Pace) -> Limits:
        validator = validator_of(space)
        limits = cls.for_pace(space.robot, validator.held, validator.dynamics, moving, pace)
        # A load that two hands share may also lighten a joint's work, and one of them may bear none of it.
        unshared = validator.efforts.unshared if PROFILES[pace.profile].needs > 1 else None
        return limits.with_cap(JointEffort(unshared, pace.speed)) if unshared else limits

    @classmethod
    def for_pace(
        cls, robot: Robot, held: Mapping[str, Held], dynamics: Dynamics | None, moving: BoolArray, pace: Pace
    ) -> Limits:
        """If any joint has a limit on jerk and the profile keeps those, every joint's acceleration is ramped."""
        profile, joints = PROFILES[pace.profile], joint_space_of(robot)
        keeps_jerk = profile.keeps == 3 and joints.has_jerk_limits
        needs = 2 if keeps_jerk else profile.needs
        # The usual robot has all the limits, so there is nothing to check or to fill in.
        full = joints.limits[2:] if joints.rates and needs == 2 else cls.of(robot, moving, needs, dynamics).rates
        rates = _at_speed(full.tobytes(), pace.speed, keeps_jerk)
        return cls(robot.joint_names, rates, dynamics, caps_for(robot, held, pace), pace.speed)

    def with_acceleration(self, acceleration: FloatArray) -> Limits:
        rates = np.array([self.velocity, acceleration, self.jerk])
        return Limits(self.joint_names, rates, self.dynamics, self.caps, self.speed)

    def with_cap(self, cap: TimingConstraint | None) -> Limits:
        return replace(self, caps=(*self.caps, cap)) if cap else self

    def for_shaping(self, poses: FloatArray) -> Limits:
        """With the accelerations that a `torque=` allows at about these poses, so that blends get enough room.

        It is these same limits if that lowers none.
        """
        if not (dynamics := self.dynamics) or dynamics.is_default:
            return self
        # Each joint accelerates by itself, and then none does.
        efforts = dynamics.efforts(poses[:, None], 0.0, np.eye(poses.shape[1] + 1, poses.shape[1]))
        spare = np.maximum(dynamics.limits - np.abs(efforts[:, -1:]), 1e-3 * dynamics.limits)
        # For each pose, and each joint that accelerates, the joint that suffers most.
        demands = (np.abs(efforts[:, :-1] - efforts[:, -1:]) / spare).max(axis=2).sum(axis=0) / len(poses)
        allowed = _SHARE / np.maximum(demands, 1e-12)
        return (
            self
            if (self.acceleration <= allowed).all()
            else self.with_acceleration(np.minimum(self.acceleration, allowed))
        )

    def without_efforts(self) -> Limits:
        return Limits(self.joint_names, self.rates, None, self.caps, self.speed)

    def excess(self, curve: Trajectory) -> float:
        """The factor by which a motion's duration must grow to meet them all; at most 1 if it does."""
        if not curve.duration:
            return 1.0
        constraints = self.constraints if can_bound_efforts(curve) else self.caps
        factors = [constraint.excess(curve) for constraint in constraints]
        if not plainly_within_rates(curve, self.rates):
            spans = np.diff(curve.times)
            for order, limits in enumerate(self.rates[: len(curve.limited)] * (1 + 1e-10), 1):
                if not polynomials.stays_within(curve.coefficients, spans, order, limits):
                    peaks = polynomials.peaks(curve.coefficients, spans, order)
                    factors.append(float((peaks / limits).max()) ** (1 / order))
        return max(factors, default=1.0)

    def slowed(self, curve: Trajectory) -> Trajectory:
        """Evenly, by as much as they need."""
        return rescaled(curve, 1 / excess) if (excess := self.excess(curve)) > 1 else curve

    @property
    def constraints(self) -> tuple[TimingConstraint, ...]:
        """All but the rates."""
        return (JointEffort(self.dynamics, self.speed), *self.caps) if self.dynamics else self.caps

    @property
    def keeps_jerk(self) -> bool:
        return min(self.jerk.tolist(), default=np.inf) < np.inf

    @property
    def has_torque(self) -> bool:
        """Whether a `torque=` was given. A curve is then shaped with room to spare, so it is always timed again."""
        return self.dynamics is not None and not self.dynamics.is_default

    @property
    def velocity(self) -> FloatArray:
        return self.rates[0]

    @property
    def acceleration(self) -> FloatArray:
        return self.rates[1]

    @property
    def jerk(self) -> FloatArray:
        return self.rates[2]
