"""The server's time to answer a drag on the Wall scene: a new map, a new plan, and the messages for the page."""

import time

import numpy as np

import cspace
import robots
from planners.problems.wall import GOAL, SCENE, START
from planners.view.exploring import Question
from planners.view.showing import opened


def main() -> None:
    space, random = cspace.Space(robots.load("so101"), SCENE), np.random.default_rng(0)
    tool, wall = space.robot.fk(GOAL).position, SCENE["wall"].at.position
    drags = {
        "The wall": ("dragged obstacle", wall, (0.03, 0.05, 0.03)),
        "The goal, in the map's plane": ("dragged goal", tool, (0.1, 0, 0.1)),
        "The goal, anywhere": ("dragged goal", tool, (0.15, 0.15, 0.15)),
    }
    print("| Dragged, 200 times | Median | Slowest |\n|---|---|---|")
    for label, (key, middle, spread) in drags.items():
        with opened(Question.about(space, START, GOAL), None, 0) as viewer:
            viewer._controls.choose("wall")
            times = []
            for place in middle + random.uniform(-1, 1, (205, 3)) * spread:
                began = time.perf_counter()
                viewer._respond({key: place})
                times.append(1000 * (time.perf_counter() - began))
        print(f"| {label} | {np.median(times[5:]):.0f} ms | {max(times[5:]):.0f} ms |")


if __name__ == "__main__":
    main()
