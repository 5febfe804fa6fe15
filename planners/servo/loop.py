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
from robots.control.controlling import Control, controlling
from robots.control.loop import Clock, Flag, precise
from robots.control.report import Report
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
        with controlling(driver, clock, stop) as control:
            start, (velocity, acceleration) = control.q, self._limits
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

            control.begin("servo", self._log, guard=guard_of(self._space))
            run_servo(servo, control, next_target)
        return control.report(True)


def run_servo(
    servo: Servo,
    control: Control,
    next_target: Callable[[], Target],
    notes: dict[str, Any] | None = None,
    *,
    until: Flag | None = None,
    keeps_grip: bool = False,
    on_stopping: Callable[[], None] = lambda: None,
) -> None:
    """Until the arm must stop, or `until` is set, and it has then braked. `notes` go into each tick's record.

    Unless it `keeps_grip`, the servo places jaws that were left pressing on something. `on_stopping` is called
    once: before the arm brakes, or at a fault of its own.
    """
    if not keeps_grip:
        control.stop_squeezing(control.squeeze)
    stopping = False
    try:
        for _ in control.ticks():
            was_at_rest, q = not servo.velocity.any(), None
            if not stopping and (control.must_stop() or (until is not None and until.is_set())):
                stopping = True
                with control.braking_on_error():
                    on_stopping()
            if stopping and was_at_rest:
                break
            control.read()
            if not stopping:
                with control.braking_on_error():
                    q = servo.step(next_target())
            command = control.with_squeeze(servo.step(None) if q is None else q)
            # An arm at rest may take its time, as to find a way out of a touch.
            control.command(command, from_rest=was_at_rest, **(notes or {}), guarded=is_guarded(servo))
    finally:
        if not stopping:
            with control.braking_on_error():
                on_stopping()


def guard_of(space: Space) -> dict[str, Any]:
    """For a flight log's header."""
    return {"scene": validator_of(checked_space(space)).scene_digest, "margin": space.margin}
