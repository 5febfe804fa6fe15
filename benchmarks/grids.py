"""A* on the Moving AI Lab's grids (Sturtevant, 2012): optimal lengths, and time beside pyastar2d."""

import argparse
import importlib.util
import math
import time
from pathlib import Path

import numpy as np

import cspace
import planners


def run(map_file: Path, every: int) -> None:
    blocked = np.array([list(row) for row in map_file.read_text().splitlines()[4:] if row]) != "."
    cells, weights = cspace.Map.from_array(blocked), np.where(blocked, np.inf, 1).astype(np.float32)
    rows = [line.split() for line in Path(f"{map_file}.scen").read_text().splitlines()[1:] if line.strip()][::every]
    peer = importlib.import_module("pyastar2d") if importlib.util.find_spec("pyastar2d") else None
    optimal, times = 0, []
    for *_, start_x, start_y, goal_x, goal_y, length in rows:
        start, goal = (int(start_y), int(start_x)), (int(goal_y), int(goal_x))
        optimal += math.isclose(planners.astar(cells, start, goal).length, float(length), rel_tol=1e-5)
        began = time.perf_counter()
        planners.astar(cells, start, goal, diagonal=False)
        middle = time.perf_counter()
        if peer:
            peer.astar_path(weights, start, goal, allow_diagonal=False)
        times.append((middle - began, time.perf_counter() - middle))
    ours, theirs = np.median(times, axis=0) * 1000
    compared = f"{theirs:.2f} | {ours / theirs:.2f}" if peer else "not installed | "
    print(f"| {map_file.stem} | {optimal:,} of {len(rows):,} | {ours:.2f} | {compared} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of .map and .map.scen files")
    parser.add_argument("--every", type=int, default=1, help="use only every Nth problem")
    options = parser.parse_args()
    print("| Map | Optimal, with diagonals | Without: median ms | pyastar2d | Ratio |\n|---|---|---|---|---|")
    for map_file in sorted(options.data.glob("*.map")):
        run(map_file, options.every)


if __name__ == "__main__":
    main()
