"""A shape's tree of nodes, and the trees of single convex leaves."""

import itertools
import math
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cspace.collision.model.tables import ANCHORED, BALL, BOX, CYLINDER, HULL, NODE
from robots._jit.compiler import kernel
from robots._jit.vectors import dot, minus, plus, row_of, scaled
from robots.geometry.pose import IDENTITY, Pose
from robots.geometry.shapes import Box, Capsule, Cylinder, Shape, Sphere, dispatch, dispatch_each
from robots.values import FloatArray, RecordArray

_SIZES = struct.Struct("5d")
NO_LEAF = _SIZES.pack(*[-1.0] * 5)
NO_VERTICES = np.empty((0, 3), np.float32)

_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_UNMOVED, _ORIGIN = np.eye(4)[None].copy(), np.zeros(3)
_SIDES = 32
_ANGLES = np.arange(_SIDES) * 2 * np.pi / _SIDES
_RIMS = np.array(
    [(np.cos(a) / np.cos(np.pi / _SIDES), np.sin(a) / np.cos(np.pi / _SIDES), z) for a in _ANGLES for z in (-1, 1)]
)


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes, root first, measured from `origin` in the shape's frame.

    `outline` is a few points whose hull, grown by `pad`, encloses the tree.
    """

    nodes: RecordArray
    vertices: FloatArray
    outline: FloatArray
    pad: float
    origin: FloatArray
    # In a compound, `origin` is in the frame of one of its shapes, which stands here.
    at: Pose = IDENTITY


class _LeafSizes:
    def box(self, box: Box) -> bytes:
        x, y, z = box.size.tolist()
        return _SIZES.pack(BOX, x / 2, y / 2, z / 2, 0.0)

    def sphere(self, sphere: Sphere) -> bytes:
        return _SIZES.pack(BALL, 0.0, 0.0, 0.0, sphere.radius)

    def cylinder(self, cylinder: Cylinder) -> bytes:
        return _SIZES.pack(CYLINDER, cylinder.radius, cylinder.radius, cylinder.length / 2, 0.0)

    def capsule(self, capsule: Capsule) -> bytes:
        return _SIZES.pack(BOX, 0.0, 0.0, capsule.length / 2, capsule.radius)

    def mesh(self, _: object) -> bytes:
        return NO_LEAF

    prism = point_cloud = compound = mesh


_LEAF_SIZES = _LeafSizes()


def leaf_sizes(shape: Shape) -> bytes:
    """The kind, three half sizes and pad of a shape that is one leaf; otherwise NO_LEAF. A capsule is a padded box.

    They are float64, as bytes, which are quicker to join than NumPy reads tuples.
    """
    return dispatch(shape, _LEAF_SIZES)


def leaf_sizes_of(shapes: Iterable[Shape]) -> list[bytes]:
    return dispatch_each(shapes, _LEAF_SIZES)


@kernel
def write_leaves(sizes: FloatArray, matrices: FloatArray, origin: FloatArray, nodes: RecordArray) -> None:
    """Node i becomes the leaf with the ith five of `sizes`, placed by matrix i and measured from `origin`."""
    for index in range(len(nodes)):
        node, kind, pad = nodes[index], sizes[5 * index], sizes[5 * index + 4]
        if kind < 0:
            continue
        x, y, z = sizes[5 * index + 1], sizes[5 * index + 2], sizes[5 * index + 3]
        node.kind, node.flags, node.pad, node.inner = kind, ANCHORED, pad, min(x, y, z) + pad
        node.radius = math.sqrt(x * x * (kind != CYLINDER) + y * y + z * z) + pad
        for axis in range(3):
            node.half[axis] = sizes[5 * index + 1 + axis]
            node.centre[axis] = node.anchor[axis] = matrices[index, axis, 3] - origin[axis]
            for row in range(3):
                node.axes[axis, row] = matrices[index, row, axis]


def single_leaf(packed: bytes) -> Tree:
    nodes, sizes = np.zeros(1, NODE), np.frombuffer(bytearray(packed))
    write_leaves(sizes, _UNMOVED, _ORIGIN, nodes)
    outline = _RIMS if sizes[0] == CYLINDER else _CORNERS[:1] if sizes[0] == BALL else _CORNERS
    return Tree(nodes, NO_VERTICES, outline * sizes[1:4], float(sizes[4]), _ORIGIN)


def concatenated(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Of one type. They are joined as bytes, since NumPy copies records field by field; and one alone is not copied."""
    if len(arrays) == 1:
        return arrays[0]
    return np.concatenate([np.ascontiguousarray(array).view(np.uint8) for array in arrays]).view(arrays[0].dtype)


def middle_of(points: FloatArray) -> FloatArray:
    return np.array([(column.min() + column.max()) / 2 for column in points.reshape(-1, 3).T])


def principal_axes(points: FloatArray) -> FloatArray:
    """Rows, from the direction in which the points spread least to that in which they spread most."""
    centred = points - points.mean(axis=0)
    return np.linalg.eigh(centred.T @ centred)[1].T


def hull_vertices(points: FloatArray) -> FloatArray:
    """The points that span the others. Flat and tiny sets come back whole."""
    # scipy is slow to import, and a run with a warm cache may never need it.
    from scipy.spatial import ConvexHull, QhullError

    try:
        return points[ConvexHull(points).vertices]
    except QhullError:
        return points


def convex_hull(points: FloatArray, planes: FloatArray, origin: FloatArray) -> Tree:
    """One leaf, from a hull's vertices and its planes as scipy gives them."""
    axes = principal_axes(points)
    centre, radius = enclosing_ball(points, np.zeros(len(points)))
    half = np.abs((points - centre) @ axes.T).max(axis=0)
    candidates = np.array([centre, points.mean(axis=0), (centre + points.mean(axis=0)) / 2])
    depths = -(candidates @ planes[:, :3].T + planes[:, 3]).max(axis=1)
    anchor, inner = candidates[depths.argmax()], max(depths.max(), 0.0)
    nodes = np.zeros(1, NODE)
    nodes[0] = (centre, radius, HULL, 0, 0, 0, len(points), 0, axes, half, anchor, inner, 0, ANCHORED)
    return Tree(nodes, points.astype(np.float32), points, 0.0, origin)


def box_corners(node: RecordArray, grown: float = 0.0) -> FloatArray:
    return node["centre"] + (_CORNERS * (node["half"] + grown)) @ node["axes"]


def enclosing_ball(points: FloatArray, pads: FloatArray) -> tuple[FloatArray, float]:
    """A ball around balls, close to the smallest (Badoiu and Clarkson, 2003)."""
    x, y, z, radius = _enclosing_ball(np.array(points, np.float64, order="C"), np.array(pads, np.float64))
    return np.array([x, y, z]), radius


@kernel
def _enclosing_ball(points: FloatArray, pads: FloatArray) -> tuple[float, float, float, float]:
    centre = best = row_of(points, 0)
    least = math.inf
    for step in range(150):
        radius, furthest = -1.0, 0
        for index in range(len(points)):
            offset = minus(row_of(points, index), centre)
            if math.sqrt(dot(offset, offset)) + pads[index] > radius:
                radius, furthest = math.sqrt(dot(offset, offset)) + pads[index], index
        if radius < least:
            best, least = centre, radius
        if radius <= pads[furthest]:
            break
        centre = plus(
            centre, scaled(minus(row_of(points, furthest), centre), radius / (radius - pads[furthest]) / (step + 2))
        )
    return best[0], best[1], best[2], least
