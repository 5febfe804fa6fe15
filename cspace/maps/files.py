"""Maps on disk. docs/formats.md describes the archive."""

import math
from pathlib import Path

import numpy as np

from cspace.earlier_versions import has_terms
from cspace.errors import SpaceError
from cspace.maps.cells import MAX_AXES, AnyCells, Cells, MappedSpace
from robots.digests import DIGEST_VERSION, formatted
from robots.formats.archives import read_archive, write_archive
from robots.model.earlier_versions import V0_1, V0_2
from robots.values import assign

FORMAT, VERSION = "cspace map", 1
# What follows the four terms of a map's space, in each version of the digests.
_DIGEST_VERSIONS = {(): V0_1, ("exact",): V0_2, (str(DIGEST_VERSION),): DIGEST_VERSION}

_ARRAYS = {
    "joints": ("U", 1),
    "obstacles": ("U", 1),
    "space": ("U", 1),
    "shape": ("i", 1),
    "columns": ("i", 1),
    "wraps": ("i", 1),
    "growth": ("i", 1),
    "axes": ("f", 1),
    "fixed": ("f", 1),
    "layers": ("u", 2),
}


def _identity(space: MappedSpace | None) -> list[str]:
    if space is None:
        return []
    robot, scene, margin, self_margin = space._validator.terms
    return [robot, scene, formatted(margin), formatted(self_margin), str(DIGEST_VERSION)]


def _is_drawn_for(space: MappedSpace, identity: list[str]) -> bool:
    """One that was drawn at an earlier version's default margins serves too, since every route is proven anew."""
    try:
        robot, scene, margin, self_margin, *rest = identity
        terms, version = (robot, scene, float(margin), float(self_margin)), _DIGEST_VERSIONS[tuple(rest)]
    except (ValueError, KeyError):
        return False
    return has_terms(space._validator, terms, version)


def write_map(cells: Cells, path: Path) -> None:
    layers = cells.blocked, cells.self_shadow, *cells.shadows.values()
    arrays = {
        "joints": np.array(cells.joints, np.str_),
        "obstacles": np.array(list(cells.shadows), np.str_),
        "space": np.array(_identity(cells.space) or cells._drawn_for, np.str_),
        "shape": cells.blocked.shape,
        "columns": cells._columns,
        "wraps": cells._wraps.astype(np.int64),
        "growth": [cells._growth],
        "axes": np.concatenate(cells.axes),
        "fixed": cells.fixed,
        "layers": np.array([np.packbits(layer) for layer in layers]),
    }
    write_archive(path, FORMAT, VERSION, arrays)


def read_map(kind: type[AnyCells], path: Path, space: MappedSpace | None) -> AnyCells:
    joints, obstacles, identity, shape, columns, wraps, growth, axes, fixed, packed = read_archive(
        path, FORMAT, VERSION, _ARRAYS
    ).values()
    sizes = tuple(shape.tolist())
    count = math.prod(sizes)
    if not (
        1 <= len(joints) == len(sizes) == len(columns) == len(wraps) <= MAX_AXES
        and min(sizes) > 0
        and len(growth) == 1
        and len(axes) == sum(sizes)
        and packed.shape == (len(obstacles) + 2, (count + 7) // 8)
        and ((columns >= 0) & (columns < len(fixed))).all()
    ):
        raise SpaceError(f"{path} is damaged: the sizes of its arrays do not agree")
    if space is not None and (not _is_drawn_for(space, identity.tolist()) or len(fixed) != len(space.robot.lower)):
        raise SpaceError(
            f"{path} was drawn for another robot, scene or margin; draw it again, or load it with no space"
        )
    blocked, own, *shadows = (np.unpackbits(row, count=count).view(np.bool_).reshape(sizes) for row in packed)
    named = dict(zip(obstacles.tolist(), shadows, strict=True))
    cells = kind._make(None, joints.tolist(), np.split(axes, shape.cumsum()[:-1]), fixed, blocked, named, own)
    assign(
        cells,
        space=space,
        _columns=columns.tolist(),
        _wraps=wraps != 0,
        _growth=max(int(growth[0]), 0),
        _drawn_for=identity.tolist(),
    )
    return cells
