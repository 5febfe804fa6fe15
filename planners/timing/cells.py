"""A path as a row of short parabolas, which is what TOPP-RA times."""

from dataclasses import dataclass

import numpy as np

from robots._jit.compiler import inline, kernel
from robots.trajectory import polynomials
from robots.trajectory.editing import between
from robots.trajectory.trajectory import Trajectory
from robots.values import BoolArray, FloatArray, IntArray, cached_property

# No piece of a motion is cut into more cells than this.
_MAX_PARTS = 48
# Shorter pieces, in seconds, are left out: of parabolas, and of a curve that is fitted by them.
_NEGLIGIBLE, SHORTEST_FIT = 1e-9, 2e-4


@dataclass(frozen=True, eq=False)
class PathCells:
    """A path q(s) as short parabolas, each from s = 0 to its width."""

    # Shaped (cell, power, joint).
    coefficients: FloatArray
    widths: FloatArray
    end: FloatArray

    @cached_property
    def q(self) -> FloatArray:
        """At both ends of each cell: shaped (cell, 2, joint), as `dq` and `ddq` are."""
        return np.stack([self.coefficients[:, 0], polynomials.evaluate(self.coefficients, self.widths)], axis=1)

    @cached_property
    def middles(self) -> FloatArray:
        return polynomials.evaluate(self.coefficients, self.widths / 2)

    @cached_property
    def dq(self) -> FloatArray:
        """The derivative by s."""
        entry = self.coefficients[:, 1]
        return np.stack([entry, entry + 2 * self.coefficients[:, 2] * self.widths[:, None]], axis=1)

    @cached_property
    def ddq(self) -> FloatArray:
        return np.repeat(2 * self.coefficients[:, 2:], 2, axis=1)

    @cached_property
    def places(self) -> FloatArray:
        """The s of the whole path at each end of a cell."""
        places = np.zeros(len(self.widths) + 1)
        self.widths.cumsum(out=places[1:])
        return places

    @property
    def moving(self) -> BoolArray:
        """Whether each joint moves at all."""
        return np.asarray(self.coefficients[:, 1:].any(axis=(0, 1)))

    def split(self, counts: IntArray) -> "PathCells":
        """Each cell in so many equal parts."""
        total = int(counts.sum())
        parts, widths = np.empty((total, 3, len(self.end))), np.empty(total)
        _split(self.coefficients, self.widths, counts, parts, widths)
        return PathCells(parts, widths, self.end)

    def cut(self, places: FloatArray) -> "PathCells":
        """With a cell's end at each of these places too, unless one is very near."""
        room = len(self.widths) + len(places)
        parts, widths = np.empty((room, 3, len(self.end))), np.empty(room)
        count = _cut(self.coefficients, self.widths, np.sort(places), parts, widths)
        return PathCells(parts[:count], widths[:count], self.end)

    @classmethod
    def through(cls, points: FloatArray, tangents: FloatArray, first: FloatArray, second: FloatArray) -> "PathCells":
        """Through points, with a continuous tangent: two cells of these widths between each two."""
        parts, widths = np.empty((2 * len(first), 3, points.shape[1])), np.empty(2 * len(first))
        widths[::2], widths[1::2] = first, second
        _join(points, tangents, widths, parts)
        return cls(parts, widths, points[-1])


@inline
def _copy_from(cells: FloatArray, cell: int, s: float, parts: FloatArray, part: int) -> None:
    """The part is the cell from `s` on."""
    for joint in range(cells.shape[2]):
        value, slope, bend = cells[cell, 0, joint], cells[cell, 1, joint], cells[cell, 2, joint]
        parts[part, 0, joint] = value + s * (slope + s * bend)
        parts[part, 1, joint], parts[part, 2, joint] = slope + 2 * s * bend, bend


@kernel
def _split(cells: FloatArray, widths: FloatArray, counts: IntArray, parts: FloatArray, spans: FloatArray) -> None:
    part = 0
    for cell in range(len(widths)):
        for index in range(counts[cell]):
            spans[part] = widths[cell] / counts[cell]
            _copy_from(cells, cell, index * spans[part], parts, part)
            part += 1


@kernel
def _cut(cells: FloatArray, widths: FloatArray, places: FloatArray, parts: FloatArray, spans: FloatArray) -> int:
    part, ahead, begin = 0, 0, 0.0
    for cell in range(len(widths)):
        width, done = widths[cell], 0.0
        while ahead < len(places) and places[ahead] - begin <= width:
            s, ahead = places[ahead] - begin, ahead + 1
            if s > done and abs(s / width - 0.5) < 0.5 - 1e-4:
                _copy_from(cells, cell, done, parts, part)
                spans[part], part, done = s - done, part + 1, s
        _copy_from(cells, cell, done, parts, part)
        spans[part], part, begin = width - done, part + 1, begin + width
    return part


@inline
def join_points(points: FloatArray, tangents: FloatArray, widths: FloatArray, cells: FloatArray) -> None:
    """Fill in the cells of `PathCells.through`."""
    for row in range(len(points) - 1):
        first, second = widths[2 * row], widths[2 * row + 1]
        for joint in range(points.shape[1]):
            entry, exit = tangents[row, joint], tangents[row + 1, joint]
            leaving, arriving = points[row, joint] + entry * (first / 2), points[row + 1, joint] - exit * (second / 2)
            middle = (arriving - leaving) / ((first + second) / 2)
            cells[2 * row, 0, joint], cells[2 * row + 1, 0, joint] = points[row, joint], leaving + middle * (first / 2)
            cells[2 * row, 1, joint], cells[2 * row + 1, 1, joint] = entry, middle
            cells[2 * row, 2, joint] = (middle - entry) / (2 * first)
            cells[2 * row + 1, 2, joint] = (exit - middle) / (2 * second)


@kernel
def _join(points: FloatArray, tangents: FloatArray, widths: FloatArray, cells: FloatArray) -> None:
    join_points(points, tangents, widths, cells)


def cells_of(motion: Trajectory, begin: float, end: float, width: float) -> PathCells:
    """Cells of about `width` seconds of the motion's own time. They are exact if it is made of parabolas."""
    part = between(motion, begin, end)
    spans = np.diff(part.times)
    if part.coefficients.shape[1] <= 3:
        lasting = spans >= min(_NEGLIGIBLE, spans.max())
        cells = PathCells(polynomials.padded(part.coefficients, 3)[lasting], spans[lasting], part.end)
        return cells.split(np.minimum(np.ceil(cells.widths / width), _MAX_PARTS).astype(int))
    inner = part.times[1:-1][(spans[:-1] > SHORTEST_FIT) & (part.times[1:-1] < part.duration - SHORTEST_FIT)]
    knots = np.concatenate([[0.0], inner, [part.duration]])
    accelerations = np.linalg.norm(part.at(knots, 2), axis=1)
    is_at_rest = np.abs(motion.at([begin, end], 1)).max(axis=1) < _NEGLIGIBLE
    first = _ramp(knots, accelerations) * is_at_rest[0]
    last = _ramp(part.duration - knots[::-1], accelerations[::-1]) * is_at_rest[1]
    knots = knots[first : len(knots) - last]
    ends = np.append(0, np.minimum(np.ceil(np.diff(knots) / width), _MAX_PARTS).cumsum())
    t = np.interp(np.arange(ends[-1] + 1), ends, knots)
    # A cell that begins almost at rest can trade all its exit speed for a little at its entry, and TOPP-RA would. So a
    # brief ramp takes in the cell beside it.
    near = min(width, t[len(t) // 2] / 2, (part.duration - t[len(t) // 2]) / 2)
    t = t[(near * bool(first) <= t) & (t <= part.duration - near * bool(last))]
    t = np.concatenate([[0.0] * bool(first), t, [part.duration] * bool(last)])
    points, tangents = part.at(t), np.vstack([part.at(t[:-1], 1), motion.at(end, 1)])
    # Parabolas would zigzag along such a ramp. So one stands for all of it, and the arm stands still for the time left.
    for ramp, rest, moving in ((last, -1, -2), (first, 0, 1)):
        if ramp:
            tangents[rest] = 0.0
            needed = 2 * np.linalg.norm(points[moving] - points[rest]) / (np.linalg.norm(tangents[moving]) + 1e-300)
            share, row = min(needed / abs(t[rest] - t[moving]), 0.99), moving if moving > 0 else len(t) - 1
            t = np.insert(t, row, t[moving] + share * (t[rest] - t[moving]))
            points, tangents = np.insert(points, row, points[rest], axis=0), np.insert(tangents, row, 0.0, axis=0)
    halves = np.diff(t) / 2
    return PathCells.through(points, tangents, halves, halves)


def _ramp(knots: FloatArray, accelerations: FloatArray) -> int:
    """The knot in the first half up to which the acceleration rises steadily from zero; or 0."""
    slopes = np.diff(accelerations) / np.diff(knots)
    knot = int((slopes < slopes[0] / 2).argmax())
    return knot if accelerations[0] < 1e-6 * accelerations[knot] and knots[knot] < 0.45 * knots[-1] else 0
