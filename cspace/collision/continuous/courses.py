"""Conservative advancement against obstacles that move.

The model has each obstacle at the origin, and a part is looked at from the obstacle's own frame at each lane's instant.
Their gap closes no faster than the sum of their greatest speeds, whatever corners the curve and the course have.
"""

import math

from cspace.collision.continuous.conservative_advancement import _fill_batch, _queue, _queue_remainders
from cspace.collision.continuous.motion_bounds import SPEED, SPEED_ROUNDING, set_bounds
from cspace.collision.model.tables import (
    DISTANCE_QUERY,
    FRAME_ROWS,
    MAX_UNPROVEN,
    SOLID,
    CollisionModel,
    Workspace,
    open_model,
    open_workspace,
)
from cspace.collision.narrowphase.batch_check import MIN_SWEEP_GAP, query_poses
from cspace.collision.narrowphase.forward_kinematics import place_bodies, placed, relate
from cspace.collision.narrowphase.pair_checks import check, full_margin
from cspace.collision.queries import SLICE_WORK
from robots._jit.bundle import Address, Bundle, integer, opener, real, table
from robots._jit.compiler import inline, internal, kernel
from robots._jit.lanes import (
    ALL_LANES,
    WIDTH,
    Mask,
    block_and_lane,
    first_lane,
    lane,
    least_of,
    lesser,
    load,
    narrow,
    store,
    where,
    wide,
)
from robots._jit.rotations import rotated
from robots._jit.vectors import dot, minus, scaled, triple
from robots.geometry.moving import BEGINS, POSITION, ROTATION, SPIN, VELOCITY
from robots.values import BoolArray, FloatArray, IntArray

# So many pieces of a curve share their bounds on speed.
PIECES_A_SWEEP = 24
# The rows of `Courses.scratch`: an obstacle's position and its speed, and a body's own frame while another replaces it.
_SPEED, _SAVED = 3, 4
SCRATCH_ROWS = _SAVED + FRAME_ROWS
_ACCURACY, _MEASURING_ACCURACY = 0.6, 0.9999
# A sweep cannot be interrupted, so one that needs more batches than this counts as blocked.
_MAX_BATCHES = 200_000
# The first contact is found to so many seconds.
_RESOLUTION = 1e-5


class Courses(Bundle):
    """A query about the obstacles of a model, in its order."""

    # As `robots.geometry.moving` has them. Those of obstacle i are from `firsts[i]` to `firsts[i + 1]`.
    legs: FloatArray = table(float, 2)
    firsts: IntArray = table("i8")
    # For each leg, the greatest speed of any point of the obstacle; and for each obstacle, its reach from its origin.
    speeds: FloatArray = table(float)
    radii: FloatArray = table(float)
    # For each part and obstacle.
    checked: BoolArray = table(bool, 2)
    # Where the model's origin is in the world.
    origin: FloatArray = table(float)
    # In metres: what float32 adds to the error that the model's margins allow for.
    rounding: float = real()
    # Whether a block is to be the earliest, and whether the first start that has none ends the query.
    finds_earliest: int = integer()
    stops_at_free: int = integer()
    scratch: FloatArray = table("f4", 2)
    # For each lane: its leg of the course in hand; and the part and the obstacle that it has met.
    lanes: IntArray = table("i8", 2)


_open_courses = opener(Courses)


@inline
def _follow_pieces(workspace: Workspace, times: FloatArray, pieces: FloatArray, first: int, end: int) -> None:
    for slot in range(WIDTH):
        instant, piece = workspace.instants[0, slot], first
        while piece + 1 < end and times[piece + 1] <= instant:
            piece += 1
        for joint in range(pieces.shape[2]):
            value = 0.0
            for power in range(pieces.shape[1] - 1, -1, -1):
                value = value * (instant - times[piece]) + pieces[piece, power, joint]
            workspace.q[joint, slot] = value


@inline
def _follow_course(workspace: Workspace, courses: Courses, obstacle: int, start: float) -> None:
    """Each lane's leg and position, and the greatest speed within its stretch."""
    legs, first, end = courses.legs, courses.firsts[obstacle], courses.firsts[obstacle + 1]
    for slot in range(WIDTH):
        t, half = start + workspace.instants[0, slot], workspace.half_widths[0, slot]
        leg, above = first, end
        while above - leg > 1:
            middle = (leg + above) // 2
            leg, above = (middle, above) if legs[middle, BEGINS] <= t - half else (leg, middle)
        speed, later = courses.speeds[leg], leg + 1
        while later < end and legs[later, BEGINS] <= t + half:
            speed, leg = max(speed, courses.speeds[later]), later if legs[later, BEGINS] <= t else leg
            later += 1
        for axis in range(3):
            place = legs[leg, POSITION + axis] + legs[leg, VELOCITY + axis] * (t - legs[leg, BEGINS])
            courses.scratch[axis, slot] = place - courses.origin[axis]
        courses.scratch[_SPEED, slot], courses.lanes[0, slot] = speed * SPEED_ROUNDING, leg


@inline
def _place_obstacle(workspace: Workspace, courses: Courses, start: float, frame: int) -> None:
    for slot in range(WIDTH):
        leg = courses.legs[courses.lanes[0, slot]]
        spin = leg[SPIN], leg[SPIN + 1], leg[SPIN + 2]
        rate = math.sqrt(dot(spin, spin))
        angle = rate * (start + workspace.instants[0, slot] - leg[BEGINS])
        turn = (math.cos(angle), math.sin(angle)) if rate else (1.0, 0.0)
        for column in range(3):
            own = leg[ROTATION + column], leg[ROTATION + 3 + column], leg[ROTATION + 6 + column]
            turned = rotated(own, scaled(spin, 1 / rate), turn) if rate else own
            for row in range(3):
                workspace.frames[FRAME_ROWS * frame + 4 * row + column, slot] = turned[row]
            workspace.frames[FRAME_ROWS * frame + 4 * column + 3, slot] = courses.scratch[column, slot]


@inline
def _check_from_obstacle(
    model: CollisionModel, workspace: Workspace, courses: Courses, part: int, obstacle: int, start: float, lanes: Mask
) -> Mask:
    frames, body = workspace.frames, model.arm.parts[part].body
    spare = len(frames) // FRAME_ROWS - 1
    _place_obstacle(workspace, courses, start, spare)
    relate(workspace, body, spare)
    for row in range(FRAME_ROWS):
        store(courses.scratch, _SAVED + row, load(frames, FRAME_ROWS * body + row))
        store(frames, FRAME_ROWS * body + row, load(frames, FRAME_ROWS * spare + row))
    hits = check(model, workspace, part, obstacle, lanes, False)
    for row in range(FRAME_ROWS):
        store(frames, FRAME_ROWS * body + row, load(courses.scratch, _SAVED + row))
    return hits


@internal
def _check_lanes(model: CollisionModel, workspace: Workspace, courses: Courses, start: float, sweeps: bool) -> Mask:
    """The lanes that hit. In the others it lowers `safe_for_all`: the seconds that are free each way, or the gap."""
    scratch, clear, safe = courses.scratch, ALL_LANES, load(workspace.safe_for_all, 0)
    place_bodies(model.arm, workspace)
    for obstacle in range(len(courses.radii)):
        _follow_course(workspace, courses, obstacle, start)
        position = load(scratch, 0), load(scratch, 1), load(scratch, 2)
        for index in range(len(courses.checked)):
            if not courses.checked[index, obstacle]:
                continue
            part, (block, slot) = model.arm.parts[index], block_and_lane(index)
            speed = load(scratch, _SPEED) + workspace.bounds[3 * block + SPEED, slot] if sweeps else narrow(1.0)
            needed = safe * speed + courses.rounding
            offset = minus(placed(workspace.frames, part.body, triple(part.centre)), position)
            limit = needed + (part.radius + courses.radii[obstacle] + full_margin(model, index, obstacle))
            limit = limit * SPEED_ROUNDING + workspace.min_gap
            near = clear & (dot(offset, offset) < limit * limit)
            if not near:
                continue
            store(workspace.safe, 0, needed)
            hits = _check_from_obstacle(model, workspace, courses, index, obstacle, start, near)
            gap, clear = load(workspace.safe, 0), clear & ~hits
            safe = where(near & (gap < needed), lesser((gap - courses.rounding) / speed, safe), safe)
            while hits:
                courses.lanes[1, first_lane(hits)], courses.lanes[2, first_lane(hits)] = index, obstacle
                hits &= hits - 1
            if clear != ALL_LANES and not courses.finds_earliest:
                return ALL_LANES & ~clear
    store(workspace.safe_for_all, 0, safe)
    return ALL_LANES & ~clear


@internal
def _sweep(
    model: CollisionModel,
    workspace: Workspace,
    courses: Courses,
    times: FloatArray,
    pieces: FloatArray,
    first: int,
    end: int,
    start: float,
    block: FloatArray,
) -> None:
    """Lower `block` to a time at which these pieces are not free, with the part and the obstacle."""
    top, batches = _queue(workspace, 0, (times[first] + times[end]) / 2, (times[end] - times[first]) / 2), 0
    while top:
        top, batches = _fill_batch(workspace, top), batches + 1
        _follow_pieces(workspace, times, pieces, first, end)
        store(workspace.safe_for_all, 0, narrow(load(workspace.half_widths, 0)))
        hits = _check_lanes(model, workspace, courses, start, True)
        workspace.work += 4 + len(courses.radii)
        unproven = ~hits & (load(workspace.safe_for_all, 0) < narrow(load(workspace.half_widths, 0)))
        for slot in range(WIDTH):
            instant, half = workspace.instants[0, slot], workspace.half_widths[0, slot]
            if instant - half >= block[0]:
                unproven &= ~(1 << slot)
            elif hits >> slot & 1:
                block[0], block[1], block[2] = instant, courses.lanes[1, slot], courses.lanes[2, slot]
                if half > _RESOLUTION:
                    top = _queue(workspace, top, instant - half / 2, half / 2)
                else:
                    block[0] = instant - half
        if hits and not courses.finds_earliest:
            return
        if top > MAX_UNPROVEN - 2 * WIDTH or batches > _MAX_BATCHES:
            block[0] = times[first]
            return
        top = _queue_remainders(workspace, top, unproven)


@kernel
def sweep_among(
    model_at: Address,
    workspace_at: Address,
    item: int,
    courses_at: Address,
    times: FloatArray,
    pieces: FloatArray,
    speeds: FloatArray,
    starts: FloatArray,
    blocks: FloatArray,
) -> int:
    """Sweep one curve as it would be if it began at each of the `starts`. An item is one sweep for one start.

    `speeds` has a row of the joints' greatest for each sweep. Each start's row of `blocks` begins with infinity.
    """
    model, workspace, courses = open_model(model_at), open_workspace(workspace_at), _open_courses(courses_at)
    query_poses(workspace, MIN_SWEEP_GAP + 2 * courses.rounding)
    workspace.mode, workspace.accuracy, workspace.nesting = DISTANCE_QUERY, _ACCURACY, SOLID
    while item < len(starts) * len(speeds) and workspace.work < SLICE_WORK:
        row, sweep = item // len(speeds), item % len(speeds)
        for joint in range(speeds.shape[1]):
            workspace.velocity_bounds[joint], workspace.acceleration_bounds[joint] = speeds[sweep, joint], 0.0
        set_bounds(model.arm, workspace)
        first = sweep * PIECES_A_SWEEP
        end = min(first + PIECES_A_SWEEP, len(pieces))
        _sweep(model, workspace, courses, times, pieces, first, end, starts[row], blocks[row])
        if blocks[row, 0] < math.inf:
            item = (row + 1) * len(speeds)
        elif end == len(pieces) and courses.stops_at_free:
            return len(starts) * len(speeds)
        else:
            item += 1
    return item


@kernel
def measure_among(
    model_at: Address,
    workspace_at: Address,
    row: int,
    courses_at: Address,
    times: FloatArray,
    pieces: FloatArray,
    instants: FloatArray,
    least: FloatArray,
) -> int:
    """Lower `least[0]` to the least gap at these instants, of which there are WIDTH in a row."""
    model, workspace, courses = open_model(model_at), open_workspace(workspace_at), _open_courses(courses_at)
    query_poses(workspace, MIN_SWEEP_GAP)
    workspace.mode, workspace.accuracy, workspace.nesting = DISTANCE_QUERY, _MEASURING_ACCURACY, SOLID
    while row < len(instants) and workspace.work < SLICE_WORK:
        store(workspace.instants, 0, load(instants, row))
        store(workspace.half_widths, 0, wide(0.0))
        store(workspace.safe_for_all, 0, narrow(least[0]))
        _follow_pieces(workspace, times, pieces, 0, len(pieces))
        hits = _check_lanes(model, workspace, courses, 0.0, False)
        least[0], row = 0.0 if hits else lane(least_of(load(workspace.safe_for_all, 0)), 0), row + 1
    return row
