"""The anytime planner beside VAMP's AORRTC, and roadmap queries beside RRT-Connect, on the sphere models."""

import argparse
import time
from pathlib import Path

import numpy as np

import cspace
import planners
import robots
from benchmarks import mbm_data, vamp_peer
from robots.values import FloatArray

_SECONDS = 0.1
_STATIONS, _QUERIES = 8, 60


def anytime(data: Path, every: int, rounds: int) -> None:
    robot = mbm_data.load_robot(data, "panda", spheres=True)
    peer = vamp_peer.Vamp("panda") if vamp_peer.INSTALLED else None
    rows = []
    for problem in mbm_data.load_problems(data, "panda", robot, every):
        space = cspace.Space(robot, problem.scene, margin=0)
        if space.is_free([problem.start, problem.goal]).all():
            began = time.perf_counter()
            length = planners.Anytime(rounds)(space, problem.start, problem.goal).length
            rows.append((time.perf_counter() - began, length, *(peer.optimise(problem, _SECONDS) if peer else (0, 0))))
    seconds, length, peer_seconds, peer_length = np.mean(rows[1:], axis=0)
    print(f"- Anytime({rounds}) on {len(rows) - 1} Panda problems: mean length {length:.3f} in {seconds * 1000:.0f} ms")
    print(f"- VAMP's AORRTC: {peer_length:.3f} in {peer_seconds * 1000:.0f} ms" if peer else "- VAMP is not installed")


def stations(space: cspace.Space, problem: mbm_data.Problem, random: np.random.Generator) -> list[FloatArray]:
    """The problem's own ends, and free poses with the hand turned as at its goal and within 25 cm of it."""
    poses, hand = [problem.start, problem.goal], space.robot.fk(problem.goal)
    for _ in range(100):
        try:
            goal = planners.PoseGoal(robots.Pose(random.uniform(-0.25, 0.25, 3)) @ hand)
            poses.append(planners.ik(space, goal, problem.goal).q)
        except planners.UnreachableError:
            continue
        if len(poses) == _STATIONS:
            break
    return poses


def roadmaps(data: Path) -> None:
    robot, random = mbm_data.load_robot(data, "fetch", spheres=True), np.random.default_rng(0)
    everything, builds = [], []
    for problem in mbm_data.load_problems(data, "fetch", robot, every=100):
        space = cspace.Space(robot, problem.scene, margin=0)
        poses = [q for q in stations(space, problem, random) if space.is_free(q)]
        planners.Roadmap(space, 200, through=poses[:2])(space, poses[0], poses[1])
        began = time.perf_counter()
        roadmap = planners.Roadmap(space, through=poses)
        built, times = time.perf_counter() - began, []
        while len(times) < _QUERIES:
            # Queries begin and end near two stations, not on them.
            ends = random.permutation(poses)[:2] + random.normal(size=(2, len(robot.lower))) * 0.01
            if (ends == np.clip(ends, robot.lower, robot.upper)).all() and space.is_free(ends).all():
                marks = [time.perf_counter()]
                for planner in (roadmap, planners.rrt_connect):
                    planner(space, *ends)
                    marks.append(time.perf_counter())
                times.append(np.diff(marks) * 1e6)
        everything += times
        builds.append(built)
    median, mean = np.median(everything, axis=0), np.mean(everything, axis=0)
    print(
        f"- A roadmap is built in {np.median(builds) * 1000:.0f} ms. Its queries take a median of {median[0]:,.0f} us "
        f"and a mean of {mean[0]:,.0f}; `rrt_connect`'s, {median[1]:,.0f} and {mean[1]:,.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the MotionBenchMaker folder that holds panda/ and fetch/")
    parser.add_argument("--every", type=int, default=5, help="use only every Nth Panda problem")
    parser.add_argument("--rounds", type=int, default=200)
    options = parser.parse_args()
    anytime(options.data, options.every, options.rounds)
    roadmaps(options.data)


if __name__ == "__main__":
    main()
