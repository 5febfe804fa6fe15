"""Assembling patches into cells: the surfaces around each region of space, where more than two faces meet at edges.

A cell grows from one side of a patch. At each open edge it takes the next patch around that edge, so it does not depend
on which way the faces were written. A patch between two cells belongs to both.
"""

import math
from collections import Counter, deque
from dataclasses import dataclass, field

import numpy as np

from cspace.collision.solids.topology import COINCIDENT, Patches, members_of
from robots.values import FloatArray, IntArray

# These keep the cost linear, however tangled the mesh is.
_MAX_TRIES_PER_EDGE = 16
_MAX_TRIES_PER_PATCH = 64
# Each patch that lies on another can seed the same large cell again. Past this many faces, the third copy is the last.
_MAX_REPEATED_FACES, _MAX_REPEATS = 2000, 3


@dataclass
class Cell:
    # For each patch, 1 if it is taken as it is oriented, and -1 if reversed. Either way the region is behind it.
    signs: dict[int, int] = field(default_factory=dict)
    # For each edge that it has met, how many more times it runs up than down, and the last patch to run along it.
    runs: dict[int, int] = field(default_factory=dict)
    owner: dict[int, int] = field(default_factory=dict)

    @property
    def closed(self) -> bool:
        return not any(self.runs.values())


class Junctions:
    """The patches around each edge, in order of angle."""

    def __init__(self, vertices: FloatArray, faces: IntArray, patches: Patches) -> None:
        rims, count = patches.rims, len(patches.closed)
        edge = np.unique(rims.edge, return_inverse=True)[1]
        low, high = vertices[np.minimum(rims.start, rims.end)], vertices[np.maximum(rims.start, rims.end)]
        length = np.linalg.norm(high - low, axis=1)
        axis = (high - low) / length[:, None]
        across = np.cross(axis, np.eye(3)[np.abs(axis).argmin(axis=1)])
        inward = vertices[faces[patches.row[rims.face]]].mean(axis=1) - low
        angle = np.arctan2((inward * np.cross(axis, across)).sum(axis=1), (inward * across).sum(axis=1))
        order = np.lexsort([angle, edge])
        edge, face, run = edge[order], rims.face[order], np.where(rims.start < rims.end, 1, -1)[order]
        firsts = np.flatnonzero(np.diff(edge, prepend=-1))
        copies = patches.copies[face]
        # Closed bodies bring faces to an edge in pairs. An odd one is a fin, or is next to a hole.
        odd = np.add.reduceat(copies, firsts) // np.gcd.reduceat(copies, firsts) % 2 == 1

        self._firsts, self._odd = [*firsts.tolist(), len(edge)], odd.tolist()
        self._length, self._angle = length[order][firsts].tolist(), angle[order].tolist()
        self._patch, self._run = patches.patch[face].tolist(), run.tolist()
        self._rim = [
            dict(zip(edge[rows].tolist(), rows.tolist(), strict=True))
            for rows in members_of(patches.patch[face], count)
        ]
        self._tries, self._size = [0] * count, np.bincount(patches.patch).tolist()
        self._repeated_faces = 0

    def cells(self, seeds: list[int]) -> list[Cell]:
        """The closed cells that the seeds bound, and then open ones, so that each seed is in at least one."""
        usable = self._without_free_edges()
        cells = [cell for cell in self._grown_from(seeds, usable, True) if cell.closed]
        taken = {patch for cell in cells for patch in cell.signs}
        return cells + self._grown_from([seed for seed in seeds if seed not in taken], [True] * len(usable), False)

    def _without_free_edges(self) -> list[bool]:
        """The patches that are left when those with an edge of their own are removed, again and again."""
        usable, degree = [True] * len(self._rim), np.diff(self._firsts).tolist()
        free = [edge for edge, count in enumerate(degree) if count == 1]
        for edge in free:
            for patch in self._patch[self._firsts[edge] : self._firsts[edge + 1]]:
                if usable[patch]:
                    usable[patch] = False
                    for other in self._rim[patch]:
                        degree[other] -= 1
                        if degree[other] == 1:
                            free.append(other)
        return usable

    def _grown_from(self, seeds: list[int], usable: list[bool], watertight: bool) -> list[Cell]:
        self._tries = [0] * len(usable)
        cells: list[Cell] = []
        seen = Counter[tuple[int, int]]()
        for seed in seeds:
            for sign in (1, -1):
                if usable[seed] and (seed, sign) not in seen:
                    cell = self._grow(seed, sign, usable, watertight)
                    repeats = sum(self._size[side[0]] for side in cell.signs.items() if seen[side] >= _MAX_REPEATS)
                    self._repeated_faces += repeats
                    if repeats and self._repeated_faces > _MAX_REPEATED_FACES:
                        self._add(cell := Cell(), seed, sign)
                    seen.update(cell.signs.items())
                    cells.append(cell)
        return cells

    def _grow(self, seed: int, sign: int, usable: list[bool], watertight: bool) -> Cell:
        """Unless the patches are `watertight`, odd edges come last, and must not lead out through a hole."""
        cell, queue = Cell(), deque[int]()
        step: tuple[int, int] | None = seed, sign
        while True:
            if step:
                self._add(cell, *step)
                for edge in self._rim[step[0]]:
                    (queue.append if self._odd[edge] else queue.appendleft)(edge)
            if not queue:
                break
            edge = queue.popleft()
            step = self._next(cell, edge, usable, self._odd[edge] and not watertight) if cell.runs[edge] else None
        if not cell.closed:
            for patch, side in list(cell.signs.items()):
                if patch != seed and self._lengthening(cell, patch, -side)[0] < 0:
                    self._add(cell, patch, -side)
                    del cell.signs[patch]
        return cell

    def _add(self, cell: Cell, patch: int, sign: int) -> None:
        cell.signs[patch] = sign
        for edge, row in self._rim[patch].items():
            cell.runs[edge] = cell.runs.get(edge, 0) + sign * self._run[row]
            cell.owner[edge] = patch

    def _lengthening(self, cell: Cell, patch: int, sign: int) -> tuple[float, float]:
        """How much longer the cell's rim would get with the patch: in all, and at the edges that it has met."""
        new = met = 0.0
        for edge, row in self._rim[patch].items():
            if (runs := cell.runs.get(edge)) is None:
                new += self._length[edge]
            else:
                met += self._length[edge] * (abs(runs + sign * self._run[row]) - abs(runs))
        return new + met, met

    def _next(self, cell: Cell, edge: int, usable: list[bool], must_shorten: bool) -> tuple[int, int] | None:
        """The first patch around an open edge that fits the cell, and its sign."""
        first, count = self._firsts[edge], self._firsts[edge + 1] - self._firsts[edge]
        own, run = self._rim[cell.owner[edge]][edge], 1 if cell.runs[edge] > 0 else -1
        # A face that runs up an edge has its back towards smaller angles.
        for turn in range(1, min(count, _MAX_TRIES_PER_EDGE)):
            row = first + (own - first - run * turn) % count
            patch, sign = self._patch[row], -run * self._run[row]
            if patch in cell.signs or not usable[patch] or self._tries[patch] >= _MAX_TRIES_PER_PATCH:
                continue
            if abs(math.remainder(self._angle[row] - self._angle[own], math.tau)) < COINCIDENT:
                continue
            self._tries[patch] += 1
            total, met = self._lengthening(cell, patch, sign)
            if (total if must_shorten else met) < 0:
                return patch, sign
        return None
