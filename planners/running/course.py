"""A motion that is playing, with what it still owes to the one that was planned."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cspace.validation.verification import first_obstruction
from cspace.validation.violations import Violation
from planners.programs.stage_spaces import StageSpaces
from planners.programs.stages import INSTANT, stages_of
from robots.trajectory.editing import cut, with_marks, with_segments
from robots.trajectory.segments import Segment, retimed_segments
from robots.trajectory.time_map import TimeMap
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray


class FreeMove(NamedTuple):
    """What a detour may replace: a move from `start` to `end`, and its blends from `earliest` and until `latest`."""

    asked: Segment
    earliest: float
    start: float
    end: float
    latest: float


@dataclass(frozen=True, eq=False)
class Course:
    """All times are those of `motion`, and `progress` maps them to the original's. What is over is at time 0."""

    motion: Trajectory
    moves: tuple[FreeMove, ...]
    stage_starts: FloatArray
    progress: TimeMap

    @classmethod
    def of(cls, motion: Trajectory) -> Course:
        segments, moves = motion.segments, []
        for before, own, after in zip((None, *segments), segments, (*segments[1:], None), strict=False):
            if own.kind == "move":
                earliest = before.start if before and before.kind == "blend" else own.start
                latest = after.end if after and after.kind == "blend" else own.end
                moves.append(FreeMove(own, earliest, own.start, own.end, latest))
        starts = np.array([0.0, *(stage.start for stage in stages_of(motion)[1:])])
        return cls(motion, tuple(moves), starts, TimeMap.linear(motion.duration, 0.0, motion.duration))

    def retimed(self, motion: Trajectory, clock: TimeMap) -> Course:
        """For a motion that takes this one's place. `clock` maps its times to this one's."""
        first, last = clock.sources[0], clock.sources[-1]
        marks = tuple((name, clock.time_at(t)) for name, t in self.motion.marks if first <= t <= last + INSTANT)
        motion = with_segments(with_marks(motion, marks), retimed_segments(self.motion.segments, clock.time_at))
        moves = (FreeMove(move.asked, *map(clock.time_at, move[1:])) for move in self.moves if move.latest > first)
        starts = np.interp(self.stage_starts, clock.sources, clock.times, left=0.0, right=math.inf)
        return Course(motion, tuple(moves), starts, self.progress.through(clock))

    def since(self, t: float) -> Course:
        if t <= 0:
            return self
        rest = cut(self.motion, t, self.motion.duration)
        return self.retimed(rest, TimeMap.linear(rest.duration, min(t, self.motion.duration), self.motion.duration))

    def stage_at(self, t: float) -> int:
        return int(self.stage_starts[1:].searchsorted(t, side="right"))

    def stage_span(self, stage: int) -> tuple[float, float]:
        start, end = np.append(self.stage_starts, math.inf)[stage : stage + 2].clip(max=self.motion.duration)
        return float(start), float(end)

    def move_through(self, begin: float, end: float) -> FreeMove | None:
        """The move that holds all this stretch, with no help from its blends."""
        return next((m for m in self.moves if m.start <= begin + INSTANT and end < m.end - INSTANT), None)

    def obstruction(
        self, spaces: StageSpaces, begin: float = 0.0, end: float = math.inf, *, may_end_close: bool = True
    ) -> Violation | None:
        """What keeps the arm from playing a stretch, each stage of it in its own space."""
        end = min(end, self.motion.duration)
        for stage in range(self.stage_at(begin), self.stage_at(end) + 1):
            start, finish = self.stage_span(stage)
            # Rounding may leave a sliver of one stage's contact in the next.
            first = max(begin, start + INSTANT * (start > 0))
            last = min(end, finish - INSTANT * (finish < self.motion.duration))
            if last <= first:
                continue
            part = cut(self.motion, first, last)
            found = first_obstruction(
                spaces.of(stage), part, may_end_close=may_end_close or finish < end, is_grasp_meant=spaces.is_staged
            )
            if found := spaces.missed_grasp(stage, part) or found:
                return replace(found, time=first + found.time)
        return None
