"""The default plan in one call: search, shorten, time and blend, with the GIL released throughout."""

import math

from cspace.collision.model.tables import open_model, open_workspace
from cspace.space import Space, validator_of
from planners.request import Deadline
from planners.sampling import copy_row
from planners.search.rrt_connect import after_pause, no_route, search_for
from planners.search.rrt_connect_kernels import PAUSED, Search, begin_search, grow_trees
from planners.smoothing.parabolic_shortcutting import (
    ATTEMPTS,
    Blending,
    begin_along,
    blend_further,
    blended_curve,
    new_blending,
)
from planners.smoothing.path_shortcutting import Shortening, begin_shortening, new_shortening, shorten_further
from planners.timing.limits import Limits
from robots._jit.bundle import Address, Bundle, integer, nested, opener
from robots._jit.compiler import kernel
from robots.model.robot import joint_space_of
from robots.trajectory.trajectory import Trajectory
from robots.values import Array

_BEGINNING, _SEARCHING, _SHORTENING, _BLENDING, _DONE, _NO_ROUTE, _NO_ROOM = range(7)
_USUAL_WAYPOINTS = 100


class _Pipeline(Bundle):
    search: Search = nested(Search)
    shortening: Shortening = nested(Shortening)
    blending: Blending = nested(Blending)
    # The number of waypoints in the search's route.
    count: int = integer()


_open_pipeline = opener(_Pipeline)


def plan_in_one_call(space: Space, ends: Array, seed: int, deadline: Deadline) -> Trajectory:
    """Between checked ends, for a robot whose speed and acceleration limits are all known. All of it is swept."""
    checker, robot = validator_of(space).checker, space.robot
    scratch, search = checker.compiled.scratch, search_for(space, len(ends))
    job = getattr(scratch, "pipeline", None)
    # Robots that differ only in their rates share their tables.
    if job is None or scratch.pipeline_rates != joint_space_of(robot).rates:
        job = scratch.pipeline = _Pipeline(search=search, **_room_for(space, _USUAL_WAYPOINTS))
        scratch.pipeline_rates = joint_space_of(robot).rates
    if job.search is not search:
        job = job.replaced(search=search)
    stage, model, workspace = _BEGINNING, checker.model.address, checker.compiled.workspace.address
    with scratch:
        while (stage := _advance(model, workspace, job.address, ends, seed, stage)) != _DONE:
            if stage == _NO_ROUTE:
                raise no_route(space, ends)
            if stage == _SEARCHING:
                job = job.replaced(search=after_pause(job.search, space, ends, deadline))
            if stage == _NO_ROOM:
                job = job.replaced(**_room_for(space, job.count))
        return blended_curve(job.blending, robot.joint_names)


def _room_for(space: Space, count: int) -> dict[str, Bundle]:
    robot = space.robot
    shortening = new_shortening(count, len(robot.joint_names))
    corners = len(shortening.waypoints)
    return {
        "shortening": shortening,
        "blending": new_blending(robot, Limits.of(robot, joint_space_of(robot).active, 2), 3 * corners, corners),
    }


@kernel
def _advance(model_at: Address, workspace_at: Address, job_at: Address, ends: Array, seed: int, stage: int) -> int:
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
    if stage != _BLENDING:
        if not shorten_further(model, workspace, shortening):
            return _SHORTENING
        begin_along(job.blending, shortening.waypoints, shortening.count, ATTEMPTS, seed)
    return _DONE if blend_further(model, workspace, job.blending) else _BLENDING
