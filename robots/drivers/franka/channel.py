"""A child process's end of a `SessionLink`."""

import json
import os
import select
import signal
import sys
from typing import Any

from robots.errors import DriverError


class Channel:
    """It has no thread, since pylibfranka holds the GIL for as long as it waits."""

    def __init__(self) -> None:
        # The parent needs this process in order to brake on these signals, and its end ends this one.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        self.options: dict[str, Any] = json.loads(sys.argv[1])
        self.is_open, self._unread, self._replies = True, b"", os.dup(1)
        # What libfranka prints must not be taken for a reply.
        os.dup2(2, 1)

    def reply(self, number: int, result: object = None, error: DriverError | None = None) -> None:
        try:
            os.write(self._replies, json.dumps([number, result, error and [str(error), error.kind]]).encode() + b"\n")
        except BrokenPipeError:
            self.is_open = False

    def serve(self, session: object, timeout: float | None) -> None:
        """Answer the requests that have come, each with the session's method of that name."""
        if not select.select([0], [], [], timeout)[0]:
            return
        self.is_open = bool(data := os.read(0, 65536))
        *lines, self._unread = (self._unread + data).split(b"\n")
        for number, name, *arguments in map(json.loads, lines):
            try:
                self.reply(number, getattr(session, name)(*arguments))
            except DriverError as error:
                self.reply(number, error=error)


def in_words(error: Exception) -> str:
    return " ".join(str(error).removeprefix("libfranka: ").split())
