"""Which geoms are solid, and which bodies may touch."""

import numpy as np

from robots.formats.mjcf.bodies import WORLD
from robots.formats.mjcf.compiling import Model
from robots.formats.mjcf.linkages import joints_above
from robots.values import BoolArray, FloatArray

# [m] MuJoCo inflates a geom by its `margin`. Two of up to this much are within a space's default margin.
_COVERED_MARGIN = 0.0025
# As in `mujoco.mjtEnableBit`.
_OVERRIDE = 1


def colliding_geoms(model: Model) -> BoolArray:
    """For each geom, whether anything could collide with it."""
    colliding = (model.geom_contype | model.geom_conaffinity) != 0
    colliding[model.pair_geom1] = colliding[model.pair_geom2] = True
    return colliding


def inflations(model: Model, margins: FloatArray) -> FloatArray:
    """How far geoms or flexes with these margins must grow. The two in a contact share an override."""
    if model.opt.enableflags & _OVERRIDE:
        margins = np.full(len(margins), model.opt.o_margin / 2)
    return np.where(margins > _COVERED_MARGIN, margins, 0.0)


def geom_inflations(model: Model) -> FloatArray:
    """A <pair>'s margin goes to the geom that fewer joints move, so to the obstacle and not the link."""
    grown = inflations(model, model.geom_margin)
    if not model.opt.enableflags & _OVERRIDE:
        for pair in np.flatnonzero(model.pair_margin > 2 * _COVERED_MARGIN):
            ends = model.pair_geom1[pair], model.pair_geom2[pair]
            stiller, other = sorted(ends, key=lambda geom: len(joints_above(model, model.geom_bodyid[geom])))
            grown[stiller] = max(grown[stiller], model.pair_margin[pair] - grown[other])
    return grown


def explicit_pairs(model: Model) -> list[tuple[int, int]]:
    """The bodies of each <pair>."""
    ends = model.geom_bodyid[model.pair_geom1].tolist(), model.geom_bodyid[model.pair_geom2].tolist()
    return list(zip(*ends, strict=True))


def ignored_pairs(model: Model, bodies: list[int]) -> list[tuple[int, int]]:
    """Of these solid bodies, the pairs that an <exclude> names, and each that has a joint with the one that it is on.

    MuJoCo also skips pairs by their masks, and all that is welded to two such bodies. That only spares a simulation
    work: the real links can meet.
    """
    import mujoco

    solid, welds = set(bodies), model.body_weldid
    pairs = [divmod(signature, 1 << 16) for signature in model.exclude_signature.tolist()]
    filters_parents = not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_FILTERPARENT)
    for body in (body for body in bodies if filters_parents and model.body_jntnum[body]):
        parent = int(model.body_parentid[body])
        while parent not in solid and parent != welds[parent]:
            parent = int(model.body_parentid[parent])
        pairs += [(parent, body)] * bool(welds[parent] != WORLD)
    # An explicit pair outranks all else.
    named = set(map(frozenset, explicit_pairs(model)))
    return [(a, b) for a, b in pairs if {a, b} <= solid and welds[a] != welds[b] and {a, b} not in named]
