"""PCD, the Point Cloud Library's format: ascii, binary or binary_compressed. It must hold what it declares."""

import re
import struct
from pathlib import Path

import numpy as np

from robots.errors import ModelError
from robots.formats.files import decode, read_bytes
from robots.formats.meshes.parts import MAX_MESH_BYTES, parse_numbers
from robots.values import FloatArray


def read_pcd(path: Path) -> FloatArray:
    """The points as they are stored. As in PCL, VIEWPOINT says where the sensor was, and does not move them."""
    content = read_bytes(path, MAX_MESH_BYTES)
    end = re.search(rb"(?im)^[ \t]*DATA[ \t]+(\w+)[ \t\r]*(\n|\Z)", content)
    if not end:
        raise ValueError("it has no header that ends in a DATA line")
    lines = filter(None, map(str.split, decode(content[: end.start()], path).lower().split("\n")))
    header, layout, body = {key: words for key, *words in lines}, end[1].decode().lower(), content[end.end() :]
    names = header.get("fields", [])
    if not {"x", "y", "z"} <= set(names):
        raise ValueError(f"its FIELDS must include x, y and z, but are {' '.join(names) or 'missing'}")
    counts = [int(word) for word in header.get("count", ["1"] * len(names))]
    types = [np.dtype(f"<{kind}{size}") for kind, size in zip(header["type"], header["size"], strict=False)]
    axes = [names.index(axis) for axis in "xyz"]
    if not len(names) == len(counts) == len(types) or min(counts) < 1 or any(counts[axis] > 1 for axis in axes):
        raise ValueError(
            "its SIZE, TYPE and COUNT must each have one entry for each field, and x, y and z a COUNT of 1"
        )
    rows = int(header["points"][0]) if "points" in header else int(header["width"][0]) * int(header["height"][0])
    if layout == "ascii":
        values = parse_numbers(decode(body, path), np.float64) if body.strip() else np.empty(0)
        _require(len(values), rows * sum(counts), "numbers")
        return values.reshape(rows, sum(counts))[:, [sum(counts[:axis]) for axis in axes]]
    if layout not in ("binary", "binary_compressed"):
        raise ValueError(f"its DATA is {layout!r}, not ascii, binary or binary_compressed")
    if not rows:
        return np.empty((0, 3))
    sizes = [kind.itemsize * count for kind, count in zip(types, counts, strict=True)]
    if layout == "binary":
        # PCL fills the file up to a whole page with zeros.
        _require(max(len(body.rstrip(b"\0\r\n")), min(len(body), rows * sum(sizes))), rows * sum(sizes), "bytes")
        return np.column_stack([np.ndarray(rows, types[i], body, sum(sizes[:i]), (sum(sizes),)) for i in axes])
    # Compressed, the fields come one after another.
    body = _decompressed(body, rows * sum(sizes), path)
    return np.column_stack([np.frombuffer(body, types[i], rows, rows * sum(sizes[:i])) for i in axes])


def _require(found: int, declared: int, what: str) -> None:
    if found != declared:
        raise ValueError(f"it holds {found:,} {what}, and its header declares {declared:,}")


def _decompressed(body: bytes, size: int, path: Path) -> bytes:
    try:
        import lzf
    except ImportError:
        raise ModelError(f"{path} is compressed, which needs an extra: pip install python-neo-lzf") from None
    packed, unpacked = struct.unpack_from("<II", body)
    _require(unpacked, size, "bytes")
    _require(len(body := body[8 : 8 + packed]), packed, "compressed bytes")
    if size > MAX_MESH_BYTES:
        raise ValueError(f"it unpacks to {size:,} bytes, and the limit is {MAX_MESH_BYTES:,}; thin it")
    _require(len(body := lzf.decompress(body, size) or b""), size, "bytes")
    return body
