"""Keeping a motion to its own time, where its proof holds at no other."""

import math
from collections.abc import Callable, Mapping

from robots.control.handover import Handover
from robots.control.loop import Clock
from robots.control.playback import Playback
from robots.control.safety import Monitor
from robots.errors import Cause, DriverError
from robots.geometry.moving import Moving
from robots.trajectory.proof import tracking_margin
from robots.trajectory.trajectory import Trajectory
from robots.values import numbers

# A start that is further off than so many seconds was given on another clock.
_FURTHEST_START = 3600.0


class Punctuality:
    """Commands go out as much sooner as the arm usually trails them. `start_time` is on the `clock`."""

    def __init__(
        self,
        trajectory: Trajectory,
        monitor: Monitor,
        start_time: float | None,
        clock: Clock,
        courses: Mapping[str, Moving] | None = None,
    ) -> None:
        timing, driver = trajectory.proof and trajectory.proof.timing, monitor.driver
        self._monitor, self._is_timed, self._zero, self._commands = monitor, bool(timing), start_time, 0
        self._courses = courses if courses and start_time is not None else {}
        # A simulator's time passes with its commands, however busy the machine is.
        self._counts_ticks = driver.simulated
        self._margin, self._speed = tracking_margin(trajectory.proof), timing.speed if timing else 0.0
        self._tolerance = max(self._margin / self._speed, 1 / driver.rate) if self._speed else math.inf
        if timing and not driver._lags_evenly:
            raise DriverError(
                "the motion is proven among moving obstacles, and only at its own timing, which this driver cannot "
                "keep, as its lag grows with speed; use one that hands the motion to a controller, such as ros2"
            )
        if start_time is not None:
            given = numbers(start_time, "start_time", DriverError)
            if given.ndim or not (ahead := float(given) - clock.monotonic()) < _FURTHEST_START or ahead == -math.inf:
                raise DriverError(f"start_time must be within the next hour of time.monotonic(), not {start_time!r}")
            self._zero = monitor.now() + ahead
        elif timing and not driver.simulated:
            raise DriverError(
                "the motion is proven among moving obstacles, and only if it starts at their time zero; give that "
                "as start_time=, in the seconds of time.monotonic()"
            )

    def wait(self, playback: Playback, is_stopped: Callable[[], bool]) -> None:
        """Until the first command is due. It refuses a start that is too late."""
        monitor, driver = self._monitor, self._monitor.driver
        lead = driver.usual_lag + ((driver.hand_over_lead or 0.0) if isinstance(playback, Handover) else 0.0)
        self._due = monitor.now() if self._zero is None else self._zero - lead
        ahead = 0.0 if self._zero is None else self._zero - monitor.now()
        while (left := self._due - monitor.now()) > 1e-9 and not is_stopped():
            monitor.sleep(min(left, 1 / driver.rate))
            monitor.read()
        if -left > self._tolerance and self._zero is not None:
            raise self._late(-left, "the start would be", f"plan for a later time zero, as the arm needs {lead:.2f} s")
        if self._is_timed and monitor.speed_scaling < 1:
            raise DriverError(
                f"the speed slider is at {monitor.speed_scaling:.0%}, and a motion among moving obstacles is proven "
                "only at its own timing; set it to full speed, and plan with speed= to go slower"
            )
        if self._is_timed and not is_stopped():
            driver._expect_time_zero(ahead, self._courses)

    def fault(self, playback: Playback) -> DriverError | None:
        """After each command."""
        if not self._is_timed or playback.braking or playback.finished:
            return None
        if self._zero is None and not self._commands:
            self._due = self._monitor.now()
        spent = self._commands / playback.rate if self._counts_ticks else self._monitor.now() - self._due
        self._commands += 1
        if (late := spent - playback.time) <= self._tolerance + 1e-9:
            return None
        return self._late(late, "the arm is", "it has braked, and nothing is proven of where it stands")

    def _late(self, late: float, what: str, way_out: str) -> DriverError:
        message = (
            f"{what} {late * 1000:.0f} ms late, in which an obstacle moves up to {late * self._speed * 1000:.1f} mm, "
            f"past the margin of {self._margin * 1000:g} mm; {way_out}"
        )
        kind = "late" if self._commands else "refused"
        return DriverError(message, cause=Cause(kind, value=late, limit=self._tolerance))
