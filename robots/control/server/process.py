"""The child process of an `ArmServer`.

The two talk over the child's standard input and output, which nothing else can reach, so they may use pickle. What a
message carries is pickled on its own, so that a value which cannot be loaded fails one call and not the stream.
"""

import functools
import os
import pickle
import queue
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

from robots.control.execution import execute
from robots.control.report import NOT_BEGUN
from robots.control.safety import Monitor
from robots.drivers.driver import Driver, State, connect
from robots.errors import DriverError

HEARTBEAT_SECONDS = 0.1
# The number of a request that wants no reply, and of a heartbeat.
UNNUMBERED = 0


class Request(NamedTuple):
    number: int
    action: str
    arguments: bytes


class Reply(NamedTuple):
    """`outcome` is a result or an exception. `summary` and `kind` stand in for one that cannot be passed on."""

    number: int
    outcome: bytes = b""
    summary: str = ""
    kind: str = "link"
    warnings: tuple[str, ...] = ()


@dataclass
class _Job:
    request: Request
    stop: threading.Event = field(default_factory=threading.Event)
    # If this is set before the job begins, it is the job's outcome.
    refusal: DriverError | None = None


class _Server:
    """The main thread alone calls the driver. Two others serve the pipes, so that neither pipe can hold up the arm."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[Reply | None] = queue.SimpleQueue()
        self._driver: Any = None
        self._lock = threading.RLock()
        # Motions and reconnections, under way or queued, by number.
        self._long_jobs: dict[int, _Job] = {}
        # Reads and stops that came during a long job. They wait for its next reading, so a frozen one answers none.
        self._awaiting_state: list[Request] = []
        # From a job's first reading to its end, each heartbeat needs a new reading.
        self._using_driver = self._has_read = False

    def listen(self, requests: IO[bytes]) -> None:
        try:
            with suppress(EOFError, OSError, pickle.UnpicklingError):
                while True:
                    self._accept(pickle.load(requests))
        finally:
            self.abandon()

    def abandon(self) -> None:
        self._accept(Request(UNNUMBERED, "close", pickle.dumps(())))

    def _accept(self, request: Request) -> None:
        action, job = request.action, _Job(request)
        with self._lock:
            if action in ("execute", "reconnect") and self._is_reconnecting():
                self._reply(request.number, DriverError("the arm is reconnecting; stop that, or wait for it", "busy"))
                return
            if action in ("stop", "stop and wait", "reconnect", "close"):
                for earlier in self._long_jobs.values():
                    earlier.stop.set()
            if action in ("execute", "reconnect"):
                self._long_jobs[request.number] = job
            if action == "cancel":
                if cancelled := self._long_jobs.get(*pickle.loads(request.arguments)):
                    cancelled.stop.set()
            elif action in ("read", "stop") and self._long_jobs:
                self._awaiting_state.append(request)
            else:
                self._jobs.put(job)

    def _is_reconnecting(self) -> bool:
        return any(job.request.action == "reconnect" and not job.stop.is_set() for job in self._long_jobs.values())

    def work(self) -> None:
        action = ""
        while action != "close":
            job = self._jobs.get()
            number, action, _ = job.request
            with warnings.catch_warnings(record=True) as caught:
                try:
                    outcome = job.refusal or self._do(job)
                except Exception as error:  # the client decides what to do with it
                    outcome = error
            self._using_driver = False
            self._retire(job, outcome)
            if number != UNNUMBERED:
                self._reply(number, outcome, *(str(warning.message) for warning in caught))

    def _do(self, job: _Job) -> Any:
        try:
            arguments = pickle.loads(job.request.arguments)
        except Exception as error:  # a class may raise anything while it is loaded
            raise DriverError(f"the server cannot load what it was sent: {error}") from None
        match job.request.action:
            case "connect":
                name, robot, options = arguments
                self._driver = connect(name, robot, **options)
                self._driver.read = functools.partial(self._read, self._driver.read)
                _await_new_state(self._driver)
            case "read":
                return self._driver.read()
            case "execute" if job.stop.is_set():
                return NOT_BEGUN
            case "execute":
                trajectory, options = arguments
                return execute(trajectory, self._driver, stop=job.stop, **options)
            case "reconnect" if not job.stop.is_set():
                return self._driver.reconnect(timeout=arguments[0], stop=job.stop)
            case "close" if self._driver:
                self._driver.close()
        return None

    def _retire(self, job: _Job, outcome: Any) -> None:
        with self._lock:
            self._long_jobs.pop(job.request.number, None)
            if job.request.action == "execute" and isinstance(outcome, DriverError) and outcome.kind != "refused":
                for later in self._long_jobs.values():
                    if later.request.action == "execute" and not later.refusal and not job.refusal:
                        later.refusal = DriverError(f"an earlier motion failed: {outcome}", outcome.kind)
            while self._awaiting_state and not self._long_jobs:
                self._jobs.put(_Job(self._awaiting_state.pop(0)))

    def _read(self, read: Callable[[], State]) -> State:
        # A reconnection reads in a thread of its own, which may outlive its job.
        if threading.current_thread() is not threading.main_thread():
            return read()
        self._using_driver = True
        state = read()
        self._has_read = True
        with self._lock:
            while self._awaiting_state:
                request = self._awaiting_state.pop(0)
                self._reply(request.number, state if request.action == "read" else None)
        return state

    def _reply(self, number: int, outcome: Any, *notes: str) -> None:
        summary = type(outcome).__name__ + (f": {outcome}" if isinstance(outcome, Exception) else "")
        kind, pickled = outcome.kind if isinstance(outcome, DriverError) else "link", b""
        with suppress(Exception):  # the client then raises the summary
            pickled = pickle.dumps(outcome)
        self._replies.put(Reply(number, pickled, summary, kind, notes))

    def send(self, replies: IO[bytes]) -> None:
        """Replies, and between them heartbeats, unless the main thread is stuck."""
        with suppress(OSError):
            while True:
                try:
                    reply = self._replies.get(timeout=HEARTBEAT_SECONDS)
                except queue.Empty:
                    if self._using_driver and not self._has_read:
                        continue
                    self._has_read, reply = False, Reply(UNNUMBERED)
                if reply is None:
                    return
                pickle.dump(reply, replies)
                replies.flush()

    def end_replies(self) -> None:
        self._replies.put(None)


def _await_new_state(driver: Driver) -> None:
    """Raises unless the state is finite, and moves on."""
    monitor, first = Monitor(driver, time, driver.tracking_tolerance), driver.read().stamp
    while driver.read().stamp <= first:
        time.sleep(1 / driver.rate)
        monitor.read()


def serve() -> None:
    server = _Server()
    sender = threading.Thread(target=server.send, args=(os.fdopen(os.dup(1), "wb"),), daemon=True)
    # Client libraries print, and that must not land among the replies.
    os.dup2(2, 1)
    for name in {"SIGTERM", "SIGHUP", "SIGBREAK"} & signal.Signals.__members__.keys():
        signal.signal(signal.Signals[name], lambda *_: threading.Thread(target=server.abandon).start())
    sender.start()
    threading.Thread(target=server.listen, args=(os.fdopen(os.dup(0), "rb"),), daemon=True).start()
    server.work()
    server.end_replies()
    sender.join()
    with suppress(OSError):
        sys.stderr.flush()
    # The listener may still be blocked in a read, which would hold up an ordinary exit.
    os._exit(0)
