"""Several tool paths as one, with the corners between them rounded."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from planners.cartesian.corners import roundings
from planners.cartesian.frames import fade, set_along
from planners.cartesian.tool_path import CartesianPath
from planners.inverse_kinematics.damped_least_squares import FULL
from planners.inverse_kinematics.targets import GoalTable, Targets
from planners.timing.pace import Pace
from robots._jit.compiler import kernel
from robots._jit.vectors import triple
from robots.values import BoolArray, FloatArray, IntArray

# A curve is drawn as chords that leave it by this fraction of the deviation, and as so many of them at most.
SAG, MAX_CHORDS = 0.02, 5000
# A sharp corner's blend is drawn only if it is this many times as wide as the rounding that the deviation allows. A
# tighter one would hide the corner from the fit, which would then all but stop the tool there.
_WORTH_DRAWING = 2.5
# Corners share a curve if they are within this fraction of their radii, and of the moves on either side.
_SHORT = 0.5


@dataclass(frozen=True, eq=False)
class Route:
    """A tool path, and the row of the pose at which each move ends; or is nearest to its end, in a blend."""

    path: CartesianPath
    rows: list[int]

    @property
    def ends(self) -> FloatArray:
        return self.path.knots.take(self.rows)


def route_through(paths: Sequence[CartesianPath], axis: FloatArray | None) -> Route:
    """With a stop after each. Each begins where the last one ends, and `axis` is the link's, if any has a direction."""
    first = paths[0].table if axis is None else replace(paths[0].table, axis=axis)
    table = first.followed_by(*(path.table.only(slice(1, None)) for path in paths[1:]))
    counts = [len(path.speeds) for path in paths]
    deviations, speeds = (np.concatenate(one) for one in zip(*((p.deviations, p.speeds) for p in paths), strict=True))
    rows, paces = list(itertools.accumulate(counts)), tuple(path.paces[0] for path in paths)
    halts = _marked(rows[-1] + 1, rows)
    return Route(CartesianPath(table, deviations, speeds, halts, paces, np.arange(len(paths)).repeat(counts)), rows)


def _marked(count: int, rows: list[int]) -> BoolArray:
    marks = np.zeros(count, np.bool_)
    marks[rows] = True
    return marks


def with_blends(route: Route, radii: Sequence[float]) -> Route:
    """The corner after each move but the last is rounded from its radius before it, or half way along a short move.

    Corners that are far closer together than their radii share one curve.
    """
    if not any(radii):
        return route
    path, ends, before = route.path, route.ends.tolist(), np.array(route.rows[:-1]) - 1
    travels = [*(path.travels[before] & path.travels[before + 1]).tolist(), False]
    speeds = np.minimum(path.speeds[before], path.speeds[before + 1]).tolist()
    # A tool that turns in place cannot keep a speed, so it stops before and after that.
    given = [*(radii[n] if travels[n] or speed == math.inf else 0.0 for n, speed in enumerate(speeds)), 0.0]
    if not any(given):
        return route
    lengths = [end - begin for begin, end in itertools.pairwise([0.0, *ends, ends[-1]])]
    leading = replace(path.table, others=()) if path.others else path.table
    narrowest = roundings(path, before, before + 1)[1]
    parts, sources, rows, halts, first, count = [], [], list[int](), list[int](), 0, 0
    for corners in _sharing(route, lengths, given, travels):
        begin, end, row = ends[corners[0]], ends[corners[-1]], route.rows[corners[-1]]
        trim = min(*(given[corner] for corner in corners), lengths[corners[0]] / 2, lengths[corners[-1] + 1] / 2)
        halts += [] if trim else [len(rows)]
        if len(corners) == 1 and travels[corners[0]] and trim < _WORTH_DRAWING * narrowest[corners[0]]:
            trim = 0.0
        last = int(path.knots.searchsorted(begin - trim * (1 + 1e-6))) if trim else row + 1
        parts.append(leading.only(slice(first, max(last, first))))
        sources.append(path.knots[first:last])
        count, first = count + len(sources[-1]), last
        if trim:
            s, targets = _blend(path, begin, end, trim, len(corners))
            parts.append(
                GoalTable(
                    targets,
                    path.table.tolerances[row : row + 1].repeat(len(s), axis=0),
                    path.table.link,
                    path.table.axis,
                )
            )
            sources.append(s)
            count, first = count + len(s), int(path.knots.searchsorted(end + trim * (1 + 1e-6), side="right"))
        middle = count - 1 - (len(sources[-1]) // 2 if trim else 0)
        rows += range(middle - len(corners) // 2, middle + (len(corners) + 1) // 2)
    s = np.concatenate(sources)
    segments = path.segment_at((s[1:] + s[:-1]) / 2)
    table, at_rest = parts[0].followed_by(*parts[1:]), _marked(count, [rows[halt] for halt in halts])
    rows_of_s = np.minimum(path.knots.searchsorted(s), len(path.knots) - 1)
    others = (
        GoalTable(own.at(s, path.knots), own.table.tolerances[rows_of_s], own.table.link, own.table.axis)
        for own in path.others
    )
    table = replace(table, others=tuple(others)) if path.others else table
    return Route(
        CartesianPath(
            table, path.deviations[segments], path.speeds[segments], at_rest, path.paces, path.pace_indices[segments]
        ),
        rows,
    )


def _sharing(route: Route, lengths: list[float], radii: list[float], travels: list[bool]) -> Iterator[list[int]]:
    """The moves' ends in groups, each of which gets one curve."""
    path, segments, groups = route.path, [row - 1 for row in route.rows], [[0]]
    for end in range(1, len(radii)):
        if not (lengths[end] < _SHORT * min(radii[end - 1 : end + 1]) and travels[end - 1] and travels[end]):
            groups.append([])
        groups[-1].append(end)

    def asked(move: int) -> tuple[float, Pace]:
        return path.speeds[segments[move]], path.paces[path.pace_indices[segments[move]]]

    for own in groups:
        first, last = own[0], own[-1]
        span, radius = sum(lengths[first + 1 : last + 1]), min(radii[first : last + 1])
        shares = len(own) > 1 and span < _SHORT * min(radius, lengths[first], lengths[last + 1])
        # One curve would hide a short move's own speed, and be sharper than two at a hairpin.
        if shares and all(asked(move) in (asked(first), asked(last + 1)) for move in own):
            ways = path.shifts[[segments[first], segments[last] + 1]]
            if ways[0] @ ways[1] > -np.linalg.norm(ways, axis=1).prod() / 2:
                yield own
                continue
        yield from ([end] for end in own)


def _blend(path: CartesianPath, first: float, last: float, trim: float, corners: int) -> tuple[FloatArray, Targets]:
    """A cubic Bézier curve from the way in to the way out, and the `s` that it replaces.

    For two lines that meet, it is a parabola.
    """
    deviation = min(path.deviations_at(np.array([first - trim / 2, last + trim / 2]))[:, 0].tolist())
    halves = max(min(math.ceil(math.sqrt(trim / (8 * SAG * deviation))), MAX_CHORDS), 4, corners)
    count = 2 * halves + 1
    s, frames, modes = np.empty(count), np.empty((2 * count + 3, 3, 4)), np.empty(count, np.int64)
    _fill_blend(*path.arrays, path.table.axis.copy(), first, last, float(trim), s, frames, modes)
    return s, Targets(frames[:count], modes)


@kernel
def _fill_blend(
    frames: FloatArray,
    modes: IntArray,
    knots: FloatArray,
    turns: FloatArray,
    axis: FloatArray,
    first: float,
    last: float,
    trim: float,
    s: FloatArray,
    found: FloatArray,
    asked: IntArray,
) -> None:
    """By de Casteljau's rule. The curve replaces the way out at the head of `found`, whose other rows are scratch."""
    end, mode = len(s) - 1, FULL
    way_out, way_in, across, entering, leaving = found[: end + 1], found[end + 1 :], found[-3], found[-2], found[-1]
    for row in range(end, -1, -1):
        s[row], along = first - trim + (last - first + 2 * trim) * (row / end), row / end * (trim / 1.5)
        asked[row] = set_along(frames, modes, knots, turns, last + trim / 3 + along, way_out[row])
        mode = min(mode, asked[row])
        asked[0] = set_along(frames, modes, knots, turns, first - trim + along, way_in[row])
        mode = min(mode, asked[0])
    # Backwards, as each row needs the first of the way out.
    for row in range(end - 1, -1, -1):
        fade(way_in[end], way_out[0], mode, triple(axis), row / end, across)
        fade(way_in[row], across, mode, triple(axis), row / end, entering)
        fade(across, way_out[row], mode, triple(axis), row / end, leaving)
        fade(entering, leaving, mode, triple(axis), row / end, way_out[row])
        asked[row] = mode if row else asked[0]
