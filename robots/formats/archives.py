"""Versioned .npz archives of plain arrays. Nothing in one is ever unpickled."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from robots.errors import ModelError
from robots.formats.files import MEGABYTE, read_bytes, replacing
from robots.values import NamedArrays

MAX_ARCHIVE_BYTES = 2000 * MEGABYTE

_TYPES = {"f": np.float64, "i": np.int64, "u": np.uint8, "U": np.str_}


def write_archive(path: Path, kind: str, version: int, arrays: Mapping[str, Any]) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, format=kind, version=version, **arrays)


def read_archive(path: Path, kind: str, version: int, expected: Mapping[str, tuple[str, int]]) -> NamedArrays:
    """The arrays that are `expected`, each of a kind of dtype and a number of dimensions, in that order."""
    content = io.BytesIO(read_bytes(path, MAX_ARCHIVE_BYTES))
    try:
        if sum(member.file_size for member in zipfile.ZipFile(content).infolist()) > MAX_ARCHIVE_BYTES:
            raise ModelError(f"it unpacks to more than {MAX_ARCHIVE_BYTES // MEGABYTE} MB")
        content.seek(0)
        archive = np.load(content, allow_pickle=False)
        if str(archive["format"]) != kind:
            raise ModelError(f"it holds a {archive['format']}")
        if archive["version"] != version:
            raise ModelError(f"its version is {archive['version']}, and this cspace reads {version}; upgrade")
        arrays = {name: archive[name] for name in expected}
    except Exception as error:  # a damaged archive can raise anything
        raise ModelError(f"cannot read {path} as a {kind}: {error}") from None
    for name, (dtype, dimensions) in expected.items():
        array = arrays[name]
        if (array.dtype.kind, array.ndim) != (dtype, dimensions) or (dtype == "f" and not (abs(array) < 1e9).all()):
            raise ModelError(f"{path} is damaged: {name} is not as it should be")
        arrays[name] = np.ascontiguousarray(array, _TYPES[dtype])
    return arrays
