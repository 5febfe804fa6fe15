"""Shapes as flat outlines, seen along one direction."""

from collections.abc import Iterable

import numpy as np

from cspace.collision.bvh.convex_slices import hull_vertices
from cspace.collision.bvh.pool import Placed
from robots.values import Array

ARM_COLOURS = ("#4a6fa5", "#8fb0dd")
# From the front, a little to one side and above: the direction to the viewer, and the rows right and up.
TOWARDS = np.array([0.80, 0.42, 0.43]) / np.linalg.norm([0.80, 0.42, 0.43])
_RIGHT = np.cross((0, 0, 1), TOWARDS) / np.hypot(*TOWARDS[:2])
OBLIQUE = np.array([_RIGHT, np.cross(TOWARDS, _RIGHT)])
_CIRCLE = np.array([(np.cos(angle), np.sin(angle)) for angle in np.linspace(0, 2 * np.pi, 24, endpoint=False)])


def outlines_of(trees: Iterable[Placed], screen: Array, frame: Array | None = None) -> list[Array]:
    """A polygon for each tree. The rows of `screen` are the picture's two axes."""
    outlines = []
    for placed in trees:
        points = (placed.outline if frame is None else placed.outline @ frame[:3, :3].T + frame[:3, 3]) @ screen.T
        pad = placed.tree.pad
        outlines.append(hull_vertices((points[:, None] + pad * _CIRCLE).reshape(-1, 2) if pad else points))
    return outlines
