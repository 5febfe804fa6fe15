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

import cspace
import planners
import robots
from benchmarks.oracle import example_robots
from planners.cli.main import main
from planners.problems.wall import GOAL, SCENE, START
from planners.view.projection import GOAL_COLOUR, GREY
from planners.view.showing import opened
from robots import catalog
from robots.control.loop import SimulatedClock
from tests.helpers import DATA, ROOT, viewer_opening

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
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM and not os.environ.get("CSPACE_NEED_BROWSER"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS) as browser:
        yield browser


class Page:
    def __init__(self, page):
        self.page = page
        self.status, self.ring, self.dot = (self.part(name) for name in ("status", "goal", "arm"))

    def part(self, name):
        return self.page.locator(f"#cspace-{name}")

    def says(self, pattern):
        expect(self.status).to_contain_text(re.compile(pattern))

    def click(self, text):
        self.page.get_by_text(text, exact=True).filter(visible=True).first.click()

    def fields(self, label):
        row = self.page.get_by_text(label, exact=True).filter(visible=True).locator("xpath=ancestor::div[.//input][1]")
        expect(row).to_be_visible()
        return row.locator("input").all()

    def type(self, label, *values):
        for box, value in zip(self.fields(label)[-len(values) :], values, strict=True):
            box.fill(str(value))

    def choose(self, label, option):
        self.fields(label)[0].click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def picture(self, name):
        self.page.evaluate("window.isDrawing = true")
        # The page draws only when something changes.
        self.page.set_viewport_size({"width": self.page.viewport_size["width"] ^ 1, "height": 720})
        self.page.evaluate("async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame); }")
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
            page.set_default_timeout(30_000)
            page.add_init_script(f"window.isLit = {int(bool(SCREENSHOTS))}; {DRAW_ON_REQUEST}")
            page.goto(viewer.url)
            page.add_style_tag(content=".mantine-Notifications-root { display: none }")
            yield Page(page)

    return visiting


@pytest.fixture
def view(visit):
    return lambda *words: visit(opened(viewer_opening(*words), 0))


def test_typing_key_by_key_gives_the_first_plan_again(view):
    with view() as page:
        page.says("A proven motion .* A\\* found the route on the map, because")
        page.keep("wall")
        first, ring = page.status.inner_text(), page.ring.get_attribute("cx")
        x = page.fields("Target (m)")[0]
        for text, message, colour in (("0.26", "no plan: .*'wall'", GREY), ("0.372", re.escape(first), GOAL_COLOUR)):
            x.fill("")
            x.press_sequentially(text, delay=150)
            page.says(message)
            expect(page.ring).to_have_attribute("stroke", colour)
            page.keep(f"typed-{text}")
        assert page.ring.get_attribute("cx") == ring != page.dot.get_attribute("cx")
        page.click("Play")
        expect(page.dot).to_have_attribute("cx", ring)

        page.click("Straight move")
        page.says("The straight move stops")
        page.click("Play")
        expect(page.fields("Time (%)")[-1]).to_have_value("100")
        page.shows_red("straight")
        page.click("File")
        page.click("Back to the beginning")
        page.says(re.escape(first))


def test_a_program_is_played_with_what_it_adds_and_removes(visit):
    viewer = opened(viewer_opening(DATA / "formats/problem-1-program.yaml"), 0)
    with visit(viewer) as page:
        page.says("A proven program")
        page.click("Play")
        expect(page.fields("Time (%)")[-1]).to_have_value("100")
        page.keep("program")
        shown = viewer._stage._objects
        assert shown.keys() == {"table", "cube"}
        np.testing.assert_allclose(shown["cube"].frame.position, (0.45, -0.2, 0.02), atol=1e-3)


def test_dragging_the_handle_moves_the_goal_and_plans_again(view):
    with view() as page:
        page.says("A proven motion")
        first, height, mouse = page.status.inner_text(), page.fields("Target (m)")[2], page.page.mouse
        before = float(height.input_value())
        page.page.wait_for_timeout(2000)
        # The tip of the handle's downward arrow is the lowest thing that is bright blue.
        picture = page.picture("handle")
        y, x = np.argwhere(picture[..., 2] - picture[..., 0] > 130)[-1].tolist()
        mouse.move(VIEW.start + x - 20, y - 32, steps=2)
        mouse.down()
        mouse.move(VIEW.start + x - 35, y - 57, steps=3)
        mouse.up()
        expect(page.status).not_to_have_text(first, use_inner_text=True)
        page.says("A proven motion")
        assert float(height.input_value()) > before + 0.01
        page.keep("dragged")


@pytest.mark.parametrize("name", catalog.names())
def test_each_bundled_robot_opens_free_and_plans_to_a_typed_goal(name, view):
    with view(name) as page:
        page.says("to set a goal")
        page.type("Target (m)", *((0.2, 0.1, 0.2) if name == "so101" else (0.4, 0.2, 0.5)))
        page.says("A proven motion .* RRT-Connect, the default planner")
        page.keep(name)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.yaml")), ids=lambda path: path.stem)
def test_each_example_opens_with_the_plan_of_its_file_and_plays(path, view):
    with view(path) as page:
        page.says(f"A proven .* of {planners.load_problem(path).plan().duration:.2f} s")
        expect(page.part("title")).to_contain_text(path.name)
        page.click("Limits")
        before = page.part("gauges").inner_text()
        page.type("Time (%)", 40)
        expect(page.part("gauges")).not_to_have_text(before, use_inner_text=True)
        for name in ("status", "map", "key"):
            expect(page.part(name)).to_be_in_viewport(ratio=1)
        page.keep(path.stem)


def test_an_edited_scene_is_saved_reopened_and_planned(view, tmp_path):
    source = shutil.copy(ROOT / "examples/carry.yaml", tmp_path)
    with view(source) as page:
        page.click("Scene")
        page.choose("Obstacle", "2. wall")
        page.type("Size (m)", 0.02, 0.1, 0.12)
        page.type("Place rpy (deg)", 0, 0, 15)
        page.choose("Shape", "cylinder")
        page.type("Name", "<b>post</b>")
        page.click("Add")
        page.type("Radius (m)", 0.015)
        page.type("Place (m)", 0.1, -0.3, 0.08)
        page.keep("editing")
        page.choose("Obstacle", "1. table")
        expect(page.fields("Size (m)")[0]).to_have_value("1.2")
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
