"""A robot's masses as a table, and the efforts that they need."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple

import numpy as np

from robots.model.description import Inertia
from robots.model.kinematics import WORLD, Kinematics
from robots.values import FloatArray, RecordArray, cached_property

# In m/s^2, along the world's -z.
GRAVITY = 9.81
# Kernels see no Ctrl-C, so one call takes no more than this many states times bodies, or pieces times bodies.
_STATES_IN_A_CALL, _PIECES_IN_A_CALL = 200_000, 4_000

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


@functools.cache
def _kernels() -> tuple[ModuleType, ModuleType]:
    # Importing numba takes longer than loading most robots, so it waits until it is needed.
    from robots.dynamics import effort_bounds, newton_euler

    return newton_euler, effort_bounds


class _Memories(threading.local):
    def __init__(self) -> None:
        self.sized = functools.lru_cache(8)(lambda *sizes: _kernels()[1].memory_for(*sizes))


_memories = _Memories()


@dataclass(frozen=True, eq=False, repr=False)
class Dynamics:
    """Bodies, with all that they carry, and the fraction `torque` of each joint's `max_effort` that may be used.

    Each body's parent comes before it, and each source is a joint. Kernels rely on that.
    """

    bodies: RecordArray
    max_effort: FloatArray
    torque: float = 1.0
    # Whether no `torque=` was given. What is not known is then left out, and a motion is retimed only if it must be.
    is_default: bool = False
    # Joints that are held still. Their efforts and limits follow the others', but states and curves leave them out.
    fixed: tuple[str, ...] = ()

    @property
    def joint_count(self) -> int:
        return len(self.max_effort) - len(self.fixed)

    @cached_property
    def limits(self) -> FloatArray:
        return self.torque * self.max_effort

    def efforts(
        self, q: FloatArray, qd: FloatArray | float = 0.0, qdd: FloatArray | float = 0.0, gravity: float = GRAVITY
    ) -> FloatArray:
        """For one state or a stack of them."""
        shape, count = np.broadcast(q, qd, qdd, self.max_effort[: self.joint_count]).shape, self.joint_count
        states = np.zeros((3, *shape[:-1], len(self.max_effort)))
        states[0, ..., :count], states[1, ..., :count], states[2, ..., :count] = q, qd, qdd
        rows = states.reshape(3, -1, len(self.max_effort))
        efforts, memory = np.empty(rows.shape[1:]), self._memory(0)[0]
        for first in range(0, len(efforts), count := 1 + _STATES_IN_A_CALL // len(self.bodies)):
            some = slice(first, first + count)
            _kernels()[0].efforts_of(self.bodies, np.ascontiguousarray(rows[:, some]), gravity, memory, efforts[some])
        return efforts.reshape(states.shape[1:])

    def path_terms(self, q: FloatArray, dq: FloatArray, ddq: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Along a path q(s), the efforts are a u + b x + c, where x is the square of ds/dt and u is d2s/dt2."""
        return self.efforts(q, 0.0, dq, gravity=0.0), self.efforts(q, dq, ddq, gravity=0.0), self.efforts(q)

    def peaks(self, times: FloatArray, pieces: FloatArray, precision: float = 0.0) -> Peaks:
        """The bounds are as close as it takes to judge them against the limits, or to this fraction of the limits."""
        return Peaks(*self._bounded(times, pieces, precision)[0])

    def allows(self, times: FloatArray, pieces: FloatArray) -> bool:
        """Whether a curve whose velocity does not jump is proven within the limits, at this pace and any slower."""
        return self._bounded(times, pieces, 0.0)[1]

    def _bounded(self, times: FloatArray, pieces: FloatArray, precision: float) -> tuple[FloatArray, bool]:
        effort_bounds = _kernels()[1]
        if pieces.shape[::2] != (len(times) - 1, self.joint_count):
            raise ValueError(f"pieces shaped {pieces.shape} do not go with these times and joints")
        result, is_within = np.zeros((effort_bounds.RESULT_ROWS, len(self.max_effort))), True
        memory = self._memory(pieces.shape[1])
        for first in range(0, len(pieces), count := 1 + _PIECES_IN_A_CALL // len(self.bodies)):
            curve = times[first : first + count + 1].copy(), self._with_fixed(pieces[first : first + count])
            is_within = effort_bounds.bound_efforts(
                self.bodies, self.limits, GRAVITY, *curve, precision, *memory, result
            )
        return result, is_within

    def covers(self, other: Dynamics) -> bool:
        """Whether this is for the other's robot: with its masses, held objects aside, and no more than its efforts."""
        ours, theirs = (one.bodies["mass"] - one.bodies["held_mass"] for one in (self, other))
        is_like = (ours.shape, self.fixed) == (theirs.shape, other.fixed) and np.allclose(
            ours, theirs, rtol=1e-9, atol=1e-9
        )
        is_left_out = self.is_default & np.isinf(self.max_effort)
        return bool(is_like and (is_left_out | (self.max_effort <= other.max_effort)).all())

    def _with_fixed(self, values: FloatArray) -> FloatArray:
        """A copy, with zeros for those joints."""
        if not self.fixed:
            return np.array(values, np.float64, order="C")
        padded = np.zeros((*values.shape[:-1], len(self.max_effort)))
        padded[..., : values.shape[-1]] = values
        return padded

    def _memory(self, powers: int) -> tuple[FloatArray, FloatArray]:
        """For either kernel: its lanes, and the intervals that wait. Neither keeps anything from call to call."""
        return _memories.sized(len(self.bodies), len(self.max_effort), powers)

    def _content(self) -> tuple[bytes, bytes, float, bool]:
        return self.bodies.tobytes(), self.max_effort.tobytes(), self.torque, self.is_default

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dynamics) and self._content() == other._content()

    def __hash__(self) -> int:
        return hash(self._content())

    def __repr__(self) -> str:
        return f"<Dynamics: {self.bodies['mass'].sum():.3g} kg in motion, {self.torque:g} of the effort limits>"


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
