"""Smooth paths along narrow constraints, where no straight edge or parabola is long enough to be a shortcut.

The path is a quadratic B-spline whose control points are close together and on the constraints. A shortcut is a cubic
between two of them, projected. It is kept if it lowers an estimate of the duration, and its stretch passes a sweep.
"""

import math

import numpy as np

from cspace.collision.kernel_api import (
    MIN_SWEEP_GAP,
    CollisionModel,
    Workspace,
    open_model,
    open_workspace,
    sample_lanes,
    sweep_pieces,
)
from cspace.constraints.projection import PROJECTION_STEPS, Projector, new_projector, project, read_lane, spacing_for
from cspace.space import Space, validator_of
from planners.goals.deadline import IMPROVING, Deadline
from planners.inverse_kinematics.sampling import copy_row, distance, uniform
from planners.timing.limits import Limits
from robots._jit.bundle import Address, Bundle, integer, nested, opener, real, table
from robots._jit.compiler import inline, internal, kernel
from robots._jit.lanes import ALL_LANES, WIDTH, lane_numbers, lesser, store
from robots.model.limits import RATES
from robots.model.robot import joint_space_of
from robots.trajectory.trajectory import Trajectory, from_pieces
from robots.values import FloatArray, IntArray

# The shortcuts in a round, of which the first few are straight; and the fraction of the duration that a round must save
# not to use up a unit of effort. See benchmarks/constraints.py.
_TRIES, _STRAIGHT, _WORTH_A_ROUND = 48, 10, 0.02
# A shortcut must save this fraction of the duration to be worth a sweep.
_LEAST_GAIN = 0.004
# Stands for a rate that has no limit.
_FAST = 1e3


class _Spline(Bundle):
    """A piece for each point. It runs from the edge before the point to the edge after, and s is about its length."""

    points: FloatArray = table(np.float64, 2)
    count: int = integer()
    places: FloatArray = table(np.float64)
    pieces: FloatArray = table(np.float64, 3)
    duration: float = real()


class _Job(Bundle):
    first: _Spline = nested(_Spline)
    second: _Spline = nested(_Spline)
    # Whether the second is the best so far, and the first the trial.
    is_swapped: int = integer()
    projector: Projector = nested(Projector)
    # Rows of the limits on speed and acceleration, inverted.
    slowness: FloatArray = table(np.float64, 2)
    # For each piece, the greatest squared speed at its start, and the most that it can add to that.
    squares: FloatArray = table(np.float64)
    gains: FloatArray = table(np.float64)
    spacing: float = real()
    random: IntArray = table(np.uint64)


_open_job = opener(_Job)


def smoothed_along(
    space: Space, waypoints: FloatArray, limits: Limits, seed: int, deadline: Deadline, effort: float
) -> Trajectory:
    """The path, with its length for a time. The stretches that no shortcut has replaced are not swept."""
    validator, (count, joints) = validator_of(space), waypoints.shape
    spacing = spacing_for(validator.narrowest or math.inf)
    room = 2 * (count + int(np.linalg.norm(np.diff(waypoints, axis=0), axis=1).sum() / spacing)) + WIDTH
    first, second = (
        _Spline(points=np.empty((room, joints)), places=np.zeros(room + 1), pieces=np.empty((room, 3, joints)))
        for _ in range(2)
    )
    first.points[:count], first.count = waypoints, count
    job = _Job(
        first=first,
        second=second,
        projector=new_projector(joint_space_of(space.robot).active),
        slowness=1 / np.minimum(limits.rates[:2], _FAST),
        squares=np.empty(room + 1),
        gains=np.empty(room),
        spacing=spacing,
        random=np.array([seed], np.uint64),
    )
    best, duration, idle_rounds = first, math.inf, 0
    while idle_rounds < effort:
        deadline.check(IMPROVING)
        _shortcut(*validator.addresses, job.address)
        best = second if job.is_swapped else first
        idle_rounds += not best.duration < duration * (1 - _WORTH_A_ROUND)
        duration = best.duration
    places, pieces = best.places[: best.count + 1].copy(), best.pieces[: best.count].copy()
    return from_pieces(space.robot.joint_names, places, pieces, waypoints[-1].copy(), RATES[:1])


@kernel
def _shortcut(model_at: Address, workspace_at: Address, job_at: Address) -> None:
    model, workspace, job = open_model(model_at), open_workspace(workspace_at), _open_job(job_at)
    _fit(job, job.second if job.is_swapped else job.first)
    for number in range(_TRIES):
        best, trial = (job.second, job.first) if job.is_swapped else (job.first, job.second)
        last, is_straight = best.count - 1, number < _STRAIGHT
        share = 0.2 + 0.8 * uniform(job.random) if is_straight else 0.08 * 10 ** uniform(job.random)
        span = max(int(share * last), 2) if number else last
        # One in a few reaches past an end, and so is tied to it.
        begin = int(uniform(job.random) * (last - span / 2) - span / 4 + 0.5) if number else 0
        begin, end = max(begin, 0), min(max(begin, 0) + span, last)
        added = _bridge(model, workspace, job, best, trial, begin, end, is_straight) if end > begin + 1 else 0
        if not added:
            continue
        _fit(job, trial)
        if not trial.duration < best.duration * (1 - _LEAST_GAIN):
            continue
        piece, stop = max(begin - 1, 0), min(begin + added + 3, trial.count)
        while 0 <= piece < stop:
            piece = sweep_pieces(model, workspace, trial.places[: stop + 1], trial.pieces[:stop], piece)
        if piece >= 0:
            job.is_swapped = 1 - job.is_swapped


@inline
def _bridge(
    model: CollisionModel,
    workspace: Workspace,
    job: _Job,
    best: _Spline,
    trial: _Spline,
    begin: int,
    end: int,
    is_straight: bool,
) -> int:
    """Give `trial` the points of `best`, with new ones between two of them. Gives how many, or 0 if one is not free."""
    points, last = best.points, best.count - 1
    chord = distance(points[begin], points[end])
    length = chord if is_straight else (2 * chord + best.places[end] - best.places[begin]) / 3
    added = max(math.ceil(length / job.spacing) - 1, 1)
    trial.count = begin + added + 2 + last - end
    if trial.count > len(trial.points):
        return 0
    # At an end of the path, the direction is free.
    leaves, arrives = (begin > 0) & (not is_straight), (end < last) & (not is_straight)
    batches = (added + WIDTH - 1) // WIDTH
    for batch in range(batches):
        u = lesser(lane_numbers() * batches + (batch + 1.0), added) / (added + 1.0)
        for joint in range(points.shape[1]):
            step, is_bent = points[end, joint] - points[begin, joint], job.projector.movable[joint]
            entry = (best.pieces[begin, 1, joint] * length - step) * (leaves & is_bent)
            exit = (best.pieces[min(end + 1, last), 1, joint] * length - step) * (arrives & is_bent)
            entry, exit = entry if leaves else -exit / 2, exit if arrives else -entry / 2
            bow = u * (1.0 - u) * ((1.0 - u) * entry - u * exit)
            store(workspace.q, joint, u * step + bow + points[begin, joint])
        if project(model, workspace, job.projector, PROJECTION_STEPS) != ALL_LANES:
            return 0
        if not sample_lanes(model, workspace, MIN_SWEEP_GAP):
            return 0
        for slot in range((added - batch + batches - 1) // batches):
            read_lane(workspace, slot, trial.points[begin + 1 + batch + slot * batches])
    for row in range(begin + 1):
        copy_row(points[row], trial.points[row])
    for row in range(end, last + 1):
        copy_row(points[row], trial.points[row - end + begin + added + 1])
    return added


@internal
def _fit(job: _Job, spline: _Spline) -> None:
    """Fill in the pieces, and estimate the duration by one pass each way, as if speeding up and turning were apart."""
    points, pieces, places, squares, last = spline.points, spline.pieces, spline.places, job.squares, spline.count - 1
    # Until the last loop, `gains` has the span of each point: the mean length of its two edges.
    spans, before = job.gains, 0.0
    for row in range(last + 1):
        after = distance(points[row], points[row + 1]) + 1e-9 if row < last else before
        spans[row], before = (after + (before if row else after)) / 2, after
    squares[0] = 0.0
    for row in range(last + 1):
        span, earlier, later = spans[row], max(row - 1, 0), min(row, last - 1)
        width = span if 0 < row < last else span / 2
        into, out_of = 2 / (spans[earlier] + spans[earlier + 1]), 2 / (spans[later] + spans[later + 1])
        for joint in range(points.shape[1]):
            entry = (points[earlier + 1, joint] - points[earlier, joint]) * into
            exit = (points[later + 1, joint] - points[later, joint]) * out_of
            pieces[row, 0, joint] = points[row, joint] - entry * (span / 2 if row else 0.0)
            pieces[row, 1, joint], pieces[row, 2, joint] = entry, (exit - entry) * (0.5 / span)
        places[row + 1] = places[row] + width
    for row in range(last + 1):
        slow, steep, bent = 1e-9, 1e-9, 1e-9
        for joint in range(points.shape[1]):
            slow = max(slow, abs(pieces[row, 1, joint]) * job.slowness[0, joint])
            steep = max(steep, abs(pieces[row, 1, joint]) * job.slowness[1, joint])
            bent = max(bent, 2 * abs(pieces[row, 2, joint]) * job.slowness[1, joint])
        # Turning is charged somewhat more than it needs alone, for the acceleration that it takes from speeding up.
        most = 1 / max(slow * slow, 1.5 * bent)
        squares[row], job.gains[row] = min(squares[row], most), 2 * (places[row + 1] - places[row]) / steep
        squares[row + 1] = min(squares[row] + job.gains[row], most)
    squares[last + 1], spline.duration = 0.0, 0.0
    for row in range(last, -1, -1):
        squares[row] = min(squares[row], squares[row + 1] + job.gains[row])
        speeds = math.sqrt(squares[row]) + math.sqrt(squares[row + 1])
        spline.duration += 2 * (places[row + 1] - places[row]) / speeds
