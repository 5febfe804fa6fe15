"""Oriented sets of a mesh's triangles, and how nearly they enclose something."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cspace.collision.solids.body_tree import BodyTree, WindingField
from cspace.collision.solids.topology import area_vectors, centres_of, reversed_where
from robots.values import BoolArray, FloatArray, IntArray

# The mean winding number just inside a surface is 1 if it is closed, 0.95 for a cube that lacks a triangle, 0.89
# for a cube that lacks a side, and 0.5 for a flat sheet.
_NEARLY_CLOSED = 0.925
_CLOSEDNESS_SAMPLES = 400
# A surface was written facing one way if the area that does so outweighs the rest by this fraction of the whole.
_MIN_AGREEMENT = 0.95
_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Surface:
    """Some faces of a mesh, each perhaps reversed. Those of a body face out of it."""

    rows: IntArray
    flipped: BoolArray
    # Signed: negative if the faces look inwards.
    volume: float
    # 1 if the file has the faces as they are here, -1 if it has them all reversed, and 0 if it has some each way.
    facing: int
    # Whether every edge has a partner with the very same ends.
    watertight: bool
    # The length of the sum of its area vectors, over its area: 0 if it is closed, and 1 if it is flat.
    flatness: float

    def reversed(self) -> Surface:
        return replace(self, flipped=~self.flipped, volume=-self.volume, facing=-self.facing)

    def outwards(self) -> Surface:
        return self.reversed() if self.volume < 0 else self


class Soup:
    """A mesh's triangles as they were written, measured from their middle."""

    def __init__(self, triangles: FloatArray) -> None:
        self._triangles = triangles - np.median(triangles[:, 0], axis=0)
        self.area_vectors = area_vectors(self._triangles)
        self.areas, self.centres = np.linalg.norm(self.area_vectors, axis=1), centres_of(self._triangles)
        self.origin = triangles[0, 0] - self._triangles[0, 0]

    def triangles(self, surface: Surface) -> FloatArray:
        return reversed_where(surface.flipped, self._triangles[surface.rows])

    def surface(
        self, rows: IntArray, flipped: BoolArray, agreement: FloatArray | None = None, watertight: bool = False
    ) -> Surface:
        """`agreement` is 1 for a face that was written only as it is taken here, and 0 if as often each way."""
        signs, areas, centres = np.where(flipped, -1.0, 1.0), self.areas[rows], self.centres[rows]
        vectors, area = self.area_vectors[rows] * signs[:, None], areas.sum() + 1e-300
        volume = ((centres - areas @ centres / area) * vectors).sum() / 3
        vote = areas @ (signs if agreement is None else agreement) / area
        facing = int(np.sign(vote)) if abs(vote) > _MIN_AGREEMENT else 0
        return Surface(rows, flipped, volume, facing, watertight, float(np.linalg.norm(vectors.sum(axis=0)) / area))

    def beside(self, rows: IntArray, distance: float) -> FloatArray:
        """A point on each side of each face."""
        steps = distance * self.area_vectors[rows] / (self.areas[rows, None] + 1e-300)
        return np.concatenate([self.centres[rows] + steps, self.centres[rows] - steps])

    def is_thin(self, surface: Surface, tolerance: float) -> bool:
        """Whether a closed surface encloses no more than rounding would between the two sides of a sheet."""
        if abs(surface.volume) > tolerance * self.areas[surface.rows].sum() / 2:
            return False
        # Two lobes that face opposite ways also add up to no volume.
        return bool(self.inner_windings(surface).max() < 0.5)

    def joined(self, parts: Sequence[Surface]) -> Surface:
        if len(parts) == 1:
            return parts[0]
        rows, flipped = np.concatenate([part.rows for part in parts]), np.concatenate([part.flipped for part in parts])
        facings = np.repeat([float(part.facing) for part in parts], [len(part.rows) for part in parts])
        return self.surface(rows, flipped, facings, all(part.watertight for part in parts))

    def body_tree(self, bodies: Sequence[Surface]) -> BodyTree:
        return BodyTree([self.triangles(body) for body in bodies], [body.watertight for body in bodies])

    def inner_windings(self, surface: Surface, judged: BoolArray | slice = _ALL) -> FloatArray:
        """The surface's own winding number, at points spread just behind the faces that are `judged`."""
        triangles = self.triangles(surface)
        field = WindingField(triangles)
        points, normals = surface_samples(triangles[judged], _CLOSEDNESS_SAMPLES)
        return np.abs(field.at(points - normals * 1e-4 * field.radius))

    def is_nearly_closed(self, surface: Surface, judged: BoolArray | slice = _ALL) -> bool:
        # Most open surfaces are told by their flatness, at far less cost.
        return surface.flatness < 0.5 and np.minimum(self.inner_windings(surface, judged), 1.0).mean() >= _NEARLY_CLOSED


def surface_samples(triangles: FloatArray, count: int) -> tuple[FloatArray, FloatArray]:
    """Points spread evenly by area, and their unit normals."""
    normals = 2 * area_vectors(triangles)
    areas = np.linalg.norm(normals, axis=1) + 1e-300
    picks = np.searchsorted(areas.cumsum(), (np.arange(count) + 0.5) / count * areas.sum())
    weights = np.random.default_rng(0).dirichlet(np.ones(3), count)
    return np.einsum("nk,nkj->nj", weights, triangles[picks]), normals[picks] / areas[picks, None]
