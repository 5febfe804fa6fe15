"""The checks that stand between a trajectory and the motors. Drivers have none of their own."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from robots.control.loop import Clock, precise, ticks
from robots.control.report import Report
from robots.drivers.driver import Driver, State
from robots.errors import Cause, DriverError, listed
from robots.model.robot import Robot, joint_space_of
from robots.values import FloatArray

# How far the arm may be from a trajectory's start.
START_TOLERANCE = 0.02
_STALE_SECONDS = 0.1
# After a gap this long the arm has come to rest, and going on at full speed would jerk it.
_LATE_SECONDS = 0.25
# The lag that is allowed stops growing once the speed slider is this low.
MIN_SCALING = 0.05
# Teleoperation has no end, so a report keeps only the latest commands.
_MAX_ROWS = 200_000


def weights_of(robot: Robot) -> FloatArray:
    """What each joint's error counts for. A gripper's counts for nothing, since stalling is its job."""
    return joint_space_of(robot).weights * joint_space_of(robot).active


class Monitor:
    """Every reading and command of one motion passes through this, which raises at the first fault."""

    def __init__(self, driver: Driver, clock: Clock, tolerance: float, tool: str | None = None) -> None:
        self.driver, self.tolerance, self._tool = driver, tolerance, tool
        self._clock = precise(driver.device_clock or clock if clock is time else clock)
        self._weights = weights_of(driver.robot)
        self._stamp = -np.inf
        self._began = self._fresh_at = self._clock.monotonic()
        # The latest commands, in a ring that is written twice over, so that the last few are always one slice. The arm
        # may trail them, but must be near one.
        self._recent = np.empty((0, len(self._weights)))
        self._rows: deque[tuple[float, FloatArray, State, float, float]] = deque(maxlen=_MAX_ROWS)
        self._commands = self._window = 0
        self.speed_scaling = 1.0
        self._read_at, self._error, self._errors = self._began, 0.0, np.empty(0)
        self.q = self.read()

    def restart(self) -> None:
        """Count the motion's time from now."""
        self._began = self._fresh_at = self._clock.monotonic()

    def ticks(self) -> Iterator[int]:
        return ticks(self.driver.rate, self._clock)

    def now(self) -> float:
        return self._clock.monotonic()

    def sleep(self, seconds: float) -> None:
        self._clock.sleep(seconds)

    @property
    def state_age(self) -> float:
        """For how long the last reading had been repeated."""
        return max(self._read_at - self._fresh_at, 0.0)

    def wrench(self) -> FloatArray:
        """That of the last reading, for a motion that cannot go on without it."""
        wrench = self.state.wrench
        if wrench is None:
            if self._rows:
                raise DriverError("the arm no longer reports the force on its tool", "stale")
            raise DriverError(f"{type(self.driver).__name__} does not report the force on the tool, as State.wrench")
        if np.shape(wrench) != (6,) or not np.isfinite(wrench).all():
            raise DriverError(f"the arm reports the wrench {np.asarray(wrench).tolist()}", "not finite")
        return wrench

    def read(self) -> FloatArray:
        robot, self._read_at = self.driver.robot, self._clock.monotonic()
        with _as_link_fault():
            state = self.driver.read() if self._tool is None else self.driver._read_at(self._tool)
        now = self._clock.monotonic()
        if state.stopped:
            raise DriverError(f"the arm has stopped itself: {state.stopped}", "emergency stop")
        if (
            np.shape(state.q) != self._weights.shape
            or not np.isfinite([*state.q, state.stamp, state.speed_scaling]).all()
        ):
            raise DriverError(
                f"the arm reports {np.asarray(state.q).tolist()} for {listed(robot.joint_names)}", "not finite"
            )
        if state.stamp > self._stamp:
            self._stamp, self._fresh_at = state.stamp, now
        elif now - self._fresh_at > max(_STALE_SECONDS, 2.5 / self.driver.rate):
            raise DriverError(f"the arm has sent no new state for {now - self._fresh_at:.2f} s", "stale")
        if len(self._recent):
            errors = np.abs(self._trailed() - state.q) * self._weights
            self._errors = errors.max(axis=1)
            nearest = errors[self._errors.argmin()]
            self._error = float(nearest.max())
            if self._error > self.tolerance:
                joint = int(nearest.argmax())
                raise DriverError(
                    f"joint {robot.joint_names[joint]!r} is {self._error / self._weights[joint]:.3g} "
                    f"{robot.units[joint]} off its path, which is past the tracking tolerance; "
                    "it may be blocked, or the motion too fast for it",
                    cause=Cause("tracking", joint=robot.joint_names[joint], value=self._error, limit=self.tolerance),
                )
        self.state = state
        self.q, self.speed_scaling = state.q, min(max(float(state.speed_scaling), 0.0), 1.0)
        return state.q

    def trail(self) -> float:
        """The age in seconds of the latest command that the arm is near."""
        if not len(self._errors):
            return 0.0
        return int((self._errors[::-1] <= max(self._error, self.tolerance / 2)).argmax()) / self.driver.rate

    def _lag_ticks(self, speed_scaling: float) -> int:
        return int(self.driver.most_lag * self.driver.rate / max(speed_scaling, MIN_SCALING)) + 2

    def _trailed(self) -> FloatArray:
        """A speed slider lengthens the lag, and the arm needs a while to catch up once it is raised again."""
        size = len(self._recent) // 2
        self._window = max(self._lag_ticks(self.speed_scaling), self._window - 1)
        end = self._commands % size + size
        return self._recent[end - self._window : end]

    def offset(self, target: FloatArray) -> tuple[int, float]:
        """The joint that is furthest from a target, and its weighted error."""
        errors = np.abs(self.q - target) * self._weights
        return int(errors.argmax()), float(errors.max())

    def command(
        self,
        target: FloatArray,
        slack: float = 0.0,
        from_rest: bool = False,
        send: Callable[[FloatArray], object] | None = None,
        **notes: object,
    ) -> None:
        """`slack` is how much further than a tick's travel it may be from the last. `notes` go into the flight log.

        A command `from_rest` cannot be late. `send` takes the place of the driver's `command`.
        """
        driver, now = self.driver, self._clock.monotonic()
        if self._rows:
            sent_at, previous = self._rows[-1][:2]
            if (gap := now - self._began - sent_at) > max(_LATE_SECONDS, 4 / driver.rate) and not from_rest:
                raise DriverError(
                    f"the control loop was held up for {gap:.2f} s; plan again from where the arm is", "late"
                )
            for joint in np.flatnonzero(
                ~((np.abs(target - previous) - slack) * driver.rate <= driver.robot.max_velocity * 1.01)
            ).tolist():
                name = driver.robot.joint_names[joint]
                raise DriverError(f"the next command would make joint {name!r} jump", cause=Cause("step", joint=name))
        else:
            self._recent = np.tile(self.q, (2 * self._lag_ticks(MIN_SCALING), 1))
        with _as_link_fault():
            (send or driver.command)(target.copy())
        size = len(self._recent) // 2
        self._recent[self._commands % size :: size] = target
        self._commands += 1
        self._record(now - self._began, target, notes)
        latency = self._clock.monotonic() - self._read_at
        self._rows.append((now - self._began, target, self.state, latency, self._error))

    def _record(self, t: float, target: FloatArray, notes: Mapping[str, object]) -> None:
        """Called for each command that has been sent."""

    def report(self, completed: bool, goal: FloatArray | None = None) -> Report:
        """The goal is by default the last command."""
        times, commanded, states, latencies, errors = zip(*self._rows, strict=True) if self._rows else [()] * 5
        wrench = None
        if any(state.wrench is not None for state in states):
            wrench = np.array([state.wrench if np.shape(state.wrench) == (6,) else [np.nan] * 6 for state in states])
        goal = goal if goal is not None else commanded[-1] if self._rows else self.q
        final_error = float(np.abs(joint_space_of(self.driver.robot).difference(self.q, goal) * self._weights).max())
        measured = [state.q for state in states]
        t, sent, read, took, missed = map(np.array, (times, commanded, measured, latencies, errors))
        return Report(completed, t, sent, read, took, missed, final_error, wrench)


@contextmanager
def _as_link_fault() -> Iterator[None]:
    try:
        yield
    except DriverError:
        raise
    except (OSError, RuntimeError) as error:
        raise DriverError(f"the link to the arm failed: {error}", "link") from error


def is_moving(driver: Driver) -> bool:
    return driver._in_motion.locked()


@contextmanager
def sole_motion(driver: Driver) -> Iterator[None]:
    driver.check_open()
    if not driver._in_motion.acquire(blocking=False):
        raise DriverError("the arm is already playing a motion; stop that, or wait for it", "busy")
    try:
        if driver._reconnection:
            raise DriverError("the link has not been restored; call reconnect again", "link")
        yield
    finally:
        driver._in_motion.release()
