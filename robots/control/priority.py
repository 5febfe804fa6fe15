"""Real-time scheduling for a control loop's thread, where the system offers it."""

import os
from concurrent.futures import ThreadPoolExecutor

from robots.errors import DriverError

# Below the kernel's own interrupt threads, which the link to the arm needs.
_PRIORITY = 40


def take_realtime_priority() -> None:
    """For the calling thread."""
    if not hasattr(os, "sched_setscheduler"):
        raise DriverError("real-time priority is not offered on this system")
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(_PRIORITY))
    except OSError as error:
        raise DriverError(
            f"real-time priority cannot be had ({error.strerror}); it needs `ulimit -r {_PRIORITY}` or CAP_SYS_NICE"
        ) from None


def realtime_refusal() -> str | None:
    """Why real-time priority cannot be had, found by trying it in a thread that then ends."""
    with ThreadPoolExecutor(1) as pool:
        error = pool.submit(take_realtime_priority).exception()
    return None if error is None else str(error)
