"""Talking to a child process that holds a driver's connection, for client libraries that cannot share the user's."""

import itertools
import json
import queue
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, cast

from robots.errors import DriverError

REPLY_SECONDS, POLL_SECONDS = 1.5, 0.02


class SessionLink:
    """Starts Python with these arguments, and makes requests of it. Every wait is bounded, and holds no GIL.

    A request is a line of JSON with a number, a name and arguments. Its reply has that number, a result, and None or
    the arguments of a `DriverError`. The child first sends reply 0, once it has connected.
    """

    def __init__(self, host: str, program: Sequence[str], environment: Mapping[str, str] | None = None) -> None:
        self._host = host
        # With a session of its own, the child is spared what the terminal sends to this process, such as Ctrl-Z.
        self._process = subprocess.Popen(
            [sys.executable, "-P", *program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._numbers, self._asking = itertools.count(1), threading.Lock()
        self.is_usable = False
        threading.Thread(target=self._listen, daemon=True, name="cspace session").start()

    def await_start(self, seconds: float) -> Any:
        result = self._await(0, seconds)
        self.is_usable = True
        return result

    def ask(self, name: str, *arguments: object, seconds: float = REPLY_SECONDS) -> Any:
        with self._asking:
            if not self.is_usable:
                raise self._lost()
            number = next(self._numbers)
            with suppress(OSError, ValueError):  # The end of the replies tells that the child has gone.
                self._requests.write(json.dumps([number, name, *arguments]).encode() + b"\n")
                self._requests.flush()
            return self._await(number, seconds)

    def _listen(self) -> None:
        with cast(IO[bytes], self._process.stdout) as lines:
            for line in lines:
                self._replies.put(line)
        self._replies.put(b"")

    def _await(self, number: int, seconds: float) -> Any:
        # Short waits are counted, so that time in which another thread holds the GIL is not blamed on the link.
        for _ in range(round(seconds / POLL_SECONDS)):
            with suppress(queue.Empty):
                if not (line := self._replies.get(timeout=POLL_SECONDS)):
                    break
                answered, result, error = json.loads(line)
                if answered != number:  # Ctrl-C interrupted an earlier request.
                    continue
                if error:
                    raise DriverError(*error)
                return result
        self.end()
        raise self._lost()

    def _lost(self) -> DriverError:
        return DriverError(f"the controller at {self._host} does not answer; check the link, and reconnect", "link")

    def end(self) -> None:
        self.is_usable = False
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._requests.close()
