"""The curve on which a link keeps pace with a moving obstacle. It begins and ends at rest.

The link follows a frame that rides on the obstacle's course by a clock of its own, which speeds up from standing to
the true time, and slows down again at the end. So the course may be any that is smooth for that long.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cspace.space import Space, validator_of
from planners.errors import PlanningError, UnreachableError
from planners.inverse_kinematics.damped_least_squares import ANY, FULL
from planners.inverse_kinematics.solver import IkSolver
from planners.inverse_kinematics.targets import Targets
from planners.timing.limits import caps_for
from planners.timing.pace import Pace
from robots.errors import Cause
from robots.geometry.moving import Moving, rounded_frames
from robots.model.limits import RATES
from robots.model.robot import joint_space_of, kinematics_of
from robots.trajectory import polynomials
from robots.trajectory.editing import between
from robots.trajectory.trajectory import Trajectory, from_pieces
from robots.values import FloatArray, IntArray

# The seconds between two knots. Each phase lasts a whole number of them.
KNOT = 0.02
# While it keeps pace, the link is within so many metres, and m/s, of its place on the obstacle.
_OFF_PLACE, _OFF_PACE = 2e-4, 8e-4
# In metres. Timed poses are samples of a smooth curve, and the link follows that, where it is this near their chords.
_SAG = 8e-4
_SMOOTHER = f". If the course is a smooth one, give poses so close that it is within {_SAG * 1000:g} mm of their chords"
# The knots are solved to so many metres and radians, as their differences give the rates.
EXACT = 2e-8, 2e-7
_SOLVED = 1e-5, 1e-3
# The greatest speed, acceleration and jerk of a minimum-jerk move of unit length and time.
PEAKS = np.array([1.875, 5.7736, 60.0])
# A phase that is too quick is lengthened at most so many times, by this much more than it seems to need, and by no
# more than this factor at once.
_LENGTHENINGS, _SPARE, _LONGEST = 6, 1.06, 3.0
# A phase that moves the link against the obstacle is still for so many knots beside one that does not.
_SETTLING = 2
_MAX_KNOTS, _SAMPLES_A_KNOT = 50_000, 5
# From a piece's change of position, and its two speeds and accelerations, to its three highest coefficients.
_HERMITE = np.array([[10, -6, -4, -1.5, 0.5], [-15, 8, 7, 1.5, -1], [6, -3, -3, -0.5, 0.5]])


class CannotFollowError(UnreachableError):
    """Of a curve of so many `seconds`, some are `lost` out of reach. One that is `early` fits so much later."""

    seconds = lost = early = 0.0


class Phase(NamedTuple):
    """At its end the link is at `offset` from its place, in the obstacle's frame, and the other joints are `jaws`."""

    seconds: float
    offset: FloatArray
    jaws: FloatArray


class Followed(NamedTuple):
    """The curve begins at the time `start`. Its phases end at `ends` seconds into it, the two ramps among them."""

    start: float
    curve: Trajectory
    ends: list[float]
    # As long as they have had to be.
    phases: list[Phase]

    def between(self, first: int, last: int) -> Trajectory:
        """Those phases, counting the first ramp as 0."""
        return between(self.curve, self.ends[first - 1] if first else 0.0, self.ends[last])


@dataclass(frozen=True)
class Following:
    """`place` is the link's frame in the obstacle's, of which `mode` says how much is asked, as in `Targets`."""

    space: Space
    solver: IkSolver
    link: str
    name: str
    obstacle: Moving
    place: FloatArray
    mode: int
    pace: Pace

    def targets(self, times: FloatArray, offsets: FloatArray) -> Targets:
        frames = rounded_frames(self.obstacle, np.maximum(times, 0.0), _SAG)[:, :3]
        placed = frames @ self.place
        placed[..., 3] += (frames[..., :3] @ offsets[..., None])[..., 0]
        return Targets(placed, np.full(len(placed), self.mode))

    def curve(self, q: FloatArray, t: float, phases: Sequence[Phase], met: int) -> Followed:
        """Phase number `met` ends at the time `t`, with the arm near `q`. The first and the last are the ramps.

        Those that are too quick for the joints are lengthened. The curve that is chosen must pass `require_kept`.
        """
        offsets, jaws = (np.array([phases[0][column], *(phase[column] for phase in phases)]) for column in (1, 2))
        shifts = np.diff(offsets, axis=0).any(axis=1)
        keeps_pace = np.array(~shifts)
        keeps_pace[[0, -1]] = False
        counts = np.ceil(np.array([phase.seconds for phase in phases]) / KNOT - 1e-9).astype(np.int64)
        settling = _SETTLING * shifts * np.array([np.roll(keeps_pace, 1), np.roll(keeps_pace, -1)])
        spilt = math.inf
        for _ in range(_LENGTHENINGS):
            ends = np.cumsum(counts + settling.sum(axis=0))
            if ends[-1] > _MAX_KNOTS:
                raise PlanningError(f"{self.name!r} can be followed for {_MAX_KNOTS * KNOT:g} s at most")
            start = t - KNOT * ends[met]
            curve = self._through(q, start, ends, counts, ends - counts - settling[1], offsets, jaws)
            firsts = np.append(0, ends[:-1])
            excess = self._excess(curve, firsts, ends)
            if (excess <= 1).all():
                lengthened = [one._replace(seconds=KNOT * n) for one, n in zip(phases, counts.tolist(), strict=True)]
                return Followed(start, curve, curve.times[ends].tolist(), lengthened)
            # A phase that keeps pace cannot be slower, but a neighbour that is too quick spills into it.
            if (excess[~keeps_pace] <= 1).all() or excess[keeps_pace].max() > max(0.99 * spilt, 1.0):
                break
            factors, spilt = np.where((excess > 1) & ~keeps_pace, excess * _SPARE, 1.0), excess[keeps_pace].max()
            counts = np.ceil(counts * np.minimum(factors, _LONGEST)).astype(np.int64)
        worst = float(excess[keeps_pace].max() if excess[keeps_pace].max() > 1 else excess.max())
        message = (
            f"keeping pace with {self.name!r} takes {worst:.0%} of the rates that the joints and the tool are "
            "allowed; slow its course, or raise speed= and the caps"
        )
        message += _SMOOTHER * isinstance(self.obstacle.motion, tuple)
        raise PlanningError(message, q, cause=Cause("velocity", obstacle=self.name, value=worst, limit=1))

    def _through(
        self,
        q: FloatArray,
        start: float,
        ends: IntArray,
        counts: IntArray,
        begins: IntArray,
        offsets: FloatArray,
        jaws: FloatArray,
    ) -> Trajectory:
        knots = np.arange(ends[-1] + 1)
        shares = ((knots[:, None] - begins) / counts).clip(0, 1)
        early, late = shares[:, 0], 1 - shares[:, -1]
        clock = knots.clip(ends[0], ends[-2]) - counts[0] * _lag(early) + counts[-1] * _lag(late)
        eased = shares**3 * (10 - 15 * shares + 6 * shares**2)
        shifted = offsets[0] + eased @ np.diff(offsets, axis=0)
        rows = self._solved(q, start + KNOT * clock, shifted)
        # Each is a multiple of the time between knots. The stencils are exact for a quartic.
        padded = np.vstack([rows[[0, 0]], rows, rows[[-1, -1]]])
        near, far = (padded[3:-1], padded[1:-3]), (padded[4:], padded[:-4])
        speeds = (8 * (near[0] - near[1]) - (far[0] - far[1])) / 12
        accelerations = (16 * ((near[0] - rows) + (near[1] - rows)) - ((far[0] - rows) + (far[1] - rows))) / 12
        speeds[[0, -1]] = accelerations[[0, -1]] = 0.0
        strokes, idle = np.diff(jaws, axis=0), ~self.solver.active
        rows[:, idle] = (jaws[0] + eased @ strokes)[:, idle]
        speeds[:, idle] = (30 * (shares * (1 - shares)) ** 2 / counts @ strokes)[:, idle]
        accelerations[:, idle] = (60 * shares * (1 - shares) * (1 - 2 * shares) / counts**2 @ strokes)[:, idle]
        given = np.stack([np.diff(rows, axis=0), speeds[:-1], speeds[1:], accelerations[:-1], accelerations[1:]], 1)
        low = np.stack([rows[:-1], speeds[:-1], accelerations[:-1] / 2], axis=1)
        pieces = np.concatenate([low, _HERMITE @ given], axis=1) / KNOT ** np.arange(6)[:, None]
        limited = RATES if self.pace.profile == "jerk_limited" else RATES[:2]
        return from_pieces(self.space.robot.joint_names, KNOT * knots, pieces, rows[-1].copy(), limited)

    def _solved(self, q: FloatArray, times: FloatArray, offsets: FloatArray) -> FloatArray:
        """Joints to spare end up wherever each solve leaves them, so a second round starts from a smooth fit."""
        targets, rows = self.targets(times, offsets), np.tile(q, (len(times), 1))
        along = (times - times.mean()) / max(np.ptp(times), KNOT)
        terms = np.column_stack([along[:, None] ** np.arange(4), offsets, offsets * along[:, None], offsets**2])
        for is_last in (False, True):
            rows, errors = self.solver.solve_each(rows, targets)
            is_solved = np.asarray((errors <= _SOLVED)[:, : 1 + (self.mode != ANY)].all(axis=1))
            if not is_solved.all():
                worst = int((errors / _SOLVED)[:, : 1 + (self.mode != ANY)].max(axis=1).argmax())
                miss, turn = errors[worst].tolist()
                message = f"{self.link!r} cannot follow {self.name!r} to where that is at {times[worst]:.2f} s"
                message += f": it misses by {miss * 1000:.1f} mm" + f" and {math.degrees(turn):.1f} deg" * (
                    self.mode != ANY
                )
                cause = Cause("out of reach", link=self.link, obstacle=self.name, value=miss)
                error = CannotFollowError(message, rows[worst], cause=cause)
                error.seconds, error.lost = KNOT * (len(times) - 1), KNOT * np.count_nonzero(~is_solved)
                error.early = float(times[is_solved.argmax()] - times[0]) * bool(is_solved[-1])
                raise error
            if not is_last:
                rows = np.where(self.solver.active, terms @ np.linalg.lstsq(terms, rows, rcond=1e-7)[0], q)
        return rows

    def _excess(self, curve: Trajectory, firsts: IntArray, ends: IntArray) -> FloatArray:
        """For each phase, by what factor it is too quick."""
        robot, orders = self.space.robot, np.arange(1, 1 + len(curve.limited))
        spans, factors = np.diff(curve.times), np.zeros(len(curve.coefficients))
        is_ramp = (np.arange(len(spans)) < ends[0]) | (np.arange(len(spans)) >= firsts[-1])
        for order in orders.tolist():
            sizes = np.abs(polynomials.control_points(polynomials.derivative(curve.coefficients, order), spans))
            shares = (sizes / joint_space_of(robot).limits[1 + order]).max(axis=(1, 2))
            # A ramp's change of speed is given, and not its length, so its rates fall by one power less.
            powers = 1 / np.maximum(order - is_ramp, 1)
            factors = np.maximum(factors, (shares / self.pace.speed**order) ** powers)
        # While a ramp is too quick, what it spills into its neighbour says nothing of that.
        if factors[: ends[0]].max() > 1:
            factors[ends[0] : min(ends[0] + _SETTLING, ends[1] - 1)] = 0.0
        if factors[firsts[-1] :].max() > 1:
            factors[max(firsts[-1] - _SETTLING, firsts[-2] + 1) : firsts[-1]] = 0.0
        excess = np.maximum.reduceat(factors, firsts)
        for cap in caps_for(robot, validator_of(self.space).held, self.pace):
            parts = (between(curve, *curve.times[[first, end]]) for first, end in zip(firsts, ends, strict=True))
            excess = np.maximum(excess, [cap.excess(part) for part in parts])
        return excess

    def require_kept(self, followed: Followed) -> None:
        """Between the ramps, on samples a few milliseconds apart."""
        marks = np.rint(_SAMPLES_A_KNOT * (np.array(followed.ends[:-1]) - followed.ends[0]) / KNOT).astype(np.int64)
        times = np.linspace(followed.ends[0], followed.ends[-2], marks[-1] + 1)
        frames = kinematics_of(self.space.robot).link_frame(followed.curve.at(times), self.link)
        wanted = self.targets(followed.start + times, np.zeros((1, 3))).frames
        for phase, (first, last) in enumerate(itertools.pairwise(marks.tolist())):
            rows, offsets = slice(first, last + 1), (followed.phases[phase].offset, followed.phases[phase + 1].offset)
            self._require_phase_kept(followed, times[rows], frames[rows], wanted[rows], offsets)

    def _require_phase_kept(
        self,
        followed: Followed,
        times: FloatArray,
        frames: FloatArray,
        wanted: FloatArray,
        offsets: Sequence[FloatArray],
    ) -> None:
        """One that moves the link need only keep it on its line."""
        begin, shift, turned = float(times[0]), offsets[1] - offsets[0], wanted[..., :3] @ self.place[:3, :3].T
        misses = frames[:, :3, 3] - wanted[..., 3] - turned @ offsets[0]
        if shift.any():
            along = turned @ (shift / np.linalg.norm(shift))
            misses -= along * (misses * along).sum(axis=1, keepdims=True)
        miss = float(np.linalg.norm(misses, axis=1).max())
        drift = float(np.linalg.norm(np.diff(misses, axis=0), axis=1).max() / (times[1] - times[0]))
        turn = float(np.abs(frames[:, :3, :3] - wanted[..., :3]).max()) if self.mode == FULL else 0.0
        if miss > _OFF_PLACE or (drift > _OFF_PACE and not shift.any()) or turn > _SOLVED[1]:
            message = (
                f"{self.link!r} would be {miss * 1000:.1f} mm and {drift * 1000:.1f} mm/s off {self.name!r} at "
                f"{followed.start + begin:.2f} s; the arm is near a singularity, or the course has a corner there"
                + _SMOOTHER
            )
            raise PlanningError(message, followed.curve.at(begin), cause=Cause("deviation", obstacle=self.name))


def _lag(share: FloatArray) -> FloatArray:
    """How far a clock that eases up to full speed still has to go, in lengths of its ramp."""
    return 0.5 - share**3 + share**4 / 2


def seconds_for(travel: FloatArray, limits: FloatArray) -> float:
    """Of a minimum-jerk move. `limits` has rows of speed, acceleration and jerk."""
    return float(((PEAKS[:, None] * np.abs(travel) / limits) ** (1 / np.arange(1, 4))[:, None]).max())
