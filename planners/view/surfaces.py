"""Shapes as the 3D view draws them."""

from typing import Any, NamedTuple

import numpy as np
import trimesh

from robots.geometry.shapes import Box, Capsule, Cylinder, Mesh, PointCloud, Prism, Sphere
from robots.values import FloatArray, IntArray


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

    def point_cloud(self, cloud: PointCloud) -> Surface:
        return Dots(cloud.points, cloud.radius)
