"""Playing a program: its motion from grip to grip, and its outputs on the way."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from planners.errors import PlanningError
from planners.programs.program import Program, first_space, stretches_of
from planners.programs.stages import staged, stages_of
from planners.programs.step import Grip
from planners.running.grasping import Hand, Hold, misplaced
from planners.running.outputs import Handlers, Outputs
from planners.running.timed_grips import TimedGrips
from robots.control.commands import check_playable
from robots.control.controlling import Control, Job, controlling
from robots.control.execution import play
from robots.control.gripping import check_force
from robots.control.loop import Clock, Flag
from robots.control.playback import Guard, Playback
from robots.control.report import Report, in_turn
from robots.control.tracking.punctuality import Punctuality
from robots.drivers.driver import Driver
from robots.errors import DriverError, listed, unknown
from robots.geometry.shapes import Shape
from robots.trajectory.editing import is_timed
from robots.trajectory.trajectory import Trajectory, joined


@dataclass(frozen=True, eq=False, repr=False)
class ProgramReport(Report):
    """It is true if `completed`. Otherwise `reason` says why not, and `step` is the number of the step that it was in.

    `outputs` has each signal and value that a handler was given. The arrays have no rows while the jaws grip.
    """

    reason: str | None = None
    step: int | None = None
    outputs: tuple[tuple[str, object], ...] = ()

    def __bool__(self) -> bool:
        return self.completed

    def __repr__(self) -> str:
        return super().__repr__() if self.completed else f"<Report: stopped short, as {self.reason}>"


class _Section(NamedTuple):
    """The motion from one grip or dwell until the next. `shape` is the grip's object, where it stands in the scene."""

    start: float
    motion: Trajectory
    grip: Grip | None
    shape: Shape | None
    # For the dwell before a tool lets go: that tool must still have its object.
    held: Grip | None = None


class Pacer(Protocol):
    """Decides how much of each section the arm may play."""

    # False while it has kept some of the section back.
    is_through: bool

    def begin(self, start: float, end: float) -> None: ...

    def watch(self, playback: Playback, control: Control) -> None: ...


class Player:
    """A program on a driver. All that can be refused is refused as it is made, before anything moves."""

    def __init__(
        self,
        program: Program,
        driver: Driver,
        tolerance: float,
        clock: Clock,
        real_time: bool,
        flag: Flag,
        *,
        outputs: Handlers | None,
        on_stop: Mapping[str, object] | None,
        hold: Hold | Mapping[str, Hold] | None,
        force: float | None,
        unproven: bool,
    ) -> None:
        check_playable(program.trajectory, driver, unproven)
        self._program, self._driver, self._tolerance, self._unproven = program, driver, tolerance, unproven
        self._clock, self._real_time, self._flag, self._sections = clock, real_time, flag, _sections(program)
        self._signals = Outputs(
            program, {} if outputs is None else outputs, {} if on_stop is None else on_stop, real_time
        )
        self._hands = _hands(program, self._sections, hold, lambda own: Hand(driver, own, force, flag, clock))
        self._grips = TimedGrips(program, self._hands, real_time) if is_timed(program.trajectory) else None
        if self._grips:
            # A program that must keep its time is played in one piece.
            self._sections = [_Section(0.0, program.trajectory, None, None)]

    @property
    def signalled_until(self) -> float:
        """The time of the first output whose handler has not returned."""
        return self._signals.done_until

    def run(
        self,
        log: str | os.PathLike[str] | None,
        why_stopped: Callable[[str], str],
        guard: Guard | None = None,
        pacer: Pacer | None = None,
        start_time: float | None = None,
    ) -> ProgramReport:
        """`why_stopped` is given the step's label."""
        program, signals, grips, reports = self._program, self._signals, self._grips, list[Report]()
        # Jaws that press while the arm moves need a command on each tick.
        feel = (lambda: False) if grips and any(hand.hold is None for hand in self._hands.values()) else None

        courses = first_space(program).scene.moving
        watchers = [watcher.watch for watcher in (pacer, grips, signals) if watcher is not None]

        def watch(playback: Playback, control: Control) -> None:
            for watcher in watchers:
                watcher(playback, control)

        def plays(section: _Section) -> bool:
            signals.begin(section.start)
            if pacer:
                pacer.begin(section.start, section.start + section.motion.duration)
            with controlling(self._driver, self._clock, self._flag, tolerance=self._tolerance, job=job) as control:
                keywords: dict[str, Any] = {"guard": guard, "unproven": self._unproven, "real_time": self._real_time}
                on_time = Punctuality(section.motion, control, None if reports else start_time, self._clock, courses)
                reports.append(play(section.motion, control, log, watch=watch, feel=feel, on_time=on_time, **keywords))
            return reports[-1].completed and (pacer is None or pacer.is_through)

        with ExitStack() as exits:
            job = Job(exits)
            try:
                failure = _run(self._sections, plays, signals, self._hands, self._flag)
                if grips:
                    grips.collect(waits=True)
                    failure = grips.failed or (grips.misplaced() if failure is None else failure)
            except BaseException as error:
                if isinstance(error, DriverError):
                    error.add_note(f"This was in {program.steps[_step_in(program, signals)].step.label}.")
                _stop_after(error, signals)
                raise
            if failure is not None:
                job.stopped_short()
                signals.stop()
        whole: dict[str, Any] = vars(in_turn(reports)) | {"completed": failure is None, "outputs": tuple(signals.fired)}
        if failure is None:
            return ProgramReport(**whole)
        step = program.steps[_step_in(program, signals)].step
        reason = f"{failure}, in {step.label}" if failure else why_stopped(step.label)
        return ProgramReport(**whole, reason=reason, step=step.number)


def _run(
    sections: Sequence[_Section],
    plays: Callable[[_Section], bool],
    signals: Outputs,
    hands: Mapping[str, Hand],
    stop: Flag,
) -> str | None:
    """Gives what has failed, if anything. That is empty if the arm was only stopped."""
    # For each object, the tool that took it last, and how it stood before it was picked up.
    holders, origins = dict[str, str](), dict[str, Shape | None]()

    def lost(grip: Grip, section: _Section) -> str | None:
        # In a hand-over, the tool that lets go is not the one that took hold last.
        if holders.get(grip.obstacle, grip.tool) != grip.tool or not section.shape:
            return None
        failure = misplaced(hands[grip.tool].driver, grip.obstacle, origins.get(grip.obstacle), section.shape)
        if failure:
            signals.reached = section.start
        return failure

    for section in sections:
        grip = section.grip
        if section.held and hands[section.held.tool].take(section.held._replace(takes_hold=True)):
            return "" if stop.is_set() else f"the tool no longer has {section.held.obstacle!r}"
        if grip and grip.takes_hold:
            failure = hands[grip.tool].take(grip)
            if stop.is_set():
                return ""
            if failure:
                hands[grip.tool].let_go(grip)
                return failure
            holders[grip.obstacle] = grip.tool
            origins.setdefault(grip.obstacle, section.shape)
        elif grip:
            # Before the outputs that follow, which may start a machine.
            if failure := lost(grip, section):
                return failure
            hands[grip.tool].let_go(grip)
        if (section.motion.duration or not grip) and not plays(section):
            return ""
        # A stop may have run to the very end of the motion.
        if stop.is_set():
            return "" if signals.next_step or section is not sections[-1] else None
        if not signals.arrive(section.start + section.motion.duration):
            return "a guard's own motion took the place of one that has outputs"
        # A handler may have taken long, and the tool must not let go after a stop.
        if stop.is_set() and section is not sections[-1]:
            return ""
        if grip and not grip.takes_hold:
            if failure := lost(grip, section):
                return failure
            if holders.get(grip.obstacle) == grip.tool:
                origins.pop(grip.obstacle, None)
    return None


def _stop_after(error: BaseException, signals: Outputs) -> None:
    try:
        signals.stop()
    except Exception as failure:  # the first fault is the one to raise
        error.add_note(f"As the arm stopped, a handler failed too, so its output may still be on: {failure!r}")


def _step_in(program: Program, signals: Outputs) -> int:
    """The first step that is not done."""
    order, waiting = program.order, signals.next_step and signals.next_step.number
    return next((n for n in order if n == waiting or program.steps[n].end_time > signals.reached), order[-1])


def _sections(program: Program) -> list[_Section]:
    stretches, whole = stretches_of(program), program.trajectory
    # A dwell is played by itself, so that the arm has settled before it, and its handlers have returned after it.
    dwells = {index for index, stretch in enumerate(stretches) if stretch.parts[0].dwells_for is not None}
    grips = {index for index, stretch in enumerate(stretches) if stretch.parts[0].grip}
    firsts = sorted({0, *grips, *dwells, *(index + 1 for index in dwells)})
    if len(firsts) == 1:
        return [_Section(0.0, whole, None, None)]
    sections = []
    for first, last in zip(firsts, [*firsts[1:], len(stretches)], strict=True):
        start, _, space, (part, *_) = stretches[first]
        motion = joined([stretch.motion for stretch in stretches[first:last]])
        # A `Replanner` needs every stage of the program, to know which objects are its own.
        end = stretches[last].start if last < len(stretches) else math.inf
        stages = ((max(t - start, 0.0) if t < end else math.inf, own) for t, own in stages_of(whole))
        shape = None
        if part.grip:
            shape = (stretches[first - 1].space if part.grip.takes_hold else space).scene.get(part.grip.obstacle)
        held = None
        if first in dwells and first - 1 not in dwells:
            held = next((stretches[k].parts[0].grip for k in range(first, len(stretches)) if k not in dwells), None)
        held = held if held and not held.takes_hold else None
        sections.append(_Section(start, staged(motion, stages), part.grip, shape, held))
    return sections


def _hands(
    program: Program,
    sections: Sequence[_Section],
    hold: Hold | Mapping[str, Hold] | None,
    hand_with: Callable[[Hold | None], Hand],
) -> dict[str, Hand]:
    """One for each tool that grips. It refuses what would otherwise fail at a grip, with the arm half-way."""
    robot, grips = program.space.robot, {section.grip.tool: section.grip for section in sections if section.grip}
    if isinstance(hold, Mapping):
        for name in hold:
            if name not in robot.tools and name not in grips:
                raise PlanningError(f"hold names an {unknown('group', name, [*robot.tools, *grips])}")
        holds = {robot.tools.get(name, name): own for name, own in hold.items()}
    elif hold is not None and len(grips) > 1:
        raise PlanningError(f"{listed(grips)} all grip, so hold must say which it is for, as in {{group: function}}")
    else:
        holds = dict.fromkeys(grips, hold) if hold is not None else {}
    hands = {tool: hand_with(holds.get(tool)) for tool in grips}
    for tool, hand in hands.items():
        hand.check(grips[tool], "run_program")
        if hand.force is not None and hand.hold is None and grips[tool].percent is not None:
            hand.driver.limit_grip(check_force(hand.force))
    return hands
