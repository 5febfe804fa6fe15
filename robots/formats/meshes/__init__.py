"""Mesh and cloud files. Every triangle or point that a file draws is read, or the file is refused.

The readers are our own, because general ones skip what they do not understand, and a skipped part is a missed
collision. They look at geometry alone, so no fault in a material or texture can matter.

A stored proof holds a digest of each mesh's arrays. So the order and the rounding of what each reader returns are fixed
for good. They are those of trimesh 5.2, whose helpers the readers use.
"""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from robots.errors import ModelError, listed
from robots.formats.meshes.collada import collada_unit, read_collada
from robots.formats.meshes.gltf import read_gltf
from robots.formats.meshes.obj import read_obj
from robots.formats.meshes.parts import MAX_TRIANGLES
from robots.formats.meshes.pcd import read_pcd
from robots.formats.meshes.ply import read_ply, read_ply_points
from robots.formats.meshes.step import read_step
from robots.formats.meshes.stl import read_stl
from robots.values import BoolArray, FloatArray, IntArray

__all__ = ["MAX_TRIANGLES", "read_cloud", "read_mesh", "refuse_second_unit", "turned_over"]

_READERS: dict[str, Callable[[Path], tuple[FloatArray, IntArray] | tuple[FloatArray, IntArray, BoolArray]]] = {
    "stl": read_stl,
    "obj": read_obj,
    "dae": read_collada,
    "ply": read_ply,
    "gltf": read_gltf,
    "glb": read_gltf,
}
# Formats of true surfaces. Their readers give the error of the tessellation too.
_CAD_READERS = {"step": read_step, "stp": read_step}
_CLOUD_READERS = {"pcd": read_pcd, "ply": read_ply_points}
# [m] A millimetre, a centimetre and an inch.
_UNITS = 0.001, 0.01, 0.0254
# [m] A COLLADA file that is larger than this in its own unit may well state the wrong one, as some exporters do.
_LARGEST_PART = 20.0


def read_mesh(source: str | os.PathLike[str]) -> tuple[FloatArray, IntArray, IntArray, float]:
    """The vertices and faces of all that a file draws, in its axes. The unit of a COLLADA or STEP file is applied.

    A node that mirrors its part would turn it inside out, and so make it a cavity. Its faces are turned back, and the
    third result holds their indices. The fourth is how far the file's true surface may be from the triangles.
    """
    path, error = Path(source), 0.0
    kind = path.suffix.lower().lstrip(".")
    hint = "; if it holds points, read it as a PointCloud, or as a problem file's cloud" * (kind in _CLOUD_READERS)
    if kind not in (known := [*_READERS, *_CAD_READERS]):
        raise ModelError(f"{path} is not in a mesh format that can be read; convert it to one of {listed(known)}{hint}")
    with _reading(path, kind):
        if kind in _CAD_READERS:
            (vertices, faces, error), mirrored = _CAD_READERS[kind](path), list[BoolArray]()
        else:
            vertices, faces, *mirrored = _READERS[kind](path)
    if not len(faces):
        raise ModelError(f"{path} holds no triangles{hint}")
    if not np.isfinite(vertices).all():
        raise ModelError(f"{path} holds vertices that are not finite")
    turned = np.flatnonzero(mirrored)
    return vertices, turned_over(faces, turned), turned, error


def refuse_second_unit(path: Path, vertices: FloatArray, factors: FloatArray) -> None:
    """A scale that turns a unit into metres, for `vertices` that the file's own unit has already put in metres."""
    kind, factor = path.suffix.lower().lstrip("."), float(abs(factors[0]))
    if kind not in (*_CAD_READERS, "dae") or not np.isclose(np.abs(factors), np.c_[list(_UNITS)]).all(axis=1).any():
        return
    size = float(np.ptp(vertices, axis=0).max())
    if kind == "dae":
        unit = 1.0 if size > _LARGEST_PART else collada_unit(path)
        if np.isclose(unit, 1.0) or not np.isclose(factor, (unit, _UNITS[0])).any():
            return
    raise ModelError(
        f"{path} states its own unit, by which it is {size:.3g} m across, and a scale of {factor:g} would convert it "
        f"again, to {size * factor:.3g} m; leave the scale out, or correct the unit in the file"
    )


def read_cloud(source: str | os.PathLike[str]) -> FloatArray:
    """Rows of points, blanks included."""
    path = Path(source)
    kind = path.suffix.lower().lstrip(".")
    if kind not in _CLOUD_READERS:
        raise ModelError(f"{path} is not in a cloud format that can be read; convert it to PCD or PLY")
    with _reading(path, kind):
        return _CLOUD_READERS[kind](path)


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except ModelError:
        raise
    except ValueError as error:
        raise ModelError(f"cannot read {path} as {kind.upper()}: {error}") from None
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError, struct.error) as error:
        # The readers take a file's structure on trust wherever a wrong one raises.
        raise ModelError(f"cannot read {path} as {kind.upper()}: it is damaged ({error!r})") from error


def turned_over(faces: IntArray, indices: IntArray) -> IntArray:
    if len(indices):
        faces = faces.copy()
        faces[indices] = faces[indices, ::-1]
    return faces
