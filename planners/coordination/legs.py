"""A job from one standstill to the next, if the arm waits on the way.

Whatever an arm plays ends at rest at the next place that it may not pass. So no delay, slider or stop can take it
further, and its braking distance needs no estimate.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from planners.programs.stages import INSTANT
from robots.trajectory.editing import at_rest, cut, with_segments
from robots.trajectory.time_map import TimeMap
from robots.trajectory.trajectory import Trajectory, joined, regaining_speed, setting_off, stopping_at_end
from robots.values import FloatArray

# Less speed than this is rest.
_REST = 1e-8
# Where the job is slower than this, the joints' speeds do not tell how far it has been slowed.
_CRAWL = 1e-3
# A hop that is too short for full speed is tried at this fraction of the last.
_SLOWER = 0.7
# A stop can be given up at these fractions of its time. They are few, so that each can be worked out before a run.
_SECOND_THOUGHTS = (0.15, 0.35, 0.6)


class Ramp(NamedTuple):
    """A change of speed, and where it is along the job. It has no motion where the job itself rests."""

    motion: Trajectory | None
    clock: TimeMap


class Leg(NamedTuple):
    """Setting off, a stretch of the job at a fraction of its `speed`, and a stop."""

    start: Ramp
    stop: Ramp
    speed: float

    @property
    def braking_from(self) -> float:
        """The seconds after which it begins to stop."""
        start, stop = self.start.clock, self.stop.clock
        return float(start.times[-1] + (stop.sources[0] - start.sources[-1]) / self.speed)

    @property
    def clock(self) -> TimeMap:
        start, stop = self.start.clock, self.stop.clock
        return TimeMap(np.append(start.times, self.braking_from + stop.times), np.append(start.sources, stop.sources))

    def until_braking(self) -> Leg:
        return self._replace(stop=Ramp(None, TimeMap(np.zeros(1), self.stop.clock.sources[:1])))


class Legs:
    """Those of one job. Each ramp is worked out once."""

    def __init__(self, motion: Trajectory, max_acceleration: FloatArray) -> None:
        self.motion, self._limits = motion, max_acceleration
        self._bare = with_segments(motion, ())
        rates = motion.coefficients[:, 1 : len(motion.limited)]
        self._rests = np.append(
            motion.times[:-1][np.abs(rates).max(axis=(1, 2), initial=0.0) <= _REST], motion.duration
        )
        self._rests = np.union1d(self._rests, 0.0)
        self._ramps: dict[tuple[float, bool, float], Ramp] = {}
        self._dips: dict[tuple[float, int], Ramp | None] = {}

    def ramp(self, at: float, stops: bool, speed: float = 1.0) -> Ramp:
        """To rest at a time of the job, or from there. It never goes past a rest of the job's own."""
        if (at, stops, speed) not in self._ramps:
            after = min(int(self._rests.searchsorted(at)), len(self._rests) - 1)
            before, rest = self._rests[[max(after - 1, 0), after]].tolist()
            is_still = min(rest - at, at - before) <= INSTANT or not np.abs(self.motion.at(at, 1)).max() > 0
            if is_still and (len(self.motion.limited) < 3 or np.abs(self.motion.at(at, 2)).max() <= 1e-6):
                ramp = Ramp(None, TimeMap(np.zeros(1), np.full(1, at)))
            else:
                first, last = (before, at) if stops else (at, rest)
                piece = cut(self.motion, first, last).scaled(speed)
                motion, clock = stopping_at_end(piece, self._limits) if stops else setting_off(piece, 0, self._limits)
                sources = (first + clock.sources * speed).clip(first, last)
                sources[-1 if stops else 0] = at
                ramp = Ramp(motion, TimeMap(clock.times, sources))
            self._ramps[at, stops, speed] = ramp
        return self._ramps[at, stops, speed]

    def between(self, first: float, last: float) -> Leg:
        speed = 1.0
        while True:
            leg = Leg(self.ramp(first, False, speed), self.ramp(last, True, speed), speed)
            if leg.start.clock.sources[-1] <= leg.stop.clock.sources[0]:
                return leg
            speed *= _SLOWER

    def lengthened(self, leg: Leg, elapsed: float, last: float) -> Leg | None:
        """The same leg to a later stop, if the two are still alike after so many seconds."""
        longer = leg._replace(stop=self.ramp(last, True, leg.speed))
        is_in_time = elapsed <= min(leg.braking_from, longer.braking_from)
        return longer if is_in_time and longer.braking_from >= leg.start.clock.times[-1] else None

    def dip(self, at: float, elapsed: float) -> Ramp | None:
        """The stop for a time of the job, given up after at least so many seconds of it, and the way back to speed."""
        stop, (times, sources) = self.ramp(at, True)
        knots = times.searchsorted(np.multiply(_SECOND_THOUGHTS, times[-1]))
        knot = next((knot for knot in knots.tolist() if elapsed <= times[knot] < times[-1]), None)
        if stop is None or knot is None or np.abs(self.motion.at(sources[knot], 1)).max() < _CRAWL:
            return None
        if (at, knot) not in self._dips:
            slowed, first = cut(stop, 0.0, float(times[knot])), float(sources[knot])
            rest = cut(self.motion, first, float(self._rests[self._rests.searchsorted(at)]))
            rising, clock = regaining_speed(rest, 0.0, slowed, self._limits)
            dip = Ramp(
                joined([slowed, rising]),
                TimeMap(
                    np.append(times[:knot], times[knot] + clock.times), np.append(sources[:knot], first + clock.sources)
                ),
            )
            # Nothing is slowed that a whole stop would not slow.
            is_in_time = dip.clock.sources[-1] <= self.ramp(at, False).clock.sources[-1]
            self._dips[at, knot] = dip if is_in_time and _is_as_good(dip.motion, stop) else None
        return self._dips[at, knot]

    def prepare(self, at: float) -> None:
        """Work out every ramp that an interlock can call for, as they take milliseconds."""
        self.ramp(at, False)
        for fraction in _SECOND_THOUGHTS:
            self.dip(at, fraction * float(self.ramp(at, True).clock.times[-1]))

    def recovered(self, leg: Leg, elapsed: float, last: float) -> Leg | None:
        """For a leg that has begun to stop after so many seconds: one from that instant which goes on instead."""
        is_braking = leg.speed == 1 and elapsed > leg.braking_from
        dip = self.dip(float(leg.stop.clock.sources[-1]), elapsed - leg.braking_from) if is_braking else None
        stop = self.ramp(last, True)
        return Leg(dip, stop, 1.0) if dip and dip.clock.sources[-1] <= stop.clock.sources[0] else None

    def played(self, leg: Leg, since: float = 0.0) -> Trajectory:
        """From so many seconds into it, which must be before it brakes."""
        (start, clock), pieces = leg.start, []
        if start is not None and since < start.duration:
            pieces.append(cut(start, since, start.duration))
        first, last = clock.sources[-1] + max(since - clock.times[-1], 0.0) * leg.speed, leg.stop.clock.sources[0]
        if first < last:
            pieces.append(cut(self._bare, float(first), float(last)).scaled(leg.speed))
        pieces += [] if leg.stop.motion is None else [leg.stop.motion]
        return joined(pieces) if pieces else at_rest(self._bare, float(last))


def _is_as_good(dip: Trajectory | None, stop: Trajectory) -> bool:
    """Whether it keeps every limit and every effort that the stop does."""
    if dip is None or dip.proof is None or stop.proof is None:
        return False
    return dip.limited == stop.limited and bool(dip.proof.loadings) == bool(stop.proof.loadings)
