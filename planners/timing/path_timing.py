"""From a proven path to the fastest swept curve that a profile allows."""

import numpy as np

from cspace.path import JointPath
from cspace.space import Space
from cspace.validation.certification import certify
from cspace.validation.violations import NotProvenError
from planners.errors import PlanningError
from planners.proving import proven_or_none
from planners.smoothing.parabolic_shortcutting import ATTEMPTS, smoothed
from planners.timing import jerk
from planners.timing.limits import Limits
from planners.timing.polyline import along_edges, corners_of
from planners.timing.profiles import PROFILES, Profile
from robots.errors import Cause
from robots.trajectory.trajectory import Trajectory, from_pieces
from robots.values import FloatArray

# Metres of extra room to ask of the blends, in turn, until their running mean is free as well.
_ROOMS = (0.0, 0.001, 0.004)


def timed(
    space: Space, path: JointPath, limits: Limits, profile: Profile, seed: int, lead_in: Trajectory | None
) -> Trajectory:
    """`lead_in` brings a moving arm to rest at the path's start. Shortcuts then remove that stop where they can."""
    corners = path.waypoints if len(path.waypoints) == 2 else corners_of(path.waypoints)
    stopping = along_edges(corners, limits, profile)
    if lead_in:
        return smoothed(space, lead_in.then(stopping), limits, ATTEMPTS, seed)
    if not profile.blends or not stopping.duration:
        return stopping
    if profile is PROFILES["trapezoid"]:
        return smoothed(space, stopping, limits, ATTEMPTS, seed)
    if (corners[0] != corners[-1]).any() and (
        direct := proven_or_none(space, jerk.direct(corners[0], corners[-1], limits))
    ):
        return direct if direct.duration < stopping.duration * (1 - 1e-9) else stopping
    parabolas = along_edges(corners, limits, PROFILES["trapezoid"])
    for room in _ROOMS:
        if smooth := proven_or_none(
            space, jerk.averaged(smoothed(space, parabolas, limits, ATTEMPTS, seed, room), limits)
        ):
            return min(smooth, stopping, key=lambda trajectory: trajectory.duration)
    return stopping


def coming_to_rest(space: Space, start: FloatArray, velocity: FloatArray, limits: Limits) -> Trajectory:
    """The fastest stop that is free: in a straight line, or else with each joint braking as hard as it can."""
    names = limits.joint_names
    if (too_fast := np.abs(velocity) > limits.velocity * (1 + 1e-9)).any():
        joint = too_fast.argmax()
        name, speed, limit = names[joint], float(velocity[joint]), float(limits.velocity[joint])
        raise PlanningError(
            f"joint {name!r} starts at speed {speed:g}, over its limit of {limit:g}",
            cause=Cause("velocity", joint=name, value=abs(speed), limit=limit),
        )
    soonest = np.abs(velocity) / limits.acceleration
    for stops in (np.where(velocity != 0, soonest.max(), 0.0), soonest):
        times = np.union1d(0.0, stops)
        elapsed = np.minimum(times[:, None], stops)
        acceleration = -velocity / np.maximum(stops, 1e-300)
        rows = (
            start + elapsed * (velocity + elapsed * acceleration / 2),
            np.where(elapsed < stops, velocity + elapsed * acceleration, 0.0),
            np.where(elapsed < stops, acceleration / 2, 0.0),
        )
        trajectory = from_pieces(names, times, np.stack(rows, axis=1)[:-1], rows[0][-1])
        try:
            return certify(space, trajectory)
        except NotProvenError as error:
            failure = error
    first = failure.violations()[0]
    raise PlanningError(
        f"the arm cannot stop in time from its starting speed: as it brakes, {first.message}", start, cause=first
    )
