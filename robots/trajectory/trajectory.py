"""Joint values as a function of time."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from robots.arguments import explains_arguments
from robots.errors import ModelError, listed
from robots.model.limits import RATES, Limit, required_limits
from robots.model.robot import Robot
from robots.trajectory import polynomials
from robots.trajectory.braking import Pace, Ramp, braking_stop, resuming_ramp
from robots.trajectory.curve import Curve
from robots.trajectory.editing import (
    as_claims,
    at_rest,
    backwards,
    cut,
    proven_if_within_limits,
    rescaled,
    without_growth,
)
from robots.trajectory.proof import (
    ESTIMATED,
    Proof,
    Timing,
    across_pause,
    cut_proof,
    joined_proof,
    proof_in_brief,
    retimed_proof,
)
from robots.trajectory.rates import JUMP
from robots.trajectory.rounding import Rounding
from robots.trajectory.segments import Segment, retimed_segments
from robots.trajectory.time_map import TimeMap
from robots.values import FloatArray, positive

# Two trajectories meet if their ends are this close in position, which the proofs' allowance for rounding covers.
MEETING_GAP = 1e-7


@explains_arguments
class Trajectory(Curve):
    """A piecewise polynomial. `planners.plan` makes one.

    Piece i runs from `times[i]` to `times[i + 1]`, and `coefficients[i, k]` multiplies (t - times[i]) ** k. Before
    time 0 the arm is at `start`, and from `duration` on it is at `end`.

    - `proof` is None unless the curve was proven free.
    - `limited` names the rates that its timing kept within limits: of "velocity", "acceleration" and "jerk". It is
      empty for a curve that was drawn through samples.
    - `marks` gives the name and arrival time of each named waypoint.
    - `segments` says what was asked of each stretch: its `kind`, `start` and `end`, pace and tolerances.
    - `goal_index`, on a result of `plan`, is the place in the list of the goal that it reaches.

    Times are in seconds, and rates of sampling in Hz.

    Examples:
        >>> times, positions, velocities, accelerations = motion.sample(100)
        >>> round(motion.scaled(0.5).duration / motion.duration, 6)
        2.0
    """

    def __init__(self) -> None:
        raise ModelError("make a Trajectory with planners.plan, Trajectory.from_samples or Trajectory.load")

    def scaled(self, speed: float) -> Trajectory:
        """The same path and proof at a fraction of the speed, up to 1. A proof among moving obstacles is dropped."""
        fraction = positive(speed, "speed")
        if not 1e-6 <= fraction <= 1:
            raise ModelError(f"speed must be a fraction from 1e-6 to 1, not {speed!r}; to go faster, raise the limits")
        return self if fraction == 1 else rescaled(self, fraction)

    def then(self, other: Trajectory, *, pause: float = 0.0) -> Trajectory:
        """This motion, a pause, and then another that begins where this one ends. It is proven if both are.

        Where one was drawn through samples, the rates at the join must also be within the limits for that. A proof
        among moving obstacles is dropped.
        """
        return joined([self, other], [positive(pause, "pause", or_zero=True)])

    def braking(self, t: float, max_acceleration: Limit) -> Trajectory:
        """From the state at time `t`, a fast stop that stays on this path, and so keeps the proof.

        It keeps within `max_acceleration` wherever this trajectory does, and within the proof's `torque`. If this one
        is proven to keep limits on jerk, so does the stop, wherever that can be done; its `limited` tells. A stop that
        passes the robot's own limits has no proof, and nor has one among moving obstacles.
        """
        return braked(self, positive(t, "t", or_zero=True), max_acceleration)[0]

    def save(self, path: str | os.PathLike[str], *, rate: float = 100.0) -> None:
        """Write .json, which loses nothing, or .csv, which holds samples at `rate` and no proof."""
        from robots.formats.trajectories import write_trajectory

        write_trajectory(self, Path(path), rate)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Trajectory:
        """Read a .json or .csv file."""
        from robots.formats.trajectories import read_trajectory

        return read_trajectory(cls, Path(path))

    def to_ros(self, rate: float = 100.0, *, joints: Sequence[str] | None = None) -> dict[str, Any]:
        """A dict with the fields of ROS 2's trajectory_msgs/JointTrajectory.

        It has `rate` points a second, and one wherever the velocity or acceleration switches. A rate that jumps is
        left out, so that the spline which a controller fits stays on this curve; if it would not, this raises.

        `joints` names those of one controller, in its order. The messages for all such sets have the same times.
        """
        from robots.formats.ros_trajectory import ros_message

        return ros_message(self, rate, joints)

    def plot(self, robot: Robot | None = None, *, figure: Any = None) -> Any:
        """Draw position, speed and acceleration, against the robot's limits if given, and return the figure.

        A motion whose proof has a `torque` shows its efforts too.
        """
        from robots.trajectory.plots import plot_trajectory

        return plot_trajectory(self, robot, figure)

    def _repr_png_(self) -> bytes:
        """How a notebook shows it."""
        from robots.trajectory.plots import as_png

        return as_png(lambda figure: self.plot(figure=figure))

    def __repr__(self) -> str:
        notes = proof_in_brief(self.proof)
        notes += ", limited in speed only" if self.limited == RATES[:1] else ""
        return f"<Trajectory: {len(self.joint_names)} joints, {self.duration:.3f} s, {notes}>"


def from_pieces(
    joint_names: Sequence[str],
    times: FloatArray,
    coefficients: FloatArray,
    end: FloatArray,
    limited: tuple[str, ...] = RATES[:2],
) -> Trajectory:
    """For planners: a trajectory with no proof, which takes over the arrays."""
    return Trajectory._make(joint_names, times, coefficients, end, limited)


def from_lasting_pieces(
    joint_names: tuple[str, ...],
    times: FloatArray,
    pieces: FloatArray,
    end: FloatArray,
    limited: tuple[str, ...] = RATES[:2],
) -> Trajectory:
    """As `from_pieces`, for contiguous arrays in which every piece takes some time, or there is only one."""
    return Trajectory._trusted(joint_names, times, pieces, end, limited)


def braked(motion: Trajectory, t: float, max_acceleration: Limit) -> tuple[Trajectory, TimeMap]:
    """`Trajectory.braking`, and where the stop is along the motion."""
    return _ramped(motion, t, max_acceleration, braking_stop)


def resumed(motion: Trajectory, t: float, max_acceleration: Limit) -> tuple[Trajectory, TimeMap]:
    """The rest of a motion, from a standstill at its pose of time `t`; and where that is along the motion.

    It is braking in reverse: it stays on the path, is nowhere faster than the motion, and keeps the same limits.
    """
    ramp, clock = setting_off(motion, t, max_acceleration)
    if clock.sources[-1] == motion.duration:
        return ramp, clock
    whole = ramp.then(cut(motion, float(clock.sources[-1]), motion.duration))
    return whole, TimeMap(np.append(clock.times, whole.duration), np.append(clock.sources, motion.duration))


def setting_off(motion: Trajectory, t: float, max_acceleration: Limit) -> tuple[Trajectory, TimeMap]:
    """As `resumed`, but only until it has the motion's own speed."""
    return _ramped(motion, t, max_acceleration, resuming_ramp)


def regaining_speed(
    motion: Trajectory, t: float, slowed: Trajectory, max_acceleration: Limit
) -> tuple[Trajectory, TimeMap]:
    """As `setting_off`, but from the end of `slowed`, which has come along the motion and is not yet at rest."""
    (speeds, accelerations), along = slowed._final()[:2], motion.at(t, 1)
    rate = float(speeds @ along / (along @ along))
    change = float((accelerations - motion.at(t, 2) * rate**2) @ along / (along @ along))
    return _ramped(motion, t, max_acceleration, functools.partial(resuming_ramp, pace=Pace(rate, change)))


def stopping_at_end(motion: Trajectory, max_acceleration: Limit) -> tuple[Trajectory, TimeMap]:
    """For a motion that is cut off while it moves: the latest stop that rests just at its end, and where that is.

    It is setting off along the reversed motion, played backwards.
    """
    proof = motion.proof and replace(motion.proof, exemptions=())
    ramp, reverse = setting_off(backwards(motion._with(proof=proof)), 0.0, max_acceleration)
    clock = TimeMap(ramp.duration - reverse.times[::-1], (motion.duration - reverse.sources[::-1]).clip(0))
    stop = backwards(ramp)
    if stop.proof and (own := cut_proof(motion.proof, float(clock.sources[0]), motion.duration)):
        touches = cast("Proof", retimed_proof(own, clock.time_at)).exemptions
        stop = stop._with(proof=replace(stop.proof, exemptions=touches))
    return stop, clock


def _ramped(
    motion: Trajectory, t: float, max_acceleration: Limit, ramp_of: Callable[[Curve, float, FloatArray], Ramp]
) -> tuple[Trajectory, TimeMap]:
    moving = np.abs(motion.coefficients[:, 1:]).sum(axis=(0, 1)) > 0
    loadings = motion.proof.loadings if motion.proof else ()
    needed = moving & np.isinf(loadings[0].dynamics.max_effort[: len(moving)]) if loadings else moving
    limits = required_limits(max_acceleration, motion.joint_names, needed, "max_acceleration", ModelError)
    if t >= motion.duration:
        return at_rest(motion, motion.duration), TimeMap.linear(0.0, motion.duration, motion.duration)
    ramp = ramp_of(motion, t, limits)
    result = motion._with(
        times=ramp.times,
        coefficients=ramp.coefficients,
        end=motion.at(ramp.along[-1]),
        # An estimate of the efforts says nothing of a stop's, which are greater.
        proof=None if ramp.proof and ESTIMATED in ramp.proof.left_out else ramp.proof,
        limited=ramp.limited,
        marks=(),
        goal_index=None,
    )
    harder = motion._limits is not None and (limits > motion._limits[3])[moving].any()
    return proven_if_within_limits(result) if harder or not motion.limited else result, TimeMap(ramp.times, ramp.along)


def joined(motions: Sequence[Trajectory], pauses: Sequence[float] | None = None) -> Trajectory:
    """As `Trajectory.then`, for any number of motions with a pause between each two. Its cost is linear."""
    first, waits = motions[0], [0.0] * (len(motions) - 1) if pauses is None else pauses
    if len(motions) == 1:
        return first
    limited = tuple(rate for rate in first.limited if all(rate in motion.limited for motion in motions))
    times, pieces, marks, proofs = [first.times], [first.coefficients], [*first.marks], [first.proof]
    segments = [*first.segments]
    for (before, after), wait in zip(itertools.pairwise(motions), waits, strict=True):
        if not _meet_smoothly(before, after, "acceleration" in limited, bool(wait)):
            limited = limited[:2]
        arrival = float(times[-1][-1])
        delay = arrival + wait
        times.append(without_growth(after.times + delay, after.times[1:] - after.times[:-1])[0 if wait else 1 :])
        pieces += [before.end[None, None], after.coefficients] if wait else [after.coefficients]
        marks += [(name, t + delay) for name, t in after.marks]
        segments += [Segment("wait", arrival, delay)] if wait else []
        segments += retimed_segments(after.segments, functools.partial(operator.add, delay))
        proofs.append(retimed_proof(after.proof, functools.partial(operator.add, delay)))
        if wait:
            proofs[-2:] = across_pause(proofs[-2], proofs[-1], arrival, delay)
    proof, count = joined_proof(proofs), max(piece.shape[1] for piece in pieces)
    whole = first._with(
        times=np.concatenate(times),
        coefficients=np.concatenate(
            [piece if piece.shape[1] == count else polynomials.padded(piece, count) for piece in pieces]
        ),
        end=motions[-1].end,
        proof=proof,
        limited=limited,
        marks=tuple(marks),
        segments=tuple(segments),
        goal_index=None,
        _limits=functools.reduce(_wider, (motion._limits for motion in motions)) if proof else None,
        _rounding=Rounding(*map(max, *(motion._rounding for motion in motions))),
    )
    return whole if limited else proven_if_within_limits(whole)


def joined_on_time(motions: Sequence[Trajectory]) -> Trajectory:
    """As `joined`, for motions that were each proven for the very time at which the one before it ends."""
    timings = [motion.proof.timing if motion.proof else None for motion in motions]
    if not any(timings):
        return joined(motions)
    whole = joined(list(map(as_claims, motions)))
    until = whole.duration - motions[-1].duration + timings[-1].clear_until if timings[-1] else math.inf
    timing = Timing(max(one.speed for one in timings if one), until)
    return whole._with(proof=whole.proof and replace(whole.proof, timing=timing))


def _meet_smoothly(before: Trajectory, after: Trajectory, in_speed: bool, pauses: bool) -> bool:
    """Whether their accelerations meet. It is an error if their positions do not, or `in_speed` their speeds."""
    names = before.joint_names
    if after.joint_names != names:
        raise ModelError(f"cannot join a motion of {listed(names)} to one of {listed(after.joint_names)}")
    leaving, arriving = before._final(), after._initial()
    gaps = np.abs(np.concatenate(((after.start - before.end)[None], arriving - leaving)))
    if pauses:
        gaps[1] = abs(leaving[0]) + abs(arriving[0])
    # How far a derivative may differ at a join, and be no jump to `verify`.
    jumps = gaps[1:] > (JUMP if before._limits is None else JUMP * np.minimum(before._limits[2:4], 1.0))
    for row, what, is_over in ((0, "positions", gaps[0] > MEETING_GAP), (1, "speeds", jumps[0]))[: 1 + in_speed]:
        if np.count_nonzero(is_over):
            joint, gap = names[gaps[row].argmax()], gaps[row].max()
            raise ModelError(f"the motions do not meet: the {what} of joint {joint!r} differ by {gap:.3g}")
    return not np.count_nonzero(jumps[1])


def _wider(first: FloatArray | None, second: FloatArray | None) -> FloatArray | None:
    """A table of limits that allows whatever either does."""
    if first is None or second is None or first is second:
        return None if second is None else first
    return np.vstack([np.minimum(first[0], second[0]), np.maximum(first[1:], second[1:])])
