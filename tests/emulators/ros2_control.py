"""A stand-in for a ros2_control system, as a process of its own that talks real rclpy.

It has a joint state broadcaster, the `CONTROLLERS`, a force sensor, and with `control_msgs` the actions. As in
ros2_controllers, commands are heard by best effort, and only the controller that is `active` obeys them.
The test tells it what to do, and asks what it saw, over a pipe.
"""

import gc
import importlib.util
import itertools
import multiprocessing
import os
import threading
import time
from functools import partial

import numpy as np

from tests.emulators.ros2_hands import HANDS, Hand
from tests.emulators.trajectory_player import Player, rejection

HAS_ACTIONS = importlib.util.find_spec("control_msgs") is not None
_SERIALS = itertools.count()
_PERIOD = 0.005
_TRAJECTORIES = {"command_interfaces": ["position"], "interpolate_from_desired_state": False}
# The parameters of each, besides its joints.
CONTROLLERS = {
    "arm": _TRAJECTORIES | {"allow_trajectory_replacement": True},
    "scaled": _TRAJECTORIES | {"interpolate_from_desired_state": True, "speed_scaling_interface_name": "slider"},
    "measured": _TRAJECTORIES,
    "torques": _TRAJECTORIES | {"command_interfaces": ["effort"]},
    "passthrough": {},
    "positions": {"interface_name": "position"},
    "velocities": {"interface_name": "velocity"},
    "efforts": {"interface_name": "effort"},
}
_JOINS = {"arm": "blending", "scaled": "desired"}


class Ros2Control:
    """`fault` may be "frozen" (old stamps), "silent", "missing" (a joint), "nan", "inactive", "blocked", "deaf" (no
    answer to goals for a while), "no wrench", "paused" (simulated time), or "lossy" (of every three commands on a
    topic, one arrives).
    """

    def __init__(self, joints, q, **settings):
        self.namespace = f"/cell_{os.getpid()}_{next(_SERIALS)}"
        self._pipe, theirs = multiprocessing.Pipe()
        arguments = theirs, self.namespace, list(joints), list(q)
        self._process = multiprocessing.get_context("spawn").Process(
            target=_System, args=arguments, kwargs=settings, daemon=True
        )
        self._process.start()
        assert self._pipe.poll(60) and self._pipe.recv()

    def call(self, method, *arguments):
        self._pipe.send((method, arguments))
        assert self._pipe.poll(10)
        return self._pipe.recv()

    def set(self, **values):
        self.call("set", values)

    def get(self, name):
        return self.call("__getattribute__", name)

    def die(self):
        self._process.kill()
        self._process.join()


class _System:
    def __init__(self, pipe, namespace, joints, q, jaw=None, kind=None, description=None, speed=None, tells=True):
        """`jaw` is the gripper's joint, and `kind` one of `HANDS`. With `speed`, time passes that much as fast."""
        import rclpy
        from geometry_msgs.msg import WrenchStamped
        from rosgraph_msgs.msg import Clock
        from sensor_msgs.msg import JointState
        from std_msgs.msg import Float64, Float64MultiArray, String
        from trajectory_msgs.msg import JointTrajectory

        rclpy.init()
        self.joints, self.jaw, self.speed, self._pipe, self._kind = joints, jaw, speed, pipe, kind
        self.now, self._ticked_at = 1000.0, time.monotonic()
        self.reset(q)
        parameters = {name: own | {"joints": joints[::-1]} for name, own in CONTROLLERS.items()}  # an order of its own
        parameters |= {"hand": HANDS[kind].parameters if kind else {}, "joint_state_publisher": {}}
        nodes = {
            name: rclpy.create_node(name, namespace=namespace, start_parameter_services=tells, enable_rosout=False)
            for name in parameters
        }
        for name, own in parameters.items():
            nodes[name].declare_parameters("", list(own.items()))
        arm = rclpy.create_node("system", namespace=namespace, start_parameter_services=False)
        self._states = arm.create_publisher(JointState, "joint_states", 10)
        self._jaw_states = nodes["hand"].create_publisher(JointState, "~/joint_states", 10)
        self._arm_states = arm.create_publisher(JointState, "arm/joint_states", 10)
        self._restamped = nodes["joint_state_publisher"].create_publisher(JointState, "restamped", 10)
        self._wrenches = arm.create_publisher(WrenchStamped, "sensor/wrench", 10)
        self._sliders = arm.create_publisher(Float64, "slider", 10)
        self._clock = speed and arm.create_publisher(Clock, "/clock", 10)
        self._kinds = JointState, WrenchStamped, Float64, Clock
        lossy = rclpy.qos.QoSProfile(depth=10, reliability=rclpy.qos.ReliabilityPolicy.BEST_EFFORT)
        for name, own in CONTROLLERS.items():
            if own:
                topic = (
                    (Float64MultiArray, f"{name}/commands")
                    if "interface_name" in own
                    else (JointTrajectory, f"{name}/joint_trajectory")
                )
                arm.create_subscription(*topic, partial(self._hear, name), lossy)
        if description:
            latched = rclpy.qos.QoSProfile(depth=1, durability=rclpy.qos.DurabilityPolicy.TRANSIENT_LOCAL)
            arm.create_publisher(String, "robot_description", latched).publish(String(data=description))
        if HAS_ACTIONS:
            self._serve_actions(arm)
        arm.create_timer(_PERIOD, self._tick)
        # rclpy's executor goes through all that it serves on each turn, so the parameters have one of their own.
        executor, slow = rclpy.executors.SingleThreadedExecutor(), rclpy.executors.SingleThreadedExecutor()
        executor.add_node(arm)
        for node in nodes.values():
            slow.add_node(node)
        threading.Thread(target=slow.spin, daemon=True).start()
        self._executor = executor
        gc.freeze()
        pipe.send(True)
        while multiprocessing.parent_process().is_alive():
            executor.spin_once(0.1)

    def reset(self, q):
        self.player, self.fault, self.wrench = Player(q[: len(self.joints)]), None, ("", [0.0] * 6)
        self.hand, self.active, self._goal, self._heard = Hand(self._kind or "parallel", q[-1]), None, None, 0
        self.history, self.received, self.rejected, self.efforts = [], [], [], []

    def set(self, values):
        for name, value in values.items():
            setattr({"slider": self.player, "lag": self.player, "least": self.hand}.get(name, self), name, value)

    @property
    def q(self):
        return self.player.q

    @property
    def target(self):
        return self.player.target

    @property
    def grips(self):
        return self.hand.grips

    def _is_active(self, name):
        """Unless the test names one, any is."""
        return self.fault != "inactive" and self.active in (None, name)

    def _points_of(self, name, message):
        points = [
            (p.time_from_start.sec + p.time_from_start.nanosec / 1e9, p.positions, p.velocities, p.accelerations)
            for p in message.points
        ]
        reason = rejection(self.joints, message.joint_names, points) if self._is_active(name) else "inactive"
        if reason or any(point.effort for point in message.points):
            self.rejected.append(reason)
            return None
        assert (message.header.stamp.sec, message.header.stamp.nanosec) == (0, 0)
        order = [message.joint_names.index(joint) for joint in self.joints]
        return [(t, *(np.array(field)[order] if field else () for field in fields)) for t, *fields in points]

    def _hear(self, name, message):
        self._heard += 1
        if self.fault == "lossy" and self._heard % 3:
            return
        if "interface_name" not in CONTROLLERS[name]:
            self._take_trajectory(name, message, "topic")
        elif name == "efforts":
            self.efforts.append(list(message.data)[::-1])
        elif self._is_active(name):
            self.received.append((name, 1))
            self.player.go_to(message.data[::-1])

    def _take_trajectory(self, name, message, way):
        if points := self._points_of(name, message):
            self.received.append((way, len(points)))
            # The arm is brought up to date, as a controller that runs far more often would have it.
            self._advance()
            self.player.play(points, _JOINS.get(name, "measured"))

    def _serve_actions(self, node):
        from control_msgs import action
        from rclpy.action import ActionServer, CancelResponse, GoalResponse
        from rclpy.callback_groups import ReentrantCallbackGroup
        from rclpy.task import Future

        def answer(name, goal):
            if self.fault == "deaf":
                time.sleep(1.5)
                self.fault, self._ticked_at = None, time.monotonic()
            is_busy = name == "passthrough" and self._goal
            return (
                GoalResponse.ACCEPT if self._points_of(name, goal.trajectory) and not is_busy else GoalResponse.REJECT
            )

        async def follow(name, handle):
            self.end_goal(-1, "Current goal preempted by new incoming action.")
            self._take_trajectory(name, handle.request.trajectory, "action")
            self._goal = handle, Future(executor=self._executor)
            return await self._goal[1]

        async def grip(handle):
            self.hand.take(handle.request, (ended := Future(executor=self._executor)).set_result)
            succeeded, fields = await ended
            (handle.succeed if succeeded else handle.abort)()
            return kind.Result(
                **{name: fields[name] for name in fields.keys() & kind.Result.get_fields_and_field_types()}
            )

        shared = {"cancel_callback": lambda _: CancelResponse.ACCEPT, "callback_group": ReentrantCallbackGroup()}
        following, self._result = action.FollowJointTrajectory, action.FollowJointTrajectory.Result
        for name in [name for name, own in CONTROLLERS.items() if "interface_name" not in own]:
            callbacks = {"execute_callback": partial(follow, name), "goal_callback": partial(answer, name)}
            ActionServer(node, following, f"{name}/follow_joint_trajectory", **callbacks, **shared)
        if self._kind:
            kind = getattr(action, HANDS[self._kind].action)
            ActionServer(node, kind, f"hand/{HANDS[self._kind].name}", grip, **shared)

    def end_goal(self, code, words=""):
        """A code of 0 succeeds, unless the goal is being cancelled. Any other aborts it."""
        if self._goal:
            (handle, result), self._goal = self._goal, None
            (handle.canceled if handle.is_cancel_requested else handle.abort if code else handle.succeed)()
            result.set_result(self._result(error_code=code, error_string=words))
            if code != -1 and self.player.is_playing:
                self.player.go_to(self.player.q)

    def _advance(self):
        now = time.monotonic()
        seconds, self._ticked_at = (now - self._ticked_at) * (self.speed or 1), now
        if self.fault != "paused":
            self.now += seconds
            self.player.is_blocked = self.fault == "blocked"
            self.player.advance(seconds)
            self.hand.advance(seconds)

    def _tick(self):
        while self._pipe.poll():
            method, arguments = self._pipe.recv()
            self._pipe.send(getattr(self, method)(*arguments))
        self._advance()
        if self.fault == "paused":
            return
        self.history.append([self.now, *self.player.q, *self.player.target])
        if self._goal and (self._goal[0].is_cancel_requested or not self.player.is_playing):
            self.end_goal(0)
        self._publish()

    def _publish(self):
        joint_state, wrench_stamped, number, clock = self._kinds
        stamp = clock().clock
        stamp.sec, stamp.nanosec = divmod(int((1000 if self.fault == "frozen" else self.now) * 1e9), 10**9)
        if self._clock:
            self._clock.publish(clock(clock=stamp))
        values = dict(zip(self.joints, self.player.q * (np.nan if self.fault == "nan" else 1), strict=True))
        values |= {"wheel": self.now, "other_joint1": 0.5}
        if self.fault == "missing":
            del values[self.joints[2]]
        # Shuffled anew each time, and with the gripper in messages of its own, which have no efforts.
        names = np.random.default_rng(len(self.history)).permutation(list(values)).tolist()
        positions = [float(values[name]) for name in names]
        messages = [joint_state(name=names, position=positions, effort=[10 * value for value in positions])]
        if self.jaw and len(self.history) % 8 == 0:
            messages.append(joint_state(name=[self.jaw], position=[float(self.hand.at)]))
        for message in messages if self.fault != "silent" else ():
            message.header.stamp = stamp
            for publisher in (
                self._states,
                self._restamped,
                self._jaw_states if self.jaw in message.name else self._arm_states,
            ):
                publisher.publish(message)
        if self.wrench[0] and self.fault != "no wrench":
            message = wrench_stamped()
            message.header.stamp, message.header.frame_id = stamp, self.wrench[0]
            force, torque = message.wrench.force, message.wrench.torque
            force.x, force.y, force.z, torque.x, torque.y, torque.z = map(float, self.wrench[1])
            self._wrenches.publish(message)
        if len(self.history) % 2:
            self._sliders.publish(number(data=100.0 * self.player.slider))
