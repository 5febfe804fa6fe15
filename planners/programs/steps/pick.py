"""The step that takes hold of an object."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cspace.space import Space, validator_of
from planners.cartesian.lines import for_link
from planners.errors import PlanningError, UnreachableError
from planners.goals.active_joints import moving
from planners.inverse_kinematics.damped_least_squares import FULL
from planners.inverse_kinematics.targets import Poses, read_poses
from planners.programs.choosing.offers import Offer, unwound
from planners.programs.pick.choosing import Choice, first_choices, first_that_works, offer_of
from planners.programs.pick.clouds import without_own_points
from planners.programs.pick.grasps import has_jaws
from planners.programs.pick.motions import Handling, next_moving, offered, towards
from planners.programs.pick.request import UP, Request
from planners.programs.pick.ways import Way
from planners.programs.step import Here, Part, Step, plan_steps, rest_of
from planners.programs.steps.dwell import dwell_of, read_dwell
from planners.programs.steps.place import Place
from planners.smoothing.corner_blending import Leg
from robots.arguments import check_kinds, explains_arguments
from robots.errors import Cause, unknown
from robots.geometry.pose import Pose, trusted_pose
from robots.model.configuration import Configuration, as_configuration
from robots.model.description import joints_moving
from robots.model.gripper import Gripper
from robots.model.pairs import on_separate_arms
from robots.model.robot import description_of
from robots.trajectory.editing import at_rest
from robots.values import FloatArray, assign, positive, snapshot, unit_vector


@explains_arguments
class Pick(Step):
    """Go to an object, descend, take hold and lift it. Its other keywords are as for `Move`.

    If a `Place` of the object follows, the grasp is chosen to suit that too. If another arm holds the object, this is
    a hand-over: that arm lets go and withdraws, and nothing is lifted.
    Points of a cloud that lie within 2 mm of the object are taken to be its own, and so are no obstacle.

    Args:
        grasps: Poses of the tool in the world as it holds the object, from any direction, the best first.
        pick_at: Taught joint values for taking hold, in place of a chosen grasp.
        direction: Where the tool's `axis` points as it comes in, in the world.
        out_direction: In which the object is then taken away. By default back the way that the tool came, or else up.
        approach: The length of each of those ways, in metres. Each is longer if it must be, to get clear. By default
            it is no longer than that.
        blend: So many metres of their far ends may be rounded off; at 0 the arm stops there. By default it does not
            stop, and all of `approach` is straight.
        in_speed: The tool's greatest speed on the way in, in m/s; `out_speed` is for the way out.
        tilt: How far the tool may lean from `direction` if it must, in radians.
        mass: The object's, in kilograms. With it, the whole program keeps within the effort limits.
        gripper: One of `robot.grippers`, or the name of the group whose tool picks. By default that of `joints`.
        while_gripping: `Output` and `Wait` steps for once the grasp is confirmed and before the lift, as to open a
            chuck. The arm stands still until their handlers have returned.

    Examples:
        >>> cube = cspace.Box((0.04, 0.04, 0.04), at=(0.5, 0, 0.01))
        >>> list(planners.plan_program(space.with_scene({"cube": cube}), start, [planners.Pick("cube")]).space.held)
        ['cube']
    """

    obstacle: str
    grasps: Pose | None
    pick_at: Configuration | None
    way: Way
    axis: FloatArray
    mass: float | None
    gripper: Gripper | str | None
    takes_moving_start = True

    def __init__(
        self,
        obstacle: str,
        *,
        grasps: Poses | None = None,
        pick_at: Configuration | None = None,
        direction: ArrayLike = (0.0, 0.0, -1.0),
        out_direction: ArrayLike | None = None,
        axis: ArrayLike = (0.0, 0.0, 1.0),
        approach: float | None = None,
        blend: float | None = None,
        in_speed: float | None = None,
        out_speed: float | None = None,
        tilt: float = 0.0,
        mass: float | None = None,
        gripper: Gripper | str | None = None,
        while_gripping: Sequence[Step] = (),
        **common: Any,
    ) -> None:
        super().__init__(**common)
        check_kinds(Pick.__init__, obstacle=obstacle, gripper=gripper)
        if grasps is not None and pick_at is not None:
            raise PlanningError("give either grasps or pick_at, not both")
        way = Way.read(unit_vector(direction, "direction"), out_direction, approach, blend, in_speed, out_speed, tilt)
        assign(
            self, obstacle=obstacle, pick_at=snapshot(pick_at), way=way, axis=unit_vector(axis, "axis"), gripper=gripper
        )
        assign(self, grasps=None if grasps is None else _stacked(grasps), while_gripping=read_dwell(while_gripping))
        assign(self, mass=None if mass is None else positive(mass, "mass", PlanningError, or_zero=True))

    @property
    def has_mass(self) -> bool:
        return self.mass is not None

    @property
    def has_choice(self) -> bool:
        return True

    @property
    def obstacles(self) -> Collection[str]:
        return (self.obstacle,)

    def offer(self, here: Here, following: Sequence[Step], before: Offer) -> tuple[Offer, int]:
        """Grasps and postures that suit its `Place` too. It takes that in, unless the arm does something between."""
        between, place = self._until_placed(following)
        handling, start, request = self._task(here, place)
        near = unwound(here.space.robot, here.q, here.q if here.unwound is None else here.unwound)
        with self._blamed_or(place):
            choices = first_choices(arm := handling.arm(start.space), near, request, handling.options.deadline)
        first, begins = choices[0], np.array([choice.before_pick for choice in choices])
        if place is None or not all(step.is_passive for step in between):
            holding, ends = self._holding(here, start, handling.tool, first.pick), [choice.pick for choice in choices]
            return offer_of(self.number, (arm, holding), choices, begins, np.array(ends)), 0
        shape, (picked, placed) = start.space.scene[self.obstacle], map(arm.robot.fk, (first.pick, first.place))
        after = start.space.with_scene(
            start.space.scene | {self.obstacle: shape.moved(placed @ picked.inverse() @ shape.at)}
        )
        ends = [choice.after_place for choice in choices]
        return offer_of(self.number, (arm, after), choices, begins, np.array(ends)), len(between) + 1

    def planned(self, here: Here, following: Sequence[Step]) -> tuple[list[Part], int]:
        between, place = self._until_placed(following)
        handling, start, request = self._task(here, place)
        taken = len(between) + bool(place)
        way_out, after = towards(self.way, next_moving(following)), next_moving(rest_of(following, taken))
        is_flown = place is not None and all(step.is_passive and not step.stops for step in between)

        def attempt(choice: Choice) -> list[Part]:
            """The straight ways come first: they are the likeliest to fail, and they fix the ends of the others."""
            choice = handling.from_pose(start, choice)
            holding = self._holding(here, start, handling.tool, choice.pick)
            own = handling.touching(holding, choice.pick, choice.place)
            with self.blamed():
                descent, parts = own.way_in(start, choice, self.way)
                grasped = replace(start.after(parts), space=holding, q=choice.pick)
                if self.obstacle in here.space.held:
                    parts += self._handed_over(here, grasped, own, choice)
                elif self.while_gripping:
                    lift = own.lifting(grasped, choice, way_out, False)
                    parts += [replace(dwell_of(self, lift, 0.0), grip=lift.grip), replace(lift, grip=None)]
                else:
                    parts.append(own.lifting(grasped, choice, way_out, is_flown))
            parts = self.ending(parts)
            parts += plan_steps(here.after(parts), between)
            parts += place.after_pick(here.after(parts), own, choice, after) if place else []
            with self.blamed():
                first, *rest = own.arriving(start, descent, "approach", "descend", self.way)
            return [replace(first, choice=choice), *rest, *parts]

        with self._blamed_or(place):
            space, deadline = handling.arm(start.space), handling.options.deadline
            return first_that_works(space, here.q, request, deadline, attempt, self.preferred), taken

    def _task(self, here: Here, place: Place | None) -> tuple[Handling, Here, Request]:
        """The hand; where it starts, with the object as an obstacle; and what its grasp is chosen for."""
        name = self.obstacle
        with self.blamed():
            if name not in here.space.scene and name not in here.space.held:
                raise PlanningError(unknown("obstacle", name, here.space.scene))
            handling = self.handling(here)
            if self.while_gripping and name in here.space.held:
                raise PlanningError("a hand-over takes no while_gripping; put those steps before or after it")
            # The hand that offers an object comes to rest first.
            before = None if name in here.space.held else here.before
            start = replace(here, space=without_own_points(offered(here, name), name, here.q), before=before)
            request = self._request(start, handling)
        if place:
            with place.blamed():
                place.check_joints(here, handling.tool)
                request = place.placing(request, here, start.space.scene[name])
        return handling, start, request

    @contextmanager
    def _blamed_or(self, place: Place | None) -> Iterator[None]:
        try:
            yield
        except PlanningError as error:
            is_from_above = self.grasps is None and self.pick_at is None and np.all(self.way.direction == -UP)
            if isinstance(error, UnreachableError) and error.phase == "descend" and is_from_above:
                error.args = (f"{error}; the tool comes straight down, unless you give direction=",)
            raise (place if place and error.phase == "lower" else self).blame(error) from None

    def _holding(self, here: Here, start: Here, tool: str, q: FloatArray) -> Space:
        if (load := validator_of(here.space).held.get(self.obstacle)) is None:
            return start.space.attach(self.obstacle, q, link=tool, mass=self.mass)
        return here.space.attach(self.obstacle, q, link=tool, mass=load.mass if self.mass is None else self.mass)

    def _handed_over(self, here: Here, grasped: Here, handling: Handling, choice: Choice) -> list[Part]:
        """Nothing is lifted, and the other hand lets go."""
        load = validator_of(here.space).held[self.obstacle]
        still = replace(grasped, space=offered(grasped, self.obstacle))
        giver = replace(
            handling, tool=load.link, options=handling.options._replace(joints=_joints_of(here.space, load.link))
        )
        parts = giver.letting_go(still, self.way)
        # The taker's jaws close first, while the arms stand as the grasp has left them.
        taken = Part(Leg(at_rest(parts[0].leg.motion, 0.0)), still.space, grip=handling.grip(still.space, choice, True))
        done = replace(grasped.after(parts), space=grasped.space)
        return [taken, *parts, Part(Leg(done.standing()), done.space)]

    def _until_placed(self, following: Sequence[Step]) -> tuple[Sequence[Step], Place | None]:
        """The steps before the one that puts its object down, and that one; unless another hand takes it first."""
        for index, step in enumerate(following):
            if isinstance(step, Pick | Place) and step.obstacle == self.obstacle:
                return (following[:index], step) if isinstance(step, Place) else ([], None)
        return [], None

    def handling(self, here: Here) -> Handling:
        space, options = here.space, self.options_at(here)
        robot, load = space.robot, validator_of(space).held.get(self.obstacle)
        if self.gripper is not None:
            tools = [tool for name, tool in robot.tools.items() if self.gripper in (name, robot.grippers.get(name))]
            # A group may have a gripper, and a suction cup beside that as its tool.
            tools.sort(key=lambda tool: not has_jaws(for_link(space, tool).robot))
            if not tools:
                raise PlanningError(f"gripper names an {unknown('group', self.gripper, robot.tools)}")
        elif options.joints:
            tools = _tools_for(space, options.joints)
        else:
            tools = [robot.tool, *robot.tools.values()]
        # Of two hands on one arm, one that is empty comes first.
        full = {other.link for other in validator_of(space).held.values()}
        tools[:0] = [tool for tool in tools if tool not in full and not on_separate_arms(robot, tool, tools[0])]
        tool = next((tool for tool in tools if not (load and load.link == tool)), None)
        if tool is None:
            raise PlanningError(f"{self.obstacle!r} is held already, by the same hand; Place it first")
        if options.joints and not joints_moving(description_of(robot), tool, options.joints):
            message = f"joints holds none that moves {tool!r}; add the arm's, or choose the hand with gripper="
            raise PlanningError(message, cause=Cause("input", link=tool))
        if load:
            # The hand that offers the object must keep it where it is.
            own = _joints_of(space, tool)
            options = options._replace(joints=tuple(name for name in options.joints or own if name in own))
        elif self.mass is None and isinstance(validator_of(space).efforts.torque, float):
            cause = Cause("inertia", obstacle=self.obstacle)
            raise PlanningError(f"torque= needs the mass of {self.obstacle!r}; give mass=", cause=cause)
        return Handling(self.obstacle, tool, self.axis, options)

    def _request(self, here: Here, handling: Handling) -> Request:
        assert self.way.direction is not None
        request = Request(self.obstacle, self.way.direction, self.axis, self.way.tilt, handling.options.seed)
        if self.pick_at is not None:
            return replace(
                request, pick_at=as_configuration(here.space.robot, self.pick_at, "pick_at", PlanningError, here.q)
            )
        return replace(request, grasps=self.grasps and here.space.scene[self.obstacle].at.inverse() @ self.grasps)

    def __repr__(self) -> str:
        return f"Pick({self.obstacle!r})"


def _tools_for(space: Space, joints: tuple[str, ...]) -> list[str]:
    """Of the arm that these joints are of: those whose jaws are among them, if any are."""
    robot, first = space.robot, moving(space, joints).robot.tool
    own = {group: tool for group, tool in robot.tools.items() if not on_separate_arms(robot, tool, first)}
    named = [own[group] for group, hand in robot.grippers.items() if group in own and set(hand.joints) <= set(joints)]
    return sorted(named, key=lambda tool: tool != first) or [first]


def _joints_of(space: Space, link: str) -> tuple[str, ...]:
    """Those of the arm that the link is on, with its gripper, which no other tool depends on."""
    robot = space.robot
    others = [tool for tool in robot.tools.values() if on_separate_arms(robot, tool, link)]
    shared = {name for tool in others for name in joints_moving(description_of(robot), tool, robot.joint_names)}
    own = [name for group, tool in robot.tools.items() if tool not in others for name in robot.groups[group]]
    return tuple(name for name in dict.fromkeys(own) if name not in shared)


def _stacked(grasps: Poses) -> Pose:
    frames, modes = read_poses(grasps, "").targets
    if not len(frames) or (modes != FULL).any():
        raise PlanningError("grasps must be one or more whole poses of the tool")
    return trusted_pose(np.concatenate([frames, np.tile([0.0, 0, 0, 1], (len(frames), 1, 1))], axis=1))
