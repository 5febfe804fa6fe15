"""Forces and torques, as six numbers."""

import numpy as np

from robots.values import FloatArray


def in_world(wrench: FloatArray, rotation: FloatArray, lever: FloatArray) -> FloatArray:
    """A wrench that is given in the axes of `rotation`, about a point at `lever` from the one that is wanted."""
    force, torque = wrench.reshape(2, 3) @ rotation.T
    return np.concatenate([force, torque + np.cross(lever, force)])
