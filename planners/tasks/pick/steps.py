"""Planning all the steps of a pick and place."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np
from numpy.typing import ArrayLike

from cspace.space import Space, validator_of, with_claimed_reliefs, with_reduced_margins, without_pairs
from cspace.validation.explanations import explain_pose, pose_along
from planners.cartesian.lines import plan_line
from planners.errors import PlanningError, PlanningTimeoutError, prefixed
from planners.planning import plan
from planners.proving import proven
from planners.request import Deadline, checked_space, checked_speed, read_start
from planners.sampling import checked_seed
from planners.tasks.pick.choosing import Choice, Request, choices, tool_goal
from planners.tasks.pick.grasps import has_jaws
from planners.tasks.pick.jaws import with_opening
from planners.timing.limits import Limits
from planners.timing.polyline import along_edges
from planners.timing.profiles import PROFILES
from robots.arguments import explains_arguments
from robots.errors import unknown
from robots.geometry.pose import Placement, Pose
from robots.model.configuration import Configuration, as_configuration
from robots.model.pairs import holding_links
from robots.trajectory.editing import backwards, turned_to, with_marks
from robots.trajectory.proof import Exemption
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray, Frozen, assign, positive, unit_vector

STEPS = ("approach", "descend", "grasp", "lift", "transport", "lower", "release", "retreat")
_UP = np.array([0.0, 0.0, 1.0])
_MAX_CHOICES, _TRIES = 60, 3


class PickPlan(Frozen):
    """`steps` gives a proven trajectory for each step, in order, and `spaces` the space in which each is made.

    `target` is where the object ends up. `iterations` counts the IK solver's steps in choosing the grasp.
    """

    name: str
    target: Pose
    iterations: int
    _steps: dict[str, Trajectory]
    _spaces: dict[str, Space]
    _request: Request
    _choice: Choice

    def __init__(self) -> None:
        raise PlanningError("make a PickPlan with planners.plan_pick")

    @property
    def steps(self) -> Mapping[str, Trajectory]:
        return MappingProxyType(self._steps)

    @property
    def spaces(self) -> Mapping[str, Space]:
        return MappingProxyType(self._spaces)

    @property
    def grip_percent(self) -> float | None:
        """The opening at which the jaws should meet the object; None for a tool with no jaws."""
        return self._choice.grasp.shut_percent

    @property
    def trajectory(self) -> Trajectory:
        """All the steps as one motion, with a mark at the end of each."""
        marked = (with_marks(leg, ((step, leg.duration),)) for step, leg in self._steps.items())
        return functools.reduce(Trajectory.then, marked)

    def __repr__(self) -> str:
        return f"<PickPlan: {self.name!r} to {self.target}, {sum(leg.duration for leg in self._steps.values()):.2f} s>"


@explains_arguments
def plan_pick(
    space: Space,
    start: Configuration,
    name: str,
    to: Placement = None,
    *,
    pick_at: Configuration | None = None,
    place_at: Configuration | None = None,
    direction: ArrayLike = (0.0, 0.0, -1.0),
    axis: ArrayLike = (0.0, 0.0, 1.0),
    approach: float = 0.04,
    speed: float = 1.0,
    seed: int = 0,
    timeout: float = 10.0,
) -> PickPlan:
    """Plan and prove every step of moving the scene's object `name`. Nothing moves; `run_pick` plays the result.

    - `to` is where the object's own frame goes. With a bare position, the object turns only if it must.
    - `pick_at` and `place_at` are taught joint poses for holding it, in place of a chosen grasp and of `to`.
    - The tool's `axis` points along `direction` as it comes in. It does so in a straight line of `approach` metres,
      and the object is lifted straight up as far.
    """
    robot = checked_space(space).robot
    if name not in space.scene:
        raise PlanningError(unknown("obstacle", name, space.scene))
    if (to is None) == (place_at is None):
        raise PlanningError(
            f"say where {name!r} goes with one of `to`, a position or a Pose, and `place_at`, joint values"
        )
    first = read_start(space, start)
    taught = [
        None if q is None else as_configuration(robot, q, what, PlanningError, first)
        for q, what in ((pick_at, "pick_at"), (place_at, "place_at"))
    ]
    request = Request(
        name=name,
        target=None if to is None else space.scene[name].moved(to).at,
        may_turn=not isinstance(to, Pose),
        pick_at=taught[0],
        place_at=taught[1],
        direction=unit_vector(direction, "direction"),
        axis=unit_vector(axis, "axis"),
        approach=positive(approach, "approach", PlanningError),
        speed=checked_speed(speed),
        seed=checked_seed(seed),
        timeout=timeout,
    )
    return planned(space, first, request)


def planned(space: Space, start: FloatArray, request: Request) -> PickPlan:
    """The plan of the first choice that works. If none does, the error is that of the one that got furthest."""
    deadline, failures = Deadline(request.timeout), []
    for choice in choices(space, start, request):
        attempt = _Attempt(request, deadline)
        try:
            return attempt.plan(space, start, choice)
        except PlanningTimeoutError:
            raise
        except PlanningError as error:
            failures.append((len(attempt.steps), error))
        if len(failures) == _MAX_CHOICES or deadline.left <= 0:
            break
    raise max(failures, key=lambda failure: failure[0])[1]


@dataclass
class _Attempt:
    request: Request
    deadline: Deadline
    steps: dict[str, Trajectory] = dataclasses.field(default_factory=dict)

    def plan(self, space: Space, start: FloatArray, choice: Choice) -> PickPlan:
        """The straight steps come first: they are the likeliest to fail, and they fix the ends of the others."""
        name, steps, robot = self.request.name, self.steps, space.robot
        with _named("descend"):
            steps["descend"] = backwards(self._withdrawal(space, choice.before_pick))
        with _named("grasp"):
            steps["grasp"] = _closing(space, name, choice.before_pick, choice.pick)
        holding = space.attach(name, choice.pick)
        with _named("lift"):
            steps["lift"] = self._line(holding, choice.pick, _UP)
        with _named("lower"):
            steps["lower"] = backwards(self._line(holding, choice.place, _UP))
        with _named("transport"):
            steps["transport"] = self._route(holding, steps["lift"].end, steps["lower"].start)
        placed = holding.release(name, choice.place)
        with _named("release"):
            steps["release"] = backwards(_closing(placed, name, choice.after_place, choice.place))
        with _named("retreat"):
            steps["retreat"] = self._withdrawal(placed, choice.after_place)
        with _named("approach"):
            steps["approach"] = self._route(space, start, steps["descend"].start)
        ordered, end = {}, start
        for step in STEPS:
            leg = turned_to(steps[step], end) if robot.wraps.any() else steps[step]
            ordered[step], end = leg.scaled(self.request.speed), leg.end
        made = object.__new__(PickPlan)
        assign(made, name=name, target=placed.scene[name].at, iterations=choice.iterations, _steps=ordered)
        assign(made, _spaces=dict(zip(STEPS, [space] * 3 + [holding] * 3 + [placed] * 2, strict=True)))
        assign(made, _request=self.request, _choice=choice)
        return made

    def _withdrawal(self, space: Space, q: FloatArray) -> Trajectory:
        return self._line(space, q, -space.robot.fk(q).rotation @ self.request.axis)

    def _line(self, space: Space, q: FloatArray, direction: FloatArray) -> Trajectory:
        if not validator_of(space).held and not with_reduced_margins(space, [q]).is_free(q):
            fault = explain_pose(space, q)
            raise PlanningError(fault.message, q, cause=fault)
        pose = Pose(self.request.approach * direction) @ space.robot.fk(q)
        return plan_line(space, q, tool_goal(pose, self.request.axis, spins=not has_jaws(space.robot)))

    def _route(self, space: Space, start: FloatArray, goal: FloatArray) -> Trajectory:
        """A way round something is the fastest of a few tries, which cost little beside the other steps."""
        seeds = range(self.request.seed, self.request.seed + (1 if space.is_motion_free(start, goal) else _TRIES))
        routes = (plan(space, start, goal, seed=seed, timeout=max(self.deadline.left, 1e-3)) for seed in seeds)
        return min(routes, key=lambda route: route.duration)


@contextmanager
def _named(step: str) -> Iterator[None]:
    try:
        yield
    except PlanningError as error:
        raise prefixed(f"the step {step!r} cannot be planned", error) from None


def _closing(space: Space, name: str, before: FloatArray, holding: FloatArray) -> Trajectory:
    """The move onto the object. The jaws' way on from there is swept too, as they shut if it is missing."""
    robot = space.robot
    validator, links = validator_of(space), holding_links(robot, robot.tool)
    checks = [check for check in validator.checks_against(name) if validator.names(check)[0] in links]
    waypoints = np.array([before, holding, with_opening(robot, holding, 0.0 if has_jaws(robot) else None)])
    others = with_reduced_margins(without_pairs(space, checks), waypoints)
    if (block := validator_of(others).first_block_on(waypoints)) is not None:
        pose = pose_along(waypoints, block.position)
        fault = explain_pose(others, pose)
        raise PlanningError(fault.message, pose, cause=fault)
    leg = along_edges(waypoints[:2], Limits.of(robot, before != holding, 2), PROFILES["trapezoid"])
    exemption = Exemption(f"the tool touches {name!r}", 0.0, leg.duration, tuple(map(validator.names, checks)))
    return proven(
        with_claimed_reliefs(space, validator_of(others).reliefs), leg, [exemption], swept=True, grasping=True
    )
