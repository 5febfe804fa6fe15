"""A URDF's links: collision shapes, visuals and inertias."""

from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element

from robots.errors import ModelError, unknown
from robots.formats.mesh_paths import MeshFinder
from robots.formats.urdf.elements import needed, only, origin_of
from robots.formats.xml_files import floats, required
from robots.geometry.pose import IDENTITY, Pose
from robots.geometry.shapes import Box, Capsule, Cylinder, Mesh, Shape, Sphere
from robots.model.description import Inertia, Visual

GEOMETRIES = ("box", "sphere", "cylinder", "capsule", "mesh")
TENSOR = ("ixx", "iyy", "izz", "ixy", "ixz", "iyz")


class LinkReader:
    def __init__(self, root: Element, finder: MeshFinder) -> None:
        self._finder = finder
        self._meshes: dict[tuple[Path, tuple[float, ...]], Mesh] = {}
        # A material that is defined in one link may be named in any other.
        materials = [*root.findall("material"), *root.findall("link/visual/material")]
        self._colours = {one.get("name"): rgba for one in reversed(materials) if (rgba := _colour(one))}

    def collision(self, collision: Element) -> Shape:
        geometry, at = needed(collision, "geometry"), origin_of(collision)
        if len(geometry) != 1:
            raise ModelError(f"<geometry> must hold one shape, not {len(geometry)}")
        shape = geometry[0]
        if _kind(shape) != "mesh":
            return _primitive(shape, at)
        key = self._finder.find(required(shape, "filename")), _scale(shape)
        if key not in self._meshes:
            self._meshes[key] = Mesh(key[0], scale=key[1], solid=True)
        return self._meshes[key].moved(at)

    def visuals(self, visual: Element) -> list[Visual]:
        """No mesh is read. One that cannot be found keeps the name that the file gives it."""
        at, material = origin_of(visual), visual.find("material")
        rgba = None if material is None else _colour(material) or self._colours.get(material.get("name") or "?")
        return [
            Visual(self._finder.find_or_keep(required(shape, "filename")), at, _scale(shape), rgba)
            if _kind(shape) == "mesh"
            else Visual(_primitive(shape, IDENTITY), at, rgba=rgba)
            for shape in visual.findall("geometry/*")
        ]


def read_inertia(link: Element) -> Inertia | None:
    inertial = only(link, "inertial")
    if inertial is None or not len(inertial):
        return None
    (mass,), tensor = floats(needed(inertial, "mass"), "value", 1), only(inertial, "inertia")
    if mass < 0:
        raise ModelError(f"its mass, {mass:g}, is negative")
    return Inertia(mass, origin_of(inertial), tuple(floats(tensor, name, 1, default=0.0)[0] for name in TENSOR))


def _kind(shape: Element) -> str:
    return shape.tag.rpartition(":")[2]


def _primitive(shape: Element, at: Pose) -> Shape:
    kind = _kind(shape)
    if kind == "box":
        return Box(floats(shape, "size", 3), at=at)
    if kind == "sphere":
        return Sphere(*floats(shape, "radius", 1), at=at)
    if kind not in ("cylinder", "capsule"):
        raise ModelError(unknown("shape", shape.tag, GEOMETRIES))
    rod = Cylinder if kind == "cylinder" else Capsule
    return rod(floats(shape, "radius", 1)[0], floats(shape, "length", 1)[0], at=at)


def _scale(mesh: Element) -> tuple[float, ...]:
    if len(mesh.get("scale", "").split()) == 1:
        return tuple(floats(mesh, "scale", 1) * 3)
    return tuple(floats(mesh, "scale", 3, default=1.0))


def _colour(material: Element) -> tuple[float, ...] | None:
    with suppress(ModelError):
        if (colour := material.find("color")) is not None:
            return tuple(floats(colour, "rgba", 4))
    return None
