"""Each driver through its real client library, against an emulator: conformance, the Wall scene, and faults."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import cspace
import planners
import robots
from planners.cli.main import main
from planners.problems.wall import GOAL, SCENE, START
from robots.conformance import check_driver
from robots.control.loop import SimulatedClock
from robots.drivers.servo_calibration import Motor, ServoMap
from tests.emulators import ur_controller
from tests.emulators.lerobot_robot import LeRobotFollower
from tests.emulators.servo_bus import ServoBus
from tests.helpers import ROOT

DRIVERS = ["sim", "mujoco", "feetech", "ur", "lerobot"]
UR_START, UR_GOAL = (np.radians([pan, -80, 100, -110, -90, 0]) for pan in (-50, 30))
UR_SCENE = {
    "table": cspace.Box((2, 2, 0.04), at=(0, 0, -0.02)),
    "wall": cspace.Box((0.4, 0.02, 0.45), at=(0.6, 0, 0.225)),
}


@pytest.fixture(scope="module")
def motions(wall):
    ur_space = cspace.Space(robots.load("ur5e"), UR_SCENE)
    assert not ur_space.is_motion_free(UR_START, UR_GOAL)
    return {
        "ur": (ur_space, planners.plan(ur_space, UR_START, UR_GOAL)),
        "other": (wall, planners.plan(wall, START, GOAL)),
    }


@pytest.fixture
def rig(name, motions, tmp_path):
    """A driver's options, the device behind it, and the motion over the wall."""
    space, motion = motions["ur" if name == "ur" else "other"]
    with device_for(name, tmp_path) as (device, options):
        open_driver = partial(robots.connect, name, space.robot, **options)
        yield SimpleNamespace(device=device, options=options, open=open_driver, space=space, motion=motion)


@contextmanager
def device_for(name, folder):
    device, options = None, {"start": START} | ({"scene": SCENE} if name == "mujoco" else {})
    if name == "feetech":
        device = ServoBus(folder, START)
        options = {"port": device.port, "calibration": str(device.calibration)}
    elif name == "ur":
        pytest.importorskip("rtde_control")
        device = ur_controller.UrController(UR_START, lag=True)
        options = {"host": device.host, "rate": 125}
    elif name == "lerobot":
        device = LeRobotFollower(folder, START)
        options = {"device": device}
    try:
        yield device, options
    finally:
        getattr(device, "unplug", int)()


@pytest.mark.parametrize("name", DRIVERS)
def test_conformance(rig):
    check_driver(rig.open)


@pytest.mark.parametrize("name", DRIVERS)
def test_the_wall_scene_plays(rig, name):
    with rig.open() as driver:
        report = robots.execute(rig.motion, driver)
        assert report.completed
        assert np.abs(driver.read().q - rig.motion.end).max() < 0.02
        assert rig.space.clearance(report.measured).min() > 0
        np.testing.assert_allclose(driver.tool_pose()[:3], rig.space.robot.fk(rig.motion.end).position, atol=0.01)
        assert not getattr(driver, "contacts", None)
    if name == "feetech":
        assert (rig.device.torque, rig.device.jump < 1) == ([1] * 6, True)
        assert np.abs(rig.device.q - GOAL).max() < 0.02
    if name == "ur":
        codes = [code for code in rig.device.codes if code not in (ur_controller.CLEAR, ur_controller.KICK)]
        assert codes[0] == ur_controller.SET_WATCHDOG
        assert ur_controller.SERVO not in codes[codes.index(ur_controller.SERVO_STOP) :]


@pytest.mark.parametrize("name", ["mujoco"])
def test_in_mujoco_the_straight_move_does_hit_the_wall(rig):
    with rig.open() as driver:
        straight = planners.trapezoid([START, GOAL], 2, 5, joint_names=driver.robot.joint_names)
        robots.execute(straight, driver, tracking_tolerance=3, clock=SimulatedClock())
        assert any("wall" in pair for pair in driver.contacts)


@pytest.mark.parametrize("name", ["mujoco"])
def test_in_mujoco_an_arm_that_presses_on_the_table_is_blocked(rig):
    into_table = planners.trapezoid([GOAL, GOAL + np.eye(6)[1]], 2, 5, joint_names=rig.space.robot.joint_names)
    with rig.open(start=GOAL) as driver, pytest.raises(robots.DriverError) as error:
        robots.execute(into_table, driver, clock=SimulatedClock())
    assert error.value.kind == "tracking"


@pytest.mark.parametrize(
    ("name", "fault", "kinds"),
    [
        *(("feetech", fault, "link") for fault in ("drop", "corrupt", "missing", "unplugged")),
        ("feetech", "late", "link late"),
        ("feetech", "overheat", "emergency stop"),
        *((name, "blocked", "tracking") for name in ("sim", "feetech", "ur", "lerobot")),
        *((name, "frozen", "stale") for name in ("sim", "ur")),
        *((name, "nan", "not finite") for name in ("sim", "ur", "lerobot")),
        *((name, "unplugged", "link") for name in ("sim", "lerobot")),
        ("ur", "unplugged", "link stale emergency stop late"),
        *((name, "emergency stop", "emergency stop") for name in ("sim", "ur")),
        ("ur", "protective stop", "emergency stop"),
    ],
)
def test_a_fault_ends_in_a_named_error_and_a_hold(rig, name, fault, kinds):
    calls = []

    def inject(trajectory, t):
        if t > 0.3 and "fault" not in calls:
            calls.append("fault")
            if name == "sim":
                driver.inject(fault)
            elif fault == "unplugged" and name != "lerobot":
                rig.device.unplug()
            else:
                rig.device.fault = fault

    with pytest.raises(robots.DriverError) as error, rig.open() as driver:
        for method in ("command", "hold"):
            real = getattr(driver, method)
            setattr(driver, method, lambda *args, method=method, real=real: (calls.append(method), real(*args))[1])
        robots.execute(rig.motion, driver, guard=inject, tracking_tolerance=0.05)
    assert error.value.kind in kinds
    assert calls.index("fault") < calls.index("hold")
    assert "command" not in calls[calls.index("hold") :]
    if (name, fault) == ("feetech", "blocked"):
        time.sleep(0.1)
        assert rig.device.goals[-1][2] == round(rig.device.steps[1])


@pytest.mark.parametrize("name", ["feetech"])
def test_an_odd_lost_reply_is_tried_again_but_a_missing_servo_is_named(rig):
    with rig.open() as driver:
        rig.device.glitches = 2
        assert np.abs(driver.read().q - START).max() < 0.002
    assert rig.device.torque == [0] * 6, "reading switched the torque on"
    rig.device.fault = "missing"
    with pytest.raises(robots.DriverError, match=r"servo 3 \(elbow_flex\) does not answer"):
        rig.open()
    rig.device.fault = None
    with rig.open(release_torque=True) as driver:
        driver.hold()
    time.sleep(0.05)
    assert rig.device.torque == [0] * 6


@pytest.mark.parametrize("name", DRIVERS)
def test_every_clean_up_step_is_tried_and_reported(rig):
    driver = rig.open()
    driver.on_close("park", lambda: 1 / 0)
    driver.on_close("wave", lambda: [][0])
    with pytest.raises(robots.DriverError, match=r"could not wave.*\ncould not park") as error:
        driver.close()
    assert error.value.kind == "clean-up"
    rig.open().close()


CLIENT = """
import json, sys, time, robots
name, robot, options, motion, managed = sys.argv[1:]
arm, options = robots.load(robot), json.loads(options)
driver = (robots.ArmServer if managed else robots.connect)(name, arm, **options)
if managed:
    driver.start(robots.Trajectory.load(motion).scaled(0.5))
print(flush=True)
time.sleep(60)
"""


@contextmanager
def client(rig, name, folder, managed):
    rig.motion.save(folder / "motion.json")
    arguments = name, rig.space.robot.name, json.dumps(rig.options), folder / "motion.json", "yes" * managed
    with subprocess.Popen([sys.executable, "-c", CLIENT, *arguments], stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"\n"
            yield
        finally:
            child.kill()


@pytest.mark.parametrize("name", ["feetech", "ur"])
def test_a_second_process_is_refused_until_the_first_dies(rig, name, tmp_path):
    with client(rig, name, tmp_path, managed=False), pytest.raises(robots.DriverError) as error:
        rig.open()
    assert error.value.kind == "busy"
    rig.open().close()


@pytest.mark.parametrize("name", ["feetech", "ur"])
def test_the_server_stops_the_arm_when_its_client_is_killed(rig, name, tmp_path):
    def wait_until(condition):
        deadline = time.monotonic() + 10
        while not (result := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return result

    def reopened():
        try:
            return rig.open()
        except robots.DriverError:
            return None

    with client(rig, name, tmp_path, managed=True):
        wait_until(lambda: np.abs(rig.device.q - rig.motion.start).max() > 0.1)
    with wait_until(reopened) as driver:
        rest = driver.read().q
    assert np.abs(rest - rig.motion.end).max() > 0.3
    assert np.abs(rig.motion.sample(500)[1] - rest).max(axis=1).min() < 0.02


@pytest.mark.parametrize("name", ["feetech"])
def test_calibrations_are_found_by_id_and_checked(rig, tmp_path, monkeypatch):
    entries = json.loads(rig.device.calibration.read_text())
    (tmp_path / "robots/so101_follower").mkdir(parents=True)
    monkeypatch.setenv("HF_LEROBOT_CALIBRATION", str(tmp_path))
    for change, expected in (
        ({}, None),
        ({"homing_offset": 7}, "another arm's"),
        ({"range_min": 30, "range_max": 4050}, "'elbow_flex'.*seam"),
    ):
        changed = entries | {"elbow_flex": entries["elbow_flex"] | change}
        (tmp_path / "robots/so101_follower/left.json").write_text(json.dumps(changed))
        if expected:
            with pytest.raises(robots.DriverError, match=expected):
                rig.open(calibration="left")
        else:
            rig.open(calibration="left").close()


@pytest.mark.parametrize("name", ["feetech"])
def test_a_servo_outside_its_range_is_not_switched_on(rig):
    rig.device.steps[0] = 300
    with rig.open() as driver, pytest.raises(robots.DriverError, match=r"'shoulder_pan'.*calibrated range"):
        driver.hold()
    assert (rig.device.goals, rig.device.torque) == ([], [0] * 6)


def test_sign_and_offset_map_motor_degrees_to_the_joint():
    servos = ServoMap(robots.planar([1.0]), [Motor(1, 0, 0, 1000, 3000)], {"joint1": -1}, {"joint1": 0.1})
    steps = np.array([2000 + 30 * 4095 / 360])
    assert servos.to_joints(steps) == pytest.approx([-0.423599], abs=1e-6)
    assert servos.to_steps(servos.to_joints(steps)) == pytest.approx(steps)


def test_lerobots_other_units(so101, tmp_path):
    with robots.connect("lerobot", so101, device=LeRobotFollower(tmp_path, START, use_degrees=False)) as driver:
        np.testing.assert_allclose(driver.read().q, START, atol=1e-6)


@pytest.mark.parametrize("name", ["feetech"])
def test_the_jaws_keep_pressing_with_a_limited_force(rig):
    rig.device.least_jaw = 2090
    with rig.open() as driver:
        assert robots.grip(driver, 0, force=0.3).holding
        robots.execute(planners.plan(rig.space, driver.read().q, {"shoulder_pan": 0.1}), driver)
        assert (rig.device.goals[-1][6], rig.device.register(6, 48)) == (2000, 300)


@pytest.mark.parametrize("name", ["feetech"])
def test_run_shows_the_plan_and_asks_before_moving_hardware(rig, capsys, monkeypatch):
    command = ["run", str(ROOT / "examples/wall.yaml"), "--driver", "feetech"]
    command += [word for key, value in rig.options.items() for word in ("--set", f"{key}={value}")]
    with rig.open():
        assert main([*command, "--dry-run"]) == 0
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(readline=lambda: "\n"))
    assert main(command) == 1
    assert "At 25% speed" in capsys.readouterr().out
    assert not rig.device.goals
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(readline=lambda: "y\n"))
    rig.device.steps[0] += 100
    assert main([*command, "--speed", "1", "--set", "offsets={wrist_roll: 0deg}"]) == 0
    assert np.abs(rig.device.q - GOAL).max() < 0.05


def test_no_driver_has_a_default_address_and_only_one_is_imported(so101):
    for name, option in (("feetech", "port"), ("ur", "host"), ("lerobot", "device")):
        with pytest.raises(robots.DriverError, match=f"missing.*'{option}'"):
            robots.connect(name, so101)
    code = "import sys, robots; robots.connect('sim', robots.planar([1])); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"rustypot", "rtde_control", "mujoco", "robots.drivers.feetech"} & set(modules)


@pytest.mark.parametrize("version", [(5, 11), (3, 15)])
def test_a_urs_wrench_is_turned_to_the_world_and_moved_to_the_tool(version):
    pytest.importorskip("rtde_control")
    arm = robots.load("ur5e", base=robots.Pose((1, 0, 0), rpy=(0, 0, np.pi / 2))).with_tool(tcp=(0, 0, 0.2))
    q = np.radians([0, -90, 90, -90, -90, 0])
    device = ur_controller.UrController(q, version=version)
    # The flange points down. UR's Base is half a turn from the model's, so its x is the world's -y here.
    device.forces["actual_TCP_force"][:], device.forces["target_moment"][:] = [3, 0, 7, 0, 0, 1], range(6)
    device.forces["actual_TCP_pose"][:3] = (arm.fk(q, "base").inverse() @ arm.fk(q)).position
    try:
        with robots.connect("ur", arm, host=device.host) as driver:
            state = driver.read()
            driver.tare()
            assert np.abs(driver.read().wrench).max() < 1e-9
    finally:
        device.unplug()
    np.testing.assert_allclose(state.wrench, [0, -3, 7, 0.6 * (version[0] > 3), 0, 1], atol=1e-6)
    np.testing.assert_allclose(state.effort, np.arange(6) - state.wrench @ arm.jacobian(q))


def test_a_servos_load_is_its_effort(so101, tmp_path):
    with device_for("feetech", tmp_path) as (bus, options):
        for id, load in ((1, 250), (2, 1024 + 500), (3, 1024 + 500)):
            bus.registers[id][60:62] = load.to_bytes(2, "little")
        with robots.connect("feetech", so101, signs={"elbow_flex": -1}, stall_torque=2, **options) as driver:
            assert driver.read().effort.tolist() == [-0.5, 1, -1, 0, 0, 0]


def test_a_crash_in_mujoco_says_what_touched(planar_space):
    arm = planar_space.robot
    motion = planners.plan(cspace.Space(arm), [0.3, 0], [-0.5, 0])
    with (
        robots.connect("mujoco", arm, scene=planar_space.scene, start=motion.start) as driver,
        pytest.raises(robots.DriverError, match=r"these touched: link2 and post$"),
    ):
        robots.execute(motion, driver, clock=SimulatedClock())
