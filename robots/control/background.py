"""Motions in threads of their own."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from robots.arguments import check_kinds, explains_arguments
from robots.control.execution import execute
from robots.control.loop import AnyOf, Flag
from robots.control.report import Report
from robots.control.signals import Termination, watch_termination
from robots.drivers.combined import Drivers, drivers_in
from robots.drivers.driver import Driver
from robots.trajectory.trajectory import Trajectory

_THREAD_NAME = "cspace motion"


class _ScriptEnded:
    """A flag that is set once only motions keep the process alive; for one that has an end, only after a crash."""

    def __init__(self, is_endless: bool) -> None:
        self._is_endless, self._earlier_error = is_endless, getattr(sys, "last_value", None)

    def is_set(self) -> bool:
        if threading.main_thread().is_alive():
            return False
        if any(not one.daemon and one.name != _THREAD_NAME and one.is_alive() for one in threading.enumerate()):
            return False
        return self._is_endless or getattr(sys, "last_value", None) is not self._earlier_error


@explains_arguments
class Background:
    """A motion that has begun. Closing one of its drivers stops it first, and so does the death of the script."""

    def __init__(
        self, motion: Callable[[Flag], Report], stop: Flag | None, *drivers: Driver, is_endless: bool = False
    ) -> None:
        self._stop, self._drivers = threading.Event(), drivers
        self._outcome: Future[Report] = Future()
        for driver in drivers:
            driver.on_close("stop the motion", self._stop_and_wait)
        self._release_signals, flags = (
            watch_termination(),
            AnyOf(self._stop, stop, Termination(), _ScriptEnded(is_endless)),
        )
        threading.Thread(target=self._play, args=(motion, flags), name=_THREAD_NAME, daemon=False).start()

    def _play(self, motion: Callable[[Flag], Report], stop: Flag) -> None:
        try:
            self._outcome.set_result(motion(stop))
        except BaseException as error:
            self._outcome.set_exception(error)
        for driver in self._drivers:
            driver._forget(self._stop_and_wait)
        self._release_signals()

    def _stop_and_wait(self) -> None:
        self.stop()
        self._outcome.exception()

    @property
    def done(self) -> bool:
        return self._outcome.done()

    def stop(self) -> None:
        """Begin to brake, without waiting."""
        self._stop.set()

    def wait(self, timeout: float | None = None) -> Report:
        """The report, or the motion's error. Ctrl-C brakes; running out of time raises TimeoutError and does not."""
        try:
            return self._outcome.result(timeout)
        except (KeyboardInterrupt, SystemExit):
            self._stop_and_wait()
            raise


@explains_arguments
class Execution(Background):
    """`execute` in a thread of its own. It takes the same options, and starts at once.

    Examples:
        >>> with robots.connect("sim", arm, start=start) as driver:
        ...     running = robots.Execution(motion.scaled(0.1), driver)
        ...     running.stop()
        ...     running.wait().completed
        False
    """

    def __init__(
        self, trajectory: Trajectory, driver: Driver | Drivers, *, stop: Flag | None = None, **options: Any
    ) -> None:
        check_kinds(Execution.__init__, stop=stop)
        super().__init__(lambda flag: execute(trajectory, driver, stop=flag, **options), stop, *drivers_in(driver))
