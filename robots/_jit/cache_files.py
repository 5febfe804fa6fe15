"""The cache as files: where it is, what it holds, and keeping it within its size."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

from robots.formats.files import MEGABYTE
from robots.values import positive

_DEFAULT_MEGABYTES = 2000
# The folder may be one that the user keeps other things in, so only files with the names of entries count.
_PATTERNS = {"kernels": "kernels/*/*", "meshes": "meshes/*", "pairs": "pairs/*"}
_NAME = re.compile(r"(.+-)?[0-9a-f]{40}(\.lock)?")
# The cache is measured at a process's first write, and again whenever it has written this fraction of the limit.
_BETWEEN_TRIMS = 0.05
_written = float("inf")


class Entry(NamedTuple):
    used_at: float
    size: int
    kind: str
    path: Path


def cache_folder() -> Path:
    return Path(os.environ.get("CSPACE_CACHE") or platformdirs.user_cache_dir("cspace"))


def size_limit() -> float:
    """In bytes."""
    return MEGABYTE * positive(os.environ.get("CSPACE_CACHE_MB") or _DEFAULT_MEGABYTES, "CSPACE_CACHE_MB")


def entries() -> list[Entry]:
    found = []
    for kind, pattern in _PATTERNS.items():
        with suppress(OSError):
            for path in [path for path in cache_folder().glob(pattern) if _NAME.fullmatch(path.name)]:
                with suppress(OSError):  # another process is trimming too
                    status = path.lstat()
                    found.append(Entry(status.st_mtime, status.st_size, kind, path))
    return found


def mark_used(path: Path) -> None:
    with suppress(OSError):  # the cache may be read-only
        os.utime(path)


def trim(size: float) -> None:
    """Delete the entries that have gone unused for longest, until the rest are within a size."""
    for entry in sorted(entries(), reverse=True):
        size -= max(entry.size, 1)
        if size < 0:
            with suppress(OSError):
                entry.path.unlink()
                if entry.kind == "kernels":
                    entry.path.parent.rmdir()


def keep_within_limit(added: int) -> None:
    global _written
    _written, limit = _written + added, size_limit()
    if _written > _BETWEEN_TRIMS * limit:
        _written = 0
        trim((1 - _BETWEEN_TRIMS) * limit)
