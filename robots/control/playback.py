"""Stepping along a trajectory, one command a tick."""

from __future__ import annotations

import bisect
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Protocol

import numpy as np

from robots.control.commands import check_playable, corners, usable_acceleration
from robots.control.safety import Monitor
from robots.drivers.driver import Driver
from robots.errors import DriverError
from robots.trajectory.editing import at_rest, is_timed
from robots.trajectory.efforts import by_loading
from robots.trajectory.time_map import TimeMap
from robots.trajectory.trajectory import MEETING_GAP, Trajectory, braked
from robots.values import BoolArray, FloatArray

# At less than this fraction of its speed, an arm is at rest.
STANDSTILL = 1e-3
# A change of pace uses this fraction of the acceleration that is to spare.
_SLEW = 0.9
# Fractions of that change, in the order tried.
_TRIALS = np.array([1, 0.5, 0.25, 0.1, 0])
_TIME_ROUNDING = 1e-6


class Guard(Protocol):
    """Asked on each tick, with the time in `trajectory` of the last command. `planners.Replanner` is one.

    It gives None to go on, or a trajectory to play instead, which starts from the state at that time.

    Examples:
        >>> seen = []
        >>> with robots.connect("sim", arm, start=start) as driver:
        ...     report = robots.execute(motion, driver, guard=lambda trajectory, t: seen.append(t))
        >>> seen == sorted(seen)
        True
    """

    def __call__(self, trajectory: Trajectory, t: float, /) -> Trajectory | None: ...


# Set while a guard is asked. A `Replanner` finds the loop through it, even inside a guard of the user's own.
consulting: ContextVar[Playback | None] = ContextVar("consulting", default=None)


class Playback:
    """The trajectory in hand. Each tick takes one step along it, so a late loop slows the arm and never jumps.

    `real_time` is false if the loop's clock stands still unless it sleeps.
    """

    def __init__(self, trajectory: Trajectory, driver: Driver, unproven: bool, real_time: bool) -> None:
        check_playable(trajectory, driver, unproven)
        self._driver, self._unproven, self.real_time = driver, unproven, real_time
        self.rate, self.max_acceleration = driver.rate, usable_acceleration(driver)
        for loading in trajectory.proof.loadings[:1] if trajectory.proof else ():
            # Braking within limits on effort needs kernels, which must be loaded before the arm moves.
            loading.dynamics.efforts(trajectory.start)
            trajectory.braking(0.0, self.max_acceleration)
        self.started = self.braking = False
        # Whether the latest stop leaves a part of the motion out. A round trip may be at its end's pose all the same.
        self._stops_short = False
        # A guard sets this to keep the loop going for another tick, though the trajectory has ended.
        self.held = False
        # The same for an arm that came late to a last wait, and has yet to see it out.
        self.dwells = False
        # The fraction of the trajectory's own speed that it is played at.
        self._pace = 1.0
        self._stop: Trajectory | None = None
        # The last two targets. They are the same while the arm is at rest.
        self._previous = self._latest = trajectory.start
        self._squeeze: dict[int, float] = {}
        self._pressed: set[int] = set()
        self._slack = 2 * trajectory._rounding.total
        self._progress = TimeMap.linear(trajectory.duration, 0.0, trajectory.duration)
        # It is false once a guard has played a trajectory that was not expected.
        self.knows_progress = True
        self.expect(trajectory, self._progress)
        self._take(trajectory)

    def keep_squeeze(self, squeeze: Mapping[int, float]) -> list[int]:
        """Jaws that are pressing on something go on pressing, unless the trajectory moves them. It gives those."""
        pieces, end = self.trajectory.coefficients, self.trajectory.end
        still = (pieces[:, 0] == end).all(axis=0) & ~pieces[:, 1:].any(axis=(0, 1))
        self._squeeze = {joint: target for joint, target in squeeze.items() if still[joint]}
        return [joint for joint in squeeze if not still[joint]]

    def press(self, targets: Mapping[int, float]) -> None:
        """Until the next call, these joints get these targets, whatever the trajectory says."""
        kept = {joint: target for joint, target in self._squeeze.items() if joint not in self._pressed}
        self._squeeze, self._pressed = kept | dict(targets), set(targets)

    def _take(self, trajectory: Trajectory) -> None:
        expected, progress = self._expected
        self.knows_progress &= trajectory is expected
        self._progress = progress if trajectory is expected else TimeMap.linear(0.0, self.progress, self.progress)
        # A guard that holds the loop is still stopping, if by another way.
        self.is_interrupted = trajectory is self._stop or self.held
        self.trajectory, self._corners = trajectory, corners(trajectory)
        # The time of the last command, and the same in ticks, which adds up without rounding at full pace.
        self.time = self._ticks = 0.0
        if trajectory is self._stop:
            self._pace = 1.0

    @property
    def progress(self) -> float:
        """How far along the motion that it began with the last command was, in that motion's seconds. It never falls.

        It is right to a millisecond. It stands still during a guard's trajectory, unless told to `expect` that.
        """
        return self._progress.source_at(self.time)

    def expect(self, trajectory: Trajectory, progress: TimeMap) -> None:
        """If this trajectory is the next to be played, `progress` maps its times to those of the first."""
        self._expected = trajectory, progress

    @property
    def finished(self) -> bool:
        return self.started and self.time == self.trajectory.duration

    @property
    def cut_short(self) -> bool:
        return self._stops_short and self.trajectory is self._stop

    def catch_up(self, monitor: Monitor) -> None:
        """Before a tick's reading, for an arm that moves on by itself."""

    def step(self, monitor: Monitor) -> None:
        monitor.command(self.next_target(monitor.speed_scaling), self._slack)

    def is_done(self) -> bool:
        """Asked on each tick once the arm has settled."""
        return self._driver._is_motion_done()

    def next_target(self, speed_scaling: float) -> FloatArray:
        if self.started:
            self._advance(speed_scaling)
        else:
            self.started = True
            self._begin(speed_scaling)
        self._previous, self._latest = self._latest, self.trajectory.at(self.time)
        target = self._latest.copy()
        for joint, value in self._squeeze.items():
            target[joint] = value
        return target

    def _begin(self, speed_scaling: float) -> None:
        self._pace = speed_scaling

    def _advance(self, speed_scaling: float) -> None:
        if self.finished:
            self._pace = speed_scaling
            return
        # A stop begins at the speed that the arm has, and is as fast as can be already.
        if speed_scaling != self._pace and self.trajectory is not self._stop:
            self._pace = self._pace_towards(speed_scaling)
        self._move_on(self._pace)

    def _move_on(self, ticks: float) -> None:
        ahead = bisect.bisect_right(self._corners, self.time)
        limit = self._corners[ahead] if ahead < len(self._corners) else self.trajectory.duration
        self._ticks += ticks
        self.time = self._ticks / self.rate
        if self._ticks >= limit * self.rate - 1e-9:
            self.time, self._ticks = limit, limit * self.rate

    def _pace_towards(self, wanted: float) -> float:
        """At a pace r, a joint accelerates at q'' r^2 + q' r'. So r changes as fast as the limits leave room for."""
        instants, sense = (
            [self.time - 1 / self.rate, self.time, self.time + 1 / self.rate],
            np.sign(wanted - self._pace),
        )
        velocity, acceleration = (self.trajectory.at(instants, order) for order in (1, 2))
        spare = self.max_acceleration - np.sign(velocity) * sense * acceleration * self._pace**2
        step = _SLEW * float((spare.clip(0) / np.maximum(np.abs(velocity), 1e-9)).min()) / self.rate
        # Lines between samples have no acceleration of their own, so the next target is tried too.
        changes = np.clip(wanted - self._pace, -step, step) * _TRIALS
        targets = self.trajectory.at(self.time + (self._pace + changes) / self.rate)
        accelerations = np.abs(targets - 2 * self._latest + self._previous) * self.rate**2
        allowed = (accelerations <= np.maximum(self.max_acceleration, accelerations[-1])).all(axis=1)
        allowed &= self._are_within_efforts(changes, velocity[1], acceleration[1])
        change = float(changes[allowed.argmax()])
        return wanted if change == wanted - self._pace else self._pace + change

    def _are_within_efforts(self, changes: FloatArray, velocity: FloatArray, acceleration: FloatArray) -> BoolArray:
        """For changes of pace in this tick, of which the last is none, and the trajectory's own rates."""
        loadings = self.trajectory.proof.loadings if self.trajectory.proof else ()
        for dynamics, _ in by_loading(loadings, np.array([self.time])):
            paces = (self._pace + changes)[:, None]
            rates = velocity * paces, acceleration * paces**2 + velocity * changes[:, None] * self.rate
            efforts = np.abs(dynamics.efforts(self._latest, *rates))
            return (efforts <= np.maximum(dynamics.limits, efforts[-1])).all(axis=1)
        return np.ones(len(changes), np.bool_)

    def stop(self, max_acceleration: FloatArray) -> tuple[Trajectory, TimeMap]:
        """The fastest stop along the path from the last command, and where it is along the trajectory in hand.

        A guard may return it, and it is never refused. It is in real time: it begins at the speed that the slider has
        left the arm, and is not slowed any further.
        """
        was_stopping = self.trajectory is self._stop
        if self._pace < STANDSTILL or (self.time == 0 and np.array_equal(self._previous, self._latest)):
            self._stop, clock = at_rest(self.trajectory, self.time), TimeMap.linear(0.0, self.time, self.time)
        else:
            self._stop, clock = braked(self.trajectory.scaled(self._pace), self.time / self._pace, max_acceleration)
            clock = clock._replace(sources=(clock.sources * self._pace).clip(self.time, self.trajectory.duration))
        self.expect(self._stop, self._progress.through(clock))
        left = (self.trajectory.duration - self.time) / max(self._pace, STANDSTILL)
        self._stops_short = self._stop.duration < left - _TIME_ROUNDING or (self._stops_short and was_stopping)
        return self._stop, clock

    def brake(self) -> None:
        self._take(self.stop(self.max_acceleration)[0])
        self.braking, self.held = True, False

    def check(self, other: Trajectory, velocity: FloatArray) -> None:
        """Raise if an arm with this velocity may not play it. Any thread may ask."""
        check_playable(other, self._driver, self._unproven, velocity)

    def consult(self, guard: Guard) -> None:
        self.held, token = False, consulting.set(self)
        try:
            other = guard(self.trajectory, self.time)
        finally:
            consulting.reset(token)
        if other is None:
            return
        if is_timed(self.trajectory):
            raise DriverError(
                "a guard cannot change a motion among moving obstacles, which is proven only at its own timing; "
                "the arm has braked. Stop it with stop=, and plan again"
            )
        if other is not self._stop:
            self.check(other, self.trajectory.at(self.time, 1))
        if np.abs(other.start - self.trajectory.at(self.time)).max() > MEETING_GAP:
            raise DriverError("the guard's trajectory does not start where the arm is", "step")
        self._take(other)
