"""Exclusive use of a device. The lock is the operating system's, so it ends with its process."""

import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path

from robots.errors import DriverError


def take_lease(device: str) -> Callable[[], None]:
    """Gives the function that releases it."""
    import filelock

    path = Path(tempfile.gettempdir()) / f"cspace-{hashlib.sha256(device.encode()).hexdigest()[:24]}.lock"
    lock = filelock.FileLock(path, timeout=0, thread_local=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise DriverError(f"{device} is in use by another driver; close that one first", "busy") from None
    except OSError as error:
        raise DriverError(f"cannot take the lease on {device}: {error}", "busy") from None
    return lock.release
