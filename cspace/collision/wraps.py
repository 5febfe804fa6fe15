"""Wrapping a mesh's triangles in a few small convex hulls, which settle most tests without going down to them."""

from __future__ import annotations

import numpy as np
from scipy.spatial import ConvexHull

from cspace.collision.hulls import hull_vertices
from cspace.collision.tables import NODE, SNUG, WRAP
from cspace.collision.trees import Tree, enclosing_ball, principal_axes
from robots.values import Array

MOST_CORNERS = 24
# Corners are added until none would move the hull out by this much.
_NEGLIGIBLE = 3e-4

_HEIGHTS = 1 - (2 * np.arange(500) + 1) / 500
_ANGLES = np.arange(500) * np.pi * (3 - 5**0.5)
_DIRECTIONS = np.array(
    [np.sqrt(1 - _HEIGHTS**2) * np.cos(_ANGLES), np.sqrt(1 - _HEIGHTS**2) * np.sin(_ANGLES), _HEIGHTS]
)


class Wrap:
    """A few of some points, whose hull holds them all once it is grown by `pad`."""

    def __init__(self, points: Array) -> None:
        self.points = np.unique(hull_vertices(points), axis=0)
        heights = np.concatenate(
            [(self.points @ some).argmax(axis=0) for some in np.array_split(_DIRECTIONS, 10, axis=1)]
        )
        extremes = self.points[np.unique(heights)]
        heights = extremes @ _DIRECTIONS
        chosen, top, reached = [0], heights.max(axis=0), heights[0]
        while len(chosen) < MOST_CORNERS and (top - reached).max() > _NEGLIGIBLE:
            chosen.append(int(heights[:, (top - reached).argmax()].argmax()))
            reached = np.maximum(reached, heights[chosen[-1]])
        self.corners = extremes[chosen]
        faces = (
            ConvexHull(self.corners, qhull_options="QJ").simplices if len(chosen) > 3 else [np.arange(3) % len(chosen)]
        )
        self.faces = self.corners[np.array(faces)]
        chunks = np.array_split(self.points, 1 + len(self.points) // 2000)
        self.pad = max(float(_distances(chunk, self.faces).max()) for chunk in chunks) * 1.001

    def node(self, snug: bool) -> Array:
        """With its corners first among the vertices, and no children yet."""
        axes, node = principal_axes(self.corners), np.zeros(1, NODE)
        centre = enclosing_ball(self.corners, np.zeros(len(self.corners)))[0]
        node["kind"], node["flags"], node["corner_count"] = WRAP, SNUG * snug, len(self.corners)
        node["centre"], node["radius"] = centre, np.linalg.norm(self.points - centre, axis=1).max()
        node["pad"], node["axes"], node["half"] = self.pad, axes, np.abs((self.corners - centre) @ axes.T).max(axis=0)
        node["anchor"] = self.corners[np.linalg.norm(self.corners - centre, axis=1).argmin()]
        return node


def _distances(points: Array, triangles: Array) -> Array:
    """From each point to a point of the triangles that is nearest, or nearly so."""
    a, u, v = triangles[:, 0], triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]
    offsets = points[:, None] - a

    def along(offset: Array, edge: Array) -> Array:
        return np.einsum("pfj,fj->pf", offset, edge)

    def to_edge(offset: Array, edge: Array) -> Array:
        return offset - edge * np.clip(along(offset, edge) / ((edge * edge).sum(axis=1) + 1e-30), 0, 1)[..., None]

    normals = np.cross(u, v)
    areas = (normals * normals).sum(axis=1) + 1e-40
    s = np.clip(along(offsets, np.cross(v, normals)) / areas, 0, 1)
    t = np.clip(along(offsets, np.cross(normals, u)) / areas, 0, 1 - s)
    misses = (
        offsets - s[..., None] * u - t[..., None] * v,
        to_edge(offsets, u),
        to_edge(offsets, v),
        to_edge(offsets - u, v - u),
    )
    return np.sqrt(np.min([np.einsum("pfj,pfj->pf", miss, miss).min(axis=1) for miss in misses], axis=0))


def wrapped_over(wrap: Wrap, snug: bool, children: list[Tree]) -> Tree:
    """One tree, from trees that share an origin."""
    top = wrap.node(snug)
    tables, node_count, vertex_count = [], 1 + len(children), len(wrap.corners)
    for child in children:
        nodes = child.nodes.copy()
        nodes["first"] += node_count - 1
        nodes["first_corner"] += vertex_count
        tables.append(nodes)
        node_count, vertex_count = node_count + len(nodes) - 1, vertex_count + len(child.vertices)
    roots = np.concatenate([nodes[:1] for nodes in tables])
    top["first"], top["count"], top["area"] = 1, len(children), roots["area"].sum(axis=0)
    top["flags"] |= np.bitwise_or.reduce(roots["flags"]) & ~SNUG
    vertices = np.concatenate([wrap.corners, *(child.vertices for child in children)], dtype=np.float32)
    return Tree(
        np.concatenate([top, roots, *(nodes[1:] for nodes in tables)]), vertices, wrap.points, 0.0, children[0].origin
    )
