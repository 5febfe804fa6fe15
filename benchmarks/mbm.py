"""Search and shortening on MotionBenchMaker at margin 0, beside VAMP, with an audit of the paths."""

import argparse
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import cspace
import planners
from benchmarks import mbm_data, vamp_peer
from benchmarks.mbm_data import Problem
from benchmarks.oracle import Oracle
from robots.values import Array

AUDIT_STEP = 0.005
# Each problem is timed this often, and the least time counts: the work is the same each time, but the machine is not.
_REPEATS = 3

Outcome = tuple[float, float, Array] | None


@dataclass
class Results:
    search: list[float] = field(default_factory=list)
    total: list[float] = field(default_factory=list)
    paths: dict[str, Array] = field(default_factory=dict)

    def add(self, problem: Problem, outcomes: list[Outcome]) -> None:
        if solved := [outcome for outcome in outcomes if outcome]:
            self.search.append(min(search for search, _, _ in solved))
            self.total.append(min(search + shortening for search, shortening, _ in solved))
            self.paths[problem.name] = solved[0][2]

    def figures(self) -> Array:
        """Median and mean of the search and then of the total, in microseconds."""
        return 1e6 * np.array(
            [average(times) for times in (self.search, self.total) for average in (np.median, np.mean)]
        )

    @property
    def mean_length(self) -> float:
        return float(np.mean([cspace.JointPath(path).length for path in self.paths.values()]))


def solve(space: cspace.Space, problem: Problem, seed: int) -> Outcome:
    try:
        began = time.perf_counter()
        path = planners.rrt_connect(space, problem.start, problem.goal, seed=seed)
        searched = time.perf_counter()
        path = planners.shorten(space, path)
        return searched - began, time.perf_counter() - searched, path.waypoints
    except planners.PlanningError as error:
        if isinstance(error, planners.PlanningTimeoutError):
            print(f"{problem.name} timed out", file=sys.stderr)
        return None


def colliding(oracle: Oracle, problems: list[Problem], results: Results) -> int:
    count = 0
    for problem in problems:
        if problem.name in results.paths:
            oracle.set_scene(problem.scene)
            count += oracle.path_collides(results.paths[problem.name], AUDIT_STEP)
    return count


def run(data: Path, name: str, spheres: bool, every: int, seed: int, audit: bool) -> None:
    robot = mbm_data.load_robot(data, name, spheres)
    problems = mbm_data.load_problems(data, name, robot, every)
    peer = vamp_peer.Vamp(name) if vamp_peer.INSTALLED else None
    ours, theirs, valid = Results(), Results(), 0
    solve(cspace.Space(robot, problems[0].scene, margin=0), problems[0], seed)
    for problem in problems:
        space = cspace.Space(robot, problem.scene, margin=0)
        valid += space.is_free([problem.start, problem.goal]).all()
        environment = peer.environment(problem) if peer else None
        outcomes: list[tuple[Outcome, Outcome]] = []
        while len(outcomes) < _REPEATS and all(own for own, _ in outcomes):
            outcomes.append((solve(space, problem, seed), peer.solve(problem, environment) if peer else None))
        ours.add(problem, [outcome for outcome, _ in outcomes])
        theirs.add(problem, [outcome for _, outcome in outcomes])
    ignored = [pair for pair, why in space.ignored_pairs.items() if why == "touching in every pose"]
    oracle = Oracle(mbm_data.urdf_of(data, name, spheres), robot, ignored=ignored) if audit else None
    model = f"{name} {'spheres' if spheres else 'meshes'}"
    for planner, results in (("cspace", ours), ("VAMP", theirs)):
        if results.paths:
            times = " | ".join(f"{figure:,.0f}" for figure in results.figures())
            hits = colliding(oracle, problems, results) if oracle else "not audited"
            solved = f"{len(results.paths)} of {valid}" if results is ours else len(results.paths)
            print(f"| {model} | {planner} | {solved} | {times} | {results.mean_length:.2f} | {hits} |", flush=True)
    if theirs.paths:
        ratios = " | ".join(f"{ratio:.2f}" for ratio in ours.figures() / theirs.figures())
        print(f"| {model} | ratio | | {ratios} | {ours.mean_length / theirs.mean_length:.3f} | |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds panda/, ur5/ and fetch/")
    parser.add_argument("--robots", nargs="+", choices=mbm_data.ROBOTS, default=mbm_data.ROBOTS)
    parser.add_argument("--models", nargs="+", choices=("spheres", "meshes"), default=("spheres", "meshes"))
    parser.add_argument("--every", type=int, default=1, help="use only every Nth problem")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-audit", dest="audit", action="store_false")
    options = parser.parse_args()
    if not vamp_peer.INSTALLED:
        print("VAMP is not installed, so there is no peer to compare with.\n")
    print("| Model | Planner | Solved | Search, median us | mean | With shortening | mean | Length | Colliding |")
    print("|---" * 9 + "|")
    for model in options.models:
        for name in options.robots:
            run(options.data, name, model == "spheres", options.every, options.seed, options.audit)


if __name__ == "__main__":
    main()
