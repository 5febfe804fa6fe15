"""The Python side of sweeps against obstacles that move."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from cspace.collision.checker import Checker
from cspace.collision.continuous.courses import PIECES_A_SWEEP, SCRATCH_ROWS, Courses, measure_among, sweep_among
from cspace.errors import SpaceError
from robots._jit.lanes import WIDTH, empty_lanes
from robots.geometry.moving import SPIN, VELOCITY, Moving, legs_of, radius_of
from robots.model.pairs import Pair
from robots.trajectory import polynomials
from robots.trajectory.curve import Curve
from robots.values import BoolArray, FloatArray

# The float32 error of looking at a part from an obstacle's frame, as a fraction of their distance.
_ROUNDING = 1.5e-6
# In metres.
_FAR = 1e6


class Meeting(NamedTuple):
    """A pair that is not free at a `time` of a curve."""

    time: float
    link: str
    obstacle: str


class CourseChecker:
    """`checker` has each of the `obstacles` standing at the arm's origin, unturned. Times are on their own clock."""

    def __init__(self, checker: Checker, obstacles: Sequence[Moving]) -> None:
        self.checker, compiled = checker, checker.compiled
        own, self.radii = [legs_of(one) for one in obstacles], np.array([radius_of(one) for one in obstacles])
        legs, counts = np.concatenate([np.empty((0, SPIN + 3)), *own]), [len(rows) for rows in own]
        rates = np.linalg.norm(legs[:, VELOCITY:].reshape(-1, 2, 3), axis=2)
        speeds = rates[:, 0] + rates[:, 1] * self.radii.repeat(counts)
        self.fastest, self._checked = float(speeds.max(initial=0.0)), self._table([])
        self._checked[tuple(checker.against().T)] = True
        self._courses = Courses(
            legs=legs,
            firsts=np.cumsum([0, *counts], dtype=np.int64),
            speeds=speeds,
            radii=self.radii,
            checked=self._checked,
            origin=compiled.origin,
            rounding=_ROUNDING * (compiled.reach + self.radii.max(initial=0.0)),
            scratch=empty_lanes(SCRATCH_ROWS),
            lanes=np.zeros((3, WIDTH), np.int64),
        )

    def _table(self, pairs: Collection[Pair]) -> BoolArray:
        parts, obstacles = self.checker.compiled.part_names, self.checker.obstacle_names
        chosen = np.zeros((len(parts), len(obstacles)), np.bool_)
        for part, obstacle in pairs:
            if part in parts and obstacle in obstacles:
                chosen[parts.index(part), obstacles.index(obstacle)] = True
        return chosen

    def first_free(self, curve: Curve, starts: FloatArray, but: Collection[Pair] = ()) -> int | None:
        """The first of the `starts` from which the curve is free, with the planners' slack."""
        query = self._courses.replaced(checked=self._checked & ~self._table(but), stops_at_free=1)
        is_free = _blocks(self.checker, query, curve, starts)[:, 0] == math.inf
        return int(is_free.argmax()) if is_free.any() else None

    def first_meeting(
        self, curve: Curve, start: float, but: Collection[Pair] = (), *, certifying: bool = False
    ) -> Meeting | None:
        """All of the curve before it is proven to keep its margins."""
        query = self._courses.replaced(checked=self._checked & ~self._table(but), finds_earliest=1)
        return self._meeting(self.checker.certifying if certifying else self.checker, query, curve, start)

    def first_touch(self, curve: Curve, start: float, pair: Pair, shift: FloatArray) -> Meeting | None:
        """The same for one pair, with no margin, and with the part shifted in the world."""
        courses, compiled = self._courses, self.checker.compiled
        rounding = courses.rounding + compiled.rounding
        checked, origin = self._checked & self._table([pair]), compiled.origin + shift
        query = courses.replaced(checked=checked, origin=origin, rounding=rounding, finds_earliest=1)
        return self._meeting(self.checker.without_margins(), query, curve, start)

    def least_distance(self, curve: Curve, instants: FloatArray) -> float:
        """At those instants of a curve that begins at time zero."""
        padded, least = np.resize(instants, (-(-len(instants) // WIDTH), WIDTH)), np.full(1, _FAR, np.float32)
        arguments = self._courses.replaced(finds_earliest=1).address, curve.times, curve.coefficients, padded, least
        self.checker.without_margins().in_slices(measure_among, len(padded), *arguments)
        return float(least[0]) if least[0] < _FAR / 2 else math.inf

    def _meeting(self, checker: Checker, query: Courses, curve: Curve, start: float) -> Meeting | None:
        time, part, obstacle = _blocks(checker, query, curve, np.array([start]))[0].tolist()
        if time == math.inf:
            return None
        if part < 0:
            raise SpaceError("the motion grazes a moving obstacle for too long to be proven; give it more room")
        return Meeting(max(time, 0.0), checker.compiled.part_names[int(part)], checker.obstacle_names[int(obstacle)])


def _blocks(checker: Checker, query: Courses, curve: Curve, starts: FloatArray) -> FloatArray:
    pieces, spans = curve.coefficients, curve.times[1:] - curve.times[:-1]
    rates = np.abs(polynomials.control_points(polynomials.derivative(pieces), spans)).max(axis=1)
    speeds = np.maximum.reduceat(rates, np.arange(0, len(pieces), PIECES_A_SWEEP))
    # NaN fails every comparison, and so would pass every check.
    if pieces.shape[2] != len(checker.model.arm.lower) or not np.isfinite(pieces.sum() + speeds.sum() + starts.sum()):
        raise SpaceError("a curve to sweep must have a finite value for each of the robot's joints")
    blocks = np.full((len(starts), 3), (math.inf, -1.0, -1.0))
    arguments = query.address, curve.times, pieces, speeds, np.array(starts, np.float64), blocks
    checker.in_slices(sweep_among, len(starts) * len(speeds) if query.checked.any() else 0, *arguments)
    return blocks
