"""A concave surface as convex pieces, by cutting wherever that takes the most volume out of their hulls."""

import itertools
from typing import NamedTuple

import numpy as np

from robots.values import FloatArray

_MAX_PIECES, _SAMPLES = 24, 500
# A cut must take away this share of the first hull's volume.
_LEAST_GAIN = 0.003
# Cuts are tried across each axis, at these shares of a piece's length.
_SHARES = np.linspace(0, 1, 7)[1:-1]


class _Cut(NamedTuple):
    gain: float
    whole: FloatArray
    halves: tuple[FloatArray, ...]


def convex_pieces(triangles: FloatArray) -> list[FloatArray]:
    """The points of each piece. Together their hulls enclose the triangles, which are shaped (n, 3, 3)."""
    volume, enclosed = _volume(triangles), abs(np.linalg.det(triangles - triangles[0, 0]).sum()) / 6
    least = _LEAST_GAIN * volume
    cuts = [_best_cut(triangles) if volume - enclosed > least else _Cut(0.0, triangles, ())]
    while len(cuts) < _MAX_PIECES and cuts[-1].gain > least:
        cuts += map(_best_cut, cuts.pop().halves)
        cuts.sort(key=lambda cut: cut.gain)
    return [np.unique(cut.whole.reshape(-1, 3), axis=0) for cut in cuts]


def _best_cut(triangles: FloatArray) -> _Cut:
    """It is chosen on samples of the surface, as a maker's mesh has too many points to try each."""
    from trimesh.intersections import slice_faces_plane

    if not (volume := _volume(triangles)):
        return _Cut(0.0, triangles, ())
    samples, points = _samples(triangles), triangles.reshape(-1, 3)

    def left(plane: tuple[FloatArray, FloatArray]) -> float:
        is_above = (samples - plane[1]) @ plane[0] > 0
        return _volume(samples[is_above]) + _volume(samples[~is_above])

    origins = samples.min(axis=0) + np.outer(_SHARES, np.ptp(samples, axis=0))
    normal, origin = min(itertools.product(np.eye(3), origins), key=left)
    faces = np.arange(len(points)).reshape(-1, 3)
    sides = (slice_faces_plane(points, faces, side * normal, origin) for side in (1, -1))
    halves = tuple(corners[kept] for corners, kept, _ in sides)
    return _Cut(volume - sum(map(_volume, halves)), triangles, halves)


def _samples(triangles: FloatArray) -> FloatArray:
    random, sides = np.random.default_rng(0), triangles[:, 1:] - triangles[:, :1]
    areas = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1)
    chosen = random.choice(triangles, _SAMPLES, p=areas / areas.sum())
    return (random.dirichlet(np.ones(3), _SAMPLES)[:, None] @ chosen)[:, 0]


def _volume(points: FloatArray) -> float:
    """Of their hull."""
    from scipy.spatial import ConvexHull, QhullError

    try:
        return float(ConvexHull(points.reshape(-1, 3)).volume) if points.size else 0.0
    except QhullError:  # they are flat
        return 0.0
