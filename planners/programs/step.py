"""What every step of a program is, and planning a list of them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from cspace.constraints.constraint import first_fault
from cspace.space import Space, validator_of
from cspace.validation.explanations import headline
from cspace.validation.reliefs import safety_fault, with_reliefs
from planners.cartesian.close_ends import resting_at
from planners.errors import PlanningError, RejectedMotionError, prefixed
from planners.goals.active_joints import chosen_joints, moving
from planners.goals.arguments import checked_size, checked_speed
from planners.goals.ends import checked_ends
from planners.goals.proving import proven
from planners.programs.choosing.offers import Offer, Preference
from planners.programs.options import Options
from planners.programs.pick.choosing import Choice
from planners.programs.pick.straight import Straight
from planners.smoothing.corner_blending import Leg
from robots.errors import Cause
from robots.model.gripper import Gripper
from robots.model.limits import RATES
from robots.trajectory.editing import at_rest, with_marks
from robots.trajectory.proof import Exemption
from robots.trajectory.trajectory import Trajectory, from_pieces
from robots.values import FloatArray, Frozen, assign, positive, snapshot

# While a program is put together, a mark with this and a step's number tells where that step ends.
END_MARK = "\0"


class Grip(NamedTuple):
    """Taking hold of an object, or letting it go. The jaws meet it at `percent`; a tool with no jaws has None."""

    obstacle: str
    takes_hold: bool
    tool: str
    gripper: Gripper | None
    percent: float | None


@dataclass(frozen=True)
class Part:
    """Some of a step's motion, and the space that it is proven in. `grip` is done as it begins, at rest."""

    leg: Leg
    space: Space
    # Which of a pick's motions it is.
    phase: str = ""
    grip: Grip | None = None
    # Whether the part before it may blend into it.
    blends_in: bool = True
    # On a pick's first part, the grasp and the postures that it chose.
    choice: Choice | None = None
    # The way out that the next pick or place may take in, and the parts `since` that began, if this is not the first.
    straight: Straight | None = None
    since: tuple[Part, ...] = ()
    # So many of the parts before it are within it, and are left out of the program.
    supersedes: int = 0
    # Whether it ends at the pace of a moving obstacle, and not at rest.
    goes_on: bool = False
    # The number of the step whose `while_gripping` is done during it.
    dwells_for: int | None = None

    @property
    def marks(self) -> tuple[tuple[str, float], ...]:
        return self.leg.motion.marks


@dataclass(frozen=True)
class Here:
    """Where a step begins. `before` is the part that has brought the arm there."""

    space: Space
    q: FloatArray
    options: Options
    before: Part | None = None
    # Where the program starts, for a step that makes its offer.
    unwound: FloatArray | None = None

    def after(self, parts: Sequence[Part]) -> Here:
        if not parts:
            return self
        options = self.options._replace(start_velocity=None, recover=False)
        return Here(parts[-1].space, parts[-1].leg.motion.end, options, parts[-1])

    def standing(self) -> Trajectory:
        """The arm as it is, proven, for no time. Only a program's own start may be inside a safety distance."""
        space, q = self.space, self.q
        if self.before and self.before.space is space:
            return at_rest(self.before.leg.motion, self.before.leg.motion.duration)
        if self.before and (fault := _added_too_close(self.before.space, space, q)):
            raise PlanningError(fault.message, q, cause=fault)
        still = from_pieces(space.robot.joint_names, np.zeros(2), q[None, None].copy(), q.copy(), RATES)
        if pairs := tuple(map(validator_of(space).names, resting_at(space, q))):
            if fault := first_fault(validator_of(space).constraints, space.robot, q):
                raise PlanningError(f"the start {headline(fault)}: {fault}", q, cause=fault)
            # What is too deep to measure does not rest there, and is explained as any collision is.
            with suppress(RejectedMotionError):
                return proven(with_reliefs(space, q), still, [Exemption("it rests there", 0.0, 0.0, pairs)])
        return proven(checked_ends(space, q, q)[0], still)


def _added_too_close(before: Space, space: Space, q: FloatArray) -> Cause | None:
    """If an obstacle has appeared, or has moved, so that the arm is inside its safety distance."""
    if not validator_of(space).has_safety_distances:
        return None
    known = [name for name, shape in space.scene.items() if name in before.held or before.scene.get(name) == shape]
    added = space.scene.without(*known)
    fault = safety_fault(space.with_scene(added), q) if added else None
    return fault if fault and fault.obstacle in added else None


class Step(Frozen):
    """A subclass gives its `motion`; or, if it has several or changes the space, its `parts`.

    One that must be planned together with the steps after it gives `planned`, and says how many it has taken in.
    One that can be done in several ways gives its `offer`, and first tries the way that is `preferred`.
    """

    name: str | None
    blend: float
    speed: float | None
    max_tool_speed: float | None
    max_tool_acceleration: float | None
    joints: str | Sequence[str] | None
    while_gripping: tuple[Step, ...] = ()
    # Whether it leaves the arm and the space as they are, so that the steps on either side can be planned together.
    is_passive: ClassVar[bool] = False
    # Whether a passive step needs the arm at rest.
    stops: ClassVar[bool] = False
    # Whether it begins with a free move, which can grow out of a moving start.
    takes_moving_start: ClassVar[bool] = False
    # Its place in the program that is being planned, and what an error says of it first.
    number: int = 0
    label: str = ""
    preferred: Preference | None = None

    def __init__(
        self,
        *,
        name: str | None = None,
        blend: float = 0.0,
        speed: float | None = None,
        max_tool_speed: float | None = None,
        max_tool_acceleration: float | None = None,
        joints: str | Sequence[str] | None = None,
    ) -> None:
        if not isinstance(name, str | None):
            raise PlanningError(f"a step's name must be text, not {name!r}")
        assign(self, name=name, blend=positive(blend, "blend", PlanningError, or_zero=True), joints=snapshot(joints))
        assign(self, speed=None if speed is None else checked_speed(speed))
        for cap, value in (("max_tool_speed", max_tool_speed), ("max_tool_acceleration", max_tool_acceleration)):
            assign(self, **{cap: None if value is None else checked_size(value, cap)})

    def motion(self, here: Here, options: Options) -> Trajectory:
        """A proven motion from `here`, which ends at rest."""
        raise NotImplementedError

    def parts(self, here: Here, options: Options) -> list[Part]:
        return [Part(Leg(self.motion(here, options), self.blend, options.pace), here.space)]

    def planned(self, here: Here, following: Sequence[Step]) -> tuple[list[Part], int]:
        with self.blamed():
            return self.ending(self.parts(here, self.options_at(here))), 0

    def offer(self, here: Here, following: Sequence[Step], before: Offer) -> tuple[Offer, int]:
        """Its own, if it begins with a free move, or else what it makes of the one `before`; and how many it takes in.

        `here` is only where the arm is likely to be.
        """
        return before, 0

    @property
    def has_choice(self) -> bool:
        """Whether it may end in one of several configurations."""
        return False

    @property
    def obstacles(self) -> Collection[str]:
        """The names of those that it moves, adds or removes."""
        return ()

    @property
    def lets_pass(self) -> bool:
        """Whether the arm may be on its way from one pick to the next as this is done."""
        return self.is_passive

    @property
    def has_mass(self) -> bool:
        """Whether it states one, so that the whole program keeps its efforts."""
        return False

    def options_at(self, here: Here) -> Options:
        """Its own `speed` and `joints` replace the program's. Of two caps on the tool, both are kept."""
        options = here.options
        if self.joints is None and not (self.speed or self.max_tool_speed or self.max_tool_acceleration):
            return options
        pace = options.pace._replace(speed=self.speed or options.pace.speed)
        pace = pace.capped(self.max_tool_speed, self.max_tool_acceleration)
        joints = options.joints if self.joints is None else chosen_joints(here.space.robot, self.joints)
        return options._replace(pace=pace, joints=joints)

    def space_at(self, here: Here) -> Space:
        """With only its own joints free to move."""
        joints = self.options_at(here).joints
        return moving(here.space, joints) if joints else here.space

    def ending(self, parts: list[Part]) -> list[Part]:
        """With a mark where the last of its parts ends."""
        if not parts:
            return parts
        leg = parts[-1].leg
        motion = with_marks(leg.motion, (*leg.motion.marks, (self.end_mark, leg.motion.duration)))
        return [*parts[:-1], replace(parts[-1], leg=replace(leg, motion=motion))]

    @property
    def end_mark(self) -> str:
        return f"{END_MARK}{self.number}"

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except PlanningError as error:
            raise self.blame(error) from None

    def blame(self, error: PlanningError) -> PlanningError:
        if error.step is None and self.label:
            error = prefixed(self.label, error)
            error.step = self.number
        return error

    def changed(self, **attributes: Any) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        assign(twin, **attributes)
        return twin


def plan_steps(here: Here, steps: Sequence[Step]) -> list[Part]:
    parts, index = list[Part](), 0
    while index < len(steps):
        new, taken = steps[index].planned(here, rest_of(steps, index + 1))
        parts += new
        here, index = here.after(new), index + 1 + taken
    return parts


def rest_of(steps: Sequence[Step], first: int) -> Sequence[Step]:
    return _From(steps, first)


class _From(Sequence[Step]):
    """The rest of a list. Copying it for each step would make a long program's cost quadratic."""

    def __init__(self, steps: Sequence[Step], first: int) -> None:
        self._steps, self._rows = steps, range(first, len(steps))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        rows = self._rows[index]
        return [self._steps[row] for row in rows] if isinstance(rows, range) else self._steps[rows]
