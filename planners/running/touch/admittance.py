"""Hybrid control of force and position (Raibert and Craig, 1981), for an arm that takes only positions.

Along each axis of the tool that has a force, the tool moves at a speed in proportion to that force's error: an
admittance. Along the others it heads for a target. Moving over a slope needs a steady speed along the force's axis,
which an error alone would have to supply, so the slope is learnt as well.

Vectors have six parts, in the tool's axes. Turns and torques are weighed by `RADIUS`, so all are metres and newtons.
"""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from planners.running.touch.pairs import fastest
from robots.geometry.pose import Pose
from robots.values import BoolArray, FloatArray

# A radian counts as this many metres, and so a newton metre as 1 / this many newtons.
RADIUS = 0.1
_LEVERS = np.repeat([1.0, RADIUS], 3)
# The loop's bandwidth times its delay. It would ring without end at pi / 2, so a contact may be twice too stiff.
_BANDWIDTH = 0.5
# The slope is learnt at this fraction of the bandwidth, and more slowly below this many metres a second.
_LEARNING, _SLOW = 0.25, 0.003
# The tool slows while the force is off by more than this fraction, or this many newtons if that is more.
_BAND, _MIN_BAND = 0.125, 1.0
# From a creep in metres a second, the speed grows e-fold in so many of the loop's time constants. It can fall faster.
_CREEP, _RAMP, _BRAKING = 3e-4, 12.0, 4.0
_MAX_SLOPE = 1.0


def weighed(wrench: FloatArray) -> FloatArray:
    return wrench / _LEVERS


def in_axes_of(tool: Pose, vector: FloatArray) -> FloatArray:
    return (vector.reshape(2, 3) @ tool.rotation).ravel()


def way_to(tool: Pose, target: Pose) -> FloatArray:
    relative = tool.inverse() @ target
    return np.concatenate([relative.position, relative.rotvec]) * _LEVERS


def moved(tool: Pose, stride: FloatArray) -> Pose:
    return tool @ Pose(stride[:3], xyzw=Rotation.from_rotvec(stride[3:] / RADIUS).as_quat())


def speed_of(stride: FloatArray, corners: FloatArray) -> float:
    """That of the fastest of these points, which are in the tool's frame."""
    return fastest(stride / _LEVERS, corners)


def at_most(vector: FloatArray, length: float) -> FloatArray:
    return vector * min(1.0, length / max(float(np.linalg.norm(vector)), 1e-300))


class Admittance:
    """`force` is what the tool is to exert along its `axes`. `delay` is the seconds from a command to its reading.

    None of the `corners`, in the tool's frame, moves faster than `tool_speed`.
    """

    def __init__(
        self,
        force: FloatArray,
        axes: BoolArray,
        corners: FloatArray,
        *,
        stiffness: float,
        delay: float,
        rate: float,
        max_speed: float,
        tool_speed: float,
    ) -> None:
        self._force, self._axes, self._corners, self._rate = force, axes, corners, rate
        self._max_speed, self._tool_speed, self._bandwidth = max_speed, tool_speed, _BANDWIDTH / delay
        self._gain, self.band = self._bandwidth / stiffness, max(_BAND * float(np.linalg.norm(force)), _MIN_BAND)
        self._growth = self._bandwidth / _RAMP
        # The speed along each axis of force for a unit of speed along each other axis.
        self._slopes, self.speed, self._error = np.zeros((6, 6)), 0.0, force.copy()

    @property
    def error(self) -> float:
        """How far the force is from what is asked, smoothed over the loop's time constant."""
        return float(np.linalg.norm(self._error))

    def stride(self, exerted: FloatArray, way: FloatArray, beyond: float) -> FloatArray:
        """The next tick's move, for the force that the tool exerts and the way to a target. It stops `beyond` that."""
        error, way = (self._force - exerted) * self._axes, way * ~self._axes
        self._error += (error - self._error) * -math.expm1(-self._bandwidth / self._rate)
        distance, eagerness = float(np.linalg.norm(way)), max(1 - (self.error / self.band) ** 2, -_BRAKING)
        # It sets off at a creep, since friction first bends the arm, and then lets go all at once.
        self.speed = max(self.speed + (self.speed + _CREEP) * eagerness * self._growth / self._rate, 0.0)
        stoppable = math.sqrt(self._tool_speed * self._growth * (distance + beyond))
        top_speed = self._tool_speed * distance / max(speed_of(way, self._corners), distance, 1e-300)
        self.speed = min(self.speed, top_speed, stoppable, distance * self._rate)
        sliding = way * self.speed / max(distance, 1e-300)
        learning = _LEARNING * self._bandwidth / self._rate / (self.speed**2 + _SLOW**2)
        self._slopes = (self._slopes + learning * np.outer(self._gain * error, sliding)).clip(-_MAX_SLOPE, _MAX_SLOPE)
        return self.capped(sliding + at_most(self._gain * error + self._slopes @ sliding, self._max_speed))

    def capped(self, velocity: FloatArray) -> FloatArray:
        """A tick's move at this velocity, or at as much of it as `tool_speed` allows."""
        return velocity * min(1.0, self._tool_speed / max(speed_of(velocity, self._corners), 1e-300)) / self._rate
