"""Handing a trajectory to the arm's own controller, a stretch at a time, and watching it play."""

import math

import numpy as np

from robots.control.commands import corners
from robots.control.playback import STANDSTILL, Playback
from robots.control.safety import Monitor
from robots.drivers.driver import Driver
from robots.errors import DriverError
from robots.trajectory.editing import cut, with_joints_at
from robots.trajectory.trajectory import Trajectory, joined
from robots.values import FloatArray

# The controller has this many seconds to report the end of a motion, once the arm has settled.
_REPORT_SECONDS = 3.0
# The seconds of a motion that the controller gets at a time.
_STRETCH = 0.5
# The next stretch may go once the first of these is left, and must at the second, which outlasts any tick that is not
# a fault for being late.
_EARLIEST, _LATEST = 0.35, 0.25
# The most seconds by which the clock here is put back as a motion sets off. An arm that is blocked looks late too.
_MAX_SLIP = 0.15


class Handover(Playback):
    """Its time runs `hand_over_lead` ahead of the controller's, so that a stop or a detour from there arrives in time.

    Each stretch ends in a stop along the path, which is played only if this process dies before it sends the next. The
    controller joins each from the state that it last commanded, so the arm's lag plays no part in the timing.

    The controller obeys a speed slider by itself. So the pace stays at 1 here, and only the clock is slowed.
    """

    def __init__(self, trajectory: Trajectory, driver: Driver, unproven: bool, real_time: bool) -> None:
        super().__init__(trajectory, driver, unproven, real_time)
        self._handed: Trajectory | None = None
        # When the last target was due, on the monitor's clock.
        self._stepped_at = 0.0
        # The time in the trajectory at which the controller would begin to brake by itself.
        self._handed_until = math.inf
        self._lead, self._is_at_work, self._slip_left = driver.hand_over_lead or 0.0, True, 0.0
        self._ticks_to_wait = self._ticks_at_rest = self._ticks_settled = 0

    def _take(self, trajectory: Trajectory) -> None:
        if corners(trajectory):
            raise DriverError(
                "the trajectory's velocity jumps at its corners, which the arm's controller would cut if it had to "
                "brake; plan it with the trapezoid profile"
            )
        super()._take(trajectory)

    def _begin(self, speed_scaling: float) -> None:
        pass

    def _advance(self, speed_scaling: float) -> None:
        self._move_on(speed_scaling)

    def catch_up(self, monitor: Monitor) -> None:
        """The controller does not wait for a late loop, so this takes every step that is due."""
        if self.braking and not self.finished and monitor.speed_scaling < STANDSTILL:
            raise DriverError("the arm is paused, so its stop cannot be played; it is held", "emergency stop")
        for _ in range(round((monitor.now() - self._stepped_at) * self.rate) if self.started else 0):
            self._stepped_at += 1 / self.rate
            self._ticks_at_rest = self._ticks_at_rest + 1 if self.finished else 0
            if self._ticks_to_wait:
                self._ticks_to_wait -= 1
                self._watch(monitor, 0.0)
            else:
                self._watch(monitor, self._slip(monitor))

    def _slip(self, monitor: Monitor) -> float:
        """Below 1 while the arm shows that the controller began late, or the next stretch would begin too far ahead."""
        expected = self._lead + self._driver.usual_lag
        if self._slip_left > 0 and monitor.trail() * monitor.speed_scaling > expected:
            self._slip_left -= 0.5 / self.rate
            return 0.5
        return 1.0

    def step(self, monitor: Monitor) -> None:
        if self.trajectory is self._handed:
            self._renew(monitor)
            return
        if not self.started or self._ticks_at_rest > self._lead * self.rate:
            self._hand_over_at_rest(monitor)
        else:
            self._hand_over(monitor)
        self._handed, self._is_at_work = self.trajectory, True
        self._ticks_at_rest = self._ticks_settled = 0
        if not self.started:
            self._watch(monitor, 0.0)

    def _renew(self, monitor: Monitor) -> None:
        left = self._handed_until - self.time
        if left > _EARLIEST or (left > _LATEST and not self._is_bridged_within_limits()):
            return
        try:
            self._hand_over(monitor)
        except DriverError as error:
            # While the last stretch lasts, the next tick can try again.
            if error.kind != "late" or left <= 0:
                raise

    def _is_bridged_within_limits(self) -> bool:
        """The controller joins a stretch by a cubic over the lead, which overshoots where the acceleration switches."""
        ends = [self.time - self._lead, self.time]
        mean_speed = np.diff(self.trajectory.at(ends), axis=0) / self._lead
        accelerations = (6 * mean_speed - np.array([[4, 2], [2, 4]]) @ self.trajectory.at(ends, 1)) / self._lead
        return bool((np.abs(accelerations) <= 1.001 * self.max_acceleration).all())

    def _hand_over(self, monitor: Monitor) -> None:
        motion, until = self.trajectory, self.time + _STRETCH
        if until >= motion.duration or motion is self._stop:
            stretch, until = cut(motion, self.time, motion.duration) if self.time else motion, math.inf
        else:
            stretch = joined([cut(motion, self.time, until), motion.braking(until, self.max_acceleration)])
        elapsed = monitor.now() - self._stepped_at - self._ticks_to_wait / self.rate
        self._driver.hand_over(with_joints_at(stretch, self._squeeze), self._lead - elapsed * monitor.speed_scaling)
        self._handed_until, self._slip_left = until, 0.0

    def _hand_over_at_rest(self, monitor: Monitor) -> None:
        """An arm at rest can wait, so a trajectory that a busy machine wrote out too slowly gets a second chance."""
        self._stepped_at, self._ticks_to_wait = monitor.now(), 0
        try:
            self._hand_over(monitor)
        except DriverError as error:
            if error.kind != "late":
                raise
            self._ticks_to_wait = int(2 * (monitor.now() - self._stepped_at) * self.rate)
            self._stepped_at = monitor.now()
            self._hand_over(monitor)
        self._slip_left = _MAX_SLIP

    def _watch(self, monitor: Monitor, ticks: float) -> None:
        monitor.command(self.next_target(ticks * monitor.speed_scaling), self._slack, send=self._supervise)

    def _supervise(self, target: FloatArray) -> None:
        self._is_at_work = self._driver.supervise(target)

    def is_done(self) -> bool:
        self._ticks_settled += 1
        if self._is_at_work and self._ticks_settled > _REPORT_SECONDS * self.rate:
            raise DriverError("the arm has come to rest, but its controller has not reported the end", "timeout")
        # However short the motion, the controller begins it only after the lead.
        return not self._is_at_work and self._ticks_at_rest > self._lead * self.rate
