"""Forking safely while other threads work.

Only the thread that forks lives on in the child, so a lock that another thread holds stays held there for good. The
collision and planning code takes no lock of its own, but it compiles and imports on first use, and those do. So a fork
waits until no other thread is doing either.
"""

import _imp
import os
import sys
import threading
import time
from contextlib import ExitStack
from importlib import _bootstrap
from typing import Any

from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock

# Importing these always ends. A program's own module may run for ever, or wait for the very thread that forks.
_AWAITED = sys.stdlib_module_names | {
    *("robots", "cspace", "planners"),
    *("llvmlite", "numba", "numpy", "scipy", "shapely", "trimesh", "collada", "yaml", "networkx"),
}
_POLL_SECONDS = 0.002

_module_locks: dict[str, Any] = vars(_bootstrap)["_module_locks"]
# Two threads may fork at once, and each releases what it took.
_forking = threading.local()


def _other_imports() -> dict[str, int | None]:
    """Each awaited module that another thread is importing, with that thread; or with None if it is about to begin."""
    locks = {name: reference() for name, reference in _module_locks.copy().items()}
    owners = {name: lock.owner for name, lock in locks.items() if lock and name.partition(".")[0] in _AWAITED}
    return {name: owner for name, owner in owners.items() if owner != threading.get_ident()}


def _take_locks() -> None:
    """In the order in which other threads nest them. An import may need the compiler, so none is held while waiting."""
    held = _forking.held = ExitStack()
    while True:
        held.enter_context(global_compiler_lock)
        # No import gets under way while this is held.
        _imp.acquire_lock()
        held.callback(_imp.release_lock)
        if not any(_other_imports().values()):
            held.enter_context(ffi.lib._lock)
            return
        held.close()
        time.sleep(_POLL_SECONDS)


def _release_locks() -> None:
    _forking.held.close()


def _release_in_child() -> None:
    for name in _other_imports():
        _module_locks.pop(name, None)
    _release_locks()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_take_locks, after_in_parent=_release_locks, after_in_child=_release_in_child)
