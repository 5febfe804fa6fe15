"""The fastest motion that stays on a given dense or curved path."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from cspace.loads import Default, efforts_for, holding_fault
from cspace.path import JointPath
from cspace.space import Space
from cspace.validation.certification import certify
from cspace.validation.reliefs import with_reliefs
from cspace.validation.violations import NotProvenError
from planners.errors import PlanningError
from planners.goals.arguments import checked_seed, within_torque
from planners.goals.deadline import IMPROVING, Deadline
from planners.goals.ends import require_outside_safety_distances
from planners.goals.held_jaws import require_jaws_still
from planners.goals.proving import proven_path
from planners.timing.cells import PathCells
from planners.timing.corridor import Corridor
from planners.timing.durations import checked_duration, lasting_in_all
from planners.timing.limits import Limits
from planners.timing.pace import read_pace
from planners.timing.polyline import along_edges, corners_of, edges_within
from planners.timing.profiles import PROFILES, Profile, ProfileName
from planners.timing.retiming import Stretch, retime
from robots._jit.compiler import kernel
from robots._jit.piecewise import interval_after
from robots.arguments import explains_arguments
from robots.model.configuration import LIMIT_NOISE, LIMIT_ROUNDING, as_configurations
from robots.model.ranges import range_fault
from robots.model.robot import Robot
from robots.trajectory.editing import with_segments
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray, positive

# Cells along the whole path, and for each radian that it turns. A corner gets a bounded number.
_CELLS, _CELLS_PER_RADIAN, _MAX_CELLS_IN_A_BEND = 1500, 150, 24
_RESAMPLED = 2000
# The fraction of the tolerance that is left for ramping the accelerations, if jerk is limited.
_FOR_JERK = 0.4


@explains_arguments
def follow(
    space: Space | Robot,
    waypoints: JointPath | ArrayLike,
    *,
    tolerance: float = 1e-3,
    speed: float = 1.0,
    max_tool_speed: float | None = None,
    max_tool_acceleration: float | None = None,
    profile: ProfileName | None = None,
    duration: float | None = None,
    torque: float | None = None,
    seed: int = 0,
    timeout: float = 10.0,
) -> Trajectory:
    """Time a path, such as a recording, as fast as the limits allow, never leaving it by more than `tolerance`.

    The tolerance is a Euclidean distance in joint space; it lets corners be rounded and noise be smoothed.
    Given a `Space` the result is proven free and within the joints' limits, and given a `Robot` it is only timed. The
    other keywords are as for `plan`; nothing here is random, so the `seed` changes nothing.

    Examples:
        >>> recording = np.linspace([1, 0], [2, 1], 100)
        >>> planners.follow(plane, recording, max_tool_speed=0.2).end.round(3).tolist()
        [2.0, 1.0]
    """
    robot = space if isinstance(space, Robot) else space.robot
    tolerance = positive(tolerance, "tolerance", PlanningError, or_zero=True)
    pace, deadline = read_pace(robot, speed, profile, max_tool_speed, max_tool_acceleration), Deadline(timeout)
    checked_duration(duration)
    checked_seed(seed)
    given = waypoints if isinstance(waypoints, JointPath) else JointPath(waypoints)
    points, tolerance = _in_range(
        robot, as_configurations(robot, given.waypoints, "the path", PlanningError), tolerance
    )
    moving = (points != points[0]).any(axis=0)
    if isinstance(space, Robot):
        dynamics = efforts_for(robot, {}, Default.AS_GIVEN if torque is None else torque, PlanningError).dynamics
        limits = Limits.for_pace(robot, {}, dynamics, moving, pace.at_full_speed())
        if dynamics and (heavy := (np.abs(dynamics.efforts(points)) > dynamics.limits).any(axis=1)).any():
            fault = holding_fault(robot, {}, dynamics, pose := points[heavy.argmax()])
            raise PlanningError(f"a pose on the path cannot be held: {fault}", pose, cause=fault)
    else:
        require_jaws_still(space, points)
        space = within_torque(space, torque)
        limits = Limits.in_space(space, moving, pace.at_full_speed())
        proven_path(space, JointPath(points[:1]))
        require_outside_safety_distances(space, points[-1], points, "the path's end")
        space = with_reliefs(space, points[0], points[-1:])
    failures = []
    for candidate in _candidates(corners_of(points), limits, PROFILES[pace.profile], tolerance):
        try:
            motion = (candidate if isinstance(space, Robot) else certify(space, candidate)).scaled(pace.speed)
        except NotProvenError as error:
            failures.append(error)
            deadline.check(IMPROVING)
        else:
            segments = (pace.segment("path", 0.0, motion.duration),) if motion.duration else ()
            return lasting_in_all([with_segments(motion, segments)], [False], duration)[0]
    first = failures[0].violations()[0]
    pose = failures[0].pose_at(first.time)
    nearest = np.linalg.norm(points - pose, axis=1).argmin()
    raise PlanningError(f"the path is not free near waypoint {nearest}: {first.message}", pose, cause=first)


def _candidates(corners: FloatArray, limits: Limits, profile: Profile, tolerance: float) -> Iterator[Trajectory]:
    """The fastest first: with the corners rounded, with the noise smoothed too, and stopping at each corner."""
    stopping, curves = along_edges(corners, limits, profile), []
    if stopping.duration and tolerance and profile.blends:
        spare = _FOR_JERK * tolerance * limits.keeps_jerk
        tolerance -= spare
        smoothed = (_rounded(smooth, tolerance / 4) for smooth in _smoothed(corners, 0.75 * tolerance))
        for cells in (_rounded(corners, tolerance), *smoothed):
            count, joints = cells.middles.shape
            corridor = Corridor(np.eye(joints)[None], np.full((count, joints), spare)) if spare else None
            found = next(retime(cells, [Stretch(np.ones(count, np.bool_), limits)], corridor=corridor), None)
            curves += [found.curve] if found else []
    curves.sort(key=lambda curve: curve.duration)
    # Timing each edge within the efforts and caps is slow, and makes it no faster than this.
    yield from (curve for curve in curves if curve.duration < stopping.duration)
    slower = [curve for curve in curves if curve.duration >= stopping.duration]
    yield from sorted([edges_within(corners, limits, profile), *slower], key=lambda curve: curve.duration)


def _in_range(robot: Robot, points: FloatArray, tolerance: float) -> tuple[FloatArray, float]:
    """The points moved within the limits, and what is left of the tolerance.

    A recording strays past a limit by its sensors' noise. Only its start may stay there, and none may go further.
    """
    start = np.clip(points[0], robot.lower - LIMIT_NOISE, robot.upper + LIMIT_NOISE)
    inside = np.clip(points, np.minimum(robot.lower, start), np.maximum(robot.upper, start))
    moves = np.linalg.norm(inside - points, axis=1)
    unusable = (np.abs(inside - points).max(axis=1) > LIMIT_NOISE) | (moves > tolerance + LIMIT_ROUNDING)
    unusable[0] = moves[0] > 0
    if unusable.any():
        row = int(unusable.argmax())
        fault = range_fault(robot, points[row])
        raise PlanningError(f"at waypoint {row}, {fault}", points[row], cause=fault)
    return inside, max(tolerance - float(moves.max()), 0.0)


def _smoothed(points: FloatArray, tolerance: float) -> list[FloatArray]:
    """Evenly spaced points of the widest running mean that stays within the tolerance, if there is one."""
    from scipy.ndimage import gaussian_filter1d

    along = np.append(0.0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())
    even = np.linspace(0, along[-1], max(_RESAMPLED, 2 * len(points)))
    resampled = np.array([np.interp(even, along, column) for column in points.T])
    least, greatest, ends = points.min(axis=0)[:, None], points.max(axis=0)[:, None], resampled[:, :: len(even) - 1]
    best, low, high = None, 0.5, len(even) / 20
    for _ in range(7):
        width = (low * high) ** 0.5
        reach = int(4 * width) + 2
        # Mirroring through the ends keeps them where they are.
        before, after = 2 * ends[:, :1] - resampled[:, reach:0:-1], 2 * ends[:, 1:] - resampled[:, -2 : -reach - 2 : -1]
        padded = np.concatenate((before, resampled, after), axis=1)
        smooth = np.clip(gaussian_filter1d(padded, width)[:, reach:-reach], least, greatest).T.copy()
        smooth[0], smooth[-1] = points[0], points[-1]
        # Two polylines are furthest apart at a corner of one of them.
        if max(_furthest(along, points, even, smooth), _furthest(even, smooth, along, points)) <= tolerance:
            best, low = smooth, width
        else:
            high = width
    return [] if best is None else [corners_of(best)]


@kernel
def _furthest(places: FloatArray, corners: FloatArray, knots: FloatArray, other: FloatArray) -> float:
    """The greatest distance from a corner of one polyline to the same place on another."""
    greatest, edge = 0.0, 0
    for row in range(len(places)):
        edge, square = interval_after(knots, places[row], edge), 0.0
        part = (places[row] - knots[edge]) / max(knots[edge + 1] - knots[edge], 1e-300)
        for joint in range(corners.shape[1]):
            step = other[edge + 1, joint] - other[edge, joint]
            square += (other[edge, joint] + part * step - corners[row, joint]) ** 2
        greatest = max(greatest, square)
    return math.sqrt(greatest)


def _rounded(points: FloatArray, tolerance: float) -> PathCells:
    """The polyline with a parabola at each corner, cut into cells."""
    steps = np.diff(points, axis=0)
    lengths = np.linalg.norm(steps, axis=1)
    headings = steps / lengths[:, None]
    heading_changes = np.diff(headings, axis=0)
    turns = np.linalg.norm(heading_changes, axis=1)
    # A parabola that starts `trim` before its corner passes trim * turn / 4 from it.
    trims = np.minimum(np.minimum(lengths[1:], lengths[:-1]) / 2, 4 * tolerance / np.maximum(turns, 1e-300))
    both_trims = np.pad(trims, 1)
    pieces, widths = np.zeros((2 * len(steps) - 1, 3, points.shape[1])), np.empty(2 * len(steps) - 1)
    pieces[::2, 0], pieces[::2, 1] = points[:-1] + both_trims[:-1, None] * headings, headings
    pieces[1::2, 0], pieces[1::2, 1] = points[1:-1] - trims[:, None] * headings[:-1], headings[:-1]
    pieces[1::2, 2] = heading_changes / (4 * trims[:, None])
    widths[::2], widths[1::2] = lengths - both_trims[:-1] - both_trims[1:], 2 * trims
    counts = np.ceil(widths / lengths.sum() * _CELLS)
    counts[1::2] = np.maximum(counts[1::2], np.clip(np.ceil(turns * _CELLS_PER_RADIAN), 1, _MAX_CELLS_IN_A_BEND))
    counts[::2] *= widths[::2] > 1e-9 * lengths
    counts[[0, -1]] = np.maximum(counts[[0, -1]], 2)
    return PathCells(pieces, widths, points[-1]).split(counts.astype(int))
