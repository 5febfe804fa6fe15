"""Which geoms are solid, and which bodies may touch."""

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
