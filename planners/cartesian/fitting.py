"""A smooth joint curve through nodes on a tool path, with nodes added until it keeps within the path's deviation."""

import numpy as np

from planners.cartesian.corners import Corners
from planners.cartesian.tracker import ITERATIONS, MAX_STEP, SINGULARITY, DeadEndError, Nodes, Tracker
from planners.timing.cells import PathCells
from robots.errors import Cause
from robots.trajectory import polynomials
from robots.values import BoolArray, FloatArray

# The deviation is sampled: at each pose, half way between each two, and at these fractions of each cell. No sample may
# use more than this much of it, which leaves room for what lies between them.
_FRACTIONS, _SAMPLED_ROOM = np.array([0.0, 0.25, 0.5, 0.75]), 0.9
_ROOM_FOR_A_NODE = 1.1
# A round may double the nodes, so their number is bounded too: by so many, and so many for each node or pose at first.
_MAX_ROUNDS, _SPARE_NODES, _MAX_GROWTH = 24, 20_000, 64
# The deviation is there for corners and noise. So a step of more radians than this is split until it uses only a small
# fraction, and a smooth path is followed far more closely than it must be.
_SHORT_STEP, _USUAL = 0.06, 0.03
# In the curve's parameter a metre of the path counts as this many radians, so that it advances where no joint does.
_PATH_WEIGHT = 0.5


def fitted(tracker: Tracker, nodes: Nodes, fraction: float = 1.0) -> tuple[PathCells, FloatArray]:
    """Cells with a column for each joint and one for `s`; and how much of the deviation each uses, up to `fraction`."""
    (s, q), knots = nodes, tracker.path.knots
    poses = knots[knots.searchsorted(s[0]) : knots.searchsorted(s[-1], side="right")]
    checked = np.concatenate([poses[1:-1], (poses[1:] + poses[:-1]) / 2])
    # Where a node itself is off the path, no curve through it can do better.
    limit = min(max(fraction * _SAMPLED_ROOM, _ROOM_FOR_A_NODE * float(tracker.used(q, s).max())), _SAMPLED_ROOM)
    corners = Corners(tracker.path, float(s[0]), float(s[-1]), fraction)
    if len(places := corners.nodes):
        added, misses = _solved(tracker, corners, _at(_spline(tracker, s, q), places)[:, :-1], places)
        kept, solved = ~corners.cover(s), misses < _SAMPLED_ROOM
        s, order = np.unique(np.append(s[kept], places[solved]), return_index=True)
        q = np.vstack([q[kept], added[solved]])[order]
    unsure, used = np.ones(len(s) - 1, np.bool_), np.zeros(len(s) - 1)
    max_nodes = _SPARE_NODES + _MAX_GROWTH * (len(s) + len(checked))
    for _ in range(_MAX_ROUNDS):
        cells = _spline(tracker, s, q)
        sizes, deviations = tracker.sizes(np.diff(q, axis=0)), _deviations(tracker, cells, unsure, checked)
        long, used = sizes > MAX_STEP, np.where(unsure, deviations, used)
        faulty = long | (deviations > limit)
        bad = np.flatnonzero(faulty | ((sizes > _SHORT_STEP) & (deviations > _USUAL)))
        if len(bad):
            places = _halfway(tracker, s[bad], s[bad + 1])
            seeds = np.where(long[bad, None], (q[bad] + q[bad + 1]) / 2, _at(cells, places)[:, :-1])
            added, misses = _solved(tracker, corners, seeds, places)
            solved = (misses < _SAMPLED_ROOM) & (s[bad] < places) & (places < s[bad + 1]) & (len(s) < max_nodes)
            if (faulty[bad] & ~solved).any():
                bad = bad[faulty[bad] & ~solved]
                break
            # A node that is not needed is not worth a detour.
            solved &= faulty[bad] | (tracker.sizes(added - seeds) < sizes[bad] / 4)
            limit = min(max(limit, _ROOM_FOR_A_NODE * misses[solved].max(initial=0.0)), _SAMPLED_ROOM)
            bad, places, added = bad[solved], places[solved], added[solved]
        if not len(bad):
            return cells, used.repeat(2)
        s, q, used = np.insert(s, bad + 1, places), np.insert(q, bad + 1, added, axis=0), np.insert(used, bad, 0.0)
        # A new node changes its neighbours' tangents, and so the two intervals on each of its sides.
        unsure = np.zeros(len(s) - 1, np.bool_)
        unsure[np.clip(s.searchsorted(places)[:, None] + np.arange(-2, 2), 0, len(s) - 2)] = True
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
    """Each tangent is that of the parabola through three nodes, shortened where the curve could pass a limit."""
    points = np.column_stack([q, s])
    steps = np.diff(points, axis=0)
    widths = np.linalg.norm(steps * np.append(tracker.weights, _PATH_WEIGHT), axis=1)[:, None]
    slopes = steps / widths
    tangents = np.vstack([slopes[:1], slopes])
    if len(slopes) > 1:
        tangents[1:-1] = (slopes[:-1] * widths[1:] + slopes[1:] * widths[:-1]) / (widths[1:] + widths[:-1])
        tangents[[0, -1]] = 2 * slopes[[0, -1]] - tangents[[1, -2]]
    # The curve stays between its control points, which are a quarter of an interval along each tangent.
    up, down = np.maximum(tracker.robot.upper - q, 0.0), np.maximum(q - tracker.robot.lower, 0.0)
    up, down = (
        np.column_stack([up, np.append(steps[:, -1] / 2, 0)]),
        np.column_stack([down, np.append(0, steps[:, -1] / 2)]),
    )
    tangents[:-1] = np.clip(tangents[:-1], -4 * down[:-1] / widths, 4 * up[:-1] / widths)
    tangents[1:] = np.clip(tangents[1:], -4 * up[1:] / widths, 4 * down[1:] / widths)
    tangents[:, -1] = np.maximum(tangents[:, -1], 0.0)
    return PathCells.through(points, tangents, widths[:, 0] / 2, widths[:, 0] / 2)


def _at(cells: PathCells, s: FloatArray) -> FloatArray:
    """The rows of the curve at which its last column is `s`."""
    pieces = cells.coefficients[cells.coefficients[1:, 0, -1].searchsorted(s, side="right")]
    value, slope, bend = pieces[..., -1].T
    ahead = np.maximum(s - value, 0.0)
    root = slope + np.sqrt(np.maximum(slope**2 + 4 * bend * ahead, 0.0))
    return polynomials.evaluate(pieces, 2 * ahead / np.maximum(root, 1e-300))


def _deviations(tracker: Tracker, cells: PathCells, unsure: BoolArray, checked: FloatArray) -> FloatArray:
    """For each interval between nodes, the greatest fraction of the deviation in use; zero unless it is `unsure`."""
    owners = np.flatnonzero(unsure.repeat(2)).repeat(len(_FRACTIONS))
    along = cells.widths[owners] * np.resize(_FRACTIONS, len(owners))
    intervals = cells.coefficients[2::2, 0, -1].searchsorted(checked, side="right")
    rows = np.vstack([polynomials.evaluate(cells.coefficients[owners], along), _at(cells, checked[unsure[intervals]])])
    worst = np.zeros(len(unsure))
    np.maximum.at(worst, np.append(owners // 2, intervals[unsure[intervals]]), tracker.used(rows[:, :-1], rows[:, -1]))
    return worst


def _halfway(tracker: Tracker, begin: FloatArray, end: FloatArray) -> FloatArray:
    """Or at a given pose, if one is near there."""
    middles = (begin + end) / 2
    poses = tracker.path.knots[tracker.path.pose_nearest(middles)]
    return np.where(np.abs(poses - middles) < (end - begin) / 4, poses, middles)
