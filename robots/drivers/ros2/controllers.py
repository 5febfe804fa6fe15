"""ros2_control's controllers of an arm's joints."""

import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from robots.drivers.ros2.goals import CANCELLED, SUCCEEDED, Goal
from robots.drivers.ros2.node import Node, ros_module, wait_for
from robots.errors import DriverError, listed
from robots.formats.ros_trajectory import controller_points
from robots.model.robot import Robot, joint_space_of
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

# How long a controller that has been found gets to show its parameters, or its action.
_DISCOVERY_SECONDS = 1.0
# The controller bridges from where the arm is to the first point, in no less than this many seconds.
_MIN_BRIDGE = 0.01
_NANOSECONDS = 10**9
_RESULTS = {
    -1: "another goal took its place, or it was invalid",
    -2: "its joints were invalid",
    -3: "its stamp was too old",
    -4: "the arm left the controller's path tolerance",
    -5: "the arm missed the controller's goal tolerance",
}


class Controller:
    """It knows which joints it has, and in what order. Those that the model holds fixed are sent their values."""

    def __init__(
        self, node: Node, robot: Robot, name: str, topic: str, kind: Any, joints: Sequence[str] | None, timeout: float
    ) -> None:
        self.name, self._node = node.resolved(name), node
        self._topic = node.resolved(f"{name}/{topic}")
        self._publisher, self._kind = node.ros.create_publisher(kind, self._topic, 10), kind
        if not wait_for(self._is_there, timeout):
            raise DriverError(f"no controller listens on {self._topic}; check its name, and that it is loaded", "link")
        own = node.joints_of(self.name, _DISCOVERY_SECONDS)
        if own and joints and list(joints) != own:
            raise DriverError(f"{self.name} has the joints {listed(own)}, not {listed(joints)}; leave joints= out")
        self.joints = list(own or joints or self._usual_joints(robot))
        names = (*robot.joint_names, *robot.fixed)
        if strangers := [joint for joint in self.joints if joint not in names]:
            raise DriverError(f"{self.name} moves {listed(strangers)}, but the robot has {listed(robot.joint_names)}")
        self._columns = [names.index(joint) for joint in self.joints]
        self._held = np.array(list(robot.fixed.values()))

    def _is_there(self) -> bool:
        return bool(self._publisher.get_subscription_count())

    def _usual_joints(self, robot: Robot) -> list[str]:
        raise DriverError(
            f"{self.name} does not tell its joints, and its commands name none; give joints= in its order"
        )

    def _ordered(self, values: FloatArray, held: FloatArray | float) -> FloatArray:
        rest = np.broadcast_to(held, (*values.shape[:-1], len(self._held)))
        return np.concatenate([values, rest], axis=-1)[..., self._columns]

    def _publish(self, message: Any) -> None:
        if not self._publisher.get_subscription_count():
            raise DriverError(f"no controller listens on {self._topic} any more", "link")
        self._publisher.publish(message)


class ForwardController(Controller):
    """It passes an array of positions, or of efforts, straight to the joints."""

    def __init__(self, node: Node, robot: Robot, name: str, joints: Sequence[str] | None, timeout: float) -> None:
        super().__init__(node, robot, name, "commands", ros_module("std_msgs.msg").Float64MultiArray, joints, timeout)

    def go_to(self, q: FloatArray, seconds: float) -> None:
        self._publish(self._kind(data=self._ordered(q, self._held).tolist()))

    def exert(self, effort: FloatArray) -> None:
        self._publish(self._kind(data=self._ordered(effort, 0.0).tolist()))


class TrajectoryController(Controller):
    """Trajectories go by its action if `control_msgs` is installed, and otherwise by its topic, which tells nothing.

    Messages have no stamp, so the two computers' clocks need not agree, and every version of the controller reads them
    alike.
    """

    def __init__(
        self, node: Node, robot: Robot, name: str, joints: Sequence[str] | None, timeout: float, use_action: bool | None
    ) -> None:
        self._messages = ros_module("trajectory_msgs.msg")
        self._client: Any = None
        self._goals: list[Goal] = []
        if use_action or (use_action is None and importlib.util.find_spec("control_msgs")):
            self._action = ros_module("control_msgs.action").FollowJointTrajectory
            self._action_name = node.resolved(f"{name}/follow_joint_trajectory")
            self._client = ros_module("rclpy.action").ActionClient(node.ros, self._action, self._action_name)
            if not wait_for(self._client.server_is_ready, timeout):
                message = f"there is no action {self._action_name}; check the controller's name, and that it is loaded"
                raise DriverError(message, "link")
        super().__init__(node, robot, name, "joint_trajectory", self._messages.JointTrajectory, joints, timeout)

    def _is_there(self) -> bool:
        """Some makers' drivers have the action alone."""
        return wait_for(super()._is_there, _DISCOVERY_SECONDS) or self._client is not None

    def _usual_joints(self, robot: Robot) -> list[str]:
        return [name for name, is_arm in zip(robot.joint_names, joint_space_of(robot).active, strict=True) if is_arm]

    @property
    def has_goals(self) -> bool:
        return bool(self._goals)

    def _points(self, states: FloatArray) -> list[Any]:
        """For states shaped (point, field, joint)."""
        held, fields = np.eye(states.shape[1], 1) * self._held, ("positions", "velocities", "accelerations")
        rows = self._ordered(states, held).tolist()
        return [self._messages.JointTrajectoryPoint(**dict(zip(fields, row, strict=False))) for row in rows]

    def _timed(self, points: list[Any], nanoseconds: Sequence[int]) -> Any:
        for point, stamp in zip(points, nanoseconds, strict=True):
            point.time_from_start.sec, point.time_from_start.nanosec = divmod(stamp, _NANOSECONDS)
        return self._kind(joint_names=self.joints, points=points)

    def go_to(self, q: FloatArray, seconds: float) -> None:
        self._publish(self._timed(self._points(q[None, None]), [round(seconds * _NANOSECONDS)]))

    def play(self, trajectory: Trajectory, rate: float, delay: Callable[[], float]) -> None:
        """`delay` gives the seconds until it is to begin."""
        stamps, states = controller_points(trajectory, rate)
        points = self._points(states)
        if (seconds := delay()) < _MIN_BRIDGE:
            raise DriverError(
                f"a trajectory was ready {_MIN_BRIDGE - seconds:.3f} s too late for its start; raise lead=", "late"
            )
        message = self._timed(points, (stamps + round(seconds * _NANOSECONDS)).tolist())
        if self._client:
            goal = Goal(self._node, self._client, self._action_name, self._action.Goal(trajectory=message))
            self._goals = [*(earlier for earlier in self._goals if not earlier.has_ended), goal]
        else:
            self._publish(message)

    def is_at_work(self) -> bool:
        """It raises if the last goal has failed. Earlier ones were pre-empted by that."""
        if not self._goals:
            return False
        goal = self._goals[-1]
        goal.check_answered()
        if goal.is_rejected:
            message = f"{self.name} rejected the trajectory; it may be inactive, and its own log says why"
            raise DriverError(message, "refused" if len(self._goals) == 1 else "aborted")
        if goal.outcome is None:
            return True
        status, result = goal.outcome.status, goal.outcome.result
        # A goal that was cancelled has the code of one that succeeded.
        if status == SUCCEEDED and not result.error_code:
            return False
        cause = "someone else cancelled it" if status == CANCELLED else "it gave no reason"
        words = f" ({result.error_string})" * bool(result.error_string)
        raise DriverError(f"{self.name} gave up the motion: {_RESULTS.get(result.error_code, cause)}{words}", "aborted")

    def cancel(self, seconds: float) -> None:
        """The controller then holds the arm where it is. If another's goal has taken over, that is left alone."""
        for goal in self._goals:
            goal.cancel()
        if not wait_for(lambda: all(goal.has_ended for goal in self._goals), seconds):
            raise DriverError(f"{self.name} did not confirm the stop, and may play on; stop the arm by hand", "link")
        self._goals = []
