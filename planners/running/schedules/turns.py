"""Several loops on a clock whose time passes only by sleeping."""

from __future__ import annotations

import heapq
import itertools
import math
import threading
from collections.abc import Callable

from robots.control.loop import Clock, SimulatedClock


class Turns(SimulatedClock):
    """The loops' threads run one at a time, in the order in which they are due to wake. So a run is repeatable."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._tickets = clock, itertools.count()
        self._asleep: list[tuple[float, int, threading.Semaphore]] = []
        self._idle = threading.Semaphore(0)

    def monotonic(self) -> float:
        return self._clock.monotonic()

    def _due_in(self, seconds: float) -> threading.Semaphore:
        heapq.heappush(self._asleep, (self.monotonic() + seconds, next(self._tickets), turn := threading.Semaphore(0)))
        return turn

    def sleep(self, seconds: float, /) -> None:
        turn = self._due_in(seconds)
        self._idle.release()
        turn.acquire()

    def in_turn(self, loop: Callable[[], None]) -> Callable[[], None]:
        """What a thread must call in the loop's place."""
        turn = self._due_in(0.0)

        def run() -> None:
            turn.acquire()
            try:
                loop()
            finally:
                self._idle.release()

        return run

    def run(self, until: float = math.inf) -> bool:
        """Let the loops run up to a time. False once all have ended."""
        while self._asleep and self._asleep[0][0] <= until:
            due, _, turn = heapq.heappop(self._asleep)
            self._clock.sleep(max(due - self.monotonic(), 0.0))
            turn.release()
            self._idle.acquire()
        return bool(self._asleep)
