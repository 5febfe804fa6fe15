"""Child processes that compile, on the other cores, the kernels that a first plan will soon need.

They only fill the cache. If one cannot start, or dies, this process compiles the rest by itself.
"""

import functools
import importlib
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from robots._jit.cache_files import cache_folder
from robots.children import python_child, shielded_from_ctrl_c, usable_cores

# The kernel that plans by default. It is named in text, since this package imports nothing from those above it.
_FIRST_PLAN = "planners.programs.pipeline", "_advance"
_MAX_HELPERS = 3
_NO_HELPERS = "CSPACE_NO_HELPERS"


@functools.cache
def start_helpers(module: str, function: str) -> None:
    """Each runs a function that calls `serve`."""
    if os.environ.get(_NO_HELPERS) or getattr(sys, "frozen", False) or not os.access(cache_folder(), os.W_OK):
        return
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    for _ in range(min(usable_cores() - 1, _MAX_HELPERS)):
        with suppress(OSError):
            child = python_child(module, function, **quiet, **shielded_from_ctrl_c(sys.platform))
            threading.Thread(target=_await, args=(child,), daemon=True, name="cspace compiling").start()


def _await(child: subprocess.Popen[bytes]) -> None:
    child.wait()
    child.communicate()


def serve(compile_for: Callable[[object], None]) -> None:
    """The end of its input says that the parent has gone."""
    os.environ[_NO_HELPERS] = "1"
    threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
    compile_for(getattr(importlib.import_module(_FIRST_PLAN[0]), _FIRST_PLAN[1]))
    os._exit(0)
