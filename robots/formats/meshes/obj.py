"""Wavefront OBJ. Points and lines have no surface, and are ignored."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from robots.formats.files import read_text
from robots.formats.meshes.parts import MAX_MESH_BYTES, Part, check_indices, joined, parse_numbers
from robots.formats.meshes.polygons import fans, split_concave
from robots.values import FloatArray, IntArray

# A backslash continues only numbers. A comment or a name can end in one by chance, as those in Shift-JIS do.
_STATEMENT = re.compile(
    r"^(?:[^\S\n]|\ufeff|\xef\xbb\xbf)*+"
    r"(?:(vn?|fo?|surf|call)(?=[\s\\])((?:[^\n#\\]*+\\[ \t]*+\n)*+[^\n#]*+)|usemtl[ \t](.*))",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass
class _Faces:
    """The faces of one material, as written, and how many vertices came before each."""

    lines: list[str] = field(default_factory=list)
    vertices_before: list[int] = field(default_factory=list)


def read_obj(path: Path) -> Part:
    text = read_text(path, MAX_MESH_BYTES, code_page=None)
    rows: list[str] = []
    groups: dict[str | None, _Faces] = defaultdict(_Faces)
    material, has_normals = None, False
    for match in _STATEMENT.finditer(text):
        if match[1] is None:
            material = match[3].strip().replace("\t", " ")
            continue
        keyword, rest = match[1].lower(), match[2].replace("\\", " ")
        if keyword == "v":
            words = rest.split()
            if len(words) < 3:
                raise ValueError(f"the vertex {match[0].strip()[:80]!r} has fewer than 3 numbers")
            rows.append(" ".join(words[:3]))
        elif keyword in ("f", "fo"):
            if match.end() == len(text) and len(rest.split()) < 3:
                raise ValueError("it was cut short in its last face")
            groups[material].lines.append(rest)
            groups[material].vertices_before.append(len(rows))
        elif keyword == "vn":
            has_normals = True
        else:
            raise ValueError(f"its {keyword!r} statement draws what cannot be read; export it as polygons, in one file")
    vertices = parse_numbers(" ".join(rows), np.float64).reshape(len(rows), 3)
    return joined(_part(vertices, faces, has_normals) for faces in reversed(groups.values()))


def _part(vertices: FloatArray, faces: _Faces, has_normals: bool) -> Part:
    from trimesh.geometry import triangulate_quads
    from trimesh.visual.texture import unmerge_faces

    counts = np.array([len(line.split()) for line in faces.lines])
    written = _corners(" ".join(faces.lines), int(counts.sum()))
    # A negative index counts back from the last vertex so far. It stays negative, counted from the file's last.
    keys = written - (written > 0)
    relative = written[:, 0] < 0
    keys[relative, 0] += np.repeat(faces.vertices_before, counts)[relative]
    check_indices(np.where(written[:, 0] == 0, -1, keys[:, 0]), len(vertices))
    keys[relative, 0] -= len(vertices)

    corners, counts = split_concave(vertices[keys[:, 0]], counts)
    if counts.max() < 3:
        return vertices, np.empty((0, 3), np.int64)
    fields = np.add.reduceat(np.append((written[corners] != 0).sum(axis=1), 0), np.cumsum(counts) - counts)
    if counts.min() == counts.max() and fields.min() == fields.max():
        polygons = corners.reshape(len(counts), -1)
    else:
        polygons = corners[fans(counts)]
        quad_ends = np.cumsum(np.maximum(counts - 2, 0))[counts == 4] - 1
        polygons[quad_ends] = np.roll(polygons[quad_ends], -1, axis=1)

    # A vertex is repeated for each texture coordinate and normal that it is used with.
    textured, shaded = (written[polygons, column].all() for column in (1, 2))
    columns = [column for column, used in ((1, textured), (2, shaded and (textured or has_normals))) if used]
    if columns:
        polygons, used, *_ = unmerge_faces(*(keys[polygons, column] for column in (0, *columns)))
    else:
        used, inverse = np.unique(keys[polygons, 0] % len(vertices), return_inverse=True)
        polygons = inverse.reshape(polygons.shape)
    return vertices[used], triangulate_quads(polygons)


def _corners(text: str, count: int) -> IntArray:
    """For each corner, the indices of its vertex, texture coordinate and normal, with 0 for one that is left out."""
    text = f"{text} ".replace("//", "/0/").replace("/ ", "/0 ")
    letters = np.frombuffer(text.encode(), np.uint8)
    # Each index follows either a slash or, if it is a corner's first, a space.
    gaps = (letters <= ord(" ")) | (letters == ord("/"))
    is_first = letters[np.flatnonzero(gaps[:-1] & ~gaps[1:])] != ord("/")
    indices = parse_numbers(text.replace("/", " "), np.int64)
    if len(indices) != len(is_first) or is_first.sum() != count:
        raise ValueError("a face's corners must be written as v, v/vt, v//vn or v/vt/vn")
    owners = np.cumsum(is_first) - 1
    corners = np.zeros((count, 3), np.int64)
    corners[owners, np.arange(len(indices)) - np.flatnonzero(is_first)[owners]] = indices
    return corners
