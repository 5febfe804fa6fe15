"""A driver and its control loop in a process of their own, where the client's threads cannot hold them up.

Callers only queue requests and wait on futures. Threads do all reading and writing of the pipes, and a watchdog fails
every future once the child falls silent, so no caller waits for ever. `process` is the child's half.
"""

import functools
import itertools
import math
import pickle
import queue
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, NamedTuple, Self

from robots.arguments import explains_arguments
from robots.children import python_child, shielded_from_ctrl_c
from robots.control.report import Report
from robots.control.server import process
from robots.control.server.process import HEARTBEAT_SECONDS, UNNUMBERED, Reply, Request
from robots.drivers.driver import Driver, State, check_options
from robots.errors import DriverError
from robots.model.robot import Robot
from robots.trajectory.trajectory import Trajectory
from robots.values import positive

_MAX_SILENCE_SECONDS = 5.0
_ESCALATION_SECONDS = 1.0


class _Call(NamedTuple):
    future: Future[Any]
    action: str
    # How much longer the child may be silent meanwhile. Some client libraries hold the GIL while they connect.
    grace: float


@explains_arguments
class ArmServer:
    """`robots.connect` in a child process. If this process dies, the child brakes the arm and closes.

    `status` is "ready" only once the arm's state is usable; then "failed", with `error`, or "cleaned", with
    `clean_up_errors`. A child that is frozen for 5 s is killed, and every call and motion raises a `DriverError`.

    A killed child cannot brake, so the arm is then left to its own watchdog. During `reconnect`, the 5 s are longer by
    its `timeout`. On SIGTERM or SIGHUP the child brakes and closes. On Windows it gets its own process group, so that
    the console's Ctrl-C does not reach it; that has not been run there.

    `start` gives a `Future` of the motion's report. A fault is raised by that future, and by those queued behind it.
    Motions that `stop` or Ctrl-C drops report `completed=False`. `reconnect` refuses new motions while it works.
    Cancelling through `asyncio.wrap_future` works too, and `concurrent.futures.wait` returns once the motion has ended.

    Args:
        ready_within: The seconds that the child gets to connect.
        close_within: The seconds that it gets to close, before it is terminated.

    Examples:
        >>> with robots.ArmServer("sim", arm, start=start) as server:
        ...     server.start(motion).result().completed
        True
    """

    def __init__(
        self, name: str, robot: Robot, *, ready_within: float = 30.0, close_within: float = 5.0, **options: Any
    ) -> None:
        check_options(name, options)
        self.robot, self.status = robot, "starting"
        self.error: BaseException | None = None
        self.clean_up_errors: list[str] = []
        self._close_within, self._closing, self._silence = close_within, False, 0.0
        # It is never held while waiting. It is reentrant, so that a signal handler may call `stop`.
        self._lock = threading.RLock()
        self._calls: dict[int, _Call] = {}
        self._numbers = itertools.count(UNNUMBERED + 1)
        self._requests: queue.SimpleQueue[Request | None] = queue.SimpleQueue()
        # Why no more calls are taken.
        self._ending: DriverError | None = None
        # The child hears of a Ctrl-C from here, and brakes.
        shield = shielded_from_ctrl_c(sys.platform)
        self._child = python_child(process.__name__, "serve", stdout=subprocess.PIPE, **shield)
        try:
            for task in (self._send, self._listen, self._watch):
                threading.Thread(target=task, daemon=True, name="cspace server").start()
            connected = self._ask("connect", name, robot, options, grace=math.inf)
            if not _done_within(connected, ready_within):
                raise DriverError(f"{name!r} gave no usable state within {ready_within:g} s", "timeout")
            connected.result()
        except BaseException as error:
            self._end_child()
            self.status, self.error = "failed", error
            raise
        with self._lock:
            self.status, self.error = "failed" if self._ending else "ready", self._ending

    def read(self) -> State:
        """While a motion plays, its latest state."""
        return _result(self._ask("read"))

    def start(self, trajectory: Trajectory, **options: Any) -> Future[Report]:
        """Begin to play, with the options of `robots.execute` other than `stop` and `guard`.

        Motions play in turn. Cancelling the future brakes this one, or drops it if it has not begun.
        """
        return self._ask("execute", trajectory, options)

    def execute(self, trajectory: Trajectory, **options: Any) -> Report:
        return self._call_or_stop("execute", trajectory, options)

    def stop(self) -> None:
        """Brake along the path, drop any motion that has not begun, and cancel `reconnect`."""
        _result(self._ask("stop"))

    def reconnect(self, *, timeout: float = 10.0) -> State | None:
        """Restore a broken link, and give the arm's fresh state to plan from; or None, if `stop` is called.

        It tries again and again for `timeout` seconds, and then raises. Earlier motions are braked or dropped.
        """
        seconds = positive(timeout, "timeout", DriverError)
        return self._call_or_stop("reconnect", seconds, grace=seconds)

    def close(self) -> None:
        """Brake, and close the driver. A child that takes too long is terminated, and then killed."""
        with self._lock:
            if self._closing:
                return
            self._closing = True
        try:
            closed = self._ask("close", grace=self._close_within)
            if not _done_within(closed, self._close_within):
                raise DriverError(f"the server did not close within {self._close_within:g} s, and was ended")
            closed.result()
        except DriverError as error:
            self.clean_up_errors += str(error).splitlines()
        finally:
            self._end_child()
            self.status = "cleaned"
        if self.clean_up_errors:
            raise DriverError("\n".join(self.clean_up_errors), "clean-up")

    def _call_or_stop(self, action: str, *arguments: Any, grace: float = 0.0) -> Any:
        """An interruption brakes the arm before it is raised. A second one is raised at once."""
        try:
            return _result(self._ask(action, *arguments, grace=grace))
        except (KeyboardInterrupt, SystemExit) as interruption:
            try:
                _result(self._ask("stop and wait"))
            except DriverError as failure:
                interruption.add_note(f"The arm could not be told to brake: {failure}")
            raise

    def _ask(self, action: str, *arguments: Any, grace: float = 0.0) -> Future[Any]:
        try:
            pickled = pickle.dumps(arguments)
        except Exception as error:  # a class may raise anything while it is pickled
            raise DriverError(f"an argument cannot be sent to the server's process: {error}") from None
        future: Future[Any] = Future()
        with self._lock:
            if self._ending:
                raise DriverError(str(self._ending), self._ending.kind)
            number = next(self._numbers)
            self._calls[number] = _Call(future, action, grace)
            self._requests.put(Request(number, action, pickled))
        future.add_done_callback(functools.partial(self._pass_on_cancel, number))
        return future

    def _pass_on_cancel(self, number: int, future: Future[Any]) -> None:
        if future.cancelled():
            self._requests.put(Request(UNNUMBERED, "cancel", pickle.dumps((number,))))

    def _send(self) -> None:
        assert self._child.stdin is not None
        with suppress(OSError), self._child.stdin as pipe:
            while request := self._requests.get():
                pickle.dump(request, pipe)
                pipe.flush()

    def _listen(self) -> None:
        assert self._child.stdout is not None
        try:
            with self._child.stdout as pipe:
                while True:
                    reply, self._silence = pickle.load(pipe), 0.0
                    for note in reply.warnings:
                        warnings.showwarning(note, UserWarning, __name__, 0)
                    if call := self._calls.pop(reply.number, None):
                        _deliver(call, _outcome_of(reply))
        except EOFError:
            self._end_child()
        except BaseException as error:  # with no one to hear the child, it must not go on
            self._end_child(f"the server's replies cannot be read ({error!r}), so its process was ended")

    def _watch(self) -> None:
        while not self._ending or self._calls or self._child.poll() is None:
            began = time.monotonic()
            time.sleep(HEARTBEAT_SECONDS)
            # Time for which this process was itself held up says nothing of the child.
            self._silence += min(time.monotonic() - began, 2 * HEARTBEAT_SECONDS)
            limit = _MAX_SILENCE_SECONDS + max((call.grace for call in self._calls.copy().values()), default=0.0)
            if self._silence > limit:
                self._refuse_calls(f"the server's process was frozen for {limit:g} s, and was killed", "timeout")
                # A gentler signal would wait for a thaw, after which the child could send more commands.
                self._child.kill()
                self._end_child()
                return

    def _refuse_calls(self, reason: str, kind: str) -> DriverError:
        """Gives the first reason, which is the one that stands."""
        with self._lock:
            self._ending = self._ending or DriverError(reason, kind)
            if self.status == "ready" and not self._closing:
                self.status, self.error = "failed", self._ending
            return self._ending

    def _end_child(self, reason: str = "the server's process has ended") -> None:
        """The end of its input tells the child to brake and close. Calls fail only once it can move nothing."""
        ending = self._refuse_calls(reason, "link")
        self._requests.put(None)
        for escalate in (self._child.terminate, self._child.kill, self._child.kill):
            try:
                self._child.wait(_ESCALATION_SECONDS)
            except subprocess.TimeoutExpired:
                escalate()
        for number in self._calls.copy():
            if call := self._calls.pop(number, None):
                _deliver(call, DriverError(str(ending), ending.kind))

    def __enter__(self) -> Self:
        return self

    __exit__ = Driver.__exit__


def _outcome_of(reply: Reply) -> Any:
    try:
        return pickle.loads(reply.outcome)
    except Exception:  # a class may raise anything while it is loaded
        return DriverError(f"the server's answer cannot be passed on; it was {reply.summary}", reply.kind)


def _deliver(call: _Call, outcome: Any) -> None:
    def finish() -> None:
        if call.future.set_running_or_notify_cancel():
            call.future.set_exception(outcome) if isinstance(outcome, Exception) else call.future.set_result(outcome)

    if call.action != "execute":
        finish()
        return
    # A motion's done-callbacks may call the server, so they get a thread. The future is done before they run.
    threading.Thread(target=finish, daemon=True, name="cspace motion's callbacks").start()
    wait([call.future])


def _done_within(future: Future[Any], seconds: float) -> bool:
    # On Windows, Ctrl-C does not interrupt a wait on a lock, so each wait is short.
    deadline = time.monotonic() + seconds
    while not future.done() and (left := deadline - time.monotonic()) > 0:
        wait([future], min(left, HEARTBEAT_SECONDS))
    return future.done()


def _result(future: Future[Any]) -> Any:
    _done_within(future, math.inf)
    return future.result()
