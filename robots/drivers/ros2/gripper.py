"""A gripper behind a `GripperCommand` or a `ParallelGripperCommand` action."""

import math
import time

from robots.drivers.ros2.goals import SUCCEEDED, Goal
from robots.drivers.ros2.node import Node, ros_module, wait_for
from robots.errors import DriverError, listed
from robots.model.robot import Robot
from robots.values import FloatArray

_KINDS = "ParallelGripperCommand", "GripperCommand"
# Each goal pre-empts the last, so while the target moves on, goals are this many seconds apart.
_GOAL_SECONDS = 0.1
# Until the first goal, a target within this fraction of the travel from the jaws asks for nothing.
_STILL = 0.005
_MAX_SECONDS = 10.0


class GripperAction:
    def __init__(self, node: Node, robot: Robot, name: str, timeout: float) -> None:
        if robot.gripper is None or len(robot.gripper.joints) != 1:
            found = listed(robot.gripper.joints if robot.gripper else ())
            raise DriverError(f"a gripper's action moves one joint, but those of the robot's gripper are {found}")
        (self.joint,) = robot.gripper.joints
        self._column, self._name = robot.joint_names.index(self.joint), node.resolved(f"{name}/gripper_cmd")
        self._node = node
        self._travel = abs(robot.gripper.wide[0] - robot.gripper.shut[0])
        self._max_effort = float(robot.max_effort[self._column])
        self._fraction: float | None = None
        actions, library = ros_module("control_msgs.action"), ros_module("rclpy.action")

        def kind() -> str | None:
            types = dict(library.get_action_names_and_types(node.ros)).get(self._name, ())
            return next((kind for kind in _KINDS if f"control_msgs/action/{kind}" in types), None)

        if not wait_for(kind, timeout):
            raise DriverError(f"there is no action {self._name} of the kinds {listed(_KINDS)}", "link")
        self._action, self._is_parallel = getattr(actions, kind() or ""), kind() == _KINDS[0]
        self._client = library.ActionClient(node.ros, self._action, self._name)
        if not wait_for(self._client.server_is_ready, timeout):
            raise DriverError(f"no server answers for {self._name}", "link")
        self.forget()

    def forget(self) -> None:
        self._goal: Goal | None = None
        self._sent = self._wanted = math.nan
        self._sent_at, self._has_new_effort = -math.inf, False

    def limit(self, fraction: float) -> None:
        if math.isinf(self._max_effort):
            raise DriverError(f"joint {self.joint!r} has no limit on effort, so a fraction of it means nothing")
        self._fraction, self._has_new_effort = fraction, True

    def follow(self, q: FloatArray, measured: FloatArray) -> None:
        """Jaws that were holding something before this driver opened go on doing so, until they are told to move."""
        self._check()
        wanted, has_settled = float(q[self._column]), q[self._column] == self._wanted
        self._wanted = wanted
        if self._goal is None and abs(wanted - measured[self._column]) <= _STILL * self._travel:
            return
        is_due = has_settled or time.monotonic() - self._sent_at > _GOAL_SECONDS
        if is_due and (wanted != self._sent or self._has_new_effort):
            self._goal = Goal(self._node, self._client, self._name, self._message(wanted))
            self._sent, self._sent_at, self._has_new_effort = wanted, time.monotonic(), False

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
        return self._goal is not None and (self._sent != self._wanted or not self._goal.has_ended)
