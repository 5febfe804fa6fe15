import json
import shutil
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import planners
import robots
from benchmarks.oracle import Oracle
from cspace.space import validator_of
from planners.cli.main import main
from planners.problems.wall import GOAL, SCENE, START
from robots.control.loop import SimulatedClock
from robots.trajectory.editing import backwards
from tests.emulators.scripted import BacklashArm, ScriptedLeader
from tests.emulators.servo_bus import ServoBus
from tests.helpers import BUNDLED, DATA, ROOT

ARMS = ROOT / "examples/teleop/arms.yaml"


def teleoperate(robot, poses, space=None, start=START, **options):
    leader = ScriptedLeader(options.pop("leader_robot", robot), poses)
    with robots.connect("sim", robot, start=start) as follower:
        return planners.Teleoperation(leader, follower, space, stop=leader, clock=SimulatedClock(), **options).wait()


def still(q, ticks=300):
    return np.tile(q, (ticks, 1))


def assert_within_limits(robot, commanded, velocity=2, acceleration=5):
    rows = np.vstack([START, START, commanded, commanded[-1:]])
    assert ((robot.lower - 1e-9 <= rows) & (rows <= robot.upper + 1e-9)).all()
    assert np.abs(np.diff(rows, axis=0)).max() * 100 <= velocity * (1 + 1e-9)
    assert np.abs(np.diff(rows, 2, axis=0)).max() * 100**2 <= acceleration * (1 + 1e-6)


@pytest.fixture(scope="module")
def oracle(wall):
    return Oracle(BUNDLED / "so101/so101.urdf", wall.robot, SCENE)


MOVES = st.tuples(st.lists(st.floats(-2.5, 2.5), min_size=6, max_size=6), st.sampled_from([1, 30, 120]), st.booleans())


@settings(max_examples=15)
@given(moves=st.lists(MOVES, min_size=1, max_size=4))
def test_no_leader_takes_the_follower_into_anything(wall, oracle, moves):
    poses = np.linspace(START, GOAL, 100)
    for target, ticks, jumps in moves:
        jump = poses[-1] + np.radians(50) * np.sign(target)
        poses = np.vstack([poses, still(jump, ticks) if jumps else np.linspace(poses[-1], target, ticks)])
    commanded = teleoperate(wall.robot, poses, wall).commanded
    assert_within_limits(wall.robot, commanded)
    assert validator_of(wall).first_block_on(commanded) is None
    assert not oracle.any_collides(commanded[::3])


def test_it_slides_over_the_wall_and_follows_again(wall, oracle, tmp_path):
    there = np.linspace(START, GOAL, 200)
    poses = np.vstack([there, still(GOAL, 100), there[::-1], still(START)])
    assert oracle.any_collides(teleoperate(wall.robot, poses).commanded)
    teleoperate(wall.robot, poses, wall, log=tmp_path / "log")
    log = robots.FlightLog.load(tmp_path / "log")
    assert 0.005 <= wall.clearance(log.commanded).min() < 0.015
    assert log.guarded[:299].any()
    np.testing.assert_allclose(log.commanded[-1], START, atol=1e-6)
    assert (log.ending, list(log.header["roles"])) == ("completed", ["leader", "follower"])
    replay = planners.follow(wall, log.commanded, tolerance=0.01)
    assert replay.proof
    assert not oracle.any_collides(replay.at(np.linspace(0, replay.duration, 300)))


@pytest.mark.parametrize("guarded", [False, True])
def test_the_kernels_load_before_the_loop_starts(wall, guarded, monkeypatch):
    loaders = []
    monkeypatch.setattr("planners.servo.servo._loaded", set())
    monkeypatch.setattr(planners.Servo, "_load_kernels", lambda _: loaders.append(threading.current_thread()))
    assert teleoperate(wall.robot, still(START, 3), wall if guarded else False).completed
    assert loaders[0] is threading.current_thread()


def test_with_no_space_the_follower_is_kept_clear_of_itself(so101):
    alone, into_itself = Oracle(BUNDLED / "so101/so101.urdf", so101), still([0, 0.9, 1.6, 1.6, 0, 0])
    assert alone.any_collides(teleoperate(so101, into_itself, False).commanded[::5])
    assert not alone.any_collides(teleoperate(so101, into_itself).commanded[::5])


@pytest.mark.parametrize("rest", [(-100, 96.8, 74), (-99.7, 94.5, 69), (-110, 96, 60), (-103, 99, 69)])
def test_with_no_space_a_folded_follower_unfolds_and_is_then_guarded(so101, rest):
    alone, folded = Oracle(BUNDLED / "so101/so101.urdf", so101), np.radians([0, *rest, 0, 0])
    assert alone.any_collides([folded])
    poses = np.vstack([still(folded, 20), np.linspace(folded, GOAL, 200), still(GOAL, 200), still(folded)])
    commanded = teleoperate(so101, poses, start=folded).commanded
    np.testing.assert_allclose(commanded[410], GOAL, atol=1e-6)
    assert not alone.any_collides(commanded[410::5])


def test_mappings(so101):
    first, last = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6]), np.array([0.3, 0.1, 0.5, 0.2, 0.1, 0.9])
    poses, signs = np.vstack([first, still(last)]), np.array([-1, 1, 1, 1, -1, 1])

    def reached(**options):
        return teleoperate(so101, poses, **options).commanded[-1]

    np.testing.assert_allclose(reached(scale=0.5, offset={"gripper": 0.1}), last / 2 + [0, 0, 0, 0, 0, 0.1], atol=1e-9)
    np.testing.assert_allclose(reached(mirror=True), signs * last, atol=1e-9)
    np.testing.assert_allclose(
        reached(mirror=True, anchored=True, start=first), first + signs * (last - first), atol=1e-9
    )
    mirrored = so101.fk([last * (1, 1, 1, 1, 0, 1), signs * last * (1, 1, 1, 1, 0, 1)]).position
    np.testing.assert_allclose(mirrored[0] * (1, -1, 1), mirrored[1], atol=1e-3)


def test_another_kind_of_leader_and_lower_limits(so101):
    options = {"leader_robot": robots.planar([1]), "max_velocity": 0.5, "max_acceleration": 1}
    poses = np.vstack([still([3.0], 1), still([-3.0])])
    commanded = teleoperate(so101, poses, joints={"shoulder_pan": "joint1"}, anchored=True, **options).commanded
    np.testing.assert_allclose(commanded[-1], START + np.eye(6)[0] * (2 * np.pi - 6), atol=1e-9)
    assert_within_limits(so101, commanded, 0.5, 1)
    with pytest.raises(planners.PlanningError, match="which leads which"):
        teleoperate(so101, poses, **options)


def test_a_leader_that_fails_brakes_the_follower(wall, tmp_path):
    poses = np.vstack([still(START + np.eye(6)[0], 30), still(np.full(6, np.nan))])
    with pytest.raises(robots.DriverError, match="the leader failed") as error:
        teleoperate(wall.robot, poses, wall, log=tmp_path / "log")
    log = robots.FlightLog.load(tmp_path / "log")
    assert_within_limits(wall.robot, log.commanded)
    assert (error.value.kind, "the leader failed" in log.ending) == ("not finite", True)


def test_it_refuses_a_bad_start_and_one_arm_twice(wall):
    with pytest.raises(planners.PlanningError, match="touches 'wall'"):
        teleoperate(wall.robot, still(START), wall, start=(START + GOAL) / 2 + [0, 0.3, 0, 0, 0, 0])
    with robots.connect("sim", wall.robot) as arm, pytest.raises(robots.DriverError, match="same arm"):
        planners.Teleoperation(arm, arm)


def test_a_log_cut_anywhere_reads_up_to_its_last_whole_record(tmp_path):
    whole = (DATA / "formats/flight-log-1.jsonl").read_bytes()
    full = robots.FlightLog.load(DATA / "formats/flight-log-1.jsonl")
    assert full.leader.shape == full.commanded.shape == (whole.count(b"\n") - 2, 6)
    for size in range(whole.index(b"\n"), len(whole) - 2, 37):
        (tmp_path / "cut").write_bytes(whole[:size] + b"\0" * (size % 3))
        cut = robots.FlightLog.load(tmp_path / "cut")
        assert cut.ending is None
        np.testing.assert_array_equal(cut.commanded, full.commanded[: whole[: size + 1].count(b"\n") - 1])
    for old, new, words in ((b'"version":1', b'"version":2', "version 2"), (b'"t":', b'"u":', "line 2")):
        (tmp_path / "bad").write_bytes(whole.replace(old, new, 1))
        with pytest.raises(robots.ModelError, match=words):
            robots.FlightLog.load(tmp_path / "bad")


def test_an_execution_is_logged_and_replayed_but_never_overwritten(wall, tmp_path, monkeypatch):
    motion, path = planners.load_problem(ROOT / "examples/wall.yaml").plan(), tmp_path / "run.jsonl"
    with robots.connect("sim", wall.robot, start=START) as driver:
        report = robots.execute(motion, driver, log=path, clock=SimulatedClock())
        with pytest.raises(robots.DriverError, match="exists"):
            robots.execute(backwards(motion), driver, log=path)
    np.testing.assert_array_equal(robots.FlightLog.load(path).commanded, report.commanded)
    monkeypatch.setattr("time.sleep", lambda _: None)
    assert main(["run", str(ROOT / "examples/wall.yaml"), "--driver", "sim", "--replay", str(path)]) == 0


@pytest.fixture
def servo_arms(tmp_path):
    buses = []
    for name, q in (("a", START + np.eye(6)[0] * 0.1), ("b", START)):
        (tmp_path / name).mkdir()
        buses.append(ServoBus(tmp_path / name, q))
    lines = [
        f"  {name}: {{robot: so101, driver: feetech, options: {{port: {bus.port}}}, calibration: {bus.calibration}}}"
        for name, bus in zip("ab", buses, strict=True)
    ]
    (tmp_path / "arms.yaml").write_text("\n".join(["arms:", *lines, "margin: 5mm"]))
    yield str(tmp_path / "arms.yaml"), buses
    for bus in buses:
        bus.unplug()


def test_plan_and_check_open_no_device_and_start_holds_both(servo_arms, so101, capsys, monkeypatch):
    arms, buses = servo_arms
    opened = [{"port": bus.port, "calibration": str(bus.calibration)} for bus in buses]
    with robots.connect("feetech", so101, **opened[0]), robots.connect("feetech", so101, **opened[1]):
        assert main(["teleop", "plan", arms, "--follower", "b", "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["leader"]["name"] == "a"
        assert main(["teleop", "check", arms, "--leader", "a"]) == 0
        assert "Real-time priority" in capsys.readouterr().out

    def confirm(*_):
        for options in opened:
            with pytest.raises(robots.DriverError, match="in use"):
                robots.connect("feetech", so101, **options)
        return True

    monkeypatch.setattr("planners.cli.teleop.confirmed", confirm)
    assert main(["teleop", "start", arms, "--leader", "a", "--duration", "1s"]) == 0
    with robots.connect("feetech", so101, **opened[1]) as follower:
        assert follower.read().q[0] > 0.02
    assert main(["teleop", "plan", arms, "--leader", "a", "--leader-calibration", opened[1]["calibration"]]) == 1


@pytest.mark.parametrize(
    ("words", "edit", "message"),
    [
        (["--leader", "left", "--follower", "left"], ("", ""), "both the leader and the follower"),
        ([], ("", ""), "give the roles"),
        (["--leader", "lft"], ("", ""), "did you mean 'left'"),
        (["--leader", "left", "--follower-tool", "pen"], ("", ""), "has the tool 'gripper_frame_link', not 'pen'"),
        (["--leader", "left"], ("tool: gripper_frame_link", "tool: pen"), "line 6"),
        (["--leader", "left"], ("tool: gripper_frame_link", "calibration: mine"), "takes no calibration"),
        (["--leader", "left"], ("version: 1", "version: 2"), "version 2"),
        (["--leader", "left"], ("mirror: true", "scale: {knee: 2}"), "unknown joint 'knee'"),
        (["--leader", "left"], ("version: 1", "realtime: true"), "requires it"),
    ],
)
def test_start_refuses(tmp_path, capsys, monkeypatch, words, edit, message):
    monkeypatch.delattr("os.sched_setscheduler", raising=False)
    (tmp_path / "arms.yaml").write_text(ARMS.read_text().replace(*edit))
    assert main(["teleop", "start", str(tmp_path / "arms.yaml"), *words]) == 1
    assert message in capsys.readouterr().err


def test_the_stored_arms_file_opens():
    assert main(["teleop", "check", str(DATA / "formats/arms-1.yaml"), "--leader", "left"]) == 0


def test_closing_a_driver_stops_the_thread(so101):
    with robots.connect("sim", so101) as leader, robots.connect("sim", so101) as follower:
        running = planners.Teleoperation(leader, follower, stop=threading.Event())
    assert running.done


def diagnose(monkeypatch, tmp_path, arm, *words):
    monkeypatch.setattr("planners.cli.diagnose.connect", lambda *_, **__: arm)
    arm.closed = False
    return main(
        ["diagnose", str(ROOT / "examples/wall.yaml"), "--driver", "sim", "-o", str(tmp_path / "d.json"), *words]
    )


def test_diagnose_measures_a_known_lag_and_backlash_in_bounded_steps(so101, monkeypatch, tmp_path):
    arm = BacklashArm(so101, START, backlash=0.006, delay=8)
    assert diagnose(monkeypatch, tmp_path, arm) == 0
    assert not arm.commands
    assert diagnose(monkeypatch, tmp_path, arm, "--steps") == 0
    joints = json.loads((tmp_path / "d.json").read_text())["joints"]
    assert len(joints) == 5
    for row in (row for rows in joints.values() for row in rows):
        assert (row["lag"], row["backlash"]) == pytest.approx((0.08, 0.006), abs=1e-4)
    assert np.abs(np.array(arm.commands) - START).max() <= 0.02 + 0.003 + 1e-9


def test_diagnose_refuses_a_blocked_joint_and_resumes_past_it(so101, monkeypatch, tmp_path, capsys):
    arm = BacklashArm(so101, START, blocked=2)
    assert diagnose(monkeypatch, tmp_path, arm, "--steps") == 1
    assert "--skip elbow_flex" in capsys.readouterr().err
    arm.commands.clear()
    assert diagnose(monkeypatch, tmp_path, arm, "--resume", "--skip", "elbow_flex") == 0
    assert not np.ptp(arm.commands, axis=0)[:3].any()
    shutil.copy(DATA / "formats/diagnosis-1.json", tmp_path / "d.json")
    assert diagnose(monkeypatch, tmp_path, arm, "--resume") == 0


def test_diagnose_counts_bad_readings_and_refuses_drift(so101, monkeypatch, tmp_path, capsys):
    arm = BacklashArm(so101, START, drift=1e-4, flaky=True)
    assert diagnose(monkeypatch, tmp_path, arm, "--steps", "--readings", "100") == 1
    printed = capsys.readouterr()
    assert "10 were lost and 10 repeated" in printed.out
    assert "drifted" in printed.err
    assert not arm.commands


def test_a_shared_id_finds_each_arms_own_calibration_under_xdg_cache_home(so101, tmp_path, monkeypatch, request):
    for variable in ("HF_HOME", "HF_LEROBOT_HOME", "HF_LEROBOT_CALIBRATION"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    buses = [ServoBus(tmp_path / str(homing), START, homing) for homing in range(3)]
    for bus in buses:
        request.addfinalizer(bus.unplug)
    for bus, folder in zip(buses, ("teleoperators/so_leader", "robots/so_follower"), strict=False):
        (saved := tmp_path / "huggingface/lerobot/calibration" / folder).mkdir(parents=True)
        shutil.copy(bus.calibration, saved / "mine.json")
        robots.connect("feetech", so101, port=bus.port, calibration="mine").close()
    with pytest.raises(robots.DriverError, match=r"fits this arm:\n.*so_follower.*\n.*so_leader"):
        robots.connect("feetech", so101, port=buses[2].port, calibration="mine")

    lines = [
        f"  {name}: {{robot: so101, driver: feetech, options: {{port: {bus.port}}}, calibration: mine}}"
        for name, bus in zip("abc", buses, strict=True)
    ]
    arms, roles = tmp_path / "arms.yaml", ["--leader", "a", "--follower", "b"]
    arms.write_text("\n".join(["arms:", *lines[:2]]))
    assert main(["teleop", "start", str(arms), *roles, "--yes", "--duration", "0.1s"]) == 0
    arms.write_text("\n".join(["arms:", *lines]))
    assert main(["teleop", "plan", str(arms), *roles]) == 1, "three arms cannot share two files"
