"""The shapes and poses of a problem file."""

import os
from collections.abc import Callable
from pathlib import Path

from robots.errors import listed
from robots.formats.yaml_files import Entry
from robots.geometry.compound import Compound
from robots.geometry.moving import Moving
from robots.geometry.pose import Pose
from robots.geometry.shadows import read_viewpoint
from robots.geometry.shapes import (
    Box,
    Capsule,
    Cylinder,
    Mesh,
    PointCloud,
    Prism,
    Shape,
    Sphere,
    padded,
    with_viewpoint,
)

POSE_KEYS = ("at", "rpy", "xyzw", "rotvec")
_COURSE_KEYS = ("velocity", "poses")


def file_named(entry: Entry) -> Path:
    """Paths are relative to the problem file, wherever the command runs."""
    return entry.path.parent / os.path.expanduser(entry.text())


def pose_of(fields: dict[str, Entry]) -> Pose:
    position = fields["at"].numbers(3, "m") if "at" in fields else (0, 0, 0)
    turns = [key for key in POSE_KEYS[1:] if key in fields]
    if not turns:
        return Pose(position)
    with fields[turns[-1]].blamed():
        return Pose(position, **{key: fields[key].numbers(None, None if key == "xyzw" else "rad") for key in turns})


def placement_of(entry: Entry) -> Pose:
    """A position, or a mapping with a pose."""
    return pose_of(entry.mapping(POSE_KEYS)) if entry.is_mapping else Pose(entry.numbers(3, "m"))


def read_obstacle(entry: Entry) -> Shape:
    """A shape, which moves if it has a `velocity` or timed `poses`."""
    fields, shape = entry.mapping(), read_shape(entry, _COURSE_KEYS)
    if all(key in fields for key in _COURSE_KEYS):
        raise entry.error(f"{entry.label!r} may have a velocity or poses, but not both")
    if "velocity" in fields:
        with fields["velocity"].blamed():
            return Moving(shape, fields["velocity"].numbers(3, "m"))
    if "poses" not in fields:
        return shape
    poses = [_timed_pose(item.mapping(("time", *POSE_KEYS), ["time"]), shape) for item in fields["poses"].items()]
    with fields["poses"].blamed():
        return Moving(shape, poses)


def _timed_pose(fields: dict[str, Entry], shape: Shape) -> tuple[float, Pose]:
    """What it leaves out is as the shape has it."""
    pose = pose_of(fields) if any(key in fields for key in POSE_KEYS[1:]) else shape.at
    position = fields["at"].numbers(3, "m") if "at" in fields else shape.at.position
    return fields["time"].number("s"), shape.moved(pose).moved(position).at


def read_shape(entry: Entry, other_keys: tuple[str, ...] = ()) -> Shape:
    fields = entry.mapping((*_READERS, *POSE_KEYS, *other_keys))
    kinds = [kind for kind in _READERS if kind in fields]
    if len(kinds) != 1:
        raise entry.error(f"{entry.label!r} needs exactly one of {listed(_READERS)}")
    with entry.blamed():
        return _READERS[kinds[0]](fields[kinds[0]]).moved(pose_of(fields))


def _sphere(entry: Entry) -> Sphere:
    return Sphere((entry.mapping(["radius"], ["radius"])["radius"] if entry.is_mapping else entry).number("m"))


def _radius_and_length(entry: Entry) -> tuple[float, float]:
    fields = entry.mapping(["radius", "length"], ["radius", "length"])
    return fields["radius"].number("m"), fields["length"].number("m")


def _cloud(entry: Entry) -> PointCloud:
    fields = entry.mapping(["points", "file", "radius", "scale", "camera"], ["radius"])
    if ("points" in fields) == ("file" in fields):
        raise entry.error(f"{entry.label!r} needs exactly one of 'points', 'file'")
    points = file_named(fields["file"]) if "file" in fields else [p.numbers(3, "m") for p in fields["points"].items()]
    scale = fields["scale"].number("m") if "scale" in fields else 1.0
    cloud = PointCloud(points, fields["radius"].number("m"), scale=scale)
    if "camera" not in fields:
        return cloud
    camera = fields["camera"].mapping(["matrix", "size", "pockets"], ["matrix", "size"])
    matrix, size = [row.numbers(3) for row in camera["matrix"].items()], [n.integer() for n in camera["size"].items()]
    pockets = [row.numbers(4) for row in camera["pockets"].items()] if "pockets" in camera else []
    with fields["camera"].blamed():
        return with_viewpoint(cloud, read_viewpoint(cloud.points, matrix, size, pockets))


def _mesh(entry: Entry) -> Mesh:
    fields = entry.mapping(["file", "scale", "solid", "pad"], ["file"]) if entry.is_mapping else {"file": entry}
    scale = fields.get("scale")
    factors = 1.0 if scale is None else scale.numbers(3) if scale.is_list else scale.number("m")
    mesh = Mesh(file_named(fields["file"]), scale=factors, solid=fields["solid"].flag() if "solid" in fields else None)
    return padded(mesh, fields["pad"].number("m")) if "pad" in fields else mesh


def _prism(entry: Entry) -> Prism:
    import shapely

    fields = entry.mapping(["corners", "holes", "height"], ["corners", "height"])
    rings = [fields["corners"], *(fields["holes"].items() if "holes" in fields else [])]
    outline, *holes = ([corner.numbers(2, "m") for corner in ring.items()] for ring in rings)
    if min(map(len, [outline, *holes])) < 3:
        raise entry.error("a prism's outline, and each of its holes, needs three or more corners")
    return Prism(shapely.Polygon(outline, holes), fields["height"].number("m"))


# By the key that names the kind of shape in a file.
_READERS: dict[str, Callable[[Entry], Shape]] = {
    "box": lambda entry: Box(entry.numbers(3, "m")),
    "sphere": _sphere,
    "cylinder": lambda entry: Cylinder(*_radius_and_length(entry)),
    "capsule": lambda entry: Capsule(*_radius_and_length(entry)),
    "mesh": _mesh,
    "prism": _prism,
    "cloud": _cloud,
    "compound": lambda entry: Compound([read_shape(part) for part in entry.items()]),
}
