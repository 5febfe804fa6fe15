"""Checking a motion again; and a program, each stretch of it in its own space."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cspace.moving.traffic import still_part
from cspace.space import Space
from cspace.validation.verification import Verdict, in_joint_order
from cspace.validation.verification import verify as verify_motion
from cspace.validation.violations import Violation, first_of_each_kind
from planners.errors import PlanningError
from planners.goals.arguments import checked_space
from planners.programs.moving.stage_courses import StageCourses
from planners.programs.program import Program, first_space, stretches_of
from planners.programs.stage_spaces import StageSpaces
from planners.programs.stages import INSTANT, Stage, staged, stages_of
from robots.arguments import explains_arguments
from robots.trajectory.editing import as_claims, at_rest, cut, is_timed, with_marks, without_proof
from robots.trajectory.trajectory import Trajectory, joined, joined_on_time

__all__ = ["Verdict", "verify"]

# In radians or metres. Between samples, a pose at rest is only interpolated.
_SAME_POSE, _SAME_SAMPLED_POSE = 1e-6, 1e-3


@explains_arguments
def verify(space: Space, trajectory: Trajectory | Program, *, torque: float | None = None) -> Verdict:
    """Sweep the whole curve, and hold it against every limit that the robot has.

    Jerk counts only if the trajectory claims to limit it. For one that was drawn through samples, the rates are
    those that the samples demand. If it has a proof already, the exemptions and reliefs in that are checked again.

    `torque` is as for `plan`, and is by default the fraction that the trajectory was planned with, if any. For samples
    the efforts are estimated, and the new proof then has no `torque`.

    It may have columns for mimic and held joints, if they agree with the model. It may lack only joints that move no
    geometry; to check the motion of one group, load the robot with `joints=` and `fixed=`.

    For a `Program`, `space` is the world as the program would find it. What that picks up, puts down, adds or removes
    is as each step has it. An object that has moved since its grasp was planned is a fault.

    Examples:
        >>> theirs = robots.Trajectory.from_samples(two_links.joint_names, [0, 9], [[1, 0], [-1, 0]])
        >>> planners.verify(plane, theirs).violations[0].obstacle
        'post'
    """
    # A schedule is built on this module, so its class cannot be named here.
    if hasattr(trajectory, "interlocks"):
        raise PlanningError(
            "a schedule is proven as it is made, under any delay; for another space, coordinate its jobs again"
        )
    if not isinstance(trajectory, Program):
        return verify_motion(space, trajectory, torque=torque)
    motions = [stretch.motion for stretch in stretches_of(trajectory)]
    return _verify_stretches(space, trajectory, motions, trajectory.trajectory.marks, torque)


def verify_as(space: Space, trajectory: Trajectory, program: Program, torque: float | None) -> Verdict:
    """For a program's motion from a file, which holds no spaces. It may go other ways, or at another speed."""
    trajectory, own = as_claims(in_joint_order(space.robot, trajectory)), program.trajectory
    starts = [stretch.start for stretch in stretches_of(program)]
    ours, theirs = [0.0, own.duration], [0.0, trajectory.duration]
    if [segment.kind for segment in own.segments] == [segment.kind for segment in trajectory.segments]:
        ours[1:1], theirs[1:1] = ([segment.end for segment in motion.segments] for motion in (own, trajectory))
    times = np.interp(starts, ours, theirs)
    tolerance = _SAME_POSE if trajectory.proof else _SAME_SAMPLED_POSE
    if np.abs(trajectory.at(times) - own.at(starts))[1:].max(initial=0.0) > tolerance:
        raise PlanningError(
            "the trajectory does not stop where the program now does, so nothing says what it holds, or when its "
            "scene changes; plan it again"
        )
    # Rounding may leave a sliver of one stretch's contact in the next.
    firsts, lasts = np.append(0.0, times[1:] + INSTANT), np.append(times[1:] - INSTANT, trajectory.duration)
    motions = [
        cut(trajectory, first, last) if first < last else at_rest(trajectory, time)
        for first, last, time in zip(firsts, lasts, times, strict=True)
    ]
    return _verify_stretches(space, program, motions, trajectory.marks, torque)


def _exempt_pairs(motion: Trajectory) -> set[tuple[str, str]]:
    return {pair for exemption in (motion.proof.exemptions if motion.proof else ()) for pair in exemption.pairs}


def _stage_spaces(space: Space, program: Program) -> StageSpaces:
    """Of what stands still."""
    planned = [still_part(stage.space) for stage in stages_of(program.trajectory)]
    return StageSpaces(still_part(checked_space(space, may_move=True)), planned, still_part(first_space(program)))


def stages_in(space: Space, program: Program) -> list[Stage]:
    """The program's stages, in a world that may have changed since it was planned. Each starts at its time zero."""
    spaces, stages = _stage_spaces(space, program), stages_of(program.trajectory) or [Stage(0.0, space)]
    if not (space.scene.moving or is_timed(program.trajectory)):
        return [Stage(stage.start, spaces.of(number)) for number, stage in enumerate(stages)]
    courses, stretches = StageCourses(space, program), stretches_of(program)
    numbered = enumerate(stretches, max(len(stages) - len(stretches), 0))
    return [Stage(one.start, courses.space_of(one, spaces.of(number), one.start)) for number, one in numbered]


def _to_rest(program: Program, motions: Sequence[Trajectory], index: int) -> Trajectory | None:
    """The motions that follow one which was planned to end at the pace of a moving obstacle, until the arm stops."""
    stretches, last = stretches_of(program), index
    while stretches[last].parts[0].goes_on:
        last += 1
    return joined(motions[index + 1 : last + 1]) if last > index else None


def _verify_stretches(
    space: Space,
    program: Program,
    motions: Sequence[Trajectory],
    marks: Sequence[tuple[str, float]],
    torque: float | None,
) -> Verdict:
    """With a motion in the place of each of the program's stretches."""
    spaces, start = _stage_spaces(space, program), 0.0
    # A stage may come before the first stretch, for the scene as the program finds it.
    first = max(len(stages_of(program.trajectory)) - len(motions), 0)
    verdicts, faults, stages = list[Verdict](), list[Violation](), [(0.0, space)] * first
    courses = StageCourses(space, program) if space.scene.moving or is_timed(program.trajectory) else None
    for stage, (motion, stretch) in enumerate(zip(motions, stretches_of(program), strict=True), first):
        missed, own, rest = spaces.missed_grasp(stage, motion) if spaces.is_staged else None, spaces.of(stage), None
        is_grasp = any(segment.kind == "grasp" for segment in stretch.motion.segments)
        if courses:
            own, missed = courses.space_of(stretch, own, start), missed or courses.missed_grasp(stretch)
            is_grasp, rest = is_grasp or stretch.parts[0].phase == "descend", _to_rest(program, motions, stage - first)
        is_meant = is_grasp and not missed and _exempt_pairs(motion) <= _exempt_pairs(stretch.motion)
        verdicts.append(verify_motion(own, motion, torque=torque, is_grasp_meant=is_meant, rest=rest))
        faults += [replace(fault, time=start + fault.time) for fault in (missed, *verdicts[-1].violations) if fault]
        stages.append((start, own))
        start += motion.duration
    violations = first_of_each_kind(faults + (courses.crashes(start) if courses else []))
    whole = joined_on_time([verdict.trajectory for verdict in verdicts])
    whole = without_proof(whole) if violations else whole
    whole = with_marks(whole, tuple((name, min(t, whole.duration)) for name, t in marks))
    rates = [rate for rate in verdicts[0].shares if all(rate in verdict.shares for verdict in verdicts)]
    return Verdict(
        staged(whole, stages) if spaces.is_staged else whole,
        violations[0].message if violations else None,
        violations[0].time if violations else None,
        min(verdict.clearance for verdict in verdicts),
        {rate: np.max([verdict.shares[rate] for verdict in verdicts], axis=0) for rate in rates},
        violations,
    )
