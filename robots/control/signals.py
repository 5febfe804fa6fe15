"""Ctrl-C, SIGTERM and SIGHUP: each brakes every motion, and then unwinds the program so that its drivers close."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_TERMINATING = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
# A service manager or a closing terminal sends several signals at once. The later ones must not cut the stop short.
_REPEAT_SECONDS = 5.0

# For each open driver or motion, the process that has it. A forked child has none of its parent's.
_watchers: dict[object, int] = {}
_terminated_at = _interrupted_at = -math.inf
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


def _on_interrupt(*_: object) -> None:
    global _interrupted_at
    _interrupted_at = time.monotonic()
    if not _deferred or any(isinstance(pending, KeyboardInterrupt) for pending in _deferred[0]):
        raise KeyboardInterrupt
    _deferred[0].append(KeyboardInterrupt())


# For each signal: its handler in a program that has set none, and ours.
_HANDLERS: dict[int, tuple[Any, Any]] = {signal.SIGINT: (signal.default_int_handler, _on_interrupt)}
_HANDLERS |= dict.fromkeys(_TERMINATING, (signal.SIG_DFL, _on_termination))


def watch_termination() -> Callable[[], None]:
    """Handle the signals until the result is called. A program's own handlers are left alone."""
    token = object()
    _watchers[token] = os.getpid()
    for number, (default, ours) in _HANDLERS.items() if _in_main_thread() else ():
        if signal.getsignal(number) == default:
            signal.signal(number, ours)

    def release() -> None:
        global _terminated_at
        _watchers.pop(token, None)
        for number, (default, ours) in _HANDLERS.items() if not _watchers and _in_main_thread() else ():
            _terminated_at = -math.inf
            if signal.getsignal(number) is ours:
                signal.signal(number, default)

    return release


class Termination:
    """A flag that the next of the signals sets."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self.pending: list[BaseException] = []

    def is_set(self) -> bool:
        return bool(self.pending) or max(_terminated_at, _interrupted_at) >= self._began


@contextmanager
def deferred_signals() -> Iterator[Termination]:
    """A signal only sets the flag, and is raised after the block. A second Ctrl-C is raised at once."""
    flag = Termination()
    if not _in_main_thread():
        yield flag
        return

    _deferred.append(flag.pending)
    release = watch_termination()
    try:
        yield flag
    finally:
        _deferred.pop()
        release()
        # Also after a fault in braking, since a program that catches the fault must still end.
        if flag.pending:
            raise flag.pending[0]
