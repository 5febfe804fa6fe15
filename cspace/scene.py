"""The obstacles around a robot."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection, Iterator, Mapping
from types import MappingProxyType

import numpy as np

from cspace.errors import SpaceError
from robots.arguments import explains_arguments
from robots.errors import unknown
from robots.formats.mjcf import read_obstacles
from robots.formats.xml_files import path_or_text
from robots.geometry.shapes import Shape
from robots.model.robot import Robot, blueprint_of
from robots.values import FloatArray, Frozen, assign, cached_property


@explains_arguments
class Scene(Frozen, Mapping[str, Shape]):
    """A frozen mapping of names to shapes, placed in the world frame. `scene | {...}` adds or replaces some.

    Examples:
        >>> list(space.scene | {"ball": cspace.Sphere(0.05, at=(0.5, 0, 0.2))})
        ['table', 'ball']
    """

    _shapes: dict[str, Shape]
    # The jointed bodies of an MJCF file that does not say which are its robot. `furnished` settles that.
    _standby: Mapping[str, Shape] = MappingProxyType({})
    # The names that `without` took out, which `furnished` must not bring back.
    _removed: frozenset[str] = frozenset()

    def __init__(self, shapes: Mapping[str, Shape] | None = None) -> None:
        if shapes is not None and not isinstance(shapes, Mapping):
            raise SpaceError(
                f'a scene maps names to shapes, as in {{"table": Box(...)}}, not a {type(shapes).__name__}'
            )
        self.__dict__["_shapes"] = dict(shapes or {})
        if isinstance(shapes, Scene):
            assign(self, _standby=dict(shapes._standby), _removed=shapes._removed)
        for name, shape in self._shapes.items():
            if not isinstance(name, str) or not name:
                raise SpaceError(f"an obstacle's name must be some text, not {name!r}")
            if not isinstance(shape, Shape):
                raise SpaceError(f"obstacle {name!r} must be a shape, such as a Box, not a {type(shape).__name__}")

    @classmethod
    def from_mjcf(cls, path: str | os.PathLike[str]) -> Scene:
        """The objects of an MJCF file, or of its text, that are not its robot's. It needs the `mujoco` extra.

        They stand where the file puts them, and a body of several geoms is one `Compound`. If the file has no
        actuators, what has joints is not listed. It becomes an obstacle in a `Space`, unless it is that space's robot.
        """
        if not isinstance(path, str | os.PathLike):
            raise SpaceError(f"from_mjcf takes the path or the text of an MJCF file, not a {type(path).__name__}")
        return cls._of(*read_obstacles(path_or_text(path)))

    @classmethod
    def _of(
        cls, shapes: Mapping[str, Shape], standby: Mapping[str, Shape], removed: frozenset[str] = frozenset()
    ) -> Scene:
        scene = cls(shapes)
        assign(scene, _standby=dict(standby), _removed=removed)
        return scene

    def __getitem__(self, name: str) -> Shape:
        return self._shapes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def __len__(self) -> int:
        return len(self._shapes)

    def __or__(self, other: Mapping[str, Shape]) -> Scene:
        other = Scene(other)
        removed = (self._removed | other._removed).difference(other._shapes, other._standby)
        return Scene._of(self._shapes | other._shapes, {**self._standby, **other._standby}, removed)

    def without(self, *names: str) -> Scene:
        for name in names:
            if name not in self and name not in self._standby:
                raise SpaceError(unknown("obstacle", name, self))
        shapes = {name: shape for name, shape in self.items() if name not in names}
        return Scene._of(shapes, self._standby, self._removed.union(names))

    @cached_property
    def digest(self) -> str:
        """Names the obstacles and their poses, in any order."""
        # Every new space waits for this, so all is done in bulk.
        contents = [shape.content_digest for shape in self._shapes.values()]
        poses = self._matrices.astype("<f8", copy=False).reshape(-1, 16).view("V128").ravel().tolist()
        # A name is as `formatted` has it.
        names = map(str.encode, map(str.__repr__, self._shapes))
        entries = dict(zip(self._shapes, map(b"".join, zip(names, contents, poses, strict=True)), strict=True))
        return hashlib.sha256(b"".join(map(entries.__getitem__, sorted(entries)))).hexdigest()

    @cached_property
    def _matrices(self) -> FloatArray:
        """The obstacles' poses, in their order, with no negative zeros."""
        joined = b"".join([shape.at.matrix.tobytes() for shape in self._shapes.values()])
        return np.frombuffer(joined).reshape(-1, 4, 4) + 0.0

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"Scene({self._shapes})"


def furnished(shapes: Mapping[str, Shape] | None, robot: Robot, held: Collection[str] = ()) -> Scene:
    """The scene with the furniture of the robot's own file, as the robot was loaded, and without the robot itself.

    An obstacle that the user put under the name of a piece of furniture takes its place, and one that they took
    out stays out.
    """
    scene, furniture = shapes if isinstance(shapes, Scene) else Scene(shapes), blueprint_of(robot).furniture
    if not (scene._standby or furniture.shapes or furniture.replaces):
        return scene

    def kept(part: Mapping[str, Shape]) -> dict[str, Shape]:
        return {name: shape for name, shape in part.items() if (name, shape) not in furniture.replaces}

    own, added = kept(scene), kept(scene._standby) | dict(furniture.shapes)
    settled = {*own, *held, *scene._removed}
    return Scene._of(own | {name: shape for name, shape in added.items() if name not in settled}, {}, scene._removed)
