"""Which of a mesh's open surfaces are bodies: those that are nearly closed, alone or together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cspace.collision.solids.body_tree import WindingField
from cspace.collision.solids.seams import joined_by_seams, rim_samples
from cspace.collision.solids.surfaces import Soup, Surface, surface_samples
from cspace.collision.solids.topology import members_of
from robots.values import BoolArray, FloatArray, IntArray

# A surface that is flatter than this has next to no inside.
_MAX_FLATNESS = 0.99
# The winding number just behind a face is 0.5 on a sheet. On a body it is 1, give or take what the sheet adds.
_ON_A_BODY = (0.52, 0.6, 0.7)
_BORE_SAMPLES = 100


@dataclass(frozen=True)
class OpenSurface:
    surface: Surface
    # The two ends of each edge of its rim.
    rim: FloatArray
    # Which faces to reverse so that each patch faces as most of it was written, whatever its neighbours do.
    flipped_as_written: BoolArray


def find_open_bodies(
    soup: Soup, opened: Sequence[OpenSurface], closed: Sequence[Surface], solid: bool
) -> tuple[list[Surface], list[Surface]]:
    """The bodies that are nearly closed; and those that are solid although they are not, which have no cavities."""
    if not opened:
        return [], []
    written = [replace(one.surface, flipped=one.flipped_as_written) for one in opened]
    # A patch grows into a cell from each of its sides. Those that face inwards are mostly the space around the others.
    inner = covering(soup, [*closed, *(one.surface for one in opened if one.surface.volume > 0)])
    outer = [one.surface for one in opened if one.surface.volume <= 0 and inner[one.surface.rows].all()]
    opened = [one for one in opened if one.surface.volume > 0 or not inner[one.surface.rows].all()]
    if not opened:
        return [], []
    pieces = [_as_written(soup, one.surface) for one in opened]
    rims = np.concatenate([one.rim for one in opened])
    piece: IntArray = np.repeat(np.arange(len(opened)), [len(one.rim) for one in opened])
    points, piece, spacing = rim_samples(piece, rims[:, 0], rims[:, 1])
    bodies: list[Surface] = []
    rest = members_of(joined_by_seams(len(pieces), points, piece, spacing))
    for group in rest:
        bodies += _bodies_among(soup, [pieces[one] for one in group])
    taken = covering(soup, [*closed, *bodies])
    for surface in outer:
        if (missed := ~taken[surface.rows]).any() and soup.is_nearly_closed(surface.reversed(), missed):
            bodies.append(surface.reversed())
    taken = covering(soup, [*closed, *bodies])
    rest = [left for group in rest if len(left := group[[not taken[pieces[one].rows].all() for one in group]])]
    if not rest:
        return bodies, []
    groups = [_merged(soup, [pieces[one] for one in group]) for group in rest]
    together = _merged(soup, [pieces[one] for group in rest for one in group])
    if solid:
        loose = [*groups, together] if len(groups) > 1 else groups
        # Open surfaces may also enclose a space with each other's help. A flat sheet would only blur their outlines.
        sheets = covering(soup, [group for group in groups if group.flatness >= _MAX_FLATNESS])
        if len(curved := [surface for surface in written if not sheets[surface.rows].all()]) > 1:
            loose = [*loose, _merged(soup, curved)]
        return bodies, [body for body in loose if body.flatness < _MAX_FLATNESS]
    if len(groups) > 1 and soup.is_nearly_closed(together):
        return bodies, [together]
    others = [*bodies, *(body for body in closed if not body.watertight)]
    if not others or not soup.is_nearly_closed(soup.joined([*others, together])):
        return bodies, []
    # A small open part of a mesh that is nearly closed as a whole is a body if its rim is buried in another.
    tree, samples, stubs = soup.body_tree(others), members_of(piece, len(pieces)), []
    for group, surface in zip(rest, groups, strict=True):
        if surface.flatness < _MAX_FLATNESS:
            rim = points[np.concatenate([samples[one] for one in group])]
            if tree.holds(rim + 0.02 * (rim - soup.centres[surface.rows].mean(axis=0))).mean() > 0.5:
                stubs.append(surface)
    return bodies, stubs


def covering(soup: Soup, surfaces: Sequence[Surface]) -> BoolArray:
    """For each face, whether it is in one of the surfaces."""
    covered = np.zeros(len(soup.areas), np.bool_)
    for surface in surfaces:
        covered[surface.rows] = True
    return covered


def _bodies_among(soup: Soup, pieces: Sequence[Surface]) -> list[Surface]:
    """Of pieces whose rims run side by side."""
    alone = [_closed_part(soup, piece.outwards()) for piece in pieces]
    bodies = [body for body in alone if body]
    if len(pieces) > 1 and soup.is_nearly_closed(whole := _merged(soup, pieces)):
        return [whole] if _has_bore(soup, whole, bodies) else [whole, *bodies]
    left = [piece for piece, body in zip(pieces, alone, strict=True) if not body]
    if len(left) > 1 and soup.is_nearly_closed(whole := _facing_apart(soup, left)):
        bodies.append(whole)
    return bodies


def _has_bore(soup: Soup, whole: Surface, parts: Sequence[Surface]) -> bool:
    """Whether a part that is nearly closed faces inwards and is empty, like the inner skin of a pipe."""
    inward = [part for part in parts if part.facing * whole.facing < 0]
    if not inward:
        return False
    field = WindingField(soup.triangles(whole))
    points, normals = surface_samples(soup.triangles(soup.joined(inward)), _BORE_SAMPLES)
    return bool((np.abs(field.at(points - 1e-4 * field.radius * normals)) < 0.5).all())


def _as_written(soup: Soup, surface: Surface) -> Surface:
    areas = soup.areas[surface.rows]
    return surface.reversed() if areas @ surface.flipped > areas.sum() / 2 else surface


def _merged(soup: Soup, pieces: Sequence[Surface]) -> Surface:
    """Patches of one surface keep their sides relative to each other. A face in several of them counts once."""
    whole = soup.joined(pieces)
    rows, first = np.unique(whole.rows, return_index=True)
    return soup.surface(rows, whole.flipped[first], np.full(len(rows), float(whole.facing))).outwards()


def _facing_apart(soup: Soup, pieces: Sequence[Surface]) -> Surface:
    """Patches of one surface that were written facing different ways, each turned away from their middle."""
    middle = soup.centres[np.concatenate([piece.rows for piece in pieces])].mean(axis=0)

    def turned(piece: Surface) -> Surface:
        heights = ((soup.centres[piece.rows] - middle) * soup.area_vectors[piece.rows]).sum(axis=1)
        return piece if np.where(piece.flipped, -heights, heights).sum() > 0 else piece.reversed()

    return _merged(soup, [turned(piece) for piece in pieces])


def _closed_part(soup: Soup, surface: Surface) -> Surface | None:
    """The surface if it is nearly closed; or else what is left without a sheet that hangs from a hole's edge."""
    if len(surface.rows) < 3 or surface.flatness > 1 - 1e-6:
        return None
    if soup.is_nearly_closed(surface):
        return surface
    triangles = soup.triangles(surface)
    field = WindingField(triangles)
    areas = np.where(surface.flipped, -1, 1) * (soup.areas[surface.rows] + 1e-300)
    step = 1e-5 * field.radius * soup.area_vectors[surface.rows] / areas[:, None]
    # The number jumps by one across a face, so this is the larger of its sizes on the two sides.
    numbers = np.abs(field.at(soup.centres[surface.rows] - step) - 0.5) + 0.5
    choices = [numbers > least for least in _ON_A_BODY]
    if len(sure := triangles[choices[-1]]):
        # A face that lies along the sheet can pass for a part of it, but stays within the body's bounds.
        choices.append(((triangles >= sure.min(axis=(0, 1))) & (triangles <= sure.max(axis=(0, 1)))).all(axis=(1, 2)))
    for kept in choices:
        if 3 <= kept.sum() < len(kept):
            part = soup.surface(surface.rows[kept], surface.flipped[kept], np.zeros(kept.sum())).outwards()
            if soup.is_nearly_closed(part):
                return part
    return None
