"""What a program picks up or puts down is planned to stand still, so nothing that moves may carry it off or hit it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cspace.moving.crashes import Since, first_crash, first_overlap
from cspace.moving.traffic import Traffic
from cspace.validation.penetration import RESTING_DEPTH
from planners.errors import PlanningError
from planners.programs.step import Step
from planners.programs.steps.pick import Pick
from planners.programs.steps.place import Place
from robots.errors import Cause
from robots.geometry.bounds import bounds_of
from robots.geometry.moving import Moving
from robots.geometry.shapes import Box, Shape

# In metres: how far below an object is looked; and the most that it is dropped on purpose, between parts that pass.
_FURTHEST_FALL, _DROP = 2.0, 0.025
_PASSING = np.linspace(0.0, 1.0, 2000)
# In seconds.
_INSTANT = 1e-3


def require_undisturbed(steps: Sequence[Step], history: Sequence[Since], until: float) -> None:
    """For each object that stands still before its pick, or after its place."""
    last = {step.obstacle: step for step in steps if isinstance(step, Pick | Place)}
    for name, step in last.items():
        if any(name in one.traffic.still.scene for one in history) and (crash := first_crash(history, name, until)):
            message = (
                f"{crash.message}, so {name!r} would not be where the program has it; put it out of the way, or "
                f"pick {crash.link!r} first"
            )
            raise step.blame(PlanningError(message, cause=crash))


def require_no_carrier(step: Place, traffic: Traffic) -> None:
    """`traffic` has the object where it is let go."""
    placed, name = traffic.still.scene[step.obstacle], step.obstacle
    below = [other for other in traffic.moving if _passes_below(traffic, placed, other, _FURTHEST_FALL)]
    if not below:
        return
    falling, others = Moving(placed, (0, 0, -1)), traffic.still.scene.without(name).values()
    landings = (first_overlap(traffic.still, falling, one, 0.0, _FURTHEST_FALL) for one in others)
    fall = min((depth for depth in landings if depth is not None), default=_FURTHEST_FALL) - RESTING_DEPTH
    for other in below:
        if _passes_below(traffic, placed, other, fall) and (fall > _DROP or not _hits(traffic, placed, other)):
            message = (
                f"{name!r} would be let go onto, or over the course of, the moving {other!r}, and Place lets go only "
                f"at rest. Put it on what stands still; or Wait until {other!r} has stopped, and put its still shape "
                "there with EditScene"
            )
            raise step.blame(PlanningError(message, cause=Cause("input", link=name, obstacle=other)))


def _passes_below(traffic: Traffic, placed: Shape, other: str, depth: float) -> bool:
    """Within so many metres, at any time."""
    low, high = bounds_of([placed])
    if depth <= RESTING_DEPTH:
        return False
    size, middle = (*np.maximum(high - low, 3 * RESTING_DEPTH)[:2], depth), (*(low + high)[:2] / 2, low[2] - depth / 2)
    # It is given a course of its own, as what stands on a course that has ended is a carrier too.
    column = Moving(Box(size, at=middle), {0.0: middle})
    return first_overlap(traffic.still, column, traffic.moving[other], 0.0, traffic.passing(other)[1] + 1) is not None


def _hits(traffic: Traffic, placed: Shape, other: str) -> bool:
    """Whether it goes through the object's place as it comes nearest, where a carrier would have that inside it."""
    course, times = traffic.moving[other], traffic.passing(other)[1] * _PASSING
    t = float(times[np.linalg.norm(course.pose_at(times).position - placed.at.position, axis=1).argmin()])
    return first_overlap(traffic.still, placed, course, t, t + _INSTANT) is not None
