"""Threads that each answer one question at a time."""

import os
import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

Answer = TypeVar("Answer")
_Questions = queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]


class Worker:
    """Unlike a ThreadPoolExecutor, it goes on after the main thread has returned, and starts anew in a forked child."""

    def __init__(self, name: str, threads: int = 1) -> None:
        self._name, self._threads = name, threads
        self._start()

    def _start(self) -> None:
        self._process, self._questions = os.getpid(), _Questions()
        for _ in range(self._threads):
            threading.Thread(target=_serve, args=(self._questions,), name=self._name, daemon=True).start()
            weakref.finalize(self, self._questions.put, None).atexit = False

    def submit(self, question: Callable[[], Answer]) -> Future[Answer]:
        if self._process != os.getpid():
            self._start()
        answer: Future[Answer] = Future()
        self._questions.put((answer, question))
        return answer


def _serve(questions: _Questions) -> None:
    while asked := questions.get():
        try:
            asked[0].set_result(asked[1]())
        except BaseException as error:  # whoever asked raises it
            asked[0].set_exception(error)
        # The question refers to this worker's owner, which must be free to go.
        del asked
