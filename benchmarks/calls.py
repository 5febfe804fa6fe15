"""The time of each public call and command, and its ratio to that of another checkout, such as a release.

Each checkout runs in a process of its own. They take turns, a few problems at a time, and solve each once.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import warnings
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.call_cases import ARMS, CALLS, COMMANDS, Problem
from benchmarks.oracle import example_arms

_ROOT = Path(__file__).parents[1]
# The benchmarks come from here, and then the library from the checkout.
_SERVE = "import sys, benchmarks; del sys.path[0]; from benchmarks.call_cases import serve; serve()"
# The problems of each turn. A slow call gets no more turns once it has taken so many seconds.
_WARM_UP, _TURNS, _SECONDS_A_CALL = [0], ([1], [2, 3], [4, 5, 6, 7], [8, 9, 10, 11], [12, 13, 14, 15]), 0.12
# A command takes a second to start, so it runs once, on the smallest input and the largest.
_COMMANDS_ON = ("panda", False), ("xarm7", True)


@cache
def _source(arm: str) -> str:
    return str(example_arms()[f"{arm}.urdf"]) if ARMS[arm][0] else arm


@cache
def _ends(arm: str, number: int) -> list[list[float]]:
    problem = Problem(_source(arm), False, number, "")
    return [q.tolist() for q in (problem.a, problem.b, problem.grasp)]


def _measure(workers: list[Any], name: str, arm: str, large: bool, is_processor_time: bool) -> np.ndarray:
    """Seconds, with a row for each checkout and a column for each problem."""

    def ask(worker: Any, numbers: list[int]) -> list[float]:
        ends = [(number, _ends(arm, number)) for number in numbers]
        print(json.dumps([name, _source(arm), large, ends, is_processor_time]), file=worker.stdin, flush=True)
        return json.loads(worker.stdout.readline())

    times: dict[Any, list[float]] = {worker: [] for worker in workers}
    # The first call of a kind loads its kernels, and the first for an arm may fit its meshes.
    for worker in workers if name in CALLS else ():
        ask(worker, _WARM_UP)
    for turn, numbers in enumerate(_TURNS):
        for worker in workers[:: (-1) ** turn]:
            times[worker] += ask(worker, numbers)
        if np.isnan(times[workers[0]]).all() or np.nansum(list(times.values())) > _SECONDS_A_CALL:
            break
    return np.array(list(times.values()))


def _cell(times: np.ndarray) -> str:
    ours = np.nanmedian(times[0]) * 1000
    if np.isnan(ours):
        return "fails"
    ratio = np.nanmedian(times[0] / times[1]) if len(times) > 1 else np.nan
    return (f"{ours:.3g}" if ours < 100 else f"{ours:,.0f}") + ("" if np.isnan(ratio) else f" ({ratio:.2g}x)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, nargs="?", help="the other checkout")
    parser.add_argument("--other-cache", help="its CSPACE_CACHE, if its kernels are compiled in another")
    parser.add_argument("--only", default="", help="a regular expression for the names of the calls")
    parser.add_argument("--arms", nargs="+", default=list(ARMS), choices=list(ARMS))
    parser.add_argument("--cpu", action="store_true", help="count processor time, which a busy machine disturbs less")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    checkouts = [{"PYTHONPATH": str(_ROOT)}]
    if options.other:
        cached_in = {"CSPACE_CACHE": options.other_cache} if options.other_cache else {}
        checkouts.append({"PYTHONPATH": str(options.other.resolve())} | cached_in)
    columns = [(arm, large) for arm in options.arms for large in (False, True)]
    titles = (f"{arm.removesuffix('_robot')}, {'large' if large else 'small'}" for arm, large in columns)
    print(f"| Median, ms | {' | '.join(titles)} |\n" + "|---" * (1 + len(columns)) + "|")
    with ExitStack() as stack:
        command = [sys.executable, "-c", _SERVE]
        workers = [
            stack.enter_context(
                subprocess.Popen(command, cwd=_ROOT, env=os.environ | own, stdin=-1, stdout=-1, text=True)
            )
            for own in checkouts
        ]
        for name in filter(re.compile(options.only).search, CALLS | COMMANDS):
            cells = (
                _cell(_measure(workers, name, *column, options.cpu)) if name in CALLS or column in _COMMANDS_ON else ""
                for column in columns
            )
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
