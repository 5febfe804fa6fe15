"""From a shape to the trees that stand for it in the kernel."""

import dataclasses
import logging
import weakref

import numpy as np

from cspace.collision.box_tree import build_box_tree
from cspace.collision.containment import winding_numbers
from cspace.collision.disk_cache import cached
from cspace.collision.tables import LEAKY, SOLID, SOLID_ROOT, Forest
from cspace.collision.trees import NO_LEAF, Tree, box_corners, leaf_sizes, single_leaf
from robots.shapes import Mesh, PointCloud, Prism, Shape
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
    if (sizes := leaf_sizes(shape)) is not NO_LEAF:
        return [single_leaf(sizes)]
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
    return _unpacked(cached("meshes", shape.content_digest, lambda: _packed(fit_mesh(shape))))


def _middle(points: Array) -> Array:
    return np.array([(column.min() + column.max()) / 2 for column in points.reshape(-1, 3).T])


def _tree_of_items(items: Array, pad: float) -> Tree:
    origin = _middle(items)
    nodes, vertices = build_box_tree(items - origin, pad, np.ones(len(items), np.bool_), 0)
    return Tree(nodes, vertices, box_corners(nodes[0]), pad, origin)


def fit_mesh(mesh: Mesh) -> list[Tree]:
    # These import scipy, which a run with a warm cache never needs.
    from cspace.collision.hulls import as_convex_slices
    from cspace.collision.pieces import LOOSEST_SNUG
    from cspace.collision.topology import find_shells
    from cspace.collision.wraps import MOST_CORNERS, Wrap, wrapped_over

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
            trees += [
                wrapped_over(wrap := Wrap(one.outline), wrap.pad <= LOOSEST_SNUG, [one], one.outline)
                if len(one.outline) > 1.5 * MOST_CORNERS
                else one
                for one in slices
            ]
            left &= ~own
    closed = shells.closed[shells.shell]
    if (chosen := left & closed).any():
        trees.append(_tree_of_triangles(triangles[chosen], shells.anchored[chosen], SOLID))
    if (chosen := ~closed).any():
        tree = _tree_of_triangles(triangles[chosen], shells.anchored[chosen], SOLID | LEAKY)
        if not mesh.solid and not _closedness(tree, triangles[chosen]) >= _NEARLY_CLOSED:
            tree.nodes["flags"] &= ~(SOLID | LEAKY | SOLID_ROOT)
        trees.append(tree)
    return trees


def _tree_of_triangles(triangles: Array, anchored: Array, flags: int) -> Tree:
    from cspace.collision.hulls import hull_vertices
    from cspace.collision.pieces import Piece, divide, halved
    from cspace.collision.wraps import wrapped_over

    origin = _middle(triangles)
    corners = triangles.reshape(-1, 3) - origin
    triangles, anchored = halved(triangles - origin, anchored)

    def tree_of(piece: Piece) -> Tree:
        children = [tree_of(child) for child in piece.children] or [
            Tree(
                *build_box_tree(triangles[piece.members], 0.0, anchored[piece.members], flags), np.empty(0), 0.0, origin
            )
        ]
        return wrapped_over(piece.wrap, piece.snug, children)

    tree = tree_of(divide(triangles))
    tree.nodes["flags"][0] |= SOLID_ROOT if flags else 0
    outline = hull_vertices(corners)
    if len(outline) > _MOST_OUTLINE_POINTS:
        outline = box_corners(tree.nodes[0], tree.nodes[0]["pad"])
    return dataclasses.replace(tree, outline=outline)


def _closedness(tree: Tree, triangles: Array) -> float:
    from cspace.collision.pieces import surface_samples

    points, normals = surface_samples(triangles - tree.origin, _CLOSEDNESS_SAMPLES)
    points = np.ascontiguousarray(points - normals * 1e-4 * tree.nodes[0]["radius"])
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
