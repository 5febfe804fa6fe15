"""The result of coordinating."""

from __future__ import annotations

import collections
import copy
import csv
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cspace.space import Space
from planners.coordination.axes import Axis, step_for
from planners.coordination.interlocks import Interlock, Timing
from planners.coordination.jobs import Job
from planners.coordination.legs import Legs
from planners.coordination.objects import Objects
from planners.coordination.pair_map import PairMap
from planners.coordination.precedence import After, precedences
from planners.coordination.whole_motion import whole_motion
from planners.errors import PlanningError
from planners.programs.stages import INSTANT
from robots.arguments import explains_arguments
from robots.errors import unknown
from robots.formats.files import replacing
from robots.formats.trajectory_csv import as_text
from robots.trajectory.editing import at_rest
from robots.trajectory.time_map import TimeMap
from robots.trajectory.trajectory import Trajectory, joined
from robots.values import FloatArray, Frozen, assign, cached_property, numbers

if TYPE_CHECKING:
    from cspace.maps.map import Map

# A map for the eye has at most about this many cells along each axis.
_MAX_CELLS = 500


@explains_arguments
class Schedule(Frozen):
    """Several arms' jobs, and the `interlocks` that keep them apart under any delay. `run_program` runs it.

    `duration`, `trajectory` and `progress` tell how it goes if no arm is late.

    Examples:
        >>> facing = robots.load("panda", base=robots.Pose((0.7, 0, 0), rpy=(0, 0, np.pi)))
        >>> cell, aside = cspace.Space(robots.combine({"a": arm, "b": facing})), [1.5, *start[1:]]
        >>> jobs = {name: planners.plan(cell, aside * 2, [-1.5, *start[1:]], joints=name) for name in "ab"}
        >>> schedule = planners.coordinate(cell, jobs)
        >>> len(schedule.interlocks), schedule.map.joints
        (1, ('a', 'b'))
    """

    duration: float
    interlocks: tuple[Interlock, ...]
    _space: Space
    _jobs: tuple[Job, ...]
    _after: After
    _legs: Mapping[str, Legs]
    _timing: Timing
    _clocks: Mapping[str, TimeMap]

    def __init__(self) -> None:
        raise PlanningError("make a Schedule with planners.coordinate")

    def progress(self, t: ArrayLike) -> dict[str, FloatArray]:
        """At one time or at many, how many seconds into its own job each arm is."""
        times = numbers(t, "t", PlanningError)
        return {name: np.interp(times, *clock) for name, clock in self._clocks.items()}

    @cached_property
    def trajectory(self) -> Trajectory:
        """All the arms as one motion. It is safe only on one clock, as `execute` plays it."""
        motions = {}
        for name, legs in self._legs.items():
            starts, own = zip(*self._timing.legs[name], strict=True)
            pieces = [at_rest(legs.motion, 0.0), *map(legs.played, own)]
            ends = [0.0, *(start + piece.duration for start, piece in zip(starts, pieces[1:], strict=True))]
            pauses = np.subtract(starts, ends[:-1])
            motions[name] = joined(pieces, np.where(pauses > INSTANT, pauses, 0.0).tolist())
        return whole_motion(self._space, self._jobs, motions, self._clocks)

    @property
    def map(self) -> Map:
        """That of the two arms with the most interlocks between them. It is drawn when it is first asked for."""
        counts = collections.Counter(frozenset((one.arm, one.other)) for one in self.interlocks)
        pair = counts.most_common(1)[0][0] if counts else list(self._legs)[:2]
        return self.map_of(*(name for name in self._legs if name in pair))

    def map_of(self, arm: str, other: str) -> Map:
        """The map with two arms' progress as its axes. Its `plot` adds their route and their interlocks."""
        from planners.coordination.plots import ProgressMap

        jobs = {job.name: job for job in self._jobs}
        for name in (arm, other):
            if not isinstance(name, str) or name not in jobs:
                raise PlanningError(unknown("arm", name, jobs))
        if arm == other:
            raise PlanningError("a map needs two arms")
        if (arm, other) not in self._maps:
            own, objects = [jobs[arm], jobs[other]], Objects(self._space, self._jobs)
            step = max(step_for(own), *(job.motion.duration / _MAX_CELLS for job in own))
            places = self.progress(np.union1d(self._clocks[arm].times, self._clocks[other].times))
            order = precedences(self._jobs, objects, self._after)
            pair = PairMap(self._space, objects, [Axis(job, objects, step) for job in own], order)
            route = np.column_stack([places[arm], places[other]])
            self._maps[arm, other] = ProgressMap.of(pair, step, route, self.interlocks)
        return self._maps[arm, other]

    @cached_property
    def _maps(self) -> dict[tuple[str, str], Map]:
        return {}

    def save_interlocks(self, path: str | os.PathLike[str]) -> None:
        """Write them as a CSV table, for a PLC. `brake_from` is where an arm at full speed must begin to stop."""
        with replacing(Path(path)) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["arm", "brake_from", "at", "other", "until"])
            for one in self.interlocks:
                braking = float(self._legs[one.arm].ramp(one.at, True).clock.sources[0])
                writer.writerow([as_text(one.arm), braking, one.at, as_text(one.other), one.until])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("trajectory", "_maps")}

    def __repr__(self) -> str:
        in_turn = sum(job.motion.duration for job in self._jobs)
        return (
            f"<Schedule: {len(self._jobs)} arms, {self.duration:.3f} s ({in_turn:.3f} s in turn), "
            f"{len(self.interlocks)} interlocks, proven>"
        )


def make_schedule(
    space: Space,
    jobs: Sequence[Job],
    after: After,
    legs: Mapping[str, Legs],
    interlocks: Sequence[Interlock],
    timing: Timing,
) -> Schedule:
    clocks = {
        name: TimeMap(
            np.concatenate([[0.0], *(began + leg.clock.times for began, leg in own)]),
            np.concatenate([[0.0], *(leg.clock.sources for _, leg in own)]),
        )
        for name, own in timing.legs.items()
    }
    schedule = object.__new__(Schedule)
    assign(schedule, duration=max(float(clock.times[-1]) for clock in clocks.values()), interlocks=tuple(interlocks))
    assign(
        schedule,
        _space=space,
        _jobs=tuple(jobs),
        _after=copy.deepcopy(dict(after)),
        _legs=legs,
        _timing=timing,
        _clocks=clocks,
    )
    return schedule


def jobs_of(schedule: Schedule) -> Mapping[str, Job]:
    return MappingProxyType({job.name: job for job in schedule._jobs})


def after_of(schedule: Schedule) -> After:
    return MappingProxyType(schedule._after)


def legs_of(schedule: Schedule) -> Mapping[str, Legs]:
    return schedule._legs


def space_of(schedule: Schedule) -> Space:
    return schedule._space
