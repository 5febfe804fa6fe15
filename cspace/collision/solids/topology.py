"""Sorting a heap of triangles into patches: sets of faces that are joined edge to edge and face the same way."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cspace.graphs import components
from robots.values import BoolArray, FloatArray, IntArray

# Faces that leave an edge within this angle [rad] of each other lie on top of each other.
COINCIDENT = 1e-3

# Takes edges as (start, end), and gives their segments as (edge, start, end).
EdgeSplitter = Callable[[IntArray, IntArray], tuple[IntArray, IntArray, IntArray]]


@dataclass(frozen=True)
class Rims:
    """The edges at which patches end. Each row is one edge of one face, and runs as the oriented face does."""

    face: IntArray
    start: IntArray
    end: IntArray
    # The same number for all rows between the same two vertices.
    edge: IntArray


@dataclass(frozen=True)
class Patches:
    """Patches end where one face, or more than two, meet at an edge. A patch with no rim is closed."""

    # For each distinct face: its row in the input, its patch, and whether to reverse it to agree with that patch.
    row: IntArray
    patch: IntArray
    flipped: BoolArray
    # How often it was written, and how many more times as its patch faces than the other way.
    copies: IntArray
    net: IntArray
    # For each row of the input, its distinct face; -1 if it has two corners alike.
    face_of_row: IntArray
    rims: Rims
    # For each patch.
    closed: BoolArray


def find_patches(vertices: FloatArray, faces: IntArray, split: EdgeSplitter | None = None) -> Patches:
    """Faces are joined by vertex number, not by position. `split` cuts edges at T-junctions."""
    proper = np.flatnonzero((faces != np.roll(faces, 1, axis=1)).all(axis=1))
    first, group = distinct_faces(faces[proper])
    face_of_row = np.full(len(faces), -1)
    face_of_row[proper] = group
    ascents = (faces[proper] < np.roll(faces[proper], -1, axis=1)).sum(axis=1)
    copies, net = np.bincount(group), np.bincount(group, np.where(ascents == ascents[first][group], 1, -1))
    faces, count = faces[proper[first]], len(first)

    face, start, end = np.arange(3 * count) // 3, faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    edge, uses = _number_edges(start, end)
    if split and (uses != 2).any():
        on_rim = _marked(len(vertices), start[uses != 2], end[uses != 2])
        loose = on_rim[start] | on_rim[end]
        whole, *ends = split(start[loose], end[loose])
        face, start, end = (
            np.append(old[~loose], new)
            for old, new in zip((face, start, end), (face[loose][whole], *ends), strict=True)
        )
        edge, uses = _number_edges(start, end)

    left, right = np.flatnonzero(uses == 2)[np.argsort(edge[uses == 2], kind="stable")].reshape(-1, 2).T
    # A face that two bodies share must stay a patch of its own, even where one of them has a hole beside it.
    at_junction = _marked(len(vertices), start[uses > 2], end[uses > 2])
    joined = (copies[face[left]] == copies[face[right]]) | ~(at_junction[start[left]] | at_junction[end[left]])
    if split:
        # The two sides of a sheet, each with its own triangles, would cancel each other.
        normals = area_vectors(vertices[faces])
        one, other = normals[face[left]], normals[face[right]] * np.where(start[left] == end[right], 1, -1)[:, None]
        joined &= np.linalg.norm(np.cross(one, other), axis=1) >= -COINCIDENT * (one * other).sum(axis=1)
    left, right = left[joined], right[joined]
    patch = components(count, face[left], face[right])
    flipped = _minority(vertices, faces, patch, face[left], face[right], start[left] == end[right])

    start, end = np.where(flipped[face], end, start), np.where(flipped[face], start, end)
    rim = _uncancelled(patch[face], edge, np.where(start < end, 1, -1))
    closed = np.bincount(patch[face[rim]], minlength=patch.max(initial=-1) + 1) == 0
    rims = Rims(face[rim], start[rim], end[rim], edge[rim])
    return Patches(proper[first], patch, flipped, copies, np.where(flipped, -net, net), face_of_row, rims, closed)


def distinct_rows(rows: FloatArray | IntArray) -> tuple[IntArray, IntArray]:
    """An index for each distinct row, and for each row which of those it equals."""
    order = np.lexsort(rows.T)
    new = np.ones(len(rows), np.bool_)
    new[1:] = (rows[order[1:]] != rows[order[:-1]]).any(axis=1)
    group = np.empty(len(rows), np.int64)
    group[order] = np.cumsum(new) - 1
    return order[new], group


def distinct_faces(faces: IntArray) -> tuple[IntArray, IntArray]:
    """As `distinct_rows`, in the order written, for faces with their corners in any order."""
    first, group = distinct_rows(np.sort(faces, axis=1))
    order = np.argsort(first)
    return first[order], np.argsort(order)[group]


def members_of(labels: IntArray, count: int = 0) -> list[IntArray]:
    """For each label from zero up, the indices that have it."""
    return [*np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels, minlength=count)))[:-1]]


def anchors(faces: IntArray) -> BoolArray:
    """For each face, whether it is the one that stands for a connected piece."""
    piece = components(faces.max() + 1, faces[:, :2].ravel(), faces[:, 1:].ravel())[faces[:, 0]]
    return _marked(len(faces), np.unique(piece, return_index=True)[1])


def area_vectors(triangles: FloatArray) -> FloatArray:
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def reversed_where(flipped: BoolArray, triangles: FloatArray) -> FloatArray:
    return np.where(flipped[:, None, None], triangles[:, ::-1], triangles)


def _marked(count: int, *indices: IntArray) -> BoolArray:
    marks = np.zeros(count, np.bool_)
    marks[np.concatenate(indices)] = True
    return marks


def _number_edges(start: IntArray, end: IntArray) -> tuple[IntArray, IntArray]:
    """For each edge, a number that ignores its direction, and how many have that number."""
    key = np.minimum(start, end) << 32 | np.maximum(start, end)
    _, edge, uses = np.unique(key, return_inverse=True, return_counts=True)
    return edge, uses[edge]


def _uncancelled(patch: IntArray, edge: IntArray, direction: IntArray) -> IntArray:
    """One row for each edge that a patch runs along more often one way than the other."""
    group = np.unique(edge << 32 | patch, return_inverse=True)[1]
    rows = np.flatnonzero(np.bincount(group, direction)[group] * direction > 0)
    return rows[np.unique(group[rows], return_index=True)[1]]


def _minority(
    vertices: FloatArray, faces: IntArray, patch: IntArray, left: IntArray, right: IntArray, agree: BoolArray
) -> BoolArray:
    """For each face, whether it disagrees with most of its patch, by area."""
    count = len(faces)
    if agree.all():
        return np.zeros(count, np.bool_)
    # Node i is face i as written, and node count + i is the same face turned over.
    partner = np.where(agree, right, right + count)
    side = components(2 * count, np.append(left, left + count), np.append(partner, (partner + count) % (2 * count)))
    turned = side[:count] > side[count:]
    area = np.linalg.norm(area_vectors(vertices[faces]), axis=1)
    return turned != (np.bincount(patch, np.where(turned, area, -area)) > 0)[patch]
