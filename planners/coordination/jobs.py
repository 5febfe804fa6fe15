"""Each arm's job: its joints, its motion, and the spaces that it goes through."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cspace.maps.passing import couples
from cspace.space import Space, changed, validator_of
from cspace.validation.certification import is_proven_in
from cspace.validation.verification import in_joint_order
from planners.errors import PlanningError
from planners.programs.program import Program, first_space, stretches_of, with_inner_steps
from planners.programs.stage_spaces import edited
from planners.programs.stages import Stage, stages_of
from planners.programs.steps.output import Output, is_off
from planners.programs.verifying import verify
from robots.errors import Cause, listed, unknown
from robots.model.configuration import LIMIT_NOISE
from robots.model.robot import Robot, kinematics_of
from robots.trajectory.editing import claiming, is_timed, with_segments
from robots.trajectory.trajectory import Trajectory, from_pieces

MAX_ARMS = 8


@dataclass(frozen=True, eq=False)
class Job:
    """`motion` has all the robot's joints, of which only those in `columns` are this arm's.

    Each of its `stages` has other objects, or has them elsewhere, than the one before.
    """

    name: str
    motion: Trajectory
    program: Program | None
    stages: tuple[Stage, ...]
    columns: tuple[int, ...] = ()

    @property
    def objects(self) -> frozenset[str]:
        """Those that it picks up, puts down, adds or removes."""
        return frozenset().union(*(edited(a.space, b.space) for a, b in itertools.pairwise(self.stages)))

    @property
    def signals(self) -> dict[str, list[tuple[float, object]]]:
        """The time and the value of each of their outputs."""
        found: dict[str, list[tuple[float, object]]] = {}
        for planned in with_inner_steps(self.program) if self.program else ():
            if isinstance(planned.step, Output):
                found.setdefault(planned.step.signal, []).append((planned.start_time, planned.step.value))
        return found

    def moves(self, link: str) -> bool:
        return not _joints_carrying(self.stages[0].space.robot, link).isdisjoint(self.columns)

    def parts_in(self, space: Space) -> list[str]:
        """The links with geometry, and the held objects, that its joints move."""
        links = [link for link, shapes in space.robot.links.items() if shapes and self.moves(link)]
        return links + [name for name, load in validator_of(space).held.items() if self.moves(load.link)]


def spans_on(outputs: Sequence[tuple[float, object]]) -> Iterator[tuple[float, float]]:
    """A signal is on while it differs from how the job leaves it, or is still to be set to False or 0."""
    last_off = max((index for index, (_, value) in enumerate(outputs) if is_off(value)), default=0)
    for index, ((begin, value), (end, _)) in enumerate(itertools.pairwise(outputs)):
        if not np.array_equal(np.asarray(value, object), np.asarray(outputs[-1][1], object)) or (
            index < last_off and not is_off(value)
        ):
            yield begin, end


def read_jobs(space: Space, given: Mapping[str, Trajectory | Program]) -> list[Job]:
    """Each is proven against all that no other job moves."""
    if not isinstance(given, Mapping) or not 2 <= len(given) <= MAX_ARMS:
        what = f"{len(given)}" if isinstance(given, Mapping) else f"a {type(given).__name__}"
        raise PlanningError(
            f'coordinate needs the jobs of 2 to {MAX_ARMS} arms by group, as in {{"left": a, "right": b}}, not {what}'
        )
    jobs = _with_columns(space.robot, [_read(space, name, job) for name, job in _widened(space.robot, given).items()])
    for job, other in itertools.combinations(jobs, 2):
        if any(couples(validator_of(s.space), job.columns, other.columns) for s in (*job.stages, *other.stages)):
            raise PlanningError(
                f"a constraint or a shared load ties {job.name!r} to {other.name!r}, so they cannot move "
                "independently; plan them as one program"
            )
        for signal in sorted(job.signals.keys() & other.signals.keys()):
            if any(spans_on(job.signals[signal])) or any(spans_on(other.signals[signal])):
                raise PlanningError(
                    f"{job.name!r} and {other.name!r} both set {signal!r}, so one could switch it off while the other "
                    "needs it on; give each arm a signal of its own"
                )
    objects = {job.name: job.objects for job in jobs}
    return [_proven(space, job, frozenset().union(*(o for n, o in objects.items() if n != job.name))) for job in jobs]


def _widened(robot: Robot, given: Mapping[str, Trajectory | Program]) -> dict[str, Trajectory | Program]:
    """A motion of one arm's own joints gets columns for the others, where they start."""
    starts: dict[str, float] = {}
    names: dict[str, list[str]] = {}
    for group, job in given.items():
        if group not in robot.groups:
            raise PlanningError(f"a job is for an {unknown('group', group, robot.groups)}")
        if not isinstance(job, Trajectory | Program):
            raise PlanningError(f"the job of {group!r} must be a Trajectory or a Program, not a {type(job).__name__}")
        motion = job.trajectory if isinstance(job, Program) else job
        if is_timed(motion):
            raise PlanningError(
                f"the job of {group!r} is among Moving obstacles, so it is proven only at its own timing and cannot "
                "wait; plan all the arms as one program"
            )
        names[group] = [f"{group}/{n}" if f"{group}/{n}" in robot.joint_names else n for n in motion.joint_names]
        values = dict(zip(names[group], motion.start.tolist(), strict=True))
        starts = values | starts | {name: values[name] for name in robot.groups[group] if name in values}
        if isinstance(job, Program) and job.space.robot.joint_names != robot.joint_names:
            raise PlanningError(
                f"the program of {group!r} is for another robot; plan it in this space, with joints={group!r}"
            )
    jobs = dict(given)
    for group, job in given.items():
        if isinstance(job, Trajectory) and job.joint_names != robot.joint_names:
            more = [name for name in robot.joint_names if name in starts and name not in names[group]]
            pieces = np.pad(job.coefficients, ((0, 0), (0, 0), (0, len(more))))
            pieces[:, 0, len(job.joint_names) :] = values_of_more = [starts[name] for name in more]
            wide = from_pieces([*names[group], *more], job.times, pieces, np.append(job.end, values_of_more))
            jobs[group] = in_joint_order(robot, with_segments(claiming(wide, job.limited), job.segments))
    return jobs


def _read(space: Space, name: str, job: Trajectory | Program) -> Job:
    program, motion = (job, job.trajectory) if isinstance(job, Program) else (None, job)
    if "acceleration" not in motion.limited:
        raise PlanningError(
            f"the motion of {name!r} does not keep limits on acceleration, so it has no proven way to brake; "
            "plan it with the default profile"
        )
    if np.abs([motion.at(0, 1), motion.at(np.nextafter(motion.duration, 0), 1)]).max() > LIMIT_NOISE:
        raise PlanningError(f"the motion of {name!r} must start and end at rest, as it may have to wait there")
    stages = list(stages_of(motion)) or [Stage(0.0, space)]
    if program:
        stages = [Stage(0.0, first_space(program)), *(Stage(s.start, s.space) for s in stretches_of(program))]
    kept = stages[:1] + [new for old, new in itertools.pairwise(stages) if edited(old.space, new.space)]
    return Job(name, motion, program, tuple(kept))


def _joints_carrying(robot: Robot, link: str) -> set[int]:
    kinematics = kinematics_of(robot)
    return {kinematics.bodies[body - 1].source for body in kinematics.lineage(kinematics.mounts[link][0])}


def _with_columns(robot: Robot, jobs: Sequence[Job]) -> list[Job]:
    """A joint that carries two of the arms, such as a torso's, is neither's, and must stand still."""
    groups = [{robot.joint_names.index(name) for name in robot.groups[job.name]} for job in jobs]
    for group, job in zip(groups, jobs, strict=True):
        group |= set(np.flatnonzero(np.ptp(job.motion.coefficients[:, 0], axis=0)).tolist())
        group |= set(np.flatnonzero(job.motion.coefficients[:, 1:].any(axis=(0, 1))).tolist())
    kinematics = kinematics_of(robot)
    chains = [
        [kinematics.bodies[b - 1].source for b in kinematics.lineage(k + 1)] for k in range(len(kinematics.bodies))
    ]
    # Each group's own joints, and those that carry them.
    needs = [group.union(*(chain for chain in chains if chain[-1] in group)) for group in groups]
    for (job, group), (other, need) in itertools.product(zip(jobs, groups, strict=True), zip(jobs, needs, strict=True)):
        shared = [robot.joint_names[j] for j in sorted(group & need) if job.motion.coefficients[:, 1:, j].any()]
        if shared and job is not other:
            raise PlanningError(
                f"the job of {job.name!r} moves {listed(shared)}, which {other.name!r} depends on too; jobs must not "
                f"share a joint, so plan it with joints= that leave {'it' if len(shared) == 1 else 'them'} out",
                cause=Cause("input", joint=shared[0]),
            )
    owned = [
        group.difference(*(need for need in needs if need is not own)) for group, own in zip(groups, needs, strict=True)
    ]
    idle = sorted(set(range(len(robot.joint_names))).difference(*owned))
    for job in jobs[1:]:
        for column in (column for column in idle if job.motion.start[column] != jobs[0].motion.start[column]):
            raise PlanningError(
                f"joint {robot.joint_names[column]!r} is in no job, but stands at {jobs[0].motion.start[column]:.6g} "
                f"in that of {jobs[0].name!r} and at {job.motion.start[column]:.6g} in that of {job.name!r}; "
                "plan both from one start",
                cause=Cause("input", joint=robot.joint_names[column]),
            )
    return [replace(job, columns=tuple(sorted(columns))) for job, columns in zip(jobs, owned, strict=True)]


def _proven(space: Space, job: Job, foreign: frozenset[str]) -> Job:
    """A job may have been planned where another's objects are by then, as when it picks up what that puts down."""
    first, world = job.stages[0].space, space
    if moved := foreign & edited(space, first):
        world = with_objects(space, first, moved)
    is_known = job.program or stages_of(job.motion)
    if job.motion.proof and (_is_same(world, first) if is_known else is_proven_in(world, job.motion)):
        return job
    if is_known and not job.program:
        raise PlanningError(f"the motion of {job.name!r} is a program's, from another space; give the program itself")
    verdict = verify(world, job.program or job.motion)
    if not verdict:
        fault = verdict.violations[0]
        raise PlanningError(f"the job of {job.name!r} fails in this space by itself: {fault}", cause=fault)
    return replace(job, motion=verdict.trajectory, stages=_read(world, job.name, verdict.trajectory).stages)


def _is_same(space: Space, other: Space) -> bool:
    return space is other or validator_of(space).terms == validator_of(other).terms


def with_objects(space: Space, source: Space, names: Collection[str]) -> Space:
    """The space with these objects as `source` has them: standing, held or absent."""
    scene = {name: shape for name, shape in space.scene.items() if name not in names}
    scene |= {name: shape for name, shape in source.scene.items() if name in names}
    held = {name: load for name, load in validator_of(space).held.items() if name not in names}
    held |= {name: load for name, load in validator_of(source).held.items() if name in names}
    allow = [pair for pair in space.allow if set(pair).isdisjoint(names)]
    allow += [pair for pair in source.allow if not set(pair).isdisjoint(names)]
    present = {*space.robot.links, *scene, *held}
    return changed(space, scene=scene, held=held, allow=[pair for pair in allow if present.issuperset(pair)])
