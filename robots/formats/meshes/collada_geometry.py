"""The triangles of one COLLADA <mesh>. Lines have no surface, and are ignored."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from xml.etree.ElementTree import Element

import numpy as np

from robots.formats.meshes.parts import Part, check_indices, parse_numbers
from robots.formats.meshes.polygons import fans, split_concave, strips, tiled
from robots.values import FloatArray, IntArray

_SURFACES = ("triangles", "polylist", "polygons", "tristrips", "trifans")
_OTHERS = ("source", "vertices", "lines", "linestrips", "extra")

# For each semantic, such as "NORMAL": its place among a corner's indices, and the name of its <source>.
_Inputs = dict[str, tuple[int, str]]


class ColladaMesh:
    def __init__(self, mesh: Element, by_id: Mapping[tuple[str, str], Sequence[Element]]) -> None:
        self._mesh, self._by_id = mesh, by_id
        self._local = {(child.tag, f"#{child.get('id')}"): child for child in mesh}
        self._values: dict[str, FloatArray] = {}

    def parts(self, materials: Collection[str | None]) -> Iterator[Part]:
        """A part for each primitive. `materials` are the symbols that the instance binds."""
        for primitive in self._mesh:
            if primitive.tag in _OTHERS:
                continue
            if primitive.tag not in _SURFACES:
                raise ValueError(f"a mesh holds the unknown element <{primitive.tag}>")
            if not any(p.text and not p.text.isspace() for p in primitive.iter("p")):
                _check_count(primitive, 0)
                continue
            inputs = self._inputs(primitive)
            offset, source = inputs["POSITION"]
            positions = self._positions(source)
            corners = _triangle_corners(primitive, positions, offset)
            if len(corners):
                yield self._welded(
                    positions[corners[:, offset]], corners, inputs, primitive.get("material") in materials
                )

    def _inputs(self, primitive: Element) -> _Inputs:
        inputs: _Inputs = {}
        for one in primitive.findall("input"):
            for inner in self._local.get(("vertices", one.get("source", "")), [one]):
                semantic = inner.get("semantic", "").replace("VERTEX", "POSITION")
                inputs.setdefault(semantic, (int(one.get("offset", 0)), inner.get("source", "")))
        if "POSITION" not in inputs or ("source", inputs["POSITION"][1]) not in self._local:
            raise ValueError(f"the positions of a <{primitive.tag}> are not in its mesh")
        return inputs

    def _source(self, name: str) -> tuple[FloatArray, Element]:
        """A source's numbers, and the accessor that says how they form rows."""
        source = self._local["source", name]
        accessor = source.findall("technique_common/accessor")[0]
        if name not in self._values:
            arrays = source.findall("float_array") or self._by_id["float_array", accessor.attrib["source"]]
            self._values[name] = parse_numbers(arrays[0].text, np.float32)
        return self._values[name], accessor

    def _positions(self, name: str) -> FloatArray:
        values, accessor = self._source(name)
        params = accessor.findall("param")
        # A parameter with no name is skipped.
        columns = [index for index, param in enumerate(params) if param.get("name") or len(params) == 3]
        stride, offset = max(int(accessor.get("stride", 1)), len(params)), int(accessor.get("offset", 0))
        if len(columns) < 3 or offset < 0 or len(values) <= offset + columns[2]:
            raise ValueError(f"the source {name!r} does not hold x, y and z")
        rows = np.lib.stride_tricks.sliding_window_view(values[offset:], columns[2] + 1)[::stride]
        return rows if columns[2] == 2 else rows[:, columns[:3]]

    def _welded(self, points: FloatArray, corners: IntArray, inputs: _Inputs, textured: bool) -> Part:
        """Corners share a vertex if they agree in position, in normal and, under a material, in texture coordinates."""
        from trimesh.grouping import unique_rows

        keys = [points.astype(np.float64) * 1e8]
        for semantic, width, scale in [("NORMAL", 3, 1e2), ("TEXCOORD", 2, 1e4)][: 1 + textured]:
            # These shape nothing, so absent or damaged ones are left out.
            with suppress(LookupError, ValueError):
                offset, name = inputs[semantic]
                values, accessor = self._source(name)
                rows = values.reshape(-1, len(accessor.findall("param")))[corners[:, offset], :width]
                keys.append(np.nan_to_num(rows).astype(np.float64) * scale)
        first, inverse = unique_rows(np.column_stack(keys).round().astype(np.int64), keep_order=True)
        return points[first], inverse.reshape(-1, 3)


def _check_count(primitive: Element, found: int) -> None:
    if found < int(primitive.get("count") or 0):
        raise ValueError(f"a <{primitive.tag}> declares {primitive.get('count')} faces, and holds {found}")


def _triangle_corners(primitive: Element, positions: FloatArray, offset: int) -> IntArray:
    """Three rows of indices for each triangle. Those in column `offset` are of `positions`."""
    stride = 1 + max(int(one.get("offset", 0)) for one in primitive.findall("input"))

    def rows_of(element: Element) -> IntArray:
        indices = parse_numbers(element.text, np.int64)
        if len(indices) % stride:
            raise ValueError(f"a <{primitive.tag}> has indices that do not match its inputs")
        rows = indices.reshape(-1, stride)
        check_indices(rows[:, offset], len(positions))
        return rows

    runs = [rows_of(p) for p in primitive.findall("p")]
    rows = np.concatenate([np.empty((0, stride), np.int64), *runs])
    counts = np.array([len(run) for run in runs], np.int64)
    if primitive.tag == "triangles":
        counts = np.full(len(rows) // 3, 3)
    elif primitive.tag == "polylist":
        counts = parse_numbers(primitive.findtext("vcount"), np.int64)
    if counts.sum() != len(rows) or ((counts < 0) | (counts > len(rows))).any():
        raise ValueError(f"a <{primitive.tag}> has {len(rows)} corners, which is not what its faces need")
    if primitive.tag == "tristrips":
        triangles = _strips_by_parity(counts)
    elif primitive.tag in ("triangles", "trifans"):
        triangles = fans(counts)
    else:
        corners, convex_counts = split_concave(positions[rows[:, offset]], counts)
        triangles = corners[fans(convex_counts)]
    pieces = [rows[triangles.ravel()]]
    for polygon in primitive.findall("ph"):
        rings = [rows_of(ring) for ring in (*polygon.findall("p"), *polygon.findall("h"))]
        tiles = tiled([positions[ring[:, offset]] for ring in rings])
        if tiles is None:
            raise ValueError("a polygon with holes is not flat, or crosses itself; export it as triangles")
        pieces.append(np.concatenate(rings)[tiles.ravel()])
    # Exporters count either the strips and fans, or their triangles.
    _check_count(primitive, max(len(counts), len(triangles)) + len(pieces) - 1)
    return np.concatenate(pieces)


def _strips_by_parity(counts: IntArray) -> IntArray:
    """Each strip's even triangles, and then its odd ones."""
    triangles = strips(counts)
    odd = triangles[:, 0] > triangles[:, 2]
    triangles[odd] = triangles[odd][:, [1, 2, 0]]
    return triangles[np.lexsort((odd, fans(counts)[:, 0]))]
