"""The convex hulls of whole links, which bound a distance far more tightly than the tops of their trees."""

from collections.abc import Sequence

import numpy as np

from cspace.collision.bvh.pool import Group, outline_of
from cspace.collision.bvh.trees import NO_VERTICES
from cspace.collision.model.tables import BRANCH, HULL, NODE, BvhPool

_MAX_POINTS = 2000


def outline_pool(groups: Sequence[Group]) -> BvhPool:
    """Node i is the hull of group i, with a `count` of one if that has triangles. If none has, the pool is empty.

    A group that is rounded, or has too many points, gets a node with no corners.
    """
    have_triangles = [any((placed.tree.nodes["kind"] == BRANCH).any() for placed in group) for group in groups]
    nodes, vertices, first = np.zeros(len(groups) if any(have_triangles) else 0, NODE), [NO_VERTICES], 0
    for node, group, has_triangles in zip(nodes, groups, have_triangles, strict=False):
        points, pads = outline_of(group)
        if len(points) <= _MAX_POINTS and not pads.any():
            node["kind"], node["count"], node["centre"] = HULL, has_triangles, points.mean(axis=0)
            node["first_corner"], node["corner_count"] = first, len(points)
            vertices.append(points)
            first += len(points)
    return BvhPool(nodes=nodes, vertices=np.concatenate(vertices, dtype=np.float32))
