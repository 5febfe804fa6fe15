"""Going home from wherever the arm is."""

import threading
import time
from concurrent.futures import Future, wait
from typing import Any

from cspace.space import Space
from planners.errors import PlanningError
from planners.goals.arguments import checked_space
from planners.goals.ends import Goal
from planners.programs.calls import plan
from planners.programs.options import check_names
from robots.arguments import explains_arguments
from robots.control.execution import execute
from robots.control.loop import Clock, Flag
from robots.control.report import NOT_BEGUN, Report
from robots.drivers.driver import Driver
from robots.errors import DriverError
from robots.trajectory.trajectory import Trajectory
from robots.values import positive

_POLL_SECONDS = 0.01


class _Cancelled:
    def __init__(self, stop: Flag | None, clock: Clock, timeout: float) -> None:
        self._stop, self._clock, self._end = stop, clock, clock.monotonic() + timeout

    @property
    def timed_out(self) -> bool:
        return self._clock.monotonic() > self._end

    def is_set(self) -> bool:
        return self.timed_out or (self._stop is not None and self._stop.is_set())


@explains_arguments
def home(
    space: Space,
    driver: Driver,
    goal: Goal = "home",
    *,
    speed: float = 0.3,
    timeout: float = 30.0,
    stop: Flag | None = None,
    clock: Clock = time,
    torque: float | None = None,
    **options: Any,
) -> Report:
    """Plan from the measured pose, leaving a bad one first if need be, and move at a fraction of full speed.

    The goal is by default the SRDF state "home". `stop` cancels it at any point.
    So does the timeout, which then raises. It is in seconds. The other options are those of `plan`.

    Examples:
        >>> with robots.connect("sim", arm, start=start) as driver:
        ...     planners.home(space, driver, goal, speed=1).completed
        True
    """
    check_names("home", options)
    checked_space(space)
    if options.get("start_velocity") is not None:
        raise PlanningError("home plans from an arm that is at rest, so it takes no start_velocity")
    options = {"recover": True, "speed": speed, "timeout": timeout, "torque": torque} | options
    cancelled = _Cancelled(stop, clock, positive(timeout, "timeout", DriverError))
    start = driver.read().q
    planned: Future[Trajectory] = Future()

    def work() -> None:
        try:
            planned.set_result(plan(space, start, goal, **options))
        except Exception as error:  # raised again below, in the caller's thread
            planned.set_exception(error)

    # Nothing moves while it plans, so a cancelled search can be left to run out.
    threading.Thread(target=work, daemon=True, name="cspace homing").start()
    while not planned.done() and not cancelled.is_set():
        wait([planned], _POLL_SECONDS)
    report = execute(planned.result(), driver, stop=cancelled, clock=clock) if planned.done() else NOT_BEGUN
    if not report.completed and cancelled.timed_out:
        raise DriverError(f"the arm was not home within {timeout:g} s, and has stopped", "timeout")
    return report
