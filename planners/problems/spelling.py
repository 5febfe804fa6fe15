"""Values as a problem file spells them: the reverse of `scene` and `motions`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from planners.errors import PlanningError
from planners.goals.all_of import AllOf
from planners.goals.pose_goal import PoseGoal
from robots.geometry.pose import Pose, rpy_of
from robots.geometry.shapes import (
    Box,
    Capsule,
    Cylinder,
    Mesh,
    PointCloud,
    Prism,
    Shape,
    Sphere,
    dispatch,
    viewpoint_of,
)
from robots.model.robot import Robot
from robots.values import FloatArray

# Far below any tolerance, and enough to hide the last bits of arithmetic.
_DECIMALS = 12


def numbers(values: Any) -> Any:
    return (np.round(values, _DECIMALS) + 0.0).tolist()


def angle(radians: float) -> str | float:
    """In degrees, where a round number of them says the same."""
    degrees = round(math.degrees(radians), 2)
    return f"{degrees:g}deg" if degrees and abs(math.radians(degrees) - radians) < 1e-11 else numbers(radians)


def pose(at: Pose, with_orientation: bool = False) -> dict[str, Any]:
    turns = [angle(turn) for turn in rpy_of(at.rotation)]
    return {"at": numbers(at.position)} | ({"rpy": turns} if with_orientation or any(turns) else {})


def joint_values(robot: Robot, values: FloatArray | Mapping[str, float]) -> dict[str, Any]:
    units = dict(zip(robot.joint_names, robot.units, strict=True))
    named = values if isinstance(values, Mapping) else dict(zip(robot.joint_names, values, strict=True))
    return {name: angle(value) if units.get(name) == "rad" else numbers(value) for name, value in named.items()}


def goal(robot: Robot, given: FloatArray | PoseGoal | AllOf | Mapping[str, float] | str) -> Any:
    if isinstance(given, AllOf):
        return {"all_of": [goal(robot, part) for part in given.goals]}
    if not isinstance(given, PoseGoal):
        return given if isinstance(given, str) else joint_values(robot, given)
    usual, keys = PoseGoal(given.position), pose(given.pose, True) if given.pose else {"at": numbers(given.position)}
    for name in ("direction", "axis", "link", "position_tolerance", "angle_tolerance"):
        if not np.array_equal(value := getattr(given, name), getattr(usual, name)):
            keys[name] = value if name == "link" else numbers(value)
    return keys


class Geometry:
    """A `ShapeBackend` that gives a shape's key and value. A mesh becomes an OBJ file, whose text goes in `files`."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}

    def box(self, box: Box) -> dict[str, Any]:
        return {"box": numbers(box.size)}

    def sphere(self, sphere: Sphere) -> dict[str, Any]:
        return {"sphere": sphere.radius}

    def cylinder(self, cylinder: Cylinder) -> dict[str, Any]:
        return {"cylinder": {"radius": cylinder.radius, "length": cylinder.length}}

    def capsule(self, capsule: Capsule) -> dict[str, Any]:
        return {"capsule": {"radius": capsule.radius, "length": capsule.length}}

    def mesh(self, mesh: Mesh) -> dict[str, Any]:
        name, rows = f"mesh-{mesh.content_digest.hex()[:12]}.obj", {"v": mesh.vertices, "f": mesh.faces + 1}
        self.files[name] = "".join(f"{kind} {x} {y} {z}\n" for kind in rows for x, y, z in rows[kind].tolist())
        return {"mesh": {"file": name} | ({} if mesh.solid is None else {"solid": mesh.solid})}

    def prism(self, prism: Prism) -> dict[str, Any]:
        if prism.polygon.geom_type != "Polygon":
            raise PlanningError("a problem file cannot hold a prism of several polygons; make a prism of each")
        outline, *holes = (numbers(ring.coords[:-1]) for ring in (prism.polygon.exterior, *prism.polygon.interiors))
        return {"prism": {"corners": outline, "holes": holes, "height": prism.height}}

    def compound(self, shapes: Sequence[Shape]) -> dict[str, Any]:
        return {"compound": [dispatch(shape, self) | pose(shape.at) for shape in shapes]}

    def point_cloud(self, cloud: PointCloud) -> dict[str, Any]:
        fields = {"points": numbers(cloud.points), "radius": cloud.radius}
        if view := viewpoint_of(cloud):
            pockets = {"pockets": numbers(view.pockets)} if len(view.pockets) else {}
            fields["camera"] = {"matrix": numbers(view.matrix), "size": list(view.size)} | pockets
        return {"cloud": fields}
