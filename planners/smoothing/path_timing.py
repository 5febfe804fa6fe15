"""From a proven path to the fastest swept curve that a profile allows."""

from dataclasses import dataclass

from cspace.space import Space
from planners.goals.deadline import Deadline
from planners.smoothing.parabolic_shortcutting import smoothed, smoothed_path
from planners.timing import jerk
from planners.timing.limits import Limits
from planners.timing.polyline import along_edges
from planners.timing.profiles import PROFILES, Profile
from planners.timing.stopping import Stop, within_window
from planners.timing.torque import moving_within_efforts, shaping_limits, within_efforts
from robots.trajectory.editing import rescaled
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

# Metres of extra room to ask of the blends, in turn, until their running mean is free as well.
_ROOMS = (0.001, 0.004)
# If none is, the window is shortened by these factors in turn, and the motion slowed to make up for that.
_NARROWINGS = (0.7, 0.5, 0.3, 0.15)
# A mean that adds no more than this fraction to a motion's duration is not compared with stopping at the corners.
_SLIGHT = 0.02
# A moving start cannot be slowed afterwards, so it is shaped with these fractions of the accelerations in turn.
_MOVING_SHARES = (1.0, 0.5)

_TRAPEZOID = PROFILES["trapezoid"]


@dataclass(frozen=True, eq=False)
class PathTiming:
    """The steps that time a path in a space, given as its corners."""

    space: Space
    limits: Limits
    profile: Profile
    seed: int
    deadline: Deadline

    def from_rest(self, corners: FloatArray, parabolas: Trajectory | None = None) -> Trajectory:
        """`parabolas` is the result of `self.parabolas`, or a better one, if that is known already."""
        if not self.profile.blends:
            return within_efforts(along_edges(corners, self.limits, self.profile), self.limits)
        parabolas = parabolas or self.parabolas(corners)
        curve = parabolas if self.profile is _TRAPEZOID else self._jerk_limited(corners, parabolas)
        return within_efforts(curve, self.limits)

    def from_moving(self, corners: FloatArray, stop: Stop, effort: float) -> Trajectory:
        """`stop` ends at the path's start. Shortcuts remove that stop where they can."""
        blended = None if stop.is_brief or not self.profile.blends else self._blended(corners, stop, effort)
        if blended and stop.window <= _SLIGHT * blended.duration:
            return blended
        stopping = stop.motion.then(self.from_rest(corners))
        return blended if blended and blended.duration < stopping.duration else stopping

    def _blended(self, corners: FloatArray, stop: Stop, effort: float) -> Trajectory | None:
        limits = within_window(shaping_limits(self.limits, corners), stop.window)
        for share in _MOVING_SHARES if limits.dynamics else _MOVING_SHARES[:1]:
            shaping = limits.with_acceleration(share * limits.acceleration)
            stopping = stop.parabolas.then(along_edges(corners, shaping, _TRAPEZOID))
            for room in (0.0, *_ROOMS):
                curve = smoothed(self.space, stopping, shaping, self.seed, self.deadline, effort, room)
                if stop.window:
                    curve = jerk.averaged(curve, limits, stop.window, stop.motion.start)[0]
                if not stop.window or jerk.is_free(self.space, curve):
                    if within := moving_within_efforts(curve, self.limits):
                        return within
                    break
        return None

    def parabolas(self, corners: FloatArray, room: float = 0.0) -> Trajectory:
        return smoothed_path(self.space, corners, shaping_limits(self.limits, corners), self.seed, self.deadline, room)

    def polished(self, corners: FloatArray, parabolas: Trajectory, effort: float) -> Trajectory:
        limits = shaping_limits(self.limits, corners)
        return smoothed(self.space, parabolas, limits, self.seed + 1, self.deadline, effort)

    def _jerk_limited(self, corners: FloatArray, parabolas: Trajectory) -> Trajectory:
        space, limits = self.space, jerk.resolvable(shaping_limits(self.limits, corners))
        if not parabolas.duration:
            return along_edges(corners, limits, self.profile)
        if (direct := jerk.direct(corners[0], corners[-1], limits)) and jerk.is_free(space, direct):
            return direct
        mean = self._free_mean(corners, parabolas, limits)
        if mean and len(corners) > 2 and mean.duration <= (1 + _SLIGHT) * parabolas.duration:
            return mean
        stopping = along_edges(corners, limits, self.profile)
        return mean if mean and mean.duration < stopping.duration else stopping

    def _free_mean(self, corners: FloatArray, parabolas: Trajectory, limits: Limits) -> Trajectory | None:
        for room in (0.0, *_ROOMS):
            parabolas = self.parabolas(corners, room) if room else parabolas
            if jerk.is_free(self.space, mean := jerk.averaged_from_rest(parabolas, limits)):
                return mean
        window = min(mean.duration - parabolas.duration, parabolas.duration)
        for narrowing in _NARROWINGS:
            mean, fraction = jerk.averaged(parabolas, limits, max(narrowing * window, jerk.MIN_WINDOW), parabolas.start)
            if jerk.is_free(self.space, mean):
                return rescaled(mean, max(fraction, 1.0) ** (-1 / 3))
        return None
