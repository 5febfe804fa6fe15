"""Checking the plain arguments that many calls take."""

from __future__ import annotations

from cspace.loads import Torque
from cspace.scene import require_still
from cspace.space import Space, with_torque
from planners.errors import PlanningError
from robots.children import usable_cores
from robots.model.configuration import LARGEST_VALUE
from robots.values import positive, whole

_MAX_EFFORT = 10_000
_SMALLEST = 1e-9


def checked_seed(seed: int) -> int:
    return seed if type(seed) is int and 0 <= seed < 2**62 else whole(seed, "seed", PlanningError) % 2**62


def checked_size(value: float, what: str) -> float:
    """A length, angle or speed. One that is too large to matter is made small enough to square."""
    if positive(value, what, PlanningError) < _SMALLEST:
        raise PlanningError(f"{what} must be at least {_SMALLEST:g}, not {value!r}")
    return min(float(value), LARGEST_VALUE)


def checked_speed(speed: float) -> float:
    if not 1e-6 <= positive(speed, "speed", PlanningError) <= 1:
        raise PlanningError(f"speed must be a fraction of full speed, from 1e-6 to 1, not {speed!r}")
    return float(speed)


def checked_effort(effort: float) -> float:
    if not 1 <= positive(effort, "effort", PlanningError) <= _MAX_EFFORT:
        raise PlanningError(f"effort must be from 1 to {_MAX_EFFORT}, not {effort!r}")
    return float(effort)


def checked_workers(workers: int | None) -> int:
    """By default, one for each core."""
    count = usable_cores() if workers is None else whole(workers, "workers", PlanningError)
    if not count:
        raise PlanningError("workers must be one or more")
    return count


def checked_space(space: Space, *, may_move: bool = False) -> Space:
    """Only a caller that keeps to the clock of the scene's courses may let its obstacles move."""
    if not isinstance(space, Space):
        raise PlanningError(f"planning needs a cspace.Space, not a {type(space).__name__}")
    if space.scene.moving and not may_move:
        require_still(space.scene, PlanningError)
    return space


def within_torque(space: Space, torque: Torque | None) -> Space:
    """The space in which all that is planned keeps within the efforts that `torque` asks for, or the default ones."""
    return with_torque(checked_space(space), torque, PlanningError)
