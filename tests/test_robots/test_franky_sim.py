"""The franka driver, through the real pylibfranka, against franky-sim. .ci/run gives these their environment.

franky-sim has no reflexes, so each test ends by holding the commands that reached it against libfranka's limits.
"""

import socket
import threading
from importlib.resources import files

import numpy as np
import pytest

import cspace
import planners
import robots
from planners.cli.main import main
from robots.conformance import check_driver
from robots.control.safety import is_moving
from robots.drivers.franka.driver import FrankaDriver
from robots.errors import DriverError
from tests.emulators.franka_control import READY, shares_of
from tests.helpers import distances_to_polyline
from tests.test_robots.test_catalog import assert_encloses

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    pytest.skip("franky-sim listens on every interface, so it runs only where loopback is all", allow_module_level=True)
pytest.importorskip("franky_sim")

ARM = robots.load("fr3")
START, CUBE, TARGET = np.append(READY, 0.02), (0.45, 0, 0.02), (0.45, 0.15, 0.02)
SPACE = cspace.Space(
    ARM, {"table": cspace.Box((0.6, 1, 0.02), at=(0.55, 0, -0.01)), "cube": cspace.Box((0.04,) * 3, at=CUBE)}
)


@pytest.fixture(scope="module", autouse=True)
def compiled():
    """Compiling would hold up the simulator's thread."""
    planners.verify(SPACE, planners.plan(SPACE, START, {"fr3_joint1": 0.1}))
    planners.Servo(SPACE, START, rate=100).step(planners.Twist((0, 0.1, 0)))


@pytest.fixture
def device(monkeypatch):
    from tests.emulators.franky import Franky

    device, before_loop = Franky(CUBE), FrankaDriver._before_loop

    def watched(driver, margin):
        device.is_in_loop = lambda: is_moving(driver)
        before_loop(driver, margin)

    monkeypatch.setattr(FrankaDriver, "device_clock", device)
    monkeypatch.setattr(FrankaDriver, "_before_loop", watched)
    yield device
    device.close()
    assert device.motions
    assert max(shares_of(commands).max() for commands in device.motions.values()) < 1


def connect(device):
    return robots.connect("franka", ARM, host=device.host, realtime=False)


def test_the_bundled_bodies_enclose_the_makers_meshes_and_stay_close():
    assert_encloses(ARM, robots.load(files("franky_sim") / "assets/fr3.urdf"))


def test_conformance(device):
    check_driver(lambda: connect(device))


def test_a_pick_moves_the_cube_and_the_payload_follows(device, monkeypatch):
    job, loads = planners.plan_pick(SPACE, START, "cube", to=TARGET, mass=0.2, speed=0.25), []
    set_load = device.arm.set_load
    monkeypatch.setattr(device.arm, "set_load", lambda *load: (loads.append(load), set_load(*load)))
    with connect(device) as driver:
        assert planners.run_pick(job, driver, retries=0).state == "done"
    np.testing.assert_allclose(device.cube, TARGET, atol=0.004)
    assert [load[0] for load in loads] == pytest.approx([0, 0.2, 0])
    assert loads[1][1] == pytest.approx((0, 0, 0.1034), abs=0.012)


def test_a_servo_reverses_and_is_stopped_by_the_table(device):
    with connect(device) as driver:
        loop = planners.ServoLoop(SPACE, driver, timeout=60)
        for velocity, seconds in (((0, 0.5, 0), 0.4), ((0, -0.5, 0), 0.15), ((0, 0, -0.4), 2.0)):
            loop.send(planners.Twist(velocity))
            end = device.monotonic() + seconds
            while not loop.done and device._cycles < end * 1000:
                threading.Event().wait(0.01)
        loop.stop()
        report = loop.wait()
    assert ARM.fk(report.measured[-1]).position[2] < 0.04
    assert SPACE.clearance(report.measured).min() > 0
    assert off_path(device, report.commanded) < 5e-4


def test_full_speed_to_a_joints_limit_and_a_hold_on_the_way_back(device):
    motion = planners.plan(SPACE, START, {"fr3_joint1": ARM.upper[0]})

    def fault_at_speed(trajectory, t):
        if t > 0.6:
            raise KeyboardInterrupt

    with connect(device) as driver:
        report = robots.execute(motion, driver)
        assert (report.completed, report.final_error < 1e-3) == (True, True)
        with pytest.raises(KeyboardInterrupt):
            robots.execute(planners.plan(SPACE, motion.end, START), driver, guard=fault_at_speed)
    assert shares_of(device.motions[0])[0] > 0.9
    assert 0.5 < device.motions[1][-1][0] < 2.5
    assert off_path(device, np.array([START, motion.end])) < 5e-4


def test_a_reflex_is_named_and_nothing_resumes_once_it_is_cleared(device):
    def collide(trajectory, t):
        device.has_collided = t > 0.3

    with connect(device) as driver:
        with pytest.raises(DriverError, match="cartesian_reflex") as error:
            robots.execute(planners.plan(SPACE, START, {"fr3_joint1": 1}, speed=0.3), driver, guard=collide)
        assert error.value.kind == "emergency stop"
        device.has_collided = False
        device.sleep(0.3)
        with pytest.raises(DriverError, match="cartesian_reflex"):
            driver.command(driver.read().q)
        state = driver.reconnect()
        assert (state.stopped, len(device.aborted), len(device.motions)) == (None, 1, 0)
        assert robots.execute(planners.plan(SPACE, state.q, {"fr3_joint1": 0}), driver).completed


def test_the_run_command(device, tmp_path, monkeypatch):
    monkeypatch.setattr("planners.cli.devices.warm_everything", lambda: None)
    (problem := tmp_path / "turn.yaml").write_text(
        f"robot: fr3\nstart: {START.tolist()}\ngoal: {(START + np.eye(8)[0] * 0.2).tolist()}\n"
    )
    options = ["--driver", "franka", "--set", f"host={device.host}", "--set", "realtime=false", "--yes"]
    assert main(["run", str(problem), *options]) == 0
    assert device.arm.inner_state.q[0] == pytest.approx(0.2, abs=1e-3)


def off_path(device, targets):
    """The path begins at the controller's own last command, which the measured start is only near."""
    commands = np.concatenate(list(device.motions.values()))[::5]
    corners = np.vstack([commands[0], targets[:, :7]])
    return distances_to_polyline(commands, corners[np.append(True, np.diff(corners, axis=0).any(axis=1))]).max()
