"""From a shape to the trees that stand for it in the kernel."""

import logging
import weakref

import numpy as np

from cspace.collision.box_tree import build_box_tree
from cspace.collision.containment import winding_numbers
from cspace.collision.disk_cache import cached
from cspace.collision.tables import LEAKY, SOLID, SOLID_ROOT, Forest
from cspace.collision.trees import Tree, box_corners, cylinder, rounded_box
from robots.shapes import Box, Capsule, Cylinder, Mesh, PointCloud, Prism, Shape, Sphere
from robots.values import Array

log = logging.getLogger("cspace.fit")

# The mean winding number just inside a surface is 1 if it is closed, 0.95 for a cube that lacks a triangle, 0.89
# for a cube that lacks a side, and 0.5 for a flat sheet.
_NEARLY_CLOSED = 0.925
_CLOSEDNESS_SAMPLES = 400
# Each shell is tried for convexity in Python, so a mesh of very many is left as triangles.
_MOST_CONVEX_SHELLS = 1000
_MOST_OUTLINE_POINTS = 5000

_fitted: weakref.WeakKeyDictionary[Shape, list[Tree]] = weakref.WeakKeyDictionary()


def fit(shape: Shape) -> list[Tree]:
    """Trees, in the shape's own frame, that together hold all of it and at most `hulls.MOST_ADDED` more."""
    if isinstance(shape, Box):
        return [rounded_box(shape.size / 2, 0.0)]
    if isinstance(shape, Sphere):
        return [rounded_box(np.zeros(3), shape.radius)]
    if isinstance(shape, Capsule):
        return [rounded_box(np.array([0.0, 0.0, shape.length / 2]), shape.radius)]
    if isinstance(shape, Cylinder):
        return [cylinder(shape.radius, shape.length)]
    trees = _fitted.get(shape)
    if trees is None:
        trees = _fitted[shape] = _fit_many_items(shape)
    return trees


def _fit_many_items(shape: Shape) -> list[Tree]:
    if isinstance(shape, PointCloud):
        return [_tree_of_items(shape.points[:, None], shape.radius)] if len(shape.points) else []
    if isinstance(shape, Prism):
        return [_tree_of_items(shape._wedges(), 0.0)]
    assert isinstance(shape, Mesh)
    return _unpacked(cached("meshes", shape.content_digest, lambda: _packed(_fit_mesh(shape))))


def _tree_of_items(items: Array, pad: float, anchored: Array | None = None, flags: int = 0) -> Tree:
    corners = items.reshape(-1, 3)
    origin = np.array([(column.min() + column.max()) / 2 for column in corners.T])
    anchored = np.ones(len(items), np.bool_) if anchored is None else anchored
    nodes, vertices = build_box_tree(items - origin, pad, anchored, flags)
    if flags:
        nodes["flags"][0] |= SOLID_ROOT
    return Tree(nodes, vertices, box_corners(nodes[0]), pad, origin)


def _fit_mesh(mesh: Mesh) -> list[Tree]:
    # These import scipy, which a run with a warm cache never needs.
    from cspace.collision.hulls import as_convex_slices
    from cspace.collision.topology import find_shells

    log.info("fitting a mesh of %d triangles, once for this machine", len(mesh.faces))
    shells = find_shells(mesh.vertices, mesh.faces.astype(np.int64))
    triangles = shells.vertices[shells.faces]
    if mesh.solid is False:
        return [_tree_of_triangles(triangles, shells.anchored, 0)]
    trees: list[Tree] = []
    left = np.ones(len(triangles), np.bool_)
    for shell in np.flatnonzero(shells.closed) if shells.closed.sum() <= _MOST_CONVEX_SHELLS else ():
        own = shells.shell == shell
        origin = triangles[own].mean(axis=(0, 1))
        if slices := as_convex_slices(triangles[own] - origin, shells.volume[shell], origin):
            trees += slices
            left &= ~own
    closed = shells.closed[shells.shell]
    if (chosen := left & closed).any():
        trees.append(_tree_of_triangles(triangles[chosen], shells.anchored[chosen], SOLID))
    if (chosen := ~closed).any():
        tree = _tree_of_triangles(triangles[chosen], shells.anchored[chosen], SOLID | LEAKY)
        if not mesh.solid and _closedness(tree) < _NEARLY_CLOSED:
            tree.nodes["flags"] &= ~(SOLID | LEAKY | SOLID_ROOT)
        trees.append(tree)
    return trees


def _tree_of_triangles(triangles: Array, anchored: Array, flags: int) -> Tree:
    from cspace.collision.hulls import hull_vertices

    tree = _tree_of_items(triangles, 0.0, anchored, flags)
    outline = hull_vertices(triangles.reshape(-1, 3) - tree.origin)
    if len(outline) > _MOST_OUTLINE_POINTS:
        return tree
    return Tree(tree.nodes, tree.vertices, outline, 0.0, tree.origin)


def _closedness(tree: Tree) -> float:
    a, b, c = tree.vertices.astype(np.float64).reshape(-1, 3, 3).transpose(1, 0, 2)
    normals = np.cross(b - a, c - a)
    areas = np.linalg.norm(normals, axis=1)
    if not areas.any():
        return 0.0
    picks = np.searchsorted(areas.cumsum(), (np.arange(_CLOSEDNESS_SAMPLES) + 0.5) / _CLOSEDNESS_SAMPLES * areas.sum())
    weights = np.random.default_rng(0).dirichlet(np.ones(3), _CLOSEDNESS_SAMPLES)
    points = sum(weights[:, [index]] * corner[picks] for index, corner in enumerate((a, b, c)))
    points = points - normals[picks] / areas[picks, None] * 1e-4 * tree.nodes[0]["radius"]
    forest, numbers = Forest(nodes=tree.nodes, vertices=tree.vertices), np.empty(_CLOSEDNESS_SAMPLES)
    winding_numbers(forest.address, points, np.empty(256, np.int32), numbers)
    return float(np.minimum(numbers, 1.0).mean())


_PACKED = ("nodes", "vertices", "outline")


def _packed(trees: list[Tree]) -> dict[str, Array]:
    arrays = {name: np.concatenate([getattr(tree, name) for tree in trees]) for name in _PACKED}
    ends = np.cumsum([[len(getattr(tree, name)) for name in _PACKED] for tree in trees], axis=0)
    return arrays | {"ends": ends, "origins": np.array([tree.origin for tree in trees])}


def _unpacked(arrays: dict[str, Array]) -> list[Tree]:
    pieces = [np.split(arrays[name], ends[:-1]) for name, ends in zip(_PACKED, arrays["ends"].T, strict=True)]
    return [
        Tree(nodes, vertices, outline, 0.0, origin)
        for nodes, vertices, outline, origin in zip(*pieces, arrays["origins"], strict=True)
    ]
