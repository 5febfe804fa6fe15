"""Shapes as MuJoCo's geoms, which are all convex."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robots.drivers.mujoco_sim.decomposition import convex_pieces
from robots.errors import DriverError
from robots.geometry.pose import IDENTITY, Pose
from robots.geometry.shapes import Box, Capsule, Cylinder, Mesh, PointCloud, Prism, Shape, Sphere, dispatch, wedges_of
from robots.values import FloatArray

_MAX_POINTS = 5000


class Geom(NamedTuple):
    # As in the names of `mujoco.mjtGeom`.
    kind: str
    size: ArrayLike = (0, 0, 0)
    at: Pose = IDENTITY
    # For a mesh, the points whose convex hull it is.
    hull: FloatArray | None = None


class Geoms:
    """A `ShapeBackend`. Each connected piece of a mesh is its hull, unless it `cuts` those that are concave."""

    def __init__(self, cuts: bool = False) -> None:
        self._cuts = cuts

    def box(self, box: Box) -> list[Geom]:
        return [Geom("BOX", box.size / 2)]

    def sphere(self, sphere: Sphere) -> list[Geom]:
        return [Geom("SPHERE", (sphere.radius, 0, 0))]

    def cylinder(self, cylinder: Cylinder) -> list[Geom]:
        return [Geom("CYLINDER", (cylinder.radius, cylinder.length / 2, 0))]

    def capsule(self, capsule: Capsule) -> list[Geom]:
        return [Geom("CAPSULE", (capsule.radius, capsule.length / 2, 0))]

    def mesh(self, mesh: Mesh) -> list[Geom]:
        import trimesh

        welded = trimesh.Trimesh(mesh.vertices, mesh.faces)
        pieces = trimesh.graph.connected_components(welded.edges)
        hulls = [welded.vertices[piece] for piece in pieces]
        if self._cuts:
            surfaces = (welded.triangles[np.isin(welded.faces[:, 0], piece)] for piece in pieces)
            hulls = [hull for surface in surfaces for hull in convex_pieces(surface)]
        return [Geom("MESH", hull=_with_volume(hull)) for hull in hulls]

    def prism(self, prism: Prism) -> list[Geom]:
        return [Geom("MESH", hull=wedge) for wedge in wedges_of(prism)]

    def compound(self, shapes: Sequence[Shape]) -> list[Geom]:
        return [geom._replace(at=shape.at @ geom.at) for shape in shapes for geom in dispatch(shape, self)]

    def point_cloud(self, cloud: PointCloud) -> list[Geom]:
        if len(cloud.points) > _MAX_POINTS:
            raise DriverError(f"MuJoCo is given at most {_MAX_POINTS:,} points of a cloud; thin it")
        return [Geom("SPHERE", (cloud.radius, 0, 0), Pose(point)) for point in cloud.points]


def _with_volume(points: FloatArray) -> FloatArray:
    """MuJoCo refuses a hull with no volume, so a flat piece is given some."""
    flat = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)[-1] < 1e-5 or len(points) < 4
    return (points[:, None] + 1e-4 * np.eye(4, 3)).reshape(-1, 3) if flat else points
