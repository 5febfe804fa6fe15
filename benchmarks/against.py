"""This checkout beside another, such as a release: the time of each kind of call, and whether the results differ.

Each runs in a process of its own. They take turns, problem by problem, and solve each once.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

_WARM_UPS = 3


def jobs(data: Path, every: int) -> Iterator[tuple[str, Callable[[], Any]]]:
    """The first few of each kind only warm up. The imports are here, since they come from either checkout."""
    import cspace
    import planners
    import robots
    from benchmarks import mbm_data

    for name in ("panda", "ur5", "fetch"):
        robot = mbm_data.load_robot(data, name, spheres=False)
        for problem in mbm_data.load_problems(data, name, robot, every):
            ends = problem.start, problem.goal
            first, second, third = (cspace.Space(robot, dict(problem.scene), margin=0) for _ in range(3))
            if first.is_free(ends).all():
                yield f"{name}: plan", lambda s=first, e=ends: planners.plan(s, *e)
                yield (
                    f"{name}: search, shorten",
                    lambda s=second, e=ends: planners.shorten(s, planners.rrt_connect(s, *e)),
                )
                yield f"{name}: plan, smooth", lambda s=third, e=ends: planners.plan(s, *e, profile="smooth")
    arm, start = robots.load("so101"), np.array([0, -1, 0.6, 1, 0, 0.6])
    table = {"table": cspace.Box((1.2, 1.2, 0.04), at=(0.2, 0, -0.02))}
    for x, y in np.random.default_rng(0).uniform((0.18, 0.1), (0.24, 0.17), (60, 2)):
        space = cspace.Space(arm, table | {"cube": cspace.Box((0.025,) * 3, at=(x, y, 0.0125))})
        goal, bend = planners.PoseGoal(arm.fk(start).position + (0, y / 4, 0)), np.sin(np.linspace(0, 9, 200))[:, None]
        recording = np.linspace(start, start + y, 200) + x / 9 * bend
        yield "so101: pick", lambda s=space, to=(x, -y, 0.0125): planners.plan_pick(s, start, "cube", to).trajectory
        yield "so101: line", lambda s=space, goal=goal: planners.plan_line(s, start, goal)
        yield "so101: follow", lambda s=space, points=recording: planners.follow(s, points)
        yield "so101: plan, jerk", lambda s=space, x=x: planners.plan(s, start, start + x, profile="jerk_limited")


def serve(data: Path, every: int) -> None:
    import robots

    for kind, job in jobs(data, every):
        print("ready", flush=True)
        input()
        began = time.perf_counter()
        try:
            result = job()
        except robots.MotionError:
            result = None
        took = time.perf_counter() - began
        arrays = [getattr(result, name, ()) for name in ("waypoints", "times", "coefficients")]
        print(json.dumps([kind, took, np.concatenate([np.ravel(array) for array in arrays]).tolist()]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the other checkout")
    parser.add_argument("data", type=Path, help="MotionBenchMaker's folder")
    parser.add_argument("--every", type=int, default=5, help="use only every Nth problem")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.data, options.every)
    command = [sys.executable, "-P", __file__, *sys.argv[1:], "--serve"]
    workers: list[Any] = [
        subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(root)}, stdin=-1, stdout=-1, text=True)
        for root in (Path(__file__).parents[1], options.other)
    ]
    rows: dict[str, list[tuple[float, float, bool]]] = {}
    while all([worker.stdout.readline() for worker in workers]):
        answers = {}
        for worker in workers[:: (-1) ** sum(map(len, rows.values()))]:
            print(file=worker.stdin, flush=True)
            answers[worker] = json.loads(worker.stdout.readline())
        (kind, ours, mine), (_, theirs, other) = (answers[worker] for worker in workers)
        same = len(mine) == len(other) and np.allclose(mine, other, rtol=0, atol=1e-12)
        rows.setdefault(kind, []).append((ours, theirs, same))
    print(
        "| | Problems | Median, µs | Median ratio to the other | Ratio of the means | Same results |\n"
        + "|---" * 6
        + "|"
    )
    for kind, results in rows.items():
        ours, theirs, same = np.transpose(results[_WARM_UPS:])
        ratios = f"{np.median(ours / theirs):.3f} | {ours.sum() / theirs.sum():.3f}"
        print(f"| {kind} | {len(ours)} | {np.median(ours) * 1e6:.0f} | {ratios} | {same.sum():.0f} |")


if __name__ == "__main__":
    main()
