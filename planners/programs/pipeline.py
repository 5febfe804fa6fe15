"""From checked ends to a swept curve: search, shorten, time and smooth.

`step_by_step` takes any planner, profile and limits. `in_one_call` chains the same kernels for the defaults, without
returning to Python between them, and leaves the search's route unswept, since shortening replaces most of it. The curve
is the same, unless that route is blocked.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from cspace.collision.kernel_api import open_model, open_workspace
from cspace.path import JointPath
from cspace.space import Space, validator_of
from cspace.validation.swept import Swept, swept_as_proven, swept_by
from planners.errors import PlanningError, PlanningTimeoutError
from planners.goals.deadline import IMPROVING, Deadline
from planners.goals.ends import checked_ends
from planners.goals.proving import proven, proven_or_none, proven_path
from planners.inverse_kinematics.sampling import copy_row
from planners.search.planner import Planner
from planners.search.rrt_connect import Pauses, rrt_connect, search_for
from planners.search.rrt_connect_kernels import PAUSED, Search, begin_search, grow_trees
from planners.smoothing.parabolas import Smoothing, begin_along, new_smoothing, smoothed_curve
from planners.smoothing.parabolic_shortcutting import smooth_further
from planners.smoothing.path_shortcutting import (
    FINISHED,
    UNFINISHED,
    Shortening,
    begin_shortening,
    new_shortening,
    shorten_further,
    shortened,
)
from planners.smoothing.path_timing import PathTiming
from planners.timing.limits import Limits
from planners.timing.polyline import corners_of
from planners.timing.profiles import Profile
from planners.timing.stopping import Stop
from robots._jit.bundle import Address, Bundle, integer, nested, opener
from robots._jit.compiler import kernel
from robots.errors import Cause
from robots.model.configuration import LIMIT_NOISE
from robots.model.robot import joint_space_of
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

_BEGINNING, _BEGINNING_AGAIN, _SEARCHING, _SHORTENING, _SMOOTHING, _DONE, _NO_ROUTE, _NO_ROOM = range(8)
_USUAL_WAYPOINTS = 100


class _Pipeline(Bundle):
    search: Search = nested(Search)
    shortening: Shortening = nested(Shortening)
    smoothing: Smoothing = nested(Smoothing)
    # The number of waypoints in the search's route.
    count: int = integer()


_open_pipeline = opener(_Pipeline)


class Route(NamedTuple):
    """A short path, and the curve of parabolas that was made from it."""

    corners: Swept[FloatArray]
    parabolas: Swept[Trajectory]


def is_default(space: Space, planner: Planner, profile: Profile) -> bool:
    """Whether `in_one_call` can stand for the first steps of `step_by_step`."""
    usual = planner is rrt_connect and profile.blends and validator_of(space).narrowest is None
    return usual and joint_space_of(space.robot).rates is not None


def by_default(timing: PathTiming, ends: FloatArray, effort: float, found: Route | None) -> tuple[PathTiming, Route]:
    """The route that `step_by_step` times, where `is_default` holds. `found` is the result of `in_one_call`, if any."""
    space, seed, deadline = timing.space, timing.seed, timing.deadline

    def within_torque(own: PathTiming, route: Route) -> tuple[PathTiming, Route]:
        """Where that lowers the accelerations, the corners need wider blends."""
        return own, route if own.has_full_rates(route.corners) else Route(route.corners, own.parabolas(route.corners))

    if found and effort == 1:
        return within_torque(timing, found)

    def routes() -> Iterator[tuple[PathTiming, Route]]:
        yield within_torque(timing, cast(Route, found or in_one_call(space, ends, seed, deadline)))
        for other in itertools.islice(_seeds(timing, effort), 1, None):
            with _having_a_route(deadline):
                route = cast(Route, in_one_call(space, ends, other, deadline))
            yield within_torque(replace(timing, seed=other), route)

    return _best(routes(), len(ends) - 1, effort)


def step_by_step(
    timing: PathTiming, ends: FloatArray, planner: Planner, effort: float
) -> tuple[Space, Swept[Trajectory]]:
    """The curve, and the space that it is swept in."""
    paths = _paths(timing, ends, planner, effort)
    if not timing.profile.blends:
        return _fastest((own.space, own.from_rest(corners)) for own, corners in paths)
    if validator_of(timing.space).narrowest:
        return _fastest((own.space, own.along_constraints(corners, effort)) for own, corners in paths)
    routes = ((own, Route(corners, own.parabolas(corners))) for own, corners in paths)
    timing, best = _best(routes, len(ends) - 1, effort)
    return timing.space, timing.from_rest(*best)


def from_moving(
    timing: PathTiming, ends: FloatArray, planner: Planner, effort: float, stop: Stop, measured: FloatArray
) -> Trajectory:
    """The proven motion of an arm that `stop` would bring to rest at the first end."""
    is_usual = is_default(timing.space, planner, timing.profile)
    paths = list(_usual_paths(timing, ends, effort) if is_usual else _paths(timing, ends, planner, effort))

    def fastest(limits: Limits) -> tuple[Space, Swept[Trajectory]]:
        return _fastest(
            (own.space, own.with_limits(limits).from_moving(corners, stop, effort**0.5)) for own, corners in paths
        )

    # Most curves are within their efforts as they are, which the gate then has to find only once.
    limits = timing.limits
    is_likely = limits.dynamics and not (limits.has_torque or limits.caps)
    motion = proven_or_none(*fastest(limits.without_efforts()), starts=[measured]) if is_likely else None
    return motion or proven(*fastest(limits), starts=[measured])


def _fastest(curves: Iterator[tuple[Space, Swept[Trajectory]]]) -> tuple[Space, Swept[Trajectory]]:
    return min(curves, key=lambda candidate: candidate[1].motion.duration)


def _best(routes: Iterator[tuple[PathTiming, Route]], goals: int, effort: float) -> tuple[PathTiming, Route]:
    """The fastest route is smoothed further, with all the effort again."""
    timing, best = next(routes)
    if effort > 1:
        # Another search would only find the same straight line.
        for own, route in routes if len(best.corners.motion) > 2 or goals > 1 else ():
            if route.parabolas.motion.duration < best.parabolas.motion.duration:
                timing, best = own, route
        best = best._replace(parabolas=timing.polished(*best, effort))
    return timing, best


def _seeds(timing: PathTiming, effort: float) -> Iterator[int]:
    """One for each search."""
    for number in range(int(effort)):
        if number:
            timing.deadline.check(IMPROVING)
        yield timing.seed + number * 1_000_003


@contextlib.contextmanager
def _having_a_route(deadline: Deadline) -> Iterator[None]:
    """A further search that runs out of time must not say that no route was found."""
    try:
        yield
    except PlanningTimeoutError:
        raise deadline.passed(IMPROVING) from None


def _paths(
    timing: PathTiming, ends: FloatArray, planner: Planner, effort: float
) -> Iterator[tuple[PathTiming, Swept[FloatArray]]]:
    """The corners of short paths, each with a timing for the space that it is proven in."""
    space, deadline = timing.space, timing.deadline
    for number, seed in enumerate(_seeds(timing, effort)):
        timeout = max(deadline.left, 1e-9) if number else deadline.seconds
        with _having_a_route(deadline) if number else contextlib.nullcontext():
            found = planner(space, ends[0].copy(), ends[1:].copy(), seed=seed, timeout=timeout)
        own_space, path = proven_path(space, found)
        if np.abs(path.waypoints[0] - ends[0]).max() > 1e-9 or miss(space, path.waypoints[-1], ends[1:]) > 1e-9:
            raise PlanningError("the planner's path does not run from the start to a goal; a partial path is not used")
        _require_grip_kept(space, path, ends)
        own = replace(timing, space=own_space, seed=seed)
        if isinstance(found, JointPath) and found.as_is:
            own = replace(own, profile=replace(timing.profile, blends=False))
        elif not (validator_of(space).narrowest and timing.profile.blends):
            path = shortened(own_space, path, by_time=True)
        edges = swept_as_proven(path.waypoints, path.proof)
        yield own, edges.retimed(corners_of) if len(path.waypoints) > 2 else edges


def _usual_paths(timing: PathTiming, ends: FloatArray, effort: float) -> Iterator[tuple[PathTiming, Swept[FloatArray]]]:
    """As `_paths`, where `is_default` holds."""
    space, ends = checked_ends(timing.space, ends[0], ends[1:])
    for number, seed in enumerate(_seeds(timing, effort)):
        with _having_a_route(timing.deadline) if number else contextlib.nullcontext():
            corners, _ = cast(Route, _advanced(space, ends, seed, timing.deadline, math.inf, smooths=False))
        yield PathTiming(space, timing.limits, timing.profile, seed, timing.deadline), corners


def _require_grip_kept(space: Space, path: JointPath, ends: FloatArray) -> None:
    """No check sees an object slip from jaws that open on the way."""
    if not validator_of(space).held:
        return
    strays = (path.waypoints < ends.min(axis=0) - LIMIT_NOISE) | (path.waypoints > ends.max(axis=0) + LIMIT_NOISE)
    if (slips := strays.any(axis=0) & ~joint_space_of(space.robot).active).any():
        name = space.robot.joint_names[slips.argmax()]
        message = f"the planner's path moves joint {name!r}, which must stay as it is while something is held"
        raise PlanningError(message, cause=Cause("grasp", joint=name))


def miss(space: Space, q: FloatArray, goals: FloatArray) -> float:
    return float(np.abs(joint_space_of(space.robot).difference(q, goals)).max(axis=1).min())


def in_one_call(
    space: Space, ends: FloatArray, seed: int, deadline: Deadline, slices: float = math.inf
) -> Route | None:
    """Between checked ends, for a robot whose speed and acceleration limits are all known.

    It gives None only if its search has a number of `slices` of work, and finds no route in them.
    """
    return cast("Route | None", _advanced(space, ends, seed, deadline, slices, smooths=True))


def _advanced(
    space: Space, ends: FloatArray, seed: int, deadline: Deadline, slices: float, smooths: bool
) -> Route | tuple[Swept[FloatArray], None] | None:
    validator, robot = validator_of(space), space.robot
    jobs, joints = validator.jobs, joint_space_of(robot)
    search = search_for(space, len(ends), jobs)
    # Robots that differ only in these share their tables.
    key = joints.rates, joints.active_key
    job = jobs.reuse(_Pipeline, key, lambda: _Pipeline(search=search, **_room_for(space, _USUAL_WAYPOINTS)))
    if job.search is not search:
        job = job.replaced(search=search)
    stage, (model, workspace), pauses = _BEGINNING, validator.addresses, None
    with jobs:
        while (stage := _advance(model, workspace, job.address, ends, seed, stage, smooths)) != _DONE:
            if stage in (_SEARCHING, _NO_ROUTE):
                pauses = pauses or Pauses(space, ends, deadline, slices)
                if not (search_on := pauses.after(job.search, job.count)):
                    return None
                job = job.replaced(search=search_on)
            elif stage == _NO_ROOM:
                job = job.replaced(**_room_for(space, job.count))
            else:
                deadline.check(IMPROVING)
        path = job.shortening.path
        corners = swept_by(validator, path.waypoints[: path.count].copy())
        if not smooths:
            return corners, None
        return Route(corners, swept_by(validator, smoothed_curve(job.smoothing, robot.joint_names)))


def _room_for(space: Space, count: int) -> dict[str, Bundle]:
    robot = space.robot
    shortening = new_shortening(robot, count, by_time=True)
    corners = len(shortening.path.waypoints)
    return {
        "shortening": shortening,
        "smoothing": new_smoothing(robot, Limits.of(robot, joint_space_of(robot).active, 2), 3 * corners, corners),
    }


@kernel
def _advance(
    model_at: Address, workspace_at: Address, job_at: Address, ends: FloatArray, seed: int, stage: int, smooths: bool
) -> int:
    """Go on from a stage for a slice of work, and give the stage that is reached."""
    model, workspace, job = open_model(model_at), open_workspace(workspace_at), _open_pipeline(job_at)
    search, shortening = job.search, job.shortening
    if stage <= _SEARCHING:
        job.count = PAUSED
        if stage < _SEARCHING:
            job.count = begin_search(model, workspace, search, ends, seed, stage == _BEGINNING_AGAIN)
        if job.count == PAUSED:
            job.count = grow_trees(model, workspace, search, len(ends) - 1, False, math.inf)
        if job.count <= 0:
            return _SEARCHING if job.count == PAUSED else _NO_ROUTE
    if stage <= _SEARCHING or stage == _NO_ROOM:
        if job.count > shortening.room:
            return _NO_ROOM
        for row in range(job.count):
            copy_row(search.route[row], shortening.path.waypoints[row])
        begin_shortening(shortening, job.count, search.sweeps != 0)
    if stage != _SMOOTHING:
        outcome = shorten_further(model, workspace, shortening)
        if outcome != FINISHED:
            return _SHORTENING if outcome == UNFINISHED else _BEGINNING_AGAIN
        if not smooths:
            return _DONE
        begin_along(job.smoothing, shortening.path.waypoints, shortening.path.count, seed)
    return _DONE if smooth_further(model, workspace, job.smoothing) else _SMOOTHING
