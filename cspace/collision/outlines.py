"""Shapes as a few convex pieces, for drawing and for proposing grasps. Nothing is proven with these."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cspace.collision.bvh.pool import place
from cspace.collision.bvh.trees import hull_vertices
from robots.geometry.shapes import Shape
from robots.values import FloatArray

_CIRCLE = np.array([(np.cos(angle), np.sin(angle)) for angle in np.linspace(0, 2 * np.pi, 24, endpoint=False)])


class Outline(NamedTuple):
    """The convex hull of `points`, grown by `pad`."""

    points: FloatArray
    pad: float

    def projected(self, screen: FloatArray, frame: FloatArray | None = None) -> FloatArray:
        """The polygon that it covers when moved by the 4 x 4 `frame`. The rows of `screen` are the picture's axes."""
        points = (self.points if frame is None else self.points @ frame[:3, :3].T + frame[:3, 3]) @ screen.T
        return hull_vertices((points[:, None] + self.pad * _CIRCLE).reshape(-1, 2) if self.pad else points)


def outlines_of(shapes: Iterable[Shape]) -> list[Outline]:
    """Pieces that together enclose the shapes, in the frame that those are placed in."""
    return [Outline(placed.outline, placed.tree.pad) for placed in place(shapes, np.eye(4))]
