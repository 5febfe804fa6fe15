"""A gripper behind a `GripperCommand` or a `ParallelGripperCommand` action."""

import math
import threading
import time
from contextlib import suppress

from robots.drivers.ros2.goals import ABORTED, SUCCEEDED, Goal
from robots.drivers.ros2.node import Node, ros_module, wait_for
from robots.errors import DriverError, listed
from robots.model.robot import Robot
from robots.values import FloatArray

_KINDS = "ParallelGripperCommand", "GripperCommand"
# The action's name under ros2_controllers, and in Franka's and xArm's own drivers.
_CONTROLLERS, _MAKERS = "gripper_cmd", "gripper_action"
# While the target moves on, goals are this many seconds apart.
_GOAL_SECONDS = 0.1
# Until the first goal, a target within this fraction of the travel from the jaws asks for nothing.
_STILL = 0.005
_MAX_SECONDS = 10.0
# A grasp is asked for again this fraction of the travel past where the jaws met something: 1 mm for a Panda's finger.
_PAST = 0.025


class GripperAction:
    """A controller's goal pre-empts the last. A maker's runs beside it, so there each waits for the last to end."""

    def __init__(self, node: Node, robot: Robot, name: str, timeout: float) -> None:
        if robot.gripper is None or len(robot.gripper.joints) != 1:
            found = listed(robot.gripper.joints if robot.gripper else ())
            raise DriverError(f"a gripper's action moves one joint, but those of the robot's gripper are {found}")
        (self.joint,) = robot.gripper.joints
        self._column, self._node, self._lock = robot.joint_names.index(self.joint), node, threading.RLock()
        self._closing = robot.gripper.shut[0] - robot.gripper.wide[0]
        self._max_effort = float(robot.max_effort[self._column])
        self._fraction: float | None = None
        actions, library = ros_module("control_msgs.action"), ros_module("rclpy.action")

        names = {node.resolved(f"{name}/{end}"): end for end in (_CONTROLLERS, _MAKERS)}

        def served() -> list[tuple[str, str]]:
            types = dict(library.get_action_names_and_types(node.ros))
            return [(n, kind) for n in names for kind in _KINDS if f"control_msgs/action/{kind}" in types.get(n, ())]

        if not wait_for(served, timeout):
            raise DriverError(f"there is no action {' or '.join(names)} of the kinds {listed(_KINDS)}", "link")
        self._name, kind = served()[0]
        self._action, self._is_parallel = getattr(actions, kind), kind == _KINDS[0]
        self._preempts = names[self._name] == _CONTROLLERS
        told = node.parameters_of(node.resolved(name), ["max_effort_interface"], timeout)
        # Franka's hand is known by its grasp's tolerance, and a controller of the joint's effort by its gains.
        self._is_franka = "default_grasp_epsilon.inner" in told
        has_gains = any(parameter.startswith("gains.") for parameter in told)
        self._obeys_effort = (
            bool(told.get("max_effort_interface")) if self._is_parallel else self._is_franka or has_gains
        )
        self._client = library.ActionClient(node.ros, self._action, self._name)
        if not wait_for(self._client.server_is_ready, timeout):
            raise DriverError(f"no server answers for {self._name}", "link")
        self.forget()

    def forget(self) -> None:
        with self._lock:
            self._goal: Goal | None = None
            self._sent = self._wanted = self._measured = math.nan
            self._sent_at, self._has_new_effort, self._may_grasp_again = -math.inf, False, False

    def limit(self, fraction: float) -> None:
        if not self._obeys_effort:
            way = "set the controller's max_effort_interface" if self._is_parallel else "use an effort controller"
            raise DriverError(
                f"{self._name} would ignore the force, and grip with the hardware's own; leave force= out, or {way}"
            )
        if math.isinf(self._max_effort):
            raise DriverError(f"joint {self.joint!r} has no limit on effort, so a fraction of it means nothing")
        self._fraction, self._has_new_effort = fraction, True

    def follow(self, q: FloatArray, measured: FloatArray) -> None:
        """Jaws that were holding something before this driver opened go on doing so, until they are told to move."""
        with self._lock:
            has_settled = q[self._column] == self._wanted
            self._wanted, self._measured = float(q[self._column]), float(measured[self._column])
            self._check()
            if self._goal is None and abs(self._wanted - self._measured) <= _STILL * abs(self._closing):
                return
            is_free = self._preempts or self._goal is None or self._goal.has_ended
            if is_free and (has_settled or time.monotonic() - self._sent_at > _GOAL_SECONDS):
                self._send_news()

    def _send_news(self) -> None:
        if self._wanted != self._sent or self._has_new_effort:
            self._send(self._wanted)
            self._sent, self._has_new_effort = self._wanted, False
            self._may_grasp_again = self._is_franka and (self._wanted - self._measured) * self._closing > 0

    def _send(self, position: float) -> None:
        self._goal = Goal(self._node, self._client, self._name, self._message(position), self._go_on)
        self._sent_at = time.monotonic()

    def _go_on(self) -> None:
        """The motion may have ended while its last target waited. A fault is left for the next `follow` to raise."""
        with self._lock, suppress(DriverError):
            if not self._preempts and self._goal and self._goal.outcome:
                self._grasp_again()
                if self._goal.outcome and self._goal.outcome.status == SUCCEEDED:
                    self._send_news()

    def _grasp_again(self) -> None:
        """Franka's hand aborts a grasp that ends over 5 mm from its goal. Only one that succeeds is known to hold."""
        outcome = self._goal and self._goal.outcome
        if self._may_grasp_again and outcome and outcome.status == ABORTED:
            # Its result has the whole width, though its goal has one finger's half.
            at, self._may_grasp_again = outcome.result.position / 2, False
            if (self._sent - at) * self._closing > 0:
                self._send(at + _PAST * self._closing)

    def _message(self, position: float) -> object:
        goal, effort = self._action.Goal(), self._max_effort * (self._fraction or 1.0)
        if self._is_parallel:
            # With no effort, the controller uses its own setting.
            goal.command.name, goal.command.position = [self.joint], [position]
            goal.command.effort = [effort] if self._fraction else []
        else:
            goal.command.position, goal.command.max_effort = position, effort if math.isfinite(effort) else 0.0
        return goal

    def _check(self) -> None:
        self._grasp_again()
        if (goal := self._goal) is None:
            return
        try:
            goal.check_answered()
            if goal.is_rejected:
                raise DriverError(f"{self._name} rejected the goal; its own log says why", "aborted")
            # Unless it is set to allow that, the controller aborts a goal when the jaws stall. It goes on pressing.
            if goal.outcome and goal.outcome.status != SUCCEEDED and not goal.outcome.result.stalled:
                raise DriverError(f"{self._name} gave up the goal, or another took its place", "aborted")
            if not goal.has_ended and time.monotonic() - self._sent_at > _MAX_SECONDS:
                raise DriverError(f"{self._name} has not finished within {_MAX_SECONDS:g} s", "timeout")
        except DriverError:
            self.forget()
            raise

    def is_busy(self) -> bool:
        with self._lock:
            self._check()
            return self._goal is not None and (self._sent != self._wanted or not self._goal.has_ended)
