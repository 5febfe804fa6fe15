"""glTF 2 and GLB: the scene that the file names. Points and lines have no surface, and are ignored."""

import base64
import json
import struct
from collections.abc import Iterator
from functools import reduce
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from robots.formats.files import decode, read_bytes
from robots.formats.meshes.parts import (
    MAX_MESH_BYTES,
    MAX_NODES,
    Part,
    check_indices,
    check_size,
    joined_instances,
    placed,
)
from robots.formats.meshes.polygons import fans, strips
from robots.values import BoolArray, FloatArray, IntArray

MAX_DEPTH = 100

_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC3": 3, "MAT4": 16}
_POINTS_AND_LINES, _TRIANGLES = range(4), 4
_RUNS = {5: strips, 6: fans}
# Beginnings of the names of extensions that are read, or that leave the geometry alone.
_HARMLESS = (
    "KHR_materials_",
    "KHR_texture_",
    "EXT_texture_",
    "KHR_lights_",
    "KHR_techniques_",
    "KHR_mesh_quantization",
)


def read_gltf(path: Path) -> tuple[FloatArray, IntArray, BoolArray]:
    return joined_instances(_Asset(path).parts())


def surface_count(path: Path) -> int:
    """How many different sets of triangles a GLB file holds, however often it draws each."""
    meshes = json.loads(_chunks(read_bytes(path, MAX_MESH_BYTES))[0]).get("meshes", [])
    surfaces = (one for mesh in meshes for one in mesh["primitives"] if one.get("mode", _TRIANGLES) == _TRIANGLES)
    return len({surface["attributes"]["POSITION"] for surface in surfaces})


class _Asset:
    def __init__(self, path: Path) -> None:
        content = read_bytes(path, MAX_MESH_BYTES)
        content, self._binary = _chunks(content) if content.startswith(b"glTF") else (content, None)
        self._path, self._tree = path, json.loads(decode(content, path))
        self._buffers: dict[int, bytes] = {}
        self._meshes: dict[int, list[Part]] = {}
        if not str(version := self._tree.get("asset", {}).get("version", 2)).startswith("2"):
            raise ValueError(f"its version is {version}, and only 2 can be read")
        for name in self._tree.get("extensionsRequired", []):
            if not name.startswith(_HARMLESS):
                raise ValueError(f"it needs the extension {name}; export it without compression or extensions")

    def parts(self) -> Iterator[tuple[FloatArray, IntArray, FloatArray]]:
        matrices, count = self._node_matrices(), 0
        for index, matrix in matrices.items():
            node = self._item("nodes", index)
            if "mesh" in node:
                self._check_undeformed(node, matrix, matrices)
                for vertices, faces in self._mesh(node["mesh"]):
                    if (count := count + 1) > MAX_NODES:
                        raise ValueError(f"its scene has more than {MAX_NODES:,} parts")
                    yield placed(vertices, matrix), faces, matrix

    def _item(self, kind: str, index: int) -> Any:
        if not 0 <= index < len(self._tree.get(kind, [])):
            raise ValueError(f"it refers to {kind}[{index}], which is not there")
        return self._tree[kind][index]

    def _node_matrices(self) -> dict[int, FloatArray]:
        """Where each node of the scene stands."""
        scenes = self._tree.get("scenes", [])
        if "scene" not in self._tree and len({tuple(scene.get("nodes", [])) for scene in scenes}) != 1:
            raise ValueError(f'it has {len(scenes)} scenes, and no "scene" that says which to draw')
        roots = self._item("scenes", self._tree.get("scene", 0)).get("nodes", [])
        pending: list[tuple[int, list[FloatArray], int]] = [(root, [], 1) for root in dict.fromkeys(roots)]
        matrices: dict[int, FloatArray] = {}
        while pending:
            index, chain, depth = pending.pop()
            if index in matrices:
                raise ValueError(f"nodes[{index}] has two parents, or holds itself")
            if depth > MAX_DEPTH or len(matrices) > MAX_NODES:
                raise ValueError(f"its scene has more than {MAX_NODES:,} nodes, or more than {MAX_DEPTH} levels")
            node = self._item("nodes", index)
            own = _local_matrix(node)
            chain = chain if np.abs(own - np.eye(4)).max() <= 1e-8 else [*chain, own]
            matrices[index] = reduce(lambda inner, outer: np.dot(outer, inner), reversed(chain or [np.eye(4)]))
            pending += [(child, chain, depth + 1) for child in dict.fromkeys(node.get("children", []))]
        return matrices

    def _check_undeformed(self, node: dict[str, Any], matrix: FloatArray, matrices: dict[int, FloatArray]) -> None:
        if "EXT_mesh_gpu_instancing" in node.get("extensions", {}):
            raise ValueError("a part is copied by EXT_mesh_gpu_instancing; export it without that extension")
        deformed = any(node.get("weights", self._item("meshes", node["mesh"]).get("weights", [])))
        if "skin" in node:
            skin = self._item("skins", node["skin"])
            joints = np.array([matrices[joint] for joint in skin["joints"]])
            if "inverseBindMatrices" in skin:
                inverses = self._accessor(skin["inverseBindMatrices"], "MAT4").reshape(-1, 4, 4).transpose(0, 2, 1)
                joints = joints @ inverses[: len(joints)]
            deformed |= not np.allclose(joints, matrix, atol=1e-5)
        if deformed:
            raise ValueError("a part is bent by a skin or by morph weights; export it with its pose applied")

    def _mesh(self, index: int) -> list[Part]:
        if index not in self._meshes:
            parts, vertex_count, triangle_count = [], 0, 0
            for primitive in self._item("meshes", index)["primitives"]:
                if primitive.get("mode", _TRIANGLES) not in _POINTS_AND_LINES:
                    parts.append(self._primitive(primitive))
                    vertex_count, triangle_count = vertex_count + len(parts[-1][0]), triangle_count + len(parts[-1][1])
                    check_size(triangle_count, vertex_count)
            self._meshes[index] = parts
        return self._meshes[index]

    def _primitive(self, primitive: dict[str, Any]) -> Part:
        vertices = self._accessor(primitive["attributes"]["POSITION"], "VEC3")
        indices = np.arange(len(vertices))
        if "indices" in primitive:
            indices = self._accessor(primitive["indices"], "SCALAR").ravel().astype(np.int64)
        check_indices(indices, len(vertices))
        if (mode := primitive.get("mode", _TRIANGLES)) != _TRIANGLES:
            return vertices, indices[_RUNS[mode](np.array([len(indices)]))]
        if len(indices) % 3:
            raise ValueError(f"a list of triangles has {len(indices)} corners")
        return vertices, indices.reshape(-1, 3)

    def _accessor(self, index: int, kind: str) -> NDArray[Any]:
        accessor = self._item("accessors", index)
        count, width = accessor["count"], _WIDTHS[kind]
        check_size(0, count)
        if accessor["type"] != kind:
            raise ValueError(f"accessors[{index}] must be a {kind}")
        if "bufferView" in accessor:
            values = self._rows(accessor, accessor["componentType"], count, width)
        elif "sparse" in accessor:
            values = np.zeros((count, width), _COMPONENTS[accessor["componentType"]])
        else:
            raise ValueError(f"accessors[{index}] has no data; export the file without compression")
        if sparse := accessor.get("sparse"):
            rows = self._rows(sparse["indices"], sparse["indices"]["componentType"], sparse["count"], 1).ravel()
            values[rows] = self._rows(sparse["values"], accessor["componentType"], sparse["count"], width)
        if accessor.get("normalized") and kind != "SCALAR" and values.dtype.kind != "f":
            return np.maximum(values / np.iinfo(values.dtype).max, -1)
        return values

    def _rows(self, place: dict[str, Any], component: int, count: int, width: int) -> NDArray[Any]:
        view, dtype = self._item("bufferViews", place["bufferView"]), np.dtype(_COMPONENTS[component])
        start, offset, size = view.get("byteOffset", 0), place.get("byteOffset", 0), width * dtype.itemsize
        data = memoryview(self._buffer(view["buffer"]))[start : start + view["byteLength"]]
        stride = view.get("byteStride") or size
        if min(start, offset, count, stride - size) < 0 or offset + (count - 1) * stride + size > len(data):
            raise ValueError("it is damaged or was cut short: an accessor reaches outside its buffer")
        return np.ndarray((count, width), dtype, data, offset, (stride, dtype.itemsize)).copy()

    def _buffer(self, index: int) -> bytes:
        if index not in self._buffers:
            uri = self._item("buffers", index).get("uri")
            if uri is None and (index or self._binary is None):
                raise ValueError(f"buffers[{index}] has no data; export the file without compression")
            if uri is None:
                self._buffers[index] = self._binary or b""
            elif uri.startswith("data:"):
                self._buffers[index] = base64.b64decode(uri.partition("base64,")[2])
            else:
                room = MAX_MESH_BYTES - sum(map(len, self._buffers.values()))
                self._buffers[index] = read_bytes(self._neighbour(uri), room)
        return self._buffers[index]

    def _neighbour(self, uri: str) -> Path:
        """A buffer's file. It must be in the asset's folder or below, so that an asset cannot read just any file."""
        folder = self._path.parent.resolve()
        for name in (uri, unquote(uri), uri.lstrip("/"), PurePosixPath(uri).name):
            file = (folder / name.strip()).resolve()
            if file.is_relative_to(folder) and file.exists():
                return file
        raise ValueError(f"its buffer {uri!r} is not in {folder}")


def _chunks(content: bytes) -> tuple[bytes, bytes | None]:
    """A GLB file's JSON, and its binary chunk if it has one."""
    chunks: dict[bytes, bytes] = {}
    position = 12
    while position + 8 <= len(content) and len(chunks) < 2:
        size, kind = struct.unpack_from("<I4s", content, position)
        position += 8 + size
        if position > len(content) or kind in chunks:
            raise ValueError("it is damaged or was cut short")
        chunks[kind] = content[position - size : position]
    return chunks[b"JSON"], chunks.get(b"BIN\0")


def _local_matrix(node: dict[str, Any]) -> FloatArray:
    from trimesh.transformations import quaternion_matrix, translation_matrix

    matrix = np.array(node["matrix"], np.float64).reshape(4, 4).T if "matrix" in node else np.eye(4)
    if "translation" in node:
        matrix = np.dot(matrix, translation_matrix(np.reshape(node["translation"], 3)))
    if "rotation" in node:
        matrix = np.dot(matrix, quaternion_matrix(np.roll(np.reshape(node["rotation"], 4), 1)))
    if "scale" in node:
        matrix = np.dot(matrix, np.diag([*node["scale"], 1.0]))
    return matrix
