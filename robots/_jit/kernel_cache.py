"""Machine code on disk. numba's own files have no checksum, and it runs whatever it finds in them."""

import os
import pickle
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from numba.core import compiler, serialize
from numba.core.sigutils import normalize_signature

from robots._jit.cache_files import cache_folder
from robots._jit.disk_cache import entry_name, libraries_digest, read_entry, write_entry
from robots._jit.kernel_digest import kernel_digest


class KernelFiles:
    """One function's machine code: a file for each signature, kind of processor and setting of numba.

    There is no index, so processes that fill the cache at once cannot spoil each other's entries.
    """

    def __init__(self, function: Any) -> None:
        self._function, self._name = function, f"{function.__module__}.{function.__name__}"
        self._folder = cache_folder() / "kernels" / libraries_digest()[:20]
        self._settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = kernel_digest(self._function) + repr(
            (normalize_signature(signature)[0], codegen.magic_tuple(), self._settings)
        )
        return self._folder / f"{self._name}-{entry_name(key.encode())}"

    def has(self, signature: Any, codegen: Any) -> bool:
        return self._path(signature, codegen).exists()

    @contextmanager
    def claim(self, signature: Any, codegen: Any, patience: float) -> Iterator[bool]:
        """Keeps other processes from compiling the same meanwhile. It gives False if another has done so for too long.

        Nothing but time is lost without it.
        """
        import filelock

        path, is_ours = self._path(signature, codegen), True
        with ExitStack() as held:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                held.enter_context(filelock.FileLock(f"{path}.lock", timeout=patience))
            except OSError as error:
                is_ours = not isinstance(error, filelock.Timeout)
            yield is_ours
            if is_ours:
                with suppress(OSError):
                    os.unlink(f"{path}.lock")

    def load(self, signature: Any, context: Any) -> Any:
        context.refresh()
        content = read_entry(self._path(signature, context.codegen()))
        return compiler.CompileResult._rebuild(context, *pickle.loads(content)) if content else None

    def save(self, signature: Any, compiled: Any) -> None:
        # Code that holds an address of this process would crash another.
        if not compiled.library.has_dynamic_globals:
            write_entry(self._path(signature, compiled.codegen), serialize.dumps(compiled._reduce()))
