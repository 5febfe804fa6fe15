"""Placing fitted trees in one table, with those of each link or obstacle gathered under one root."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cspace.collision.bvh.fitting import fit
from cspace.collision.bvh.trees import NO_VERTICES, Tree, concatenated, enclosing_ball, middle_of, principal_axes
from cspace.collision.model.tables import BALL, BALLS, CLUSTER, NODE, SOLID_ROOT, TIGHT, BvhPool
from robots._jit.compiler import inline, kernel
from robots._jit.vectors import dot, row_of, triple
from robots.geometry.pose import IDENTITY, Pose
from robots.geometry.shapes import Shape
from robots.values import FloatArray, IntArray, RecordArray, cached_property

# Balls are so fast to test that a longer list beats another level.
_MAX_BALLS = 20
_MAX_CHILDREN = 8
# A pool that will grow gets room for a quarter more nodes and vertices, and for at least so many.
_MIN_SPARE = 1024


@dataclass(frozen=True, eq=False)
class Placed:
    tree: Tree
    # From the tree's own coordinates.
    matrix: FloatArray

    @cached_property
    def outline(self) -> FloatArray:
        return self.tree.outline @ self.matrix[:3, :3].T + self.matrix[:3, 3]


def place(shapes: Iterable[Shape], frame: FloatArray) -> tuple[Placed, ...]:
    """The trees of shapes whose poses are given in `frame`."""
    placed = []
    for shape in shapes:
        for tree in fit(shape):
            matrix = frame @ shape.at.matrix @ tree.at.matrix
            matrix[:3, 3] += matrix[:3, :3] @ tree.origin
            placed.append(Placed(tree, matrix))
    return tuple(placed)


def outline_of(trees: Sequence[Placed]) -> tuple[FloatArray, FloatArray]:
    """Points, and the pad of each."""
    pads = np.repeat([placed.tree.pad for placed in trees], [len(placed.outline) for placed in trees])
    return np.concatenate([placed.outline for placed in trees]), pads


Group = tuple[Placed, ...]


class _Tables(NamedTuple):
    """Memory that several pools may lie in, each from its beginning."""

    nodes: RecordArray
    vertices: FloatArray
    # One item: how many of each are taken. A thread pops it to take more, since a lock could hang a forked child.
    taken: list[tuple[int, int]]


@dataclass
class BuiltPool:
    """`roots` gives the node at the top of each group of trees, and of each single tree."""

    pool: BvhPool
    roots: dict[Group, int]
    # They begin as the pool does.
    tables: _Tables


def build_pool(groups: Sequence[Group], beside: BuiltPool | None = None, *, will_grow: bool = False) -> BuiltPool:
    """A pool of the groups, none of which may be empty. Group i's root is node i, unless it is `beside` another.

    Then only the groups which that pool lacks are added, and it is seldom copied if it was told that it `will_grow`.
    A tree in several groups is stored once.
    """
    roots = dict(beside.roots) if beside else {}
    groups = [group for group in groups if group not in roots]
    if beside and not groups:
        return beside
    trees = [placed.tree for placed in {placed: None for group in groups for placed in group if (placed,) not in roots}]
    # Gathering n trees takes n roots and fewer than n clusters.
    node_count = sum([len(tree.nodes) - 1 for tree in trees]) + sum([2 * len(group) - 1 for group in groups])
    vertex_count = sum([len(tree.vertices) for tree in trees])
    if beside:
        tables, first, first_vertex = _take_room(beside, node_count, vertex_count)
    else:
        tables, first, first_vertex = _new_tables(node_count, vertex_count, will_grow), 0, 0
    builder = _PoolBuilder(tables.nodes, tables.vertices, first + len(groups), first_vertex, roots)
    for index, group in enumerate(groups, start=first):
        builder.add(group, index)
        roots[group] = index
    pool = BvhPool(nodes=tables.nodes[: builder.node_count], vertices=tables.vertices[: builder.vertex_count])
    return BuiltPool(pool, roots, tables)


class Assembly:
    """A shape's trees, gathered under one root in its own frame, so that one kernel call gives its pool at any pose.

    Each tree is moved from its own coordinates, and so is rounded only once more, as in `build_pool`.
    """

    def __init__(self, shape: Shape) -> None:
        self._trees, own = fit(shape), [shape.moved(IDENTITY)]
        middle = Pose(middle_of(outline_of(place(own, IDENTITY.matrix))[0]))
        group = place(own, middle.inverse().matrix)
        sizes = np.array([(len(placed.tree.nodes), len(placed.tree.vertices)) for placed in group])
        tables = _new_tables(sizes[:, 0].sum() + len(group) - 1, sizes[:, 1].sum(), False)
        builder = _PoolBuilder(tables.nodes, tables.vertices, 1, 0, {})
        builder.add(group, 0)
        self._node_count = builder.node_count
        # Each cluster is moved as a tree of one node, whose children stay where they are.
        parts = [(one.tree.nodes, one.tree.vertices, one.matrix, places) for one, places in builder.appended]
        parts += [(tables.nodes[[at]], NO_VERTICES, IDENTITY.matrix, (at, 1, 0)) for at in builder.clusters]
        nodes, vertices, matrices, places = zip(*parts, strict=True)
        self._nodes, self._vertices = concatenated(nodes), np.concatenate(vertices)
        ends = np.cumsum([(0, 0), *zip(map(len, nodes), map(len, vertices), strict=True)], axis=0)
        self._rows, self._matrices = np.hstack([ends[:-1], ends[1:], places]), middle.matrix @ matrices

    def pool_at(self, matrix: FloatArray) -> BvhPool:
        """Its root is the first node."""
        nodes, vertices = np.empty(self._node_count, NODE), np.empty_like(self._vertices)
        _append_trees(self._nodes, self._vertices, matrix @ self._matrices, self._rows, nodes, vertices)
        return BvhPool(nodes=nodes, vertices=vertices)


def _new_tables(node_count: int, vertex_count: int, will_grow: bool) -> _Tables:
    """With so many of each taken. Zeros cost no memory until they are written to."""
    nodes, vertices = (count + will_grow * max(count // 4, _MIN_SPARE) for count in (node_count, vertex_count))
    return _Tables(np.zeros(nodes, NODE), np.zeros((vertices, 3), np.float32), [(node_count, vertex_count)])


def _take_room(built: BuiltPool, node_count: int, vertex_count: int) -> tuple[_Tables, int, int]:
    """Tables that begin as the pool does, and the first node and vertex of the room. A humanoid's are 80 MB to copy."""
    tables = built.tables
    with contextlib.suppress(IndexError):
        first, first_vertex = tables.taken.pop()
        fits = first + node_count <= len(tables.nodes) and first_vertex + vertex_count <= len(tables.vertices)
        tables.taken.append((first + fits * node_count, first_vertex + fits * vertex_count))
        if fits:
            return tables, first, first_vertex
    first, first_vertex = len(built.pool.nodes), len(built.pool.vertices)
    tables = _new_tables(first + node_count, first_vertex + vertex_count, True)
    tables.nodes[:first].view(np.uint8)[:] = built.pool.nodes.view(np.uint8)
    tables.vertices[:first_vertex] = built.pool.vertices
    built.tables = tables
    return tables, first, first_vertex


@dataclass
class _PoolBuilder:
    nodes: RecordArray
    vertices: FloatArray
    node_count: int
    vertex_count: int
    roots: dict[Group, int]
    # Where each tree's root, other nodes and vertices have gone; and the nodes that gather them.
    appended: list[tuple[Placed, tuple[int, int, int]]] = field(default_factory=list)
    clusters: list[int] = field(default_factory=list)

    def add(self, group: Sequence[Placed], at: int) -> None:
        if len(group) == 1 and (group[0],) in self.roots:
            self.nodes[at] = self.nodes[self.roots[group[0],]]
            return
        if len(group) == 1:
            tree, self.roots[group[0],] = group[0].tree, at
            places = at, self.node_count, self.vertex_count
            _append_tree(tree.nodes, tree.vertices, group[0].matrix, self.nodes, self.vertices, *places)
            self.appended.append((group[0], places))
            self.node_count += len(tree.nodes) - 1
            self.vertex_count += len(tree.vertices)
            return
        children, first = _divide(group), self.node_count
        self.node_count += len(children)
        self.clusters.append(at)
        for index, child in enumerate(children):
            self.add(child, first + index)
        below = self.nodes[first : first + len(children)]
        centre, radius = enclosing_ball(*outline_of(group))
        deepest = below[(np.linalg.norm(below["anchor"] - centre, axis=1) - below["inner"]).argmin()]
        flags = (
            np.bitwise_or.reduce(below["flags"]) & ~(SOLID_ROOT | TIGHT | BALLS) | BALLS * (below["kind"] == BALL).all()
        )
        shape = centre, radius, CLUSTER, first, len(children), 0, 0, radius, 0, 0
        self.nodes[at] = (*shape, deepest["anchor"], deepest["inner"], 0, flags)


def _divide(group: Sequence[Placed]) -> list[Sequence[Placed]]:
    most = _MAX_BALLS if all(placed.tree.nodes[0]["kind"] == BALL for placed in group) else _MAX_CHILDREN
    if len(group) <= most:
        return [[placed] for placed in group]
    halves = _halves(group)
    return halves if len(group) <= 2 * most else [quarter for half in halves for quarter in _halves(half)]


def _halves(group: Sequence[Placed]) -> list[Sequence[Placed]]:
    centres = np.array([placed.outline.mean(axis=0) for placed in group])
    order = np.argsort(centres @ principal_axes(centres)[2], kind="stable")
    return [[group[index] for index in half] for half in np.array_split(order, 2)]


@inline
def _move(matrix: FloatArray, source: FloatArray, target: FloatArray, shift: float) -> None:
    vector = triple(source)
    for axis in range(3):
        target[axis] = dot(row_of(matrix, axis), vector) + shift * matrix[axis, 3]


@kernel
def _append_tree(
    nodes: RecordArray,
    vertices: FloatArray,
    matrix: FloatArray,
    all_nodes: RecordArray,
    all_vertices: FloatArray,
    root_at: int,
    others_at: int,
    vertices_at: int,
) -> None:
    for index in range(len(nodes)):
        at = others_at + index - 1 if index else root_at
        all_nodes[at] = nodes[index]
        node = all_nodes[at]
        node.first += others_at - 1
        node.first_corner += vertices_at
        _move(matrix, node.centre, node.centre, 1.0)
        _move(matrix, node.anchor, node.anchor, 1.0)
        _move(matrix, node.area, node.area, 0.0)
        for axis in range(3):
            _move(matrix, node.axes[axis], node.axes[axis], 0.0)
    for index in range(len(vertices)):
        _move(matrix, vertices[index], all_vertices[vertices_at + index], 1.0)


@kernel
def _append_trees(
    nodes: RecordArray,
    vertices: FloatArray,
    matrices: FloatArray,
    rows: IntArray,
    all_nodes: RecordArray,
    all_vertices: FloatArray,
) -> None:
    """A row has a tree's first node and vertex, the ends of both, and the three places that `_append_tree` takes."""
    for index in range(len(rows)):
        row = rows[index]
        own_nodes, own_vertices = nodes[row[0] : row[2]], vertices[row[1] : row[3]]
        _append_tree(own_nodes, own_vertices, matrices[index], all_nodes, all_vertices, row[4], row[5], row[6])
