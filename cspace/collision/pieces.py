"""Dividing a mesh's triangles into pieces that a wrap fits snugly."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import ConvexHull, QhullError, cKDTree

from cspace.collision.box_tree import build_box_tree
from cspace.collision.containment import winding_numbers
from cspace.collision.hulls import hull_vertices
from cspace.collision.tables import Forest
from cspace.collision.trees import principal_axes
from cspace.collision.wraps import Wrap
from robots.values import Array

# Wraps are divided until they stand off from the solid by about the first of these, and are snug up to the second. That
# affects speed, and never whether something is free.
SNUG_WITHIN, LOOSEST_SNUG = 0.003, 0.007
_MOST_PIECES, _MOST_CHILDREN = 24, 4
# Triangles are halved until no edge is longer than this share of the mesh, so that pieces can be compact.
_LONGEST_EDGE = 0.15
_MOST_HALVED = 20_000
_SURFACE_SAMPLES = 20_000
_TRIANGLES_TO_CHOOSE_BY = 250
_ON_A_FACE = np.array([(1, 1, 1), (1.5, 1.5, 0), (0, 1.5, 1.5), (1.5, 0, 1.5)]) / 3


def halved(triangles: Array, anchored: Array) -> tuple[Array, Array]:
    """The same surface, with its long triangles cut up."""
    longest = _LONGEST_EDGE * np.linalg.norm(np.ptp(triangles.reshape(-1, 3), axis=0))
    while True:
        edges = np.linalg.norm(triangles - np.roll(triangles, -1, axis=1), axis=2)
        long = edges.max(axis=1) > longest
        if not long.any() or len(triangles) > _MOST_HALVED:
            return triangles, anchored
        order = (edges[long].argmax(axis=1)[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(triangles[long], order[..., None], axis=1).swapaxes(0, 1)
        triangles = np.concatenate(
            [triangles[~long], np.stack([a, (a + b) / 2, c], 1), np.stack([(a + b) / 2, b, c], 1)]
        )
        anchored = np.concatenate([anchored[~long], anchored[long], np.zeros(len(a), np.bool_)])


@dataclass(eq=False)
class Piece:
    """Some triangles, by index, and how far their wrap stands off."""

    members: Array
    wrap: Wrap
    slack: float
    halves: list[Piece] = field(default_factory=list)

    @property
    def snug(self) -> bool:
        return self.slack <= (SNUG_WITHIN if self.halves else LOOSEST_SNUG)

    @property
    def children(self) -> list[Piece]:
        children = list(self.halves)
        while len(children) < _MOST_CHILDREN and (split := [child for child in children if child.halves]):
            largest = max(split, key=lambda child: child.slack)
            children = [child for child in children if child is not largest] + largest.halves
        return children


def divide(triangles: Array) -> Piece:
    """The loosest piece is halved, until all are snug or there are too many."""
    surface, centres = _Surface(triangles), triangles.mean(axis=1)

    def piece_of(members: Array) -> Piece:
        wrap = Wrap(triangles[members].reshape(-1, 3))
        return Piece(members, wrap, wrap.pad + surface.standoff((_ON_A_FACE @ wrap.faces).reshape(-1, 3)))

    whole = piece_of(np.arange(len(triangles)))
    pieces = [whole]
    for _ in range(_MOST_PIECES - 1):
        loosest = max(pieces, key=lambda piece: piece.slack * (len(piece.members) > 8))
        if loosest.slack <= SNUG_WITHIN or len(loosest.members) <= 8:
            break
        side = _best_side(triangles, centres, loosest.members)
        loosest.halves = [piece_of(loosest.members[side]), piece_of(loosest.members[~side])]
        pieces = [piece for piece in pieces if piece is not loosest] + loosest.halves
    return whole


def _best_side(triangles: Array, centres: Array, members: Array) -> Array:
    """Of some cuts, the one that leaves the smallest and roundest hulls."""
    step = 1 + len(members) // _TRIANGLES_TO_CHOOSE_BY
    own, some = centres[members], triangles[members[::step]]
    sides = [np.arange(len(members)) < len(members) // 2]
    for heights in (own @ np.concatenate([principal_axes(hull_vertices(own[::step])), np.eye(3)]).T).T:
        sides.append(heights < (heights.min() + heights.max()) / 2)
    sides = [side for side in sides if side[::step].any() and not side[::step].all()]

    def bulk(points: Array) -> float:
        try:
            volume = ConvexHull(points).volume
        except QhullError:
            volume = 0.0
        return volume + 0.02 * np.linalg.norm(np.ptp(points, axis=0)) ** 3

    return min(sides, key=lambda side: sum(bulk(some[half].reshape(-1, 3)) for half in (side[::step], ~side[::step])))


class _Surface:
    def __init__(self, triangles: Array) -> None:
        nodes, vertices = build_box_tree(triangles, 0.0, np.zeros(len(triangles), np.bool_), 0)
        self._forest = Forest(nodes=nodes, vertices=vertices)
        points, self._normals = surface_samples(triangles, _SURFACE_SAMPLES)
        self._nearest = cKDTree(points, balanced_tree=False, compact_nodes=False)

    def standoff(self, points: Array) -> float:
        """An estimate of how far the points are outside. A few may be further, as over a screw's hole."""
        nearest = self._nearest.query(points, eps=0.3)[1]
        heights = np.abs(((points - self._nearest.data[nearest]) * self._normals[nearest]).sum(axis=1))
        # Winding numbers are slow, so they are taken from the highest point down, until the quantile is settled.
        outside, windings = np.zeros(len(points), np.bool_), np.empty(len(points))
        for some in np.array_split(np.argsort(-heights), 1 + len(points) // 12):
            winding_numbers(self._forest.address, points[some], np.empty(256, np.int32), windings)
            outside[some] = windings[: len(some)] < 0.5
            if outside.sum() > len(points) / 10 + 2:
                break
        return float(np.quantile(heights * outside, 0.9))


def surface_samples(triangles: Array, count: int) -> tuple[Array, Array]:
    """Points spread evenly by area, and their unit normals."""
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    areas = np.linalg.norm(normals, axis=1) + 1e-300
    picks = np.searchsorted(areas.cumsum(), (np.arange(count) + 0.5) / count * areas.sum())
    weights = np.random.default_rng(0).dirichlet(np.ones(3), count)
    return np.einsum("nk,nkj->nj", weights, triangles[picks]), normals[picks] / areas[picks, None]
