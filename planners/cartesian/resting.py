"""Proving a straight lift, on which a held object leaves what it rests on."""

import numpy as np

from cspace.collision.checker import Check
from cspace.space import Space, checked_by, validator_of
from cspace.validation.penetration import RESTING_DEPTH, touch_when_shifted
from planners.contact_escape import LIFT_ROOM, touching_at
from planners.proving import proven_or_none
from robots.model.robot import kinematics_of
from robots.trajectory.proof import Exemption, Relief
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

# The pair is exempt until the object has risen this far beyond its depth.
_PARTED = 3e-4
_MAX_STRAY = 5e-4
_SHIFTS = np.linspace(0.0, RESTING_DEPTH + 1e-4, 16)
_SAMPLES = 64


def resting_at(space: Space, q: FloatArray) -> list[Check]:
    """The checks of held objects against obstacles that touch at `q`, if nothing else does."""
    validator = validator_of(space)
    touching = touching_at(space, q) if validator.held else []
    return touching if all(map(validator.is_load_on_obstacle, touching)) else []


def _movement(space: Space, poses: FloatArray, check: Check) -> tuple[FloatArray, FloatArray]:
    """For each pose, how far a held object's middle has moved since the first, and how much further any point has."""
    validator, kinematics = validator_of(space), kinematics_of(space.robot)
    link, (centre, radius) = validator.held[validator.names(check)[0]].link, validator.bounding_sphere(check)
    frames = kinematics.link_frame(poses, link) @ np.linalg.inv(kinematics.mounts[link][1])
    changes = (frames - frames[0])[:, :3]
    swings = radius * np.linalg.norm(changes[..., :3], axis=(1, 2)) / 2**0.5
    return changes[..., :3] @ centre + changes[..., 3], swings


def proven_lift(space: Space, line: Trajectory, resting: list[Check]) -> Trajectory | None:
    """A straight line with its proof, or None if it is not free or does not take the object out of a shallow touch.

    `space` has the reliefs that both ends need. The resting pairs are exempt while the object rises by its depth.
    They are then swept with no margin, until it has had room to gain the whole margin.
    """
    validator, start = validator_of(space), line.start
    times = line.duration * np.linspace(0.0, 1.0, _SAMPLES) ** 2
    poses = line.at(times)
    travels, swings = zip(*(_movement(space, poses, check) for check in resting), strict=True)
    travel = travels[0]
    length = float(np.linalg.norm(travel[-1]))
    if length <= _PARTED:
        return None
    direction = travel[-1] / length
    hits = touch_when_shifted(validator, start, resting, np.outer(_SHIFTS, direction))
    if hits[-1]:
        return None
    depth = _SHIFTS[np.flatnonzero(hits).max(initial=-1) + 1]
    margin = max(map(validator.full_margin, resting))
    parted, clear = np.searchsorted(travel @ direction, [depth + _PARTED, depth + margin + LIFT_ROOM])
    # The depth was measured for a pure shift, so it tells nothing of an object that also swings or drifts.
    strays = np.linalg.norm(np.array(travels) - np.outer(travel @ direction, direction), axis=2) + swings
    if parted == _SAMPLES or strays[:, : parted + 1].max() > _MAX_STRAY:
        return None
    moved, pairs = np.abs(poses[: clear + 1] - start), tuple(map(validator.names, resting))
    reliefs = [
        # The poses are only samples, so the relief reaches somewhat beyond them.
        Relief(
            *pair,
            0.0,
            tuple(start.tolist()),
            1.3 * float((moved @ validator.lipschitz_constants(check)).max()),
        )
        for check, pair in zip(resting, pairs, strict=True)
    ]
    space = checked_by(space, validator.with_reliefs(resting, reliefs))
    reason = ", ".join(f"{name!r} rests on {other!r}" for name, other in pairs)
    return proven_or_none(space, line, [Exemption(reason, 0.0, float(times[parted]), pairs)])
