"""One straight way in or out, from the contact outwards: its curve, and what may touch or be close on it.

It is only sampled here, so that a poor grasp is dropped cheaply. Its proof comes with that of the motion that it is in.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cspace.collision.checker import Check
from cspace.collision.penetration_depth import DEPTH_RESOLUTION, DIRECTIONS
from cspace.space import Space, changed, validator_of, with_same_reliefs, without_pairs, without_torque
from cspace.validation.certification import certify
from cspace.validation.explanations import explain_pose
from cspace.validation.penetration import RESTING_DEPTH, touch_when_shifted
from cspace.validation.reliefs import no_nearer, safety_fault, sliding, touching_at
from cspace.validation.violations import NotProvenError
from planners.cartesian.lines import short_line, straight_line
from planners.errors import PlanningError, PlanningTimeoutError, UnreachableError
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.solver import IkSolver
from planners.programs.options import Options
from planners.programs.pick.grasps import has_jaws
from planners.programs.pick.request import ANGLE_TOLERANCE
from planners.programs.pick.ways import Span
from planners.timing.corridor import poses_at
from planners.timing.pace import Pace
from robots.errors import Cause
from robots.geometry.pose import Pose, trusted_pose
from robots.model.robot import kinematics_of
from robots.trajectory.editing import backwards, with_segments, without_proof
from robots.trajectory.proof import Exemption, Relief
from robots.trajectory.segments import Segment
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

# [m] How far the tool may be off its line. A flight gets some of that, and a tight way can spare next to none.
DEVIATION, _BEFORE_A_FLIGHT, _TIGHT = 1e-3, 7e-4, 3e-5
# [m] A pair is exempt until it has this gap.
_PARTED = 3e-4
_FRACTIONS = np.linspace(0.0, 1.0, 32)
_OUT_OF_REST = DIRECTIONS * (RESTING_DEPTH + DEPTH_RESOLUTION)
# Where the tool must lean, a radian of that counts as much as missing its place by this many metres.
_LEAN_WEIGHT = 1e-3


class Touch(NamedTuple):
    """Pairs that may touch `until` the tool is so many metres out."""

    reason: str
    pairs: tuple[tuple[str, str], ...]
    until: float
    is_grasp: bool = False


@dataclass(frozen=True, eq=False)
class Contact:
    """Where a straight way begins. With `on_object`, the tool lies on that until it is `offset` metres out."""

    space: Space
    q: FloatArray
    axis: FloatArray
    tilt: float
    # Its pace is that of the way.
    options: Options
    # Whether its curve is for a flight, which sees to jerk and efforts itself.
    flies: bool
    on_object: Sequence[Check] = ()
    offset: float = 0.0

    def first_of(self, spans: Iterable[Span], since: FloatArray) -> Straight:
        """The first that seems free; or else the error of the first. The job has brought the arm to `since`."""
        others = without_pairs(self.space, self.on_object)
        resting, errors, ends = _resting(others, self.q), list[PlanningError](), dict[bytes, float]()
        if unsafe := safety_fault(others, self.q, since):
            raise PlanningError(unsafe.message, self.q, cause=unsafe)
        for span in spans:
            if span.length < ends.get(key := span.direction.tobytes(), np.inf):
                try:
                    return self._along(span, others, resting)
                except PlanningTimeoutError:
                    raise
                except PlanningError as error:
                    errors.append(error)
                    ends[key] = span.length
        raise errors[0]

    def _along(self, span: Span, others: Space, resting: list[Check]) -> Straight:
        deviation, refusals = _TIGHT if span.is_tight else _BEFORE_A_FLIGHT if self.flies else DEVIATION, []
        for goal in self._far_ends(span.length * span.direction):
            try:
                straight = Straight(self, span, goal, deviation, self.curve(goal, deviation, self.flies))
            except UnreachableError as error:
                refusals.append(error)
            else:
                straight.examine(others, resting)
                return straight
        raise refusals[0]

    def curve(self, goal: PoseGoal, deviation: float, flies: bool) -> Trajectory:
        space, pace = without_torque(self.space) if flies else self.space, self.options.pace
        pace = pace._replace(profile="trapezoid", max_tool_acceleration=None) if flies else pace
        if curve := short_line(space, self.q, goal, deviation, pace):
            return curve
        # A line by itself may neither slide along what it touches, nor begin on its object.
        bare = changed(space, scene={}, allow=[pair for pair in space.allow if not set(pair) & set(space.scene)])
        return without_proof(straight_line(bare, self.q, goal, deviation, pace, self.options.deadline, None))

    def _far_ends(self, shift: FloatArray) -> Iterator[PoseGoal]:
        """The tool keeps its orientation if it can. Otherwise one with no jaws may spin, and any may lean."""
        robot, axis, tilt = self.space.robot, self.axis, self.tilt
        frame = kinematics_of(robot).link_frame(self.q, robot.tool).copy()
        frame[:3, 3] += shift
        yield PoseGoal(pose := trusted_pose(frame), angle_tolerance=ANGLE_TOLERANCE)
        goal = PoseGoal(pose)
        if not has_jaws(robot):
            goal = PoseGoal(pose.position, direction=pose.rotation @ axis, axis=axis, angle_tolerance=ANGLE_TOLERANCE)
            yield goal
        if tilt:
            found = IkSolver(robot, goal).weigh(angle=_LEAN_WEIGHT).solve(self.q)
            if found.position_errors[0] < DEVIATION / 2 and found.angle_errors[0] <= tilt:
                # The least lean is at the very edge of the arm's reach, where a line is slow, so it takes some more.
                reached = robot.fk(found.q[0])
                turn = (reached @ pose.inverse()).rotvec
                turn *= min(1.25, tilt / max(float(np.linalg.norm(turn)), 1e-9))
                leaning = Pose(pose.position, rotvec=turn) @ Pose(-pose.position) @ pose
                yield from (PoseGoal(end, angle_tolerance=ANGLE_TOLERANCE) for end in (leaning, reached))


def _resting(space: Space, q: FloatArray) -> list[Check]:
    """The held objects that rest or lean on something. Nothing else may touch."""
    validator, touching = validator_of(space), touching_at(space, q)
    if not all(map(validator.is_load_on_obstacle, touching)):
        fault = explain_pose(
            no_nearer(without_pairs(space, list(filter(validator.is_load_on_obstacle, touching))), [q]), q
        )
        raise PlanningError(fault.message, q, cause=fault)
    for check in touching:
        if touch_when_shifted(validator, q, [check], _OUT_OF_REST).all():
            load, other = validator.names(check)
            message = f"{load!r} touches {other!r}, and lies more than {RESTING_DEPTH * 1000:g} mm deep in it"
            cause = Cause("penetration", link=load, obstacle=other, limit=RESTING_DEPTH)
            raise PlanningError(message, q, cause=cause)
    return touching


@dataclass(eq=False)
class Straight:
    """Its `curve` has no proof, and goes from the contact to rest at the far end."""

    contact: Contact
    span: Span
    goal: PoseGoal
    deviation: float
    curve: Trajectory
    touches: list[Touch] = field(default_factory=list)
    reliefs: list[Relief] = field(default_factory=list)
    # Whether every margin is regained within the part that is kept.
    ends_clear: bool = True

    def __post_init__(self) -> None:
        self._times = self.curve.duration * _FRACTIONS
        self._poses = poses_at(self.curve, self._times)
        self._positions = self.positions(self._poses)
        self._travels = np.maximum.accumulate((self._positions - self._positions[0]) @ self.span.direction)
        self.kept = self.span.kept

    @property
    def pace(self) -> Pace:
        return self.contact.options.pace

    @property
    def run_out(self) -> float:
        """The metres at its far end that a blend may round off."""
        return max(self.span.length - self.kept, 0.0)

    def positions(self, poses: FloatArray) -> FloatArray:
        robot = self.contact.space.robot
        return kinematics_of(robot).link_frame(poses, robot.tool)[:, :3, 3]

    def time_at(self, travel: float) -> float:
        return (
            self.curve.duration if travel >= self.span.length else float(np.interp(travel, self._travels, self._times))
        )

    def holds(self, poses: FloatArray) -> bool:
        """Whether the tool is on the line at each."""
        offsets, direction = self.positions(poses) - self._positions[0], self.span.direction
        return bool(((offsets**2).sum(axis=1) - (offsets @ direction) ** 2).max() <= DEVIATION**2)

    def examine(self, others: Space, resting: list[Check]) -> None:
        """Find what gives way on it, and raise if a sample is not free even so. `others` lacks the grasp's pairs."""
        contact, poses, validator = self.contact, self._poses, validator_of(others)
        if contact.on_object:
            pairs = tuple(map(validator.names, contact.on_object))
            self.touches.append(Touch(f"the tool touches {pairs[0][1]!r}", pairs, contact.offset, True))
        if (are_free := validator.are_free(poses)).all():
            return
        are_resting = np.zeros(len(poses), np.bool_)
        for check, gaps in zip(resting, validator.gaps(poses, resting) if resting else (), strict=True):
            load, other = validator.names(check)
            if gaps.max() < _PARTED:
                message = f"{load!r} touches {other!r} still; give a direction that takes it away from that"
                raise self._stopped(self.curve.duration, Cause("collision", message, link=load, obstacle=other))
            parted = int((gaps >= _PARTED).argmax())
            are_resting[:parted] = True
            self.touches.append(Touch(f"{load!r} rests on {other!r}", ((load, other),), float(self._travels[parted])))
        self.kept = max([self.kept, *(touch.until for touch in self.touches)])
        self.ends_clear = bool(are_free[self._travels >= self.kept].all())
        if not are_free[0]:
            self.reliefs += sliding(others, poses, resting, is_start=True)
        if not are_free[-1]:
            if unsafe := safety_fault(others, poses[-1], poses):
                raise self._stopped(self.curve.duration, unsafe)
            self.reliefs += sliding(others, poses[::-1], (), is_start=False)
        relieved = with_same_reliefs(others, self.reliefs)
        if not (are_free := validator_of(relieved).are_free(poses) | are_resting).all():
            first = are_free.argmin()
            raise self._stopped(self._times[first], explain_pose(relieved, poses[first]))
        # Samples tell nothing of a slide, and another way may do if this one does not.
        if self._travels[are_resting].max(initial=0.0) > 2 * RESTING_DEPTH:
            self.proven()

    def exemptions(self, clock: Callable[[float], float]) -> list[Exemption]:
        """In a motion whose times are `clock` of this curve's."""
        ends = ((touch, clock(0.0), clock(self.time_at(touch.until))) for touch in self.touches)
        return [Exemption(touch.reason, min(a, b), max(a, b), touch.pairs) for touch, a, b in ends]

    def segments(self, clock: Callable[[float], float], until: float) -> list[Segment]:
        """The same for its first `until` metres, in their order from the contact."""
        pace, joints = self.pace, self.contact.options.joints
        start, middle, end = (clock(self.time_at(s) if s else 0.0) for s in (0.0, self.contact.offset, until))
        grasp = pace.segment("grasp", min(start, middle), max(start, middle), joints)
        line = pace.segment("line", min(middle, end), max(middle, end), joints)._replace(deviation=DEVIATION)
        return [segment for segment in (grasp, line) if segment.start < segment.end]

    def proven(self, inwards: bool = False) -> Trajectory:
        """By itself, from rest to rest, in the direction in which it is played."""
        try:
            return self._proven_within(self.deviation, inwards)
        except PlanningError as error:
            # A load that slides may dip into its support by as much as the tool strays from its line.
            if error.kind != "penetration" or self.deviation == _TIGHT:
                raise
        return self._proven_within(_TIGHT, inwards)

    def _proven_within(self, deviation: float, inwards: bool) -> Trajectory:
        own, contact = self, self.contact
        if contact.flies or deviation != self.deviation:
            curve = contact.curve(self.goal, deviation, False)
            own = Straight(contact, self.span, self.goal, deviation, curve, self.touches)

        def clock(time: float) -> float:
            return own.curve.duration - time if inwards else time

        space, played = with_same_reliefs(contact.space, self.reliefs), backwards(own.curve) if inwards else own.curve
        try:
            motion = certify(space, played, own.exemptions(clock), grasping=bool(contact.on_object), starts=[contact.q])
        except NotProvenError as error:
            first = error.violations()[0]
            raise own._stopped(clock(first.time), first) from None
        segments = own.segments(clock, self.span.length)
        return with_segments(motion, tuple(segments[::-1] if inwards else segments))

    def _stopped(self, time: float, cause: Cause) -> PlanningError:
        q = self.curve.at(time)
        position = self.positions(q[None])[0]
        (x, y, z), travel = position.round(3) + 0.0, np.linalg.norm(position - self._positions[0])
        where = f"{travel * 1000:.0f} mm out of {self.span.length * 1000:.0f}, at ({x:g}, {y:g}, {z:g})"
        return PlanningError(f"the line stops {where}: {cause.message}", q, cause=cause)
