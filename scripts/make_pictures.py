"""Draw the manual's pictures, most of them by running its own code: python -m scripts.make_pictures"""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import cspace
import planners
import robots
from planners.cli.main import main as command

_ROOT = Path(__file__).parents[1]
_MADE = ("plan.png", "scara.png", "proof.png", "policy.png", "carry.gif")
# The guides that plan a program, and the fractions of it at which each is shown.
_STILLS = {
    "machine-tending": (0.0, 0.4, 0.75),
    "palletizing": (0.07, 0.5, 1.0),
    "bin-picking": (0.0, 0.45, 1.0),
    "welding": (0.0, 0.5, 0.65),
    "two-arms": (0.0, 0.45, 1.0),
}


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


def draw_stills(program: planners.Program, fractions: tuple[float, ...], path: Path) -> None:
    """Frames of the program's animation, side by side."""
    planners.draw(program.steps[0].space, program, "program.gif")
    stills = []
    with Image.open("program.gif") as animation:
        for fraction in fractions:
            animation.seek(round(fraction * (animation.n_frames - 1)))
            stills.append(np.array(animation.convert("RGB")))
    Image.fromarray(np.hstack(stills)).save(path)


def draw_policy(names: dict[str, Any], path: str) -> None:
    figure, t = Figure(figsize=(8, 2.8), layout="constrained"), np.arange(len(names["chunk"])) / 30
    ax = figure.subplots(subplot_kw={"xlabel": "time (s)", "ylabel": "the tool's height (mm)"})
    for label, rows, colour in (("the policy's", names["chunk"], "#e00000"), ("guarded", names["safe"].q, "#14409c")):
        ax.plot(t, 1000 * names["arm"].fk(rows).position[:, 2], color=colour, label=label)
    ax.axhspan(-40, 0, color="grey", alpha=0.3, label="the table")
    ax.legend()
    figure.savefig(path)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), mock.patch("planners.show"):
        shutil.copytree(_ROOT / "examples", "examples")
        for page in _ROOT.glob("docs/tutorial/*.md"):
            run_page(page)
        for name, fractions in _STILLS.items():
            program = run_page(_ROOT / f"docs/guides/{name}.md")["program"]
            draw_stills(program, fractions, _ROOT / f"docs/pictures/{name}.png")
        draw_policy(run_page(_ROOT / "docs/guides/policy.md"), "policy.png")
        command(["pick", "examples/carry.yaml", "-o", "carry.gif"])
        draw_proof("proof.png")
        for name in _MADE:
            shutil.copy(name, _ROOT / "docs/pictures")


if __name__ == "__main__":
    main()
