"""A way out, a free move and a way in as one motion with no stop, which is timed once and proven once.

The three are laid end to end as parabolas. All between the parts that must stay straight is then shortcut, so the arm
leaves the one line and joins the other at full speed.
"""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from cspace.space import Space, with_same_reliefs, without_torque
from cspace.validation.certification import certify
from cspace.validation.swept import swept_as_proven
from cspace.validation.violations import NotProvenError
from planners.goals.active_joints import moving
from planners.goals.ends import Goal
from planners.programs.free_move import free_move
from planners.programs.options import Options
from planners.programs.pick.straight import Straight
from planners.programs.step import Here, Part
from planners.search.rrt_connect import rrt_connect
from planners.smoothing.corner_blending import Leg
from planners.smoothing.parabolic_shortcutting import smoothed
from planners.timing import jerk
from planners.timing.cells import PathCells, cells_of
from planners.timing.constraints import PaceCap
from planners.timing.corridor import poses_at
from planners.timing.limits import Limits
from planners.timing.pace import Pace
from planners.timing.profiles import PROFILES
from planners.timing.retiming import Stretch, retime
from robots.model.robot import Robot, joint_space_of
from robots.trajectory import polynomials
from robots.trajectory.editing import between, rescaled, with_marks, with_segments
from robots.trajectory.trajectory import Trajectory, from_pieces
from robots.values import FloatArray

# [s] A line is fitted with two parabolas between knots that are no further apart than this, and no closer than that.
_WIDEST, _WIDEST_IF_TIGHT, _NARROWEST = 0.08, 0.03, 0.002
# [m] Extra room to ask of the shortcuts, in turn, until their running mean is free as well.
_ROOMS = (0.0, 0.001, 0.004)
# A flight that is over its limits by no more than this factor in time is slowed evenly.
_SLIGHT = 1.03
_CELLS = 100
_CHECKED = np.linspace(0.0, 1.0, 12)

Clock = Callable[[FloatArray], FloatArray]
# The durations of some parabolas, and their coefficients.
_Pieces = tuple[FloatArray, FloatArray]
_NOTHING: _Pieces = np.empty(0), np.empty(0)


def can_fly(robot: Robot, options: Options) -> bool:
    """Another planner's path may have to stay as it is."""
    is_usual = options.planner is rrt_connect and PROFILES[options.pace.profile].blends
    return is_usual and joint_space_of(robot).rates is not None


def flown(here: Here, space: Space, to: Straight | Goal, options: Options, phases: Sequence[str] = ()) -> Part | None:
    """To a goal or along a way in, taking in the way out before it. None if the arm must stop, or blend as usual.

    `space` is that of `here`, with the joints that may move. `phases` name the free move, and then the way in.
    """
    before, out, taken = here.before, None, tuple[Part, ...]()
    if before and before.straight and before.leg.radius:
        out, taken, theirs = before.straight, (*before.since, before), before.straight.contact.options
        if not out.contact.flies or (theirs.joints, theirs.pace.speed) != (options.joints, options.pace.speed):
            return None
    is_due = to.contact.flies and to.run_out if isinstance(to, Straight) else out
    if not is_due or options.start_velocity is not None or options.recover:
        return None
    if not (motion := _flight(space, here.q, out, to, options)):
        return None
    move = next(segment for segment in motion.segments if segment.kind == "move")
    # What was to happen at the end of the way out does so where the tool leaves its line.
    marks = [(name, move.start * (n > 0 or t > 0)) for n, part in enumerate(taken) for name, t in part.marks]
    marks += [(phase, motion.duration if number else move.end) for number, phase in enumerate(phases)]
    leg = Leg(with_marks(motion, tuple(marks)), 0.0, options.pace, link=space.robot.tool)
    return Part(leg, here.space, phases[0] if phases else "", taken[0].grip if taken else None, supersedes=len(taken))


def _flight(
    space: Space, start: FloatArray, out: Straight | None, to: Straight | Goal, options: Options
) -> Trajectory | None:
    """From rest at `start`, or at the contact of `out`. None if it cannot be proven."""
    robot, pace, light = space.robot, options.pace, without_torque(space)
    plain, into = Pace(pace.speed), to if isinstance(to, Straight) else None
    start = out.curve.end if out else start
    if isinstance(to, Straight):
        route = free_move(light, start, to.curve.end, options._replace(pace=plain, joints=None))
    else:
        route = free_move(light, start, to, options._replace(pace=plain))
    if route.coefficients.shape[1] > 3:
        # It is a spline along a narrow constraint, which parabolas would leave.
        return None
    limits = Limits.in_space(space, joint_space_of(robot).movable, pace)
    # Over this many seconds, a running mean keeps the limits on jerk whatever the accelerations do.
    window = max(2 * (limits.acceleration / limits.jerk).max(), jerk.MIN_WINDOW) if limits.keeps_jerk else 0.0
    head, after_head = _as_parabolas(out, window) if out else (_NOTHING, _NOTHING)
    tail, before_tail = _as_parabolas(into, window, route.end) if into else (_NOTHING, _NOTHING)
    middle = _end_to_end([after_head, _pieces_of(route), before_tail], route, tail[1][0, 0] if into else route.end)
    end = into.curve.start + _turns(into, route.end) if into else route.end
    assert route.proof is not None
    straights = [one for one in (out, into) if one]
    # What gives way for a straight way ends with it, unless the tool is still close to something there.
    close = [relief for one in straights if not one.ends_clear for relief in one.reliefs if relief.margin]
    shaping = _keeping_still(with_same_reliefs(light, [*route.proof.reliefs, *close]), middle)
    relieved = with_same_reliefs(space, [*route.proof.reliefs, *(r for one in straights for r in one.reliefs)])
    rates = Limits.in_space(light, joint_space_of(robot).movable, plain)
    for room in _ROOMS if window else _ROOMS[:1]:
        unswept = swept_as_proven(middle, None)
        cut = smoothed(shaping, unswept, rates, options.seed, options.deadline, options.effort, room).motion
        path = _end_to_end([head, _pieces_of(cut), tail], route, end)
        for curve, clock in _timings(path, limits, window, head[0].sum(), tail[0].sum()):
            if found := _proven(relieved, curve, clock, path.duration, out, into, options):
                return found
    return None


def _as_parabolas(straight: Straight, window: float, arrival: FloatArray | None = None) -> tuple[_Pieces, _Pieces]:
    """The part next to the contact that must stay as it is, and the rest. A way in goes on from an `arrival`."""
    curve, knots = straight.curve, [0.0]
    # A running mean reaches beyond what is kept.
    duration, kept = curve.duration, straight.time_at(straight.kept) + window / 2
    widest = _WIDEST_IF_TIGHT if straight.span.is_tight else _WIDEST
    inner = [t for t in sorted([*curve.times.tolist(), kept]) if t < duration - _NARROWEST]
    for time in [*inner, duration]:
        if (span := time - knots[-1]) > _NARROWEST or time == duration:
            count, last = int(span / widest) + 1, knots[-1]
            knots += [last + span * (step + 1) / count for step in range(count)]
    times, count = np.array(knots), 2 * max(bisect.bisect_left(knots, min(kept, duration) - 1e-9), 1)
    points, tangents, halves = poses_at(curve, times), curve.at(times, 1), (times[1:] - times[:-1]) / 2
    points[-1], tangents[0], tangents[-1] = curve.end, 0.0, 0.0
    if arrival is None:
        near, far = slice(count), slice(count, None)
    else:
        points, tangents, halves = points[::-1] + _turns(straight, arrival), -tangents[::-1], halves[::-1]
        near, far = slice(-count, None), slice(-count)
    cells = PathCells.through(points, tangents, halves, halves)
    return (cells.widths[near], cells.coefficients[near]), (cells.widths[far], cells.coefficients[far])


def _turns(into: Straight, arrival: FloatArray) -> FloatArray:
    """A continuous joint may arrive whole turns away."""
    return math.tau * np.rint((arrival - into.curve.end) / math.tau)


def _pieces_of(curve: Trajectory) -> _Pieces:
    return curve.times[1:] - curve.times[:-1], polynomials.padded(curve.coefficients, 3)


def _end_to_end(parts: list[_Pieces], like: Trajectory, end: FloatArray) -> Trajectory:
    """Of parabolas that are known to meet. The result is checked as a whole."""
    times = np.concatenate([[0.0], *(widths for widths, _ in parts)]).cumsum()
    pieces = np.concatenate([pieces for widths, pieces in parts if len(widths)])
    return from_pieces(like.joint_names, times, pieces, end.copy())


def _keeping_still(space: Space, curve: Trajectory) -> Space:
    """A shortcut may move any joint that is free to, and must not stir another arm."""
    joints = joint_space_of(space.robot)
    if not len(joints.branches):
        return space
    moves = curve.coefficients[:, 1:].any(axis=(0, 1)) & ~joints.locked
    return moving(space, list(itertools.compress(curve.joint_names, moves)), space.robot.tool)


def _timings(
    path: Trajectory, limits: Limits, window: float, head: float, tail: float
) -> Iterator[tuple[Trajectory, Clock]]:
    """Motions along the path, each with its times for the path's. Efforts seldom bind, so the first ignores them."""
    if not (limits.caps or limits.has_torque):
        curve = jerk.averaged(path, window, path.start)[0] if window else path
        if (excess := max(replace(limits, dynamics=None).excess(curve), 1.0)) <= _SLIGHT:
            yield rescaled(curve, 1 / excess) if excess > 1 else curve, lambda t: (t + window / 2) * excess
            if not limits.dynamics or limits.dynamics.allows(curve.times, curve.coefficients):
                return
    cells = cells_of(path, 0.0, path.duration, path.duration / _CELLS)
    on_lines = (cells.places[:-1] < head) | (cells.places[1:] > path.duration - tail)
    stretches = [Stretch(np.ones_like(on_lines), limits), Stretch(on_lines, limits.with_cap(PaceCap()))]
    yield from ((found.curve, found.time_at) for found in itertools.islice(retime(cells, stretches), 2))


def _proven(
    space: Space,
    curve: Trajectory,
    clock: Clock,
    end: float,
    out: Straight | None,
    into: Straight | None,
    options: Options,
) -> Trajectory | None:
    """`clock` gives the curve's times for those of a path that lasts until `end`."""
    duration, slowing = curve.duration, 1.0

    def onwards(t: float) -> float:
        return slowing * float(clock(np.array([t]))[0]) if t else 0.0

    def backwards(t: float) -> float:
        return slowing * float(clock(np.array([end - t]))[0]) if t else duration

    sides = [(one, time_of) for one, time_of in ((out, onwards), (into, backwards)) if one]
    for straight, time_of in sides:
        first, last = sorted((time_of(0.0), time_of(straight.time_at(straight.kept))))
        if not straight.holds(poses_at(curve, first + (last - first) * _CHECKED)):
            return None
        if straight.pace != options.pace:
            own = Limits.in_space(space, joint_space_of(space.robot).movable, straight.pace)
            curve = curve if (excess := own.excess(between(curve, first, last))) <= 1 else rescaled(curve, 1 / excess)
            duration, slowing = curve.duration, slowing * max(excess, 1.0)
    exemptions = [exemption for straight, time_of in sides for exemption in straight.exemptions(time_of)]
    try:
        motion = certify(space, curve, exemptions, grasping=any(straight.contact.on_object for straight, _ in sides))
    except NotProvenError:
        return None
    head, tail = (
        out.segments(onwards, out.kept) if out else [],
        into.segments(backwards, into.kept)[::-1] if into else [],
    )
    leaves, joins = head[-1].end if head else 0.0, tail[0].start if tail else duration
    move = options.pace.segment("move", leaves, joins, options.joints)
    return with_segments(motion, (*head, move, *tail))
