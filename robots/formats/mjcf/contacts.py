"""What MuJoCo collides with what: bit masks, exclusions, explicit pairs and its filter for parents."""

import numpy as np

from robots.formats.mjcf.bodies import WORLD
from robots.formats.mjcf.compiling import Model
from robots.values import BoolArray


def colliding_geoms(model: Model) -> BoolArray:
    """For each geom, whether anything could collide with it."""
    colliding = (model.geom_contype | model.geom_conaffinity) != 0
    colliding[model.pair_geom1] = colliding[model.pair_geom2] = True
    return colliding


def explicit_pairs(model: Model) -> list[tuple[int, int]]:
    """The bodies of each <pair>."""
    ends = model.geom_bodyid[model.pair_geom1].tolist(), model.geom_bodyid[model.pair_geom2].tolist()
    return list(zip(*ends, strict=True))


def ignored_pairs(model: Model, bodies: list[int]) -> list[tuple[int, int]]:
    """The pairs of these bodies that can move against each other, and of which MuJoCo collides no two geoms."""
    import mujoco

    types, affinities = np.zeros((2, model.nbody), np.int32)
    np.bitwise_or.at(types, model.geom_bodyid, model.geom_contype)
    np.bitwise_or.at(affinities, model.geom_bodyid, model.geom_conaffinity)
    ignored = (types[bodies, None] & affinities[bodies]) == 0
    ignored &= ignored.T
    welds = model.body_weldid[bodies]
    if not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_FILTERPARENT):
        is_parent = (model.body_weldid[model.body_parentid[welds]][:, None] == welds) & (welds != WORLD)
        ignored |= is_parent | is_parent.T
    rows = {body: row for row, body in enumerate(bodies)}
    excluded = [divmod(signature, 1 << 16) for signature in model.exclude_signature.tolist()]
    # An explicit pair outranks all else.
    for pairs, verdict in ((excluded, True), (explicit_pairs(model), False)):
        for a, b in pairs:
            if a in rows and b in rows:
                ignored[rows[a], rows[b]] = ignored[rows[b], rows[a]] = verdict
    return [(bodies[a], bodies[b]) for a, b in np.argwhere(np.triu(ignored & (welds[:, None] != welds))).tolist()]
