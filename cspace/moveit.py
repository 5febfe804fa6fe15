"""MoveIt's planning scenes, as YAML dumps of the PlanningScene message."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from cspace.collision.arm import Held
from robots.errors import unknown
from robots.formats.yaml_files import Entry, read_yaml
from robots.model import Robot
from robots.pose import IDENTITY, Pose
from robots.shapes import Box, Cylinder, Mesh, Shape, Sphere

_SCENE_KEYS = (
    "name",
    "robot_state",
    "robot_model_name",
    "fixed_frame_transforms",
    "allowed_collision_matrix",
    "link_padding",
    "link_scale",
    "object_colors",
    "world",
    "is_diff",
)
_OBJECT_KEYS = (
    *("header", "id", "type", "pose", "operation", "subframe_names", "subframe_poses"),
    *("primitives", "primitive_poses", "meshes", "mesh_poses", "planes", "plane_poses"),
)
_PRIMITIVES = {"1": "box", "2": "sphere", "3": "cylinder", "4": "cone"}
_CONE_SIDES = 256
# A plane has no edge; this square, in metres, stands in for it.
_PLANE_SIZE = 200.0


class PlanningScene:
    """What a file holds. An object of several shapes becomes "id", "id[1]", "id[2]" and so on."""

    def __init__(self, path: Path, robot: Robot) -> None:
        self._robot = robot
        self.obstacles: dict[str, Shape] = {}
        self.held: dict[str, Held] = {}
        self.padding = 0.0
        self._names: dict[str, list[str]] = {link: [link] for link in robot.links}
        fields = read_yaml(path).mapping(_SCENE_KEYS)
        state = _mapping(fields, "robot_state")
        self._read_frames(fields, state)
        world = _mapping(fields, "world", ("collision_objects", "octomap"))
        _refuse_octomap(world)
        for entry in _items(world, "collision_objects"):
            self.obstacles |= self._shapes(entry, None)
        for entry in _items(state, "attached_collision_objects"):
            self._attach(entry)
        self._read_padding(fields)
        self.allowed = self._allowed_pairs(_mapping(fields, "allowed_collision_matrix"))

    def _read_frames(self, fields: dict[str, Entry], state: dict[str, Entry]) -> None:
        """The file's own frame is the one that the robot's virtual joint hangs from, or else the root link."""
        robot = self._robot
        joints = _mapping(state, "joint_state")
        values = (entry.number() for entry in _items(joints, "position"))
        recorded = dict(zip((entry.text() for entry in _items(joints, "name")), values, strict=False))
        self._q = [recorded.get(name, math.nan) for name in robot.joint_names]
        mounts = _items(_mapping(state, "multi_dof_joint_state"), "transforms")
        self._file_frame = robot.base @ _pose(mounts[0]).inverse() if mounts else robot.base
        self._frames = dict.fromkeys(("", "world", "map", "odom", "odom_combined"), self._file_frame)
        for entry in _items(fields, "fixed_frame_transforms"):
            stamped = entry.mapping(needed=["transform"])
            self._frames[_frame_name(stamped)] = self._file_frame @ _pose(stamped["transform"])
            if "child_frame_id" in stamped and not stamped["child_frame_id"].is_null:
                self._frames.setdefault(stamped["child_frame_id"].text().lstrip("/"), self._file_frame)

    def _frame(self, name: str, entry: Entry) -> Pose:
        robot = self._robot
        if name in robot.links:
            kinematics = robot._kinematics
            needed = [kinematics.bodies[body - 1].source for body in kinematics.lineage(kinematics.mounts[name][0])]
            if any(math.isnan(self._q[joint]) for joint in needed):
                raise entry.error(f"link {name!r} moves, and robot_state does not say where its joints are")
            return robot.fk(np.nan_to_num(self._q), name)
        if name not in self._frames:
            raise entry.error(unknown("frame", name, [*filter(None, self._frames), *robot.links]))
        return self._frames[name]

    def _shapes(self, entry: Entry, link: str | None) -> dict[str, Shape]:
        """The object's shapes by name, placed in the world, or in `link` if it is attached."""
        fields = entry.mapping(_OBJECT_KEYS, needed=["id"])
        name, frame_name = fields["id"].text(), _frame_name(fields)
        if "operation" in fields and fields["operation"].text().lower() not in ("0", "\0", "add"):
            raise fields["operation"].error(f"object {name!r} is a change to a scene; only whole scenes can be read")
        if name in self._names and (link or name not in self._robot.links):
            raise entry.error(f"there are two objects named {name!r}")
        if link and frame_name in ("", link):
            frame = IDENTITY
        else:
            frame = (self._frame(link, entry).inverse() if link else IDENTITY) @ self._frame(frame_name, entry)
        frame = frame @ _pose(fields["pose"]) if "pose" in fields else frame
        shapes: list[Shape] = []
        for kind, singular, read in (
            ("primitives", "primitive", _primitive),
            ("meshes", "mesh", _mesh),
            ("planes", "plane", _plane),
        ):
            entries, poses = _items(fields, kind), [_pose(pose) for pose in _items(fields, f"{singular}_poses")]
            if len(poses) > len(entries):
                raise entry.error(f"object {name!r} has more {singular}_poses than {kind}")
            for one, pose in zip(entries, poses + [IDENTITY] * len(entries), strict=False):
                with one.blamed():
                    shape = read(one)
                shapes.append(shape.moved(frame @ pose @ shape.at))
        if not shapes:
            raise entry.error(f"object {name!r} has no shape")
        self._names[name] = [f"{name}[{index}]" if index else name for index in range(len(shapes))]
        return dict(zip(self._names[name], shapes, strict=True))

    def _attach(self, entry: Entry) -> None:
        fields = entry.mapping(
            ("link_name", "object", "touch_links", "detach_posture", "weight"), ["link_name", "object"]
        )
        link = fields["link_name"].text()
        if link not in self._robot.links:
            raise fields["link_name"].error(unknown("link", link, self._robot.links))
        shapes = self._shapes(fields["object"], link)
        touch = frozenset([link, *shapes, *(one.text() for one in _items(fields, "touch_links"))])
        self.held |= {name: Held(shape, link, touch) for name, shape in shapes.items()}

    def _read_padding(self, fields: dict[str, Entry]) -> None:
        for entry in _items(fields, "link_padding"):
            self.padding = max(self.padding, entry.mapping(needed=["padding"])["padding"].number())
        for entry in _items(fields, "link_scale"):
            if entry.mapping(needed=["scale"])["scale"].number() > 1:
                raise entry.error("a link_scale above 1 is not supported; use link_padding, or a margin")

    def _allowed_pairs(self, matrix: dict[str, Entry]) -> list[tuple[str, str]]:
        """As in MoveIt, a pair is allowed by its own entry or, lacking one, by its members' defaults."""
        names = [entry.text() for entry in _items(matrix, "entry_names")]
        rows = [
            row.mapping(needed=["enabled"])["enabled"] if row.is_mapping else row
            for row in _items(matrix, "entry_values")
        ]
        flags = [[cell.flag() for cell in row.items()] for row in rows]
        if [len(row) for row in flags] != [len(names)] * len(names):
            where = matrix.get("entry_values") or matrix["entry_names"]
            raise where.error(f"entry_values must be {len(names)} rows of {len(names)}, one for each of entry_names")
        stated = {(a, b): flags[i][j] and flags[j][i] for i, a in enumerate(names) for j, b in enumerate(names)}
        default_flags = (entry.flag() for entry in _items(matrix, "default_entry_values"))
        defaults = dict(zip((e.text() for e in _items(matrix, "default_entry_names")), default_flags, strict=False))
        for a in filter(defaults.get, defaults):
            stated = {(a, b): defaults.get(b, True) for b in self._names} | stated
        return [
            (one, other)
            for (a, b), allowed in stated.items()
            if allowed and a != b
            for one in self._names.get(a, ())
            for other in self._names.get(b, ())
        ]


def _mapping(fields: dict[str, Entry], key: str, known: tuple[str, ...] | None = None) -> dict[str, Entry]:
    return fields[key].mapping(known) if key in fields else {}


def _items(fields: dict[str, Entry], key: str) -> list[Entry]:
    return fields[key].items() if key in fields else []


def _frame_name(fields: dict[str, Entry]) -> str:
    name = _mapping(fields, "header").get("frame_id")
    return "" if name is None or name.is_null else name.text().lstrip("/")


def _refuse_octomap(world: dict[str, Entry]) -> None:
    data = _mapping(_mapping(world, "octomap"), "octomap").get("data")
    if data is not None and data.node.value:
        raise data.error("an octomap cannot be read; remove it, and add its points to the scene as a PointCloud")


def _components(entry: Entry, names: str) -> list[float]:
    """Messages write a vector as a mapping, and MotionBenchMaker as a list."""
    if not entry.is_mapping:
        return entry.numbers(len(names))
    fields = entry.mapping(list(names))
    return [fields[name].number() if name in fields else 0.0 for name in names]


def _pose(entry: Entry) -> Pose:
    fields = entry.mapping(("position", "orientation", "translation", "rotation"))
    position = fields.get("position") or fields.get("translation")
    rotation = fields.get("orientation") or fields.get("rotation")
    xyzw = _components(rotation, "xyzw") if rotation else []
    # A message that was never filled in has a quaternion of zeros, which MoveIt reads as no rotation.
    return Pose(_components(position, "xyz") if position else (0, 0, 0), xyzw=xyzw if any(xyzw) else None)


def _primitive(entry: Entry) -> Shape:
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
    cylinder = Cylinder(radius, height)
    if kind == "cylinder":
        return cylinder
    sides = np.arange(_CONE_SIDES)
    angles, outer = sides * 2 * np.pi / _CONE_SIDES, radius / np.cos(np.pi / _CONE_SIDES)
    rim = np.column_stack([outer * np.cos(angles), outer * np.sin(angles), np.full(_CONE_SIDES, -height / 2)])
    faces = [(side, (side + 1) % _CONE_SIDES, tip) for tip in (_CONE_SIDES, _CONE_SIDES + 1) for side in sides.tolist()]
    return Mesh([*rim, (0, 0, height / 2), (0, 0, -height / 2)], faces)


def _mesh(entry: Entry) -> Shape:
    fields = entry.mapping(("vertices", "triangles"), needed=["vertices", "triangles"])
    triangles = (
        t.mapping(needed=["vertex_indices"])["vertex_indices"] if t.is_mapping else t
        for t in fields["triangles"].items()
    )
    return Mesh(
        [_components(vertex, "xyz") for vertex in fields["vertices"].items()], [t.numbers(3) for t in triangles]
    )


def _plane(entry: Entry) -> Shape:
    *normal, offset = entry.mapping(needed=["coef"])["coef"].numbers(4)
    size = math.hypot(*normal)
    if not size:
        raise entry.error("a plane's first three coefficients must not all be zero")
    x, y, z = (part / size for part in normal)
    at = Pose(np.array([x, y, z]) * -offset / size, rpy=(0, math.acos(z), math.atan2(y, x)))
    return Box((_PLANE_SIZE, _PLANE_SIZE, 0), at=at)
