"""The straight ways in and out: what is asked of them, and how long each must be."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cspace.space import Space, validator_of
from planners.errors import PlanningError
from planners.goals.arguments import checked_size
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.damped_least_squares import FULL
from planners.inverse_kinematics.solver import IkSolver
from planners.inverse_kinematics.targets import Targets
from robots.geometry.pose import frame_about
from robots.model.robot import kinematics_of
from robots.values import BoolArray, FloatArray, positive, unit_vector

# [m] The length of a way that ends in a stop, if none is asked; and the room in which one that does not could brake.
_USUAL, _RUN_OUT = 0.04, 0.03
# [m] How much further a way may go in search of free room.
_FURTHER = np.arange(1, 101) * 0.005
_AROUND = np.array([(math.cos(turn), math.sin(turn), 0.0) for turn in np.arange(8) * math.tau / 8])
# A probe need only be within so many metres of its place, and a radian counts as much as this many.
_PROBE_MISS, _TURN_WEIGHT = 0.002, 0.025


class Way(NamedTuple):
    """As `Pick` and `Place` take them. None stands for whatever is needed."""

    direction: FloatArray | None
    out_direction: FloatArray | None
    approach: float | None
    blend: float | None
    in_speed: float | None
    out_speed: float | None
    tilt: float

    @classmethod
    def read(
        cls,
        direction: ArrayLike | None,
        out_direction: ArrayLike | None,
        approach: float | None,
        blend: float | None,
        in_speed: float | None,
        out_speed: float | None,
        tilt: float,
    ) -> Way:
        if positive(tilt, "tilt", PlanningError, or_zero=True) > np.pi / 2:
            raise PlanningError(f"tilt must be from 0 to pi / 2 radians, not {tilt!r}")
        return cls(
            None if direction is None else unit_vector(direction, "direction"),
            None if out_direction is None else unit_vector(out_direction, "out_direction"),
            None if approach is None else checked_size(approach, "approach"),
            None if blend is None else positive(blend, "blend", PlanningError, or_zero=True),
            None if in_speed is None else checked_size(in_speed, "in_speed"),
            None if out_speed is None else checked_size(out_speed, "out_speed"),
            float(tilt),
        )


class Span(NamedTuple):
    """A line of this `length` from the contact, of which the tool must keep to the first `kept` metres."""

    direction: FloatArray
    length: float
    kept: float
    # Whether it is longer than was asked, to get out from between things.
    is_tight: bool = False


def spans(
    space: Space,
    q: FloatArray,
    directions: Sequence[FloatArray],
    way: Way,
    *,
    is_slow: bool,
    offset: float,
    least: float,
    room: float,
) -> Iterator[Span]:
    """The lines to try from `q`, the best first. A direction that is clear at once comes before one that is not.

    Args:
        is_slow: Whether the way has a speed of its own, which it then keeps until every margin is regained.
        offset: How far a tool that begins on its object goes before its way does.
        least: What the tool keeps to at least, unless less is asked.
        room: A little more than the margin.
    """
    length, run_out = offset + (way.approach or _USUAL), _RUN_OUT if way.blend is None else min(way.blend, _RUN_OUT)
    if way.blend is not None:
        asked = max(length - way.blend, min(least, length))
    else:
        asked = length if way.approach or is_slow else least
    probe, lengthened = _Probe(space, q), []

    def longest(span: Span) -> Span:
        return span._replace(length=max(length, span.kept + run_out))

    clear = []
    for direction in directions:
        if (needed := probe.needed(direction, asked, 0.0 if is_slow else 1.5 * room)) > asked:
            lengthened.append(Span(direction, needed, needed, True))
        else:
            clear.append(Span(direction, length if way.approach else asked, asked))
            yield longest(clear[-1])
    yield from map(longest, lengthened)
    # With less room to brake in, the arm is slower at the way's end; and with none, it stops there.
    yield from (span._replace(length=max(span.length, span.kept + run_out / 5)) for span in (*lengthened, *clear))
    yield from (*lengthened, *clear)
    yield from (Span(span.direction, length, length) for span in lengthened)


class _Probe:
    """Tells where the tool could be, by samples. The way itself is proven later."""

    def __init__(self, space: Space, q: FloatArray) -> None:
        robot = space.robot
        self._q, self._validator, self._frame = q, validator_of(space), kinematics_of(robot).link_frame(q, robot.tool)
        self._solver = IkSolver(robot, _ANY_GOAL).weigh(angle=_TURN_WEIGHT)

    def needed(self, direction: FloatArray, asked: float, aside: float) -> float:
        """How far the tool must go before a free move can take over: to where it is clear, or would be `aside`."""
        pose, is_reached = self._shifted(asked * direction[None])
        if not is_reached[0] or self._validator.are_free(pose)[0]:
            return asked
        is_touching = self._validator.are_touching(pose)[0]
        # A safety distance gives way only on the straight way.
        if aside and not (is_touching or self._validator.has_safety_distances):
            poses, are_reached = self._shifted(asked * direction + aside * _AROUND @ frame_about(direction).T)
            if (are_reached & self._validator.are_free(poses)).any():
                return asked
        poses, are_reached = self._shifted(np.outer(asked + _FURTHER, direction))
        poses = poses[: np.append(are_reached, False).argmin()]
        will_do = self._validator.are_free(poses)
        if is_touching and not will_do.any():
            will_do = ~self._validator.are_touching(poses)
        return asked + float(_FURTHER[will_do.argmax()]) if will_do.any() else asked

    def _shifted(self, shifts: FloatArray) -> tuple[FloatArray, BoolArray]:
        frames = self._frame[None, :3].repeat(len(shifts), axis=0)
        frames[..., 3] += shifts
        near, targets = self._q[None].repeat(len(shifts), axis=0), Targets(frames, np.full(len(shifts), FULL))
        poses, errors = self._solver.solve_each(near, targets)
        return poses, errors[:, 0] < _PROBE_MISS


_ANY_GOAL = PoseGoal((0, 0, 0))
