"""Counting how the random runs of a simulation end."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence

# From an arm's name and a seed, how the run went and what was wrong with it.
Run = Callable[[str, int], tuple[list[str], list[str]]]


def tally(run: Run, arms: Sequence[str], runs: int, outcomes: Sequence[str]) -> int:
    """Print a table of how many runs of each arm had each outcome, or a fault. Gives an exit status."""
    columns, total = (*outcomes, "faults"), 0
    print(f"| Arm | {' | '.join(column.capitalize() for column in columns)} |\n" + "|---" * (1 + len(columns)) + "|")
    for name in arms:
        counts = Counter[str]()
        for seed in range(runs):
            seen, faults = run(name, seed)
            counts.update(seen + ["faults"] * bool(faults))
            for fault in faults:
                print(f"{name}, run {seed}: {fault}", file=sys.stderr)
        print(f"| {name} | {' | '.join(str(counts[column]) for column in columns)} |", flush=True)
        total += counts["faults"]
    return int(total > 0)
