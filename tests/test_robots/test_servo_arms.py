"""SO-101s on the pty emulator: through the `feetech` driver, a stand-in for LeRobot, and LeRobot itself."""

import json
import os
import time
from contextlib import ExitStack, suppress
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import planners
import robots
from planners.problems.wall import START
from robots.conformance import check_driver
from robots.drivers.lease import take_lease
from tests.emulators.lerobot_robot import SoFollower, SoLeader
from tests.emulators.servo_bus import RANGES, ServoBus

GOAL, TORQUE_LIMIT = 42, 48
every_client = pytest.mark.parametrize("client", ["feetech", "stand-in", "lerobot"])
lerobot_clients = pytest.mark.parametrize("client", ["stand-in", "lerobot"])


def lerobot(module):
    pytest.importorskip("lerobot", reason="LeRobot is not installed; it needs Python 3.12 and lerobot[feetech]")
    return pytest.importorskip(f"lerobot.{module}", exc_type=ModuleNotFoundError)


def real_device(servos, leader, **settings):
    settings |= {"port": servos.port, "id": servos.calibration.stem, "calibration_dir": servos.calibration.parent}
    if leader:
        module = lerobot("teleoperators.so_leader")
        device = module.SO101Leader(module.SO101LeaderConfig(**settings))
    else:
        module = lerobot("robots.so_follower")
        device = module.SO101Follower(module.SO101FollowerConfig(**settings))
    # LeRobot switches a follower's torque on without giving it a goal.
    servos.stiffen()
    device.connect(calibrate=False)
    return device


@pytest.fixture
def arm(client, so101, tmp_path, monkeypatch):
    """Makes an emulated arm, with the function that opens a driver for it."""
    monkeypatch.setattr("builtins.input", lambda *_: pytest.fail("it prompted"))
    with ExitStack() as stack:

        def make(leader=False, q=START, **settings):
            servos = ServoBus(tmp_path / f"leader={leader}", q)
            stack.callback(servos.unplug)
            if client == "feetech":
                return servos, partial(robots.connect, client, so101, port=servos.port, calibration=servos.calibration)
            if client == "lerobot":
                device = real_device(servos, leader, **settings)
            else:
                device = (SoLeader if leader else SoFollower)(servos)
            stack.callback(disconnect, device)
            return servos, partial(robots.connect, "lerobot", so101, device=device)

        yield make


def disconnect(device):
    with suppress(ConnectionError):
        device.bus.disconnect(disable_torque=False)


def wait_until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def pan(driver, angle, seconds=0.3):
    """A motion from the measured pose."""
    ends = driver.read().q + np.outer([0, angle], np.eye(6)[0])
    return robots.Trajectory.from_samples(driver.robot.joint_names, [0, seconds], ends, np.zeros((2, 6)))


def replug(servos, instead=None):
    old = os.path.realpath(servos.port)
    servos.unplug()
    if instead:
        instead.unplug()
        instead.port = servos.port
    (instead or servos).plug_in()
    assert os.path.realpath(servos.port) != old


@lerobot_clients
@pytest.mark.parametrize("leader", [False, True])
def test_conformance(arm, leader):
    servos, connect = arm(leader)
    check_driver(connect)
    assert bool(servos.goals) != leader


@pytest.mark.parametrize("client", ["stand-in"])
def test_conformance_fails_a_read_only_driver_that_takes_commands(arm, monkeypatch):
    monkeypatch.setattr("robots.drivers.lerobot_arm.LeRobotDriver.command", lambda self, q: None)
    with pytest.raises(AssertionError, match="read-only driver must refuse"):
        check_driver(arm(leader=True)[1])


@every_client
def test_a_stiff_leader_is_released_and_followed(arm):
    (leading, open_leader), (following, open_follower) = arm(leader=True), arm()
    leading.stiffen()
    with open_leader() as leader, open_follower() as follower:
        assert leading.torque == [1] * 6, "connecting must not drop an arm"
        running = planners.Teleoperation(leader, follower)
        wait_until(lambda: running.done or not any(leading.torque))
        leading.steps += [60, 50, -40, -30, 20, 70]
        wait_until(lambda: running.done or np.abs(following.steps - leading.steps).max() <= 1.5)
        running.stop()
        assert running.wait().completed
    assert np.abs(following.q - leading.q).max() < 0.003
    assert (leading.torque, leading.goals, following.torque) == ([0] * 6, [], [1] * 6)


@pytest.mark.parametrize("client", ["feetech"])
def test_a_leader_that_plays_a_motion_keeps_its_torque(arm):
    (leading, open_leader), (following, open_follower) = arm(leader=True), arm()
    with open_leader() as leader, open_follower() as follower:
        playing = robots.Execution(pan(leader, 0.3, seconds=20), leader, unproven=True)
        wait_until(lambda: len(leading.goals) > 1)
        leading.writes.clear()
        planners.Teleoperation(leader, follower)
        wait_until(lambda: following.goals)
        assert not playing.done
    assert {address for _, address in leading.writes} <= {GOAL}


@lerobot_clients
def test_swapped_roles_are_refused_before_the_follower_is_dropped(arm):
    (_, open_leader), (following, open_follower) = arm(leader=True), arm()
    following.stiffen()
    with open_leader() as leader, open_follower() as follower, pytest.raises(robots.DriverError, match="swapped"):
        planners.Teleoperation(follower, leader)
    assert following.torque == [1] * 6


@every_client
@pytest.mark.parametrize(("found", "restored"), [(500, 500), (400, 400), (1000, 500)])
def test_the_grippers_cap_is_never_lifted_and_its_limit_is_put_back(arm, found, restored):
    servos, connect = arm()
    servos.registers[6][TORQUE_LIMIT : TORQUE_LIMIT + 2] = found.to_bytes(2, "little")
    torque = servos.torque
    with connect() as driver:
        for force, limit in ((0.2, 200), (1, 500), (0.6, 500), (0.1, 100)):
            driver.limit_grip(force)
            assert servos.register(6, TORQUE_LIMIT) == limit
    assert (servos.register(6, TORQUE_LIMIT), servos.register(6, 16), servos.torque) == (restored, 500, torque)


@every_client
def test_putting_the_limit_back_does_not_crush_what_is_held(arm):
    servos, connect = arm()
    servos.least_jaw = 2090
    with connect() as driver:
        assert robots.grip(driver, 0, force=0.1).holding
        assert (servos.register(6, GOAL), servos.register(6, TORQUE_LIMIT)) == (2000, 100)
    assert (servos.register(6, GOAL), servos.register(6, TORQUE_LIMIT)) == (2078, 500)
    assert servos.writes[-2:] == [(6, GOAL), (6, TORQUE_LIMIT)]


@every_client
def test_targets_stay_within_the_calibrated_range(arm):
    servos, connect = arm()
    with connect() as driver:
        start = driver.read().q
        for end, outward in zip(RANGES[2], (-1, 1), strict=True):
            edge = (end - np.mean(RANGES[2])) * 2 * np.pi / 4095
            driver.command(np.where(np.arange(6) == 2, edge + 0.01 * outward, start))
            driver.read()
            assert 0 <= (end - servos.register(3, GOAL)) * outward <= 1
            sent = len(servos.goals)
            for target, words in ((edge + 0.28 * outward, "'elbow_flex'.*calibrated range"), (np.nan, "not finite")):
                with pytest.raises(robots.DriverError, match=words):
                    driver.command(np.where(np.arange(6) == 2, target, start))
            driver.read()
            assert len(servos.goals) == sent


@every_client
def test_servo_faults_are_seen(arm):
    servos, connect = arm()
    with connect() as driver:
        motion = pan(driver, 0.05)
        for bit, words in {1: "voltage", 2: "sensor", 4: "overheating", 8: "overcurrent", 32: "overload"}.items():
            servos.status[2] = bit
            with pytest.raises(robots.DriverError, match=f"'shoulder_lift' reports.*{words}") as error:
                robots.execute(motion, driver, unproven=True)
            assert error.value.kind == "emergency stop"
        servos.status |= {2: 0, 6: 32}
        assert driver.read().stopped is None, "a gripper may stall"
        servos.status[6] = 4
        assert driver.read().stopped == "servo 'gripper' reports overheating"


@every_client
@pytest.mark.parametrize("power_lost", [False, True])
def test_reconnecting_moves_nothing_until_a_new_plan(arm, power_lost):
    servos, connect = arm()
    with connect() as driver:
        driver.limit_grip(0.2)
        old_motion = pan(driver, 0.3, seconds=5)
        with pytest.raises(robots.DriverError) as error:
            robots.execute(old_motion, driver, unproven=True, guard=lambda _, t: servos.unplug() if t > 0.1 else None)
        assert error.value.kind == "link"
        with pytest.raises(robots.DriverError, match="not restored"):
            driver.reconnect(timeout=0.1)
        if power_lost:
            servos.cycle_power()
            servos.steps[1] += 150
        servos.writes.clear()
        servos.plug_in()
        assert np.abs(driver.reconnect().q - servos.q).max() < 0.005
        assert (servos.writes, servos.torque) == ([], [not power_lost] * 6)
        motion = pan(driver, -0.05)
        assert robots.execute(motion, driver, unproven=True).completed
        wait_until(lambda: np.abs(servos.q - motion.end).max() < 0.003)
        assert (servos.torque, servos.jump < 1, servos.register(6, TORQUE_LIMIT)) == ([1] * 6, True, 200)
    assert servos.register(6, TORQUE_LIMIT) == 500


@every_client
def test_the_lease_moves_with_the_port(arm):
    servos, connect = arm(leader=True)
    with connect() as driver:
        replug(servos)
        assert np.abs(driver.reconnect().q - START).max() < 0.002
        with pytest.raises(robots.DriverError, match="in use"):
            take_lease(os.path.realpath(servos.port))
    take_lease(os.path.realpath(servos.port))()


@every_client
def test_another_arm_on_the_port_is_refused_and_sent_nothing(arm, tmp_path):
    servos, connect = arm()
    other = ServoBus(tmp_path / "other", START, homing=7)
    with ExitStack() as stack, connect() as driver:
        stack.callback(other.unplug)
        replug(servos, instead=other)
        with pytest.raises(robots.DriverError, match="another arm's") as error:
            driver.reconnect()
        assert error.value.kind == "refused"
        for call in (driver.hold, driver.release, lambda: driver.command(np.array(START))):
            with pytest.raises(robots.DriverError):
                call()
    assert not other.writes


@pytest.mark.parametrize("client", ["lerobot"])
def test_lerobots_other_units_mean_the_same_steps(arm):
    servos, connect = arm(use_degrees=False)
    with connect() as driver:
        assert np.abs(driver.read().q - START).max() < 0.001
        driver.command(np.add(START, 0.1))
        wait_until(lambda: np.abs(servos.q - START - 0.1).max() < 0.001)


@lerobot_clients
def test_koch_and_lekiwi_are_refused_by_name(client, so101, tmp_path, monkeypatch):
    if client == "lerobot":
        koch, kiwi = lerobot("robots.koch_follower"), lerobot("robots.lekiwi")
        settings = {"port": str(tmp_path / "port"), "calibration_dir": tmp_path}
        try:
            devices = (
                koch.KochFollower(koch.KochFollowerConfig(**settings)),
                kiwi.LeKiwi(kiwi.LeKiwiConfig(cameras={}, **settings)),
            )
        except ImportError as missing_extra:
            pytest.skip(str(missing_extra))
        for device in devices:
            monkeypatch.setattr(type(device), "is_connected", True)
    else:
        bus = SimpleNamespace(motors={"shoulder_pan": SimpleNamespace(model="xl430-w250")})
        devices = (
            SimpleNamespace(is_connected=True, action_features={"shoulder_pan.pos": float}, bus=bus),
            SimpleNamespace(is_connected=True, action_features={"arm_shoulder_pan.pos": float, "x.vel": float}),
        )
    for device, words in zip(devices, ("xl430-w250.*Koch", r"x\.vel.*LeKiwi"), strict=True):
        with pytest.raises(robots.DriverError, match=words):
            robots.connect("lerobot", so101, device=device)


@pytest.mark.parametrize("client", ["feetech"])
@pytest.mark.parametrize("written", ["900.0", "9e2", "900.5", "NaN", "1e30", "true", '"900"', "9" * 5000], ids=range(8))
def test_whole_numbers_may_be_written_as_floats(arm, written):
    servos, connect = arm()
    entries = json.loads(servos.calibration.read_text(), parse_int=float)
    servos.calibration.write_text(json.dumps(entries).replace("900.0", written))
    if written in ("900.0", "9e2"):
        with connect() as driver:
            assert np.abs(driver.read().q - START).max() < 0.002
    else:
        with pytest.raises(robots.DriverError, match="'elbow_flex' must be integers"):
            connect()
