"""Running a servo on a driver, with the checks and the log of `robots.execute`."""

import copy
import os
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from cspace.space import Space, validator_of
from planners.errors import PlanningError
from planners.goals.arguments import checked_space
from planners.servo.servo import Servo, check_same_robot, is_guarded, lowered_limits
from planners.servo.targets import Target, TargetReader
from robots.arguments import check_kinds, explains_arguments
from robots.control.background import Background
from robots.control.flight_log import recording, role_of
from robots.control.loop import Clock, Flag, precise
from robots.control.report import Report
from robots.control.safety import Monitor, holding_on_fault, sole_motion, stop_squeezing, with_squeeze
from robots.drivers.driver import Driver
from robots.errors import Cause, DriverError
from robots.model.limits import Limit
from robots.values import positive


@explains_arguments
class ServoLoop(Background):
    """Runs a `Servo` on a driver, in a thread that starts at once, until `stop()` or the `stop` flag.

    It follows the last target that was given to `send`. The arm brakes once that is `timeout` seconds old, and goes on
    with the next. `log` is a new file for the flight log. Any thread may call its methods.

    Examples:
        >>> with robots.connect("sim", arm, start=start) as driver:
        ...     loop = planners.ServoLoop(space, driver)
        ...     loop.send(planners.Twist((0, 0.05, 0)))
        ...     loop.stop()
        ...     report = loop.wait()
    """

    def __init__(
        self,
        space: Space,
        driver: Driver,
        *,
        timeout: float = 0.2,
        max_velocity: Limit | None = None,
        max_acceleration: Limit | None = None,
        log: str | os.PathLike[str] | None = None,
        stop: Flag | None = None,
        clock: Clock = time,
    ) -> None:
        check_kinds(ServoLoop.__init__, driver=driver, log=log, stop=stop, clock=clock)
        check_same_robot(space, driver.robot, "the driver")
        if driver.read_only:
            raise DriverError("the driver is read-only, so it cannot be commanded")
        driver.check_open()
        self._space, self._driver, self._log, self._clock = space, driver, log, clock
        self._timeout = positive(timeout, "timeout", PlanningError)
        self._limits = lowered_limits(driver.robot, max_velocity, max_acceleration)
        self._reader, self._updates = TargetReader(driver.robot, driver.rate), deque[Space](maxlen=1)
        self._sent: tuple[Target, float] = None, 0.0
        self._held_back: Cause | None = None
        super().__init__(self._run, stop, driver)

    def send(self, target: Target) -> None:
        """Follow this from the next tick on; see `Servo.step`. If the loop has ended, this raises why."""
        if self.done:
            self.wait()
            raise DriverError("the loop has been stopped; start another")
        self._reader.check(target)
        self._sent = copy.deepcopy(target), precise(self._clock).monotonic()

    def update(self, space: Space) -> None:
        """As `Servo.update`."""
        check_same_robot(space, self._driver.robot, "the driver")
        self._updates.append(space)

    @property
    def held_back(self) -> Cause | None:
        """As `Servo.held_back`, for the last tick. Its kind is "timeout" while targets have stopped coming."""
        return self._held_back

    def _run(self, stop: Flag) -> Report:
        driver, clock = self._driver, self._clock
        with sole_motion(driver):
            start, (velocity, acceleration) = Monitor(driver, clock, driver.tracking_tolerance).q, self._limits
            servo = Servo(self._space, start, rate=driver.rate, max_velocity=velocity, max_acceleration=acceleration)

            def next_target() -> Target:
                if self._updates:
                    servo.update(self._updates.pop())
                target, sent_at = self._sent
                if target is not None and precise(clock).monotonic() - sent_at > self._timeout:
                    self._held_back = Cause("timeout", "targets have stopped coming", limit=self._timeout)
                    return None
                self._held_back = servo.held_back
                return target

            header = {"roles": {"arm": role_of(driver)}, "guard": guard_of(self._space)}
            with recording(self._log, "servo", driver, **header) as recorder, holding_on_fault(driver):
                monitor = Monitor(driver, clock, driver.tracking_tolerance, recorder)
                run_servo(servo, driver, monitor, next_target, stop)
        return monitor.report(True)


def run_servo(
    servo: Servo,
    driver: Driver,
    monitor: Monitor,
    next_target: Callable[[], Target],
    stop: Flag,
    notes: dict[str, Any] | None = None,
    *,
    keeps_grip: bool = False,
    on_stopping: Callable[[], None] = lambda: None,
) -> None:
    """Until `stop` is set, or `next_target` raises, and the arm has then braked. `notes` go into each tick's record.

    Unless it `keeps_grip`, the servo places jaws that were left pressing on something. `on_stopping` is called
    once: before the arm brakes, or at a fault of its own.
    """
    fault: Exception | None = None
    if not keeps_grip:
        stop_squeezing(driver)
    was_stopping = False
    try:
        for _ in monitor.ticks():
            stopping, was_at_rest, target = fault is not None or stop.is_set(), not servo.velocity.any(), None
            if stopping and not was_stopping:
                was_stopping, fault = True, _failure_of(on_stopping, fault)
            if stopping and was_at_rest:
                break
            monitor.read()
            try:
                target = None if stopping else next_target()
            except Exception as error:  # raised once the arm has stopped
                fault = error
            # An arm at rest may take its time, as to find a way out of a touch.
            command = with_squeeze(driver, servo.step(target))
            monitor.command(command, from_rest=was_at_rest, **(notes or {}), guarded=is_guarded(servo))
    finally:
        if not was_stopping:
            _failure_of(on_stopping, fault)
    if fault:
        raise fault


def _failure_of(step: Callable[[], None], earlier: Exception | None) -> Exception | None:
    """The first fault is the one to raise, and none may keep the arm from braking."""
    try:
        step()
    except Exception as error:
        return earlier or error
    return earlier


def guard_of(space: Space) -> dict[str, Any]:
    """For a flight log's header."""
    return {"scene": validator_of(checked_space(space)).scene_digest, "margin": space.margin}
