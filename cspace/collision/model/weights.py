"""The tables with which the kernel checks that the joints can hold a pose."""

import numpy as np

from cspace.collision.model.tables import WEIGHT
from robots.dynamics.rigid_bodies import GRAVITY
from robots.model.configuration import LARGEST_VALUE
from robots.values import FloatArray, RecordArray

NO_WEIGHTS = {"weights": np.empty(0, WEIGHT), "holding_limits": np.empty(0), "holding_slopes": np.empty((0, 0))}


def weight_tables(bodies: RecordArray, limits: FloatArray, furthest: FloatArray) -> dict[str, FloatArray]:
    """From the bodies of a `Dynamics`, the efforts that may go to holding, and each joint's greatest magnitude."""
    own, moments, slides = GRAVITY * bodies["mass"], GRAVITY * bodies["first_moment"], bodies["prismatic"] != 0
    travels = np.abs(bodies["multiplier"]) * np.minimum(furthest, LARGEST_VALUE)[bodies["source"]] + np.abs(
        bodies["offset"]
    )
    offsets = np.linalg.norm(bodies["origin"][..., 3], axis=1) + slides * travels
    # For each body and all that it carries: the weight, the most that its moment can be, and which bodies those are.
    carried, reach, below = own.copy(), np.linalg.norm(moments, axis=1), np.eye(len(own), dtype=np.bool_)
    for index, parent in reversed(list(enumerate(bodies["parent"].tolist()))):
        if parent:
            carried[parent - 1] += carried[index]
            reach[parent - 1] += reach[index] + carried[index] * offsets[index]
            below[parent - 1] |= below[index]
    # A body's effort changes as it turns, with itself or a joint above; and, unless it slides, as its load moves.
    greatest = np.where(slides, carried, reach)
    slopes = np.where(below.T, np.outer(greatest, ~slides), below * np.outer(~slides, greatest))
    drives = np.abs(bodies["multiplier"])[:, None] * (bodies["source"][:, None] == np.arange(len(limits)))
    return {
        "weights": np.array(list(zip(moments, own, carried, strict=True)), WEIGHT),
        "holding_limits": np.minimum(limits, 1e30),
        "holding_slopes": np.ascontiguousarray(drives.T @ slopes @ drives),
    }
