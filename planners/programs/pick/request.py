"""The checked arguments of `plan_pick`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from robots.geometry.pose import Pose
from robots.values import FloatArray

UP = np.array([0.0, 0.0, 1.0])
# A five-joint arm can meet a full pose only as exactly as its URDF's rounded angles allow.
ANGLE_TOLERANCE = 0.01


@dataclass(frozen=True)
class Request:
    name: str
    target: Pose | None
    may_turn: bool
    pick_at: FloatArray | None
    place_at: FloatArray | None
    # A stack of the tool's poses in the object's own frame, so that they still hold if it is found elsewhere.
    grasps: Pose | None
    direction: FloatArray
    axis: FloatArray
    approach: float
    tilt: float
    blend: float
    speed: float
    seed: int
    timeout: float
    mass: float | None
    # The further keywords of `plan`.
    options: dict[str, Any]
