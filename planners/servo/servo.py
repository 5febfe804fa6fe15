"""The servo: a target in, and the next proven command out."""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cspace.space import Space, checked_by, validator_of
from cspace.validation.explanations import explain_pose
from cspace.validation.reliefs import holding_distances
from planners.errors import PlanningError
from planners.goals.arguments import checked_space
from planners.servo import stepping
from planners.servo.close_quarters import WayOut
from planners.servo.frames import with_steady_clouds
from planners.servo.state import (
    ACCELERATION,
    CONTACT,
    OUT_OF_REACH,
    POSITION,
    VELOCITY,
    begin_scene,
    holding_contact,
    new_servo_state,
)
from planners.servo.targets import Target, TargetReader
from robots.arguments import explains_arguments
from robots.errors import Cause
from robots.model.configuration import LIMIT_NOISE, Configuration, as_configuration
from robots.model.limits import Limit, limits_by_joint, required_limits
from robots.model.pairs import Pair
from robots.model.ranges import range_fault
from robots.model.robot import Robot
from robots.values import BoolArray, FloatArray, numbers, positive

_MIN_RATE, _MAX_RATE = 1.0, 1e5
# An action that comes out within this many radians or metres of itself is not changed.
_UNCHANGED = 1e-6
# A twist asks for a way out as far as it goes in this many seconds.
_TWIST_SECONDS = 0.5
_LIMITS = {ACCELERATION: "acceleration", VELOCITY: "velocity", POSITION: "position"}


class SafeActions(NamedTuple):
    """A command for each action; whether that differs from the action; and whether the space is why."""

    q: FloatArray
    changed: BoolArray
    guarded: BoolArray


@explains_arguments
class Servo:
    """Follows a target from rest at `q`, one command for each of `rate` ticks a second.

    Each step, and a way to stop after it, is proven free and within the limits on position, speed and acceleration
    before it is given out. The arm slides along what is in its way, and does not search for a way round.
    `max_velocity` and `max_acceleration` can only lower the robot's limits. Only `update` may come from another thread.

    Examples:
        >>> servo = planners.Servo(plane, [1, 0], rate=100)
        >>> for _ in range(120):
        ...     q = servo.step([0, 0])
        >>> plane.is_free(q)
        True
    """

    def __init__(
        self,
        space: Space,
        q: Configuration,
        *,
        rate: float,
        max_velocity: Limit | None = None,
        max_acceleration: Limit | None = None,
    ) -> None:
        self._begin(checked_space(space).robot, space, q, rate, max_velocity, max_acceleration)

    def _begin(self, robot: Robot, space: Space | None, q: Configuration, rate: float, *limits: Limit | None) -> None:
        if not _MIN_RATE <= (rate := positive(rate, "rate", PlanningError)) <= _MAX_RATE:
            raise PlanningError(f"rate must be from {_MIN_RATE:g} to {_MAX_RATE:g} ticks a second, not {rate:g}")
        start, (velocity, acceleration) = as_configuration(robot, q, "q", PlanningError), lowered_limits(robot, *limits)
        self._robot, self._reader = robot, TargetReader(robot, rate)
        self._state = new_servo_state(
            self._reader.for_joints,
            q=start,
            lower=np.minimum(robot.lower, start),
            upper=np.maximum(robot.upper, start),
            longest=velocity / rate,
            change=acceleration / rate**2,
            wraps=robot.wraps,
            levers=np.ones(len(start)),
            rate=rate,
        )
        self._updates: deque[Space] = deque(maxlen=1)
        self._given: Space | None = None
        self._steady: Space | None = None
        # The latest space, and the same with the margins that the pairs which are too near may keep.
        self._space: Space | None = None
        self._guard: Space | None = None
        self._margins: dict[Pair, float] = {}
        # Why the pose is not free even so; the search for a way out of it; and the end of one that is being taken.
        self._fault: Cause | None = None
        self._way_out: WayOut | None = None
        self._end: FloatArray | None = None
        self._refusal: Cause | None = None
        if space:
            self.update(space)
            self._enter(self._updates.pop())
        self._load_kernels()

    def _load_kernels(self) -> None:
        """On a copy of the state, so that no step has to wait for them."""
        state = self._state
        spare = state.replaced(q=state.q.copy(), stride=state.stride.copy(), target=state.q.copy())
        stepping.brake(spare.address)
        if self._guard:
            stepping.wish(spare.address)
            stepping.prove_again(*validator_of(self._guard).addresses, spare.address)
            stepping.step(*validator_of(self._guard).addresses, spare.address)
        else:
            stepping.step_unguarded(spare.address)

    @property
    def q(self) -> FloatArray:
        """The last command."""
        return self._state.q.copy()

    @property
    def velocity(self) -> FloatArray:
        """The last command less the one before, times the rate."""
        return self._state.stride * self._state.rate

    def update(self, space: Space) -> None:
        """Use this space from the next step on. What is too near in it may then only be moved away from."""
        check_same_robot(space, self._robot, "the servo")
        if space is not self._given:
            self._given, self._steady = space, with_steady_clouds(space, self._steady, self.q)
            self._updates.append(checked_by(self._steady, validator_of(self._steady).by_link()))

    def step(self, target: Target) -> FloatArray:
        """The next command. With None, or a target that holds NaN, the arm brakes.

        A target is a configuration, a `Pose` for the tool, a `PoseGoal` or a `Twist`. An `AllOf` or a list gives
        several at once, which may include joints by name. Joints that it does not involve keep their last targets.
        """
        state = self._state
        is_usable = target is not None and self._reader.read(target, state)
        self._refusal = None if is_usable or target is None else Cause("input", "the target is not finite")
        if self._updates:
            self._enter(self._updates.pop())
        elif not self._fault and (state.proven < 1 or (self._margins and state.stride.any())):
            self._enter(self._space)
        if not is_usable:
            state.streak = state.held_by = 0
        if self._fault:
            self._move_out(is_usable)
        elif not is_usable:
            stepping.brake(state.address)
        elif self._guard:
            stepping.step(*validator_of(self._guard).addresses, state.address)
        else:
            stepping.step_unguarded(state.address)
        if state.proven < 1:
            message = "the new scene is too near to stop for; braking"
            self._refusal = replace(self._nearest(), kind="no detour", message=message)
        return state.q.copy()

    def filter(self, actions: ArrayLike) -> SafeActions:
        """Take a step towards each row of joint values. It gives the commands as `q`, and which rows it `changed`.

        `guarded` tells where the space was the cause, and not only a joint's limits. The servo goes on from the last
        row, so pass only those that will be sent.
        """
        rows = numbers(actions, "the actions", PlanningError)
        if rows.ndim != 2 or rows.shape[1] != len(self._state.q):
            raise PlanningError(
                f"the actions must be rows of {len(self._state.q)} joint values, not shaped {rows.shape}"
            )
        commands, guarded = np.empty_like(rows), np.empty(len(rows), np.bool_)
        for index, row in enumerate(rows):
            commands[index], guarded[index] = self.step(row), is_guarded(self)
        return SafeActions(commands, ~(np.abs(commands - rows).max(axis=1) <= _UNCHANGED), guarded)

    @property
    def held_back(self) -> Cause | None:
        """What kept the last step from its target, if anything. Like an error it has a `kind`, and may name a `joint`,
        `link` and `obstacle`.
        """
        state = self._state
        if cause := self._fault or self._refusal:
            return cause
        if state.held_by == CONTACT:
            return self._nearest()
        if state.held_by == OUT_OF_REACH:
            return Cause("out of reach", "the target is out of reach from this posture")
        if kind := _LIMITS.get(state.held_by):
            name = self._robot.joint_names[state.held_joint]
            return Cause(kind, f"joint {name!r} is at its limit on {kind}", joint=name)
        return None

    def _nearest(self) -> Cause:
        if not (self._guard and (contact := holding_contact(self._state))):
            return Cause("collision", "something is in the way")
        validator, (entity, obstacle) = validator_of(self._guard), contact
        if entity is None:
            link = validator.cones[obstacle].link
            return Cause("cone", f"{link!r} is at the edge of its cone", link=link)
        link, other = validator.names(np.array([entity, obstacle]))
        return Cause("collision", f"{other!r} is in the way of {link!r}", link=link, obstacle=other)

    def _enter(self, space: Space | None) -> None:
        """Take up a new space, or look again at what is too near in this one."""
        state, robot = self._state, self._robot
        assert space is not None
        if space is not self._space:
            begin_scene(state, validator_of(space).levers)
            self._space, self._way_out = space, None
        self._guard, was_stuck, self._fault = space, self._fault, None
        if validator_of(space).are_free(state.q[None])[0]:
            self._margins.clear()
        else:
            self._guard = holding_distances(space, state.q, self._margins, stepping.RELIEF_STANDOFF)
            if not validator_of(self._guard).are_free(state.q[None])[0]:
                self._fault = range_fault(robot, state.q, LIMIT_NOISE) or explain_pose(self._guard, state.q)
        if was_stuck or self._fault:
            # A way out was proven for the last scene, so the arm stops, and finds another.
            self._end = None
            state.lower[:], state.upper[:] = np.minimum(robot.lower, state.q), np.maximum(robot.upper, state.q)
        if not self._fault:
            stepping.prove_again(*validator_of(self._guard).addresses, state.address)

    def _move_out(self, has_target: bool) -> None:
        """Along straight ways out, each from rest to rest, for as long as the target pulls that way."""
        state = self._state
        heading: FloatArray = np.zeros(len(state.q))
        if has_target:
            stepping.wish(state.address)
            heading = state.lag + state.pace * state.rate * _TWIST_SECONDS
            # A joint that is past its limit comes back, though the target leaves it be.
            inward = np.clip(state.q, self._robot.lower, self._robot.upper) - state.q
            heading = np.where(heading.any() & (inward != 0) & (heading * inward <= inward**2), inward, heading)
        if self._end is None and not state.stride.any() and self._space:
            self._way_out = self._way_out or WayOut(self._space, state.q, state.levers)
            self._end = self._way_out.towards(heading)
        was_moving, left = state.stride.any(), 0 * heading if self._end is None else self._end - state.q
        if (left * state.levers**2) @ heading > 0 and np.abs(left).max() > 1e-9:
            asked = float(np.linalg.norm(state.wish * state.levers) / np.linalg.norm(left * state.levers + 1e-300))
            state.stride[:] = _stride_along(left, state.stride, state.longest, state.change, asked)
            state.q[:] += state.stride
        else:
            stepping.brake(state.address)
            self._end = None
        if was_moving and not state.stride.any():
            self._way_out = None
            self._enter(self._space)


def _stride_along(
    left: FloatArray, stride: FloatArray, longest: FloatArray, change: FloatArray, asked: float
) -> FloatArray:
    """The next stride on a line: the `asked` fraction of what is `left`, or what the limits and stopping allow."""
    ticks, done = (np.abs(left) / change).max(), (np.abs(stride) / change).max()
    # The stride, in changes, whose braking covers just what is left.
    later = np.floor((np.sqrt(1 + 8 * ticks) - 1) / 2)
    most = ticks / (later + 1) + later / 2
    return left * min(
        most / ticks, (done + 1) / ticks, 1 / (np.abs(left) / longest).max(), max(asked, (done - 1) / ticks)
    )


def is_guarded(servo: Servo) -> bool:
    """Whether the space held the last step back, and not only the joints' limits."""
    cause = servo.held_back
    return cause is not None and cause.kind in ("collision", "cone", "no detour")


def check_same_robot(space: Space, robot: Robot, whose: str) -> None:
    if checked_space(space).robot.digest != robot.digest:
        raise PlanningError(f"the space is for another robot than {whose}")


def unguarded_servo(robot: Robot, q: FloatArray, rate: float, *limits: Limit | None) -> Servo:
    """One that keeps to the limits, and knows nothing of collisions."""
    servo = object.__new__(Servo)
    servo._begin(robot, None, q, rate, *limits)
    return servo


def lowered_limits(
    robot: Robot, max_velocity: Limit | None, max_acceleration: Limit | None
) -> tuple[FloatArray, FloatArray]:
    def lowered(given: Limit | None, what: str) -> FloatArray:
        names = robot.joint_names
        asked = {} if given is None else limits_by_joint(given, names, what, PlanningError)
        least = np.minimum(getattr(robot, what), [asked.get(name, np.inf) for name in names])
        return required_limits(least, names, np.ones(len(names), np.bool_), what, PlanningError)

    return lowered(max_velocity, "max_velocity"), lowered(max_acceleration, "max_acceleration")
