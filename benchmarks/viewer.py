"""The server's time to answer a drag on the Wall scene: a new map, a new plan, and the messages for the page."""

import time
from functools import partial

import numpy as np

from planners.cli.arguments import parser
from planners.cli.view import opening_for
from planners.problems.wall import SCENE
from planners.view.showing import opened


def main() -> None:
    opening, random = opening_for(parser().parse_args(["view"])), np.random.default_rng(0)
    tool, wall = opening.question.problem.space.robot.fk(opening.answer.goal).position, SCENE["wall"].at.position
    drags = {
        "The wall": ("place", wall, (0.03, 0.05, 0.03)),
        "The goal, in the map's plane": ("aim", tool, (0.1, 0, 0.1)),
        "The goal, anywhere": ("aim", tool, (0.15, 0.15, 0.15)),
    }
    print("| Dragged, 200 times | Median | Slowest |\n|---|---|---|")
    for label, (edit, middle, spread) in drags.items():
        with opened(opening, 0) as viewer:
            viewer._session.select("wall")
            times = []
            for place in middle + random.uniform(-1, 1, (205, 3)) * spread:
                began = time.perf_counter()
                viewer._respond([("drag", partial(getattr(viewer._session, edit), place))])
                times.append(1000 * (time.perf_counter() - began))
        print(f"| {label} | {np.median(times[5:]):.0f} ms | {max(times[5:]):.0f} ms |")


if __name__ == "__main__":
    main()
