"""The space of a robot's joint values, apart from its geometry."""

import math
from dataclasses import dataclass

import numpy as np

from robots.model.configuration import LARGEST_VALUE
from robots.values import BoolArray, FloatArray, cached_property, read_only

# Where small errors and moves of both kinds of joint are compared, a metre of sliding counts as this many radians.
_RADIANS_A_METRE = 5.0


@dataclass(frozen=True, eq=False)
class JointSpace:
    """Which joints planners move, their bounds and wrapping, and the difference and distance between configurations.

    `robots.model.robot.joint_space_of` gives a robot's. Arrays follow its `joint_names`, and are read-only. Methods
    take finite configurations, or stacks of them, and do not check them.
    """

    # Rows of lower, upper, velocity, acceleration and jerk limits. One that is not known is infinite.
    limits: FloatArray
    # The speed and acceleration limits as one value, to compare or hash; None unless all are known.
    rates: tuple[float, ...] | None
    # Whether each joint slides.
    prismatic: BoolArray
    # Whether a whole turn of it brings the robot back to the same pose.
    periodic: BoolArray
    # Whether planners may move it to get round things. A gripper's they may not.
    active: BoolArray
    # Whether it may not move at all, not even to a goal.
    locked: BoolArray
    # Where the tree of active joints forks, as into two arms: a row for each side, with all the joints that it carries.
    branches: BoolArray

    @cached_property
    def has_jerk_limits(self) -> bool:
        return bool(np.isfinite(self.limits[4]).any())

    def __post_init__(self) -> None:
        for array in (self.limits, self.prismatic, self.periodic, self.active, self.locked, self.branches):
            read_only(array)

    @cached_property
    def wraps(self) -> BoolArray:
        """Whether each joint is periodic and has no limits."""
        return read_only(self.periodic & np.isinf(self.limits[0]))

    @cached_property
    def active_key(self) -> bytes:
        """`active` as one value, to compare or hash."""
        return self.active.tobytes()

    @cached_property
    def movable(self) -> BoolArray:
        """Whether each joint is active and has room to move."""
        return read_only(self.active & (self.limits[0] < self.limits[1]))

    @cached_property
    def finite_range(self) -> tuple[FloatArray, FloatArray]:
        """The limits, with half a turn each way for a joint that has none within the usable values."""
        zero, (lower, upper) = self.zero(), self.limits[:2]
        return (
            read_only(np.where(lower > -LARGEST_VALUE, lower, zero - math.pi)),
            read_only(np.where(upper < LARGEST_VALUE, upper, zero + math.pi)),
        )

    @cached_property
    def middle(self) -> FloatArray:
        return np.mean(self.finite_range, axis=0)

    @cached_property
    def weights(self) -> FloatArray:
        """What a unit of each joint counts for, in radians."""
        return read_only(np.where(self.prismatic, _RADIANS_A_METRE, 1.0))

    def zero(self) -> FloatArray:
        """A new configuration with each joint at zero, or at its limit nearest to zero."""
        return np.clip(0.0, self.limits[0], self.limits[1])

    def difference(self, start: FloatArray, end: FloatArray) -> FloatArray:
        """`end - start`, the short way round each joint that wraps."""
        return np.where(self.wraps, (end - start + math.pi) % math.tau - math.pi, end - start)

    def distance(self, start: FloatArray, end: FloatArray) -> FloatArray:
        """The Euclidean length of the difference."""
        return np.linalg.norm(self.difference(start, end), axis=-1)

    def unwound(self, waypoints: FloatArray) -> FloatArray:
        """With whole turns added, so that each edge goes the short way round."""
        if not self.wraps.any():
            return waypoints
        # Half a turn could go either way, so this rounds just as the kernels do.
        turns = np.rint(np.diff(waypoints, axis=0, prepend=waypoints[:1]) / math.tau).cumsum(axis=0)
        return waypoints - math.tau * turns * self.wraps
