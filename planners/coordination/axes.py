"""An arm's progress as an axis of a map."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np

from cspace.maps.passing import Course
from cspace.space import validator_of
from planners.coordination.jobs import Job, spans_on
from planners.coordination.objects import Objects
from robots.geometry.bounds import bounds_of
from robots.values import BoolArray, IntArray, cached_property

# An instant is this many seconds wide, where an arm must not wait at it.
_INSTANT = 1e-5
# About how many metres the joints take an arm in one cell, and the least and most seconds in one.
_TRAVEL_IN_A_CELL, _STEPS = 0.05, (0.04, 0.5)


class Axis:
    """Cell k is the job from `edges[k]` to `edges[k + 1]` seconds. The first and the last take no time.

    No cell spans two stages. Each stage has a `Course`, whose first cell is in `firsts`.
    """

    def __init__(self, job: Job, objects: Objects, step: float) -> None:
        self.job, duration = job, job.motion.duration
        times = [*(min(stage.start, duration) for stage in job.stages), duration]
        edges = [np.linspace(a, b, max(math.ceil((b - a) / step), 1) + 1) for a, b in itertools.pairwise(times)]
        edges[0] = np.append(0.0, edges[0])
        edges[-1] = np.append(edges[-1], duration)
        self.courses = [
            Course(validator_of(space), job.parts_in(space), job.motion, job.columns, own)
            for (_, space), own in zip(job.stages, edges, strict=True)
        ]
        self.edges = np.concatenate([[0.0], *(own[1:] for own in edges)])
        self.firsts = np.cumsum([0, *(len(own) - 1 for own in edges)])
        # For each cell, the corners of a box round all that is the job's.
        self.boxes = np.concatenate([course.boxes for course in self.courses], axis=1)
        for stage, (first, last) in enumerate(itertools.pairwise(self.firsts)):
            if shapes := objects.left_by(job, stage):
                low, high = bounds_of(shapes.values())
                np.minimum(self.boxes[0, first:last], low, out=self.boxes[0, first:last])
                np.maximum(self.boxes[1, first:last], high, out=self.boxes[1, first:last])
        self._may_wait: BoolArray = np.ones(len(self.edges), np.bool_)
        for begin, end in _unbroken(job):
            self.forbid_waiting(begin, end)

    def __len__(self) -> int:
        return len(self.edges) - 1

    def first_cell_at(self, time: float) -> int:
        """Of those that have this instant in them, but never the one before the job has begun."""
        return max(int(self.edges.searchsorted(time - _INSTANT)) - 1, 1)

    def last_cell_at(self, time: float) -> int:
        """Nor the one after it has ended."""
        return min(int(self.edges.searchsorted(time + _INSTANT, side="right")) - 1, len(self) - 2)

    def forbid_waiting(self, begin: float, end: float) -> None:
        """Between two times. An arm can always wait before it has begun."""
        self._may_wait[max(self.edges.searchsorted(begin, side="right"), 2) : self.edges.searchsorted(end)] = False
        self._may_wait[-1] = True
        vars(self).pop("waits", None)

    @cached_property
    def waits(self) -> IntArray:
        """For each cell, the last edge before it at which the arm may wait."""
        return np.maximum.accumulate(np.where(self._may_wait, np.arange(len(self.edges)), 0))[:-1]

    def next_waits(self, cells: IntArray) -> IntArray:
        return self.waits.searchsorted(cells, side="right")

    def stages(self, first: int, last: int) -> Iterator[tuple[int, int, int]]:
        """Each stage that has cells in a range, and the range of those."""
        for stage in range(int(self.firsts.searchsorted(first, side="right")) - 1, int(self.firsts.searchsorted(last))):
            yield stage, max(first, int(self.firsts[stage])), min(last, int(self.firsts[stage + 1]))


def _unbroken(job: Job) -> Iterator[tuple[float, float]]:
    """A wait must not spoil what was asked: a tool's speed, or how long a signal is on.

    Nor is there one just where the scene changes or an output fires, as the arm would have done that already.
    """
    for segment in job.motion.segments:
        if segment.tool_speed:
            yield segment.start, segment.end
    for stage in job.stages[1:]:
        yield stage.start - _INSTANT, stage.start + _INSTANT
    for outputs in job.signals.values():
        yield from ((time - _INSTANT, time + _INSTANT) for time, _ in outputs)
        yield from spans_on(outputs)


def step_for(jobs: list[Job]) -> float:
    """The seconds in a cell: slower jobs get longer ones."""
    speeds = [
        float((np.abs(np.diff([*job.motion.coefficients[:, 0], job.motion.end], axis=0)) @ levers).sum())
        / max(job.motion.duration, _INSTANT)
        for job in jobs
        for levers in [validator_of(job.stages[0].space).levers]
    ]
    return float(np.clip(_TRAVEL_IN_A_CELL / max(*speeds, _INSTANT), *_STEPS))
