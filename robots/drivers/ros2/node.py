"""A ROS 2 node with a context and a thread of its own.

The user's node is never spun or added to. Its callback may be the one that waits for the motion, and rclpy shuts its
context down at Ctrl-C, which is just when the arm must be told to brake.
"""

import importlib
import math
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Collection
from typing import Any

from robots.errors import DriverError

_POLL_SECONDS, _SPIN_SECONDS = 0.002, 0.05
# Simulated time that has stood still for this many seconds is paused.
_PAUSED_SECONDS = 1.0
# How long a node that has been found gets to show its other topics and services, and to answer one request.
DISCOVERY_SECONDS, _REPLY_SECONDS = 2.0, 0.5


def ros_module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise DriverError(f"ROS 2's {name} cannot be imported ({error}); source your ROS 2 installation") from None


def wait_for(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


class Node:
    """It takes the domain, namespace, remappings and use of simulated time from the user's node, if there is one."""

    def __init__(self, user: Any, namespace: str, use_sim_time: bool | None) -> None:
        rclpy, executors = ros_module("rclpy"), ros_module("rclpy.executors")
        if not (user is None or isinstance(user, ros_module("rclpy.node").Node)):
            raise DriverError(f"node must be an rclpy Node, not a {type(user).__name__}")
        if use_sim_time is None:
            use_sim_time = user is not None and user.get_parameter("use_sim_time").value
        self._user, self._namespace, self.use_sim_time = user, namespace, bool(use_sim_time)
        self._qos, self._failure, self._closing = ros_module("rclpy.qos"), "", False
        self._calls: deque[Callable[[], object]] = deque()
        context = rclpy.Context()
        context.init(args=[], domain_id=user and user.context.get_domain_id(), initialize_logging=False)
        self.domain = context.get_domain_id()
        self.ros = rclpy.create_node(
            f"cspace_{uuid.uuid4().hex[:8]}",
            context=context,
            enable_rosout=False,
            start_parameter_services=False,
            parameter_overrides=[rclpy.Parameter("use_sim_time", value=self.use_sim_time)],
        )
        self._executor = executors.SingleThreadedExecutor(context=context)
        self._executor.add_node(self.ros)
        self._thread = threading.Thread(target=self._spin, daemon=True, name="cspace ROS 2")
        self._thread.start()

    def _spin(self) -> None:
        try:
            while not self._closing:
                self._executor.spin_once(_SPIN_SECONDS)
                while self._calls:
                    self._calls.popleft()()
        except Exception as error:  # `check` raises it in the thread that can stop the arm
            self._failure = repr(error)

    def call_soon(self, call: Callable[[], object]) -> None:
        """In the node's thread. rclpy drops the answer to a request from another, if that answer comes quickly."""
        self._calls.append(call)
        self._executor.wake()

    def check(self) -> None:
        if self._failure:
            raise DriverError(f"the ROS 2 node has failed: {self._failure}", "link")

    def close(self) -> None:
        self._closing = True
        self._executor.wake()
        self._thread.join()
        self._executor.shutdown()
        self.ros.destroy_node()
        self.ros.context.try_shutdown()

    def resolved(self, name: str) -> str:
        """The full name. One that begins with a slash is outside the namespace."""
        try:
            full = name if name.startswith("/") or not self._namespace else f"{self._namespace.rstrip('/')}/{name}"
            return str((self._user or self.ros).resolve_topic_name(full))
        except Exception as error:  # rclpy has a class for each way in which a name can be wrong
            where = f" in the namespace {self._namespace!r}" * bool(self._namespace)
            raise DriverError(f"{name!r}{where} is not a name in ROS 2: {error}") from None

    def subscribe(self, kind: Any, topic: str, receive: Callable[[Any], None], latched: bool = False) -> None:
        """Unless it is latched, by best effort, which hears every kind of publisher and never waits for an old one."""
        qos = self._qos
        once = qos.QoSProfile(depth=1, durability=qos.DurabilityPolicy.TRANSIENT_LOCAL)
        self.ros.create_subscription(kind, topic, receive, once if latched else qos.qos_profile_sensor_data)

    def parameters_of(self, node: str, wanted: Collection[str], timeout: float) -> dict[str, Any]:
        """A node's parameters by name; only the `wanted` have values. It is empty if the node does not tell."""
        services = ros_module("rcl_interfaces.srv")
        listing = self._ask(services.ListParameters, f"{node}/list_parameters", timeout)
        declared = listing.result.names if listing else []
        # A request that has one unknown name gets no values at all.
        if not (names := [name for name in declared if name in wanted]):
            return dict.fromkeys(declared)
        reply = self._ask(services.GetParameters, f"{node}/get_parameters", timeout, names=names)
        values = map(ros_module("rclpy.parameter").parameter_value_to_python, reply.values if reply else ())
        return dict.fromkeys(declared) | dict(zip(names, values, strict=False))

    def _ask(self, service: Any, name: str, timeout: float, **request: object) -> Any:
        """The reply, or None if there is no such service."""
        client = self.ros.create_client(service, name)
        if not wait_for(client.service_is_ready, DISCOVERY_SECONDS):
            return None
        replies: list[Any] = []
        # A request is lost if the server has not yet discovered the client.
        for _ in range(math.ceil(timeout / _REPLY_SECONDS)):
            self.call_soon(lambda: client.call_async(service.Request(**request)).add_done_callback(replies.append))
            if wait_for(replies.copy, _REPLY_SECONDS):
                return replies[0].result()
        raise DriverError(f"{name} has not answered within {timeout:g} s", "link")

    def monotonic(self) -> float:
        """With `sleep`, this makes it a `Clock` of ROS time."""
        return int(self.ros.get_clock().now().nanoseconds) / 1e9

    def sleep(self, seconds: float, /) -> None:
        seen, seen_at = self.monotonic(), time.monotonic()
        end = seen + seconds
        while (now := self.monotonic()) < end:
            if now > seen:
                seen, seen_at = now, time.monotonic()
            elif time.monotonic() - seen_at > _PAUSED_SECONDS:
                raise DriverError("simulated time has stopped, or gone back; is the simulator paused?", "stale")
            time.sleep(_POLL_SECONDS / 4)
