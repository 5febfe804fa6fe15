"""A smooth joint curve through nodes on a tool path, with nodes added until it keeps within the path's deviation."""

import math

import numpy as np

from planners.cartesian.corners import Corners
from planners.cartesian.tool_path import nearest_knot
from planners.cartesian.tracker import ITERATIONS, MAX_STEP, SINGULARITY, DeadEndError, Nodes, Tracker
from planners.timing.cells import PathCells, join_points
from robots._jit.compiler import inline, internal, kernel
from robots._jit.piecewise import interval_at
from robots.errors import Cause
from robots.values import BoolArray, FloatArray, IntArray

# The deviation is sampled: at each pose, half way between each two, and at these fractions of each cell. No sample may
# use more than this much of it, which leaves room for what lies between them.
_FRACTIONS, _SAMPLED_ROOM = (0.0, 0.25, 0.5, 0.75), 0.9
_ROOM_FOR_A_NODE = 1.1
# A round may double the nodes, so their number is bounded too: by so many, and so many for each node or pose at first.
_MAX_ROUNDS, _SPARE_NODES, _MAX_GROWTH = 24, 20_000, 64
# The deviation is there for corners and noise. So a step of more radians than this is split until it uses only a small
# fraction, and a smooth path is followed far more closely than it must be.
_SHORT_STEP, _USUAL = 0.06, 0.03
# In the curve's parameter a metre of the path counts as this many radians, so that it advances where no joint does.
_PATH_WEIGHT = 0.5
_TWO_EACH_SIDE = np.ones(4, np.bool_)


def fitted(tracker: Tracker, nodes: Nodes, fraction: float = 1.0) -> tuple[PathCells, FloatArray]:
    """Cells with a column for each joint and one for `s`; and how much of the deviation each uses, up to `fraction`."""
    (s, q), knots = nodes, tracker.path.knots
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
        sizes, deviations = tracker.sizes(q[1:] - q[:-1]), _deviations(tracker, cells, s, unsure, checked)
        long, used = sizes > MAX_STEP, np.where(unsure, deviations, used)
        faulty = long | (deviations > limit)
        bad = (faulty | ((sizes > _SHORT_STEP) & (deviations > _USUAL))).nonzero()[0]
        if len(bad):
            places, seeds = np.empty(len(bad)), np.empty((len(bad), q.shape[1]))
            _fill_halfway(cells.coefficients, cells.widths, s, knots, bad, long, places, seeds)
            added, misses = _solved(tracker, corners, seeds, places)
            solved, needed = (misses < _SAMPLED_ROOM) & (len(s) < max_nodes), faulty[bad]
            solved &= (s[bad] < places) & (places < s[bad + 1])
            if len(failed := bad[needed > solved]):
                bad = failed
                break
            # A node that is not needed is not worth a detour.
            solved &= needed | (tracker.sizes(added - seeds) < sizes[bad] / 4)
            limit = min(max(limit, _ROOM_FOR_A_NODE * max(misses[solved].tolist(), default=0.0)), _SAMPLED_ROOM)
            bad, places, added = bad[solved], places[solved], added[solved]
        if not len(bad):
            return cells, used.repeat(2)
        s, q = np.concatenate((s, places)), np.concatenate((q, added))
        order = s.argsort()
        s, q, is_new = s[order], q[order], order >= len(order) - len(bad)
        used = used[(~is_new[:-1]).cumsum() - 1]
        # A new node changes its neighbours' tangents, and so the two intervals on each of its sides.
        unsure = np.convolve(is_new, _TWO_EACH_SIDE)[2:-2]
    else:
        bad = s.searchsorted(places) - 1
    first, link = int(bad[0]), tracker.path.table.link
    if tracker.sizes(q[first + 1] - q[first]) > MAX_STEP / 2:
        raise DeadEndError(s[first], Cause(SINGULARITY.kind, SINGULARITY.message, link=link), q[first])
    allowed = float(tracker.path.deviations_at(s[[first]])[0, 0])
    message = f"the tool cannot be kept within {allowed * 1000:g} mm of it there; allow a larger deviation"
    raise DeadEndError(s[first], Cause("deviation", message, link=link, limit=allowed), q[first])


def _solved(tracker: Tracker, corners: Corners, seeds: FloatArray, s: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Nodes, and the fraction of the deviation by which each misses."""
    q = tracker.solver.solve_each(seeds, corners.at(s), iterations=ITERATIONS)[0]
    return q, tracker.used(q, s)


def _spline(tracker: Tracker, s: FloatArray, q: FloatArray) -> PathCells:
    nodes, cells = np.empty((2, len(s), q.shape[1] + 1)), np.empty((2 * len(s) - 2, 3, q.shape[1] + 1))
    nodes[0, :, :-1], nodes[0, :, -1], widths = q, s, np.empty(len(cells))
    _fill_spline(nodes[0], tracker.weights, tracker.robot.lower, tracker.robot.upper, nodes[1], widths, cells)
    return PathCells(cells, widths, nodes[0, -1])


def _at(cells: PathCells, s: FloatArray, places: FloatArray) -> FloatArray:
    """The joint values of the curve through nodes at `s`."""
    q = np.empty((len(places), len(cells.end) - 1))
    _fill_at(cells.coefficients, s, places, q)
    return q


def _deviations(
    tracker: Tracker, cells: PathCells, s: FloatArray, unsure: BoolArray, checked: FloatArray
) -> FloatArray:
    """For each interval between nodes, the greatest fraction of the deviation in use; zero unless it is `unsure`."""
    room = len(cells.widths) * len(_FRACTIONS) + len(checked)
    rows, owners, worst = np.empty((room, len(cells.end))), np.empty(room, np.int64), np.zeros(len(unsure))
    count = _fill_samples(cells.coefficients, cells.widths, s, unsure, checked, rows, owners)
    np.maximum.at(worst, owners[:count], tracker.used(rows[:count, :-1], rows[:count, -1]))
    return worst


@kernel
def _fill_spline(
    points: FloatArray,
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
        square = 0.0
        for joint in range(joints + 1):
            weight = weights[joint] if joint < joints else _PATH_WEIGHT
            square += ((points[row + 1, joint] - points[row, joint]) * weight) ** 2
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


@kernel
def _fill_halfway(
    cells: FloatArray,
    widths: FloatArray,
    s: FloatArray,
    knots: FloatArray,
    intervals: IntArray,
    long: BoolArray,
    places: FloatArray,
    seeds: FloatArray,
) -> None:
    """A place in the middle of each interval, or at a given pose if one is near there; and a guess at its node."""
    for row, interval in enumerate(intervals):
        middle = (s[interval] + s[interval + 1]) / 2
        pose = nearest_knot(knots, middle)
        places[row] = pose if abs(pose - middle) < (s[interval + 1] - s[interval]) / 4 else middle
        _set_at(cells, interval, places[row], seeds[row])
        if long[interval]:
            _set_row(cells, 2 * interval + 1, widths[2 * interval + 1], seeds[row])
            for joint in range(seeds.shape[1]):
                seeds[row, joint] = (cells[2 * interval, 0, joint] + seeds[row, joint]) / 2
