"""A smooth joint curve through nodes on a tool path, with nodes added until it keeps within the path's deviation."""

import math

import numpy as np

from planners.cartesian.corners import Corners
from planners.cartesian.tool_path import CartesianPath, nearest_knot
from planners.cartesian.tracker import MAX_STEP, SINGULARITY, DeadEndError, Nodes, Tracker
from planners.goals.framing import carrier_of
from planners.inverse_kinematics.sampling import copy_row
from planners.timing.cells import PathCells, join_points
from robots._jit.compiler import inline, internal, kernel
from robots._jit.piecewise import interval_at
from robots.errors import Cause
from robots.values import BoolArray, FloatArray, IntArray

# A fit's deviation is sampled: at each pose, half way between each two, and at these fractions of each cell. No sample
# may use more than this much of it, which leaves room for the timed curve's proof.
_FRACTIONS, _SAMPLED_ROOM = (0.0, 0.25, 0.5, 0.75), 0.9
_ROOM_FOR_A_NODE = 1.1
# A round may double the nodes, so their number is bounded too: by so many, and so many for each node or pose at first.
_MAX_ROUNDS, _SPARE_NODES, _MAX_GROWTH = 24, 20_000, 64
# The deviation is there for corners and noise. So a step of more radians than this is split until it uses only a small
# fraction, and a smooth path is followed far more closely than it must be.
_SHORT_STEP, _USUAL = 0.06, 0.03
# In the curve's parameter a metre of the path counts as this many radians, so that it advances where no joint does.
_PATH_WEIGHT = 0.5
# A tool that keeps a speed as it turns needs joints that are smooth in time. So its travel counts for much more.
_PACED_WEIGHT, _PACED_JOINT_WEIGHT = 5.0, 0.05
# The rows of a table of the intervals that get a new node: which each is, whether it must, and the size of its step.
_INTERVAL, _IS_NEEDED, _SIZE = range(3)


def fitted(tracker: Tracker, nodes: Nodes, fraction: float = 1.0) -> tuple[PathCells, FloatArray]:
    """Cells with a column for each joint and one for `s`; and how much of the deviation each uses, up to `fraction`."""
    s, q, knots = np.array(nodes.s, np.float64), np.array(nodes.q, np.float64, order="C"), tracker.path.knots
    poses = knots[knots.searchsorted(s[0]) : knots.searchsorted(s[-1], side="right")]
    checked = np.concatenate([poses[1:-1], (poses[1:] + poses[:-1]) / 2])
    limit = min(fraction, 1.0) * _SAMPLED_ROOM
    if fraction < 1:
        # Where a node itself is off the path, no curve through it can do better.
        limit = min(max(limit, _ROOM_FOR_A_NODE * float(tracker.used(q, s).max())), _SAMPLED_ROOM)
    corners = Corners(tracker.path, float(s[0]), float(s[-1]), fraction)
    if len(places := corners.nodes):
        added, misses = _solved(tracker, corners, _at(_spline(tracker, s, q), s, places), places)
        kept, solved = ~corners.cover(s), misses < _SAMPLED_ROOM
        s, order = np.unique(np.append(s[kept], places[solved]), return_index=True)
        q = np.vstack([q[kept], added[solved]])[order]
    unsure, used = np.ones(len(s) - 1, np.bool_), np.zeros(len(s) - 1)
    max_nodes = _SPARE_NODES + _MAX_GROWTH * (len(s) + len(checked))
    for _ in range(_MAX_ROUNDS):
        cells = _spline(tracker, s, q)
        _measure(tracker, cells, s, unsure, checked, used)
        splits, places, seeds = np.empty((len(used), 3)), np.empty(len(used)), np.empty((len(used), q.shape[1]))
        curve = cells.coefficients, s, q, tracker.weights
        if not (count := _choose_splits(*curve, knots, unsure, used, limit, splits, places, seeds)):
            return cells, used.repeat(2)
        added, misses = _solved(tracker, corners, seeds[:count], places[:count])
        # With no room for nodes, none is good enough.
        misses += 0.0 if len(s) < max_nodes else np.inf
        room = len(s) + count
        grown = np.empty(room), np.empty((room, q.shape[1])), np.empty(room), np.zeros(room, np.bool_)
        total, first, worst = _add_nodes(s, q, tracker.weights, used, splits, places, seeds, added, misses, *grown)
        if not total:
            break
        if total == len(s):
            return cells, used.repeat(2)
        limit = min(max(limit, _ROOM_FOR_A_NODE * worst), _SAMPLED_ROOM)
        s, q, used, unsure = grown[0][:total], grown[1][:total], grown[2][: total - 1], grown[3][: total - 1]
    link = carrier_of(tracker.path.table.link)
    if tracker.sizes(q[first + 1] - q[first]) > MAX_STEP / 2:
        raise DeadEndError(s[first], Cause(SINGULARITY.kind, SINGULARITY.message, link=link), q[first])
    allowed = float(tracker.path.deviations_at(s[[first]])[0, 0])
    raise DeadEndError(s[first], too_far(tracker.path, allowed), q[first])


def too_far(path: CartesianPath, allowed: float) -> Cause:
    message = f"the tool cannot be kept within {allowed * 1000:g} mm of it there; allow a larger deviation"
    return Cause("deviation", message, link=carrier_of(path.table.link), limit=allowed)


def _solved(tracker: Tracker, corners: Corners, seeds: FloatArray, s: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Nodes, and the fraction of the deviation by which each misses."""
    q = tracker.reached(tracker.solver, seeds, s, corners.at(s))[0]
    return q, tracker.used(q, s)


def _spline(tracker: Tracker, s: FloatArray, q: FloatArray) -> PathCells:
    nodes, cells = np.empty((2, len(s), q.shape[1] + 1)), np.empty((2 * len(s) - 2, 3, q.shape[1] + 1))
    nodes[0, :, :-1], nodes[0, :, -1], widths = q, s, np.empty(len(cells))
    path, weights, along = tracker.path, tracker.weights, _PATH_WEIGHT * s
    if path.travelled is not None:
        weights, along = weights * _PACED_JOINT_WEIGHT, _PACED_WEIGHT * np.interp(s, path.knots, path.travelled)
    _fill_spline(nodes[0], along, weights, tracker.robot.lower, tracker.robot.upper, nodes[1], widths, cells)
    return PathCells(cells, widths, nodes[0, -1])


def _at(cells: PathCells, s: FloatArray, places: FloatArray) -> FloatArray:
    """The joint values of the curve through nodes at `s`."""
    q = np.empty((len(places), len(cells.end) - 1))
    _fill_at(cells.coefficients, s, places, q)
    return q


def _measure(
    tracker: Tracker, cells: PathCells, s: FloatArray, unsure: BoolArray, checked: FloatArray, used: FloatArray
) -> None:
    """For each interval between nodes that is `unsure`, set the greatest fraction of the deviation that is `used`."""
    room = len(cells.widths) * len(_FRACTIONS) + len(checked)
    rows, owners = np.empty((room, len(cells.end))), np.empty(room, np.int64)
    count, used[unsure] = _fill_samples(cells.coefficients, cells.widths, s, unsure, checked, rows, owners), 0.0
    np.maximum.at(used, owners[:count], tracker.used(rows[:count, :-1], rows[:count, -1]))


@kernel
def _fill_spline(
    points: FloatArray,
    along: FloatArray,
    weights: FloatArray,
    lower: FloatArray,
    upper: FloatArray,
    tangents: FloatArray,
    widths: FloatArray,
    cells: FloatArray,
) -> None:
    """Each tangent is that of the parabola through three nodes, shortened where the curve could pass a limit."""
    last, joints = len(points) - 1, len(weights)
    for row in range(last):
        square = (along[row + 1] - along[row]) ** 2
        for joint in range(joints):
            square += ((points[row + 1, joint] - points[row, joint]) * weights[joint]) ** 2
        widths[2 * row] = widths[2 * row + 1] = math.sqrt(square) / 2
    for row in range(last + 1):
        middle = max(min(row, last - 1), 1)
        old, new = middle - 1, min(middle, last - 1)
        before, after = 2 * widths[2 * old], 2 * widths[2 * new]
        for joint in range(joints + 1):
            value = points[row, joint]
            entry = (points[old + 1, joint] - points[old, joint]) / before
            exit = (points[new + 1, joint] - points[new, joint]) / after
            tangent = (entry * after + exit * before) / (before + after)
            tangent = 2 * entry - tangent if not row else 2 * exit - tangent if row == last else tangent
            if joint < joints:
                up, down = max(upper[joint] - value, 0.0), max(value - lower[joint], 0.0)
            else:
                up, down = (points[min(row + 1, last), joint] - value) / 2, (value - points[max(row - 1, 0), joint]) / 2
            # The curve stays between its control points, which are a quarter of an interval along each tangent.
            if row < last:
                tangent = min(max(tangent, -2 * down / widths[2 * row]), 2 * up / widths[2 * row])
            if row:
                tangent = min(max(tangent, -2 * up / widths[2 * row - 1]), 2 * down / widths[2 * row - 1])
            tangents[row, joint] = tangent if joint < joints else max(tangent, 0.0)
    join_points(points, tangents, widths, cells)


@inline
def _set_row(cells: FloatArray, cell: int, along: float, row: FloatArray) -> None:
    for column in range(len(row)):
        row[column] = cells[cell, 0, column] + along * (cells[cell, 1, column] + along * cells[cell, 2, column])


@internal
def _set_at(cells: FloatArray, interval: int, place: float, row: FloatArray) -> None:
    """To the curve's row in this interval whose last column is `place`."""
    last = cells.shape[2] - 1
    cell = 2 * interval + (cells[2 * interval + 1, 0, last] <= place)
    ahead, slope, bend = max(place - cells[cell, 0, last], 0.0), cells[cell, 1, last], cells[cell, 2, last]
    _set_row(cells, cell, 2 * ahead / max(slope + math.sqrt(max(slope**2 + 4 * bend * ahead, 0.0)), 1e-300), row)


@kernel
def _fill_at(cells: FloatArray, s: FloatArray, places: FloatArray, rows: FloatArray) -> None:
    for row in range(len(rows)):
        _set_at(cells, interval_at(s, places[row]), places[row], rows[row])


@kernel
def _fill_samples(
    cells: FloatArray,
    widths: FloatArray,
    s: FloatArray,
    unsure: BoolArray,
    checked: FloatArray,
    rows: FloatArray,
    owners: IntArray,
) -> int:
    count = 0
    for cell in range(len(widths)):
        if unsure[cell >> 1]:
            for fraction in _FRACTIONS:
                _set_row(cells, cell, fraction * widths[cell], rows[count])
                owners[count], count = cell >> 1, count + 1
    for place in checked:
        interval = interval_at(s, place)
        if unsure[interval]:
            _set_at(cells, interval, place, rows[count])
            owners[count], count = interval, count + 1
    return count


@inline
def _step_size(first: FloatArray, second: FloatArray, weights: FloatArray) -> float:
    size = 0.0
    for joint in range(len(weights)):
        size = max(size, abs(second[joint] - first[joint]) * weights[joint])
    return size


@kernel
def _choose_splits(
    cells: FloatArray,
    s: FloatArray,
    q: FloatArray,
    weights: FloatArray,
    knots: FloatArray,
    unsure: BoolArray,
    used: FloatArray,
    limit: float,
    splits: FloatArray,
    places: FloatArray,
    seeds: FloatArray,
) -> int:
    """List the intervals that get a node, with its place and a guess at it. It gives how many."""
    count = 0
    for interval in range(len(used)):
        size, deviation = _step_size(q[interval], q[interval + 1], weights), used[interval] * unsure[interval]
        is_needed = size > MAX_STEP or deviation > limit
        if not (is_needed or (size > _SHORT_STEP and deviation > _USUAL)):
            continue
        splits[count, _INTERVAL], splits[count, _IS_NEEDED], splits[count, _SIZE] = interval, is_needed, size
        # Half way, or at a given pose if one is near there.
        middle = (s[interval] + s[interval + 1]) / 2
        pose = nearest_knot(knots, middle)
        places[count] = pose if abs(pose - middle) < (s[interval + 1] - s[interval]) / 4 else middle
        _set_at(cells, interval, places[count], seeds[count])
        if size > MAX_STEP:
            for joint in range(len(weights)):
                seeds[count, joint] = (q[interval, joint] + q[interval + 1, joint]) / 2
        count += 1
    return count


@kernel
def _add_nodes(
    s: FloatArray,
    q: FloatArray,
    weights: FloatArray,
    used: FloatArray,
    splits: FloatArray,
    places: FloatArray,
    seeds: FloatArray,
    added: FloatArray,
    misses: FloatArray,
    new_s: FloatArray,
    new_q: FloatArray,
    new_used: FloatArray,
    unsure: BoolArray,
) -> tuple[int, int, float]:
    """It gives the number of nodes, the first interval that was split, and the most by which a new node misses.

    If an interval needs a node and has none, it gives no nodes and that interval.
    """
    total, split, first, worst = 0, 0, -1, 0.0
    for old in range(len(s)):
        new_s[total], new_used[total] = s[old], used[min(old, len(used) - 1)]
        copy_row(q[old], new_q[total])
        total += 1
        if split == len(misses) or splits[split, _INTERVAL] != old:
            continue
        is_needed, is_solved = (
            splits[split, _IS_NEEDED],
            misses[split] < _SAMPLED_ROOM and s[old] < places[split] < s[old + 1],
        )
        if is_needed and not is_solved:
            return 0, old, worst
        # A node that is not needed is not worth a detour.
        if is_solved and (is_needed or _step_size(added[split], seeds[split], weights) < splits[split, _SIZE] / 4):
            new_s[total], new_used[total] = places[split], 0.0
            copy_row(added[split], new_q[total])
            # A new node changes its neighbours' tangents, and so the two intervals on each of its sides.
            unsure[max(total - 2, 0) : total + 2] = True
            total, first, worst = total + 1, old if first < 0 else first, max(worst, misses[split])
        split += 1
    return total, first, worst
