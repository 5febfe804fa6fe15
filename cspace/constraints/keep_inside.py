"""A constraint on where the whole robot is."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from cspace.collision.outlines import hull_vertices
from cspace.collision.regions import Region
from cspace.constraints.anchors import NamedFrame, anchor_of
from cspace.constraints.conditions import AXES, Condition, Specification
from cspace.errors import SpaceError
from cspace.held import Held
from robots.arguments import explains_arguments
from robots.digests import Record
from robots.geometry.moving import Moving
from robots.geometry.pose import Pose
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
    wedges_of,
)
from robots.model.kinematics import WORLD, Anchor
from robots.model.robot import Robot, kinematics_of
from robots.values import FloatArray, assign

# A link's cylinder counts as a prism that adds no more than this many metres to it.
_FACETING = 2e-4
# A mesh or a prism is convex if no corner is further than this many metres outside the plane of any face.
_FLAT, _MOST_FACES = 1e-6, 200
_INSET = 0.005

# The fields `across`, `radius` and `along` of a `Region`.
_Wall = tuple[FloatArray, float, FloatArray]


@explains_arguments
class KeepInside(Specification):
    """Every link that moves, and all that is held, stays inside a convex shape. No margin is added.

    Args:
        shape: A box, sphere or cylinder, or a convex mesh or prism, placed in `frame`.
        frame: A link, a held object, an obstacle or a `Pose`. By default it is the world.

    Examples:
        >>> space.with_constraint(cspace.KeepInside(cspace.Box((2, 2, 0.8)))).is_free(start)
        False
    """

    shape: Shape
    frame: NamedFrame

    def __init__(self, shape: Shape, *, frame: NamedFrame = None) -> None:
        if isinstance(shape, Moving):
            raise SpaceError("KeepInside takes a shape that stands still, not a Moving one")
        _walls(shape)
        assign(self, shape=shape, frame=frame)

    @property
    def _record(self) -> Record:
        frame = self.frame.matrix.tolist() if isinstance(self.frame, Pose) else self.frame
        return Record("KeepInside", {"shape": self.shape.digest, "frame": frame})

    def _conditions(self, robot: Robot, scene: Mapping[str, Shape], held: Mapping[str, Held]) -> list[Condition]:
        base, mounts = anchor_of(self.frame, robot, scene, held), kinematics_of(robot).mounts
        frame, walls = Anchor(base.link, base.offset @ self.shape.at), _walls(self.shape)
        parts = [(link, link, tuple(shapes)) for link, shapes in robot.links.items() if shapes]
        parts += [(name, load.link, (load.shape,)) for name, load in held.items()]
        found = [
            Condition(
                Region(Anchor(link), frame, _balls_round(shapes), True, *wall, inset=_INSET),
                repr(name),
                "is outside the shape of KeepInside",
                math.inf,
            )
            for name, link, shapes in parts
            if mounts[link][0] != WORLD
            for wall in walls
        ]
        if not found:
            raise SpaceError(f"{robot.name!r} has no moving link with a shape to keep inside")
        return found

    def __repr__(self) -> str:
        return f"KeepInside({self.shape!r})"


def _walls(shape: Shape) -> list[_Wall]:
    level = np.zeros(3)
    match shape:
        case Box():
            return [(axis[None], size / 2, level) for axis, size in zip(AXES, shape.size.tolist(), strict=True)]
        case Sphere():
            return [(AXES, shape.radius, level)]
        case Cylinder():
            return [(AXES[:2], shape.radius, level), (AXES[2:], shape.length / 2, level)]
        case Mesh() | Prism():
            return [(AXES[:0], -float(plane[3]), -plane[:3]) for plane in _planes(shape)]
    raise SpaceError(
        f"KeepInside takes a Box, Sphere or Cylinder, or a convex Mesh or Prism, not a {type(shape).__name__}"
    )


def _planes(shape: Mesh | Prism) -> FloatArray:
    from scipy.spatial import ConvexHull, QhullError

    corners = dispatch(shape, _Balls())[:, :3]
    try:
        hull = ConvexHull(corners)
    except QhullError:
        raise SpaceError("the shape of KeepInside is flat, so nothing fits in it") from None
    planes = hull.equations[np.unique(hull.equations.round(9), axis=0, return_index=True)[1]]
    if len(planes) > _MOST_FACES:
        raise SpaceError(f"the shape of KeepInside has {len(planes)} faces, and may have {_MOST_FACES}; simplify it")
    if isinstance(shape, Mesh):
        middles = shape.vertices[shape.faces].mean(axis=1)
        is_convex = (middles @ planes[:, :3].T + planes[:, 3]).max(axis=1).min() > -_FLAT
    else:
        is_convex = shape.polygon.area * shape.height > hull.volume - _FLAT * hull.area
    if not is_convex:
        raise SpaceError("the shape of KeepInside must be convex; use one that is, and fill its hollows with obstacles")
    return np.asarray(planes)


@functools.lru_cache(256)
def _balls_round(shapes: tuple[Shape, ...]) -> FloatArray:
    """Balls with the same convex hull as the shapes."""
    return _Balls().compound(shapes)


def _balls(centres: FloatArray, radius: float = 0.0) -> FloatArray:
    return np.column_stack([centres, np.full(len(centres), radius)])


class _Balls:
    """A `ShapeBackend`."""

    def box(self, box: Box) -> FloatArray:
        return _balls((np.array(list(np.ndindex(2, 2, 2))) - 0.5) * box.size)

    def sphere(self, sphere: Sphere) -> FloatArray:
        return _balls(np.zeros((1, 3)), sphere.radius)

    def cylinder(self, cylinder: Cylinder) -> FloatArray:
        count = max(math.ceil(math.pi / math.acos(cylinder.radius / (cylinder.radius + _FACETING))), 3)
        rim = cylinder.radius / math.cos(math.pi / count) * np.exp(2j * np.pi * np.arange(count) / count)
        return _balls(np.array([(z.real, z.imag, side * cylinder.length) for z in rim for side in (-0.5, 0.5)]))

    def capsule(self, capsule: Capsule) -> FloatArray:
        return _balls(np.outer((-0.5, 0.5), (0, 0, capsule.length)), capsule.radius)

    def mesh(self, mesh: Mesh) -> FloatArray:
        return _balls(hull_vertices(mesh.vertices), pad_of(mesh))

    def prism(self, prism: Prism) -> FloatArray:
        return _balls(hull_vertices(wedges_of(prism).reshape(-1, 3)))

    def point_cloud(self, cloud: PointCloud) -> FloatArray:
        return _balls(hull_vertices(cloud.points), cloud.radius)

    def compound(self, shapes: Sequence[Shape]) -> FloatArray:
        each = [(shape.at, dispatch(shape, self)) for shape in shapes]
        return np.concatenate([np.column_stack([at @ balls[:, :3], balls[:, 3]]) for at, balls in each])
