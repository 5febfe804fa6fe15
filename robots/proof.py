"""What has been proven about a motion. `cspace` makes proofs; they live here because a trajectory carries one."""

from dataclasses import dataclass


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
