"""From a proven path to the fastest swept curve that a profile allows."""

from dataclasses import dataclass

from cspace.space import Space, validator_of
from cspace.validation.sweeps import is_free_in
from planners.goals.deadline import Deadline
from planners.smoothing.parabolic_shortcutting import smoothed, smoothed_path
from planners.timing import jerk
from planners.timing.limits import Limits
from planners.timing.polyline import along_edges, edges_within
from planners.timing.profiles import PROFILES, Profile
from planners.timing.retiming import retimed_curves
from planners.timing.stopping import Stop, within_window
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
            return edges_within(corners, self.limits, self.profile)
        parabolas = parabolas or self.parabolas(corners)
        return self.within_limits(self.shaped(corners, parabolas), parabolas)

    def shaped(self, corners: FloatArray, parabolas: Trajectory) -> Trajectory:
        """In the profile and within the joints' rates, but with no regard to efforts or caps."""
        if self.profile is _TRAPEZOID:
            return parabolas
        limits = self.limits.for_shaping(corners)
        if not parabolas.duration:
            return along_edges(corners, limits, self.profile)
        mean, is_direct = self._free_mean(corners, parabolas, limits)
        if mean and (is_direct or (len(corners) > 2 and mean.duration <= (1 + _SLIGHT) * parabolas.duration)):
            return mean
        stopping = along_edges(corners, limits, self.profile)
        return mean if mean and mean.duration < stopping.duration else stopping

    def within_limits(self, curve: Trajectory, parabolas: Trajectory) -> Trajectory:
        """`curve` if it is; or else the faster of that slowed evenly, and the parabolas timed anew."""
        slowed = self.limits.slowed(curve) if self.limits.constraints else curve
        if not curve.duration or (slowed is curve and not self.limits.has_torque):
            return curve
        timed = next(retimed_curves(parabolas, self.limits, self._is_free), slowed)
        return timed if timed.duration < slowed.duration else slowed

    def _is_free(self, curve: Trajectory) -> bool:
        return is_free_in(validator_of(self.space), curve)

    def from_moving(self, corners: FloatArray, stop: Stop, effort: float) -> Trajectory:
        """`stop` ends at the path's start. Shortcuts remove that stop where they can."""
        blended = None if stop.is_brief or not self.profile.blends else self._blended(corners, stop, effort)
        if blended and stop.window <= _SLIGHT * blended.duration:
            return blended
        stopping = stop.motion.then(self.from_rest(corners))
        return blended if blended and blended.duration < stopping.duration else stopping

    def _blended(self, corners: FloatArray, stop: Stop, effort: float) -> Trajectory | None:
        limits = within_window(self.limits.for_shaping(corners), stop.window)
        for share in _MOVING_SHARES if limits.constraints else _MOVING_SHARES[:1]:
            shaping = limits.with_acceleration(share * limits.acceleration)
            stopping = stop.parabolas.then(along_edges(corners, shaping, _TRAPEZOID))
            for room in (0.0, *_ROOMS):
                curve = smoothed(self.space, stopping, shaping, self.seed, self.deadline, effort, room)
                if stop.window:
                    curve = jerk.averaged(curve, stop.window, stop.motion.start)[0]
                if stop.window and not self._is_free(curve):
                    continue
                if not self.limits.constraints or self.limits.excess(curve) <= 1:
                    return curve
                if timed := next(retimed_curves(curve, self.limits, self._is_free, is_moving=True), None):
                    return timed
                break
        return None

    def parabolas(self, corners: FloatArray, room: float = 0.0) -> Trajectory:
        return smoothed_path(self.space, corners, self.limits.for_shaping(corners), self.seed, self.deadline, room)

    def polished(self, corners: FloatArray, parabolas: Trajectory, effort: float) -> Trajectory:
        limits = self.limits.for_shaping(corners)
        return smoothed(self.space, parabolas, limits, self.seed + 1, self.deadline, effort)

    def _free_mean(self, corners: FloatArray, parabolas: Trajectory, limits: Limits) -> tuple[Trajectory | None, bool]:
        """And whether it is the direct motion instead, than which none is faster."""
        for room in (0.0, *_ROOMS):
            parabolas = self.parabolas(corners, room) if room else parabolas
            mean, is_free, is_direct = jerk.ramped(self.space, parabolas, limits.rates)
            if is_free:
                return mean, is_direct
        window = min(mean.duration - parabolas.duration, parabolas.duration)
        for narrowing in _NARROWINGS:
            mean, jerks = jerk.averaged(parabolas, max(narrowing * window, jerk.MIN_WINDOW), parabolas.start)
            if self._is_free(mean):
                return rescaled(mean, max((jerks / limits.jerk).max(), 1.0) ** (-1 / 3)), False
        return None, False
