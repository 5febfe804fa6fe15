"""The steps that meet a moving obstacle at its own speed: a `Pick` of it, and a `Move` to a goal in its frame."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from cspace.margins import MAX_WORKING_CLEARANCE
from cspace.moving.traffic import Traffic
from cspace.space import Space, changed, validator_of, with_same_reliefs
from cspace.validation.certification import certify
from cspace.validation.reliefs import sliding, touching_at
from cspace.validation.violations import NotProvenError
from planners.cartesian.lines import for_link
from planners.errors import PlanningError, UnreachableError
from planners.goals.active_joints import moving
from planners.goals.pose_goal import ANYWHERE, PoseGoal
from planners.inverse_kinematics.damped_least_squares import DIRECTION, FULL
from planners.inverse_kinematics.targets import target_of
from planners.programs.moving.following import KNOT, PEAKS, Followed, Phase, seconds_for
from planners.programs.moving.meeting import RAMP, Candidate, Meeting, Place, TooLowError
from planners.programs.moving.moment import DWELL, Moment
from planners.programs.moving.transit import Transit
from planners.programs.options import Options
from planners.programs.pick.choosing import Choice, Task
from planners.programs.pick.grasps import Extent, Grasp, Grasps, room_around
from planners.programs.pick.jaws import with_opening
from planners.programs.pick.request import ANGLE_TOLERANCE, UP
from planners.programs.step import Part, Step
from planners.programs.steps.line import Line
from planners.programs.steps.move import Move
from planners.programs.steps.pick import Pick
from planners.programs.steps.wait import Wait
from planners.smoothing.corner_blending import Leg
from robots.errors import Cause
from robots.geometry.moving import own_corners, radius_of
from robots.geometry.pose import IDENTITY, frame_about, trusted_pose
from robots.model.pairs import Pair, holding_links
from robots.model.robot import joint_space_of, kinematics_of
from robots.trajectory.editing import with_marks, with_segments
from robots.trajectory.proof import Exemption
from robots.trajectory.segments import Kind
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

# In metres: the usual length of a way in or out, and the most that one is at first for the sake of neighbours.
_USUAL_WAY, _OVER_NEIGHBOURS = 0.04, 0.08
# A neighbour is within so many metres.
_BESIDE = 0.25
# A way is first tried at this many m/s².
_WAY_ACCELERATION = 3.5
# On the way to a meeting so few poses are tried, as a later one may be easier.
_TRIES_ON_THE_WAY = 12
_MAX_GRASPS = 8
# In metres. A line on an obstacle is straight to within this.
_LEAST_DEVIATION = 5e-4
_SAMPLES = np.linspace(0.0, 1.0, 48)


def _way_seconds(length: float, speed: float | None, options: Options) -> float:
    quickest = math.sqrt(PEAKS[1] * length / _WAY_ACCELERATION) / options.pace.speed
    return max(quickest, PEAKS[0] * length / speed if speed else 0.0, 4 * KNOT)


def _arrived(moment: Moment, direct: Trajectory, followed: Followed, options: Options, phase: str = "") -> Moment:
    """At the start of the curve, just as it is to begin."""
    way = Transit(moment.traffic, moment.t, direct, options, arrival=followed.start, tries=_TRIES_ON_THE_WAY).planned()
    return moment.then(Part(Leg(with_marks(way, ((phase, way.duration),) if phase else ())), moment.here.space, phase))


def _proven(
    space: Space,
    followed: Followed,
    phases: tuple[int, int],
    contact: float,
    exemptions: Sequence[Exemption] = (),
) -> Trajectory:
    """Among what stands still. A pair that is inside its margin `contact` seconds into the whole curve slides clear."""
    curve, (first, last) = followed.between(*phases), phases
    rest = followed.between(last + 1, -1) if last + 1 < len(followed.ends) else None
    if not validator_of(space).are_free(followed.curve.at([contact]))[0]:
        begin, end = followed.ends[first - 1] if first else 0.0, followed.ends[last]
        for far in {begin, end} - {contact}:
            poses = followed.curve.at(contact + (far - contact) * _SAMPLES)
            space = with_same_reliefs(space, sliding(space, poses, [], is_start=False))
    try:
        return certify(space, curve, exemptions, rest=rest)
    except NotProvenError as error:
        fault = error.violations()[0]
        time = followed.start + (followed.ends[first - 1] if first else 0.0) + fault.time
        raise PlanningError(f"at {time:.3f} s, {fault.message}", error.pose_at(fault.time), cause=fault) from None


def _require_clear(
    traffic: Traffic, followed: Followed, phases: tuple[int, int], but: Sequence[Pair] = (), *, is_ramp: bool = False
) -> None:
    """Before anything costly is done for the curve."""
    curve, start = followed.between(*phases), followed.start + (followed.ends[phases[0] - 1] if phases[0] else 0.0)
    if fault := traffic.first_block(curve, start, but):
        raise (TooLowError if is_ramp else PlanningError)(str(fault), curve.at(fault.time - start), cause=fault)


def _labelled(motion: Trajectory, kind: Kind, options: Options, marks: Sequence[tuple[str, float]]) -> Leg:
    segments = (options.pace.segment(kind, 0.0, motion.duration, options.joints),)
    return Leg(with_marks(with_segments(motion, segments), tuple(marks)))


def at_goal(moment: Moment, move: Move, others: Sequence[Step], rest: float) -> Iterator[Moment]:
    """The link keeps pace through the waits and lines that follow, and then comes to rest. A mark "met" tells when."""
    here, goal, options = moment.here, cast(PoseGoal, move.goal), move.options_at(moment.here)
    space = moving(here.space, options.joints) if options.joints else here.space
    link, name = goal.link or space.robot.tool, str(goal.frame)
    if link not in space.robot.links or goal.position_tolerance >= ANYWHERE:
        raise PlanningError(f"a goal in the frame of the moving {name!r} needs a position, and must be for a link")
    space, ((target,), (mode,)) = for_link(space, link), target_of(_in_world(goal, link))
    frame = np.vstack([target, (0, 0, 0, 1)])
    # With a position alone there is no axis to come in along, so it comes from outside the obstacle.
    back = -frame[:3, :3] @ goal.axis if mode in (FULL, DIRECTION) else goal.position + 1e-9 * UP
    place, (along, ends) = Place(frame, int(mode), np.zeros(3), here.q), _on_the_obstacle(move, others, here.q, options)
    tail = RAMP + sum(phase.seconds for phase in along)
    meeting = Meeting(moment, space, options, name, _in_world(goal, link), [place], RAMP, tail)

    def attempt(candidate: Candidate, factor: float) -> Moment:
        length = 2 * _USUAL_WAY * (factor - 1)
        off, way = length * back / np.linalg.norm(back), _way_seconds(length, None, options) if length else 2 * KNOT
        phases = [Phase(RAMP, off, here.q), Phase(way, np.zeros(3), here.q), *along]
        phases += [Phase(seconds, along[-1].offset + off, here.q) for seconds in (way, RAMP)]
        followed, direct = meeting.followed(place, candidate.q, candidate.t + way * bool(length), phases, 1, here.space)
        last, met = len(phases) - 1, followed.ends[1]
        meeting.require_on_course(followed.start + followed.ends[last - 2])
        _require_clear(moment.traffic, followed, (1, last - 1))
        for ramp in (0, last):
            _require_clear(moment.traffic, followed, (ramp, ramp), is_ramp=True)
        marks = [("met", met), *((mark, followed.ends[1 + done] + seconds) for mark, done, seconds in ends)]
        leg = _labelled(_proven(space, followed, (0, last), met), "path", options, marks)
        return _arrived(moment, direct, followed, options).then(Part(leg, here.space))

    return meeting.outcomes(attempt, rest)


def _on_the_obstacle(
    move: Move, others: Sequence[Step], q: FloatArray, options: Options
) -> tuple[list[Phase], list[tuple[str, int, float]]]:
    """The phases once the goal is met; and each step's mark, with the phases and the seconds that precede it."""
    goal, phases, offset, waited = cast(PoseGoal, move.goal), list[Phase](), np.zeros(3), 0.0
    ends, first = [(move.end_mark, 0, 0.0)], target_of(_in_world(goal, ""))
    for step in others:
        if isinstance(step, Line):
            own = cast(PoseGoal, step.goal)
            target, shift = target_of(_in_world(own, "")), own.position - goal.position - offset
            is_turned = target.modes != first.modes or np.abs(target.frames - first.frames)[0, :, :3].max() > 1e-9
            paced = step.tool_speed, step.speed, step.max_tool_speed, step.max_tool_acceleration, step.joints
            if is_turned or own.link != goal.link or any(paced) or step.deviation < _LEAST_DEVIATION:
                message = (
                    f"a Line on the moving {goal.frame!r} keeps the link, the orientation and the pace of the Move "
                    f"that meets it, to {_LEAST_DEVIATION * 1000:g} mm; give it another position, and no other keyword"
                )
                raise step.blame(PlanningError(message))
            seconds = _way_seconds(float(np.linalg.norm(shift)), None, options)
            phases += [Phase(max(waited, KNOT), offset, q), Phase(seconds, offset := offset + shift, q)]
            waited = 0.0
        waited += step.seconds if isinstance(step, Wait) else 0.0
        ends.append((step.end_mark, len(phases), waited))
    return [*phases, Phase(max(waited, DWELL), offset, q)], ends


def _in_world(goal: PoseGoal, link: str) -> PoseGoal:
    """As if its frame were the world."""
    return PoseGoal(goal.pose or goal.position, direction=goal.direction, axis=goal.axis, link=link)


@dataclass
class Picking:
    """The tool speeds up over the object, comes down, grips and lifts, all at the object's pace, and slows down."""

    moment: Moment
    step: Pick

    def __post_init__(self) -> None:
        (here, now, traffic, *_), step = self.moment, self.step
        if step.pick_at is not None:
            raise PlanningError(f"{step.obstacle!r} moves, so no joint values can be taught for it; give grasps=")
        self._obstacle, self._handling = traffic.moving[step.obstacle], step.handling(here)
        self._options, self._space = self._handling.options, self._handling.arm(here.space)
        robot = self._space.robot
        self._hand = [(link, step.obstacle) for link in holding_links(robot, robot.tool) if robot.links[link]]
        # Grasps are worked out in the object's own frame, as it is turned when it comes nearest.
        times = np.linspace(max(traffic.passing(step.obstacle)[0], now), max(traffic.horizon, now), 32)
        self._nearest = float(times[traffic.within_reach(step.obstacle, times).argmax()])
        turned = self._obstacle.pose_at(self._nearest).rotation
        shape = {step.obstacle: self._obstacle.shape.moved(IDENTITY)}
        self._alone = changed(self._space, scene=shape, allow=(), constraints=(), torque=None)
        self._room, self._extent = room_around(self._alone, step.obstacle), Extent(self._alone, step.obstacle)
        self._grasps = self._offered(Grasps(self._alone, step.obstacle, step.axis), turned)

    def _offered(self, ways: Grasps, turned: FloatArray) -> list[Grasp]:
        step = self.step
        if step.grasps is None:
            assert step.way.direction is not None
            grasps = ways.along(step.way.direction @ turned)
            # A round object has many, and they are spread over all its turns.
            return grasps if len(grasps) <= _MAX_GRASPS else grasps[:: -(-len(grasps) // _MAX_GRASPS)]
        poses = self._obstacle.at.inverse() @ step.grasps
        given = [(index, ways.at(poses[index])) for index in range(len(poses.matrix))]
        if not (grasps := [replace(grasp, index=index) for index, grasp in given if grasp]):
            raise ways.missed(f"each of the {len(given)} grasps, as it stands at time zero")
        return grasps

    def outcomes(self, rest: float) -> Iterator[Moment]:
        """The user's grasps are tried in their order, and any others together."""
        errors, has_any = list[PlanningError](), False
        for grasps in [[grasp] for grasp in self._grasps] if self.step.grasps else [self._grasps]:
            try:
                for outcome in self._with(grasps, rest):
                    has_any = True
                    yield outcome
            except PlanningError as error:
                if error.kind == "timeout":
                    raise
                errors.append(error)
        if not has_any:
            raise errors[0]

    def _with(self, grasps: list[Grasp], rest: float) -> Iterator[Moment]:
        """If the object does not stay within reach for the usual ways in and out, they are as short as can be."""
        try:
            yield from self._along(grasps, rest, is_hurried=False)
        except UnreachableError:
            if self.step.way.approach:
                raise
            yield from self._along(grasps, rest, is_hurried=True)

    def _along(self, grasps: list[Grasp], rest: float, is_hurried: bool) -> Iterator[Moment]:
        step, robot, q = self.step, self._space.robot, self.moment.here.q
        places = []
        for grasp in grasps:
            back = -grasp.pose.rotation @ step.axis
            way = back * max(step.way.approach or _USUAL_WAY * (not is_hurried), grasp.depth + 1.5 * self._room)
            jaws = with_opening(robot, q, grasp.open_percent)
            places.append(Place(grasp.pose.matrix, DIRECTION if grasp.spins else FULL, way, jaws))
        over = self._over_neighbours(places[0].back)
        seconds = [phase.seconds for phase in self._phases(grasps[0], places[0], np.eye(3), over, is_hurried)]
        aim = PoseGoal((0, 0, 0), direction=UP, axis=step.axis) if grasps[0].spins else PoseGoal(IDENTITY)
        lead, tail = sum(seconds[:3]) + 2 * KNOT, sum(seconds[3:]) + 2 * KNOT
        meeting = Meeting(
            self.moment, self._space, self._options, step.obstacle, aim, places, lead, tail, self._hand, over
        )
        return meeting.outcomes(
            lambda one, factor: self._attempt(meeting, grasps[one.place], one, factor, is_hurried), rest
        )

    def _over_neighbours(self, way: FloatArray) -> float:
        """The factor by which a way must be longer, if what rides beside the object stands higher than it does."""
        moving, times, length = self.moment.traffic.moving, self._nearest + np.array([0, KNOT]), np.linalg.norm(way)
        into, top = self._obstacle.pose_at(times).inverse().matrix, -math.inf
        for other in (one for one in moving.values() if one is not self._obstacle):
            now, later = into @ other.pose_at(times).matrix
            if np.abs(later - now).max() < 1e-4 and np.linalg.norm(now[:3, 3]) < _BESIDE + radius_of(other):
                top = max(top, float((trusted_pose(now) @ own_corners(other) @ way).max()))
        higher = (top - float((own_corners(self._obstacle) @ way).max())) / length
        return 1.0 + float(higher / length) if 1e-3 < higher < _BESIDE else 1.0

    def _phases(self, grasp: Grasp, place: Place, turned: FloatArray, factor: float, is_hurried: bool) -> list[Phase]:
        """Speeding up, the way in, the last of it onto the object, the grip, the way out, and slowing down."""
        way, options, robot = self.step.way, self._options, self._space.robot
        aside, zero = place.frame[:3, :3] @ grasp.aside, np.zeros(3)
        opened, shut = place.jaws, with_opening(robot, place.jaws, grasp.shut_percent)
        back = place.back / np.linalg.norm(place.back)
        out = way.out_direction if way.out_direction is not None else turned @ back if turned[2] @ back > 0.5 else UP
        low, high = self._extent.bounds(frame_about(out := out @ turned))
        over = min(float(high[2] - low[2]) + 1.5 * self._room, _OVER_NEIGHBOURS)
        lift = factor * max(0.0 if is_hurried else max(way.approach or _USUAL_WAY, over), 1.5 * self._room)
        rates = joint_space_of(robot).limits[2:] * options.pace.speed ** np.arange(1, 4)[:, None]
        onto = _way_seconds(float(np.linalg.norm(aside)), way.in_speed, options) if np.abs(aside).max() > 1e-4 else 0.0
        closing = max(seconds_for(shut - opened, rates) * 1.05, onto, 2 * KNOT)
        above = aside + factor * place.back
        return [
            Phase(RAMP, above, opened),
            Phase(_way_seconds(factor * float(np.linalg.norm(place.back)), way.in_speed, options), aside, opened),
            Phase(closing, zero if onto else aside, shut),
            Phase(DWELL, zero if onto else aside, shut),
            Phase(_way_seconds(lift, way.out_speed, options), lift * out, shut),
            Phase(RAMP, lift * out, shut),
        ]

    def _attempt(self, meeting: Meeting, grasp: Grasp, candidate: Candidate, factor: float, is_hurried: bool) -> Moment:
        moment, step, handling, options = self.moment, self.step, self._handling, self._options
        name, place, there = step.obstacle, meeting.places[candidate.place], self._obstacle.pose_at(candidate.t)
        if grasp.spins:
            spun = place.frame.copy()
            tool = kinematics_of(self._space.robot).link_frame(candidate.q, handling.tool)
            spun[:3, :3] = there.rotation.T @ tool[:3, :3]
            place = place._replace(frame=spun, mode=FULL)
        phases = self._phases(grasp, place, there.rotation, factor, is_hurried)
        followed, direct = meeting.followed(place, candidate.q, candidate.t, phases, 2, self._space)
        _, down, closed, gripped, lifted, end = followed.ends
        meeting.require_on_course(followed.start + gripped)
        there = self._obstacle.pose_at(followed.start + closed)
        self._require_direction(there.rotation @ place.frame[:3, :3] @ step.axis, followed.start + closed)
        _require_clear(moment.traffic, followed, (1, 3), self._hand)
        _require_clear(moment.traffic, followed, (0, 0), is_ramp=True)
        q, still, t = followed.curve.at(gripped), moment.here.space, followed.start + gripped
        holding, after = moment.traffic.picked_up(name, t, q, handling.tool, step.mass)
        _require_clear(after, followed, (5, 5), is_ramp=True)
        # With jaws, closing is part of the grasp. Without, the tool gets to its object as the descent ends.
        last, split = (2, closed) if grasp.shut_percent is None else (1, down)
        arm, loaded = self._space, handling.touching(holding, q).arm(holding)
        arm = handling.touching(holding, q).arm(still) if validator_of(still).has_safety_distances else arm
        touch, hand = f"the tool touches {name!r}", tuple(self._hand)
        close = [
            pair for pair in moment.traffic.close_at(followed.curve.at(down), followed.start + down) if pair in hand
        ]
        descending = [Exemption(f"the tool nears {name!r}", followed.ends[0], down, tuple(close))] if close else []
        descending += [Exemption(touch, down, closed, hand)] if last == 2 else []
        resting = (*map(validator_of(loaded).names, touching_at(loaded, q)), *self._carriers(after, q, t))
        resting = tuple(pair for pair in resting if pair[0] == name)
        reason = ", ".join(f"{name!r} rests on {other!r}" for _, other in resting)
        descent = _proven(arm, followed, (0, last), split, descending)
        grip = _proven(arm, followed, (last + 1, 3), gripped, [Exemption(touch, 0.0, gripped - split, hand)])
        lift = _proven(
            loaded, followed, (4, 5), gripped, [Exemption(reason, 0.0, lifted - gripped, resting)] * bool(resting)
        )
        choice = Choice(followed.curve.at(down), q, q, q, grasp, 0, 0.0, Task(handling.tool, there.matrix, None))
        done = _arrived(moment, direct, followed, options, "approach")
        done = done.then(
            Part(
                _labelled(descent, "line", options, [("descend", split)]), still, "descend", choice=choice, goes_on=True
            )
        )
        done = done.then(
            Part(_labelled(grip, "grasp", options, [("grasp", gripped - split)]), still, "grasp", goes_on=True)
        )
        leg = _labelled(lift, "line", options, [("lift", end - gripped), (step.end_mark, end - gripped)])
        return done.then(Part(leg, holding, "lift", handling.grip(still, choice, True)), after)

    def _carriers(self, traffic: Traffic, q: FloatArray, t: float) -> list[Pair]:
        """What moves, and lies against the object. A safety distance gives way only to what touches it."""
        close = traffic.close_at(q, t)
        return [pair for pair in close if traffic.margin(pair) <= MAX_WORKING_CLEARANCE or traffic.touch(pair, q, t)]

    def _require_direction(self, pointing: FloatArray, t: float) -> None:
        way, name = self.step.way, self.step.obstacle
        assert way.direction is not None
        angle = math.acos(min(float(pointing @ way.direction), 1.0))
        if self.step.grasps is None and angle > way.tilt + ANGLE_TOLERANCE:
            message = (
                f"by {t:.2f} s it has turned, and the tool would lean {math.degrees(angle):.1f} deg from its "
                "direction; allow that with tilt="
            )
            raise PlanningError(message, cause=Cause("grasp", obstacle=name, value=angle, limit=way.tilt))
