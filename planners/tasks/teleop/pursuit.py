"""Following a moving target within limits, and never faster than the arm can stop in free space.

Each tick keeps one promise: the straight line that holds the step, and all the braking after it, is proven. If no new
step can be proven, the arm brakes along the last tick's line.
"""

import numpy as np

from cspace.space import Space, validator_of
from robots.model.robot import Robot, joint_space_of
from robots.values import FloatArray

# The line is swept this much further, in radians, so that the arm does not creep up to the very edge of the margin.
_STANDOFF = 0.01


class Pursuit:
    """`space` is None for no guard. Otherwise `q` must be free in it."""

    def __init__(
        self,
        robot: Robot,
        space: Space | None,
        q: FloatArray,
        velocity: FloatArray,
        acceleration: FloatArray,
        rate: float,
    ):
        self._robot, self._validator = robot, validator_of(space) if space else None
        self.q, self.stride = q.copy(), np.zeros_like(q)
        self.guarded = False
        # In joint units for each tick, and for each tick squared.
        self._longest, self._change = velocity / rate, acceleration / rate**2
        self._lower, self._upper = np.minimum(robot.lower, q), np.maximum(robot.upper, q)
        # The arm heads straight for its target, and the gripper for its own.
        self._groups = [group for group in (joint_space_of(robot).active, ~joint_space_of(robot).active) if group.any()]

    def follow(self, target: FloatArray) -> FloatArray:
        """The next command."""
        error = joint_space_of(self._robot).difference(self.q, np.minimum(np.maximum(target, self._lower), self._upper))
        self.guarded = False
        stride = self._towards(error)
        if self._can_stop(stride):
            return self._take(stride)
        self.guarded = self._validator is not None
        # The arm does not slide round what blocks it, since it could then not follow the leader back.
        stride = self._towards(error * ~joint_space_of(self._robot).active)
        return self._take(stride) if self._can_stop(stride) else self.brake()

    def brake(self) -> FloatArray:
        ticks = self._ticks_to_stop(self.stride)
        return self._take(self.stride * (1 - 1 / ticks if ticks > 1 else 0.0))

    def _take(self, stride: FloatArray) -> FloatArray:
        self.q, self.stride = self.q + stride, stride
        return self.q

    def _ticks_to_stop(self, stride: FloatArray) -> float:
        return float((np.abs(stride) / self._change).max())

    def _towards(self, error: FloatArray) -> FloatArray:
        stride = self.stride.copy()
        for group in self._groups:
            own = error * group
            slowness, softness = (float((np.abs(own) / limit).max()) for limit in (self._longest, self._change))
            # The greatest fraction s of the error after which the arm can still stop: s (1 + s * softness / 2) = 1.
            fraction = min(2 / (1 + (1 + 2 * softness) ** 0.5), 1 / max(slowness, 1.0))
            change = (own * fraction - stride) * group
            stride += change / max(self._ticks_to_stop(change), 1.0)
        return stride

    def _can_stop(self, stride: FloatArray) -> bool:
        size = float((np.abs(stride) * joint_space_of(self._robot).weights).max())
        if not size:
            return True
        # Braking shortens the stride evenly, so it covers less than half of the stride times the ticks that it takes.
        strides = 1 + self._ticks_to_stop(stride) / 2
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            room = float(
                np.where(stride != 0, (np.where(stride > 0, self._upper, self._lower) - self.q) / stride, np.inf).min()
            )
        if not strides <= room * (1 + 1e-9):
            return False
        if self._validator is None:
            return True
        line = stride * min(strides + _STANDOFF / size, max(room, strides))
        return self._validator.first_block_among(self.q[None], line[None]) is None
