"""Arrays kept on disk under a key made from what they were computed from."""

import functools
import hashlib
import logging
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import platformdirs

from robots.errors import ModelError
from robots.formats.files import replacing
from robots.values import Array

log = logging.getLogger("cspace.cache")


def cache_folder() -> Path:
    return Path(os.environ.get("CSPACE_CACHE") or platformdirs.user_cache_dir("cspace"))


@functools.cache
def _code_digest() -> bytes:
    """Results of other code are never reused: a corrected fault must not live on in a cache."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))).digest()


def cached(kind: str, key: bytes, compute: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    """The arrays stored under `key`, or else computed and stored. A cache that fails is rebuilt or bypassed."""
    name = hashlib.sha256(_code_digest() + key).hexdigest()[:40]
    path = cache_folder() / kind / f"{name}.npz"
    try:
        # The archive's checksums catch damage, and the name inside catches a file that was swapped.
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
            if str(archive["name"]) == name:
                return {str(entry): archive[f"array_{entry}"] for entry in archive["entries"]}
    except Exception as error:  # a damaged archive can raise anything
        log.debug("%s is not usable: %s", path, error)
    arrays = compute()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            stored: dict = {f"array_{entry}": array for entry, array in arrays.items()}
            np.savez(scratch, name=name, entries=list(arrays), **stored)
    except (OSError, ModelError) as error:
        log.debug("%s is not cached: %s", path, error)
    return arrays
