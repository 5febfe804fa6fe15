"""The trees of a mesh: hulls for its convex bodies, one tree for its watertight ones, and one for all other faces."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from cspace.collision.bvh.bounding_hulls import MAX_CORNERS, BoundingHull, under_hull
from cspace.collision.bvh.box_tree import build_box_tree
from cspace.collision.bvh.convex_slices import as_convex_slices, hull_vertices
from cspace.collision.bvh.pieces import MAX_TIGHT_PAD, Piece, divide, halved
from cspace.collision.bvh.trees import Tree, box_corners, middle_of
from cspace.collision.model.tables import LEAKY, SOLID, SOLID_ROOT
from cspace.collision.solids.bodies import find_bodies
from cspace.collision.solids.body_tree import BodyTree
from cspace.collision.solids.surfaces import Surface
from cspace.collision.solids.topology import anchors, distinct_faces, distinct_rows, reversed_where
from robots.geometry.shapes import Mesh
from robots.values import BoolArray, FloatArray

# Each body is tried for convexity in Python, so a mesh of very many is left as triangles.
_MAX_CONVEX_SHELLS = 1000
_MAX_OUTLINE_POINTS = 5000

# The outer surface, and then the cavities.
Body = Sequence[Surface]


def mesh_trees(mesh: Mesh) -> list[Tree]:
    vertices, faces = mesh.vertices + 0.0, mesh.faces.astype(np.int64)
    first, place = distinct_rows(vertices)
    welded = first[place][faces]
    distinct, group = distinct_faces(welded)
    bodies = [] if mesh.solid is False else find_bodies(vertices, faces, welded, bool(mesh.solid))
    triangles, anchored = vertices[welded], anchors(welded[distinct])
    left = np.ones(len(distinct), np.bool_)

    def faces_of(some: Sequence[Body]) -> BoolArray:
        chosen = np.zeros(len(distinct), np.bool_)
        for surface in (surface for body in some for surface in body):
            chosen[group[surface.rows]] = True
        return chosen

    def tree_of(chosen: BoolArray, some: Sequence[Body]) -> Tree:
        turned = triangles[distinct]
        for surface in (surface for body in some for surface in body):
            turned[group[surface.rows]] = _oriented(triangles, [surface])
        return _tree_of_triangles(turned[chosen], anchored[chosen], triangles, some)

    trees: list[Tree] = []
    watertight = [body for body in bodies if _is_watertight(body)]
    leaky = [body for body in bodies if not _is_watertight(body)]
    concave = []
    for body in watertight:
        if len(body) == 1 and len(watertight) <= _MAX_CONVEX_SHELLS and (hulls := _as_hulls(triangles, body[0])):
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


def _oriented(written: FloatArray, body: Body) -> FloatArray:
    return np.concatenate([reversed_where(surface.flipped, written[surface.rows]) for surface in body])


def _as_hulls(written: FloatArray, surface: Surface) -> list[Tree]:
    """Nothing, unless the surface is convex."""
    triangles = _oriented(written, [surface])
    origin = triangles.mean(axis=(0, 1))
    return [
        under_hull(hull := BoundingHull(one.outline), hull.pad <= MAX_TIGHT_PAD, [one], one.outline)
        if len(one.outline) > 1.5 * MAX_CORNERS
        else one
        for one in as_convex_slices(triangles - origin, surface.volume, origin) or ()
    ]


def _tree_of_triangles(triangles: FloatArray, anchored: BoolArray, written: FloatArray, bodies: Sequence[Body]) -> Tree:
    """The bodies are made of these triangles. Their rows count in those `written`."""
    origin = middle_of(triangles)
    corners = triangles.reshape(-1, 3) - origin
    watertight = [_is_watertight(body) for body in bodies]
    flags = 0 if not bodies else SOLID if all(watertight) else SOLID | LEAKY
    solids = BodyTree([_oriented(written, body) - origin for body in bodies], watertight) if bodies else None
    one_body = len(bodies) == 1 and sum(len(surface.rows) for surface in bodies[0]) == len(triangles)
    rooms = [written[cavity.rows].mean(axis=(0, 1)) - origin for body in bodies for cavity in body[1:]]
    triangles, anchored = halved(triangles - origin, anchored)

    def tree_of(piece: Piece) -> Tree:
        if piece.children:
            return under_hull(piece.hull, piece.tight, [tree_of(child) for child in piece.children])
        tables = build_box_tree(triangles[piece.members], 0.0, anchored[piece.members], flags * one_body)
        return under_hull(piece.hull, piece.tight, [Tree(*tables, np.empty(0), 0.0, origin)])

    holds = solids.holds if solids else lambda points: np.zeros(len(points), np.bool_)
    tree = tree_of(divide(triangles, holds, np.reshape(rooms, (-1, 3))))
    if solids and not one_body:
        tree = _with_bodies(tree, solids)
    tree.nodes["flags"][0] |= flags | SOLID_ROOT if flags else 0
    outline = hull_vertices(corners)
    if len(outline) > _MAX_OUTLINE_POINTS:
        outline = box_corners(tree.nodes[0], tree.nodes[0]["pad"])
    return dataclasses.replace(tree, outline=outline)


def _with_bodies(tree: Tree, solids: BodyTree) -> Tree:
    """The tree of bodies goes just after the root's children, where only the test for nesting looks."""
    nodes, added, at = tree.nodes.copy(), solids.nodes.copy(), 1 + tree.nodes[0]["count"]
    nodes["first"][1:] += len(added)
    added["first"] += at
    added["first_corner"] += len(tree.vertices)
    return dataclasses.replace(
        tree,
        nodes=np.concatenate([nodes[:at], added, nodes[at:]]),
        vertices=np.concatenate([tree.vertices, solids.vertices]),
    )
