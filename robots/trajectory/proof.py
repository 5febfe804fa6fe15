"""What has been proven about a motion, and what of it holds when the motion is retimed, cut or joined to another.

Only `cspace.validation.certification` issues proofs. They live here because a trajectory carries one.
"""

import hashlib
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from robots.digests import DIGEST_VERSION
from robots.dynamics.rigid_bodies import Dynamics

# Times that differ by this fraction of a duration are the same instant.
TIME_ROUNDING = 1e-12
# Why a margin gave way; and the reach of a relief that has no end, in metres.
START, GOAL, CONTACT, UNAVOIDABLE = "start", "goal", "contact", "unavoidable"
ANYWHERE = 5e5
_WHERE = {START: "near the start", GOAL: "near a goal", CONTACT: "near the contact that was asked for"}
# What is left out of the efforts of a motion that was planned with `torque=False`.
IGNORED = "everything, as torque=False"
# And of one whose efforts were only estimated from its samples.
ESTIMATED = "the motion between samples"
# A relief that reaches further than this many metres says how far.
_NEAR = 0.1


@dataclass(frozen=True)
class Relief:
    """A pair that is inside its margin at the pose `end`, and so keeps a smaller one near there.

    The smaller `margin` applies only where `link` is less than `within` metres from its place at `end`. The `reason`
    is "start", "goal", "contact" or "unavoidable", and is empty in a file that does not record it.
    """

    link: str
    other: str
    margin: float
    end: tuple[float, ...]
    within: float
    reason: str = ""

    def __str__(self) -> str:
        where = _WHERE.get(self.reason, "near an end")
        if self.within > _NEAR:
            where = (
                "all the way" if self.within >= ANYWHERE else where.replace("near", f"within {self.within:.2g} m of")
            )
        return f"{self.link!r} keeps only {self.margin * 1000:.1f} mm from {self.other!r} {where}"


@dataclass(frozen=True)
class Exemption:
    """A stretch of the motion, from `start` to `end` seconds, on which the named pairs may touch.

    Unless it is a grasp, their depth in each other is proven not to grow, or else to end as a resting object's does.
    """

    reason: str
    start: float
    end: float
    pairs: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Loading:
    """From `start` seconds until the next one, the efforts are within the limits for these masses."""

    start: float
    dynamics: Dynamics
    # If hands share a load, `dynamics` has all of it on each. The efforts are within the limits with none of it too.
    unshared: Dynamics | None = None


@dataclass(frozen=True)
class Timing:
    """The proof is among obstacles that move, at up to `speed` m/s, and holds only if the motion keeps its own time.

    An arm that then stays where it ends is clear until `clear_until` seconds after the start, which may be infinite.
    """

    speed: float
    clear_until: float


@dataclass(frozen=True)
class Proof:
    """The whole motion is within the robot's limits and keeps these margins, in metres.

    `robot` and `scene` are digests of what it was checked against. `loadings` holds the masses that `torque` was
    proven for, so that braking can keep to it. `left_out` names, in words, each mass or limit that it does not count.
    `timing` is None unless obstacles move; it then has their greatest `speed`, and the time `clear_until`.

    Examples:
        >>> motion.proof.margin, motion.proof.robot == arm.digest
        (0.005, True)
    """

    robot: str
    scene: str
    margin: float
    self_margin: float
    reliefs: tuple[Relief, ...] = ()
    exemptions: tuple[Exemption, ...] = ()
    loadings: tuple[Loading, ...] = ()
    left_out: tuple[str, ...] = ()
    timing: Timing | None = None
    # The space's own `margin`, if a margin by name is less.
    _space_margin: float | None = field(default=None, repr=False)
    _digest_version: int = field(default=DIGEST_VERSION, repr=False)

    @property
    def torque(self) -> float | None:
        """The fraction of each effort limit that the motion keeps within; None if that was not proven."""
        return max((loading.dynamics.torque for loading in self.loadings), default=None)


def tracking_margin(proof: Proof | None) -> float:
    """How far a link may stray from the path, in metres. Zero sets no bound."""
    return 0.0 if proof is None else proof._space_margin or proof.margin


def with_space_margin(proof: Proof, margin: float) -> Proof:
    return replace(proof, _space_margin=margin) if margin > proof.margin else proof


def digest_version_of(proof: Proof) -> int:
    return proof._digest_version


def what_gave_way(proof: Proof) -> list[str]:
    """A phrase for each pair that keeps less than its margin somewhere, the closest first."""
    closest: dict[tuple[str, str], Relief] = {}
    for relief in sorted(proof.reliefs, key=lambda relief: relief.margin):
        closest.setdefault((relief.link, relief.other), relief)
    return [str(relief) for relief in closest.values()]


def what_is_left_out(proof: Proof) -> list[str]:
    """One phrase, or none."""
    return [f"its efforts leave out {' and '.join(proof.left_out)}"] if proof.left_out else []


def what_reaches_the_end(proof: Proof) -> list[str]:
    """One phrase, or none."""
    if not proof.timing or proof.timing.clear_until == math.inf:
        return []
    return [f"a moving obstacle reaches its end pose at {proof.timing.clear_until:.2f} s"]


def proof_in_brief(proof: Proof | None) -> str:
    """For the repr of whatever carries it."""
    if proof is None:
        return "not proven"
    phrases = what_gave_way(proof)
    more = f", and {len(phrases) - 1} more in proof.reliefs" * (len(phrases) > 1)
    caveats = [f"{phrase}{more}" for phrase in phrases[:1]] + what_is_left_out(proof)
    caveats += what_reaches_the_end(proof)
    proven = "proven at its own timing" if proof.timing else "proven"
    return f"{proven}, but {'; '.join(caveats)}" if caveats else proven


def retimed_proof(proof: Proof | None, new_time: Callable[[float], float]) -> Proof | None:
    """The proof of the same path, played to another clock. One that holds only at its own timing is lost."""
    if proof and proof.timing:
        return None
    if proof is None or not (proof.exemptions or proof.loadings):
        return proof
    stretches = [(e, sorted((new_time(e.start), new_time(e.end)))) for e in proof.exemptions]
    return replace(
        proof,
        exemptions=tuple(replace(e, start=start, end=end) for e, (start, end) in stretches),
        loadings=tuple(replace(loading, start=new_time(loading.start)) for loading in proof.loadings),
    )


def reversed_proof(proof: Proof | None, duration: float) -> Proof | None:
    """Without friction, a motion needs the same efforts when it is played backwards."""
    if proof and proof.loadings:
        ends = [*(loading.start for loading in proof.loadings[1:]), duration]
        loadings = [replace(loading, start=end) for loading, end in zip(proof.loadings, ends, strict=True)]
        proof = replace(proof, loadings=tuple(loadings[::-1]))
    return retimed_proof(proof, lambda t: duration - t)


def cut_proof(proof: Proof | None, begin: float, end: float) -> Proof | None:
    """The proof of the part from `begin` to `end`, on the same clock. That part may be a single instant."""
    if proof is None or not (proof.exemptions or proof.loadings):
        return proof
    parts = (replace(e, start=max(e.start, begin), end=min(e.end, end)) for e in proof.exemptions)
    first = sum(loading.start <= begin for loading in proof.loadings[1:])
    return replace(
        proof,
        exemptions=tuple(e for e in parts if e.start < e.end or e.start == e.end == begin == end),
        loadings=(
            *(replace(loading, start=begin) for loading in proof.loadings[first : first + 1]),
            *(loading for loading in proof.loadings[first + 1 :] if loading.start < end),
        ),
    )


def paused_proof(proof: Proof | None, begin: float, end: float) -> Proof | None:
    """For a motion that stands still from `begin` to `end`: what may touch at either of those may touch between."""
    if proof and proof.timing:
        return None
    if proof is None or not proof.exemptions:
        return proof
    slack = TIME_ROUNDING * end
    arriving = [e.start <= begin + slack and abs(e.end - begin) <= slack for e in proof.exemptions]
    exemptions = []
    for exemption, arrives in zip(proof.exemptions, arriving, strict=True):
        if arrives:
            exemption = replace(exemption, end=end)
        elif abs(exemption.start - end) <= slack and not any(arriving):
            exemption = replace(exemption, start=begin)
        exemptions.append(exemption)
    return replace(proof, exemptions=tuple(exemptions))


def across_pause(first: Proof | None, second: Proof | None, begin: float, end: float) -> list[Proof | None]:
    """The proofs before and after a pause, on one clock. The first covers the pause if it arrives in contact."""
    paused = paused_proof(first, begin, end)
    return [paused, second if paused != first else paused_proof(second, begin, end)]


def joined_proof(proofs: Sequence[Proof | None]) -> Proof | None:
    """What holds for motions in turn. If their scenes differ, its digest names them in turn."""
    known = [proof for proof in proofs if proof]
    if len(known) < len(proofs) or len({proof.robot for proof in known}) > 1 or any(one.timing for one in known):
        return None
    scene = known[0].scene
    for proof in known[1:]:
        scene = scene if proof.scene == scene else hashlib.sha256(f"{scene}{proof.scene}".encode()).hexdigest()
    loadings = [loading for proof in known for loading in proof.loadings] * all(proof.loadings for proof in known)
    # The robot's digest names neither its masses nor its limits on effort.
    pairs = itertools.pairwise(loading.dynamics for loading in loadings)
    loadings *= all(a is b or (a.covers(b) and b.covers(a)) for a, b in pairs)
    joined = Proof(
        known[0].robot,
        scene,
        min(proof.margin for proof in known),
        min(proof.self_margin for proof in known),
        tuple(dict.fromkeys(relief for proof in known for relief in proof.reliefs)),
        tuple(exemption for proof in known for exemption in proof.exemptions),
        tuple(next(same) for _, same in itertools.groupby(loadings, lambda one: (one.dynamics, one.unshared))),
        tuple(dict.fromkeys(words for proof in known for words in proof.left_out)),
        _digest_version=min(map(digest_version_of, known)),
    )
    return with_space_margin(joined, min(map(tracking_margin, known)))
