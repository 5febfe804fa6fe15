"""Joining proven motions without the stops between them.

Each corner is replaced, within a radius of it, by two parabolas in joint space. The whole path is then timed again,
with the old time as its parameter, and proven again.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cspace.space import Space, validator_of, with_same_reliefs
from cspace.validation.sweeps import is_free_in
from planners.cartesian.pacing import KEPT, USED_BY_A_LINE, shortfall
from planners.cartesian.tool_path import ANGLE_PER_DEVIATION
from planners.goals.pose_goal import METRES_A_RADIAN
from planners.goals.proving import proven_or_none
from planners.timing.cells import SHORTEST_FIT, PathCells, cells_of
from planners.timing.constraints import PaceCap
from planners.timing.corridor import Corridor
from planners.timing.limits import Limits
from planners.timing.pace import Pace
from planners.timing.retiming import Retimed, Stretch, retime
from planners.timing.tool_caps import Points, ToolSpeed
from robots.model.kinematics import Tracked
from robots.model.robot import Robot, joint_space_of, kinematics_of
from robots.trajectory import polynomials
from robots.trajectory.editing import proven_limits, with_marks, with_segments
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
_CELL, _CELLS_IN_A_BLEND = 0.02, 16
# A jerk-limited blend that would take this factor longer than a stop is left out.
_WORTH_IT = 1.25
# The fraction of a deviation that a leg and its blend may use together.
_USABLE = 0.95
_INSTANT = 1e-9


@dataclass(frozen=True)
class Leg:
    """A proven motion that ends at rest. The tool may leave it within `radius` metres of that end."""

    motion: Trajectory
    radius: float = 0.0
    pace: Pace = Pace()  # noqa: RUF009 (a tuple)
    # Whether no part of it may be played faster than it is, as if the tool has a speed to keep.
    is_paced: bool = False
    # The link that its lines and tool speeds are for, if that is not the tool.
    link: Tracked | None = None
    # If it limits jerk, the fraction of its segments' deviations that it uses already.
    used: float = USED_BY_A_LINE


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
    legs = _without_empty(legs)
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
            _retimed_or_stopping(space, legs[first:end], list(filter(None, blends[first : end - 1])))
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
    # A motion that turns at once has no tangent to leave by.
    if not leg.radius or min(len(first.limited), len(second.limited)) < 2:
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
            return _Blend(leaves, after, cells.split(np.full(2, _CELLS_IN_A_BLEND)))
        before, after = _SHRINK * before, _SHRINK * after
    return None


def _retimed_or_stopping(space: Space, legs: Sequence[Leg], blends: list[_Blend]) -> Trajectory:
    if not blends:
        return legs[0].motion
    if retimed := _retimed(space, legs, blends):
        return retimed
    # Most likely a moving start cannot slow down in time for the first blend.
    rest = _retimed(space, legs[1:], blends[1:]) if len(blends) > 1 else None
    return joined([legs[0].motion, rest] if rest else [leg.motion for leg in legs])


class _Span(NamedTuple):
    """A segment of the path of legs and blends, or half a blend. The path's parameter is their own time."""

    segment: Segment
    cells: PathCells
    leg: Leg
    # The tool is no faster than this, in m/s.
    tool_speed: float | None


def _spans(leg: Leg, begin: float, end: float, shift: float) -> Iterator[_Span]:
    """Of a leg between two of its times."""
    for own in _segments_of(leg):
        first, last = max(own.start, begin), min(own.end, end)
        if last - first > _INSTANT:
            cells = cells_of(leg.motion, first, last, _CELL)
            yield _Span(own._replace(start=first + shift, end=last + shift), cells, leg, own.tool_speed)


def _segments_of(leg: Leg) -> tuple[Segment, ...]:
    return leg.motion.segments or (leg.pace.segment("move", 0.0, leg.motion.duration),)


def _blend_spans(blend: _Blend, first: Leg, second: Leg, start: float) -> Iterator[_Span]:
    """It keeps the limits of both its sides, and each half is no faster than its own side's `tool_speed`."""
    before = [own for own in _segments_of(first) if own.end > blend.leaves]
    after = [own for own in _segments_of(second) if own.start < blend.joins]
    pace, cells = first.pace._replace(speed=min(side.speed for side in before + after)), blend.cells
    for side in before + after:
        pace = pace.capped(side.max_tool_speed, side.max_tool_acceleration)
    segment, half = pace.segment("blend", start, start + float(cells.places[-1])), _CELLS_IN_A_BLEND
    halves = (first, before, slice(half), cells.q[half, 0]), (second, after, slice(half, None), cells.end)
    for leg, sides, own, end in halves:
        speed = min((side.tool_speed for side in sides if side.tool_speed), default=None)
        yield _Span(segment, PathCells(cells.coefficients[own], cells.widths[own], end), leg, speed)


def _timings(space: Space, spans: list[_Span], slow: list[tuple[float, float]], is_moving: bool) -> Iterator[Retimed]:
    """In which each segment keeps what was asked of it, and the `slow` stretches are no faster than they were."""
    robot, parts = space.robot, [span.cells for span in spans]
    pieces, widths = np.vstack([part.coefficients for part in parts]), np.concatenate([part.widths for part in parts])
    cells = PathCells(pieces, widths, spans[-1].leg.motion.end)
    owners = np.arange(len(spans)).repeat([len(part.widths) for part in parts])
    asked = [(Pace.of(own), speed, leg.link or robot.tool) for own, _, leg, speed in spans]
    tools = {link: Points(robot, {link: np.zeros((1, 3))}) for _, _, link in asked}
    stretches, is_slow = [], np.zeros(len(widths), np.bool_)
    for start, end in slow:
        is_slow |= (cells.places[1:] > start + _INSTANT) & (cells.places[:-1] < end - _INSTANT)
    if is_slow.any():
        full = Limits.in_space(space, cells.moving, Pace(profile=asked[0][0].profile))
        stretches.append(Stretch(is_slow, full.with_cap(PaceCap())))
    for pace, speed, link in dict.fromkeys(asked):
        limits = Limits.in_space(space, cells.moving, pace).with_cap(ToolSpeed(tools[link], speed) if speed else None)
        stretches.append(Stretch(np.array([one == (pace, speed, link) for one in asked])[owners], limits))
    wanted, corridors, speeds = np.array([span.segment.tool_speed or np.inf for span in spans])[owners], [], []
    rooms = np.array([np.multiply(_deviations(own), max(_USABLE - leg.used, 0.02)) for own, _, leg, _ in spans])[owners]
    for link, tool in tools.items():
        is_own = np.array([one == link for _, _, one in asked])[owners]
        if stretches[0].limits.keeps_jerk and rooms.min() < np.inf:
            corridors.append(Corridor.of_link(robot, link, cells, np.where(is_own[:, None], rooms, np.inf)))
        if wanted.min() < np.inf:
            was_kept = is_own & (tool.speeds(cells.middles, cells.dq.mean(axis=1)) >= KEPT * wanted)
            speeds.append((tool, np.where(was_kept, wanted, np.inf)))
    corridor = Corridor(*map(np.hstack, zip(*corridors, strict=True))) if corridors else None
    found = retime(cells, stretches, is_moving=is_moving, corridor=corridor)
    return (one for one in found if not any(shortfall(one, *kept, stretches) for kept in speeds))


def _deviations(segment: Segment) -> tuple[float, float]:
    metres = segment.deviation or np.inf
    return metres, segment.angle_deviation or ANGLE_PER_DEVIATION * metres


def _passes_corners(robot: Robot, found: Retimed, legs: Sequence[Leg], middles: list[float]) -> bool:
    """A running mean cuts a corner further than its blend does, and may leave the radius."""
    poses = found.curve.at(found.time_at(np.array(middles)))
    return all(_distances(robot, q[None], leg.motion.end)[0] <= leg.radius for q, leg in zip(poses, legs, strict=False))


def _retimed(space: Space, legs: Sequence[Leg], blends: list[_Blend]) -> Trajectory | None:
    """None if it cannot be proven, or is much slower than stopping."""
    spans, marks, offset = list[_Span](), list[tuple[str, float]](), 0.0
    exemptions, slow, middles = list[Exemption](), list[tuple[float, float]](), list[float]()
    for index, (leg, before, after) in enumerate(zip(legs, [None, *blends], [*blends, None], strict=True)):
        begin, end = before.joins if before else 0.0, after.leaves if after else leg.motion.duration
        shift = offset - begin
        spans += [
            *_spans(leg, begin, end, shift),
            *(_blend_spans(after, leg, legs[index + 1], end + shift) if after else []),
        ]
        exemptions += [replace(e, start=e.start + shift, end=e.end + shift) for e in _proof_of(leg.motion).exemptions]
        if leg.is_paced and not any(own.tool_speed for own in leg.motion.segments):
            slow.append((offset, end + shift))
        # A waypoint that is cut off is passed in the middle of its blend.
        latest = end + (float(after.cells.places[_CELLS_IN_A_BLEND]) if after else 0.0)
        marks += [(name, (max(t, begin) if t <= end else latest) + shift) for name, t in leg.motion.marks]
        middles.append(latest + shift)
        offset = spans[-1].segment.end
    first, segments = legs[0].motion, list(dict.fromkeys(span.segment for span in spans))
    relieved = with_same_reliefs(space, [relief for leg in legs for relief in _proof_of(leg.motion).reliefs])
    # The first leg's limits take in whatever noise its start had.
    starts = () if (measured := proven_limits(first)) is None else list(measured[:2])
    slow += [(e.start, e.end) for e in exemptions]
    places = [*(t for _, t in marks), *itertools.chain(*slow), *(t for own in segments for t in (own.start, own.end))]
    for found in _timings(space, spans, slow, bool(first.at(0, 1).any())):
        if found.window and found.curve.duration > _WORTH_IT * sum(leg.motion.duration for leg in legs):
            break
        if found.window and not _passes_corners(space.robot, found, legs[:-1], middles):
            continue
        times = dict(zip(places, found.time_at(np.array(places)).tolist(), strict=True))
        exempt = [replace(e, start=times[e.start], end=times[e.end]) for e in exemptions]
        curve = with_segments(found.curve, retimed_segments(segments, times.__getitem__))
        if result := proven_or_none(relieved, curve, exempt, starts=starts):
            return with_marks(result, tuple((name, times[t]) for name, t in marks))
    return None
