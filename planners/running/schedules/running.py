"""Running a schedule, with a thread for each arm."""

from __future__ import annotations

import functools
import math
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from planners.coordination.jobs import Job
from planners.coordination.precedence import ends_awaited
from planners.coordination.schedule import Schedule, after_of, jobs_of, legs_of, space_of
from planners.errors import PlanningError
from planners.programs.program import as_program, stretches_of
from planners.running.playing import Player, ProgramReport
from planners.running.schedules.gate import Board, Gate
from planners.running.schedules.lookout import Lookout
from planners.running.schedules.turns import Turns
from robots.control.controlling import controlling
from robots.control.execution import check_start, read_driver
from robots.control.loop import AnyOf, Clock, Flag, SimulatedClock, runs_by_itself
from robots.control.report import NOT_BEGUN
from robots.control.signals import deferred_signals
from robots.drivers.combined import CombinedDriver, Drivers, drivers_in
from robots.drivers.driver import Driver
from robots.drivers.shares import Exchange, Share
from robots.errors import DriverError, listed, unknown
from robots.model.robot import Robot


@dataclass(frozen=True, repr=False)
class ScheduleReport:
    """It is true if every arm has `completed` its job. `arms` has each one's own report."""

    arms: Mapping[str, ProgramReport]

    @property
    def completed(self) -> bool:
        return all(self.arms.values())

    @property
    def reason(self) -> str | None:
        return "; ".join(f"for {arm!r}, {own.reason}" for arm, own in self.arms.items() if not own) or None

    def __bool__(self) -> bool:
        return self.completed

    def __repr__(self) -> str:
        return f"<Report: {len(self.arms)} arms completed>" if self else f"<Report: stopped short, as {self.reason}>"


def run_schedule(
    schedule: Schedule,
    driver: Driver | Drivers,
    stop: Flag | Mapping[str, Flag] | None,
    tolerance: float | None,
    log: str | os.PathLike[str] | None,
    clock: Clock,
    keywords: dict[str, Any],
) -> ScheduleReport:
    """`keywords` are a `Player`'s. A fault of one arm is raised once the others have gone as far as they can."""
    jobs, real_time = jobs_of(schedule), runs_by_itself(clock)
    stops = stop if isinstance(stop, Mapping) else dict.fromkeys(jobs, stop)
    for name in stops.keys() - jobs.keys():
        raise PlanningError(f"stop names an {unknown('arm', name, jobs)}")
    _check_hold(keywords["hold"], jobs)
    whole = driver if isinstance(driver, Driver) else None
    turns = Turns(SimulatedClock()) if whole else None if real_time else Turns(clock)
    drivers = _shares(whole, jobs, clock) if whole else _own_drivers(driver, jobs, space_of(schedule).robot)
    board = Board(jobs)
    with deferred_signals() as interruption:
        arms = []
        for name, job in jobs.items():
            gate = Gate(name, legs_of(schedule)[name], schedule.interlocks, board, drivers[name])
            flags = stops.get(name), interruption
            own = _keywords_for(job, jobs, keywords)
            arms.append(_Arm(job, drivers[name], gate, board, flags, turns or clock, real_time, tolerance, own))
        for arm in arms:
            if ends := ends_awaited(jobs[arm.name], after_of(schedule)):
                board.awaited[arm.name] = ends, arm.signalled_until
        loops = [functools.partial(arm.run, None if log is None else _log_of(arm.name, Path(log))) for arm in arms]
        threads = [threading.Thread(target=turns.in_turn(loop) if turns else loop, name="cspace arm") for loop in loops]
        for thread in threads:
            thread.start()
        try:
            if whole and turns:
                _relay(whole, next(iter(drivers.values())), turns, clock)
            elif turns:
                turns.run()
            for thread in threads:
                thread.join()
        except BaseException:
            board.halt.set()
            if turns:
                turns.run()
            raise
    for arm in sorted((arm for arm in arms if arm.fault), key=lambda arm: arm.fault_number):
        assert arm.fault is not None
        others = (f"{other.name!r} {other.outcome}" for other in arms if other is not arm)
        arm.fault.add_note(f"This was a fault of {arm.name!r}. Then {'; '.join(others)}.")
        raise arm.fault
    return ScheduleReport({arm.name: arm.report for arm in arms})


def _keywords_for(job: Job, jobs: Mapping[str, Job], keywords: dict[str, Any]) -> dict[str, Any]:
    """One arm's stop must not switch another's signals. A signal that no job sets is the cell's, and any stop does."""
    if not isinstance(on_stop := keywords["on_stop"], Mapping):
        return keywords
    others = {signal for other in jobs.values() for signal in other.signals} - job.signals.keys()
    return keywords | {"on_stop": {signal: value for signal, value in on_stop.items() if signal not in others}}


def _log_of(arm: str, log: Path) -> Path:
    return log.with_stem(f"{log.stem}-{''.join(letter if letter.isalnum() else '_' for letter in arm)}")


class _Arm:
    """It makes all its checks at once, since no arm may move unless every one is where its job begins."""

    def __init__(
        self,
        job: Job,
        driver: Driver,
        gate: Gate,
        board: Board,
        stops: Sequence[Flag | None],
        clock: Clock,
        real_time: bool,
        tolerance: float | None,
        keywords: dict[str, Any],
    ) -> None:
        self.name, self._gate, self._board, self._clock, self._driver = job.name, gate, board, clock, driver
        self._stop, self._flag = AnyOf(*stops), AnyOf(*stops, board.halt, gate)
        self._motion = job.motion
        program = job.program or as_program(job.stages[0].space, job.motion)
        self.fault: BaseException | None = None
        self.fault_number = 0
        self.report = ProgramReport(**vars(NOT_BEGUN), step=program.order[0])
        try:
            driver, tolerance = read_driver(job.motion, driver, None, tolerance)
            self._player = Player(program, driver, tolerance, clock, real_time, self._flag, **keywords)
            with controlling(driver, clock, tolerance=tolerance) as control:
                check_start(job.motion, control)
        except DriverError as error:
            error.add_note(f"This is of {job.name!r}. No arm has moved.")
            raise

    @property
    def outcome(self) -> str:
        if self.fault is not None:
            return f"failed too: {self.fault}"
        return "completed its job" if self.report else f"stopped, as {self.report.reason}"

    def signalled_until(self) -> float:
        return self._player.signalled_until

    def run(self, log: Path | None) -> None:
        try:
            self._stand_until(lambda: self._flag.is_set() or self._gate.may_begin())
            if self._flag.is_set():
                self.report = replace(self.report, reason=self._why_stopped("its start"))
            else:
                self.report = self._player.run(log, self._why_stopped, pacer=self._gate)
        except BaseException as fault:
            self._fail(fault)
        board = self._board
        board.ended.add(self.name)
        try:
            self._stand_until(lambda: board.halt.is_set() or len(board.ended) == len(board.reached))
        except BaseException as fault:
            self._fail(fault)

    def _stand_until(self, is_over: Callable[[], bool]) -> None:
        if not is_over():
            reached = max(self._board.reached[self.name], 0.0)
            lookout = Lookout(self._driver, self._motion, reached, self._gate.limit)
            while not is_over():
                lookout.check()
                self._clock.sleep(1 / self._driver.rate)

    def _fail(self, fault: BaseException) -> None:
        if self.fault is None:
            self.fault, self.fault_number = fault, len(self._board.ended)
        # An arm that has left its path may be anywhere.
        if isinstance(fault, DriverError) and fault.kind == "tracking" and fault.link:
            self._board.halt.set()

    def _why_stopped(self, during: str) -> str:
        if self._stop.is_set():
            return f"the stop flag was set during {during}"
        if not self._board.halt.is_set() and (interlock := self._gate.held_by):
            return f"{interlock}, which that arm has stopped short of"
        return f"another arm left its path during {during}"


def _check_hold(hold: object, jobs: Mapping[str, Job]) -> None:
    stretches = {name: stretches_of(job.program) for name, job in jobs.items() if job.program}
    gripping = [name for name, own in stretches.items() if any(stretch.parts[0].grip for stretch in own)]
    if callable(hold) and len(gripping) > 1:
        raise PlanningError(f"{listed(gripping)} all grip, so hold must say which it is for, as in {{group: function}}")


def _own_drivers(drivers: Driver | Drivers, jobs: Mapping[str, Job], robot: Robot) -> dict[str, Driver]:
    """Each stands for the whole cell, with the other arms as its job has them, since that is what its proof is for."""
    given = drivers_in(drivers)
    named = dict(drivers) if isinstance(drivers, Mapping) else dict(zip(jobs, given, strict=False))
    if named.keys() != jobs.keys() or len(set(map(id, given))) != len(jobs):
        raise DriverError(
            f"the schedule needs a driver of its own for each of {listed(jobs)}, by name, or one for the whole cell"
        )
    own = {}
    for name, job in jobs.items():
        own[name] = driver = CombinedDriver({name: named[name]}, robot.joint_names, robot, job.motion.start)
        others = {column for other in jobs.values() if other is not job for column in other.columns}
        if wrong := sorted(set(job.columns).difference(driver.columns) | others.intersection(driver.columns)):
            raise DriverError(
                f"driver {name!r} must have all of that arm's joints, and no other arm's; that fails for "
                f"{listed(robot.joint_names[column] for column in wrong)}"
            )
    return dict(own)


def _shares(whole: Driver, jobs: Mapping[str, Job], clock: Clock) -> dict[str, Driver]:
    if whole.hand_over_lead is not None:
        raise DriverError(
            "this driver plays whole trajectories, so its arms cannot wait one at a time; "
            "give each arm a driver, or execute schedule.trajectory"
        )
    if whole.robot.joint_names != (names := next(iter(jobs.values())).motion.joint_names):
        raise DriverError(f"one driver must have all of {listed(names)}; or give each arm its own, by name")
    with controlling(whole, clock) as control:
        exchange = Exchange(control.state, control.with_squeeze(control.q))
    owned = {column for job in jobs.values() for column in job.columns}
    idle = [column for column in range(len(names)) if column not in owned]
    # The first also holds the joints that are in no job.
    columns = [[*job.columns, *(() if number else idle)] for number, job in enumerate(jobs.values())]
    shares = zip(jobs.items(), columns, strict=True)
    return {name: Share(whole, exchange, own, job.motion.start) for (name, job), own in shares}


def _relay(whole: Driver, share: Driver, turns: Turns, clock: Clock) -> None:
    """On each of the driver's ticks, each arm's loop takes one. Those loops make the checks of their own joints."""
    assert isinstance(share, Share)
    exchange = share.exchange
    try:
        with controlling(whole, clock, tolerance=math.inf) as control:
            control.begin("execution")
            for tick in control.ticks():
                control.read()
                exchange.state = control.state
                if not turns.run((tick + 0.5) / whole.rate):
                    break
                control.command(exchange.target, math.inf)
    except BaseException as fault:
        exchange.fault = fault
        raise
