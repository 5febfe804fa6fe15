"""The trees of a mesh: hulls for its convex bodies, one tree for its watertight ones, and one for all other faces."""

from collections.abc import Sequence

import numpy as np

from cspace.collision.bvh.bounding_hulls import MAX_CORNERS, BoundingHull
from cspace.collision.bvh.convex_slices import MAX_CONVEX_FACES, as_convex_slices
from cspace.collision.bvh.piece_tree import piece_tree
from cspace.collision.bvh.pieces import MAX_TIGHT_PAD, divide, halved
from cspace.collision.bvh.trees import Tree, box_corners, hull_vertices, middle_of
from cspace.collision.model.tables import LEAKY, SOLID, SOLID_ROOT
from cspace.collision.solids.bodies import find_bodies
from cspace.collision.solids.body_tree import BodyTree
from cspace.collision.solids.surfaces import Surface
from cspace.collision.solids.topology import anchors, distinct_faces, distinct_rows, first_equal, reversed_where
from robots.geometry.shapes import Mesh
from robots.values import BoolArray, FloatArray, IntArray

# Each body is tried for convexity in Python, so a mesh of very many is left as triangles.
_MAX_CONVEX_SHELLS = 1000
_MAX_OUTLINE_POINTS = 5000

# The outer surface, and then the cavities.
Body = Sequence[Surface]


def mesh_trees(mesh: Mesh) -> list[Tree]:
    vertices, faces = mesh.vertices + 0.0, mesh.faces.astype(np.int64)
    welded = first_equal(vertices)[faces]
    distinct, group = distinct_faces(welded)
    bodies = [] if mesh.solid is False else find_bodies(vertices, faces, welded, bool(mesh.solid))
    anchored = anchors(welded[distinct])
    left = np.ones(len(distinct), np.bool_)

    def faces_of(some: Sequence[Body]) -> BoolArray:
        chosen = np.zeros(len(distinct), np.bool_)
        for surface in (surface for body in some for surface in body):
            chosen[group[surface.rows]] = True
        return chosen

    def tree_of(chosen: BoolArray, some: Sequence[Body]) -> Tree:
        turned = welded[distinct]
        for surface in (surface for body in some for surface in body):
            turned[group[surface.rows]] = _oriented(welded, [surface])
        return _tree_of_faces(vertices, turned[chosen], anchored[chosen], welded, some)

    trees: list[Tree] = []
    watertight = [body for body in bodies if _is_watertight(body)]
    leaky = [body for body in bodies if not _is_watertight(body)]
    concave = []
    for body in watertight:
        is_tried = len(body) == 1 and len(body[0].rows) <= MAX_CONVEX_FACES and len(watertight) <= _MAX_CONVEX_SHELLS
        if is_tried and (hulls := _as_hulls(vertices[_oriented(welded, body)], body[0].volume)):
            trees += hulls
            left[group[body[0].rows]] = False
        else:
            concave.append(body)
    if concave:
        trees.append(tree_of(chosen := faces_of(concave), concave))
        left &= ~chosen
    if (chosen := left | faces_of(leaky)).any():
        trees.append(tree_of(chosen, leaky))
    return trees


def _is_watertight(body: Body) -> bool:
    return all(surface.watertight for surface in body)


def _oriented(written: IntArray, body: Body) -> IntArray:
    return np.concatenate([reversed_where(surface.flipped, written[surface.rows]) for surface in body])


def _as_hulls(triangles: FloatArray, volume: float) -> list[Tree]:
    """Nothing, unless the closed surface is convex."""
    origin = triangles.mean(axis=(0, 1))
    return [
        _under_hull(leaf) if len(leaf.outline) > 1.5 * MAX_CORNERS else leaf
        for leaf in as_convex_slices(triangles - origin, volume, origin) or ()
    ]


def _under_hull(leaf: Tree) -> Tree:
    hull = BoundingHull(leaf.outline)
    nodes = np.concatenate([hull.node(hull.pad <= MAX_TIGHT_PAD, leaf.nodes), leaf.nodes])
    nodes[1]["first"], nodes[1]["first_corner"] = 1, len(hull.corners)
    vertices = np.concatenate([hull.corners, leaf.vertices], dtype=np.float32)
    return Tree(nodes, vertices, leaf.outline, 0.0, leaf.origin)


def _tree_of_faces(
    vertices: FloatArray, faces: IntArray, anchored: BoolArray, written: IntArray, bodies: Sequence[Body]
) -> Tree:
    """The bodies are made of these faces. Their rows count in those `written`."""
    origin = middle_of(vertices[faces])
    watertight = [_is_watertight(body) for body in bodies]
    flags = 0 if not bodies else SOLID if all(watertight) else SOLID | LEAKY
    one_body = len(bodies) == 1 and sum(len(surface.rows) for surface in bodies[0]) == len(faces)
    solids = None
    if bodies and not one_body:
        solids = BodyTree([vertices[_oriented(written, body)] - origin for body in bodies], watertight)
    holds = None if one_body else solids.holds if solids else lambda points: np.zeros(len(points), np.bool_)
    rooms = [vertices[written[cavity.rows]].mean(axis=(0, 1)) - origin for body in bodies for cavity in body[1:]]
    points, faces, anchored = _compact(vertices[faces] - origin, anchored)
    whole = divide(points, faces, holds, np.reshape(rooms, (-1, 3)))
    nodes, corners = piece_tree(whole, points.astype(np.float32)[faces], anchored, flags * one_body, solids)
    nodes["flags"][0] |= flags | SOLID_ROOT if flags else 0
    outline = _outline(points)
    return Tree(nodes, corners, box_corners(nodes[0], nodes[0]["pad"]) if outline is None else outline, 0.0, origin)


def _compact(triangles: FloatArray, anchored: BoolArray) -> tuple[FloatArray, IntArray, BoolArray]:
    """The vertices, faces and anchors of the same surface, with no long triangles."""
    triangles, anchored = halved(triangles, anchored)
    first, place = distinct_rows(triangles.reshape(-1, 3))
    return triangles.reshape(-1, 3)[first], place.reshape(-1, 3), anchored


def _outline(points: FloatArray) -> FloatArray | None:
    """None if it has too many points. A sample often shows that, in far less time than the whole hull takes."""
    step = len(points) // (4 * _MAX_OUTLINE_POINTS)
    if step > 1 and len(hull_vertices(points[::step])) > _MAX_OUTLINE_POINTS:
        return None
    outline = hull_vertices(points)
    return outline if len(outline) <= _MAX_OUTLINE_POINTS else None
