"""From a shape to the trees that stand for it in the kernel."""

import logging
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from cspace.collision.bvh.box_tree import build_box_tree
from cspace.collision.bvh.trees import NO_LEAF, Tree, box_corners, concatenated, leaf_sizes, middle_of, single_leaf
from cspace.collision.sharing import share_out
from robots._jit.disk_cache import cached
from robots.geometry.compound import parts_of
from robots.geometry.shapes import Mesh, PointCloud, Prism, Shape, dispatch, pad_of, wedges_of
from robots.values import FloatArray, NamedArrays

log = logging.getLogger("cspace.fit")


class _Trees(list[Tree]):
    """A plain list cannot be held weakly."""


# By content, so that a shape that has only moved is not fitted again. The shape that was fitted keeps them alive.
_fitted: weakref.WeakValueDictionary[bytes, _Trees] = weakref.WeakValueDictionary()
_keepers: weakref.WeakKeyDictionary[Shape, _Trees] = weakref.WeakKeyDictionary()


def fit(shape: Shape) -> list[Tree]:
    """Trees, in the shape's own frame, that together hold all of it and at most `convex_slices.MAX_ADDED` more."""
    # A single leaf takes less time to make again than to remember.
    if (sizes := leaf_sizes(shape)) is not NO_LEAF:
        return [single_leaf(sizes)]
    trees = _fitted.get(shape.content_digest)
    if trees is None:
        trees = _keepers[shape] = _fitted[shape.content_digest] = _Trees(dispatch(shape, _Fitter()))
    return trees


def fit_ahead(shapes: Iterable[Shape]) -> None:
    """Fit the meshes on several cores, largest first."""
    parts = (part for shape in shapes for part in parts_of(shape))
    meshes = {part.content_digest: part for part in parts if isinstance(part, Mesh)}
    new = (mesh for digest, mesh in meshes.items() if digest not in _fitted)
    share_out(fit, sorted(new, key=lambda mesh: -len(mesh.faces)))


class _Fitter:
    def box(self, shape: Shape) -> list[Tree]:
        return fit(shape)

    sphere = cylinder = capsule = box

    def mesh(self, mesh: Mesh) -> list[Tree]:
        trees = _unpacked(cached("meshes", mesh.content_digest, lambda: _packed(fit_mesh(mesh))))
        return [_grown(tree, pad) for tree in trees] if (pad := pad_of(mesh)) else trees

    def prism(self, prism: Prism) -> list[Tree]:
        return [_tree_of_items(wedges_of(prism), 0.0)]

    def compound(self, shapes: Sequence[Shape]) -> list[Tree]:
        return [replace(tree, at=shape.at) for shape in shapes for tree in fit(shape)]

    def point_cloud(self, cloud: PointCloud) -> list[Tree]:
        return [_tree_of_items(cloud.points[:, None], cloud.radius)] if len(cloud.points) else []


def _grown(tree: Tree, pad: float) -> Tree:
    nodes = tree.nodes.copy()
    for size in ("pad", "radius", "inner"):
        nodes[size] += pad
    return replace(tree, nodes=nodes, pad=tree.pad + pad)


def _tree_of_items(items: FloatArray, pad: float) -> Tree:
    origin = middle_of(items)
    nodes, vertices = build_box_tree(items - origin, pad, np.ones(len(items), np.bool_), 0)
    return Tree(nodes, vertices, box_corners(nodes[0]), pad, origin)


def fit_mesh(mesh: Mesh) -> list[Tree]:
    # This imports scipy, which a run with a warm cache never needs.
    from cspace.collision.bvh.mesh_trees import mesh_trees

    log.info("fitting a mesh of %d triangles, once for this machine", len(mesh.faces))
    return mesh_trees(mesh)


_PACKED = ("nodes", "vertices", "outline")


def _packed(trees: list[Tree]) -> NamedArrays:
    arrays = {name: concatenated([getattr(tree, name) for tree in trees]) for name in _PACKED}
    ends = np.cumsum([[len(getattr(tree, name)) for name in _PACKED] for tree in trees], axis=0)
    return arrays | {"ends": ends, "origins": np.array([tree.origin for tree in trees])}


def _unpacked(arrays: NamedArrays) -> list[Tree]:
    pieces = [np.split(arrays[name], ends[:-1]) for name, ends in zip(_PACKED, arrays["ends"].T, strict=True)]
    return [
        Tree(nodes, vertices, outline, 0.0, origin)
        for nodes, vertices, outline, origin in zip(*pieces, arrays["origins"], strict=True)
    ]
