"""A cloud's shadow as a tree of boxes over convex hulls. They are solid, so a link that is wholly inside is a hit."""

import math
from typing import NamedTuple

import numpy as np

from cspace.collision.bvh.trees import box_corners
from cspace.collision.model.tables import ANCHORED, BRANCH, HULL, NODE
from robots._jit.compiler import inline, kernel
from robots._jit.vectors import Vector, cross, dot, greatest, least, minus, plus, row_of, scaled
from robots.geometry.shadows import BOTTOM, CHILDREN, END, FIRST_CHILD, LEFT, RIGHT, TOP, frusta_of
from robots.geometry.shapes import PointCloud, shadow_image_of, viewpoint_of
from robots.values import FloatArray, IntArray, RecordArray

# In metres: the widest slit between a rough surface's balls and its shadow. Nothing fits there at the default margin.
_SLIT = 0.01
# Each box is grown by this fraction of its extent for float32 rounding.
_ROUNDING = 4e-7


class ShadowTree(NamedTuple):
    """Nodes, root first, and their corners. Both are numbered from zero."""

    nodes: RecordArray
    vertices: FloatArray


NO_SHADOW = ShadowTree(np.empty(0, NODE), np.empty((0, 3), np.float32))


def shadow_tree(cloud: PointCloud, matrix: FloatArray, reach: float) -> ShadowTree:
    """For a cloud that `matrix` places. The shadow ends where the rest is never nearest to anything within `reach`."""
    viewpoint = viewpoint_of(cloud)
    if viewpoint is None:
        return NO_SHADOW
    image, lens = shadow_image_of(cloud), matrix[:3, 3].copy()
    tiles, depths = frusta_of(image, viewpoint.pockets, float(np.linalg.norm(lens)) + reach, cloud.radius + _SLIT)
    leaves = np.count_nonzero(tiles[:, CHILDREN] == 0)
    tree = ShadowTree(np.zeros(len(tiles), NODE), np.empty((8 * leaves, 3), np.float32))
    rays = np.ascontiguousarray((matrix[:3, :3] @ np.linalg.inv(image.matrix)).T)
    _fit_frusta(tiles, depths, rays, lens, cloud.radius, 0.5 / image.pixel_focal, *tree)
    return tree


def graft(shadow: ShadowTree, nodes: RecordArray, vertices: FloatArray) -> None:
    """Put it at the ends of a cloud's tables. The points' root moves to the spare node before it, under a new root."""
    at, vertices_at = len(nodes) - len(shadow.nodes), len(vertices) - len(shadow.vertices)
    nodes[at:].view(np.uint8)[:], vertices[vertices_at:] = shadow.nodes.view(np.uint8), shadow.vertices
    nodes["first"][at:] += at
    nodes["first_corner"][at:] += vertices_at
    nodes[at - 1] = nodes[0]
    root, corners = nodes[0], np.concatenate([box_corners(nodes[at - 1]), box_corners(nodes[at])])
    low, high = corners.min(axis=0), corners.max(axis=0)
    half = (high - low) / 2 + _ROUNDING * np.abs([low, high]).sum()
    root["centre"], root["axes"], root["half"] = (low + high) / 2, np.eye(3), half
    root["radius"] = np.linalg.norm(half) + root["pad"]
    root["first"], root["count"], root["flags"] = at - 1, 2, ANCHORED


@inline
def _ray(rays: FloatArray, column: float, row: float) -> Vector:
    """For one unit of depth."""
    return plus(plus(scaled(row_of(rays, 0), column), scaled(row_of(rays, 1), row)), row_of(rays, 2))


@inline
def _unit(vector: Vector) -> Vector:
    return scaled(vector, 1 / math.sqrt(dot(vector, vector)))


@inline
def _enclose_children(tiles: IntArray, depths: FloatArray, index: int) -> None:
    """A branch becomes the least frustum round its children."""
    tile, first = tiles[index], tiles[index, FIRST_CHILD]
    left, top, right, bottom, start, end = tile[RIGHT], tile[BOTTOM], tile[LEFT], tile[TOP], math.inf, 0.0
    for child in range(first, first + tile[CHILDREN]):
        left, right = min(left, tiles[child, LEFT]), max(right, tiles[child, RIGHT])
        top, bottom = min(top, tiles[child, TOP]), max(bottom, tiles[child, BOTTOM])
        start = min(start, depths[child, 0], depths[child, 1], depths[child, 2], depths[child, 3])
        end = max(end, depths[child, END])
    tile[LEFT], tile[TOP], tile[RIGHT], tile[BOTTOM] = left, top, right, bottom
    depths[index, :END], depths[index, END] = start, end


@kernel
def _fit_frusta(
    tiles: IntArray,
    depths: FloatArray,
    rays: FloatArray,
    lens: FloatArray,
    radius: float,
    half_pixel: float,
    nodes: RecordArray,
    vertices: FloatArray,
) -> None:
    """Children come after their parent, so this goes backwards. A ray keeps `radius` round it, as its point does."""
    origin, corners = (lens[0], lens[1], lens[2]), 0
    for index in range(len(nodes) - 1, -1, -1):
        node, tile = nodes[index], tiles[index]
        if tile[CHILDREN]:
            _enclose_children(tiles, depths, index)
        z = _unit(_ray(rays, (tile[LEFT] + tile[RIGHT]) / 2, (tile[TOP] + tile[BOTTOM]) / 2))
        x = _unit(cross(row_of(rays, 1), z))
        y, top = cross(z, x), (0.0, 0.0, 0.0)
        low, high, start = (math.inf, math.inf, math.inf), (-math.inf, -math.inf, -math.inf), math.inf
        for corner in range(4):
            ray = _ray(rays, float(tile[RIGHT if corner & 1 else LEFT]), float(tile[BOTTOM if corner & 2 else TOP]))
            along, near, far = (dot(ray, x), dot(ray, y), dot(ray, z)), depths[index, corner], depths[index, END]
            low = least(least(scaled(along, near), scaled(along, far)), low)
            high = greatest(greatest(scaled(along, near), scaled(along, far)), high)
            top, start = plus(top, scaled(ray, near / 4)), min(start, near)
            for axis in range(0 if tile[CHILDREN] else 3):
                vertices[corners + corner, axis] = origin[axis] + ray[axis] * near
                vertices[corners + 4 + corner, axis] = origin[axis] + ray[axis] * far
        middle, half = scaled(plus(low, high), 0.5), scaled(minus(high, low), 0.5)
        slack = _ROUNDING * (abs(lens[0]) + abs(lens[1]) + abs(lens[2]) + 2 * high[2] + half[0] + half[1])
        for axis in range(3):
            node.centre[axis] = origin[axis] + x[axis] * middle[0] + y[axis] * middle[1] + z[axis] * middle[2]
            node.axes[0, axis], node.axes[1, axis], node.axes[2, axis] = x[axis], y[axis], z[axis]
            node.half[axis] = half[axis] + slack
            node.anchor[axis] = nodes[tile[FIRST_CHILD]].anchor[axis] if tile[CHILDREN] else origin[axis] + top[axis]
        # An obstacle's radius below its root only chooses which tree to open first. Opening this one makes its boxes
        # narrower and no shorter, so their length is left out.
        node.radius = math.sqrt(half[0] * half[0] + half[1] * half[1]) + radius
        if tile[CHILDREN]:
            node.kind, node.first, node.count, node.pad = BRANCH, tile[FIRST_CHILD], tile[CHILDREN], radius
        else:
            node.kind, node.first_corner, node.corner_count = HULL, corners, 8
            node.pad = node.inner = max(radius - half_pixel * start, 0.0)
            corners += 8
