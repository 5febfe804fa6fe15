"""What is valid in a URDF, but probably not meant."""

import dataclasses
from collections.abc import Iterator
from contextlib import suppress
from xml.etree.ElementTree import Element

import numpy as np

from robots.errors import ModelError, listed
from robots.formats.urdf.links import GEOMETRIES, TENSOR
from robots.formats.xml_files import Vocabulary, floats, misspellings
from robots.geometry.bounds import bounds_of
from robots.geometry.pose import Pose
from robots.geometry.shapes import Mesh
from robots.model.description import Description

# No link of an arm is this many metres across, but one drawn in millimetres is.
_SUSPICIOUS_SIZE = 20.0

_URDF = Vocabulary(
    children={
        "robot": ("link", "joint", "material"),
        "link": ("collision", "visual", "inertial"),
        "collision": ("origin", "geometry"),
        "visual": ("origin", "geometry", "material"),
        "geometry": GEOMETRIES,
        "inertial": ("origin", "mass", "inertia"),
        "joint": ("parent", "child", "origin", "axis", "limit", "mimic", "safety_controller"),
    },
    attributes={
        "origin": ("xyz", "rpy", "quat_xyzw"),
        "axis": ("xyz",),
        "limit": ("lower", "upper", "velocity", "effort", "acceleration", "deceleration", "jerk"),
        "mimic": ("joint", "multiplier", "offset"),
        "safety_controller": ("soft_lower_limit", "soft_upper_limit", "k_position", "k_velocity"),
        "mesh": ("filename", "scale"),
        "inertia": TENSOR,
    },
    closed=("origin", "mimic"),
    placed=("link", "joint", "collision", "geometry", "origin", "axis", "limit", "mimic"),
)

# What a proof rests on: all but looks and inertias.
_PROVEN = dataclasses.replace(_URDF, children={**_URDF.children, "robot": ("link", "joint"), "link": ("collision",)})


def unsafe_spelling_mistakes(root: Element) -> list[str]:
    """Those that would lose or misplace a shape, a joint or a limit."""
    return misspellings(root, _PROVEN)


def spelling_mistakes(root: Element) -> list[str]:
    return misspellings(root, _URDF)


def quaternion_mistakes(root: Element) -> list[str]:
    """ROS ignores `quat_xyzw` in a file whose version is below 1.1, and so sees another pose."""
    if root.get("version", "1.0").strip() not in ("1", "1.0"):
        return []
    turned = [
        element.get("name")
        for element in (*root.findall("link"), *root.findall("joint"))
        if any(map(_quaternion_matters, element.iter("origin")))
    ]
    message = (
        f"the origins in {listed(turned)} have a quat_xyzw, which is used here, but which ROS ignores below URDF 1.1; "
        'add version="1.1" to <robot>, or use rpy'
    )
    return [message] if turned else []


def _quaternion_matters(origin: Element) -> bool:
    with suppress(ModelError):
        ours, theirs = Pose(xyzw=floats(origin, "quat_xyzw", 4)), Pose(rpy=floats(origin, "rpy", 3, default=0.0))
        return not np.allclose(ours.matrix, theirs.matrix, atol=1e-6)
    return False


def geometry_mistakes(root: Element, description: Description) -> Iterator[str]:
    links = description.links
    drawn = [link.get("name", "").strip() for link in root.findall("link") if link.find("visual") is not None]
    if unchecked := [name for name in drawn if not links[name]]:
        yield f"links {listed(unchecked)} have a <visual> but no <collision>, so nothing keeps them clear"
    meshes = {name: [shape for shape in shapes if isinstance(shape, Mesh)] for name, shapes in links.items()}
    if huge := [name for name in links if any(np.ptp(mesh.vertices) > _SUSPICIOUS_SIZE for mesh in meshes[name])]:
        yield (
            f"links {listed(huge)} have meshes over {_SUSPICIOUS_SIZE:g} m across; "
            'if they are in millimetres, add scale="0.001 0.001 0.001"'
        )
    # A fixed link may be the floor.
    moving = [joint.child for joint in description.joints.values() if joint.kind != "fixed"]
    if huge := [
        name
        for name in moving
        if links[name] and not meshes[name] and np.ptp(bounds_of(links[name]), axis=0).max() > _SUSPICIOUS_SIZE
    ]:
        yield f"links {listed(huge)} are over {_SUSPICIOUS_SIZE:g} m across; a URDF is in metres, not millimetres"
