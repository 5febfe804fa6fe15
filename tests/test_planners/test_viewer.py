"""The viewer in a real browser. Set CSPACE_SCREENSHOTS to a folder to keep pictures of each step."""

import io
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from scipy.spatial.distance import pdist

import cspace
import planners
import robots
from benchmarks.oracle import example_robots
from benchmarks.schedules import table
from planners.cli.main import main
from planners.problems.wall import GOAL, SCENE, START
from planners.view.projection import GOAL_COLOUR, GREY
from planners.view.showing import opened
from robots import catalog
from robots.control.loop import SimulatedClock
from tests.helpers import BELT, DATA, PANDA_READY, ROOT, viewer_opening

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
# The page may reach this machine's loopback address, and nothing else.
FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# The columns of pixels between the two panels.
VIEW = slice(370, 880)
SCREENSHOTS = os.environ.get("CSPACE_SCREENSHOTS")
# With no GPU, a frame takes seconds, so WebGL draws only while a test takes a picture. The light from the
# surroundings is worked out only for pictures that are kept.
DRAW_ON_REQUEST = """
const gl = WebGL2RenderingContext.prototype;
for (const name of Object.getOwnPropertyNames(gl).filter((name) => /^(draw(Arr|Ele)|clear$|blit)/.test(name))) {
    const draw = gl[name];
    gl[name] = function (...values) {
        const isLighting = this.getParameter(this.FRAMEBUFFER_BINDING) && !this.isEnabled(this.DEPTH_TEST);
        if (window.isDrawing || (window.isLit && isLighting)) draw.apply(this, values);
    };
}
"""
# In milliseconds. On a busy machine, a frame with its pixels is very slow.
PATIENCE = 120_000
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM and not os.environ.get("CSPACE_NEED_BROWSER"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS) as browser:
        yield browser


class Page:
    """Each action waits until the viewer has answered it, so no test depends on how long that takes."""

    def __init__(self, page, viewer):
        self.page, self.viewer = page, viewer
        self.status, self.ring, self.dot = (self.part(name) for name in ("status", "goal", "arm"))
        self.steps = self.part("timeline").get_by_role("button")
        self.answered()

    def part(self, name):
        return self.page.locator(f"#cspace-{name}")

    def says(self, pattern):
        expect(self.status).to_contain_text(re.compile(pattern))

    def answered(self):
        self.frames()
        expect(self.page.locator("body")).to_have_attribute("data-waiting", "0")

    def frames(self, count=1):
        self.page.evaluate("async (count) => { while (count--) await new Promise(requestAnimationFrame); }", count)

    def click(self, text):
        self.page.get_by_text(text, exact=True).filter(visible=True).first.click()
        self.answered()

    def field(self, label):
        return self.page.get_by_label(label, exact=True).filter(visible=True)

    def type(self, label, text, then="Enter", delay=0):
        """Key by key, over what is there."""
        self.field(label).select_text()
        self.page.keyboard.type(str(text), delay=delay)
        expect(self.field(label)).to_have_value(str(text))
        if then:
            self.page.keyboard.press(then)
            self.answered()

    def type_all(self, label, *values):
        for part, value in zip(("roll", "pitch", "yaw") if "rpy" in label else "xyz", values, strict=True):
            self.type(f"{label} {part}", value, "Tab")

    def reads(self, label):
        return np.array([float(self.field(f"{label} {part}").input_value()) for part in "xyz"])

    def choose(self, label, option):
        self.field(label).select_option(label=option)
        self.answered()

    def choose_step(self, row):
        self.steps.nth(row).click()
        self.answered()

    def play(self):
        self.click("Play")
        expect(self.field("Time (s) slider")).to_have_value("1")

    def pixel(self, point):
        """Where a point of the world is on the page."""
        (client,) = self.viewer._server.get_clients().values()
        camera, box = client.camera, self.page.locator("canvas").first.bounding_box()
        x, y, z = robots.Pose(camera.position, xyzw=np.roll(camera.wxyz, -1)).inverse() @ np.array(point, float)
        scale = box["height"] / 2 / np.tan(camera.fov / 2) / z
        return box["x"] + box["width"] / 2 + x * scale, box["y"] + box["height"] / 2 + y * scale

    def click_at(self, point):
        self.frames(3)
        self.page.mouse.click(*self.pixel(point))

    def square(self, pose, axes=(1, 0, 1)):
        """The middle of the square with which a handle moves along two of its own axes."""
        return pose @ (np.array(axes) * 0.243 * self.viewer._session.size / 5)

    def drag(self, grabbed, by):
        self.frames(3)
        self.page.mouse.move(*self.pixel(grabbed))
        self.page.mouse.down()
        self.page.mouse.move(*self.pixel(grabbed + by), steps=3)
        self.page.mouse.up()

    def comes_to(self, label, position):
        """To within a few pixels."""
        self.page.wait_for_function(
            """([label, wanted]) => [..."xyz"].every((axis, index) =>
                Math.abs(document.querySelector(`[aria-label="${label} ${axis}"]`).value - wanted[index]) < 0.004)""",
            arg=[label, list(map(float, position))],
        )

    def picture(self, name):
        self.page.evaluate("window.isDrawing = true")
        # The page draws only when something changes.
        self.page.set_viewport_size({"width": self.page.viewport_size["width"] ^ 1, "height": 720})
        self.frames(3)
        shot = self.page.screenshot(path=SCREENSHOTS and f"{SCREENSHOTS}/{name}.png")
        self.page.evaluate("window.isDrawing = false")
        return np.array(Image.open(io.BytesIO(shot)).convert("RGB"), int)[:, VIEW]

    def keep(self, name):
        if SCREENSHOTS:
            self.page.wait_for_timeout(500)
            self.picture(name)

    def shows_red(self, name):
        for _ in range(4):
            view = self.picture(name)
            if ((view[..., 0] > 30) & (view[..., 1:].max(axis=2) < view[..., 0] / 8)).sum() > 200:
                return
        raise AssertionError("no link is red")


@pytest.fixture
def visit(browser):
    @contextmanager
    def visiting(viewer):
        with viewer, browser.new_page(viewport={"width": 1280, "height": 720}) as page:
            page.set_default_timeout(PATIENCE)
            page.add_init_script(f"window.isLit = {int(bool(SCREENSHOTS))}; {DRAW_ON_REQUEST}")
            page.goto(viewer.url)
            page.add_style_tag(content=".mantine-Notifications-root { display: none }")
            yield Page(page, viewer)

    return visiting


@pytest.fixture
def view(visit):
    return lambda *words: visit(opened(viewer_opening(*words), 0))


def test_typing_key_by_key_gives_the_first_plan_again(view):
    with view() as page:
        page.says("A proven motion .* A\\* found the route on the map, because")
        page.keep("wall")
        first, ring = page.status.inner_text(), page.ring.get_attribute("cx")
        for text, message, colour in (("0.26", "no plan: .*'wall'", GREY), ("372mm", re.escape(first), GOAL_COLOUR)):
            page.type("Target (m) x", text)
            page.says(message)
            expect(page.status).not_to_contain_text(re.compile("Pose|=|Error"))
            expect(page.ring).to_have_attribute("stroke", colour)
            page.keep(f"typed-{text}")
        assert page.ring.get_attribute("cx") == ring != page.dot.get_attribute("cx")
        page.click("Play")
        page.type("shoulder_lift (deg)", "-0.5", then=None, delay=100)
        expect(page.dot).to_have_attribute("cx", ring)
        page.page.keyboard.press("Enter")
        page.type("elbow_flex (deg)", "-0.25rad")
        assert page.viewer._session.question.problem.goals[0][1:3] == pytest.approx([np.radians(-0.5), -0.25])
        page.type("elbow_flex (deg)", "-200")
        expect(page.part("refused")).to_contain_text("goes from -96.83 to 96.83 deg")
        expect(page.field("elbow_flex (deg)")).to_have_value("-14.3")
        page.click("File")
        page.click("Back to the beginning")
        page.says(re.escape(first))

        page.click("Straight move")
        page.says("The straight move stops")
        page.play()
        page.shows_red("straight")


def stage_at(viewer, time):
    """With no browser."""
    viewer._respond([("time", lambda: viewer._go_to(time))])
    return viewer._stage


def test_a_program_is_played_with_what_it_adds_and_removes():
    with opened(viewer_opening(DATA / "formats/problem-1-program.yaml"), 0) as viewer:
        shown = stage_at(viewer, 99)._objects
        assert shown.keys() == {"table", "cube"}
        np.testing.assert_allclose(shown["cube"].frame.position, (0.45, -0.2, 0.02), atol=1e-3)


def test_what_is_carried_can_be_seen_and_told_from_its_goal():
    with opened(viewer_opening(ROOT / "examples/carry.yaml"), 0) as viewer:
        stage = stage_at(viewer, viewer._session.answer.duration / 2)
        red, green, _ = stage._objects["cube"].meshes[0][0].color
        assert red > green and stage._bodies["gripper_link"].meshes[0][0].opacity < 0.5
        assert "cube" in [label.text for label in stage._labels if label.visible]
        assert stage._floor.visible and stage._floor.position[2] < 0


def test_labels_at_one_place_are_joined():
    with opened(viewer_opening(ROOT / "examples/waypoints.yaml"), 0) as viewer:
        labels = [label for label in viewer._stage._labels if label.visible]
        assert any({"start", "back"} <= set(label.text.split(", ")) for label in labels)
        assert pdist([label.position for label in labels]).min() > 0.1


def test_handles_are_dragged_into_obstacles_and_out_again(view):
    with view() as page:
        session = page.viewer._session
        first, into = page.reads("Target (m)"), session.target.pose.rotation @ (0.08, 0, -0.08)
        for by, place, message in ((into, first + into, "no plan: .*'wall'"), (-into, first, "A proven motion")):
            page.drag(page.square(session.target.pose), by)
            page.comes_to("Target (m)", place)
            page.says(message)
            page.keep(f"dragged-{by[0]}")

        page.click_at((0.1, -0.15, 0))
        expect(page.part("selected")).to_contain_text("table")
        expect(page.field("Size (m) x")).to_have_value("1.2")
        page.keep("selected")
        page.click("Goal")
        expect(page.part("selected")).to_have_text("Selected: the goal")
        assert page.viewer._ends.pose._handle.visible

        # Sunk into the table, all of the wall's handle is hidden.
        page.click_at((0.26, -0.1, 0.12))
        expect(page.field("Size (m) x")).to_have_value("0.02")
        page.type("Place (m) z", "-0.05")
        page.click_at(page.square(session.shape.at))
        page.drag(page.square(session.shape.at), np.array([0, 0, 0.1]))
        page.comes_to("Place (m)", (0.26, 0, 0.05))
        assert session.obstacle == "wall"


def test_a_program_is_edited_saved_reopened_and_planned(view, tmp_path):
    source = tmp_path / "weld.yaml"
    text = (ROOT / "examples/weld.yaml").read_text()
    source.write_text(text.replace("  - wait: 0.3s", "  # Let the pool form.\n  - wait: 0.3s  # by trial"))
    with view(source) as page:
        planned = planners.load_problem(source).plan_program()
        expect(page.steps).to_have_count(9)
        for row, step in zip(page.steps.all_inner_texts(), planned.steps, strict=True):
            assert row.split()[-2:] == [f"{step.start_time:.2f}", f"{step.end_time - step.start_time:.2f}"]
        page.choose_step(5)
        page.keep("viewer")
        page.choose_step(0)
        page.type("Target (m) y", "-0.08", delay=60)
        page.type("Blend (m)", "15mm")
        page.choose_step(3)
        page.type("Wait (s)", "450ms")
        page.click("Earlier")
        page.choose_step(6)
        page.click("Delete")
        page.choose_step(6)
        page.choose("Add a step", "line")
        page.type("Step name", "<i>clear</i>")
        page.type("Target (m) z", "-5cm")
        page.says("There is no plan: step 7 \\(line")
        expect(page.steps.nth(7)).to_have_class(re.compile("failed"))
        page.keep("failed-step")
        page.type("Target (m) z", "15cm")
        pose = page.viewer._session.target.pose
        page.drag(page.square(pose, (1, 1, 0)), pose.rotation[:, 1] * 0.08)
        page.comes_to("Target (m)", pose @ np.array([0, 0.08, 0]))
        page.says("A proven program")
        page.click("File")
        page.click("Save as a problem file")
        expect(page.part("saved")).to_have_text(f"Saved {tmp_path / 'weld-edited.yaml'}.")
        rows, added = page.steps.all_inner_texts(), page.viewer._session.target.pose.position
    saved = tmp_path / "weld-edited.yaml"
    text, program = saved.read_text(), planners.load_problem(saved).plan_program()
    assert text.startswith("# A UR5e welds") and "{at: [0.45, -0.08, 0.1], direction: &down [0, 0, -1]}" in text
    assert "  # Let the pool form.\n  - wait: 0.45  # by trial\n  - output: {arc: true}\n" in text
    assert "arc: false" not in text and text.endswith("  - move: *home\n")
    reached = program.space.robot.fk(program.trajectory.at(program.steps["<i>clear</i>"].end_time)).position
    np.testing.assert_allclose(reached, added, atol=2e-4)
    with view(saved) as page:
        expect(page.steps).to_have_text(rows, use_inner_text=True)


def test_constraints_and_margins_that_gave_way_are_shown(panda, visit):
    tool = panda.fk(PANDA_READY).position
    space = cspace.Space(panda, {"ball": cspace.Sphere(0.06, at=tool + np.array([0, 0.2, -0.07]))}, margin=0.02)
    space = space.with_cone((0, 0, -1), 0.3).with_constraint(cspace.PoseRegion(z=(0.4, 0.6)))
    space = space.with_constraint(cspace.KeepInside(cspace.Box((1.2, 1.1, 1.1), at=(0.2, 0, 0.5))))
    near = planners.PoseGoal(robots.Pose((0, 0.2, 0)) @ panda.fk(PANDA_READY))
    program = planners.plan_program(space, PANDA_READY, [planners.Wait(1), near, list(PANDA_READY)])
    with visit(viewer := planners.show(space, program, port=0, wait=False)) as page:
        expect(page.steps.filter(has_text="◆")).to_have_text([re.compile("^1")])
        page.click("Limits")
        for words in ("within 17.2° of (0, 0, -1)", "z from 0.4 to 0.6 m", "inside a box", "mm from 'ball'"):
            expect(page.part("rules")).to_contain_text(words)
        page.click(f"At {program.steps[1].end_time:.2f} s")
        assert viewer._time == pytest.approx(program.steps[1].end_time)
        heights = viewer._stage._lines["constraints"].points[..., 2]
        assert {0.4, 0.6, -0.05, 1.05} <= set(heights.astype(float).round(4).ravel())
        marker = viewer._stage._lines["gave way"].points.mean(axis=(0, 1))
        assert 0.06 < np.linalg.norm(marker - space.scene["ball"].at.position) < 0.07
        page.keep("constraints")


def test_moving_obstacles_follow_their_courses_until_they_are_picked(view, tmp_path):
    (tmp_path / "belt.yaml").write_text(BELT)
    with view(tmp_path / "belt.yaml") as page:
        page.says("A proven program")
        expect(page.part("key")).to_contain_text("What moves has no shadow")
        bodies = dict(page.viewer._stage._objects)
        page.type("Time (s)", "0.5")
        np.testing.assert_allclose(bodies["part"].frame.position, (0.5, -0.375, 0.02), atol=1e-6)
        page.keep("belt")
        page.click_at((0.5, -0.455, 0.04))
        expect(page.part("selected")).to_contain_text("behind")
        page.type("Place (m) y", "-0.6")
        page.type("Size (m) z", "30mm")
        page.says("A proven program")
        page.type("Time (s)", 99)
        shown, duration = page.viewer._stage._objects, page.viewer._session.answer.duration
        np.testing.assert_allclose(shown["behind"].frame.position, (0.5, -0.6 + 0.25 * duration, 0.02), atol=1e-6)
        np.testing.assert_allclose(shown["part"].frame.position, (0.1, 0.55, 0.02), atol=2e-3)
        assert shown["gate"] is bodies["gate"]
        page.keep("belt-end")


def test_a_schedule_is_played_with_a_dot_on_its_map(visit):
    space, _, jobs = table(3, 0, 1)
    schedule = planners.coordinate(space, jobs)
    with visit(planners.show(space, schedule, port=0, wait=False)) as page:

        def assert_dot_is_at(time, *arms):
            durations = np.array([jobs[arm].trajectory.duration for arm in arms])
            across, up = np.array([schedule.progress(time)[arm] for arm in arms]) / durations
            page.page.wait_for_function(
                """([x, y]) => {
                    const dot = document.getElementById("cspace-arm");
                    return Math.hypot(dot.getAttribute("cx") - x, dot.getAttribute("cy") - y) < 0.1;
                }""",
                arg=[300 * float(across), 300 * float(1 - up)],
            )
            own = [one for one in schedule.interlocks if {one.arm, one.other} == set(arms)]
            expect(page.part("map").locator(".interlock")).to_have_count(len(own))

        page.says(f"A proven schedule of {schedule.duration:.2f} s")
        page.click("Limits")
        expect(page.part("rules")).to_contain_text(str(schedule.interlocks[0]))
        for time in (0.5, round(schedule.duration / 2, 1)):
            page.type("Time (s)", time)
            assert_dot_is_at(time, *schedule.map.joints)
        page.keep("viewer-schedule")
        page.click("View")
        (third,) = jobs.keys() - set(schedule.map.joints)
        page.choose("Map across", third)
        assert_dot_is_at(time, third, schedule.map.joints[1])
        page.play()
        assert_dot_is_at(schedule.duration, third, schedule.map.joints[1])


@pytest.mark.parametrize("name", catalog.names())
def test_each_bundled_robot_opens_free_and_plans_to_a_goal(name):
    with opened(viewer_opening(name), 0) as viewer:
        session, goal = viewer._session, (0.2, 0.1, 0.2) if name == "so101" else (0.4, 0.2, 0.5)
        assert "to set a goal" in session.answer.message
        viewer._respond([("aim", lambda: session.aim(goal))])
        assert re.search("A proven motion .* RRT-Connect, the default planner", viewer._display._status.content)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.yaml")), ids=lambda path: path.stem)
def test_each_example_opens_with_the_plan_of_its_file_and_plays(path, view):
    with view(path) as page:
        page.says(f"A proven .* of {planners.load_problem(path).plan().duration:.2f} s")
        expect(page.part("title")).to_contain_text(path.name)
        page.click("Limits")
        before = page.part("gauges").inner_text()
        page.type("Time (s)", "400ms")
        expect(page.part("gauges")).not_to_have_text(before, use_inner_text=True)
        for name in ("status", "map", "key"):
            expect(page.part(name)).to_be_in_viewport(ratio=1)
        page.keep(path.stem)


def test_an_edited_scene_is_saved_reopened_and_planned(view, tmp_path):
    source = shutil.copy(ROOT / "examples/carry.yaml", tmp_path)
    with view(source) as page:
        page.type("Target (m) y", "-0.15", then=None, delay=100)
        page.click("Scene")
        page.choose("Obstacle", "wall")
        page.type_all("Size (m)", "20mm", "10cm", 0.12)
        for refused in ("-0.5", "20kg", "0,5", "3deg"):
            page.type("Size (m) x", refused)
            expect(page.part("refused")).to_contain_text(refused)
            expect(page.field("Size (m) x")).to_have_value("0.02")
        page.type("Size (m) x", "-7", "Escape")
        expect(page.field("Size (m) x")).to_have_value("0.02")
        page.keep("refused")
        page.type("Place rpy (deg) yaw", 15)
        page.choose("Shape", "cylinder")
        page.type("Name", "<b>post</b>", then=None)
        page.click("Add")
        page.type("Radius (m)", "15mm")
        page.type_all("Place (m)", 0.1, -0.3, "8e-2")
        page.keep("editing")
        page.choose("Obstacle", "table")
        expect(page.field("Size (m) x")).to_have_value("1.2")
        page.click("Delete")
        expect(page.part("map")).not_to_contain_text("table")
        page.says("A proven pick and place")
        page.click("File")
        page.click("Save as a problem file")
        expect(page.part("saved")).to_contain_text("Saved")
        said = page.status.inner_text()
        assert not page.page.locator("b", has_text="post").filter(has_not_text="<b>").count()
    saved = tmp_path / "carry-edited.yaml"
    scene = planners.load_problem(saved).space.scene
    assert list(scene) == ["wall", "cube", "<b>post</b>"]
    assert scene["wall"] == cspace.Box((0.02, 0.1, 0.12), at=robots.Pose((0.26, 0, 0.08), rpy=(0, 0, np.radians(15))))
    assert (scene["<b>post</b>"].radius, *scene["<b>post</b>"].at.position) == (0.015, 0.1, -0.3, 0.08)
    assert "to: [0.22, -0.15, 12.5mm]" in saved.read_text()
    assert main(["plan", str(saved)]) == 0
    with view(saved) as page:
        expect(page.status).to_have_text(said)


def red_links(viewer):
    return {link for link, body in viewer._stage._bodies.items() if body.meshes[0][0].color == (224, 0, 0)}


def test_an_error_shows_its_pose(wall, visit):
    with pytest.raises(planners.PlanningError) as error:
        planners.plan(wall, START, [0, 0, 0, 0.87, 0, 0])
    with visit(viewer := planners.show(wall, error.value, port=0, wait=False)) as page:
        expect(page.status).to_have_text(str(error.value))
        assert red_links(viewer) == {"gripper_link"}
        page.keep("error")


@pytest.mark.filterwarnings("ignore::robots.ModelWarning")
def test_visual_meshes_clouds_grids_and_two_arms(visit):
    urdf = example_robots() / "panda_description/urdf/panda.urdf"
    cell = robots.combine({"a": robots.load(urdf, max_acceleration=5), "b": robots.load("ur5e", base=(0, 1.1, 0))})
    grid = cspace.OccupancyGrid((0.4, 0.4, 0.4), 0.04, at=(0.7, -0.3, 0.2))
    scene = {
        "dots": cspace.PointCloud(np.random.default_rng(0).normal((0.7, 0.5, 0.1), 0.04, (300, 3)), 0.005),
        "seen": cspace.PointCloud.from_depth(np.full((20, 20), 0.6), (90, 90, 10, 10), 0.004, at=(1.2, 0, -0.4)),
        "grid": grid.fused(np.linspace(np.full(40, 0.6), 0.95, 40), (90, 90, 20, 20), at=(0.7, -0.3, -0.6)),
    }
    space, start = (
        cspace.Space(cell, scene),
        [0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04, 0, -1.57, 1.57, -1.57, -1.57, 0],
    )
    motion = planners.plan(space, start, {"a/panda_joint1": 1, "b/shoulder_pan_joint": -1})
    with visit(viewer := planners.show(space, motion, port=0, wait=False)) as page:
        page.says("A proven motion")
        page.keep("visuals")
        page.click("View")
        visual, body = (parts["a/panda_link3"].frame for parts in (viewer._stage._visuals, viewer._stage._bodies))
        assert visual.visible and not body.visible and viewer._stage._bodies["b/forearm_link"].frame.visible
        page.click("Collision bodies")
        page.click("Straight move")
        page.says("The straight move")
        assert body.visible and not visual.visible
        page.keep("bodies")


def test_a_run_is_watched_and_then_replayed(so101, view, tmp_path):
    log, motion = tmp_path / "run.jsonl", planners.plan(cspace.Space(so101, SCENE), START, GOAL)
    with robots.connect("sim", so101, start=START, lag=0.03) as driver:
        robots.execute(motion, driver, log=tmp_path / "whole.jsonl", clock=SimulatedClock())
    lines = (tmp_path / "whole.jsonl").read_text().splitlines(keepends=True)
    with view(ROOT / "examples/wall.yaml", "--watch", log) as page:
        page.says("Waiting for the first tick")
        at_start = page.dot.get_attribute("cx")
        log.write_text("".join(lines[:60]) + lines[60][:20])
        page.says("Watching run.jsonl")
        expect(page.dot).not_to_have_attribute("cx", at_start)
        page.keep("watching")
        log.write_text("".join(lines))
        page.says("A flight log of .* It ended: completed")
        for message in ("The straight move", "A flight log of"):
            page.click("Straight move")
            page.says(message)
        page.keep("replay")
        page.click("Reset")
        expect(page.dot).to_have_attribute("cx", at_start)
        log.write_text("".join(lines[:30]))
        page.says("Watching run.jsonl, at 0.3 s")


def test_the_command_serves_on_loopback_until_ctrl_c():
    program = "import sys; from planners.cli.main import main; sys.exit(main(['view', '--port', '0']))"
    with subprocess.Popen([sys.executable, "-uc", program], stdout=subprocess.PIPE, text=True) as child:
        try:
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)", child.stdout.readline())[1])
            socket.create_connection(("127.0.0.1", port), 10).close()
        finally:
            child.send_signal(signal.SIGINT)
        assert child.wait(30) in (0, 130)


def test_maps_and_trajectories_show_in_notebooks(planar_space):
    for thing in (planar_space.rasterize(None, 0.2), planners.plan(planar_space, [1, 0], [-1, 0])):
        assert np.array(Image.open(io.BytesIO(thing._repr_png_()))).std() > 10
