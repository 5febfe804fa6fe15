"""All the arms' motions as one trajectory, if none is late."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cspace.space import Space, with_same_reliefs, with_torque
from cspace.validation.certification import certify
from cspace.validation.violations import NotProvenError
from planners.coordination.jobs import Job, with_objects
from planners.programs.stage_spaces import edited
from planners.programs.stages import INSTANT, Stage, staged
from robots.trajectory import polynomials
from robots.trajectory.editing import at_rest, between, with_marks
from robots.trajectory.proof import IGNORED, Exemption
from robots.trajectory.time_map import TimeMap
from robots.trajectory.trajectory import Trajectory, from_pieces, joined

# Knots that are nearer than so many seconds are one.
_INSTANT = 1e-10


def whole_motion(
    space: Space, jobs: Sequence[Job], motions: Mapping[str, Trajectory], clocks: Mapping[str, TimeMap]
) -> Trajectory:
    """`motions` are as each arm plays its job, waits included. The result goes through the gate afresh."""
    curve = _side_by_side(jobs, motions)
    changes = [
        (_on_a_knot(curve, _first_time(clocks[job.name], after.start)), before.space, after.space)
        for job in jobs
        for before, after in itertools.pairwise(job.stages)
    ]
    stages = [Stage(0.0, space)]
    for time, before, after in sorted(changes, key=lambda change: change[0]):
        stages.append(Stage(time, with_objects(stages[-1].space, after, edited(before, after))))
    marks = [(name, _first_time(clocks[job.name], t)) for job in jobs for name, t in job.motion.marks]
    proven = _certified(curve, stages, list(motions.values()))
    whole = with_marks(curve if proven is None else proven, tuple(sorted(marks, key=lambda mark: mark[1])))
    return staged(whole, stages) if changes else whole


def _first_time(clock: TimeMap, source: float) -> float:
    after = int(clock.sources.searchsorted(source))
    return TimeMap(clock.times[: after + 1], clock.sources[: after + 1]).time_at(source)


def _on_a_knot(curve: Trajectory, time: float) -> float:
    """Otherwise rounding would leave a sliver of a touch in the next stage."""
    knot = float(curve.times[np.abs(curve.times - time).argmin()])
    return knot if abs(knot - time) <= INSTANT else time


def _side_by_side(jobs: Sequence[Job], motions: Mapping[str, Trajectory]) -> Trajectory:
    times = np.unique(np.concatenate([motion.times for motion in motions.values()]))
    times = times[np.append(True, np.diff(times) > _INSTANT)] if times[-1] else np.zeros(2)
    first, powers = jobs[0].motion, max(motion.coefficients.shape[1] for motion in motions.values())
    pieces, end = np.zeros((len(times) - 1, powers, len(first.joint_names))), first.start.copy()
    pieces[:, 0] = first.start
    for job in jobs:
        motion, columns = motions[job.name], list(job.columns)
        piece = motion.times.searchsorted((times[:-1] + times[1:]) / 2, side="right") - 1
        own = np.concatenate(
            [motion.coefficients, polynomials.padded(motion.end[None, None], motion.coefficients.shape[1])]
        )
        shifted = polynomials.shifted(
            own[np.minimum(piece, len(own) - 1)][..., columns], times[:-1] - motion.times[piece]
        )
        pieces[..., columns], end[columns] = polynomials.padded(shifted, powers), motion.end[columns]
    limited = min((motion.limited for motion in motions.values()), key=len)
    return from_pieces(first.joint_names, times, pieces, end, limited)


def _certified(curve: Trajectory, stages: Sequence[Stage], motions: Sequence[Trajectory]) -> Trajectory | None:
    """None if the gate cannot prove it in one piece, as when one arm's load changes while another sets its own down."""
    proofs = [motion.proof for motion in motions if motion.proof]
    reliefs = [relief for proof in proofs for relief in proof.reliefs]
    ends, pieces = [*(stage.start for stage in stages[1:]), curve.duration], list[Trajectory]()
    for (begin, space), end in zip(stages, ends, strict=True):
        if end - begin <= _INSTANT and (pieces or end < curve.duration):
            continue
        touches: list[Exemption] = [
            replace(touch, start=max(touch.start - begin, 0.0), end=min(touch.end, end) - begin)
            for proof in proofs
            for touch in proof.exemptions
            if touch.start < end - _INSTANT and touch.end > begin + _INSTANT
        ]
        weighed = with_torque(space, False if any(IGNORED in proof.left_out for proof in proofs) else None)
        piece = between(curve, begin, end) if end > begin else at_rest(curve, begin)
        # The other arms move on while one changes the scene.
        rest = curve.braking(end, space.robot.max_acceleration) if end < curve.duration else None
        try:
            pieces.append(certify(with_same_reliefs(weighed, reliefs), piece, touches, grasping=True, rest=rest))
        except NotProvenError:
            return None
    return joined(pieces)
