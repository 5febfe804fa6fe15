"""The franka driver and its child processes, against a stand-in that has reflexes and faults."""

import json
import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest

import cspace
import planners
import robots
from planners.cli.main import main
from robots.control.loop import SimulatedClock
from robots.drivers.franka.payload import Payload
from robots.errors import DriverError
from tests.emulators.franka_control import READY
from tests.helpers import ROOT

ARM, START = robots.load("fr3"), np.append(READY, 0.04)
BARE = robots.load("fr3", joints=ARM.joint_names[:7])
CLIENT = ROOT / "tests/emulators/franka_client"


class Device:
    def __init__(self, folder):
        self._folder = folder
        (folder / "events.jsonl").touch()
        self.set()

    def set(self, **settings):
        (self._folder / "next.json").write_text(json.dumps(settings))
        (self._folder / "next.json").replace(self._folder / "device.json")

    def events(self, *kinds):
        lines = (self._folder / "events.jsonl").read_text().splitlines()
        return [event for event in map(json.loads, lines) if event[0] in kinds]


@pytest.fixture
def device(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(CLIENT)
    monkeypatch.setitem(sys.modules, "pylibfranka", SimpleNamespace())
    monkeypatch.setenv("FRANKA_STAND_IN", str(tmp_path))
    yield (device := Device(tmp_path))
    assert not device.events("recovery")


def connect(robot=BARE, **options):
    return robots.connect("franka", robot, **{"host": "127.0.0.77", "realtime": False} | options)


def turn(driver, by, **options):
    """With a clock that only counts, the arm alone sets the pace."""
    motion = planners.plan(cspace.Space(driver.robot), q := driver.read().q, {"fr3_joint1": q[0] + by})
    return robots.execute(motion, driver, clock=SimulatedClock(), **options)


def at(seconds, action):
    return lambda _, t: action() if t > seconds else None


def test_a_reflex_or_a_user_stop_is_named_and_nothing_moves_until_reconnect(device):
    with connect() as driver:
        for stop, words in (({"reflex": "cartesian_reflex"}, "cartesian_reflex"), ({"mode": "UserStopped"}, "User St")):
            with pytest.raises(DriverError, match=f"{words}.*Desk") as error:
                turn(driver, 2, guard=at(0.7, lambda stop=stop: device.set(**stop)))
            assert error.value.kind == "emergency stop"
            device.set()
            starts = len(device.events("start"))
            with pytest.raises(DriverError, match=words):
                driver.command(driver.read().q)
            assert driver.reconnect().stopped is None
            assert len(device.events("start")) == starts
        device.set(mode="Guiding")
        while not driver.read().stopped:
            pass
        with pytest.raises(DriverError, match="guided by hand"):
            driver.command(READY)
        device.set()
        while driver.read().stopped:
            pass
        assert turn(driver, 0.05).completed


def test_a_few_missed_cycles_pass_but_a_gap_that_leaves_the_path_is_a_fault(device):
    with connect() as driver:
        device.set(missed=2)
        assert turn(driver, 0.4).completed
        driver.hold()
        device.set(missed=19)
        with pytest.raises(DriverError, match=r"missed commands.*off its path") as error:
            for _ in range(2000):
                driver.command(READY + np.eye(7)[0])
        assert error.value.kind == "tracking"
        driver.hold()
        device.set()
        assert turn(driver, -0.05).completed
    assert not device.events("aborted")


def test_a_lost_link_or_child_is_a_fault_of_the_link(device):
    with connect() as driver:
        with pytest.raises(DriverError) as error:
            turn(driver, 1, guard=at(0.2, lambda: device.set(unplugged=True)))
        assert error.value.kind == "link"
        device.set()
        driver.reconnect()
        os.kill(driver._arm._process.pid, signal.SIGKILL)
        with pytest.raises(DriverError, match="does not answer"):
            driver.read()


USER = """
import gc, os, numpy as np, robots
from tests.emulators.franka_control import READY
arm = robots.load("fr3", joints=robots.load("fr3").joint_names[:7])
driver = robots.connect("franka", arm, host="127.0.0.77", realtime=False)
gc.disable()  # A pause would end the stream early.
for tick in range(100):
    driver.command(READY + np.eye(7)[0] * tick * 0.02)
os._exit(0)
"""


def test_the_arm_brakes_within_its_limits_if_the_users_process_dies(device):
    subprocess.run([sys.executable, "-c", USER], env=os.environ | {"PYTHONPATH": f"{CLIENT}:{ROOT}"}, check=True)
    deadline = time.monotonic() + 20
    while not (ends := device.events("finished", "aborted")):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    ((how, q, peaks),) = ends
    assert (how, 0.5 < q[0] <= 1.98, 0.5 < max(peaks) < 1) == ("finished", True, True)


def test_the_hand_presses_keeps_in_step_and_says_when_it_is_blocked(device):
    clock, space = SimulatedClock(), cspace.Space(ARM)
    with connect(ARM) as driver:
        motion = planners.plan(space, START, {"fr3_joint1": 0.3, "fr3_finger_joint1": 0.025})
        report = robots.execute(motion, driver, clock=clock)
        share = report.measured[:, 0] / 0.3
        assert np.abs(report.measured[:, 7] - (0.04 - 0.015 * share)).max() < space.margin
        assert driver.read().q[7] == pytest.approx(0.025, abs=2e-4)
        assert not device.events("grasp")

        device.set(widths=(0.03, 0.08))
        assert robots.grip(driver, 0, force=0.5, clock=clock).holding
        sent = device.events("move", "grasp")
        assert sent[-1] == ["grasp", 0, 35]
        assert turn(driver, 0.05).completed
        driver.hold()
        assert device.events("move", "grasp") == sent
        assert robots.grip(driver, 20, clock=clock).holding
        assert device.events("move", "grasp")[-1] == ["grasp", pytest.approx(0.016), 35]

        device.set(widths=(0, 0.05))
        with pytest.raises(DriverError, match=r"opened to 50\.0 mm, and not 80") as error:
            robots.grip(driver, 100, clock=clock)
        assert error.value.kind == "aborted"
        assert not robots.grip(driver, 0, clock=clock).holding


def test_the_payload_is_the_tool_and_what_each_motion_holds(device):
    arm = BARE.with_tool(cspace.Sphere(0.02, at=(0, 0, 0.05)), tcp=(0, 0, 0.1), mass=0.5)
    space = cspace.Space(arm, {"ball": cspace.Sphere(0.02, at=arm.fk(READY).position)})
    loaded = space.attach("ball", READY, mass=1.5)
    with connect(arm) as driver:
        robots.execute(planners.plan(loaded, READY, {"fr3_joint1": 0.02}), driver, clock=SimulatedClock())
        turn(driver, -0.02)
        (loop := planners.ServoLoop(loaded, driver)).stop()
        loop.wait()
        heavy = planners.plan(space.attach("ball", READY, mass=2.6), driver.read().q, {"fr3_joint1": 0.02})
        with pytest.raises(DriverError, match=r"refused a payload of 3\.1 kg"):
            robots.execute(heavy, driver)
    loads = device.events("load")
    assert [load[1] for load in loads] == pytest.approx([0.5, 2, 0.5, 2])
    # The two balls are 50 mm apart, beyond the hand's tool point.
    assert loads[1][2] == pytest.approx([0, 0, 0.1034 + 0.0875], abs=1e-9)
    own = 0.4 * 2 * 0.02**2
    np.testing.assert_allclose(np.reshape(loads[1][3], (3, 3)), np.diag([own + 0.375 * 0.05**2] * 2 + [own]), atol=1e-9)


def test_a_tool_that_desk_knows_of_is_not_sent_again():
    arm = ARM.with_tool(cspace.Sphere(0.02), mass=0.5)
    assert [Payload(arm, "fr3_link7", in_desk).load()[0] for in_desk in (0.73, 1.2)] == pytest.approx([0.5, 0])


def test_each_arm_of_a_cell_has_its_own_payload():
    cell = robots.combine({"left": ARM, "right": robots.load("fr3", base=(1.5, 0, 0))})
    q, tool = np.tile(START, 2), "right/fr3_hand_tcp"
    ball = cspace.Sphere(0.01, at=(cell.fk(q, tool) @ robots.Pose((0.01, 0, 0))).position)
    space = cspace.Space(cell, {"ball": ball}).attach("ball", q, link=tool, mass=1)
    dynamics = planners.plan(space, q, {"left/fr3_joint1": 0.1}).proof.loadings[0].dynamics
    payload = Payload(ARM, "fr3_link7", 0.73)
    left, right = (payload.load(payload.holding(cell, dynamics, prefix)) for prefix in ("left/", "right/"))
    assert [left[0], right[0], *right[1]] == pytest.approx([0, 1, 0.01 / 2**0.5, -0.01 / 2**0.5, 0.1034])


def test_the_wrench_is_what_the_surroundings_exert_on_the_tool(device):
    arm = robots.load("fr3", joints=BARE.joint_names, base=robots.Pose(rpy=(0, 0, 1))).with_tool(tcp=(0, 0, 0.1))
    device.set(wrench=[2, 0, 5, 0, 0, 1])
    with connect(arm) as driver:
        state, axes = driver.read(), arm.fk(READY).rotation
    np.testing.assert_allclose(state.wrench.reshape(2, 3) @ axes, [[-2, 0, -5], [0, 0.2, -1]], atol=1e-6)
    assert state.effort.tolist() == list(range(7))


def test_a_target_or_a_motion_that_it_cannot_keep_to_is_refused(device):
    with connect() as driver:
        with pytest.raises(DriverError, match="joint 4 cannot reach"):
            driver.command(READY * [1, 1, 1, 0.076, 1, 1, 1])
        with pytest.raises(DriverError, match="not finite"):
            driver.command(READY * np.nan)
        ball = cspace.Moving(cspace.Sphere(0.02, at=(2, 0, 0)), (0, 0.1, 0))
        timed = planners.plan(cspace.Space(BARE, {"ball": ball}), READY, {"fr3_joint1": 0.1})
        with pytest.raises(DriverError, match="lag grows with speed"):
            robots.execute(timed, driver, start_time=time.monotonic() + 1)


@pytest.mark.parametrize(
    ("robot", "options", "settings", "words"),
    [
        (BARE, {"realtime": True}, {}, "real-time kernel.*realtime=False"),
        (BARE, {}, {"version": 5}, r"server version: 5.*system 5\.9.*ros2"),
        (ARM, {}, {"max_width": 0}, "not been homed"),
        (BARE, {"rate": 1000}, {}, "up to 250 Hz"),
        (BARE, {"realtime": "no"}, {}, "True or False"),
        ("panda", {}, {}, "Panda's controller.*ros2"),
        ("ur5e", {}, {}, "an FR3's joints"),
    ],
)
def test_what_cannot_work_is_refused_with_a_way_out(device, robot, options, settings, words):
    device.set(**settings)
    with pytest.raises(DriverError, match=words) as error:
        connect(robots.load(robot) if isinstance(robot, str) else robot, **options)
    assert (error.value.kind, device.events("start", "move")) == ("refused", [])


def test_diagnose_reads_it_without_moving_it(device, tmp_path, monkeypatch):
    monkeypatch.setattr("planners.cli.devices.warm_everything", lambda: None)
    options = "--driver", "franka", "--set", "host=127.0.0.77", "--set", "realtime=false"
    assert main(["diagnose", "fr3", *options, "-o", str(tmp_path / "arm.json")]) == 0
    assert not device.events("start", "move", "grasp")
