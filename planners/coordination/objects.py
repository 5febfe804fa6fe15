"""Where the objects are that jobs move, whatever the arms' progress.

An object that stands somewhere counts as the arm's that put it there, or is the first to take it. So where it is
depends on one arm's progress only, and it has a shadow on that arm's maps, as a link does.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from cspace.held import Held
from cspace.space import Space, validator_of
from planners.coordination.jobs import Job
from planners.errors import PlanningError
from planners.programs.stage_spaces import edited
from robots.errors import Cause
from robots.geometry.shapes import Shape


class Change(NamedTuple):
    """As a job's `stage` begins, an object is picked up, put down, added or removed."""

    job: Job
    stage: int

    @property
    def time(self) -> float:
        return self.job.stages[self.stage].start


class Objects:
    def __init__(self, space: Space, jobs: Sequence[Job]) -> None:
        self._space = space
        pending: dict[str, dict[Job, list[int]]] = {}
        for job in jobs:
            for stage, (before, after) in enumerate(itertools.pairwise(job.stages), 1):
                for name in sorted(edited(before.space, after.space)):
                    pending.setdefault(name, {}).setdefault(job, []).append(stage)
        # For each object, its changes in the only order in which they can follow one another.
        self.changes = {name: _in_order(space, name, stages) for name, stages in pending.items()}

    def left_by(self, job: Job, stage: int) -> dict[str, Shape]:
        """The obstacles that are the job's during a stage. Another may take one over."""
        scene = job.stages[stage].space.scene
        return {
            name: scene[name]
            for name, changes in self.changes.items()
            if name in scene and (changes[0].job is job or _has_changed(changes, job, stage))
        }

    def in_the_way(self, job: Job, stage: int, other: Job, other_stage: int) -> dict[str, Shape]:
        """Those of them that the other job's own proof says nothing of, and that it has not taken over."""
        known, found = other.stages[other_stage].space.scene, {}
        for name, shape in self.left_by(job, stage).items():
            done = [c.job for c in self.changes[name] if c.stage <= {job: stage, other: other_stage}.get(c.job, -1)]
            if known.get(name) != shape and done[-1:] != [other]:
                found[name] = shape
        return found

    def changes_around(self, job: Job, name: str) -> tuple[Change | None, Change | None]:
        """The change that leaves an object as the job first has it, and the next."""
        changes = self.changes[name]
        states = [_state(space, name) for space in (self._space, *(c.job.stages[c.stage].space for c in changes))]
        own = next((index for index, change in enumerate(changes) if change.job is job), None)
        if own is None and (known := _state(job.stages[0].space, name)) in states:
            own = states.index(known)
        return (None, None) if own is None else (changes[own - 1] if own else None, [*changes, None][own])


def _has_changed(changes: Sequence[Change], job: Job, stage: int) -> bool:
    return any(change.job is job and change.stage <= stage for change in changes)


def _state(space: Space, name: str) -> tuple[Shape | None, Held | None]:
    return space.scene.get(name), validator_of(space).held.get(name)


def _in_order(space: Space, name: str, stages: dict[Job, list[int]]) -> list[Change]:
    """A job does all that it does to an object, and then another may go on from where that has left it."""
    changes: list[Change] = []
    while stages:
        ready = [job for job in stages if _state(job.stages[0].space, name) == _state(space, name)]
        if len(ready) != 1:
            job, *others = ready or stages
            other = others[0] if ready else changes[-1].job if changes else None
            raise PlanningError(
                f"the jobs of {job.name!r} and {other.name!r} both move {name!r}, and neither begins with it where the "
                "other leaves it; to pass it on, plan the second in the first one's program.space, and to pass "
                "it back, make another schedule"
                if other
                else f"the job of {job.name!r} was planned with {name!r} elsewhere than this space has it",
                cause=Cause("input", obstacle=name),
            )
        (job,) = ready
        for stage in stages.pop(job):
            for own in job.stages[stage - 1 : stage + 1]:
                if (load := _state(own.space, name)[1]) and not job.moves(load.link):
                    raise PlanningError(
                        f"the job of {job.name!r} takes {name!r} from another arm's hand; "
                        "plan a hand-over as one program",
                        cause=Cause("input", obstacle=name),
                    )
            changes.append(Change(job, stage))
        space = job.stages[-1].space
    return changes
