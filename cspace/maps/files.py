"""Maps on disk. docs/formats.md describes the archive."""

import math
from pathlib import Path

import numpy as np

from cspace.errors import SpaceError
from cspace.maps.map import MAX_AXES, Map
from cspace.space import Space, has_terms, scene_digest_of
from robots.digests import spelt
from robots.formats.archives import read_archive, write_archive
from robots.values import assign

FORMAT, VERSION = "cspace map", 1
# Ends the names of a space, except in a file of version 0.1.0.
_EXACT_DIGESTS = "exact"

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


def _identity(space: Space | None) -> list[str]:
    if space is None:
        return []
    return [space.robot.digest, scene_digest_of(space), spelt(space.margin), spelt(space.self_margin), _EXACT_DIGESTS]


def _is_drawn_for(space: Space, identity: list[str]) -> bool:
    if len(identity) != 4:
        return identity == _identity(space)
    released = has_terms(space, (identity[0], identity[1], space.margin, space.self_margin), released=True)
    return released and identity[2:] == _identity(space)[2:4]


def write_map(cells: Map, path: Path) -> None:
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


def read_map(path: Path, space: Space | None) -> Map:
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
    cells = Map._make(None, joints.tolist(), np.split(axes, shape.cumsum()[:-1]), fixed, blocked, named, own)
    assign(
        cells,
        space=space,
        _columns=columns.tolist(),
        _wraps=wraps != 0,
        _growth=max(int(growth[0]), 0),
        _drawn_for=identity.tolist(),
    )
    return cells
