"""Finding a way on: around what blocks a free move, and along the path everywhere else."""

from __future__ import annotations

import bisect
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from cspace.space import Space, validator_of, with_contacts_asked, with_same_reliefs
from cspace.validation.violations import Violation
from planners.errors import PlanningError
from planners.goals.arguments import within_torque
from planners.goals.proving import proven, proven_backwards
from planners.programs.calls import plan
from planners.programs.stage_spaces import StageSpaces
from planners.programs.stages import INSTANT
from planners.running.course import Course, FreeMove
from planners.running.pace import Ramped, gentle_enough, tool_excess
from planners.timing.limits import Limits
from planners.timing.pace import Pace
from planners.timing.profiles import ProfileName
from planners.timing.stopping import coming_to_rest
from robots.errors import Cause
from robots.model.robot import Robot
from robots.trajectory.editing import cut, turned_to
from robots.trajectory.efforts import torque_asked
from robots.trajectory.proof import CONTACT
from robots.trajectory.segments import Segment
from robots.trajectory.time_map import TimeMap
from robots.trajectory.trajectory import MEETING_GAP, Trajectory, braked, from_pieces, joined, resumed
from robots.values import FloatArray

# Less speed or acceleration than this is rounding.
_REST = 1e-7
# Samples tell little of their accelerations, so a restart on them takes this share of the limits.
_SHARE_ON_SAMPLES = 0.25
# So many times are tried for the start of a stop that is to end at a given place.
_BRAKING_TIMES = 512
_NO_DETOUR = Cause("no detour")


class _State(NamedTuple):
    q: FloatArray
    velocity: FloatArray
    acceleration: FloatArray

    @classmethod
    def at_rest(cls, q: FloatArray) -> _State:
        return cls(q, 0 * q, 0 * q)

    @classmethod
    def of(cls, motion: Trajectory, t: float, *, is_join: bool = False) -> _State:
        """A linear profile changes speed at once, so where it joins another segment it is as good as at rest."""
        if np.abs(motion.at(t, 1)).max() <= _REST or (is_join and len(motion.limited) == 1):
            return cls.at_rest(motion.at(t))
        return cls(motion.at(t), motion.at(t, 1), motion.at(t, 2))

    @property
    def is_moving(self) -> bool:
        return bool(self.velocity.any())


def blocked_error(course: Course, found: Violation) -> PlanningError:
    """For an obstruction that no detour may go around."""
    kinds = [own.kind for own in course.motion.segments if own.start - INSTANT <= found.time <= own.end + INSTANT]
    where = f"a {kinds[-1]!r} segment, which is never left" if kinds else "a motion with no segments"
    where = "a free move with no way round" if kinds[-1:] == ["move"] else where
    return PlanningError(f"{found.message}, on {where}", course.motion.at(found.time), cause=found)


def move_around(course: Course, found: Violation, earliest: float) -> FreeMove | None:
    """The free move that holds an obstruction, if the arm can still leave it at time `earliest`."""
    t = found.time
    holding = [move for move in course.moves if move.earliest <= t <= move.latest and earliest < move.latest]
    return next((move for move in holding if move.start <= t <= move.end), holding[0] if holding else None)


def departure(course: Course, move: FreeMove, found: Violation) -> float:
    """When a detour would best leave. A blend into the move plays as it is, unless it is blocked itself."""
    return max(
        move.start if move.start <= found.time else move.earliest, course.stage_span(course.stage_at(found.time))[0]
    )


@dataclass
class Detours:
    """Each search has `timeout` seconds and the next of the `seeds`, so that a retry is not a repeat."""

    spaces: StageSpaces
    max_acceleration: FloatArray
    joints: Sequence[str] | None
    timeout: float
    seeds: Iterator[int]
    has_searched: bool = False

    @property
    def _robot(self) -> Robot:
        return self.spaces.world.robot

    def cleared(self, course: Course, earliest: float, found: Violation | None) -> Course:
        """A course that is free all the way, and the same until time `earliest`. `found` is its first obstruction."""
        # A move may be blocked, and so may each of its blends.
        for _ in range(3 * len(course.moves)):
            if not found or not (move := move_around(course, found, earliest)) or found.time < earliest:
                break
            leaves = max(departure(course, move, found), earliest)
            state = _State.of(course.motion, leaves, is_join=leaves == move.start == move.earliest)
            try:
                course = self._around(course, move, leaves, state, found.time)
            except PlanningError:
                # It may come out of a blend too fast to turn aside.
                is_blended = move.earliest < leaves == move.start
                if not (is_blended and (halted := self._halted_by(course, earliest, move))):
                    raise
                later, rests = halted
                move, state = later.moves[course.moves.index(move)], _State.at_rest(later.motion.at(rests))
                course = self._around(later, move, rests, state, rests)
            found = course.obstruction(self.spaces)
        if found:
            raise blocked_error(course, found)
        return course

    def from_rest(self, course: Course, t: float, q: FloatArray) -> Course:
        """The way on for an arm that stands at `q`, which is the course's pose of time `t` unless it has swerved."""
        rest, is_on_path = course.since(t), np.abs(course.motion.at(t) - q).max() <= MEETING_GAP
        move = rest.move_through(0.0, 0.0)
        if move and (not is_on_path or move.end == move.latest):
            try:
                onward = self._around(rest, move, 0.0, _State.at_rest(q), 0.0)
            except PlanningError:
                if not is_on_path or rest.obstruction(self.spaces, 0.0, move.end):
                    raise
            else:
                return self.cleared(onward, 0.0, onward.obstruction(self.spaces))
        if not is_on_path:
            raise PlanningError("the arm has left its path too near the end of a move", q, cause=_NO_DETOUR)
        onward = course.retimed(*self._resumed(course, t))
        return self.cleared(onward, 0.0, onward.obstruction(self.spaces))

    def swerve(self, stop: Course, leaves: float, asked: Segment) -> Course:
        """Another way of coming to rest, from time `leaves` of a stop that is blocked."""
        space = self._space(stop, leaves)

        def halt(q: FloatArray, velocity: FloatArray) -> Trajectory:
            weighed = within_torque(space, torque_asked(stop.motion.proof))
            rates = np.array([self._robot.max_velocity, self.max_acceleration, jerks])
            limits = Limits(stop.motion.joint_names, rates, validator_of(weighed).dynamics)
            return coming_to_rest(weighed, q, velocity, limits).motion

        jerks = np.where(len(stop.motion.limited) == 3, self._robot.max_jerk, np.inf)
        other = _eased(space, _State.of(stop.motion, leaves), jerks, halt)
        if tool_excess(space, other, Pace.of(asked)) > 1:
            raise PlanningError("another way of stopping would pass the caps on the tool", cause=_NO_DETOUR)
        whole, end = joined([cut(stop.motion, 0.0, leaves), other]), stop.motion.duration
        return stop.retimed(whole, TimeMap(np.array([0.0, leaves, whole.duration]), np.array([0.0, leaves, end])))

    def _space(self, course: Course, t: float) -> Space:
        reliefs = course.motion.proof.reliefs if course.motion.proof else ()
        asked = [(relief.link, relief.other) for relief in reliefs if relief.reason == CONTACT]
        space = self.spaces.of(course.stage_at(t))
        return with_contacts_asked(space, asked) if asked else space

    def _around(self, course: Course, move: FreeMove, leaves: float, state: _State, blocked: float) -> Course:
        """The first of the ways round that is free, in the order in which they keep the most of the course."""
        stage_end = course.stage_span(course.stage_at(max(leaves, blocked - INSTANT)))[1]
        ends = [end for end in dict.fromkeys((move.end, move.latest)) if end >= blocked and end > leaves]
        errors = []
        for end, keeps_moving in itertools.product(ends, (True, False)):
            rejoins = min(end, stage_end)
            goal = _State.of(course.motion, rejoins, is_join=move.end == move.latest)
            if keeps_moving and not goal.is_moving:
                continue
            try:
                if keeps_moving:
                    detour, onward = self._into_blend(course, move.asked, leaves, state, goal), None
                else:
                    detour = self._planned(course, move.asked, leaves, state, goal.q)
                    onward = self._resumed(course, rejoins) if goal.is_moving else None
            except PlanningError as error:
                errors.append(error)
                continue
            spliced = _spliced(course, move, leaves, detour, rejoins, onward)
            # A plan is proven free, but played backwards it may enter a margin that it could only leave.
            if keeps_moving and spliced.obstruction(self.spaces, leaves, leaves + detour.duration):
                continue
            self.has_searched = True
            return spliced
        raise errors[-1] if errors else PlanningError("too little of the move is left to leave it", cause=_NO_DETOUR)

    def _halted_by(self, course: Course, earliest: float, move: FreeMove) -> tuple[Course, float] | None:
        """The course with a stop late in the blend into a move, and when. None if more than free moves would slow."""
        motion, times = course.motion, np.linspace(earliest, move.start, _BRAKING_TIMES)
        index = bisect.bisect(times, move.start, key=lambda t: self._braked(course, t)[1].sources[-1])
        begins = float(times[max(index - 1, 0)])
        kinds = {own.kind for own in motion.segments if own.end > begins and own.start < move.start}
        stop, slowing = self._braked(course, begins)
        is_past_middle = (move.earliest + move.start) / 2 <= slowing.sources[-1] <= move.start
        if not (begins > 0 and is_past_middle and kinds <= {"move", "blend"}):
            return None
        onward, rising = self._resumed(course, float(slowing.sources[-1]))
        whole, rests = joined([cut(motion, 0.0, begins), stop, onward]), begins + stop.duration
        times = np.concatenate([[0.0], begins + slowing.times, rests + rising.times[1:]]).clip(max=whole.duration)
        sources = np.concatenate([[0.0], slowing.sources, rising.sources[1:]])
        return course.retimed(whole, TimeMap(times, sources)), rests

    def _braked(self, course: Course, t: float) -> Ramped:
        ramp = functools.partial(braked, course.motion, t)
        return gentle_enough(self._space(course, t), course.motion.segments, ramp, self.max_acceleration, paced=True)

    def _into_blend(self, course: Course, asked: Segment, leaves: float, start: _State, goal: _State) -> Trajectory:
        """A plan can begin in motion but not end so. This one is planned backwards, to where the arm can stop."""
        before = [self._braked(course, leaves)[0]] if start.is_moving else []
        q = before[0].end if before else start.q
        back = self._planned(course, asked, leaves, goal._replace(velocity=-goal.velocity), q)
        return joined([*before, turned_to(proven_backwards(self._space(course, leaves + 2 * INSTANT), back), q)])

    def _resumed(self, course: Course, t: float) -> Ramped:
        motion = course.motion
        limits = self.max_acceleration * (1.0 if motion.limited else _SHARE_ON_SAMPLES)
        onward, clock = gentle_enough(
            self._space(course, t), motion.segments, lambda own: resumed(motion, t, own), limits, paced=True
        )
        if motion.proof and motion.proof.loadings and not (onward.proof and onward.proof.loadings):
            raise PlanningError("the arm cannot set off again within its efforts", motion.at(t), cause=_NO_DETOUR)
        if len(onward.limited) < len(motion.limited):
            raise PlanningError("the arm cannot set off again within its jerk limits", motion.at(t), cause=_NO_DETOUR)
        return onward, clock

    def _planned(self, course: Course, asked: Segment, t: float, start: _State, goal: FloatArray) -> Trajectory:
        """A move like the one that was asked for, in the space of time `t`."""
        robot, space = self._robot, self._space(course, t + 2 * INSTANT)
        if start.is_moving and asked.profile not in ("trapezoid", "jerk_limited"):
            raise PlanningError(f"the {asked.profile} profile begins at rest, so the arm brakes", cause=_NO_DETOUR)
        known = np.isfinite(robot.max_acceleration)
        allowed = math.sqrt((self.max_acceleration[known] / robot.max_acceleration[known]).min(initial=1.0))
        speed, joints = min(asked.speed, allowed), asked.joints or self.joints
        if asked.joints and self.joints:
            joints = [name for name in asked.joints if name in self.joints]

        def leg(q: FloatArray, velocity: FloatArray) -> Trajectory:
            # A joint gains speed while the acceleration is eased off, and `plan` would take a little too much as noise.
            if (np.abs(velocity) > np.maximum(asked.speed * robot.max_velocity, np.abs(start.velocity)) + _REST).any():
                raise PlanningError("the arm would pass the move's pace as it left its path", q, cause=_NO_DETOUR)
            motion = plan(
                space,
                q,
                goal,
                profile=cast(ProfileName, asked.profile),
                speed=speed,
                max_tool_speed=asked.max_tool_speed,
                max_tool_acceleration=asked.max_tool_acceleration,
                start_velocity=velocity if velocity.any() else None,
                seed=next(self.seeds),
                timeout=self.timeout,
                joints=joints,
                torque=torque_asked(course.motion.proof),
            )
            # From some moving starts, a plan begins with a stop that keeps less than its profile does.
            loses_limits = len(motion.limited) < (3 if asked.profile == "jerk_limited" else len(course.motion.limited))
            if velocity.any() and (loses_limits or np.abs(motion.at(0, 1) - velocity).max() > _REST):
                raise PlanningError("the arm moves too fast to leave its path at the move's pace", q, cause=_NO_DETOUR)
            return motion

        return _eased(space, start, robot.max_jerk * speed**3 if asked.profile == "jerk_limited" else None, leg)


def _eased(
    space: Space, start: _State, jerks: FloatArray | None, onward: Callable[[FloatArray, FloatArray], Trajectory]
) -> Trajectory:
    """A jerk-limited plan begins with no acceleration, so the arm's is first ramped down."""
    q, velocity, acceleration = start
    span = 0.0 if jerks is None else float((np.abs(acceleration) / jerks).max())
    if span <= INSTANT:
        return onward(q, velocity)
    end = q + span * (velocity + span * acceleration / 3)
    rest = onward(end, velocity + span * acceleration / 2)
    assert rest.proof is not None
    cubic = np.array([[q, velocity, acceleration / 2, -acceleration / (6 * span)]])
    whole = joined([from_pieces(rest.joint_names, np.array([0.0, span]), cubic, end, rest.limited), rest])
    exemptions = [replace(e, start=e.start + span, end=e.end + span) for e in rest.proof.exemptions]
    weighed = within_torque(space, torque_asked(rest.proof))
    return proven(with_same_reliefs(weighed, rest.proof.reliefs), whole, exemptions)


def _spliced(
    course: Course, move: FreeMove, leaves: float, detour: Trajectory, rejoins: float, onward: Ramped | None
) -> Course:
    """The detour stands for the move. A blend that it replaces shrinks to an instant at that end, with its mark."""
    motion, end = course.motion, course.motion.duration
    rest, clock = onward or (cut(motion, rejoins, end), TimeMap.linear(end - rejoins, rejoins, end))
    # A continuous joint may have gone round the other way.
    parts = [cut(motion, 0.0, leaves)] * (leaves > 0) + [detour] + [turned_to(rest, detour.end)] * (rest.duration > 0)
    whole, arrives = joined(parts), leaves + detour.duration
    knots = [(0.0, 0.0), (leaves, leaves)]
    knots += [(time, own) for time, own in ((leaves, move.start), (arrives, move.end)) if leaves < own < rejoins]
    times, sources = np.array(knots).T
    times = np.append(times, arrives + clock.times).clip(max=whole.duration)
    return course.retimed(whole, TimeMap(times, np.append(sources, clock.sources)))
