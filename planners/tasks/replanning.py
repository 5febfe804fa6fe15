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
from typing import Literal

import numpy as np

from cspace.space import Space, validator_of
from cspace.validation.verification import is_still_free
from planners.errors import PlanningError
from planners.goals.active_joints import chosen_joints
from planners.goals.arguments import checked_space, within_torque
from planners.programs.planning import plan
from planners.tasks.itinerary import Pace, Stop, delayed, pace_of, stops_of, tool_speeds
from planners.tasks.worker import Worker
from planners.timing.limits import Limits
from planners.timing.stopping import coming_to_rest
from planners.warming import warm_planning
from robots.arguments import explains_arguments
from robots.control.playback import Playback, consulting
from robots.errors import Cause
from robots.model.robot import Robot
from robots.trajectory.editing import at_rest, braking_end, cut
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray, positive

# A detour branches off after the timeout, up to the first of these, plus the second for checking and handing over.
_MAX_LEAD, _HANDOVER = 0.05, 0.015
# The arm brakes if it has gone on for this many seconds with an update still unchecked.
_MAX_CHECK = 0.25
_TOO_LATE = "braked, too late to stay clear"

Phase = Literal["heading", "braking", "waiting", "stopped"]


@dataclass
class _Job:
    """One question about `trajectory` from time `begin`. The answer is a motion to play from then, or None."""

    space: Space
    trajectory: Trajectory
    begin: float
    tick: float
    max_acceleration: FloatArray
    phase: Phase
    pace: Pace
    # The worker changes the rest. The stops get the answer's times.
    stops: tuple[Stop, ...]
    # When the answer leaves the trajectory, when the arm must brake, and what to record.
    branch: float = math.inf
    brake_at: float = math.inf
    event: str | None = None
    error: PlanningError | None = None
    answer: Future[Trajectory | None] = field(init=False)

    def is_overdue(self, t: float) -> bool:
        return t + self.tick > self.brake_at or (self.phase == "heading" and t > self.begin + _MAX_CHECK)

    def state(self) -> tuple[FloatArray, FloatArray]:
        return self.trajectory.at(self.branch), self.trajectory.at(self.branch, 1)

    def leading_to(self, other: Trajectory) -> Trajectory:
        joined = cut(self.trajectory, self.begin, self.branch).then(other) if self.branch > self.begin else other
        if self.trajectory.proof and not joined.proof:
            raise PlanningError(
                "the samples that are playing cannot be joined to a detour within the limits", cause=Cause("no detour")
            )
        return joined


def _in_order(robot: Robot, joints: str | Sequence[str]) -> list[str]:
    return sorted(chosen_joints(robot, joints), key=robot.joint_names.index)


@explains_arguments
class Replanner:
    """A guard for `robots.execute`. Hand it each new space with `update`, from any thread.

    It checks what remains of the motion in `space`, and in each new one. If that is blocked, it searches for at most
    `timeout` seconds for a detour to the same goal, by way of the same named waypoints and pauses, at the motion's own
    pace and `torque`. Failing that, it brakes, and tries once more from rest. With `resume_within`, it then waits for
    up to that many seconds, and goes on if the way clears. Given to `execute` again, it guards the new motion in the
    latest space.

    A detour may move any joint, unless `joints` names those that may, as for `plan`.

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
        trajectory: Trajectory,
        *,
        timeout: float = 0.02,
        resume_within: float = 0.0,
        joints: str | Sequence[str] | None = None,
    ) -> None:
        self._joints = None if joints is None else _in_order(checked_space(space).robot, joints)
        self._space, self._timeout = checked_space(space), positive(timeout, "timeout", PlanningError)
        if not isinstance(trajectory, Trajectory) or trajectory.joint_names != space.robot.joint_names:
            raise PlanningError(f"a Replanner needs a Trajectory of the joints of {space.robot.name!r}, in their order")
        self._patience = resume_within
        if resume_within != math.inf:
            self._patience = positive(resume_within, "resume_within", PlanningError, or_zero=True)
        self._updates: deque[Space] = deque(maxlen=1)
        self._searches = 0
        self.events: list[str] = []
        self.error: PlanningError | None = None
        # Nothing may be compiled or loaded in mid-motion.
        warm_planning()
        self._worker = Worker("cspace replanning")
        self._loop: Playback | None = None
        self._adopt(trajectory)

    def _adopt(self, trajectory: Trajectory) -> None:
        """Begin to guard a motion. The arm is at rest, so this may wait for the first check."""
        space = self._space = self._updates.pop() if self._updates else self._space
        self._playing, self._stops, self._pace = trajectory, stops_of(trajectory), pace_of(space.robot, trajectory)
        self._phase: Phase = "heading"
        self._job: _Job | None = None
        # Whether there is something to ask though no update has come, and how long the arm has waited at rest.
        self._due, self._waited = False, 0.0
        self._blocked = not self._worker.submit(functools.partial(is_still_free, space, trajectory)).result()

    def update(self, space: Space) -> None:
        if checked_space(space).robot.digest != self._space.robot.digest:
            raise PlanningError("the new space is for another robot")
        self._updates.append(space)

    def __call__(self, trajectory: Trajectory, t: float, /) -> Trajectory | None:
        loop = consulting.get()
        is_other = trajectory is not self._playing
        if (is_other and self._phase == "stopped") or (loop is not self._loop and (is_other or self._loop)):
            self._adopt(trajectory)
        elif is_other:
            # Another guard has changed the motion, so the question is put again.
            self._job, self._due, self._stops = None, True, delayed(self._stops, math.inf)
        self._loop = loop
        while len(self._stops) > 1 and self._stops[0].departure <= t:
            self._stops = self._stops[1:]
        result = self._answer(trajectory, t, loop)
        self._playing = result or trajectory
        return result

    def _answer(self, trajectory: Trajectory, t: float, loop: Playback | None) -> Trajectory | None:
        if self._blocked:
            self._blocked = False
            return self._brake(trajectory, t, loop)
        if self._job is None:
            self._job = self._next_job(trajectory, t, loop)
        job, result = self._job, None
        if job:
            # A simulated clock stands still while the worker works, as it does while the loop does.
            if job.answer.done() or not (loop and loop.real_time):
                self._job, result = None, self._conclude(job, t, loop)
            elif job.is_overdue(t):
                self._job, result = None, self._brake(trajectory, t, loop)
        if self._phase == "waiting" and loop:
            self._waited += 1 / loop.rate
        if self._phase == "waiting" and not (self._job or self._due or self._waited < self._patience):
            self._phase = "stopped"
            self.events.append("stopped")
        if loop and self._phase in ("braking", "waiting"):
            loop.held = True
        return result

    def _next_job(self, trajectory: Trajectory, t: float, loop: Playback | None) -> _Job | None:
        ended = t >= trajectory.duration
        if self._phase == "braking" and ended and not self._due:
            self._phase, self._due, self._waited = "waiting", True, 0.0
        questions: dict[Phase, Callable[[_Job], Trajectory | None]] = {
            "heading": self._go_on,
            "braking": self._keep_stopping,
            "waiting": self._set_off,
        }
        if not (self._updates or self._due) or self._phase == "stopped" or (self._phase == "heading" and ended):
            return None
        if self._phase == "waiting" and not self._due and self._waited >= self._patience:
            return None
        self._space, first, self._due = self._updates.pop() if self._updates else self._space, self._due, False
        limits = loop.max_acceleration if loop else self._space.robot.max_acceleration
        job = _Job(
            self._space, trajectory, t, 1 / loop.rate if loop else 0.0, limits, self._phase, self._pace, self._stops
        )
        # The first look at a stop is recorded, and later ones only if they change something.
        job.event = "braked" if first and self._phase == "braking" and trajectory.duration > job.tick else None
        job.answer = self._worker.submit(functools.partial(questions[self._phase], job))
        return job

    def _conclude(self, job: _Job, t: float, loop: Playback | None) -> Trajectory | None:
        answer, self.error = job.answer.result(), job.error or self.error
        if answer and (t <= job.branch or job.phase == "waiting"):
            self._phase = "braking" if job.phase == "braking" else "heading"
            self.events += [job.event] if job.event else []
            self._stops = delayed(job.stops, job.begin - t)
            return cut(answer, t - job.begin, answer.duration) if t > job.begin else answer
        if job.brake_at < math.inf:
            return self._brake(job.trajectory, t, loop)
        event = _TOO_LATE if answer else job.event
        self.events += [event] if event and not (event == _TOO_LATE and self.events[-1:] == [event]) else []
        return None

    def _brake(self, trajectory: Trajectory, t: float, loop: Playback | None) -> Trajectory:
        self._phase, self._due, self._stops = "braking", True, delayed(self._stops, math.inf)
        if loop is None:
            return trajectory.braking(t, self._space.robot.max_acceleration)
        loop.held = True
        return loop.stop()

    # The worker runs the rest.

    def _go_on(self, job: _Job) -> Trajectory | None:
        space, trajectory = job.space, job.trajectory
        if is_still_free(space, cut(trajectory, job.begin, trajectory.duration)):
            job.event = "still free"
            return None
        job.branch = min(job.begin + min(self._timeout, _MAX_LEAD) + _HANDOVER + job.tick, trajectory.duration)
        job.brake_at = job.branch
        # Braking stays on the path, so only how far it gets matters.
        ahead = cut(trajectory, job.begin, braking_end(trajectory, job.branch, job.max_acceleration))
        if not is_still_free(space, ahead, may_end_close=False):
            job.brake_at = job.begin
            job.error = PlanningError(
                "something is in the way too near for a detour, so the arm brakes", cause=Cause("no detour")
            )
            return None
        try:
            # The arm passes some stops before it branches off, but only if the detour is taken.
            job.stops = (*(stop for stop in job.stops[:-1] if stop.departure > job.branch), job.stops[-1])
            detour = job.leading_to(self._planned(job, *job.state()))
        except PlanningError as error:
            job.error = error
            return None
        job.event, job.stops = "replanned", delayed(job.stops, job.branch - job.begin)
        return detour

    def _keep_stopping(self, job: _Job) -> Trajectory | None:
        """A stop that is playing is kept, unless it is blocked and another way of stopping is not."""
        space, stop = job.space, job.trajectory
        if job.begin >= stop.duration or is_still_free(space, cut(stop, job.begin, stop.duration)):
            return None
        job.branch = min(job.begin + _HANDOVER + job.tick, stop.duration)
        q, velocity = job.state()
        if velocity.any() and is_still_free(space, cut(stop, job.begin, job.branch), may_end_close=False):
            rates = np.array([space.robot.max_velocity, job.max_acceleration, space.robot.max_jerk])
            try:
                space = within_torque(space, job.pace.torque)
                limits = Limits(stop.joint_names, rates, validator_of(space).dynamics)
                return job.leading_to(coming_to_rest(space, q, velocity, limits).motion)
            except PlanningError as error:
                job.error = error
        job.event = _TOO_LATE
        return None

    def _set_off(self, job: _Job) -> Trajectory | None:
        try:
            onward = self._planned(job, job.trajectory.end, np.zeros(len(job.trajectory.end)))
        except PlanningError as error:
            job.error = error
            return None
        job.event = "replanned"
        return onward

    def _planned(self, job: _Job, q: FloatArray, velocity: FloatArray) -> Trajectory:
        """From a state, by way of each stop."""
        legs: list[Trajectory] = []
        for stop in job.stops:
            leg = self._leg(job, legs[-1].end if legs else q, 0 * velocity if legs else velocity, stop.q)
            legs.append(leg.then(at_rest(leg, leg.duration), pause=stop.pause) if stop.pause else leg)
        ends = itertools.accumulate(leg.duration for leg in legs)
        job.stops = tuple(replace(stop, departure=end) for stop, end in zip(job.stops, ends, strict=True))
        return functools.reduce(Trajectory.then, legs)

    def _leg(self, job: _Job, q: FloatArray, velocity: FloatArray, goal: FloatArray) -> Trajectory:
        """Planned as if at full pace, and then slowed. Each search has a new seed, so a retry is not a repeat."""
        robot, seed, self._searches = job.space.robot, self._searches, self._searches + 1
        known = np.isfinite(robot.max_acceleration)
        allowed = math.sqrt((job.max_acceleration[known] / robot.max_acceleration[known]).min(initial=1.0))
        pace = min(job.pace.fraction, allowed)
        leg = plan(
            job.space,
            q,
            goal,
            start_velocity=velocity / pace,
            seed=seed,
            timeout=self._timeout,
            joints=self._joints,
            torque=job.pace.torque,
            recover=not velocity.any() and _was_recovering(job, q),
        ).scaled(pace)
        if job.pace.max_tool_speed < math.inf and (peak := tool_speeds(robot, leg).max()) > job.pace.max_tool_speed:
            leg = leg.scaled(job.pace.max_tool_speed / peak)
        if np.abs(leg.at(0, 1) - velocity).max() > 1e-7:
            raise PlanningError(
                "the arm moves too fast to leave its path at the motion's own pace", q, cause=Cause("no detour")
            )
        return leg


def _was_recovering(job: _Job, q: FloatArray) -> bool:
    """Whether the arm stopped at `q` on its way out of a bad start, and nothing new touches it there."""
    stop = job.trajectory
    exemptions = stop.proof.exemptions if stop.proof and np.array_equal(q, stop.end) else ()
    pairs = {frozenset(pair) for exemption in exemptions for pair in exemption.pairs}
    return bool(exemptions) and all(c.distance or frozenset((c.link, c.other)) in pairs for c in job.space.contacts(q))
