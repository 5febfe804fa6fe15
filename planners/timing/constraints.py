"""What limits the speed along a path, in the form that TOPP-RA takes."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from planners.timing.cells import PathCells
from robots.dynamics.rigid_bodies import Dynamics
from robots.trajectory.editing import rescaled
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

# The fraction of each limit on effort that the cells' ends leave for what happens between them.
_RESERVE = 0.003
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


@dataclass(frozen=True, eq=False)
class JointEffort:
    """At a fraction `speed` of full pace, a joint has the square of that of what gravity leaves it."""

    dynamics: Dynamics
    speed: float = 1.0

    def rows(self, cells: PathCells) -> Rows:
        terms, limits = self.dynamics.path_terms(cells.q, cells.dq, cells.ddq), self.dynamics.limits.clip(max=1e30)
        a, b, c = (np.concatenate([term, -term], axis=2) for term in terms)
        limits = np.tile(limits, 2)
        # A pose that cannot be held is for the proof to report.
        return Rows(a, b, self.speed**2 * np.minimum(c - limits * (1 - _RESERVE), -1e-4 * limits))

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


class PaceCap:
    """ds/dt is at most 1. Along a motion's own time, that plays it no faster than it was."""

    def rows(self, cells: PathCells) -> Rows:
        return speed_cap(np.where(cells.dq.any(axis=(1, 2)), 1.0, 0.0))

    def excess(self, trajectory: Trajectory) -> float:
        return 1.0
