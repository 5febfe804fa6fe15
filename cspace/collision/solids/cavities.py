"""Telling the closed surfaces that hold empty space from those that hold matter. In doubt, it is matter."""

from collections.abc import Sequence

import numpy as np

from cspace.collision.solids.body_tree import WindingField
from cspace.collision.solids.surfaces import Soup, Surface, surface_samples
from robots.values import FloatArray

# A surface inside more bodies than this is solid, which keeps the cost linear.
MAX_NESTING = 32
_VOID_SAMPLES = 64


def find_cavities(soup: Soup, bodies: Sequence[Surface], tolerance: float) -> dict[int, int]:
    """For each body that is really a cavity, the body that it hollows out.

    A cavity faces the other way from the smallest body around it, and touches neither that nor a larger cavity of it.
    """
    facings = np.array([body.facing for body in bodies])
    if not (facings > 0).any() or not (facings < 0).any():
        return {}
    # A hole may take more from a volume than a thin wall adds, so bodies are ranked by their bounding boxes.
    sizes = np.array([np.ptp(soup.triangles(body), axis=(0, 1)).sum() for body in bodies])
    # One point would do, but that it may lie under a hole of the body around it. So three of them vote.
    points = soup.centres[[body.rows[len(body.rows) * third // 3] for body in bodies for third in range(3)]]
    lists = soup.body_tree(bodies).holders(points, MAX_NESTING + 2).reshape(len(bodies), 3, -1)
    holders = np.sort(lists.reshape(len(bodies), -1), axis=1)
    around = (holders == np.roll(holders, 1, axis=1)) & (holders >= 0) & (sizes[holders] > sizes[:, None])
    around &= (lists[:, :, -1] < 0).all(axis=1, keepdims=True)
    candidates = np.flatnonzero((around & (facings[holders] * facings[:, None] < 0)).any(axis=1))
    if not len(candidates):
        return {}
    involved = np.union1d(candidates, holders[candidates][around[candidates]]).tolist()
    tree = soup.body_tree([bodies[body] for body in involved])
    touching: dict[int, set[int]] = {body: set() for body in involved}
    for place, body in enumerate(involved):
        for other in tree.touched_by(place, soup.triangles(bodies[body]), tolerance):
            touching[body].add(involved[other])
            touching[involved[other]].add(body)

    cavities: dict[int, int] = {}
    for body in sorted(candidates.tolist(), key=lambda body: -sizes[body]):
        if clear := set(holders[body, around[body]].tolist()) - touching[body]:
            parent = min(clear, key=lambda holder: sizes[holder])
            crowded = any(cavities.get(other) == parent for other in touching[body])
            if parent not in cavities and facings[parent] * facings[body] < 0 and not crowded:
                cavities[body] = parent
    return cavities


def is_void(soup: Soup, cell: Surface, written: WindingField, tolerance: float) -> bool:
    """Whether a cell is a space left between bodies: the file's winding number is 0 in it, and has one sign around."""
    points, normals = surface_samples(soup.triangles(cell), _VOID_SAMPLES)
    step = 4 * tolerance * normals

    def numbers(places: FloatArray) -> FloatArray:
        return written.at(places, far=8.0)

    return bool((np.abs(numbers(points - step)) < 0.25).all() and (numbers(points + step) * cell.facing < -0.75).all())
