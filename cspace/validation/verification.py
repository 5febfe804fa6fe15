"""Checking any trajectory against a space and its robot's limits."""

from __future__ import annotations

import warnings
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from cspace.errors import SpaceError
from cspace.loads import all_efforts, dynamics_fault, dynamics_with
from cspace.moving.traffic import Traffic
from cspace.space import Space, validator_of, with_torque, without_pairs
from cspace.validation.certification import certify, certify_on_time, first_contact, is_proven_in, require_usable
from cspace.validation.efforts import effort_fractions, effort_violations
from cspace.validation.explanations import explain_pose
from cspace.validation.limits import rate_shares
from cspace.validation.reliefs import safety_fault, with_claims, with_reliefs, without_start
from cspace.validation.sweeps import first_block_of
from cspace.validation.violations import NotProvenError, Violation, first_of_each_kind
from robots.errors import ModelWarning
from robots.model.limits import RATES
from robots.model.robot import Robot
from robots.trajectory.editing import (
    between,
    claiming,
    is_proven_for,
    proven_limits,
    without_proof,
)
from robots.trajectory.efforts import torque_asked
from robots.trajectory.joint_sets import for_joints_of
from robots.trajectory.proof import START, Relief
from robots.trajectory.rates import velocity_jumps
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

_CLEARANCE_SAMPLES = 400


@dataclass(frozen=True)
class Verdict:
    """It is true if the trajectory passed. `trajectory` then carries its proof, and otherwise none.

    - `violations` holds the first of each kind, earliest first. Each has a `time`, a `message` and a `kind`:
      "collision", "cone", "constraint", "penetration", "position", "jump", "velocity", "acceleration", "jerk" or
      "effort". Like an error, it has a `joint`, `link`, `obstacle`, `value` and `limit`.
    - `violation` and `time` tell of the earliest.
    - `clearance` is the least distance to the scene that dense samples found, in metres.
    - `shares` gives, for "velocity", "acceleration" and "jerk", the greatest fraction of each joint's limit in use.
      It has "effort" too, if the masses and the limits on effort are known.

    Examples:
        >>> verdict = planners.verify(space, motion)
        >>> bool(verdict), verdict.violations
        (True, ())
    """

    trajectory: Trajectory
    violation: str | None
    time: float | None
    clearance: float
    shares: dict[str, FloatArray]
    violations: tuple[Violation, ...] = ()

    def __bool__(self) -> bool:
        return self.violation is None


def verify(
    space: Space,
    trajectory: Trajectory,
    *,
    torque: float | None = None,
    is_grasp_meant: bool = False,
    rest: Trajectory | None = None,
) -> Verdict:
    """`planners.verify`, for one space. `is_grasp_meant` is as for `first_obstruction`, and `rest` as for `certify`."""
    if not isinstance(space, Space):
        raise SpaceError(f"verify needs a cspace.Space, not a {type(space).__name__}")
    if space.scene.moving:
        return _verify_on_time(space, trajectory, torque, is_grasp_meant, rest)
    validator = validator_of(space)
    watched = {part.link for part in validator.held.values()}.union(*(one.links for one in validator.constraints))
    trajectory = in_joint_order(space.robot, trajectory, watched)
    violations: tuple[Violation, ...] = ()
    fault = dynamics_fault(space.robot, validator.held)
    if torque is None and (asked := torque_asked(trajectory.proof)):
        if fault:
            warnings.warn(f"the trajectory's torque is not checked again, as {fault}", ModelWarning, stacklevel=3)
        torque = None if fault else asked
    weighed = with_torque(space, torque)
    try:
        result = certify_again(weighed, trajectory, is_grasp_meant, rest)
    except NotProvenError as error:
        result, violations = without_proof(trajectory), error.violations()
    shares = dict(zip(RATES, rate_shares(space.robot, trajectory.then(rest) if rest else trajectory), strict=True))
    if dynamics := validator_of(weighed).dynamics if fault else dynamics_with(space.robot, validator.held):
        shares["effort"] = effort_fractions(dynamics, trajectory)
    message, time = (violations[0].message, violations[0].time) if violations else (None, None)
    return Verdict(result, message, time, _least_clearance(space, result), shares, violations)


def _verify_on_time(
    space: Space, trajectory: Trajectory, torque: float | None, is_grasp_meant: bool, rest: Trajectory | None
) -> Verdict:
    traffic = Traffic.of(space)
    is_meant = is_grasp_meant or (isinstance(trajectory, Trajectory) and is_proven_in(space, trajectory))
    still = verify(traffic.still, trajectory, torque=torque, is_grasp_meant=is_meant, rest=rest)
    motion, violations = still.trajectory, still.violations
    if still:
        try:
            motion = certify_on_time(traffic, motion, grasping=is_meant)[1]
        except NotProvenError as error:
            motion, violations = without_proof(motion), error.violations()
    elif not (trajectory.proof and trajectory.proof.exemptions) and (fault := traffic.first_violation(motion, 0.0)):
        violations = first_of_each_kind([*violations, fault])
    message, time = (violations[0].message, violations[0].time) if violations else (None, None)
    clearance = min(still.clearance, traffic.least_clearance(motion, _CLEARANCE_SAMPLES))
    return Verdict(motion, message, time, clearance, still.shares, violations)


def certify_again(
    space: Space, trajectory: Trajectory, is_grasp_meant: bool = False, rest: Trajectory | None = None
) -> Trajectory:
    """`certify`, taking any proof for this robot as a list of claims to be checked."""
    proof = trajectory.proof
    if proof is None or not is_proven_for(trajectory, space.robot):
        # Only a motion that was planned with the linear profile is excused from the limits on acceleration.
        curve = claiming(trajectory, RATES[:2]) if trajectory.limited == RATES[:1] else trajectory
        proven = certify(with_reliefs(space, curve.start, [curve.end]), curve, rest=rest)
        _require_start_left(space, proven, ())
        # It passes with its corners if the robot has no such limits, and must not then pass for smooth.
        has_corners = curve is not trajectory and velocity_jumps(curve, space.robot.max_velocity).any()
        return claiming(proven, RATES[:1]) if has_corners else proven
    claimed = with_claims(space, proof.reliefs, trajectory.start)
    proven = certify(
        with_reliefs(claimed, trajectory.start, [trajectory.end]),
        trajectory,
        proof.exemptions,
        # Whether contact with an obstacle is meant cannot be measured, so a grasp holds only in its own scene.
        grasping=bool(proof.exemptions) and (is_grasp_meant or is_proven_in(space, trajectory)),
        starts=() if (limits := proven_limits(trajectory)) is None else list(limits[:2]),
        rest=rest,
    )
    _require_start_left(claimed, proven, validator_of(claimed).reliefs)
    return proven


def _require_start_left(space: Space, proven: Trajectory, claimed: Collection[Relief]) -> None:
    """A motion may leave a safety distance that it starts in. It may not stay there, or come back."""
    assert proven.proof is not None
    if all(relief.reason != START or relief in claimed for relief in proven.proof.reliefs):
        return
    # A pair that may touch is held to its exemption instead.
    exempt = [pair for exemption in proven.proof.exemptions for pair in exemption.pairs]
    space = without_pairs(space, [check for pair in exempt for check in validator_of(space).checker.named(pair)])
    times = np.linspace(0, proven.duration, _CLEARANCE_SAMPLES)
    poses = proven.at(times)
    if not safety_fault(space, poses[0], poses):
        return
    strict = without_start(space, poses)
    since = float(times[np.append(validator_of(strict).are_free(poses[:-1]), True).argmax()])
    if (time := first_block_of(validator_of(strict), between(proven, since, proven.duration))) is not None:
        fault = Violation.at(since + time, explain_pose(strict, proven.at(since + time)))
        raise NotProvenError([fault].copy, iter(()), proven.at)


def first_obstruction(
    space: Space, trajectory: Trajectory, *, may_end_close: bool = True, is_grasp_meant: bool = False
) -> Violation | None:
    """What keeps a motion that is playing from being free in another space, and within its torque.

    Its ends may be close. A grasp holds only in the scene that it was proven in, unless it `is_grasp_meant` here too.
    """
    proof, start = trajectory.proof, trajectory.start
    claimed = with_claims(space, proof.reliefs if proof else (), start)
    unsafe = safety_fault(claimed, trajectory.end, start) if may_end_close else None
    relieved = with_reliefs(claimed, start, [trajectory.end] if may_end_close and not unsafe else [])
    exemptions = proof.exemptions if proof else ()
    grasping = bool(exemptions) and (is_grasp_meant or is_proven_in(space, trajectory))
    return (
        _first_excess_effort(space, trajectory)
        or first_contact(relieved, trajectory, exemptions, grasping)
        or (Violation.at(trajectory.duration, unsafe) if unsafe else None)
    )


def _first_excess_effort(space: Space, trajectory: Trajectory) -> Violation | None:
    validator, torque = validator_of(space), torque_asked(trajectory.proof)
    if torque and (fault := dynamics_fault(space.robot, validator.held)):
        return Violation.at(0.0, fault)
    efforts = (
        all_efforts(space.robot, validator.held, torque) if torque else validator_of(with_torque(space, torque)).efforts
    )
    dynamics = efforts.dynamics
    proven_for = {loading.dynamics for loading in trajectory.proof.loadings} if trajectory.proof else set()
    if dynamics is None or proven_for == {dynamics}:
        return None
    return min(effort_violations(validator, dynamics, trajectory), key=lambda violation: violation.time, default=None)


def in_joint_order(robot: Robot, trajectory: Trajectory, watched: Collection[str] = ()) -> Trajectory:
    """`watched` names links whose pose matters even if they have no shapes."""
    if not isinstance(trajectory, Trajectory):
        raise SpaceError(
            "the motion must be a Trajectory; Trajectory.from_samples makes one from another tool's points"
        )
    require_usable(trajectory)
    if trajectory.joint_names == robot.joint_names:
        return trajectory
    return for_joints_of(robot, trajectory, SpaceError, watched)


def _least_clearance(space: Space, trajectory: Trajectory) -> float:
    """Zero if anything touches, which only a motion with no proof or with exemptions can do."""
    validator = validator_of(space)
    if not trajectory.proof or trajectory.proof.exemptions:
        poses = trajectory.at(np.linspace(0, trajectory.duration, _CLEARANCE_SAMPLES))
        if validator.are_touching(poses[~validator.are_free(poses)]).any():
            return 0.0
    return validator.checker.least_clearance(trajectory.times, trajectory.coefficients, _CLEARANCE_SAMPLES)
