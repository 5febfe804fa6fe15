"""The Wall scene's map on the makers' SO-101, beside a loop over pinocchio and coal."""

import time
import tracemalloc

import numpy as np

import cspace
import robots
from benchmarks.oracle import Oracle, example_robots
from planners.problems.wall import JOINTS, RESOLUTION, SCENE, START

_ROUNDS = 10


def main() -> None:
    urdf = example_robots() / "so_arm_description/urdf/so101.urdf"
    space = cspace.Space(robots.load(urdf), SCENE, margin=0)
    oracle, cells = Oracle(urdf, space.robot, SCENE), space.rasterize(JOINTS, RESOLUTION, fixed=START)
    poses = np.tile(START, (cells.blocked.size, 1))
    poses[:, 1:3] = np.stack(np.meshgrid(*cells.axes, indexing="ij"), axis=-1).reshape(-1, 2)
    ours, theirs, blocked = [], 0.0, []
    for part in np.array_split(poses, _ROUNDS):
        began = time.perf_counter()
        space.rasterize(JOINTS, RESOLUTION, fixed=START)
        middle = time.perf_counter()
        blocked += [bool(oracle.touching(q)) for q in part]
        ours.append(middle - began)
        theirs += time.perf_counter() - middle
    layers = {**cells.shadows, "the arm": cells.self_shadow, "blocked": cells.blocked}
    print("- Shadows:", ", ".join(f"{name} {layer.mean():.1%}" for name, layer in layers.items()))
    print(f"- {(cells.blocked.ravel() != blocked).sum()} of {len(poses)} cells differ from coal's")
    print(
        f"- cspace {np.median(ours) * 1000:.0f} ms, pinocchio and coal {theirs:.1f} s: 1/{theirs / np.median(ours):.0f}"
    )
    for label, source in (("bundled", "so101"), ("makers'", urdf)):
        three_joints(label, cspace.Space(robots.load(source), SCENE))


def three_joints(label: str, space: cspace.Space) -> None:
    tracemalloc.start()
    began = time.perf_counter()
    cells = space.rasterize(("shoulder_pan", *JOINTS), RESOLUTION, fixed=START)
    seconds, peak = time.perf_counter() - began, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"- {cells.blocked.size:,} cells over three joints, {label} model: {seconds:.2f} s, {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
