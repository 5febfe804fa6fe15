"""Firing a program's outputs as the arm passes their places, and switching them off when it stops short."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

import numpy as np

from planners.errors import PlanningError
from planners.programs.program import Program, with_inner_steps
from planners.programs.steps.edit_scene import EditScene
from planners.programs.steps.output import Output, is_off
from planners.programs.steps.pick import Pick
from planners.programs.steps.place import Place
from planners.programs.steps.wait import Wait
from planners.programs.worker import Worker
from robots.control.controlling import Control
from robots.control.playback import STANDSTILL, Playback
from robots.control.safety import MIN_SCALING, START_TOLERANCE, weights_of
from robots.errors import unknown
from robots.trajectory.editing import is_timed
from robots.values import FloatArray

Handlers = Mapping[str, Callable[[Any], object]]

# Times that differ by fewer seconds are one instant, although they were added up in different orders.
_ROUNDING = 1e-6


class Event(NamedTuple):
    time: float
    step: Output


class Outputs:
    """Handlers are called one at a time and in order, in a thread of their own, so that a slow one delays no tick.

    Unless it is `real_time`, the clock stands still while they work.
    """

    def __init__(self, program: Program, handlers: Handlers, on_stop: Mapping[str, object], real_time: bool) -> None:
        self._handlers, self._on_stop, self._real_time = handlers, on_stop, real_time
        steps = list(with_inner_steps(program))
        self._events = [Event(one.start_time, one.step) for one in steps if isinstance(one.step, Output)]
        self._check()
        self._releases = _releases(program)
        waits = (one for one in steps if isinstance(one.step, Wait) and self._events)
        # Each wait still to come, with its pose; and how long the arm has been seen to rest in the first.
        self._waits = deque((one.start_time, one.end_time, program.trajectory.at(one.start_time)) for one in waits)
        self._rested = 0.0
        self._worker = Worker("cspace outputs") if handlers else None
        self._calls: deque[Future[None]] = deque()
        # How many events have been handed to the worker, and how many of those it has begun.
        self._queued = self._begun = 0
        # Each signal's latest value from the program, and the signals that a stop has changed since.
        self._values: dict[str, object] = {}
        self._suspended: list[str] = []
        self._is_paused = self._has_failed = self._has_started = False
        # Each signal and value that a handler was given.
        self.fired: list[tuple[str, object]] = []
        self.begin(0.0)

    def _check(self) -> None:
        for name, given in (("outputs", self._handlers), ("on_stop", self._on_stop)):
            if not isinstance(given, Mapping):
                raise PlanningError(f"{name} must be a mapping by signal, not {given!r}")
        for signal, handler in self._handlers.items():
            if not callable(handler):
                raise PlanningError(f"the handler of {signal!r} must be a function of its value, not {handler!r}")
        for signal in self._on_stop:
            if signal not in self._handlers:
                raise PlanningError(f"on_stop names an {unknown('signal', signal, self._handlers)}")
        for _, step in self._events:
            if step.signal not in self._handlers:
                message = f"the signal {step.signal!r} has no handler; pass outputs={{{step.signal!r}: function}}"
                raise step.blame(PlanningError(message))

    @property
    def next_step(self) -> Output | None:
        """The first that has not fired."""
        return self._events[self._begun].step if self._begun < len(self._events) else None

    @property
    def done_until(self) -> float:
        """The time of that step. Any thread may ask."""
        return self._events[begun].time if (begun := self._begun) < len(self._events) else math.inf

    def begin(self, start: float) -> None:
        """A motion is about to be played, which begins so many seconds into the program."""
        self._start = self.reached = start
        # The program's time and the target of each command, from the one that the arm is nearest to.
        self._commands: list[tuple[float, FloatArray]] = []
        # Whether a guard has played a motion of its own, of which nothing says how far along the program it is.
        self._is_lost = False

    def watch(self, playback: Playback, control: Control) -> None:
        """On each tick, after the reading and the guard's answer."""
        with control.braking_on_error():
            self._collect()
        if not playback.started:
            return
        self._commands.append((self._start + playback.progress, playback.trajectory.at(playback.time)))
        nearest, latest = _place_among([target for _, target in self._commands], control)
        place = self._after_waiting(self._commands[latest][0], control)
        self.reached, playback.dwells = max(self.reached, place), place < self._commands[latest][0]
        del self._commands[:nearest]
        self._is_lost |= not playback.knows_progress
        is_halted = playback.is_interrupted or control.speed_scaling < STANDSTILL
        if is_halted or self._is_lost or control.fault is not None:
            self._pause()
        else:
            self._fire_until(self.reached)
        if not self._real_time:
            with control.braking_on_error():
                self._finish_calls()

    def _after_waiting(self, place: float, control: Control) -> float:
        """All of a wait is at one pose, so for an arm that came late, only the clock tells how much of it is done."""
        while self._waits and self._waits[0][0] <= place + _ROUNDING:
            start, end, pose = self._waits[0]
            self._rested += 1 / control.driver.rate
            if start + self._rested < end and _errors(pose, control) <= min(2 * START_TOLERANCE, control.tolerance):
                return min(place, start + self._rested)
            self._waits.popleft()
            self._rested = 0.0
        return place

    def arrive(self, end: float) -> bool:
        """The arm has come to rest at the motion's end. False if it has left out a part that an output is for."""
        self._finish_calls()
        if self._is_lost and (self._suspended or self._due(end - 2 * _ROUNDING)):
            return False
        self.reached = end
        self._fire_until(end)
        self._finish_calls()
        return True

    def stop(self) -> None:
        """For good. It waits for the handlers, and raises the first of their errors."""
        self._pause()
        self._finish_calls()

    def _due(self, time: float) -> list[Event]:
        last = self._queued
        while last < len(self._events) and self._events[last].time <= time + _ROUNDING:
            last += 1
        return self._events[self._queued : last]

    def _fire_until(self, time: float) -> None:
        due, was_paused = self._due(time), self._is_paused
        self._queued, self._is_paused, self._has_started = self._queued + len(due), False, True
        if due or was_paused:
            self._submit(self._fire)

    def _pause(self) -> None:
        if self._has_started and not self._is_paused:
            self._is_paused = True
            self._submit(self._suspend)

    def _submit(self, call: Callable[[], None]) -> None:
        if self._worker:
            self._calls.append(self._worker.submit(call))

    def _collect(self) -> None:
        while self._calls and self._calls[0].done():
            self._calls.popleft().result()

    def _finish_calls(self) -> None:
        wait(self._calls)
        self._collect()

    # The worker runs the rest.

    def _fire(self) -> None:
        """First it puts back what a stop has changed. What waits behind a slow handler is held back by a stop."""
        while self._suspended and not (self._is_paused or self._has_failed):
            signal = self._suspended.pop()
            is_superseded = any(step.signal == signal for _, step in self._events[self._begun : self._queued])
            if signal in self._values and not is_superseded:
                self._call(signal, self._values[signal])
        while self._begun < self._queued and not (self._is_paused or self._has_failed):
            step = self._events[self._begun].step
            # A handler that raises may have switched on all the same, but cannot be trusted to have switched off.
            if not is_off(step.value):
                self._values[step.signal] = step.value
            self._call(step.signal, step.value)
            self._values[step.signal] = step.value
            self._begun += 1

    def _stop_values(self) -> dict[str, object]:
        """What is on goes off, if the program would have switched it off, and in the same order."""
        values: dict[str, object] = {}
        for number, (_, step) in enumerate(self._events[self._begun :], self._begun):
            if is_off(step.value) and not is_off(self._values.get(step.signal, False)):
                values.setdefault(step.signal, None if number in self._releases else step.value)
        return {signal: value for signal, value in (values | dict(self._on_stop)).items() if value is not None}

    def _suspend(self) -> None:
        failures = []
        for signal, value in self._stop_values().items():
            if signal in self._suspended:
                continue
            self._suspended.append(signal)
            try:
                self._call(signal, value)
            except Exception as failure:  # the others must still be switched off
                failures.append(failure)
        if failures:
            raise failures[0]

    def _call(self, signal: str, value: object) -> None:
        self.fired.append((signal, value))
        try:
            self._handlers[signal](value)
        except BaseException as error:
            self._has_failed = True
            error.add_note(f"This was in the handler of {signal!r}, given {value!r}.")
            raise


def _releases(program: Program) -> set[int]:
    """The numbers of the outputs that a stop must not bring forward, as each switches off a clamp or a door.

    A clamp's signal is on during a pick or a place; but among moving obstacles it may be a belt's, which must stop.
    A door's is followed by an `EditScene` before the arm moves.
    """
    on, just_on, kept, found = set[str](), set[str](), set[str](), set[int]()
    number, gripping_until = -1, -math.inf
    for planned in with_inner_steps(program):
        step = planned.step
        if isinstance(step, Output):
            number += 1
            if not is_off(step.value):
                on, just_on = on | {step.signal}, just_on | {step.signal}
            elif step.signal in on:
                found |= {number} if step.signal in kept else set()
                on, kept = on - {step.signal}, kept - {step.signal}
        elif isinstance(step, EditScene):
            kept |= on & just_on
        elif not isinstance(step, Wait):
            just_on = set()
        if isinstance(step, Pick | Place) and not is_timed(program.trajectory):
            gripping_until = planned.end_time - _ROUNDING
        if planned.start_time < gripping_until:
            kept |= on
    return found


def _errors(targets: FloatArray, control: Control) -> FloatArray:
    return (np.abs(targets - control.q) * weights_of(control.driver.robot)).max(axis=-1)


def _place_among(targets: list[FloatArray], control: Control) -> tuple[int, int]:
    """The command that the arm is nearest to, and the latest that it has got to.

    It trails them as it usually does, or by more if its reading shows that.
    """
    driver = control.driver
    lag = ((driver.hand_over_lead or 0.0) + driver.usual_lag) / max(control.speed_scaling, MIN_SCALING)
    # A reading comes a tick after the command.
    due = max(len(targets) - max(round(lag * driver.rate) - 1, 0), 1)
    errors = _errors(np.array(targets[:due]), control)
    least, near = errors.min(), min(START_TOLERANCE, control.tolerance / 2)
    return int(np.flatnonzero(errors == least)[-1]), int(np.flatnonzero(errors <= least + near)[-1])
