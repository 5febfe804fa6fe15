"""Letting the leader feel what resists the follower.

A stiff follower that reports a force late would make any leader bounce. So a joint that meets resistance is softened
until it acts as a gentle spring towards the leader, and the leader gets that spring's force, which damping can tame.

To soften a joint, it is aimed only a fraction of the way from where it is to its target. Its effort is in proportion to
that fraction, so adapting the fraction by ratios needs no knowledge of the servo's or the contact's stiffness.
"""

import math

import numpy as np

from planners.errors import PlanningError
from robots.drivers.driver import Driver, State
from robots.errors import DriverError, listed
from robots.model.limits import Limit, limits_by_joint
from robots.model.robot import dynamics_of, inertia_fault_of, joint_space_of
from robots.values import BoolArray, FloatArray, positive

# The default bound, as a fraction of each of the leader's effort limits.
_BOUND = 0.2
# The spring reaches the bound at this many radians, and its damping is that of so many seconds of motion.
_SPAN, _DAMPING_SECONDS = 0.2, 0.1
# Fractions of the follower's effort limits below which a load is taken for error: from a wrench, and from efforts.
_WRENCH_NOISE, _EFFORT_NOISE = 0.005, 0.1
# How fast the fraction adapts, and recovers once the resistance is gone, in e-folds a second; and its least value.
_ADAPTING, _RECOVERING, _MIN_FRACTION = 4.0, 8.0, 1e-3
# What is felt fades in and out over this many seconds.
_FADE_SECONDS = 0.1
# Nothing is felt from a state that is older than this.
STALE_SECONDS = 0.05


class Reflection:
    """`gain` is the leader's effort for a unit of the follower's, and `limit` bounds the leader's."""

    def __init__(self, leader: Driver, follower: Driver, gain: float, limit: Limit | None) -> None:
        self._gain = positive(gain, "reflect", PlanningError)
        if not leader.takes_efforts:
            raise DriverError(f"reflect needs a leader that takes efforts, which this {type(leader).__name__} does not")
        names, most = leader.robot.joint_names, leader.robot.max_effort
        given = {} if limit is None else limits_by_joint(limit, names, "max_reflected", PlanningError)
        self.bound = np.minimum([given.get(name, _BOUND * own) for name, own in zip(names, most, strict=True)], most)
        if unbounded := [name for name, bound in zip(names, self.bound, strict=True) if math.isinf(bound)]:
            raise PlanningError(f"the leader's {listed(unbounded)} have no limit on effort; give max_reflected=")
        self._springs = self.bound * joint_space_of(leader.robot).weights / _SPAN
        robot = self._robot = follower.robot
        self._tick = 1 / follower.rate
        self._limits = np.where(np.isfinite(robot.max_effort), robot.max_effort, 0.0)
        self._dynamics = None if inertia_fault_of(robot) else dynamics_of(robot)
        # This also loads the kernels, before anything moves.
        self._external(State(joint_space_of(robot).zero(), 0, effort=0 * self._limits, wrench=np.zeros(6)))
        self._fraction = np.ones(len(robot.joint_names))
        self._load, self._guarded, self._speed, self._side = np.zeros((4, len(robot.joint_names)))
        self._wanted: FloatArray | None = None

    def described(self) -> dict[str, object]:
        return {"gain": self._gain, "max_reflected": self.bound.tolist()}

    def _external(self, state: State) -> FloatArray:
        """The effort that the surroundings exert on each joint, less what may be error."""
        on_tool = elsewhere = np.zeros(len(state.q))
        if state.wrench is not None and np.shape(state.wrench) == (6,):
            on_tool = state.wrench @ self._robot.jacobian(state.q)
        if self._dynamics and state.effort is not None and np.shape(state.effort) == on_tool.shape:
            elsewhere = self._dynamics.efforts(state.q) - state.effort - on_tool
        parts, noise = np.array([on_tool, elsewhere]), np.outer([_WRENCH_NOISE, _EFFORT_NOISE], self._limits)
        return np.where(np.isfinite(parts), parts - np.clip(parts, -noise, noise), 0.0).sum(axis=0)

    def step(
        self, wanted: FloatArray, mapping: FloatArray, state: State, commanded: FloatArray, is_guarded: bool
    ) -> tuple[FloatArray, FloatArray]:
        """The follower's target and the leader's efforts.

        `wanted` is where the leader would put the follower, and `mapping` its derivative by the leader's joints.
        """
        joints, fade = joint_space_of(self._robot), -math.expm1(-self._tick / _FADE_SECONDS)
        moved = 0 * wanted if self._wanted is None else joints.difference(self._wanted, wanted)
        self._wanted = wanted
        self._speed += (moved / self._tick - self._speed) * min(5 * fade, 1.0)
        compliance = mapping**2 @ (1 / self._springs)
        springs = np.divide(1, compliance, out=np.zeros(len(wanted)), where=compliance > 1e-12)
        stretch = joints.difference(state.q, wanted)
        pull = springs * np.abs(stretch)
        resistance = self._gain * np.maximum(-self._external(state) * np.sign(stretch), 0.0)
        self._soften(resistance, pull, springs > 0)
        # A joint that still presses less than its spring would is felt as it is.
        self._load += (np.minimum(resistance / np.maximum(pull, 1e-12), 1.0) - self._load) * fade
        self._guarded += (is_guarded - self._guarded) * fade
        stretch_felt = self._load * stretch + (1 - self._load) * self._guarded * joints.difference(commanded, wanted)
        damping = np.minimum(np.abs(stretch_felt) / np.maximum(np.abs(stretch), 1e-9), 1.0) * _DAMPING_SECONDS
        efforts = -(springs * (stretch_felt + damping * self._speed)) @ mapping
        self._side = np.where(resistance > 0, np.sign(stretch), self._side)
        # Away from what resists it, a joint follows as stiffly as ever.
        slack = (1 - self._fraction) * stretch * (stretch * self._side > 0)
        return wanted - slack, np.clip(efforts, -self.bound, self.bound)

    def _soften(self, resistance: FloatArray, pull: FloatArray, is_led: BoolArray) -> None:
        excess = np.log(np.maximum(resistance, 1e-12) / np.maximum(pull, 1e-9))
        # A joint that presses far too hard is softened at once.
        rates = np.where(excess > 0, -_ADAPTING * excess * (1 + excess), np.minimum(-_ADAPTING * excess, _RECOVERING))
        self._fraction = np.where(is_led, np.clip(self._fraction * np.exp(rates * self._tick), _MIN_FRACTION, 1), 1)
