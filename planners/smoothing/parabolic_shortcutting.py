"""Shortcuts in time (Hauser and Ng-Thow-Hing, 2010).

A stretch of a trajectory of parabolas is replaced by the quickest motion between its two states, if that is proven
free. Corners are tried first, with blends that shrink until one passes, and then random stretches.
"""

import math

import numpy as np

from cspace.collision.continuous.conservative_advancement import sample_curve, sweep
from cspace.collision.model.tables import CollisionModel, Workspace, open_model, open_workspace
from cspace.collision.narrowphase.batch_check import SWEEP_FLOOR
from cspace.collision.queries import SLICE_EFFORT
from cspace.space import Space, validator_of
from planners.sampling import copy_row, uniform
from planners.smoothing.parabolic_ramps import gentlest, least_time
from planners.timing.limits import Limits
from robots._jit.bundle import Address, Bundle, integer, opener, real, table
from robots._jit.compiler import inline, internal, kernel, separate
from robots.model.robot import Robot, joint_space_of
from robots.trajectory.trajectory import Trajectory, from_pieces
from robots.values import Array

# Random shortcuts for one unit of effort.
ATTEMPTS = 150
# A shorter move is no move, and its timing would overflow.
_MIN_SOFTNESS = 1e-30
_SPARE_PIECES = 1500
_BLEND_SIZES = 6
# The duration found for the slowest joint can be one that another joint cannot take. It then grows by this factor.
_LONGER, _MAX_LENGTHENINGS = 1.04, 4
# Proving costs far more than trying, so a random shortcut must save this / attempts of the duration.
_MIN_GAIN = 1.5


class Blending(Bundle):
    # Piece i starts at times[i], and has rows for its position, its velocity and half its acceleration.
    times: Array = table(np.float64)
    pieces: Array = table(np.float64, 3)
    count: int = integer()
    end: Array = table(np.float64)
    # Whether the whole motion is still to be tried as one shortcut.
    fresh: int = integer()
    # Rows for the least and greatest positions, before they are widened to take in the motion.
    ranges: Array = table(np.float64, 2)
    # Rows for speed and acceleration limits, and for the least and greatest positions.
    limits: Array = table(np.float64, 2)
    floor: float = real()
    # The times of the stops that are still to be blended are the first `stop_count`.
    stops: Array = table(np.float64)
    stop_count: int = integer()
    attempts: int = integer()
    least_gain: float = real()
    random: Array = table(np.uint64)
    # Rows for the position and velocity at each end of a shortcut, and then for the results of `gentlest`.
    ramps: Array = table(np.float64, 2)


_open_job = opener(Blending)


def blended(
    space: Space, trajectory: Trajectory, limits: Limits, attempts: int, seed: int, room: float = 0.0
) -> Trajectory:
    """A curve of parabolas, made quicker. Its new stretches are swept, and aim for `room` metres beyond the margin."""
    count, powers, _ = trajectory.coefficients.shape
    if powers != 3:
        return trajectory
    stops = trajectory.times[:-1][~trajectory.coefficients[:, 1].any(axis=1)]
    job = new_blending(space.robot, limits, count, len(stops))
    job.count, job.stop_count, job.floor = count, len(stops), SWEEP_FLOOR + room
    job.times[: count + 1], job.pieces[:count], job.stops[:] = trajectory.times, trajectory.coefficients, stops
    job.end[:] = trajectory.end
    arguments = (
        validator_of(space).checker.model.address,
        validator_of(space).checker.compiled.workspace.address,
        job.address,
        attempts,
        seed,
    )
    done = _blend(*arguments, True)
    while not done:
        done = _blend(*arguments, False)
    return blended_curve(job, trajectory.joint_names)


def new_blending(robot: Robot, limits: Limits, pieces: int, stops: int) -> Blending:
    joints = len(robot.joint_names)
    capacity = pieces + _SPARE_PIECES + (2 * joints + 2) * stops
    # A gripper stays within the travel that it has already.
    ranges = np.where(joint_space_of(robot).active, [robot.lower, robot.upper], [[np.inf], [-np.inf]])
    return Blending(
        times=np.empty(capacity + 1),
        pieces=np.empty((capacity, 3, joints)),
        end=np.empty(joints),
        limits=np.array([limits.velocity, limits.acceleration, *ranges]),
        ranges=ranges,
        floor=SWEEP_FLOOR,
        stops=np.empty(stops),
        random=np.empty(1, np.uint64),
        ramps=np.empty((7, joints)),
    )


def blended_curve(job: Blending, joint_names: tuple[str, ...]) -> Trajectory:
    count = job.count
    return from_pieces(joint_names, job.times[: count + 1].copy(), job.pieces[:count].copy(), job.end.copy())


@inline
def _begin(job: Blending, attempts: int, seed: int) -> None:
    job.attempts, job.least_gain, job.random[0], job.fresh = attempts, _MIN_GAIN / max(attempts, 1), seed, True
    for joint in range(len(job.end)):
        low, high = min(job.ranges[0, joint], job.end[joint]), max(job.ranges[1, joint], job.end[joint])
        for piece in range(job.count):
            low, high = min(low, job.pieces[piece, 0, joint]), max(high, job.pieces[piece, 0, joint])
        job.limits[2, joint], job.limits[3, joint] = low, high


@internal
def begin_along(job: Blending, waypoints: Array, count: int, attempts: int, seed: int) -> None:
    """Begin with a trapezoid along each edge of a path."""
    job.count, job.stop_count, job.times[0] = 0, 0, 0.0
    copy_row(waypoints[count - 1], job.end)
    for edge in range(count - 1):
        start, end, slowness, softness = waypoints[edge], waypoints[edge + 1], 0.0, 0.0
        for joint in range(len(start)):
            size = abs(end[joint] - start[joint])
            slowness, softness = max(slowness, size / job.limits[0, joint]), max(softness, size / job.limits[1, joint])
        if softness < _MIN_SOFTNESS:
            continue
        job.stops[job.stop_count] = job.times[job.count]
        job.stop_count += 1
        top = 1 / max(slowness, math.sqrt(softness))
        ramp = top * softness
        _add_phase(job, start, end, ramp, 0.0, 0.0, 0.5 / softness)
        if slowness > math.sqrt(softness):
            _add_phase(job, start, end, max(1 / top - ramp, 0.0), top * ramp / 2, top, 0.0)
        _add_phase(job, start, end, ramp, 1 - top * ramp / 2, top, -0.5 / softness)
    if not job.count:
        _add_phase(job, waypoints[0], job.end, 0.0, 0.0, 0.0, 0.0)
    _begin(job, attempts, seed)


@internal
def _add_phase(job: Blending, start: Array, end: Array, span: float, share: float, speed: float, bend: float) -> None:
    for joint in range(len(start)):
        step, piece = end[joint] - start[joint], job.pieces[job.count]
        piece[0, joint], piece[1, joint], piece[2, joint] = start[joint] + share * step, speed * step, bend * step
    job.times[job.count + 1] = job.times[job.count] + span
    job.count += 1


@kernel
def _blend(model_at: Address, workspace_at: Address, job_at: Address, attempts: int, seed: int, begin: bool) -> bool:
    workspace, job = open_workspace(workspace_at), _open_job(job_at)
    workspace.effort = 0
    if begin:
        _begin(job, attempts, seed)
    return blend_further(open_model(model_at), workspace, job)


@separate
def blend_further(model: CollisionModel, workspace: Workspace, job: Blending) -> bool:
    """Gives False if the slice of effort ran out first."""
    fresh, job.fresh = job.fresh, False
    if fresh and _shortcut(model, workspace, job, 0.0, job.times[job.count], 1e-9 * job.times[job.count]):
        return True
    while workspace.effort < SLICE_EFFORT:
        workspace.effort += 10
        duration = job.times[job.count]
        if job.stop_count:
            _blend_last_stop(model, workspace, job)
        elif job.attempts:
            job.attempts -= 1
            middle, half = uniform(job.random) * duration, (0.05 + 0.45 * uniform(job.random)) * duration
            _shortcut(
                model, workspace, job, max(middle - half, 0.0), min(middle + half, duration), job.least_gain * duration
            )
        else:
            return True
    return False


@inline
def _blend_last_stop(model: CollisionModel, workspace: Workspace, job: Blending) -> None:
    """Going from the last to the first leaves the times of those that remain as they were."""
    job.stop_count -= 1
    stop, duration = job.stops[job.stop_count], job.times[job.count]
    back, ahead = stop - (job.stops[job.stop_count - 1] if job.stop_count else 0.0), duration - stop
    back, ahead = 0.8 * back, min(ahead, max(back, 0.25 * duration))
    for _ in range(_BLEND_SIZES if stop > 0 else 0):
        if _shortcut(model, workspace, job, stop - back, stop + ahead, 1e-6 * duration):
            return
        back, ahead = back * 0.6, ahead * 0.6


@inline
def _state_at(job: Blending, t: float, row: int) -> int:
    """Put the position and velocity in two rows of `ramps`, and give the piece that they are on."""
    low, high = 0, job.count - 1
    while low < high:
        middle = (low + high + 1) >> 1
        low, high = (middle, high) if job.times[middle] <= t else (low, middle - 1)
    piece, elapsed = job.pieces[low], t - job.times[low]
    for joint in range(piece.shape[1]):
        job.ramps[row, joint] = piece[0, joint] + elapsed * (piece[1, joint] + elapsed * piece[2, joint])
        job.ramps[row + 1, joint] = piece[1, joint] + 2 * elapsed * piece[2, joint]
    return low


@internal
def _shortcut(
    model: CollisionModel, workspace: Workspace, job: Blending, begin: float, end: float, least_gain: float
) -> bool:
    first, last = _state_at(job, begin, 0), _state_at(job, end, 2)
    duration = _fit_ramps(job, end - begin - least_gain)
    if not duration:
        return False
    count = _lay_out(workspace, job, duration)
    if not count or job.count + count + 1 > len(job.pieces):
        return False
    if not (
        sample_curve(model, workspace, 2, count, job.floor) and sweep(model, workspace, 2, count, job.floor, False)
    ):
        return False
    _splice(workspace, job, first, last, begin, end, count)
    return True


@inline
def _fit_ramps(job: Blending, longest: float) -> float:
    """Find every joint's ramps for one duration, and give that; or zero if it would be `longest` or more."""
    ramps, limits, duration = job.ramps, job.limits, 0.0
    for joint in range(ramps.shape[1]):
        distance = ramps[2, joint] - ramps[0, joint]
        duration = max(
            duration, least_time(distance, ramps[1, joint], ramps[3, joint], limits[0, joint], limits[1, joint])
        )
    for _ in range(_MAX_LENGTHENINGS):
        if not 0 < duration < longest:
            break
        feasible = True
        for joint in range(ramps.shape[1]):
            distance = ramps[2, joint] - ramps[0, joint]
            push, cruise_start, cruise_end = gentlest(
                distance, ramps[1, joint], ramps[3, joint], limits[0, joint], duration
            )
            ramps[4, joint], ramps[5, joint], ramps[6, joint] = push, cruise_start, cruise_end
            feasible &= abs(push) <= limits[1, joint]
        if feasible:
            return duration
        duration *= _LONGER
    return 0.0


@inline
def _lay_out(workspace: Workspace, job: Blending, duration: float) -> int:
    """Write the ramps as `workspace.curve`, with a piece between each two switches. Gives 0 if it passes a limit."""
    ramps, curve, joints = job.ramps, workspace.curve, job.ramps.shape[1]
    for joint in range(joints):
        workspace.rates[joint] = abs(ramps[1, joint])
    count, now = 0, 0.0
    while now < duration:
        until = duration
        for joint in range(joints):
            for row in (5, 6):
                until = ramps[row, joint] if now < ramps[row, joint] < until else until
        span = until - now
        for joint in range(joints):
            push = ramps[4, joint] if now < ramps[5, joint] else 0.0 if now < ramps[6, joint] else -ramps[4, joint]
            position, velocity = ramps[0, joint], ramps[1, joint]
            curve[3 * count, joint], curve[3 * count + 1, joint], curve[3 * count + 2, joint] = (
                position,
                velocity,
                push / 2,
            )
            ramps[0, joint], ramps[1, joint] = position + span * (velocity + span * push / 2), velocity + span * push
            workspace.rates[joint] = max(workspace.rates[joint], abs(ramps[1, joint]))
            # The shortcut's ends are within the limits, so it can pass one only where it turns back.
            turns = velocity * ramps[1, joint] <= 0 and push != 0
            if (
                turns
                and not job.limits[2, joint] - 1e-12
                <= position - velocity**2 / (2 * push)
                <= job.limits[3, joint] + 1e-12
            ):
                return 0
        count, now = count + 1, until
        workspace.knots[count] = until
    for joint in range(joints):
        if not math.hypot(ramps[0, joint] - ramps[2, joint], ramps[1, joint] - ramps[3, joint]) < 1e-10:
            return 0
    return count


@inline
def _splice(workspace: Workspace, job: Blending, first: int, last: int, begin: float, end: float, count: int) -> None:
    """Piece `first` now ends at `begin`, the shortcut follows, and then comes the rest of piece `last`."""
    times, pieces, joints = job.times, job.pieces, job.pieces.shape[2]
    saved, resumed = end - begin - workspace.knots[count], first + 1 + count
    shift, duration = resumed - last, times[job.count]
    for offset in range(job.count - last):
        index = last + offset if shift < 0 else job.count - 1 - offset
        times[index + shift] = max(times[index], end) - saved
        for power in range(3):
            for joint in range(joints):
                pieces[index + shift, power, joint] = pieces[index, power, joint]
    job.count += shift
    times[job.count] = duration - saved
    for joint in range(joints):
        pieces[resumed, 0, joint], pieces[resumed, 1, joint] = job.ramps[2, joint], job.ramps[3, joint]
    for index in range(count):
        times[first + 1 + index] = min(begin + workspace.knots[index], times[resumed])
        for power in range(3):
            for joint in range(joints):
                pieces[first + 1 + index, power, joint] = workspace.curve[3 * index + power, joint]
