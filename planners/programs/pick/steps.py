"""Planning all the steps of a pick and place."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cspace.loads import Default
from cspace.space import (
    Space,
    with_robot_variant,
    without_torque,
)
from planners.errors import PlanningError, PlanningTimeoutError
from planners.goals.active_joints import chosen_joints, moving
from planners.goals.arguments import checked_seed, checked_size, checked_space, checked_speed, within_torque
from planners.goals.deadline import Deadline
from planners.goals.ends import read_start
from planners.inverse_kinematics.damped_least_squares import FULL
from planners.inverse_kinematics.targets import Poses, read_poses
from planners.programs.pick.attempt import Attempt
from planners.programs.pick.choosing import Choice, choices
from planners.programs.pick.clouds import without_own_points
from planners.programs.pick.grasps import Grasp
from planners.programs.pick.request import Request
from planners.programs.planning import check_options, require_time
from planners.programs.stages import staged
from planners.smoothing.corner_blending import Leg, blended
from robots.arguments import explains_arguments
from robots.errors import Cause, unknown
from robots.geometry.pose import Placement, Pose, trusted_pose
from robots.model.configuration import Configuration, as_configuration
from robots.model.pairs import holding_links
from robots.model.robot import Robot
from robots.trajectory.editing import at_rest, turned_to, with_marks
from robots.trajectory.proof import proof_in_brief
from robots.trajectory.trajectory import Trajectory, joined
from robots.values import FloatArray, Frozen, assign, cached_property, positive, unit_vector

STEPS = ("approach", "descend", "grasp", "lift", "transport", "lower", "release", "retreat")
# It gives up after so many choices have failed, and a few more for each of the user's grasps.
_MAX_CHOICES, _CHOICES_FOR_A_GRASP = 60, 10


class PickPlan(Frozen):
    """`steps` gives a proven trajectory for each step, in order, and `spaces` the space in which each is made.

    `target` is where the object ends up. `iterations` counts the IK solver's steps in choosing the grasp.
    `grasp_index` is the place in `grasps` of the one that is used.

    With a blend, "approach" takes in "descend", and "transport" takes in "lift" and "lower". Those then last no time.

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
    _steps: dict[str, Trajectory]
    _spaces: dict[str, Space]
    # The approach and the descent with a stop between them, for a look or another try.
    _stopping: dict[str, Trajectory]
    # The robot, with the tool and gripper that pick.
    _arm: Robot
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
        blends = {name for leg in self._steps.values() for name, _ in leg.marks}
        legs = [
            leg if step in blends else with_marks(leg, ((step, leg.duration),)) for step, leg in self._steps.items()
        ]
        starts = itertools.accumulate((leg.duration for leg in legs[:-1]), initial=0.0)
        return staged(joined(legs), zip(starts, self._stage_spaces, strict=True))

    @cached_property
    def _stage_spaces(self) -> list[Space]:
        own = {id(space): with_robot_variant(space, self._arm) for space in self._spaces.values()}
        return [own[id(space)] for space in self._spaces.values()]

    def _in_step(self, step: str, motion: Trajectory) -> Trajectory:
        """A motion that a `Replanner` will guard in the space of one step."""
        starts = (0.0 if index <= STEPS.index(step) else math.inf for index in range(len(STEPS)))
        return staged(motion, zip(starts, self._stage_spaces, strict=True))

    def __repr__(self) -> str:
        whole = self.trajectory
        return f"<PickPlan: {self.name!r} to {self.target}, {whole.duration:.2f} s, {proof_in_brief(whole.proof)}>"


@explains_arguments
def plan_pick(
    space: Space,
    start: Configuration,
    name: str,
    to: Placement = None,
    *,
    grasps: Poses | None = None,
    pick_at: Configuration | None = None,
    place_at: Configuration | None = None,
    direction: ArrayLike = (0.0, 0.0, -1.0),
    axis: ArrayLike = (0.0, 0.0, 1.0),
    approach: float = 0.04,
    tilt: float = 0.0,
    blend: float = 0.0,
    speed: float = 1.0,
    seed: int = 0,
    timeout: float = 10.0,
    mass: float | None = None,
    **options: Any,
) -> PickPlan:
    """Plan and prove every step of moving an object. Nothing moves; `run_pick` plays the result.

    Points of a cloud that lie within 2 mm of the object are taken to be its own, and so are no obstacle.

    Args:
        name: The object, which is in the scene.
        to: Where the object's own frame goes. With a bare position, the object turns only if it must.
        grasps: Poses of the tool in the world as it holds the object, from any direction, the best first.
        pick_at: Taught joint values for taking hold, in place of a chosen grasp.
        place_at: Taught joint values for letting go, in place of `to`.
        direction: Where the tool's `axis` points as it comes in, in the world.
        approach: The length of the straight approach, in metres. The object is lifted straight up as far.
        tilt: How far the tool may lean from `direction` if it must, in radians.
        blend: The tool may cut the corners at the far ends of those lines by so many metres, in order not to stop.
        timeout: In seconds.
        mass: The object's, in kilograms. With it, every step keeps within the effort limits. `torque` needs it.
        **options: For `plan`. A `duration` is for the whole job, and `joints` may name the arm that picks.

    Examples:
        >>> cube = cspace.Box((0.04, 0.04, 0.04), at=(0.5, 0, 0.01))
        >>> job = planners.plan_pick(space.with_scene(space.scene | {"cube": cube}), start, "cube", to=(0.4, 0.3, 0.01))
        >>> list(job.steps)
        ['approach', 'descend', 'grasp', 'lift', 'transport', 'lower', 'release', 'retreat']
    """
    check_options("plan_pick", options)
    robot = checked_space(space).robot
    if name not in space.scene:
        raise PlanningError(unknown("obstacle", name, space.scene))
    if (to is None) == (place_at is None):
        raise PlanningError(
            f"say where {name!r} goes with one of `to`, a position or a Pose, and `place_at`, joint values"
        )
    if grasps is not None and pick_at is not None:
        raise PlanningError("give either grasps or pick_at, not both")
    if not 0 <= positive(tilt, "tilt", PlanningError, or_zero=True) <= np.pi / 2:
        raise PlanningError(f"tilt must be from 0 to pi / 2 radians, not {tilt!r}")
    if positive(blend, "blend", PlanningError, or_zero=True) and options.get("profile", "trapezoid") != "trapezoid":
        raise PlanningError("a blend takes only the trapezoid profile")
    if options.get("start_velocity") is not None and (speed != 1 or options.get("duration") is not None):
        raise PlanningError("a moving start takes no speed or duration")
    if options.get("torque") and mass is None:
        raise PlanningError(f"torque= needs the mass of {name!r}; give mass=", cause=Cause("inertia", obstacle=name))
    first = read_start(space, start, bool(options.get("recover")))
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
        grasps=None if grasps is None else _own_frame(grasps, space.scene[name].at),
        direction=unit_vector(direction, "direction"),
        axis=unit_vector(axis, "axis"),
        approach=checked_size(approach, "approach"),
        tilt=float(tilt),
        blend=float(blend),
        speed=checked_speed(speed),
        seed=checked_seed(seed),
        timeout=timeout,
        mass=None if mass is None else positive(mass, "mass", PlanningError, or_zero=True),
        options=options,
    )
    return planned(space, first, request)


def _own_frame(grasps: Poses, source: Pose) -> Pose:
    frames, modes = read_poses(grasps, "").targets
    if not len(frames) or (modes != FULL).any():
        raise PlanningError("grasps must be one or more whole poses of the tool")
    return source.inverse() @ trusted_pose(
        np.concatenate([frames, np.tile([0.0, 0, 0, 1], (len(frames), 1, 1))], axis=1)
    )


def planned(space: Space, start: FloatArray, request: Request) -> PickPlan:
    """The plan of the first choice that works. If none does, the error is that of the one that got furthest."""
    deadline, failures, robot = Deadline(request.timeout), [], space.robot
    if (joints := request.options.get("joints")) is not None:
        space = moving(space, chosen_joints(robot, joints))
    torque = request.options.get("torque")
    if torque is None and request.mass is not None:
        torque = Default.WEIGHED
    space = within_torque(without_own_points(space, request.name, start), torque)
    hand, hopeless = {*holding_links(space.robot, space.robot.tool), request.name}, list[Grasp]()
    for choice in choices(space, start, request, deadline):
        if any(choice.grasp is grasp for grasp in hopeless):
            continue
        attempt = Attempt(request, start, deadline)
        try:
            spaces = [space, *attempt.plan(space, choice)]
        except PlanningTimeoutError:
            raise
        except PlanningError as error:
            failures.append((len(attempt.steps), error))
            # What the hand or the object runs into while picking, it does in every posture.
            is_blocked = error.link in hand and error.obstacle in space.scene and "lift" not in attempt.steps
            hopeless += [choice.grasp] * (is_blocked and not choice.grasp.spins)
        else:
            return _assembled(robot, spaces, start, attempt, choice)
        if len(failures) >= _MAX_CHOICES + (choice.grasp.index or 0) * _CHOICES_FOR_A_GRASP or deadline.left <= 0:
            break
    raise max(failures, key=lambda failure: failure[0])[1]


def _assembled(robot: Robot, spaces: list[Space], start: FloatArray, attempt: Attempt, choice: Choice) -> PickPlan:
    """`spaces` are those before, during and after the carry, for the part of `robot` that picks."""
    request, stopping, end = attempt.request, {}, start
    for step in STEPS:
        stopping[step] = turned_to(attempt.steps[step], end) if robot.wraps.any() else attempt.steps[step]
        end = stopping[step].end
    steps = stopping | (_blends(spaces, stopping, request.blend) if request.blend else {})
    speed, needed = request.speed, sum(leg.duration for leg in steps.values())
    if (duration := request.options.get("duration")) is not None:
        require_time(needed / speed, positive(duration, "duration", PlanningError))
        speed = min(needed / duration, 1.0)
    spaces = list(map(without_torque, spaces))
    before, holding, placed = (space if space.robot is robot else with_robot_variant(space, robot) for space in spaces)
    made = object.__new__(PickPlan)
    assign(made, name=request.name, target=placed.scene[request.name].at, iterations=choice.iterations)
    assign(made, _steps={step: leg.scaled(speed) for step, leg in steps.items()}, _arm=spaces[0].robot)
    assign(made, _stopping={step: stopping[step].scaled(speed) for step in ("approach", "descend")})
    assign(made, _spaces=dict(zip(STEPS, [before] * 3 + [holding] * 3 + [placed] * 2, strict=True)))
    assign(made, grasp_index=choice.grasp.index, _request=request, _choice=choice)
    return made


def _blends(spaces: list[Space], steps: dict[str, Trajectory], radius: float) -> dict[str, Trajectory]:
    """A planned move takes in the straight steps beside it, which are left standing still."""
    changes = {}
    for space, main, names in ((spaces[0], "approach", STEPS[:2]), (spaces[1], "transport", STEPS[3:6])):
        legs = [Leg(with_marks(steps[name], ((name, steps[name].duration),)), radius) for name in names]
        whole = changes[main] = blended(space, legs)
        if names[0] != main:
            changes[names[0]] = at_rest(whole, 0.0)
        changes[names[-1]] = at_rest(whole, whole.duration)
    return changes


def arguments_of(plan: PickPlan) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords of `plan_pick` that ask for the same job: its own, and those that it shares with `plan`."""
    request, source = plan._request, plan.spaces["approach"].scene[plan.name].at
    own = {key: getattr(request, key) for key in ("name", "pick_at", "place_at", "direction", "axis", "approach")}
    own |= {"tilt": request.tilt, "blend": request.blend, "mass": request.mass}
    own["to"] = request.target and (request.target.position if request.may_turn else request.target)
    if request.grasps is not None:
        own["grasps"] = [source @ request.grasps[index] for index in range(len(request.grasps.matrix))]
    shared = request.options | {"speed": request.speed, "seed": request.seed, "timeout": request.timeout}
    return {key: value for key, value in own.items() if value is not None}, shared
