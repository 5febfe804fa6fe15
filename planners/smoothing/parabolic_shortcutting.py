"""Parabolic shortcutting (Hauser and Ng-Thow-Hing, 2010).

A stretch of a trajectory of parabolas is replaced by the fastest motion between its two states, if that is proven
free. Corners are tried first, with blends that shrink until one passes, and then random stretches.
"""

import math

import numpy as np

from cspace.collision.kernel_api import (
    MIN_SWEEP_GAP,
    SLICE_EFFORT,
    CollisionModel,
    Workspace,
    open_model,
    open_workspace,
    sample_curve,
    sweep,
)
from cspace.space import Space, validator_of
from planners.sampling import copy_row, uniform
from planners.smoothing.parabolic_ramps import gentlest, least_time
from planners.timing.limits import Limits
from robots._jit.bundle import Address, Bundle, integer, opener, real, table
from robots._jit.compiler import inline, internal, kernel, separate
from robots.model.robot import Robot, joint_space_of
from robots.trajectory.trajectory import Trajectory, from_pieces
from robots.values import FloatArray, IntArray, RecordArray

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

# For one joint. The `least` and `greatest` positions are its `lower` and `upper` limits, widened to take in the motion.
_LIMITS = np.dtype([(name, "f8") for name in ("velocity", "acceleration", "lower", "upper", "least", "greatest")])
_STATE = np.dtype([("position", "f8"), ("velocity", "f8")])
# One joint's shortcut: it keeps its `acceleration` until the cruise, and the opposite afterwards.
_RAMP = np.dtype([("acceleration", "f8"), ("cruise_start", "f8"), ("cruise_end", "f8")])


class Smoothing(Bundle):
    # Piece i starts at times[i], and has rows for its position, its velocity and half its acceleration.
    times: FloatArray = table(np.float64)
    pieces: FloatArray = table(np.float64, 3)
    count: int = integer()
    end: FloatArray = table(np.float64)
    # Whether the whole motion is still to be tried as one shortcut.
    fresh: int = integer()
    limits: RecordArray = table(_LIMITS)
    min_gap: float = real()
    # The times of the stops that are still to be blended are the first `stop_count`.
    stops: FloatArray = table(np.float64)
    stop_count: int = integer()
    attempts: int = integer()
    least_gain: float = real()
    random: IntArray = table(np.uint64)
    # The shortcut that is being tried: each joint's state at its two ends, and its way between them.
    entry: RecordArray = table(_STATE)
    exit: RecordArray = table(_STATE)
    ramps: RecordArray = table(_RAMP)


_open_job = opener(Smoothing)


def smoothed(
    space: Space, trajectory: Trajectory, limits: Limits, attempts: int, seed: int, room: float = 0.0
) -> Trajectory:
    """A curve of parabolas, made faster. Its new stretches are swept, and aim for `room` metres beyond the margin."""
    count, powers, _ = trajectory.coefficients.shape
    if powers != 3:
        return trajectory
    stops = trajectory.times[:-1][~trajectory.coefficients[:, 1].any(axis=1)]
    job = new_smoothing(space.robot, limits, count, len(stops))
    job.count, job.stop_count, job.min_gap = count, len(stops), MIN_SWEEP_GAP + room
    job.times[: count + 1], job.pieces[:count], job.stops[:] = trajectory.times, trajectory.coefficients, stops
    job.end[:] = trajectory.end
    arguments = *validator_of(space).addresses, job.address, attempts, seed
    done = _smooth(*arguments, True)
    while not done:
        done = _smooth(*arguments, False)
    return smoothed_curve(job, trajectory.joint_names)


def new_smoothing(robot: Robot, limits: Limits, pieces: int, stops: int) -> Smoothing:
    joints = len(robot.joint_names)
    capacity = pieces + _SPARE_PIECES + (2 * joints + 2) * stops
    # A gripper stays within the travel that it has already.
    lower, upper = np.where(joint_space_of(robot).active, [robot.lower, robot.upper], [[np.inf], [-np.inf]])
    columns = np.array([limits.velocity, limits.acceleration, lower, upper, lower, upper])
    return Smoothing(
        times=np.empty(capacity + 1),
        pieces=np.empty((capacity, 3, joints)),
        end=np.empty(joints),
        limits=columns.T.copy().view(_LIMITS).ravel(),
        min_gap=MIN_SWEEP_GAP,
        stops=np.empty(stops),
        random=np.empty(1, np.uint64),
        entry=np.empty(joints, _STATE),
        exit=np.empty(joints, _STATE),
        ramps=np.empty(joints, _RAMP),
    )


def smoothed_curve(job: Smoothing, joint_names: tuple[str, ...]) -> Trajectory:
    count = job.count
    return from_pieces(joint_names, job.times[: count + 1].copy(), job.pieces[:count].copy(), job.end.copy())


@inline
def _begin(job: Smoothing, attempts: int, seed: int) -> None:
    job.attempts, job.least_gain, job.random[0], job.fresh = attempts, _MIN_GAIN / max(attempts, 1), seed, True
    for joint in range(len(job.end)):
        low, high = min(job.limits[joint].lower, job.end[joint]), max(job.limits[joint].upper, job.end[joint])
        for piece in range(job.count):
            low, high = min(low, job.pieces[piece, 0, joint]), max(high, job.pieces[piece, 0, joint])
        job.limits[joint].least, job.limits[joint].greatest = low, high


@internal
def begin_along(job: Smoothing, waypoints: FloatArray, count: int, attempts: int, seed: int) -> None:
    """Begin with a trapezoid along each edge of a path."""
    job.count, job.stop_count, job.times[0] = 0, 0, 0.0
    copy_row(waypoints[count - 1], job.end)
    for edge in range(count - 1):
        start, end, slowness, softness = waypoints[edge], waypoints[edge + 1], 0.0, 0.0
        for joint in range(len(start)):
            size = abs(end[joint] - start[joint])
            slowness, softness = (
                max(slowness, size / job.limits[joint].velocity),
                max(softness, size / job.limits[joint].acceleration),
            )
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
def _add_phase(
    job: Smoothing, start: FloatArray, end: FloatArray, span: float, fraction: float, speed: float, square: float
) -> None:
    for joint in range(len(start)):
        step, piece = end[joint] - start[joint], job.pieces[job.count]
        piece[0, joint], piece[1, joint], piece[2, joint] = start[joint] + fraction * step, speed * step, square * step
    job.times[job.count + 1] = job.times[job.count] + span
    job.count += 1


@kernel
def _smooth(model_at: Address, workspace_at: Address, job_at: Address, attempts: int, seed: int, begin: bool) -> bool:
    workspace, job = open_workspace(workspace_at), _open_job(job_at)
    workspace.effort = 0
    if begin:
        _begin(job, attempts, seed)
    return smooth_further(open_model(model_at), workspace, job)


@separate
def smooth_further(model: CollisionModel, workspace: Workspace, job: Smoothing) -> bool:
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
def _blend_last_stop(model: CollisionModel, workspace: Workspace, job: Smoothing) -> None:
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
def _state_at(job: Smoothing, t: float, states: RecordArray) -> int:
    """Fill in each joint's state, and give the piece that `t` is on."""
    low, high = 0, job.count - 1
    while low < high:
        middle = (low + high + 1) >> 1
        low, high = (middle, high) if job.times[middle] <= t else (low, middle - 1)
    piece, elapsed = job.pieces[low], t - job.times[low]
    for joint in range(piece.shape[1]):
        states[joint].position = piece[0, joint] + elapsed * (piece[1, joint] + elapsed * piece[2, joint])
        states[joint].velocity = piece[1, joint] + 2 * elapsed * piece[2, joint]
    return low


@internal
def _shortcut(
    model: CollisionModel, workspace: Workspace, job: Smoothing, begin: float, end: float, least_gain: float
) -> bool:
    first, last = _state_at(job, begin, job.entry), _state_at(job, end, job.exit)
    duration = _fit_ramps(job, end - begin - least_gain)
    if not duration:
        return False
    count = _lay_out(workspace, job, duration)
    if not count or job.count + count + 1 > len(job.pieces):
        return False
    if not (
        sample_curve(model, workspace, 2, count, job.min_gap) and sweep(model, workspace, 2, count, job.min_gap, False)
    ):
        return False
    _splice(workspace, job, first, last, begin, end, count)
    return True


@inline
def _fit_ramps(job: Smoothing, longest: float) -> float:
    """Find every joint's ramps for one duration, and give that; or zero if it would be `longest` or more."""
    duration = 0.0
    for joint in range(len(job.ramps)):
        entry, exit, limits = job.entry[joint], job.exit[joint], job.limits[joint]
        distance = exit.position - entry.position
        duration = max(
            duration, least_time(distance, entry.velocity, exit.velocity, limits.velocity, limits.acceleration)
        )
    for _ in range(_MAX_LENGTHENINGS):
        if not 0 < duration < longest:
            break
        feasible = True
        for joint in range(len(job.ramps)):
            entry, exit, limits, ramp = job.entry[joint], job.exit[joint], job.limits[joint], job.ramps[joint]
            ramp.acceleration, ramp.cruise_start, ramp.cruise_end = gentlest(
                exit.position - entry.position, entry.velocity, exit.velocity, limits.velocity, duration
            )
            feasible &= abs(ramp.acceleration) <= limits.acceleration
        if feasible:
            return duration
        duration *= _LONGER
    return 0.0


@inline
def _next_switch(job: Smoothing, now: float, until: float) -> float:
    for joint in range(len(job.ramps)):
        for switch in (job.ramps[joint].cruise_start, job.ramps[joint].cruise_end):
            until = switch if now < switch < until else until
    return until


@inline
def _lay_out(workspace: Workspace, job: Smoothing, duration: float) -> int:
    """Write the ramps as `workspace.curve`, with a piece between each two switches. Gives 0 if it passes a limit.

    It moves `job.entry` along them, and so to the exit.
    """
    curve, joints = workspace.curve, len(job.ramps)
    for joint in range(joints):
        workspace.velocity_bounds[joint] = abs(job.entry[joint].velocity)
    count, now = 0, 0.0
    while now < duration:
        until = _next_switch(job, now, duration)
        span, row = until - now, 3 * count
        for joint in range(joints):
            state, ramp, limits = job.entry[joint], job.ramps[joint], job.limits[joint]
            position, velocity = state.position, state.velocity
            acceleration = (
                ramp.acceleration if now < ramp.cruise_start else 0.0 if now < ramp.cruise_end else -ramp.acceleration
            )
            curve[row, joint], curve[row + 1, joint], curve[row + 2, joint] = position, velocity, acceleration / 2
            state.position = position + span * (velocity + span * acceleration / 2)
            state.velocity = velocity + span * acceleration
            workspace.velocity_bounds[joint] = max(workspace.velocity_bounds[joint], abs(state.velocity))
            # The shortcut's ends are within the limits, so it can pass one only where it turns back.
            if velocity * state.velocity <= 0 and acceleration != 0:
                furthest = position - velocity**2 / (2 * acceleration)
                if not limits.least - 1e-12 <= furthest <= limits.greatest + 1e-12:
                    return 0
        count, now = count + 1, until
        workspace.knots[count] = until
    for joint in range(joints):
        reached, exit = job.entry[joint], job.exit[joint]
        if not math.hypot(reached.position - exit.position, reached.velocity - exit.velocity) < 1e-10:
            return 0
    return count


@inline
def _splice(workspace: Workspace, job: Smoothing, first: int, last: int, begin: float, end: float, count: int) -> None:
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
        pieces[resumed, 0, joint], pieces[resumed, 1, joint] = job.exit[joint].position, job.exit[joint].velocity
    for index in range(count):
        times[first + 1 + index] = min(begin + workspace.knots[index], times[resumed])
        for power in range(3):
            for joint in range(joints):
                pieces[first + 1 + index, power, joint] = workspace.curve[3 * index + power, joint]
