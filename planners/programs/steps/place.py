"""The step that puts an object down."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cspace.space import Space, validator_of
from cspace.validation.penetration import RESTING_DEPTH
from planners.errors import PlanningError
from planners.goals.pose_goal import PoseGoal
from planners.programs.choosing.offers import Offer
from planners.programs.pick.choosing import Choice, first_choices, first_that_works, offer_of
from planners.programs.pick.motions import Handling, held_in_one_hand, next_moving, towards
from planners.programs.pick.request import UP, Request
from planners.programs.pick.ways import Way
from planners.programs.step import Here, Part, Step
from planners.programs.steps.dwell import dwell_of, read_dwell
from robots.arguments import check_kinds, explains_arguments
from robots.errors import Cause, listed
from robots.geometry.bounds import bounds_of
from robots.geometry.pose import Placement, Pose, as_pose, trusted_pose
from robots.geometry.shapes import Shape
from robots.model.configuration import Configuration, as_configuration
from robots.model.description import joints_moving
from robots.model.pairs import on_separate_arms
from robots.model.robot import description_of
from robots.values import FloatArray, assign, snapshot, unit_vector


@explains_arguments
class Place(Step):
    """Carry a held object to its place, lower it, let go and withdraw. Its other keywords are as for `Move`.

    Args:
        to: Where the object's own frame goes. With a bare position, the object turns only if it must.
        place_at: Taught joint values for letting go, in place of `to`.
        direction: In which the object goes in, in the world. By default down, or else along the tool's `axis`.
        out_direction: In which the tool then leaves. By default it goes back along its `axis`.
        approach: As for `Pick`, and so is `blend`.
        in_speed: The tool's greatest speed on the way in, in m/s; `out_speed` is for the way out.
        tilt: How far the tool may lean at the far end of a way if it must, in radians.
        axis: The tool's own axis, along which it points. After a `Pick`, it is by default that one's.
        while_gripping: `Output` and `Wait` steps for once the object is in its place and before the tool lets go, as
            to shut a chuck. The tool keeps hold until their handlers have returned.

    Examples:
        >>> holding = space.with_scene({"cube": cspace.Box((0.04,) * 3, at=arm.fk(start))}).attach("cube", start)
        >>> program = planners.plan_program(holding, start, [planners.Place("cube", (0.4, 0.1, 0.4))])
        >>> program.space.scene["cube"].at.position.round(3).tolist()
        [0.4, 0.1, 0.4]
    """

    obstacle: str
    to: Pose | FloatArray | None
    place_at: Configuration | None
    way: Way
    axis: FloatArray | None
    takes_moving_start = True

    def __init__(
        self,
        obstacle: str,
        to: Placement = None,
        *,
        place_at: Configuration | None = None,
        direction: ArrayLike | None = None,
        out_direction: ArrayLike | None = None,
        approach: float | None = None,
        blend: float | None = None,
        in_speed: float | None = None,
        out_speed: float | None = None,
        tilt: float = 0.0,
        axis: ArrayLike | None = None,
        while_gripping: Sequence[Step] = (),
        **common: Any,
    ) -> None:
        super().__init__(**common)
        check_kinds(Place.__init__, obstacle=obstacle)
        if (to is None) == (place_at is None):
            raise PlanningError(
                f"say where {obstacle!r} goes with one of `to`, a position or a Pose, and `place_at`, joint values"
            )
        if isinstance(to, PoseGoal):
            raise PlanningError(
                f"`to` is a position or a Pose in the world, not a PoseGoal. For a place on something that stands "
                f"still, give scene[name].at @ pose; {obstacle!r} cannot be placed on what moves"
            )
        way = Way.read(direction, out_direction, approach, blend, in_speed, out_speed, tilt)
        assign(
            self,
            obstacle=obstacle,
            place_at=snapshot(place_at),
            way=way,
            while_gripping=read_dwell(while_gripping),
            axis=None if axis is None else unit_vector(axis, "axis"),
        )
        assign(self, to=to if to is None or isinstance(to, Pose) else as_pose(to).position)

    def placing(self, request: Request, here: Here, shape: Shape) -> Request:
        """A request to pick up this shape, with where it is to go."""
        if self.place_at is not None:
            taught = as_configuration(here.space.robot, self.place_at, "place_at", PlanningError, here.q)
            return replace(request, place_at=taught)
        if isinstance(self.to, Pose):
            return replace(request, target=self.to)
        matrix = shape.at.matrix.copy()
        matrix[:3, 3] = self.to
        return replace(request, target=trusted_pose(matrix), may_turn=True)

    def planned(self, here: Here, following: Sequence[Step]) -> tuple[list[Part], int]:
        """By itself. After a `Pick` of the same object, that plans it, so as to choose a grasp that suits."""
        with self.blamed():
            handling, space, request = self._task(here)

            def attempt(choice: Choice) -> list[Part]:
                return self.after_pick(
                    here, handling.touching(here.space, choice.place), choice, next_moving(following)
                )

            return first_that_works(space, here.q, request, handling.options.deadline, attempt, self.preferred), 0

    @property
    def has_choice(self) -> bool:
        return True

    @property
    def obstacles(self) -> Collection[str]:
        return (self.obstacle,)

    def offer(self, here: Here, following: Sequence[Step], before: Offer) -> tuple[Offer, int]:
        handling, space, request = self._task(here)
        choices = first_choices(space, here.q, request, handling.options.deadline)
        spaces = handling.arm(here.space), here.space.release(self.obstacle, choices[0].place)
        begins, ends = np.array([(choice.place, choice.after_place) for choice in choices]).swapaxes(0, 1)
        return offer_of(self.number, spaces, choices, begins, ends), 0

    def _task(self, here: Here) -> tuple[Handling, Space, Request]:
        held, options = validator_of(here.space).held, self.options_at(here)
        if self.obstacle not in held:
            holds = (
                f"; it holds {listed(held)}"
                if held
                else "; Pick it first, attach it, or go on in a step's .space that holds it"
            )
            message = f"the robot does not hold {self.obstacle!r}{holds}"
            raise PlanningError(message, cause=Cause("grasp", obstacle=self.obstacle))
        link = held_in_one_hand(here, self.obstacle).link
        self.check_joints(here, link)
        handling = Handling(self.obstacle, link, UP if self.axis is None else self.axis, options)
        space = handling.arm(here.space.release(self.obstacle, here.q))
        return handling, space, self.placing(handling.request_as_held(here), here, space.scene[self.obstacle])

    def check_joints(self, here: Here, tool: str) -> None:
        robot, joints = here.space.robot, self.options_at(here).joints
        if joints and not joints_moving(description_of(robot), tool, joints):
            arms = [group for group, own in robot.tools.items() if not on_separate_arms(robot, own, tool)]
            message = (
                f"{self.obstacle!r} is held by {(arms or [tool])[0]!r}, which none of these joints moves; "
                "give joints= those of that arm, or first hand it over with a Pick by the other"
            )
            raise PlanningError(message, cause=Cause("input", link=tool, obstacle=self.obstacle))

    @contextmanager
    def _explaining_height(self, here: Here, place: FloatArray) -> Iterator[None]:
        """A place that is given at the height of a surface sinks the object into that, and the fingers with it."""
        try:
            yield
        except PlanningError as error:
            if self.to is not None and error.phase == "lower" and (under := here.space.scene.get(error.obstacle or "")):
                load = validator_of(here.space).held[self.obstacle]
                placed = load.shape.moved(here.space.robot.fk(place, load.link) @ load.shape.at)
                (low, high), (*across, z) = bounds_of([under]), placed.at.position
                depth, is_over = high[2] - bounds_of([placed])[0][2], ((low[:2] < across) & (across < high[:2])).all()
                if is_over and depth > RESTING_DEPTH and z > high[2] - RESTING_DEPTH:
                    error.args = (
                        f"{error}. `to` is where the origin of {self.obstacle!r} goes, which for a box or a cylinder "
                        f"is its centre, so its bottom is {depth * 1000:.0f} mm below the top of {error.obstacle!r}; "
                        f"to stand it there, give a height of {z + depth:z.4g}",
                    )
            raise

    def after_pick(self, here: Here, handling: Handling, choice: Choice, following: Step | None) -> list[Part]:
        with self.blamed(), self._explaining_height(here, choice.place):
            options = self.options_at(here)
            options = options._replace(joints=options.joints or handling.options.joints)
            own = replace(handling, options=options, axis=handling.axis if self.axis is None else self.axis)
            parts = own.placing(here, choice, self.way, towards(self.way, following))
            if self.while_gripping:
                release = next(index for index, part in enumerate(parts) if part.grip and not part.grip.takes_hold)
                lowering = parts[release - 1]
                parts.insert(release, dwell_of(self, lowering, lowering.leg.motion.duration))
            return self.ending(parts)

    def blame(self, error: PlanningError) -> PlanningError:
        """It proves the lift that it takes in, which is the pick's all the same."""
        return error if error.phase == "lift" else super().blame(error)

    def __repr__(self) -> str:
        return f"Place({self.obstacle!r})"
