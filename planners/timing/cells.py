"""A path as a row of short parabolas, which is what TOPP-RA times."""

from dataclasses import dataclass

import numpy as np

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
        return np.append(0.0, self.widths.cumsum())

    @property
    def moving(self) -> BoolArray:
        """Whether each joint moves at all."""
        return np.abs(self.coefficients[:, 1:]).sum(axis=(0, 1)) > 0

    def split(self, counts: IntArray) -> "PathCells":
        """Each cell in so many equal parts."""
        owners = np.arange(len(counts)).repeat(counts)
        widths = self.widths[owners] / counts[owners]
        starts = (np.arange(len(owners)) - (counts.cumsum() - counts)[owners]) * widths
        return PathCells(polynomials.shifted(self.coefficients[owners], starts), widths, self.end)

    def cut(self, places: FloatArray) -> "PathCells":
        """With a cell's end at each of these places too, unless one is very near."""
        owners = self.places[1:-1].searchsorted(places)
        fractions = (places - self.places[owners]) / self.widths[owners]
        edges = np.union1d(self.places, places[np.abs(fractions - 0.5) < 0.5 - 1e-4])
        owners = self.places[1:-1].searchsorted(edges[:-1], side="right")
        pieces = polynomials.shifted(self.coefficients[owners], edges[:-1] - self.places[owners])
        return PathCells(pieces, np.diff(edges), self.end)

    @classmethod
    def through(cls, points: FloatArray, tangents: FloatArray, first: FloatArray, second: FloatArray) -> "PathCells":
        """Through points, with a continuous tangent: two cells of these widths between each two."""
        first, second = first[:, None], second[:, None]
        leaving, arriving = points[:-1] + tangents[:-1] * (first / 2), points[1:] - tangents[1:] * (second / 2)
        middle = (arriving - leaving) / ((first + second) / 2)
        powers = (
            *(points[:-1], tangents[:-1], (middle - tangents[:-1]) / (2 * first)),
            *(leaving + middle * (first / 2), middle, (tangents[1:] - middle) / (2 * second)),
        )
        coefficients = np.stack(powers, axis=1).reshape(-1, 3, points.shape[1])
        return cls(coefficients, np.hstack([first, second]).ravel(), points[-1])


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
    t = np.concatenate(
        [[0.0] * bool(first), np.interp(np.arange(ends[-1] + 1), ends, knots), [part.duration] * bool(last)]
    )
    points, tangents = part.at(t), np.vstack([part.at(t[:-1], 1), motion.at(end, 1)])
    # Parabolas would zigzag along such a ramp. So one stands for all of it, and the arm stands still for the time left.
    for ramp, rest, moving in ((last, -1, -2), (first, 0, 1)):
        if ramp:
            needed = 2 * np.linalg.norm(points[moving] - points[rest]) / np.linalg.norm(tangents[moving])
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
