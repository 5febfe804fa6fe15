"""Choosing when, and in what posture, a link meets a moving obstacle."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cspace.moving.crashes import first_crash
from cspace.space import Space, validator_of
from cspace.validation.violations import Violation
from planners.errors import PlanningError, PlanningTimeoutError, UnreachableError
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.refusals import nearest_miss
from planners.inverse_kinematics.solver import IkSolver
from planners.inverse_kinematics.targets import Targets
from planners.programs.choosing.move_times import least_times, rates_within
from planners.programs.free_move import free_move
from planners.programs.moving.following import EXACT, KNOT, CannotFollowError, Followed, Following, Phase
from planners.programs.moving.moment import Moment
from planners.programs.moving.transit import DELAYS
from planners.programs.options import Options
from robots.errors import Cause
from robots.geometry.pose import trusted_pose
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray, IntArray

# The seconds in which the link speeds up to the obstacle's pace, if the joints allow.
RAMP = 0.14
# So many times are solved for at once, each with so many attempts, and the quickest few postures of each are tried.
_TIMES_AT_ONCE, _ATTEMPTS, _POSTURES = 8, 4, 3
# So many meetings are tried at an effort of 1.
_TRIES = 80
# A meeting that the arm is late for is put off at most so many times, by this many times as long.
_POSTPONEMENTS, _OVERSHOOT = 4, 1.2
# After a meeting that was too early, this share of that time is skipped. Further in, the link needs less of a run-up.
_SKIPPED = 0.4
# A course that ends within reach is followed for so many seconds beyond its end.
_AFTER_THE_END = 8.0
# Lengthened ways in and out are tried at so many times the shortest.
_LENGTHS = 1.0, 1.8, 3.2
_ANY_TIME = np.linspace(0, 1, 200)


class Place(NamedTuple):
    """A frame for the link in the obstacle's, the way back from it, and the pose of the joints that do not carry it."""

    frame: FloatArray
    mode: int
    back: FloatArray
    jaws: FloatArray


class Candidate(NamedTuple):
    """The arm at place number `place` at the time `t`."""

    t: float
    q: FloatArray
    place: int


class TooLowError(PlanningError):
    """The link is still among the obstacles as it changes pace."""


@dataclass
class Meeting:
    """`lead` and `tail` are about how long the link follows the obstacle before and after it gets to its place."""

    moment: Moment
    space: Space
    options: Options
    name: str
    goal: PoseGoal
    places: Sequence[Place]
    lead: float
    tail: float
    # The pairs that may be close at the place.
    but: Sequence[tuple[str, str]] = ()
    # The factor by which the ways in and out seem to need lengthening, to get over the obstacle's neighbours.
    over: float = 1.0
    _failures: list[PlanningError] = field(default_factory=list)
    # The last time at which a place was found within reach, and the soonest that the arm could be at any.
    _last_reached: float = -math.inf
    _soonest: float = math.inf
    # When the obstacle first runs into another, and whether that has ruled a meeting out.
    _crash: Violation | None = None
    _has_crashed: bool = False
    # For each time that was tried, how long before the obstacle came within reach the link would have had to set off.
    _too_early: dict[float, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.obstacle, self.link = self.moment.traffic.moving[self.name], self.goal.link or self.space.robot.tool
        self.solver = IkSolver(self.space.robot, self.goal)
        self._exact = self.solver.like(self.goal).within(*EXACT)

    def followed(
        self, place: Place, q: FloatArray, t: float, phases: Sequence[Phase], met: int, space: Space
    ) -> tuple[Followed, Trajectory]:
        """As `Following.curve`, with the free move in `space` to its start. It waits for the arm to get there."""
        options, here, now = self.options, self.moment.here, self.moment.t
        own = Following(self.space, self._exact, self.link, self.name, self.obstacle, *place[:2], options.pace)
        for _ in range(_POSTPONEMENTS):
            followed = own.curve(q, t, phases, met)
            direct = free_move(space, here.q, followed.curve.start, options)
            if (late := now + direct.duration - followed.start) <= 0:
                own.require_kept(followed)
                return followed, direct
            t, phases = t + _OVERSHOOT * late + 2 * KNOT, followed.phases
        message = f"the arm would get to {self.name!r} {late:.2f} s late"
        raise UnreachableError(message, q, cause=Cause("out of reach", obstacle=self.name))

    def outcomes(self, attempt: Callable[[Candidate, float], Moment], rest: float) -> Iterator[Moment]:
        """At least one, or an error. `attempt` takes the factor by which the ways in and out are longer."""
        has_any, times = False, self._times()
        is_too_soon = times < self.moment.t + self.lead
        self._crash = first_crash(self.moment.history, self.name, times.max(initial=0.0) + self.tail + _AFTER_THE_END)
        for number, candidate in enumerate(self._candidates(times[~is_too_soon])):
            if number >= _TRIES * self.options.effort or self._is_after_crash(candidate.t):
                break
            self.options.deadline.check(f"none of {number} times to meet {self.name!r} will do")
            for factor in dict.fromkeys((self.over, 1.0)):
                if outcome := self._longer_until_clear(attempt, candidate, factor, rest):
                    has_any = True
                    yield outcome
                    break
                if isinstance(failure := self._failures[-1], CannotFollowError):
                    self._too_early[candidate.t] = min(self._too_early.get(candidate.t, math.inf), failure.early)
                if isinstance(failure, UnreachableError) and number < _TRIES / 2:
                    break
        if not has_any and self._crash and self._has_crashed:
            message = (
                f"{self._crash.message}, and the arm cannot meet it before that. Start sooner or nearer; if it stops "
                "there, end its course there with timed poses; and if it really passes through, allow= the pair"
            )
            raise UnreachableError(message, self.moment.here.q, cause=self._crash)
        if not has_any:
            # These give no candidate, but show whether the obstacle is within reach at first.
            list(self._candidates(times[is_too_soon]))
            raise self._refusal()

    def require_on_course(self, t: float) -> None:
        """That the obstacle has run into nothing by then."""
        if self._is_after_crash(t):
            raise UnreachableError(str(self._crash), self.moment.here.q, cause=self._crash)

    def _is_after_crash(self, t: float) -> bool:
        is_after = self._crash is not None and t > self._crash.time
        self._has_crashed |= is_after
        return is_after

    def _longer_until_clear(
        self, attempt: Callable[[Candidate, float], Moment], candidate: Candidate, factor: float, rest: float
    ) -> Moment | None:
        """If it can, the link ends where the next thing to come passes it by."""
        shortest = None
        for length in _LENGTHS:
            try:
                done = attempt(candidate, factor * length)
            except PlanningTimeoutError:
                raise
            except PlanningError as error:
                self._failures.append(error)
                if isinstance(error, TooLowError):
                    continue
                break
            if done.may_rest(rest):
                return done
            shortest = shortest or done
        return shortest

    def _times(self) -> FloatArray:
        traffic, now = self.moment.traffic, self.moment.t
        first, last = traffic.passing(self.name)
        last = max(last, now) + _AFTER_THE_END
        even = max(first, now) + (last - max(first, now)) * _ANY_TIME
        is_near = traffic.within_reach(self.name, even) > 0
        first = float(even[max(int(is_near.argmax()) - 1, 0)])
        times = first + DELAYS[: DELAYS.searchsorted(last - first) : 3]
        # The delays spread out, so a long course gets even times too.
        times = np.union1d(times, even[np.diff(even, prepend=first) < 0.03 * (even - first)])
        return times[traffic.within_reach(self.name, times) > 0]

    def _targets(self, times: FloatArray, rows: IntArray, back: float = 0.0) -> Targets:
        frames = np.array([place.frame for place in self.places])
        frames[:, :3, 3] += back * np.array([place.back for place in self.places])
        modes = np.array([place.mode for place in self.places])
        return Targets((self.obstacle.pose_at(np.maximum(times, 0.0)).matrix @ frames[rows])[:, :3], modes[rows])

    def _candidates(self, times: FloatArray) -> Iterator[Candidate]:
        """The soonest first. Each is within reach for long enough, the arm can be there by then, and it is free."""
        (here, now, traffic, *_), count, solver = self.moment, len(self.places), self.solver
        robot = self.space.robot
        times, indices = times.repeat(count), np.resize(np.arange(count), count * len(times))
        rates = rates_within(self.space, self.options.pace.speed, self.options.pace.max_tool_speed)
        jaws, size = np.array([place.jaws for place in self.places]), _TIMES_AT_ONCE * min(count, 4)
        size += -size % count
        for first in range(0, len(times), size):
            t, index = times[first : first + size], indices[first : first + size]
            targets = self._targets(t, index)
            found = solver.solutions(here.q, range(_ATTEMPTS), seed=self.options.seed, targets=targets)
            if not found.solved:
                continue
            t, index = t[found.owners], index[found.owners]
            q = np.where(solver.active, found.q, jaws[index])
            when = np.concatenate([t - self.lead + RAMP / 2, t + self.tail - RAMP / 2])
            ends, errors = solver.solve_each(np.vstack([q, q]), self._targets(when, np.tile(index, 2), 1.0))
            is_met = (errors[:, 0] <= solver.state.position_tolerance).reshape(2, -1)
            soonest = (
                now + self.lead + least_times(robot, here.q, np.where(is_met[:1].T, ends[: len(q)], q), rates[None])
            )
            self._last_reached, self._soonest = max(self._last_reached, t.max()), min(self._soonest, soonest.min())
            rows, tried = np.flatnonzero(is_met.all(axis=0) & (soonest <= t)), dict[float, int]()
            rows = rows[np.lexsort((soonest[rows], t[rows]))]
            is_touching = validator_of(self.space).are_touching(q[rows]) if len(rows) else rows
            for row, touches in zip(rows.tolist(), is_touching, strict=True):
                time = float(t[row])
                if any(other < time < other + _SKIPPED * early for other, early in self._too_early.items()):
                    continue
                # One that is blocked is tried only to learn why.
                is_blocked = touches or traffic.first_free(traffic.standing(q[row]), t[row, None], self.but) is None
                if tried.get(time, 0) < _POSTURES and not (is_blocked and self._is_blocked):
                    tried[time] = tried.get(time, 0) + (not is_blocked)
                    yield Candidate(time, q[row], int(index[row]))

    @property
    def _is_blocked(self) -> bool:
        return any(failure.kind == "collision" for failure in self._failures)

    def _refusal(self) -> PlanningError:
        """What got furthest; or else by how much the obstacle is missed."""
        if failures := [failure for failure in self._failures if not isinstance(failure, UnreachableError)]:
            failure = max(failures, key=lambda one: (one.kind == "collision", one.obstacle != self.name))
            if failure.kind == "velocity":
                failure = min((one for one in failures if one.kind == "velocity"), key=lambda one: one.value or 0.0)
            longer = PlanningError(f"there is no time at which {self.name!r} can be met: {failure}", cause=failure)
            longer.configuration = failure.configuration
            return longer
        traffic, now, robot = self.moment.traffic, self.moment.t, self.space.robot
        was_reached = self._soonest < math.inf
        needed = self._soonest + self.tail if was_reached else now
        times = needed + max(traffic.passing(self.name)[1] - needed, 0.0) * _ANY_TIME
        time = float(times[traffic.within_reach(self.name, times).argmax()])
        (frame,), _ = self._targets(np.array([time]), np.zeros(1, np.int64))
        goal = self._goal_at(frame)
        fault, q = nearest_miss(robot, goal, self.moment.here.q)
        miss = fault.message.replace(str(goal), f"the goal on {self.name!r}")
        if was_reached and self._last_reached < needed:
            beyond = math.dist(*self.obstacle.pose_at([self._last_reached, needed]).position)
            fault, last = Cause("out of reach", link=self.link, value=beyond), self._last_reached
            message = (
                f"{self.name!r} leaves the workspace at {last:.2f} s, {needed - last:.2f} s too soon: the arm needs "
                f"until {needed:.2f} s to get there and keep pace, and by then it is {beyond * 1000:.0f} mm further "
                "on. Start sooner or nearer, or slow its course"
            )
        elif was_reached:
            message = f"{self.name!r} leaves the workspace too soon: {self._shortfall()}. Slow its course"
            message += ", or raise speed=" * (self.options.pace.speed < 1)
            fault = Cause("out of reach", link=fault.link)
        else:
            message = f"{self.name!r} is not within reach from {now:.2f} s on: at its nearest, at {time:.2f} s, {miss}"
        return UnreachableError(message, q, cause=replace(fault, obstacle=self.name))

    def _shortfall(self) -> str:
        """Of the try that came nearest."""
        if tries := [failure for failure in self._failures if isinstance(failure, CannotFollowError)]:
            best = max(tries, key=lambda one: one.seconds - one.lost)
            return (
                f"at the rates that its joints are allowed the arm must follow it for {best.seconds:.2f} s, and at "
                f"best has it within reach for {best.seconds - best.lost:.2f} s of those ({best})"
            )
        if self._failures:
            return str(self._failures[0])
        return f"once the arm can be there, it is never within reach for the {self.lead + self.tail:.2f} s needed"

    def _goal_at(self, frame: FloatArray) -> PoseGoal:
        goal = self.goal
        if goal.pose is not None:
            return PoseGoal(trusted_pose(np.vstack([frame, (0, 0, 0, 1)])), link=self.link)
        direction = None if goal.direction is None else frame[:, :3] @ goal.axis
        return PoseGoal(frame[:, 3], direction=direction, axis=goal.axis, link=self.link)
