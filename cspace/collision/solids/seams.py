"""Finding where a surface goes on although its faces share no edge: rounded vertices, T-junctions and narrow gaps.

This only decides which faces belong together. No vertex is moved.
"""

import numpy as np
from scipy.spatial import cKDTree

from cspace.collision.solids.topology import distinct_rows
from cspace.graphs import components
from robots.values import FloatArray, IntArray

_NEIGHBOURS = 8
_MAX_QUERIES_PER_EDGE = 16
_RIM_SAMPLES = 64
_MAX_RIM_SAMPLES = 400_000
# A piece is a part of a larger surface if this fraction of its rim runs beside the rims of others.
_MIN_SEAM_FRACTION = 0.7


def rounding_of(points: FloatArray) -> float:
    """How far apart [m] a file may put two copies of a point: a few steps of float32, or of six decimals."""
    return 5e-6 + 5e-7 * float(np.abs(points).max())


def welded_within(vertices: FloatArray, candidates: IntArray, tolerance: float) -> IntArray:
    """For each vertex, the one that stands for it. Only the candidates are merged."""
    # Thinning on a grid bounds the number of pairs, however dense the points are.
    first, cell = distinct_rows(np.floor(vertices[candidates] / (tolerance / 2)))
    pairs = cKDTree(vertices[candidates[first]]).query_pairs(tolerance, output_type="ndarray")
    cluster = components(len(first), *pairs.T)
    welded = np.arange(len(vertices))
    welded[candidates] = candidates[first[np.unique(cluster, return_index=True)[1]]][cluster[cell]]
    return welded


def split_at_junctions(
    vertices: FloatArray, tolerance: float, start: IntArray, end: IntArray
) -> tuple[IntArray, IntArray, IntArray]:
    """The edges, cut wherever an end of one lies on another. Each segment is its edge, its start and its end."""
    corners = np.unique([start, end])
    nearest = cKDTree(vertices[corners])
    first, line = distinct_rows(np.sort([start, end], axis=0).T)
    low, high = np.minimum(start, end)[first], np.maximum(start, end)[first]
    origin, span = vertices[low], vertices[high] - vertices[low]
    length = np.linalg.norm(span, axis=1)
    found = [np.empty((0, 2), np.int64)]
    # Each edge is covered by balls, which are halved while they hold more vertices than one query returns.
    searched, middle, half = np.arange(len(low)), np.full(len(low), 0.5), 0.5
    budget = _MAX_QUERIES_PER_EDGE * len(low) + 100_000
    while 0 < len(searched) <= budget:
        budget -= len(searched)
        distance, index = nearest.query(origin[searched] + middle[:, None] * span[searched], _NEIGHBOURS)
        within = distance < (half * length[searched] + tolerance)[:, None]
        on, vertex = searched[np.nonzero(within)[0]], corners[index[within]]
        offset = vertices[vertex] - origin[on]
        along = (offset * span[on]).sum(axis=1) / length[on]
        aside = np.linalg.norm(np.cross(offset, span[on]), axis=1) / length[on]
        between = (aside < tolerance) & (along > tolerance / 2) & (along < length[on] - tolerance / 2)
        found.append(np.column_stack([on, vertex])[between])
        full, half = within[:, -1] & (half * length[searched] > tolerance), half / 2
        searched, middle = np.tile(searched[full], 2), np.append(middle[full] - half, middle[full] + half)

    on, vertex = np.unique(np.concatenate(found), axis=0).T
    # Each edge takes the cuts of its line, between its own two ends.
    cuts = np.bincount(on, minlength=len(low))
    edges = np.arange(len(start))
    edge = np.repeat(edges, cuts[line])
    cut = vertex[np.arange(len(edge)) + (np.cumsum(cuts)[line] - np.cumsum(cuts[line]))[edge]]
    edge, stop = np.concatenate([edges, edge, edges]), np.concatenate([start, cut, end])
    along = ((vertices[stop] - vertices[start[edge]]) * (vertices[end] - vertices[start])[edge]).sum(axis=1)
    order = np.lexsort([along, edge])
    edge, stop = edge[order], stop[order]
    same = edge[1:] == edge[:-1]
    return edge[1:][same], stop[:-1][same], stop[1:][same]


def rim_samples(piece: IntArray, starts: FloatArray, ends: FloatArray) -> tuple[FloatArray, IntArray, FloatArray]:
    """Points spread evenly along the rim of each piece, from its edges; the piece of each; and their spacing."""
    order = np.argsort(piece, kind="stable")
    piece, starts, spans = piece[order], starts[order], (ends - starts)[order]
    lengths = np.linalg.norm(spans, axis=1)
    present, perimeter = np.unique(piece), np.bincount(piece, lengths)
    count = int(np.clip(_MAX_RIM_SAMPLES // len(present), 3, _RIM_SAMPLES))
    # Each piece's rim is laid out over one unit.
    widths = lengths / perimeter[piece]
    places = (np.arange(count * len(present)) + 0.5) / count
    edge = np.searchsorted(widths.cumsum(), places)
    fraction = 1 - (widths.cumsum()[edge] - places) / widths[edge]
    return starts[edge] + fraction[:, None] * spans[edge], piece[edge], perimeter[piece[edge]] / count


def joined_by_seams(count: int, points: FloatArray, piece: IntArray, spacing: FloatArray) -> IntArray:
    """For each piece, a label that it shares with those whose rims run beside its own. It takes `rim_samples`."""
    # Many points at one place would make the search quadratic.
    points = points + 0.01 * spacing[:, None] * np.random.default_rng(0).uniform(-1, 1, points.shape)
    distance, index = cKDTree(points).query(points, 2 * _NEIGHBOURS, eps=0.5)
    index = np.minimum(index, len(points) - 1)
    beside = (piece[index] != piece[:, None]) & (distance < np.maximum(spacing[index], spacing[:, None]))
    samples = np.bincount(piece, minlength=count)
    seamed = np.bincount(piece, beside.any(axis=1), count) > _MIN_SEAM_FRACTION * samples
    left, right = piece[np.nonzero(beside)[0]], piece[index[beside]]
    both = seamed[left] & seamed[right]
    return components(count, left[both], right[both])
