"""Keeping a motion free while its scene changes.

A worker thread checks and plans, so that no tick waits. The arm moves on meanwhile, so a detour branches off a little
way ahead. The arm goes on towards that point only if it could still brake there, and brakes if the detour is late.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Protocol

import numpy as np

from cspace.space import Space
from cspace.validation.certification import is_proven_in
from planners.errors import PlanningError
from planners.goals.active_joints import chosen_joints
from planners.goals.arguments import checked_space
from planners.programs.stage_spaces import StageSpaces
from planners.programs.stages import INSTANT, stages_of
from planners.programs.worker import Worker
from planners.running.course import Course
from planners.running.detours import Detours, blocked_error, departure, move_around
from planners.running.pace import gentle_enough
from planners.running.warming import warm_planning
from robots.arguments import explains_arguments
from robots.control.playback import Playback, consulting
from robots.errors import Cause, DriverError
from robots.trajectory.editing import braking_end, is_timed
from robots.trajectory.segments import Segment
from robots.trajectory.time_map import TimeMap
from robots.trajectory.trajectory import Trajectory, braked
from robots.values import positive

# A detour branches off after the timeout, up to the first of these, plus the second for checking and handing over.
_MAX_LEAD, _HANDOVER = 0.05, 0.015
# The arm brakes if it has gone on for this many seconds with an update still unchecked.
_MAX_CHECK = 0.25
_TOO_LATE = "braked, too late to stay clear"

Phase = Literal["heading", "braking", "waiting", "stopped"]


class Job(Protocol):
    """A plan of several steps, such as a `PickPlan`."""

    @property
    def trajectory(self) -> Trajectory: ...


class _Interruption(NamedTuple):
    """The stop ends at this `time` of the `course`. `move` is the free move that holds all of it, if one does."""

    course: Course
    time: float
    move: Segment | None


@dataclass
class _Question:
    """About `course`, from time `begin`. The answer is a course to play from then, or None."""

    course: Course
    begin: float
    phase: Phase
    interruption: _Interruption | None
    detours: Detours
    loop: Playback | None
    # The worker sets these: when the answer may leave the course, when the arm must brake, and what to record.
    branch: float = math.inf
    brake_at: float = math.inf
    event: str | None = None
    error: PlanningError | None = None
    answer: Future[Course | None] = field(init=False)

    @property
    def tick(self) -> float:
        return 1 / self.loop.rate if self.loop else 0.0

    def is_overdue(self, t: float) -> bool:
        return t + self.tick > self.brake_at or (self.phase == "heading" and t > self.begin + _MAX_CHECK)


@explains_arguments
class Replanner:
    """A guard for `robots.execute`, `run_pick` and `run_program`. Give it each new space by `update`, in any thread.

    It checks what remains of the motion in `space`, and in each new one. Where a free move is blocked, it searches for
    at most `timeout` seconds for a detour that keeps all that was asked of that move, and the rest plays as planned.
    Failing that, or if a line, arc, tool path or grasp is blocked, it brakes along the path, and tries once more from
    rest. With `resume_within`, it then waits for up to that many seconds, and goes on if the way clears. Given to
    `execute` again, it guards the new motion in the latest space.

    `trajectory` may be a `Program` or a `PickPlan`. A detour moves the joints that its move was free to, or only those
    among `joints`.

    `events` records what it did, and `error` why it last found no way.

    Examples:
        >>> guard = planners.Replanner(space, motion)
        >>> with robots.connect("sim", arm, start=start) as driver:
        ...     running = robots.Execution(motion, driver, guard=guard)
        ...     guard.update(space.with_scene(space.scene | {"cup": cspace.Sphere(0.05, at=(0, 0.6, 0.1))}))
        ...     running.wait().completed
        True
    """

    def __init__(
        self,
        space: Space,
        trajectory: Trajectory | Job,
        *,
        timeout: float = 0.02,
        resume_within: float = 0.0,
        joints: str | Sequence[str] | None = None,
    ) -> None:
        robot = checked_space(space).robot
        self._joints = None if joints is None else sorted(chosen_joints(robot, joints), key=robot.joint_names.index)
        self._first_space, self._timeout = space, positive(timeout, "timeout", PlanningError)
        motion = getattr(trajectory, "trajectory", trajectory)
        if not isinstance(motion, Trajectory) or motion.joint_names != robot.joint_names:
            raise PlanningError(f"a Replanner needs a Trajectory of the joints of {robot.name!r}, in their order")
        if is_timed(motion):
            raise PlanningError(
                "a Replanner changes a motion's timing, and this one is proven among moving obstacles only at its own; "
                "play it with no guard, and plan again if a course changes"
            )
        self._patience = resume_within
        if resume_within != math.inf:
            self._patience = positive(resume_within, "resume_within", PlanningError, or_zero=True)
        # Each with the stage that the arm was in when it came.
        self._updates, self._stage = deque[tuple[Space, int]](maxlen=1), 0
        self._spaces, self._seeds = StageSpaces(space, (), space), itertools.count()
        self.events: list[str] = []
        self.error: PlanningError | None = None
        # Nothing may be compiled or loaded in mid-motion.
        warm_planning()
        self._worker = Worker("cspace replanning")
        self._loop: Playback | None = None
        self._adopt(motion)

    def _adopt(self, trajectory: Trajectory) -> None:
        """Begin to guard a motion. The arm is at rest, so this may wait for the first check."""
        stages, kinds = stages_of(trajectory), {segment.kind for segment in trajectory.segments}
        if not stages and "grasp" in kinds and len(kinds) > 1:
            raise PlanningError(
                "this motion picks something up, and does not say what it then holds; guard a PickPlan's own "
                "trajectory or a Program's, not one that was scaled, joined or saved; or give the guard to run_pick"
            )
        world, seen_in = self._updates.pop() if self._updates else (self._spaces.world, self._spaces.seen_in)
        planned, course = [stage.space for stage in stages], Course.of(trajectory)
        # A program is played in sections, and only a later one goes on from what was seen in the last.
        if not (self._spaces.is_of(planned) and course.stage_at(0.0) >= self._stage):
            self._stage = seen_in = 0
        basis = planned[0] if planned else self._first_space if is_proven_in(self._first_space, trajectory) else None
        self._spaces = StageSpaces(world, planned, self._first_space, basis).seeing(world, seen_in)
        self._playing, self._time, self._course = trajectory, 0.0, course
        self._phase: Phase = "heading"
        self._question: _Question | None = None
        self._interruption: _Interruption | None = None
        # Whether there is something to ask though no update has come, and how long the arm has waited at rest.
        self._due, self._waited = False, 0.0
        self._blocked = bool(self._worker.submit(functools.partial(self._course.obstruction, self._spaces)).result())

    def update(self, space: Space) -> None:
        """The scene as it is now. What a pick moves, or the job has yet to edit, is as each of its steps has it."""
        if checked_space(space).robot.digest != self._first_space.robot.digest:
            raise PlanningError("the new space is for another robot")
        self._updates.append((space, self._stage))

    def __call__(self, trajectory: Trajectory, t: float, /) -> Trajectory | None:
        loop = consulting.get()
        is_other = trajectory is not self._playing
        if (is_other and self._phase == "stopped") or (loop is not self._loop and (is_other or self._loop)):
            self._adopt(trajectory)
        elif is_other:
            self._take_over(trajectory)
        self._loop, self._playing, self._time = loop, trajectory, t
        self._stage = self._course.stage_at(t)
        self._answer(t, loop)
        if self._playing is trajectory:
            return None
        self._time = 0.0
        if loop:
            loop.expect(self._playing, self._course.progress)
        return self._playing

    def _take_over(self, trajectory: Trajectory) -> None:
        """Another guard has changed the motion. That one is now guarded, in the stage that had been reached."""
        old, t = self._course, self._time
        starts, progress = np.where(old.stage_starts <= t, 0.0, math.inf), old.progress.source_at(t)
        progress_map = TimeMap.linear(trajectory.duration, progress, progress)
        self._course = replace(Course.of(trajectory), stage_starts=starts, progress=progress_map)
        self._phase, self._question, self._due = "heading", None, True

    def _answer(self, t: float, loop: Playback | None) -> None:
        if self._blocked:
            self._blocked = False
            self._brake(t, loop)
            return
        question = self._question = self._question or self._next_question(t, loop)
        if question:
            # A simulated clock stands still while the worker works, as it does while the loop does.
            if question.answer.done() or not (loop and loop.real_time):
                self._question = None
                self._conclude(question, t, loop)
            elif question.is_overdue(t):
                self._question = None
                self._brake(t, loop)
        if self._phase == "waiting" and loop:
            self._waited += 1 / loop.rate
        if self._phase == "waiting" and not (self._question or self._due or self._waited < self._patience):
            self._phase = "stopped"
            self.events.append("stopped")
        if loop and self._phase in ("braking", "waiting"):
            loop.held = True

    def _next_question(self, t: float, loop: Playback | None) -> _Question | None:
        ended = t >= self._playing.duration
        if self._phase == "braking" and ended and not self._due:
            assert self._interruption is not None
            # A stop may run to the very end of the motion, which leaves nothing to wait for.
            is_left = self._interruption.time < self._interruption.course.motion.duration or self._interruption.move
            self._phase, self._due, self._waited = "waiting" if is_left else "heading", True, 0.0
        answerers: dict[Phase, Callable[[_Question], Course | None]] = {
            "heading": _go_on,
            "braking": _keep_stopping,
            "waiting": _set_off,
        }
        if not (self._updates or self._due) or self._phase == "stopped" or (self._phase == "heading" and ended):
            return None
        if self._phase == "waiting" and not self._due and self._waited >= self._patience:
            return None
        if self._updates:
            self._spaces = self._spaces.seeing(*self._updates.pop())
        first, self._due = self._due, False
        limits = loop.max_acceleration if loop else self._spaces.world.robot.max_acceleration
        detours = Detours(self._spaces, limits, self._joints, self._timeout, self._seeds)
        question = _Question(self._course, t, self._phase, self._interruption, detours, loop)
        # The first look at a stop is recorded, and later ones only if they change something.
        if first and self._phase == "braking" and self._playing.duration > question.tick:
            question.event = "braked"
        question.answer = self._worker.submit(functools.partial(answerers[self._phase], question))
        return question

    def _conclude(self, question: _Question, t: float, loop: Playback | None) -> None:
        answer, self.error = question.answer.result(), question.error or self.error
        if answer and (t <= question.branch or question.phase == "waiting"):
            self._phase = "braking" if question.phase == "braking" else "heading"
            self.events += [question.event] if question.event else []
            self._course = answer.since(t - question.begin)
            self._playing = self._course.motion
        elif question.brake_at < math.inf:
            self._brake(t, loop)
        else:
            event = _TOO_LATE if answer else question.event
            self.events += [event] if event and not (event == _TOO_LATE and self.events[-1:] == [event]) else []

    def _brake(self, t: float, loop: Playback | None) -> None:
        course, robot = self._course, self._spaces.world.robot
        ramp = loop.stop if loop else functools.partial(braked, self._playing, t)
        limits = loop.max_acceleration if loop else robot.max_acceleration
        capped = [segment for segment in course.motion.segments if segment.max_tool_acceleration]
        self._playing, clock = gentle_enough(self._spaces.of(course.stage_at(t)), capped, ramp, limits, paced=False)
        end = float(clock.sources[-1])
        move = course.move_through(t, end)
        self._interruption = _Interruption(course, end, move.asked if move else None)
        self._phase, self._due, self._course = "braking", True, course.retimed(self._playing, clock)
        if loop:
            loop.held = True


# The worker runs the rest.


def _go_on(question: _Question) -> Course | None:
    course, detours = question.course.since(question.begin), question.detours
    if not (found := course.obstruction(detours.spaces)):
        question.event = "still free"
        return None
    lead = min(min(detours.timeout, _MAX_LEAD) + _HANDOVER + question.tick, course.motion.duration)
    question.branch = question.brake_at = question.begin + lead
    try:
        if not (move := move_around(course, found, 0.0)):
            raise blocked_error(course, found)
        # A move that is still far ahead leaves longer to search, with no need to break off what comes before it.
        for branch in dict.fromkeys((max(min(departure(course, move, found), _MAX_CHECK), lead), lead)):
            # Braking stays on the path, so only how far it gets matters.
            stops = braking_end(course.motion, branch, detours.max_acceleration)
            if not course.obstruction(detours.spaces, 0.0, stops, may_end_close=False):
                question.branch = question.brake_at = question.begin + branch
                break
        else:
            raise PlanningError(
                "something is in the way too near for a detour, so the arm brakes", cause=Cause("no detour")
            )
        question.event = "replanned"
        return _playable(question, detours.cleared(course, branch, found))
    except PlanningError as error:
        question.error, question.brake_at = error, question.begin
        return None


def _keep_stopping(question: _Question) -> Course | None:
    """A stop that is playing is kept, unless it is blocked on a free move and another way of stopping is not."""
    assert question.interruption is not None
    stop, spaces, move = question.course.since(question.begin), question.detours.spaces, question.interruption.move
    if not stop.obstruction(spaces):
        return None
    leaves = _HANDOVER + question.tick
    question.branch = question.begin + leaves
    if (
        move
        and leaves < stop.motion.duration - INSTANT
        and not stop.obstruction(spaces, 0, leaves, may_end_close=False)
    ):
        try:
            return _playable(question, question.detours.swerve(stop, leaves, move))
        except PlanningError as error:
            question.error = error
    question.event = _TOO_LATE
    return None


def _set_off(question: _Question) -> Course | None:
    assert question.interruption is not None
    course, t, _ = question.interruption
    try:
        onward = _playable(question, question.detours.from_rest(course, t, question.course.motion.end))
    except PlanningError as error:
        question.error = error
        return None
    question.event = "replanned" if question.detours.has_searched else "resumed"
    return onward


def _playable(question: _Question, answer: Course) -> Course:
    """The loop would take a motion that its driver refuses for a fault, and hold the arm at once."""
    try:
        if question.loop:
            question.loop.check(answer.motion, question.course.motion.at(question.begin, 1))
    except DriverError as error:
        raise PlanningError(f"the way on cannot be played: {error}", cause=Cause("no detour")) from None
    return answer
