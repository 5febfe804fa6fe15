"""A robot's bodies and effort limits, before any mass is put on them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from robots.dynamics.rigid_bodies import Dynamics, loaded, massless_bodies
from robots.geometry.pose import Pose
from robots.model.description import Description, Inertia
from robots.model.kinematics import Kinematics
from robots.values import FloatArray


@dataclass(frozen=True, eq=False)
class Skeleton:
    kinematics: Kinematics
    massless: Dynamics
    # Of the joints, in the order of their efforts.
    names: tuple[str, ...]
    # Rows of their least and greatest values.
    ranges: FloatArray

    def bearing(self, loads: Iterable[tuple[str, Inertia]], own: Dynamics | None = None) -> Dynamics:
        """With these masses on its links, added to those of `own`."""
        own = own or self.massless
        return replace(own, bodies=loaded(own.bodies, self.kinematics, loads))


def skeleton_of(
    description: Description, moving: Sequence[str], fixed: Mapping[str, float], base: Pose, with_fixed: bool
) -> Skeleton:
    """`with_fixed`, each joint that is held still and has an effort limit follows the others, as a joint at zero."""
    still = tuple(name for name in fixed if with_fixed and description.joints[name].effort < np.inf)
    names = (*moving, *still)
    kinematics, joints = Kinematics(description, names, fixed, base), [description.joints[name] for name in names]
    bodies, values = massless_bodies(kinematics), np.array([fixed.get(name, 0.0) for name in names])
    bodies["offset"] += bodies["multiplier"] * values[bodies["source"]]
    ranges = np.array([(0.0, 0.0) if joint.name in still else (joint.lower, joint.upper) for joint in joints]).T
    return Skeleton(
        kinematics, Dynamics(bodies, np.array([joint.effort for joint in joints]), fixed=still), names, ranges
    )
