"""Steps that can each be done, and together would do harm."""

import bisect
from collections.abc import Iterable, Sequence

from planners.errors import PlanningError
from planners.programs.stages import INSTANT
from planners.programs.step import Step
from planners.programs.steps.output import Output, is_off
from planners.programs.steps.tool_path import ToolPath
from robots.trajectory.segments import Segment


def check_transits(steps: Iterable[tuple[Step, float, float]], segments: Sequence[Segment]) -> None:
    """What is switched on just before a path is not meant for a free move to its first pose."""
    move_starts, switched = [segment.start for segment in segments if segment.kind == "move"], None
    for step, start, end in steps:
        if isinstance(step, Output) and not is_off(step.value):
            switched = step.signal
        elif not step.is_passive:
            before, by_end = (bisect.bisect(move_starts, t - INSTANT) for t in (start, end))
            if switched and isinstance(step, ToolPath) and before < by_end:
                message = (
                    f"the tool is not at its first pose, so {switched!r} would be on during a free move to there; "
                    "add a Move to that pose, and put it before the Output if that is for the path alone"
                )
                raise step.blame(PlanningError(message))
            switched = None
