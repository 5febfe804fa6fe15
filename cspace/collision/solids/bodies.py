"""Finding the solid bodies in a mesh. Each is judged by itself, and the solid is their union.

Faces are joined by the file's own vertex numbers, then by position, then to within rounding. Each step takes out the
shells that it closes. What remains is assembled into cells, and the open ones are joined across narrow gaps.
"""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from cspace.collision.solids.body_tree import BodyTree, WindingField
from cspace.collision.solids.cavities import find_cavities, is_void
from cspace.collision.solids.cells import Cell, Junctions
from cspace.collision.solids.open_bodies import OpenSurface, covering, find_open_bodies
from cspace.collision.solids.seams import rounding_of, split_at_junctions, welded_within
from cspace.collision.solids.surfaces import Soup, Surface
from cspace.collision.solids.topology import Patches, find_patches, members_of, used_vertices
from robots.values import FloatArray, IntArray, cached_property

_MAX_PROBED_FACES = 200


def find_bodies(vertices: FloatArray, faces: IntArray, welded: IntArray, solid: bool) -> list[list[Surface]]:
    """Each body's outer surface, and then its cavities, all facing out of the matter.

    `welded` is the faces again, with one number for the vertices at one place. If `solid`, surfaces that are wide
    open are bodies too.
    """
    finder = _Finder(vertices, welded)
    # In a file such as an STL no two faces share a vertex, so its own numbers join nothing.
    if np.bincount(faces.ravel()).max() > 1:
        finder.take_closed_shells(faces)
    finder.take_closed_shells(welded)
    opened = finder.take_cells() if finder.left.any() else []
    found, loose = find_open_bodies(finder.soup, opened, finder.closed, solid)
    bodies = finder.closed + found
    # A cavity that was written twice would otherwise be filled by its own copy.
    bodies = _without_repeats(bodies, finder.rounded if {1, -1} <= {body.facing for body in bodies} else welded)
    cavities = find_cavities(finder.soup, bodies, 2 * finder.tolerance)
    solids = {number: [body] for number, body in enumerate(bodies) if number not in cavities}
    for cavity, parent in cavities.items():
        solids[parent].append(bodies[cavity].reversed())
    hollow = covering(finder.soup, [bodies[number] for number in {*cavities, *cavities.values()}])
    loose = [
        finder.soup.surface(one.rows[kept], one.flipped[kept]) for one in loose if (kept := ~hollow[one.rows]).any()
    ]
    return [*solids.values(), *([body] for body in loose)]


def _without_repeats(bodies: list[Surface], faces: IntArray) -> list[Surface]:
    """One of each set of bodies with the same faces. If they face different ways, it faces neither."""
    if len({len(body.rows) for body in bodies}) == len(bodies):
        return bodies
    alike: dict[bytes, list[Surface]] = {}
    for body in bodies:
        corners = np.sort(faces[body.rows], axis=1)
        alike.setdefault(corners[np.lexsort(corners.T)].tobytes(), []).append(body)
    return [
        same[0] if len({body.facing for body in same}) == 1 else replace(same[0], facing=0) for same in alike.values()
    ]


class _Finder:
    def __init__(self, vertices: FloatArray, welded: IntArray) -> None:
        self._vertices, self._welded = vertices, welded
        self.soup, self.tolerance = Soup(vertices[welded]), rounding_of(vertices[used_vertices(welded)])
        self.closed: list[Surface] = []
        # The faces that are in no closed shell yet.
        self.left = (welded != np.roll(welded, 1, axis=1)).all(axis=1)

    @cached_property
    def rounded(self) -> IntArray:
        """The faces, with one number for the vertices that are within rounding of each other."""
        return welded_within(self._vertices, used_vertices(self._welded), self.tolerance)[self._welded]

    def take_closed_shells(self, faces: IntArray, exact: bool = True) -> None:
        rows = np.flatnonzero(self.left)
        if not len(rows):
            return
        patches = find_patches(self._vertices, faces[rows])
        members = np.flatnonzero(patches.closed[patches.patch])
        # The last entry answers for faces that welding has collapsed.
        left = np.append(np.ones(len(patches.row), np.bool_), False)
        for own in members_of(np.unique(patches.patch[members], return_inverse=True)[1]):
            shell = self._surface(rows, patches, members[own], 1, exact)
            if not self.soup.is_thin(shell, self.tolerance):
                self.closed.append(shell.outwards())
                left[members[own]] = False
        self.left[rows] = left[patches.face_of_row]

    def take_cells(self) -> list[OpenSurface]:
        """Add the closed cells that hold matter to `closed`, and give the open ones."""
        faces = self.rounded
        if (faces != self._welded).any():
            self.take_closed_shells(faces, exact=False)
        # A sliver has no direction to be sorted by. Without it there is a T-junction.
        corners = self._vertices[faces]
        longest = np.linalg.norm(corners - corners[:, [1, 2, 0]], axis=2).max(axis=1)
        self.left &= 2 * self.soup.areas > longest * self.tolerance / 4
        if not self.left.any():
            return []
        rows = self._with_lids(faces)
        patches = find_patches(self._vertices, faces[rows], partial(split_at_junctions, self._vertices, self.tolerance))
        members = members_of(patches.patch)
        seeds = np.unique(patches.patch[patches.face_of_row[self.left[rows] & (patches.face_of_row >= 0)]])
        cells = [Cell({seed: 1}) for seed in seeds[patches.closed[seeds]].tolist()]
        if not patches.closed[seeds].all():
            cells += Junctions(self._vertices, faces[rows], patches).cells(seeds[~patches.closed[seeds]].tolist())

        def surface_of(cell: Cell) -> Surface:
            own = np.concatenate([members[patch] for patch in cell.signs])
            signs = np.repeat(list(cell.signs.values()), [len(members[patch]) for patch in cell.signs])
            order = np.argsort(own)
            surface = self._surface(rows, patches, own[order], signs[order], False)
            return replace(surface, watertight=True) if cell.closed and self._is_watertight(surface) else surface

        self._take_filled([(cell, surface_of(cell)) for cell in cells if cell.closed], rows, patches)
        distinct = {frozenset(cell.signs): cell for cell in cells if not cell.closed}
        rim_rows = members_of(patches.patch[patches.rims.face], len(members))
        ends = self._vertices[np.column_stack([patches.rims.start, patches.rims.end])] - self.soup.origin
        opened, as_written = [], np.zeros(len(faces), np.bool_)
        as_written[rows[patches.row]] = patches.flipped
        for cell in distinct.values():
            rim = np.concatenate([rim_rows[patch] for patch in cell.signs])
            if len(cell.signs) > 1:
                _, first, uses = np.unique(patches.rims.edge[rim], return_index=True, return_counts=True)
                rim = rim[first[uses % 2 == 1]] if (uses % 2).any() else rim
            surface = surface_of(cell)
            opened.append(OpenSurface(surface, ends[rim], as_written[surface.rows]))
        return opened

    def _with_lids(self, faces: IntArray) -> IntArray:
        """The faces that are left, and the closed shells whose faces may close them, as when a wall is written once."""
        used, chosen = np.zeros(len(self._vertices), np.bool_), self.left.copy()
        used[faces[self.left]] = True
        for shell in self.closed:
            corners = faces[shell.rows]
            if used[corners].any() and len(np.unique(corners[used[corners]])) > 2:
                chosen[shell.rows] = True
        return np.flatnonzero(chosen)

    def _surface(
        self, rows: IntArray, patches: Patches, own: IntArray, signs: IntArray | int, watertight: bool
    ) -> Surface:
        agreement = signs * patches.net[own] / patches.copies[own]
        return self.soup.surface(rows[patches.row[own]], patches.flipped[own] ^ (signs < 0), agreement, watertight)

    def _is_watertight(self, surface: Surface) -> bool:
        faces = np.where(surface.flipped[:, None], self._welded[surface.rows, ::-1], self._welded[surface.rows])
        start, end = faces.ravel(), faces[:, [1, 2, 0]].ravel()
        return bool((np.sort(start << 32 | end) == np.sort(end << 32 | start)).all())

    def _by_rays(self, cells: list[Surface]) -> BodyTree:
        """Closed cells may have cracks, which a ray seldom finds. For sampling, that beats slow winding numbers."""
        return self.soup.body_tree([replace(cell, watertight=True) for cell in cells])

    def _take_filled(self, cells: list[tuple[Cell, Surface]], rows: IntArray, patches: Patches) -> None:
        """Leave out the cells that only repeat the walls of others: the space around them, and voids between them."""
        cells = [(cell, surface) for cell, surface in cells if not self.soup.is_thin(surface, self.tolerance)]
        inner = [(cell, surface) for cell, surface in cells if surface.volume > 0]
        outer = [(cell, surface.reversed()) for cell, surface in cells if surface.volume <= 0]
        uses = Counter(patch for cell, _ in inner for patch in cell.signs)
        written = None
        for cell, surface in inner:
            if surface.facing and all(uses[patch] > 1 for patch in cell.signs):
                if written is None:
                    walls = np.isin(patches.patch, list(uses))[patches.face_of_row] & (patches.face_of_row >= 0)
                    written = WindingField(self._vertices[self._welded[rows[walls]]] - self.soup.origin)
                if is_void(self.soup, surface, written, self.tolerance):
                    continue
            self.closed.append(surface)
        # Where bodies cut through each other, the inner cells may miss a part of what an outer one encloses.
        known = self._by_rays([surface for _, surface in inner]) if inner and outer else None
        for cell, surface in outer:
            if known and all(uses[patch] for patch in cell.signs):
                points = self.soup.beside(
                    surface.rows[:: 1 + len(surface.rows) // _MAX_PROBED_FACES], 4 * self.tolerance
                )
                if not self._by_rays([surface]).holds(points[~known.holds(points)]).any():
                    continue
            self.closed.append(surface)
