"""A curve of parabolas in a kernel's memory, and how a proven stretch takes the place of another."""

import math

import numpy as np

from cspace.collision.kernel_api import MIN_SWEEP_GAP, CollisionModel, Workspace, sample_lanes, sweep
from cspace.collision.thread_memory import JobMemory
from planners.inverse_kinematics.sampling import copy_row
from planners.smoothing.parabolic_ramps import PHASE, PHASES, distances_along
from planners.smoothing.path_shortcutting import relative_size
from planners.timing.limits import Limits
from robots._jit.bundle import Bundle, integer, real, table
from robots._jit.compiler import inline, internal
from robots._jit.lanes import WIDTH, lane_numbers, store
from robots.model.robot import Robot, joint_space_of
from robots.trajectory.trajectory import Trajectory, from_lasting_pieces
from robots.values import FloatArray, IntArray, RecordArray

# A shorter move is no move, and its timing would overflow.
_MIN_SOFTNESS = 1e-30
_SPARE_PIECES, _USUAL_PIECES, _USUAL_STOPS = 1500, 300, 32
# Of a shortcut, before it is swept.
_SAMPLES = 16

# For one joint. The `least` and `greatest` positions are its `lower` and `upper` limits, widened to take in the motion.
_LIMITS = np.dtype([(name, "f8") for name in ("velocity", "acceleration", "lower", "upper", "least", "greatest")])
_STATE = np.dtype([("position", "f8"), ("velocity", "f8")])


class Smoothing(Bundle):
    # Piece i starts at times[i], and has rows for its position, its velocity and half its acceleration.
    times: FloatArray = table(np.float64)
    pieces: FloatArray = table(np.float64, 3)
    count: int = integer()
    end: FloatArray = table(np.float64)
    limits: RecordArray = table(_LIMITS)
    min_gap: float = real()
    # The times of the stops that are still to be blended are the first `stop_count`.
    stops: FloatArray = table(np.float64)
    stop_count: int = integer()
    random: IntArray = table(np.uint64)
    effort: float = real()
    size: float = real()
    # The duration that the motion would have with no obstacles; NaN until that motion has been tried.
    bound: float = real()
    # NaN until the stops are blended.
    credit: float = real()
    # The shortcut that is being tried: each joint's state at its ends and in its middle, and its way between them.
    entry: RecordArray = table(_STATE)
    exit: RecordArray = table(_STATE)
    via: RecordArray = table(_STATE)
    ways: RecordArray = table(PHASE, 2)


def smoothing_for(robot: Robot, jobs: JobMemory, limits: Limits, pieces: int, stops: int, room: float) -> Smoothing:
    """An empty one, from the validator's `jobs`, for use in the same `with` block of them."""
    sizes = max(pieces, _USUAL_PIECES), max(stops, _USUAL_STOPS)
    job = jobs.reuse(Smoothing, (joint_space_of(robot).active_key, sizes), lambda: new_smoothing(robot, limits, *sizes))
    job.limits["velocity"], job.limits["acceleration"] = limits.velocity, limits.acceleration
    job.count, job.stop_count, job.min_gap = 0, 0, MIN_SWEEP_GAP + room
    return job


def new_smoothing(robot: Robot, limits: Limits, pieces: int, stops: int) -> Smoothing:
    joints = len(robot.joint_names)
    capacity = pieces + _SPARE_PIECES + (2 * joints + 2) * stops + 5 * joints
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
        size=relative_size(robot),
        random=np.empty(1, np.uint64),
        entry=np.empty(joints, _STATE),
        exit=np.empty(joints, _STATE),
        ways=np.empty((joints, PHASES), PHASE),
        via=np.empty(joints, _STATE),
    )


def smoothed_curve(job: Smoothing, joint_names: tuple[str, ...]) -> Trajectory:
    """Once `drop_empty_pieces` has been called."""
    count = job.count
    return from_lasting_pieces(joint_names, job.times[: count + 1].copy(), job.pieces[:count].copy(), job.end.copy())


@inline
def drop_empty_pieces(job: Smoothing) -> None:
    kept = 0
    for piece in range(job.count):
        if job.times[piece + 1] > job.times[kept]:
            job.times[kept + 1] = job.times[piece + 1]
            for power in range(3):
                copy_row(job.pieces[piece, power], job.pieces[kept, power])
            kept += 1
    job.count = max(kept, 1)


@inline
def begin_smoothing(job: Smoothing, effort: float, seed: int) -> None:
    job.effort, job.random[0], job.bound, job.credit = effort, seed, math.nan, math.nan
    for joint in range(len(job.end)):
        low, high = min(job.limits[joint].lower, job.end[joint]), max(job.limits[joint].upper, job.end[joint])
        for piece in range(job.count):
            low, high = min(low, job.pieces[piece, 0, joint]), max(high, job.pieces[piece, 0, joint])
        job.limits[joint].least, job.limits[joint].greatest = low, high


@internal
def begin_along(job: Smoothing, waypoints: FloatArray, count: int, seed: int) -> None:
    """Begin with a trapezoid along each edge of a path."""
    job.count, job.stop_count, job.times[0] = 0, 0, 0.0
    add_edges(job, waypoints, count)
    begin_smoothing(job, 1.0, seed)


@internal
def add_edges(job: Smoothing, waypoints: FloatArray, count: int) -> None:
    """Add those trapezoids to the pieces that it has, which end at rest at the first waypoint."""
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


@internal
def _add_phase(
    job: Smoothing, start: FloatArray, end: FloatArray, span: float, fraction: float, speed: float, square: float
) -> None:
    for joint in range(len(start)):
        step, piece = end[joint] - start[joint], job.pieces[job.count]
        piece[0, joint], piece[1, joint], piece[2, joint] = start[joint] + fraction * step, speed * step, square * step
    job.times[job.count + 1] = job.times[job.count] + span
    job.count += 1


@inline
def _piece_at(job: Smoothing, t: float) -> int:
    low, high = 0, job.count - 1
    while low < high:
        middle = (low + high + 1) >> 1
        low, high = (middle, high) if job.times[middle] <= t else (low, middle - 1)
    return low


@internal
def state_at(job: Smoothing, t: float, states: RecordArray) -> None:
    index = _piece_at(job, t)
    piece, elapsed = job.pieces[index], t - job.times[index]
    for joint in range(piece.shape[1]):
        states[joint].position = piece[0, joint] + elapsed * (piece[1, joint] + elapsed * piece[2, joint])
        states[joint].velocity = piece[1, joint] + 2 * elapsed * piece[2, joint]


@internal
def adopt_ways(
    model: CollisionModel, workspace: Workspace, job: Smoothing, begin: float, end: float, duration: float
) -> bool:
    """Put the joints' ways in place of the stretch, if they are within the limits and proven free."""
    for batch in range(_SAMPLES // WIDTH):
        instants = (lane_numbers() * (_SAMPLES // WIDTH) + (batch + 0.5)) * (duration / _SAMPLES)
        for joint in range(len(job.ways)):
            entry = job.entry[joint]
            store(workspace.q, joint, distances_along(job.ways[joint], entry.velocity, instants) + entry.position)
        if not sample_lanes(model, workspace, job.min_gap):
            return False
    count = _lay_out(workspace, job, duration)
    if not count or job.count + count + 1 > len(job.pieces) or not sweep(model, workspace, 2, count, job.min_gap, True):
        return False
    _splice(workspace, job, begin, end, count)
    return True


@inline
def _lay_out(workspace: Workspace, job: Smoothing, duration: float) -> int:
    """Write the ways as `workspace.curve`, with a piece between each two switches. Gives 0 if it passes a limit.

    It moves `job.entry` along them, and so to the exit.
    """
    curve, joints = workspace.curve, len(job.ways)
    for joint in range(joints):
        workspace.velocity_bounds[joint] = abs(job.entry[joint].velocity)
    count, now = 0, 0.0
    while now < duration:
        until, row = duration, 3 * count
        for joint in range(joints):
            phase = 0
            while job.ways[joint, phase].until <= now:
                phase += 1
            until = min(until, job.ways[joint, phase].until)
            curve[row + 2, joint] = job.ways[joint, phase].acceleration / 2
        span = until - now
        for joint in range(joints):
            state, limits, acceleration = job.entry[joint], job.limits[joint], 2 * curve[row + 2, joint]
            position, velocity = state.position, state.velocity
            curve[row, joint], curve[row + 1, joint] = position, velocity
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
def _splice(workspace: Workspace, job: Smoothing, begin: float, end: float, count: int) -> None:
    """Piece `first` now ends at `begin`, the shortcut follows, and then comes the rest of piece `last`."""
    first, last = _piece_at(job, begin), _piece_at(job, end)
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
