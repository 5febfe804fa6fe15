"""How much longer than its least time a move takes, as it must go round things. Moves are planned to find out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from cspace.space import Space, validator_of
from planners.errors import PlanningError
from planners.goals.ends import checked_ends
from planners.programs import pipeline
from planners.programs.choosing.move_times import breaks_constraint, least_times
from planners.programs.choosing.offers import NO_WAY, Offer
from planners.programs.options import Options
from planners.search.rrt_connect import connect, rrt_connect
from planners.timing.profiles import PROFILES
from robots.model.robot import joint_space_of
from robots.values import BoolArray, FloatArray

# A search for a route gets so many slices of work, each about 10 ms.
_SLICES = 3
# The delay of a blocked move, until some have been planned.
_FIRST_GUESS = 0.2
# That of one which cannot be planned here, and whose straight way breaks a constraint.
_OFF_CONSTRAINT = 10.0


class Delays:
    def __init__(self, options: Options) -> None:
        self._options = options
        # For two offers, the moves from one to the other: each a start, an end and a delay, in one row.
        self.planned = defaultdict[tuple[Offer, Offer], list[FloatArray]](list)
        self._known: dict[tuple[Offer, bytes], float] = {}
        self._detours: list[float] = []
        # How many moves have turned out to take another time than the search took them to.
        self.surprises = 0

    @property
    def usual(self) -> float:
        """Of a move whose straight way is blocked."""
        return float(np.median(self._detours)) if self._detours else _FIRST_GUESS

    def along(self, offers: Sequence[Offer], starts: FloatArray, ends: FloatArray) -> float:
        """The sum over the moves from each offer to the next. Only those that are new and blocked are planned."""
        moves = np.hstack([starts, ends])
        keys = [(offer, move.tobytes()) for offer, move in zip(offers[1:], moves, strict=True)]
        new = defaultdict[int, list[int]](list)
        for row, key in enumerate(keys):
            if key not in self._known:
                new[id(key[0].space)].append(row)
        for rows in new.values():
            space = offers[rows[0] + 1].space
            for row, is_blocked in zip(rows, are_blocked(space, starts[rows], ends[rows]).tolist(), strict=True):
                pair = offers[row], offers[row + 1]
                delay = self._known[keys[row]] = self._of(space, starts[row], ends[row]) if is_blocked else 0.0
                if is_blocked or pair in self.planned:
                    self.planned[pair].append(np.append(moves[row], delay))
                    self.planned[pair[::-1]].append(np.concatenate([ends[row], starts[row], [delay]]))
                    self.surprises += 1
        return sum(map(self._known.__getitem__, keys))

    def _of(self, space: Space, start: FloatArray, end: FloatArray) -> float:
        robot, seed, deadline = space.robot, self._options.seed, self._options.deadline
        try:
            space, ends = checked_ends(space, start, end)
        except PlanningError:
            return _OFF_CONSTRAINT if breaks_constraint(space, start[None], end[None])[0] else self.usual
        if not pipeline.is_default(space, rrt_connect, PROFILES["trapezoid"]):
            return self.usual if connect(space, ends, seed, deadline, slices=_SLICES) is not None else NO_WAY
        if (route := pipeline.in_one_call(space, ends, seed, deadline, _SLICES)) is None:
            return NO_WAY
        self._detours.append(max(route.parabolas.motion.duration - float(least_times(robot, start, end)), 0.0))
        return self._detours[-1]


def are_blocked(space: Space, starts: FloatArray, ends: FloatArray) -> BoolArray:
    """Whether each straight move is. One with an end inside a margin is only if it touches.

    One that touches at an end, as a pick does, has a way of its own, and is blocked only by a constraint.
    """
    validator = validator_of(space)
    ends = starts + joint_space_of(space.robot).difference(starts, ends) if space.robot.wraps.any() else ends
    are_clear = validator.are_free(starts) & validator.are_free(ends)
    blocked = np.zeros(len(starts), np.bool_)
    if are_clear.any():
        blocked[are_clear] = ~validator.are_edges_free(starts[are_clear], ends[are_clear])
    if not are_clear.all():
        loose = validator.only_touches()
        blocked[~are_clear] = breaks_constraint(space, starts[~are_clear], ends[~are_clear])
        if (rows := ~are_clear & loose.are_free(starts) & loose.are_free(ends)).any():
            blocked[rows] = ~loose.are_edges_free(starts[rows], ends[rows])
    return blocked
