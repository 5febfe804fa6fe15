"""A program among moving obstacles.

Steps are planned among what stands still, as any program's are. The arm may then wait or go round only on a free move,
so each is searched for with all that follows it until the next. A step that meets an obstacle chooses its own time.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, cast

import numpy as np

from cspace.moving.traffic import Traffic
from cspace.space import changed
from cspace.validation.verification import certify_again
from planners.errors import PlanningError, PlanningTimeoutError
from planners.goals.all_of import AllOf
from planners.goals.ends import each_goal
from planners.goals.pose_goal import PoseGoal
from planners.programs.moving.chasing import Picking, at_goal
from planners.programs.moving.handled import require_no_carrier, require_undisturbed
from planners.programs.moving.moment import DWELL, Moment
from planners.programs.moving.transit import TRIES, Ahead, Transit, first_start
from planners.programs.starts import begun
from planners.programs.step import END_MARK, Here, Part, Step
from planners.programs.steps.edit_scene import EditScene
from planners.programs.steps.line import Line
from planners.programs.steps.move import Move
from planners.programs.steps.pick import Pick
from planners.programs.steps.place import Place
from planners.programs.steps.tool_step import ToolStep
from planners.smoothing.corner_blending import Leg, blended
from planners.timing.durations import lasting_in_all
from planners.timing.pace import Pace
from robots.errors import Cause
from robots.geometry.moving import Moving
from robots.trajectory.editing import at_rest, reaching, with_marks

# Plans some steps among what stands still: their parts, in groups that blend, and the steps as they are done.
StillPlanner: TypeAlias = Callable[[Here, Sequence[Step]], tuple[list[list[Part]], Sequence[Step]]]
# Gives the ways in which a program can go on from a moment, each with the stages that it adds.
_Stage: TypeAlias = Callable[[Moment], Iterator[tuple[Moment, list[Any]]]]

# If it can, a program ends so that the arm may stand for so many seconds.
REST = 1.0
# When the arm is stuck, it goes back and asks for this much time to stand after an earlier stretch.
_RESTS_TO_GO_ON = 0.0, 0.5, 2.0
# After a meeting it is to have at least this long.
_REST_TO_TURN = 0.4
# At an effort of 1, it goes back so many times in all.
_RETURNS = 8


def adds_moving(steps: Sequence[Step]) -> bool:
    return any(type(step) is EditScene and Moving in map(type, step.shapes.values()) for step in steps)


class Scheduling:
    """Unless `is_order_open`, the steps may be planned a few at a time."""

    def __init__(self, steps: Sequence[Step], plan_still: StillPlanner, is_order_open: bool) -> None:
        self._written, self._plan_still, self._is_order_open = steps, plan_still, is_order_open
        self.steps = steps

    def parts(self, here: Here, traffic: Traffic) -> Sequence[Part]:
        """Each is proven for its own time, in the space of its start."""
        duration, options = here.options.duration, here.options._replace(duration=None)
        self._duration, steps = duration, self._written
        lead, _ = begun(replace(here, options=steps[0].options_at(here)._replace(duration=None)), False)
        moment = Moment(replace(here, options=options), 0.0, traffic.beside(here.space))
        # From a moving start the arm only brakes, unless its first step must begin where it is.
        for part in lead[: 1 if steps[0].takes_moving_start else None] if options.start_velocity is not None else lead:
            moment = moment.then(part)
        moment = moment._replace(
            here=replace(moment.here, options=options._replace(start_velocity=None, recover=False))
        )
        stages = self._stages(dict(traffic.moving)) + ([self._until_the_end] if duration is not None else [])
        moment = _first_way_through(moment, [*stages, self._undisturbed], round(_RETURNS * options.effort))
        return moment.parts or moment.then(Part(Leg(moment.here.standing()), moment.here.space)).parts

    def _stages(self, moving: dict[str, Any]) -> list[_Stage]:
        """Runs of steps that the obstacles' courses play no part in, and the others one by one."""
        steps, stages, run, index = self._written, list[Callable[..., Any]](), list[Step](), 0
        while index < len(steps):
            step, index = steps[index], index + 1
            if isinstance(step, Pick) and moving.pop(step.obstacle, None):
                stage: Callable[..., Any] = functools.partial(_pick, step)
            elif isinstance(step, EditScene) and (adds_moving([step]) or moving.keys() & step.shapes):
                kept = {name: one for name, one in moving.items() if name not in step.shapes}
                moving = kept | {name: one for name, one in step.shapes.items() if isinstance(one, Moving)}
                stage = functools.partial(_edit, step)
            elif named := [name for name in frames_of(step) if name in moving]:
                goal, *more = each_goal(step.goal) if isinstance(step, Move) else [None]
                if more or not (isinstance(goal, PoseGoal) and goal.frame in moving and len(named) == 1):
                    message = (
                        f"{named[0]!r} moves, so it must first be met by a Move to one PoseGoal with that as its "
                        "frame=; only Lines in the same frame can go on from there"
                    )
                    raise step.blame(PlanningError(message, cause=Cause("input", obstacle=named[0])))
                others = list(itertools.takewhile(functools.partial(_stays_on, named[0]), steps[index:]))
                stage, index = (
                    functools.partial(_meet, cast(Move, step.changed(goal=goal)), others),
                    index + len(others),
                )
            else:
                # A way in or out that grows into a free move would leave the arm nowhere to wait.
                run.append(step.changed(way=step.way._replace(blend=0.0)) if isinstance(step, Pick | Place) else step)
                continue
            if self._is_order_open:
                message = (
                    "it depends on a moving obstacle's course, so the program can have no AnyOrder; write the order"
                )
                raise step.blame(PlanningError(message))
            stages, run = [*stages, *([functools.partial(self._run, run)] if run else []), stage], []
        stages += [functools.partial(self._run, run)] if run else []
        return [functools.partial(stage, is_last=stage is stages[-1]) for stage in stages]

    def _run(self, steps: Sequence[Step], moment: Moment, is_last: bool) -> Iterator[tuple[Moment, list[_Stage]]]:
        groups, done = self._plan_still(moment.here, steps)
        self.steps = done if self._is_order_open else self.steps
        places = {step.end_mark: step for step in done if isinstance(step, Place)}
        for part in itertools.chain.from_iterable(groups):
            for place in (places[name] for name, _ in part.marks if name in places):
                require_no_carrier(place, moment.traffic.beside(part.space))
        is_whole = len(steps) == len(self._written)
        duration = self._duration if is_whole else None
        if (groups and duration is not None) or any(len(group) > 1 for group in groups):
            parts = _with_dwells(_slowed([_as_one(group) for group in groups], groups, duration))
            ahead = _ahead(moment.traffic, parts)
            ahead += [Ahead(ahead[-1].traffic, ahead[-1].traffic.standing(parts[-1].leg.motion.end, REST * is_last))]
            if first_start(ahead, np.array([moment.t])) is not None:
                yield functools.reduce(Moment.then, parts, moment), []
        yield moment, self._blocks(groups, done, is_last)
        if len(steps) == 1 and isinstance(steps[0], Move) and (parked := _parked(moment.traffic)):
            yield moment, self._blocks(self._round_parked(moment.here, steps, parked), done, is_last)

    def _round_parked(self, here: Here, steps: Sequence[Step], parked: dict[str, Any]) -> list[list[Part]]:
        """Another goal, posture or route: one that is free once the obstacles have come to rest."""
        crowded = changed(here.space, scene=here.space.scene | parked)
        groups, _ = self._plan_still(replace(here, space=crowded, before=None), steps)
        return [
            [
                replace(
                    part, leg=replace(part.leg, motion=certify_again(here.space, part.leg.motion)), space=here.space
                )
                for part in group
            ]
            for group in groups
        ]

    def _blocks(self, groups: Sequence[Sequence[Part]], steps: Sequence[Step], is_last: bool) -> list[_Stage]:
        """A stage for each free move, with all that follows it until the next."""
        kinds = (itertools.groupby(group, _is_free_move) for group in groups)
        runs = ((is_free, list(parts)) for group in kinds for is_free, parts in group)
        parts = _with_dwells([one for is_free, parts in runs for one in (parts if is_free else [_as_one(parts)])])
        firsts = [index for index, part in enumerate(parts) if not index or _is_free_move(part)]
        blocks, numbered = [], {step.end_mark: step for step in steps}
        for first, end in itertools.pairwise([*firsts, len(parts)]):
            marks = (name for part in itertools.islice(parts, first, None) for name, _ in part.marks)
            step = numbered.get(next((name for name in marks if name.startswith(END_MARK)), ""), steps[0])
            rests = (REST,) if is_last and end == len(parts) else _RESTS_TO_GO_ON
            blocks.append(functools.partial(_block, step, parts[first:end], rests))
        return list(blocks)

    def _undisturbed(self, moment: Moment) -> Iterator[tuple[Moment, list[_Stage]]]:
        require_undisturbed(self._written, moment.history, moment.t)
        yield moment, []

    def _until_the_end(self, moment: Moment) -> Iterator[tuple[Moment, list[_Stage]]]:
        """With time to spare, the arm waits at its end, or out of the way."""
        duration, here = self._duration or 0.0, moment.here
        if moment.t > duration * (1 + 1e-12):
            message = (
                f"among the moving obstacles the motion needs {moment.t:.3f} s, more than the {duration:g} s asked for"
            )
            raise PlanningError(f"{message}; allow longer", cause=Cause("duration", value=moment.t, limit=duration))
        if duration - moment.t > 1e-9:
            stay = Transit(moment.traffic, moment.t, here.standing(), here.options, arrival=duration).planned()
            moment = moment.then(Part(Leg(stay), here.space))
        yield moment, []


def _first_way_through(moment: Moment, stages: list[_Stage], returns: int) -> Moment:
    """Depth first. If there is none, the error is the first that was met."""
    trail, errors = list[tuple[Iterator[tuple[Moment, list[_Stage]]], list[_Stage]]](), list[PlanningError]()
    while stages:
        trail.append((stages[0](moment), stages[1:]))
        while True:
            try:
                moment, added = next(trail[-1][0])
                stages = added + trail[-1][1]
                break
            except PlanningTimeoutError:
                if not errors:
                    raise
                trail.clear()
            except PlanningError as error:
                errors.append(error)
            except StopIteration:
                pass
            del trail[-1:]
            if not trail or len(errors) > returns:
                raise errors[0]
    return moment


def _block(
    step: Step, parts: Sequence[Part], rests: Sequence[float], moment: Moment
) -> Iterator[tuple[Moment, list[_Stage]]]:
    first, options, arrivals = parts[0], moment.here.options, set[float]()
    if _is_free_move(first):
        segment, direct, rest_of_it = first.leg.motion.segments[0], first.leg.motion, parts[1:]
        options, tries = options._replace(pace=Pace.of(segment), joints=segment.joints), TRIES
    else:
        direct, rest_of_it, tries = at_rest(first.leg.motion, 0.0), parts, 0
    traffic = moment.traffic.beside(first.space)
    ahead = _ahead(traffic, rest_of_it)
    for rest in rests:
        with step.blamed():
            way = Transit(traffic, moment.t, with_marks(direct, ()), options, ahead, rest, tries=tries).planned()
            if way.duration in arrivals:
                continue
            arrivals.add(way.duration)
            way = reaching(with_marks(way, tuple((name, way.duration) for name, _ in direct.marks)), direct.goal_index)
            lead = [replace(first, leg=Leg(way))] if tries else [Part(Leg(way), first.space)] * (way.duration > 0)
            done = functools.reduce(Moment.then, [*lead, *rest_of_it], moment._replace(traffic=traffic))
        yield done, []


def _pick(step: Pick, moment: Moment, is_last: bool) -> Iterator[tuple[Moment, list[_Stage]]]:
    with step.blamed():
        yield from ((done, []) for done in Picking(moment, step).outcomes(REST if is_last else _REST_TO_TURN))


def _meet(step: Move, others: Sequence[Step], moment: Moment, is_last: bool) -> Iterator[tuple[Moment, list[_Stage]]]:
    with step.blamed():
        yield from ((done, []) for done in at_goal(moment, step, others, REST if is_last else _REST_TO_TURN))


def _edit(step: EditScene, moment: Moment, is_last: bool) -> Iterator[tuple[Moment, list[_Stage]]]:
    """A course that it brings counts from the program's start, as the others do."""
    here, before = moment.here, moment.traffic.moving
    moving = {name: one for name, one in before.items() if name not in step.shapes}
    moving |= {name: one for name, one in step.shapes.items() if isinstance(one, Moving)}
    # What was still and now moves leaves the still scene.
    shapes = {name: None if name in moving else one for name, one in step.shapes.items()}
    gone = [name for name, one in shapes.items() if one is None and name not in (*here.space.scene, *here.space.held)]
    shapes = {name: one for name, one in shapes.items() if name not in gone or name not in {*before, *moving}}
    (part,), _ = step.changed(shapes=shapes).planned(here, ())
    with step.blamed():
        done = moment.then(part, moment.traffic.beside(part.space, moving))
    yield done, []


def frames_of(step: Step) -> list[str]:
    """The names that its goals give as a frame or a link."""

    def names(given: object) -> list[str]:
        if isinstance(given, PoseGoal):
            return [name for name in (given.frame, given.link) if isinstance(name, str)]
        goals = given.goals if isinstance(given, AllOf) else given if isinstance(given, list | tuple) else ()
        return [name for goal in goals for name in names(goal)]

    return names(list(vars(step).values())) if isinstance(step, Move | ToolStep) else []


def _stays_on(obstacle: str, step: Step) -> bool:
    return step.is_passive or (isinstance(step, Line) and getattr(step.goal, "frame", None) == obstacle)


def _is_free_move(part: Part) -> bool:
    segments = part.leg.motion.segments
    return bool(segments) and not part.grip and all(segment.kind == "move" for segment in segments)


def _as_one(group: Sequence[Part]) -> Part:
    return replace(group[0], leg=Leg(blended(group[0].space, [part.leg for part in group])))


def _slowed(parts: list[Part], groups: Sequence[Sequence[Part]], duration: float | None) -> list[Part]:
    """So that it takes the `duration`, with its dwells."""
    left = duration and duration - DWELL * sum(part.grip is not None for part in parts)
    are_paced = [any(part.leg.is_paced for part in group) for group in groups]
    motions = lasting_in_all([part.leg.motion for part in parts], are_paced, left)
    return [replace(part, leg=Leg(motion)) for part, motion in zip(parts, motions, strict=True)]


def _with_dwells(parts: Sequence[Part]) -> list[Part]:
    """The clock runs on while a tool takes hold or lets go, so the arm stands for that before each grip."""
    kept = list(parts)
    for index, (before, part) in enumerate(itertools.pairwise(parts)):
        if part.grip:
            motion = before.leg.motion
            kept[index] = replace(before, leg=Leg(motion.then(at_rest(motion, motion.duration), pause=DWELL)))
    return kept


def _ahead(traffic: Traffic, parts: Sequence[Part]) -> list[Ahead]:
    return [Ahead(traffic := traffic.beside(part.space), part.leg.motion) for part in parts]


def _parked(traffic: Traffic) -> dict[str, Any]:
    """Those whose courses end, where they do."""
    ending = {
        name: one for name, one in traffic.moving.items() if isinstance(one.motion, tuple) or not one.motion.any()
    }
    return {name: one.after(traffic.horizon).shape for name, one in ending.items()}
