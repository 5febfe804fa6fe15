"""Parabolic shortcutting (Hauser and Ng-Thow-Hing, 2010).

A stretch of a trajectory of parabolas is replaced by a faster motion between its two states, if that is proven free.
Corners are tried first, with blends that shrink until one passes. Then come random stretches, for as long as they pay:
each costs one unit of a credit, and each gain adds to it.

The fastest motion between two states moves every joint off its path, so with many joints it is seldom free. Most
shortcuts therefore keep near the old path, and only hurry along it.
"""

import math

import numpy as np

from cspace.collision.kernel_api import (
    SLICE_WORK,
    CollisionModel,
    Workspace,
    open_model,
    open_workspace,
)
from cspace.space import Space, validator_of
from cspace.validation.swept import Swept
from planners.errors import PlanningError
from planners.goals.deadline import IMPROVING, Deadline
from planners.inverse_kinematics.sampling import uniform
from planners.smoothing.parabolas import (
    Smoothing,
    add_edges,
    adopt_ways,
    begin_along,
    begin_smoothing,
    drop_empty_pieces,
    smoothed_curve,
    smoothing_for,
    state_at,
)
from planners.smoothing.parabolic_ramps import gentlest, least_time, set_ramp, state_along
from planners.timing.limits import Limits
from robots._jit.bundle import Address, opener
from robots._jit.compiler import inline, internal, kernel, separate
from robots.trajectory.trajectory import MEETING_GAP, Trajectory
from robots.values import FloatArray

# The constants were chosen by trials on half of MotionBenchMaker's problems.
# A corner's first blend goes back this fraction of the way to the stop before, and ahead by at least this fraction of
# the duration. Each further one is smaller by a factor.
_BLEND_BACK, _BLEND_AHEAD, _BLEND_FACTOR, _BLEND_SIZES = 0.9, 0.35, 0.72, 9
# The duration found for the slowest joint can be one that another joint cannot take. It then grows by this factor.
_LONGER, _MAX_LENGTHENINGS = 1.04, 4
# The first credit; more for a motion that takes twice its bound; and the reward for a gain, by its fraction of the
# duration. They are for the usual number of joints, and grow with its cube up to twice that number.
_CREDIT, _CREDIT_PER_EXCESS, _REWARD = 27.0, 50.0, 320.0
# As fractions of the duration: what a shortcut must save to be worth proving, and how near its bound is near enough.
_MIN_GAIN, _NEAR_ENOUGH = 0.014, 0.002
# How far a stretch reaches each way from its middle, as a fraction of the duration.
_MIN_REACH, _MAX_REACH = 0.1, 0.42
# The chance that a shortcut is the fastest motion between its states.
_STRAIGHTENING_CHANCE = 0.2
# For one that hurries, the most of each: the fraction of the possible gain that it aims for, the fraction of the joints
# that it straightens, and the fraction of a joint's reach by which its middle is moved at random.
_MAX_AIM, _MAX_STRAIGHTENED, _MAX_NOISE = 0.95, 0.5, 0.5
_BISECTIONS = 4

_open_job = opener(Smoothing)


def smoothed_path(
    space: Space, corners: Swept[FloatArray], limits: Limits, seed: int, deadline: Deadline, room: float = 0.0
) -> Swept[Trajectory]:
    """Parabolas for a path. Their new stretches are swept, and aim for `room` metres beyond the margin."""
    with (jobs := validator_of(space).jobs):
        job = smoothing_for(space.robot, jobs, limits, 3 * len(corners.motion), len(corners.motion), room)
        _begin_along(job.address, np.array(corners.motion), seed)
        return corners.patched(_finished(space, job, deadline), validator_of(space))


def smoothed(
    space: Space,
    swept: Swept[Trajectory],
    limits: Limits,
    seed: int,
    deadline: Deadline,
    effort: float,
    room: float = 0.0,
) -> Swept[Trajectory]:
    """The same for a curve."""
    parabolas = swept.motion
    count, powers, _ = parabolas.coefficients.shape
    if powers != 3:
        return swept
    stops = parabolas.times[:-1][~parabolas.coefficients[:, 1].any(axis=1)]
    with (jobs := validator_of(space).jobs):
        job = smoothing_for(space.robot, jobs, limits, count, len(stops), room)
        job.count, job.stop_count, job.end[:], job.stops[: len(stops)] = count, len(stops), parabolas.end, stops
        job.times[: count + 1], job.pieces[:count] = parabolas.times, parabolas.coefficients
        _begin(job.address, float(effort), seed)
        return swept.patched(_finished(space, job, deadline), validator_of(space))


def smoothed_after(
    space: Space,
    braking: Swept[Trajectory],
    corners: Swept[FloatArray],
    limits: Limits,
    seed: int,
    deadline: Deadline,
    effort: float,
    room: float,
) -> Swept[Trajectory]:
    """The same for parabolas that bring the arm to rest, and then a path from there."""
    stop, path, validator = braking.motion, np.array(corners.motion), validator_of(space)
    count = len(stop.coefficients)
    if not np.abs(path[0] - stop.end).max() <= MEETING_GAP:
        raise PlanningError("the path does not begin where the arm comes to rest")
    with (jobs := validator.jobs):
        job = smoothing_for(space.robot, jobs, limits, count + 3 * len(path), len(path), room)
        job.count, job.times[: count + 1], job.pieces[:count] = count, stop.times, stop.coefficients
        _begin_after(job.address, path, float(effort), seed)
        curve = _finished(space, job, deadline)
    return (corners if braking.holds_in(validator) else braking).patched(curve, validator)


def _finished(space: Space, job: Smoothing, deadline: Deadline) -> Trajectory:
    while not _smooth(*validator_of(space).addresses, job.address):
        deadline.check(IMPROVING)
    return smoothed_curve(job, space.robot.joint_names)


@kernel
def _begin_along(job_at: Address, corners: FloatArray, seed: int) -> None:
    begin_along(_open_job(job_at), corners, len(corners), seed)


@kernel
def _begin_after(job_at: Address, corners: FloatArray, effort: float, seed: int) -> None:
    add_edges(_open_job(job_at), corners, len(corners))
    begin_smoothing(_open_job(job_at), effort, seed)


@kernel
def _begin(job_at: Address, effort: float, seed: int) -> None:
    begin_smoothing(_open_job(job_at), effort, seed)


@kernel
def _smooth(model_at: Address, workspace_at: Address, job_at: Address) -> bool:
    workspace = open_workspace(workspace_at)
    return smooth_further(open_model(model_at), workspace, _open_job(job_at))


@separate
def smooth_further(model: CollisionModel, workspace: Workspace, job: Smoothing) -> bool:
    """Gives False if the slice of work ran out first."""
    is_done = _shortcut(model, workspace, job)
    if is_done:
        drop_empty_pieces(job)
    return is_done


@inline
def _shortcut(model: CollisionModel, workspace: Workspace, job: Smoothing) -> bool:
    if math.isnan(job.bound):
        duration = job.times[job.count]
        job.bound = _least_duration(job, 0.0, duration)
        if _straighten(model, workspace, job, 0.0, duration, 1e-9 * duration):
            return True
    scale = job.effort * job.size * min(job.size, 2.0) ** 2
    while workspace.work < SLICE_WORK:
        workspace.work += 10
        duration = job.times[job.count]
        if job.stop_count:
            _blend_last_stop(model, workspace, job)
            continue
        if duration <= job.bound * (1 + _NEAR_ENOUGH / job.effort) or job.credit <= 0:
            return True
        if math.isnan(job.credit):
            job.credit = scale * (_CREDIT + _CREDIT_PER_EXCESS * min(duration / job.bound - 1, 1.0))
        middle = uniform(job.random) * duration
        reach = (_MIN_REACH + (_MAX_REACH - _MIN_REACH) * uniform(job.random)) * duration
        begin, end = max(middle - reach, 0.0), min(middle + reach, duration)
        least_gain = _MIN_GAIN / job.effort * duration
        if uniform(job.random) < _STRAIGHTENING_CHANCE:
            _straighten(model, workspace, job, begin, end, least_gain)
        else:
            _hurry(model, workspace, job, begin, end, least_gain)
        job.credit += scale * _REWARD * (1 - job.times[job.count] / duration) - 1
    return False


@inline
def _blend_last_stop(model: CollisionModel, workspace: Workspace, job: Smoothing) -> None:
    """Going from the last to the first leaves the times of those that remain as they were."""
    job.stop_count -= 1
    stop, duration = job.stops[job.stop_count], job.times[job.count]
    back, ahead = stop - (job.stops[job.stop_count - 1] if job.stop_count else 0.0), duration - stop
    back, ahead = _BLEND_BACK * back, min(ahead, max(back, _BLEND_AHEAD * duration))
    for _ in range(_BLEND_SIZES if stop > 0 else 0):
        if _straighten(model, workspace, job, stop - back, stop + ahead, 1e-6 * duration):
            return
        back, ahead = back * _BLEND_FACTOR, ahead * _BLEND_FACTOR


@internal
def _straighten(
    model: CollisionModel, workspace: Workspace, job: Smoothing, begin: float, end: float, least_gain: float
) -> bool:
    """Try the fastest motion between the states at two times."""
    duration = _fit_ramps(job, _least_duration(job, begin, end), end - begin - least_gain)
    return duration > 0 and adopt_ways(model, workspace, job, begin, end, duration)


@inline
def _hurry(
    model: CollisionModel, workspace: Workspace, job: Smoothing, begin: float, end: float, least_gain: float
) -> None:
    """Try a somewhat faster motion, in which most joints pass about where they did in the middle."""
    least, longest = _least_duration(job, begin, end), end - begin - least_gain
    if not least < longest:
        # Finding that out costs little.
        job.credit += 0.3
        return
    duration = _fit_ramps(job, longest - (longest - least) * _MAX_AIM * uniform(job.random), longest * (1 + 1e-9))
    if not duration:
        return
    state_at(job, (begin + end) / 2, job.via)
    noise, straightened = _MAX_NOISE * uniform(job.random) ** 2, _MAX_STRAIGHTENED * uniform(job.random)
    for joint in range(len(job.ways)):
        via, limits = job.via[joint], job.limits[joint]
        via.velocity *= (end - begin) / duration
        if limits.lower < limits.upper:
            reach = min(limits.velocity * duration, limits.acceleration * duration**2 / 4)
            via.position += noise * reach * (2 * uniform(job.random) - 1)
        _bend(job, joint, duration, uniform(job.random) if uniform(job.random) < straightened else 1.0)
    adopt_ways(model, workspace, job, begin, end, duration)


@inline
def _bend(job: Smoothing, joint: int, duration: float, fraction: float) -> None:
    """Move the middle of a joint's ramp this fraction of the way to `job.via`, or as far as its limits allow."""
    entry, exit, via, limits = job.entry[joint], job.exit[joint], job.via[joint], job.limits[joint]
    way, middle, step = job.ways[joint], duration / 2, fraction / 2
    distance, velocity = state_along(way, entry.velocity, middle)
    for trial in range(_BISECTIONS):
        gone = distance + fraction * (via.position - entry.position - distance)
        speed = min(max(velocity + fraction * (via.velocity - velocity), -limits.velocity), limits.velocity)
        before = gentlest(gone, entry.velocity, speed, limits.velocity, middle)
        after = gentlest(exit.position - entry.position - gone, speed, exit.velocity, limits.velocity, middle)
        fits = abs(before[0]) <= limits.acceleration and abs(after[0]) <= limits.acceleration
        if fits:
            set_ramp(way, 0, before, 0.0, middle)
            set_ramp(way, 3, after, middle, duration)
            if not trial:
                return
        fraction, step = fraction + (step if fits else -step), step / 2


@internal
def _least_duration(job: Smoothing, begin: float, end: float) -> float:
    """Between the states at two times, which become `job.entry` and `job.exit`."""
    state_at(job, begin, job.entry)
    state_at(job, end, job.exit)
    duration = 0.0
    for joint in range(len(job.ways)):
        entry, exit, limits = job.entry[joint], job.exit[joint], job.limits[joint]
        distance = exit.position - entry.position
        duration = max(
            duration, least_time(distance, entry.velocity, exit.velocity, limits.velocity, limits.acceleration)
        )
    return duration


@internal
def _fit_ramps(job: Smoothing, duration: float, longest: float) -> float:
    """Give every joint one ramp of this duration or a little more, and give that; or zero if it would be `longest`."""
    for _ in range(_MAX_LENGTHENINGS):
        if not 0 < duration < longest:
            break
        feasible = True
        for joint in range(len(job.ways)):
            entry, exit, limits = job.entry[joint], job.exit[joint], job.limits[joint]
            ramp = gentlest(exit.position - entry.position, entry.velocity, exit.velocity, limits.velocity, duration)
            set_ramp(job.ways[joint], 0, ramp, 0.0, duration)
            set_ramp(job.ways[joint], 3, (0.0, 0.0, 0.0), duration, duration)
            feasible &= abs(ramp[0]) <= limits.acceleration
        if feasible:
            return duration
        duration *= _LONGER
    return 0.0
