"""Running a servo on a driver, with the checks and the log of `robots.execute`."""

import copy
import os
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from cspace.space import Space, validator_of
from planners.errors import PlanningError
from planners.goals.arguments import checked_space, within_torque
from planners.servo.servo import Servo, check_same_robot, dynamics_in, is_guarded, lowered_limits, state_of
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

# As fractions of their travel: jaws that stop this far short of their command hold something, and a target must be this
# much wider than they are to let it go; jaws that are this near their command have lost it.
_STALLED, _SLIPPED = 0.03, 0.01


@explains_arguments
class ServoLoop(Background):
    """Runs a `Servo` on a driver, in a thread that starts at once, until `stop()`, the `stop` flag or the script's end.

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
        torque: float | None = None,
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
        self._torque = torque
        within_torque(space, torque)
        self._reader, self._updates = TargetReader(driver.robot, driver.rate), deque[Space](maxlen=1)
        self._reader.space = space
        self._sent: tuple[Target, float] = None, 0.0
        self._held_back: Cause | None = None
        super().__init__(self._run, stop, driver, is_endless=True)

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
        self._reader.space = space
        self._updates.append(space)

    @property
    def held_back(self) -> Cause | None:
        """As `Servo.held_back`, for the last tick. Its kind is "timeout" while targets have stopped coming."""
        return self._held_back

    def _run(self, stop: Flag) -> Report:
        driver, clock = self._driver, self._clock
        with controlling(driver, clock, stop) as control:
            start, (velocity, acceleration) = control.q, self._limits
            servo = Servo(
                self._space,
                start,
                rate=driver.rate,
                max_velocity=velocity,
                max_acceleration=acceleration,
                torque=self._torque,
            )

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
    on_stopping: Callable[[], None] = lambda: None,
) -> None:
    """Until the arm must stop, or `until` is set, and it has then braked. `notes` go into each tick's record.

    `on_stopping` is called once: before the arm brakes, or at a fault of its own.
    """
    control.carry(dynamics_in(servo))
    _take_over_grips(servo, control)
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
            q = servo.step(None) if q is None else q
            _adjust_grips(servo, control)
            command = control.with_squeeze(q)
            # An arm at rest may take its time, as to find a way out of a touch.
            control.command(command, from_rest=was_at_rest, **(notes or {}), guarded=is_guarded(servo))
    finally:
        if not stopping:
            with control.braking_on_error():
                on_stopping()
    _leave_grips(servo, control)


def _take_over_grips(servo: Servo, control: Control) -> None:
    """To the servo, jaws that press on something stay where they are measured to be."""
    robot, state = control.driver.robot, state_of(servo)
    for joint, pressed in control.squeeze.items():
        if abs(pressed - state.q[joint]) > _SLIPPED * (robot.upper[joint] - robot.lower[joint]):
            state.gripping[joint] = True
        else:
            control.stop_squeezing([joint])


def _adjust_grips(servo: Servo, control: Control) -> None:
    """A target may tighten a grip, or open it. The command then eases back to the jaws, before the servo moves them."""
    robot, state = control.driver.robot, state_of(servo)
    for joint, pressed in control.squeeze.items() if state.streak else ():
        measured, asked = state.q[joint], np.clip(state.target[joint], robot.lower[joint], robot.upper[joint])
        closing, most = np.sign(pressed - measured), state.max_velocity[joint]
        opens = (measured - asked) * closing > _STALLED * (robot.upper[joint] - robot.lower[joint])
        if not closing or (opens and not state.holding[joint]):
            asked = measured
        elif (asked - pressed) * closing <= 0:
            continue
        if not closing:
            state.gripping[joint] = False
            control.stop_squeezing([joint])
        else:
            control.keep_squeezing({joint: float(np.clip(asked, pressed - most, pressed + most))})


def _leave_grips(servo: Servo, control: Control) -> None:
    """Jaws that this loop closed on something go on pressing through the next motion."""
    robot, q = control.driver.robot, servo.q
    for gripper in robot.grippers.values():
        joints = [robot.joint_names.index(name) for name in gripper.joints if name in robot.joint_names]
        if joints and gripper.percent(control.q[joints[0]]) - gripper.percent(q[joints[0]]) > 100 * _STALLED:
            control.keep_squeezing({joint: float(q[joint]) for joint in joints})


def guard_of(space: Space) -> dict[str, Any]:
    """For a flight log's header."""
    return {"scene": validator_of(checked_space(space)).scene_digest, "margin": space.margin}
