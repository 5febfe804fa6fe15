"""`planners.plan` on MotionBenchMaker's Panda meshes at margin 0, beside toppra on VAMP's paths."""

import argparse
import time
from pathlib import Path

import numpy as np

import cspace
import planners
from benchmarks import mbm_data, vamp_peer
from benchmarks.mbm import AUDIT_STEP
from benchmarks.oracle import Oracle
from benchmarks.timing_peers import toppra_trajectory
from robots.values import FloatArray


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds panda/")
    parser.add_argument("--efforts", type=float, nargs="+", default=(1, 30))
    parser.add_argument("--every", type=int, default=1, help="use only every Nth problem")
    parser.add_argument("--no-audit", dest="audit", action="store_false")
    options = parser.parse_args()
    robot = mbm_data.load_robot(options.data, "panda", spheres=False)
    problems = mbm_data.load_problems(options.data, "panda", robot, options.every)
    oracle = Oracle(mbm_data.urdf_of(options.data, "panda", spheres=False), robot)
    peer = vamp_peer.Vamp("panda") if vamp_peer.INSTALLED else None
    if not peer:
        print("VAMP is not installed, so toppra is given our own shortened paths.\n")
    planners.plan(cspace.Space(robot, problems[0].scene, margin=0), problems[0].start, problems[0].goal)
    rows: dict[str, list[tuple[float, float, bool]]] = {}
    for problem in problems:
        space = cspace.Space(robot, problem.scene, margin=0)
        oracle.set_scene(problem.scene)
        for effort in options.efforts:
            began = time.perf_counter()
            trajectory = planners.plan(space, problem.start, problem.goal, effort=effort)
            took = time.perf_counter() - began
            collides = options.audit and oracle.any_collides(evenly_spaced(trajectory.sample(2000)[1]))
            rows.setdefault(f"plan, effort {effort:g}", []).append((took, trajectory.duration, collides))
        if peer:
            found = peer.solve(problem, peer.environment(problem))
            path = None if found is None else found[2]
        else:
            path = planners.shorten(space, planners.rrt_connect(space, problem.start, problem.goal)).waypoints
        began = time.perf_counter()
        if path is not None and (timed := toppra_trajectory(path, robot.max_velocity, robot.max_acceleration)):
            took, t = time.perf_counter() - began, np.linspace(0, timed.duration, 2000)
            collides = options.audit and oracle.any_collides(evenly_spaced(timed(t)))
            rows.setdefault("toppra alone", []).append((took, timed.duration, collides))
    print("| | Problems | Computing, median ms | Motion, mean s | Colliding |\n|---|---|---|---|---|")
    for label, results in rows.items():
        seconds, durations, collisions = np.transpose(results)
        hits = f"{collisions.sum():.0f}" if options.audit else "not audited"
        print(f"| {label} | {len(results)} | {np.median(seconds) * 1000:.2f} | {durations.mean():.3f} | {hits} |")


def evenly_spaced(q: FloatArray) -> FloatArray:
    """From dense poses of a curve, some that are AUDIT_STEP apart."""
    along = np.append(0.0, np.linalg.norm(np.diff(q, axis=0), axis=1).cumsum())
    return np.column_stack([np.interp([*np.arange(0, along[-1], AUDIT_STEP), along[-1]], along, own) for own in q.T])


if __name__ == "__main__":
    main()
