"""Stacking twelve cartons, tending a lathe, and picking parts that are seen only in depth frames."""

import contextlib
import io
import itertools
import math
import runpy
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from scipy import ndimage

import cspace
import planners
import robots
from planners.programs.pick.jaws import surface_points
from planners.running.warming import warm_everything
from robots.control.loop import SimulatedClock
from robots.values import FloatArray

READY = np.array([0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04])
PART, TO = cspace.Box((0.04, 0.04, 0.08), at=(0.48, 0, 0.04)), (0.3, 0.45, 0.04)
BIN = {
    "floor": cspace.Box((2, 2, 0.02), at=(0.5, 0, -0.01)),
    **{f"side {y}": cspace.Box((0.4, 0.005, 0.12), at=(0.5, y, 0.06)) for y in (0.15, -0.15)},
    **{f"end {x}": cspace.Box((0.005, 0.3, 0.12), at=(x, 0, 0.06)) for x in (0.3, 0.7)},
}
_CAMERA, _NOISE = np.array([0.55, 0.02, 0.75]), 0.0007
_LOOKING_DOWN, _BLOCK = robots.Pose(_CAMERA, rpy=(np.pi, 0, 0)), (0.06, 0.04, 0.03)

_EXAMPLES = Path(__file__).parents[1] / "examples"

Lens = tuple[float, float, float, float]


def depths_of(boxes: Iterable[cspace.Box], columns: int) -> tuple[FloatArray, Lens]:
    """What a camera that looks straight down sees of some boxes, with no noise."""
    rows, focal = columns * 3 // 4, columns * 0.94
    u, v = np.meshgrid(np.arange(columns) - (columns - 1) / 2, np.arange(rows) - (rows - 1) / 2)
    rays = np.stack([u / focal, -v / focal, -np.ones_like(u)]).reshape(3, -1)
    depths = np.full(rays.shape[1], np.inf)
    for box in boxes:
        walls = (np.outer((-0.5, 0.5), box.size) - box.at.inverse() @ _CAMERA)[..., None] / (box.at.rotation.T @ rays)
        near, far = walls.min(axis=0).max(axis=0), walls.max(axis=0).min(axis=0)
        depths = np.where(near < far, np.minimum(depths, near), depths)
    return depths.reshape(rows, columns), (focal, focal, (columns - 1) / 2, (rows - 1) / 2)


def depth_cloud(robot: robots.Robot, random: np.random.Generator, columns: int = 640) -> cspace.PointCloud:
    """The bin, the part and the arm, with noise along each ray."""
    depths, lens = depths_of((*BIN.values(), PART), columns)
    arm = np.vstack([surface_points(shape) for shape in robot.shapes_at(READY).values()]) - _CAMERA
    pixels = np.rint(arm[:, :2] / -arm[:, 2:] * (lens[0], -lens[1]) + lens[2:]).astype(int)
    seen = (arm[:, 2] < 0) & ((pixels >= 0) & (pixels < depths.shape[::-1])).all(axis=1)
    np.minimum.at(depths, tuple(pixels[seen].T[::-1]), -arm[seen, 2])
    return cspace.PointCloud.from_depth(depths + random.normal(0, _NOISE, depths.shape), lens, 0.002, at=_LOOKING_DOWN)


def highest_block(frame: FloatArray, lens: Lens) -> cspace.Box | None:
    """A stand-in for perception: a block of the known size, under the highest level patch inside the bin."""
    v, u = np.indices(frame.shape)
    x, y = _CAMERA[0] + (u - lens[2]) / lens[0] * frame, _CAMERA[1] - (v - lens[3]) / lens[1] * frame
    heights = np.where((np.abs(x - 0.5) < 0.192) & (np.abs(y) < 0.142), _CAMERA[2] - frame, 0.0)
    if (top := np.sort(heights, axis=None)[-100]) < _BLOCK[2] / 2:
        return None
    patches = ndimage.label(ndimage.binary_opening(heights > top - 0.007, np.ones((3, 3))))[0]
    patch = patches == np.bincount(patches.ravel())[1:].argmax() + 1
    outline = shapely.multipoints(np.column_stack([x[patch], y[patch]])).minimum_rotated_rectangle
    along = max(np.diff(outline.exterior.coords[:3], axis=0), key=np.linalg.norm)
    centre = (*outline.centroid.coords[0], np.median(heights[patch]) - _BLOCK[2] / 2)
    return cspace.Box(_BLOCK, at=robots.Pose(centre, rpy=(0, 0, np.arctan2(along[1], along[0]))))


class Picked(NamedTuple):
    """The seconds from a frame to its program; and how near the arm or the block truly comes to the bin's walls."""

    seconds: float
    clearance: float


def empty_bin(seed: int, count: int = 20, columns: int = 640) -> list[Picked]:
    """Blocks lie askew in two layers. The planner knows only each frame, which has 1 mm of noise."""
    random, blocks = np.random.default_rng(seed), []
    for z, y, x in itertools.islice(
        itertools.product((0.015, 0.045), (-0.08, 0, 0.08), (0.37, 0.456, 0.544, 0.63)), count
    ):
        spot = (*random.uniform(-0.004, 0.004, 2) + (x, y), z)
        blocks.append(cspace.Box(_BLOCK, at=robots.Pose(spot, rpy=(0, 0, random.uniform(-0.4, 0.4)))))
    arm = robots.load("ur5e").with_tool(cspace.Cylinder(0.009, 0.24, at=(0, 0, 0.12)), tcp=(0, 0, 0.24))
    known = cspace.Space(arm, {"belt": cspace.Box((0.3, 0.3, 0.02), at=(0.1, 0.6, -0.01))})
    walls = {name: box for name, box in BIN.items() if name != "floor"}
    q, picks = np.array([1.3, -1.57, 1.3, -1.3, -1.57, 0]), []
    while True:
        depths, lens = depths_of((*BIN.values(), *blocks), columns)
        if not (seen := highest_block(frame := depths + random.normal(0, 0.001, depths.shape), lens)):
            return picks
        began = time.thread_time()
        cloud = cspace.PointCloud.from_depth(frame, lens, 0.003, at=_LOOKING_DOWN)
        space = known.with_scene(known.scene | {"bin": cloud, "block": seen})
        program = planners.plan_program(space, q, [planners.Pick("block"), planners.Place("block", (0.1, 0.6, 0.015))])
        seconds, motion = time.thread_time() - began, program.trajectory
        block = blocks.pop(int(np.argmin([math.dist(one.at.position, seen.at.position) for one in blocks])))
        marks = dict(motion.marks)
        carry = motion.at(np.linspace(marks["grasp"], marks["lower"], 500))
        true = cspace.Space(arm, walls | {"block": block}).attach("block", carry[0])
        picks.append(Picked(seconds, float(true.clearance(carry).min())))
        q = motion.end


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


def full_bin(bins: int = 3) -> None:
    picks = [empty_bin(seed) for seed in range(bins)]
    seconds, clearances = np.transpose([pick for one in picks for pick in one])
    counts = f"{len(seconds)} of {20 * bins} parts"
    print(f"| {bins} full bins: picked; from frame to program | {counts}; median {np.median(seconds) * 1000:.0f} ms |")
    print(f"| Least distance of the arm or part from the true walls | {clearances.min() * 1000:.1f} mm |")


def example(title: str, name: str) -> None:
    """Its own program, with its robot loaded already."""
    source = (_EXAMPLES / name).read_text(encoding="utf-8")
    setting_up, first_line, loop = source.partition("space = cspace.Space(")
    names: dict[str, Any] = {}
    exec(setting_up, names)
    times = []
    for _ in range(6):
        began = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            exec(first_line + loop, names)
        times.append(time.perf_counter() - began)
    motion = names["program"].trajectory
    is_still = np.abs(motion.sample(round(2000 * motion.duration))[2]).max(axis=1) < 0.003
    stops = np.count_nonzero(np.diff(is_still.astype(int)) == 1) - 1
    print(f"| {title}: motion; stops; planning | {motion.duration:.2f} s; {stops}; {np.median(times[1:]):.2f} s |")


def pallet_in_mujoco() -> tuple[bool, float]:
    """Whether it is completed, and the furthest that a carton ends from its place. Each waits on the floor."""
    names = runpy.run_path(str(_EXAMPLES / "8_palletize.py"))
    program, carton = names["program"], names["carton"]
    waiting = {f"carton {n}": carton.moved((-1.3 + 0.22 * n, -1.3, -0.24)) for n in range(12)}
    scene, arrivals = names["scene"] | waiting, iter(waiting)
    with robots.connect(
        "mujoco", names["arm"], scene=scene, start=program.trajectory.start, loose=list(waiting)
    ) as sim:

        def bring_next(on: bool) -> bool:
            if not on and (name := next(arrivals, None)):
                first = sim.model.jnt_qposadr[sim.model.body(f"obstacle/{name}").jntadr[0]]
                sim.data.qpos[first : first + 3] = carton.at.position
            return on

        bring_next(False)
        report = planners.run_program(program, sim, hold=bring_next, clock=SimulatedClock())
        misses = [math.dist(sim.pose_of(name).position, program.space.scene[name].at.position) for name in waiting]
    return bool(report), max(misses)


def main() -> None:
    warm_everything()
    print("| Task | Measured |\n|---|---|")
    example("Pallet", "8_palletize.py")
    with contextlib.redirect_stdout(io.StringIO()):
        is_done, miss = pallet_in_mujoco()
    print(f"| Pallet in MuJoCo: completed; a carton's greatest miss | {is_done}; {miss * 1000:.1f} mm |")
    example("Lathe", "13_tend_a_lathe.py")
    bin_picking()
    full_bin()


if __name__ == "__main__":
    main()
