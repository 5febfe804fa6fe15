"""Opening a driver's link again after it broke."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Protocol

import numpy as np

from robots.control.loop import Flag
from robots.errors import DriverError
from robots.values import FloatArray

_POLL_SECONDS, _RETRY_SECONDS = 0.01, 0.25


class Reading(Protocol):
    @property
    def q(self) -> FloatArray: ...

    @property
    def stamp(self) -> float: ...


class Reconnection:
    """Tries in a thread of its own, since a call on a broken link may never return.

    `abandon` is called after each try, in case the driver was closed meanwhile.
    """

    def __init__(self, reopen: Callable[[], None], read: Callable[[], Reading], abandon: Callable[[], None]) -> None:
        self._reopen, self._read, self._abandon = reopen, read, abandon
        self._attempt: Future[None] | None = None

    def wait(self, timeout: float, stop: Flag | None) -> bool:
        """True once the link gives fresh state, or False if `stop` was set. A try that is under way is not repeated."""
        deadline, next_try, cause = time.monotonic() + timeout, 0.0, "the device does not answer"
        while stop is None or not stop.is_set():
            if time.monotonic() > deadline:
                raise DriverError(f"the link was not restored within {timeout:g} s: {cause}", "timeout")
            if self._attempt is None and time.monotonic() >= next_try:
                self._attempt = Future()
                threading.Thread(target=self._try, args=(self._attempt,), daemon=True, name="cspace reconnect").start()
            if self._attempt is None:
                time.sleep(_POLL_SECONDS)
            elif wait([self._attempt], _POLL_SECONDS).done:
                error, self._attempt = self._attempt.exception(), None
                if error is None:
                    return True
                if not _may_pass(error):
                    raise error
                cause, next_try = str(error), time.monotonic() + _RETRY_SECONDS
        return False

    def _try(self, outcome: Future[None]) -> None:
        try:
            self._reopen()
            self._await_fresh_state()
        except Exception as error:  # the waiting thread decides what to do with it
            outcome.set_exception(error)
        else:
            outcome.set_result(None)
        with suppress(DriverError):
            self._abandon()

    def _await_fresh_state(self) -> None:
        first, deadline = self._read().stamp, time.monotonic() + _RETRY_SECONDS
        while time.monotonic() < deadline:
            if (state := self._read()).stamp > first and np.isfinite(state.q).all():
                return
            time.sleep(_POLL_SECONDS)
        raise DriverError("the device sends no new state", "stale")


def _may_pass(error: BaseException) -> bool:
    """A fault of the link may be gone at the next try. A refusal, as of another arm on the same port, will not."""
    if isinstance(error, DriverError):
        return error.kind in ("link", "stale", "not finite")
    return isinstance(error, OSError | RuntimeError)
