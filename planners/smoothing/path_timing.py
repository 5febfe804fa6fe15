"""From a proven path to the fastest swept curve that a profile allows."""

import math
from dataclasses import dataclass, field
from itertools import takewhile

from cspace.space import Space, validator_of
from cspace.validation.sweeps import swept_if_free
from cspace.validation.swept import Swept, in_turn, swept_as_proven
from planners.goals.deadline import Deadline
from planners.smoothing.manifold import smoothed_along
from planners.smoothing.parabolic_shortcutting import smoothed, smoothed_after, smoothed_path
from planners.timing import jerk
from planners.timing.limits import Limits
from planners.timing.polyline import along_edges, edges_within
from planners.timing.profiles import PROFILES, Profile
from planners.timing.retiming import retimed_along, retimed_on_path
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
# Along narrow constraints: the splines that are tried, and how often the accelerations are halved for each.
_SPLINES, _EASINGS = 3, 5

_TRAPEZOID = PROFILES["trapezoid"]

Corners = Swept[FloatArray]
Curve = Swept[Trajectory]


@dataclass(frozen=True, eq=False)
class PathTiming:
    """The steps that time a path in a space, given as its corners."""

    space: Space
    limits: Limits
    profile: Profile
    seed: int
    deadline: Deadline
    _shapings: dict[Corners, Limits] = field(default_factory=dict, init=False)

    def with_limits(self, limits: Limits) -> "PathTiming":
        return PathTiming(self.space, limits, self.profile, self.seed, self.deadline)

    def from_rest(self, corners: Corners, parabolas: Curve | None = None) -> Curve:
        """`parabolas` is the result of `self.parabolas`, or a better one, if that is known already."""
        if not self.profile.blends:
            return corners.retimed(edges_within, self.limits, self.profile)
        parabolas = parabolas or self.parabolas(corners)
        return self.within_limits(self.shaped(corners, parabolas), parabolas)

    def along_constraints(self, corners: Corners, effort: float) -> Curve:
        """As `from_rest`, in a space whose constraints are narrow."""
        for attempt in range(_SPLINES if len(corners.motion) > 2 else 0):
            shaping, seed = self.limits.for_shaping(corners.motion[::8]), self.seed + attempt
            path = smoothed_along(self.space, corners.motion, shaping, seed, self.deadline, effort + attempt)
            if curve := self._timed_along(path):
                return curve
        return self.from_rest(corners)

    def _timed_along(self, path: Trajectory) -> Curve | None:
        """A running mean cuts bends by the acceleration times its window squared, so less of that cuts them less."""
        limits = self.limits
        for _ in range(_EASINGS):
            for timed in retimed_along(path, limits):
                if curve := self._swept(timed.curve):
                    return curve
                if not (timed.window and self._swept(path)):
                    return None
            limits = limits.with_acceleration(limits.acceleration / 2)
        return None

    def shaped(self, corners: Corners, parabolas: Curve) -> Curve:
        """In the profile and within the joints' rates, but with no regard to efforts or caps."""
        if self.profile is _TRAPEZOID:
            return parabolas
        limits = self._shaping(corners)
        if not parabolas.motion.duration:
            return corners.retimed(along_edges, limits, self.profile)
        mean, is_direct = self._free_mean(corners, parabolas.motion, limits)
        if mean and (
            is_direct or (len(corners.motion) > 2 and mean.motion.duration <= (1 + _SLIGHT) * parabolas.motion.duration)
        ):
            return mean
        stopping = corners.retimed(along_edges, limits, self.profile)
        return mean if mean and mean.motion.duration < stopping.motion.duration else stopping

    def _shaping(self, corners: Corners) -> Limits:
        if corners not in self._shapings:
            self._shapings[corners] = self.limits.for_shaping(corners.motion)
        return self._shapings[corners]

    def has_full_rates(self, corners: Corners) -> bool:
        """Whether a `torque=`, if any, lets a curve along this path be shaped for the joints' own accelerations."""
        return self._shaping(corners) is self.limits

    def if_efforts_allow(self, corners: Corners, parabolas: Curve, curve: Curve) -> Curve | None:
        """What `within_limits` gives unless the efforts bind. None if they are likely to, or if there are caps."""
        if self.limits.caps or not self.has_full_rates(corners):
            return None
        if not (self.limits.has_torque and curve.motion.duration):
            return curve
        light = self.with_limits(self.limits.without_efforts())
        timed = light._timed_anew(parabolas, False, curve.motion.duration)
        return timed if timed and timed.motion.duration < curve.motion.duration else curve

    def within_limits(self, curve: Curve, parabolas: Curve) -> Curve:
        """`curve` if it is; or else the faster of that slowed evenly, and the parabolas timed anew."""
        limits, motion = self.limits, curve.motion
        if not (motion.duration and limits.constraints) or (not limits.has_torque and limits.excess(motion) <= 1):
            return curve
        timed = self._timed_anew(parabolas, is_moving=False)
        if timed and (timed.motion.duration <= motion.duration or not limits.keeps_jerk):
            return timed
        slowed = curve.retimed(rescaled, 1 / max(limits.excess(motion), 1.0))
        return timed if timed and timed.motion.duration < slowed.motion.duration else slowed

    def _timed_anew(self, curve: Curve, is_moving: bool, longest: float = math.inf) -> Curve | None:
        """A mean that takes over `longest` seconds is not worth a sweep."""
        if not self.limits.keeps_jerk:
            return curve.retimed_if_possible(retimed_on_path, self.limits, is_moving)
        means = (one.curve for one in retimed_along(curve.motion, self.limits, is_moving))
        return next(filter(None, map(self._swept, takewhile(lambda mean: mean.duration <= longest, means))), None)

    def _swept(self, curve: Trajectory) -> Curve | None:
        return swept_if_free(validator_of(self.space), curve)

    def from_moving(self, corners: Corners, stop: Stop, effort: float) -> Curve:
        """`stop` ends at the path's start. Shortcuts remove that stop where they can."""
        blended = None if stop.is_brief or not self.profile.blends else self._blended(corners, stop, effort)
        if blended and stop.window <= _SLIGHT * blended.motion.duration:
            return blended
        stopping = in_turn(swept_as_proven(stop.motion, stop.motion.proof), self.from_rest(corners))
        return blended if blended and blended.motion.duration < stopping.motion.duration else stopping

    def _blended(self, corners: Corners, stop: Stop, effort: float) -> Curve | None:
        limits = within_window(self._shaping(corners), stop.window)
        braking = swept_as_proven(stop.parabolas, None if stop.window else stop.motion.proof)
        for share in _MOVING_SHARES if limits.constraints else _MOVING_SHARES[:1]:
            shaping = limits if share == 1 else limits.with_acceleration(share * limits.acceleration)
            for room in (0.0, *_ROOMS):
                curve = smoothed_after(self.space, braking, corners, shaping, self.seed, self.deadline, effort, room)
                if stop.window:
                    if not (mean := self._swept(jerk.averaged(curve.motion, stop.window, stop.motion.start)[0])):
                        continue
                    curve = mean
                if not self.limits.constraints or self.limits.excess(curve.motion) <= 1:
                    return curve
                if timed := self._timed_anew(curve, is_moving=True):
                    return timed
                break
        return None

    def parabolas(self, corners: Corners, room: float = 0.0) -> Curve:
        return smoothed_path(self.space, corners, self._shaping(corners), self.seed, self.deadline, room)

    def polished(self, corners: Corners, parabolas: Curve, effort: float) -> Curve:
        limits = self._shaping(corners)
        return smoothed(self.space, parabolas, limits, self.seed + 1, self.deadline, effort)

    def _free_mean(self, corners: Corners, parabolas: Trajectory, limits: Limits) -> tuple[Curve | None, bool]:
        """And whether it is the direct motion instead, than which none is faster."""
        for room in (0.0, *_ROOMS):
            parabolas = self.parabolas(corners, room).motion if room else parabolas
            mean, swept, is_direct = jerk.ramped(self.space, parabolas, limits.rates)
            if swept:
                return swept, is_direct
        window = min(mean.duration - parabolas.duration, parabolas.duration)
        for narrowing in _NARROWINGS:
            mean, jerks = jerk.averaged(parabolas, max(narrowing * window, jerk.MIN_WINDOW), parabolas.start)
            if swept := self._swept(mean):
                return swept.retimed(rescaled, max((jerks / limits.jerk).max(), 1.0) ** (-1 / 3)), False
        return None, False
