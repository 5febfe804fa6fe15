"""The evidence that a motion has been swept, which spares `certify` from sweeping it again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from cspace.errors import SpaceError
from cspace.validation.validator import MotionValidator, Terms
from robots.model.pairs import Pair
from robots.trajectory.editing import rescaled
from robots.trajectory.proof import Proof, Relief
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

# A curve, or the waypoints of straight edges.
Motion = TypeVar("Motion", Trajectory, FloatArray)
Result = TypeVar("Result", Trajectory, FloatArray)
Function = TypeVar("Function", bound=Callable[..., Any])

_PATH_KEEPERS: set[Callable[..., Any]] = {rescaled}


@dataclass(frozen=True, eq=False)
class Swept(Generic[Motion]):
    """A motion, and the terms and reliefs under which all of it is known to be free.

    It comes from `swept_by`, `swept_as_proven` or `swept_in_contact`. Whatever does not show that the motion is free
    in the space at hand has no effect, and `certify` then sweeps.
    """

    motion: Motion
    # None if nothing is known.
    terms: Terms | None
    reliefs: tuple[Relief, ...]
    # Pairs that may touch, and have been proven not to sink further into each other instead.
    touching: tuple[Pair, ...] = ()

    def holds_in(self, validator: MotionValidator, touching: tuple[Pair, ...] = ()) -> bool:
        """Where just those pairs are exempt, all the way. Further reliefs only loosen a space."""
        reliefs = validator.reliefs
        has_reliefs = self.reliefs == reliefs or set(self.reliefs) <= set(reliefs)
        return self.terms == validator.terms and has_reliefs and self.touching == touching

    def retimed(self, function: Callable[..., Result], *arguments: object) -> Swept[Result]:
        """With `function(motion, *arguments)`, for a function that `keeps_path`."""
        return cast("Swept[Result]", self.retimed_if_possible(function, *arguments))

    def retimed_if_possible(self, function: Callable[..., Result | None], *arguments: object) -> Swept[Result] | None:
        if function not in _PATH_KEEPERS:
            raise SpaceError(f"{function.__name__} is not marked with keeps_path, so its result must be swept again")
        motion = function(self.motion, *arguments)
        return None if motion is None else Swept(motion, self.terms, self.reliefs, self.touching)

    def patched(self, motion: Result, validator: MotionValidator) -> Swept[Result]:
        """For a kernel that has put other stretches in the motion, and swept each of them with this validator."""
        return swept_by(validator, motion) if self.holds_in(validator) else Swept(motion, None, ())


def swept_by(validator: MotionValidator, motion: Motion) -> Swept[Motion]:
    """Only for the function that has just run a sweep of all of the motion, which passed."""
    return Swept(motion, validator.terms, validator.reliefs)


def swept_in_contact(
    validator: MotionValidator, edge: FloatArray, reliefs: tuple[Relief, ...], touching: tuple[Pair, ...]
) -> Swept[FloatArray]:
    """Only for the function that has just swept all other pairs with these reliefs, and seen that none deepens."""
    return Swept(edge, validator.terms if validator.is_complete else None, reliefs, touching)


def swept_as_proven(motion: Motion, proof: Proof | None) -> Swept[Motion]:
    """For a motion and its own proof."""
    if proof is None or proof.exemptions:
        return Swept(motion, None, ())
    return Swept(motion, terms_in(proof), proof.reliefs)


def in_turn(first: Swept[Trajectory], second: Swept[Trajectory]) -> Swept[Trajectory]:
    terms = first.terms if first.terms == second.terms and not (first.touching or second.touching) else None
    return Swept(first.motion.then(second.motion), terms, first.reliefs + second.reliefs)


def keeps_path(function: Function) -> Function:
    """Marks a function whose result has only the poses of its first argument, in their order. Proofs rest on this."""
    _PATH_KEEPERS.add(function)
    return function


def terms_in(proof: Proof) -> Terms:
    return proof.robot, proof.scene, proof.margin, proof.self_margin
