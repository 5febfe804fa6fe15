"""What can be believed of a robot's masses and effort limits, for motions that are planned without `torque=`."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from robots.dynamics.holding import carried_by, holds_every_pose
from robots.dynamics.inertias import believable_inertias, weightless_links
from robots.dynamics.rigid_bodies import Dynamics, loaded, massless_bodies
from robots.errors import listed
from robots.model.description import Description
from robots.model.kinematics import Kinematics
from robots.values import BoolArray, FloatArray

# A file's limit is impossible if the bare robot passes it in this fraction of so many poses, by standing still.
_MOSTLY, _POSES = 0.75, 64


class Known(NamedTuple):
    dynamics: Dynamics
    # In words, as `Proof.left_out` has it.
    left_out: tuple[str, ...]


def known_dynamics(
    description: Description, kinematics: Kinematics, names: Sequence[str], ranges: FloatArray, is_weighed: bool
) -> Known:
    """For the named joints, between the rows of `ranges`.

    If the user has given a mass, the robot `is_weighed`, and every limit counts that can. Otherwise only those do of
    the joints that bear a bundled robot's links.
    """
    joints, furthest = [description.joints[name] for name in names], np.abs(ranges).max(axis=0)
    inertias, limits = believable_inertias(description, kinematics), np.array([joint.effort for joint in joints])

    def bodies_of(*sources: str) -> Dynamics:
        own = [(link, inertia) for link, inertia in inertias.items() if inertia.source in sources]
        return Dynamics(loaded(massless_bodies(kinematics), kinematics, own), limits)

    if not is_weighed:
        carried = carried_by(bodies_of("catalog").bodies, furthest)
        limits = np.where(carried.weight @ carried.drives > 0, limits, np.inf)
    if (doubtful := np.isfinite(limits) & [not joint.is_effort_given for joint in joints]).any():
        limits = np.where(doubtful & _too_weak(bodies_of("file", "catalog"), ranges), np.inf, limits)
    bodies = bodies_of("file", "catalog", "user").bodies
    impossible = [link for link, inertia in description.inertias.items() if inertias.get(link) is not inertia]
    return Known(
        Dynamics(bodies, limits, is_default=True, holds_every_pose=holds_every_pose(bodies, limits, furthest)),
        (
            *named("the impossible inertia", impossible),
            *(f"{joint.unmodelled} at {joint.name!r}" for joint in joints if joint.unmodelled),
            *unknowns(description, kinematics, names, limits),
        ),
    )


def unknowns(
    description: Description, kinematics: Kinematics, names: Sequence[str], limits: FloatArray
) -> tuple[str, ...]:
    """The links that have no mass, and the joints that are not held to a limit, in words."""
    free = [name for name, limit in zip(names, limits, strict=True) if limit == np.inf]
    held = [name for name, joint in description.joints.items() if joint.independent and name not in names]
    return *named("the mass", weightless_links(description, kinematics)), *named("the limit", free + held)


def named(what: str, names: Collection[str]) -> tuple[str, ...]:
    return (f"{what} of {listed(names)}",) if names else ()


def _too_weak(bare: Dynamics, ranges: FloatArray) -> BoolArray:
    lower, upper = np.where(np.isfinite(ranges), ranges, [[-np.pi], [np.pi]])
    poses = lower + (upper - lower) * np.random.default_rng(0).random((_POSES, len(lower)))
    return (np.abs(bare.efforts(poses)) > bare.max_effort).mean(axis=0) >= _MOSTLY
