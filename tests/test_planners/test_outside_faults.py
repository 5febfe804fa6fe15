"""A fault that is not the arm's brakes it before it is raised, in every control loop."""

import dataclasses
import errno
import os
import signal
import sys
import threading

import numpy as np
import pytest

import cspace
import planners
import robots
from planners.cli.joint_probe import JointProbe
from robots.control.loop import SimulatedClock
from robots.drivers.sim import SimDriver
from tests.emulators.scripted import ScriptedLeader
from tests.helpers import UR_HOME

FAR = np.add(UR_HOME, (3, 0, 0, 0, 0, 0))
# The tick at which things go wrong. Each loop is under way by then.
TICK = 60


class Recorded(SimDriver):
    def __init__(self, robot, on_tick=lambda: None):
        super().__init__(robot, start=UR_HOME)
        self.sent, self.holds, self.on_tick = [np.array(UR_HOME)], 0, on_tick

    def read(self):
        return dataclasses.replace(super().read(), wrench=np.zeros(6))

    def command(self, q):
        self.sent.append(q)
        super().command(q)
        if len(self.sent) == TICK:
            self.on_tick()

    def hold(self):
        self.holds += 1

    def assert_braked(self):
        speeds = np.abs(np.diff([*self.sent, self.sent[-1]], axis=0)) * self.rate
        limits = self.robot.max_acceleration / self.rate
        assert (speeds[TICK - 2] > limits).any() and TICK < len(self.sent) < 3 * TICK and self.holds == 1
        assert (np.abs(np.diff(speeds, axis=0)) <= limits * 1.001).all()


def executing(space, driver, **options):
    robots.execute(planners.plan(space, UR_HOME, FAR), driver, clock=SimulatedClock(), **options)


def servoing(space, driver, **options):
    class Held(SimulatedClock):
        """It would otherwise race past the tick before the target has come."""

        def sleep(self, seconds):
            sent.wait(10)
            super().sleep(seconds)

    sent = threading.Event()
    loop = planners.ServoLoop(space, driver, timeout=1e9, clock=Held(), **options)
    loop.send(FAR)
    sent.set()
    loop.wait()


def teleoperating(space, driver, **options):
    leader = ScriptedLeader(space.robot, np.linspace(UR_HOME, FAR, 300))
    planners.Teleoperation(leader, driver, space, clock=SimulatedClock(), **options).wait()


def feeling(space, driver, **options):
    goal = robots.Pose((0, 0, -0.3)) @ space.robot.fk(UR_HOME)
    planners.move_until_contact(
        space, driver, goal, touch="table", force=10, tool_speed=0.2, clock=SimulatedClock(), **options
    )


def pressing(space, driver, **options):
    quick = {"stiffness": 100, "tool_speed": 0.1, "max_speed": 0.1, "max_travel": 0.3}
    planners.press(space, driver, {"z": 10}, touch="table", clock=SimulatedClock(), **quick, **options)


LOOPS = [executing, servoing, teleoperating, feeling, pressing]


class BrokenFlag:
    def __init__(self, driver):
        self.driver = driver

    def is_set(self):
        return 1 / (len(self.driver.sent) < TICK) < 0


@pytest.mark.parametrize("loop", LOOPS)
def test_a_full_disk_brakes_and_leaves_a_log_that_opens(loop, ur_space, tmp_path, monkeypatch):
    driver, write, torn = Recorded(ur_space.robot), os.write, []

    def filling(descriptor, line):
        """It tears one record, refuses the rest of that, and then has room again."""
        if len(driver.sent) < TICK or len(torn) > 1:
            return write(descriptor, line)
        torn.append(line)
        if len(torn) > 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, line[:20])

    monkeypatch.setattr("robots.control.flight_log.os.write", filling)
    with pytest.raises(robots.DriverError, match="No space left") as fault:
        loop(ur_space, driver, log=tmp_path / "log")
    driver.assert_braked()
    assert (fault.value.kind, len(robots.FlightLog.load(tmp_path / "log").times)) == ("log", TICK - 2)


@pytest.mark.parametrize("loop", LOOPS)
def test_a_stop_flag_that_raises_brakes(loop, ur_space):
    driver = Recorded(ur_space.robot)
    with pytest.raises(ZeroDivisionError):
        loop(ur_space, driver, stop=BrokenFlag(driver))
    driver.assert_braked()


@pytest.mark.parametrize(
    ("mistake", "error"),
    [(lambda: 1 / 0, ZeroDivisionError), (sys.exit, SystemExit), (lambda: "on", robots.DriverError)],
)
def test_a_guard_that_fails_brakes(ur_space, mistake, error, tmp_path):
    driver = Recorded(ur_space.robot)
    with pytest.raises(error):
        executing(ur_space, driver, log=tmp_path / "log", guard=lambda *_: mistake() if driver.sent[TICK:] else None)
    driver.assert_braked()
    assert robots.FlightLog.load(tmp_path / "log").ending.startswith(error.__name__)


def test_a_fault_of_the_arm_while_it_brakes_holds_it_and_names_both(ur_space):
    def guard(*_):
        if driver.sent[TICK:]:
            driver.inject("emergency stop")
            raise ValueError("the camera is off")

    driver = Recorded(ur_space.robot)
    with pytest.raises(robots.DriverError, match=r"(?s)emergency stop.*the camera is off"):
        executing(ur_space, driver, guard=guard)
    assert (len(driver.sent), driver.holds) == (TICK + 2, 1)


def test_ctrl_c_brakes_the_steps_of_a_diagnosis(ur5e):
    driver = Recorded(ur5e, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        JointProbe(driver, cspace.Space(ur5e), 0, SimulatedClock()).measure(0.02)
    steps = np.diff(np.array(driver.sent)[:, 0])
    assert steps[TICK - 2] == pytest.approx(0.025 / driver.rate) and 0 <= steps[-1] < steps[TICK - 2] / 5


def test_ctrl_c_ends_a_grip_and_holds_the_arm(so101):
    driver, holds = SimDriver(so101), []
    command, driver.hold = driver.command, lambda: holds.append(driver.read().q[5])
    driver.command = lambda q: (command(q), q[5] > 0.3 and signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        robots.grip(driver, 100, clock=SimulatedClock())
    assert holds == [pytest.approx(0.31, abs=0.011)]
