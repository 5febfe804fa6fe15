"""Joining proven motions without the stops between them.

Each corner is replaced, within a radius of it, by two parabolas in joint space. The whole path is then timed again by
TOPP-RA, with the old time as its parameter, and proven again.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cspace.space import Space, validator_of, with_same_reliefs
from cspace.validation.limits import plainly_within
from cspace.validation.sweeps import is_free_in
from planners.goals.pose_goal import METRES_A_RADIAN
from planners.goals.proving import proven_or_none
from planners.timing.cells import SHORTEST_FIT, PathCells, cells_of
from planners.timing.constraints import (
    PaceCap,
    joint_constraints,
)
from planners.timing.limits import Limits
from planners.timing.pace import Pace
from planners.timing.topp_ra import Timing, fastest_timing, slowed_to_meet
from planners.timing.torque import with_efforts_if_needed
from robots.model.robot import Robot, joint_space_of, kinematics_of
from robots.trajectory import polynomials
from robots.trajectory.editing import between, proven_limits, with_marks, with_segments
from robots.trajectory.proof import Exemption, Proof
from robots.trajectory.segments import Segment, retimed_segments
from robots.trajectory.trajectory import Trajectory, from_pieces, joined
from robots.values import FloatArray

# A blend that is not free is tried again, this much shorter in time, so many times.
_SHRINK, _TRIES = 0.7, 8
# The part of a motion's time that one blend may take, if its other end is blended too, and if it is not.
_SHARED, _ALONE = 0.49, 0.7
_WINDOW = np.linspace(0, 1, 48) ** 2
# Cells last about this many seconds of the old timing.
_CELL, _CELLS_IN_A_BLEND = 0.02, 8


@dataclass(frozen=True)
class Leg:
    """A proven motion that ends at rest. The tool may leave it within `radius` metres of that end."""

    motion: Trajectory
    radius: float = 0.0
    pace: Pace = Pace()  # noqa: RUF009 (a tuple)
    # Whether no part of it may be played faster than it is, as if the tool has a speed to keep.
    is_paced: bool = False


@dataclass(frozen=True)
class _Blend:
    """It leaves one motion at the time `leaves`, and joins the next at that one's time `joins`."""

    leaves: float
    joins: float
    cells: PathCells


def blended(space: Space, legs: Sequence[Leg]) -> Trajectory:
    """The legs as one proven motion. Where no blend is free, it stops."""
    if len(legs) == 1:
        return legs[0].motion
    legs, speed = _without_empty(legs), min(leg.pace.speed for leg in legs)
    blends = [
        _blend(
            space,
            first,
            second.motion,
            index > 0 and legs[index - 1].radius > 0,
            index + 2 < len(legs) and second.radius > 0,
        )
        for index, (first, second) in enumerate(itertools.pairwise(legs))
    ]
    cuts = [0, *(index + 1 for index, blend in enumerate(blends) if blend is None), len(legs)]
    return joined(
        [
            _retimed_or_stopping(space, legs[first:end], list(filter(None, blends[first : end - 1])), speed)
            for first, end in itertools.pairwise(cuts)
        ]
    )


def _without_empty(legs: Sequence[Leg]) -> list[Leg]:
    """A leg that takes no time becomes part of the one before it."""
    kept = [legs[0]]
    for leg in legs[1:]:
        if leg.motion.duration:
            kept.append(leg)
        else:
            kept[-1] = replace(
                kept[-1], motion=kept[-1].motion.then(leg.motion), radius=min(kept[-1].radius, leg.radius)
            )
    return kept


def _proof_of(motion: Trajectory) -> Proof:
    assert motion.proof is not None
    return motion.proof


def _distances(robot: Robot, poses: FloatArray, corner: FloatArray) -> FloatArray:
    """For each pose, how far any tool is from its place at the corner.

    The joints count too, or a blend could leave out a turn in place, or the closing of a gripper.
    """
    rows = np.vstack([poses, corner])
    distances = [METRES_A_RADIAN * (np.abs(poses - corner) * joint_space_of(robot).weights).max(axis=1)]
    for tool in {robot.tool, *robot.tools.values()}:
        positions = kinematics_of(robot).link_frame(rows, tool)[:, :3, 3]
        distances.append(np.linalg.norm(positions[:-1] - positions[-1], axis=1))
    return np.max(distances, axis=0)


def _window(robot: Robot, motion: Trajectory, at_end: bool, radius: float, is_shared: bool) -> float:
    """For how many seconds from one end a motion stays within the radius, clear of exemptions and other waypoints."""
    duration = motion.duration
    exempt = [duration - e.end if at_end else e.start for e in _proof_of(motion).exemptions]
    inner = [_SHARED * (duration - t if at_end else t) for _, t in motion.marks if 0 < t < duration * (1 - 1e-9)]
    seconds = _WINDOW * min([(_SHARED if is_shared else _ALONE) * duration, *exempt, *inner])
    poses = motion.at(duration - seconds if at_end else seconds)
    return float(seconds[np.append(_distances(robot, poses, poses[0]) > radius, True).argmax() - 1])


def _blend(space: Space, leg: Leg, second: Trajectory, first_is_shared: bool, second_is_shared: bool) -> _Blend | None:
    robot, first = space.robot, leg.motion
    if not leg.radius:
        return None
    before = _window(robot, first, True, leg.radius, first_is_shared)
    after = _window(robot, second, False, leg.radius, second_is_shared)
    validator = validator_of(with_same_reliefs(space, _proof_of(first).reliefs + _proof_of(second).reliefs))
    for _ in range(_TRIES if min(before, after) > SHORTEST_FIT else 0):
        leaves = first.duration - before
        points, tangents = (np.array([first.at(leaves, order), second.at(after, order)]) for order in (0, 1))
        # Each parabola's control point is half way to the corner, so two straight ways get one parabola between them.
        to_corner = np.linalg.norm(points - first.end, axis=1) / np.maximum(np.linalg.norm(tangents, axis=1), 1e-300)
        widths = np.clip(to_corner, np.array([before, after]) / 4, [before, after])
        cells = PathCells.through(points, tangents, widths[:1], widths[1:])
        curve = from_pieces(
            robot.joint_names, np.append(0.0, widths.cumsum()), cells.coefficients.copy(), points[1].copy()
        )
        hull = polynomials.control_points(cells.coefficients, widths)
        if (
            (np.minimum(robot.lower, points.min(axis=0)) - 1e-12 <= hull).all()
            and (hull <= np.maximum(robot.upper, points.max(axis=0)) + 1e-12).all()
            and _distances(robot, curve.at(np.linspace(0, curve.duration, 17)), first.end).max() <= leg.radius
            and is_free_in(validator, curve)
        ):
            return _Blend(leaves, after, cells.split(np.full(2, _CELLS_IN_A_BLEND))[0])
        before, after = _SHRINK * before, _SHRINK * after
    return None


def _retimed_or_stopping(space: Space, legs: Sequence[Leg], blends: list[_Blend], speed: float) -> Trajectory:
    if not blends:
        return legs[0].motion
    if retimed := _retimed(space, legs, blends, speed):
        return retimed
    # Most likely a moving start cannot slow down in time for the first blend.
    rest = _retimed(space, legs[1:], blends[1:], speed) if len(blends) > 1 else None
    return joined([legs[0].motion, rest] if rest else [leg.motion for leg in legs])


def _retimed(space: Space, legs: Sequence[Leg], blends: list[_Blend], speed: float) -> Trajectory | None:
    robot, first, last = space.robot, legs[0].motion, legs[-1].motion
    parts, caps, offset = [], [], 0.0
    marks: list[tuple[str, float]] = []
    exemptions: list[Exemption] = []
    segments: list[Segment] = []
    for leg, before, after in zip(legs, [None, *blends], [*blends, None], strict=True):
        begin, end = before.joins if before else 0.0, after.leaves if after else leg.motion.duration
        cells, shift = cells_of(leg.motion, begin, end, _CELL), offset - begin
        ends, own = begin + cells.widths.cumsum(), _proof_of(leg.motion).exemptions
        capped = np.any(
            [
                np.full(len(ends), leg.is_paced or bool(leg.pace.max_tool_speed)),
                *((ends > e.start) & (ends - cells.widths < e.end) for e in own),
            ],
            axis=0,
        )
        exemptions += [replace(e, start=e.start + shift, end=e.end + shift) for e in own]
        segments += retimed_segments(between(leg.motion, begin, end).segments, functools.partial(operator.add, offset))
        if after:
            segments.append(Segment("blend", end + shift, end + shift + float(after.cells.widths.sum()), speed))
        # A waypoint that is cut off is passed in the middle of its blend.
        latest = end + (float(after.cells.widths[:_CELLS_IN_A_BLEND].sum()) if after else 0.0)
        marks += [(name, (max(t, begin) if t <= end else latest) + shift) for name, t in leg.motion.marks]
        for part, cap in ((cells, capped), *([(after.cells, np.zeros(len(after.cells.widths)))] if after else ())):
            parts.append(part)
            caps.append(cap)
            offset += float(part.widths.sum())
    whole = PathCells(np.vstack([p.coefficients for p in parts]), np.concatenate([p.widths for p in parts]), last.end)
    cap, is_moving = PaceCap(np.concatenate(caps).astype(np.float64)), first.at(0, 1).any()

    def timed_within(limits: Limits) -> tuple[Trajectory, Timing] | None:
        joints = joint_constraints(limits, speed)
        timing = fastest_timing(whole, [*joints, cap], max_at_ends=1.0)
        if timing is None or (is_moving and timing.speeds[0] < 1 - 1e-9):
            return None
        curve = timing.trajectory(robot.joint_names)
        if limits.dynamics or not plainly_within(curve, joint_space_of(robot).limits):
            curve = slowed_to_meet(joints, curve)
        return None if is_moving and curve.duration > timing.times[-1] * (1 + 1e-9) else (curve, timing)

    if not (timed := with_efforts_if_needed(Limits.in_space(space, whole.moving, 2), timed_within)):
        return None
    curve, timing = timed
    stretch = curve.duration / timing.times[-1]

    def time_of(place: float) -> float:
        return min(float(stretch * timing.time_at(place)), curve.duration)

    reliefs = [relief for leg in legs for relief in _proof_of(leg.motion).reliefs]
    exemptions = [replace(e, start=time_of(e.start), end=time_of(e.end)) for e in exemptions]
    # The first leg's limits take in whatever noise its start had.
    measured = proven_limits(first)
    starts = () if measured is None else list(measured[:2])
    curve = with_segments(curve, retimed_segments(segments, time_of))
    result = proven_or_none(with_same_reliefs(space, reliefs), curve, exemptions, starts=starts)
    return result and with_marks(result, tuple((name, time_of(t)) for name, t in marks))
