"""Plans on the makers' UR10e, in an empty scene, between poses that a known free route joins."""

import argparse
import time
from pathlib import Path

import numpy as np

import cspace
import planners
import robots
from robots.values import FloatArray

_MOVES_IN_A_ROUTE = 8


def wandered(space: cspace.Space, random: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    """The ends of a row of free straight moves to random poses."""
    route: list[FloatArray] = []
    while len(route) <= _MOVES_IN_A_ROUTE:
        q = random.uniform(space.robot.lower, space.robot.upper)
        if space.is_motion_free(route[-1] if route else q, q):
            route.append(q)
    return route[0], route[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("description", type=Path, help="a clone of Universal_Robots_ROS2_Description")
    parser.add_argument("--count", type=int, default=1000)
    options = parser.parse_args()
    robot = robots.load(
        options.description / "urdf/ur.urdf.xacro",
        xacro_args={"ur_type": "ur10e", "name": "ur"},
        package_paths={"ur_description": options.description},
        max_acceleration=5,
    )
    space, random, times, detours = cspace.Space(robot), np.random.default_rng(0), [], 0
    planners.plan(space, *wandered(space, random))
    for seed in range(options.count):
        ends = wandered(space, random)
        detours += not space.is_motion_free(*ends)
        began = time.perf_counter()
        try:
            planners.plan(space, *ends, seed=seed)
        except planners.PlanningTimeoutError:
            continue
        times.append(1000 * (time.perf_counter() - began))
    print(f"{len(times):,} of {options.count:,} are solved, of which {detours} need a detour.", end=" ")
    print(f"The median takes {np.median(times):.2f} ms, and the slowest {max(times):.0f} ms.")


if __name__ == "__main__":
    main()
