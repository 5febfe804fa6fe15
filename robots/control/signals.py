"""Ctrl-C, SIGTERM and SIGHUP: each brakes every motion, and then unwinds the program so that its drivers close."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_TERMINATING = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
# A service manager or a closing terminal sends several signals at once. The later ones must not cut the stop short.
_REPEAT_SECONDS = 5.0

# For each open driver or motion, the process that has it. A forked child has none of its parent's.
_watchers: dict[object, int] = {}
_terminated_at = -math.inf
# While the main thread plays a motion, what to raise once it has braked.
_deferred: list[list[BaseException]] = []


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _on_termination(number: int, _: object) -> None:
    global _terminated_at
    if os.getpid() not in _watchers.copy().values():
        # The last watcher left from another thread, which could not take this handler away.
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    elif time.monotonic() - _terminated_at > _REPEAT_SECONDS:
        _terminated_at = time.monotonic()
        if not _deferred:
            raise SystemExit(128 + number)
        _deferred[0].append(SystemExit(128 + number))


def watch_termination() -> Callable[[], None]:
    """Handle SIGTERM and SIGHUP until the result is called. A program's own handlers are left alone."""
    token = object()
    _watchers[token] = os.getpid()
    for number in _TERMINATING if _in_main_thread() else ():
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _on_termination)

    def release() -> None:
        global _terminated_at
        _watchers.pop(token, None)
        for number in _TERMINATING if not _watchers and _in_main_thread() else ():
            _terminated_at = -math.inf
            if signal.getsignal(number) is _on_termination:
                signal.signal(number, signal.SIG_DFL)

    return release


class Termination:
    """A flag that the next SIGTERM or SIGHUP sets."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self.pending: list[BaseException] = []

    def is_set(self) -> bool:
        return bool(self.pending) or _terminated_at >= self._began


@contextmanager
def deferred_signals() -> Iterator[Termination]:
    """A signal only sets the flag, and is raised after the block. A second Ctrl-C is raised at once."""
    flag = Termination()
    if not _in_main_thread():
        yield flag
        return

    def on_interrupt(*_: object) -> None:
        flag.pending.append(KeyboardInterrupt())
        signal.signal(signal.SIGINT, signal.default_int_handler)

    _deferred.append(flag.pending)
    release, interruptible = watch_termination(), signal.getsignal(signal.SIGINT) is signal.default_int_handler
    try:
        if interruptible:
            signal.signal(signal.SIGINT, on_interrupt)
        yield flag
    finally:
        _deferred.pop()
        release()
        if interruptible:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        # Also after a fault in braking, since a program that catches the fault must still end.
        if flag.pending:
            raise flag.pending[0]
