"""Which joints move a body, a tendon or an actuator, and how fast."""

import math
from collections.abc import Iterable

import numpy as np

from robots.formats.mjcf.bodies import FREE, WORLD
from robots.formats.mjcf.compiling import Model

# For each joint that changes some length, by how much for each of its units. It is NaN where that varies with the pose.
Rates = dict[int, float]


def joints_above(model: Model, body: int) -> set[int]:
    """The hinges, slides and ball joints between a body and the world."""
    joints: set[int] = set()
    while body != WORLD:
        joints.update(range(model.body_jntadr[body], model.body_jntadr[body] + model.body_jntnum[body]))
        body = model.body_parentid[body]
    return {joint for joint in joints if model.jnt_type[joint] != FREE}


def rates_between(model: Model, bodies: Iterable[int]) -> Rates:
    """The joints that move some of the bodies against the others."""
    chains = [joints_above(model, body) for body in bodies]
    return dict.fromkeys(sorted(set.union(*chains) - set.intersection(*chains)), math.nan)


def tendon_rates(model: Model, tendon: int) -> Rates:
    import mujoco

    kinds, rates, bodies = mujoco.mjtWrap, Rates(), []
    for wrap in range(model.tendon_adr[tendon], model.tendon_adr[tendon] + model.tendon_num[tendon]):
        kind, target = model.wrap_type[wrap], int(model.wrap_objid[wrap])
        if kind == int(kinds.mjWRAP_JOINT):
            rates[target] = rates.get(target, 0.0) + float(model.wrap_prm[wrap])
        elif kind == int(kinds.mjWRAP_SITE):
            bodies.append(model.site_bodyid[target])
        elif kind in (int(kinds.mjWRAP_SPHERE), int(kinds.mjWRAP_CYLINDER)):
            bodies.append(model.geom_bodyid[target])
    return rates_between(model, bodies) if bodies else rates


def is_linear(rates: Rates) -> bool:
    return not np.isnan(list(rates.values())).any()
