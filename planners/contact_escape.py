"""Short straight moves out of poses in which things touch: a resting object's lift, and recovery from a bad start.

On such a move every other pair is still swept. The pairs that touch are proven not to sink deeper.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cspace.collision.model.preparation import widened
from cspace.collision.model.tables import NO_OBSTACLE
from cspace.collision.narrowphase.penetration_depth import DEPTH_RESOLUTION, DIRECTIONS, depths
from cspace.space import Space, changed, excusing, relieved_at, validator_of
from cspace.validation.explanations import describe_contacts, fault_kind
from cspace.validation.penetration import RESTING_DEPTH, deepens_on_edge
from planners.errors import PlanningError
from robots.model.configuration import LIMIT_NOISE, LIMIT_ROUNDING
from robots.model.ranges import limit_violations
from robots.model.robot import joint_space_of
from robots.trajectory.proof import Relief
from robots.values import Array

# A lift goes this far beyond the margin.
LIFT_ROOM = 0.0015
# How far from its limits a recovery looks, and how far past one a start can credibly be, in radians.
_RECOVERY_RADII = (0.0, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
_FURTHEST_OUT = 0.8
_MAX_RECOVERIES_TRIED = 60


@dataclass(frozen=True)
class Departure:
    """The move from `stuck` to `clear`, on which `pairs` may touch. Played backwards, it is an arrival."""

    stuck: Array
    clear: Array
    reason: str
    pairs: tuple[tuple[str, str], ...]
    reliefs: tuple[Relief, ...]


def lift(space: Space, q: Array) -> Departure | None:
    """If all that touches at `q` is a held object resting on the scene, the move that lifts it clear."""
    touching = touching_at(space, q)
    checker = validator_of(space).checker
    names = [checker.names(check) for check in touching]
    if not touching or any(
        name not in validator_of(space).held or c[1] == NO_OBSTACLE
        for (name, _), c in zip(names, touching, strict=True)
    ):
        return None
    directions = DIRECTIONS[np.argsort(-DIRECTIONS[:, 2], kind="stable")]
    depth = np.max([depths(checker, q, check, directions) for check in touching], axis=0)
    shallow = depth <= RESTING_DEPTH + DEPTH_RESOLUTION
    # A thin object that can be lifted is resting, even if pushing it through its support would free it sooner.
    shallow &= (directions[:, 2] >= 0) | ~shallow[0]
    # Straight up comes first, and then the shallowest ways out.
    order = [0, *np.argsort(depth, kind="stable")[:8]]
    for index in (index for index in dict.fromkeys(order) if shallow[index]):
        clear = _carried(space, q, names[0][0], directions[index] * (depth[index] + space.margin + LIFT_ROOM))
        if not touching_at(space, clear) and (reliefs := _reliefs_on_way_out(space, q, clear)) is not None:
            resting = ", ".join(f"{name!r} rests on {other!r}" for name, other in names)
            return Departure(q, clear, resting, tuple(names), reliefs)
    return None


def _carried(space: Space, q: Array, name: str, shift: Array) -> Array:
    """The pose in which a held object has moved by `shift`, turning as little as the arm allows."""
    robot, load = space.robot, validator_of(space).held[name]
    # Points around the object pin down its pose, and weigh a turn like the shift that it causes.
    marks = load.shape.at @ (0.03 * np.concatenate([np.eye(3), -np.eye(3)]))
    target, pose = robot.fk(q, load.link) @ marks + shift, q.copy()
    for _ in range(8):
        frame, jacobian = robot.fk(pose, load.link), robot.jacobian(pose, load.link)
        points = frame @ marks
        swings = np.cross(jacobian[3:], (points - frame.position)[..., None], axisa=0, axisb=1, axisc=1)
        rows = (jacobian[:3] + swings).reshape(-1, len(q))
        error = (target - points).ravel()
        rows[:, (pose <= robot.lower) & (rows.T @ error < 0) | (pose >= robot.upper) & (rows.T @ error > 0)] = 0
        pose = np.clip(
            pose + np.linalg.solve(rows.T @ rows + 1e-5 * np.eye(len(q)), rows.T @ error), robot.lower, robot.upper
        )
    return pose


def recovery(space: Space, q: Array) -> Departure | None:
    """The shortest move found from a pose that is past a limit or touching to a free one; None if it is neither."""
    robot = space.robot
    faults = limit_violations(robot, q, LIMIT_NOISE)
    inside = np.clip(q, robot.lower, robot.upper)
    weights = joint_space_of(robot).weights
    if (np.abs(q - inside) * weights).max() > _FURTHEST_OUT:
        raise PlanningError(f"the start is too far out of range to recover from: {'; '.join(faults)}", q)
    wider = widened(robot, space.self_margin, q) if faults else robot
    loose = changed(space, robot=wider)
    pairs = tuple(map(validator_of(loose).checker.names, touching_at(loose, q)))
    if not faults and not pairs:
        return None
    faults += [f"{a!r} touches {b!r}" for a, b in pairs]
    steps = np.concatenate([np.eye(len(q)), -np.eye(len(q)), np.random.default_rng(0).normal(size=(200, len(q)))])
    steps[2 * len(q) :, ~joint_space_of(robot).active] = 0
    steps /= np.maximum(np.linalg.norm(steps, axis=1, keepdims=True), 1e-9) * weights
    nearby = inside + np.multiply.outer(_RECOVERY_RADII, steps).reshape(-1, len(q))
    nearby = np.unique(np.clip(nearby, robot.lower, robot.upper), axis=0)
    nearby = nearby[space.is_free(nearby)]
    for clear in nearby[np.argsort(np.linalg.norm((nearby - q) * weights, axis=1))][:_MAX_RECOVERIES_TRIED]:
        if (reliefs := _reliefs_on_way_out(loose, q, clear)) is not None:
            return Departure(q, clear, f"it leaves a start where {', and '.join(faults)}", pairs, reliefs)
    raise PlanningError(
        f"no short move from the start frees the arm without making things worse: {describe_contacts(loose, q)}; "
        "move it clear by hand, or check the scene",
        q,
    )


def touching_at(space: Space, q: Array) -> list[Array]:
    """The checks that fail even with their margins relieved."""
    if (
        validator_of(space).are_free(q[None])[0]
        or validator_of(relieved := relieved_at(space, [q])).are_free(q[None])[0]
    ):
        return []
    return [check for check, _ in validator_of(relieved).contacts(q)]


def _reliefs_on_way_out(space: Space, stuck: Array, clear: Array) -> tuple[Relief, ...] | None:
    """The reliefs under which the move passes, or None if it touches something new or deepens a touch."""
    touching, ends = touching_at(space, stuck), np.array([stuck, clear])
    others = relieved_at(excusing(space, touching), ends)
    if validator_of(others).first_block_on(ends) is not None:
        return None
    checker = validator_of(space).checker
    if any(deepens_on_edge(checker, check, space.robot.joint_names, stuck, clear) for check in touching):
        return None
    return validator_of(others).reliefs


def pose_fault(space: Space, q: Array, is_start: bool) -> str | None:
    """Why a plan cannot start or end at a pose."""
    if violations := limit_violations(space.robot, q, LIMIT_NOISE if is_start else LIMIT_ROUNDING):
        return f"is out of range: {'; '.join(violations)}"
    if relieved_at(space, [q]).is_free(q) or lift(space, q):
        return None
    return f"{fault_kind(space, q)}: {describe_contacts(space, q)}"
