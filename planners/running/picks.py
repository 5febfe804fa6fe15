"""The state machine that plays a pick and place."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from planners.errors import PlanningError
from planners.goals.proving import proven_backwards
from planners.programs.pick_plan import (
    STEPS,
    PickPlan,
    asked_position,
    grip_of,
    in_step,
    planned_again,
    program_of,
    with_stop_above,
)
from planners.running.grasping import Hand, Hold, misplaced, why_stopped
from planners.running.programs import run_program
from robots.arguments import explains_arguments
from robots.control.execution import execute
from robots.control.loop import Clock, Flag
from robots.control.playback import Guard
from robots.drivers.driver import Driver
from robots.drivers.sim import SimDriver
from robots.errors import DriverError, MotionError
from robots.geometry.pose import Placement, Pose
from robots.trajectory.editing import is_timed
from robots.trajectory.trajectory import Trajectory
from robots.values import whole

log = logging.getLogger("cspace.pick")


@dataclass(frozen=True)
class PickRecord:
    """One state that was passed through. `placement_error`, in metres, is given for "release"."""

    state: str
    attempt: int
    duration: float
    ik_iterations: int = 0
    placement_error: float | None = None


@dataclass(frozen=True)
class PickReport:
    """It is true if `state` is "done". Otherwise that is "failed" or "stopped", and `reason` says why.

    `log` has a record for each state, with its attempt, duration and IK iterations. That of the release also has the
    placement error, as computed from the measured joints.

    Examples:
        >>> cube = cspace.Box((0.04, 0.04, 0.04), at=(0.35, 0, 0.4))
        >>> job = planners.plan_pick(cspace.Space(arm, {"cube": cube}), start, "cube", to=(0.35, 0.05, 0.4))
        >>> with robots.connect("sim", arm, start=start) as driver:  # its jaws will find nothing
        ...     planners.run_pick(job, driver, retries=0).state
        'failed'
    """

    state: str
    reason: str | None
    log: tuple[PickRecord, ...]

    @property
    def placement_error(self) -> float | None:
        """How far the measured joints put the object from its target. It cannot see a slip or a misplaced grasp."""
        return next((record.placement_error for record in self.log if record.state == "release"), None)

    def __bool__(self) -> bool:
        return self.state == "done"


@explains_arguments
def run_pick(
    plan: PickPlan,
    driver: Driver,
    *,
    retries: int = 1,
    look: Callable[[], Placement] | None = None,
    hold: Hold | None = None,
    force: float | None = None,
    stop: Flag | None = None,
    guard: Guard | None = None,
    clock: Clock = time,
    start_time: float | None = None,
) -> PickReport:
    """Play a plan. The grasp is checked before the lift; if it fails, the arm opens, backs out and tries again.

    A fault of the arm raises, as in `robots.execute`.

    It tries `retries` more times, and has then "failed", with the jaws open above the object. In MuJoCo it has also
    failed if the object did not arrive: within 20 mm, or half its size or its way if that is less.

    Args:
        look: Called before each descent. It gives the object's position or pose, or None if it is not there. If the
            object has moved, the rest is planned again.
        hold: `hold(True)` takes hold and says whether it has the object, and `hold(False)` lets go. By default the jaws
            do that; a tool with no jaws needs it, except in MuJoCo, whose suction is switched as well.
        force: The fraction of their strength with which the jaws grip.
        guard: As for `robots.execute`. A `Replanner` guards each step in that step's space.
        start_time: As for `robots.execute`, for a plan among moving obstacles. That gets one try, and no `look`.

    Examples:
        >>> cube = cspace.Box((0.04, 0.04, 0.04), at=(0.35, 0, 0.4))
        >>> job = planners.plan_pick(cspace.Space(arm, {"cube": cube}), start, "cube", to=(0.35, 0.05, 0.4))
        >>> with robots.connect("sim", arm, start=start, object_percent=job.grip_percent) as driver:
        ...     planners.run_pick(job, driver).state
        'done'
    """
    if not isinstance(plan, PickPlan):
        raise PlanningError(f"run_pick needs the result of planners.plan_pick, not a {type(plan).__name__}")
    hand = Hand(driver, hold, force, stop, clock)
    hand.check(grip_of(plan), "run_pick")
    if is_timed(plan.trajectory):
        if look is not None:
            raise PlanningError("a pick among moving obstacles cannot stop for a look; look first, and then plan")
        given: dict[str, Any] = {"hold": hold, "force": force, "stop": stop, "guard": guard, "clock": clock}
        report = run_program(program_of(plan), driver, start_time=start_time, **given)
        return PickReport("done" if report else "stopped" if stop and stop.is_set() else "failed", report.reason, ())
    if start_time is not None:
        raise PlanningError("start_time is for a pick among moving obstacles, and this one has none")
    machine = _Machine(plan, driver, look, hand, stop, clock, guard)
    try:
        state, reason = machine.run(whole(retries, "retries", PlanningError))
    except _StoppedError as stopped:
        state, reason = "stopped", why_stopped(stop, guard, str(stopped))
    return PickReport(state, reason, tuple(machine.records))


class _StoppedError(Exception):
    pass


@dataclass
class _Machine:
    plan: PickPlan
    driver: Driver
    look: Callable[[], Placement] | None
    hand: Hand
    stop: Flag | None
    clock: Clock
    guard: Guard | None = None

    def __post_init__(self) -> None:
        self.records: list[PickRecord] = []
        self._attempt, self._state = 1, ""
        self._stops: dict[PickPlan, Mapping[str, Trajectory]] = {}

    def run(self, retries: int) -> tuple[str, str | None]:
        with self._in("approach", ik_iterations=self.plan.iterations):
            self._play(self._leg("approach"))
        while reason := self._look_again() or self._try_to_grasp():
            if self._attempt > retries:
                return "failed", f"{reason}, on attempt {self._attempt} of {retries + 1}"
            self._attempt += 1
        for step in STEPS[STEPS.index("lift") :]:
            releasing = step == "release"
            with self._in(step, placement_error=self._placement_error() if releasing else None):
                if releasing:
                    self.hand.let_go(grip_of(self.plan))
                self._play(self.plan.steps[step])
        name, spaces = self.plan.name, self.plan.spaces
        reason = misplaced(self.driver, name, spaces["approach"].scene[name], spaces["retreat"].scene[name])
        return "failed" if reason else "done", reason

    def _leg(self, step: str) -> Trajectory:
        """A blend does not stop above the object, which a look or another try needs."""
        return (self._stopping() if self.look or self._attempt > 1 else self.plan.steps)[step]

    def _stopping(self) -> Mapping[str, Trajectory]:
        if self.plan not in self._stops:
            self._stops[self.plan] = with_stop_above(self.plan)
        return self._stops[self.plan]

    def _look_again(self) -> str | None:
        """Gives the reason not to descend, if there is one."""
        if self.look is None:
            return None
        plan, space = self.plan, self.plan.spaces["approach"]
        with self._in("look"):
            seen = self.look()
        if seen is None:
            return f"{plan.name!r} was not seen"
        shape = space.scene[plan.name].moved(seen)
        if shape == space.scene[plan.name]:
            return None
        began = self.clock.monotonic()
        try:
            self.plan = planned_again(plan, shape, self._leg("approach").end)
        except PlanningError as error:
            return f"where {plan.name!r} was seen, {error}"
        self._record("replan", began, ik_iterations=self.plan.iterations)
        with self._in("approach"):
            self._play(self._leg("approach"))
        return None

    def _try_to_grasp(self) -> str | None:
        """Gives the reason that it failed, with the arm open and back above the object."""
        with self._in("descend"):
            self._play(self._leg("descend"))
        with self._in("grasp"):
            self._play(self._leg("grasp"))
            failure = self.hand.take(grip_of(self.plan))
            if self.stop is not None and self.stop.is_set():
                raise _StoppedError(repr(self._state))
            if not failure:
                return None
        with self._in("back out"):
            self.hand.let_go(grip_of(self.plan))
            for step in ("grasp", "descend"):
                self._play(proven_backwards(self.plan.spaces[step], self._stopping()[step], grasping=True))
        return failure

    def _play(self, trajectory: Trajectory) -> None:
        if self.guard:
            trajectory = in_step(self.plan, self._state if self._state in STEPS else "grasp", trajectory)
        if not execute(trajectory, self.driver, stop=self.stop, guard=self.guard, clock=self.clock).completed:
            raise _StoppedError(repr(self._state))

    def _placement_error(self) -> float:
        plan = self.plan
        carried = (
            self.driver.robot.fk(self.driver.read().q, grip_of(plan).tool) @ plan.spaces["lower"].held[plan.name].at
        )
        return float(np.linalg.norm(carried.position - asked_position(plan)))

    @contextmanager
    def _in(self, state: str, ik_iterations: int = 0, placement_error: float | None = None) -> Iterator[None]:
        began, self._state = self.clock.monotonic(), state
        try:
            yield
        except MotionError as error:
            if isinstance(error, DriverError):
                error.add_note(f"This was in the step {state!r} of picking {self.plan.name!r}.")
            raise
        finally:
            self._record(state, began, ik_iterations, placement_error)

    def _record(self, state: str, began: float, ik_iterations: int = 0, placement_error: float | None = None) -> None:
        self.records.append(
            PickRecord(state, self._attempt, self.clock.monotonic() - began, ik_iterations, placement_error)
        )
        log.debug("%s", self.records[-1])


class _Rehearsal(_Machine):
    def _play(self, trajectory: Trajectory) -> None:
        self.driver.command(trajectory.end)


def rehearse_pick(plan: PickPlan, look: Callable[[], Placement] | None, hold: Callable[[bool, Pose], bool]) -> bool:
    """Whether one attempt succeeds, on a simulated arm that skips to the end of each motion. `hold` gets its tool."""
    driver = SimDriver(plan.spaces["approach"].robot, start=plan.steps["approach"].start)
    hand = Hand(driver, lambda on: hold(on, driver.robot.fk(driver.read().q, grip_of(plan).tool)), None, None, time)
    machine = _Rehearsal(plan, driver, look, hand, None, time)
    return machine.run(retries=0)[0] == "done"
