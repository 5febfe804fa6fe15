"""What a step tells the search: where it can begin and end, and about how long it takes between."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cspace.space import Space, validator_of
from planners.inverse_kinematics.turns import turned_towards
from planners.programs.choosing.move_times import least_times
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray, IntArray

# A way pays these seconds for each place where it is inside a margin, as that may or may not be allowed.
_TOO_CLOSE = 1.0
# The seconds that stand for what seems impossible. They are finite, so that it is tried if there is nothing else.
NO_WAY = 1e5


class Candidates(NamedTuple):
    """A row for each way to do some steps. Whole turns may be added to one, while it begins from `low` to `high`."""

    begins: FloatArray
    ends: FloatArray
    low: FloatArray
    high: FloatArray
    seconds: FloatArray
    # For each row, its place in the offer's `choices`.
    tags: IntArray

    def only(self, rows: IntArray | BoolArray | slice) -> Candidates:
        columns: list[Any] = [column[rows] for column in self]
        return Candidates(*columns)

    def carried_to(self, robot: Robot, ends: FloatArray) -> Candidates:
        """Each goes on to another end by a move from rest to rest."""
        return self._replace(ends=ends, seconds=self.seconds + least_times(robot, self.ends, ends))

    def judged_in(self, space: Space) -> Candidates:
        """Without those that end in collision."""
        # One may end past a limit, and so be for another whole turn.
        validator, ends = (
            validator_of(space),
            turned_towards(space.robot, self.ends, joint_space_of(space.robot).middle),
        )
        if not len(ends) or (free := validator.are_free(ends)).all():
            return self
        kept = free.copy()
        kept[~free] = validator.only_touches().are_free(ends[~free])
        return self._replace(seconds=self.seconds + _TOO_CLOSE * ~free).only(kept)


def at_any_turn(robot: Robot, rows: FloatArray, tag: int = 0) -> Candidates:
    low, high = np.empty(rows.shape), np.empty(rows.shape)
    low[:], high[:] = robot.lower, robot.upper
    return Candidates(rows, rows, low, high, np.zeros(len(rows)), np.full(len(rows), tag))


def as_given(robot: Robot, rows: FloatArray, tag: int = 0) -> Candidates:
    """Only a joint that has no limits may be at another turn."""
    low, high = np.where(robot.wraps, -np.inf, rows), np.where(robot.wraps, np.inf, rows)
    return Candidates(rows, rows, low, high, np.zeros(len(rows)), np.full(len(rows), tag))


def unwound(robot: Robot, q: FloatArray, start: FloatArray) -> FloatArray:
    """With each joint that is over half a turn from its start a quarter turn from it, so that offers near it unwind."""
    is_wound = joint_space_of(robot).periodic & ~robot.wraps & (np.abs(q - start) > math.pi)
    return np.where(is_wound, start + np.sign(q - start) * math.pi / 2, q)


def together(several: Sequence[Candidates]) -> Candidates:
    return several[0] if len(several) == 1 else Candidates(*map(np.concatenate, zip(*several, strict=True)))


class Preference(NamedTuple):
    """What the search has chosen for a step, which tries it first and checks that it still holds.

    `choice` is one of its offer's, and `q` is where to begin: NaN for the joints that stay as they are.
    """

    choice: Any
    q: FloatArray
    # If one of these obstacles is in its way, another order is a likelier way out than another choice.
    movable: Collection[str] = ()

    def from_pose(self, q: FloatArray) -> FloatArray:
        return np.where(np.isnan(self.q), q, self.q)


@dataclass(frozen=True, eq=False)
class Offer:
    """The ways to do a step that begins with a free move, and the steps after it that begin where the arm is.

    Nothing in it is proven, and a step may fail in a way that it has offered.
    """

    # The number of the first of those steps; None for a place that the arm is at already.
    number: int | None
    # The space of the free move, and the space after the last of the steps.
    space: Space
    after: Space
    # The joints that the free move sets. The others stay as they are.
    moved: BoolArray
    candidates: Candidates
    choices: Sequence[Any] = (None,)
    # Where there is a continuum of ways to begin, this gives those nearest to some configurations.
    nearest: Callable[[FloatArray], Candidates] | None = None
    # What the later steps make of a way to begin, in turn.
    sequels: tuple[Callable[[Candidates], Candidates], ...] = ()

    @property
    def is_anywhere(self) -> bool:
        """Whether it stands for wherever the arm may be, as at the start of an item of `AnyOrder`."""
        return self.number is None and not self.moved.any()

    def then(self, sequel: Callable[[Candidates], Candidates]) -> Offer:
        """If no candidate seems to get through, all are kept, and planning finds out."""
        if not len((candidates := sequel(self.candidates)).seconds):
            return replace(
                self, candidates=self.candidates._replace(seconds=self.candidates.seconds + NO_WAY), nearest=None
            )
        return replace(self, candidates=candidates, sequels=(*self.sequels, sequel) if self.nearest else ())

    def more(self, near: FloatArray) -> Candidates:
        assert self.nearest
        candidates = self.nearest(near)
        for sequel in self.sequels:
            candidates = sequel(candidates) if len(candidates.seconds) else candidates
        return candidates

    def likeliest(self, q: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Where the candidate that is quickest from `q` begins and ends."""
        begins, ends, _, _, seconds, _ = self.candidates
        row = (seconds + least_times(self.space.robot, q, np.where(self.moved, begins, q))).argmin()
        return np.where(self.moved, begins[row], q), np.where(self.moved | (ends != begins)[row], ends[row], q)


def standing_at(space: Space, q: FloatArray, is_known: bool) -> Offer:
    return Offer(None, space, space, np.full(len(q), is_known), as_given(space.robot, q[None]))
