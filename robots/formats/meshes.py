"""Mesh files."""

import io
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from robots.errors import ModelError, listed
from robots.formats.files import MEGABYTE, decode, read_bytes
from robots.formats.xml_files import parse_xml, read_xml_text
from robots.values import Array

MOST_MESH_BYTES = 500 * MEGABYTE
MOST_TRIANGLES = 5_000_000

_FORMATS = ("stl", "obj", "dae", "ply", "gltf", "glb")
_STL_HEADER_BYTES = 84
_STL_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_BUNDLED_PLY = re.compile(
    rb"ply\nformat binary_little_endian 1.0\nelement vertex (\d{1,9})\nproperty float x\nproperty float y\n"
    rb"property float z\nelement face (\d{1,9})\nproperty list uchar ushort vertex_indices\nend_header\n"
)
_PLY_FACE = np.dtype([("count", "u1"), ("corners", "<u2", 3)])


def read_mesh(source: str | os.PathLike[str]) -> tuple[Array, Array]:
    """The vertices and faces of all that a file holds, in the file's axes. COLLADA's declared unit is applied."""
    path = Path(source)
    kind = path.suffix.lower().lstrip(".")
    if kind not in _FORMATS:
        raise ModelError(f"{path} is not in a mesh format that can be read; convert it to one of {listed(_FORMATS)}")
    content = read_bytes(path, MOST_MESH_BYTES)
    if kind == "stl":
        vertices, faces = _read_stl(content, path)
    else:
        vertices, faces = _read_bundled_ply(content) or _read_with_trimesh(content, kind, path)
    if not len(faces):
        raise ModelError(f"{path} holds no triangles")
    if not np.isfinite(vertices).all():
        raise ModelError(f"{path} holds vertices that are not finite")
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise ModelError(f"{path} is damaged: a face names a vertex that is not there")
    return vertices, faces


def _read_bundled_ply(content: bytes) -> tuple[Array, Array] | None:
    """The one layout that the bundled robots use. Importing trimesh would take half of a process's first plan."""
    header = _BUNDLED_PLY.match(content)
    if not header or len(content) != header.end() + 12 * int(header[1]) + _PLY_FACE.itemsize * int(header[2]):
        return None
    vertices = np.frombuffer(content, "<f4", 3 * int(header[1]), header.end()).reshape(-1, 3)
    faces = np.frombuffer(content, _PLY_FACE, offset=header.end() + vertices.nbytes)
    return (vertices, faces["corners"]) if (faces["count"] == 3).all() else None


def _read_stl(content: bytes, path: Path) -> tuple[Array, Array]:
    # Read here because a file that was cut short must fail, where trimesh returns the part that is left.
    count = int.from_bytes(content[_STL_HEADER_BYTES - 4 : _STL_HEADER_BYTES], "little")
    spare = len(content) - _STL_HEADER_BYTES - count * _STL_FACET.itemsize
    if 0 <= spare < _STL_FACET.itemsize:
        corners = np.frombuffer(content, _STL_FACET, count, _STL_HEADER_BYTES)["corners"].reshape(-1, 3)
    else:
        corners = _ascii_stl_corners(content, path)
    return corners, np.arange(len(corners)).reshape(-1, 3)


def _ascii_stl_corners(content: bytes, path: Path) -> Array:
    try:
        text = decode(content, path).lower()
        rows = re.findall(r"^[ \t]*vertex\s+(\S+)\s+(\S+)\s+(\S+)", text, re.MULTILINE)
        corners = np.array(rows, dtype=np.float64).reshape(-1, 3)
        if len(corners) == 3 * text.count("endfacet") and "endsolid" in text[text.rfind("endfacet") + 1 :]:
            return corners
    except ValueError:
        pass
    raise ModelError(f"{path} is not a whole STL file: it is damaged or was cut short")


def _read_with_trimesh(content: bytes, kind: str, path: Path) -> tuple[Array, Array]:
    import trimesh

    options: dict[str, Any] = {"skip_materials": True}
    if kind == "obj":
        content = re.sub(r"(?m)^[ \t]+", "", decode(content, path)).replace("\t", " ").encode()
    elif kind == "dae":
        text = read_xml_text(path, MOST_MESH_BYTES)
        parse_xml(text, path)
        content, options = text.encode(), {}
    try:
        resolver = trimesh.resolvers.FilePathResolver(str(path))
        scene = trimesh.load_scene(io.BytesIO(content), file_type=kind, resolver=resolver, process=False, **options)
        vertices, faces, count = [np.empty((0, 3))], [np.empty((0, 3), np.int64)], 0
        for node in scene.graph.nodes_geometry:
            transform, name = scene.graph[node]
            part = scene.geometry[name]
            if isinstance(part, trimesh.Trimesh) and len(part.faces):
                unit = trimesh.units.unit_conversion(part.units, "meters") if kind == "dae" and part.units else 1.0
                vertices.append(trimesh.transform_points(part.vertices, transform) * unit)
                faces.append(part.faces + count)
                count += len(part.vertices)
                if count > 3 * MOST_TRIANGLES:
                    raise ValueError(f"its copies of parts pass the limit of {MOST_TRIANGLES:,} triangles")
        return np.concatenate(vertices), np.concatenate(faces)
    except Exception as error:  # trimesh passes on whatever its parsers raise
        raise ModelError(f"cannot read {path} as {kind.upper()}: {error or type(error).__name__}") from error
