"""A job from one standstill to the next, if the arm waits on the way.

Whatever an arm plays ends at rest at the next place that it may not pass. So no delay, slider or stop can take it
further, and its braking distance needs no estimate.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from robots.trajectory.editing import at_rest, cut, with_segments
from robots.trajectory.time_map import TimeMap
from robots.trajectory.trajectory import Trajectory, joined, setting_off, stopping_at_end
from robots.values import FloatArray

# Less speed than this is rest; and times that differ by fewer seconds are one instant.
_REST, _INSTANT = 1e-8, 1e-9
# A hop that is too short for full speed is tried at this fraction of the last.
_SLOWER = 0.7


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

    def ramp(self, at: float, stops: bool, speed: float = 1.0) -> Ramp:
        """To rest at a time of the job, or from there. It never goes past a rest of the job's own."""
        if (at, stops, speed) not in self._ramps:
            after = min(int(self._rests.searchsorted(at)), len(self._rests) - 1)
            before, rest = self._rests[[max(after - 1, 0), after]].tolist()
            is_still = min(rest - at, at - before) <= _INSTANT or not np.abs(self.motion.at(at, 1)).max() > 0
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
