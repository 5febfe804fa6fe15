"""A whole job: its steps planned in turn, blended, and put on one clock."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, overload

from cspace.loads import Default
from cspace.moving.traffic import Traffic
from cspace.space import Space, without_torque
from planners.errors import PlanningError, PlanningTimeoutError
from planners.goals.arguments import checked_space
from planners.goals.deadline import unless_refused
from planners.goals.ends import Goal, read_start
from planners.programs.choosing.backtracking import chosen_parts, has_choice, searched
from planners.programs.choosing.items import Layout
from planners.programs.choosing.search import Search
from planners.programs.moving.scheduling import Scheduling, adds_moving
from planners.programs.options import check_names, read_options
from planners.programs.stages import staged
from planners.programs.starts import begun
from planners.programs.step import END_MARK, Here, Part, Step, plan_steps
from planners.programs.steps.any_order import AnyOrder
from planners.programs.steps.dwell import timed_within
from planners.programs.steps.mistakes import check_transits
from planners.programs.steps.move import Move
from planners.search.rrt_connect import on_trial
from planners.smoothing.corner_blending import Leg, blended
from planners.timing.durations import lasting_in_all
from robots.arguments import explains_arguments
from robots.errors import unknown
from robots.geometry.pose import Pose
from robots.model.configuration import Configuration
from robots.model.robot import joint_space_of
from robots.trajectory.editing import reaching, turned_to, with_marks
from robots.trajectory.proof import proof_in_brief
from robots.trajectory.trajectory import Trajectory, joined_on_time
from robots.values import Frozen, assign, snapshot

# The number of whatever brings the arm to rest, or out of a touch, before the first step.
_BEFORE_THE_STEPS = -1


@dataclass(frozen=True)
class PlannedStep:
    """A step, the seconds at which it begins and ends, and the space in which it begins."""

    step: Step
    start_time: float
    end_time: float
    space: Space

    @property
    def name(self) -> str | None:
        return self.step.name


class PlannedSteps(Sequence[PlannedStep]):
    """By number, from 0, or by name."""

    def __init__(self, steps: Sequence[PlannedStep]) -> None:
        self._steps, self._named = tuple(steps), {step.name: step for step in steps if step.name is not None}

    def __len__(self) -> int:
        return len(self._steps)

    @overload
    def __getitem__(self, key: int | str) -> PlannedStep: ...

    @overload
    def __getitem__(self, key: slice) -> Sequence[PlannedStep]: ...

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self._named:
            raise KeyError(unknown("step", key, self._named))
        return self._named[key] if isinstance(key, str) else self._steps[key]

    def __contains__(self, item: object) -> bool:
        return item in (self._named if isinstance(item, str) else self._steps)


class Stretch(NamedTuple):
    """Parts that are blended into one motion, which begins `start` seconds into the program."""

    start: float
    motion: Trajectory
    space: Space
    parts: Sequence[Part]


class Program(Frozen):
    """A planned job. `trajectory` is all of it as one proven motion, with a mark at the end of each named step.

    `steps`, by number or by name, gives each step's `start_time`, `end_time` and the `space` in which it begins.
    `space` is the space afterwards, and `order` the numbers of the steps as they are done.

    Examples:
        >>> program = planners.plan_program(space, start, [planners.Move(goal, name="out"), planners.Wait(1), start])
        >>> program.steps[1].start_time == program.steps["out"].end_time
        True
    """

    trajectory: Trajectory
    steps: PlannedSteps
    space: Space
    order: tuple[int, ...]
    _stretches: tuple[Stretch, ...]
    _options: dict[str, Any]
    _layouts: Sequence[Layout]

    def __init__(self) -> None:
        raise PlanningError("make a Program with planners.plan_program")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A trajectory is pickled without its stages."""
        assign(self, **state)
        assign(self, trajectory=_with_stages(self.trajectory, first_space(self), self._stretches))

    def __repr__(self) -> str:
        whole = self.trajectory
        return f"<Program: {len(self.steps)} steps, {whole.duration:.3f} s, {proof_in_brief(whole.proof)}>"


def _with_stages(whole: Trajectory, first: Space, stretches: Sequence[Stretch]) -> Trajectory:
    """The space before the first step counts too, as that step may edit the scene."""
    if all(one.space.scene is first.scene for one in stretches):
        return whole
    return staged(whole, [(0.0, first), *((one.start, one.space) for one in stretches)])


def options_of(program: Program) -> dict[str, Any]:
    """Those that `plan_program` was given, but for the planner, which may be something that cannot be pickled."""
    return dict(program._options)


def in_order(program: Program) -> list[PlannedStep]:
    return [program.steps[number] for number in program.order]


def with_inner_steps(program: Program) -> Iterator[PlannedStep]:
    """In order, with those of its `while_gripping` after each pick and place."""
    dwells = {one.parts[0].dwells_for: one for one in program._stretches}
    for planned in in_order(program):
        yield planned
        if dwell := dwells.get(planned.step.number):
            yield from (PlannedStep(*inner, dwell.space) for inner in timed_within(planned.step, dwell.start))


def first_space(program: Program) -> Space:
    return program.steps[program.order[0]].space


def written_steps(program: Program) -> list[Step]:
    """From which it can be planned again. Items of an `AnyOrder` are in one again."""
    steps, written = [one.step for one in program.steps], list[Step]()
    for items, is_any_order in program._layouts:
        lists = [steps[numbers.start : numbers.stop] for numbers in items]
        written += [AnyOrder(lists)] if is_any_order else lists[0]
    return written


def stretches_of(program: Program) -> tuple[Stretch, ...]:
    return program._stretches


@explains_arguments
def plan_program(space: Space, start: Configuration, steps: Sequence[Step | Goal | Pose], **options: Any) -> Program:
    """Plan and prove a whole job. Nothing moves; `run_program` plays the result.

    Postures, spins, whole turns and grasps are chosen for the whole job, and more `effort` searches further.

    Args:
        steps: `Move`, `Line`, `Arc`, `ToolPath`, `Wait`, `Output`, `EditScene`, `Pick`, `Place` and `AnyOrder`. A bare
            goal is a `Move`.
        **options: As for `plan`. `duration` and `timeout` are for the whole job.

    Examples:
        >>> lower = robots.Pose((0, 0, -0.1)) @ arm.fk(start)
        >>> steps = [planners.Line(lower, tool_speed=0.05), planners.Output("glue", True), planners.Wait(0.5), start]
        >>> round(planners.plan_program(space, start, steps).steps[1].start_time)
        2
    """
    check_names("plan_program", options)
    numbered, layouts = read_steps(steps)
    program = planned(space, start, numbered, options, layouts if has_choice(numbered, layouts) else ())
    done = in_order(program)
    check_transits(((one.step, one.start_time, one.end_time) for one in done), program.trajectory.segments)
    kept = {name: snapshot(value) for name, value in options.items() if name != "planner"}
    assign(program, _options=kept, _layouts=layouts)
    return program


def read_steps(written: Sequence[Step | Goal | Pose]) -> tuple[list[Step], list[Layout]]:
    """Each with its number and its label; and the blocks that they make."""
    if not isinstance(written, list | tuple) or not written:
        raise PlanningError(f"a program is a list of one or more steps, not {written!r}")
    steps, layouts, names = list[Step](), list[Layout](), set[str]()

    def add(given: Any, within: str = "") -> None:
        number = len(steps)
        try:
            step = given if isinstance(given, Step) else Move(given)
        except PlanningError as error:
            raise Step().changed(number=number, label=f"step {number}, counting from 0").blame(error) from None
        called = type(step).__name__ + ("" if step.name is None else f" {step.name!r}")
        steps.append(step := step.changed(number=number, label=f"step {number} ({called}){within}, counting from 0"))
        if step.name in names:
            raise step.blame(PlanningError("an earlier step has the same name"))
        names.update([] if step.name is None else [step.name])

    for given in written:
        if isinstance(given, AnyOrder):
            layouts.append(Layout([], True))
            for index, item in enumerate(given.items):
                layouts[-1].items.append(range(len(steps), len(steps) + len(item)))
                for step in item:
                    add(step, f" in item {index} of AnyOrder")
        else:
            first = layouts.pop().items[0].start if layouts and not layouts[-1].is_any_order else len(steps)
            add(given)
            layouts.append(Layout([range(first, len(steps))], False))
    return steps, layouts


def at_start(space: Space, start: Configuration | None, steps: Sequence[Step], keywords: dict[str, Any]) -> Here:
    """With the keywords read, and checked against each step's own."""
    if keywords.get("torque") is None and any(step.has_mass for step in steps):
        keywords = keywords | {"torque": Default.WEIGHED}
    own_space, options = read_options(space, **keywords)
    q = joint_space_of(space.robot).middle.copy() if start is None else read_start(space, start, options.recover)
    here = Here(own_space, q, options)
    for step in steps:
        with step.blamed():
            step.options_at(here)
    return here


def planned(
    space: Space,
    start: Configuration | None,
    steps: Sequence[Step],
    keywords: dict[str, Any],
    layouts: Sequence[Layout] = (),
) -> Program:
    """For steps that have their numbers. With no start, the first must be a `ToolPath` that may begin anywhere.

    With no `layouts`, each step chooses for itself.
    """
    if checked_space(space, may_move=True).scene.moving or adds_moving(steps):
        return _among_moving(space, start, steps, keywords, layouts)
    return _quickest(space, at_start(space, start, steps, keywords), steps, layouts)


def _among_moving(
    space: Space,
    start: Configuration | None,
    steps: Sequence[Step],
    keywords: dict[str, Any],
    layouts: Sequence[Layout],
) -> Program:
    def plan_still(here: Here, some: Sequence[Step]) -> tuple[list[list[Part]], Sequence[Step]]:
        if not (layouts and len(some) == len(steps)):
            parts = plan_steps(here, some)
            return list(_blending(_in_turns(_played(parts)))) if parts else [], some
        program = _quickest(here.space, here, some, layouts)
        return [list(one.parts) for one in program._stretches], [steps[number] for number in program.order]

    if dwelling := next((step for step in steps if step.while_gripping), None):
        message = "among Moving obstacles the arm cannot wait for the handlers of while_gripping; switch that in hold="
        raise dwelling.blame(PlanningError(message))
    traffic = Traffic.of(space)
    scheduling = Scheduling(steps, plan_still, any(layout.is_any_order for layout in layouts))
    parts = scheduling.parts(at_start(traffic.still, start, steps, keywords), traffic)
    return assembled(space, scheduling.steps, parts, None)


def _quickest(space: Space, here: Here, steps: Sequence[Step], layouts: Sequence[Layout]) -> Program:
    """Leaving the order open never loses to the written order, and no search refuses what plans without it."""
    if not layouts:
        return _in_one_way(space, here, steps, ())[0]
    is_open, written = any(layout.is_any_order for layout in layouts), [Layout([range(len(steps))], False)]
    plainer = written if is_open and has_choice(steps, written) else ()
    try:
        program, search = _in_one_way(space, here, steps, layouts)
    except PlanningTimeoutError:
        raise
    except PlanningError:
        with unless_refused():
            return _quickest(space, here, steps, plainer)
        raise
    if search and is_open and here.options.duration is None and search.least_as_written() < program.trajectory.duration:
        with unless_refused(), on_trial():
            return min(program, _quickest(space, here, steps, plainer), key=lambda one: one.trajectory.duration)
    return program


def _in_one_way(
    space: Space, here: Here, steps: Sequence[Step], layouts: Sequence[Layout]
) -> tuple[Program, Search | None]:
    options, is_first_known = here.options, not (layouts and layouts[0].is_any_order)
    own = replace(here, options=steps[0].options_at(here)) if is_first_known else here
    lead, first = begun(own, is_first_known and steps[0].takes_moving_start)
    options = options._replace(start_velocity=first.options.start_velocity, recover=first.options.recover)
    first = replace(first, options=options)
    if search := searched(first, steps, layouts) if layouts else None:
        with on_trial(search.is_in_doubt):
            parts, order = chosen_parts(first, search)
        steps = [steps[number] for number in order]
    else:
        parts = plan_steps(first, steps)
    parts = Step().changed(number=_BEFORE_THE_STEPS).ending(lead) + parts
    return assembled(space, steps, parts or [Part(Leg(here.standing()), here.space)], options.duration), search


def assembled(space: Space, steps: Sequence[Step], parts: Sequence[Part], duration: float | None) -> Program:
    """`steps` are as they are done."""
    names = {step.end_mark: step.name for step in steps}
    groups = list(_blending(_in_turns(_played(parts))))
    motions = [blended(group[0].space, [part.leg for part in group]) for group in groups]
    if duration is not None:
        motions = lasting_in_all(motions, [any(part.leg.is_paced for part in group) for group in groups], duration)
    whole, plain = joined_on_time(motions), {id(part.space): without_torque(part.space) for part in parts}
    starts = itertools.accumulate((motion.duration for motion in motions), initial=0.0)
    rows = zip(starts, motions, groups, strict=False)
    stretches = [
        Stretch(start, _named(motion, names), plain[id(group[0].space)], group) for start, motion, group in rows
    ]
    ends = dict(whole.marks)
    # A step ends in the space of its own part, though that is not played if a later one supersedes it.
    starts_of = {name: one.start for one in stretches[::-1] for part in one.parts for name, _ in part.marks}
    spaces = {name: plain[id(part.space)] for part in parts[::-1] for name, _ in part.marks}
    ends[steps[-1].end_mark] = whole.duration
    done, t = [], ends.get(f"{END_MARK}{_BEFORE_THE_STEPS}", 0.0)
    for step in steps:
        done.append(PlannedStep(step, t, t := min(ends.get(step.end_mark, t), whole.duration), space))
        space, time_zero = spaces.get(step.end_mark, space), starts_of.get(step.end_mark, done[-1].start_time)
        if space.scene.moving and t > time_zero:
            space = space.after(t - time_zero)
    marks = [(name, t) for name, t in whole.marks if not name.startswith(END_MARK)]
    marks += [(one.name, one.end_time) for one in done if one.name is not None]
    whole = reaching(with_marks(whole, tuple(sorted(marks, key=lambda mark: mark[1]))), None)
    whole = _with_stages(whole, done[0].space, stretches)
    program = object.__new__(Program)
    assign(program, trajectory=whole, space=space, order=tuple(step.number for step in steps))
    assign(program, steps=PlannedSteps(sorted(done, key=lambda one: one.step.number)))
    assign(program, _stretches=tuple(stretches))
    return program


def as_program(space: Space, motion: Trajectory) -> Program:
    """A motion that is proven in the space, as a program of one step."""
    step = Step().changed(number=0, label="its motion")
    return assembled(space, [step], [Part(Leg(motion), space)], None)


def _named(motion: Trajectory, names: dict[str, str | None]) -> Trajectory:
    """With the steps' own names for their marks."""
    marks = []
    for name, t in motion.marks:
        if not name.startswith(END_MARK):
            marks.append((name, t))
        elif (own := names.get(name)) is not None:
            marks.append((own, t))
    return with_marks(motion, tuple(marks))


def _played(parts: Sequence[Part]) -> list[Part]:
    """Without those that another supersedes, and without what only planning needed."""
    kept = list[Part]()
    for part in parts:
        del kept[len(kept) - part.supersedes :]
        kept.append(replace(part, straight=None, since=()) if part.straight else part)
    return kept


def _in_turns(parts: Sequence[Part]) -> Iterator[Part]:
    """A part may have been planned whole turns of a continuous joint away from where the one before it ends."""
    end = parts[0].leg.motion.start
    for part in parts:
        if part.space.robot.wraps.any():
            part = replace(part, leg=replace(part.leg, motion=turned_to(part.leg.motion, end)))
        end = part.leg.motion.end
        yield part


def _blending(parts: Iterator[Part]) -> Iterator[list[Part]]:
    group = [next(parts)]
    for part in parts:
        if not (group[-1].leg.radius and part.blends_in and part.space is group[-1].space):
            yield group
            group = []
        group.append(part)
    yield group
