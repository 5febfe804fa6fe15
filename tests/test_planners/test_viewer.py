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
from planners.cli.view import _posed
from planners.problems.problem import read_source
from planners.problems.wall import GOAL, SCENE, START
from planners.view.exploring import Question
from planners.view.showing import opened
from planners.view.stage import GOAL_COLOUR, GREY
from tests.helpers import ROOT

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
# The page may reach this machine's loopback address, and nothing else.
FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
expect.set_options(timeout=60_000)


@contextmanager
def page_at(url):
    if not CHROMIUM and not os.environ.get("CSPACE_NEED_BROWSER"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS) as browser:
        page = browser.new_page(viewport={"width": 1200, "height": 1000})
        page.set_default_timeout(60_000)
        page.goto(url)
        yield page


def picture(page, name):
    folder = os.environ.get("CSPACE_SCREENSHOTS")
    return np.array(Image.open(io.BytesIO(page.screenshot(path=folder and f"{folder}/{name}.png"))).convert("RGB"), int)


def wait_for_red(page, name, wanted):
    for _ in range(30):
        view = picture(page, name)[:, :750]
        if (((view[..., 0] > 130) & (view[..., 1:].max(axis=2) < 45)).sum() > 1500) == wanted:
            return
    raise AssertionError(f"red links are {'missing' if wanted else 'shown'}")


def type_position(page, label, position):
    row = page.get_by_text(label, exact=True).locator("xpath=ancestor::div[.//input][1]")
    for box, value in zip(row.locator("input").all(), position, strict=True):
        box.fill(f"{value:.3f}")


def test_the_wall_scene(so101):
    space = cspace.Space(so101, {"table": SCENE["table"], "<b>x</b>": SCENE["wall"]})
    with opened(Question.about(space, START, GOAL), None, 0) as viewer, page_at(viewer.url) as page:
        status, ring, dot = (page.locator(f"#cspace-{name}") for name in ("status", "goal", "arm"))
        expect(status).to_contain_text("A* found a proven motion")
        expect(page.locator("#cspace-map")).to_contain_text("<b>x</b>")
        wait_for_red(page, "1-loaded", False)

        type_position(page, "Goal (m)", (0.26, 0, 0.1))
        expect(status).to_contain_text(re.compile("The goal is in collision: .* touches '<b>x</b>'"))
        expect(ring).to_have_attribute("stroke", GREY)
        assert not page.locator("b", has_text="x").count()
        picture(page, "2-in-the-wall")

        type_position(page, "Goal (m)", so101.fk(GOAL).position)
        expect(status).to_contain_text("found a proven motion")
        expect(ring).to_have_attribute("stroke", GOAL_COLOUR)
        assert dot.get_attribute("cx") != ring.get_attribute("cx")
        page.get_by_role("button", name="Play").click()
        page.wait_for_function(
            "['cx', 'cy'].every(k => new Set(['arm', 'goal'].map(n => "
            "document.getElementById('cspace-' + n).getAttribute(k))).size == 1)"
        )
        picture(page, "3-played")

        page.get_by_text("Straight move").click()
        expect(status).to_contain_text("The straight move stops")
        page.get_by_role("button", name="Play").click()
        wait_for_red(page, "4-straight", True)
        page.get_by_role("button", name="Reset").click()
        wait_for_red(page, "5-reset", False)


def test_an_error_shows_its_pose(wall):
    with pytest.raises(planners.PlanningError) as error:
        planners.plan(wall, START, [0, 0, 0, 0.87, 0, 0])
    with planners.show(wall, error.value, port=0, wait=False) as viewer, page_at(viewer.url) as page:
        expect(page.locator("#cspace-status")).to_have_text(str(error.value))
        wait_for_red(page, "6-error", True)


def test_dragging_redraws_and_replans(wall):
    with opened(Question.about(wall, START, GOAL), None, 0) as viewer:
        shadow, first = viewer._cells.shadows["wall"], viewer._answer.trajectory
        viewer._respond({"click": "wall"})
        viewer._respond({"dragged obstacle": (0.26, 0.4, 0.08)})
        assert shadow.any()
        assert not viewer._cells.shadows["wall"].any()
        assert viewer._answer.trajectory.duration < first.duration
        viewer._respond({"dragged goal": (0.9, 0, 0.2)})
        assert "out of reach" in viewer._answer.message
        viewer._respond({"dragged goal": (0.2, 0.15, 0.1)})
        np.testing.assert_allclose(wall.robot.fk(viewer._answer.trajectory.end).position, (0.2, 0.15, 0.1), atol=1e-3)
        viewer._respond({"joint 0": 45.0})
        assert viewer._answer.trajectory.end[0] == pytest.approx(np.pi / 4)
        viewer._respond({"time": 50.0})
        assert viewer._time == pytest.approx(viewer._answer.trajectory.duration / 2)


@pytest.mark.parametrize("source", [*map(str, sorted(ROOT.glob("examples/*.yaml"))), "ur5e"], ids=os.path.basename)
def test_each_example_opens_and_plays(source):
    with opened(*_posed(read_source(source)), 0) as viewer:
        assert viewer._answer.trajectory or source == "ur5e"
        viewer._respond({"time": 60.0})
        viewer._respond({"straight": True})
        assert "straight move" in viewer._answer.message


def test_other_tools_motions_and_one_wrapping_joint():
    space = cspace.Space(
        robots.planar([0.5]),
        {"dots": cspace.PointCloud([(0.4, 0, 0)], 0.01), "rod": cspace.Capsule(0.01, 0.1, at=(2, 0, 0))},
    )
    through = robots.Trajectory.from_samples(["joint1"], [0, 9], [[1], [-1]])
    with planners.show(space, through, port=0, wait=False) as viewer:
        assert "It fails" in viewer._answer.message
        viewer._respond({"planner": "RRT-Connect"})
        assert viewer._answer.trajectory.end[0] == pytest.approx(2 * np.pi - 1)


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
