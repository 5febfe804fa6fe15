"""Sorting a heap of triangles into patches: sets of faces that are joined edge to edge and face the same way."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from cspace.graphs import components
from robots._jit.compiler import kernel
from robots.values import BoolArray, FloatArray, IntArray

# Faces that leave an edge within this angle [rad] of each other lie on top of each other.
COINCIDENT = 1e-3

_HASH_FACTOR = 0x2545F4914F6CDD1D

Corners = TypeVar("Corners", FloatArray, IntArray)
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
    edge, uses, left, right = _number_edges(start, end)
    if split and (uses != 2).any():
        on_rim = _marked(len(vertices), start[uses != 2], end[uses != 2])
        loose = on_rim[start] | on_rim[end]
        whole, *ends = split(start[loose], end[loose])
        face, start, end = (
            np.append(old[~loose], new)
            for old, new in zip((face, start, end), (face[loose][whole], *ends), strict=True)
        )
        edge, uses, left, right = _number_edges(start, end)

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
    # Most edges plainly cancel: those of two joined faces, which run opposite ways.
    opposed = start[left] == end[right]
    rim = np.flatnonzero(~_marked(len(face), left[opposed], right[opposed]))
    rim = rim[_uncancelled(patch[face[rim]], edge[rim], np.where(start[rim] < end[rim], 1, -1))]
    closed = np.bincount(patch[face[rim]], minlength=patch.max(initial=-1) + 1) == 0
    rims = Rims(face[rim], start[rim], end[rim], edge[rim])
    return Patches(proper[first], patch, flipped, copies, np.where(flipped, -net, net), face_of_row, rims, closed)


def first_equal(rows: FloatArray | IntArray) -> IntArray:
    """For each row, the index of the first with the same bits."""
    words = np.ascontiguousarray(rows, np.float64 if rows.dtype.kind == "f" else np.int64).view(np.int64)
    firsts = np.empty(len(rows), np.int64)
    _find_firsts(words, np.full(2 << len(rows).bit_length(), -1, np.int32), firsts)
    return firsts


@kernel
def _find_firsts(rows: IntArray, table: IntArray, firsts: IntArray) -> None:
    """By open addressing, in a table whose size is a power of two."""
    for index in range(len(rows)):
        slot = 0
        for column in range(rows.shape[1]):
            slot = (slot ^ rows[index, column] ^ rows[index, column] >> 32) * _HASH_FACTOR
            slot ^= slot >> 32
        while True:
            slot &= len(table) - 1
            if table[slot] < 0:
                table[slot] = index
            is_same = True
            for column in range(rows.shape[1]):
                is_same &= rows[index, column] == rows[table[slot], column]
            if is_same:
                break
            slot += 1
        firsts[index] = table[slot]


def _in_written_order(rows: FloatArray | IntArray) -> tuple[IntArray, IntArray]:
    firsts = first_equal(rows)
    is_first = firsts == np.arange(len(rows))
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[firsts]


def distinct_rows(rows: FloatArray | IntArray) -> tuple[IntArray, IntArray]:
    """An index for each distinct row, and for each row which of those it equals. They are sorted, last column first."""
    # Adding zero makes the two zeros one.
    first, group = _in_written_order(rows + 0)
    order = np.lexsort(rows[first].T)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    return first[order], rank[group]


def distinct_faces(faces: IntArray) -> tuple[IntArray, IntArray]:
    """As `distinct_rows`, in the order written, for faces with their corners in any order."""
    return _in_written_order(np.sort(faces, axis=1))


def used_vertices(faces: IntArray) -> IntArray:
    """As `np.unique`, which is several times slower."""
    corners = np.sort(faces, axis=None)
    return np.concatenate([corners[:1], corners[1:][corners[1:] != corners[:-1]]])


def members_of(labels: IntArray, count: int = 0) -> list[IntArray]:
    """For each label from zero up, the indices that have it."""
    return [*np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels, minlength=count)))[:-1]]


def anchors(faces: IntArray) -> BoolArray:
    """For each face, whether it is the one that stands for a connected piece."""
    piece = components(faces.max() + 1, faces[:, :2].ravel(), faces[:, 1:].ravel())[faces[:, 0]]
    return _marked(len(faces), np.unique(piece, return_index=True)[1])


def area_vectors(triangles: FloatArray) -> FloatArray:
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def centres_of(triangles: FloatArray) -> FloatArray:
    return (triangles[:, 0] + triangles[:, 1] + triangles[:, 2]) / 3


def reversed_where(flipped: BoolArray, faces: Corners) -> Corners:
    """Turns them over in place. Their corners may be numbers or points."""
    faces[flipped] = faces[flipped, ::-1]
    return faces


def _marked(count: int, *indices: IntArray) -> BoolArray:
    marks = np.zeros(count, np.bool_)
    marks[np.concatenate(indices)] = True
    return marks


def _number_edges(start: IntArray, end: IntArray) -> tuple[IntArray, IntArray, IntArray, IntArray]:
    """For each edge, a number that ignores its direction, and how many have that number; and the two of each pair."""
    key = np.minimum(start, end) << 32 | np.maximum(start, end)
    order = np.argsort(key)
    key = key[order]
    firsts = np.flatnonzero(np.append(True, key[1:] != key[:-1]))
    counts, edge = np.diff(firsts, append=len(key)), key
    edge[order] = np.repeat(np.arange(len(firsts)), counts)
    one, other = order[firsts[counts == 2]], order[firsts[counts == 2] + 1]
    return edge, counts[edge], np.minimum(one, other), np.maximum(one, other)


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
