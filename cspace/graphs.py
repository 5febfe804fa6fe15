"""Connected components, for meshes, maps and roadmaps alike."""

import numpy as np

from robots.values import IntArray


def components(count: int, left: IntArray, right: IntArray) -> IntArray:
    """A label for each of `count` nodes, where edge i joins `left[i]` and `right[i]`."""
    # scipy is slow to import, and a run with a warm cache may never need it.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(left), np.bool_), (left, right)), shape=(count, count))
    return connected_components(graph, directed=False)[1]
