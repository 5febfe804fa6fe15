"""What one arm must have done before another goes on, wherever they are."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cspace.space import validator_of
from planners.coordination.jobs import Job
from planners.coordination.objects import Change, Objects
from planners.errors import PlanningError
from planners.programs.program import PlannedStep
from robots.errors import unknown
from robots.values import FloatArray

# An arm's name, and the name or the number of a step of its program.
StepOf = tuple[str, str | int]
# For each of some steps, the one that it comes after, or a list of those.
After = Mapping[StepOf, StepOf | list[StepOf]]

# An arm that comes within so many metres of an object may be working on it. That is looked for every so many seconds.
_NEAR, _STEP = 0.1, 0.02


class Precedence(NamedTuple):
    """`second` may not get to `at` seconds of its job until `first` is past `until` of its own."""

    first: Job
    until: float
    second: Job
    at: float
    why: str


def precedences(jobs: Sequence[Job], objects: Objects, after: After) -> list[Precedence]:
    """Those that were asked for, and those that put each object where a job was planned with it."""
    if not isinstance(after, Mapping):
        raise PlanningError(f'after must be like {{("right", "glue"): ("left", "place")}}, not {after!r}')
    found = []
    for later, earlier in _pairs(after):
        (second, step), (first, awaited) = _step(jobs, later), _step(jobs, earlier)
        if first is second:
            raise PlanningError(f"after is for steps of two arms, but {later!r} and {earlier!r} are of one")
        found.append(Precedence(first, awaited.end_time, second, step.start_time, f"{later!r} is after {earlier!r}"))
    for name, changes in objects.changes.items():
        for given, taken in itertools.combinations(changes, 2):
            if given.job is not taken.job:
                found.append(_needing(name, given, taken.job, taken.time))
        for job in jobs:
            found += _as_planned(job, name, *objects.changes_around(job, name))
    return found


def ends_awaited(job: Job, after: After) -> list[float]:
    """When each of its steps ends that another job's comes after."""
    return [_step([job], earlier)[1].end_time for _, earlier in _pairs(after) if earlier[0] == job.name]


def _pairs(after: After) -> list[tuple[StepOf, StepOf]]:
    return [(later, one) for later, own in after.items() for one in (own if isinstance(own, list) else [own])]


def _step(jobs: Sequence[Job], given: object) -> tuple[Job, PlannedStep]:
    named = {job.name: job for job in jobs}
    match given:
        case (str(arm), str() | int() as step):
            if arm not in named:
                raise PlanningError(f"after names an {unknown('arm', arm, named)}")
            if (program := named[arm].program) is None:
                raise PlanningError(f"after needs steps, but the job of {arm!r} is not a program")
            try:
                return named[arm], program.steps[step]
            except LookupError as error:
                raise PlanningError(f"after names {given!r}, which that job lacks: {error.args[0]}") from None
    raise PlanningError(f"after takes pairs of an arm and a step's name or number, not {given!r}")


def _needing(name: str, change: Change, job: Job, at: float) -> Precedence:
    return Precedence(change.job, change.time, job, at, f"{job.name!r} needs {name!r} from {change.job.name!r}")


def _as_planned(job: Job, name: str, before: Change | None, after: Change | None) -> Iterator[Precedence]:
    """The job was planned with the object as it is between two changes, and so must work on it between them."""
    if after is not None and after.job is job:
        after = None
    if before is None and after is None:
        return
    near = _times_near(job, name)
    if before is not None and len(near):
        yield _needing(name, before, job, max(float(near[0]) - _STEP, 0.0))
    # A job that only passes by, as to the next part in a tray, has no need of it.
    touches = job.motion.proof.exemptions if job.motion.proof else ()
    spans = [(one.start - _STEP, one.end + _STEP) for one in touches if any(name in pair for pair in one.pairs)]
    spans += [(one.start, one.end) for one in job.motion.segments if one.tool_speed]
    at_work = [time for start, end in spans for time in near[(start <= near) & (near <= end)][-1:].tolist()]
    if after is not None and at_work:
        why = f"{job.name!r} works on {name!r} before {after.job.name!r} moves it"
        yield Precedence(job, max(at_work) + _STEP, after.job, after.time, why)


def _times_near(job: Job, name: str) -> FloatArray:
    """Those at which any part of the arm is near an obstacle, until the job itself moves that."""
    found, shape = [np.empty(0)], job.stages[0].space.scene.get(name)
    ends = [*(stage.start for stage in job.stages[1:]), job.motion.duration]
    for (start, space), end in zip(job.stages, ends, strict=True):
        if shape is None or space.scene.get(name) != shape:
            break
        times, pairs = np.append(np.arange(start, end, _STEP), end), [(part, name) for part in job.parts_in(space)]
        found.append(times[validator_of(space).are_within(job.motion.at(times), pairs, _NEAR)])
    return np.concatenate(found)
