"""The `ros2` driver."""

import itertools
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from robots.control.loop import precise
from robots.drivers.driver import Driver, State
from robots.drivers.ros2.controllers import Controller, ForwardController, TrajectoryController
from robots.drivers.ros2.gripper import GripperAction
from robots.drivers.ros2.node import Node, wait_for
from robots.drivers.ros2.states import FRESH_SECONDS, StateFeed
from robots.errors import Cause, DriverError, unknown
from robots.model.configuration import as_configuration
from robots.model.robot import Robot, joint_space_of
from robots.trajectory import polynomials
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray, positive

# A trajectory controller that is told to hold by its topic gets this many seconds to be there.
_HOLD_SECONDS = 0.05
# How long `hold`, and then `close`, wait for a goal to end.
_CONFIRM_SECONDS, _LAST_CHANCE_SECONDS = 1.0, 3.0
# A joint that has no controller may be asked to be this far from where it is, in radians.
_IDLE_TOLERANCE = 0.02


class Ros2Driver(Driver):
    """An arm behind ros2_control. It moves only through the controllers that are named, and with none it only reads.

    - `controller`: a joint trajectory controller, which is handed a stretch at a time if it can join them smoothly.
    - `stream`: a forward position controller, for one command a tick.
    - `efforts`: a forward effort controller, for a leader that feels.
    - `gripper`: a gripper action controller.

    docs/ros2.md has the other options.
    """

    tracking_tolerance = 0.02

    def __init__(
        self,
        robot: Robot,
        *,
        controller: str | None = None,
        stream: str | None = None,
        efforts: str | None = None,
        gripper: str | None = None,
        joints: Sequence[str] | None = None,
        joint_states: str | Sequence[str] = "joint_states",
        wrench: str | None = None,
        wrench_frame: str | None = None,
        wrench_sign: float = 1.0,
        speed_scaling: str | None = None,
        namespace: str = "",
        node: Any = None,
        use_sim_time: bool | None = None,
        use_action: bool | None = None,
        rate: float = 100.0,
        lag: float = 0.05,
        lead: float = 0.06,
        timeout: float = 10.0,
    ) -> None:
        self.robot, self.rate = robot, positive(rate, "rate", DriverError)
        self.usual_lag = positive(lag, "lag", DriverError, or_zero=True)
        lead, self._timeout = positive(lead, "lead", DriverError), positive(timeout, "timeout", DriverError)
        if wrench_sign not in (1, -1):
            raise DriverError(f"wrench_sign must be 1 or -1, not {wrench_sign!r}")
        if isinstance(joints, str) or (joints and len(set(joints)) < len(joints)):
            raise DriverError(f"joints must be a list of names that all differ, not {joints!r}")
        if wrench_frame is not None and not (isinstance(wrench_frame, str) and wrench_frame in robot.links):
            raise DriverError(f"wrench_frame names an {unknown('link', wrench_frame, robot.links)}")
        topics: list[Any] = list(joint_states) if isinstance(joint_states, list | tuple) else [joint_states]
        if not (topics and all(isinstance(topic, str) for topic in topics)):
            raise DriverError(f"joint_states must be a topic or a list of topics, not {joint_states!r}")
        self.most_lag = max(Driver.most_lag, 3 * lag + lead)
        self.read_only, self.takes_efforts = not (controller or stream or gripper), bool(efforts)
        ros = self._node = Node(node, namespace, use_sim_time)
        self.on_close("shut the ROS 2 node down", ros.close)
        self.device_clock = ros if ros.use_sim_time else None
        self._clock, topics = precise(self.device_clock or time), list(dict.fromkeys(map(ros.resolved, topics)))
        for topic, name in itertools.product(topics, robot.joint_names):
            self.lease(f"joint {name!r} of {topic} in ROS 2 domain {ros.domain}")
        if ros.use_sim_time and not wait_for(ros.monotonic, timeout):
            raise DriverError(f"use_sim_time is set, but nothing came on /clock within {timeout:g} s", "link")
        self._feed = StateFeed(ros, robot, topics, self._clock.monotonic)
        if wrench:
            self._feed.add_wrench(ros.resolved(wrench), wrench_sign, wrench_frame)
        if speed_scaling:
            self._feed.add_slider(ros.resolved(speed_scaling))
        self._feed.await_all(timeout)
        self._player = None
        if controller:
            self._player = TrajectoryController(
                ros, robot, controller, joints, timeout, use_action, bool(speed_scaling)
            )
            self.hand_over_lead = lead if self._player.takes_stretches else None
        # Those that get one command a tick. Only one can be active, and the other ignores them.
        self._streams: list[ForwardController | TrajectoryController] = []
        if stream:
            self._streams.append(ForwardController(ros, robot, stream, "position", joints, timeout))
        if self._player and not (stream and self._player.takes_stretches):
            self._streams.append(self._player)
        self._efforts = ForwardController(ros, robot, efforts, "effort", joints, timeout) if efforts else None
        self._gripper = GripperAction(ros, robot, gripper, timeout) if gripper else None
        if efforts or not self.read_only:
            self._feed.check_first_hand()
        self._is_playing = self._is_exerting = False
        # The last pose that was commanded, or that the controller was to reach, and when.
        self._due, self._due_at = self.read().q, -math.inf
        self.on_close("stop the arm", self._let_go)

    def reopen(self) -> None:
        """ROS 2 finds a controller again by itself."""
        self._feed.forget()
        self._feed.await_all(self._timeout)
        if self._gripper:
            self._gripper.forget()

    def read(self) -> State:
        self.check_open()
        return self._feed.latest(self.wrench_offset)

    def _measured(self) -> FloatArray:
        """For what is about to move the arm."""
        q = self.read().q
        if (age := self._feed.age()) > max(FRESH_SECONDS, 2.5 / self.rate):
            raise DriverError(f"the arm has sent no new state for {age:.2f} s, so no target was sent", "stale")
        return q

    def _check_may_move(self) -> None:
        self.check_open()
        if self.read_only:
            raise DriverError("no controller was named, so this driver only reads; give controller= or stream=")

    def _check_controlled(self, controllers: Sequence[Controller], distances: FloatArray) -> None:
        """`distances` are how far each joint is asked to go."""
        far = distances * joint_space_of(self.robot).weights > _IDLE_TOLERANCE
        for name in itertools.compress(self.robot.joint_names, far):
            is_controlled = controllers and all(name in controller.joints for controller in controllers)
            if not (is_controlled or (self._gripper and name == self._gripper.joint)):
                message = f"joint {name!r} would move, but no controller that was named has it; for a gripper, give "
                raise DriverError(message + "gripper=", cause=Cause("refused", joint=name))

    def _check_joints_moved(self, trajectory: Trajectory) -> None:
        self._check_may_move()
        hull = polynomials.control_points(trajectory.coefficients, np.diff(trajectory.times))
        controllers = [self._player] if self._player and self._player.takes_stretches else self._streams
        self._check_controlled(controllers, np.ptp(hull, axis=(0, 1)))

    def command(self, q: FloatArray) -> None:
        self._check_may_move()
        measured, target = self._measured(), as_configuration(self.robot, q, "the command", DriverError)
        self._check_controlled(self._streams, np.abs(target - measured))
        for controller in self._streams:
            controller.go_to(target, 1 / self.rate)
        self._is_playing = False
        self._expect(target)
        if self._gripper:
            self._gripper.follow(target, measured)

    def hand_over(self, trajectory: Trajectory, delay: float) -> None:
        due, player = self._clock.monotonic() + delay, self._player
        if player is None or not player.takes_stretches:
            return super().hand_over(trajectory, delay)
        self._measured()
        self._check_joints_moved(trajectory)
        player.play(trajectory, self.rate, lambda: due - self._clock.monotonic())
        self._is_playing = True
        self._expect(trajectory.start)
        return None

    def _expect(self, q: FloatArray) -> None:
        self._due, self._due_at = q, self._clock.monotonic()

    def supervise(self, q: FloatArray) -> bool:
        self._expect(q)
        if self._gripper:
            self._gripper.follow(q, self.read().q)
        return self._player is not None and self._player.is_at_work()

    def hold(self) -> None:
        self._check_may_move()
        was_playing, self._is_playing = self._is_playing, False
        if was_playing and self._player and self._player.has_goals:
            self._player.cancel(_CONFIRM_SECONDS)
        elif self._streams:
            q = self._place_to_hold()
            for controller in self._streams:
                controller.go_to(q, _HOLD_SECONDS, is_last=True)

    def _place_to_hold(self) -> FloatArray:
        """An old state is behind the arm, so the pose that was last due stands in for it."""
        is_moving = self._clock.monotonic() - self._due_at < self.most_lag
        try:
            q = as_configuration(self.robot, self._measured(), "the arm's state", DriverError)
        except DriverError:
            if is_moving:
                return self._due
            raise
        return np.where(joint_space_of(self.robot).active | (self._due_at == -math.inf), q, self._due)

    def command_effort(self, effort: FloatArray) -> None:
        self.check_open()
        if self._efforts is None:
            return super().command_effort(effort)
        efforts = as_configuration(self.robot, effort, "the efforts", DriverError)
        self._efforts.exert(efforts)
        self._is_exerting = bool(efforts.any())
        return None

    def limit_grip(self, share: float) -> None:
        self.check_open()
        if self._gripper is None:
            raise DriverError("only a gripper's action can limit its force; give gripper=")
        self._gripper.limit(share)

    def jaws_busy(self) -> bool:
        return self._gripper is not None and self._gripper.is_busy()

    def _let_go(self) -> None:
        if self._efforts and self._is_exerting:
            self._efforts.exert(np.zeros(len(self._due)), is_last=True)
        if self._player:
            # Once the node is gone, a goal that is accepted late can no longer be cancelled.
            self._player.cancel(_LAST_CHANCE_SECONDS)
