"""What can be believed of a robot's masses and effort limits, for motions that are planned without `torque=`."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robots.dynamics.holding import carried_by, greatest_holding
from robots.dynamics.inertias import believable_inertias, weightless_links
from robots.dynamics.rigid_bodies import Dynamics
from robots.dynamics.skeleton import Skeleton
from robots.errors import listed
from robots.model.description import Description, Inertia
from robots.values import BoolArray, FloatArray

# A file's limit is impossible if the bare robot passes it in this fraction of so many poses, by standing still.
_MOSTLY, _POSES = 0.75, 64


class Known(NamedTuple):
    inertias: Mapping[str, Inertia]
    dynamics: Dynamics
    # From `greatest_holding`.
    holding: FloatArray
    # In words, as `Proof.left_out` has it.
    left_out: tuple[str, ...]


def all_dynamics(description: Description, skeleton: Skeleton) -> Known:
    """Every figure of the model, for a user who has asked for that with `torque=`."""
    dynamics = skeleton.bearing(description.inertias.items())
    return _known(description, skeleton, description.inertias, dynamics)


def known_dynamics(description: Description, skeleton: Skeleton, is_weighed: bool) -> Known:
    """If the user has given a mass, the robot `is_weighed`, and every limit counts that can.

    Otherwise only those do of the joints that bear a bundled robot's links, or that are its own.
    """
    inertias, limits = believable_inertias(description, skeleton.kinematics), skeleton.massless.max_effort

    def bearing(*sources: str) -> Dynamics:
        return skeleton.bearing((link, inertia) for link, inertia in inertias.items() if inertia.source in sources)

    if not is_weighed:
        carried = carried_by(bearing("catalog").bodies, np.abs(skeleton.ranges).max(axis=0))
        limits = np.where(carried.weight @ carried.drives > 0, limits, np.inf)
    if (doubtful := np.isfinite(limits) & [not description.joints[n].is_effort_given for n in skeleton.names]).any():
        limits = np.where(doubtful & _too_weak(bearing("file", "catalog"), skeleton.ranges), np.inf, limits)
    dynamics = replace(skeleton.bearing(inertias.items()), max_effort=limits, is_default=True)
    return _known(description, skeleton, inertias, dynamics)


def _known(description: Description, skeleton: Skeleton, inertias: Mapping[str, Inertia], dynamics: Dynamics) -> Known:
    joints = [joint for joint in description.joints.values() if joint.kind != "fixed"]
    kept = {name for name, limit in zip(skeleton.names, dynamics.max_effort, strict=True) if limit < np.inf}
    impossible = [link for link, inertia in description.inertias.items() if inertias.get(link) is not inertia]
    left_out = (
        *named("the mass of", weightless_links(description, skeleton.kinematics)),
        *named("the impossible inertia of", impossible),
        *named("the limit of", [joint.name for joint in joints if joint.independent and joint.name not in kept]),
        *(
            words
            for force in dict.fromkeys(joint.unmodelled for joint in joints if joint.unmodelled)
            for words in named(f"{force} at", [joint.name for joint in joints if joint.unmodelled == force])
        ),
    )
    return Known(inertias, dynamics, greatest_holding(dynamics, skeleton.ranges), left_out)


def named(what: str, names: Collection[str]) -> tuple[str, ...]:
    return (f"{what} {listed(names)}",) if names else ()


def _too_weak(bare: Dynamics, ranges: FloatArray) -> BoolArray:
    lower, upper = np.where(np.isfinite(ranges), ranges, [[-np.pi], [np.pi]])[:, : bare.joint_count]
    poses = lower + (upper - lower) * np.random.default_rng(0).random((_POSES, len(lower)))
    return (np.abs(bare.efforts(poses)) > bare.max_effort).mean(axis=0) >= _MOSTLY
