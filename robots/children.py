"""Child processes that run a function of this package, and the cores that there are for them and for threads."""

import os
import subprocess
import sys
import weakref
from pathlib import Path
from typing import Any

# The subprocess module defines this only on Windows.
_CREATE_NEW_PROCESS_GROUP = 0x200

_children: weakref.WeakSet[subprocess.Popen[bytes]] = weakref.WeakSet()


def usable_cores() -> int:
    """A cluster's job or a container may be confined to a few of the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def shielded_from_ctrl_c(platform: str) -> dict[str, Any]:
    """The options of `python_child` that keep a terminal's Ctrl-C from the child, for a value of `sys.platform`."""
    return {"creationflags": _CREATE_NEW_PROCESS_GROUP} if platform == "win32" else {"start_new_session": True}


def python_child(module: str, function: str, **options: Any) -> subprocess.Popen[bytes]:
    """Its standard input is a pipe. Unlike multiprocessing, it does not run the user's script again."""
    # The child must find this very package, and not a module of the same name in the working folder.
    path = os.pathsep.join([str(Path(__file__).parents[1]), *filter(None, sys.path)])
    flags = "-PB" if sys.dont_write_bytecode else "-P"
    command = [sys.executable, flags, "-c", f"from {module} import {function}; {function}()"]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | {"PYTHONPATH": path}, **options)
    _children.add(child)
    return child


def _drop_inherited_pipes() -> None:
    """A child learns that its parent has died when its input ends, which a forked copy of the pipe would prevent."""
    for child in list(_children):
        if child.stdin and not child.stdin.closed:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), child.stdin.fileno(), inheritable=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_inherited_pipes)
