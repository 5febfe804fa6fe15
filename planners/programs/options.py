"""The keywords that every call takes, checked once. `plan` says what each means."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cspace.space import Space
from planners.errors import PlanningError
from planners.goals.active_joints import chosen_joints
from planners.goals.arguments import checked_effort, checked_seed, checked_space, within_torque
from planners.goals.deadline import Deadline
from planners.search.planner import Planner
from planners.search.rrt_connect import rrt_connect
from planners.timing.durations import checked_duration
from planners.timing.pace import Pace, read_pace
from robots.model.configuration import Configuration, as_configuration
from robots.values import FloatArray


class Options(NamedTuple):
    pace: Pace
    planner: Planner
    effort: float
    duration: float | None
    # None if the arm is at rest.
    start_velocity: FloatArray | None
    recover: bool
    seed: int
    deadline: Deadline
    joints: tuple[str, ...] | None


def read_options(
    space: Space,
    planner: Planner = rrt_connect,
    effort: float = 1.0,
    duration: float | None = None,
    start_velocity: Configuration | None = None,
    recover: bool = False,
    seed: int = 0,
    timeout: float = 10.0,
    joints: str | Sequence[str] | None = None,
    torque: float | None = None,
    **pace: Any,
) -> tuple[Space, Options]:
    """And the space in which efforts are kept as `torque` asks."""
    robot, velocity = checked_space(space).robot, None
    if not callable(planner) or isinstance(planner, type):
        given = f"the class {planner.__name__} itself" if isinstance(planner, type) else repr(planner)
        raise PlanningError(f"planner must be a function such as planners.rrt_connect, not {given}")
    if recover not in (False, True):
        raise PlanningError(f"recover must be True or False, not {recover!r}")
    if start_velocity is not None:
        velocity = as_configuration(robot, start_velocity, "start_velocity", PlanningError, 0.0 * robot.wraps)
    return within_torque(space, torque), Options(
        read_pace(robot, **pace),
        planner,
        checked_effort(effort),
        checked_duration(duration),
        velocity if velocity is not None and velocity.any() else None,
        recover,
        checked_seed(seed),
        Deadline(timeout),
        None if joints is None else chosen_joints(robot, joints),
    )


OPTION_NAMES = frozenset(
    {*inspect.signature(read_options).parameters, *inspect.signature(Pace).parameters} - {"space", "pace"}
)


def check_names(caller: str, options: Mapping[str, object]) -> None:
    if unknown := options.keys() - OPTION_NAMES:
        raise TypeError(f"{caller}() got an unexpected keyword argument {min(unknown)!r}")
