"""A fixed-rate loop."""

import time
from collections.abc import Iterator
from typing import Protocol


class Flag(Protocol):
    """`threading.Event` is one."""

    def is_set(self) -> bool: ...


class Clock(Protocol):
    """The `time` module is one. Tests pass their own."""

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class SimulatedClock:
    """Its time passes only by sleeping, which takes none."""

    def __init__(self) -> None:
        self.now = 0.0

    def monotonic(self) -> float:
        return self.now

    def sleep(self, seconds: float, /) -> None:
        self.now += seconds


def ticks(rate: float, clock: Clock = time) -> Iterator[int]:
    """Count 0, 1, 2 and so on, `rate` times a second.

    Each tick is scheduled from the start time, so that the time spent on work does not add up. After a late tick
    the schedule starts again from there: the loop never bursts to catch up.
    """
    start, first, tick = clock.monotonic(), 0, 0
    while True:
        yield tick
        tick += 1
        wait = start + (tick - first) / rate - clock.monotonic()
        if wait > 0:
            clock.sleep(wait)
        if clock.monotonic() - start > (tick - first + 0.5) / rate:
            start, first = clock.monotonic(), tick
