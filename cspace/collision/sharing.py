"""Sharing out the work of preparing a robot among the cores."""

import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from robots.children import usable_cores

Item = TypeVar("Item")

# Over a third of the work holds the GIL, so more would add only memory.
_MAX_THREADS = 3


def share_out(job: Callable[[Item], object], items: Sequence[Item]) -> None:
    """Call `job` on each item, in this thread and others. Unlike an executor, it works after the main thread ends."""
    waiting, taking, errors = iter(items), threading.Lock(), list[BaseException]()

    def work() -> None:
        try:
            while not errors:
                with taking:
                    item = next(waiting, None)
                if item is None:
                    return
                job(item)
        except BaseException as error:
            errors.append(error)

    count = min(usable_cores(), _MAX_THREADS, len(items))
    threads = [threading.Thread(target=work, name="cspace preparing") for _ in range(count - 1)]
    for thread in threads:
        thread.start()
    work()
    for thread in threads:
        if not errors:
            thread.join()
    if errors:
        raise errors[0]
