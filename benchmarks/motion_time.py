"""`planners.plan` on MotionBenchMaker's meshes at margin 0, each problem once; and toppra on VAMP's Panda paths."""

import argparse
import functools
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

import cspace
import planners
import robots
from benchmarks import mbm_data, vamp_peer
from benchmarks.effort_oracle import EffortOracle
from benchmarks.mbm import AUDIT_STEP
from benchmarks.oracle import Oracle
from benchmarks.timing_peers import toppra_duration, toppra_trajectory
from cspace.held import Held
from robots.values import FloatArray

_PANDA_JERKS = [7500, 3750, 5000, 6250, 7500, 10000, 10000]
_LOAD = Held(robots.Sphere(1e-6), "panda_hand", frozenset(), 3.0)
# toppra with efforts calls pinocchio through Python, so it is given a fraction of the paths.
_TOPPRA_EVERY, _TOPPRA_GRID = 20, 1000


@dataclass
class Row:
    """One way of planning. Each result has its seconds, its duration, the straight move's, and its faults."""

    robot: robots.Robot
    options: dict[str, Any]
    results: list[tuple[float, float, float, bool]] = field(default_factory=list)
    tried: int = 0


def rows_for(data: Path, name: str, efforts: list[float]) -> dict[str, Row]:
    robot = mbm_data.load_robot(data, name, spheres=False)
    rows = {"`plan`": Row(robot, {})}
    if name == "panda":
        rows |= {f"`effort={effort:g}`": Row(robot, {"effort": effort}) for effort in efforts}
        for label, jerks in (("Franka's limits", _PANDA_JERKS), ("500 rad/s³", 500)):
            jerky = mbm_data.load_robot(data, name, False, max_jerk=jerks)
            rows[f"Jerk-limited, {label}"] = Row(jerky, {"profile": "jerk_limited"})
        rows["`torque=1`, 3 kg in the hand"] = Row(robot.with_tool(link=_LOAD.link, mass=_LOAD.mass), {"torque": 1})
    return rows


def measure(data: Path, name: str, options: argparse.Namespace) -> dict[str, Row]:
    rows, urdf = rows_for(data, name, options.efforts), mbm_data.urdf_of(data, name, spheres=False)
    robot = rows["`plan`"].robot
    problems = mbm_data.load_problems(data, name, robot, options.every)
    problems = [p for p in problems if cspace.Space(robot, p.scene, margin=0).is_free([p.start, p.goal]).all()]
    for row in rows.values():
        planners.plan(
            cspace.Space(row.robot, problems[0].scene, margin=0), problems[0].start, problems[0].goal, **row.options
        )
    # The audits wait until all is timed, and then use every core.
    made: list[tuple[Row, mbm_data.Problem, float, float, Any]] = []
    for number, problem in enumerate(problems):
        for row in list(rows.values())[:: (-1) ** number]:
            space, began = cspace.Space(row.robot, problem.scene, margin=0), time.perf_counter()
            row.tried += 1
            try:
                motion = planners.plan(space, problem.start, problem.goal, **row.options)
            except planners.PlanningTimeoutError:
                continue
            made.append((row, problem, time.perf_counter() - began, motion.duration, motion))
    if name == "panda":
        row = rows["toppra alone"] = Row(robot, {}, tried=len(problems))
        for problem, path in zip(problems, peer_paths(robot, problems), strict=True):
            began = time.perf_counter()
            if path is not None and (timed := toppra_trajectory(path, robot.max_velocity, robot.max_acceleration)):
                made.append((row, problem, time.perf_counter() - began, timed.duration, timed))
    audits, counts = [], Counter[int]()
    efforts = EffortOracle(urdf, robot, [_LOAD]) if name == "panda" else None
    with ProcessPoolExecutor() as pool:
        for row, problem, _, duration, motion in made:
            audit = None
            if counts[id(row)] % options.audit_every == 0:
                poses = evenly_spaced(getattr(motion, "at", motion)(np.linspace(0, duration, 2000)))
                audit = pool.submit(collides, data, name, problem.scene, poses)
            audits.append(audit)
            counts[id(row)] += 1
        for (row, problem, took, duration, motion), audit in zip(made, audits, strict=True):
            straight = planners.trapezoid([problem.start, problem.goal], robot.max_velocity, robot.max_acceleration)
            is_overloaded = efforts and "torque" in row.options and efforts.peak_fraction(motion) > 1
            row.results.append((took, duration, straight.duration, bool(is_overloaded or (audit and audit.result()))))
    return rows


@functools.cache
def _oracle(data: Path, name: str) -> Oracle:
    robot = mbm_data.load_robot(data, name, spheres=False)
    ignored = [pair for pair, why in cspace.Space(robot).ignored_pairs.items() if why == "touching in every pose"]
    return Oracle(mbm_data.urdf_of(data, name, spheres=False), robot, ignored=ignored)


def collides(data: Path, name: str, scene: cspace.Scene, poses: FloatArray) -> bool:
    _oracle(data, name).set_scene(scene)
    return _oracle(data, name).any_collides(poses)


def peer_paths(robot: robots.Robot, problems: list[mbm_data.Problem]) -> list[FloatArray | None]:
    if vamp_peer.INSTALLED:
        peer = vamp_peer.Vamp("panda")
        return [found and found[2] for found in (peer.solve(p, peer.environment(p)) for p in problems)]
    spaces = ((cspace.Space(robot, p.scene, margin=0), p) for p in problems)
    return [planners.shorten(space, planners.rrt_connect(space, p.start, p.goal)).waypoints for space, p in spaces]


def against_toppra(data: Path, every: int) -> FloatArray:
    """Our duration over toppra's for the loaded Panda, on the same dense paths."""
    robot = mbm_data.load_robot(data, "panda", spheres=False)
    loaded, ratios = robot.with_tool(link=_LOAD.link, mass=_LOAD.mass), []
    efforts = EffortOracle(mbm_data.urdf_of(data, "panda", spheres=False), robot, [_LOAD]).efforts, robot.max_effort
    for problem in mbm_data.load_problems(data, "panda", robot, every * _TOPPRA_EVERY):
        motion = planners.plan(cspace.Space(loaded, problem.scene, margin=0), problem.start, problem.goal, torque=1)
        knots = evenly_spaced(motion.sample(500)[1], 0.5)
        path = CubicSpline(range(len(knots)), knots)(np.linspace(0, len(knots) - 1, 400))
        if ((path < robot.lower) | (path > robot.upper)).any():
            continue
        theirs = toppra_duration(path, robot.max_velocity, robot.max_acceleration, _TOPPRA_GRID, efforts)
        ratios.append(planners.follow(loaded, path, torque=1).duration / theirs)
    return np.array(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="MotionBenchMaker's folder")
    parser.add_argument("--robots", nargs="+", choices=mbm_data.ROBOTS, default=mbm_data.ROBOTS)
    parser.add_argument("--efforts", type=float, nargs="+", default=(5, 30))
    parser.add_argument("--every", type=int, default=1, help="use only every Nth problem")
    parser.add_argument("--audit-every", type=int, default=5, help="check only every Nth motion for collisions")
    options = parser.parse_args()
    if not vamp_peer.INSTALLED:
        print("VAMP is not installed, so toppra is given our own shortened paths.\n")
    print("| Robot | | Solved | Computing, median ms | Motion, mean s | To the straight move's | Faults |")
    print("|---" * 7 + "|")
    for name in options.robots:
        for label, row in measure(options.data, name, options).items():
            seconds, durations, straight, faults = np.transpose(row.results)
            figures = (
                f"{np.median(seconds) * 1000:.2f} | {durations.mean():.3f} | {durations.sum() / straight.sum():.2f}x"
            )
            print(f"| {name} | {label} | {len(seconds)} of {row.tried} | {figures} | {faults.sum():.0f} |", flush=True)
    if "panda" in options.robots:
        ratios = against_toppra(options.data, options.every)
        spread = f"{ratios.min():.3f} to {ratios.max():.3f} of toppra's time, {ratios.mean():.3f} on average"
        print(f"\nOn {len(ratios)} given paths with that load, `follow(torque=1)` takes {spread}.")


def evenly_spaced(q: FloatArray, step: float = AUDIT_STEP) -> FloatArray:
    """From dense poses of a curve, some that are at most `step` apart."""
    along = np.append(0.0, np.linalg.norm(np.diff(q, axis=0), axis=1).cumsum())
    places = np.linspace(0, along[-1], 2 + int(along[-1] / step))
    return np.column_stack([np.interp(places, along, own) for own in q.T])


if __name__ == "__main__":
    main()
