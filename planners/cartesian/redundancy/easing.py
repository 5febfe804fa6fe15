"""Using spare joints to keep an arm clear of its singularities and limits along a tool path.

Each step also climbs the gradient of manipulability (Yoshikawa, 1985) within the null space (Liégeois, 1977). Only the
turning joints count in it: a rail that can still move the tool does not make a straight elbow any better.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from planners.cartesian.redundancy.flexible_tracker import FlexibleTracker
from planners.cartesian.tracker import Nodes, Tracker
from planners.goals.framing import carrier_of
from planners.inverse_kinematics.damped_least_squares import ANY
from robots.model.robot import joint_space_of, kinematics_of
from robots.values import FloatArray

# Nothing is done for a path on which no joint moves by this many radians.
_FAR = 0.6
# An arm is cramped below this least singular value, or within so many radians of a limit.
_SINGULAR, _NEAR_LIMIT = 0.12, 0.2
# It is eased if it gets more cramped than this fraction of those, or of how it starts; and must gain this factor.
_WORSE, _GAIN = 0.7, 1.1
# In radians a metre: the drift for a unit gradient, and at most. A limit pushes from so many radians away, so hard.
_RATE, _FASTEST, _LIMIT_REACH, _LIMIT_PUSH = 6.0, 4.0, 0.4, 4.0
# A first posture that is free to choose drifts in place, so many times as if for so many metres.
_SETTLING_STEPS, _SETTLING = 25, 0.03
_DIFFERENCE = 1e-4


def is_cramped(tracker: Tracker, nodes: Nodes, is_free_start: bool) -> bool:
    """Whether the arm has joints to spare, and comes nearer to a singularity or a limit than it should."""
    if not tracker.sizes(nodes.q - nodes.q[0]).max() > _FAR:
        return False
    # A six-joint arm's free spin only turns its last joint.
    if np.count_nonzero(tracker.active) <= (3 if _is_position_only(tracker) else 6):
        return False
    comforts = _comfort(tracker, nodes.q)
    return bool(comforts.min() < _WORSE * (1.0 if is_free_start else min(comforts[0], 1.0)))


def eased(
    tracker: Tracker, nodes: Nodes, places: FloatArray, is_free_start: bool, check_time: Callable[[], None]
) -> Nodes | None:
    """Other nodes to the last of the places, if they are less cramped."""
    even = FlexibleTracker(tracker.robot, tracker.path)
    even.solver.state.joint_weights = np.ones(len(tracker.weights))
    start, first = nodes.q[:1], tracker.path.at(places[:1])
    for _ in range(_SETTLING_STEPS * is_free_start):
        moved, solved = even.solve(start + _SETTLING * _drift(tracker, start[0]), 0.0, first)
        start = moved if solved[0] else start
    found = even.track(start[0], places, check_time, partial(_drift, tracker))
    is_better = nodes.s[-1] < places[-1] or _comfort(tracker, found.q).min() > _GAIN * _comfort(tracker, nodes.q).min()
    return found if found.s[-1] == places[-1] and is_better else None


def _is_position_only(tracker: Tracker) -> bool:
    return bool(tracker.path.table.targets.modes.min() == ANY)


def _measures(tracker: Tracker, q: FloatArray) -> tuple[FloatArray, FloatArray]:
    """For each row: the singular values, and how far each joint is from its nearer limit."""
    robot, rows = tracker.robot, 3 if _is_position_only(tracker) else 6
    turning = tracker.solver.active & ~joint_space_of(robot).prismatic
    jacobians = kinematics_of(robot).jacobian(q, carrier_of(tracker.path.table.link))[:, :rows, turning]
    jacobians = jacobians[..., jacobians.any(axis=(0, 1))]
    gaps = np.minimum(q - robot.lower, robot.upper - q) * tracker.weights
    return np.linalg.svd(jacobians, compute_uv=False), gaps[:, tracker.active]


def _comfort(tracker: Tracker, q: FloatArray) -> FloatArray:
    values, gaps = _measures(tracker, q)
    return np.minimum(values.min(axis=1, initial=np.inf) / _SINGULAR, gaps.min(axis=1) / _NEAR_LIMIT)


def _drift(tracker: Tracker, q: FloatArray) -> FloatArray:
    values, gaps = _measures(tracker, q + _DIFFERENCE * np.eye(len(q) + 1, len(q), -1))
    merit = np.log(values + 1e-3).sum(axis=1) - _LIMIT_PUSH * np.square(np.maximum(_LIMIT_REACH - gaps, 0)).sum(axis=1)
    rates = _RATE * (merit[1:] - merit[0]) / _DIFFERENCE * tracker.active
    return rates / max(np.abs(rates).max() / _FASTEST, 1.0)
