"""The one gate through which a motion gets its proof. docs/proof.md says what it checks, and why that is enough."""

from __future__ import annotations

import bisect
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import cast

import numpy as np

from cspace.collision.checker import Check, is_self_check
from cspace.constraints.constraint import stated
from cspace.earlier_versions import has_terms
from cspace.errors import SpaceError
from cspace.moving.traffic import Traffic
from cspace.path import JointPath, make_path
from cspace.scene import require_still
from cspace.space import Space, validator_of, widened_to, with_same_reliefs, without_pairs
from cspace.validation import sweeps
from cspace.validation.efforts import effort_violations, plainly_within_efforts, proven_efforts
from cspace.validation.explanations import explain_contacts, explain_pose, pose_along
from cspace.validation.limits import (
    first_waypoint_outside,
    is_plainly_small,
    limits_from,
    plainly_within,
    range_violations,
    rate_violations,
)
from cspace.validation.penetration import first_sinking
from cspace.validation.swept import Motion, Swept, terms_in
from cspace.validation.validator import MotionValidator
from cspace.validation.violations import Finding, NotProvenError, Violation
from robots.errors import Cause
from robots.geometry.pose import IDENTITY
from robots.model.configuration import LARGEST_VALUE, LIMIT_NOISE
from robots.model.pairs import holding_links
from robots.model.ranges import range_fault
from robots.model.robot import joint_space_of, kinematics_of
from robots.trajectory import polynomials
from robots.trajectory.editing import between, proven_limits, with_proof
from robots.trajectory.polynomials import MAX_DEGREE
from robots.trajectory.proof import (
    TIME_ROUNDING,
    Exemption,
    Loading,
    Proof,
    Timing,
    digest_version_of,
    with_space_margin,
)
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

_GRASP_SAMPLES, _GRASP_ROOM = np.linspace(0, 1, 16), 0.01


def certify(
    space: Space,
    curve: Trajectory | Swept[Trajectory],
    exemptions: Sequence[Exemption] = (),
    *,
    grasping: bool = False,
    starts: Sequence[FloatArray] = (),
    rest: Trajectory | None = None,
) -> Trajectory:
    """The curve with its proof, if it is continuous, within every limit and free; otherwise a `NotProvenError`.

    Efforts are among those limits if the space comes from `with_torque`. A curve that is `Swept` in this space is not
    swept again.

    - `exemptions`: stretches on which pairs may touch, and a joint may be past a limit, if neither gets worse.
    - `grasping`: an exemption may let the gripper close on one obstacle.
    - `starts`: measured poses whose noise past a limit is forgiven, as that of the curve's own start is.
    - `rest`: for a curve that ends while it moves, what follows it to rest. The rates of the two are checked as one.
    """
    robot, validator = space.robot, validator_of(space)
    is_exempt_as_swept = bool(exemptions) and _is_exempt_as_swept(curve, validator, exemptions)
    curve, is_swept = _opened(curve, validator)
    if curve.joint_names != robot.joint_names:
        raise SpaceError(f"the curve does not move the joints of {robot.name!r}, in their order")
    limits = joint_space_of(robot).limits
    whole = curve if rest is None else curve.then(rest)
    within = plainly_within(whole, limits)
    is_clear = is_exempt_as_swept or (is_swept and not exemptions)
    if not (within and is_clear and plainly_within_efforts(validator, curve)):
        if not within:
            require_usable(curve)
            limits = limits_from(robot, curve.start, *starts)
            within = plainly_within(whole, limits)
        exemptions = _on_knots(exemptions, curve)
        findings = _Examination(space, curve, limits, exemptions, grasping, whole).findings(within, is_swept)
        if first := next(findings, None):
            raise NotProvenError(first, findings, curve.at)
    return with_proof(curve, _proof(space, tuple(exemptions), *proven_efforts(validator, curve)), limits)


def certify_path(
    space: Space, waypoints: FloatArray | Swept[FloatArray], searched: Callable[[], FloatArray] | None = None
) -> JointPath:
    """The same for straight edges, where a time is an edge's index plus a fraction. The path takes over the array."""
    waypoints, is_swept = _opened(waypoints, validator_of(space))
    waypoints.setflags(write=False)
    row = first_waypoint_outside(waypoints, joint_space_of(space.robot).limits)
    if row >= 0 or not is_swept:
        findings = _path_findings(space, waypoints, row)
        if first := next(findings, None):
            raise NotProvenError(first, findings, functools.partial(pose_along, waypoints))
    return make_path(waypoints, searched, space.robot.joint_names, _proof(space), space)


def certify_on_time(
    traffic: Traffic, motion: Trajectory, start: float = 0.0, *, grasping: bool = False
) -> tuple[Space, Trajectory]:
    """A motion that is proven among all that stands still, proven among what moves too if it begins at `start`.

    It gives the space whose time zero that is, which the new proof names.
    """
    proof, limits = motion.proof, proven_limits(motion)
    if proof is None or limits is None or terms_in(proof) != validator_of(traffic.still).terms:
        raise SpaceError("the motion must first be proven among the obstacles that stand still")
    if not traffic.moving:
        return traffic.still, motion
    grasps = [one for one in proof.exemptions if grasping and _follows_grasp(traffic, one, motion, start)]
    if fault := traffic.first_violation(motion, start, proof.exemptions, grasps):
        raise NotProvenError(_delayed([fault], -start).copy, iter(()), motion.at)
    space, reached = traffic.space_at(start), traffic.first_to_reach(motion.end, start + motion.duration)
    timing = Timing(traffic.fastest, reached.time - start if reached else np.inf)
    _, scene, margin, _ = validator_of(space).terms
    proof = dataclasses.replace(proof, scene=scene, margin=margin, timing=timing)
    return space, with_proof(motion, with_space_margin(proof, space.margin), limits)


def _follows_grasp(traffic: Traffic, exemption: Exemption, motion: Trajectory, start: float) -> bool:
    obstacle = traffic.moving.get(exemption.pairs[0][1]) if exemption.pairs else None
    if obstacle is None or not 0 <= exemption.start <= exemption.end:
        return False
    stretch, space = between(motion, exemption.start, exemption.end), traffic.own_frames
    checks = [check for pair in exemption.pairs for check in validator_of(space).checker.named(pair)]
    frames = obstacle.pose_at(start + exemption.start + stretch.duration * _GRASP_SAMPLES)
    return _is_grasp(space, checks, stretch, frames.inverse().matrix)


def first_contact(space: Space, curve: Trajectory, exemptions: Sequence[Exemption], grasping: bool) -> Violation | None:
    """The part of `certify` that depends on the scene, for a curve whose limits have been checked."""
    examination = _Examination(space, curve, joint_space_of(space.robot).limits, _on_knots(exemptions, curve), grasping)
    finding = next(examination.findings(within_limits=True, is_swept=False), None)
    return min(finding(), key=lambda violation: violation.time) if finding else None


def is_proven_in(space: Space, trajectory: Trajectory) -> bool:
    """Whether the trajectory's proof names this robot, scene and stated margins. Its defaults may have been others."""
    proof = trajectory.proof
    return proof is not None and has_terms(validator_of(space), terms_in(proof), digest_version_of(proof))


def space_of(path: JointPath) -> Space | None:
    """The space that the path's proof is for."""
    return cast("Space | None", path._proven_in)


def require_usable(curve: Trajectory) -> None:
    coefficients = curve.coefficients
    if coefficients.shape[1] > MAX_DEGREE + 1 or not (
        is_plainly_small(curve.times, coefficients)
        or (np.abs(polynomials.control_points(coefficients, np.diff(curve.times))) < LARGEST_VALUE).all()
    ):
        raise SpaceError(f"a trajectory's degree must be at most {MAX_DEGREE}, and its values below a million")


def _opened(given: Motion | Swept[Motion], validator: MotionValidator) -> tuple[Motion, bool]:
    """The motion, and whether it has been swept in this space."""
    return (given.motion, given.holds_in(validator)) if isinstance(given, Swept) else (given, False)


def _is_exempt_as_swept(
    swept: Trajectory | Swept[Trajectory], validator: MotionValidator, exemptions: Sequence[Exemption]
) -> bool:
    """Whether there is one exemption, for all of the curve and for just the pairs that it is proven not to deepen."""
    if not isinstance(swept, Swept) or len(exemptions) != 1:
        return False
    (only,) = exemptions
    return (only.start, only.end) == (0.0, swept.motion.duration) and swept.holds_in(validator, only.pairs)


def _proof(
    space: Space,
    exemptions: tuple[Exemption, ...] = (),
    loadings: tuple[Loading, ...] = (),
    left_out: tuple[str, ...] = (),
) -> Proof:
    if space.scene.moving:
        require_still(space.scene)
    validator = validator_of(space)
    return with_space_margin(Proof(*validator.terms, validator.reliefs, exemptions, loadings, left_out), space.margin)


def _path_findings(space: Space, waypoints: FloatArray, outside: int) -> Iterator[Finding]:
    if outside >= 0:
        fault = range_fault(space.robot, waypoints[outside]) or Cause("position", "a joint passes its limit")
        yield [Violation.at(float(outside), fault)].copy
    inside = waypoints if outside < 0 else waypoints[:outside]
    if len(inside) and (block := validator_of(space).checker.certifying.first_block_on(inside)) is not None:
        yield lambda: [Violation.at(block.position, explain_pose(space, pose_along(waypoints, block.position)))]


def _on_knots(exemptions: Sequence[Exemption], curve: Trajectory) -> list[Exemption]:
    def snapped(time: float) -> float:
        after = min(max(int(curve.times.searchsorted(time)), 1), len(curve.times) - 1)
        knot = float(min(curve.times[after - 1 : after + 1], key=lambda knot: abs(knot - time)))
        return knot if abs(knot - time) <= TIME_ROUNDING * curve.duration else min(max(time, 0.0), curve.duration)

    return [dataclasses.replace(e, start=snapped(e.start), end=snapped(e.end)) for e in exemptions if e.start <= e.end]


@dataclasses.dataclass
class _Examination:
    space: Space
    curve: Trajectory
    limits: FloatArray
    exemptions: list[Exemption]
    grasping: bool
    # With what follows it to rest.
    whole: Trajectory | None = None

    def findings(self, within_limits: bool, is_swept: bool) -> Iterator[Finding]:
        """The cheapest checks come first."""
        robot = self.space.robot
        if not within_limits and (rates := list(rate_violations(robot, self.whole or self.curve))):
            yield rates.copy
        validator = validator_of(self.space)
        dynamics = None if plainly_within_efforts(validator, self.curve) else validator.dynamics
        if dynamics and (efforts := list(effort_violations(validator, dynamics, self.curve))):
            yield efforts.copy
        for begin, stretch, exemptions in self._stretches():
            lower, upper = self.limits[:2]
            if exemptions:
                lower, upper = np.minimum(lower, stretch.start), np.maximum(upper, stretch.start)
            if not within_limits and (ranges := list(range_violations(robot, stretch, lower, upper))):
                yield _delayed(ranges, begin).copy
            if not is_swept:
                space = self._space_from(stretch.start) if exemptions else self.space
                others = without_pairs(
                    space, [c for e in exemptions for p in e.pairs for c in validator_of(space).checker.named(p)]
                )
                # Most curves pass with the planners' slack too, which spares making the tables without it.
                if not (
                    sweeps.is_free(validator_of(others).checker, stretch)
                    or sweeps.is_free(validator_of(others).checker.certifying, stretch)
                ):
                    yield functools.partial(_collisions, others, stretch, begin)
        for exemption in self.exemptions:
            yield from self._penetrations(exemption)

    def _stretches(self) -> Iterator[tuple[float, Trajectory, list[Exemption]]]:
        """The curve, cut wherever an exemption begins or ends: each part's start time, and those that cover it."""
        if not self.exemptions or not self.curve.duration:
            yield 0.0, self.curve, self.exemptions
            return
        cuts = sorted({0.0, self.curve.duration, *(time for e in self.exemptions for time in (e.start, e.end))})
        covering: list[list[Exemption]] = [[] for _ in cuts]
        for exemption in self.exemptions:
            for index in range(bisect.bisect_left(cuts, exemption.start), bisect.bisect_left(cuts, exemption.end)):
                covering[index].append(exemption)
        for (begin, end), exemptions in zip(itertools.pairwise(cuts), covering, strict=False):
            yield begin, between(self.curve, begin, end), exemptions

    def _space_from(self, q: FloatArray) -> Space:
        """The kernel's tables hold only within the limits, so a recovery from beyond them needs tables of its own."""
        space = self.space
        if ((space.robot.lower - LIMIT_NOISE <= q) & (q <= space.robot.upper + LIMIT_NOISE)).all():
            return space
        return with_same_reliefs(widened_to(space, q), validator_of(space).reliefs)

    def _penetrations(self, exemption: Exemption) -> Iterator[Finding]:
        stretch = between(self.curve, exemption.start, exemption.end)
        space = self._space_from(stretch.start)
        checker, checks = (
            validator_of(space).checker,
            [check for pair in exemption.pairs for check in validator_of(space).checker.named(pair)],
        )
        if self.grasping and _is_grasp(space, checks, stretch):
            return
        for check in checks:
            link, other = checker.names(check)
            may_set_down = validator_of(space).is_load_on_obstacle(check)
            if (time := first_sinking(checker, check, stretch, may_set_down)) is not None:
                fault = Cause("penetration", f"{link!r} sinks further into {other!r}", link=link, obstacle=other)
                yield [Violation.at(exemption.start + time, fault)].copy


def _is_grasp(space: Space, checks: list[Check], stretch: Trajectory, into: FloatArray = IDENTITY.matrix) -> bool:
    """Whether only the gripper touches, and only one obstacle, while the tool moves less than the gripper's size.

    For an obstacle that moves, `into` takes the world into its frame at each of the samples.
    """
    robot, checker = space.robot, validator_of(space).checker
    parts, obstacles = ({checker.names(check)[side] for check in checks} for side in (0, 1))
    tool = next(
        (tool for tool in (robot.tool, *robot.tools.values()) if parts <= set(holding_links(robot, tool))), None
    )
    if tool is None or len(obstacles) != 1 or any(map(is_self_check, checks)):
        return False
    size = 2 * sum(checker.bounding_sphere(check)[1] for check in checks)
    positions = (into @ kinematics_of(robot).link_frame(stretch.at(stretch.duration * _GRASP_SAMPLES), tool))[:, :3, 3]
    return bool(
        np.linalg.norm(np.diff(positions, axis=0), axis=1).sum()
        <= size + max(map(validator_of(space).full_margin, checks)) + _GRASP_ROOM
    )


def _delayed(violations: list[Violation], delay: float) -> list[Violation]:
    return [dataclasses.replace(violation, time=violation.time + delay) for violation in violations]


def _collisions(space: Space, stretch: Trajectory, begin: float) -> list[Violation]:
    """Each constraint and the geometry are swept by themselves, so that one fault does not hide another."""
    validator, found = validator_of(space), []
    geometry = validator.checker.without_constraints()
    if block := sweeps.first_collision(geometry.certifying, stretch):
        found.append(Violation.at(block[1], explain_contacts(space, stretch.at(block[1]))))
    for constraint in stated(validator.constraints):
        alone = constraint.added_to(geometry.without_pairs(geometry.checks))
        if block := sweeps.first_collision(alone.certifying, stretch):
            found.append(Violation.at(block[1], constraint.describe(space.robot, stretch.at(block[1]))))
    # A curve that only grazes may fail one sweep and pass the next, whose instants differ.
    return _delayed(
        found or [Violation("collision", "it is on the very edge of its margin or constraint", time=0.0)], begin
    )
