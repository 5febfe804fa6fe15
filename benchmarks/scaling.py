"""Loading a large robot, and how cost grows with obstacles, points and triangles."""

import argparse
import gc
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
import trimesh
from matplotlib.figure import Figure

import cspace
import robots
from benchmarks import mbm_data
from benchmarks.clouds import points_on
from benchmarks.first_plan import share_kernels
from benchmarks.oracle import example_robots

_CLOUD_RADIUS = 0.0025
_LOADING = """
import resource, sys, time, cspace, robots
cspace.Space(robots.load(sys.argv[2]))  # loads or compiles the kernels
began = time.perf_counter()
cspace.Space(robots.load(sys.argv[1]))
print(f"{time.perf_counter() - began:.2f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB")
"""


def loading() -> None:
    robots_folder = example_robots()
    urdfs = robots_folder / "so_arm_description/urdf/so101.urdf", robots_folder / "ur_description/urdf/ur5_robot.urdf"
    with tempfile.TemporaryDirectory() as cache:
        share_kernels(cache)
        for label in ("with only the kernels cached", "from the cache"):
            command = [sys.executable, "-W", "ignore", "-c", _LOADING, *map(str, urdfs)]
            result = subprocess.check_output(command, env=os.environ | {"CSPACE_CACHE": cache}, text=True)
            print(f"- The makers' SO-101, {label}: {result.strip()} at the process's peak")


def curves(robot: robots.Robot, problem: mbm_data.Problem, picture: Path | None) -> None:
    random = np.random.default_rng()

    def obstacles(count: int) -> dict[str, robots.Shape]:
        points = points_on(problem.scene, count)
        return {str(index): cspace.Box((0.004, 0.004, 0.004), at=point) for index, point in enumerate(points)}

    def triangles(count: int) -> dict[str, robots.Shape]:
        side = round((count / 2) ** 0.5)
        ring = trimesh.creation.torus(0.55, 0.05, side, side)
        # A mesh that was never seen before is not in the cache.
        return {"ring": cspace.Mesh(ring.vertices + random.normal(size=3) * 1e-6, ring.faces, at=(0, 0, 0.05))}

    kinds: dict[str, tuple[Callable[[int], dict[str, robots.Shape]], tuple[int, ...]]] = {
        "obstacles": (obstacles, (10, 100, 1000, 10_000)),
        "points": (
            lambda count: {"cloud": cspace.PointCloud(points_on(problem.scene, count), _CLOUD_RADIUS)},
            (1000, 10_000, 100_000, 1_000_000),
        ),
        "triangles": (triangles, (1000, 10_000, 100_000, 1_000_000)),
    }
    poses = np.linspace(problem.start, problem.goal, 1600)
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    titles = ("Building a Space, ms", "Its peak memory, MB", "Checking 1,600 poses, ms")
    axes = figure.subplots(1, 3)
    print(f"\n| Count | {' | '.join(titles)} |\n|---|---|---|---|")
    for kind, (make, counts) in kinds.items():
        cspace.Space(robot, make(counts[0] + 20)).is_free(poses)
        rows = [_costs(robot, make, count, poses) for count in counts]
        cells = (f"{value:.3g}" if value < 100 else f"{value:,.0f}" for value in rows[-1])
        print(f"| {counts[-1]:,} {kind} | {' | '.join(cells)} |")
        for ax, column, title in zip(axes, np.transpose(rows), titles, strict=True):
            ax.loglog(counts, column, "o-", label=kind)
            ax.set(title=title, xlabel="count")
    axes[0].legend()
    if picture:
        figure.savefig(picture, dpi=80)


def _costs(
    robot: robots.Robot, make: Callable[[int], dict[str, robots.Shape]], count: int, poses: np.ndarray
) -> list[float]:
    scene = make(count)
    gc.collect()
    began = time.perf_counter()
    space = cspace.Space(robot, scene, margin=0)
    built = time.perf_counter()
    space.is_free(poses)
    checked = time.perf_counter()
    del space, scene
    scene = make(count)
    tracemalloc.start()
    cspace.Space(robot, scene, margin=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [(built - began) * 1000, peak / 1e6, (checked - built) * 1000]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the MotionBenchMaker folder that holds panda/")
    parser.add_argument("--picture", type=Path, help="where to draw the curves")
    options = parser.parse_args()
    loading()
    robot = mbm_data.load_robot(options.data, "panda", spheres=False)
    curves(robot, mbm_data.load_problems(options.data, "panda", robot, every=1000)[0], options.picture)


if __name__ == "__main__":
    main()
