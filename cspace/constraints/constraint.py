"""What a space asks of each of its constraints."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Protocol

from cspace.collision.checker import Checker
from cspace.held import Held
from robots.digests import Record
from robots.errors import Cause
from robots.geometry.shapes import Shape
from robots.model.robot import Robot
from robots.values import FloatArray


class Constraint(Protocol):
    """A gap that must stay above zero, as the distance between two shapes must.

    The kernel measures the gap, bounds the rate at which the joints can close it, so that a sweep proves it over a
    curve, and gives its gradient. `added_to` fills in its tables: convex regions for all that users state, or weights.
    All other code loops over `MotionValidator.constraints`.
    """

    @property
    def record(self) -> Record | None:
        """All that defines it, for digests and problem files. None if no user stated it, and a proof names it apart."""

    @property
    def links(self) -> tuple[str, ...]:
        """The links whose poses it depends on, if a user stated it."""

    @property
    def reserve(self) -> float:
        """The kernel may refuse a gap that is this small, for rounding."""

    @property
    def width(self) -> float:
        """About how many metres there are from its middle to its edge, where it is narrowest."""

    @property
    def when_dropped(self) -> str:
        """Ends the sentence "A route was found ..."."""

    @property
    def at_edge(self) -> Cause:
        """Why it holds a servo back."""

    def in_space(self, robot: Robot, scene: Mapping[str, Shape], held: Mapping[str, Held]) -> Constraint:
        """With its names looked up anew."""

    def gaps(self, robot: Robot, q: FloatArray) -> FloatArray:
        """For one configuration or a stack of them, in float64, and in units of its own."""

    def describe(self, robot: Robot, q: FloatArray) -> Cause:
        """What is wrong at a pose that breaks it, or is at its very edge."""

    def added_to(self, checker: Checker) -> Checker:
        """A checker that keeps to it too."""


def stated(constraints: Iterable[Constraint]) -> tuple[Constraint, ...]:
    """Those that are part of a space's settings, and of its digest."""
    return tuple(constraint for constraint in constraints if constraint.record)


def first_fault(constraints: Iterable[Constraint], robot: Robot, q: FloatArray) -> Cause | None:
    for constraint in constraints:
        if not constraint.gaps(robot, q) > constraint.reserve:
            return constraint.describe(robot, q)
    return None
