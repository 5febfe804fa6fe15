"""What is done within a pick or a place, while the tool grips and the object is in its place."""

from collections.abc import Iterator, Sequence

from planners.errors import PlanningError
from planners.programs.step import Part, Step
from planners.programs.steps.output import Output
from planners.programs.steps.wait import Wait
from planners.smoothing.corner_blending import Leg
from robots.trajectory.editing import at_rest, lasting

# [s] Its steps begin this much after the arm has stopped, so that none shares an instant with the way in or the grasp.
_LEAD = 0.01


def read_dwell(steps: Sequence[Step]) -> tuple[Step, ...]:
    if not isinstance(steps, list | tuple):
        raise PlanningError(f"while_gripping takes a list of Output and Wait steps, not {steps!r}")
    for step in steps:
        if not isinstance(step, Output | Wait):
            raise PlanningError(f"while_gripping takes only Output and Wait; put {step!r} before or after this step")
        if step.name is not None:
            raise PlanningError(f"a step in while_gripping can have no name; give {step.name!r} to the Pick or Place")
    return tuple(steps)


def dwell_of(step: Step, beside: Part, t: float) -> Part:
    """The arm stands as it is `t` seconds into a proven part."""
    *_, (_, _, seconds) = timed_within(step, 0.0)
    still = lasting(at_rest(beside.leg.motion, t), seconds)
    return Part(Leg(still, is_paced=True), beside.space, blends_in=False, dwells_for=step.number)


def timed_within(step: Step, start: float) -> Iterator[tuple[Step, float, float]]:
    """Each step of a dwell that begins at `start`, with its own start and end. Errors name the step that it is in."""
    t = start + _LEAD
    for inner in step.while_gripping:
        begin, t = t, t + (inner.seconds if isinstance(inner, Wait) else 0.0)
        yield inner.changed(number=step.number, label=step.label), begin, t
