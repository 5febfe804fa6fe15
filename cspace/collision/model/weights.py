"""The tables with which the kernel checks that the joints can hold a pose."""

import numpy as np

from cspace.collision.model.tables import WEIGHT
from robots.dynamics.holding import carried_by
from robots.dynamics.rigid_bodies import GRAVITY
from robots.values import FloatArray, RecordArray

NO_WEIGHTS = {"weights": np.empty(0, WEIGHT), "holding_limits": np.empty(0), "holding_slopes": np.empty((0, 0))}


def weight_tables(bodies: RecordArray, limits: FloatArray, furthest: FloatArray) -> dict[str, FloatArray]:
    """From the bodies of a `Dynamics`, the efforts that may go to holding, and each joint's greatest magnitude."""
    own, moments, slides = GRAVITY * bodies["mass"], GRAVITY * bodies["first_moment"], bodies["prismatic"] != 0
    carried, greatest, below, drives = carried_by(bodies, furthest)
    # A body's effort changes as it turns, with itself or a joint above; and, unless it slides, as its load moves.
    slopes = np.where(below.T, np.outer(greatest, ~slides), below * np.outer(~slides, greatest))
    return {
        "weights": np.array(list(zip(moments, own, carried, strict=True)), WEIGHT),
        "holding_limits": np.minimum(limits, 1e30),
        "holding_slopes": np.ascontiguousarray(drives.T @ slopes @ drives),
    }
