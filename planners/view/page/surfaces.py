"""Shapes as the 3D view draws them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import trimesh

from robots.errors import ModelError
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
from robots.model.robot import Robot, description_of
from robots.values import FloatArray, IntArray

# The most specks in a shadow, and their mean distance behind its points in metres.
_SPECKS, _FADING = 20_000, 0.25
# A click may miss a dot by this angle, in radians.
_AIM = 0.005


class Triangles(NamedTuple):
    vertices: FloatArray
    faces: IntArray


class Dots(NamedTuple):
    points: FloatArray
    radius: float


Surface = Triangles | Dots


def _triangles(mesh: Any) -> Triangles:
    return Triangles(np.array(mesh.vertices), np.array(mesh.faces))


class Surfaces:
    """A `ShapeBackend`."""

    def box(self, box: Box) -> Surface:
        return _triangles(trimesh.creation.box(box.size))

    def sphere(self, sphere: Sphere) -> Surface:
        return _triangles(trimesh.creation.icosphere(2, sphere.radius))

    def cylinder(self, cylinder: Cylinder) -> Surface:
        return _triangles(trimesh.creation.cylinder(cylinder.radius, cylinder.length))

    def capsule(self, capsule: Capsule) -> Surface:
        return _triangles(trimesh.creation.capsule(capsule.length, capsule.radius, (12, 24)))

    def mesh(self, mesh: Mesh) -> Surface:
        return _triangles(mesh)

    def prism(self, prism: Prism) -> Surface:
        corners, faces = np.unique(prism.tiles.reshape(-1, 2), axis=0, return_inverse=True)
        return _triangles(trimesh.creation.extrude_triangulation(corners, faces.reshape(-1, 3), prism.height))

    def compound(self, shapes: Sequence[Shape]) -> Surface:
        parts = [cast(Triangles, dispatch(shape, self)) for shape in shapes]
        placed = [shape.at @ part.vertices for shape, part in zip(shapes, parts, strict=True)]
        return Triangles(*trimesh.util.append_faces(placed, [part.faces for part in parts]))

    def point_cloud(self, cloud: PointCloud) -> Surface:
        return Dots(cloud.points, cloud.radius)


def distance_along(surface: Surface, origin: FloatArray, direction: FloatArray) -> float:
    """How far a ray goes before it meets the surface, in the surface's own frame. Infinite if it misses."""
    if isinstance(surface, Dots):
        along = (surface.points - origin) @ direction
        apart = np.linalg.norm(surface.points - origin - along[:, None] * direction, axis=1)
        return float(along[(along > 0) & (apart < surface.radius + _AIM * along)].min(initial=np.inf))
    # Möller and Trumbore's test.
    first, second, third = surface.vertices[surface.faces].swapaxes(0, 1)
    across, normal = np.cross(origin - first, direction), np.cross(second - first, third - first)
    with np.errstate(divide="ignore", invalid="ignore"):
        products = [(third - first) * across, (first - second) * across, (origin - first) * normal]
        u, v, along = np.sum(products, axis=2) / -(normal @ direction)
        return float(along[(u >= 0) & (v >= 0) & (u + v <= 1) & (along > 0)].min(initial=np.inf))


def shadow_dots(shape: Shape) -> FloatArray:
    """Specks along some of the rays that a cloud hides, in its own frame. They thin out, as the shadow has no end."""
    if not (isinstance(shape, PointCloud) and viewpoint_of(shape)):
        return np.empty((0, 3))
    random = np.random.default_rng(0)
    seen = shape.points[random.integers(len(shape.points) or 1, size=min(4 * len(shape.points), _SPECKS))]
    return seen + random.exponential(_FADING, (len(seen), 1)) * seen / np.linalg.norm(seen, axis=1, keepdims=True)


# A shape in its link's frame, and its colour if the file gives one.
Painted = tuple[Shape, tuple[float, ...] | None]


def visuals_of(robot: Robot) -> tuple[dict[str, list[Painted]], list[str]]:
    """The makers' visual shapes for each link whose files can all be read, and why the others cannot."""
    shapes, faults = {}, []
    for link, visuals in description_of(robot).visuals.items():
        try:
            own = [v.geometry if isinstance(v.geometry, Shape) else Mesh(v.geometry, scale=v.scale) for v in visuals]
        except ModelError as error:
            faults.append(str(error))
        else:
            shapes[link] = [(shape.moved(v.at @ shape.at), v.rgba) for shape, v in zip(own, visuals, strict=True)]
    return shapes, faults
