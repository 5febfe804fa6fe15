"""What limits the speed along a path, in the form that TOPP-RA takes."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from planners.timing.limits import Limits
from robots.model.robot import Robot, joint_space_of
from robots.trajectory import polynomials
from robots.trajectory.trajectory import Trajectory
from robots.values import BoolArray, FloatArray, IntArray, cached_property

# The tool's speed is sampled at least this often in each piece of a trajectory, in all, and in a radian of any joint.
_SAMPLES_IN_A_PIECE, _SAMPLES, _SAMPLES_PER_RADIAN = 4, 6000, 50
_SAMPLES_IN_A_BATCH = 20_000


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
    def dq(self) -> FloatArray:
        """The derivative by s."""
        entry = self.coefficients[:, 1]
        return np.stack([entry, entry + 2 * self.coefficients[:, 2] * self.widths[:, None]], axis=1)

    @cached_property
    def ddq(self) -> FloatArray:
        return np.repeat(2 * self.coefficients[:, 2:], 2, axis=1)

    @property
    def moving(self) -> BoolArray:
        """Whether each joint moves at all."""
        return np.abs(self.coefficients[:, 1:]).sum(axis=(0, 1)) > 0

    def split(self, counts: IntArray) -> tuple["PathCells", IntArray]:
        """Each cell in so many equal parts; and for each part, the cell that it comes from."""
        owners = np.arange(len(counts)).repeat(counts)
        widths = self.widths[owners] / counts[owners]
        starts = (np.arange(len(owners)) - (counts.cumsum() - counts)[owners]) * widths
        return PathCells(polynomials.shifted(self.coefficients[owners], starts), widths, self.end), owners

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


class Rows(NamedTuple):
    """Inequalities a u + b x + c <= 0 at both ends of each cell. Each array is shaped (cell, 2, row).

    x is the square of ds/dt, and u is d2s/dt2. So the joints' velocity is dq sqrt(x), and their acceleration is
    dq u + ddq x. Standing still must be allowed: c is finite, and never positive.
    """

    a: FloatArray
    b: FloatArray
    c: FloatArray


class TimingConstraint(Protocol):
    def rows(self, cells: PathCells) -> Rows:
        """They need hold only at the cells' ends, as `excess` takes care of the rest."""

    def excess(self, trajectory: Trajectory) -> float:
        """The factor by which a timed motion's duration must grow to meet the constraint; at most 1 if it does."""


def speed_cap(slowness: FloatArray) -> Rows:
    """ds/dt is at most 1 / `slowness` all through each cell."""
    b = np.repeat(np.maximum(slowness, 1e-9)[:, None, None] ** 2, 2, axis=1)
    return Rows(np.zeros_like(b), b, np.full_like(b, -1.0))


def _peak_fraction(trajectory: Trajectory, order: int, limits: FloatArray) -> float:
    return float((polynomials.peaks(trajectory.coefficients, np.diff(trajectory.times), order) / limits).max())


@dataclass(frozen=True, eq=False)
class JointVelocity:
    limits: FloatArray

    def rows(self, cells: PathCells) -> Rows:
        return speed_cap((np.abs(cells.dq) / self.limits).max(axis=(1, 2)))

    def excess(self, trajectory: Trajectory) -> float:
        return _peak_fraction(trajectory, 1, self.limits)


@dataclass(frozen=True, eq=False)
class JointAcceleration:
    """On a parabola it is linear in s, so a limit that holds at a cell's two ends holds all through it."""

    limits: FloatArray

    def rows(self, cells: PathCells) -> Rows:
        a, b = (np.concatenate([values, -values], axis=2) for values in (cells.dq, cells.ddq))
        return Rows(a, b, np.broadcast_to(-np.tile(np.minimum(self.limits, 1e30), 2), a.shape))

    def excess(self, trajectory: Trajectory) -> float:
        return _peak_fraction(trajectory, 2, self.limits) ** 0.5


def joint_constraints(limits: Limits, speed: float = 1.0) -> list[TimingConstraint]:
    """For a motion at a fraction `speed` of full pace."""
    return [JointVelocity(speed * limits.velocity), JointAcceleration(speed**2 * limits.acceleration)]


@dataclass(frozen=True, eq=False)
class PaceCap:
    """In each cell, ds/dt is at most 1 / `slowness`."""

    slowness: FloatArray

    def rows(self, cells: PathCells) -> Rows:
        return speed_cap(self.slowness)

    def excess(self, trajectory: Trajectory) -> float:
        return 1.0


@dataclass(frozen=True, eq=False)
class ToolSpeed:
    """It is sampled, and not proven."""

    robot: Robot
    limit: float

    def rows(self, cells: PathCells) -> Rows:
        q, dq = (values.reshape(-1, len(cells.end)) for values in (cells.q, cells.dq))
        return speed_cap(self._speeds(q, dq).reshape(-1, 2).max(axis=1) / self.limit)

    def excess(self, trajectory: Trajectory) -> float:
        spans = np.diff(trajectory.times)
        travels = (polynomials.peaks(trajectory.coefficients, spans, 1) * joint_space_of(self.robot).weights).max(
            axis=1
        ) * spans
        counts = np.maximum(travels * _SAMPLES_PER_RADIAN, max(_SAMPLES_IN_A_PIECE, _SAMPLES // len(spans))).astype(int)
        # The samples of each piece run from its start to its end.
        ends, peak = np.append(0, (counts - 1).cumsum()), 0.0
        for first in range(0, ends[-1] + 1, _SAMPLES_IN_A_BATCH):
            t = np.interp(np.arange(first, min(first + _SAMPLES_IN_A_BATCH, ends[-1] + 1)), ends, trajectory.times)
            peak = max(peak, float(self._speeds(trajectory.at(t), trajectory.at(t, 1)).max()))
        return peak / self.limit

    def _speeds(self, q: FloatArray, velocity: FloatArray) -> FloatArray:
        return np.linalg.norm(np.einsum("nij,nj->ni", self.robot.jacobian(q)[:, :3], velocity), axis=1)
