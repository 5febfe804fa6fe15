"""Polygons, strips and fans as triangles.

Polygons come as one run of corners, with `counts` to say how many belong to each. Results are positions in that run.
"""

from collections.abc import Sequence

import numpy as np

from robots.formats.meshes.parts import check_size
from robots.values import FloatArray, IntArray

# A fan always covers its polygon. It is kept unless it adds more than this fraction of area, as rounding alone may.
_MAX_EXCESS_AREA = 1e-3
# A polygon that is warped by more than this fraction of its size has no one surface, so its fan is as good as any.
_MAX_WARP = 1e-2


def fans(counts: IntArray) -> IntArray:
    """Triangles round each polygon's first corner. One of fewer than three corners has none."""
    sizes = np.maximum(counts - 2, 0)
    check_size(int(sizes.sum()))
    first = np.repeat(np.cumsum(counts) - counts, sizes)
    second = first + 1 + np.arange(len(first)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.column_stack([first, second, second + 1])


def strips(counts: IntArray) -> IntArray:
    """Triangles along each strip, all wound the same way."""
    first, second, third = fans(counts).T
    triangles = np.column_stack([second - 1, second, third])
    return np.where((second - first)[:, None] % 2, triangles, triangles[:, ::-1])


def split_concave(points: FloatArray, counts: IntArray) -> tuple[IntArray, IntArray]:
    """The corners and counts after each polygon whose fan would spill over its edge is cut into triangles."""
    starts = np.cumsum(counts) - counts
    keep = np.ones(len(counts), np.bool_)
    pieces = []
    for index in _spilling(points, counts):
        triangles = tiled([points[starts[index] : starts[index] + counts[index]]])
        if triangles is not None:
            keep[index] = False
            pieces.append(starts[index] + triangles.ravel())
    corners = np.concatenate([np.flatnonzero(np.repeat(keep, counts)), *pieces])
    return corners, np.concatenate([counts[keep], np.full(sum(map(len, pieces)) // 3, 3)])


def _spilling(points: FloatArray, counts: IntArray) -> IntArray:
    """The polygons whose fans fold back on themselves."""
    owners = np.repeat(np.arange(len(counts)), np.maximum(counts - 2, 0))
    larger = counts[owners] > 3
    a, b, c = (points[column].astype(np.float64) for column in fans(counts)[larger].T)
    areas, owners = np.cross(b - a, c - a), owners[larger]
    normals = np.column_stack([np.bincount(owners, axis, len(counts)) for axis in areas.T])
    folded = np.bincount(owners, np.maximum(-(areas * normals[owners]).sum(axis=1), 0), len(counts))
    return np.flatnonzero(folded > _MAX_EXCESS_AREA * (normals**2).sum(axis=1))


def tiled(rings: Sequence[FloatArray]) -> IntArray | None:
    """Triangles that tile the first ring less the others. None if the polygon is warped or crosses itself."""
    import shapely

    points = np.concatenate(rings).astype(np.float64)
    if min(map(len, rings)) < 3 or not np.isfinite(points).all():
        return None
    points -= points[0]
    outline = points[: len(rings[0])]
    normal = np.cross(outline[:-1], outline[1:]).sum(axis=0)
    if not np.ptp(points @ normal) < _MAX_WARP * np.linalg.norm(normal) * np.ptp(points, axis=0).max():
        return None
    flat = np.delete(points, np.argmax(np.abs(normal)), axis=1)
    shell, *holes = np.split(flat, np.cumsum([len(ring) for ring in rings])[:-1])
    try:
        # Formats that have no holes draw one as a slit to the outline, which must be mended first.
        region = shapely.make_valid(shapely.Polygon(shell, holes), method="structure", keep_collapsed=False)
        tiles = shapely.get_coordinates(shapely.constrained_delaunay_triangles(region)).reshape(-1, 4, 2)[:, :3]
    except shapely.errors.GEOSException:
        return None
    positions = {tuple(point): index for index, point in enumerate(flat.tolist())}
    triangles = np.array([positions.get(tuple(point), -1) for point in tiles.reshape(-1, 2).tolist()]).reshape(-1, 3)
    if not len(triangles) or triangles.min() < 0:
        return None
    a, b, c = points[triangles.T]
    return np.where((np.cross(b - a, c - a) @ normal < 0)[:, None], triangles[:, ::-1], triangles)
