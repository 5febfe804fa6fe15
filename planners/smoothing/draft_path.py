"""A path in a kernel's memory whose edges may be only sampled so far, and whose changes can be undone."""

import numpy as np

from planners.inverse_kinematics.sampling import copy_row
from robots._jit.bundle import Bundle, integer, table
from robots._jit.compiler import inline, internal
from robots.values import FloatArray, IntArray, RecordArray

# What is known of an edge.
SAMPLED, SWEPT = range(2)

# With each row that a change took out: the state of its edge, where the change began, and how many rows went and came.
_CHANGE = np.dtype([("state", "i4"), ("first", "i4"), ("removed", "i4"), ("added", "i4")])


class DraftPath(Bundle):
    # The path is the first `count` rows. A state is that of the edge from its waypoint to the next.
    waypoints: FloatArray = table(np.float64, 2)
    states: IntArray = table(np.int8)
    count: int = integer()
    # The rows that a change would put in.
    trial: FloatArray = table(np.float64, 2)
    # While `keeps_log` is set, the rows that changes take out are added to the first `logged` of these.
    log: FloatArray = table(np.float64, 2)
    changes: RecordArray = table(_CHANGE)
    logged: int = integer()
    keeps_log: int = integer()


def new_draft_path(capacity: int, joints: int) -> DraftPath:
    return DraftPath(
        waypoints=np.empty((capacity, joints)),
        states=np.empty(capacity, np.int8),
        trial=np.empty((capacity, joints)),
        log=np.empty((2 * capacity, joints)),
        changes=np.empty(2 * capacity, _CHANGE),
    )


@inline
def is_log_full(path: DraftPath) -> bool:
    """Whether it may lack room for changes that take out every row once, and one of them twice."""
    return path.logged + path.count >= len(path.log)


@inline
def _make_room(path: DraftPath, first: int, removed: int, added: int) -> None:
    rows, end, shift = path.waypoints, first + removed, added - removed
    for offset in range(path.count - end if shift else 0):
        row = end + offset if shift < 0 else path.count - 1 - offset
        copy_row(rows[row], rows[row + shift])
        path.states[row + shift] = path.states[row]
    path.count += shift


@internal
def replace_edges(path: DraftPath, first: int, removed: int, added: int, state: int) -> None:
    """Put `added` edges in place of `removed` ones, between the same ends. Their other rows are `trial[1:added]`."""
    for row in range(first, first + removed if path.keeps_log else first):
        change = path.changes[path.logged]
        change.state, change.first, change.removed, change.added = path.states[row], first, removed, added
        copy_row(path.waypoints[row], path.log[path.logged])
        path.logged += 1
    _make_room(path, first, removed, added)
    for row in range(added):
        path.states[first + row] = state
        if row:
            copy_row(path.trial[row], path.waypoints[first + row])


@inline
def undo_edge(path: DraftPath, edge: int) -> bool:
    """Take back the latest changes, up to the one that made this edge. Gives False if none did."""
    while path.logged:
        last = path.changes[path.logged - 1]
        _make_room(path, last.first, last.added, last.removed)
        path.logged -= last.removed
        for row in range(last.removed):
            copy_row(path.log[path.logged + row], path.waypoints[last.first + row])
            path.states[last.first + row] = path.changes[path.logged + row].state
        if last.first <= edge < last.first + last.added:
            return True
        if edge >= last.first:
            edge += last.removed - last.added
    return False
