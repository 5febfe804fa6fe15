"""What has been proven about a motion. `cspace` makes proofs; they live here because a trajectory carries one."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Relief:
    """A pair that is closer than the margin at one end of the motion, and so keeps a smaller one near that end.

    The smaller `margin` applies only where `link` has moved less than `within` metres from its place at `end`.
    """

    link: str
    other: str
    margin: float
    end: tuple[float, ...]
    within: float


@dataclass(frozen=True)
class Exemption:
    """A stretch of the motion, from `start` to `end` seconds, on which the named pairs may touch."""

    reason: str
    start: float
    end: float
    pairs: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Proof:
    """The whole motion is within the robot's position limits and keeps these margins, in metres.

    `robot` and `scene` are digests of what it was checked against.
    """

    robot: str
    scene: str
    margin: float
    self_margin: float
    reliefs: tuple[Relief, ...] = ()
    exemptions: tuple[Exemption, ...] = ()


def retimed_proof(proof: Proof | None, new_time: Callable[[float], float]) -> Proof | None:
    """The proof of the same path, played to another clock."""
    if proof is None or not proof.exemptions:
        return proof
    stretches = [(e, sorted((new_time(e.start), new_time(e.end)))) for e in proof.exemptions]
    return replace(proof, exemptions=tuple(replace(e, start=start, end=end) for e, (start, end) in stretches))


def joined_proof(first: Proof | None, second: Proof | None) -> Proof | None:
    """What holds for one motion followed by another. If their scenes differ, its digest names the two in turn."""
    if first is None or second is None or first.robot != second.robot:
        return None
    return Proof(
        first.robot,
        first.scene
        if first.scene == second.scene
        else hashlib.sha256(f"{first.scene}{second.scene}".encode()).hexdigest(),
        min(first.margin, second.margin),
        min(first.self_margin, second.self_margin),
        tuple(dict.fromkeys(first.reliefs + second.reliefs)),
        first.exemptions + second.exemptions,
    )
