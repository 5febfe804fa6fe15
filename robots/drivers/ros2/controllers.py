"""ros2_control's controllers of an arm's joints."""

import importlib.util
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from robots.drivers.ros2.goals import CANCELLED, SUCCEEDED, Goal
from robots.drivers.ros2.node import DISCOVERY_SECONDS, Node, ros_module, wait_for
from robots.errors import DriverError, listed
from robots.formats.ros_trajectory import controller_points
from robots.model.robot import Robot, joint_space_of
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

# Where a trajectory controller names the interface of a speed slider: upstream, and in UR's own.
_SLIDERS = "speed_scaling.state_interface", "speed_scaling_interface_name"
_PARAMETERS = (
    "joints",
    "interface_name",
    "command_interfaces",
    "interpolation_method",
    "interpolate_from_desired_state",
    "open_loop_control",
    "allow_trajectory_replacement",
    *_SLIDERS,
)
# Controllers subscribe by best effort, so a last command goes this many times, this many seconds apart.
_REPEATS, _REPEAT_SECONDS = 5, 0.005
_PREEMPTED = -1
# The controller bridges from where the arm is to the first point, in no less than this many seconds.
_MIN_BRIDGE = 0.01
_NANOSECONDS = 10**9
_RESULTS = {
    _PREEMPTED: "another goal took its place, or it was invalid",
    -2: "its joints were invalid",
    -3: "its stamp was too old",
    -4: "the arm left the controller's path tolerance",
    -5: "the arm missed the controller's goal tolerance",
}


class Controller(ABC):
    """It knows which joints it has, and in what order. Those that the model holds fixed are sent their values."""

    def __init__(
        self, node: Node, robot: Robot, name: str, topic: str, kind: Any, joints: Sequence[str] | None, timeout: float
    ) -> None:
        self.name, self._node = node.resolved(name), node
        self._topic = node.resolved(f"{name}/{topic}")
        self._publisher, self._kind = node.ros.create_publisher(kind, self._topic, 10), kind
        self._await_listener(timeout)
        self._parameters = node.parameters_of(self.name, _PARAMETERS, timeout)
        self._check_kind()
        own = list(self._parameters.get("joints") or ())
        if own and joints and list(joints) != own:
            raise DriverError(f"{self.name} has the joints {listed(own)}, not {listed(joints)}; leave joints= out")
        self.joints = list(own or joints or self._usual_joints(robot))
        names = (*robot.joint_names, *robot.fixed)
        if strangers := [joint for joint in self.joints if joint not in names]:
            raise DriverError(f"{self.name} moves {listed(strangers)}, but the robot has {listed(robot.joint_names)}")
        self._columns = [names.index(joint) for joint in self.joints]
        self._held = np.array(list(robot.fixed.values()))

    def _await_listener(self, timeout: float) -> None:
        if not wait_for(self._publisher.get_subscription_count, timeout):
            raise DriverError(f"no controller listens on {self._topic}; check its name, and that it is loaded", "link")

    @abstractmethod
    def _check_kind(self) -> None: ...

    def _usual_joints(self, robot: Robot) -> list[str]:
        raise DriverError(
            f"{self.name} does not tell its joints, and its commands name none; give joints= in its order"
        )

    def _ordered(self, values: FloatArray, held: FloatArray | float) -> FloatArray:
        rest = np.broadcast_to(held, (*values.shape[:-1], len(self._held)))
        return np.concatenate([values, rest], axis=-1)[..., self._columns]

    def _publish(self, message: Any, is_last: bool) -> None:
        if not self._publisher.get_subscription_count():
            raise DriverError(f"no controller listens on {self._topic} any more", "link")
        self._publisher.publish(message)
        for _ in range(_REPEATS - 1 if is_last else 0):
            time.sleep(_REPEAT_SECONDS)
            self._publisher.publish(message)


class ForwardController(Controller):
    """It passes an array straight to one `interface` of the joints: "position" or "effort"."""

    def __init__(
        self, node: Node, robot: Robot, name: str, interface: str, joints: Sequence[str] | None, timeout: float
    ) -> None:
        self._interface = interface
        super().__init__(node, robot, name, "commands", ros_module("std_msgs.msg").Float64MultiArray, joints, timeout)

    def _check_kind(self) -> None:
        """Controllers of positions, speeds and efforts have the same topic and message."""
        if not (interface := self._parameters.get("interface_name")):
            raise DriverError(
                f"{self.name} has no parameter interface_name, so it may not take its commands as {self._interface}s; "
                f"name a forward {self._interface} controller of ros2_controllers, or give yours that parameter"
            )
        if interface != self._interface:
            raise DriverError(
                f"{self.name} commands each joint's {interface}, but would be sent its {self._interface}; "
                f"name a forward {self._interface} controller"
            )

    def go_to(self, q: FloatArray, seconds: float, is_last: bool = False) -> None:
        self._publish(self._kind(data=self._ordered(q, self._held).tolist()), is_last)

    def exert(self, effort: FloatArray, is_last: bool = False) -> None:
        self._publish(self._kind(data=self._ordered(effort, 0.0).tolist()), is_last)


class TrajectoryController(Controller):
    """If it `takes_stretches`, they go by its action. Single commands go by its topic, which tells nothing.

    Messages have no stamp, so the two computers' clocks need not agree, and every version of the controller reads them
    alike.
    """

    def __init__(
        self,
        node: Node,
        robot: Robot,
        name: str,
        joints: Sequence[str] | None,
        timeout: float,
        use_action: bool | None,
        knows_slider: bool,
    ) -> None:
        self._messages, self._knows_slider = ros_module("trajectory_msgs.msg"), knows_slider
        self._client: Any = None
        self._goals: list[Goal] = []
        self._first_goal: Goal | None = None
        self._tells_of_preempting = False
        if use_action or (use_action is None and importlib.util.find_spec("control_msgs")):
            self._action = ros_module("control_msgs.action").FollowJointTrajectory
            self._action_name = node.resolved(f"{name}/follow_joint_trajectory")
            self._client = ros_module("rclpy.action").ActionClient(node.ros, self._action, self._action_name)
            if not wait_for(self._client.server_is_ready, timeout):
                message = f"there is no action {self._action_name}; check the controller's name, and that it is loaded"
                raise DriverError(message, "link")
        super().__init__(node, robot, name, "joint_trajectory", self._messages.JointTrajectory, joints, timeout)

    def _await_listener(self, timeout: float) -> None:
        if self._client is None:
            super()._await_listener(timeout)
        elif not wait_for(self._publisher.get_subscription_count, DISCOVERY_SECONDS):
            raise DriverError(
                f"{self.name} has an action but no topic joint_trajectory. Such a controller, as UR's passthrough one, "
                "may take no goal while another runs, so it could not be made to brake; name a joint trajectory "
                "controller, or give stream="
            )

    def _check_kind(self) -> None:
        told = self._parameters
        interfaces = told.get("command_interfaces")
        hindrance = self._hindrance_to_stretches()
        self.takes_stretches = hindrance is None
        if hindrance and interfaces and "position" not in interfaces:
            raise DriverError(
                f"{self.name} commands {listed(interfaces)}, so it cannot follow one position a tick; "
                f"and it cannot be handed trajectories, because {hindrance}"
            )
        # From the measured state, each ramp to a command would first pull the controller's target back to the arm.
        self._steps = "position" in (interfaces or ()) and not told.get("interpolate_from_desired_state")

    def _hindrance_to_stretches(self) -> str | None:
        told = self._parameters
        if not any(
            map(told.get, ("interpolate_from_desired_state", "open_loop_control", "allow_trajectory_replacement"))
        ):
            return "it would join each from the measured state, with a jolt; set its interpolate_from_desired_state"
        if told.get("interpolation_method") == "none":
            return "it does not interpolate; set its interpolation_method to splines"
        if self._client is None:
            return "its topic may lose one; install control_msgs, and leave use_action= out"
        if any(map(told.get, _SLIDERS)) != self._knows_slider:
            return "it would keep another time than the driver; give speed_scaling= if, and only if, it obeys a slider"
        return None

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

    def go_to(self, q: FloatArray, seconds: float, is_last: bool = False) -> None:
        stamp = 0 if self._steps else round(seconds * _NANOSECONDS)
        self._publish(self._timed(self._points(q[None, None]), [stamp]), is_last)

    def play(self, trajectory: Trajectory, rate: float, delay: Callable[[], float]) -> None:
        """`delay` gives the seconds until it is to begin."""
        stamps, states = controller_points(trajectory, rate)
        points = self._points(states)
        if (seconds := delay()) < _MIN_BRIDGE:
            raise DriverError(
                f"a trajectory was ready {_MIN_BRIDGE - seconds:.3f} s too late for its start; raise lead=", "late"
            )
        message = self._timed(points, (stamps + round(seconds * _NANOSECONDS)).tolist())
        goal = Goal(self._node, self._client, self._action_name, self._action.Goal(trajectory=message))
        self._goals = [earlier for earlier in self._goals if not (earlier.is_cancelled and earlier.has_ended)]
        if all(earlier.has_ended for earlier in self._goals):
            self._first_goal = goal
        self._goals.append(goal)

    def is_at_work(self) -> bool:
        """It raises if a goal has failed. News of that may come only after the next stretch has gone."""
        if not self._goals:
            return False
        *earlier, last = self._goals
        going_on = [goal for goal in earlier if not goal.is_cancelled and self._is_running(goal, is_replaced=True)]
        self._goals = [*going_on, last]
        return self._is_running(last, is_replaced=False)

    def _is_running(self, goal: Goal, is_replaced: bool) -> bool:
        goal.check_answered()
        if goal.is_rejected:
            message = f"{self.name} rejected the trajectory; it may be inactive, and its own log says why"
            raise DriverError(message, "refused" if goal is self._first_goal else "aborted")
        if goal.is_cancelling:
            raise DriverError(f"{self.name} gave up the motion: someone else cancelled it", "aborted")
        if goal.outcome is None:
            return True
        status, result = goal.outcome.status, goal.outcome.result
        # A goal that was cancelled has the code of one that succeeded.
        if status == SUCCEEDED and not result.error_code:
            return False
        if is_replaced and result.error_code == _PREEMPTED:
            self._tells_of_preempting = True
            return False
        # Older versions drop a goal that they pre-empt, which then looks cancelled.
        if is_replaced and not result.error_code and not self._tells_of_preempting:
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
