"""Planning through a list of named poses."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cspace.space import Space
from planners.contact_escape import pose_fault
from planners.errors import PlanningError, prefixed
from planners.planning import plan
from robots.arguments import explains_arguments
from robots.errors import unknown
from robots.model.configuration import Configuration, as_configuration
from robots.trajectory.editing import at_rest, with_marks
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray, positive


@explains_arguments
def plan_through(
    space: Space,
    waypoints: Mapping[str, Configuration] | Sequence[tuple[str, Configuration]],
    *,
    pause: float | Mapping[str, float] = 0.0,
    **options: Any,
) -> Trajectory:
    """One proven trajectory that starts at the first waypoint and stops at each of the others in turn.

    `waypoints` maps names to configurations, or lists (name, configuration) where a name comes again. Joints that a
    waypoint omits stay as they were. `pause` is the seconds to wait at each waypoint between the ends, or at some by
    name. The result's `marks` give the times of arrival. `options` go to `plan`, for each leg.
    """
    named = _named(waypoints)
    names = [name for name, _ in named]
    poses, waits = _checked(space, named, bool(options.get("recover"))), _waits(pause, names)
    trajectory: Trajectory | None = None
    for index in range(1, len(poses)):
        try:
            leg = plan(space, trajectory.end if trajectory else poses[0], poses[index], **options)
        except PlanningError as error:
            raise prefixed(f"from {names[index - 1]!r} to {names[index]!r}", error) from None
        leg = with_marks(leg, ((names[index], leg.duration),))
        earlier = trajectory or (at_rest(leg, 0.0) if waits[0] else None)
        trajectory = earlier.then(leg, pause=waits[index - 1]) if earlier else leg
        options.pop("start_velocity", None)
    assert trajectory is not None
    if waits[-1]:
        trajectory = trajectory.then(at_rest(trajectory, trajectory.duration), pause=waits[-1])
    return with_marks(trajectory, ((names[0], 0.0), *trajectory.marks))


def _named(waypoints: Any) -> list[tuple[str, Configuration]]:
    named = list(waypoints.items() if isinstance(waypoints, Mapping) else waypoints)
    if len(named) < 2 or not all(
        isinstance(item, Sequence) and len(item) == 2 and isinstance(item[0], str) for item in named
    ):
        raise PlanningError("waypoints must be two or more, as a mapping by name or a list of (name, configuration)")
    return named


def _waits(pause: float | Mapping[str, float], names: list[str]) -> list[float]:
    if not isinstance(pause, Mapping):
        return [0.0, *[positive(pause, "pause", PlanningError, or_zero=True)] * (len(names) - 2), 0.0]
    for name in pause:
        if name not in names:
            raise PlanningError(f"pause names an {unknown('waypoint', name, names)}")
    return [positive(pause.get(name, 0.0), f"the pause at {name!r}", PlanningError, or_zero=True) for name in names]


def _checked(space: Space, named: list[tuple[str, Configuration]], recover: bool) -> list[FloatArray]:
    """The poses. One error tells of every waypoint that cannot be used."""
    robot = space.robot
    poses: list[FloatArray] = []
    faults: list[PlanningError] = []
    for index, (name, given) in enumerate(named):
        what = f"waypoint {name!r}"
        # After a waypoint that cannot be read, those that lean on it are judged against any pose in range.
        earlier = np.clip(poses[-1] if poses else 0.0, robot.lower, robot.upper) if index else None
        try:
            poses.append(as_configuration(robot, given, what, PlanningError, earlier))
        except PlanningError as error:
            faults.append(error)
            continue
        if (index or not recover) and (fault := pose_fault(space, poses[-1], is_start=not index)):
            faults.append(PlanningError(f"{what} {fault}", poses[-1], cause=fault))
    if faults:
        raise PlanningError("\n".join(map(str, faults)), faults[0].configuration, cause=faults[0])
    return poses
