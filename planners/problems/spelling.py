"""Values as a problem file spells them: the reverse of `scene`, `goals` and `steps`."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from planners.errors import PlanningError
from planners.goals.all_of import AllOf
from planners.goals.ends import as_goal, each_goal
from planners.goals.pose_goal import ANYWHERE, PoseGoal
from planners.problems.steps import KINDS
from planners.programs.step import Step
from planners.programs.steps.any_order import AnyOrder
from planners.programs.steps.arc import Arc
from planners.programs.steps.edit_scene import EditScene
from planners.programs.steps.line import Line
from planners.programs.steps.move import Move
from planners.programs.steps.output import Output
from planners.programs.steps.pick import Pick
from planners.programs.steps.place import Place
from planners.programs.steps.tool_path import ToolPath
from planners.programs.steps.wait import Wait
from robots.formats.yaml_files import Quoted
from robots.geometry.moving import Moving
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
    pad_of,
    viewpoint_of,
)
from robots.model.gripper import Gripper
from robots.model.robot import Robot
from robots.values import FloatArray

# Far below any tolerance, and enough to hide the last bits of arithmetic.
_DECIMALS = 12
# A larger cloud gets a file of its own, as YAML is slow to read.
_MAX_LISTED_POINTS = 1000


def numbers(values: Any) -> Any:
    return (np.round(values, _DECIMALS) + 0.0).tolist()


def angle(radians: float) -> str | float:
    """In degrees, where a round number of them says the same."""
    degrees = round(math.degrees(radians), 2)
    return f"{degrees:g}deg" if degrees and abs(math.radians(degrees) - radians) < 1e-11 else numbers(radians)


def pose(at: Pose, with_orientation: bool = False) -> dict[str, Any]:
    turns = [angle(turn) for turn in rpy_of(at.rotation)]
    return {"at": numbers(at.position)} | ({"rpy": turns} if with_orientation or any(turns) else {})


def obstacle(shape: Shape, geometry: Geometry) -> dict[str, Any]:
    keys = dispatch(shape, geometry) | pose(shape.at)
    if not isinstance(shape, Moving):
        return keys
    if isinstance(shape.motion, tuple):
        return keys | {"poses": [{"time": numbers(t)} | pose(at, True) for t, at in shape.motion]}
    return keys | {"velocity": numbers(shape.motion)}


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
    for name in ("link", "frame"):
        if (value := getattr(given, name)) is not None:
            keys[name] = pose(value, True) if isinstance(value, Pose) else value
    for name in ("direction", "axis", "position_tolerance", "angle_tolerance"):
        if not np.array_equal(value := getattr(given, name), getattr(usual, name)):
            keys[name] = numbers(value)
    if given.position_tolerance == ANYWHERE and given.direction is not None:
        del keys["at"], keys["position_tolerance"]
    return keys


def poses(robot: Robot, given: Any) -> list[Any]:
    each = as_goal(given)
    return [goal(robot, one) for one in (each if isinstance(each, list) else [each])]


def keyword(robot: Robot, key: str, value: Any) -> Any:
    if key == "to":
        return pose(value, True) if isinstance(value, Pose) else numbers(value)
    if key in ("pick_at", "place_at", "start_velocity"):
        return goal(robot, value)
    if key == "while_gripping":
        return [step(robot, inner, Geometry()) for inner in value]
    if key == "grasps":
        return poses(robot, value)
    if isinstance(value, Gripper):
        return next(group for group, gripper in robot.grippers.items() if gripper == value)
    return value if isinstance(value, str | bool) else np.asarray(value).tolist()


def kind_of(given: Step) -> str | None:
    """Its key in a file, if it has one."""
    return next((name for name, kind in KINDS.items() if type(given) is kind.step), None)


def values_of(given: Step) -> dict[str, Any]:
    """By keyword."""
    return vars(given) | (given.way._asdict() if isinstance(given, Pick | Place) else {})


def step(robot: Robot, given: Step, geometry: Geometry) -> dict[str, Any]:
    """With the keywords that are not as they are by default."""
    name, held = kind_of(given), values_of(given)
    if name is None:
        raise PlanningError(f"a problem file cannot hold a {type(given).__name__}")
    defaults = {**inspect.signature(Step).parameters, **inspect.signature(type(given)).parameters}
    own = (key for key in KINDS[name].keywords if not np.array_equal(held[key], defaults[key].default))
    return {name: _subject(robot, given, geometry)} | {key: keyword(robot, key, held[key]) for key in own}


def _subject(robot: Robot, given: Any, geometry: Geometry) -> Any:
    """The value of the key that names a step's kind."""
    match given:
        case Move():
            goals = [goal(robot, one) for one in each_goal(given.goal)]
            return goals[0] if len(goals) == 1 else {"any_of": goals}
        case AnyOrder():
            items = [[step(robot, one, geometry) for one in item] for item in given.items]
            return [item[0] if len(item) == 1 else item for item in items]
        case Line():
            return goal(robot, given.goal)
        case Arc():
            return {"via": numbers(given.via)} | goal(robot, given.goal)
        case ToolPath():
            return poses(robot, given.poses)
        case Wait():
            return given.seconds
        case Output(value=str(text)):
            return {given.signal: Quoted(text)}
        case Output(value=bool() | int() | float() | np.bool_() | np.number()):
            return {given.signal: np.asarray(given.value).tolist()}
        case Output():
            raise PlanningError(f"a problem file holds a flag, a number or text as an output, and not {given.value!r}")
        case EditScene():
            return {name: shape and obstacle(shape, geometry) for name, shape in given.shapes.items()}
    return given.obstacle


class Geometry:
    """A `ShapeBackend` that gives a shape's key and value. The texts of meshes and large clouds go in `files`."""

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
        fields = {"file": name, "solid": mesh.solid, "pad": pad_of(mesh) or None}
        return {"mesh": {key: value for key, value in fields.items() if value is not None}}

    def prism(self, prism: Prism) -> dict[str, Any]:
        if prism.polygon.geom_type != "Polygon":
            raise PlanningError("a problem file cannot hold a prism of several polygons; make a prism of each")
        outline, *holes = (numbers(ring.coords[:-1]) for ring in (prism.polygon.exterior, *prism.polygon.interiors))
        return {"prism": {"corners": outline, "holes": holes, "height": prism.height}}

    def compound(self, shapes: Sequence[Shape]) -> dict[str, Any]:
        return {"compound": [dispatch(shape, self) | pose(shape.at) for shape in shapes]}

    def point_cloud(self, cloud: PointCloud) -> dict[str, Any]:
        fields: dict[str, Any] = {"radius": cloud.radius}
        if len(cloud.points) <= _MAX_LISTED_POINTS:
            fields = {"points": numbers(cloud.points)} | fields
        else:
            fields["file"] = name = f"cloud-{cloud.content_digest.hex()[:12]}.ply"
            header = f"ply\nformat ascii 1.0\nelement vertex {len(cloud.points)}\n"
            header += "".join(f"property double {axis}\n" for axis in "xyz") + "end_header\n"
            self.files[name] = header + "".join(f"{x} {y} {z}\n" for x, y, z in cloud.points.tolist())
        if view := viewpoint_of(cloud):
            pockets = {"pockets": numbers(view.pockets)} if len(view.pockets) else {}
            fields["camera"] = {"matrix": numbers(view.matrix), "size": list(view.size)} | pockets
        return {"cloud": fields}
