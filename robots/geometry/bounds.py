"""Boxes around shapes."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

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
from robots.values import FloatArray

_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))


class _Extremes:
    """A `ShapeBackend` that gives points whose hull encloses the shape."""

    def box(self, box: Box) -> FloatArray:
        return _CORNERS * box.size / 2

    def sphere(self, sphere: Sphere) -> FloatArray:
        return _CORNERS * sphere.radius

    def cylinder(self, cylinder: Cylinder) -> FloatArray:
        return _CORNERS * (cylinder.radius, cylinder.radius, cylinder.length / 2)

    def capsule(self, capsule: Capsule) -> FloatArray:
        return _CORNERS * (capsule.radius, capsule.radius, capsule.radius + capsule.length / 2)

    def mesh(self, mesh: Mesh) -> FloatArray:
        return (mesh.vertices[:, None] + _CORNERS * pad).reshape(-1, 3) if (pad := pad_of(mesh)) else mesh.vertices

    def prism(self, prism: Prism) -> FloatArray:
        return wedges_of(prism).reshape(-1, 3)

    def compound(self, shapes: Sequence[Shape]) -> FloatArray:
        return np.concatenate([shape.at @ dispatch(shape, self) for shape in shapes])

    def point_cloud(self, cloud: PointCloud) -> FloatArray:
        if not len(cloud.points):
            return cloud.points
        return corners_around(cloud.points) + _CORNERS * cloud.radius


def corners_around(points: FloatArray) -> FloatArray:
    """The eight corners of their axis-aligned box."""
    return np.where(_CORNERS < 0, points.min(axis=0), points.max(axis=0))


def bounds_of(shapes: Iterable[Shape]) -> tuple[FloatArray, FloatArray]:
    """The lowest and highest corners of a box that encloses the shapes where they stand; zeros if they are empty."""
    points = np.concatenate([np.empty((0, 3)), *(shape.at @ dispatch(shape, _Extremes()) for shape in shapes)])
    return (points.min(axis=0), points.max(axis=0)) if len(points) else (np.zeros(3), np.zeros(3))


def corners_of(shapes: Iterable[Shape]) -> FloatArray:
    """The eight corners of that box. In a rigid motion, no point of the shapes moves further than all of these."""
    return corners_around(np.array(bounds_of(shapes)))
