"""Proving a move of the tool that begins or ends close to something: a lift, a descent or an insertion."""

import numpy as np

from cspace.collision.checker import Check
from cspace.space import Space, validator_of, with_same_reliefs
from cspace.validation.certification import certify
from cspace.validation.penetration import RESTING_DEPTH, touch_when_shifted
from cspace.validation.reliefs import safety_fault, sliding, touching_at
from cspace.validation.violations import NotProvenError, Violation
from robots.model.robot import kinematics_of
from robots.trajectory.proof import Exemption
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

# The pair is exempt until the object has risen this far beyond its depth.
_PARTED = 3e-4
_MAX_STRAY = 5e-4
_SHIFTS = np.linspace(0.0, RESTING_DEPTH + 1e-4, 16)
# The instants that are sampled, closest together at the end in question.
_FRACTIONS = np.linspace(0.0, 1.0, 64) ** 2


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


def proven_between_close_ends(space: Space, curve: Trajectory) -> Trajectory:
    """The curve with its proof, or a `NotProvenError`.

    A pair that is within its margin at an end keeps a smaller one until it has slid clear. A held object that rests on
    something there is exempt while it rises by its depth.
    """
    own, ends, exemptions, reliefs = validator_of(space), np.array([curve.start, curve.end]), [], []
    for is_end in (~own.are_free(ends)).nonzero()[0]:
        times = curve.duration * np.abs(is_end - _FRACTIONS)
        poses, resting = curve.at(times), resting_at(space, ends[is_end])
        if resting:
            pairs = tuple(map(own.names, resting))
            reason = ", ".join(f"{name!r} rests on {other!r}" for name, other in pairs)
            parted = float(times[_parting(space, poses, resting, float(times[0]))])
            exemptions.append(Exemption(reason, min(float(times[0]), parted), max(float(times[0]), parted), pairs))
        if is_end and (fault := safety_fault(space, ends[1], poses)):
            raise NotProvenError([Violation.at(curve.duration, fault)].copy, iter(()), curve.at)
        reliefs += sliding(space, poses, resting, is_start=not is_end)
    return certify(with_same_reliefs(space, reliefs), curve, exemptions)


def _parting(space: Space, poses: FloatArray, resting: list[Check], time: float) -> int:
    """The index of a pose by which a lift has taken the object out of a shallow touch."""
    validator = validator_of(space)
    travels, swings = zip(*(_movement(space, poses, check) for check in resting), strict=True)
    travel, lengths = travels[0], np.linalg.norm(travels[0], axis=1)
    beyond = min(int(np.append(lengths > _SHIFTS[-1] + _PARTED, True).argmax()), len(poses) - 1)
    direction = travel[beyond] / max(lengths[beyond], 1e-300)
    hits = np.array(
        [touch_when_shifted(validator, poses[0], [check], np.outer(_SHIFTS, direction)) for check in resting]
    )
    if not hits[:, -1].any():
        depth = _SHIFTS[np.flatnonzero(hits.any(axis=0)).max(initial=-1) + 1]
        parted = int(np.append(travel @ direction >= depth + _PARTED, True).argmax())
        # The depth was measured for a pure shift, so it tells nothing of an object that also swings or drifts.
        strays = np.linalg.norm(np.array(travels) - np.outer(travel @ direction, direction), axis=2) + swings
        if parted < len(poses) and strays[:, : parted + 1].max() <= _MAX_STRAY:
            return parted
    load, other = validator.names(resting[int(hits[:, -1].argmax())])
    message = (
        f"{load!r} touches {other!r}; it may do so only at an end of a line that lifts it away with little turning, "
        f"and at most {RESTING_DEPTH * 1000:g} mm deep"
    )
    fault = Violation("penetration", message, link=load, obstacle=other, limit=RESTING_DEPTH, time=time)
    raise NotProvenError([fault].copy, iter(()), lambda _: poses[0])
