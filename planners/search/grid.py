"""A* on a grid of one to four axes: the kernel, and the tables that it needs."""

import functools
import itertools
import math

import numpy as np

from cspace.collision.native.bundle import Bundle, integer, nested, opener, table
from cspace.collision.native.compiler import inline, kernel
from planners.search.heap import Heap, pop, push
from robots.values import Array

# Bits of a cell's state.
BLOCKED, OPEN, CLOSED, HAS_BAN, TARGET = 1, 2, 4, 8, 16
# What `run` gives, when not the index of the target that it reached.
EXHAUSTED, PAUSED = -1, -2
# The move that led to a cell where the search began.
FROM_NOWHERE = 255

_CELLS_IN_A_SLICE = 50_000
# Among routes of one length, this prefers the one nearest the goal, which spares most of a plateau.
_TIE_BREAK = 1 + 1e-10

MOVE = np.dtype(
    [
        ("step", "i8", 4),
        ("length", "f8"),
        # The moves that drop one of this one's axes. All must be open, so that no diagonal cuts a corner.
        ("parts", "i8", 4),
        ("part_count", "i8"),
    ]
)
AXIS = np.dtype([("size", "i8"), ("stride", "i8"), ("spacing", "f8"), ("wraps", "i8")])


class GridSearch(Bundle):
    axes: Array = table(AXIS)
    moves: Array = table(MOVE)
    diagonal: int = integer()
    # Whether the cells are squares in two axes, where the length of the best route through open space is known.
    octile: int = integer()
    # For each cell. `cost` and `came_by` mean something only where the cell is OPEN.
    state: Array = table(np.uint8)
    cost: Array = table(np.float64)
    came_by: Array = table(np.uint8)
    # Moves whose sweep failed, sorted, each as cell * len(moves) + move.
    bans: Array = table(np.int64)
    # Cells from which a goal is in reach: their coordinates, their indices, and the cost that remains.
    target_places: Array = table(np.int64, 2)
    targets: Array = table(np.int64)
    tolls: Array = table(np.float64)
    heap: Heap = nested(Heap)
    # For each cell, what entering it multiplies a move's length by; or empty.
    factors: Array = table(np.float32)
    # Rows for the coordinates of a cell and of its neighbour, and for each move whether it is open.
    places: Array = table(np.int64, 2)
    passable: Array = table(np.bool_)


_open_search = opener(GridSearch)


@functools.lru_cache(maxsize=32)
def move_table(spacings: tuple[float, ...], diagonal: bool) -> Array:
    count = len(spacings)
    steps = sorted(itertools.product((-1, 0, 1), repeat=count), key=np.count_nonzero)[
        1 : None if diagonal else 2 * count + 1
    ]
    moves = np.zeros(len(steps), MOVE)
    for move, step in zip(moves, steps, strict=True):
        move["step"][:count], move["length"] = step, np.linalg.norm(np.multiply(spacings, step))
        parts = [(*step[:axis], 0, *step[axis + 1 :]) for axis in range(count) if step[axis]]
        if len(parts) > 1:
            move["parts"][: len(parts)], move["part_count"] = [steps.index(part) for part in parts], len(parts)
    return moves


@inline
def _remaining(search: GridSearch, place: Array) -> float:
    """A lower bound on the cost from a cell to a goal."""
    least = math.inf
    for target in range(len(search.targets)):
        total = square = longest = 0.0
        for index in range(len(search.axes)):
            axis = search.axes[index]
            cells = abs(place[index] - search.target_places[target, index])
            span = (min(cells, axis.size - cells) if axis.wraps else cells) * axis.spacing
            total, square, longest = total + span, square + span * span, max(longest, span)
        if search.diagonal:
            total = longest + (total - longest) * (math.sqrt(2) - 1) if search.octile else math.sqrt(square)
        least = min(least, total + search.tolls[target])
    return least * _TIE_BREAK


@inline
def _is_banned(bans: Array, key: int) -> bool:
    low, high = 0, len(bans)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if bans[middle] < key else (low, middle)
    return low < len(bans) and bans[low] == key


@inline
def _expand(search: GridSearch, cell: int) -> None:
    axes, state, here, there = search.axes, search.state, search.places[0], search.places[1]
    for index in range(len(axes)):
        here[index] = cell // axes[index].stride % axes[index].size
    for number in range(len(search.moves)):
        move = search.moves[number]
        passable, neighbour = True, 0
        for part in range(move.part_count):
            passable &= search.passable[move.parts[part]]
        for index in range(len(axes)):
            axis, place = axes[index], here[index] + move.step[index]
            if not 0 <= place < axis.size:
                passable &= axis.wraps != 0
                place = axis.size - 1 if place < 0 else 0
            there[index] = place
            neighbour += place * axis.stride
        passable &= not state[neighbour] & BLOCKED
        search.passable[number] = passable
        if not passable or state[neighbour] & CLOSED:
            continue
        cost = search.cost[cell] + move.length * (search.factors[neighbour] if len(search.factors) else 1.0)
        if state[neighbour] & OPEN and search.cost[neighbour] <= cost:
            continue
        if state[cell] & HAS_BAN and _is_banned(search.bans, cell * len(search.moves) + number):
            continue
        state[neighbour] |= OPEN
        search.cost[neighbour], search.came_by[neighbour] = cost, number
        push(search.heap, cost + _remaining(search, there), neighbour)


@kernel
def run(search_at: int) -> int:
    """Go on with a search. A negative cell in the heap stands for arriving at a goal from target -1 - cell."""
    search = _open_search(search_at)
    state = search.state
    for _ in range(_CELLS_IN_A_SLICE):
        if not search.heap.size:
            return EXHAUSTED
        if search.heap.size + len(search.moves) + len(search.targets) > len(search.heap.entries):
            break
        cell = pop(search.heap)
        if cell < 0:
            return -1 - cell
        if state[cell] & CLOSED:
            continue
        state[cell] |= CLOSED
        for target in range(len(search.targets) if state[cell] & TARGET else 0):
            if search.targets[target] == cell:
                push(search.heap, search.cost[cell] + search.tolls[target], -1 - target)
        _expand(search, cell)
    return PAUSED


@kernel
def trace_back(search_at: int, cell: int, cells: Array) -> int:
    """Write the route's cells, from `cell` back to the first, and give their count."""
    search = _open_search(search_at)
    cells[0], count = cell, 1
    while search.came_by[cell] != FROM_NOWHERE:
        move, previous = search.moves[search.came_by[cell]], 0
        for index in range(len(search.axes)):
            axis = search.axes[index]
            previous += (cell // axis.stride - move.step[index]) % axis.size * axis.stride
        cell = cells[count] = previous
        count += 1
    return count
