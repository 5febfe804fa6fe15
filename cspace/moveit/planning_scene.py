"""MoveIt's planning scenes, as YAML dumps of the PlanningScene message or as .scene text."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from cspace.held import Held
from cspace.moveit.frames import Frames
from cspace.moveit.messages import (
    by_name,
    frame_of,
    items_of,
    mapping_of,
    object_of,
    read_mesh,
    read_plane,
    read_pose,
    read_primitive,
)
from cspace.moveit.scene_text import read_scene_text
from robots.errors import unknown
from robots.formats.yaml_files import Entry, read_yaml
from robots.geometry.pose import IDENTITY, Pose
from robots.geometry.shapes import Shape
from robots.model.robot import Robot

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


@dataclass(frozen=True)
class _Object:
    """A shape in the world, or in the frame of the `link` that it is attached to."""

    shape: Shape
    link: str | None = None
    touch: frozenset[str] = frozenset()
    mass: float | None = None


class PlanningScene:
    """What a file holds. An object of several shapes becomes a `Compound`."""

    def __init__(self, path: Path, robot: Robot) -> None:
        self._robot = robot
        self._objects: dict[str, _Object] = {}
        self.obstacles: dict[str, Shape] = {}
        self.held: dict[str, Held] = {}
        self.padding = 0.0
        self.allowed: list[tuple[str, str]] = []
        if path.suffix.lower() == ".scene":
            self._read_text(path)
        else:
            self._read_message(path)

    def _read_text(self, path: Path) -> None:
        base = self._robot.base
        self.obstacles = {name: shape.moved(base @ shape.at) for name, shape in read_scene_text(path).items()}

    def _read_message(self, path: Path) -> None:
        fields = read_yaml(path).mapping(_SCENE_KEYS)
        # The is_diff of robot_state is another matter: whole scenes often have it set.
        if "is_diff" in fields and not fields["is_diff"].is_null and fields["is_diff"].flag():
            raise fields["is_diff"].error(
                "is_diff is true, so this is a change to a scene, and may lack obstacles; save the whole scene"
            )
        state = mapping_of(fields, "robot_state")
        self._frames = Frames(self._robot, state, items_of(fields, "fixed_frame_transforms"))
        world = mapping_of(fields, "world", ("collision_objects", "octomap"))
        _refuse_octomap(world)
        # This is MoveIt's order, in which an object can stand in the frame of an earlier one.
        for entry in items_of(state, "attached_collision_objects"):
            self._attach(entry)
        for entry in items_of(world, "collision_objects"):
            self._add(entry)
        self._read_padding(fields)
        pairs = self._allowed_pairs(mapping_of(fields, "allowed_collision_matrix"))
        names = self._object_names({name for pair in pairs for name in pair})
        for name, body in self._objects.items():
            if body.link:
                self.held[name] = Held(body.shape, body.link, body.touch | {name}, body.mass)
            else:
                self.obstacles[names[name]] = body.shape
        # The matrix cannot tell a link from an object of the same name. Such an entry is taken as the link's alone.
        self.allowed = pairs
        self._frames.warn_of_held_joints(path)

    def _add(
        self, entry: Entry, link: str | None = None, touch: frozenset[str] = frozenset(), mass: float | None = None
    ) -> None:
        fields = entry.mapping(_OBJECT_KEYS, needed=["id"])
        name = fields["id"].text()
        if "operation" in fields and fields["operation"].text().lower() not in ("0", "\0", "add"):
            raise fields["operation"].error(f"object {name!r} is a change to a scene; only whole scenes can be read")
        if name in self._objects:
            raise entry.error(f"there are two objects named {name!r}")
        if link and name in self._robot.links:
            raise entry.error(f"the attached object {name!r} has the name of a link; rename it")
        frame = self._frames.pose(frame_of(fields), link, entry)
        own = read_pose(fields["pose"]) if "pose" in fields else None
        frame = frame if own is None else frame @ own
        parts: list[tuple[Shape, Pose]] = []
        for kind, singular, read in (
            ("primitives", "primitive", read_primitive),
            ("meshes", "mesh", read_mesh),
            ("planes", "plane", read_plane),
        ):
            entries, poses = items_of(fields, kind), [read_pose(pose) for pose in items_of(fields, f"{singular}_poses")]
            if len(poses) > len(entries):
                raise entry.error(f"object {name!r} has more {singular}_poses than {kind}")
            for one, pose in zip(entries, poses + [IDENTITY] * len(entries), strict=False):
                with one.blamed():
                    parts.append((read(one), pose))
        if not parts:
            raise entry.error(f"object {name!r} has no shape")
        self._objects[name] = _Object(object_of(parts, frame, posed=own not in (None, IDENTITY)), link, touch, mass)
        # As in MoveIt, an object of one shape that has no pose of its own takes the shape's.
        origin = frame @ parts[0][1] if len(parts) == 1 and own in (None, IDENTITY) else frame
        self._frames.add(name, link, origin)
        for subframe, offset in by_name(fields, "subframe_names", "subframe_poses").items():
            self._frames.add(f"{name}/{subframe}", link, origin @ read_pose(offset))

    def _attach(self, entry: Entry) -> None:
        fields = entry.mapping(
            ("link_name", "object", "touch_links", "detach_posture", "weight"), ["link_name", "object"]
        )
        link = fields["link_name"].text()
        if link not in self._robot.links:
            raise fields["link_name"].error(unknown("link", link, self._robot.links))
        touch = frozenset([link, *(one.text() for one in items_of(fields, "touch_links"))])
        weight = fields.get("weight")
        mass = 0.0 if weight is None or weight.is_null else weight.number()
        if weight is not None and mass < 0:
            raise weight.error(f"weight is in kilograms, and must not be negative, but is {mass:g}")
        # A message that was never filled in has a weight of zero.
        self._add(fields["object"], link, touch.intersection(self._robot.links), mass or None)

    def _object_names(self, paired: set[str]) -> dict[str, str]:
        """Each object's name in the space. One that would be taken for a link gains an underscore."""
        taken, names = {*self._robot.links, *self._objects}, {name: name for name in self._objects}
        for name in sorted(paired.intersection(self._objects, self._robot.links)):
            while names[name] in taken:
                names[name] += "_"
            taken.add(names[name])
        return names

    def _read_padding(self, fields: dict[str, Entry]) -> None:
        for entry in items_of(fields, "link_padding"):
            self.padding = max(self.padding, entry.mapping(needed=["padding"])["padding"].number())
        for entry in items_of(fields, "link_scale"):
            if entry.mapping(needed=["scale"])["scale"].number() > 1:
                raise entry.error("a link_scale above 1 is not supported; use link_padding, or a margin")

    def _allowed_pairs(self, matrix: dict[str, Entry]) -> list[tuple[str, str]]:
        """As in MoveIt, a pair is allowed by its own entry or, lacking one, by its members' defaults."""
        names = [entry.text() for entry in items_of(matrix, "entry_names")]
        rows = [
            row.mapping(needed=["enabled"])["enabled"] if row.is_mapping else row
            for row in items_of(matrix, "entry_values")
        ]
        flags = [[cell.flag() for cell in row.items()] for row in rows]
        if [len(row) for row in flags] != [len(names)] * len(names):
            where = matrix.get("entry_values") or matrix["entry_names"]
            raise where.error(f"entry_values must be {len(names)} rows of {len(names)}, one for each of entry_names")
        stated = {(a, b): flags[i][j] and flags[j][i] for i, a in enumerate(names) for j, b in enumerate(names)}
        defaults = {
            name: entry.flag() for name, entry in by_name(matrix, "default_entry_names", "default_entry_values").items()
        }
        known = dict.fromkeys([*self._robot.links, *self._objects])
        implied = {(a, b): defaults.get(b, True) for a in defaults if defaults[a] and a in known for b in known}
        return [
            (a, b) for (a, b), allowed in (implied | stated).items() if allowed and a != b and a in known and b in known
        ]


def _refuse_octomap(world: dict[str, Entry]) -> None:
    data = mapping_of(mapping_of(world, "octomap"), "octomap").get("data")
    if data is not None and data.node.value:
        raise data.error("an octomap cannot be read; remove it, and add its points to the scene as a PointCloud")
