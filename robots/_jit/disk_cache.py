"""Results kept on disk, under a name made from the code and the input that they were computed from."""

import functools
import hashlib
import importlib.util
import io
import logging
import sys
from collections.abc import Callable
from pathlib import Path

import llvmlite
import numba
import numpy as np
import scipy
from numba.core.compiler_lock import global_compiler_lock

from robots._jit.cache_files import cache_folder, keep_within_limit, mark_used
from robots.errors import ModelError
from robots.formats.files import replacing
from robots.values import NamedArrays

log = logging.getLogger("cspace.cache")

_CHECKSUM_BYTES = 32


@functools.cache
def libraries_digest() -> str:
    versions = [library.__version__ for library in (llvmlite, numba, np, scipy)]
    return hashlib.sha256(repr((sys.implementation.cache_tag, versions)).encode()).hexdigest()


@functools.cache
def code_digest() -> str:
    """Names all the code that a result can depend on, so that a corrected fault never lives on in a cache."""
    digest = hashlib.sha256(libraries_digest().encode())
    for spec in filter(None, map(importlib.util.find_spec, ("robots", "cspace", "planners"))):
        for folder in map(Path, spec.submodule_search_locations or ()):
            # An editor's lock can be a link to nowhere, with a name that ends like its source's.
            for path in sorted(filter(Path.is_file, folder.rglob("*.py"))):
                source = path.read_bytes()
                digest.update(repr((spec.name, path.relative_to(folder).parts, len(source))).encode() + source)
    return digest.hexdigest()


def entry_name(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()[:40]


def _checksum(path: Path, content: bytes) -> bytes:
    """It covers the name too, which catches a sound file that stands in the place of another."""
    checksum = hashlib.sha256(path.name.encode())
    checksum.update(content)
    return checksum.digest()


def read_entry(path: Path) -> bytes | None:
    """Exactly what `write_entry` was given for this name, or None."""
    try:
        with path.open("rb") as file:
            checksum, content = file.read(_CHECKSUM_BYTES), file.read()
    except OSError as error:
        log.debug("%s is not usable: %s", path, error)
        return None
    if checksum != _checksum(path, content):
        log.debug("%s is damaged", path)
        return None
    mark_used(path)
    return content


def write_entry(path: Path, content: bytes) -> None:
    """The file appears whole, so processes may race to write it. A cache that cannot be written is bypassed."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch, scratch.open("wb") as file:
            file.writelines((_checksum(path, content), content))
    except (OSError, ModelError) as error:
        log.debug("%s is not cached: %s", path, error)
    else:
        keep_within_limit(len(content))


def cached(kind: str, key: bytes, compute: Callable[[], NamedArrays]) -> NamedArrays:
    """The arrays stored under `key`, or else computed and stored."""
    path = cache_folder() / kind / entry_name(code_digest().encode() + key)
    if content := read_entry(path):
        # NumPy parses headers with `ast`, which two threads cannot share in Python 3.11. A fork waits for this lock.
        with global_compiler_lock:
            return dict(np.load(io.BytesIO(content), allow_pickle=False))
    arrays: dict = compute()
    np.savez(archive := io.BytesIO(), **arrays)
    write_entry(path, archive.getvalue())
    return arrays
