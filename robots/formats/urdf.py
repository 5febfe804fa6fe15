"""URDF: links with their collision shapes, and joints."""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import cast, get_args
from xml.etree.ElementTree import Element

from robots.errors import ModelError, ModelWarning, listed, unknown
from robots.formats.mesh_paths import MeshFinder, PackagePaths
from robots.formats.xacro import expand_xacro, holds_xacro
from robots.formats.xml_files import floats, parse_xml, read_xml, required
from robots.geometry.pose import Pose
from robots.geometry.shapes import Box, Capsule, Cylinder, Mesh, Shape, Sphere
from robots.model.description import MAX_JOINTS, Description, Joint, JointKind, Mimic, describe

_GEOMETRIES = ("box", "sphere", "cylinder", "capsule", "mesh")
# No link of an arm is this many metres across, but one drawn in millimetres is.
_SUSPICIOUS_SIZE = 20.0


def read_urdf(
    path: Path, package_paths: PackagePaths = (), xacro_args: Mapping[str, object] | None = None
) -> Description:
    """Read a URDF or xacro file. One error lists every link and joint that is wrong."""
    root = read_xml(path)
    finder = MeshFinder(path, package_paths)
    if holds_xacro(root):
        root = parse_xml(expand_xacro(path, package_paths, xacro_args or {}), path)
    if root.tag != "robot":
        raise ModelError(f"{path} is not a URDF: its root element is <{root.tag}>, not <robot>")
    if root.find("link") is None:
        raise ModelError(f"{path} has no <link>, so it describes no robot; load the file that holds the links")
    if max(len(root.findall("joint")), len(root.findall("link")) - 1) > MAX_JOINTS:
        raise ModelError(f"{path} has more than {MAX_JOINTS} joints or links, which is the limit")
    faults: list[str] = []
    links: dict[str, tuple[Shape, ...]] = {}
    joints: dict[str, Joint] = {}
    shapes = _ShapeReader(finder)
    for element in root.findall("link"):
        with _noting(faults, element):
            links[_new_name(element, links)] = tuple(map(shapes.read, element.findall("collision")))
    for element in root.findall("joint"):
        with _noting(faults, element):
            joints[_new_name(element, joints)] = _joint(element)
    if faults:
        raise ModelError(f"{path}: " + ("\n  " if faults[1:] else "") + "\n  ".join(faults))
    try:
        description = describe(root.get("name") or path.stem, links, list(joints.values()))
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
    _warn_of_geometry(root, links)
    return description


@contextmanager
def _noting(faults: list[str], element: Element) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        faults.append(f"{element.tag} {element.get('name', '')!r}: {error}")


def _new_name(element: Element, taken: dict) -> str:
    name = required(element, "name")
    if name in taken:
        raise ModelError(f"two {element.tag}s have this name")
    return name


def _only(element: Element, tag: str) -> Element | None:
    """The child with this tag. A second one is refused, since either might be the one that was meant."""
    found = element.findall(tag)
    if any((other.attrib, len(other)) != (found[0].attrib, 0) for other in found[1:]):
        raise ModelError(f"<{element.tag}> has {len(found)} <{tag}> elements; keep one")
    return found[0] if found else None


def _needed(element: Element, tag: str) -> Element:
    child = _only(element, tag)
    if child is None:
        raise ModelError(f"<{element.tag}> has no <{tag}>")
    return child


def _origin(element: Element) -> Pose:
    origin = _only(element, "origin")
    position = floats(origin, "xyz", 3, default=0.0)
    if origin is not None and origin.get("quat_xyzw"):
        return Pose(position, xyzw=floats(origin, "quat_xyzw", 4))
    return Pose(position, rpy=floats(origin, "rpy", 3, default=0.0))


class _ShapeReader:
    def __init__(self, finder: MeshFinder) -> None:
        self._finder = finder
        self._meshes: dict[tuple[Path, tuple[float, ...]], Mesh] = {}

    def read(self, collision: Element) -> Shape:
        geometry, at = _needed(collision, "geometry"), _origin(collision)
        if len(geometry) != 1:
            raise ModelError(f"<geometry> must hold one shape, not {len(geometry)}")
        shape = geometry[0]
        kind = shape.tag.rpartition(":")[2]
        if kind == "box":
            return Box(floats(shape, "size", 3), at=at)
        if kind == "sphere":
            return Sphere(*floats(shape, "radius", 1), at=at)
        if kind in ("cylinder", "capsule"):
            rod = Cylinder if kind == "cylinder" else Capsule
            return rod(floats(shape, "radius", 1)[0], floats(shape, "length", 1)[0], at=at)
        if kind != "mesh":
            raise ModelError(unknown("shape", shape.tag, _GEOMETRIES))
        scale = floats(shape, "scale", 1 if len(shape.get("scale", "").split()) == 1 else 3, default=1.0)
        key = self._finder.find(required(shape, "filename")), tuple(scale)
        if key not in self._meshes:
            self._meshes[key] = Mesh(key[0], scale=scale, solid=True)
        return self._meshes[key].moved(at)


def _joint(element: Element) -> Joint:
    name, kind = required(element, "name"), required(element, "type")
    if kind not in get_args(JointKind):
        raise ModelError(
            f"type {kind!r} is not supported; use {listed(get_args(JointKind))}. "
            "To place a floating or planar base, make its joint fixed and pass base="
        )
    parent, child = (required(_needed(element, end), "link") for end in ("parent", "child"))
    if kind == "fixed":
        return Joint(name, "fixed", parent, child, _origin(element))
    axis_element, limit, mimic = (_only(element, tag) for tag in ("axis", "limit", "mimic"))
    axis = floats(axis_element, "xyz", 3) if axis_element is not None and axis_element.attrib else [1.0, 0.0, 0.0]
    norm = math.hypot(*axis)
    if norm < 1e-9:
        raise ModelError("its <axis> is zero, which has no direction")
    lower, upper = -math.inf, math.inf
    if kind != "continuous" and mimic is None:
        lower, upper = _range(limit)
    elif kind != "continuous" and limit is not None:
        # Many files leave a mimic joint's range blank, or at zero, since its leader sets it.
        (low,), (high,) = floats(limit, "lower", 1, default=0.0), floats(limit, "upper", 1, default=0.0)
        lower, upper = (low, high) if low < high else (lower, upper)
    velocity, acceleration, jerk = (_rate(limit, rate) for rate in ("velocity", "acceleration", "jerk"))
    unit_axis = tuple(part / norm for part in axis)
    rates = velocity, acceleration, jerk
    return Joint(
        name,
        cast(JointKind, kind),
        parent,
        child,
        _origin(element),
        unit_axis,
        lower,
        upper,
        *rates,
        _mimic(mimic),
        _soft_range(element),
    )


def _range(limit: Element | None) -> tuple[float, float]:
    if limit is None:
        raise ModelError('it has no <limit lower="..." upper="...">; add one, or make a joint that spins continuous')
    (lower,), (upper,) = floats(limit, "lower", 1, default=0.0), floats(limit, "upper", 1, default=0.0)
    if lower > upper:
        raise ModelError(f"its lower limit, {lower}, is above its upper limit, {upper}")
    return lower, upper


def _soft_range(joint: Element) -> tuple[float, float] | None:
    safety = _only(joint, "safety_controller")
    (lower,), (upper,) = (
        floats(safety, "soft_lower_limit", 1, -math.inf),
        floats(safety, "soft_upper_limit", 1, math.inf),
    )
    # Two zeros are an exporter's blanks.
    return (lower, upper) if safety is not None and lower < upper else None


def _rate(limit: Element | None, attribute: str) -> float:
    """Exporters write 0 or -1 for a limit that they do not know."""
    if limit is not None and limit.get(attribute, "").strip().lower() in ("inf", "infinity"):
        return math.inf
    (value,) = floats(limit, attribute, 1, default=0.0)
    return value if value > 0 else math.inf


def _mimic(element: Element | None) -> Mimic | None:
    if element is None:
        return None
    (multiplier,), (offset,) = floats(element, "multiplier", 1, default=1.0), floats(element, "offset", 1, default=0.0)
    return Mimic(required(element, "joint"), multiplier, offset)


def _warn_of_geometry(root: Element, links: dict[str, tuple[Shape, ...]]) -> None:
    drawn = [required(link, "name") for link in root.findall("link") if link.find("visual") is not None]
    if unchecked := [name for name in drawn if not links[name]]:
        message = f"links {listed(unchecked)} have a <visual> but no <collision>, so nothing keeps them clear"
        warnings.warn(message, ModelWarning, stacklevel=4)
    huge = [
        name
        for name, shapes in links.items()
        if any(isinstance(s, Mesh) and s.vertices.max() - s.vertices.min() > _SUSPICIOUS_SIZE for s in shapes)
    ]
    if huge:
        message = (
            f"links {listed(huge)} have meshes over {_SUSPICIOUS_SIZE:g} m across; "
            'if they are in millimetres, add scale="0.001 0.001 0.001"'
        )
        warnings.warn(message, ModelWarning, stacklevel=4)
