"""A* on a grid of one to four axes: the kernel, and the tables that it needs."""

import functools
import itertools
import math

import numpy as np

from planners.search.heap import Heap, pop, push
from robots._jit.bundle import Address, Bundle, integer, nested, opener, real, table
from robots._jit.compiler import inline, internal, kernel
from robots.values import FloatArray, IntArray, RecordArray

# Bits of a cell's state.
BLOCKED, OPEN, CLOSED, HAS_BAN, TARGET, ON_RIM = 1, 2, 4, 8, 16, 32
# What `run` gives, when not the index of the target that it reached.
EXHAUSTED, PAUSED = -1, -2
# The move that led to a cell where the search began.
FROM_NOWHERE = 255

_CELLS_IN_A_SLICE = 100_000
# Estimates that differ by less than this fraction are equal but for rounding.
_TIE = 1 + 1e-13

MOVE = np.dtype(
    [
        ("step", "i8", 4),
        # The change in a cell's index, away from the rim.
        ("offset", "i8"),
        ("length", "f8"),
        # The moves to the other cells that this one's box spans. All must be free, or it cuts a corner.
        ("parts", "i8", 14),
        ("part_count", "i8"),
    ]
)
AXIS = np.dtype([("size", "i8"), ("stride", "i8"), ("per_stride", "f8"), ("spacing", "f8"), ("wraps", "i8")])


class GridSearch(Bundle):
    axes: RecordArray = table(AXIS)
    moves: RecordArray = table(MOVE)
    diagonal: int = integer()
    # Whether the cells are squares in two axes, where the length of the best route through open space is known.
    octile: int = integer()
    # For each cell. `cost` and `came_by` mean something only where the cell is OPEN.
    state: IntArray = table(np.uint8)
    cost: FloatArray = table(np.float64)
    came_by: IntArray = table(np.uint8)
    # For each cell, what entering it multiplies a move's length by; or empty.
    factors: FloatArray = table(np.float32)
    # Moves whose sweep failed, sorted, each as cell * len(moves) + move.
    bans: IntArray = table(np.int64)
    # Cells from which a goal is in reach, and the cost that remains from each.
    targets: IntArray = table(np.int64)
    tolls: FloatArray = table(np.float64)
    # Open cells. Those whose estimate is `level`, the least there is, skip the heap and go on the stack.
    heap: Heap = nested(Heap)
    stack: IntArray = table(np.int64)
    stack_size: int = integer()
    level: float = real()
    # Rows of coordinates: of each target, and last of the cell in hand.
    places: IntArray = table(np.int64, 2)


_open_search = opener(GridSearch)


@functools.lru_cache(maxsize=32)
def grid_tables(
    shape: tuple[int, ...], spacings: tuple[float, ...], wraps: tuple[bool, ...], diagonal: bool, least_step: int = -1
) -> tuple[RecordArray, RecordArray]:
    """The axes and the moves. With a `least_step` of 0, none goes back along an axis."""
    count, strides = len(shape), np.cumprod([1, *shape[:0:-1]])[::-1]
    steps = sorted(itertools.product(range(least_step, 2), repeat=count), key=np.count_nonzero)[
        1 : None if diagonal else 2 * count + 1
    ]
    moves = np.zeros(len(steps), MOVE)
    for move, step in zip(moves, steps, strict=True):
        parts = [
            index
            for index, other in enumerate(steps)
            if other != step and all(a in (0, b) for a, b in zip(other, step, strict=True))
        ]
        move["step"][:count], move["offset"], move["length"] = (
            step,
            strides @ step,
            np.linalg.norm(np.multiply(spacings, step)),
        )
        move["parts"][: len(parts)], move["part_count"] = parts, len(parts)
    return np.array(list(zip(shape, strides, 1 / strides, spacings, wraps, strict=True)), AXIS), moves


@inline
def _locate(axes: RecordArray, cell: int, place: IntArray) -> None:
    for index in range(len(axes)):
        # Multiplying is faster than dividing, and exact for any map that fits in memory.
        place[index] = int((cell + 0.5) * axes[index].per_stride)
        cell -= place[index] * axes[index].stride


@internal
def _across_rim(search: GridSearch, cell: int, number: int, sign: int) -> int:
    """The cell that a move, or with `sign` -1 its reverse, leads to; or -1 if it leaves the map."""
    neighbour = 0
    for index in range(len(search.axes)):
        axis = search.axes[index]
        place = cell // axis.stride % axis.size + sign * search.moves[number].step[index]
        if not (axis.wraps or 0 <= place < axis.size):
            return -1
        neighbour += place % axis.size * axis.stride
    return neighbour


@inline
def _remaining(search: GridSearch, axes: RecordArray, places: IntArray, tolls: FloatArray, step: IntArray) -> float:
    """A lower bound on the cost to a goal, from the neighbour that is a `step` from the cell in hand."""
    least = math.inf
    for target in range(len(tolls)):
        total = square = longest = 0.0
        for index in range(len(axes)):
            axis = axes[index]
            cells = abs(places[len(tolls), index] + step[index] - places[target, index])
            span = (min(cells, axis.size - cells) if axis.wraps else cells) * axis.spacing
            total, square, longest = total + span, square + span * span, max(longest, span)
        if search.diagonal:
            total = longest + (total - longest) * (math.sqrt(2) - 1) if search.octile else math.sqrt(square)
        least = min(least, total + tolls[target])
    return least


@internal
def _is_obstructed(search: GridSearch, cell: int, number: int) -> bool:
    """Whether a move cuts a corner, or is banned."""
    move, bans = search.moves[number], search.bans
    for index in range(move.part_count):
        part = move.parts[index]
        beside = _across_rim(search, cell, part, 1) if search.state[cell] & ON_RIM else cell + search.moves[part].offset
        if search.state[beside] & BLOCKED:
            return True
    low, high, key = 0, len(bans), cell * len(search.moves) + number
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if bans[middle] < key else (low, middle)
    return low < len(bans) and bans[low] == key


@kernel
def run(search_at: Address) -> int:
    """Go on with a search. A negative cell in the heap stands for arriving at a goal from target -1 - cell."""
    search = _open_search(search_at)
    axes, moves, state, costs, came_by = search.axes, search.moves, search.state, search.cost, search.came_by
    heap, stack, places, tolls, factors = search.heap, search.stack, search.places, search.tolls, search.factors
    top, level, here = search.stack_size, search.level, search.places[len(tolls)]
    room = min(len(stack), len(heap.entries)) - len(moves) - len(tolls)
    for target in range(len(tolls)):
        _locate(axes, search.targets[target], places[target])
    for _ in range(_CELLS_IN_A_SLICE):
        if max(top, heap.size) > room:
            break
        if top:
            top -= 1
            cell = stack[top]
        elif heap.size:
            level = heap.entries[0].priority * _TIE
            cell = pop(heap)
            if cell < 0:
                return -1 - cell
        else:
            return EXHAUSTED
        own = state[cell]
        if own & CLOSED:
            continue
        state[cell], so_far = own | CLOSED, costs[cell]
        for target in range(len(tolls) if own & TARGET else 0):
            if search.targets[target] == cell:
                if so_far + tolls[target] <= level:
                    return target
                push(heap, so_far + tolls[target], -1 - target)
        _locate(axes, cell, here)
        for number in range(len(moves)):
            move = moves[number]
            neighbour = _across_rim(search, cell, number, 1) if own & ON_RIM else cell + move.offset
            if neighbour < 0 or state[neighbour] & (BLOCKED | CLOSED):
                continue
            cost = so_far + move.length * (factors[neighbour] if len(factors) else 1.0)
            if state[neighbour] & OPEN and costs[neighbour] <= cost:
                continue
            if (move.part_count or own & HAS_BAN) and _is_obstructed(search, cell, number):
                continue
            state[neighbour] |= OPEN
            costs[neighbour], came_by[neighbour] = cost, number
            estimate = cost + _remaining(search, axes, places, tolls, move.step)
            if estimate <= level:
                stack[top] = neighbour
                top += 1
            else:
                push(heap, estimate, neighbour)
    search.stack_size, search.level = top, level
    return PAUSED


@kernel
def trace_back(search_at: Address, cell: int, cells: IntArray) -> int:
    """Write the route's cells, from `cell` back to the first, and give their count."""
    search = _open_search(search_at)
    cells[0], count = cell, 1
    while search.came_by[cell] != FROM_NOWHERE:
        number = search.came_by[cell]
        on_rim = search.state[cell] & ON_RIM
        cell = cells[count] = _across_rim(search, cell, number, -1) if on_rim else cell - search.moves[number].offset
        count += 1
    return count
