import json
import math
import threading

import numpy as np
import pytest
import trimesh
from PIL import Image

import cspace
import planners
import robots
from benchmarks.oracle import Oracle, example_robots
from planners.cli.main import main
from planners.problems.wall import SCENE
from robots.control.loop import SimulatedClock
from tests.emulators.servo_bus import ServoBus
from tests.helpers import BUNDLED, MAKERS_SO101, ROOT, as_shape, assert_sound_curve

START, FROM, TO = (0, -1, 0.6, 1, 0, 0.6), (0.22, 0.17, 0.0125), (0.22, -0.17, 0.0125)
CUBE = cspace.Box((0.025, 0.025, 0.025), at=FROM)
STEPS = ["approach", "descend", "grasp", "lift", "transport", "lower", "release", "retreat"]


@pytest.fixture(scope="module")
def space(so101):
    return cspace.Space(so101, SCENE | {"cube": CUBE})


@pytest.fixture(scope="module")
def carry(space):
    return planners.plan_pick(space, START, "cube", TO)


def run(plan, driver, **options):
    return planners.run_pick(plan, driver, clock=SimulatedClock(), **options)


def sim(plan, object_percent=16):
    robot = plan.spaces["approach"].robot
    return robots.connect("sim", robot, start=plan.steps["approach"].start, object_percent=object_percent)


def audit(plan, urdf, count):
    """By coal, with the object where the arm carries it. Only the exempt pairs may touch, and only when they are."""
    whole, first = plan.trajectory, plan.spaces["approach"]
    robot, exempt = first.robot, {frozenset(pair) for pair, why in first.ignored_pairs.items() if "proven" not in why}
    oracle, began = Oracle(urdf, robot, ignored=map(tuple, exempt)), 0.0
    for step, leg in plan.steps.items():
        now = plan.spaces[step]
        for t in np.linspace(0, leg.duration, count):
            q, scene = leg.at(t), dict(now.scene)
            if now.held:
                scene[plan.name] = now.held[plan.name].moved(robot.fk(q) @ now.held[plan.name].at)
            oracle.set_scene(scene)
            touching = oracle.touching(q) | oracle.obstacles_touching(plan.name)
            allowed = {
                p for e in whole.proof.exemptions if e.start - 1e-9 <= began + t <= e.end + 1e-9 for p in e.pairs
            }
            allowed |= {(link, plan.name) for link in robot.gripper.links if now.held}
            allowed |= {(plan.name, "table")} if not now.held else set()
            assert touching <= allowed, (step, t)
        began += leg.duration


def test_the_carry_is_quick_straight_and_within_limits(carry, so101):
    assert list(carry.steps) == STEPS
    assert sum(leg.duration for step, leg in carry.steps.items() if step not in ("grasp", "release")) < 6
    assert_sound_curve(carry.trajectory, (2, 5, 100))
    assert [name for name, _ in carry.trajectory.marks] == STEPS
    np.testing.assert_allclose(carry.target.matrix, robots.Pose(TO).matrix, atol=1e-4)
    for step in ("descend", "lift", "lower", "retreat"):
        trace = so101.fk(carry.steps[step].sample(200)[1]).position
        assert np.ptp(trace, axis=0) == pytest.approx([0, 0, 0.04], abs=1e-3)


@pytest.mark.parametrize("makers", [False, True])
def test_coal_finds_no_collision_on_the_makers_meshes(carry, makers):
    if makers:
        arm = robots.load(MAKERS_SO101, tool="gripper_frame_link", max_velocity=2, max_acceleration=5)
        carry = planners.plan_pick(cspace.Space(arm, SCENE | {"cube": CUBE}), START, "cube", TO)
    audit(carry, MAKERS_SO101, 25)


def test_friction_alone_carries_the_cube(carry, space):
    with robots.connect("mujoco", space.robot, scene=space.scene, start=START, loose=["cube"]) as driver:
        assert run(carry, driver)
        assert not driver.data.eq_active.any()
        assert math.dist(driver.pose_of("cube").position, TO) < 0.01
        assert not any("wall" in pair for pair in driver.contacts)


@pytest.mark.parametrize(
    "shape", [cspace.Box((0.06, 0.03, 0.05)), cspace.Cylinder(0.02, 0.05), cspace.Sphere(0.025)], ids=repr
)
def test_a_panda_carries_other_shapes(shape):
    arm, start, to = robots.load("panda"), [0, -0.8, 0, -2.3, 0, 1.6, 0.8, 0.02], (0.4, -0.3, 0.025)
    scene = {"table": SCENE["table"], "thing": shape.moved(robots.Pose((0.5, 0.2, 0.025), rpy=(0, 0, 0.4)))}
    plan = planners.plan_pick(cspace.Space(arm, scene), start, "thing", to)
    audit(plan, BUNDLED / "panda/panda.urdf", 10)
    with robots.connect("mujoco", arm, scene=scene, start=start, loose=["thing"]) as driver:
        assert run(plan, driver)
        assert math.dist(driver.pose_of("thing").position, to) < 0.01


@pytest.mark.parametrize(("object_percent", "retries"), [(None, 1), (None, 3), (5, 0)])
def test_a_missing_or_wrong_object_is_never_transported(carry, object_percent, retries):
    with sim(carry, object_percent) as driver:
        report = run(carry, driver, **({} if retries == 1 else {"retries": retries}))
        np.testing.assert_allclose(driver.read().q, carry.steps["approach"].end, atol=1e-9)
    assert (bool(report), report.state, report.placement_error) == (False, "failed", None)
    assert [record.state for record in report.log] == ["approach", *["descend", "grasp", "back out"] * (retries + 1)]


@pytest.mark.filterwarnings("ignore:links .* have a <visual>")
def test_a_gripper_that_shuts_at_its_upper_limit():
    urdf, start = example_robots() / "z1_description/urdf/z1.urdf", [-0.7, 1.5, -1.2, 0.6, 0, 0, -0.5]
    arm = robots.load(urdf, max_acceleration=4)
    assert arm.gripper.shut == (0,)
    scene = {"table": SCENE["table"], "cube": cspace.Box((0.03, 0.03, 0.03), at=(0.3, -0.15, 0.015))}
    job = (start, "cube", (0.3, 0.15, 0.015))
    plan = planners.plan_pick(cspace.Space(arm, scene), *job, axis=(1, 0, 0))
    with sim(plan, plan.grip_percent) as driver:
        assert run(plan, driver)
    backwards = robots.load(urdf, max_acceleration=4, gripper={"jointGripper": (-1.5, 0)})
    for robot, axis in ((arm, (0, 0, 1)), (backwards, (1, 0, 0))):
        with pytest.raises(planners.PlanningError, match="'grasp'"):
            planners.plan_pick(cspace.Space(robot, scene), *job, axis=axis)


def test_the_log_tells_each_state(carry):
    with sim(carry) as driver:
        report = run(carry, driver)
    assert [record.state for record in report.log] == STEPS
    assert all(record.duration >= carry.steps[record.state].duration for record in report.log)
    assert report.log[0].ik_iterations > 0
    assert report.placement_error < 1e-4


def test_it_runs_on_servos_and_finds_the_cube_missing(carry, tmp_path):
    bus = ServoBus(tmp_path, np.array(START))
    try:
        robot = carry.spaces["approach"].robot
        with robots.connect("feetech", robot, port=bus.port, calibration=str(bus.calibration)) as driver:
            assert planners.run_pick(carry, driver, retries=0).state == "failed"
    finally:
        bus.unplug()


def test_a_second_look_finds_a_cube_that_has_moved(carry, space):
    moved = CUBE.moved(robots.Pose((0.20, 0.19, 0.0125), rpy=(0, 0, 0.5)))
    with robots.connect(
        "mujoco", space.robot, scene=space.scene | {"cube": moved}, start=START, loose=["cube"]
    ) as driver:
        report = run(carry, driver, look=lambda: driver.pose_of("cube"))
        assert math.dist(driver.pose_of("cube").position, TO) < 0.01
    assert [record.state for record in report.log][:4] == ["approach", "look", "replan", "approach"]


@pytest.mark.parametrize(("seen", "words"), [(None, "was not seen"), ((0.9, 0, 0.0125), "out of reach")])
def test_a_look_that_finds_nothing_usable_fails_without_descending(carry, seen, words):
    with sim(carry) as driver:
        report = run(carry, driver, look=lambda: seen)
    assert words in report.reason
    assert "descend" not in [record.state for record in report.log]


def test_the_stop_flag_and_a_fault_end_it(carry):
    stop = threading.Event()
    with sim(carry) as driver:
        assert run(carry, driver, stop=stop, look=lambda: stop.set() or FROM).state == "stopped"
    with sim(carry) as driver, pytest.raises(robots.DriverError) as error:
        run(carry, driver, look=lambda: driver.inject("blocked") or FROM)
    assert "'descend'" in error.value.__notes__[0]


def test_taught_poses_work_as_well(carry, space):
    taught = {"pick_at": carry.steps["lift"].start, "place_at": carry.steps["lower"].end}
    plan = planners.plan_pick(space, START, "cube", **taught)
    np.testing.assert_allclose(plan.target.position, TO, atol=1e-4)
    np.testing.assert_allclose(plan.steps["lift"].start, taught["pick_at"], atol=1e-3)
    with pytest.raises(planners.PlanningError, match=r"'grasp'.*between the open jaws"):
        planners.plan_pick(space, START, "cube", TO, pick_at=START)


@pytest.mark.parametrize(
    ("change", "to", "words"),
    [
        ({}, (0.22, -0.17, 0.008), r"'lower'.*'cube' touches 'table'"),
        ({}, (0.8, 0, 0.0125), r"'lower'.*out of reach"),
        ({"cube": CUBE.moved((0.7, 0, 0.0125))}, TO, r"'descend'.*out of reach"),
        ({"cube": cspace.Box((0.2, 0.2, 0.02), at=(0.15, 0.3, 0.01))}, TO, r"'grasp'.*does not fit"),
        ({"lid": cspace.Box((0.1, 0.1, 0.002), at=(0.22, 0.17, 0.06))}, TO, r"'descend'.*'lid'"),
        ({"lid": cspace.Box((0.1, 0.1, 0.002), at=(0.22, -0.17, 0.06))}, TO, r"'lower'.*'lid'"),
    ],
)
def test_a_failure_names_its_step(space, change, to, words):
    with pytest.raises(planners.PlanningError, match=words):
        planners.plan_pick(space.with_scene(space.scene | change), START, "cube", to)


def test_a_resting_object_is_exempt_only_as_it_leaves(carry, so101):
    holding, q = carry.spaces["lift"], carry.steps["lift"].start
    for shift, works in (((0, 0, 0.03), True), ((0, 0.02, 0), False), ((0, 0, -0.001), False)):
        goal = planners.PoseGoal(robots.Pose(shift) @ so101.fk(q), angle_tolerance=0.01)
        for options in ({}, {"max_tool_speed": 0.05}):
            if works:
                line = planners.plan_line(holding, q, goal, **options)
                (stretch,) = line.proof.exemptions
                assert so101.fk(line.at(stretch.end)).position[2] - so101.fk(q).position[2] < 0.001
            else:
                with pytest.raises(planners.PlanningError, match="'cube' touches 'table'"):
                    planners.plan_line(holding, q, goal, **options)


def test_a_lift_that_swings_the_object_into_its_support_is_refused():
    arm, q = robots.load("panda"), np.array([0, -0.4, 0, -2.2, 0, 1.8, 0.8, 0.02])
    tool = arm.fk(q).position
    floor, post = trimesh.creation.box((0.6, 0.6, 0.01)), trimesh.creation.box((0.004, 0.004, 0.05))
    fixture = floor + post.apply_translation((0.2, 0.019, 0.03))
    scene = {"bar": cspace.Box((0.5, 0.01, 0.06), at=tool), "fixture": as_shape(fixture, at=tool - (0, 0, 0.0349))}
    holding = cspace.Space(arm, scene).attach("bar", q)

    def lift(yaw):
        turned = robots.Pose(np.add(tool, (0, 0, 0.003)), rpy=(0, 0, yaw)) @ robots.Pose(-tool) @ arm.fk(q)
        return planners.plan_line(holding, q, planners.PoseGoal(turned))

    assert lift(0).proof.exemptions
    with pytest.raises(planners.PlanningError, match="'bar' touches 'fixture'"):
        lift(1.0)


def test_the_pick_command(no_waiting, tmp_path, capsys):
    problem = str(ROOT / "examples/carry.yaml")
    assert main(["pick", problem, "--json", "-o", str(tmp_path / "carry.gif")]) == 0
    assert json.loads(capsys.readouterr().out)["state"] == "done"
    with Image.open(tmp_path / "carry.gif") as animation:
        assert animation.n_frames > 50
    assert main(["pick", problem, "--set", "object_percent=0"]) == 1
    assert "attempt 2 of 2" in capsys.readouterr().out


def sweep(capsys, *words):
    assert main(["sweep", "--json", *words]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_sweep_follows_the_closed_form(capsys, tmp_path):
    rows = sweep(capsys, "-n", "150", "--noise", "0", "10mm", "--seed", "1", "-o", str(tmp_path / "plot.png"))
    assert [(row["noise"], row["episodes"]) for row in rows] == [(0, 150), (0.01, 150)]
    assert (rows[0]["success_rate"], rows[0]["mean_placement_error"]) == pytest.approx((1, 0), abs=1e-5)
    assert rows[1]["success_rate"] == pytest.approx(1 - math.exp(-0.5), abs=0.1)
    assert rows[1]["mean_placement_error"] == pytest.approx(0.0063, abs=0.001)
    assert (tmp_path / "plot.png").exists()


def test_processes_give_the_same_rows(capsys, monkeypatch):
    alone = sweep(capsys, "-n", "30", "--noise", "8mm")
    monkeypatch.setattr("planners.cli.sweep._EPISODES_A_PROCESS", 15)
    assert sweep(capsys, "-n", "30", "--noise", "8mm") == alone


def test_a_second_look_raises_success_and_a_seed_repeats(capsys):
    words = "-n", "20", "--noise", "20mm", "--second-look", "2mm"
    assert sweep(capsys, *words) == sweep(capsys, *words)
    assert sweep(capsys, *words)[0]["success_rate"] == 1
    assert sweep(capsys, str(ROOT / "examples/carry.yaml"), "-n", "3", "--noise", "1mm")[0]["success_rate"] == 1


@pytest.fixture(scope="module")
def carton_job(ur5e):
    arm = ur5e.with_tool(cspace.Cylinder(0.04, 0.12, at=(0, 0, 0.06)), tcp=(0, 0, 0.12), mass=0.8)
    scene = {
        "conveyor": cspace.Box((0.3, 0.8, 0.3), at=(0.55, -0.4, -0.15)),
        "pallet": cspace.Box((0.45, 0.35, 0.1), at=(0.1, 0.55, -0.25)),
        "carton": cspace.Box((0.2, 0.15, 0.12), at=(0.55, -0.3, 0.06)),
    }
    space, place = cspace.Space(arm, scene), robots.Pose((0.2, 0.5, -0.14))
    return planners.plan_pick(space, (0, -1.57, 1.57, -1.57, -1.57, 0), "carton", place, approach=0.15, blend=0.15)


def in_mujoco(job, **options):
    space = job.spaces["approach"]
    return robots.connect("mujoco", space.robot, start=job.trajectory.start, **{"scene": space.scene} | options)


@pytest.mark.parametrize("hold", [None, bool])
def test_suction_carries_a_carton_in_mujoco(carton_job, hold):
    with in_mujoco(carton_job, loose=["carton"]) as driver:
        assert planners.run_pick(carton_job, driver, hold=hold, clock=SimulatedClock())
        np.testing.assert_allclose(driver.pose_of("carton").matrix, carton_job.target.matrix, atol=2e-3)
        assert not driver.suction(True)


@pytest.mark.parametrize(
    ("options", "hold", "words"),
    [
        ({}, bool, "loose=['carton']"),
        ({"scene": {}}, None, "scene="),
        ({"loose": ["carton"]}, lambda on: False, "did not take hold"),
    ],
)
def test_a_carton_that_stays_on_its_conveyor_is_a_failure(carton_job, options, hold, words):
    with in_mujoco(carton_job, **options) as driver:
        report = planners.run_pick(carton_job, driver, hold=hold, retries=0, clock=SimulatedClock())
    assert report.state == "failed" and words in report.reason


def test_an_object_that_is_dropped_in_mujoco_is_a_failure(carton_job):
    class Leaking(SimulatedClock):
        def sleep(self, seconds):
            if driver.pose_of("carton").position[2] > 0.1:
                driver.suction(False)
            super().sleep(seconds)

    with in_mujoco(carton_job, loose=["carton"]) as driver:
        report = planners.run_pick(carton_job, driver, clock=Leaking())
    assert report.state == "failed" and "mm from its target" in report.reason
