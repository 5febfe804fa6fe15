"""From raw points to a proven path, beside VAMP; from a depth frame to a space; and a million points."""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

import cspace
import planners
import robots
from benchmarks import mbm_data, vamp_peer
from benchmarks.picking import BIN, PART, READY
from robots.values import FloatArray

_POINTS, _RADIUS, _FRAMES = 120_000, 0.0025, 30


def points_on(scene: cspace.Scene, count: int) -> FloatArray:
    """As many on each box and cylinder."""
    meshes = (
        trimesh.creation.box(shape.size, shape.at.matrix)
        if isinstance(shape, cspace.Box)
        else trimesh.creation.cylinder(shape.radius, shape.length, transform=shape.at.matrix)
        for shape in scene.values()
    )
    return np.vstack([trimesh.sample.sample_surface(mesh, count // len(scene), seed=0)[0] for mesh in meshes])


def milliseconds(job: Callable[[], Any]) -> float:
    began = time.perf_counter()
    job()
    return 1000 * (time.perf_counter() - began)


def to_a_path(data: Path, every: int) -> None:
    robot = mbm_data.load_robot(data, "panda", spheres=False)
    problems, peer = (
        mbm_data.load_problems(data, "panda", robot, every),
        vamp_peer.INSTALLED and vamp_peer.Vamp("panda"),
    )
    ours, theirs = [], []
    for problem in (problems[0], *problems):
        points = points_on(problem.scene, _POINTS)

        def solve(points: FloatArray = points, problem: mbm_data.Problem = problem) -> None:
            space = cspace.Space(robot, {"cloud": cspace.PointCloud(points, _RADIUS)}, margin=0)
            planners.shorten(space, planners.rrt_connect(space, problem.start, problem.goal))

        ours.append(milliseconds(solve))
        if peer and (seconds := peer.solve_in_cloud(problem, points, _RADIUS)):
            theirs.append(1000 * seconds)
    beside = (
        f"VAMP {np.median(theirs[1:]):.1f} ms and {np.mean(theirs[1:]):.1f} ms" if peer else "VAMP is not installed"
    )
    figures = f"median {np.median(ours[1:]):.1f} ms, mean {np.mean(ours[1:]):.1f} ms; {beside}"
    print(f"| {_POINTS:,} raw points to a proven path, {len(problems)} problems | {figures} |")


def from_a_frame() -> None:
    arm, lens = robots.load("panda"), (500, 500, 319.5, 239.5)
    camera, known = robots.Pose((1.3, 0, 1.0), rpy=(-0.7 * np.pi, 0, np.pi / 2)), cspace.Space(arm)
    room = BIN | {"part": PART, "floor": cspace.Box((20, 20, 0.02), at=(0, 0, -0.01))}
    with robots.connect("mujoco", arm, scene=room, start=READY) as sim:
        exact = sim.depth(camera, lens, (640, 480))  # type: ignore[attr-defined]
    random = np.random.default_rng(0)
    frames = [
        (np.nan_to_num(exact, posinf=0) * 1000 + random.normal(0, 0.7, exact.shape)).clip(0).astype(np.uint16)
        for _ in range(_FRAMES)
    ]

    def to_space(frame: Any) -> cspace.Space:
        cloud = cspace.PointCloud.from_depth(frame, lens, 0.002, scale=0.001, at=camera)
        return known.with_scene({"cloud": known.without_robot(cloud, READY)})

    took, kept = [milliseconds(lambda f=frame: to_space(f)) for frame in frames], to_space(frames[0]).scene["cloud"]
    what = f"A 640 x 480 frame to a `Space`, less {np.count_nonzero(frames[0]) - len(kept.points):,} points on the arm"
    print(f"| {what} | {np.median(took):.1f} ms |")
    grids = [cspace.OccupancyGrid((1.6, 1.6, 1.2), 0.02, at=(0.3, 0, 0.5))]

    def to_grid(frame: Any) -> None:
        grids.append(grids[-1].fused(frame, lens, scale=0.001, at=camera, space=known, q=READY))
        known.with_scene({"grid": grids[-1]})

    took = [milliseconds(lambda f=frame: to_grid(f)) for frame in frames]
    print(f"| The same, fused into a grid of {grids[0].cells.size:,} cells | {np.median(took):.1f} ms |")


def a_million() -> None:
    arm, points = robots.load("panda"), np.random.default_rng(0).uniform(-1, 1, (1_000_000, 3)) + (1.2, 0, 0)
    cspace.Space(arm, {"cloud": cspace.PointCloud(points[:100], _RADIUS)})
    tracemalloc.start()
    space = cspace.Space(arm, {"cloud": cspace.PointCloud(points, _RADIUS)})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    cups = ({"cup": cspace.Sphere(0.02, at=(0, 0.4, step / 100))} for step in range(50))
    moves = [milliseconds(lambda cup=cup: space.with_scene(space.scene | cup)) for cup in cups]
    print(
        f"| A million points: peak memory; moving a cup beside them | {peak / 1e6:.0f} MB; {np.median(moves):.2f} ms |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds panda/")
    parser.add_argument("--every", type=int, default=5, help="use only every Nth problem")
    options = parser.parse_args()
    print("| | Measured |\n|---|---|")
    to_a_path(options.data, options.every)
    from_a_frame()
    a_million()


if __name__ == "__main__":
    main()
