"""Chain the public calls at random until a number of proven trajectories have passed `verify` and the oracle."""

import argparse
import faulthandler
import itertools
import platform
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.chains import STEPS, Chain
from benchmarks.soak_worlds import ARMS, Arm, make_arm

_STEPS_IN_A_CHAIN, _CHAINS_FOR_AN_ARM = 300, 2
_TALLIES = (
    "refused",
    "without a proof",
    "with an exemption",
    "with a relief",
    "within efforts",
    "with a safety distance",
    "among furniture",
    "with a depth frame",
    "of two arms",
    "within a constraint",
    "with two hands on one object",
    "whole programs",
    "faults",
)


def run_chain(arm: Arm, seed: int, folder: Path, is_constrained: bool = False) -> Counter[str]:
    chain, weights = Chain(arm, seed, folder), np.array(list(STEPS.values()))
    for number, name in enumerate(
        np.random.default_rng(seed).choice(list(STEPS), _STEPS_IN_A_CHAIN, p=weights / weights.sum())
    ):
        try:
            if is_constrained and not chain.asked.rules:
                chain.step("constrain" if number % 3 else "share")
            chain.step(name)
        except Exception:  # any error but a planner's refusal is a fault, and the others should still be found
            print(f"Chain {seed}, step {number}: {traceback.format_exc()}", file=sys.stderr, flush=True)
            chain.counts["faults"] += 1
    return chain.counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, help="how many proven trajectories to check")
    parser.add_argument("--threads", type=int, default=1, help="chains that run at once, sharing a robot")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--constrained", action="store_true", help="keep a constraint in force, and count only those")
    options = parser.parse_args()
    faulthandler.enable()
    totals: Counter[str] = Counter()
    began, chains = time.monotonic(), max(options.threads, _CHAINS_FOR_AN_ARM)
    folder = Path(tempfile.mkdtemp(prefix="cspace-soak-"))
    with ThreadPoolExecutor(options.threads) as pool:
        for round_ in itertools.count(options.seed * 10**6):
            arm = make_arm(ARMS[round_ % len(ARMS)], round_, folder)
            seeds = range(round_ * chains, (round_ + 1) * chains)
            totals = sum(
                pool.map(run_chain, [arm] * chains, seeds, [folder] * chains, [options.constrained] * chains), totals
            )
            made = {how: count for how, count in totals.most_common() if how not in _TALLIES}
            print(f"{sum(made.values()):,} checked, {totals['faults']} faults", file=sys.stderr, flush=True)
            if (totals["within a constraint"] if options.constrained else sum(made.values())) >= options.count:
                break
    print(
        f"Python {platform.python_version()}, {options.threads} threads, {(time.monotonic() - began) / 60:.0f} minutes."
    )
    print(
        f"{sum(made.values()):,} proven trajectories: "
        + ", ".join(f"{count:,} by `{how}`" for how, count in made.items())
    )
    print(", ".join(f"{totals[tally]:,} {tally}" for tally in _TALLIES))
    if not totals["faults"]:
        shutil.rmtree(folder)
    return int(totals["faults"] > 0)


if __name__ == "__main__":
    sys.exit(main())
