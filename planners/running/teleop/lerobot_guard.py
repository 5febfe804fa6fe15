"""Guarding a LeRobot robot's `send_action`, for a script that is otherwise left as it is."""

import time
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from cspace.space import Space
from planners.errors import PlanningError
from planners.goals.arguments import checked_space
from planners.servo.servo import Servo
from robots.arguments import check_kinds, explains_arguments
from robots.control.loop import Clock, precise
from robots.drivers.lerobot_arm import LeRobotUnits
from robots.errors import DriverError, listed
from robots.model.robot import joint_space_of
from robots.values import numbers

Device = TypeVar("Device")

# After a gap of this many seconds between actions, the arm is at rest.
_PAUSE = 0.25
# An arm that is then further than this from its last command, in radians, has been moved by something else.
_MOVED = 0.05


@explains_arguments
def guard_lerobot(
    device: Device,
    space: Space,
    *,
    rate: float = 30.0,
    signs: Mapping[str, float] | None = None,
    offsets: Mapping[str, float] | None = None,
    clock: Clock = time,
) -> Device:
    """Make each `send_action` of a LeRobot follower one step of a `Servo`, and give the same device back.

    It need not be connected yet. `send_action` still returns the action that was sent, and waits if it is called more
    than `rate` times a second. `device.send_action.update(space)` changes the space, and `.held_back` is the servo's.
    From LeRobot 0.7 a recorded dataset holds the actions that were sent. `signs` and `offsets` are as for the
    `lerobot` driver.

    Examples:
        >>> robot = planners.guard_lerobot(SO101Follower(config), space, rate=30)  # doctest: +SKIP
        >>> sent = robot.send_action(action)  # doctest: +SKIP
    """
    check_kinds(guard_lerobot, signs=signs, offsets=offsets, clock=clock)
    if not callable(send := getattr(device, "send_action", None)):
        raise DriverError(f"device must be a LeRobot robot that has send_action, not a {type(device).__name__}")
    if isinstance(send, _GuardedSend):
        raise DriverError("the device is guarded already; device.send_action.update(space) changes its space")
    if hasattr(device, "left_arm") and hasattr(device, "right_arm"):
        raise DriverError(
            "the device has two arms, and a guard knows one; guard device.left_arm and device.right_arm, each in a "
            "space that keeps it away from the other, and set device.record_sent_action = True"
        )
    device.send_action = _GuardedSend(device, checked_space(space), rate, signs, offsets, precise(clock))  # type: ignore[attr-defined]
    # Without this, LeRobot records the leader's action, and so teaches a policy the moves that were held back.
    device.record_sent_action = True  # type: ignore[attr-defined]
    return device


class _GuardedSend:
    def __init__(
        self,
        device: Any,
        space: Space,
        rate: float,
        signs: Mapping[str, float] | None,
        offsets: Mapping[str, float] | None,
        clock: Clock,
    ) -> None:
        self._device, self._send, self._clock = device, device.send_action, clock
        self._space, self._rate, self._calibration = space, rate, (signs, offsets)
        # This one only loads the kernels, before the arm waits for them.
        self._servo = Servo(space, joint_space_of(space.robot).zero(), rate=rate)
        self._units: LeRobotUnits | None = None
        self._due = -np.inf
        # Jaws get no command until an action names them, since where they are measured to be would loosen a grip.
        self._commanded = joint_space_of(space.robot).active.copy()

    @property
    def held_back(self) -> Any:
        return self._servo.held_back if self._units else None

    def update(self, space: Space) -> None:
        self._servo.update(space)
        self._space = space

    def __call__(self, action: Mapping[str, Any]) -> Any:
        if self._units is None or self._clock.monotonic() > self._due + _PAUSE:
            self._units = self._start()
        units, robot = self._units, self._space.robot
        if others := [key for key in action if key.endswith(".pos") and key not in units.keys]:
            raise PlanningError(f"the action has {listed(others)}, but the space's robot has only {listed(units.keys)}")
        values = numbers([action.get(key, 0.0) for key in units.keys], "an action", PlanningError)
        given = zip(robot.joint_names, units.keys, units.target(values).tolist(), strict=True)
        command = self._servo.step({name: value for name, key, value in given if key in action})
        self._commanded |= [key in action for key in units.keys]
        if (early := self._due - self._clock.monotonic()) > 0:
            self._clock.sleep(early)
        self._due = max(self._due, self._clock.monotonic() - 0.5 / self._rate) + 1 / self._rate
        try:
            return self._send({**action, **units.action(command, self._commanded)})
        except BaseException:
            # The arm may not have had this command, so the next begins from where it is.
            self._units = None
            raise

    def _start(self) -> LeRobotUnits:
        """From rest. A servo that sags under its load would sink at each pause if it began from its measured pose."""
        units = LeRobotUnits(self._space.robot, self._device, *self._calibration)
        q, last = units.joints_in(self._device.get_observation()), self._servo.q
        if self._units and np.abs((q - last) * joint_space_of(self._space.robot).active).max() < _MOVED:
            q = last
        elif self._units:
            # Jaws that hold something are not where they were sent.
            q = np.where(self._commanded & ~joint_space_of(self._space.robot).active, last, q)
        self._servo, self._due = Servo(self._space, q, rate=self._rate), self._clock.monotonic()
        return units
