"""A binary heap for kernels. Its callers see that there is room."""

import numpy as np

from robots._jit.bundle import Bundle, integer, table
from robots._jit.compiler import inline
from robots.values import RecordArray

ENTRY = np.dtype([("priority", "f8"), ("item", "i8")])


class Heap(Bundle):
    entries: RecordArray = table(ENTRY)
    size: int = integer()


@inline
def push(heap: Heap, priority: float, item: int) -> None:
    entries, slot = heap.entries, heap.size
    heap.size += 1
    while slot and entries[(slot - 1) >> 1].priority > priority:
        entries[slot] = entries[(slot - 1) >> 1]
        slot = (slot - 1) >> 1
    entries[slot].priority, entries[slot].item = priority, item


@inline
def pop(heap: Heap) -> int:
    """The item of least priority."""
    entries, size = heap.entries, heap.size - 1
    heap.size = size
    item, slot, child = entries[0].item, 0, 1
    while child < size:
        # The last entry still lies just past the end, so the second child can always be read.
        child += entries[child + 1].priority < entries[child].priority
        if entries[child].priority >= entries[size].priority:
            break
        entries[slot] = entries[child]
        slot, child = child, 2 * child + 1
    entries[slot] = entries[size]
    return item
