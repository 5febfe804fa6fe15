"""Bounding a mesh's triangles in a few small convex hulls, which settle most tests without going down to them."""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial import ConvexHull

from cspace.collision.bvh.trees import enclosing_ball, principal_axes
from cspace.collision.model.tables import BOUNDING_HULL, NODE, TIGHT
from robots._jit.compiler import inline, internal, kernel
from robots._jit.vectors import Vector, cross, dot, minus, plus, row_of, scaled, triple
from robots.values import BoolArray, FloatArray, RecordArray

MAX_CORNERS = 24
# Corners are added until none would move the hull out by this much.
_NEGLIGIBLE = 3e-4
_POINTS_TO_CHOOSE_FROM = 3000
# Deeper than this, in metres, a point is inside a hull despite the joggling that qhull needs for flat ones.
_SURELY_INSIDE = 1e-5

_HEIGHTS = 1 - (2 * np.arange(500) + 1) / 500
_ANGLES = np.arange(500) * np.pi * (3 - 5**0.5)
_DIRECTIONS = np.array(
    [np.sqrt(1 - _HEIGHTS**2) * np.cos(_ANGLES), np.sqrt(1 - _HEIGHTS**2) * np.sin(_ANGLES), _HEIGHTS]
)
_ROUGH_DIRECTIONS = np.ascontiguousarray(_DIRECTIONS.T, np.float32)


class BoundingHull:
    """A few of some points, whose hull holds them all once it is grown by `pad`."""

    def __init__(self, points: FloatArray) -> None:
        some = points[:: 1 + len(points) // _POINTS_TO_CHOOSE_FROM]
        extremes = some[np.unique((_ROUGH_DIRECTIONS @ (some - some[0]).T.astype(np.float32)).argmax(axis=1))]
        heights = extremes @ _DIRECTIONS
        chosen, top, reached = [0], heights.max(axis=0), heights[0]
        while len(chosen) < MAX_CORNERS and (top - reached).max() > _NEGLIGIBLE:
            chosen.append(int(heights[:, (top - reached).argmax()].argmax()))
            reached = np.maximum(reached, heights[chosen[-1]])
        self.corners = extremes[chosen]
        self.centre = enclosing_ball(self.corners, np.zeros(len(chosen)))[0]
        if len(chosen) > 3:
            hull = ConvexHull(self.corners, qhull_options="QJ")
            self.faces, planes = self.corners[hull.simplices], np.ascontiguousarray(hull.equations)
        else:
            # This plane has every point outside it.
            self.faces, planes = self.corners[np.arange(3)[None] % len(chosen)], np.array([[0.0, 0.0, 0.0, 1.0]])
        pad, self.radius = _spread(np.ascontiguousarray(points), self.faces, planes, self.centre)
        self.pad, self._planes = pad * 1.001, planes

    def holds(self, points: FloatArray) -> BoolArray:
        """Which points are in the hull, before its pad."""
        return (points @ self._planes[:, :3].T + self._planes[:, 3] < 0).all(axis=1)

    def node(self, tight: bool, children: RecordArray) -> RecordArray:
        """As a root: its corners come first among the vertices, and its children just after it."""
        axes, node, offsets = principal_axes(self.corners), np.zeros(1, NODE), self.corners - self.centre
        node["kind"], node["corner_count"] = BOUNDING_HULL, len(self.corners)
        node["first"], node["count"], node["area"] = 1, len(children), children["area"].sum(axis=0)
        node["flags"] = TIGHT * tight | np.bitwise_or.reduce(children["flags"]) & ~TIGHT
        node["centre"], node["radius"] = self.centre, self.radius
        node["pad"], node["axes"], node["half"] = self.pad, axes, np.abs(offsets @ axes.T).max(axis=0)
        node["anchor"] = self.corners[np.linalg.norm(offsets, axis=1).argmin()]
        return node


@inline
def _square_to_edge(offset: Vector, edge: Vector) -> float:
    miss = minus(offset, scaled(edge, min(max(dot(offset, edge) / (dot(edge, edge) + 1e-30), 0.0), 1.0)))
    return dot(miss, miss)


@internal
def square_to_face(point: Vector, face: FloatArray) -> float:
    """Always to some point of the triangle, so never too little."""
    offset, u, v = (
        minus(point, row_of(face, 0)),
        minus(row_of(face, 1), row_of(face, 0)),
        minus(row_of(face, 2), row_of(face, 0)),
    )
    normal = cross(u, v)
    area = dot(normal, normal) + 1e-40
    s = min(max(dot(offset, cross(v, normal)) / area, 0.0), 1.0)
    t = min(max(dot(offset, cross(normal, u)) / area, 0.0), 1.0 - s)
    miss = minus(offset, plus(scaled(u, s), scaled(v, t)))
    to_edges = min(
        _square_to_edge(offset, u), _square_to_edge(offset, v), _square_to_edge(minus(offset, u), minus(v, u))
    )
    return min(dot(miss, miss), to_edges)


@kernel
def _spread(points: FloatArray, faces: FloatArray, planes: FloatArray, centre: FloatArray) -> tuple[float, float]:
    """How far the points reach from a hull, and from a centre."""
    pad = radius = 0.0
    for index in range(len(points)):
        point, height, nearest = row_of(points, index), -math.inf, 0
        radius = max(radius, dot(minus(point, triple(centre)), minus(point, triple(centre))))
        for face in range(len(faces)):
            above = dot(row_of(planes, face), point) + planes[face, 3]
            if above > height:
                height, nearest = above, face
        if height > -_SURELY_INSIDE and square_to_face(point, faces[nearest]) > pad:
            least = math.inf
            for face in range(len(faces)):
                least = min(least, square_to_face(point, faces[face]))
            pad = max(pad, least)
    return math.sqrt(pad), math.sqrt(radius)
