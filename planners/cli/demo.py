"""`cspace demo`: an SO-101 must reach over a wall."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

import cspace
import planners
import robots
from planners.cli.plan import report_proof
from planners.cli.sources import load_keywords
from planners.cli.terminal import Terminal
from planners.goals.ends import explain_blocking
from planners.problems.wall import GOAL, JOINTS, RESOLUTION, SCENE, START
from planners.view.pictures import save_animation, save_map
from robots.errors import ModelError

Result = TypeVar("Result")


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    def timed(label: str, job: Callable[[], Result]) -> tuple[Result, str]:
        """The first call may compile, so the second is the one that is timed."""
        with terminal.working(label):
            job()
            began = time.perf_counter()
            return job(), f"{(time.perf_counter() - began) * 1000:.1f} ms"

    folder = _made(options.output)
    terminal.say("An SO-101 must reach over a wall.", "bold")
    with terminal.working("Loading the arm"):
        arm = robots.load(options.robot, max_velocity=2.0, max_acceleration=5.0, **load_keywords(options))
        space = cspace.Space(arm, SCENE)
        touching = cspace.Space(arm, SCENE, margin=0)
        terminal.say(f"1. The straight move fails. {explain_blocking(touching, np.array([START, GOAL]))}")

    cells, took = timed("Mapping", lambda: space.rasterize(JOINTS, RESOLUTION, fixed=START))
    shadows = ", ".join(f"{name} {shadow.mean():.0%}" for name, shadow in cells.shadows.items())
    terminal.say(
        f"2. Mapped {cells.blocked.size:,} poses in {took}. Shadows: {shadows}, the arm {cells.self_shadow.mean():.0%}."
    )

    by_grid, took = timed("Searching the map", lambda: planners.astar(cells, START, GOAL))
    terminal.say(f"3. A* found a route of {by_grid.length:.2f} rad with those two joints in {took}.")
    by_tree, took = timed("Growing trees", lambda: planners.shorten(space, planners.rrt_connect(space, START, GOAL)))
    terminal.say(f"4. RRT-Connect found one of {by_tree.length:.2f} rad with all five in {took}, shortening included.")

    trajectory = planners.plan(space, START, GOAL, planner=planners.AStar(JOINTS, RESOLUTION))
    with terminal.working("Playing"), robots.connect("sim", arm, start=START) as driver:
        report = robots.execute(trajectory, driver)
    terminal.say(
        f"5. Played A*'s route, shortened, on `sim`: {trajectory.duration:.2f} s, {len(report.times)} commands."
    )
    report_proof(trajectory, terminal)

    with terminal.working("Drawing"):
        routes = {
            "straight move": cspace.JointPath([START, GOAL]),
            "A*": by_grid,
            "RRT-Connect (also\nmoves other joints)": by_tree,
        }
        save_map(folder / "map.png", cells, routes, trajectory.sample(50)[1])
        save_animation(folder / "motion.gif", cells, trajectory)
        trajectory.save(folder / "trajectory.csv")
    terminal.say(f"Wrote map.png, motion.gif and trajectory.csv in {folder}")
    return 0


def _made(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ModelError(f"cannot make the folder {folder}: {error.strerror}") from None
    return folder
