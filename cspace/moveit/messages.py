"""The small ROS messages that a MoveIt planning scene is made of: headers, poses and shapes."""

import math
from collections import Counter

import numpy as np

from robots.errors import ModelError, unknown
from robots.formats.yaml_files import Entry
from robots.geometry.compound import Compound
from robots.geometry.pose import Pose
from robots.geometry.shapes import Box, Cylinder, Mesh, Shape, Sphere
from robots.values import positive

_PRIMITIVES = {"1": "box", "2": "sphere", "3": "cylinder", "4": "cone"}
_CONE_SIDES = 256
# A plane has no edge; this square, in metres, stands in for it.
_PLANE_SIZE = 200.0


def mapping_of(fields: dict[str, Entry], key: str, known: tuple[str, ...] | None = None) -> dict[str, Entry]:
    return fields[key].mapping(known) if key in fields else {}


def items_of(fields: dict[str, Entry], key: str) -> list[Entry]:
    return fields[key].items() if key in fields else []


def by_name(fields: dict[str, Entry], names_key: str, values_key: str) -> dict[str, Entry]:
    """The entries of one list, by the names in another."""
    names, values = [entry.text() for entry in items_of(fields, names_key)], items_of(fields, values_key)
    where = fields.get(values_key) or fields.get(names_key)
    if where and len(names) != len(values):
        raise where.error(f"{names_key} has {len(names)} entries and {values_key} has {len(values)}; they must match")
    if where and len(set(names)) < len(names):
        raise fields[names_key].error(f"{Counter(names).most_common(1)[0][0]!r} appears twice in {names_key}")
    return dict(zip(names, values, strict=True))


def frame_of(fields: dict[str, Entry]) -> str:
    return frame_name(mapping_of(fields, "header").get("frame_id"))


def frame_name(name: Entry | None) -> str:
    return "" if name is None or name.is_null else name.text().lstrip("/")


def _components(entry: Entry, names: str) -> list[float]:
    """Messages write a vector as a mapping, and MotionBenchMaker as a list."""
    if not entry.is_mapping:
        return entry.numbers(len(names))
    fields = entry.mapping(list(names))
    return [fields[name].number() if name in fields else 0.0 for name in names]


def read_pose(entry: Entry) -> Pose:
    fields = entry.mapping(("position", "orientation", "translation", "rotation"))
    position = fields.get("position") or fields.get("translation")
    rotation = fields.get("orientation") or fields.get("rotation")
    xyzw = _components(rotation, "xyzw") if rotation else []
    # A message that was never filled in has a quaternion of zeros, which MoveIt reads as no rotation.
    return Pose(_components(position, "xyz") if position else (0, 0, 0), xyzw=xyzw if any(xyzw) else None)


def object_of(parts: list[tuple[Shape, Pose]], frame: Pose, posed: bool) -> Shape:
    """One shape, from shapes with their poses in `frame`.

    An object that is not `posed` has only its header's frame, which may be far off, so it takes its first shape's.
    """
    if len(parts) == 1:
        shape, pose = parts[0]
        return shape.moved(frame @ pose @ shape.at)
    origin = Pose() if posed else parts[0][1]
    return Compound([shape.moved(origin.inverse() @ pose @ shape.at) for shape, pose in parts], at=frame @ origin)


def read_primitive(entry: Entry) -> Shape:
    fields = entry.mapping(("type", "dimensions", "polygon"), needed=["type", "dimensions"])
    written = fields["type"].text().lower()
    kind, dimensions = _PRIMITIVES.get(written, written), fields["dimensions"]
    if kind == "box":
        return Box(dimensions.numbers(3))
    if kind == "sphere":
        return Sphere(dimensions.numbers(1)[0])
    if kind not in _PRIMITIVES.values():
        raise fields["type"].error(unknown("primitive", written, _PRIMITIVES.values()))
    height, radius = dimensions.numbers(2)
    return Cylinder(radius, height) if kind == "cylinder" else cone(radius, height)


def cone(radius: float, height: float) -> Shape:
    """A pyramid that encloses it. Its tip points along z, and half of its height lies each side of the origin."""
    radius, height = (positive(size, "a cone's size", or_zero=True) for size in (radius, height))
    sides = np.arange(_CONE_SIDES)
    angles, outer = sides * 2 * np.pi / _CONE_SIDES, radius / np.cos(np.pi / _CONE_SIDES)
    rim = np.column_stack([outer * np.cos(angles), outer * np.sin(angles), np.full(_CONE_SIDES, -height / 2)])
    faces = [(side, (side + 1) % _CONE_SIDES, tip) for tip in (_CONE_SIDES, _CONE_SIDES + 1) for side in sides.tolist()]
    return Mesh([*rim, (0, 0, height / 2), (0, 0, -height / 2)], faces)


def read_mesh(entry: Entry) -> Shape:
    fields = entry.mapping(("vertices", "triangles"), needed=["vertices", "triangles"])
    triangles = (
        t.mapping(needed=["vertex_indices"])["vertex_indices"] if t.is_mapping else t
        for t in fields["triangles"].items()
    )
    return Mesh(
        [_components(vertex, "xyz") for vertex in fields["vertices"].items()], [t.numbers(3) for t in triangles]
    )


def read_plane(entry: Entry) -> Shape:
    *normal, offset = entry.mapping(needed=["coef"])["coef"].numbers(4)
    return plane(normal, offset)


def plane(normal: list[float], offset: float) -> Shape:
    """The points p at which `normal @ p + offset` is zero."""
    size = math.hypot(*normal)
    if not size:
        raise ModelError("a plane's first three coefficients must not all be zero")
    x, y, z = (part / size for part in normal)
    at = Pose(np.array([x, y, z]) * -offset / size, rpy=(0, math.acos(z), math.atan2(y, x)))
    return Box((_PLANE_SIZE, _PLANE_SIZE, 0), at=at)
