"""The one call: search, shorten, time, prove."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence

import numpy as np

from cspace.space import Space, validator_of, with_contacts_asked, with_same_reliefs
from cspace.validation.reliefs import safety_fault
from planners.errors import PlanningError
from planners.goals import active_joints
from planners.goals.arguments import checked_effort, checked_seed, checked_speed, within_torque
from planners.goals.deadline import Deadline
from planners.goals.ends import Goal, checked_ends, read_ends
from planners.goals.proving import proven, proven_or_none
from planners.inverse_kinematics.contact_escape import ContactEscape, lift, recovery
from planners.inverse_kinematics.goal_sets import SLICES_BEFORE_WIDENING, goal_set, is_one_configuration
from planners.programs import pipeline
from planners.search.idle_branches import idle_branches, keeping_idle_branches_still
from planners.search.planner import Planner
from planners.search.rrt_connect import connect, rrt_connect
from planners.smoothing.path_timing import PathTiming
from planners.timing.limits import Limits
from planners.timing.polyline import along_edges
from planners.timing.profiles import ProfileName, profile_named
from planners.timing.stopping import coming_to_rest
from planners.timing.torque import within_efforts
from robots.arguments import explains_arguments
from robots.errors import Cause
from robots.model.configuration import Configuration, as_configuration
from robots.model.robot import joint_space_of
from robots.trajectory.editing import as_one_segment, lasting, reaching
from robots.trajectory.proof import Exemption
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray, positive

# An arm that is leaving a touch moves at this fraction of its limits' speed.
_ESCAPE_SPEED = 0.5
# A measured speed may be off by this fraction of its limit.
_SPEED_NOISE = 0.02
# A curve that is slowed without end loses its highest powers to underflow.
_MAX_DURATION = 1e9


@explains_arguments
def plan(
    space: Space,
    start: Configuration,
    goal: Goal,
    *,
    planner: Planner = rrt_connect,
    profile: ProfileName = "trapezoid",
    effort: float = 1.0,
    speed: float = 1.0,
    duration: float | None = None,
    start_velocity: Configuration | None = None,
    recover: bool = False,
    seed: int = 0,
    timeout: float = 10.0,
    joints: str | Sequence[str] | None = None,
    torque: float | None = None,
) -> Trajectory:
    """A proven trajectory from `start` to the goal, or to any of a list of goals.

    Goals for the tool are solved in their order, and only until one can be reached. The result's `goal_index` says
    which goal it ends at. If there is no plan, a `PlanningError` names the cause.

    Args:
        profile: "trapezoid" and "jerk_limited" blend through corners. "smooth" and "minimum_jerk" stop at them, and
            "linear" is limited in velocity only.
        effort: 2 or more buys a faster motion, for about that many times the computing.
        speed: A fraction of full speed.
        duration: The seconds that the motion must take.
        start_velocity: The joints' velocities in rad/s or m/s, if the arm is moving. Up to 2% over a limit is taken as
            noise. A jerk-limited motion begins with no acceleration.
        recover: If the start is past a limit or touching, first make a short move out. The proof exempts that move.
        seed: The same inputs and seed give the same result on the same machine.
        timeout: Seconds for all searching and improving. Running out raises, and never gives a worse result.
        joints: The only group, or groups and joints, that may move. Without it, a branch of the robot that starts at
            its goal stays still, unless a short search finds no way around it.
        torque: The fraction of each joint's `max_effort` to keep within, with the masses of the links, tools and held
            objects. Such a joint then needs no acceleration limit. By default the whole limits are kept, for a bundled
            robot or if any mass was given, as far as they are known. False ignores dynamics.

    Examples:
        >>> reach = planners.plan(space, start, planners.PoseGoal((0.5, 0.1, 0.2), direction=(0, 0, -1)), speed=0.5)
        >>> arm.fk(reach.end).position.round(3).tolist()
        [0.5, 0.1, 0.2]
    """
    deadline, seed, chosen = Deadline(timeout), checked_seed(seed), profile_named(profile)
    checked_effort(effort)
    checked_speed(speed)
    if duration is not None and positive(duration, "duration", PlanningError) > _MAX_DURATION:
        raise PlanningError(f"duration must be at most {_MAX_DURATION:g} seconds, not {duration!r}")
    space = within_torque(space, torque)
    names = None
    if joints is not None:
        names = active_joints.chosen_joints(space.robot, joints)
        space = active_joints.moving(space, names)
        goal = active_joints.goals_within(space.robot, names, start, goal)
    goals, routes = None, list[pipeline.Route | None]()

    def has_route(rows: FloatArray) -> bool:
        own_space, ends, *_ = clear_ends(space, start, rows, recover)
        if not pipeline.is_default(own_space, planner, chosen):
            return connect(own_space, ends, seed, deadline, slices=SLICES_BEFORE_WIDENING) is not None
        routes[:] = [pipeline.in_one_call(own_space, ends, seed, deadline, SLICES_BEFORE_WIDENING)]
        return routes[0] is not None

    if not is_one_configuration(goal):
        # That RRT-Connect reaches a goal says nothing of another planner, which may move only some of the joints.
        is_lazy = planner is rrt_connect
        goals = goal_set(space, start, goal, seed, deadline, has_route if is_lazy else None, recover)
    space, ends, escape, arrivals = clear_ends(space, start, goal if goals is None else goals.rows, recover)

    def finished(trajectory: Trajectory) -> Trajectory:
        index = 0 if goals is None else goals.owner_of(space.robot, trajectory.end)
        return reaching(_paced(trajectory, speed, duration), index)

    velocity = _start_velocity(space, ends[0], start_velocity)
    if velocity is not None and (escape or not chosen.blends or speed != 1 or duration is not None):
        raise PlanningError(
            "a moving start must be free, and takes only the trapezoid profile or the jerk_limited one, "
            "with no speed or duration"
        )
    robot = space.robot
    plain = velocity is None and not (escape or arrivals or idle_branches(robot, ends))
    if joints is not None:
        active_joints.require_locked_ends(robot, ends)
    if plain and pipeline.is_default(space, planner, chosen):
        curve = pipeline.by_default(space, ends, chosen, effort, seed, deadline, routes[0] if routes else None)
        if validator_of(space).dynamics:
            # Most curves are within their efforts as they are, which the gate then has to find only once.
            if trajectory := proven_or_none(space, curve, swept=True):
                return finished(as_one_segment(trajectory, "move", 1.0, profile, names))
            curve = within_efforts(curve, Limits.in_space(space, (ends != ends[0]).any(axis=0), chosen.needs))
        return finished(as_one_segment(proven(space, curve, swept=True), "move", 1.0, profile, names))
    moving = joint_space_of(robot).movable | (ends != (escape.stuck if escape else ends[0])).any(axis=0)
    limits = Limits.in_space(space, moving if velocity is None else moving | (velocity != 0), chosen.needs)

    stop = None if velocity is None else coming_to_rest(space, ends[0], velocity, limits, profile == "jerk_limited")
    if stop:
        ends = np.vstack([stop.motion.end, ends[1:]])
    space, planner = keeping_idle_branches_still(space, ends, planner, seed, deadline)
    timing = PathTiming(space, limits, chosen, seed, deadline)
    own_space, curve = pipeline.step_by_step(timing, ends, planner, effort, stop)
    measured = escape.stuck if escape else curve.start
    trajectory = as_one_segment(proven(own_space, curve, swept=True, starts=[measured]), "move", 1.0, profile, names)

    def exempt_leg(way: ContactEscape, start: FloatArray, end: FloatArray) -> Trajectory:
        leg = within_efforts(along_edges(np.array([start, end]), limits, chosen), limits)
        leg = as_one_segment(leg, "contact", 1.0, profile, names).scaled(_ESCAPE_SPEED)
        exemption = Exemption(way.reason, 0.0, leg.duration, way.pairs)
        return proven(with_same_reliefs(space, way.reliefs), leg, [exemption], swept=True, starts=[measured])

    if escape:
        trajectory = exempt_leg(escape, escape.stuck, escape.clear).then(trajectory)
    for arrival in arrivals:
        if pipeline.miss(space, trajectory.end, arrival.clear[None]) < 1e-9:
            # A continuous joint may have reached the same pose whole turns away.
            end = arrival.stuck + np.where(robot.wraps, trajectory.end - arrival.clear, 0.0)
            trajectory = trajectory.then(exempt_leg(arrival, trajectory.end, end))
            break
    return finished(active_joints.require_locked_still(robot, trajectory))


def check_options(caller: str, options: Mapping[str, object]) -> None:
    """For a function that passes its further keywords on to `plan`."""
    if unknown := options.keys() - (inspect.unwrap(plan).__kwdefaults__ or {}).keys():
        raise TypeError(f"{caller}() got an unexpected keyword argument {min(unknown)!r}")


def clear_ends(
    space: Space, start: Configuration, goal: Goal, recover: bool
) -> tuple[Space, FloatArray, ContactEscape | None, list[ContactEscape]]:
    """As `checked_ends`, where an end that needs a lift or a recovery is replaced by the free pose beyond it."""
    if not isinstance(space, Space) or not (recover or validator_of(space).held):
        return *checked_ends(space, start, goal), None, []
    ends = read_ends(space, start, goal, recover)
    free = validator_of(space).are_free(ends)
    escape = None if free[0] else lift(space, ends[0]) or (recovery(space, ends[0]) if recover else None)
    lifts = [
        None if is_free or safety_fault(space, end, ends[0]) else lift(space, end)
        for end, is_free in zip(ends[1:], free[1:], strict=True)
    ]
    clear = [way.clear if way else end for way, end in zip([escape, *lifts], ends, strict=True)]
    for way in filter(None, [escape, *lifts]):
        space = with_contacts_asked(space, way.contacts)
    return *checked_ends(space, clear[0], clear[1:]), escape, [way for way in lifts if way]


def _start_velocity(space: Space, start: FloatArray, given: Configuration | None) -> FloatArray | None:
    """A measured speed may be a hair over its limit, or over what the joint can brake from before its end stop."""
    if given is None:
        return None
    robot = space.robot
    velocity = as_configuration(robot, given, "start_velocity", PlanningError, np.zeros(len(start)))
    room = np.where(velocity > 0, robot.upper - start, start - robot.lower).clip(1e-300)
    fastest = np.where(room > 1e-300, np.minimum(robot.max_velocity, np.sqrt(2 * robot.max_acceleration * room)), 0.0)
    noisy = np.abs(velocity) <= fastest + _SPEED_NOISE * np.nan_to_num(robot.max_velocity, posinf=0.0)
    velocity = np.where(noisy, np.clip(velocity, -fastest, fastest), velocity)
    return velocity if velocity.any() else None


def _paced(trajectory: Trajectory, speed: float, duration: float | None) -> Trajectory:
    trajectory = trajectory.scaled(speed)
    if duration is None:
        return trajectory
    require_time(trajectory.duration, duration)
    return lasting(trajectory, duration)


def require_time(needed: float, duration: float) -> None:
    if duration < needed * (1 - 1e-12):
        raise PlanningError(
            f"the motion needs {needed:.3f} s, more than the {duration:g} s asked for; "
            "allow longer, or raise effort= or the limits",
            cause=Cause("duration", value=needed, limit=duration),
        )
