"""A stand-in for a ros2_control system, as a process of its own that talks real rclpy.

It has a joint state broadcaster, a trajectory controller `arm`, forward controllers `positions` and `efforts`, a force
sensor, and with `control_msgs` the actions. The test tells it what to do, and asks what it saw, over a pipe.
"""

import gc
import importlib.util
import itertools
import multiprocessing
import os
import time

import numpy as np

from tests.emulators.trajectory_player import Player, rejection

HAS_ACTIONS = importlib.util.find_spec("control_msgs") is not None
_SERIALS = itertools.count()
_PERIOD = 0.005


class Ros2Control:
    """`fault` may be "frozen" (old stamps), "silent", "missing" (a joint), "nan", "inactive", "blocked", "deaf" (no
    answer to goals for a while), "no wrench", or "paused" (simulated time).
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
        """`jaw` is the gripper's joint, and `kind` its action. With `speed`, it simulates time that much as fast."""
        import rclpy
        from geometry_msgs.msg import WrenchStamped
        from rosgraph_msgs.msg import Clock
        from sensor_msgs.msg import JointState
        from std_msgs.msg import Float64, Float64MultiArray, String
        from trajectory_msgs.msg import JointTrajectory

        rclpy.init()
        self.joints, self.jaw, self.speed, self._pipe = joints, jaw, speed, pipe
        self.now, self._ticked_at = 1000.0, time.monotonic()
        self.reset(q)
        nodes = {
            name: rclpy.create_node(name, namespace=namespace, start_parameter_services=tells)
            for name in ("arm", "positions", "efforts")
        }
        for node in nodes.values():
            # In an order of its own.
            node.declare_parameter("joints", joints[::-1])
        arm = nodes["arm"]
        self._states = arm.create_publisher(JointState, "joint_states", 10)
        self._wrenches = arm.create_publisher(WrenchStamped, "sensor/wrench", 10)
        self._sliders = arm.create_publisher(Float64, "slider", 10)
        self._clock = speed and arm.create_publisher(Clock, "/clock", 10)
        self._kinds = JointState, WrenchStamped, Float64, Clock
        arm.create_subscription(JointTrajectory, "~/joint_trajectory", self._take_trajectory, 10)
        nodes["positions"].create_subscription(Float64MultiArray, "~/commands", self._take_positions, 10)
        nodes["efforts"].create_subscription(
            Float64MultiArray, "~/commands", lambda message: self.efforts.append(list(message.data)[::-1]), 10
        )
        if description:
            latched = rclpy.qos.QoSProfile(depth=1, durability=rclpy.qos.DurabilityPolicy.TRANSIENT_LOCAL)
            arm.create_publisher(String, "robot_description", latched).publish(String(data=description))
        if HAS_ACTIONS:
            self._serve_actions(arm, kind)
        arm.create_timer(_PERIOD, self._tick)
        executor = rclpy.executors.SingleThreadedExecutor()
        for node in nodes.values():
            executor.add_node(node)
        self._executor = executor
        gc.freeze()
        pipe.send(True)
        while multiprocessing.parent_process().is_alive():
            executor.spin_once(0.1)

    def reset(self, q):
        self.player, self.fault, self.wrench = Player(q[: len(self.joints)]), None, ("", [0.0] * 6)
        self.jaw_at = self.jaw_target = q[-1]
        self.least_jaw, self._goal, self._jaw_goal = 0.0, None, None
        self.history, self.received, self.rejected, self.efforts, self.grips = [], [], [], [], []

    def set(self, values):
        for name, value in values.items():
            setattr(self.player if name == "slider" else self, name, value)

    @property
    def q(self):
        return self.player.q

    def _points_of(self, message):
        points = [
            (p.time_from_start.sec + p.time_from_start.nanosec / 1e9, p.positions, p.velocities, p.accelerations)
            for p in message.points
        ]
        reason = "inactive" if self.fault == "inactive" else rejection(self.joints, message.joint_names, points)
        if reason or any(point.effort for point in message.points):
            self.rejected.append(reason)
            return None
        assert (message.header.stamp.sec, message.header.stamp.nanosec) == (0, 0)
        order = [message.joint_names.index(name) for name in self.joints]
        return [(t, *(np.array(field)[order] if field else () for field in fields)) for t, *fields in points]

    def _take_trajectory(self, message, way="topic"):
        if points := self._points_of(message):
            self.received.append((way, len(points)))
            self.player.play(points)

    def _take_positions(self, message):
        if self.fault != "inactive":
            self.received.append(("positions", 1))
            self.player.go_to(message.data[::-1])

    def _serve_actions(self, node, kind):
        from control_msgs import action
        from rclpy.action import ActionServer, CancelResponse, GoalResponse
        from rclpy.callback_groups import ReentrantCallbackGroup
        from rclpy.task import Future

        def answer(goal):
            if self.fault == "deaf":
                time.sleep(1.5)
                self._ticked_at = time.monotonic()
            return GoalResponse.ACCEPT if self._points_of(goal.trajectory) else GoalResponse.REJECT

        async def follow(handle):
            self.end_goal(-1, "Current goal preempted by new incoming action.")
            self._take_trajectory(handle.request.trajectory, "action")
            self._goal = handle, Future(executor=self._executor)
            return await self._goal[1]

        async def grip(handle):
            self._end_jaw_goal()
            command, is_parallel = handle.request.command, kind == "ParallelGripperCommand"
            self.jaw_target = command.position[0] if is_parallel else command.position
            self.grips.append((self.jaw_target, list(command.effort) if is_parallel else [command.max_effort]))
            self._jaw_goal = handle, Future(executor=self._executor)
            return await self._jaw_goal[1]

        shared = {"cancel_callback": lambda _: CancelResponse.ACCEPT, "callback_group": ReentrantCallbackGroup()}
        self._result = action.FollowJointTrajectory.Result
        ActionServer(
            node, action.FollowJointTrajectory, "~/follow_joint_trajectory", follow, goal_callback=answer, **shared
        )
        if kind:
            self._jaw_result = getattr(action, kind).Result
            ActionServer(node, getattr(action, kind), "hand/gripper_cmd", grip, **shared)

    def end_goal(self, code, words=""):
        """A code of 0 succeeds, unless the goal is being cancelled. Any other aborts it."""
        if self._goal:
            (handle, result), self._goal = self._goal, None
            (handle.canceled if handle.is_cancel_requested else handle.abort if code else handle.succeed)()
            result.set_result(self._result(error_code=code, error_string=words))
            if code != -1 and self.player.is_playing:
                self.player.go_to(self.player.q)

    def _end_jaw_goal(self, **outcome):
        if self._jaw_goal:
            (handle, result), self._jaw_goal = self._jaw_goal, None
            (handle.succeed if outcome.get("reached_goal") else handle.abort)()
            result.set_result(self._jaw_result(**outcome))

    def _tick(self):
        while self._pipe.poll():
            method, arguments = self._pipe.recv()
            self._pipe.send(getattr(self, method)(*arguments))
        now = time.monotonic()
        seconds, self._ticked_at = (now - self._ticked_at) * (self.speed or 1), now
        if self.fault == "paused":
            return
        self.now += seconds
        self.player.is_blocked = self.fault == "blocked"
        self.player.advance(seconds)
        self.history.append([self.now, *self.player.q])
        if self._goal and (self._goal[0].is_cancel_requested or not self.player.is_playing):
            self.end_goal(0)
        # The jaws are far slower than the model's.
        self.jaw_at += np.clip(max(self.jaw_target, self.least_jaw) - self.jaw_at, -0.05 * seconds, 0.05 * seconds)
        if self._jaw_goal and self.jaw_at == max(self.jaw_target, self.least_jaw):
            self._end_jaw_goal(
                reached_goal=bool(self.jaw_at == self.jaw_target), stalled=self.jaw_target < self.least_jaw
            )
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
            messages.append(joint_state(name=[self.jaw], position=[float(self.jaw_at)]))
        for message in messages if self.fault != "silent" else ():
            message.header.stamp = stamp
            self._states.publish(message)
        if self.wrench[0] and self.fault != "no wrench":
            message = wrench_stamped()
            message.header.stamp, message.header.frame_id = stamp, self.wrench[0]
            force, torque = message.wrench.force, message.wrench.torque
            force.x, force.y, force.z, torque.x, torque.y, torque.z = map(float, self.wrench[1])
            self._wrenches.publish(message)
        if len(self.history) % 2:
            self._sliders.publish(number(data=100.0 * self.player.slider))
