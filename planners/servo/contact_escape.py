"""A servo whose pose is not free, as when a new scene comes too near. It may then only move away."""

from __future__ import annotations

import itertools
from contextlib import suppress

import numpy as np

from cspace.collision.penetration_depth import DEPTH_RESOLUTION, DIRECTIONS
from cspace.space import Space, validator_of, widened_to, without_pairs
from cspace.validation.penetration import deepens_on_edge, depths_along
from cspace.validation.reliefs import holding_distances, touching_at
from planners.errors import PlanningError
from planners.inverse_kinematics.contact_escape import recovery
from planners.servo.steering import RELIEF_STANDOFF
from robots.model.configuration import LIMIT_NOISE
from robots.model.ranges import range_fault
from robots.values import FloatArray

# An escape is tried with these lengths in turn, in metres at the furthest point that moves.
_LENGTHS = (0.08, 0.02, 0.005)
# A heading that has failed stands for those within this cosine of it.
_SAME_HEADING = 0.98
# Of a heading that fails, so many joints are tried by themselves and in pairs.
_MAX_JOINTS = 5


class EscapeSearch:
    """Straight moves from a pose at rest that touches something, or is past a limit."""

    def __init__(self, space: Space, q: FloatArray, levers: FloatArray) -> None:
        self._space, self._q, self._levers = space, q.copy(), levers
        # A tuple, so that a copy of this search does not add to it.
        self._failed: tuple[FloatArray, ...] = ()
        self._recoveries: list[FloatArray] | None = None

    def towards(self, heading: FloatArray, by_parts: bool) -> FloatArray | None:
        """The end of a proven move that goes along `heading`, or at least with it; if there is one."""
        weighted = heading * self._levers
        if not (length := float(np.linalg.norm(weighted))) > 1e-6:
            return None
        if any(other @ weighted > _SAME_HEADING * length for other in self._failed):
            return None
        q = self._q
        if (end := self._along(heading, _LENGTHS)) is not None:
            return end
        if self._recoveries is None:
            self._recoveries = []
            with suppress(PlanningError):  # there is no short way out, which the servo reports
                self._recoveries += [way.clear for way in [recovery(self._space, q)] if way]
        for end in self._recoveries:
            if ((end - q) * self._levers) @ weighted > 0:
                return end
        # The joints may have to move one or two at a time, as when a folded arm's wrist must rise before its elbow can.
        joints = np.argsort(-np.abs(weighted))[: min(np.count_nonzero(weighted), _MAX_JOINTS if by_parts else 0)]
        for some in [*itertools.combinations(joints, 1), *itertools.combinations(joints, 2)]:
            if (end := self._along(heading * np.isin(np.arange(len(q)), some), _LENGTHS[1:])) is not None:
                return end
        self._failed += (weighted / length,)
        return None

    def _along(self, heading: FloatArray, lengths: tuple[float, ...]) -> FloatArray | None:
        robot, q, way = self._space.robot, self._q, float(np.abs(heading * self._levers).sum())
        loose = widened_to(self._space, q) if range_fault(robot, q, LIMIT_NOISE) else self._space
        for fraction in dict.fromkeys(min(most / way, 1.0) for most in lengths):
            end = np.clip(q + fraction * heading, np.minimum(robot.lower, q), np.maximum(robot.upper, q))
            if np.abs(end - q).max() > 1e-6 and _leads_away(loose, q, end):
                return end
        return None


def _leads_away(space: Space, q: FloatArray, end: FloatArray) -> bool:
    """Whether the pairs that touch never sink, one ends less deep, and all others keep their distances."""
    validator, touching = validator_of(space), touching_at(space, q)
    others = holding_distances(without_pairs(space, touching), q, {}, RELIEF_STANDOFF)
    if validator_of(others).first_block_on(np.array([q, end])) is not None:
        return False
    depths = [[depths_along(validator, pose, [check], DIRECTIONS).min() for pose in (q, end)] for check in touching]
    if any(after > before for before, after in depths):
        return False
    is_better = not touching or any(after <= max(before - 2 * DEPTH_RESOLUTION, 0.0) for before, after in depths)
    return is_better and not any(deepens_on_edge(validator, check, q, end) for check in touching)
