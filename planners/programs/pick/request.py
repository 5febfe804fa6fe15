"""What a grasp, and the postures at each end, are chosen for."""

from dataclasses import dataclass

import numpy as np

from planners.errors import PlanningError, prefixed
from robots.geometry.pose import Pose
from robots.values import FloatArray

UP = np.array([0.0, 0.0, 1.0])
# A five-joint arm can meet a full pose only as exactly as its URDF's rounded angles allow.
ANGLE_TOLERANCE = 0.01


@dataclass(frozen=True)
class Request:
    """With neither a `target` nor `place_at`, the object is only picked up."""

    name: str
    direction: FloatArray
    axis: FloatArray
    tilt: float
    seed: int
    pick_at: FloatArray | None = None
    # A stack of the tool's poses in the object's own frame.
    grasps: Pose | None = None
    # Whether the tool holds the object at `pick_at` already.
    is_held: bool = False
    target: Pose | None = None
    may_turn: bool = False
    place_at: FloatArray | None = None


def in_phase(phase: str, error: PlanningError) -> PlanningError:
    # An object may go into its place sideways.
    what = "the way into its place ('lower')" if phase == "lower" else f"the step {phase!r}"
    error = prefixed(f"{what} cannot be planned", error)
    error.phase = phase
    return error
