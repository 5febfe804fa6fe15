"""Recognising convex shells, and cutting large ones into slices that are fast to test."""

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from cspace.collision.bvh.trees import Tree, convex_hull, principal_axes
from robots.values import FloatArray

# A shell is replaced by its hull only if that adds no more than this. Two of them may meet, within the 1 mm contract.
MAX_ADDED = 3e-4

MAX_CONVEX_FACES = 20_000
_VERTICES_IN_A_SLICE = 64


def as_convex_slices(triangles: FloatArray, volume: float, origin: FloatArray) -> list[Tree] | None:
    """Leaves that fill a closed shell's hull, or None if the shell is not convex enough."""
    try:
        hull = ConvexHull(triangles.reshape(-1, 3))
        if volume < 0.9 * hull.volume or _added_by_hull(triangles, hull) > MAX_ADDED:
            return None
        return _slices(hull, np.log2(len(hull.vertices) / _VERTICES_IN_A_SLICE) + 1, origin)
    except QhullError:
        return None


def _added_by_hull(triangles: FloatArray, hull: ConvexHull) -> float:
    """A bound on how far a point of the hull is from the solid.

    Shrink the hull towards its middle until every triangle is outside one of its planes. What is left is in the
    solid, and no point has moved further than the bound.
    """
    corners = hull.points[hull.vertices]
    middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
    normals, heights = hull.equations[:, :3], -(hull.equations[:, :3] @ middle + hull.equations[:, 3])
    if heights.min() <= 0.05 * heights.max():
        middle = corners.mean(axis=0)
        heights = -(normals @ middle + hull.equations[:, 3])
    if heights.min() <= 0:
        return np.inf
    radius, kept = np.linalg.norm(corners - middle, axis=1).max(), 1.0
    scaled_normals = (normals / heights[:, None]).T
    for chunk in np.array_split(triangles - middle, 1 + len(triangles) * len(normals) // 500_000):
        kept = min(kept, (chunk @ scaled_normals).min(axis=1).max(axis=1).min())
        if (1 - kept) * radius > MAX_ADDED:
            break
    return float((1 - kept) * radius)


def _slices(hull: ConvexHull, cuts: float, origin: FloatArray) -> list[Tree]:
    points = hull.points[hull.vertices]
    if cuts <= 0 or len(points) <= _VERTICES_IN_A_SLICE:
        return [convex_hull(points, hull.equations, origin)]
    axes = principal_axes(points)
    height = hull.points @ axes[np.ptp(points @ axes.T, axis=0).argmax()]
    height -= (height.min() + height.max()) / 2
    start, end = hull.simplices.ravel(), np.roll(hull.simplices, 1, axis=1).ravel()
    crossing = height[start] * height[end] < 0
    start, end = start[crossing], end[crossing]
    fraction = height[start] / (height[start] - height[end])
    cut = hull.points[start] + fraction[:, None] * (hull.points[end] - hull.points[start])
    sides = (np.concatenate([points[sign * height[hull.vertices] >= 0], cut]) for sign in (-1, 1))
    return [leaf for side in sides for leaf in _slices(ConvexHull(side), cuts - 1, origin)]
