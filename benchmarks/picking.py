"""The Pallet and Bin scenes: stacking twelve cartons, and picking a part that is seen only in a depth frame."""

import contextlib
import io
import time
from pathlib import Path
from typing import Any

import numpy as np

import cspace
import planners
import robots
from planners.programs.pick.jaws import surface_points
from planners.running.warming import warm_everything
from robots.values import FloatArray

READY = np.array([0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04])
PART, TO = cspace.Box((0.04, 0.04, 0.08), at=(0.48, 0, 0.04)), (0.3, 0.45, 0.04)
BIN = {
    "floor": cspace.Box((2, 2, 0.02), at=(0.5, 0, -0.01)),
    **{f"side {y}": cspace.Box((0.4, 0.005, 0.12), at=(0.5, y, 0.06)) for y in (0.15, -0.15)},
    **{f"end {x}": cspace.Box((0.005, 0.3, 0.12), at=(x, 0, 0.06)) for x in (0.3, 0.7)},
}
_CAMERA, _NOISE = np.array([0.55, 0.02, 0.75]), 0.0007


def depth_cloud(robot: robots.Robot, random: np.random.Generator, columns: int = 640) -> cspace.PointCloud:
    """What a camera that looks straight down sees of the bin, the part and the arm, with noise along each ray."""
    rows, focal = columns * 3 // 4, columns * 0.94
    u, v = np.meshgrid(np.arange(columns) - (columns - 1) / 2, np.arange(rows) - (rows - 1) / 2)
    rays = np.stack([u / focal, -v / focal, -np.ones_like(u)], axis=-1).reshape(-1, 3)
    depths = np.full(len(rays), np.inf)
    for box in (*BIN.values(), PART):
        walls = (box.at.position + np.outer((-0.5, 0.5), box.size) - _CAMERA)[:, None] / rays
        near, far = walls.min(axis=0).max(axis=1), walls.max(axis=0).min(axis=1)
        depths = np.where(near < far, np.minimum(depths, near), depths)
    arm = np.vstack([surface_points(shape) for shape in robot.shapes_at(READY).values()]) - _CAMERA
    pixels = np.rint(arm[:, :2] / -arm[:, 2:] * (focal, -focal) + ((columns - 1) / 2, (rows - 1) / 2)).astype(int)
    seen = (arm[:, 2] < 0) & ((pixels >= 0) & (pixels < (columns, rows))).all(axis=1)
    np.minimum.at(depths, pixels[seen] @ (1, columns), -arm[seen, 2])
    frame = (depths + random.normal(0, _NOISE, len(rays))).reshape(rows, columns)
    lens, camera = (focal, focal, (columns - 1) / 2, (rows - 1) / 2), robots.Pose(_CAMERA, rpy=(np.pi, 0, 0))
    return cspace.PointCloud.from_depth(frame, lens, 0.002, at=camera)


def leaning_grasps(random: np.random.Generator) -> list[robots.Pose]:
    """Fifty at the top of the part, in no order, which lean by up to 90 degrees."""
    down = robots.Pose((0.48, 0, 0.07), rpy=(np.pi, 0, 0))
    turns: FloatArray = random.uniform((-np.pi, 0), (np.pi, np.pi / 2), (50, 2))
    return [down @ robots.Pose(rpy=(0, 0, yaw)) @ robots.Pose(rpy=(0, lean, 0)) for yaw, lean in turns]


def bin_picking(frames: int = 20) -> None:
    robot, rows = robots.load("panda"), []
    for seed in range(frames + 1):
        random = np.random.default_rng(seed)
        cloud, grasps, times = depth_cloud(robot, random), leaning_grasps(random), []
        for known in (cspace.Space(robot), cspace.Space(robot, {"part": PART}).attach("part", READY)):
            space = cspace.Space(robot, {"bin": known.without_robot(cloud, READY, within=0.004), "part": PART})
            began = time.perf_counter()
            job = planners.plan_pick(space, READY, "part", TO, grasps=grasps, approach=0.1, blend=0.05)
            times.append(time.perf_counter() - began)
        true = cspace.Space(robot, {name: box for name, box in BIN.items() if name != "floor"} | {"part": PART})
        carry = job.steps["transport"]
        rows.append((*times, true.attach("part", carry.start).clearance(carry.sample(1000)[1]).min()))
    (raw, trimmed, _), least = np.median(rows[1:], axis=0), np.min(rows, axis=0)[2]
    print(
        f"| Bin, {frames} frames: planning, if the part's points are still in the cloud | median {raw * 1000:.0f} ms |"
    )
    print(f"| The same, with them taken out before | median {trimmed * 1000:.0f} ms |")
    print(f"| Least distance of the arm or part from the true walls | {least * 1000:.1f} mm |")


def pallet() -> None:
    """The example's own program, with its robot loaded already."""
    source = (Path(__file__).parents[1] / "examples/8_palletize.py").read_text(encoding="utf-8")
    setting_up, first_line, loop = source.partition("space = cspace.Space(")
    names: dict[str, Any] = {}
    exec(setting_up, names)
    times = []
    for _ in range(6):
        began = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            exec(first_line + loop, names)
        times.append(time.perf_counter() - began)
    print(f"| Pallet: motion; planning | {names['program'].trajectory.duration:.1f} s; {np.median(times[1:]):.2f} s |")


def main() -> None:
    warm_everything()
    print("| Task | Measured |\n|---|---|")
    pallet()
    bin_picking()


if __name__ == "__main__":
    main()
