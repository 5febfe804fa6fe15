"""What surrounds a plan: making a space, threads, Dask, memory over many plans, and starting up."""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import cspace
import planners
from benchmarks import mbm_data, vamp_peer
from cspace.space import validator_of

_MAIN = "import sys; from planners.cli.main import main; sys.exit(main())"
_PLANS = 100_000


def seconds(job: Callable[..., object], *arguments: object, **options: object) -> float:
    began = time.perf_counter()
    job(*arguments, **options)
    return time.perf_counter() - began


def start_up() -> None:
    def command(*words: str, **variables: str) -> float:
        return seconds(
            subprocess.run, [sys.executable, "-c", *words], check=True, capture_output=True, env=os.environ | variables
        )

    with tempfile.TemporaryDirectory() as folder:
        cache = {"CSPACE_CACHE": f"{folder}/cache"}
        took = command(_MAIN, "demo", "-o", folder, **cache)
        print(f"| `cspace demo` with an empty cache, playing included | {took:.0f} s |")
        print(f"| `cspace warmup` after that | {command(_MAIN, 'warmup', **cache):.0f} s |")
        wall = str(Path(__file__).parents[1] / "examples/wall.yaml")
        for label, words in (("`cspace plan`, start to exit", ("plan", wall)), ("`cspace --help`", ("--help",))):
            times = [(command(_MAIN, *words, **cache), command("import numba")) for _ in range(5)]
            ours, bare = np.median(times, axis=0)
            print(f"| With a warm cache, {label} | {ours:.2f} s; `import numba` alone takes {bare:.2f} s |")


def on_dask(kinds: dict[str, list[Any]]) -> None:
    """One worker in a process of its own against one thread, which leaves a core to the client and the scheduler."""
    from distributed import Client, LocalCluster

    settings: dict[str, Any] = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=1, **settings) as cluster, Client(cluster) as client:
        for kind, jobs in kinds.items():
            rounds = [
                [
                    seconds(list, planners.plan_many(jobs, workers=1, executor=executor, seed=seed)) / len(jobs)
                    for executor in (None, client.get_executor())
                ]
                for seed in range(4)
            ]
            here, there = 1e6 * np.median(rounds[1:], axis=0)
            print(f"| On Dask, {kind} | {there:.0f} µs a problem; {there / here:.2f}x its time on a thread |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the MotionBenchMaker folder that holds panda/")
    data = parser.parse_args().data
    robot = mbm_data.load_robot(data, "panda", spheres=False)
    problems = mbm_data.load_problems(data, "panda", robot)
    print("| | Measured |\n|---|---|")
    peer = vamp_peer.Vamp("panda") if vamp_peer.INSTALLED else None
    crowded = [problem for problem in problems if len(problem.scene) >= 20]

    def new_space(problem: mbm_data.Problem) -> object:
        return validator_of(cspace.Space(robot, dict(problem.scene))).scene_digest

    times = [(seconds(new_space, p), seconds(peer.environment, p) if peer else np.nan) for p in crowded * 10]
    ours, theirs = 1e6 * np.median(times, axis=0)
    beside = f"VAMP's, with our conversion, {theirs:.0f} µs" if peer else "VAMP is not installed"
    print(f"| A `Space` for a new scene of 21 obstacles, digest included | {ours:.0f} µs; {beside} |")
    alone = 1e6 * np.median([seconds(new_space, p) for p in crowded * 10])
    print(f"| The same, with no peer running in between | {alone:.0f} µs |")

    jobs = [(cspace.Space(robot, problem.scene, margin=0), problem.start, problem.goal) for problem in problems]
    rounds = [[seconds(list, planners.plan_many(jobs * 3, workers=count)) for count in (1, 2)] for _ in range(10)]
    gain, rate = (
        np.median([one / two for one, two in rounds[1:]]),
        3 * len(jobs) / np.median([two for _, two in rounds[1:]]),
    )
    print(f"| `plan_many`, two threads against one | {gain:.2f}x, at {rate:,.0f} trajectories a second |")

    many = [(cspace.Space(robot, p.scene, margin=0), p.start, p.goal) for p in problems * 5]
    space, start, _ = jobs[0]
    short = [
        (space, start.copy(), goal)
        for goal in start + np.random.default_rng(0).uniform(-0.1, 0.1, (10_000, len(start)))
    ]
    on_dask({"a new scene for each problem": many, "short moves in one scene": short})

    stream = ((cspace.Space(robot, p.scene, margin=0), p.start, p.goal) for p in itertools.cycle(problems))
    sizes = [
        psutil.Process().memory_info().rss / 1e6
        for number, _ in enumerate(planners.plan_many(itertools.islice(stream, _PLANS)), start=1)
        if number in (_PLANS // 100, _PLANS // 10, _PLANS)
    ]
    print(
        "| Memory after 1,000, 10,000 and 100,000 plans in new spaces | {:.0f}, {:.0f} and {:.0f} MB |".format(*sizes)
    )
    start_up()


if __name__ == "__main__":
    main()
