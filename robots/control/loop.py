"""A fixed-rate loop."""

import gc
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Protocol

# A thread that wakes must wait this long for one that is running Python. The default, 5 ms, is several ticks.
_SWITCH_SECONDS = 1e-4
# A full collection of garbage stops every thread for tenths of a second, so it is put off. Young ones go on.
_NEVER = 2**30
# For each loop that is running, the interval and the collector's thresholds from before the first of them.
_usual_settings: list[tuple[float, tuple[int, int, int]]] = []


class Flag(Protocol):
    """`threading.Event` is one."""

    def is_set(self) -> bool: ...


class AnyOf:
    def __init__(self, *flags: Flag | None) -> None:
        self._flags = [flag for flag in flags if flag is not None]

    def is_set(self) -> bool:
        return any(flag.is_set() for flag in self._flags)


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
def _without_long_pauses() -> Iterator[None]:
    _usual_settings.append([*_usual_settings, (sys.getswitchinterval(), gc.get_threshold())][0])
    gc.set_threshold(*gc.get_threshold()[:2], _NEVER)
    sys.setswitchinterval(min(_SWITCH_SECONDS, sys.getswitchinterval()))
    try:
        yield
    finally:
        interval, thresholds = _usual_settings.pop()
        if not _usual_settings:
            sys.setswitchinterval(interval)
            gc.set_threshold(*thresholds)


def ticks(rate: float, clock: Clock = time) -> Iterator[int]:
    """Count 0, 1, 2 and so on, `rate` times a second.

    Each tick is scheduled from the start time, so that the time spent on work does not add up. After a late tick
    the schedule starts again from there: the loop never bursts to catch up.
    """
    with nullcontext() if isinstance(clock, SimulatedClock) else _without_long_pauses():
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
