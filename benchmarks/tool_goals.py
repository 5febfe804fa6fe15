"""Inverse kinematics on reachable poses, and MotionBenchMaker's Panda goals given as poses of the hand."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import cspace
import planners
import robots
from benchmarks import mbm_data

_POSES = 10_000


def timed(job: Callable[[], object]) -> tuple[float, object]:
    began = time.perf_counter()
    try:
        result = job()
    except planners.PlanningError:
        result = None
    return time.perf_counter() - began, result


def inverse_kinematics(name: str, full: bool) -> None:
    robot = robots.load(name)
    poses = robot.fk(np.random.default_rng(0).uniform(robot.lower, robot.upper, (_POSES, len(robot.lower))))
    times, solved = [], 0
    for index in range(_POSES):
        pose = poses[index]
        goal = planners.PoseGoal(pose) if full else planners.PoseGoal(pose.position, direction=pose.rotation[:, 2])
        seconds, solution = timed(partial(planners.ik, robot, goal))
        times.append(seconds)
        if isinstance(solution, planners.Solution):
            miss = pose.inverse() @ robot.fk(solution.q)
            angle = np.linalg.norm(miss.rotvec if full else miss.rotation[:2, 2])
            solved += bool(np.linalg.norm(miss.position) <= 1e-4 and angle <= 1e-3)
    kind = "full pose" if full else "position and direction"
    print(f"| IK, {name}, {kind} | {solved:,} of {_POSES:,} | {np.median(times) * 1e6:.0f} us |")


def pose_goals(data: Path) -> None:
    robot = mbm_data.load_robot(data, "panda", spheres=False)
    results = []
    for problem in mbm_data.load_problems(data, "panda", robot):
        goal = planners.PoseGoal(robot.fk(problem.goal, "panda_hand"), link="panda_hand")
        results.append(timed(partial(planners.plan, cspace.Space(robot, problem.scene, margin=0), problem.start, goal)))
    solved, median = sum(result is not None for _, result in results), np.median([seconds for seconds, _ in results])
    print(f"| `plan` to a hand pose, Panda meshes | {solved} of {len(results)} | {median * 1000:.1f} ms |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the MotionBenchMaker folder that holds panda/")
    options = parser.parse_args()
    print("| | Solved | Median time |\n|---|---|---|")
    for name, full in (("panda", True), ("ur5e", True), ("so101", False)):
        inverse_kinematics(name, full)
    pose_goals(options.data)


if __name__ == "__main__":
    main()
