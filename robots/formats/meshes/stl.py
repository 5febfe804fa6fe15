"""STL, binary or text."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from robots.errors import ModelError
from robots.formats.files import decode, read_bytes
from robots.formats.meshes.parts import MAX_MESH_BYTES, Part, parse_numbers
from robots.values import FloatArray

_HEADER_BYTES = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_VERTEX_LINE = r"\n[ \t]*+vertex\s++(\S++\s++\S++\s++\S++).*+"
_BLANK_LINES = r"(?:\n[ \t]*+(?:#.*+)?(?=\n))*+"


def read_stl(path: Path) -> Part:
    content = read_bytes(path, MAX_MESH_BYTES)
    count = int.from_bytes(content[_HEADER_BYTES - 4 : _HEADER_BYTES], "little")
    room = (len(content) - _HEADER_BYTES) // _FACET.itemsize
    if count == room:
        corners = np.frombuffer(content, _FACET, count, _HEADER_BYTES)["corners"].reshape(-1, 3)
    elif (from_text := _text_corners(content, path)) is not None:
        corners = from_text
    else:
        detail = f" (as binary STL, it declares {count:,} triangles and holds {room:,})" if b"\0" in content else ""
        raise ModelError(f"{path} is not a whole STL file: it is damaged or was cut short{detail}")
    return corners, np.arange(len(corners)).reshape(-1, 3)


def _text_corners(content: bytes, path: Path) -> FloatArray | None:
    """The corners of all the solids, if each facet has three and the last solid is closed."""
    text = ""
    with suppress(ModelError):
        text = decode(content, path, code_page=None).lower()
    _, closed, rest = text.rpartition("endsolid")
    if not closed or re.search(r"\n[ \t]*(solid|facet|vertex)\b", rest):
        return None
    facets = re.findall(_BLANK_LINES.join([_VERTEX_LINE] * 3), text)
    if not len(re.findall(r"\n[ \t]*vertex\s", text)) == 3 * len(facets) == 3 * text.count("endfacet"):
        return None
    return parse_numbers(" ".join(map(" ".join, facets)), np.float64).reshape(3 * len(facets), 3)
