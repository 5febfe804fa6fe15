"""The servo: a target in, and the next proven command out."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cspace.loads import holding_fault
from cspace.space import Space, checked_by, validator_of, without_torque
from cspace.validation.explanations import explain_pose
from cspace.validation.reliefs import holding_distances
from planners.errors import PlanningError
from planners.goals.arguments import checked_space, within_torque
from planners.goals.held_jaws import held_jaws
from planners.servo import stepping
from planners.servo.contact_escape import EscapeSearch
from planners.servo.frames import with_steady_clouds
from planners.servo.reasons import JOINT_TOLERANCE, cause_of, misses_of, naming, nearest_contact
from planners.servo.state import EFFORT, ServoState, begin_scene, copied_state, new_servo_state
from planners.servo.steering import RELIEF_STANDOFF
from planners.servo.targets import Target, TargetReader
from robots.arguments import explains_arguments
from robots.dynamics.rigid_bodies import Dynamics
from robots.errors import Cause
from robots.geometry.pose import Pose
from robots.model.configuration import LIMIT_NOISE, Configuration, as_configuration
from robots.model.limits import Limit, limits_by_joint, required_limits
from robots.model.pairs import Pair
from robots.model.ranges import range_fault
from robots.model.robot import Robot
from robots.values import BoolArray, FloatArray, positive

_MIN_RATE, _MAX_RATE = 1.0, 1e5
# Whether servos with a space, and without one, have had their kernels loaded in this process.
_loaded: set[bool] = set()
# A twist asks for an escape as far as it goes in this many seconds.
_TWIST_SECONDS = 0.5


class SafeActions(NamedTuple):
    """A command for each action; whether that differs from the action; and whether the space is why."""

    q: FloatArray
    changed: BoolArray
    guarded: BoolArray


@explains_arguments
class Servo:
    """Follows a target from rest at `q`, one command for each of `rate` ticks a second.

    Each step, and a way to stop after it, is proven free and within the robot's limits before it is given out. The
    arm slides along what is in its way, and does not search for a way round. `max_velocity` and `max_acceleration` can
    only lower the limits, and `torque` is as for `plan`. Only `update` may come from another thread. A copy goes on
    from the same state, and leaves this servo as it is.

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
        torque: float | None = None,
    ) -> None:
        self._begin(checked_space(space).robot, space, q, rate, torque, max_velocity, max_acceleration)

    def _begin(
        self,
        robot: Robot,
        space: Space | None,
        q: Configuration,
        rate: float,
        torque: float | None,
        *limits: Limit | None,
    ) -> None:
        if not _MIN_RATE <= (rate := positive(rate, "rate", PlanningError)) <= _MAX_RATE:
            raise PlanningError(f"rate must be from {_MIN_RATE:g} to {_MAX_RATE:g} ticks a second, not {rate:g}")
        start, (velocity, acceleration) = as_configuration(robot, q, "q", PlanningError), lowered_limits(robot, *limits)
        self._robot, self._reader = robot, TargetReader(robot, rate)
        self._state = new_servo_state(self._reader.for_joints, robot, start, rate, velocity, acceleration)
        self._torque = torque
        self._dynamics: Dynamics | None = None
        self._updates: deque[tuple[Space, Dynamics | None]] = deque(maxlen=1)
        self._given: Space | None = None
        self._steady: Space | None = None
        # The latest space, and the same with the margins that the pairs which are too near may keep.
        self._space: Space | None = None
        self._guard: Space | None = None
        self._margins: dict[Pair, float] = {}
        # Why the pose is not free even so; the search for an escape from it; and the end of one that is being taken.
        self._fault: Cause | None = None
        self._escapes: EscapeSearch | None = None
        self._end: FloatArray | None = None
        self._refusal: Cause | None = None
        if space:
            self.update(space)
            self._take_update()
        if (is_guarded := self._guard is not None) not in _loaded:
            self._load_kernels()
            _loaded.add(is_guarded)

    def _load_kernels(self) -> None:
        """On a copy, so that no step has to wait for them."""
        spare = copy.copy(self)._state
        stepping.brake(spare.address)
        stepping.measure_misses(spare.address)
        if self._guard:
            stepping.aim(spare.address)
            stepping.prove_again(*validator_of(self._guard).addresses, spare.address)
            stepping.step(*validator_of(self._guard).addresses, spare.address)
            stepping.step_along(spare.address, np.ones(len(spare.q)), 0.0)
        else:
            stepping.step_unguarded(spare.address)

    def __copy__(self) -> Servo:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._reader, tasks = self._reader.copied()
        twin._state = copied_state(self._state, tasks, self._dynamics)
        twin._updates, twin._margins = self._updates.copy(), self._margins.copy()
        twin._escapes = copy.copy(self._escapes)
        return twin

    def __deepcopy__(self, memo: dict[int, object]) -> Servo:
        return copy.copy(self)

    @property
    def q(self) -> FloatArray:
        """The last command."""
        return self._state.q.copy()

    @property
    def velocity(self) -> FloatArray:
        """The last command less the one before, times the rate."""
        return self._state.velocity * self._state.rate

    def update(self, space: Space) -> None:
        """Use this space from the next step on. What is too near in it may then only be moved away from."""
        check_same_robot(space, self._robot, "the servo")
        if space is not self._given:
            self._reader.enter(space)
            dynamics = validator_of(within_torque(space, self._torque)).dynamics
            # Each command's efforts are checked by themselves, so the sweeps need not look at gravity.
            self._given, self._steady = space, with_steady_clouds(without_torque(space), self._steady, self.q)
            self._updates.append((checked_by(self._steady, validator_of(self._steady).by_link()), dynamics))

    def step(self, target: Target) -> FloatArray:
        """The next command. With None, or a target that holds NaN, the arm brakes.

        A target is a configuration, a `Pose` for the tool, a `PoseGoal` or a `Twist`. An `AllOf` or a list gives
        several at once, which may include joints by name. Joints that it does not involve keep their last targets.
        """
        state = self._state
        is_usable = target is not None and self._reader.read(target, state)
        self._refusal = None if is_usable or target is None else Cause("input", "the target is not finite")
        if self._updates:
            self._take_update()
        elif not self._fault and (state.proven < 1 or (self._margins and state.velocity.any())):
            self._look_around()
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
            self._refusal = replace(nearest_contact(state, self._guard), kind="no detour", message=message)
        return state.q.copy()

    def filter(self, actions: ArrayLike | Pose | Sequence[Target]) -> SafeActions:
        """Take a step towards each action. It gives the commands as `q`, and which actions it `changed`.

        The actions are rows of joint values, a stack of poses for the tool, or a list of any targets. `guarded` tells
        where the space was the cause, and not only a joint's limits. The servo goes on from the last action, so pass
        only those that will be sent, or filter with a `copy.copy` of it.
        """
        targets = self._reader.chunk(actions)
        commands = np.empty((len(targets), len(self._state.q)))
        differs, guarded = np.empty((2, len(targets)), np.bool_)
        for index, target in enumerate(targets):
            commands[index], cause = self.step(target), self.held_back
            differs[index], guarded[index] = cause is not None, _is_of_space(cause)
        if isinstance(targets, np.ndarray):
            differs = ~(np.abs(commands - targets).max(axis=1) <= JOINT_TOLERANCE)
        return SafeActions(commands, differs, guarded)

    @property
    def held_back(self) -> Cause | None:
        """What kept the last step from its target, if anything. Its message names each part that was missed.

        Like an error it has a `kind`, and may name a `joint`, `link` and `obstacle`.
        """
        state, cause = self._state, self._fault or self._refusal
        misses = misses_of(state, self._robot, self._reader.links) if state.streak else []
        if misses and not cause:
            cause = self._overload() or cause_of(misses[0], state, self._robot, self._guard)
        return cause and naming(cause, misses)

    def _overload(self) -> Cause | None:
        """If the arm stands still at a pose that it cannot hold, or only just."""
        if not (self._dynamics and self._space and self._state.held_by == EFFORT) or self._state.velocity.any():
            return None
        return holding_fault(self._robot, validator_of(self._space).held, self._dynamics, self._state.q)

    def _take_update(self) -> None:
        (self._space, self._dynamics), self._escapes = self._updates.pop(), None
        self._state.holding[:] = False
        self._state.holding[list(held_jaws(self._space))] = True
        begin_scene(self._state, validator_of(self._space).levers, self._dynamics)
        self._look_around()

    def _look_around(self) -> None:
        """Find what is too near, and how much of the stop is free."""
        state, robot, space = self._state, self._robot, self._space
        assert space is not None
        self._guard, was_stuck, self._fault = space, self._fault, None
        if validator_of(space).are_free(state.q[None])[0]:
            self._margins.clear()
        else:
            self._guard = holding_distances(space, state.q, self._margins, RELIEF_STANDOFF)
            if not validator_of(self._guard).are_free(state.q[None])[0]:
                self._fault = range_fault(robot, state.q, LIMIT_NOISE) or explain_pose(self._guard, state.q)
        if was_stuck or self._fault:
            # An escape was proven for the last scene, so the arm stops, and finds another.
            self._end = None
            state.lower[:], state.upper[:] = np.minimum(robot.lower, state.q), np.maximum(robot.upper, state.q)
        if not self._fault:
            stepping.prove_again(*validator_of(self._guard).addresses, state.address)

    def _move_out(self, has_target: bool) -> None:
        """Along straight escapes, each from rest to rest, for as long as the target pulls that way."""
        state = self._state
        heading: FloatArray = np.zeros(len(state.q))
        if has_target:
            stepping.aim(state.address)
            heading = state.lag + state.pace * state.rate * _TWIST_SECONDS
            # A joint that is past its limit comes back, though the target leaves it be.
            inward = np.clip(state.q, self._robot.lower, self._robot.upper) - state.q
            heading = np.where(heading.any() & (inward != 0) & (heading * inward <= inward**2), inward, heading)
        was_moving = bool(state.velocity.any())
        if self._end is None and not was_moving and self._space:
            self._escapes = self._escapes or EscapeSearch(self._space, state.q, state.levers)
            self._end = self._escapes.towards(heading, by_parts=not state.tasks.has_twist)
        left = 0 * heading if self._end is None else self._end - state.q
        if (left * state.levers**2) @ heading > 0 and np.abs(left).max() > 1e-7:
            asked = float(np.linalg.norm(state.desired * state.levers) / np.linalg.norm(left * state.levers + 1e-300))
            stepping.step_along(state.address, left, asked)
        else:
            stepping.brake(state.address)
            self._end = None
        if was_moving and not state.velocity.any():
            self._escapes = None
            self._look_around()


def dynamics_in(servo: Servo) -> Dynamics | None:
    """Those that it keeps to, with what its space holds."""
    return servo._dynamics


def state_of(servo: Servo) -> ServoState:
    return servo._state


def is_guarded(servo: Servo) -> bool:
    """Whether the space held the last step back, and not only the joints' limits."""
    return _is_of_space(servo.held_back)


def _is_of_space(cause: Cause | None) -> bool:
    return cause is not None and cause.kind in ("collision", "cone", "constraint", "no detour")


def check_same_robot(space: Space, robot: Robot, whose: str) -> None:
    if checked_space(space).robot.digest != robot.digest:
        raise PlanningError(f"the space is for another robot than {whose}")


def unguarded_servo(robot: Robot, q: FloatArray, rate: float, *limits: Limit | None) -> Servo:
    """One that keeps to the limits, and knows nothing of collisions."""
    servo = object.__new__(Servo)
    servo._begin(robot, None, q, rate, None, *limits)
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
