"""The obstacles around a robot."""

from __future__ import annotations

import hashlib
import itertools
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cspace.errors import SpaceError
from robots.arguments import explains_arguments
from robots.errors import Cause, MotionError, listed, unknown
from robots.formats.mjcf import read_obstacles
from robots.formats.xml_files import path_or_text
from robots.geometry.moving import Moving
from robots.geometry.packing import packed_shapes, unpacked_shapes
from robots.geometry.pose import Pose, trusted_pose
from robots.geometry.shapes import Shape
from robots.model.robot import Robot, blueprint_of
from robots.values import FloatArray, Frozen, assign, cached_property

# The rows of fewer obstacles take less time to make again than to carry over.
_MANY = 24
# No obstacle has this name. Among those that were removed, it stands for all of a robot's furniture.
_ALL_FURNITURE = ""
# Gives some bytes for each obstacle, which depend on nothing but it and its name.
RowMaker = Callable[["Scene"], list[bytes]]


@explains_arguments
class Scene(Frozen, Mapping[str, Shape]):
    """A frozen mapping of names to shapes, placed in the world frame. `scene | {...}` adds or replaces some.

    `moving` has those of them that are `Moving`.

    Examples:
        >>> list(space.scene | {"ball": cspace.Sphere(0.05, at=(0.5, 0, 0.2))})
        ['table', 'ball']
    """

    moving: Mapping[str, Moving] = MappingProxyType({})
    _shapes: dict[str, Shape]
    # The jointed bodies of an MJCF file that does not say which are its robot. `furnished` settles that.
    _standby: Mapping[str, Shape] = MappingProxyType({})
    # The names that `without` took out, which `furnished` must not bring back.
    _removed: frozenset[str] = frozenset()
    # What `rows_of` has made, by function. The row of an obstacle that has changed since is blank.
    _rows: dict[RowMaker, list[bytes]]

    def __init__(self, shapes: Mapping[str, Shape] | None = None) -> None:
        if isinstance(shapes, Scene):
            vars(self).update(vars(shapes))
            return
        if shapes is not None and not isinstance(shapes, Mapping):
            raise SpaceError(
                f'a scene maps names to shapes, as in {{"table": Box(...)}}, not a {type(shapes).__name__}'
            )
        vars(self).update(_shapes=dict(shapes or {}), _rows={})
        for name, shape in self._shapes.items():
            if not isinstance(name, str) or not name:
                raise SpaceError(f"an obstacle's name must be some text, not {name!r}")
            if not isinstance(shape, Shape):
                raise SpaceError(f"obstacle {name!r} must be a shape, such as a Box, not a {type(shape).__name__}")
        if Moving in map(type, self._shapes.values()):
            self._find_moving()

    def _find_moving(self) -> None:
        moving = {name: shape for name, shape in self._shapes.items() if isinstance(shape, Moving)}
        assign(self, moving=MappingProxyType(moving))

    @classmethod
    def from_mjcf(cls, path: str | os.PathLike[str]) -> Scene:
        """The objects of an MJCF file, or of its text, that are not its robot's. It needs the `mujoco` extra.

        They stand where the file puts them, and a body of several geoms is one `Compound`. If the file has no
        actuators, what has joints is not listed. It becomes an obstacle in a `Space`, unless it is that space's robot.
        """
        if not isinstance(path, str | os.PathLike):
            raise SpaceError(f"from_mjcf takes the path or the text of an MJCF file, not a {type(path).__name__}")
        shapes, standby = read_obstacles(path_or_text(path))
        scene = cls(shapes)
        assign(scene, _standby=dict(standby))
        return scene

    def _edited(
        self, gone: Collection[str], new: dict[str, Shape], standby: Mapping[str, Shape], removed: frozenset[str]
    ) -> Scene:
        """With some obstacles taken out, and some checked ones put in. The others keep their rows."""

        shapes, scene = self._shapes | new, object.__new__(Scene)
        known = self._rows.copy() if len(shapes) >= _MANY else {}
        rows = {make: own + [b""] * (len(shapes) - len(own)) for make, own in known.items()}
        places = self._places if rows else {}
        for own in rows.values():
            for name in new.keys() & places.keys():
                own[places[name]] = b""
            for place in sorted({places[name] for name in gone if name in places}, reverse=True):
                del own[place]
        for name in gone:
            shapes.pop(name, None)
        vars(scene).update(_shapes=shapes, _rows=rows, _standby=dict(standby), _removed=removed)
        if self.moving or Moving in map(type, new.values()):
            scene._find_moving()
        return scene

    @cached_property
    def _places(self) -> dict[str, int]:
        return dict(zip(self._shapes, itertools.count()))

    def _turned_into(self, shapes: Mapping[str, Shape], removed: frozenset[str]) -> Scene:
        """The scene of these shapes, made from this one if most of them are the same."""
        new = {name: shape for name, shape in shapes.items() if self._shapes.get(name, self) is not shape}
        if 2 * len(new) < len(shapes):
            scene = self._edited(self._shapes.keys() - shapes.keys(), Scene(new)._shapes, {}, removed)
            if list(scene) == list(shapes):
                return scene
        scene = Scene(shapes)
        assign(scene, _removed=removed)
        return scene

    def __contains__(self, name: object) -> bool:
        return name in self._shapes

    def __getitem__(self, name: str) -> Shape:
        return self._shapes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def __len__(self) -> int:
        return len(self._shapes)

    def __or__(self, other: Mapping[str, Shape]) -> Scene:
        other = Scene(other)
        removed = (self._removed | other._removed).difference(other._shapes, other._standby)
        return self._edited((), other._shapes, {**self._standby, **other._standby}, removed)

    def without(self, *names: str) -> Scene:
        for name in names:
            if name not in self and name not in self._standby:
                raise SpaceError(unknown("obstacle", name, self))
        return self._edited(names, {}, self._standby, self._removed.union(names))

    def moved(self, poses: Mapping[str, Pose | ArrayLike]) -> Scene:
        """With some obstacles at other poses, as from a simulator or a tracker. It costs only what has moved.

        A bare position keeps the orientation.
        """
        new = {}
        for name, pose in poses.items():
            if name not in self._shapes:
                raise SpaceError(unknown("obstacle", name, self))
            if pose is None:
                raise SpaceError(f"the pose of {name!r} is None; leave it out to keep it where it is, or use without()")
            if (shape := self._shapes[name].moved(pose)).at != self._shapes[name].at:
                new[name] = shape
        return self._edited((), new, self._standby, self._removed)

    @cached_property
    def digest(self) -> str:
        """Names the obstacles and their poses, in any order."""
        entries = dict(zip(self._shapes, rows_of(self, _digest_entries), strict=True))
        return hashlib.sha256(b"".join(map(entries.__getitem__, sorted(entries)))).hexdigest()

    def __getstate__(self) -> dict[str, Any]:
        shapes = list(self._shapes), packed_shapes(self._shapes.values())
        return {"_shapes": shapes, "_standby": dict(self._standby), "_removed": self._removed, "_rows": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        names, packed = state["_shapes"]
        assign(self, **state | {"_shapes": dict(zip(names, unpacked_shapes(*packed), strict=True))})
        self._find_moving()

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"Scene({self._shapes})"


def rows_of(scene: Scene, make: RowMaker) -> list[bytes]:
    """What `make` gives for each obstacle, in their order. An edit of a scene makes only the rows that it changed."""
    rows = scene._rows.get(make)
    if rows is None:
        rows = scene._rows[make] = make(scene)
    elif not all(rows):
        names, rows = list(scene._shapes), rows.copy()
        blanks = [place for place, row in enumerate(rows) if not row]
        changed = Scene({names[place]: scene._shapes[names[place]] for place in blanks})
        for place, row in zip(blanks, make(changed), strict=True):
            rows[place] = row
        scene._rows[make] = rows
    return rows


def require_still(scene: Scene, error: type[MotionError] = SpaceError) -> None:
    """For whatever has no clock, and so would take a moving obstacle to stand where it starts."""
    if names := list(scene.moving):
        raise error(
            f"{listed(names)} {'are' if names[1:] else 'is'} Moving, and this call has no clock to follow a course by; "
            "use plan or plan_program, or give it a scene with a still shape that covers the whole way of each",
            cause=Cause("input", obstacle=names[0]),
        )


def shapes_of(scene: Scene) -> Mapping[str, Shape]:
    """Faster to go through than the scene itself."""
    return scene._shapes


def _poses(scene: Scene) -> list[bytes]:
    return [shape.at.matrix.tobytes() for shape in scene._shapes.values()]


def matrices_of(scene: Scene) -> FloatArray:
    """The obstacles' poses, in their order, with no negative zeros."""
    return np.frombuffer(b"".join(rows_of(scene, _poses))).reshape(-1, 4, 4) + 0.0


def with_matrices(scene: Scene, matrices: FloatArray) -> Scene:
    """As `Scene.moved`, for rigid poses of all the obstacles in their order."""
    names, poses = list(scene._shapes), matrices.reshape(-1).view("V128").tolist()
    new = {
        names[place]: scene._shapes[names[place]].moved(trusted_pose(matrices[place]))
        for place, (old, pose) in enumerate(zip(rows_of(scene, _poses), poses, strict=True))
        if old != pose
    }
    moved = scene._edited((), new, scene._standby, scene._removed)
    moved._rows[_poses] = poses
    return moved


def complete_scene(shapes: Mapping[str, Shape]) -> Scene:
    """One that has the robot's furniture as it stands now, so that `furnished` leaves it alone."""
    scene = Scene(shapes)
    assign(scene, _removed=frozenset([_ALL_FURNITURE]))
    return scene


def _digest_entries(scene: Scene) -> list[bytes]:
    # Every new space waits for this, so all is done in bulk.
    contents = [shape.content_digest for shape in scene._shapes.values()]
    poses = matrices_of(scene).astype("<f8", copy=False).ravel().view("V128").tolist()
    # A name is as `formatted` has it.
    names = map(str.encode, map(str.__repr__, scene._shapes))
    return list(map(b"".join, zip(names, contents, poses, strict=True)))


def furnished(
    shapes: Mapping[str, Shape] | None, robot: Robot, held: Collection[str] = (), like: Scene | None = None
) -> Scene:
    """The scene with the furniture of the robot's own file, as the robot was loaded, and without the robot itself.

    An obstacle that the user put under the name of a piece of furniture takes its place, and one that they took
    out stays out. `like` is a scene that may have many of the same shapes.
    """
    furniture = blueprint_of(robot).furniture
    if isinstance(shapes, Scene):
        scene = shapes
    else:
        is_worth_it = isinstance(shapes, dict) and len(shapes) >= _MANY
        scene = like._turned_into(shapes, frozenset()) if is_worth_it and like and shapes else Scene(shapes)
    if _ALL_FURNITURE in scene._removed and not scene._standby:
        return scene
    if not (scene._standby or furniture.shapes or furniture.replaces):
        return scene

    def kept(part: Mapping[str, Shape]) -> dict[str, Shape]:
        return {name: shape for name, shape in part.items() if (name, shape) not in furniture.replaces}

    own, added = kept(scene), kept(scene._standby) | dict(furniture.shapes)
    settled = {*own, *held, *scene._removed}
    added = {name: shape for name, shape in added.items() if name not in settled}
    return scene._turned_into(own | added, scene._removed)
