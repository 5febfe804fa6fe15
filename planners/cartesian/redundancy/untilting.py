"""Giving back the tilt that a search has spent on a tool path and does not need."""

import numpy as np

from cspace.validation.validator import MotionValidator
from planners.cartesian.redundancy.flexible_tracker import FlexibleTracker
from planners.cartesian.tracker import Nodes

# The radians that each round tries to give back at every node.
_ROUNDS = (0.05,) * 5 + (0.02,) * 4 + (0.007,) * 3
# A tilt fades by at most so many radians a metre. The ways to a node's neighbours keep so many metres of room.
_FADING, _ROOM = 2.0, 0.0005
_BETWEEN = np.linspace(0, 1, 8, endpoint=False)[:, None, None]


def untilted(tracker: FlexibleTracker, validator: MotionValidator, nodes: Nodes, is_free_start: bool) -> Nodes:
    """Odd and even nodes take turns, so that each is judged against neighbours that stay."""
    s, q, roomy = nodes.s, nodes.q.copy(), validator.with_room(_ROOM)
    for back in _ROUNDS:
        for first in (1, 0 if is_free_start else 2):
            rows, tilts = np.arange(first, len(s), 2), np.sqrt(tracker.spent(q, s))
            sides = np.maximum(rows - 1, 0), np.minimum(rows + 1, len(s) - 1)
            least = np.max([(tilts[side] - _FADING * np.abs(s[side] - s[rows])) * (side != rows) for side in sides], 0)
            moved, is_better = tracker.given_back(q[rows], s[rows], np.clip(tilts[rows] - least, 0.0, back))
            for side in sides:
                ways = moved + _BETWEEN * (q[side] - moved)
                is_better &= roomy.are_free(ways.reshape(-1, q.shape[1])).reshape(len(ways), -1).all(axis=0)
            q[rows[is_better]] = moved[is_better]
    return Nodes(s, q)
