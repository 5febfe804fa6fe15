"""The result of `plan_pick`: the program of one pick and its place, seen as eight motions."""

from __future__ import annotations

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from cspace.space import Space
from planners.errors import PlanningError
from planners.programs.choosing.offers import Preference
from planners.programs.program import Program, planned, stretches_of
from planners.programs.stages import staged
from planners.programs.step import Grip, Part
from planners.programs.steps.pick import Pick
from planners.programs.steps.place import Place
from robots.geometry.pose import Pose, as_pose
from robots.geometry.shapes import Shape
from robots.model.configuration import Configuration
from robots.trajectory.editing import at_rest
from robots.trajectory.proof import proof_in_brief
from robots.trajectory.trajectory import Trajectory, joined, joined_on_time
from robots.values import FloatArray, Frozen, assign, cached_property

STEPS = ("approach", "descend", "grasp", "lift", "transport", "lower", "release", "retreat")
_WITHIN_NEXT = {"lift": "transport", "release": "retreat"}


class PickPlan(Frozen):
    """`steps` gives a proven trajectory for each step, in order, and `spaces` the space in which each is made.

    `target` is where the object ends up. `iterations` counts the IK solver's steps in choosing the grasp.
    `grasp_index` is the place in `grasps` of the one that is used.

    With a blend, "approach" takes in "descend", and "transport" takes in "lift" and "lower". For a tool with no
    jaws, "approach" takes in "grasp" too, and "retreat" takes in "release". Those then last no time.

    Examples:
        >>> cube = cspace.Box((0.04, 0.04, 0.04), at=(0.35, 0, 0.4))
        >>> job = planners.plan_pick(cspace.Space(arm, {"cube": cube}), start, "cube", to=(0.35, 0.05, 0.4))
        >>> list(job.spaces["transport"].held), round(job.grip_percent)
        (['cube'], 5...)
    """

    name: str
    target: Pose
    iterations: int
    grasp_index: int | None
    _job: PickJob
    _program: Program

    def __init__(self) -> None:
        raise PlanningError("make a PickPlan with planners.plan_pick")

    @property
    def steps(self) -> Mapping[str, Trajectory]:
        return MappingProxyType(self._by_step[0])

    @property
    def spaces(self) -> Mapping[str, Space]:
        return MappingProxyType(self._by_step[1])

    @property
    def grip_percent(self) -> float | None:
        """The opening at which the jaws should meet the object; None for a tool with no jaws."""
        return grip_of(self).percent

    @property
    def trajectory(self) -> Trajectory:
        """All the steps as one motion, with a mark at the end of each."""
        return self._program.trajectory

    @cached_property
    def _by_step(self) -> tuple[dict[str, Trajectory], dict[str, Space]]:
        motions, spaces = dict[str, Trajectory](), dict[str, Space]()
        for _, motion, own_space, parts in stretches_of(self._program):
            # Whatever brings a moving arm to rest is part of the approach.
            phases = [part.phase or "approach" for part in parts]
            main = next((phase for phase in phases if phase in ("approach", "transport")), phases[0])
            motions[main], spaces[main] = (
                joined_on_time([motions[main], motion]) if main in motions else motion,
                own_space,
            )
        for number, step in enumerate(STEPS):
            # One that is within its neighbour takes no time, at the start or the end of that.
            if step not in motions:
                host = _WITHIN_NEXT.get(step, STEPS[number - 1])
                motions[step] = at_rest(motions[host], 0.0 if step in _WITHIN_NEXT else motions[host].duration)
                spaces[step] = spaces[host]
        return {step: motions[step] for step in STEPS}, {step: spaces[step] for step in STEPS}

    def __repr__(self) -> str:
        whole = self.trajectory
        return f"<PickPlan: {self.name!r} to {self.target}, {whole.duration:.2f} s, {proof_in_brief(whole.proof)}>"


class PickJob(NamedTuple):
    """The keywords of the pick, those of the place, and the program's options."""

    name: str
    picking: dict[str, Any]
    placing: dict[str, Any]
    options: dict[str, Any]

    def planned(self, space: Space, start: Configuration) -> PickPlan:
        steps = [Pick(self.name, **self.picking), Place(self.name, **self.placing).changed(number=1)]
        program = planned(space, start, steps, self.options)
        choice = next(part.choice for part in parts_of(program) if part.choice)
        made = object.__new__(PickPlan)
        assign(made, name=self.name, target=program.space.scene[self.name].at)
        assign(made, iterations=choice.iterations, grasp_index=choice.grasp.index, _job=self, _program=program)
        return made


def parts_of(program: Program) -> list[Part]:
    return [part for stretch in stretches_of(program) for part in stretch.parts]


def program_of(plan: PickPlan) -> Program:
    return plan._program


def in_step(plan: PickPlan, step: str, motion: Trajectory) -> Trajectory:
    """A motion that a `Replanner` will guard in the space of one step."""
    starts = (0.0 if index <= STEPS.index(step) else math.inf for index in range(len(STEPS)))
    return staged(motion, zip(starts, plan.spaces.values(), strict=True))


def grip_of(plan: PickPlan) -> Grip:
    return next(part.grip for part in parts_of(plan._program) if part.grip)


def asked_position(plan: PickPlan) -> FloatArray:
    """Where the object was to go."""
    to = plan._job.placing["to"]
    return plan.target.position if to is None else as_pose(to).position


def with_stop_above(plan: PickPlan) -> Mapping[str, Trajectory]:
    """The approach, the descent and the grasp with no blend between them, for a look or another try."""
    if not plan._job.picking["blend"]:
        return plan.steps
    job, parts = plan._job, parts_of(plan._program)
    choice = next(part.choice for part in parts if part.choice)
    stopping: dict[str, Any] = job.picking | {"blend": 0.0}
    pick = Pick(job.name, **stopping).changed(preferred=Preference(choice, choice.before_pick))
    parts = parts_of(
        planned(plan._program.steps[0].space, plan.trajectory.start, [pick], job.options | {"duration": None})
    )
    if not any(part.choice and part.choice.grasp is choice.grasp for part in parts):
        raise PlanningError(f"there is no room to stop above {job.name!r}, for a look or another try; shorten approach")
    return {phase: joined([p.leg.motion for p in parts if (p.phase or "approach") == phase]) for phase in STEPS[:3]}


def planned_again(plan: PickPlan, seen: Shape, start: Configuration) -> PickPlan:
    """The same job from rest at `start`, for an object that is elsewhere. Given grasps move with it."""
    job, space = plan._job, plan._program.steps[0].space
    picking, pick = dict(job.picking), plan._program.steps[0].step
    if isinstance(pick, Pick) and pick.grasps is not None:
        picking["grasps"] = seen.at @ space.scene[job.name].at.inverse() @ pick.grasps
    again = job._replace(picking=picking, options=job.options | {"start_velocity": None})
    return again.planned(space.with_scene(space.scene | {job.name: seen}), start)


def arguments_of(plan: PickPlan) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords of `plan_pick` that ask for the same job: its own, and those that it shares with `plan`."""
    job, pick = plan._job, plan._program.steps[0].step
    own = {"name": job.name, **job.picking, **job.placing}
    if isinstance(pick, Pick) and pick.grasps is not None:
        own["grasps"] = [pick.grasps[index] for index in range(len(pick.grasps.matrix))]
    return {key: value for key, value in own.items() if value is not None}, job.options
