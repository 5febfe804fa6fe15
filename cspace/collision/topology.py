"""Sorting a heap of triangles into shells, with their faces turned outwards."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from robots.values import Array


@dataclass(frozen=True)
class Shells:
    """Welded triangles. A shell is a set of faces joined edge to edge, and is closed if no edge is left over."""

    vertices: Array
    faces: Array
    # For each face, its shell; and whether it is the one face that stands for a connected piece.
    shell: Array
    anchored: Array
    # For each shell.
    closed: Array
    volume: Array


def find_shells(vertices: Array, faces: Array) -> Shells:
    first, welded = _distinct_rows(vertices + 0.0)
    vertices, faces = vertices[first], welded[faces]
    # Some exporters write every face twice, once for each side.
    faces = faces[np.sort(_distinct_rows(np.sort(faces, axis=1))[0])]
    count = len(faces)
    left, right, agree = _neighbours(faces, len(vertices))
    shell = components(count, left, right)
    faces = _oriented(vertices, faces, shell, left, right, agree)
    closed = np.bincount(shell[left], minlength=shell.max() + 1) * 2 == np.bincount(shell) * 3
    a, b, c = (vertices[faces[:, corner]] for corner in range(3))
    middle = (a[~closed[shell]] if not closed.all() else a).mean(axis=0)
    volume = np.bincount(shell, np.einsum("ij,ij->i", a - middle, np.cross(b - a, c - a))) / 6
    # Open shells may be patches of one surface, so they keep their sides relative to each other.
    inverted = np.where(closed, volume < 0, volume[~closed].sum() < 0)
    faces = np.where(inverted[shell, None], faces[:, ::-1], faces)
    piece = components(len(vertices), faces[:, :2].ravel(), faces[:, 1:].ravel())[faces[:, 0]]
    anchored = np.zeros(count, np.bool_)
    anchored[np.unique(piece, return_index=True)[1]] = True
    return Shells(vertices, faces, shell, anchored, closed, np.abs(volume))


def _distinct_rows(rows: Array) -> tuple[Array, Array]:
    """An index for each distinct row, and for each row which of those it equals."""
    order = np.lexsort(rows.T)
    new = np.concatenate([[True], (rows[order[1:]] != rows[order[:-1]]).any(axis=1)])
    group = np.empty(len(rows), np.int64)
    group[order] = np.cumsum(new) - 1
    return order[new], group


def components(count: int, left: Array, right: Array) -> Array:
    graph = coo_array((np.ones(len(left), np.bool_), (left, right)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _neighbours(faces: Array, vertex_count: int) -> tuple[Array, Array, Array]:
    """The two faces at each edge that has just two, and whether they face the same way."""
    proper = np.flatnonzero((faces != np.roll(faces, 1, axis=1)).all(axis=1))
    start, end = faces[proper].ravel(), np.roll(faces[proper], -1, axis=1).ravel()
    edge = np.minimum(start, end) * vertex_count + np.maximum(start, end)
    order = np.argsort(edge, kind="stable")
    _, first, uses = np.unique(edge[order], return_index=True, return_counts=True)
    left, right = order[first[uses == 2]], order[first[uses == 2] + 1]
    return proper[left // 3], proper[right // 3], start[left] == end[right]


def _oriented(vertices: Array, faces: Array, shell: Array, left: Array, right: Array, agree: Array) -> Array:
    """The faces, with each shell's minority, by area, turned to agree with its majority."""
    if agree.all():
        return faces
    count = len(faces)
    # Node i is face i as written, and node count + i is the same face turned over.
    partner = np.where(agree, right, right + count)
    side = components(2 * count, np.append(left, left + count), np.append(partner, (partner + count) % (2 * count)))
    turned = side[:count] > side[count:]
    a, b, c = (vertices[faces[:, corner]] for corner in range(3))
    area = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    mostly_turned = np.bincount(shell, np.where(turned, area, -area)) > 0
    return np.where((turned != mostly_turned[shell])[:, None], faces[:, ::-1], faces)
