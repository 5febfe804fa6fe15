"""The latest of what an arm publishes: joint states, a wrench and a speed slider."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from robots.drivers.driver import State
from robots.drivers.ros2.node import DISCOVERY_SECONDS, Node, ros_module, wait_for
from robots.errors import Cause, DriverError, listed, unknown
from robots.geometry.wrenches import in_world
from robots.model.configuration import LARGEST_VALUE
from robots.model.pairs import sensed_links
from robots.model.robot import Robot, description_of, joint_space_of
from robots.values import FloatArray

# A state is fresh for this many seconds. One that is as old as the next is not given out; grippers publish slowly.
FRESH_SECONDS, _USABLE_SECONDS = 0.1, 1.0
# After this process was held up, its thread gets this long to fetch what has arrived meanwhile.
_FETCH_SECONDS = 0.02
# How far a joint that the model holds fixed may be from its value: in radians, and for one that slides in metres.
_HELD_TOLERANCES = 0.02, 0.004


def _seconds(stamp: Any) -> float:
    return float(stamp.sec + stamp.nanosec / 1e9)


class StateFeed:
    """Several nodes may each publish some of the joints. A joint's value counts only if its stamp has risen."""

    def __init__(self, node: Node, robot: Robot, topics: Sequence[str], now: Callable[[], float]) -> None:
        self._node, self._robot, self._topics, self._now = node, robot, topics, now
        self._topic = " or ".join(topics)
        self._names = (*robot.joint_names, *robot.fixed)
        self._columns = {name: column for column, name in enumerate(self._names)}
        self._arm, self._lock = np.flatnonzero(joint_space_of(robot).active), threading.Lock()
        self._wrench_topic: str | None = None
        self._slider_topic: str | None = None
        self.forget()
        for topic in topics:
            node.subscribe(ros_module("sensor_msgs.msg").JointState, topic, self._take_joints)

    def forget(self) -> None:
        """Stamps may begin again, as they do when a simulator is reset."""
        with self._lock:
            self._q, self._effort = np.full((2, len(self._names)), np.nan)
            self._stamps, self._heard_at = np.full((2, len(self._names)), -np.inf)
            self._heard: dict[str, None] = {}
            self._wrench: Any = None
            self._wrench_at = self._slider_at = -math.inf
            self._slider = 1.0

    def add_wrench(self, topic: str, sign: float, frame: str | None) -> None:
        self._wrench_frame = frame
        self._wrench_topic, self._sign, self._sensed = topic, sign, sensed_links(self._robot)
        self._node.subscribe(ros_module("geometry_msgs.msg").WrenchStamped, topic, self._take_wrench)

    def add_slider(self, topic: str) -> None:
        self._slider_topic = topic
        self._node.subscribe(ros_module("std_msgs.msg").Float64, topic, self._take_slider)

    def _take_joints(self, message: Any) -> None:
        stamp, now, names = _seconds(message.header.stamp), self._now(), message.name
        efforts = message.effort if len(message.effort) == len(names) else [math.nan] * len(names)
        with self._lock:
            self._heard.update(dict.fromkeys(names))
            # A message may carry speeds or efforts alone.
            for row in range(len(names) if len(message.position) == len(names) else 0):
                column = self._columns.get(names[row])
                if column is not None and stamp > self._stamps[column]:
                    self._q[column], self._effort[column] = self._unwound(column, message.position[row]), efforts[row]
                    self._stamps[column], self._heard_at[column] = stamp, now

    def _unwound(self, column: int, value: float) -> float:
        """Some drivers wrap a continuous joint's angle."""
        wraps, change = self._robot.wraps, value - self._q[column]
        if column < len(wraps) and wraps[column] and math.isfinite(change):
            return value - math.tau * round(change / math.tau)
        return value

    def _take_wrench(self, message: Any) -> None:
        if self._wrench is None or _seconds(message.header.stamp) > _seconds(self._wrench.header.stamp):
            self._wrench, self._wrench_at = message, self._now()

    def _take_slider(self, message: Any) -> None:
        self._slider, self._slider_at = message.data / 100, self._now()

    def await_all(self, seconds: float) -> None:
        """Until each joint has been heard of twice, and each other topic once."""
        count = len(self._robot.joint_names)
        if not wait_for(lambda: np.isfinite(self._stamps[:count]).all(), seconds):
            self._node.check()
            missing = [self._names[column] for column in np.flatnonzero(np.isinf(self._stamps[:count]))]
            if not self._heard:
                raise DriverError(f"nothing came on {self._topic} within {seconds:g} s; check the namespace", "link")
            raise DriverError(
                f"{self._topic} gives no position for {listed(missing)}; it has {listed(self._heard)}. "
                "To do without a joint, give robots.load its value in fixed=",
                cause=Cause("link", joint=missing[0]),
            )
        first = self._stamps[self._arm]
        if not wait_for(lambda: (self._stamps[self._arm] > first).all(), seconds):
            raise DriverError(f"the stamps on {self._topic} do not rise, so old states would pass for new", "stale")
        if self._wrench_topic and not wait_for(lambda: self._wrench, seconds):
            raise DriverError(f"nothing came on {self._wrench_topic} within {seconds:g} s", "link")
        if self._slider_topic and not wait_for(lambda: math.isfinite(self._slider_at), seconds):
            raise DriverError(f"nothing came on {self._slider_topic} within {seconds:g} s", "link")

    def check_first_hand(self) -> None:
        def publishers() -> set[str]:
            about = self._node.ros.get_publishers_info_by_topic
            return {info.node_name for topic in self._topics for info in about(topic)}

        # A publisher's messages come a little sooner than its node's name.
        wait_for(lambda: "_NODE_NAME_UNKNOWN_" not in publishers(), DISCOVERY_SECONDS)
        if publishers() == {"joint_state_publisher"}:
            raise DriverError(
                f"{self._topic} comes from joint_state_publisher, which stamps old values anew, so a dead arm would "
                "pass for a live one; give joint_states= the topics in its source_list, such as Franka's "
                "['franka/joint_states', 'franka_gripper/joint_states']"
            )

    def age(self) -> float:
        """Seconds since the last news of the arm's joints."""
        return self._now() - float(self._heard_at[self._arm].min(initial=math.inf))

    def latest(self, wrench_offset: FloatArray | float = 0.0) -> State:
        wait_for(lambda: self.age() < FRESH_SECONDS / 2, _FETCH_SECONDS)
        self._node.check()
        count = len(self._robot.joint_names)
        with self._lock:
            q, effort, stamps = self._q.copy(), self._effort[:count].copy(), self._stamps[self._arm]
            ages = self._now() - self._heard_at[:count]
        if ages.max() > _USABLE_SECONDS:
            name = self._names[ages.argmax()]
            message = f"{self._topic} has had nothing new of joint {name!r} for over {_USABLE_SECONDS:g} s"
            raise DriverError(message, cause=Cause("stale", joint=name))
        if self._slider_topic and self._now() - self._slider_at > _USABLE_SECONDS:
            raise DriverError(f"{self._slider_topic} has had nothing new for over {_USABLE_SECONDS:g} s", "stale")
        self._check_held(q[count:])
        wrench = self._wrench_at_tool(q[:count])
        return State(
            q[:count],
            float(stamps.min(initial=self._stamps.max())),
            speed_scaling=self._slider,
            effort=None if np.isnan(effort).all() else effort,
            wrench=None if wrench is None else wrench - wrench_offset,
        )

    def _check_held(self, values: FloatArray) -> None:
        joints = description_of(self._robot).joints
        for (name, held), value in zip(self._robot.fixed.items(), values.tolist(), strict=True):
            if abs(value - held) > _HELD_TOLERANCES[joints[name].kind == "prismatic"]:
                raise DriverError(
                    f"joint {name!r} is at {value:.3f}, but the robot was loaded with it fixed at {held:g}, and "
                    "proofs assume that; give robots.load its true value, or add it to joints=",
                    cause=Cause("tracking", joint=name, value=value),
                )

    def _wrench_at_tool(self, q: FloatArray) -> FloatArray | None:
        message, robot = self._wrench, self._robot
        if message is None or self._now() - self._wrench_at > FRESH_SECONDS or not (np.abs(q) < LARGEST_VALUE).all():
            return None
        if (link := self._wrench_frame or message.header.frame_id.lstrip("/")) not in robot.links:
            raise DriverError(
                f"{self._wrench_topic} is in the frame of an {unknown('link', link, robot.links)}. Give wrench_frame= "
                "the link that is at that frame. UR's tool0_controller is the pendant's TCP: 'tool0', if that is zero"
            )
        parts, frame = (message.wrench.force, message.wrench.torque), robot.fk(q, link)
        wrench = self._sign * np.array([(part.x, part.y, part.z) for part in parts])
        # A frame that is not on the tool gives only the axes.
        lever = frame.position - robot.fk(q).position if link in self._sensed else np.zeros(3)
        return in_world(wrench, frame.rotation, lever)
