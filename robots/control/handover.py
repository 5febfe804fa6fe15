"""Watching a trajectory that the arm's own controller plays."""

from robots.control.commands import corners
from robots.control.playback import STANDSTILL, Playback
from robots.control.safety import Monitor
from robots.drivers.driver import Driver
from robots.errors import DriverError
from robots.trajectory.editing import with_joints_at
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

# The controller has this many seconds to report the end of a motion, once the arm has settled.
_REPORT_SECONDS = 3.0
# A motion from rest begins later by this fraction of its duration, since a long one takes a while to write out.
_PREPARING = 0.02
# The most seconds by which the clock here is put back for one trajectory. An arm that is blocked looks late too.
_MAX_SLIP = 0.15


class Handover(Playback):
    """Its time runs `hand_over_lead` ahead of the controller's, so that a stop or a detour from there arrives in time.

    The controller obeys a speed slider by itself. So the pace stays at 1 here, and only the clock is slowed.
    """

    def __init__(self, trajectory: Trajectory, driver: Driver, unproven: bool, real_time: bool) -> None:
        super().__init__(trajectory, driver, unproven, real_time)
        self._handed: Trajectory | None = None
        # When the last target was due, on the monitor's clock.
        self._stepped_at = 0.0
        self._lead, self._is_at_work, self._slipped = driver.hand_over_lead or 0.0, True, 0.0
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
        """Below 1 while the arm shows that the controller began late, or a stop would begin too far ahead of it."""
        expected = self._lead + self._driver.usual_lag
        if self._slipped < _MAX_SLIP * self.rate and monitor.trail(plainly=True) * monitor.speed_scaling > expected:
            self._slipped += 0.5
            return 0.5
        return 1.0

    def step(self, monitor: Monitor) -> None:
        if self.trajectory is self._handed:
            return
        # A controller joins a new trajectory from where the arm is, and must not make up the arm's lag in a rush.
        lag = min(max(monitor.trail(plainly=False) * monitor.speed_scaling - self._lead, 0.0), self._driver.usual_lag)
        if not self.started or self._ticks_at_rest > self._lead * self.rate:
            self._hand_over_at_rest(monitor, lag)
        else:
            self._hand_over(monitor, lag)
        self._handed, self._is_at_work = self.trajectory, True
        self._ticks_at_rest = self._ticks_settled = 0
        self._slipped, self._ticks_to_wait = 0.0, self._ticks_to_wait + round(lag * self.rate)
        if not self.started:
            self._watch(monitor, 0.0)

    def _hand_over(self, monitor: Monitor, lag: float) -> None:
        elapsed = monitor.now() - self._stepped_at - self._ticks_to_wait / self.rate
        delay = self._lead + lag - elapsed * monitor.speed_scaling
        self._driver.hand_over(with_joints_at(self.trajectory, self._squeeze), delay)

    def _hand_over_at_rest(self, monitor: Monitor, lag: float) -> None:
        """An arm at rest can wait, so a trajectory that a busy machine wrote out too slowly gets a second chance."""
        self._stepped_at = monitor.now()
        self._ticks_to_wait = int(_PREPARING * self.trajectory.duration * self.rate)
        try:
            self._hand_over(monitor, lag)
        except DriverError as error:
            if error.kind != "late":
                raise
            self._ticks_to_wait = int(2 * (monitor.now() - self._stepped_at) * self.rate)
            self._stepped_at = monitor.now()
            self._hand_over(monitor, lag)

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
