"""Several tool paths as one, with the corners between them rounded."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from planners.cartesian.corners import roundings
from planners.cartesian.tool_path import CartesianPath, between, turns_between
from planners.inverse_kinematics.targets import GoalTable, Targets
from robots.values import FloatArray

# A curve is drawn as chords that leave it by this fraction of the deviation, and as so many of them at most.
SAG, MAX_CHORDS = 0.02, 5000
# A sharp corner's blend is drawn only if it is this many times as wide as the rounding that the deviation allows. A
# tighter one would hide the corner from the fit, which would then all but stop the tool there.
_WORTH_DRAWING = 2.5


@dataclass(frozen=True, eq=False)
class Route:
    """A tool path, and the row of the pose at which each move ends; or is nearest to its end, in a blend."""

    path: CartesianPath
    rows: list[int]

    @property
    def ends(self) -> FloatArray:
        return self.path.knots[self.rows]


def route_through(paths: Sequence[CartesianPath], axis: FloatArray | None) -> Route:
    """With a stop after each. Each begins where the last one ends, and `axis` is the link's, if any has a direction."""
    first = paths[0].table if axis is None else replace(paths[0].table, axis=axis)
    table = first.followed_by(*(path.table.only(slice(1, None)) for path in paths[1:]))
    counts = [len(path.speeds) for path in paths]
    deviations, speeds = np.vstack([path.deviations for path in paths]), np.concatenate([path.speeds for path in paths])
    halts, paces = np.isin(np.arange(sum(counts) + 1), np.cumsum(counts)), tuple(path.paces[0] for path in paths)
    whole = CartesianPath(table, deviations, speeds, halts, paces, np.arange(len(paths)).repeat(counts))
    return Route(whole, np.cumsum(counts).tolist())


def with_blends(route: Route, radii: Sequence[float]) -> Route:
    """The corner after each move but the last is rounded from its radius before it, or half way along a short move."""
    path, ends = route.path, route.ends
    lengths = np.diff(ends, prepend=0.0)
    trims = np.minimum(radii, np.minimum(lengths[1:], lengths[:-1]) / 2)
    # A tool that turns in place cannot keep a speed, so it stops before and after that.
    before = np.array(route.rows[:-1], int) - 1
    is_paced = np.isfinite(np.minimum(path.top_speeds[before], path.top_speeds[before + 1]))
    travels = path.travels[before] & path.travels[before + 1]
    trims[is_paced & ~travels] = 0.0
    if not trims.any():
        return route
    stops = np.append(trims == 0, True)
    trims[travels & (trims < _WORTH_DRAWING * roundings(path, before, before + 1)[1])] = 0.0
    parts, sources, rows, halts, first, count = [], [], [], [], 0, 0
    for row, end, trim, stop in zip(route.rows, ends, np.append(trims, 0.0), stops, strict=True):
        last = int(path.knots.searchsorted(end - trim * (1 + 1e-6))) if trim else row + 1
        parts.append(path.table.only(slice(first, max(last, first))))
        sources.append(path.knots[first:last])
        count, first = count + len(sources[-1]), last
        if trim:
            s, targets = _blend(path, end, trim)
            parts.append(
                GoalTable(targets, path.table.tolerances[np.full(len(s), row)], path.table.link, path.table.axis)
            )
            sources.append(s)
            count, first = count + len(s), int(path.knots.searchsorted(end + trim * (1 + 1e-6), side="right"))
        rows.append(count - 1 - (len(sources[-1]) // 2 if trim else 0))
        halts += rows[-1:] if stop else []
    s = np.concatenate(sources)
    segments = path.segment_at((s[1:] + s[:-1]) / 2)
    table, at_rest = parts[0].followed_by(*parts[1:]), np.isin(np.arange(count), halts)
    return Route(
        CartesianPath(
            table, path.deviations[segments], path.speeds[segments], at_rest, path.paces, path.pace_indices[segments]
        ),
        rows,
    )


def _blend(path: CartesianPath, corner: float, trim: float) -> tuple[FloatArray, Targets]:
    """A cross-fade from the way in to the way out, which for two lines is a parabola; and the `s` that it replaces."""
    deviation = float(path.deviations_at(np.array([corner - trim / 2, corner + trim / 2]))[:, 0].min())
    halves = min(max(math.ceil(math.sqrt(trim / (8 * SAG * deviation))), 4), MAX_CHORDS)
    fractions = np.linspace(0, 1, 2 * halves + 1)
    way_in, way_out = path.at(corner - trim * (1 - fractions)), path.at(corner + trim * fractions)
    modes = np.full(len(fractions), min(way_in.modes.min(), way_out.modes.min()))
    turns = turns_between(Targets(way_in.frames, modes), way_out, path.table.axis)
    frames = between(way_in.frames, way_out.frames[..., 3], turns, fractions)
    frames[-1], modes[0], modes[-1] = way_out.frames[-1], way_in.modes[0], way_out.modes[-1]
    return corner + trim * (2 * fractions - 1), Targets(frames, modes)
