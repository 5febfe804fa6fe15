"""Telling the times of one motion by the clock of another, on the same way."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from robots.values import FloatArray


class TimeMap(NamedTuple):
    """At each of its `times`, a motion is where another was at that time in `sources`. It is linear between them.

    Neither ever falls. Where a time is repeated, a stretch of the other motion is left out.
    """

    times: FloatArray
    sources: FloatArray

    @classmethod
    def linear(cls, duration: float, first: float, last: float) -> TimeMap:
        return cls(np.array([0.0, duration]), np.array([first, last]))

    def source_at(self, t: float) -> float:
        return float(np.interp(t, self.times, self.sources))

    def time_at(self, source: float) -> float:
        return float(np.interp(source, self.sources, self.times))

    def through(self, inner: TimeMap) -> TimeMap:
        """The map to the same sources from a third motion, which `inner` maps to this one's times."""
        kept = (inner.sources[0] <= self.times) & (self.times <= inner.sources[-1])
        times = np.append(inner.times, np.interp(self.times[kept], inner.sources, inner.times))
        sources = np.append(np.interp(inner.sources, self.times, self.sources), self.sources[kept])
        return TimeMap(np.sort(times), np.sort(sources))
