"""Draw the manual's pictures, most of them by running its own code: python -m scripts.make_pictures"""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import viser
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import sync_playwright

import cspace
import planners
import robots
from planners.cli.main import main as command

_ROOT = Path(__file__).parents[1]
_MADE = (
    "plan.png",
    "scara.png",
    "proof.png",
    "policy.png",
    "conveyor.png",
    "shared-table.png",
    "simulator.png",
    "carry.gif",
)
# For each guide that plans a program: a step, how far through it the arm is, and where the camera stands and looks.
_PHOTOGRAPHS = {
    "machine-tending": (5, 0.0, (0.55, 1.2, 0.75), (0.36, 0.1, 0.27)),
    "palletizing": (11, 0.3, (1.5, 1.0, 0.8), (0.25, 0.1, 0.15)),
    "bin-picking": (1, 0.15, (0.75, -1.0, 0.85), (0.3, 0.05, 0.27)),
    "welding": (4, 0.7, (0.3, -1.1, 0.55), (0.35, 0.0, 0.29)),
    "two-arms": (2, 0.55, (0.6, -1.5, 0.8), (0.6, 0.0, 0.42)),
}
# Drawn without a GPU, by a page that may reach only this machine.
_CHROMIUM_FLAGS = ["--enable-unsafe-swiftshader", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


def run_page(page: Path) -> dict[str, Any]:
    """Run its Python blocks in order, and give the names that they define."""
    names: dict[str, Any] = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)), names)
    return names


def draw_proof(path: str) -> None:
    """A link of 0.5 m turns at 1 rad/s, through a small ball and then past one."""
    figure, t = Figure(figsize=(8, 5), layout="constrained"), np.linspace(0, 1, 1001)
    sampled, swept = figure.subplots(2, 1, sharex=True, sharey=True)

    def gap(reach: float, times: Any) -> Any:
        ball = cspace.Sphere(0.01, at=(reach * np.cos(0.5), reach * np.sin(0.5), 0))
        return 1000 * cspace.Space(robots.planar([0.5]), {"ball": ball}).clearance(np.reshape(times, (-1, 1)))

    sampled.plot(t, gap(0.5, t), color="black")
    sampled.plot(t[::200], gap(0.5, t[::200]), "o", color="#14409c", label="a sample, which is free")
    sampled.fill_between(t, 0, 250, where=gap(0.5, t) == 0, color="#e00000", alpha=0.3, label="a collision")
    swept.plot(t, gap(0.55, t), color="black")
    unproven = [(0.0, 1.0)]
    while unproven:
        begin, end = unproven.pop()
        middle = (begin + end) / 2
        (height,) = gap(0.55, middle)
        cleared = height / 500
        cone = swept.fill([middle - cleared, middle, middle + cleared], [0, height, 0], color="#2f9e44", alpha=0.25)
        dot = swept.plot(middle, height, "o", color="#14409c")
        unproven += [(begin, middle - cleared), (middle + cleared, end)] * bool(middle - cleared > begin)
    swept.legend([*dot, *cone], ["a tested instant", "its base is the time that it clears"], loc="upper center")
    sampled.legend(loc="upper right")
    sampled.set(title="Sampling misses what lies between samples", ylabel="distance (mm)", xlim=(0, 1), ylim=(0, 250))
    swept.set(title="Conservative advancement leaves no gap", xlabel="time (s)", ylabel="distance (mm)")
    figure.savefig(path)


def photograph(guide: str) -> None:
    """The viewer's 3D view of one instant of the guide's program, with the tool's whole trace."""
    number, fraction, position, target = _PHOTOGRAPHS[guide]
    program = run_page(_ROOT / f"docs/guides/{guide}.md")["program"]
    step, motion = program.steps[number], program.trajectory
    q = motion.at(step.start_time + fraction * (step.end_time - step.start_time))
    trace = step.space.robot.fk(motion.sample(50)[1]).position
    with (
        planners.show(step.space, q, wait=False) as viewer,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_CHROMIUM_FLAGS) as browser,
    ):
        server = viewer._server
        for node in server.scene._handle_from_node_name.values():
            if isinstance(node, viser.TransformControlsHandle | viser.LabelHandle | viser.LineSegmentsHandle):
                node.visible = False
        server.scene.add_line_segments("/whole trace", np.stack([trace[:-1], trace[1:]], axis=1), (20, 20, 20))
        page = browser.new_page(viewport={"width": 400, "height": 300})
        page.goto(viewer.url)
        page.wait_for_timeout(15_000)  # nothing tells when the meshes and the lighting are ready
        (client,) = server.get_clients().values()
        client.camera.position, client.camera.look_at, client.camera.fov = position, target, 0.75
        Image.fromarray(client.get_render(520, 900, transport_format="png")).save(_ROOT / f"docs/pictures/{guide}.png")


def draw_policy(names: dict[str, Any], path: str) -> None:
    figure, t = Figure(figsize=(8, 2.8), layout="constrained"), np.arange(len(names["chunk"])) / 30
    ax = figure.subplots(subplot_kw={"xlabel": "time (s)", "ylabel": "the tool's height (mm)"})
    for label, rows, colour in (("the policy's", names["chunk"], "#e00000"), ("guarded", names["safe"].q, "#14409c")):
        ax.plot(t, 1000 * names["arm"].fk(rows).position[:, 2], color=colour, label=label)
    ax.axhspan(-40, 0, color="grey", alpha=0.3, label="the table")
    ax.legend()
    figure.savefig(path)


def draw_conveyor(names: dict[str, Any], path: str) -> None:
    motion, figure = names["program"].trajectory, Figure(figsize=(8, 4.2), layout="constrained")
    t, marks = np.linspace(0, motion.duration, 400), dict(motion.marks)
    along, up = figure.subplots(2, 1, sharex=True, height_ratios=(2, 1))
    for name, part in cspace.Scene(names["scene"]).moving.items():
        y, is_picked = part.pose_at(t).position[:, 1].copy(), name == "part"
        label = {"part": "the part", "ahead": "its neighbours"}.get(name)
        y[is_picked & (t > marks["grasp"])] = np.nan
        along.fill_between(
            t, y - 0.02, y + 0.02, color="#f08c00" if is_picked else "grey", alpha=0.5, lw=0, label=label
        )
    for ax, values in zip((along, up), names["arm"].fk(motion.at(t)).position.T[1:], strict=True):
        ax.plot(t, values, color="#14409c", label="the tool")
        ax.axvspan(marks["descend"], marks["grasp"], color="#2f9e44", alpha=0.2, lw=0, label="it grips")
    along.set(ylabel="along the belt (m)")
    up.set(xlabel="time (s)", ylabel="height (m)", xlim=(0, motion.duration), ylim=(0, None))
    along.legend(loc="lower right", ncols=2)
    figure.savefig(path)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), mock.patch("planners.show"):
        shutil.copytree(_ROOT / "examples", "examples")
        for page in (*_ROOT.glob("docs/tutorial/*.md"), _ROOT / "docs/guides/shared-table.md"):
            run_page(page)
        draw_policy(run_page(_ROOT / "docs/guides/policy.md"), "policy.png")
        draw_conveyor(run_page(_ROOT / "docs/guides/conveyor.md"), "conveyor.png")
        live = run_page(_ROOT / "docs/guides/simulator.md")
        planners.draw(live["space"], live["motion"], "simulator.png")
        command(["pick", "examples/carry.yaml", "-o", "carry.gif"])
        draw_proof("proof.png")
        for name in _MADE:
            shutil.copy(name, _ROOT / "docs/pictures")
    for guide in _PHOTOGRAPHS:
        photograph(guide)


if __name__ == "__main__":
    main()
