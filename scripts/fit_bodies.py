"""Convex bodies that enclose a solid, to within a tolerance.

The solid is cut by planes until the hull of each piece is close enough to it. Every triangle is clipped exactly, so
the bodies enclose the surface by construction; how far they stand off is measured on samples.
"""

import itertools
from dataclasses import dataclass

import numpy as np
import trimesh
from scipy import ndimage
from scipy.spatial import ConvexHull, HalfspaceIntersection, QhullError, cKDTree

from robots.values import FloatArray

# Vertices are written to this many metres.
GRID = 1e-5


class Solid:
    """Distances from a union of meshes. A pocket whose openings are narrower than the tolerance counts as inside."""

    def __init__(self, triangles: FloatArray, tolerance: float) -> None:
        self.triangles, self.pitch = triangles, tolerance / 3
        self._surface = cKDTree(sample(triangles, self.pitch / 2))
        self._corner = triangles.min(axis=(0, 1)) - 3 * self.pitch
        cells = np.floor((self._surface.data - self._corner) / self.pitch).astype(int)
        shell = np.zeros(cells.max(axis=0) + 4, np.bool_)
        shell[tuple(cells.T)] = True
        # Random samples leave pinholes in the shell, so it is thickened while it is filled.
        filled = ndimage.binary_erosion(ndimage.binary_fill_holes(ndimage.binary_dilation(shell)))
        self._inside = filled & ~shell
        self.interior = (np.argwhere(self._inside) + 0.5) * self.pitch + self._corner

    def distances(self, points: FloatArray) -> FloatArray:
        """Never less than the true distance, since it is measured to points of the surface."""
        cells = np.clip(np.floor((points - self._corner) / self.pitch).astype(int), 0, np.array(self._inside.shape) - 1)
        outside = ~self._inside[tuple(cells.T)]
        distances = np.zeros(len(points))
        distances[outside] = self._surface.query(points[outside], distance_upper_bound=60 * self.pitch, eps=0.02)[0]
        return np.minimum(distances, 60 * self.pitch)

    def overshoot(self, points: FloatArray, spacing: float) -> FloatArray:
        """The distances of samples on the hull of `points`."""
        return self.distances(sample(points[hull(points).simplices], spacing))


def sample(triangles: FloatArray, spacing: float) -> FloatArray:
    """The corners, and points about `spacing` apart over the faces and along the edges."""
    random = np.random.default_rng(0)
    edges = np.roll(triangles, 1, axis=1) - triangles
    areas = np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1) / 2
    counts = np.ceil(1.5 * areas / spacing**2 + np.linalg.norm(edges, axis=2).max(axis=1) / spacing).astype(int)
    chosen = np.repeat(triangles, counts, axis=0)
    inner = np.einsum("nk,nkd->nd", random.dirichlet(np.ones(3), len(chosen)), chosen)
    return np.concatenate([triangles.reshape(-1, 3), inner])


def hull(points: FloatArray) -> ConvexHull:
    try:
        return ConvexHull(points)
    except QhullError:
        return ConvexHull(points, qhull_options="QJ")


@dataclass
class Piece:
    triangles: FloatArray
    # Points of the solid's inside, without which a piece cut from a thick part would be hollow.
    interior: FloatArray

    def corners(self) -> FloatArray:
        points = np.concatenate([self.triangles.reshape(-1, 3), self.interior])
        return points[hull(points).vertices] if len(points) > 4 else points

    def side(self, normal: FloatArray, offset: float) -> "Piece":
        vertices, faces = self.triangles.reshape(-1, 3), np.arange(3 * len(self.triangles)).reshape(-1, 3)
        vertices, faces, _ = trimesh.intersections.slice_faces_plane(vertices, faces, normal, normal * offset)
        return Piece(vertices[faces].reshape(-1, 3, 3), self.interior[self.interior @ normal >= offset])


def enclosing_bodies(triangles: FloatArray, tolerance: float) -> list[FloatArray]:
    """Each body as the vertices of its hull."""
    solid = Solid(triangles, tolerance)
    # The rest of the tolerance pays for simplifying the bodies, and for what the samples miss.
    allowed = 0.87 * tolerance
    pending, bodies = [Piece(triangles, solid.interior[::7])], []
    while pending:
        piece = pending.pop()
        corners = piece.corners()
        if len(corners) < 4 or solid.overshoot(corners, solid.pitch).max() <= allowed:
            bodies.append(corners)
        else:
            pending += _best_cut(solid, piece, corners)
    return [_simplified(solid, body, 0.94 * tolerance) for body in _merged(solid, bodies, allowed)]


def _best_cut(solid: Solid, piece: Piece, corners: FloatArray) -> list[Piece]:
    """Of some planes across the axes, the one that leaves the least volume of hull."""
    cloud = sample(piece.triangles, 2 * solid.pitch)
    cloud = np.concatenate([corners, cloud[:: 1 + len(cloud) // 6000]])
    outline = sample(corners[hull(corners).simplices], 2 * solid.pitch)
    worst = outline[solid.distances(outline).argmax()]
    volume = hull(cloud).volume
    longest = np.ptp(corners, axis=0).argmax()
    best, plane = np.inf, (np.eye(3)[longest], (corners[:, longest].min() + corners[:, longest].max()) / 2)
    for normal in np.eye(3):
        heights = cloud @ normal
        low, span = heights.min(), np.ptp(heights)
        for offset in (*(low + span * np.linspace(0.08, 0.92, 15)), worst @ normal):
            sides = [cloud[heights >= offset], cloud[heights < offset]]
            if min(map(len, sides)) > 4 and min(offset - low, low + span - offset) > max(0.03 * span, solid.pitch):
                # Where no cut helps yet, as with a ring, a long piece is halved.
                balance = span / np.ptp(cloud, axis=0).max() * (1 - abs(2 * (offset - low) / span - 1))
                score = (sum(hull(side).volume for side in sides) + solid.pitch**3) / (
                    volume + solid.pitch**3
                ) - 0.12 * balance
                best, plane = min((best, plane), (score, (normal, offset)), key=lambda entry: entry[0])
    sides = piece.side(*plane), piece.side(-plane[0], -plane[1])
    return [side for side in sides if len(side.triangles)]


def _merged(solid: Solid, bodies: list[FloatArray], allowed: float) -> list[FloatArray]:
    alive = dict(enumerate(bodies))
    queue = list(itertools.combinations(alive, 2))
    for a, b in queue:
        if a not in alive or b not in alive:
            continue
        if (np.maximum(alive[a].min(0) - alive[b].max(0), alive[b].min(0) - alive[a].max(0)) > allowed).any():
            continue
        both = np.concatenate([alive[a], alive[b]])
        if all(solid.overshoot(both, spacing * solid.pitch).max() <= allowed for spacing in (6, 1)):
            number = max(alive) + 1
            del alive[a], alive[b]
            queue += [(other, number) for other in alive]
            alive[number] = both[hull(both).vertices]
    return list(alive.values())


def _simplified(solid: Solid, body: FloatArray, tolerance: float) -> FloatArray:
    """A polytope of few planes around the body: its box, cut down by one supporting plane after another."""
    axes = np.concatenate([np.eye(3), -np.eye(3)])
    body = (body[:, None] + 3 * GRID * axes).reshape(-1, 3)
    own = hull(body)
    body = body[own.vertices]
    planes = np.column_stack([axes, -(body @ axes.T).max(axis=0)])
    # Coarse samples find most of the planes cheaply.
    spacings = [0.5, 1.5, 4, 10]
    while spacings:
        corners = HalfspaceIntersection(planes, body.mean(axis=0)).intersections
        corners = np.unique(np.round(corners / GRID), axis=0) * GRID
        points = sample(corners[hull(corners).simplices], spacings[-1] * solid.pitch)
        points = points[solid.distances(points) > tolerance]
        excess = points[:: 1 + len(points) // 300] @ own.equations[:, :3].T + own.equations[:, 3]
        if len(points) and excess.max() > 2 * GRID:
            planes = np.vstack([planes, own.equations[excess.max(axis=0).argmax()]])
        else:
            spacings.pop()
    return corners[hull(corners).vertices]
