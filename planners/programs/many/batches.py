"""Some problems as one task. One that goes to another process leaves out the robots that have been sent already."""

from __future__ import annotations

import threading
import time
import uuid
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cspace.space import Space
from planners.errors import PlanningError
from planners.goals.deadline import abandoned
from planners.goals.ends import Goal
from planners.programs.calls import plan
from planners.programs.many.packets import Packet, pack, unpack
from robots.errors import MotionError
from robots.model.configuration import Configuration
from robots.model.robot import Robot
from robots.trajectory.trajectory import Trajectory
from robots.values import cached_property

Problem = tuple[Space, Configuration, Goal]
Outcome = Trajectory | MotionError

SMALLEST_BATCH = 8
# A larger batch gives back what is left of it after this long, since its problems are slower than was thought.
_MAX_SECONDS = 1.0
_MAX_ROBOTS_KEPT = 8

# In a worker's process, the robots that it was sent, by name. The oldest comes first.
_received: dict[str, Robot] = {}


class Answer:
    """The outcomes of a batch's first problems, and the time they took. It has none if the worker lacks a robot."""

    def __init__(self, outcomes: list[Outcome], seconds: float) -> None:
        self.outcomes, self.seconds = outcomes, seconds

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked_answer, (pack(self.outcomes), self.seconds)


def _unpacked_answer(packet: Packet, seconds: float) -> Answer:
    return Answer(unpack(packet, {}), seconds)


@dataclass
class _Sent:
    name: str
    packet: Packet
    # How many more batches take the packet along.
    copies: int


class SentRobots:
    """Each robot goes with as many batches as there are workers, and then only where a worker turns out to lack it."""

    def __init__(self, workers: int) -> None:
        self._workers, self._sent = workers, weakref.WeakKeyDictionary[Robot, _Sent]()

    def of(self, robot: Robot) -> _Sent:
        if robot not in self._sent:
            self._sent.setdefault(robot, _Sent(uuid.uuid4().hex, pack(robot), self._workers))
        return self._sent[robot]


class Batch:
    """A plain object, since Dask would look inside lists, tuples and dataclasses."""

    def __init__(
        self,
        problems: list[Problem],
        options: dict[str, Any],
        stop: threading.Event,
        robots: SentRobots,
        with_all_robots: bool,
    ) -> None:
        self.problems, self._options, self._stop = problems, options, stop
        self._robots, self._with_all_robots = robots, with_all_robots

    def __call__(self) -> Answer:
        token = abandoned.set(self._stop)
        try:
            return _solved(self.problems, self._options, time.monotonic(), self._stop.is_set)
        finally:
            abandoned.reset(token)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Packed, self._packed

    @cached_property
    def _packed(self) -> tuple[Packet, dict[str, Packet | None], dict[str, Any]]:
        packets: dict[str, Packet | None] = {}

        def name_of(robot: Robot) -> str:
            sent = self._robots.of(robot)
            packets[sent.name] = sent.packet if sent.copies > 0 or self._with_all_robots else None
            sent.copies -= 1
            return sent.name

        return pack(self.problems, name_of), packets, self._options


class _Packed:
    """A batch in another process, which no event can reach."""

    def __init__(self, problems: Packet, robots: dict[str, Packet | None], options: dict[str, Any]) -> None:
        self._problems, self._robots, self._options = problems, robots, options

    def __call__(self) -> Answer:
        began, robots = time.monotonic(), {}
        for name, packet in self._robots.items():
            robot = _received.get(name) or (packet and unpack(packet, {}))
            if robot is None:
                return Answer([], 0.0)
            robots[name] = _received[name] = robot
        for name in list(_received)[:-_MAX_ROBOTS_KEPT]:
            _received.pop(name, None)
        return _solved(unpack(self._problems, robots), self._options, began, lambda: False)


def _solved(problems: list[Problem], options: dict[str, Any], began: float, is_stopped: Callable[[], bool]) -> Answer:
    outcomes: list[Outcome] = []
    for problem in problems:
        if is_stopped() or (len(outcomes) >= SMALLEST_BATCH and time.monotonic() - began > _MAX_SECONDS):
            break
        outcomes.append(_outcome(problem, options))
    return Answer(outcomes, time.monotonic() - began)


def _outcome(problem: Problem, options: dict[str, Any]) -> Outcome:
    if not isinstance(problem, tuple | list) or len(problem) != 3:
        return PlanningError("each problem must be (space, start, goal)")
    try:
        return plan(*problem, **options)
    except MotionError as error:
        # A traceback would keep the problem's space alive for as long as the result.
        return error.with_traceback(None)
