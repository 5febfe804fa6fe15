"""A driver and its control loop in a process of their own, where the client's threads cannot hold them up.

The two talk over the child's standard input and output, which nothing else can reach, so they may use pickle.
"""

import functools
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import IO, Any, Self

from robots.children import python_child
from robots.control.execution import execute
from robots.control.report import Report
from robots.control.safety import Monitor
from robots.drivers.driver import Driver, State, check_options, connect
from robots.errors import DriverError
from robots.model import Robot
from robots.trajectory import Trajectory

_ESCALATION_SECONDS = 1.0


class ArmServer:
    """`robots.connect` in a child process. If this process dies, the child brakes the arm and closes.

    `status` is "ready" only once the arm's state is usable; then "failed", with `error`, or "cleaned", with
    `clean_up_errors`.
    """

    def __init__(
        self, name: str, robot: Robot, *, ready_within: float = 30.0, close_within: float = 5.0, **options: Any
    ) -> None:
        check_options(name, options)
        self.robot, self.status = robot, "starting"
        self.error: BaseException | None = None
        self.clean_up_errors: list[str] = []
        self._close_within, self._sending = close_within, threading.Lock()
        self._waiting: dict[int, Future[Any]] = {}
        self._count, self._gone = 0, False
        # A session of its own keeps a terminal's Ctrl-C from the child, which hears of it from here and brakes.
        self._child = python_child(__name__, "_serve", stdout=subprocess.PIPE, start_new_session=True)
        self._listener = threading.Thread(target=self._listen, daemon=True, name="cspace server")
        self._listener.start()
        try:
            self._ask("connect", name, robot, options).result(ready_within)
        except BaseException as error:
            self.error = (
                DriverError(f"{name!r} gave no usable state within {ready_within:g} s", "timeout")
                if isinstance(error, TimeoutError)
                else error
            )
            self._end_child()
            self.status = "failed"
            raise self.error from None
        self.status = "ready"

    def read(self) -> State:
        """While a motion plays, its latest state."""
        return self._ask("read").result()

    def start(self, trajectory: Trajectory, **options: Any) -> Future[Report]:
        """Begin to play, with the options of `robots.execute` other than `stop` and `guard`."""
        return self._ask("execute", trajectory, options)

    def execute(self, trajectory: Trajectory, **options: Any) -> Report:
        outcome = self.start(trajectory, **options)
        try:
            return outcome.result()
        except KeyboardInterrupt:
            self.stop()
            outcome.exception()
            raise

    def stop(self) -> None:
        """Brake along the path, and drop any motion that has not begun."""
        self._ask("stop").result()

    def close(self) -> None:
        """Brake, and close the driver. A child that takes too long is terminated, and then killed."""
        if self._child.stdin and self._child.stdin.closed:
            return
        try:
            self._ask("close").result(self._close_within)
        except TimeoutError:
            self.clean_up_errors.append(f"the server did not close within {self._close_within:g} s, and was ended")
        except DriverError as error:
            self.clean_up_errors += str(error).splitlines()
        finally:
            self._end_child()
            self.status = "cleaned"
        if self.clean_up_errors:
            raise DriverError("\n".join(self.clean_up_errors), "clean-up")

    def _end_child(self) -> None:
        assert self._child.stdin is not None
        with suppress(OSError):
            self._child.stdin.close()
        for escalate in (self._child.terminate, self._child.kill):
            try:
                self._child.wait(_ESCALATION_SECONDS)
            except subprocess.TimeoutExpired:
                escalate()
        self._child.wait()
        self._listener.join()

    def _ask(self, *request: Any) -> Future[Any]:
        outcome: Future[Any] = Future()
        with self._sending:
            self._count += 1
            message = pickle.dumps((self._count, *request))
            try:
                assert self._child.stdin is not None
                if self._gone:
                    raise BrokenPipeError
                self._waiting[self._count] = outcome
                self._child.stdin.write(message)
                self._child.stdin.flush()
            except (OSError, ValueError):
                self._waiting.pop(self._count, None)
                raise DriverError("the server has ended", "link") from None
        return outcome

    def _listen(self) -> None:
        assert self._child.stdout is not None
        with self._child.stdout as replies, suppress(EOFError, pickle.UnpicklingError):
            while True:
                number, result, error, notes = pickle.load(replies)
                for note in notes:
                    warnings.showwarning(note, UserWarning, __name__, 0)
                outcome = self._waiting.pop(number)
                outcome.set_exception(error) if error else outcome.set_result(result)
        with self._sending:
            self._gone = True
            death = DriverError("the server's process has ended", "link")
            if self.status == "ready":
                self.status, self.error = "failed", death
            for outcome in self._waiting.values():
                outcome.set_exception(death)

    def __enter__(self) -> Self:
        return self

    __exit__ = Driver.__exit__


class _Server:
    """The child. One thread listens, so that a stop is heard while the main one plays."""

    def __init__(self, replies: IO[bytes]) -> None:
        self._replies, self._replying = replies, threading.Lock()
        self._jobs: queue.Queue[tuple[int, str, list[Any], threading.Event]] = queue.Queue()
        self._stop = threading.Event()
        self._driver: Any = None
        self._latest: State | None = None
        # The numbers of the motions that are playing or waiting to.
        self._motions: set[int] = set()

    def listen(self, requests: IO[bytes]) -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                number, action, *arguments = pickle.load(requests)
                if action in ("stop", "close"):
                    self._stop.set()
                    self._stop = threading.Event()
                if action == "execute":
                    self._motions.add(number)
                if action == "stop" or (action == "read" and self._motions):
                    self._reply(number, self._latest, None, [])
                else:
                    self._jobs.put((number, action, arguments, self._stop))
        self.abandon()

    def abandon(self, *_: object) -> None:
        self._stop.set()
        self._jobs.put((0, "close", [], self._stop))

    def work(self) -> None:
        action = ""
        while action != "close":
            number, action, arguments, stop = self._jobs.get()
            with warnings.catch_warnings(record=True) as caught:
                try:
                    result, error = self._do(action, arguments, stop), None
                except Exception as failure:  # the client decides what to do with it
                    result, error = None, failure
            self._motions.discard(number)
            if number:
                self._reply(number, result, error, [str(warning.message) for warning in caught])

    def _do(self, action: str, arguments: list[Any], stop: threading.Event) -> Any:
        if action == "connect":
            self._driver = connect(arguments[0], arguments[1], **arguments[2])
            self._driver.read = functools.partial(self._read_and_keep, self._driver.read)
            return _await_new_state(self._driver)
        if action == "close":
            return self._driver and self._driver.close()
        if action == "read":
            return self._driver.read()
        return execute(arguments[0], self._driver, stop=stop, **arguments[1])

    def _read_and_keep(self, read: Callable[[], State]) -> State:
        self._latest = read()
        return self._latest

    def _reply(self, *reply: Any) -> None:
        with self._replying, suppress(OSError):
            self._replies.write(pickle.dumps(reply))
            self._replies.flush()


def _await_new_state(driver: Driver) -> None:
    """Raises unless the state is finite, and moves on."""
    monitor, first = Monitor(driver, time, driver.tracking_tolerance), driver.read().stamp
    while driver.read().stamp <= first:
        time.sleep(1 / driver.rate)
        monitor.read()


def _serve() -> None:
    # Client libraries print, and that must not land among the replies.
    server = _Server(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=server.abandon).start())
    threading.Thread(target=server.listen, args=(os.fdopen(os.dup(0), "rb"),), daemon=True).start()
    server.work()
    sys.stderr.flush()
    # The listener may still be blocked in a read, which would hold up an ordinary exit.
    os._exit(0)
