"""Dividing a mesh's triangles into pieces that a hull fits tightly."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import ConvexHull, QhullError, cKDTree

from cspace.collision.bvh.bounding_hulls import BoundingHull
from cspace.collision.bvh.trees import hull_vertices, principal_axes
from cspace.collision.solids.body_tree import WindingField
from cspace.collision.solids.surfaces import surface_samples
from cspace.collision.solids.topology import centres_of, first_equal, used_vertices
from robots.values import BoolArray, FloatArray, IntArray

# Bounding hulls are divided until they stand off from the solid by about the first of these, and count as tight up to
# the second. That affects speed, and never whether something is free.
TIGHT_WITHIN, MAX_TIGHT_PAD = 0.003, 0.007
_MAX_PIECES, _MAX_CHILDREN = 24, 4
# Triangles are halved until no edge is longer than this fraction of the mesh, so that pieces can be compact.
_LONGEST_EDGE = 0.15
_MAX_HALVED = 20_000
_SURFACE_SAMPLES = 20_000
# How a hull fits a denser mesh than this is judged on a copy whose vertices are merged in cells of this size [m].
_MAX_EXACT_FACES, _MERGED_WITHIN = 5000, 0.001
_TRIANGLES_TO_CHOOSE_BY = 250
# A hull with free space this far [m] from any surface inside it, as in a cabinet, is not tight.
_MIN_ROOM = 0.02
_ON_A_FACE = np.array([(1, 1, 1), (1.5, 1.5, 0), (0, 1.5, 1.5), (1.5, 0, 1.5)]) / 3


def halved(triangles: FloatArray, anchored: BoolArray) -> tuple[FloatArray, BoolArray]:
    """The same surface, with its long triangles cut up."""
    if len(triangles) > _MAX_HALVED:
        return triangles, anchored
    longest = _LONGEST_EDGE * np.linalg.norm(np.ptp(triangles.reshape(-1, 3), axis=0))
    while True:
        edges = np.linalg.norm(triangles - np.roll(triangles, -1, axis=1), axis=2)
        long = edges.max(axis=1) > longest
        if not long.any() or len(triangles) > _MAX_HALVED:
            return triangles, anchored
        order = (edges[long].argmax(axis=1)[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(triangles[long], order[..., None], axis=1).swapaxes(0, 1)
        triangles = np.concatenate(
            [triangles[~long], np.stack([a, (a + b) / 2, c], 1), np.stack([(a + b) / 2, b, c], 1)]
        )
        anchored = np.concatenate([anchored[~long], anchored[long], np.zeros(len(a), np.bool_)])


@dataclass(eq=False)
class Piece:
    """Some triangles, by index, and how far their hull stands off."""

    members: IntArray
    hull: BoundingHull
    slack: float
    halves: list[Piece] = field(default_factory=list)

    @property
    def tight(self) -> bool:
        return self.slack <= (TIGHT_WITHIN if self.halves else MAX_TIGHT_PAD)

    @property
    def children(self) -> list[Piece]:
        children = list(self.halves)
        while len(children) < _MAX_CHILDREN and (split := [child for child in children if child.halves]):
            largest = max(split, key=lambda child: child.slack)
            children = [child for child in children if child is not largest] + largest.halves
        return children


def divide(
    vertices: FloatArray, faces: IntArray, holds: Callable[[FloatArray], BoolArray] | None, rooms: FloatArray
) -> Piece:
    """The loosest piece is halved, until all are tight or there are too many.

    `holds` says which points are in the solid, unless that is just what the faces wind round. `rooms` are points that
    are likely to be in its cavities.
    """
    centres = centres_of(vertices[faces])
    surface = _Surface(vertices, faces)

    def piece_of(members: IntArray) -> Piece:
        hull = BoundingHull(vertices[used_vertices(faces[members])])
        slack = hull.pad + surface.standoff((_ON_A_FACE @ hull.faces).reshape(-1, 3), TIGHT_WITHIN - hull.pad)
        if slack <= MAX_TIGHT_PAD:
            middle = hull.corners.mean(axis=0)
            within = np.concatenate([[middle], (hull.corners + middle) / 2, rooms[hull.holds(rooms)]])
            slack = max(slack, surface.room(within, holds or surface.holds))
        return Piece(members, hull, slack)

    whole = piece_of(np.arange(len(faces)))
    pieces = [whole]
    for _ in range(_MAX_PIECES - 1):
        loosest = max(pieces, key=lambda piece: piece.slack * (len(piece.members) > 8))
        if loosest.slack <= TIGHT_WITHIN or len(loosest.members) <= 8:
            break
        side = _best_side(vertices, faces, centres, loosest.members)
        loosest.halves = [piece_of(loosest.members[side]), piece_of(loosest.members[~side])]
        pieces = [piece for piece in pieces if piece is not loosest] + loosest.halves
    return whole


def _best_side(vertices: FloatArray, faces: IntArray, centres: FloatArray, members: IntArray) -> BoolArray:
    """Of some cuts, the one that leaves the smallest and roundest hulls."""
    step = 1 + len(members) // _TRIANGLES_TO_CHOOSE_BY
    own, some = centres[members], faces[members[::step]]
    sides = [np.arange(len(members)) < len(members) // 2]
    for heights in np.concatenate([principal_axes(hull_vertices(own[::step])), np.eye(3)]) @ own.T:
        sides.append(heights < (heights.min() + heights.max()) / 2)
    best, least, tried = sides[0], np.inf, set[bytes]()
    for side in sides:
        sampled = side[::step]
        # The principal axes are often those of the frame, and give the same cuts.
        if sampled.all() or not sampled.any() or (key := (sampled ^ sampled[0]).tobytes()) in tried:
            continue
        tried.add(key)
        halves = sorted((vertices[used_vertices(some[half])] for half in (sampled, ~sampled)), key=len, reverse=True)
        bulk = sum(0.02 * math.dist(half.min(axis=0), half.max(axis=0)) ** 3 for half in halves)
        for half in halves:
            if bulk < least:
                with suppress(QhullError):  # a flat half has no volume
                    bulk += ConvexHull(half).volume
        if bulk < least:
            best, least = side, bulk
    return best


class _Surface:
    def __init__(self, vertices: FloatArray, faces: IntArray) -> None:
        points, self._normals = surface_samples(vertices[faces], _SURFACE_SAMPLES)
        self._nearest = cKDTree(points, balanced_tree=False, compact_nodes=False)
        if len(faces) > _MAX_EXACT_FACES:
            # Merging neighbouring vertices leaves a closed surface closed. A tree needs one face, even a flat one.
            faces = first_equal(np.floor(vertices / _MERGED_WITHIN))[faces]
            faces = np.concatenate([faces[:1], faces[1:][(faces != faces[:, [1, 2, 0]]).all(axis=1)[1:]]])
        self._field = WindingField(vertices.astype(np.float32)[faces])

    def holds(self, points: FloatArray) -> BoolArray:
        return np.abs(self._field.at(points)) >= 0.5

    def standoff(self, points: FloatArray, negligible: float) -> float:
        """An estimate of how far the points are outside. A few may be further, as over a screw's hole.

        Where it is less than `negligible`, a bound is given that is less too.
        """
        nearest = self._nearest.query(points, eps=0.3)[1]
        heights = np.abs(((points - self._nearest.data[nearest]) * self._normals[nearest]).sum(axis=1))
        # Winding numbers are slow, so they are taken from the highest point down, until the quantile is settled.
        outside = np.zeros(len(points), np.bool_)
        for some in np.array_split(np.argsort(-heights), 1 + len(points) // 12):
            if heights[some[0]] < negligible and outside.sum() < (len(points) - 1) // 10:
                return float(heights[some[0]])
            outside[some] = ~self.holds(points[some])
            if outside.sum() > len(points) / 10 + 2:
                break
        return float(np.quantile(heights * outside, 0.9))

    def room(self, points: FloatArray, holds: Callable[[FloatArray], BoolArray]) -> float:
        """How far from the surface any of the points is, in free space; zero unless there is room to move."""
        distances = self._nearest.query(points, eps=0.3)[0]
        roomy = distances > _MIN_ROOM
        return float(distances[roomy][~holds(points[roomy])].max(initial=0.0))
