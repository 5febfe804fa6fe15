"""Planning through a list of waypoints: joint values, goals for the tool, lines and arcs."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from cspace.space import Space
from planners.cartesian.move_sequences import MoveSequence
from planners.cartesian.moves import Arc, Line, Move
from planners.errors import PlanningError, prefixed
from planners.goals.active_joints import chosen_joints, moving
from planners.goals.all_of import AllOf
from planners.goals.arguments import checked_speed, within_torque
from planners.goals.ends import Goal, each_goal
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.contact_escape import pose_fault
from planners.programs.planning import check_options, plan
from planners.smoothing.corner_blending import Leg, blended
from robots.arguments import explains_arguments
from robots.errors import unknown
from robots.geometry.pose import Pose
from robots.model.configuration import as_configuration
from robots.trajectory.editing import at_rest, reaching, with_marks
from robots.trajectory.trajectory import Trajectory, joined
from robots.values import FloatArray, positive

Waypoint: TypeAlias = Goal | Pose | Line | Arc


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

    Args:
        waypoints: A mapping by name, or a list whose items may be (name, waypoint). A waypoint is any goal of `plan`, a
            `Pose`, a `Line` or an `Arc`. Joints that it omits stay as they were. The result's `marks` give arrivals.
        pause: The seconds to wait at each waypoint between the ends, or at some by name.
        blend: How near to each of those, or to some by name, the tool may leave its path in order not to stop, in
            metres. It still stops where it pauses, where it touches something, and where no blend is free.
        **options: For `plan`, on each leg.

    Examples:
        >>> tour = planners.plan_through(space, {"home": start, "look": goal, "back": start}, pause={"look": 0.5})
        >>> [name for name, time in tour.marks]
        ['home', 'look', 'back']
    """
    check_options("plan_through", options)
    names, goals = _named(waypoints)
    space = within_torque(space, options.pop("torque", None))
    goals = _checked(space, names, goals, bool(options.get("recover")))
    waits, radii = _by_waypoint(pause, "pause", names), _by_waypoint(blend, "blend", names)
    radii = [0.0 if wait else radius for wait, radius in zip(waits, radii, strict=True)]
    if any(radii[1:-1]) or any(isinstance(goal, Move) for goal in goals):
        _require_plain_timing(options, isinstance(goals[1], Move))
    if waits[0] and options.get("start_velocity") is not None:
        raise PlanningError(f"the arm cannot pause at {names[0]!r}, as it has a start_velocity")
    if isinstance(goals[1], Move) and options.get("recover") and (fault := pose_fault(space, goals[0], is_start=True)):
        message = f"the start {fault}; only a planned move can recover, so put a waypoint before the Line or Arc"
        raise PlanningError(message, goals[0], cause=fault)
    q, index, speed = goals[0], 1, checked_speed(options.get("speed", 1.0))
    legs: list[Leg] = []
    motions: list[Trajectory] = []
    pauses: list[float] = []
    while index < len(goals):
        count, new = _legs_from(space, q, names, goals, radii, index, options)
        options.pop("start_velocity", None)
        q = new[-1][1].motion.end
        for end, leg in new:
            legs.append(leg)
            if not leg.radius or end == len(goals) - 1:
                motions.append(blended(space, legs, speed))
                pauses.append(0.0 if end is None else waits[end])
                legs = []
        index += count
    if waits[0]:
        motions, pauses = [at_rest(motions[0], 0.0), *motions], [waits[0], *pauses]
    if waits[-1]:
        motions.append(at_rest(motions[-1], motions[-1].duration))
    whole = joined(motions, pauses[: len(motions) - 1])
    return reaching(with_marks(whole, ((names[0], 0.0), *whole.marks)), None)


def _legs_from(
    space: Space,
    q: FloatArray,
    names: list[str],
    goals: list[Any],
    radii: list[float],
    index: int,
    options: dict[str, Any],
) -> tuple[int, list[tuple[int | None, Leg]]]:
    """How many waypoints the next legs go through; and each leg, with the waypoint that it ends at, if any.

    Lines and arcs in a row are solved together, and so is a goal for the tool that leads to them.
    """
    goal = goals[index]
    leads_in = isinstance(goal, PoseGoal)
    if options.get("joints") is not None and isinstance(goal, Move | PoseGoal):
        tool_space = moving(space, chosen_joints(space.robot, options["joints"]))
    else:
        tool_space = space
    tool = tool_space.robot.tool
    link = (goal.goal.link if isinstance(goal, Move) else goal.link if leads_in else None) or tool
    following = (goals[later] for later in range(index + leads_in, len(goals)))
    moves = list(
        itertools.takewhile(lambda move: isinstance(move, Move) and (move.goal.link or tool) == link, following)
    )
    if not moves:
        try:
            leg = plan(space, q, goal, **options)
        except PlanningError as error:
            raise prefixed(f"from {names[index - 1]!r} to {names[index]!r}", error) from None
        return 1, [(index, Leg(with_marks(leg, ((names[index], leg.duration),)), radii[index]))]
    end = index + leads_in + len(moves)
    sequence = MoveSequence(
        tool_space, link, q, goal if leads_in else None, moves, names[index - 1 : end], radii[index:end], options
    )
    return end - index, [(None if last is None else index + last, leg) for last, leg in sequence.legs()]


def _require_plain_timing(options: dict[str, Any], starts_with_move: bool) -> None:
    if options.get("profile", "trapezoid") != "trapezoid" or options.get("duration") is not None:
        raise PlanningError("blends, lines and arcs take only the trapezoid profile, and no duration")
    if starts_with_move and options.get("start_velocity") is not None:
        raise PlanningError("a Line or an Arc starts at rest, so it cannot come first if there is a start_velocity")


def _named(waypoints: Any) -> tuple[list[str], list[Any]]:
    items = list(waypoints.items() if isinstance(waypoints, Mapping) else waypoints)
    named = [
        item
        if isinstance(item, Sequence) and len(item) == 2 and isinstance(item[0], str) and not isinstance(item, str)
        else (f"waypoint {number}", item)
        for number, item in enumerate(items)
    ]
    if len(named) < 2 or (isinstance(waypoints, Mapping) and not all(isinstance(name, str) for name in waypoints)):
        raise PlanningError("waypoints must be two or more, as a list or as a mapping by name")
    return [name for name, _ in named], [PoseGoal(goal) if isinstance(goal, Pose) else goal for _, goal in named]


def _by_waypoint(given: float | Mapping[str, float], what: str, names: list[str]) -> list[float]:
    if not isinstance(given, Mapping):
        return [0.0, *[positive(given, what, PlanningError, or_zero=True)] * (len(names) - 2), 0.0]
    for name in given.keys() - set(names):
        raise PlanningError(f"{what} names an {unknown('waypoint', name, names)}")
    return [positive(given.get(name, 0.0), f"the {what} at {name!r}", PlanningError, or_zero=True) for name in names]


def _checked(space: Space, names: list[str], goals: list[Any], recover: bool) -> list[Any]:
    """With joint values as arrays, as far as they are known. One error tells of every waypoint that cannot be used."""
    robot, known = space.robot, True
    poses: list[FloatArray] = []
    checked, faults = list(goals), list[PlanningError]()
    for index, (name, given) in enumerate(zip(names, goals, strict=True)):
        what, alternatives = f"waypoint {name!r}", each_goal(given)
        if isinstance(given, Move | PoseGoal | AllOf) or alternatives[0] is not given:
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
            if (index or not recover) and (fault := pose_fault(space, poses[-1], not index, poses[0])):
                faults.append(PlanningError(f"{what} {fault}", poses[-1], cause=fault))
    if faults:
        raise PlanningError("\n".join(map(str, faults)), faults[0].configuration, cause=faults[0])
    return checked
