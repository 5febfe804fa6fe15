"""A servo on a driver, behind LeRobot's `send_action`, and as a follower."""

import subprocess
import sys
import threading

import numpy as np
import pytest

import cspace
import planners
import robots
from planners.problems.wall import GOAL, START
from robots.control.loop import SimulatedClock
from tests.emulators.lerobot_robot import LeRobotFollower, recorded_action
from tests.emulators.scripted import BacklashArm
from tests.helpers import PANDA_READY, UR_HOME
from tests.test_planners.test_teleop import assert_within_limits, still, teleoperate

TURNED = START + np.eye(6)[0]


class ScriptedClock(SimulatedClock):
    """After each tick of a loop, it calls the script with the loop and the tick's number."""

    def __init__(self, script):
        super().__init__()
        self._script, self._tick, self._known = script, 0, threading.Event()

    def run(self, space, driver, **options):
        self._loop = planners.ServoLoop(space, driver, clock=self, **options)
        self._known.set()
        return self._loop.wait()

    def sleep(self, seconds):
        self._known.wait()
        super().sleep(seconds)
        self._tick += 1
        self._script(self._loop, self._tick)


def test_the_loop_brakes_when_targets_stop_coming_and_goes_on_with_the_next(wall, tmp_path):
    reasons = {}

    def script(loop, tick):
        reasons[tick] = loop.held_back
        if tick < 10 or 100 < tick < 300:
            loop.send(TURNED)
        if tick == 300:
            loop.stop()

    with robots.connect("sim", wall.robot, start=START) as driver:
        report = ScriptedClock(script).run(wall, driver, log=tmp_path / "log")
    assert np.ptp(report.commanded[70:100], axis=0).max() == 0
    assert 0.1 < report.commanded[99, 0] < 0.6
    assert (reasons[90].kind, reasons[299]) == ("timeout", None)
    np.testing.assert_allclose(report.commanded[-1], TURNED, atol=1e-9)
    assert_within_limits(wall.robot, report.commanded)
    np.testing.assert_array_equal(robots.FlightLog.load(tmp_path / "log").commanded, report.commanded)


def test_the_loop_has_the_checks_of_execute(wall):
    with pytest.raises(robots.DriverError, match="off its path"):
        ScriptedClock(lambda loop, _: loop.send(TURNED)).run(wall, BacklashArm(wall.robot, START, blocked=0))

    def stalling(loop, tick):
        loop.send(TURNED)
        clock.now += 0.3 * (tick == 20)

    clock = ScriptedClock(stalling)
    with robots.connect("sim", wall.robot, start=START) as driver, pytest.raises(robots.DriverError) as raised:
        clock.run(wall, driver)
    assert raised.value.kind == "late"


def test_the_loop_takes_new_spaces_and_refuses_bad_targets(wall):
    def script(loop, tick):
        if tick == 1:
            loop.update(wall)
            with pytest.raises(planners.PlanningError, match="has 2 values"):
                loop.send([0, 0])
        loop.send(GOAL) if tick < 200 else loop.stop()

    with robots.connect("sim", wall.robot, start=START) as driver:
        commanded = ScriptedClock(script).run(cspace.Space(wall.robot), driver).commanded
    assert 0.005 < wall.clearance(commanded).min() < 0.007


@pytest.mark.parametrize("use_degrees", [True, False])
def test_a_lerobot_script_is_guarded(wall, tmp_path, use_degrees):
    clock, device = SimulatedClock(), LeRobotFollower(tmp_path, START, use_degrees)
    action = {
        key: value
        for key, value in LeRobotFollower(tmp_path, GOAL, use_degrees).get_observation().items()
        if "." in key
    }
    assert planners.guard_lerobot(device, wall, clock=clock) is device
    with robots.connect("lerobot", wall.robot, device=device) as watcher:
        poses, reasons = [], []
        for _ in range(90):
            sent = device.send_action(action | {"extra": 1})
            poses.append(watcher.read().q)
            reasons.append(device.send_action.held_back)
    assert sent.keys() == {*action, "extra"}
    assert not wall.is_motion_free(START, GOAL) and wall.clearance(poses).min() > 0.004
    assert "wall" in {reason.obstacle for reason in reasons if reason}
    assert clock.now == pytest.approx(89 / 30)
    with pytest.raises(robots.DriverError, match="guarded already"):
        planners.guard_lerobot(device, wall)


def test_a_lerobot_dataset_holds_the_guarded_actions(wall, tmp_path):
    device = planners.guard_lerobot(LeRobotFollower(tmp_path, START), wall, clock=SimulatedClock())
    goal = LeRobotFollower(tmp_path, GOAL).get_observation()
    action = {key: goal[key] for key in device.action_features}
    replay, poses = LeRobotFollower(tmp_path, START), []
    with robots.connect("lerobot", wall.robot, device=replay) as watcher:
        for _ in range(60):
            replay.send_action(recorded_action(device, action))
            poses.append(watcher.read().q)
    assert np.abs(np.diff([START, *poses], axis=0)).max() < 0.07 and wall.clearance(poses).min() > 0.004


def test_a_lerobot_guard_leaves_unnamed_jaws_alone_and_refuses_two_arms(wall, tmp_path):
    device = planners.guard_lerobot(LeRobotFollower(tmp_path, START), wall, clock=SimulatedClock())
    assert "gripper.pos" not in device.send_action({"shoulder_pan.pos": 1})
    assert "gripper.pos" in device.send_action({"gripper.pos": 20})
    both = LeRobotFollower(tmp_path, START)
    both.left_arm = both.right_arm = device
    with pytest.raises(robots.DriverError, match=r"guard device\.left_arm"):
        planners.guard_lerobot(both, wall)


def test_a_loop_keeps_a_grip_until_a_target_opens_it(panda):
    def jaws(first, then=None):
        def script(loop, tick):
            loop.send(then if then and tick > 40 else first) if tick < 120 else loop.stop()

        return ScriptedClock(script).run(cspace.Space(panda), driver).commanded[:, 7]

    with robots.connect("sim", panda, start=PANDA_READY, object_percent=50) as driver:
        assert robots.grip(driver, 10, clock=SimulatedClock()).holding
        assert jaws(planners.Twist((0, 0, 0.02)), driver.read().q.tolist()) == pytest.approx(0.004)
        opening = jaws(planners.Twist((0, 0, 0)), {"panda_finger_joint1": 0.04})
        assert opening[:40] == pytest.approx(0.004) and opening[-1] == pytest.approx(0.04, abs=1e-4)
        assert jaws({"panda_finger_joint1": 0.01})[-1] == pytest.approx(0.01)
        assert jaws(planners.Twist((0, 0, -0.02))) == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("motion", "ending", "status"),
    [
        ("planners.ServoLoop(space, driver).send([1, 0])", "raise ValueError", 1),
        ("planners.Teleoperation(robots.connect('sim', arm, start=[1, 0]), driver)", "", 0),
        ("robots.Execution(planners.plan(space, [0, 0], [1, 0]).scaled(0.001), driver)", "raise ValueError", 1),
    ],
)
def test_no_loop_outlives_its_script(motion, ending, status):
    script = "import cspace, planners, robots\narm = robots.planar([0.3, 0.25])\nspace = cspace.Space(arm)\n"
    script += f"driver = robots.connect('sim', arm, start=[0, 0])\n{motion}\n{ending}"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=200)
    assert (ended.returncode, "ValueError" in ended.stderr) == (status, bool(ending))


def test_a_follower_slides_along_the_table(so101):
    space = cspace.Space(so101, {"table": cspace.Box((1.2, 1.2, 0.04), at=(0.2, 0, -0.02))})
    start, under = np.array([0, 0, 0, 1.2, 0, 0]), np.array([0.8, 0.5, 0.1, 1.0, 0, 0])
    assert so101.fk(under).position[2] < -0.02
    commanded = teleoperate(so101, np.vstack([np.linspace(start, under, 100), still(under)]), space, start).commanded
    assert np.linalg.norm((so101.fk(commanded[-1]).position - so101.fk(under).position)[:2]) < 0.005


def test_a_follower_of_another_kind_follows_the_leaders_tool(ur5e, panda):
    moved = PANDA_READY + np.array([0.3, 0.2, 0, 0.1, 0, 0, 0.4, 0])
    poses = np.vstack([np.linspace(PANDA_READY, moved, 100), still(moved, 100)])
    options = {"leader_robot": panda, "by_tool": True, "scale": 0.5}
    end = teleoperate(ur5e, poses, cspace.Space(ur5e), UR_HOME, **options).commanded[-1]
    (before, after), (first, last) = ur5e.fk([UR_HOME, end]).matrix, panda.fk([PANDA_READY, moved]).matrix
    np.testing.assert_allclose((after - before)[:3, 3], (last - first)[:3, 3] / 2, atol=1e-6)
    np.testing.assert_allclose(after[:3, :3] @ before[:3, :3].T, last[:3, :3] @ first[:3, :3].T, atol=1e-6)
    with pytest.raises(planners.PlanningError, match="takes no joints, offset or mirror"):
        teleoperate(ur5e, poses, start=UR_HOME, mirror=True, **options)
