"""Timing that follows a polyline exactly, and stops at its corners."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from cspace.path import JointPath
from cspace.space import validator_of
from cspace.validation.certification import space_of
from cspace.validation.efforts import effort_violations
from cspace.validation.swept import keeps_path, swept_as_proven
from planners.errors import PlanningError
from planners.goals.arguments import checked_speed, within_torque
from planners.goals.proving import proven_or_none
from planners.timing.durations import checked_duration, lasting_in_all
from planners.timing.limits import Limits, caps_for, require_finite_effort
from planners.timing.pace import read_pace
from planners.timing.profiles import PROFILES, Profile, ProfileName, profile_named
from planners.timing.retiming import retimed_along
from robots._jit.compiler import kernel
from robots.arguments import explains_arguments
from robots.errors import listed
from robots.model.limits import Limit
from robots.trajectory.trajectory import Trajectory, from_pieces, joined
from robots.values import FloatArray, IntArray

# A waypoint this close to the line between its neighbours is no corner. The kernel's allowance for rounding covers it.
_COLLINEAR = 1e-10
# A shorter move is no move, and its timing would overflow.
_MIN_MOVE = 1e-30


@explains_arguments
def trapezoid(
    waypoints: JointPath | ArrayLike,
    max_velocity: Limit,
    max_acceleration: Limit | None = None,
    max_jerk: Limit | None = None,
    *,
    profile: ProfileName | None = None,
    joint_names: Sequence[str] | None = None,
    torque: float | None = None,
    speed: float = 1.0,
    duration: float | None = None,
    max_tool_speed: float | None = None,
    max_tool_acceleration: float | None = None,
) -> Trajectory:
    """The fastest motion along straight edges that stops at each corner. All joints start and stop together.

    A proven `JointPath` gives a proven trajectory, unless these limits let it pass its robot's own. The keywords
    are as for `plan`, and each profile needs only the limits that it keeps to. With a `max_jerk`, the default is
    "jerk_limited". The efforts and the caps on the tool need a proven path, which knows its robot.

    The limits are in rad/s, rad/s² and rad/s³, or the same in metres.

    Examples:
        >>> round(planners.trapezoid([[0], [2]], max_velocity=1, max_acceleration=1).duration, 6)
        3.0
    """
    path = waypoints if isinstance(waypoints, JointPath) else JointPath(waypoints)
    joints = path.waypoints.shape[1]
    names = tuple(joint_names or path.joint_names or (f"joint{number}" for number in range(1, joints + 1)))
    if len(names) != joints:
        raise PlanningError(f"the waypoints have {joints} values each, but the joints are {listed(names)}")
    profile = ("trapezoid" if max_jerk is None else "jerk_limited") if profile is None else profile
    chosen, moving = profile_named(profile), (path.waypoints != path.waypoints[0]).any(axis=0)
    limits = Limits.given(names, (max_velocity, max_acceleration, max_jerk), moving, chosen.needs)
    limits.rates[chosen.keeps :] = np.inf
    corners = swept_as_proven(path.waypoints, path.proof).retimed(corners_of)
    space, speed = space_of(path), checked_speed(speed)
    if space is None or names != space.robot.joint_names:
        if torque or max_tool_speed is not None or max_tool_acceleration is not None:
            raise PlanningError("torque= and caps need a path that a planner has proven; `follow` takes any waypoints")
        curve = along_edges(corners.motion, limits, chosen)
    else:
        space = within_torque(space, torque)
        validator = validator_of(space)
        require_finite_effort(dynamics := validator.dynamics, chosen.needs)
        pace = read_pace(space.robot, speed, profile, max_tool_speed, max_tool_acceleration).at_full_speed()
        limits = replace(limits, dynamics=dynamics, caps=caps_for(space.robot, validator.held, pace))
        timed = corners.retimed(edges_within, limits, chosen)
        curve = proven_or_none(space, timed) or timed.motion
        if dynamics and not curve.proof and (fault := next(effort_violations(validator, dynamics, curve), None)):
            raise PlanningError(f"the path needs too much effort: {fault.message}", curve.at(fault.time), cause=fault)
    return lasting_in_all([curve.scaled(speed)], [False], checked_duration(duration))[0]


@keeps_path
def edges_within(corners: FloatArray, limits: Limits, profile: Profile) -> Trajectory:
    """As `along_edges`, within the efforts and caps too. A profile that does not blend is slowed edge by edge."""
    curve = along_edges(corners, limits, profile)
    if not (curve.duration and limits.constraints) or (not limits.has_torque and limits.excess(curve) <= 1):
        return curve
    if len(corners) > 2:
        return joined([edges_within(np.array(edge), limits, profile) for edge in itertools.pairwise(corners)])
    candidates = [limits.slowed(curve)]
    if profile.blends:
        # The mean of a motion along one edge stays on that edge.
        timed = (one.curve for one in retimed_along(along_edges(corners, limits, PROFILES["trapezoid"]), limits))
        candidates += itertools.islice(timed, 1)
    return min(candidates, key=lambda candidate: candidate.duration)


@keeps_path
def along_edges(corners: FloatArray, limits: Limits, profile: Profile) -> Trajectory:
    corners, edges, rates = (
        np.array(corners, np.float64, order="C"),
        np.empty(len(corners), np.int64),
        np.empty((len(corners), 3)),
    )
    if corners.shape[1:] != limits.rates.shape[1:]:
        raise ValueError(f"corners shaped {corners.shape} do not go with these limits")
    count, jerk_is_known = _find_moves(corners, limits.rates, edges, rates)
    limited = profile.limited(jerk_is_known)
    if not count:
        return from_pieces(limits.joint_names, np.zeros(2), corners[None, :1], corners[-1], limited)
    durations, fractions = profile.phases(*rates[:count].T)
    times, pieces = np.empty(durations.size + 1), np.empty((durations.size, fractions.shape[2], corners.shape[1]))
    _lay_out(corners, edges, np.ascontiguousarray(durations), np.ascontiguousarray(fractions), times, pieces)
    return from_pieces(limits.joint_names, times, pieces, corners[-1], limited)


@kernel
def _find_moves(corners: FloatArray, limits: FloatArray, edges: IntArray, rates: FloatArray) -> tuple[int, bool]:
    """List the edges that move, with their limits. It gives how many, and whether all that moves has a limit on jerk.

    Each joint's limit is a limit on the fraction of the edge that is covered, and the strictest counts.
    """
    count, jerk_is_known = 0, True
    for edge in range(len(corners) - 1):
        edges[count], rates[count], longest = edge, math.inf, 0.0
        for joint in range(corners.shape[1]):
            size = abs(corners[edge + 1, joint] - corners[edge, joint])
            if size:
                longest, jerk_is_known = max(longest, size), jerk_is_known and limits[2, joint] < math.inf
                for order in range(3):
                    rates[count, order] = min(rates[count, order], 1 / (size / limits[order, joint]))
        count += longest > _MIN_MOVE
    return count, jerk_is_known


@kernel
def _lay_out(
    corners: FloatArray,
    edges: IntArray,
    durations: FloatArray,
    fractions: FloatArray,
    times: FloatArray,
    pieces: FloatArray,
) -> None:
    times[0] = 0.0
    for piece in range(len(pieces)):
        move, phase = divmod(piece, durations.shape[1])
        times[piece + 1] = times[piece] + durations[move, phase]
        for joint in range(corners.shape[1]):
            start, end = corners[edges[move], joint], corners[edges[move] + 1, joint]
            for power in range(pieces.shape[1]):
                pieces[piece, power, joint] = fractions[move, phase, power] * (end - start)
            pieces[piece, 0, joint] += start


@keeps_path
def corners_of(waypoints: FloatArray) -> FloatArray:
    """The waypoints without repeats, and without those that lie on the way between two others."""
    points = waypoints[np.append(True, np.diff(waypoints, axis=0).any(axis=1))]
    keep = np.zeros(len(points), np.bool_)
    keep[[0, -1]] = True
    steps = np.diff(points, axis=0)
    sizes = np.abs(steps).max(axis=1)
    directions = steps / sizes[:, None]
    turn = np.abs(np.diff(directions, axis=0)).max(axis=1)
    keep[1:-1] = (turn * np.minimum(sizes[1:], sizes[:-1]) > _COLLINEAR) | (turn > 1e-3)
    # Many slight turns can add up, so each run that was dropped is held against its own chord.
    kept = np.flatnonzero(keep)
    for first, last in zip(kept[:-1][np.diff(kept) > 1], kept[1:][np.diff(kept) > 1], strict=True):
        chord, offsets = points[last] - points[first], points[first:last] - points[first]
        lead = np.abs(chord).argmax()
        if not chord[lead] or np.abs(offsets - offsets[:, [lead]] / chord[lead] * chord).max() > _COLLINEAR:
            keep[first:last] = True
    return points[keep]
