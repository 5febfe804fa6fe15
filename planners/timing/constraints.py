"""What limits the speed along a path, in the form that TOPP-RA takes."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from planners.timing.cells import PathCells
from planners.timing.limits import Limits
from robots.dynamics.rigid_bodies import Dynamics
from robots.model.robot import Robot, joint_space_of
from robots.trajectory import polynomials
from robots.trajectory.editing import rescaled
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

# The tool's speed is sampled at least this often in each piece of a trajectory, in all, and in a radian of any joint.
_SAMPLES_IN_A_PIECE, _SAMPLES, _SAMPLES_PER_RADIAN = 4, 6000, 50
_SAMPLES_IN_A_BATCH = 20_000
# A motion is slowed by what its efforts were seen to need, and by these fractions more in turn until they are proven.
_SPARES = (0.001, 0.003, 0.01, 0.05, 0.2)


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


@dataclass(frozen=True, eq=False)
class JointEffort:
    """At a fraction `speed` of full pace, a joint has the square of that of what gravity leaves it."""

    dynamics: Dynamics
    speed: float = 1.0
    # The fraction of each limit that the cells' ends leave for what happens between them.
    reserve: float = 0.003

    def rows(self, cells: PathCells) -> Rows:
        terms, limits = self.dynamics.path_terms(cells.q, cells.dq, cells.ddq), self.dynamics.limits.clip(max=1e30)
        a, b, c = (np.concatenate([term, -term], axis=2) for term in terms)
        limits = np.tile(limits, 2)
        # A pose that cannot be held is for the proof to report.
        return Rows(a, b, self.speed**2 * np.minimum(c - limits * (1 - self.reserve), -1e-4 * limits))

    def excess(self, trajectory: Trajectory) -> float:
        """It is 1 where no slowing would help."""
        factor, slowed = 1.0, trajectory
        for spare in _SPARES:
            peaks = self.dynamics.peaks(slowed.times, slowed.coefficients)
            if (peaks.bound <= self.dynamics.limits).all() or peaks.slowing.max() == np.inf:
                break
            factor *= max(float(peaks.slowing.max()), 1.0) ** 0.5 * (1 + spare)
            slowed = rescaled(trajectory, 1 / factor)
        return factor


def joint_constraints(limits: Limits, speed: float = 1.0) -> list[TimingConstraint]:
    """For a motion at a fraction `speed` of full pace."""
    efforts = [JointEffort(limits.dynamics, speed)] if limits.dynamics else []
    return [JointVelocity(speed * limits.velocity), JointAcceleration(speed**2 * limits.acceleration), *efforts]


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
