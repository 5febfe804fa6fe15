"""What the mesh readers share. They raise ValueError with the cause, and `read_mesh` adds the file's name."""

import warnings
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from robots.formats.files import MEGABYTE
from robots.values import BoolArray, FloatArray, IntArray

MAX_MESH_BYTES = 500 * MEGABYTE
MAX_TRIANGLES = 5_000_000
# Nodes of a scene, counting each copy. A few lines of instances of instances can describe billions.
MAX_NODES = 200_000

Part = tuple[FloatArray, IntArray]
_Number = TypeVar("_Number", bound=np.number)


def parse_numbers(text: str | None, dtype: type[_Number]) -> NDArray[_Number]:
    """The numbers in `text`, which must hold nothing else."""
    if not text or text.isspace():
        return np.empty(0, dtype)
    try:
        # Older NumPy only warns, and returns the numbers before the bad one.
        with warnings.catch_warnings(action="error", category=DeprecationWarning):
            return np.fromstring(text, dtype, sep=" ")
    except (ValueError, DeprecationWarning):
        hint = "; use a decimal point, and spaces between numbers" if "," in text else ""
        raise ValueError(f"a list of numbers holds something else{hint}") from None


def check_indices(indices: IntArray, vertex_count: int) -> None:
    if indices.size and (indices.min() < 0 or indices.max() >= vertex_count):
        raise ValueError("it is damaged: a face names a vertex that is not there")


def check_size(triangles: int, vertices: int = 0) -> None:
    if max(triangles, vertices // 3) > MAX_TRIANGLES:
        raise ValueError(f"it passes the limit of {MAX_TRIANGLES:,} triangles; simplify it")


def placed(vertices: FloatArray, matrix: FloatArray) -> FloatArray:
    """The vertices under a 4x4 transform. One that is a rotation but for rounding is made an exact one."""
    from trimesh.transformations import fix_rigid, transform_points

    if not (np.isfinite(matrix).all() and np.allclose(matrix[3], (0, 0, 0, 1), atol=1e-5)):
        raise ValueError(f"a node's matrix must be finite and end in the row 0 0 0 1, but ends in {matrix[3].tolist()}")
    return transform_points(vertices, fix_rigid(matrix, 1e-5))


def joined(parts: Iterable[Part]) -> Part:
    vertices: list[FloatArray] = [np.empty((0, 3))]
    faces: list[IntArray] = [np.empty((0, 3), np.int64)]
    vertex_count = triangle_count = 0
    for points, triangles in parts:
        if len(triangles):
            vertices.append(points)
            faces.append(triangles + vertex_count)
            vertex_count, triangle_count = vertex_count + len(points), triangle_count + len(triangles)
            check_size(triangle_count, vertex_count)
    return np.concatenate(vertices), np.concatenate(faces)


def joined_instances(
    instances: Iterable[tuple[FloatArray, IntArray, FloatArray]],
) -> tuple[FloatArray, IntArray, BoolArray]:
    """From each part's placed vertices, faces and matrix. The third result marks the faces that are mirrored."""
    mirrored = [np.empty(0, np.bool_)]

    def parts() -> Iterator[Part]:
        for vertices, faces, matrix in instances:
            mirrored.append(np.full(len(faces), np.linalg.det(matrix) < 0))
            yield vertices, faces

    return *joined(parts()), np.concatenate(mirrored)
