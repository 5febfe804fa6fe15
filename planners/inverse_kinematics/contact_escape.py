"""Short straight moves out of poses in which things touch: a resting object's lift, and recovery from a bad start.

On such a move every other pair is still swept. The pairs that touch are proven not to sink deeper.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from cspace.collision.checker import Check
from cspace.collision.penetration_depth import DEPTH_RESOLUTION, HIGHEST_FIRST
from cspace.constraints.projection import projected
from cspace.space import Space, changed, validator_of, widened_to, with_contacts_asked, without_pairs
from cspace.validation.asked_contacts import contacts_of_load
from cspace.validation.explanations import explain_pose, headline
from cspace.validation.penetration import RESTING_DEPTH, deepens_on_edge, depths_along
from cspace.validation.reliefs import no_nearer, safety_fault, touching_at, with_reliefs
from cspace.validation.swept import Swept, swept_in_contact
from cspace.validation.validator import MotionValidator
from planners.errors import PlanningError
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.solver import IkSolver
from robots.errors import Cause
from robots.geometry.pose import trusted_pose
from robots.model.configuration import LIMIT_NOISE, LIMIT_ROUNDING
from robots.model.pairs import Pair
from robots.model.ranges import range_fault
from robots.model.robot import joint_space_of, kinematics_of
from robots.values import FloatArray

# A lift goes this far beyond the margin.
LIFT_ROOM = 0.0015
# How far from its limits a recovery looks, and how far past one a start can credibly be, in radians.
_RECOVERY_RADII = (0.0, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
_FURTHEST_OUT = 0.8
_MAX_RECOVERIES_TRIED = 60
# In a lift, turning the object by a radian counts as much as missing its place by this many metres.
_TURN_WEIGHT = 0.025


@dataclass(frozen=True)
class ContactEscape:
    """The move from `stuck` to `clear`, on which some pairs may touch. Played backwards, it is an arrival."""

    stuck: FloatArray
    clear: FloatArray
    reason: str
    edge: Swept[FloatArray]
    # The pairs that setting an object down brings together.
    contacts: Collection[Pair] = ()


def lift(space: Space, q: FloatArray) -> ContactEscape | None:
    """If all that touches at `q` is a held object resting on the scene, the move that lifts it clear."""
    validator, touching = validator_of(space), touching_at(space, q)
    if not touching or not all(map(validator.is_load_on_obstacle, touching)):
        return None
    names, margin = [validator.names(check) for check in touching], max(map(validator.full_margin, touching))
    contacts = contacts_of_load(space, q, names[0][0]) if validator.has_safety_distances else set()
    space = with_contacts_asked(space, contacts)
    for direction, depth in _shallow_ways(validator, q, touching):
        clear = _carried(space, q, names[0][0], direction * (depth + margin + LIFT_ROOM))
        if not touching_at(space, clear) and (edge := _way_out(space, touching, q, clear)):
            resting = ", ".join(f"{name!r} rests on {other!r}" for name, other in names)
            return ContactEscape(q, clear, resting, edge, contacts)
    return None


def _shallow_ways(
    validator: MotionValidator, q: FloatArray, touching: list[Check]
) -> Iterator[tuple[FloatArray, float]]:
    """Directions in which a resting object comes free, with their depths: straight up, and then the shallowest."""
    deepest, upwards = RESTING_DEPTH + DEPTH_RESOLUTION, depths_along(validator, q, touching, HIGHEST_FIRST[:1])[0]
    if upwards <= deepest:
        yield HIGHEST_FIRST[0], upwards
    depths = depths_along(validator, q, touching, HIGHEST_FIRST)
    for index in np.argsort(depths, kind="stable")[:8]:
        # A thin object that can be lifted is resting, even if pushing it through its support would free it sooner.
        if index and depths[index] <= deepest and (HIGHEST_FIRST[index, 2] >= 0 or upwards > deepest):
            yield HIGHEST_FIRST[index], depths[index]


def _carried(space: Space, q: FloatArray, name: str, shift: FloatArray) -> FloatArray:
    """The pose in which a held object has moved by `shift`, turning as little as the arm allows."""
    robot, load = space.robot, validator_of(space).held[name]
    # The goal is for the object's own origin, so a turn that cannot be avoided does not swing it off its way.
    target = kinematics_of(robot).link_frame(q, load.link)
    target[:3, 3] += shift
    solver = IkSolver(robot, PoseGoal(trusted_pose(target), link=load.link)).weigh(angle=_TURN_WEIGHT)
    lifted = solver.for_point(load.shape.at.position).solve(q).q[0]
    if not load.others:
        return lifted
    return projected(validator_of(space), lifted, joint_space_of(robot).active & ~solver.active)[0]


def recovery(space: Space, q: FloatArray) -> ContactEscape | None:
    """The shortest move found from a pose that is past a limit or touching to a free one; None if it is neither."""
    robot = space.robot
    outside = range_fault(robot, q, LIMIT_NOISE)
    inside = np.clip(q, robot.lower, robot.upper)
    weights = joint_space_of(robot).weights
    if (np.abs(q - inside) * weights).max() > _FURTHEST_OUT:
        raise PlanningError(f"the start is too far out of range to recover from: {outside}", q, cause=outside)
    loose = widened_to(space, q) if outside else changed(space)
    touching = touching_at(loose, q)
    pairs = tuple(map(validator_of(loose).names, touching))
    if not outside and not pairs:
        return None
    faults = ([outside.message] if outside else []) + [f"{a!r} touches {b!r}" for a, b in pairs]
    steps = np.concatenate([np.eye(len(q)), -np.eye(len(q)), np.random.default_rng(0).normal(size=(200, len(q)))])
    steps[2 * len(q) :, ~joint_space_of(robot).active] = 0
    steps[:, joint_space_of(robot).locked] = 0
    steps /= np.maximum(np.linalg.norm(steps, axis=1, keepdims=True), 1e-9) * weights
    nearby = inside + np.multiply.outer(_RECOVERY_RADII, steps).reshape(-1, len(q))
    nearby = np.unique(np.clip(nearby, robot.lower, robot.upper), axis=0)
    nearby = nearby[space.is_free(nearby)]
    for clear in nearby[np.argsort(np.linalg.norm((nearby - q) * weights, axis=1))][:_MAX_RECOVERIES_TRIED]:
        if edge := _way_out(loose, touching, q, clear):
            return ContactEscape(q, clear, f"it leaves a start where {', and '.join(faults)}", edge)
    fault = explain_pose(loose, q)
    raise PlanningError(
        f"no short move from the start frees the arm without making things worse: {fault}; "
        "move it clear by hand, or check the scene",
        q,
        cause=fault,
    )


def _way_out(space: Space, touching: list[Check], stuck: FloatArray, clear: FloatArray) -> Swept[FloatArray] | None:
    """The edge, with the reliefs under which it passes; or None if it touches something new or deepens a touch."""
    validator, edge = validator_of(space), np.array([stuck, clear])
    # Nobody asked for the far end, so no margin gives way for it.
    others = validator_of(with_reliefs(without_pairs(space, touching), stuck))
    if others.first_block_on(edge) or any(deepens_on_edge(validator, check, stuck, clear) for check in touching):
        return None
    return swept_in_contact(validator, edge, others.reliefs, tuple(map(validator.names, touching)))


def pose_fault(space: Space, q: FloatArray, is_start: bool, since: FloatArray | None = None) -> Cause | None:
    """Why a plan cannot start at a pose, or end there from the start `since`. The message goes on from its name."""
    fault = range_fault(space.robot, q, LIMIT_NOISE if is_start else LIMIT_ROUNDING)
    if fault is None and ((validator_of(space).held and lift(space, q)) or no_nearer(space, [q]).is_free(q)):
        fault = None if is_start else safety_fault(space, q, since)
        if fault is None:
            return None
    fault = fault or explain_pose(space, q)
    return replace(fault, message=f"{headline(fault)}: {fault}")
