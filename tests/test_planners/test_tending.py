"""A machine holds a part until the tool has it, and has it before the tool lets go."""

import pickle
import threading

import numpy as np
import pytest
import shapely
import trimesh
from matplotlib.colors import to_rgb
from PIL import Image
from scipy.spatial import ConvexHull

import cspace
import planners
import robots
from cspace.maps.plots import obstacle_colours
from planners import EditScene, Output, Pick, Place, Wait
from planners.problems import spelling
from planners.view.page.timeline import step_in_words
from planners.view.step_edits import rebuilt
from robots.control.loop import SimulatedClock
from robots.drivers.mujoco_sim.geoms import Geoms
from tests.test_planners.test_running_programs import CUBE, HOME, TABLE
from tests.test_robots.test_handover import PANDA_READY

SPOT = (0.45, -0.2, 0.02)
IN_TURN = [("hold", True), ("chuck", False), ("hold", True), ("chuck", True), ("hold", False)]


def tending(seconds=0.3):
    opening, shutting = ([Output("chuck", value), Wait(seconds)] for value in (False, True))
    return [Pick("cube", while_gripping=opening), Place("cube", SPOT, while_gripping=shutting)]


def with_cup(**keywords):
    return robots.load("ur5e", **keywords).with_tool(cspace.Cylinder(0.015, 0.1, at=(0, 0, 0.05)), tcp=(0, 0, 0.1))


@pytest.fixture(scope="module")
def bench(panda):
    return cspace.Space(panda, {"table": TABLE, "cube": CUBE})


@pytest.fixture(scope="module")
def job(bench):
    return planners.plan_program(bench, PANDA_READY, tending())


def run(program, has_part=True, chuck=lambda value: None, **keywords):
    """The report; and each call, with its time and the arm's pose."""
    calls, clock = [], SimulatedClock()
    with robots.connect("sim", program.space.robot, start=program.trajectory.start) as driver:

        def note(*call):
            calls.append((call, clock.monotonic(), driver.read().q))

        keywords |= {"outputs": {"chuck": lambda value: note("chuck", value) or chuck(value)}, "clock": clock}
        report = planners.run_program(program, driver, hold=lambda on: note("hold", on) or has_part, **keywords)
    return report, *zip(*calls, strict=True)


@pytest.mark.parametrize(("has_jaws", "seconds", "margin"), [(True, 0.3, 0.005), (False, 0.3, 0.03), (False, 0, 0.005)])
def test_the_chuck_is_switched_at_rest_while_the_tool_grips(bench, has_jaws, seconds, margin):
    space = cspace.Space(bench.robot if has_jaws else with_cup(), bench.scene, margin=margin)
    program = planners.plan_program(space, PANDA_READY if has_jaws else HOME, tending(seconds))
    assert planners.verify(space, program)
    report, calls, times, poses = run(pickle.loads(pickle.dumps(program)))
    assert report and list(calls) == IN_TURN
    np.testing.assert_allclose([poses[1], poses[3]], [poses[0], poses[4]], atol=1e-9)
    assert times[4] - times[3] >= seconds - 0.011


def test_a_failed_grasp_leaves_the_chuck_shut(job):
    report, calls, *_ = run(job, has_part=False)
    assert report.step == 0 and calls == (("hold", True), ("hold", False))


def test_the_tool_keeps_hold_after_a_stop_or_a_fault_of_the_chuck(bench):
    steps, stop = [Pick("cube"), Place("cube", SPOT, while_gripping=[Output("chuck", True)])], threading.Event()
    program = planners.plan_program(bench, PANDA_READY, steps)
    report, calls, *_ = run(program, chuck=lambda _: stop.set(), stop=stop)
    assert report.step == 1 and calls == (("hold", True), ("hold", True), ("chuck", True))
    holds = []
    with robots.connect("sim", bench.robot, start=PANDA_READY) as driver, pytest.raises(ZeroDivisionError):
        keywords = {"outputs": {"chuck": lambda _: 1 / 0}, "hold": lambda on: holds.append(on) or True}
        planners.run_program(program, driver, clock=SimulatedClock(), **keywords)
    assert holds == [True, True]


def test_jaws_keep_their_grip_meanwhile_in_mujoco(bench, job):
    seen = []
    with robots.connect("mujoco", bench.robot, start=PANDA_READY, scene=bench.scene, loose=["cube"]) as driver:
        outputs = {"chuck": lambda _: seen.append(driver.pose_of("cube").position)}
        assert planners.run_program(job, driver, outputs=outputs, clock=SimulatedClock())
    np.testing.assert_allclose(seen, [CUBE.at.position, SPOT], atol=0.002)


def test_a_file_and_the_viewer_keep_the_steps(tmp_path, panda):
    written = [spelling.step(panda, step, spelling.Geometry()) for step in tending()]
    assert written[0] == {"pick": "cube", "while_gripping": [{"output": {"chuck": False}}, {"wait": 0.3}]}
    (tmp_path / "job.yaml").write_text(
        "robot: panda\nprogram:\n- {pick: cube, while_gripping: [output: {chuck: off}, wait: 300ms]}\n"
        "scene: {cube: {box: [0.04, 0.04, 0.04], at: [0.45, 0.2, 0.02]}}"
    )
    (pick,) = planners.load_problem(tmp_path / "job.yaml").program
    assert spelling.step(panda, pick, spelling.Geometry()) == written[0]
    assert step_in_words(rebuilt(pick, speed=0.5)) == "pick cube (output chuck = false, wait)"


@pytest.mark.parametrize("steps", [Wait(1), [EditScene({"cube": None})], [HOME], [Wait(1, name="a")]])
def test_only_plain_outputs_and_waits_are_taken(steps):
    with pytest.raises(planners.PlanningError, match="while_gripping"):
        Place("cube", SPOT, while_gripping=steps)


def test_it_is_refused_without_a_handler_or_among_moving_obstacles(bench, job):
    with (
        robots.connect("sim", bench.robot, start=PANDA_READY) as driver,
        pytest.raises(planners.PlanningError, match=r"step 0 \(Pick\).*'chuck' has no handler"),
    ):
        planners.run_program(job, driver)
    ball = cspace.Moving(cspace.Sphere(0.01, at=(2, 0, 0)), (0.1, 0, 0))
    with pytest.raises(planners.PlanningError, match=r"step 0 \(Pick\).*among Moving"):
        planners.plan_program(bench.with_scene(bench.scene | {"ball": ball}), PANDA_READY, tending())


@pytest.fixture(scope="module")
def passing():
    """One arm clamps the cube in a fixture, and the other takes it out."""
    arms = {"a": with_cup(), "b": with_cup(base=robots.Pose((1.1, 0, 0), rpy=(0, 0, np.pi)))}
    space, (pick, place) = cspace.Space(robots.combine(arms), {"table": TABLE, "cube": CUBE}), tending()
    first = planners.plan_program(space, HOME * 2, [Pick("cube"), place, HOME], joints="a")
    second = planners.plan_program(first.space, HOME * 2, [pick], joints="b")
    return arms, space, planners.coordinate(space, {"a": first, "b": second})


def test_a_schedule_passes_a_part_on_through_a_clamp(passing):
    (arms, _, schedule), calls = passing, []
    hold = {name: lambda on, name=name: calls.append((name, on)) or True for name in arms}
    with robots.connect("sim", arms["a"], start=HOME) as a, robots.connect("sim", arms["b"], start=HOME) as b:
        keywords = {"outputs": {"chuck": calls.append}, "hold": hold, "clock": SimulatedClock()}
        assert planners.run_program(schedule, {"a": a, "b": b}, **keywords)
    assert calls == [("a", True), ("a", True), True, ("a", False), ("b", True), False]


def test_a_schedule_is_drawn_with_its_objects_and_needs_no_verifying(passing, tmp_path):
    _, space, schedule = passing
    planners.draw(space, schedule, tmp_path / "cell.gif")
    colour, places = np.multiply(to_rgb(obstacle_colours(space.scene)["cube"]), 255), []
    with Image.open(tmp_path / "cell.gif") as picture:
        for frame in (0, picture.n_frames - 1):
            picture.seek(frame)
            places.append(np.argwhere(np.abs(np.array(picture.convert("RGB")) - colour).max(axis=2) < 8).mean(axis=0))
    assert np.linalg.norm(places[1] - places[0]) > 20
    with pytest.raises(planners.PlanningError, match=r"proven as it is made.*coordinate its jobs again"):
        planners.verify(space, schedule)


def test_a_place_by_the_wrong_arm_names_the_one_that_holds(passing):
    space, place = passing[1], Place("cube", SPOT, joints="b")
    held = planners.plan_program(space, HOME * 2, [Pick("cube")], joints="a")
    for own, start, steps in ((space, HOME * 2, [Pick("cube"), place]), (held.space, held.trajectory.end, [place])):
        with pytest.raises(planners.PlanningError, match=r"\(Place\).*'cube' is held by 'a'"):
            planners.plan_program(own, start, steps, joints="a")


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (
            EditScene({"door": cspace.Box((0.01, 1, 1), at=(0.45, 0, 0.7))}),
            "'door'; move the arm clear before this step$",
        ),
        (
            Place("cube", (0.45, -0.2, 0)),
            "its centre, so its bottom is 20 mm below the top of 'table'.*height of 0.02$",
        ),
        (Place("cube", (0.7, 0, 0.7)), r"reaches \(0.7, 0.0, 0.7\), but cannot hold 'cube' there.*give a Pose"),
    ],
)
def test_an_error_gives_the_way_out(bench, step, words):
    with pytest.raises(planners.PlanningError, match=words):
        planners.plan_program(bench, PANDA_READY, [Pick("cube"), step])


def test_jaws_that_shut_on_nothing_in_sim_say_what_it_needs(job):
    with robots.connect("sim", job.space.robot, start=PANDA_READY) as driver:
        report = planners.run_program(job, driver, outputs={"chuck": print}, clock=SimulatedClock())
    assert "stopped at 0%" in report.reason and "object_percent=5" in report.reason and "hold=" in report.reason


def test_a_concave_jaw_is_cut_up_for_mujoco():
    outline = shapely.box(0, 0, 0.1, 0.06) - shapely.box(0.02, 0.01, 0.1, 0.06)
    tiles = cspace.Prism(outline, 0.03).tiles
    jaw = trimesh.creation.extrude_triangulation(*_indexed(tiles), 0.03)
    hulls = [ConvexHull(geom.hull) for geom in Geoms(cuts=True).mesh(cspace.Mesh(jaw.vertices, jaw.faces))]
    assert outline.area * 0.03 - 1e-12 <= sum(hull.volume for hull in hulls) < 1.05 * outline.area * 0.03
    for point in jaw.triangles_center:
        assert any((hull.equations @ np.append(point, 1)).max() < 1e-9 for hull in hulls)


def _indexed(tiles):
    corners, faces = np.unique(tiles.reshape(-1, 2), axis=0, return_inverse=True)
    return corners, faces.reshape(-1, 3)


def test_a_hollow_that_mujoco_fills_is_named_as_the_cause(bench):
    ring = trimesh.creation.annulus(0.15, 0.17, 0.05)
    space = bench.with_scene({"pipe": cspace.Mesh(ring.vertices, ring.faces, at=(0.31, 0, 0.3))})
    motion = planners.plan_line(space, PANDA_READY, robots.Pose((0, 0, -0.17)) @ space.robot.fk(PANDA_READY))
    with (
        robots.connect("mujoco", space.robot, start=PANDA_READY, scene=space.scene) as driver,
        pytest.raises(robots.DriverError, match=r"these touched: .*finger and pipe.*convex hulls"),
    ):
        robots.execute(motion, driver, clock=SimulatedClock())


def test_the_chuck_does_not_shut_on_a_part_that_was_dropped(job):
    answers, fired = iter([True, False]), []
    with robots.connect("sim", job.space.robot, start=PANDA_READY) as driver:
        keywords = {"outputs": {"chuck": fired.append}, "clock": SimulatedClock()}
        report = planners.run_program(job, driver, hold=lambda on: next(answers), **keywords)
    assert not report and "no longer has 'cube'" in report.reason and report.step == 1 and fired == [False]


def test_in_mujoco_a_drop_is_noticed_before_the_machine_is_started():
    space, fired = cspace.Space(with_cup(), {"table": TABLE, "cube": CUBE}), []
    program = planners.plan_program(space, HOME, [Pick("cube"), Place("cube", SPOT), Output("cycle", 1)])
    with robots.connect("mujoco", space.robot, scene=space.scene, start=HOME, loose=["cube"]) as driver:

        def guard(*_):
            if driver.pose_of("cube").position[1] < 0.1:
                driver.suction(False)

        report = planners.run_program(
            program, driver, outputs={"cycle": fired.append}, guard=guard, clock=SimulatedClock()
        )
    assert not report and "from its target" in report.reason and report.step == 1 and not fired


def test_a_pick_from_above_that_cannot_be_reached_says_how_to_come_in_another_way():
    space = cspace.Space(with_cup(), {"part": cspace.Box((0.04,) * 3, at=(0.6, 0, 0.75))})
    with pytest.raises(planners.UnreachableError, match="unless you give direction="):
        planners.plan_program(space, HOME, [Pick("part")])
    assert planners.plan_program(space, HOME, [Pick("part", direction=(1, 0, 0))])
