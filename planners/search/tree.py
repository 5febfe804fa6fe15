"""A search tree in joint space, with its nearest-neighbour scan."""

import math

import numpy as np

from cspace.collision.kernel_api import Arm, wrapped
from robots._jit.bundle import Bundle, integer, table
from robots._jit.compiler import inline, internal
from robots._jit.lanes import (
    WIDTH,
    Lanes,
    empty_lanes,
    first_lane,
    lane,
    least_of,
    lesser,
    load,
    narrow,
    store,
    where,
)
from robots.values import FloatArray, RecordArray

NO_PARENT = -1
# Stands in for the coordinates of a node that is cut off, or not there yet.
_NOWHERE = 1e15

TREE_NODE = np.dtype(
    [
        ("parent", "i4"),
        # Whether the edge from the parent is proven, and whether the node has been cut off.
        ("proven", "?"),
        ("cut", "?"),
        # How often a step from it has been blocked.
        ("failures", "i4"),
    ]
)


class Tree(Bundle):
    """A joint that wraps is stored unwound from the node's parent."""

    nodes: RecordArray = table(TREE_NODE)
    q: FloatArray = table(np.float64, 2)
    # The same values for the scan, wrapped: row (block of WIDTH nodes) * joints + joint.
    packed: FloatArray = table(np.float32, 2)
    count: int = integer()


def new_tree(capacity: int, joints: int) -> Tree:
    packed = empty_lanes(capacity // WIDTH * joints)
    return Tree(nodes=np.empty(capacity, TREE_NODE), q=np.empty((capacity, joints)), packed=packed)


def enlarged(tree: Tree) -> Tree:
    larger = new_tree(2 * len(tree.q), tree.q.shape[1])
    for name in ("nodes", "q", "packed"):
        getattr(larger, name)[: len(getattr(tree, name))] = getattr(tree, name)
    larger.count = tree.count
    return larger


@internal
def add_node(arm: Arm, tree: Tree, q: FloatArray, parent: int, proven: bool) -> int:
    index, joints = tree.count, len(q)
    tree.count += 1
    node = tree.nodes[index]
    node.parent, node.proven, node.cut, node.failures = parent, proven, False, 0
    for joint in range(joints):
        row = index // WIDTH * joints + joint
        if index % WIDTH == 0:
            store(tree.packed, row, narrow(_NOWHERE))
        tree.q[index, joint] = q[joint]
        tree.packed[row, index % WIDTH] = q[joint] % (2 * math.pi) if arm.wraps[joint] else q[joint]
    return index


@inline
def _squared_distances(arm: Arm, tree: Tree, block: int, q: FloatArray, any_wraps: bool) -> Lanes:
    squares = narrow(0.0)
    for joint in range(len(q)):
        change = load(tree.packed, block * len(q) + joint) - q[joint]
        if any_wraps and arm.wraps[joint]:
            change = where(change < _NOWHERE / 2, wrapped(change), change)
        squares = squares + change * change
    return squares


@internal
def nearest_node(arm: Arm, tree: Tree, q: FloatArray) -> tuple[int, float]:
    any_wraps = False
    for joint in range(len(q)):
        any_wraps |= arm.wraps[joint]
    least, blocks = narrow(math.inf), narrow(0.0)
    for block in range((tree.count + WIDTH - 1) // WIDTH):
        squares = _squared_distances(arm, tree, block, q, any_wraps)
        blocks, least = where(squares < least, block, blocks), lesser(squares, least)
    best = first_lane(~(least_of(least) < least) | 1 << (WIDTH - 1))
    return int(lane(blocks, best)) * WIDTH + best, math.sqrt(lane(least, best))


@internal
def cut_off(tree: Tree, index: int) -> None:
    """Hide a node and its descendants, which all come after it, from the scan."""
    nodes, joints = tree.nodes, tree.q.shape[1]
    for later in range(index, tree.count):
        if later == index or (nodes[later].parent != NO_PARENT and nodes[nodes[later].parent].cut):
            nodes[later].cut = True
            tree.packed[later // WIDTH * joints, later % WIDTH] = _NOWHERE
