"""A move that may go any way that is free: search, shorten, time, prove."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from cspace.space import Space, validator_of, with_contacts_asked, with_same_reliefs
from cspace.validation.reliefs import safety_fault
from cspace.validation.swept import Swept, swept_as_proven
from planners.errors import NoRouteError, PlanningError
from planners.goals import active_joints
from planners.goals.ends import Goal, checked_ends, read_ends
from planners.goals.held_jaws import with_jaws_kept
from planners.goals.proving import proven, proven_or_none
from planners.inverse_kinematics.contact_escape import ContactEscape, lift, recovery
from planners.inverse_kinematics.goal_sets import SLICES_BEFORE_WIDENING, GoalSet, goal_set, is_one_configuration
from planners.programs import pipeline
from planners.programs.options import Options
from planners.search.idle_branches import idle_branches, keeping_idle_branches_still
from planners.search.rrt_connect import connect, rrt_connect
from planners.smoothing.path_timing import PathTiming
from planners.timing.limits import Limits, caps_for
from planners.timing.pace import Pace
from planners.timing.polyline import edges_within
from planners.timing.profiles import PROFILES
from planners.timing.stopping import coming_to_rest
from robots.model.configuration import Configuration
from robots.model.robot import joint_space_of
from robots.trajectory.editing import reaching, rescaled, with_segments
from robots.trajectory.proof import Exemption
from robots.trajectory.segments import Kind
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

# An arm that is leaving a touch moves at this fraction of its limits' speed.
_ESCAPE_SPEED = 0.5

_Cleared: TypeAlias = tuple[Space, FloatArray, ContactEscape | None, list[ContactEscape]]


def free_move(space: Space, start: Configuration, goal: Goal, options: Options) -> Trajectory:
    """With its `goal_index`, and without regard to `duration`. A moving start must be within the pace."""
    if options.joints is not None:
        space = active_joints.moving(space, options.joints)
        goal = active_joints.goals_within(space.robot, options.joints, start, goal)
    if is_one_configuration(goal):
        return reaching(_to_joint_values(clear_ends(space, start, goal, options.recover), options, None), 0)
    search, seed, deadline = _ShortSearch(space, start, options), options.seed, options.deadline
    goals = goal_set(space, start, goal, seed, deadline, search.has_route, options.recover)
    try:
        return _to_any(space, start, goals, options, search)
    except NoRouteError:
        # Another planner may move only some of the joints, and so need a goal that has not been solved yet.
        if options.planner is rrt_connect:
            raise
    return _to_any(space, start, goal_set(space, start, goal, seed, deadline, None, options.recover), options, None)


class _ShortSearch:
    """Tells whether the goals that have been solved so far will do, and keeps the `route` if that can be used.

    If they will, it also keeps what `clear_ends` gave for them.
    """

    def __init__(self, space: Space, start: Configuration, options: Options) -> None:
        self._space, self._start, self._options = space, start, options
        self.route: pipeline.Route | None = None
        self.cleared: _Cleared | None = None

    def has_route(self, goals: FloatArray) -> bool:
        options = self._options
        space, ends, *_ = cleared = clear_ends(self._space, self._start, goals, options.recover)
        if pipeline.is_default(space, options.planner, PROFILES[options.pace.profile]):
            self.route = pipeline.in_one_call(space, ends, options.seed, options.deadline, SLICES_BEFORE_WIDENING)
            found = self.route is not None
        else:
            found = connect(space, ends, options.seed, options.deadline, slices=SLICES_BEFORE_WIDENING) is not None
        self.cleared = cleared if found else None
        return found


def _to_any(
    space: Space, start: Configuration, goals: GoalSet, options: Options, search: _ShortSearch | None
) -> Trajectory:
    cleared = (search and search.cleared) or clear_ends(space, start, goals.rows, options.recover)
    motion = _to_joint_values(cleared, options, search.route if search else None)
    return reaching(motion, goals.owner_of(space.robot, motion.end))


def _to_joint_values(cleared: _Cleared, options: Options, route: pipeline.Route | None) -> Trajectory:
    space, ends, escape, arrivals = cleared
    robot, profile = space.robot, PROFILES[options.pace.profile]
    if options.joints is not None:
        active_joints.require_locked_ends(robot, ends)
    if escape and options.start_velocity is not None:
        raise PlanningError("a moving start must be free, and touch nothing", escape.stuck)
    measured = escape.stuck if escape else ends[0]
    is_plain = options.start_velocity is None and not idle_branches(robot, ends)
    if is_plain and pipeline.is_default(space, options.planner, profile):
        motion = _in_one_call(space, ends, options, route)
        if not (escape or arrivals):
            return motion
    else:
        motion = _step_by_step(space, ends, options, measured)
    if escape:
        motion = _in_contact(space, escape, escape.edge, options, measured).then(motion)
    for arrival in arrivals:
        if pipeline.miss(space, motion.end, arrival.clear[None]) < 1e-9:
            # A continuous joint may have reached the same pose whole turns away.
            end = arrival.stuck + np.where(robot.wraps, motion.end - arrival.clear, 0.0)
            edge = swept_as_proven(np.array([motion.end, end]), None)
            motion = motion.then(_in_contact(space, arrival, edge, options, measured))
            break
    return active_joints.require_locked_still(robot, motion)


def at_pace(motion: Trajectory, kind: Kind, pace: Pace, joints: tuple[str, ...] | None) -> Trajectory:
    """A motion that was timed for `pace.at_full_speed()`, slowed, as one segment."""
    motion = motion if pace.speed == 1 else motion.scaled(pace.speed)
    duration = motion.duration
    return with_segments(motion, (pace.segment(kind, 0.0, duration, joints),) if duration else ())


def _in_one_call(space: Space, ends: FloatArray, options: Options, route: pipeline.Route | None) -> Trajectory:
    pace, motion = options.pace, None
    if options.effort == 1:
        route = route or pipeline.in_one_call(space, ends, options.seed, options.deadline)
    validator = validator_of(space)
    has_torque = validator.dynamics is not None and not validator.dynamics.is_default
    is_timed_again = has_torque or caps_for(space.robot, validator.held, pace)
    # Most curves are within their efforts as they are, which the gate then has to find only once.
    if route and options.effort == 1 and pace.profile == "trapezoid" and not is_timed_again:
        motion = proven_or_none(space, route.parabolas)
    if motion is None:
        limits = Limits.in_space(space, joint_space_of(space.robot).movable, pace.at_full_speed())
        timing = PathTiming(space, limits, PROFILES[pace.profile], options.seed, options.deadline)
        timing, route = pipeline.by_default(timing, ends, options.effort, route)
        curve = timing.shaped(*route)
        likely = timing.if_efforts_allow(*route, curve)
        motion = proven_or_none(space, likely) if likely else None
        motion = motion or proven(space, timing.within_limits(curve, route.parabolas))
    return at_pace(motion, "move", pace, options.joints)


def _step_by_step(space: Space, ends: FloatArray, options: Options, measured: FloatArray) -> Trajectory:
    """`measured` is where the whole move starts."""
    robot, pace, stop = space.robot, options.pace, None
    profile, seed, deadline = PROFILES[pace.profile], options.seed, options.deadline
    moving = joint_space_of(robot).movable | (ends != measured).any(axis=0)
    if options.start_velocity is None:
        limits = Limits.in_space(space, moving, pace.at_full_speed())
    else:
        velocity = options.start_velocity / options.pace.speed
        limits = Limits.in_space(space, moving | (velocity != 0), pace.at_full_speed())
        stop = coming_to_rest(space, ends[0], velocity, limits)
        ends = np.concatenate((stop.motion.end[None], ends[1:]))
    space, planner = keeping_idle_branches_still(space, ends, options.planner, seed, deadline)
    timing = PathTiming(space, limits, profile, seed, deadline)
    if stop:
        motion = pipeline.from_moving(timing, ends, planner, options.effort, stop, measured)
    else:
        motion = proven(*pipeline.step_by_step(timing, ends, planner, options.effort), starts=[measured])
    return at_pace(motion, "move", pace, options.joints)


def _in_contact(
    space: Space, way: ContactEscape, edge: Swept[FloatArray], options: Options, measured: FloatArray
) -> Trajectory:
    """Along an escape's own edge, or back along it."""
    slow = options.pace._replace(speed=_ESCAPE_SPEED * options.pace.speed)
    moving = joint_space_of(space.robot).movable | (edge.motion[0] != edge.motion[1])
    limits = Limits.in_space(space, moving, slow.at_full_speed())
    leg = edge.retimed(edges_within, limits, PROFILES[slow.profile]).retimed(rescaled, slow.speed)
    duration = leg.motion.duration
    exemption = Exemption(way.reason, 0.0, duration, way.edge.touching)
    motion = proven(with_same_reliefs(space, way.edge.reliefs), leg, [exemption], starts=[measured])
    return with_segments(motion, (slow.segment("contact", 0.0, duration, options.joints),) if duration else ())


def clear_ends(space: Space, start: Configuration, goal: Goal, recover: bool) -> _Cleared:
    """As `checked_ends`, where an end that needs a lift or a recovery is replaced by the free pose beyond it."""
    if not (recover or validator_of(space).held):
        return *checked_ends(space, start, goal), None, []
    ends = with_jaws_kept(space, read_ends(space, start, goal, recover))
    free = validator_of(space).are_free(ends)
    escape = None if free[0] else lift(space, ends[0]) or (recovery(space, ends[0]) if recover else None)
    lifts = [
        None if is_free or safety_fault(space, end, ends[0]) else lift(space, end)
        for end, is_free in zip(ends[1:], free[1:], strict=True)
    ]
    clear = [way.clear if way else end for way, end in zip([escape, *lifts], ends, strict=True)]
    for way in filter(None, [escape, *lifts]):
        space = with_contacts_asked(space, way.contacts)
    return (
        *checked_ends(space, clear[0], clear[1:] if len(clear) > 2 else clear[1]),
        escape,
        [way for way in lifts if way],
    )
