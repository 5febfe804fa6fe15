"""STEP, tessellated by OpenCascade through the cascadio extra.

OpenCascade treats its deflection as an aim: a sphere strays twice as far, and a spline cone seven times. So the error
is measured, against a finer tessellation. It also drops a face that it cannot mesh without a word, so the faces are
counted and the solids checked for holes. It runs in a child process, since it prints, and cannot be interrupted.
"""

import hashlib
import importlib.metadata
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from robots.children import python_child
from robots.errors import ModelError
from robots.formats.files import read_bytes, read_text
from robots.formats.meshes.gltf import read_gltf, surface_count
from robots.formats.meshes.parts import MAX_MESH_BYTES
from robots.values import FloatArray, IntArray, NamedArrays

MAX_SECONDS = 600
# The deflection in millimetres, whatever the file's unit, and in radians. The finer has edges half as long.
_TESSELLATIONS = {"coarse.glb": (0.1, 0.5), "fine.glb": (0.025, 0.25)}
# The finer one's vertices are on the true surface, but may miss where it strays furthest.
_SAFETY = 2.0
# The error is measured to within this ratio.
_RUNG = 1.15
# [m] An opening that is narrower than this on average is a seam between two faces.
_SEAM = 1e-4
_WAY_OUT = "export it again from the CAD program, or as STL"


def read_step(path: Path) -> tuple[FloatArray, IntArray, float]:
    """Vertices in metres, faces, and how far the true surface may be from them."""
    from robots._jit.disk_cache import cached

    text = read_text(path, MAX_MESH_BYTES).lstrip()
    try:
        version = importlib.metadata.version("cascadio")
    except importlib.metadata.PackageNotFoundError:
        raise ModelError(f"reading {path} needs an extra: pip install cascadio") from None
    arrays = cached("step", hashlib.sha256(f"{version} {text}".encode()).digest(), lambda: _measured(text))
    return arrays["vertices"], arrays["faces"], arrays["error"].item()


def _measured(text: str) -> NamedArrays:
    entities = re.sub(r"'[^']*'|/\*.*?\*/", "", text, flags=re.DOTALL).upper()
    if not entities.startswith("ISO-10303-21") or "END-ISO-10303-21" not in entities:
        raise ValueError("it does not run from ISO-10303-21 to END-ISO-10303-21, so is another format or was cut short")
    if re.search(r"\bDOCUMENT_FILE\s*\(", entities):
        raise ValueError("it refers to other files, which may hold its parts; export the assembly as one file")
    if "LENGTH_UNIT" not in entities:
        raise ValueError(f"it states no unit of length; {_WAY_OUT}")
    stated = len(re.findall(r"\b(?:ADVANCED_FACE|FACE_SURFACE)\s*\(", entities))
    with tempfile.TemporaryDirectory() as folder:
        _tessellate(text, Path(folder))
        coarse, fine = (Path(folder, name) for name in _TESSELLATIONS)
        if (made := surface_count(coarse)) < max(stated, 1):
            raise ValueError(f"only {made} of its {stated} faces could be meshed, or are visible; {_WAY_OUT}")
        (vertices, faces, mirrored), (samples, _, _) = read_gltf(coarse), read_gltf(fine)
    faces = np.where(mirrored[:, None], faces[:, ::-1], faces)
    if not re.search(r"\b(OPEN_SHELL|TESSELLATED_SHELL)\s*\(", entities):
        _refuse_holes(vertices, faces)
    return {"vertices": vertices, "faces": faces, "error": np.array([_SAFETY * _furthest(samples, vertices[faces])])}


def _tessellate(text: str, folder: Path) -> None:
    (folder / "part.step").write_text(text, encoding="utf-8")
    with python_child(__name__, "_serve", stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as child:
        try:
            said = child.communicate(bytes(folder), MAX_SECONDS)[0].decode(errors="replace")
        except subprocess.TimeoutExpired:
            raise ValueError(f"it was not meshed within {MAX_SECONDS} s; simplify it") from None
        finally:
            child.kill()
    # It reports a broken reference, and then goes on without that entity.
    if fault := re.search(r"\*+ ERR \w+ : ([^*\n]*)", said):
        raise ValueError(f"it is damaged ({' '.join(fault[1].split())}); {_WAY_OUT}")
    if child.returncode:
        raise ValueError(f"OpenCascade failed on it ({said.strip()[-200:] or child.returncode}); {_WAY_OUT}")


def _serve() -> None:
    """The child: the name of a folder on standard input, and the tessellations beside the file that is in it."""
    import cascadio

    folder = Path(os.fsdecode(sys.stdin.buffer.read()))
    content = read_bytes(folder / "part.step", 4 * MAX_MESH_BYTES)
    for name, (linear, angular) in _TESSELLATIONS.items():
        if not (meshed := cascadio.load(content, tol_linear=linear, tol_angular=angular, merge_primitives=False)):
            sys.exit("it holds no shape")
        (folder / name).write_bytes(meshed)


def _refuse_holes(vertices: FloatArray, faces: IntArray) -> None:
    """In a closed surface, each edge is run along as often one way as the other."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    points, index = np.unique(vertices.round(9), axis=0, return_inverse=True)
    corners = index.ravel()[faces]
    edges = coo_array((np.ones(faces.size), (corners.ravel(), np.roll(corners, 1, axis=1).ravel())), (len(points),) * 2)
    rims = (edges - edges.T) > 0
    (starts, ends), loops = rims.nonzero(), connected_components(rims, directed=False)[1]
    for loop in np.unique(loops[starts]):
        a, b = points[starts[own := loops[starts] == loop]], points[ends[own]]
        area = np.linalg.norm(np.cross(a - a[0], b - a[0]).sum(axis=0)) / 2
        if area > _SEAM * np.linalg.norm(b - a, axis=1).sum() / 2:
            place = tuple((a.mean(axis=0).round(4) + 0.0).tolist())
            raise ValueError(f"its mesh has a hole of {area * 1e6:.3g} mm² at {place}, where a face failed; {_WAY_OUT}")


def _furthest(points: FloatArray, triangles: FloatArray) -> float:
    """A bound on the points' distances from the triangles. It allows for the finer tessellation's own error."""
    from robots.geometry.proximity import near_triangles

    reach = _TESSELLATIONS["fine.glb"][0] / 1000
    for ratio in (2.0, _RUNG):
        while len(far := points[~near_triangles(points, triangles, reach * ratio)]):
            points, reach = far, reach * ratio
    return reach * _RUNG
