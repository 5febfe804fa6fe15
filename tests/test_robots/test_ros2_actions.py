"""The `ros2` driver's use of actions, with no ROS 2: a stand-in takes rclpy's place, on a simulated clock."""

from concurrent.futures import Future
from types import SimpleNamespace as Fields

import numpy as np
import pytest

import robots
from robots.control.loop import SimulatedClock
from robots.drivers.ros2 import controllers, goals, gripper
from tests.emulators.ros2_control import CONTROLLERS
from tests.emulators.ros2_hands import HANDS, Hand
from tests.helpers import PANDA_READY

EXECUTING, CANCELLING, SUCCEEDED, CANCELLED, ABORTED = range(2, 7)


class Ros:
    """The node, each module of ROS 2, and an action's client, all in one. `serve` gets each goal with its handle."""

    def __init__(self, parameters, serve, actions=(), listeners=1):
        self.ros, self._parameters, self._serve, self._actions = self, parameters, serve, actions
        self.get_subscription_count = lambda: listeners
        self.GripperCommand = self.ParallelGripperCommand = Fields(Goal=lambda: Fields(command=Fields()))
        self.FollowJointTrajectory, self.JointTrajectory = Fields(Goal=Fields), Fields
        self.JointTrajectoryPoint = lambda **fields: Fields(time_from_start=Fields(), **fields)
        self.ActionClient = self.create_publisher = lambda *_: self

    def resolved(self, name):
        return f"/{name}"

    def parameters_of(self, node, wanted, timeout):
        return {name: value if name in wanted else None for name, value in self._parameters.items()}

    def get_action_names_and_types(self, node):
        return self._actions

    def server_is_ready(self):
        return True

    def call_soon(self, call):
        self.soon = call

    def spin(self):
        vars(self).pop("soon", int)()

    def send_goal_async(self, goal):
        result, answer = Future(), Future()
        handle = Fields(accepted=True, status=EXECUTING, get_result_async=lambda: result)
        handle.end = lambda status, **fields: result.set_result(Fields(status=status, result=Fields(**fields)))
        self._serve(goal, handle)
        answer.set_result(handle)
        return answer


class Jaws(robots.Driver, SimulatedClock):
    """As much of the driver as `grip` uses."""

    def __init__(self, robot, kind, monkeypatch):
        self.robot, self.now, self.device_clock, self.hand = robot, 0.0, self, Hand(kind, 0.04)
        name, action, parameters, _ = HANDS[kind]
        self._ros = Ros(parameters, self._serve, [(f"/hand/{name}", [f"control_msgs/action/{action}"])])
        monkeypatch.setattr(gripper, "ros_module", lambda _: self._ros)
        monkeypatch.setattr(gripper, "time", self)
        monkeypatch.setattr(goals, "time", self)
        self._action = gripper.GripperAction(self._ros, robot, "hand", 1)
        self.limit_grip, self.jaws_busy = self._action.limit, self._action.is_busy

    def _serve(self, goal, handle):
        self.hand.take(goal, lambda ending: handle.end(SUCCEEDED if ending[0] else ABORTED, **ending[1]))

    def sleep(self, seconds):
        self.now += seconds
        self._ros.spin()
        self.hand.advance(seconds)

    def read(self):
        return robots.State(np.append(PANDA_READY[:7], self.hand.at), self.now)

    def command(self, q):
        self._action.follow(q, self.read().q)

    def hold(self):
        pass


@pytest.fixture
def jaws(panda, kind, monkeypatch):
    return Jaws(panda, kind, monkeypatch)


@pytest.mark.parametrize("kind", HANDS)
@pytest.mark.parametrize("least", [0, 0.002, 0.008, 0.03])
def test_slow_jaws_hold_only_what_is_there_though_success_comes_early(jaws, least):
    jaws.hand.least = least
    closed = robots.grip(jaws, 0)
    assert closed.holding == jaws.hand.is_pressing == (least > 0)
    assert closed.percent == pytest.approx(least / 0.04 * 100)
    assert robots.grip(jaws, 100) == robots.Grip(pytest.approx(100), None, False)


@pytest.mark.parametrize("kind", HANDS)
def test_a_force_is_obeyed_or_refused_before_the_jaws_move(jaws, kind, panda):
    jaws.hand.least = 0.02
    if HANDS[kind].obeys_effort:
        assert robots.grip(jaws, 0, force=0.2).holding
        assert {effort for _, effort in jaws.hand.grips} == {0.2 * panda.max_effort[7]}
    else:
        with pytest.raises(robots.DriverError, match="would ignore the force"):
            robots.grip(jaws, 0, force=0.2)
        assert not jaws.hand.grips


@pytest.mark.parametrize("kind", HANDS)
def test_a_hand_that_fails_is_not_taken_to_hold_something(jaws):
    jaws.hand.is_broken = True
    with pytest.raises(robots.DriverError, match="gave up"):
        robots.grip(jaws, 0)


@pytest.mark.parametrize("kind", ["franka"])
def test_a_target_that_had_to_wait_goes_after_the_loop_has_ended(jaws):
    for at in (0.02, 0.01, 0.01):
        jaws.command(np.append(PANDA_READY[:7], at))
        jaws.sleep(0.01)
    for _ in range(200):
        jaws.sleep(0.01)
    assert jaws.hand.at == 0.01


@pytest.fixture
def open_controller(panda, monkeypatch):
    monkeypatch.setattr(controllers, "DISCOVERY_SECONDS", 0)

    def open_controller(parameters, knows_slider=False, use_action=True, listeners=1):
        handles = []
        ros = Ros(parameters, lambda goal, handle: handles.append(handle), listeners=listeners)
        ros.call_soon = lambda call: call()
        monkeypatch.setattr(controllers, "ros_module", lambda _: ros)
        return controllers.TrajectoryController(ros, panda, "arm", None, 1, use_action, knows_slider), handles

    return open_controller


@pytest.mark.parametrize(
    ("parameters", "options", "takes_stretches"),
    [
        (CONTROLLERS["arm"], {}, True),
        (CONTROLLERS["arm"], {"use_action": False}, False),
        (CONTROLLERS["arm"], {"knows_slider": True}, False),
        (CONTROLLERS["arm"] | {"allow_trajectory_replacement": False}, {}, False),
        (CONTROLLERS["arm"] | {"interpolation_method": "none"}, {}, False),
        (CONTROLLERS["scaled"], {}, False),
        (CONTROLLERS["scaled"], {"knows_slider": True}, True),
        (CONTROLLERS["measured"], {}, False),
        (CONTROLLERS["measured"] | {"open_loop_control": True}, {}, True),
        (CONTROLLERS["torques"] | {"interpolate_from_desired_state": True}, {}, True),
        ({}, {}, False),
    ],
)
def test_stretches_go_only_where_they_arrive_and_join_smoothly(open_controller, parameters, options, takes_stretches):
    assert open_controller(parameters, **options)[0].takes_stretches == takes_stretches


def test_a_controller_that_could_not_be_made_to_brake_is_refused(open_controller):
    with pytest.raises(robots.DriverError, match="passthrough"):
        open_controller(CONTROLLERS["passthrough"], listeners=0)


@pytest.mark.parametrize(
    ("status", "code", "words"),
    [(ABORTED, -1, None), (CANCELLED, 0, None), (ABORTED, -4, "path tolerance"), (CANCELLING, None, "someone else")],
)
def test_the_next_stretch_does_not_hide_how_the_last_one_ended(open_controller, panda, status, code, words):
    controller, handles = open_controller(CONTROLLERS["arm"])
    still = robots.Trajectory.from_samples(panda.joint_names, [0, 0.1], [PANDA_READY] * 2)
    for _ in range(2):
        controller.play(still, 100, lambda: 0.06)
    handles[0].status = status
    if code is not None:
        handles[0].end(status, error_code=code, error_string="")
    if words:
        with pytest.raises(robots.DriverError, match=words):
            controller.is_at_work()
    else:
        assert controller.is_at_work()


def test_a_cancel_that_crosses_the_next_stretch_ends_the_motion(open_controller, panda):
    controller, handles = open_controller(CONTROLLERS["arm"])
    still = robots.Trajectory.from_samples(panda.joint_names, [0, 0.1], [PANDA_READY] * 2)
    for _ in range(3):
        controller.play(still, 100, lambda: 0.06)
    handles[0].end(ABORTED, error_code=-1, error_string="")
    handles[1].end(CANCELLED, error_code=0, error_string="")
    with pytest.raises(robots.DriverError, match="someone else"):
        controller.is_at_work()
