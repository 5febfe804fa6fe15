"""Path pruning and shortcutting (Geraerts and Overmars, 2007): a proven path gets shorter, and stays proven."""

import math

import numpy as np

from cspace.collision.kernel_api import (
    SLICE_EFFORT,
    CollisionModel,
    Workspace,
    edge_is_free,
    open_model,
    open_workspace,
    sample_edge,
    sweep_edge,
)
from cspace.path import JointPath, search_record_of
from cspace.space import Space, validator_of
from planners.proving import found_path, proven_path
from planners.request import checked_effort
from planners.sampling import copy_row, distance, uniform
from robots._jit.bundle import Address, Bundle, integer, opener, table
from robots._jit.compiler import inline, internal, kernel, separate
from robots.arguments import explains_arguments
from robots.values import FloatArray, IntArray

_ATTEMPTS = 38
_USUAL_WAYPOINTS = 200
# A change must save this fraction of the path's length to be worth checking.
_MIN_GAIN = 0.012


class Shortening(Bundle):
    # The path is the first `count` rows. The last two rows hold a change that is being tried.
    waypoints: FloatArray = table(np.float64, 2)
    random: IntArray = table(np.uint64)
    count: int = integer()
    # The most waypoints that a path may begin with.
    room: int = integer()
    effort: int = integer()
    attempts: int = integer()
    # The waypoint from which to skip ahead next.
    cursor: int = integer()


_open_job = opener(Shortening)


@explains_arguments
def shorten(space: Space, path: JointPath, *, effort: float = 1.0) -> JointPath:
    """A path with the same ends that is no longer, and proven. A path that collides is an error.

    More `effort` tries that many times the changes, and settles for smaller gains.
    """
    rounds = 1 if effort == 1 else int(checked_effort(effort))
    space, path = proven_path(space, path)
    (count, joints), validator = path.waypoints.shape, validator_of(space)
    if count <= 2:
        return path
    if rounds != 1 or count > _USUAL_WAYPOINTS:
        job = new_shortening(count, joints, rounds)
    else:
        job = validator.jobs.reuse(Shortening, None, lambda: new_shortening(_USUAL_WAYPOINTS, joints))
    waypoints, arguments = job.waypoints, (*validator.addresses, job.address)
    with validator.jobs:
        waypoints[:count] = path.waypoints
        count = _shorten(*arguments, count)
        while not count:
            count = _shorten(*arguments, 0)
        return found_path(waypoints[:count].copy(), space, search_record_of(path))


def new_shortening(room: int, joints: int, effort: int = 1) -> Shortening:
    waypoints = np.empty((room + _ATTEMPTS * effort + 2, joints))
    return Shortening(waypoints=waypoints, random=np.empty(1, np.uint64), room=room, effort=effort)


@kernel
def _shorten(model_at: Address, workspace_at: Address, job_at: Address, count: int) -> int:
    """Begin with `count` waypoints, or go on if that is zero. Gives the final count, or zero to pause."""
    workspace, job = open_workspace(workspace_at), _open_job(job_at)
    workspace.effort = 0
    if count:
        begin_shortening(job, count)
    return job.count if shorten_further(open_model(model_at), workspace, job) else 0


@inline
def begin_shortening(job: Shortening, count: int) -> None:
    job.count, job.attempts, job.cursor, job.random[0] = count, 0, 0, 0


@separate
def shorten_further(model: CollisionModel, workspace: Workspace, job: Shortening) -> bool:
    """Gives False if the slice of effort ran out first."""
    while workspace.effort < SLICE_EFFORT:
        if job.cursor < job.count - 2:
            _skip_ahead(model, workspace, job)
        elif job.attempts < _ATTEMPTS * job.effort and job.count > 2:
            _try_change(model, workspace, job, _MIN_GAIN / job.effort**1.5)
            job.attempts += 1
            job.cursor = 0 if job.attempts == _ATTEMPTS * job.effort else job.count
        else:
            return True
    return False


@inline
def _splice(job: Shortening, first: int, end: int, added: int) -> None:
    """Make `added` rows stand where the rows from `first` to `end` did."""
    rows, shift = job.waypoints, added - (end - first)
    for offset in range(job.count - end):
        row = end + offset if shift < 0 else job.count - 1 - offset
        copy_row(rows[row], rows[row + shift])
    job.count += shift


@inline
def _skip_ahead(model: CollisionModel, workspace: Workspace, job: Shortening) -> None:
    rows, here = job.waypoints, job.cursor
    there = job.count - 1
    while there > here + 1:
        if edge_is_free(model, workspace, rows[here], rows[there], True):
            _splice(job, here + 1, there, 0)
            break
        there -= 1 + (there - here) // 8
    job.cursor += 1


@internal
def _try_change(model: CollisionModel, workspace: Workspace, job: Shortening, least_gain: float) -> None:
    """Cut a corner, or pull it towards the line between its neighbours."""
    rows, joints = job.waypoints, job.waypoints.shape[1]
    length = 0.0
    for row in range(job.count - 1):
        length += distance(rows[row], rows[row + 1])
    index = 1 + int(uniform(job.random) * (job.count - 2))
    before, corner, after, first, second = rows[index - 1], rows[index], rows[index + 1], rows[-2], rows[-1]
    to_corner, from_corner = distance(before, corner), distance(corner, after)
    if uniform(job.random) < 0.3:
        back, ahead = uniform(job.random), uniform(job.random)
        for joint in range(joints):
            first[joint] = corner[joint] + (before[joint] - corner[joint]) * back
            second[joint] = corner[joint] + (after[joint] - corner[joint]) * ahead
        gain = to_corner * back + from_corner * ahead - distance(first, second)
        if gain > 2 * least_gain * length and edge_is_free(model, workspace, first, second, True):
            _splice(job, index, index + 1, 2)
            copy_row(first, rows[index])
            copy_row(second, rows[index + 1])
        return
    along, pull = to_corner / (to_corner + from_corner + 1e-300), min(1.0, 0.5 + uniform(job.random))
    for joint in range(joints):
        on_line = before[joint] + (after[joint] - before[joint]) * along
        first[joint] = corner[joint] + (on_line - corner[joint]) * (pull if uniform(job.random) < 0.5 else 0.0)
    gain = to_corner + from_corner - distance(before, first) - distance(first, after)
    if (
        gain > least_gain * length
        and sample_edge(model, workspace, before, first, math.inf, True)
        and sample_edge(model, workspace, first, after, math.inf, True)
        and sweep_edge(model, workspace, before, first, True)
        and sweep_edge(model, workspace, first, after, True)
    ):
        copy_row(first, corner)
