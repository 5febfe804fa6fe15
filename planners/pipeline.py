"""From checked ends to a swept curve: search, shorten, time and smooth.

`step_by_step` takes any planner and profile. `in_one_call` chains the same kernels for the defaults, without returning
to Python between them, and gives the same curve.
"""

import math
from collections.abc import Iterator

import numpy as np

from cspace.collision.kernel_api import open_model, open_workspace
from cspace.path import JointPath
from cspace.space import Space, validator_of
from planners.errors import PlanningError
from planners.proving import proven_path
from planners.request import Deadline
from planners.sampling import copy_row
from planners.search.planner import Planner
from planners.search.rrt_connect import after_pause, no_route, rrt_connect, search_for
from planners.search.rrt_connect_kernels import PAUSED, Search, begin_search, grow_trees
from planners.smoothing.parabolic_shortcutting import (
    ATTEMPTS,
    Smoothing,
    begin_along,
    new_smoothing,
    smooth_further,
    smoothed,
    smoothed_curve,
)
from planners.smoothing.path_shortcutting import Shortening, begin_shortening, new_shortening, shorten, shorten_further
from planners.timing.limits import Limits
from planners.timing.path_timing import timed
from planners.timing.profiles import PROFILES, Profile
from robots._jit.bundle import Address, Bundle, integer, nested, opener
from robots._jit.compiler import kernel
from robots.errors import Cause
from robots.model.configuration import LIMIT_NOISE
from robots.model.robot import joint_space_of
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

_BEGINNING, _SEARCHING, _SHORTENING, _SMOOTHING, _DONE, _NO_ROUTE, _NO_ROOM = range(7)
_USUAL_WAYPOINTS = 100


class _Pipeline(Bundle):
    search: Search = nested(Search)
    shortening: Shortening = nested(Shortening)
    smoothing: Smoothing = nested(Smoothing)
    # The number of waypoints in the search's route.
    count: int = integer()


_open_pipeline = opener(_Pipeline)


def is_default(space: Space, planner: Planner, profile: Profile, effort: float) -> bool:
    """Whether `in_one_call` can stand for `step_by_step`."""
    usual = planner is rrt_connect and profile is PROFILES["trapezoid"] and effort == 1
    return usual and joint_space_of(space.robot).rates is not None


def step_by_step(
    space: Space,
    ends: FloatArray,
    seed: int,
    deadline: Deadline,
    planner: Planner,
    profile: Profile,
    effort: float,
    limits: Limits,
    lead_in: Trajectory | None,
) -> tuple[Space, Trajectory]:
    """The curve, and the space that it is swept in. `lead_in` brings a moving arm to rest at the first end."""
    candidates = (
        (own_space, timed(own_space, path, limits, profile, seed, lead_in))
        for own_space, path in _paths(space, ends, planner, seed, int(effort), deadline)
    )
    own_space, curve = min(candidates, key=lambda candidate: candidate[1].duration)
    if effort > 1 and profile is PROFILES["trapezoid"]:
        curve = smoothed(space, curve, limits, int(ATTEMPTS * effort), seed + 1)
    return own_space, curve


def _paths(
    space: Space, ends: FloatArray, planner: Planner, seed: int, count: int, deadline: Deadline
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
        if np.abs(path.waypoints[0] - ends[0]).max() > 1e-9 or miss(space, path.waypoints[-1], ends[1:]) > 1e-9:
            raise PlanningError("the planner's path does not run from the start to a goal; a partial path is not used")
        _require_grip_kept(space, path, ends)
        yield own_space, shorten(own_space, path)


def _require_grip_kept(space: Space, path: JointPath, ends: FloatArray) -> None:
    """No check sees an object slip from jaws that open on the way."""
    if not validator_of(space).held:
        return
    strays = (path.waypoints < ends.min(axis=0) - LIMIT_NOISE) | (path.waypoints > ends.max(axis=0) + LIMIT_NOISE)
    for joint in np.flatnonzero(strays.any(axis=0) & ~joint_space_of(space.robot).active)[:1]:
        name = space.robot.joint_names[joint]
        message = f"the planner's path moves joint {name!r}, which must stay as it is while something is held"
        raise PlanningError(message, cause=Cause("grasp", joint=name))


def miss(space: Space, q: FloatArray, goals: FloatArray) -> float:
    return float(np.abs(joint_space_of(space.robot).difference(q, goals)).max(axis=1).min())


def in_one_call(
    space: Space, ends: FloatArray, seed: int, deadline: Deadline, slices: float = math.inf
) -> Trajectory | None:
    """Between checked ends, for a robot whose speed and acceleration limits are all known. All of it is swept.

    It gives None only if its search has a number of `slices` of effort, and finds no route in them.
    """
    validator, robot = validator_of(space), space.robot
    jobs, search = validator.jobs, search_for(space, len(ends))
    # Robots that differ only in these share their tables.
    key = joint_space_of(robot).rates, joint_space_of(robot).active.tobytes()
    job = jobs.reuse(_Pipeline, key, lambda: _Pipeline(search=search, **_room_for(space, _USUAL_WAYPOINTS)))
    if job.search is not search:
        job = job.replaced(search=search)
    stage, (model, workspace) = _BEGINNING, validator.addresses
    with jobs:
        while (stage := _advance(model, workspace, job.address, ends, seed, stage)) != _DONE:
            slices -= stage == _SEARCHING
            if slices <= 0 or (stage == _NO_ROUTE and slices < math.inf):
                return None
            if stage == _NO_ROUTE:
                raise no_route(space, ends)
            if stage == _SEARCHING:
                job = job.replaced(search=after_pause(job.search, space, ends, deadline))
            if stage == _NO_ROOM:
                job = job.replaced(**_room_for(space, job.count))
        return smoothed_curve(job.smoothing, robot.joint_names)


def _room_for(space: Space, count: int) -> dict[str, Bundle]:
    robot = space.robot
    shortening = new_shortening(count, len(robot.joint_names))
    corners = len(shortening.waypoints)
    return {
        "shortening": shortening,
        "smoothing": new_smoothing(robot, Limits.of(robot, joint_space_of(robot).active, 2), 3 * corners, corners),
    }


@kernel
def _advance(model_at: Address, workspace_at: Address, job_at: Address, ends: FloatArray, seed: int, stage: int) -> int:
    """Go on from a stage for a slice of effort, and give the stage that is reached."""
    model, workspace, job = open_model(model_at), open_workspace(workspace_at), _open_pipeline(job_at)
    search, shortening, workspace.effort = job.search, job.shortening, 0
    if stage <= _SEARCHING:
        job.count = begin_search(model, workspace, search, ends, seed) if stage == _BEGINNING else PAUSED
        if job.count == PAUSED:
            job.count = grow_trees(model, workspace, search, len(ends) - 1, False, math.inf)
        if job.count <= 0:
            return _SEARCHING if job.count == PAUSED else _NO_ROUTE
    if stage <= _SEARCHING or stage == _NO_ROOM:
        if job.count > shortening.room:
            return _NO_ROOM
        for row in range(job.count):
            copy_row(search.route[row], shortening.waypoints[row])
        begin_shortening(shortening, job.count)
    if stage != _SMOOTHING:
        if not shorten_further(model, workspace, shortening):
            return _SHORTENING
        begin_along(job.smoothing, shortening.waypoints, shortening.count, ATTEMPTS, seed)
    return _DONE if smooth_further(model, workspace, job.smoothing) else _SMOOTHING
