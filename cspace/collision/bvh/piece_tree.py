"""A mesh's pieces as one tree: hulls on top, and boxes over the triangles of each undivided piece."""

import numpy as np

from cspace.collision.bvh.box_tree import build_box_tree
from cspace.collision.bvh.pieces import Piece
from cspace.collision.model.tables import NODE
from cspace.collision.sharing import share_out
from cspace.collision.solids.body_tree import BodyTree
from robots.values import BoolArray, FloatArray, RecordArray


def piece_tree(
    whole: Piece, triangles: FloatArray, anchored: BoolArray, flags: int, solids: BodyTree | None
) -> tuple[RecordArray, FloatArray]:
    """Its nodes, root first, and its vertices. Each is written once, in its place: they may take hundreds of megabytes.

    The tree of `solids` goes just after the root's children, where only the test for nesting looks.
    """
    # For each piece: its node, its first child, and its first vertex.
    places: dict[Piece, tuple[int, int, int]] = {}
    waiting, node_count, vertex_count, spare = [(whole, 0)], 1, 0, len(solids.nodes) if solids else 0
    while waiting:
        piece, at = waiting.pop()
        places[piece], children = (at, node_count, vertex_count), piece.children
        waiting += reversed([(child, node_count + index) for index, child in enumerate(children)])
        node_count += (len(children) or 2 * len(piece.members) - 1) + (spare if piece is whole else 0)
        vertex_count += len(piece.hull.corners) + (0 if children else 3 * len(piece.members))
    nodes = np.zeros(node_count, NODE)
    vertices = np.empty((vertex_count + (len(solids.vertices) if solids else 0), 3), np.float32)

    def build_boxes(piece: Piece) -> None:
        _, first, corner = places[piece]
        corner, members = corner + len(piece.hull.corners), piece.members
        # Under an undivided root, the solids come between the top box and the others.
        shift = spare if piece is whole else 0
        boxes = nodes[first + shift :][: 2 * len(members) - 1]
        own = build_box_tree(triangles[members], 0.0, anchored[members], flags, boxes)[1]
        vertices[corner : corner + len(own)] = own
        boxes["first"] += first + shift
        boxes["first_corner"] += corner
        nodes[first] = boxes[0]

    share_out(build_boxes, sorted((one for one in places if not one.halves), key=lambda one: -len(one.members)))
    for piece, (at, first, corner) in reversed(places.items()):
        vertices[corner : corner + len(piece.hull.corners)] = piece.hull.corners
        nodes[at] = piece.hull.node(piece.tight, nodes[first : first + max(len(piece.children), 1)])[0]
        nodes[at]["first"], nodes[at]["first_corner"] = first, corner
    if solids:
        first = 1 + nodes[0]["count"]
        added = nodes[first : first + spare]
        added.view(np.uint8)[:], vertices[vertex_count:] = solids.nodes.view(np.uint8), solids.vertices
        added["first"] += first
        added["first_corner"] += vertex_count
    return nodes, vertices
