"""A robot's masses as a table, and the efforts that they need."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robots.model.description import Inertia
from robots.model.kinematics import WORLD, Kinematics
from robots.trajectory import polynomials
from robots.values import FloatArray, RecordArray

# In m/s^2, along the world's -z.
GRAVITY = 9.81
# Kernels see no Ctrl-C, so one call takes no more than this many states times bodies, or pieces times bodies.
_STATES_IN_A_CALL, _PIECES_IN_A_CALL = 200_000, 4_000
# A piece of more than this many seconds is bounded in parts, up to so many.
_SHORT_PIECE, _MAX_PARTS = 0.1, 32

# As `robots.model.kinematics.Body`, with the mass and its moments about the frame's origin.
BODY = np.dtype(
    [
        ("parent", "i8"),
        ("source", "i8"),
        ("prismatic", "i8"),
        ("multiplier", "f8"),
        ("offset", "f8"),
        ("origin", "f8", (3, 4)),
        ("armature", "f8"),
        ("mass", "f8"),
        # The part of that which is held objects'.
        ("held_mass", "f8"),
        ("first_moment", "f8", 3),
        ("tensor", "f8", (3, 3)),
    ]
)


class Peaks(NamedTuple):
    """For each joint, over a curve, of the efforts to follow it and to stand still anywhere on it."""

    bound: FloatArray
    # The greatest at the instants that were looked at, and its time.
    seen: FloatArray
    time: FloatArray
    # At those instants, the square of the factor by which the duration must grow to meet the limits.
    slowing: FloatArray


@dataclass(frozen=True, eq=False, repr=False)
class Dynamics:
    """Bodies, with all that they carry, and the fraction `torque` of each joint's `max_effort` that may be used.

    Each body's parent comes before it, and each source is a joint. Kernels rely on that.
    """

    bodies: RecordArray
    max_effort: FloatArray
    torque: float = 1.0

    @property
    def limits(self) -> FloatArray:
        return self.torque * self.max_effort

    def efforts(
        self, q: FloatArray, qd: FloatArray | float = 0.0, qdd: FloatArray | float = 0.0, gravity: float = GRAVITY
    ) -> FloatArray:
        """For one state or a stack of them."""
        from robots.dynamics.newton_euler import efforts_of

        states = np.array(np.broadcast_arrays(q, qd, qdd, self.max_effort)[:3], np.float64)
        rows = states.reshape(3, -1, len(self.max_effort))
        efforts, scratch = np.empty(rows.shape[1:]), self._scratch()
        for first in range(0, len(efforts), count := 1 + _STATES_IN_A_CALL // len(scratch)):
            some = slice(first, first + count)
            efforts_of(self.bodies, np.ascontiguousarray(rows[:, some]), gravity, scratch, efforts[some])
        return efforts.reshape(states.shape[1:])

    def path_terms(self, q: FloatArray, dq: FloatArray, ddq: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Along a path q(s), the efforts are a u + b x + c, where x is the square of ds/dt and u is d2s/dt2."""
        return self.efforts(q, 0.0, dq, gravity=0.0), self.efforts(q, dq, ddq, gravity=0.0), self.efforts(q)

    def peaks(self, times: FloatArray, pieces: FloatArray, precision: float = 0.0) -> Peaks:
        """The bounds are as close as it takes to judge them against the limits, or to this fraction of the limits."""
        from robots.dynamics.effort_bounds import RESULT_ROWS, WORK_ROWS, bound_efforts

        if pieces.shape[::2] != (len(times) - 1, len(self.max_effort)):
            raise ValueError(f"pieces shaped {pieces.shape} do not go with these times and joints")
        times, pieces = _in_short_pieces(times, pieces)
        scratch, (work, result) = self._scratch(), (np.zeros((n, pieces.shape[2])) for n in (WORK_ROWS, RESULT_ROWS))
        for first in range(0, len(pieces), count := 1 + _PIECES_IN_A_CALL // len(scratch)):
            curve = times[first : first + count + 1].copy(), pieces[first : first + count].copy()
            bound_efforts(self.bodies, self.limits, GRAVITY, *curve, precision, scratch, work, result)
        return Peaks(*result)

    def allows(self, times: FloatArray, pieces: FloatArray) -> bool:
        """Whether a curve whose velocity does not jump is proven within the limits, at this pace and any slower."""
        return bool((self.peaks(times, pieces).bound <= self.limits).all())

    def covers(self, other: Dynamics) -> bool:
        """Whether this is for the other's robot: with its masses, held objects aside, and no more than its efforts."""
        ours, theirs = (one.bodies["mass"] - one.bodies["held_mass"] for one in (self, other))
        is_like = ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-9, atol=1e-9)
        return bool(is_like and (self.max_effort <= other.max_effort).all())

    def _scratch(self) -> FloatArray:
        from robots.dynamics.newton_euler import SCRATCH_ROWS

        return np.empty((len(self.bodies) + 1, SCRATCH_ROWS, 3))

    def _content(self) -> tuple[bytes, bytes, float]:
        return self.bodies.tobytes(), self.max_effort.tobytes(), self.torque

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dynamics) and self._content() == other._content()

    def __hash__(self) -> int:
        return hash(self._content())

    def __repr__(self) -> str:
        return f"<Dynamics: {self.bodies['mass'].sum():.3g} kg in motion, {self.torque:g} of the effort limits>"


def _in_short_pieces(times: FloatArray, pieces: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Derivatives are bounded from a piece's coefficients, which is far too loose over a whole move."""
    spans = np.diff(times)
    if spans.max() <= _SHORT_PIECE:
        return times, pieces
    counts = np.clip(np.ceil(spans / _SHORT_PIECE), 1, _MAX_PARTS).astype(int)
    owners = np.arange(len(counts)).repeat(counts)
    starts = (np.arange(len(owners)) - (counts.cumsum() - counts)[owners]) * (spans / counts)[owners]
    return np.append(times[owners] + starts, times[-1]), polynomials.shifted(pieces[owners], starts)


def massless_bodies(kinematics: Kinematics) -> RecordArray:
    rows = [
        (b.parent, b.source, b.prismatic, b.multiplier, b.offset, b.origin[:3], b.armature, 0, 0, 0, 0)
        for b in kinematics.bodies
    ]
    return np.array(rows, BODY)


def loaded(bodies: RecordArray, kinematics: Kinematics, loads: Iterable[tuple[str, Inertia]]) -> RecordArray:
    """With more mass on some links."""
    bodies = bodies.copy()
    for link, inertia in loads:
        index, mount = kinematics.mounts[link]
        if index != WORLD:
            body, frame = bodies[index - 1], mount @ inertia.at.matrix
            axes, centre = frame[:3, :3], frame[:3, 3]
            body["mass"] += inertia.mass
            body["first_moment"] += inertia.mass * centre
            shift = (centre @ centre) * np.eye(3) - np.outer(centre, centre)
            body["tensor"] += axes @ inertia.matrix @ axes.T + inertia.mass * shift
    return bodies
