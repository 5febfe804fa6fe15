"""Keeping one arm to its interlocks, and telling the others how far it has got."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from planners.coordination.interlocks import Interlock, awaited_of, may_set_off
from planners.coordination.legs import Leg, Legs
from planners.programs.stages import INSTANT
from robots.control.controlling import Control
from robots.control.playback import Playback
from robots.control.safety import MIN_SCALING, weights_of
from robots.drivers.driver import Driver
from robots.trajectory.curve import MAX_DEVIATION
from robots.trajectory.time_map import TimeMap
from robots.values import FloatArray

_NOT_BEGUN = -1.0


class Board:
    """What the arms' loops share. Each writes only its own entries."""

    def __init__(self, arms: Iterable[str]) -> None:
        # The seconds of its job that each arm is measured to have done.
        self.reached = dict.fromkeys(arms, _NOT_BEGUN)
        # The arms that will go no further.
        self.ended: set[str] = set()
        # Set if the proof no longer tells where some arm is.
        self.halt = threading.Event()
        # For an arm with steps that others come after: when each ends, and up to when its handlers have returned.
        self.awaited: dict[str, tuple[Sequence[float], Callable[[], float]]] = {}

    def has_reached(self, arm: str, time: float) -> bool:
        """A step that another comes after has not ended until its outputs' handlers have returned."""
        if self.reached[arm] < time or arm not in self.awaited:
            return self.reached[arm] >= time
        ends, signalled_until = self.awaited[arm]
        pending = signalled_until()
        return not any(pending <= end + INSTANT and end <= time + INSTANT for end in ends)


class Gate:
    """The arm is only ever given a motion that ends at rest at its next closed interlock."""

    def __init__(self, arm: str, legs: Legs, interlocks: Sequence[Interlock], board: Board, driver: Driver) -> None:
        self._arm, self._legs, self._board = arm, legs, board
        self._closed = deque(interlock for interlock in interlocks if interlock.arm == arm)
        self._awaited, self._weights = awaited_of(arm, interlocks), weights_of(driver.robot)
        for interlock in self._closed:
            legs.prepare(interlock.at)
        # The job's time and the target of each command, from the one that the arm is at. The loop has faulted if the
        # arm is not near one of so many.
        self._commands: deque[tuple[float, FloatArray]] = deque(
            maxlen=int(driver.most_lag * driver.rate / MIN_SCALING) + 3
        )
        self.begin(0.0, 0.0)

    @property
    def limit(self) -> float:
        """The time of the job that the arm may not pass, for now."""
        while self._closed and self._board.has_reached(self._closed[0].other, self._closed[0].until):
            self._closed.popleft()
        return self._closed[0].at if self._closed else math.inf

    @property
    def held_by(self) -> Interlock | None:
        """The next interlock, if the arm that it waits for has ended short of it."""
        has_ended = bool(self._closed) and (first := self._closed[0]).other in self._board.ended
        return first if has_ended and self.limit == first.at and self._closed[0] is first else None

    def is_set(self) -> bool:
        """As a flag: whether the arm rests at an interlock that will never open."""
        return self._is_waiting and self.held_by is not None

    def may_begin(self) -> bool:
        self._is_waiting = self.limit <= 0
        if not self._is_waiting:
            self._board.reached[self._arm] = 0.0
        return not self._is_waiting

    def begin(self, start: float, end: float) -> None:
        """A section of the job is about to be played."""
        self._start, self._end, self.is_through, self._is_waiting = start, end, False, False
        self._leg: Leg | None = None
        # How many seconds into the leg the trajectory in hand begins.
        self._since = 0.0
        self._commands.clear()

    def watch(self, playback: Playback, control: Control) -> None:
        """On each tick, after the reading."""
        if playback.started:
            self._measure(playback, control.q)
        if playback.braking or self.is_through:
            return
        legs, leg, last = self._legs, self._leg, min(self.limit, self._end)
        rest = float(leg.stop.clock.sources[-1]) if leg else self._start
        if leg is None and last == self._end:
            self.is_through = True
        elif leg is None or (playback.finished and rest < last and self._may_go(rest, last)):
            self._play(playback, legs.between(rest, last), 0.0)
        elif rest < last and (longer := legs.lengthened(leg, self._since + playback.time, last)):
            self._play(playback, longer, self._since + playback.time)
        elif rest < last and (recovered := legs.recovered(leg, self._since + playback.time, last)):
            self._play(playback, recovered, self._since + playback.time - leg.braking_from)
        playback.held = not self.is_through
        self._is_waiting = playback.held and playback.finished

    def _may_go(self, rest: float, last: float) -> bool:
        return last == self._end or may_set_off(self._legs, rest, last, self._awaited)

    def _play(self, playback: Playback, leg: Leg, since: float) -> None:
        motion, (times, sources) = self._legs.played(leg, since), leg.clock
        playback.expect(motion, TimeMap(times - since, sources - self._start))
        playback.consult(lambda *_: motion)
        self._leg, self._since, self.is_through = leg, since, sources[-1] == self._end

    def _measure(self, playback: Playback, q: FloatArray) -> None:
        """Only what the readings show counts. Where a path doubles back, the arm is taken to be on its way out."""
        is_at_stop = playback.finished and self._leg is not None and not playback.braking
        progress = self._leg.stop.clock.sources[-1] if is_at_stop and self._leg else self._start + playback.progress
        self._commands.append((float(progress), playback.trajectory.at(playback.time)))
        targets = np.array([target for _, target in self._commands]) * self._weights
        errors = np.abs(targets - q * self._weights).max(axis=1)
        strides = np.abs(np.diff(targets, axis=0, append=targets[-1:])).max(axis=1)
        nearest = int((errors <= errors.min() + strides / 2).argmax())
        nearest += int(np.append(np.diff(errors[nearest:]) > 0, True).argmax())
        if playback.finished and errors[nearest:].max() <= MAX_DEVIATION:
            self._publish(self._commands[-1][0])
        # The nearest command may be half a stride ahead of the arm.
        for _ in range(nearest):
            self._publish(self._commands.popleft()[0])
        if len(self._commands) == self._commands.maxlen:
            self._publish(self._commands[0][0])

    def _publish(self, progress: float) -> None:
        self._board.reached[self._arm] = max(self._board.reached[self._arm], progress)
