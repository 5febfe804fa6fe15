"""Results kept on disk, under a name made from the code and the input that they were computed from."""

import functools
import hashlib
import importlib.util
import json
import logging
import math
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import llvmlite
import numba
import numpy as np
import scipy

from robots._jit.cache_files import cache_folder, keep_within_limit, mark_used
from robots.errors import ModelError
from robots.formats.files import replacing
from robots.values import NamedArrays

log = logging.getLogger("cspace.cache")

_CHECKSUM_BYTES, _ALIGNMENT = 32, 16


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


def _checksum(path: Path, *parts: bytes | memoryview) -> bytes:
    """It covers the name too, which catches a sound file that stands in the place of another."""
    checksum = hashlib.sha256(path.name.encode())
    for part in parts:
        checksum.update(part)
    return checksum.digest()


def read_entry(path: Path) -> memoryview | None:
    """Exactly what `write_entry` was given for this name, or None."""
    try:
        with path.open("rb") as file:
            # Arrays are views of this, and a kernel takes only those that can be written.
            whole = np.empty(os.fstat(file.fileno()).st_size, np.uint8).data
            whole = whole[: file.readinto(whole)]
    except OSError as error:
        log.debug("%s is not usable: %s", path, error)
        return None
    checksum, content = whole[:_CHECKSUM_BYTES], whole[_CHECKSUM_BYTES:]
    if checksum != _checksum(path, content):
        log.debug("%s is damaged", path)
        return None
    mark_used(path)
    return content


def write_entry(path: Path, *parts: bytes | memoryview) -> None:
    """The file appears whole, so processes may race to write it. A cache that cannot be written is bypassed."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch, scratch.open("wb") as file:
            file.writelines((_checksum(path, *parts), *parts))
    except (OSError, ModelError) as error:
        log.debug("%s is not cached: %s", path, error)
    else:
        keep_within_limit(sum(map(len, parts)))


def cached(kind: str, key: bytes, compute: Callable[[], NamedArrays]) -> NamedArrays:
    """The arrays stored under `key`, or else computed and stored."""
    path = cache_folder() / kind / entry_name(code_digest().encode() + key)
    if content := read_entry(path):
        return _arrays_in(content)
    arrays = compute()
    write_entry(path, *_parts_of(arrays))
    return arrays


def _parts_of(arrays: NamedArrays) -> Iterator[bytes | memoryview]:
    """A header's length, the header, and each array's bytes. Unlike `np.savez`, this copies nothing."""
    header = json.dumps([(name, np.lib.format.dtype_to_descr(one.dtype), one.shape) for name, one in arrays.items()])
    yield len(header).to_bytes(_ALIGNMENT, "little")
    parts: list[bytes | memoryview] = [header.encode(), *(np.ravel(one).view(np.uint8).data for one in arrays.values())]
    for part in parts:
        yield from (part, bytes(-len(part) % _ALIGNMENT))


def _arrays_in(content: memoryview) -> NamedArrays:
    end, arrays = _ALIGNMENT + int.from_bytes(content[:_ALIGNMENT], "little"), {}
    for name, kind, shape in json.loads(bytes(content[_ALIGNMENT:end])):
        start = end + -end % _ALIGNMENT
        arrays[name] = np.frombuffer(content, np.lib.format.descr_to_dtype(kind), math.prod(shape), start).reshape(
            shape
        )
        end = start + arrays[name].nbytes
    return arrays
