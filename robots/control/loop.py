"""A fixed-rate loop."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Protocol

# A thread that wakes must wait this long for one that is running Python. The default, 5 ms, is several ticks.
_SWITCH_SECONDS = 1e-4
# For each loop that is running, the interval from before the first of them.
_usual_intervals: list[float] = []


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


class _PreciseClock:
    """On Windows before Python 3.13, `time.monotonic` moves in steps of 15.6 ms."""

    def monotonic(self) -> float:
        return time.perf_counter()

    def sleep(self, seconds: float, /) -> None:
        time.sleep(seconds)


def precise(clock: Clock) -> Clock:
    return _PreciseClock() if clock is time else clock


def runs_by_itself(clock: Clock) -> bool:
    """Whether time passes on a clock that is not slept on."""
    if clock is time:
        return True
    before = clock.monotonic()
    time.sleep(0.001)
    return clock.monotonic() - before >= 0.0005


@contextmanager
def _switching_promptly() -> Iterator[None]:
    _usual_intervals.append([*_usual_intervals, sys.getswitchinterval()][0])
    sys.setswitchinterval(min(_SWITCH_SECONDS, sys.getswitchinterval()))
    try:
        yield
    finally:
        usual = _usual_intervals.pop()
        if not _usual_intervals:
            sys.setswitchinterval(usual)


def ticks(rate: float, clock: Clock = time) -> Iterator[int]:
    """Count 0, 1, 2 and so on, `rate` times a second.

    Each tick is scheduled from the start time, so that the time spent on work does not add up. After a late tick
    the schedule starts again from there: the loop never bursts to catch up.
    """
    with nullcontext() if isinstance(clock, SimulatedClock) else _switching_promptly():
        clock = precise(clock)
        start, first, tick = clock.monotonic(), 0, 0
        while True:
            yield tick
            tick += 1
            wait = start + (tick - first) / rate - clock.monotonic()
            if wait > 0:
                clock.sleep(wait)
            if clock.monotonic() - start > (tick - first + 0.5) / rate:
                start, first = clock.monotonic(), tick
