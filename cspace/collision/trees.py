"""A shape's tree of nodes, and the trees of single convex leaves."""

import itertools
from dataclasses import dataclass

import numpy as np

from cspace.collision.tables import ANCHORED, BALL, BOX, CYLINDER, HULL, NODE
from robots.values import Array

NO_VERTICES = np.empty((0, 3), np.float32)

_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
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

    nodes: Array
    vertices: Array
    outline: Array
    pad: float
    origin: Array


def _leaf(kind: int, half: Array, pad: float) -> Array:
    nodes = np.zeros(1, NODE)
    radius = np.linalg.norm(half[1:] if kind == CYLINDER else half) + pad
    nodes[0] = (0, radius, kind, 0, 0, pad, np.eye(3), half, 0, half.min() + pad, 0, ANCHORED)
    return nodes


def rounded_box(half: Array, pad: float) -> Tree:
    """A box grown by `pad`. With no width it is a capsule, and with no size a ball."""
    if not half.any():
        return Tree(_leaf(BALL, half, pad), NO_VERTICES, np.zeros((1, 3)), pad, np.zeros(3))
    return Tree(_leaf(BOX, half, pad), NO_VERTICES, _CORNERS * half, pad, np.zeros(3))


def cylinder(radius: float, length: float) -> Tree:
    half = np.array([radius, radius, length / 2])
    return Tree(_leaf(CYLINDER, half, 0.0), NO_VERTICES, _RIMS * half, 0.0, np.zeros(3))


def principal_axes(points: Array) -> Array:
    """Rows, from the direction in which the points spread least to that in which they spread most."""
    centred = points - points.mean(axis=0)
    return np.linalg.eigh(centred.T @ centred)[1].T


def convex_hull(points: Array, planes: Array, origin: Array) -> Tree:
    """One leaf, from a hull's vertices and its planes as scipy gives them."""
    axes = principal_axes(points)
    centre, radius = enclosing_ball(points, np.zeros(len(points)))
    half = np.abs((points - centre) @ axes.T).max(axis=0)
    candidates = np.array([centre, points.mean(axis=0), (centre + points.mean(axis=0)) / 2])
    depths = -(candidates @ planes[:, :3].T + planes[:, 3]).max(axis=1)
    anchor, inner = candidates[depths.argmax()], max(depths.max(), 0.0)
    nodes = np.zeros(1, NODE)
    nodes[0] = (centre, radius, HULL, 0, len(points), 0, axes, half, anchor, inner, 0, ANCHORED)
    return Tree(nodes, points.astype(np.float32), points, 0.0, origin)


def box_corners(node: Array) -> Array:
    return node["centre"] + (_CORNERS * node["half"]) @ node["axes"]


def enclosing_ball(points: Array, pads: Array) -> tuple[Array, float]:
    """A ball around balls, close to the smallest (Badoiu and Clarkson, 2003)."""
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    best, least = centre, np.inf
    for step in range(40):
        offsets = points - centre
        distances = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        furthest = (distances + pads).argmax()
        if distances[furthest] + pads[furthest] < least:
            best, least = centre, distances[furthest] + pads[furthest]
        if distances[furthest] == 0:
            break
        centre = centre + offsets[furthest] * (1 + pads[furthest] / distances[furthest]) / (step + 12)
    return best, float(least)
