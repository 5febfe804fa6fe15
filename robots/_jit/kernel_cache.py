"""Machine code on disk. numba's own files have no checksum, and it runs whatever it finds in them."""

import os
import pickle
from pathlib import Path
from typing import Any

from numba.core import compiler, serialize

from robots._jit.disk_cache import cache_folder, code_digest, entry_name, read_entry, write_entry


class KernelFiles:
    """One function's machine code: a file for each signature, kind of processor and setting of numba.

    There is no index, so processes that fill the cache at once cannot spoil each other's entries.
    """

    def __init__(self, function: Any) -> None:
        self._name = f"{function.__module__}.{function.__name__}"
        self._folder = cache_folder() / "kernels" / code_digest()[:20]
        self._settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = repr((signature, codegen.magic_tuple(), self._settings))
        return self._folder / f"{self._name}-{entry_name(key.encode())}"

    def load(self, signature: Any, context: Any) -> Any:
        context.refresh()
        content = read_entry(self._path(signature, context.codegen()))
        return compiler.CompileResult._rebuild(context, *pickle.loads(content)) if content else None

    def save(self, signature: Any, compiled: Any) -> None:
        # Code that holds an address of this process would crash another.
        if not compiled.library.has_dynamic_globals:
            write_entry(self._path(signature, compiled.codegen), serialize.dumps(compiled._reduce()))
