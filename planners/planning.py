"""The one call: search, shorten, time, prove."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from cspace.path import JointPath
from cspace.space import Space, granting, validator_of
from planners.contact_escape import Departure, lift, recovery
from planners.errors import PlanningError
from planners.pipeline import plan_in_one_call
from planners.proving import proven, proven_path
from planners.request import Deadline, Goal, checked_effort, checked_ends, checked_speed, read_ends
from planners.sampling import checked_seed
from planners.search.rrt_connect import rrt_connect
from planners.smoothing.parabolic_shortcutting import ATTEMPTS, blended
from planners.smoothing.path_shortcutting import shorten
from planners.timing.limits import Limits
from planners.timing.path_timing import coming_to_rest, timed
from planners.timing.polyline import along_edges
from planners.timing.profiles import PROFILES, profile_named
from robots.model.configuration import Configuration, as_configuration
from robots.model.robot import joint_space_of
from robots.trajectory.editing import lasting
from robots.trajectory.proof import Exemption
from robots.trajectory.trajectory import Trajectory
from robots.values import Array, positive

# An arm that is leaving a touch moves at this share of its limits' speed.
_DEPARTURE_SPEED = 0.5
# A measured speed may be off by this fraction of its limit.
_SPEED_NOISE = 0.02
# A curve that is slowed without end loses its highest powers to underflow.
_MAX_DURATION = 1e9


class Planner(Protocol):
    """Finds a path from `start` to any row of `goals`. It need not prove or shorten it."""

    def __call__(self, space: Space, start: Array, goals: Array, /, *, seed: int, timeout: float) -> JointPath: ...


def plan(
    space: Space,
    start: Configuration,
    goal: Goal,
    *,
    planner: Planner = rrt_connect,
    profile: str = "trapezoid",
    effort: float = 1.0,
    speed: float = 1.0,
    duration: float | None = None,
    start_velocity: Configuration | None = None,
    recover: bool = False,
    seed: int = 0,
    timeout: float = 10.0,
) -> Trajectory:
    """A proven trajectory from `start` to the goal, or to any of a list of goals.

    - `profile`: "trapezoid" and "jerk_limited" blend through corners. "linear" (limited in speed only), "smooth" and
      "minimum_jerk" stop at them.
    - `effort`: 2 or more buys a quicker motion with about that many times the computing.
    - `speed`: a share of full speed. `duration`: the seconds that the motion must take.
    - `start_velocity`: the joints' speeds, if the arm is moving. One that is up to 2% too fast is taken as noise.
    - `recover`: if the start is past a limit or touching, first make a short move out. The proof exempts that move.
    - `timeout`: seconds for all searching. Running out raises, and never gives a worse result.
    """
    deadline, seed, chosen = Deadline(timeout), checked_seed(seed), profile_named(profile)
    checked_effort(effort)
    checked_speed(speed)
    if duration is not None and positive(duration, "duration", PlanningError) > _MAX_DURATION:
        raise PlanningError(f"duration must be at most {_MAX_DURATION:g} seconds, not {duration!r}")
    space, ends, departure, arrivals = clear_ends(space, start, goal, recover, seed)
    velocity = _start_velocity(space, ends[0], start_velocity)
    if velocity is not None and (departure or profile != "trapezoid" or speed != 1 or duration is not None):
        raise PlanningError(
            "a moving start must be free, and takes only the trapezoid profile, with no speed or duration"
        )
    robot = space.robot
    usual = planner is rrt_connect and profile == "trapezoid" and effort == 1 and joint_space_of(robot).rates
    if usual and velocity is None and not (departure or arrivals):
        return _paced(proven(space, plan_in_one_call(space, ends, seed, deadline), swept=True), speed, duration)
    moving = (joint_space_of(robot).active & (robot.lower < robot.upper)) | (
        ends != (departure.stuck if departure else ends[0])
    ).any(axis=0)
    limits = Limits.of(robot, moving if velocity is None else moving | (velocity != 0), chosen.needs)

    lead_in = None if velocity is None else coming_to_rest(space, ends[0], velocity, limits)
    if lead_in:
        ends = np.vstack([lead_in.end, ends[1:]])
    candidates = (
        (own_space, timed(own_space, path, limits, chosen, seed, lead_in))
        for own_space, path in _paths(space, ends, planner, seed, int(effort), deadline)
    )
    own_space, curve = min(candidates, key=lambda candidate: candidate[1].duration)
    if effort > 1 and chosen is PROFILES["trapezoid"]:
        curve = blended(space, curve, limits, int(ATTEMPTS * effort), seed + 1)
    measured = departure.stuck if departure else curve.start
    trajectory = proven(own_space, curve, swept=True, starts=[measured])

    def exempt_leg(way: Departure, start: Array, end: Array) -> Trajectory:
        leg = along_edges(np.array([start, end]), limits, chosen).scaled(_DEPARTURE_SPEED)
        exemption = Exemption(way.reason, 0.0, leg.duration, way.pairs)
        return proven(granting(space, way.reliefs), leg, [exemption], swept=True, starts=[measured])

    if departure:
        trajectory = exempt_leg(departure, departure.stuck, departure.clear).then(trajectory)
    for arrival in arrivals:
        if _miss(space, trajectory.end, arrival.clear[None]) < 1e-9:
            # A continuous joint may have reached the same pose whole turns away.
            end = arrival.stuck + np.where(robot.wraps, trajectory.end - arrival.clear, 0.0)
            trajectory = trajectory.then(exempt_leg(arrival, trajectory.end, end))
            break
    return _paced(trajectory, speed, duration)


def clear_ends(
    space: Space, start: Configuration, goal: Goal, recover: bool, seed: int = 0
) -> tuple[Space, Array, Departure | None, list[Departure]]:
    """As `checked_ends`, where an end that needs a lift or a recovery is replaced by the free pose beyond it."""
    if not isinstance(space, Space) or not (recover or validator_of(space).held):
        return *checked_ends(space, start, goal, seed), None, []
    ends = read_ends(space, start, goal, recover, seed)
    free = validator_of(space).are_free(ends)
    departure = None if free[0] else lift(space, ends[0]) or (recovery(space, ends[0]) if recover else None)
    lifts = [None if is_free else lift(space, end) for end, is_free in zip(ends[1:], free[1:], strict=True)]
    clear = [way.clear if way else end for way, end in zip([departure, *lifts], ends, strict=True)]
    return *checked_ends(space, clear[0], clear[1:]), departure, [way for way in lifts if way]


def _start_velocity(space: Space, start: Array, given: Configuration | None) -> Array | None:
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


def _paths(
    space: Space, ends: Array, planner: Planner, seed: int, count: int, deadline: Deadline
) -> Iterator[tuple[Space, JointPath]]:
    """Short, proven paths from `count` searches, each with the space that it is proven in."""
    for attempt in range(count):
        if attempt:
            deadline.check(None, ends, f"{attempt} of the {count} searches that this effort asks for had ended")
        timeout = max(deadline.left, 1e-9) if attempt else deadline.seconds
        goals = ends[1:].copy()
        own_space, path = proven_path(
            space, planner(space, ends[0].copy(), goals, seed=seed + attempt * 1_000_003, timeout=timeout)
        )
        if np.abs(path.waypoints[0] - ends[0]).max() > 1e-9 or _miss(space, path.waypoints[-1], ends[1:]) > 1e-9:
            raise PlanningError("the planner's path does not run from the start to a goal; a partial path is not used")
        yield own_space, shorten(own_space, path)


def _miss(space: Space, q: Array, goals: Array) -> float:
    return float(np.abs(joint_space_of(space.robot).difference(q, goals)).max(axis=1).min())


def _paced(trajectory: Trajectory, speed: float, duration: float | None) -> Trajectory:
    trajectory = trajectory.scaled(speed)
    if duration is None:
        return trajectory
    if duration < trajectory.duration * (1 - 1e-12):
        raise PlanningError(
            f"the motion needs {trajectory.duration:.3f} s, more than the {duration:g} s asked for; "
            "allow longer, or raise the effort or the limits"
        )
    return lasting(trajectory, duration)
