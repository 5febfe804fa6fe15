"""Search and shortening on MotionBenchMaker at margin 0, beside VAMP and OMPL, with an audit of the paths."""

import argparse
import gc
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

import numpy as np

import cspace
import planners
from benchmarks import mbm_data, ompl_peer, vamp_peer
from benchmarks.mbm_data import Problem
from benchmarks.oracle import Oracle
from robots.values import FloatArray

AUDIT_STEP = 0.005
# OMPL is slow, so it is given a fraction of the problems.
_OMPL_EVERY = 35

Outcome = tuple[float, float, FloatArray] | None


@dataclass
class Results:
    tried: int = 0
    total: list[float] = field(default_factory=list)
    paths: dict[str, FloatArray] = field(default_factory=dict)
    plans: list[float] = field(default_factory=list)

    def add(self, problem: Problem, outcome: Outcome) -> None:
        self.tried += 1
        if outcome:
            self.total.append(outcome[0] + outcome[1])
            self.paths[problem.name] = outcome[2]

    @property
    def averages(self) -> FloatArray:
        return np.array([np.median(self.total), np.mean(self.total), self.mean_length])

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


def time_to_plan(space: cspace.Space, problem: Problem, seed: int) -> float:
    began = time.perf_counter()
    with suppress(planners.PlanningTimeoutError):
        planners.plan(space, problem.start, problem.goal, seed=seed)
    return time.perf_counter() - began


@dataclass
class Model:
    data: Path
    name: str
    spheres: bool
    problems: list[Problem]
    ignored: list[tuple[str, str]] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.name} {'spheres' if self.spheres else 'meshes'}"

    def oracle(self) -> Oracle:
        robot = mbm_data.load_robot(self.data, self.name, self.spheres)
        return Oracle(mbm_data.urdf_of(self.data, self.name, self.spheres), robot, ignored=self.ignored)

    def colliding(self, paths: dict[str, FloatArray]) -> int:
        oracle, count = self.oracle(), 0
        for problem in self.problems:
            if problem.name in paths:
                oracle.set_scene(problem.scene)
                count += oracle.path_collides(paths[problem.name], AUDIT_STEP)
        return count

    def timed(self, seed: int, with_ompl: bool) -> dict[str, Results]:
        robot = mbm_data.load_robot(self.data, self.name, self.spheres)
        space = cspace.Space(robot, self.problems[0].scene, margin=0)
        self.ignored = [pair for pair, why in space.ignored_pairs.items() if why == "touching in every pose"]
        vamp = vamp_peer.Vamp(self.name) if vamp_peer.INSTALLED else None
        oracle = self.oracle() if with_ompl and ompl_peer.INSTALLED and not self.spheres else None
        results = {"cspace": Results(), "VAMP": Results(), "OMPL": Results()}
        solve(space, self.problems[0], seed)
        time_to_plan(space, self.problems[0], seed)
        # All is built beforehand. Python's work between two timed calls would empty the processor's caches and
        # predictors, and that slows the planner which follows it.
        spaces = [[cspace.Space(robot, problem.scene, margin=0) for _ in range(3)] for problem in self.problems]
        usable = [own[2].is_free([one.start, one.goal]).all() for own, one in zip(spaces, self.problems, strict=True)]
        environments = [vamp.environment(problem) if vamp else None for problem in self.problems]
        gc.collect()
        gc.freeze()
        for problem, own, is_usable, environment in zip(self.problems, spaces, usable, environments, strict=True):
            if is_usable:
                results["cspace"].add(problem, solve(own[0], problem, seed))
            results["VAMP"].add(problem, vamp.solve(problem, environment) if vamp else None)
            if is_usable:
                results["cspace"].plans.append(time_to_plan(own[1], problem, seed))
        for problem in list(compress(self.problems, usable))[::_OMPL_EVERY] if oracle else ():
            results["OMPL"].add(problem, ompl_peer.solve(oracle, problem))
        return {planner: own for planner, own in results.items() if own.paths}


def draw(path: Path, runs: list[tuple[Model, dict[str, Results]]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 5.5), dpi=90, layout="constrained")
    axes = figure.subplots(2 if len(runs) > 4 else 1, min(len(runs), 4), sharex=True, sharey=True, squeeze=False)
    for ax, (model, results) in zip(axes.flat, runs, strict=False):
        for planner, own in results.items():
            ax.plot(1000 * np.sort(own.total), 100 * np.arange(1, len(own.total) + 1) / own.tried, label=planner)
        ax.set(xscale="log", title=str(model))
    labelled = max(axes.flat, key=lambda ax: len(ax.lines))
    figure.legend(handles=list(labelled.lines), frameon=False, loc="outside upper center", ncols=3)
    figure.supxlabel("Search and shortening (ms). VAMP plans with its spheres throughout")
    figure.supylabel("Problems solved (%)")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds a folder for each robot")
    parser.add_argument("--robots", nargs="+", choices=mbm_data.ROBOTS, default=mbm_data.ROBOTS)
    parser.add_argument("--models", nargs="+", choices=("spheres", "meshes"), default=("spheres", "meshes"))
    parser.add_argument("--every", type=int, default=1, help="use only every Nth problem")
    parser.add_argument("--audit", type=int, default=1, help="audit only every Nth path, as that takes the longest")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--brief", action="store_true", help="leave out OMPL, and VAMP's own rows")
    parser.add_argument("--picture", type=Path, help="where to draw the times")
    options = parser.parse_args()
    for peer, module in (("VAMP", vamp_peer), ("OMPL", ompl_peer))[: 1 if options.brief else 2]:
        if not module.INSTALLED:
            print(f"{peer} is not installed, so it is left out.\n")
    problems = {
        name: mbm_data.load_problems(options.data, name, mbm_data.load_robot(options.data, name, True), options.every)
        for name in options.robots
    }
    models = [
        Model(options.data, name, kind == "spheres", problems[name]) for kind in options.models for name in problems
    ]
    runs = [(model, model.timed(options.seed, not options.brief)) for model in models]
    if options.picture:
        draw(options.picture, runs)
    rows = [
        (model, results, planner)
        for model, results in runs
        for planner in results
        if planner == "cspace" or not options.brief
    ]
    heads = "Median, µs | Mean, µs | Length | To VAMP: median / mean / length | `plan`: median, µs / to VAMP"
    print(f"| Model | Planner | Solved | {heads} | Colliding |")
    print("|---" * 9 + "|")
    # The audits wait until all is timed, and then use every core.
    with ProcessPoolExecutor() as pool:
        audited = [dict(list(results[planner].paths.items())[:: options.audit]) for _, results, planner in rows]
        audits = [pool.submit(row[0].colliding, paths) for row, paths in zip(rows, audited, strict=True)]
        for (model, results, planner), audit, paths in zip(rows, audits, audited, strict=True):
            own, ratios = results[planner], ""
            plan = f"{np.median(own.plans) * 1e6:,.0f}" if own.plans else ""
            if planner == "cspace" and "VAMP" in results:
                ratios = "{:.2f}x / {:.2f}x / {:.3f}x".format(*own.averages / results["VAMP"].averages)
                plan += f" / {np.median(own.plans) / results['VAMP'].averages[0]:.2f}x"
            hits = f"{audit.result()} of {len(paths)} ({audit.result() / len(paths):.0%})"
            figures = "{:,.0f} | {:,.0f} | {:.2f}".format(*own.averages * (1e6, 1e6, 1))
            solved = f"{len(own.paths)} of {own.tried}"
            print(f"| {model} | {planner} | {solved} | {figures} | {ratios} | {plan} | {hits} |", flush=True)


if __name__ == "__main__":
    main()
