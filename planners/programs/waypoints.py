"""Planning through a list of waypoints: joint values, goals for the tool, lines and arcs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from cspace.moving.traffic import still_part
from cspace.space import Space
from planners.errors import PlanningError
from planners.goals.all_of import AllOf
from planners.goals.arguments import checked_space
from planners.goals.ends import Goal, as_goal, each_goal
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.contact_escape import pose_fault
from planners.programs.options import Options, check_names, read_options
from planners.programs.program import planned
from planners.programs.step import Step
from planners.programs.steps.move import Move
from planners.programs.steps.wait import Wait
from robots.arguments import explains_arguments
from robots.errors import unknown
from robots.model.configuration import as_configuration
from robots.trajectory.editing import with_marks
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray, positive, snapshot

Waypoint: TypeAlias = Goal | Step


@explains_arguments
def plan_through(
    space: Space,
    waypoints: Mapping[str, Waypoint] | Sequence[tuple[str, Waypoint] | Waypoint],
    *,
    pause: float | Mapping[str, float] = 0.0,
    blend: float | Mapping[str, float] = 0.0,
    **options: Any,
) -> Trajectory:
    """One proven trajectory that starts at the first waypoint, a configuration, and goes to each of the others in turn.

    All the joint values are checked first, and one error names every bad waypoint.

    Args:
        waypoints: A mapping by name, or a list whose items may be (name, waypoint). A waypoint is any goal of `plan`, a
            `Line` or an `Arc`. Joints that it omits stay as they were. The result's `marks` give arrivals.
        pause: The seconds to wait at each waypoint between the ends, or at some by name.
        blend: How near to each of those, or to some by name, the tool may leave its path in order not to stop, in
            metres. It still stops where it pauses, where it touches something, and where no blend is free.
        **options: As for `plan`. `duration` and `timeout` are for the whole motion.

    Examples:
        >>> tour = planners.plan_through(space, {"home": start, "look": goal, "back": start}, pause={"look": 0.5})
        >>> [name for name, time in tour.marks]
        ['home', 'look', 'back']
    """
    check_names("plan_through", options)
    names, goals = _named(waypoints)
    own_space, read = read_options(still_part(checked_space(space, may_move=True)), **options)
    goals = _checked(own_space, names, goals, read)
    waits, radii = _by_waypoint(pause, "pause", names), _by_waypoint(blend, "blend", names)
    if waits[0] and read.start_velocity is not None:
        raise PlanningError(f"the arm cannot pause at {names[0]!r}, as it has a start_velocity")
    steps: list[Step] = [Wait(waits[0])] if waits[0] else []
    for before, name, goal, wait, radius in zip(names, names[1:], goals[1:], waits[1:], radii[1:], strict=False):
        step = goal if isinstance(goal, Step) else Move(goal)
        steps.append(step.changed(name=name, blend=radius or step.blend, label=f"from {before!r} to {name!r}"))
        steps += [Wait(wait)] if wait else []
    whole = planned(space, goals[0], [step.changed(number=n) for n, step in enumerate(steps)], options).trajectory
    return with_marks(whole, ((names[0], 0.0), *whole.marks))


def _named(waypoints: Any) -> tuple[list[str], list[Any]]:
    items = list(map(snapshot, waypoints.items() if isinstance(waypoints, Mapping) else waypoints))
    named = [
        item
        if isinstance(item, Sequence) and len(item) == 2 and isinstance(item[0], str) and not isinstance(item, str)
        else (f"waypoint {number}", item)
        for number, item in enumerate(items)
    ]
    if len(named) < 2 or (isinstance(waypoints, Mapping) and not all(isinstance(name, str) for name in waypoints)):
        raise PlanningError("waypoints must be two or more, as a list or as a mapping by name")
    return [name for name, _ in named], [goal if isinstance(goal, Step) else as_goal(goal) for _, goal in named]


def _by_waypoint(given: float | Mapping[str, float], what: str, names: list[str]) -> list[float]:
    if not isinstance(given, Mapping):
        return [0.0, *[positive(given, what, PlanningError, or_zero=True)] * (len(names) - 2), 0.0]
    for name in given.keys() - set(names):
        raise PlanningError(f"{what} names an {unknown('waypoint', name, names)}")
    return [positive(given.get(name, 0.0), f"the {what} at {name!r}", PlanningError, or_zero=True) for name in names]


def _checked(space: Space, names: list[str], goals: list[Any], options: Options) -> list[Any]:
    """With joint values as arrays, as far as they are known. One error tells of every waypoint that cannot be used."""
    robot, known = space.robot, True
    poses: list[FloatArray] = []
    checked, faults = list(goals), list[PlanningError]()
    for index, (name, given) in enumerate(zip(names, goals, strict=True)):
        what, alternatives = f"waypoint {name!r}", each_goal(given)
        if isinstance(given, Step | PoseGoal | AllOf) or alternatives[0] is not given or (index and options.joints):
            if not index:
                raise PlanningError(
                    f"the first waypoint, {name!r}, is where the arm starts, so it must be joint values"
                )
            known = False
            continue
        # After a waypoint that cannot be read, those that lean on it are judged against any pose in range.
        earlier = np.clip(poses[-1] if poses else 0.0, robot.lower, robot.upper) if index else None
        try:
            poses.append(as_configuration(robot, given, what, PlanningError, earlier))
        except PlanningError as error:
            faults.append(error)
            continue
        # Joints that it omits are wherever a goal for the tool will have left them.
        known = known or not isinstance(given, Mapping | str)
        if known:
            checked[index] = poses[-1]
            if (index or not options.recover) and (fault := pose_fault(space, poses[-1], not index, poses[0])):
                faults.append(PlanningError(f"{what} {fault}", poses[-1], cause=fault))
    if faults:
        raise PlanningError("\n".join(map(str, faults)), faults[0].configuration, cause=faults[0])
    return checked
