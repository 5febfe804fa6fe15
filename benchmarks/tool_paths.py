"""Tool paths: CppFlow's 13 problems, paths that are feasible by construction, a short line, and `ik_many`.

CppFlow's problems are a JSON file for each robot, with its `robot`, `joints`, `fixed_joints`, `tool` and `problems`.
Each problem has a `scene` name, a `path` of poses and box `obstacles`.
"""

import argparse
import json
import os
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

import cspace
import planners
import robots
from benchmarks import mbm_data
from benchmarks.oracle import Oracle
from benchmarks.tool_goals import timed
from planners.running.warming import warm_everything

_DEVIATION, _SAMPLES = 1e-4, 200_000


def cppflow_problems(data: Path, mbm: Path) -> Iterator[tuple[str, cspace.Space, list[robots.Pose], Path]]:
    for file in sorted(data.glob("*.json")):
        content = json.loads(file.read_bytes())
        urdf = mbm_data.urdf_of(mbm, content["robot"], spheres=False)
        settings = {"tool": content["tool"], "joints": content["joints"], "fixed": content["fixed_joints"]}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", robots.ModelWarning)
            robot = robots.load(urdf, srdf=urdf.with_suffix(".srdf"), max_acceleration=10, **settings)
            for problem in content["problems"]:
                scene = {box["name"]: cspace.Box(box["size"], at=_pose(box)) for box in problem["obstacles"]}
                space = cspace.Space(robot, scene, margin=0)
                yield f"{file.stem}, {problem['scene']}", space, [_pose(pose) for pose in problem["path"]], urdf


def _pose(entry: dict[str, list[float]]) -> robots.Pose:
    return robots.Pose(entry["position"], xyzw=entry["quaternion_xyzw"])


def misses(robot: robots.Robot, trajectory: robots.Trajectory, poses: list[robots.Pose]) -> tuple[float, float]:
    """The worst distance and angle by which dense samples of the motion pass the poses."""
    reached = robot.fk(trajectory.at(np.linspace(0, trajectory.duration, _SAMPLES))).matrix
    wanted = np.array([pose.matrix for pose in poses])
    scale = np.array([0.04, 0.04, 0.04, 1])
    nearest = reached[KDTree((reached * scale).reshape(-1, 16)).query((wanted * scale).reshape(-1, 16))[1]]
    chords = np.linalg.norm((nearest - wanted)[:, :3, :3], axis=(1, 2)) / 2**0.5
    return float(np.linalg.norm((nearest - wanted)[:, :3, 3], axis=1).max()), float(2 * np.arcsin(chords.max() / 2))


def cppflow(data: Path, mbm: Path) -> None:
    sizes, times, outcomes = [], [], []
    for _, space, poses, urdf in cppflow_problems(data, mbm):
        seconds, motion = timed(lambda: planners.follow_poses(space, None, poses, deviation=_DEVIATION))  # noqa: B023
        sizes.append(len(poses))
        times.append(seconds * 1000)
        if isinstance(motion, robots.Trajectory):
            ignored = [pair for pair, why in space.ignored_pairs.items() if "touching" in why or "gripper" in why]
            collides = Oracle(urdf, space.robot, space.scene, ignored).any_collides(motion.sample(500)[1])
            outcomes.append((*misses(space.robot, motion, poses), collides))
    distances, angles, collisions = np.transpose(outcomes)
    print("| CppFlow's problems | Solved | Median time | Slowest | Worst miss | Colliding |\n|---|---|---|---|---|---|")
    print(
        f"| {min(sizes)} to {max(sizes)} poses | {len(outcomes)} of {len(times)} | {np.median(times):.0f} ms | "
        f"{max(times):.0f} ms | {distances.max() * 1000:.3f} mm, {np.degrees(angles.max()):.3f}° | "
        f"{collisions.sum():.0f} |\n"
    )


def feasible_paths(mbm: Path, name: str, every: int) -> Iterator[tuple[cspace.Space, robots.Trajectory, robots.Pose]]:
    """The tool's poses, 100 to a path, on planned motions among MotionBenchMaker's obstacles."""
    robot = mbm_data.load_robot(mbm, name, spheres=False)
    for problem in mbm_data.load_problems(mbm, name, robot, every):
        space = cspace.Space(robot, problem.scene, margin=0)
        if space.is_free([problem.start, problem.goal]).all():
            motion = planners.plan(space, problem.start, problem.goal)
            yield space, motion, robot.fk(motion.at(np.linspace(0, motion.duration, 100)))


def by_construction(mbm: Path, every: int) -> None:
    print("| Poses of a free motion | Solved from its start | Solved from any start | Median time |\n|---|---|---|---|")
    for name in ("panda", "ur5", "fetch"):
        results = [
            [timed(lambda: planners.follow_poses(space, start, poses)) for start in (motion.start, None)]  # noqa: B023
            for space, motion, poses in feasible_paths(mbm, name, every)
        ]
        solved = [f"{sum(row[column][1] is not None for row in results)} of {len(results)}" for column in (0, 1)]
        median = np.median([seconds for row in results for seconds, _ in row])
        print(f"| {name} | {solved[0]} | {solved[1]} | {median * 1000:.0f} ms |", flush=True)


def small_jobs() -> None:
    robot, random = robots.load("panda"), np.random.default_rng(0)
    space, times = cspace.Space(robot), []
    for start in np.array([0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.02]) + random.uniform(-0.01, 0.01, (200, 8)):
        goal = planners.PoseGoal(robots.Pose((0, 0, -0.004)) @ robot.fk(start))
        times.append(timed(lambda: planners.plan_line(space, start, goal, max_tool_speed=0.02))[0])  # noqa: B023
    print(f"\n| Panda | |\n|---|---|\n| A 4 mm line with a speed cap | {np.median(times) * 1000:.2f} ms |")
    q = random.uniform(robot.lower, robot.upper, (120_000, 8))
    poses = robot.fk(q[space.is_free(q)][:100_000])
    for workers in dict.fromkeys((1, os.cpu_count())):
        began = time.perf_counter()
        solved = planners.ik_many(space, poses, workers=workers).solved
        rate = solved.sum() / (time.perf_counter() - began)
        print(f"| `ik_many`, collision-free, {workers} threads | {rate:,.0f} a second, {solved.mean():.3%} solved |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mbm", type=Path, help="MotionBenchMaker's folder, which has the robots")
    parser.add_argument("paths", type=Path, help="a folder of CppFlow's problems, as JSON")
    parser.add_argument("--every", type=int, default=7, help="take one in this many of MotionBenchMaker's problems")
    options = parser.parse_args()
    warm_everything()
    cppflow(options.paths, options.mbm)
    by_construction(options.mbm, options.every)
    small_jobs()


if __name__ == "__main__":
    main()
