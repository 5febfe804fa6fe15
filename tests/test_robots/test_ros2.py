"""The `ros2` driver over real rclpy, against a stand-in for ros2_control. CONTRIBUTING.md says how to run these."""

import multiprocessing
import os
import signal
import socket
import threading
import time
from functools import partial

import numpy as np
import pytest

import cspace
import planners
import robots
from planners.cli.main import main
from robots import ros
from robots.conformance import check_driver
from tests.emulators.ros2_control import HAS_ACTIONS, Ros2Control

pytest.importorskip("rclpy", reason="ROS 2's rclpy is not installed")
if [name for _, name in socket.if_nameindex()] != ["lo"]:
    pytest.skip("ROS 2 discovers by multicast, so it needs a network with only loopback", allow_module_level=True)
# Some tests kill a process. Over shared memory, that can leave a lock held, for which the next message then waits.
os.environ["FASTDDS_BUILTIN_TRANSPORTS"] = "UDPv4"

with_actions = pytest.mark.skipif(not HAS_ACTIONS, reason="ROS 2's control_msgs is not installed")

START = np.array([0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04])
GOAL = START + [1.6, 0.3, 0, 0.3, 0, 0.2, 0.5, 0]
WAYS = {
    "action": {"controller": "arm", "use_action": True},
    "topic": {"controller": "measured", "use_action": False},
    "positions": {"stream": "positions"},
}
every_way = pytest.mark.parametrize("way", [pytest.param("action", marks=with_actions), "topic", "positions"])


def start_system(panda, **settings):
    return Ros2Control(panda.joint_names[:7], START, jaw=panda.joint_names[7], **settings)


@pytest.fixture(scope="module")
def shared_system(panda):
    yield (system := start_system(panda, kind="parallel"))
    system.die()


@pytest.fixture
def system(shared_system):
    shared_system.call("reset", START)
    return shared_system


@pytest.fixture
def own_system(panda):
    systems = []
    yield lambda **settings: systems.append(start_system(panda, **settings)) or systems[-1]
    for system in systems:
        system.die()


@pytest.fixture(scope="module")
def space(panda):
    return cspace.Space(panda, {"post": cspace.Cylinder(0.04, 0.6, at=(0.26, 0.26, 0.3))}, margin=0.02)


@pytest.fixture(scope="module")
def motion(space):
    assert not space.is_motion_free(START, GOAL)
    return planners.plan(space, START, GOAL, speed=0.6)


@pytest.fixture
def connect(panda, system):
    return partial(robots.connect, "ros2", panda, namespace=system.namespace)


def distances_from(motion, system):
    path, q = motion.at(np.linspace(0, motion.duration, 3000))[:, :7], np.array(system.get("history"))[:, 1:8]
    return np.array([np.abs(path - row).max(axis=1).min() for row in q])


def under_way(motion, driver, system, **options):
    running = robots.Execution(motion, driver, **options)
    while not running.done and np.abs(system.get("q") - START[:7]).max() < 0.3:
        time.sleep(0.01)
    return running


def assert_stays_short(system):
    time.sleep(0.3)
    stopped = system.get("q")
    time.sleep(0.2)
    assert np.abs(system.get("q") - stopped).max() < 1e-3 < 0.2 < np.abs(stopped - GOAL[:7]).max()


@every_way
def test_conformance(way, system):
    arm = robots.load("panda", fixed={"panda_finger_joint1": 0.04})
    check_driver(partial(robots.connect, "ros2", arm, namespace=system.namespace, **WAYS[way]))
    assert system.get("rejected") == []


def test_with_no_controller_named_it_only_reads(connect, system, motion):
    check_driver(connect)
    with connect() as driver, pytest.raises(robots.DriverError, match="only reads"):
        robots.execute(motion, driver)
    assert system.get("received") == []


def test_shuffled_and_extra_joints_are_read_by_name(connect):
    with connect() as driver:
        state = driver.read()
    assert np.array_equal(state.q, START) and state.wrench is None
    np.testing.assert_array_equal(state.effort, [*10 * START[:7], np.nan])


@every_way
def test_a_motion_keeps_to_its_path(way, connect, system, motion):
    with connect(**WAYS[way]) as driver:
        report = robots.execute(motion, driver)
    assert report.completed and report.final_error < 1e-4
    assert distances_from(motion, system).max() < 0.004
    received = system.get("received")
    assert {kind for kind, _ in received} == {way}
    assert all((points > 1) == (way == "action") for _, points in received)


@pytest.mark.parametrize("use_action", [pytest.param(True, marks=with_actions), False])
@pytest.mark.parametrize("slider", [1.0, 0.4])
def test_it_brakes_along_the_path(use_action, slider, connect, system, motion):
    """How hard it brakes depends on when each message comes, so test_handover.py measures that, on its own clock."""
    system.set(slider=slider)
    with connect(controller="scaled", use_action=use_action, speed_scaling="slider") as driver:
        running = under_way(motion, driver, system)
        running.stop()
        assert not running.wait().completed
    assert_stays_short(system)
    assert distances_from(motion, system).max() < 0.004


@pytest.mark.parametrize("options", [{"controller": "measured"}, {"controller": "arm", "use_action": False}])
def test_a_controller_that_joins_from_the_measured_state_never_has_its_target_pulled_back(
    options, connect, system, panda
):
    system.set(lag=0.05)
    with connect(**options) as driver:
        assert planners.home(cspace.Space(panda), driver, {"panda_joint1": 0.8}, speed=0.5).completed
    targets = np.array(system.get("history"))[:, 8]
    assert np.diff(targets).min() >= 0 and targets[-1] == pytest.approx(0.8)


@every_way
def test_a_replanner_hands_over_a_detour(way, connect, system, panda):
    empty = cspace.Space(panda, margin=0.02)
    straight = planners.plan(empty, START, GOAL, speed=0.3)
    blocked = empty.with_scene({"ball": cspace.Sphere(0.04, at=panda.fk(START + 0.7 * (GOAL - START)).position)})
    guard = planners.Replanner(empty, straight, timeout=0.05, resume_within=1)
    with connect(**WAYS[way]) as driver:
        running = robots.Execution(straight, driver, guard=guard)
        time.sleep(0.3)
        guard.update(blocked)
        assert running.wait().completed and "replanned" in guard.events
    q = np.array(system.get("history"))[:, 1:8]
    assert blocked.clearance(np.column_stack([q, np.full(len(q), 0.04)])).min() > 0.015


@every_way
@pytest.mark.parametrize(
    ("fault", "kind"),
    [("frozen", "stale"), ("silent", "stale"), ("missing", "stale"), ("nan", "not finite"), ("blocked", "tracking")],
)
def test_a_fault_stops_the_arm(way, fault, kind, connect, system, motion):
    with connect(**WAYS[way]) as driver:
        running = under_way(motion, driver, system)
        system.set(fault=fault)
        with pytest.raises(robots.DriverError) as caught:
            running.wait()
        assert caught.value.kind == kind and not hasattr(caught.value, "__notes__")
        time.sleep(0.1)
        system.set(fault=None)
        assert_stays_short(system)
        assert distances_from(motion, system).max() < 0.02
        assert np.abs(driver.reconnect().q[:7] - system.get("q")).max() < 1e-6


@every_way
def test_no_motion_begins_from_an_old_state(way, connect, system, motion):
    with connect(**WAYS[way]) as driver:
        system.set(fault="silent")
        time.sleep(0.5)
        with pytest.raises(robots.DriverError, match="no new state"):
            robots.execute(motion, driver)
        time.sleep(0.6)
        with pytest.raises(robots.DriverError, match="nothing new of joint"):
            driver.read()
    assert system.get("received") == []


@pytest.mark.parametrize(
    ("fault", "options", "words"),
    [
        ("silent", {}, "nothing came on /cell_.*/joint_states"),
        ("missing", {}, "no position for 'panda_joint3'"),
        ("frozen", {}, "stamps .* do not rise"),
        (None, {"controller": "arn"}, "/arn/"),
        (None, {"stream": "positions", "joints": ["panda_joint1"]}, "has the joints 'panda_joint7'"),
        (None, {"wrench": "sensor/wrench"}, "nothing came on .*/sensor/wrench"),
        (None, {"controller": "no spaces"}, "not a name in ROS 2"),
        (None, {"use_sim_time": True}, "/clock"),
        (None, {"stream": "velocities"}, "commands each joint's velocity, but would be sent its position"),
        (None, {"stream": "efforts"}, "commands each joint's effort"),
        (None, {"efforts": "positions"}, "commands each joint's position, but would be sent its effort"),
        (None, {"controller": "torques"}, "set its interpolate_from_desired_state"),
        (None, {"controller": "passthrough"}, "/passthrough"),
        (None, {"stream": "positions", "joint_states": "restamped"}, "stamps old values anew"),
        (None, {"joint_states": []}, "a list of topics"),
        (None, {"wrench_frame": "tool0"}, "wrench_frame names an unknown link"),
    ],
)
def test_connecting_says_what_is_missing(fault, options, words, connect, system):
    system.set(fault=fault)
    with pytest.raises(robots.DriverError, match=words):
        connect(timeout=4, **options).close()
    assert system.get("received") == system.get("efforts") == []


@every_way
def test_an_inactive_controller_ends_the_motion(way, connect, system, motion):
    with connect(**WAYS[way]) as driver:
        system.set(fault="inactive")
        with pytest.raises(robots.DriverError) as caught:
            robots.execute(motion, driver)
    assert caught.value.kind == ("refused" if way == "action" else "tracking")
    assert np.array_equal(system.get("q"), START[:7])


@with_actions
def test_an_aborted_goal_says_why(connect, system, motion):
    with connect(controller="arm") as driver:
        running = under_way(motion, driver, system)
        system.call("end_goal", -4, "joint 2")
        with pytest.raises(robots.DriverError, match=r"path tolerance \(joint 2\)") as caught:
            running.wait()
    assert caught.value.kind == "aborted"
    assert_stays_short(system)


@pytest.fixture
def user_node(system):
    import rclpy

    rclpy.init(context=(context := rclpy.Context()))
    yield rclpy.create_node(
        "user", namespace=system.namespace, context=context, cli_args=["--ros-args", "-r", "a:=arm"]
    )
    context.try_shutdown()


@with_actions
@pytest.mark.parametrize("deed", ["pre-empt", "cancel"])
def test_another_client_takes_the_arm(deed, connect, system, motion, user_node, panda):
    from action_msgs.srv import CancelGoal
    from control_msgs.action import FollowJointTrajectory
    from rclpy.action import ActionClient
    from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

    client = ActionClient(user_node, FollowJointTrajectory, "arm/follow_joint_trajectory")
    canceller = user_node.create_client(CancelGoal, "arm/follow_joint_trajectory/_action/cancel_goal")
    assert client.wait_for_server(5) and canceller.wait_for_service(5)
    (point := JointTrajectoryPoint(positions=START[:7].tolist())).time_from_start.sec = 1
    theirs = FollowJointTrajectory.Goal(trajectory=JointTrajectory(joint_names=panda.joint_names[:7], points=[point]))
    with connect(controller="arm") as driver:
        running = under_way(motion, driver, system)
        # Just after a stretch has come, since one that is on its way would pre-empt theirs.
        stretches = len(system.get("received"))
        while not running.done and len(system.get("received")) == stretches:
            pass
        client.send_goal_async(theirs) if deed == "pre-empt" else canceller.call_async(CancelGoal.Request())
        with pytest.raises(robots.DriverError, match="another goal" if deed == "pre-empt" else "someone else"):
            running.wait()
    time.sleep(1.2)
    assert (np.abs(system.get("q") - START[:7]).max() < 1e-3) == (deed == "pre-empt")


@with_actions
def test_a_goal_that_is_accepted_too_late_is_cancelled(connect, system, motion):
    with connect(controller="arm") as driver:
        system.set(fault="deaf")
        with pytest.raises(robots.DriverError, match="no new state"):
            robots.execute(motion, driver)
    assert_stays_short(system)


@every_way
def test_a_controller_that_dies(way, own_system, panda, motion):
    system = own_system()
    driver = robots.connect("ros2", panda, namespace=system.namespace, **WAYS[way])
    with pytest.raises(robots.DriverError) as caught, driver:
        running = under_way(motion, driver, system)
        system.die()
        running.wait()
    assert caught.value.kind == "stale"
    assert ("did not confirm" in "".join(getattr(caught.value, "__notes__", ""))) == (way == "action")


def test_the_kind_of_a_forward_controller_is_never_guessed(own_system, panda, motion):
    system = own_system(tells=False)
    connect = partial(robots.connect, "ros2", panda, namespace=system.namespace)
    with pytest.raises(robots.DriverError, match="no parameter interface_name"):
        connect(stream="positions", joints=panda.joint_names[6::-1])
    with connect(controller="scaled") as driver:
        assert driver.hand_over_lead is None and robots.execute(motion, driver).completed


@every_way
def test_simulated_time_sets_the_pace(way, own_system, panda, motion):
    system = own_system(speed=0.5)
    with robots.connect("ros2", panda, namespace=system.namespace, use_sim_time=True, **WAYS[way]) as driver:
        began = time.monotonic()
        assert robots.execute(motion, driver).completed and time.monotonic() - began > 1.9 * motion.duration
        system.call("reset", START)
        time.sleep(0.2)
        running = under_way(motion, driver, system)
        system.set(fault="paused")
        with pytest.raises(robots.DriverError, match="simulator paused"):
            running.wait()
        system.set(fault=None)
        assert_stays_short(system)


def test_the_users_node_gives_the_namespace_and_may_be_shut_down(user_node, panda, system, motion):
    with robots.connect("ros2", panda, node=user_node, controller="arm") as driver:
        running = under_way(motion, driver, system)
        user_node.context.shutdown()
        running.stop()
        assert not running.wait().completed
    assert distances_from(motion, system).max() < 0.004


@with_actions
@pytest.mark.parametrize("kind", ["effort", "parallel with effort", "franka"])
def test_each_kind_of_gripper_action(kind, own_system, panda):
    system = own_system(kind=kind)
    system.set(least=0.01)
    connect = partial(robots.connect, "ros2", panda, namespace=system.namespace, controller="arm", gripper="hand")
    with connect() as driver:
        assert not robots.grip(driver, 50).holding
        held = robots.grip(driver, 0, force=0.2)
        assert held.holding and held.percent == pytest.approx(25)
        grips = system.get("grips")
        assert grips[-1][1] == 20 and len(grips) < 10
        assert planners.home(cspace.Space(panda), driver, {"panda_joint1": 0.2}, speed=1).completed
    with connect() as driver:
        assert planners.home(cspace.Space(panda), driver, {"panda_joint1": 0}, speed=1).completed
        assert system.get("grips") == grips
        assert robots.grip(driver, 100).percent == pytest.approx(100)


def test_a_joint_with_no_controller_is_not_asked_to_move(connect, system, panda):
    closing = planners.plan(cspace.Space(panda), START, {"panda_joint1": 0.3, "panda_finger_joint1": 0})
    with connect(controller="arm") as driver, pytest.raises(robots.DriverError, match="give gripper="):
        robots.execute(closing, driver)
    assert np.array_equal(system.get("q"), START[:7])


def test_a_held_joint_that_is_elsewhere_is_refused(system):
    with pytest.raises(robots.DriverError, match=r"'panda_joint7' is at 0\.785"):
        robots.connect("ros2", robots.load("panda", fixed={"panda_joint7": 0}), namespace=system.namespace)


@every_way
def test_a_servo_streams(way, connect, system, space, panda):
    with connect(**WAYS[way]) as driver:
        loop = planners.ServoLoop(space, driver, timeout=5, max_velocity=0.3)
        goal, deadline = robots.Pose((0.05, -0.05, 0)) @ panda.fk(START), time.monotonic() + 90
        # The first loop in a process may have kernels to compile.
        while np.abs(system.get("q") - START[:7]).max() < 0.01 and time.monotonic() < deadline:
            loop.send(goal)
            time.sleep(0.05)
        time.sleep(1.5)
        loop.stop()
        loop.wait()
        assert np.abs(driver.tool_pose()[:3] - goal.position).max() < 1e-3


def test_a_wrench_is_turned_to_the_world_and_moved_to_the_tool(connect, system, panda):
    # The flange's z points down, and the tool is 0.1034 m below it.
    system.set(wrench=("panda_hand", (2, 0, -5, 0, 0, 0)))
    with connect(wrench="sensor/wrench") as driver:
        np.testing.assert_allclose(driver.read().wrench, [2, 0, 5, 0, 0.2068, 0], atol=2e-3)
        driver.tare()
        np.testing.assert_allclose(driver.read().wrench, 0, atol=1e-9)
        system.set(fault="no wrench")
        time.sleep(0.3)
        assert driver.read().wrench is None


def test_a_wrench_in_a_frame_that_is_no_link_needs_its_link_named(connect, system):
    system.set(wrench=("tool0_controller", (2, 0, -5, 0, 0, 0)))
    with pytest.raises(robots.DriverError, match="wrench_frame="):
        connect(wrench="sensor/wrench")
    with connect(wrench="sensor/wrench", wrench_frame="panda_hand") as driver:
        np.testing.assert_allclose(driver.read().wrench, [2, 0, 5, 0, 0.2068, 0], atol=2e-3)


def test_efforts_end_at_zero_though_messages_are_lost(connect, system):
    with connect(efforts="efforts") as driver:
        while not system.get("efforts"):
            driver.command_effort(np.arange(8.0))
        system.set(fault="lossy")
    time.sleep(0.1)
    efforts = system.get("efforts")
    assert (efforts[0], efforts[-1]) == (list(range(7)), [0] * 7)


@pytest.mark.parametrize("way", ["topic", "positions"])
def test_a_hold_arrives_though_messages_are_lost(way, connect, system):
    with connect(**WAYS[way]) as driver:
        system.set(fault="blocked")
        while not system.get("received"):
            driver.command(START + 0.01 * np.eye(8)[0])
        system.set(fault="lossy", lag=1e9)
        driver.hold()
    time.sleep(0.1)
    np.testing.assert_allclose(system.get("target"), START[:7], atol=1e-6)


def test_states_may_come_from_several_topics(connect):
    with connect(joint_states=["arm/joint_states", "hand/joint_states"], stream="positions") as driver:
        assert np.array_equal(driver.read().q, START)


@pytest.mark.parametrize("active", ["measured", "positions"])
def test_with_two_controllers_named_the_active_one_moves_the_arm(active, connect, system, motion):
    system.set(active=active)
    with connect(controller="measured", stream="positions") as driver:
        assert robots.execute(motion, driver).completed


def play_slowly(namespace, options, path):
    with robots.connect("ros2", robots.load("panda"), namespace=namespace, **options) as driver:
        robots.execute(robots.Trajectory.load(path), driver)


@every_way
def test_the_arm_stops_soon_after_the_process_is_killed(way, system, motion, tmp_path):
    motion.scaled(0.3).save(path := tmp_path / "motion.json")
    child = multiprocessing.get_context("spawn").Process(target=play_slowly, args=(system.namespace, WAYS[way], path))
    child.start()
    while child.is_alive() and np.abs(system.get("q") - START[:7]).max() < 0.2:
        time.sleep(0.01)
    child.kill()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    time.sleep(0.7)
    assert_stays_short(system)
    assert distances_from(motion, system).max() < 0.004


def test_two_arms_share_a_motion(own_system, panda):
    systems = {"left": own_system(), "right": own_system()}
    arms = {"left": panda, "right": robots.load("panda", base=(0, -1.5, 0))}
    motion = planners.plan(cspace.Space(robots.combine(arms)), [*START, *START], [*GOAL, *GOAL], speed=0.5)
    connect = lambda name: robots.connect("ros2", arms[name], namespace=systems[name].namespace, controller="arm")  # noqa: E731
    with connect("left") as left, connect("right") as right:
        running = under_way(motion, {"left": left, "right": right}, systems["left"])
        running.stop()
        report = running.wait()
    assert np.abs(report.measured[:, :8] - report.measured[:, 8:]).max() < 0.05
    assert np.abs(systems["left"].get("q") - systems["right"].get("q")).max() < 1e-4


def test_the_robot_comes_from_its_description(own_system):
    text = '<robot name="r"><link name="a"/></robot>'
    assert ros.robot_description(namespace=own_system(description=text).namespace) == text
    with pytest.raises(robots.DriverError, match="robot_state_publisher"):
        ros.robot_description(namespace="/nowhere", timeout=0.2)


def test_from_a_command_and_from_a_server(system, panda, motion, tmp_path):
    with robots.ArmServer("ros2", panda, namespace=system.namespace, controller="arm") as server:
        assert server.execute(motion).completed
    (problem := tmp_path / "back.yaml").write_text(f"robot: panda\nstart: {GOAL.tolist()}\ngoal: {START.tolist()}")
    options = ["--set", f"namespace={system.namespace}", "--set", "controller=arm", "--speed", "1", "--yes"]
    assert main(["run", str(problem), "--driver", "ros2", *options]) == 0
    assert np.abs(system.get("q") - START[:7]).max() < 1e-4
    assert not [thread for thread in threading.enumerate() if thread.name == "cspace ROS 2"]
