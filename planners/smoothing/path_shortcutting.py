"""Path pruning and partial shortcutting (Geraerts and Overmars, 2007): a proven path gets shorter, and stays proven.

Random changes are tried for as long as they pay. Each costs one unit of a credit, and each gain adds to it.

Most new edges are soon replaced, so at first they are only sampled, and those that are left are swept. If one of them
is blocked, changes are undone until it is gone, and the few that follow are each swept at once.
"""

import math

import numpy as np

from cspace.collision.kernel_api import (
    SLICE_WORK,
    CollisionModel,
    Workspace,
    open_model,
    open_workspace,
    sample_path,
    sweep_edge,
)
from cspace.path import JointPath, search_record_of
from cspace.space import Space, validator_of
from cspace.validation.swept import swept_as_proven
from planners.goals.arguments import checked_effort
from planners.goals.proving import found_path, proven_path
from planners.inverse_kinematics.sampling import copy_row, uniform
from planners.smoothing.draft_path import (
    SAMPLED,
    SWEPT,
    DraftPath,
    is_log_full,
    new_draft_path,
    replace_edges,
    undo_edge,
)
from robots._jit.bundle import Address, Bundle, integer, nested, opener, real, table
from robots._jit.compiler import inline, internal, kernel, separate
from robots.arguments import explains_arguments
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray, IntArray

_USUAL_WAYPOINTS = 200
# Cut corners may add this many waypoints for each unit of effort.
_SPARE_WAYPOINTS = 38
# The constants below were chosen by trials on half of MotionBenchMaker's problems, for a robot with the usual number of
# joints. With more, the credit grows and the least gain shrinks.
_USUAL_JOINTS = 7
# The first credit; more for each time that the path is longer than the straight line; and the reward for a gain, by
# its fraction of the length.
_CREDIT, _CREDIT_PER_EXCESS, _MAX_EXCESS, _REWARD = 18.0, 45.0, 2.0, 40.0
# A change must save this fraction of the length to be worth checking. A cut adds a waypoint, so it must save more.
_MIN_GAIN, _CUT_PREMIUM = 0.017, 2.4
# The chances that a change cuts a corner, that its stretch takes in one more waypoint, and that it moves a given joint.
_CUT_CHANCE, _WIDENING_CHANCE, _JOINT_CHANCE = 0.35, 0.5, 0.25
# The least fraction of the way to the straight line that a joint is pulled.
_MIN_PULL = 0.75
# A waypoint this close to a line is on it. The allowance for rounding covers a million of them in a row.
_COLLINEAR = 1e-12
# The most by which two samples of an edge are apart, in joint space.
_SPACING = 0.2
# After changes are undone, there is this much credit again, and more by the fraction of the length that was lost.
_CREDIT_AFTER_UNDOING, _CREDIT_PER_LOSS = 5.0, 25.0
# Keeps a length from being zero.
_TINY = 1e-150

# A job tries changes on samples, sweeps what they leave, and then may try more changes, which it sweeps at once.
_SAMPLING, _SWEEPING, _SWEEPING_AT_ONCE = range(3)
# How a job stands. It fails only if it began with an edge that was not swept, and is blocked.
UNFINISHED, FINISHED, FAILED = range(3)


class Shortening(Bundle):
    path: DraftPath = nested(DraftPath)
    phase: int = integer()
    # The length when the sweeping began.
    hoped_length: float = real()
    # The most waypoints that a path may begin with, and the most that this one may grow to.
    room: int = integer()
    max_count: int = integer()
    # For each joint: the length of a unit of its travel, and the fraction by which a change straightens it.
    weights: FloatArray = table(np.float64)
    pulls: FloatArray = table(np.float64)
    branches: BoolArray = table(np.bool_, 2)
    random: IntArray = table(np.uint64)
    effort: int = integer()
    size: float = real()
    # NaN until the path has first been pruned.
    credit: float = real()
    # The waypoint from which to skip ahead next, or whose edge is to be swept next.
    cursor: int = integer()


_open_job = opener(Shortening)


@explains_arguments
def shorten(space: Space, path: JointPath, *, effort: float = 1.0) -> JointPath:
    """A path with the same ends that is no longer, and proven. A path that collides is an error.

    More `effort` tries that many times the changes, and settles for smaller gains.

    Examples:
        >>> path = planners.rrt_connect(plane, [1, 0], [-1, 0])
        >>> planners.shorten(plane, path).length < path.length
        True
    """
    rounds = 1 if effort == 1 else int(checked_effort(effort))
    return shortened(*proven_path(space, path), rounds)


def shortened(space: Space, path: JointPath, effort: int = 1, *, by_time: bool = False) -> JointPath:
    """For a path that is proven in the space. `by_time` weighs each joint's travel by the time that it takes."""
    count, validator, robot = len(path.waypoints), validator_of(space), space.robot
    if count <= 2:
        return path
    jobs = validator.jobs
    if effort != 1 or count > _USUAL_WAYPOINTS or by_time:
        job = new_shortening(robot, count, effort, by_time=by_time)
    else:
        job = jobs.reuse(Shortening, joint_space_of(robot).active_key, lambda: new_shortening(robot, _USUAL_WAYPOINTS))
    waypoints, arguments = job.path.waypoints, (*validator.addresses, job.address)
    with jobs:
        waypoints[:count] = path.waypoints
        count = _shorten(*arguments, count)
        while not count:
            count = _shorten(*arguments, 0)
        shorter = swept_as_proven(path.waypoints, path.proof).patched(waypoints[:count].copy(), validator)
        return found_path(shorter, space, search_record_of(path))


def relative_size(robot: Robot) -> float:
    """How many joints planners may move, against the usual number. Fewer than that get no less work."""
    return max(int(joint_space_of(robot).active.sum()) / _USUAL_JOINTS, 1.0)


def new_shortening(robot: Robot, room: int, effort: int = 1, *, by_time: bool = False) -> Shortening:
    joints, speeds = len(robot.joint_names), robot.max_velocity
    return Shortening(
        path=new_draft_path(room + _SPARE_WAYPOINTS * effort, joints),
        room=room,
        weights=np.where(np.isfinite(speeds) & by_time, 1 / speeds, 1.0),
        pulls=np.empty(joints),
        branches=joint_space_of(robot).branches,
        random=np.empty(1, np.uint64),
        effort=effort,
        size=relative_size(robot),
    )


@inline
def _distance(job: Shortening, a: FloatArray, b: FloatArray) -> float:
    square = 0.0
    for joint in range(len(a)):
        square += ((a[joint] - b[joint]) * job.weights[joint]) ** 2
    return math.sqrt(square)


@internal
def _length(job: Shortening, rows: FloatArray, first: int, last: int) -> float:
    length = 0.0
    for row in range(first, last):
        length += _distance(job, rows[row], rows[row + 1])
    return length


@kernel
def _shorten(model_at: Address, workspace_at: Address, job_at: Address, count: int) -> int:
    """Begin with `count` waypoints, or go on if that is zero. Gives the final count, or zero to pause."""
    workspace, job = open_workspace(workspace_at), _open_job(job_at)
    if count:
        begin_shortening(job, count, True)
    return job.path.count if shorten_further(open_model(model_at), workspace, job) == FINISHED else 0


@inline
def begin_shortening(job: Shortening, count: int, is_swept: bool) -> None:
    path = job.path
    path.count, path.logged, path.keeps_log = count, 0, True
    job.cursor, job.random[0], job.credit, job.phase = 0, 0, math.nan, _SAMPLING
    job.max_count = count + _SPARE_WAYPOINTS * job.effort
    for row in range(count):
        path.states[row] = SWEPT if is_swept else SAMPLED


@separate
def shorten_further(model: CollisionModel, workspace: Workspace, job: Shortening) -> int:
    """Gives UNFINISHED if the slice of work ran out first."""
    path = job.path
    while workspace.work < SLICE_WORK:
        workspace.work += 1
        is_spent = job.cursor >= path.count - 2 and (path.count <= 2 or job.credit <= 0)
        if job.phase == _SAMPLING and (is_spent or is_log_full(path)):
            job.phase, job.cursor, job.hoped_length = _SWEEPING, 0, _whole_length(job)
        elif job.phase == _SWEEPING and job.cursor < path.count - 1:
            if not _sweep_next(model, workspace, job):
                return FAILED
        elif job.phase == _SWEEPING:
            _end_sweeping(job)
        elif is_spent:
            return FINISHED
        elif job.cursor < path.count - 2:
            _skip_ahead(model, workspace, job)
        else:
            _try_a_change(model, workspace, job)
    return UNFINISHED


@inline
def _whole_length(job: Shortening) -> float:
    return _length(job, job.path.waypoints, 0, job.path.count - 1) + _TINY


@inline
def _try_a_change(model: CollisionModel, workspace: Workspace, job: Shortening) -> None:
    path, size, length = job.path, job.size, _whole_length(job)
    if math.isnan(job.credit):
        excess = length / (_distance(job, path.waypoints[0], path.waypoints[path.count - 1]) + _TINY) - 1
        job.credit = job.effort * size * (_CREDIT + _CREDIT_PER_EXCESS * min(excess, _MAX_EXCESS))
    corner = 1 + int(uniform(job.random) * (path.count - 2))
    least_gain = _MIN_GAIN * length / size / (job.effort * math.sqrt(job.effort))
    if uniform(job.random) < _CUT_CHANCE and path.count < job.max_count:
        _cut_corner(model, workspace, job, corner, _CUT_PREMIUM * least_gain)
    else:
        _pull_straight(model, workspace, job, corner, least_gain)
    job.credit += _REWARD * (1 - _whole_length(job) / length) - 1
    # The changes may have made some waypoints needless.
    job.cursor = 0 if job.credit <= 0 else path.count


@inline
def _sweep_next(model: CollisionModel, workspace: Workspace, job: Shortening) -> bool:
    """Gives False if the edge is blocked, and was there from the beginning."""
    path, edge = job.path, job.cursor
    job.cursor += 1
    if path.states[edge] == SWEPT or sweep_edge(
        model, workspace, path.waypoints[edge], path.waypoints[edge + 1], False
    ):
        path.states[edge] = SWEPT
        return True
    job.cursor = 0
    return undo_edge(path, edge)


@inline
def _end_sweeping(job: Shortening) -> None:
    loss = 1 - job.hoped_length / _whole_length(job)
    if loss > 0 and not math.isnan(job.credit):
        job.credit = max(job.credit, 0.0) + job.effort * job.size * _CREDIT_AFTER_UNDOING + _CREDIT_PER_LOSS * loss
    job.phase, job.path.keeps_log = _SWEEPING_AT_ONCE, False
    job.cursor = job.path.count if job.credit <= 0 else 0


@internal
def _passes(model: CollisionModel, workspace: Workspace, job: Shortening, first: int, last: int) -> bool:
    """Whether the edges between these rows of `trial` pass the checks of the job's phase."""
    trial = job.path.trial
    if not sample_path(model, workspace, trial[first : last + 1], _SPACING):
        return False
    for row in range(first, first if job.phase == _SAMPLING else last):
        if not sweep_edge(model, workspace, trial[row], trial[row + 1], True):
            return False
    return True


@inline
def _new_state(job: Shortening) -> int:
    return SAMPLED if job.phase == _SAMPLING else SWEPT


@inline
def _skip_ahead(model: CollisionModel, workspace: Workspace, job: Shortening) -> None:
    path, here = job.path, job.cursor
    rows, there = path.waypoints, path.count - 1
    copy_row(rows[here], path.trial[0])
    while there > here + 1:
        copy_row(rows[there], path.trial[1])
        if _passes(model, workspace, job, 0, 1):
            replace_edges(path, here, there - here, 1, _new_state(job))
            break
        there -= 1 + (there - here) // 8
    # Inside a tight hull even a straight line fails those checks, and a waypoint on it would be a needless stop.
    there, state = here + 1, path.states[here]
    while there + 1 < path.count and _is_on_the_way(rows[here], rows[there], rows[there + 1]):
        there, state = there + 1, min(state, path.states[there])
    if there > here + 1:
        replace_edges(path, here, there - here, 1, state)
    job.cursor += 1


@inline
def _is_on_the_way(start: FloatArray, point: FloatArray, end: FloatArray) -> bool:
    along, square = 0.0, _TINY
    for joint in range(len(start)):
        along += (point[joint] - start[joint]) * (end[joint] - start[joint])
        square += (end[joint] - start[joint]) ** 2
    fraction, offset = min(max(along / square, 0.0), 1.0), 0.0
    for joint in range(len(start)):
        offset = max(offset, abs(start[joint] + fraction * (end[joint] - start[joint]) - point[joint]))
    return offset <= _COLLINEAR


@inline
def _cut_corner(model: CollisionModel, workspace: Workspace, job: Shortening, index: int, least_gain: float) -> None:
    rows, first, second = job.path.waypoints, job.path.trial[1], job.path.trial[2]
    before, corner, after = rows[index - 1], rows[index], rows[index + 1]
    back, ahead = uniform(job.random), uniform(job.random)
    for joint in range(len(corner)):
        first[joint] = corner[joint] + (before[joint] - corner[joint]) * back
        second[joint] = corner[joint] + (after[joint] - corner[joint]) * ahead
    gain = back * _distance(job, before, corner) + ahead * _distance(job, corner, after) - _distance(job, first, second)
    if gain > least_gain and _passes(model, workspace, job, 1, 2):
        # What is left of an edge is as free as the whole was.
        into, out_of = job.path.states[index - 1], job.path.states[index]
        replace_edges(job.path, index - 1, 2, 3, _new_state(job))
        job.path.states[index - 1], job.path.states[index + 1] = into, out_of


@inline
def _choose_pulls(job: Shortening) -> None:
    """All the joints of one branch of the robot, or else some of any."""
    branch, pull = int(uniform(job.random) * (len(job.branches) + 1)), min(1.0, _MIN_PULL + uniform(job.random))
    for joint in range(len(job.pulls)):
        chosen = job.branches[branch, joint] if branch < len(job.branches) else uniform(job.random) < _JOINT_CHANCE
        job.pulls[joint] = pull * chosen


@internal
def _pull_straight(model: CollisionModel, workspace: Workspace, job: Shortening, index: int, least_gain: float) -> None:
    """On a stretch round a corner, pull some joints towards the line between the stretch's ends."""
    rows, trial, low, high = job.path.waypoints, job.path.trial, index - 1, index + 1
    while uniform(job.random) < _WIDENING_CHANCE and (low > 0 or high < job.path.count - 1):
        if high == job.path.count - 1 or (low > 0 and uniform(job.random) < 0.5):
            low -= 1
        else:
            high += 1
    _choose_pulls(job)
    length, along = _length(job, rows, low, high), 0.0
    copy_row(rows[low], trial[0])
    copy_row(rows[high], trial[high - low])
    for row in range(low + 1, high):
        along = min(along + _distance(job, rows[row - 1], rows[row]) / (length + _TINY), 1.0)
        for joint in range(len(job.pulls)):
            on_line = rows[low, joint] + (rows[high, joint] - rows[low, joint]) * along
            trial[row - low, joint] = rows[row, joint] + (on_line - rows[row, joint]) * job.pulls[joint]
    if length - _length(job, trial, 0, high - low) > least_gain and _passes(model, workspace, job, 0, high - low):
        replace_edges(job.path, low, high - low, high - low, _new_state(job))
