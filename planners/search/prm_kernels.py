"""The kernels of a roadmap: sweeping many edges, and A* over its graph."""

import math

import numpy as np

from cspace.collision.kernel_api import (
    CollisionModel,
    Workspace,
    edge_is_free,
    open_model,
    open_workspace,
)
from planners.inverse_kinematics.sampling import copy_row, distance, unwind
from planners.search.heap import Heap, pop, push
from robots._jit.bundle import Address, Bundle, opener, table
from robots._jit.compiler import inline, kernel
from robots.values import BoolArray, FloatArray, IntArray

# What is known of an edge in one space.
UNKNOWN, FREE, BLOCKED = range(3)
# The weight of A*'s estimate. Shortening follows, so a route that is a little long but found sooner is the better buy.
_GREED = 2.0


class Graph(Bundle):
    q: FloatArray = table(np.float64, 2)
    # Node i's links are those from first[i] to first[i + 1]. A link is a neighbour and the edge to it.
    first: IntArray = table(np.int64)
    links: IntArray = table(np.int64, 2)
    lengths: FloatArray = table(np.float64)


_open_graph, _open_heap = opener(Graph), opener(Heap)


@inline
def _is_free(
    model: CollisionModel, workspace: Workspace, start: FloatArray, end: FloatArray, scratch: FloatArray
) -> bool:
    copy_row(end, scratch)
    unwind(model.arm, scratch, start)
    return edge_is_free(model, workspace, start, scratch, False)


@kernel
def join(
    model_at: Address,
    workspace_at: Address,
    graph_at: Address,
    q: FloatArray,
    tries: int,
    usable: BoolArray,
    scratch: FloatArray,
    distances: FloatArray,
) -> int:
    """Of the nodes nearest to `q`, the first that is `usable` and has a free edge to it, or -1."""
    model, workspace, graph = open_model(model_at), open_workspace(workspace_at), _open_graph(graph_at)
    wraps = False
    for joint in range(len(q)):
        wraps |= model.arm.wraps[joint]
    for node in range(len(distances)):
        if wraps:
            copy_row(graph.q[node], scratch)
            unwind(model.arm, scratch, q)
        distances[node] = distance(q, scratch if wraps else graph.q[node])
    for _ in range(min(tries, len(distances))):
        nearest, least = 0, math.inf
        for node in range(len(distances)):
            if distances[node] < least:
                nearest, least = node, distances[node]
        # A node from a file may lie so far past the limits that a sweep to it would never end.
        if usable[nearest] and _is_free(model, workspace, q, graph.q[nearest], scratch):
            return nearest
        distances[nearest] = math.inf
    return -1


@kernel
def shortest_route(
    model_at: Address,
    graph_at: Address,
    heap_at: Address,
    source: int,
    target: int,
    states: IntArray,
    scratch: FloatArray,
    costs: FloatArray,
    came_by: IntArray,
) -> bool:
    """A* over the edges that are not BLOCKED. `came_by` gets, for each node reached, the node and edge before it."""
    arm, graph, heap = open_model(model_at).arm, _open_graph(graph_at), _open_heap(heap_at)
    for node in range(len(costs)):
        costs[node] = math.inf
    costs[source], heap.size = 0.0, 0
    push(heap, 0.0, source)
    while heap.size:
        node = pop(heap)
        if node == target:
            return True
        cost = costs[node]
        # A node that has been expanded is marked by a cost that nothing can beat.
        costs[node] = -1.0
        for link in range(graph.first[node], graph.first[node + 1] if cost >= 0 else 0):
            neighbour, edge = graph.links[link, 0], graph.links[link, 1]
            if states[edge] != BLOCKED and cost + graph.lengths[edge] < costs[neighbour]:
                costs[neighbour], came_by[neighbour, 0], came_by[neighbour, 1] = cost + graph.lengths[edge], node, edge
                copy_row(graph.q[neighbour], scratch)
                unwind(arm, scratch, graph.q[target])
                push(heap, costs[neighbour] + _GREED * distance(scratch, graph.q[target]), neighbour)
    return False
