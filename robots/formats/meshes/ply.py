"""PLY, binary or text. The header declares every row, and the data must hold just those."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from robots.formats.files import decode, read_bytes
from robots.formats.meshes.parts import MAX_MESH_BYTES, Part, check_indices, joined, parse_numbers
from robots.formats.meshes.polygons import fans, split_concave, strips
from robots.values import FloatArray, IntArray

_OLD_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
_BYTE_ORDERS: dict[str, Literal["<", ">", "="]] = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": "="}
_TEXTURE_NAMES = (("texture_u", "texture_v"), ("u", "v"), ("s", "t"))
_CUT_SHORT = "it was cut short: it holds less than its header declares"

# A property's values in all the rows, and how many belong to each row.
_Column = tuple[NDArray[Any], IntArray]


@dataclass
class _Element:
    rows: int
    # For each property, the type of its length if it is a list, and the type of its values.
    properties: dict[str, tuple[np.dtype[Any] | None, np.dtype[Any]]] = field(default_factory=dict)


def read_ply(path: Path) -> Part:
    tables = _tables(read_bytes(path, MAX_MESH_BYTES), path)
    if "range_grid" in tables:
        raise ValueError("it is a range grid; export it as triangles")
    if "vertex" not in tables:
        return joined([])
    vertices = _vertices(tables)
    parts = [_faces(vertices, tables)] if "face" in tables else []
    if "tristrips" in tables:
        indices, counts = _indices(tables["tristrips"])
        # Each row is a strip, and -1 begins another.
        ends = np.union1d(np.cumsum(counts), np.flatnonzero(indices == -1))
        counts = np.diff(np.cumsum(np.append(0, indices != -1))[ends], prepend=0)
        indices = indices[indices != -1]
        check_indices(indices, len(vertices))
        parts.append((vertices, indices[strips(counts)]))
    return joined(parts)


def read_ply_points(path: Path) -> FloatArray:
    """Its vertices, whether or not faces join them."""
    tables = _tables(read_bytes(path, MAX_MESH_BYTES), path)
    return _vertices(tables) if "vertex" in tables else np.empty((0, 3))


def _vertices(tables: dict[str, dict[str, _Column]]) -> FloatArray:
    return np.column_stack([tables["vertex"][axis][0] for axis in "xyz"])


def _indices(table: dict[str, _Column]) -> _Column:
    names: list[str] = [name for name in ("vertex_index", "vertex_indices") if name in table] or list(table)
    if len(names) != 1:
        raise ValueError("its faces must have one list named vertex_indices")
    indices, counts = table[names[0]]
    return indices.astype(np.int64), counts


def _faces(vertices: FloatArray, tables: dict[str, dict[str, _Column]]) -> Part:
    indices, counts = _indices(tables["face"])
    check_indices(indices, len(vertices))
    corners: IntArray = np.arange(len(indices))
    if counts.max() > 3:
        corners, counts = split_concave(vertices[indices], counts)
    polygons = corners.reshape(len(counts), -1) if counts.min() == counts.max() >= 3 else _triangles(corners, counts)
    faces = indices[polygons]
    if len(faces) and (texture := _texture_coordinates(tables, indices)) is not None:
        from trimesh.grouping import unique_rows
        from trimesh.visual.texture import unmerge_faces

        # A vertex is repeated for each texture coordinate that it is used with.
        faces, used, _ = unmerge_faces(faces, unique_rows(texture[polygons.ravel()])[1].reshape(faces.shape))
        vertices = vertices[used]
    return vertices, _triangles(faces.ravel(), np.full(len(faces), faces.shape[1]))


def _triangles(corners: IntArray, counts: IntArray) -> IntArray:
    """The triangles, then the first halves of the quads, their second halves, and the fans of the larger polygons."""
    triangles, sizes = corners[fans(counts)], np.repeat(counts, np.maximum(counts - 2, 0))
    halves = triangles[sizes == 4]
    return np.concatenate([triangles[sizes == 3], halves[::2], np.roll(halves[1::2], -1, axis=1), triangles[sizes > 4]])


def _texture_coordinates(tables: dict[str, dict[str, _Column]], indices: IntArray) -> FloatArray | None:
    if "texcoord" in tables["face"]:
        values = tables["face"]["texcoord"][0]
        return values.reshape(-1, 2) if len(values) == 2 * len(indices) else None
    for names in _TEXTURE_NAMES:
        if set(names) <= tables["vertex"].keys():
            return np.column_stack([tables["vertex"][name][0] for name in names])[indices]
    return None


def _tables(content: bytes, path: Path) -> dict[str, dict[str, _Column]]:
    """The columns of each element that has rows."""
    end = re.search(rb"\n[ \t]*end_header[ \t\r]*\n", content)
    if not end or b"ply" not in content[:16].lower():
        raise ValueError("it has no header, from 'ply' to 'end_header'")
    layout, elements = _header(decode(content[: end.start()], path, code_page=None))
    body = content[end.end() :]
    # Text becomes binary in which every value is a double, so that one reader serves both.
    stored = np.dtype(np.float64) if layout == "ascii" else None
    if stored is not None:
        body = parse_numbers(decode(body, path, code_page=None), stored.type).tobytes() if body.strip() else b""
    tables, position = {}, 0
    for name, element in elements.items():
        if element.rows and element.properties:
            tables[name], position = _table(body, position, element, stored)
    if position != len(body):
        raise ValueError("it holds more than its header declares")
    return tables


def _header(text: str) -> tuple[str, dict[str, _Element]]:
    layout, elements, element = "", {}, _Element(0)

    def dtype(name: str) -> np.dtype[Any]:
        if not re.fullmatch(r"double|u?int(8|16|32|64)|float(16|32|64)", name) and name not in _OLD_TYPES:
            raise ValueError(f"its header has the unknown type {name!r}")
        return np.dtype(_OLD_TYPES.get(name, name)).newbyteorder(_BYTE_ORDERS[layout])

    for line in text.split("\n"):
        match line.split():
            case ["format", word, *_] if word.lower() in _BYTE_ORDERS:
                layout = word.lower()
            case ["element", name, rows] if rows.isdecimal() and name not in elements:
                element = elements[name] = _Element(int(rows))
            case ["property", "list", length, kind, name]:
                element.properties[name] = dtype(length), dtype(kind)
            case ["property", kind, name]:
                element.properties[name] = None, dtype(kind)
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"its header has the bad line {line[:80]!r}")
    return layout, elements


def _table(body: bytes, start: int, element: _Element, stored: np.dtype[Any] | None) -> tuple[dict[str, _Column], int]:
    """An element's columns, and where it ends. `stored` is the type that all values have in `body`, if there is one."""
    types = [
        (length if length is None or stored is None else stored, kind if stored is None else stored)
        for length, kind in element.properties.values()
    ]
    columns, end = _even_rows(body, start, element.rows, types) or _uneven_rows(body, start, element.rows, types)
    table = {}
    for (name, (_, kind)), (values, counts) in zip(element.properties.items(), columns, strict=True):
        table[name] = values.astype(kind.newbyteorder("=")), counts
        if name.startswith("vertex_ind") and (table[name][0] != values).any():
            raise ValueError(f"its {name} are not whole numbers of the declared type")
    return table, end


_Types = list[tuple[np.dtype[Any] | None, np.dtype[Any]]]


def _even_rows(body: bytes, start: int, rows: int, types: _Types) -> tuple[list[_Column], int] | None:
    """All the rows at once, if each has lists as long as the first row's."""
    first, end = _uneven_rows(body, start, 1, types)
    size, columns = end - start, []
    if start + rows * size > len(body):
        return None
    position = start
    for (length, kind), (values, _) in zip(types, first, strict=True):
        if length is not None:
            if (np.ndarray(rows, length, body, position, (size,)) != len(values)).any():
                return None
            position += length.itemsize
        column = np.ndarray((rows, len(values)), kind, body, position, (size, kind.itemsize))
        columns.append((column.ravel(), np.full(rows, len(values))))
        position += values.nbytes
    return columns, start + rows * size


def _uneven_rows(body: bytes, position: int, rows: int, types: _Types) -> tuple[list[_Column], int]:
    if position + rows * sum((kind if length is None else length).itemsize for length, kind in types) > len(body):
        raise ValueError(_CUT_SHORT)
    pieces: list[list[bytes]] = [[] for _ in types]
    for _ in range(rows):
        for (length, kind), column in zip(types, pieces, strict=True):
            count = 1
            if length is not None:
                if position + length.itemsize > len(body):
                    raise ValueError(_CUT_SHORT)
                count = np.frombuffer(body, length, 1, position).item()
                position += length.itemsize
            if count < 0 or count % 1:
                raise ValueError(f"it is damaged: a list has the length {count}")
            column.append(body[position : (position := position + int(count) * kind.itemsize)])
        if position > len(body):
            raise ValueError(_CUT_SHORT)
    columns = [
        (np.frombuffer(b"".join(column), kind), np.array([len(piece) for piece in column]) // kind.itemsize)
        for (_, kind), column in zip(types, pieces, strict=True)
    ]
    return columns, position
